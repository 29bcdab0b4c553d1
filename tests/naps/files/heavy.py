"""An app that takes about 100 MiB as it starts, and answers with its process id."""
import _socket
import os

ballast = b"x" * (95 << 20)
listener = _socket.socket(fileno=3)
while True:
    peer = _socket.socket(fileno=listener._accept()[0])
    peer.recv(65536)
    peer.sendall(b"HTTP/1.0 200 OK\r\n\r\n%d" % os.getpid())
    peer.close()
