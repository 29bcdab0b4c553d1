"""An app that does what its target says, over HTTP, FastCGI or CGI: puppet.py PROTOCOL [LISTEN].

It works in its current folder. The words in the file `release` are its code: they name it and may break it.
It notes what happens in `journal`. A gate is open once a file of that name exists.
"""
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import time

PROTOCOL, LISTEN = [*sys.argv, "fds"][1:3]
DESCRIPTORS = sorted(int(fd) for fd in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{fd}"))
with open("release") as file:
    RELEASE = file.read()
DEADLOCKED = threading.Event()


def note(event):
    with open("journal", "a") as journal:
        journal.write(f"{os.getpid()} {event}\n")


def wait_at(gate, connection=None):
    poller = select.poll()
    if connection:
        poller.register(connection, select.POLLHUP)
    while not os.path.exists(gate):
        if poller.poll(0 if gate == "spinning" else 5):
            note("left")
            raise ConnectionError


def shell(command):
    return os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ)


def compute_until(gate):
    while not os.path.exists(gate):
        pass
    note("computed")


def finish_after(gate):
    note("terminated")
    wait_at(gate)
    note("finished")
    os._exit(0)


def job(name, hold):
    with hold:
        time.sleep(0.3)
        note(f"done {name}")


def describe():
    with open("/proc/self/status") as status:
        blocked = int(status.read().split("SigBlk:")[1].split()[0], 16)
    return {"release": RELEASE, "pid": os.getpid(), "group": os.getpgrp(), "descriptors": DESCRIPTORS,
            "blocked": blocked, "environment": dict(os.environ), "folder": os.getcwd()}


def behave(method, target, body, connection):
    """Yields the status, the headers, and then pieces of the body."""
    path, _, argument = target.partition("?")
    note(f"{method} {target} {body[:20].decode(errors='replace') if path != '/echo' else ''}".strip())
    if path == "/wait":
        wait_at(argument, connection)
    elif path == "/crash":
        print("the puppet tripped", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    elif path == "/job":
        shell(f'exec >/dev/null; flock -s "$LULL_HOLD" -c "touch held; '
              f'until [ -e {argument} ]; do sleep 0.01; done; touch done"')
        wait_at("held")
    elif path == "/grandchild":
        note(f"grandchild {shell('exec >/dev/null; sleep 300 & wait')}")
    elif path == "/detach":
        shell("setsid -f env -i TEST_SERVICE=$TEST_SERVICE sh -c 'echo $$ helper >>journal; exec sleep 300' "
              ">/dev/null 2>&1 3>&-")
    elif path == "/work":
        wait_at(argument)
        note("worked")
    elif path == "/compute":
        threading.Thread(target=compute_until, args=[argument], daemon=True).start()
    elif path == "/burn":
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            pass
    elif path == "/leave":
        threading.Timer(0.05, os._exit, [0]).start()
    elif path == "/brief-job":
        hold = open(os.environ["LULL_HOLD"])
        fcntl.flock(hold, fcntl.LOCK_SH)
        threading.Thread(target=job, args=[body.decode(), hold], daemon=True).start()
    elif path == "/deadlock":
        DEADLOCKED.set()
    elif path == "/print":
        print("x" * 1000 + "\n", end="", flush=True)
    if DEADLOCKED.is_set():
        threading.Event().wait()

    if "sick" in RELEASE:
        print("no database", file=sys.stderr, flush=True)
        yield 500
    elif "routeless" in RELEASE and not os.path.exists("warm"):
        yield 404
    elif "warming" in RELEASE and not os.path.exists("warm"):
        yield 503
    else:
        yield int(argument) if path == "/status" else 200

    if path in ("/stream", "/events", "/cut"):
        yield [("Content-Type", "text/event-stream" if path == "/events" else "text/plain")]
        yield b"first"
        wait_at(argument, connection)
        if path == "/cut":
            os.kill(os.getpid(), signal.SIGKILL)
        yield b"second"
        return
    body = {"/echo": body, "/status": b"", "/big": bytes(range(256)) * 4096 * 4}.get(path)
    body = json.dumps(describe()).encode() if body is None else body
    length = [] if path == "/status" else [("Content-Length", len(body))]
    yield [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), *length]
    yield body


def head_of(first_line, headers):
    return "\r\n".join([first_line, *(f"{name}: {value}" for name, value in headers), "", ""]).encode()


def run_script(variables, body, connection, write):
    if variables["REQUEST_URI"] == "/garbage":
        return write(b"this is no head\n\n")
    steps = behave(variables["REQUEST_METHOD"], variables["REQUEST_URI"], body, connection)
    write(head_of(f"Status: {next(steps)}", next(steps)))
    for piece in steps:
        write(piece)


