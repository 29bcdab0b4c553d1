"""An app that keeps each order in SQLite, in a file, and with $LEDGER in a database of another unit.

With an argument it is that database (serve), or its client (dump, load).
"""
import os
import socket
import sqlite3
import sys
from pathlib import Path

STATE = Path(os.environ.get("DATA") or os.environ.get("STATE_DIRECTORY", ".").split(":")[0])


def ask_ledger(order):
    with socket.socket(socket.AF_UNIX) as ledger:
        ledger.connect(os.environ["LEDGER"])
        ledger.sendall(order.encode())
        ledger.shutdown(socket.SHUT_WR)
        return ledger.makefile().read()


def serve_ledger(path, store):
    Path(path).unlink(missing_ok=True)
    Path(store).touch()
    server = socket.create_server(path, family=socket.AF_UNIX)
    os.chmod(path, 0o666)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    while True:
        with server.accept()[0] as client:
            verb, _, text = client.makefile().read().partition(" ")
            if verb == "dump":
                client.sendall(b"orders " + Path(store).read_bytes())
            else:
                with open(store, "a" if verb == "add" else "w") as file:
                    file.write(text)


def answer(database, request):
    method, path, _ = request.readline().split(" ")
    length = 0
    while line := request.readline().strip():
        length = int(line.split(":")[1]) if line.lower().startswith("content-length") else length
    if method == "POST":
        order = request.read(length)
        database.execute("INSERT INTO orders VALUES (?)", [order])
        Path(os.environ.get("UPLOADS", STATE), f"order-{order}").write_text(order)
        if "LEDGER" in os.environ:
            ask_ledger(f"add {order} ")
        return ""
    if path == "/secret":
        return os.environ["SECRET"]
    if path == "/ledger":
        return ask_ledger("dump").removeprefix("orders ")
    return " ".join(row[0] for row in database.execute("SELECT id FROM orders"))


def serve():
    if Path("refuse").exists() and (STATE / Path("refuse").read_text()).exists():
        sys.exit("this data is too old")
    database = sqlite3.connect(STATE / "shop.db", timeout=30, isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; "
                           "CREATE TABLE IF NOT EXISTS orders (id)")
    listener = socket.socket(fileno=3)
    listener.setblocking(True)
    while True:
        with listener.accept()[0] as client, client.makefile() as request:
            if client.recv(1, socket.MSG_PEEK):
                body = answer(database, request)
                client.sendall(f"HTTP/1.0 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())


if sys.argv[1:2] == ["serve"]:
    serve_ledger(*sys.argv[2:])
elif sys.argv[1:] == ["dump"]:
    print(ask_ledger("dump"), end="")
elif sys.argv[1:] == ["load"]:
    ask_ledger("set " + sys.stdin.read().removeprefix("orders "))
else:
    serve()
