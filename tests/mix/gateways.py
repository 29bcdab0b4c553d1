"""The app's side of HTTP, FastCGI and CGI. Each turns a connection into calls that look alike."""
import io
import os
import select
import socket
import struct
import sys
from collections.abc import Iterator

from .order import Order, checksum, content, head_checksum

END_REQUEST, PARAMS, STDIN, STDOUT = 3, 4, 5, 6
RECORD_HEAD = struct.Struct(">BBHHBx")
RECORD_MAX = 65535


class HalfBody(ConnectionError):
    """The input ended before the request's body did."""


def read_exactly(stream: io.BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise HalfBody
    return data


class Call:
    """One request, and the means to answer it rightly or wrongly."""
    status_line = "Status: {} Mix"

    def __init__(self, method: str, target: str, cookie: str) -> None:
        self.method = method
        self.order = Order.from_target(target)
        self.content = content(self.order.name, self.order.size)
        self.body = b"" if method == "HEAD" else self.content
        self.proof = [f"X-Order: {self.order.name}", f"X-Pid: {os.getpid()}",
                      f"X-Head: {head_checksum(method, target, cookie)}"]
        self.keeps_connection = False

    def head(self, *fields: str, status: int = 200) -> bytes:
        return "\r\n".join([self.status_line.format(status), *self.proof, *fields, "", ""]).encode()

    def sized_head(self, *fields: str) -> bytes:
        return self.head(f"Content-Length: {self.order.size}", *fields)

    def stream_head(self, *fields: str) -> bytes:
        return self.head(*fields)

    def piece(self, data: bytes) -> bytes:
        """Frames a part of a stream. An empty one is its end."""
        return data

    def take_body(self) -> None:
        self.proof.append(f"X-Body: {checksum(self.read_body())}")

    def read_body(self) -> bytes:
        raise NotImplementedError

    def send(self, data: bytes) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Ends the answer, where the protocol has a way to say so."""

    def wait_for_hangup(self) -> None:
        """Reads nothing until lull gives up the connection."""


class SocketCall(Call):
    def __init__(self, peer: socket.socket, stream: io.BufferedIOBase, method: str, target: str,
                 cookie: str) -> None:
        super().__init__(method, target, cookie)
        self.peer = peer
        self.stream = stream

    def send(self, data: bytes) -> None:
        self.peer.sendall(data)

    def wait_for_hangup(self) -> None:
        poller = select.poll()
        poller.register(self.peer, select.POLLRDHUP)
        poller.poll()
        self.keeps_connection = False


class HttpCall(SocketCall):
    status_line = "HTTP/1.1 {} Mix"

    def __init__(self, peer: socket.socket, stream: io.BufferedIOBase, line: str,
                 fields: dict[str, str]) -> None:
        method, target, _ = line.split(" ")
        super().__init__(peer, stream, method, target, fields.get("cookie", ""))
        self.fields = fields
        self.keeps_connection = fields.get("connection") != "close"

    def stream_head(self, *fields: str) -> bytes:
        return self.head("Transfer-Encoding: chunked", *fields)

    def piece(self, data: bytes) -> bytes:
        return b"" if self.method == "HEAD" else b"%x\r\n%s\r\n" % (len(data), data)

    def read_body(self) -> bytes:
        if "transfer-encoding" in self.fields:
            return b"".join(iter(self.read_chunk, b""))
        return read_exactly(self.stream, int(self.fields.get("content-length", 0)))

    def read_chunk(self) -> bytes:
        line = self.stream.readline()
        if not line.endswith(b"\n"):
            raise HalfBody
        return read_exactly(self.stream, int(line, 16) + 2)[:-2]


def http_calls(peer: socket.socket, stream: io.BufferedIOBase) -> Iterator[Call]:
    while True:
        lines = []
        while (line := stream.readline()) != b"\r\n":
            if not line:
                return
            lines.append(line.decode().rstrip("\r\n"))
        pairs = (line.partition(":") for line in lines[1:])
        yield HttpCall(peer, stream, lines[0], {name.lower(): value.strip() for name, _, value in pairs})


def read_record(stream: io.BufferedIOBase) -> tuple[int, bytes]:
    _, kind, _, size, padding = RECORD_HEAD.unpack(read_exactly(stream, RECORD_HEAD.size))
    return kind, read_exactly(stream, size + padding)[:size]


def read_records(stream: io.BufferedIOBase, kind: int) -> bytes:
    """Joins the records of one kind, up to the empty one."""
    parts = []
    while (record := read_record(stream)) != (kind, b""):
        if record[0] != kind:
            raise HalfBody
        parts.append(record[1])
    return b"".join(parts)


def decode_pairs(data: bytes) -> dict[str, str]:
    stream = io.BytesIO(data)

    def length() -> int:
        first = stream.read(1)
        return first[0] if first[0] < 0x80 else int.from_bytes(first + stream.read(3), "big") & 0x7fffffff

    pairs = {}
    while stream.tell() < len(data):
        name, value = (stream.read(size).decode() for size in [length(), length()])
        pairs[name] = value
    return pairs


def encode_record(kind: int, data: bytes) -> bytes:
    return RECORD_HEAD.pack(1, kind, 1, len(data), 0) + data


class FastcgiCall(SocketCall):
    def __init__(self, peer: socket.socket, stream: io.BufferedIOBase, variables: dict[str, str],
                 keeps_connection: bool) -> None:
        super().__init__(peer, stream, variables["REQUEST_METHOD"], variables["REQUEST_URI"],
                         variables.get("HTTP_COOKIE", ""))
        self.length = int(variables.get("CONTENT_LENGTH") or 0)
        self.keeps_connection = keeps_connection

    def read_body(self) -> bytes:
        if self.length == 0:
            return self.read_no_body()
        body = read_records(self.stream, STDIN)
        if len(body) < self.length:
            raise HalfBody
        return body

    def read_no_body(self) -> bytes:
        """Even if the empty record never comes, nothing of the body is missing."""
        try:
            return read_records(self.stream, STDIN)
        except HalfBody:
            raise ConnectionResetError from None

    def send(self, data: bytes) -> None:
        starts = range(0, len(data), RECORD_MAX)
        super().send(b"".join(encode_record(STDOUT, data[start:start + RECORD_MAX]) for start in starts))

    def finish(self) -> None:
        super().send(encode_record(STDOUT, b"") + encode_record(END_REQUEST, bytes(8)))


def fastcgi_calls(peer: socket.socket, stream: io.BufferedIOBase) -> Iterator[Call]:
    while True:
        _, begin = read_record(stream)
        yield FastcgiCall(peer, stream, decode_pairs(read_records(stream, PARAMS)), bool(begin[2] & 1))


class CgiCall(Call):
    def __init__(self) -> None:
        variables = os.environ
        super().__init__(variables["REQUEST_METHOD"], variables["REQUEST_URI"],
                         variables.get("HTTP_COOKIE", ""))

    def read_body(self) -> bytes:
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            return read_exactly(stream, int(os.environ.get("CONTENT_LENGTH") or 0))

    def send(self, data: bytes) -> None:
        while data:
            data = data[os.write(sys.stdout.fileno(), data):]