def serve_http(connection, stream):
    while line := stream.readline():
        method, target, _ = line.decode().split()
        lines = iter(stream.readline, b"\r\n")
        headers = dict(field.decode().lower().strip().split(": ", 1) for field in lines)
        body = stream.read(int(headers.get("content-length", 0)))
        while "transfer-encoding" in headers and (chunk := stream.read(int(stream.readline(), 16) + 2)[:-2]):
            body += chunk
        if target == "/garbage":
            return connection.sendall(b"this is no head\r\n\r\n")
        if target.startswith("/socket?"):
            connection.sendall(head_of("HTTP/1.1 101 Puppet", [("Upgrade", "websocket")])
                               + bytes.fromhex(target.partition("?")[2]))
            return stream.read()

        steps = behave(method, target, body, connection)
        status, fields = next(steps), next(steps)
        bodiless = method == "HEAD" or status in (204, 304)
        chunked = not bodiless and "Content-Length" not in dict(fields)
        fields += [("Transfer-Encoding", "chunked")] * chunked
        connection.sendall(head_of(f"HTTP/1.1 {status} Puppet", fields))
        for piece in [] if bodiless else filter(None, steps):
            connection.sendall(b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            connection.sendall(b"0\r\n\r\n")


def decode_pairs(data):
    def take(size):
        taken = bytes(data[:size])
        del data[:size]
        return taken

    def length():
        return take(1)[0] if data[0] < 128 else int.from_bytes(take(4), "big") & 0x7fffffff

    while data:
        sizes = length(), length()
        yield [take(size).decode() for size in sizes]


def serve_fastcgi(connection, stream):
    params, stdin, stdout, end_request = 4, 5, 6, 3

    def send(kind, data):
        for start in range(0, len(data), 65535):
            piece = data[start:start + 65535]
            connection.sendall(struct.pack("!BBHHxx", 1, kind, 1, len(piece)) + piece)

    streams = {}
    while header := stream.read(8):
        kind, size, padding = struct.unpack("!xBxxHBx", header)
        streams.setdefault(kind, bytearray()).extend(stream.read(size + padding)[:size])
        if kind == stdin and size == 0:
            run_script(dict(decode_pairs(streams[params])), bytes(streams[stdin]), connection,
                       lambda data: send(stdout, data))
            send(end_request, bytes(8))
            streams = {}


def serve_connection(connection):
    with connection, connection.makefile("rb") as stream:
        try:
            (serve_http if PROTOCOL == "http" else serve_fastcgi)(connection, stream)
        except (ConnectionError, ValueError):
            note("broke")


def listen():
    backlog = 2 if "narrow" in RELEASE else 128
    if LISTEN == "fds":
        assert os.environ["LISTEN_PID"] == str(os.getpid())
    if LISTEN in ("fds", "stdin"):
        return socket.socket(fileno=3 if LISTEN == "fds" else 0)
    if LISTEN == "port":
        host, family = ("::1", socket.AF_INET6) if "ipv6" in RELEASE else ("127.0.0.1", socket.AF_INET)
        return socket.create_server((host, int(os.environ["PORT"])), family=family, backlog=backlog)
    return socket.create_server(os.environ["PORT"], family=socket.AF_UNIX, backlog=backlog)


def is_first_copy():
    with open("journal") as journal:
        return int(journal.read().split()[0]) == os.getpid()


def main():
    if "stubborn" in RELEASE:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "thorough" in RELEASE:
        signal.signal(signal.SIGTERM, lambda *_: finish_after("finish"))
    note("start")
    print(f"puppet {RELEASE} is starting", file=sys.stderr, flush=True)
    if "broken" in RELEASE:
        sys.exit("SyntaxError: the puppet is broken")
    if "exclusive" in RELEASE:
        fcntl.flock(os.open("journal", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    if "daemon" in RELEASE and os.fork():
        os._exit(0)
    if "daemon" in RELEASE:
        os.setsid()
        time.sleep(300)
    while "respawning" in RELEASE:
        if os.fork() == 0:
            time.sleep(0.05)
            sys.exit("LoadError: the worker is broken")
        os.wait()
    if "slow" in RELEASE or ("uneven" in RELEASE and not is_first_copy()):
        wait_at("boot")
    if PROTOCOL == "cgi":
        output = sys.stdout.buffer
        return run_script(os.environ, sys.stdin.buffer.read(), None,
                          lambda data: (output.write(data), output.flush()))

    listener = listen()
    listener.setblocking(True)
    while True:
        connection, _ = listener.accept()
        if "serial" in RELEASE:
            serve_connection(connection)
            continue
        last = "deaf" in RELEASE and os.path.exists("deafen")
        threading.Thread(target=serve_connection, args=[connection], daemon=True).start()
        if last:
            listener.close()
            note("deaf")
            signal.pause()


main()
