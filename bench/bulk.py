"""Both ends of very large transfers: an app in this process, and its client. Every byte is compared."""
import http.server
import io
import random
import socketserver
import threading
import time
from collections.abc import Callable

from . import client
from .client import Address
from .errors import BenchError
from .lab import Lab
from .procfs import MIB

BLOCK = random.randbytes(MIB)
PAUSE = 0.005  # after each block that a slow reader takes
STALL = 1  # before its first, so that every buffer on the way fills


def send_blocks(send: Callable[[bytes], object], count: int) -> None:
    for _ in range(count):
        send(BLOCK)


def receive_blocks(source: io.BufferedIOBase, count: int, slowly: bool) -> bool:
    """Tells whether all came as they were sent."""
    time.sleep(STALL if slowly else 0)
    for _ in range(count):
        if source.read(len(BLOCK)) != BLOCK:
            return False
        time.sleep(PAUSE if slowly else 0)
    return True


class Handler(http.server.BaseHTTPRequestHandler):
    """GET /COUNT sends that many blocks. POST /fast and /slow take them, and answer 200 if they are right."""

    def answer(self, status: int, count: int) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(count * len(BLOCK)))
        self.end_headers()
        send_blocks(self.connection.sendall, count)

    def do_GET(self) -> None:
        self.answer(200, int(self.path[1:]))

    def do_POST(self) -> None:
        count = int(self.headers["Content-Length"]) // len(BLOCK)
        with self.rfile as body:
            assert isinstance(body, io.BufferedIOBase)
            self.answer(200 if receive_blocks(body, count, self.path == "/slow") else 400, 0)


def start_app(lab: Lab) -> Address:
    address = lab.new_address()
    app = lab.enter_context(socketserver.ThreadingUnixStreamServer(str(address), Handler))
    app.daemon_threads = True
    threading.Thread(target=app.serve_forever, daemon=True).start()
    lab.callback(app.shutdown)
    return address


def download(address: Address, count: int, slowly: bool) -> None:
    with client.connect(address) as peer:
        client.send_head(peer, f"/{count}")
        response = client.receive_head(peer, f"/{count}")
        if not receive_blocks(response, count, slowly) or response.read():
            raise BenchError(f"a download of {count} MiB did not arrive as it was sent")


def upload(address: Address, count: int, slowly: bool) -> None:
    target = "/slow" if slowly else "/fast"
    with client.connect(address) as peer:
        client.send_head(peer, target, "POST", f"Content-Length: {count * len(BLOCK)}\r\n")
        send_blocks(peer.sendall, count)
        client.receive_head(peer, target).close()
