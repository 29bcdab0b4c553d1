"""An app that tells what it received, and tries out what its sandbox allows. It takes fd 3, or $PORT."""
import base64
import errno
import hashlib
import json
import os
import socket
import sys
import threading
from urllib.parse import parse_qsl

WEBSOCKET_KEY = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
listeners = []


def write(path):
    with open(os.path.expandvars(path), "w") as file:
        file.write("written")


def listen(port):
    listeners.append(socket.create_server(("127.0.0.1", int(port))))


def connect(address):
    with socket.socket(socket.AF_INET if address.isdigit() else socket.AF_UNIX) as client:
        client.connect(("127.0.0.1", int(address)) if address.isdigit() else address)


def attempt(query):
    """For "write=/etc/x", gives "done" or the name of the error. "variable=HOME" gives its value."""
    (action, argument), = parse_qsl(query)
    if action == "variable":
        return os.environ.get(argument)
    try:
        {"write": write, "list": os.listdir, "listen": listen, "connect": connect}[action](argument)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "done"


def echo_bytes(client, stream, headers):
    accept = base64.b64encode(hashlib.sha1((headers["sec-websocket-key"] + WEBSOCKET_KEY).encode()).digest())
    client.sendall(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                   b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept)
    while data := stream.read1():
        client.sendall(data)


def serve(client):
    with client, client.makefile("rb") as stream:
        lines = [line.decode().strip() for line in iter(lambda: stream.readline().strip(), b"")]
        if not lines:
            return
        target = lines[0].split()[1]
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines[1:])}
        if "upgrade" in headers:
            return echo_bytes(client, stream, headers)
        size = len(stream.read(int(headers.get("content-length", 0))))
        if target == "/events":
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: first\n\n")
            return stream.read()
        if target.startswith("/head?"):
            count, length = map(int, target[6:].split(","))
            fields = b"".join(b"X-%03d:%s\r\n" % (number, b"x" * length) for number in range(count))
            return client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n%s\r\n" % fields)

        answer = {"target": target, "headers": headers, "size": size, "arguments": sys.argv[1:],
                  "folder": os.getcwd(), "uid": os.getuid(), "pid": os.getpid()}
        body = json.dumps(attempt(target[5:]) if target.startswith("/try?") else answer).encode()
        client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n"
                       b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


port = os.environ.get("PORT")
listener = socket.create_server(("127.0.0.1", int(port))) if port else socket.socket(fileno=3)
listener.setblocking(True)
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
