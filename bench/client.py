"""Single requests and held connections, with every byte of each answer compared."""
import contextlib
import http.client
import io
import resource
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from .errors import BenchError

PATIENCE = 60
DESCRIPTORS = 16_384  # for 5,000 streams to each of three proxies
Address = Path | int  # a Unix socket, or a port on 127.0.0.1


def text_of(size: int) -> bytes:
    """The body that the programs and apps of the benchmark send, too."""
    return b"0123456789abcdef" * (size // 16)


KIB_BODY = text_of(1024)


def spelled(address: Address) -> str:
    return str(address) if isinstance(address, Path) else f"127.0.0.1:{address}"


def connect(address: Address) -> socket.socket:
    peer = socket.socket(socket.AF_UNIX if isinstance(address, Path) else socket.AF_INET)
    peer.settimeout(PATIENCE)
    try:
        peer.connect(str(address) if isinstance(address, Path) else ("127.0.0.1", address))
    except OSError:
        peer.close()
        raise
    return peer


def send_head(peer: socket.socket, target: str, method: str = "GET", fields: str = "") -> None:
    peer.sendall(f"{method} {target} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n".encode())


def receive_head(peer: socket.socket, target: str, status: int = 200) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(peer)
    response.begin()
    if response.status != status:
        raise BenchError(f"{target} gave status {response.status} instead of {status}")
    return response


def expect_body(received: bytes, body: bytes, target: str) -> None:
    if received != body:
        raise BenchError(f"{target} gave a wrong body: {len(received)} bytes for {len(body)}, "
                         f"starting {received[:60]!r}")


def ask(peer: socket.socket, target: str, body: bytes, status: int = 200) -> None:
    send_head(peer, target)
    expect_body(receive_head(peer, target, status).read(), body, target)


def check(address: Address, target: str, body: bytes, status: int = 200) -> None:
    with connect(address) as peer:
        ask(peer, target, body, status)


class Recording(io.BytesIO):
    """Stands in for the socket from which another program has read these bytes."""

    def makefile(self, _mode: str) -> "Recording":
        return self


def check_recorded(response: bytes, target: str, body: bytes) -> None:
    expect_body(receive_head(cast(socket.socket, Recording(response)), target).read(), body, target)


def is_quiet(peer: socket.socket) -> bool:
    peer.setblocking(False)
    try:
        peer.recv(1)
    except BlockingIOError:
        return True
    return False


@contextlib.contextmanager
def held(address: Address, count: int, target: str, beginning: bytes) -> Iterator[None]:
    """Connections that have each had `beginning` as an answer, and must stay open and silent."""
    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) < DESCRIPTORS:
        raise BenchError(f"this needs {DESCRIPTORS} descriptors, and `ulimit -Hn` is {limit}")
    with contextlib.ExitStack() as stack:
        peers = []
        for _ in range(count):
            peer = stack.enter_context(connect(address))
            send_head(peer, target)
            with receive_head(peer, target) as response:
                expect_body(response.read(len(beginning)), beginning, target)
                if response.chunked and response.chunk_left == 0:
                    response.fp.readline()
            peers.append(peer)
        yield
        if lost := sum(not is_quiet(peer) for peer in peers):
            raise BenchError(f"{lost} of {count} connections to {spelled(address)} did not stay open")


def quiet_streams(address: Address, count: int) -> contextlib.AbstractContextManager[None]:
    """Event streams from the program `upstream`."""
    return held(address, count, "/stream", b"data: open\n\n")
