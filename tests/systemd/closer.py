"""A server that stops in the usual way: it answers its requests, and closes the idle connections."""
import select
import signal
import socket

listener = socket.socket(fileno=3)
clients, signals = [], []
signal.signal(signal.SIGTERM, lambda *_: signals.append("stop"))
while not signals:
    for ready in select.select([listener, *clients], [], [], 0.01)[0]:
        if ready is listener:
            clients.append(listener.accept()[0])
        elif ready.recv(65536):  # nginx sends a small request in one piece
            ready.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        else:
            clients.remove(ready)
