"""The application of scripts/soak. It appends "SERVER_PID OWN_PID BODY" to a file for each POST.

It imports little, because it starts thousands of times, and lets SIGTERM end it at once, so that a request
is lost if lull sends that too early.
"""
import _socket
import os
import sys

RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


def read_body(client: int) -> bytes | None:
    received = b""
    while data := os.read(client, 65536):
        received += data
        head, end, body = received.partition(b"\r\n\r\n")
        length = head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r\n")[0]
        if end and len(body) >= int(length or 0):
            return body
    return None


def main() -> None:
    ledger = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND)
    listener = _socket.socket(fileno=3)
    listener.setblocking(True)
    while True:
        client, _ = listener._accept()  # type: ignore[attr-defined]
        body = read_body(client)
        if body:
            os.write(ledger, b"%d %d %s\n" % (os.getppid(), os.getpid(), body))
        if body is not None:
            os.write(client, RESPONSE)
        os.close(client)


main()
