"""A strict HTTP/1.1 client that never retries or reconnects, and can also send raw bytes.

An address is a path, "@abstract" or (host, port). Whatever ends or breaks a response is a ConnectionError.
"""
import fcntl
import json
import re
import select
import socket
import termios
from dataclasses import dataclass
from email.message import Message

from .wait import PATIENCE, wait_for


def socket_address(address):
    """Returns the family, and the address as the socket module spells it."""
    if isinstance(address, tuple):
        return (socket.AF_INET6 if ":" in address[0] else socket.AF_INET), address
    return socket.AF_UNIX, re.sub("^@", "\0", str(address))


def encode_chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def encode_request(method="GET", target="/", headers=None, body=None):
    """A body that is a list is sent in chunks. A header whose value is None is left out."""
    fields = {"Host": "localhost"}
    if isinstance(body, str):
        body = body.encode()
    if isinstance(body, list):
        fields["Transfer-Encoding"] = "chunked"
        body = b"".join(map(encode_chunk, [*body, b""]))
    elif body is not None:
        fields["Content-Length"] = len(body)
    fields.update(headers or {})
    lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + (body or b"")


@dataclass
class Response:
    status: int
    headers: Message  # headers["name"] ignores case and is None if absent; see also get_all()
    body: bytes = b""

    @property
    def text(self):
        return self.body.decode()

    @property
    def closes(self):
        return "close" in self.headers.get("Connection", "").lower()

    def json(self):
        return json.loads(self.body)

    def __repr__(self):
        return f"<{self.status} {self.headers.items()} {self.body[:300]!r}>"


class Wire:
    """What both ends of an HTTP connection do with their socket."""

    def __init__(self, connected):
        self.socket = connected
        self._unread = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def wait_consumed(self):
        """Waits until the peer of a Unix socket has read everything that was sent."""
        wait_for(lambda: not any(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4))), "the peer to read")
        return self

    def read_fields(self, first_line):
        """Reads a head. Returns the match of a regular expression for its first line, and the headers."""
        line, *fields = self.read_until(b"\r\n\r\n").decode("latin-1").split("\r\n")[:-2]
        match = re.fullmatch(first_line, line)
        if not match or not all(re.fullmatch(r"[!-9;-~]+:[^\r\n\0]*", field) for field in fields):
            raise ConnectionError(f"malformed head: {[line, *fields]}")
        headers = Message()
        for name, value in (field.split(":", 1) for field in fields):
            headers[name] = value.strip(" \t")
        return match, headers

    def read_framed(self, headers):
        """Returns the body that the headers announce, or None if they announce none."""
        if headers.get("Transfer-Encoding", "").lower() == "chunked":
            return b"".join(iter(self.read_chunk, b""))
        if "Content-Length" in headers:
            return self.read(int(headers["Content-Length"]))
        return None

    def read_chunk(self):
        """Returns b"" for the last one."""
        data = self.read(int(self.read_until(b"\r\n"), 16))
        if self.read(2) != b"\r\n":
            raise ConnectionError("a chunk is longer than announced")
        return data

    def read(self, size):
        while len(self._unread) < size:
            self._receive_more()
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def read_until(self, marker):
        """Returns everything up to and including the marker."""
        while marker not in self._unread:
            self._receive_more()
        return self.read(self._unread.index(marker) + len(marker))

    def read_to_end(self):
        """Waits for the peer to close or reset the connection, and returns what came before."""
        while self._receive():
            pass
        return self.read(len(self._unread))

    def is_quiet(self, seconds=0):
        """Whether the connection stays open for this long with nothing to read."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self._unread and not poller.poll(seconds * 1000)

    def _receive(self):
        try:
            data = self.socket.recv(256 * 1024)
        except ConnectionResetError:
            return False
        self._unread += data
        return bool(data)

    def _receive_more(self):
        if not self._receive():
            raise ConnectionError(f"closed by the peer, with {bytes(self._unread[:200])!r} unread")


class Connection(Wire):
    def __init__(self, address, timeout=PATIENCE, source=None):
        family, address = socket_address(address)
        super().__init__(socket.socket(family))
        self.socket.settimeout(timeout)
        try:
            if source:
                self.socket.bind((source, 0))
            self.socket.connect(address)
        except OSError:
            self.close()
            raise

    def request(self, method, target, headers=None, body=None):
        self.send(encode_request(method, target, headers, body))
        return self.read_response(method)

    def get(self, target="/", headers=None):
        return self.request("GET", target, headers)

    def post(self, target, body=b"", headers=None):
        return self.request("POST", target, headers, body)

    def read_response(self, method="GET"):
        """Reads one response, which may be an interim one."""
        response = self.read_head()
        if method != "HEAD" and response.status >= 200 and response.status not in (204, 304):
            response.body = self.read_body(response)
        return response

    def read_head(self):
        line, headers = self.read_fields(r"HTTP/1\.[01] (\d{3}) .*")
        return Response(int(line[1]), headers)

    def read_body(self, head):
        body = self.read_framed(head.headers)
        return self.read_to_end() if body is None else body


def request(address, method="GET", target="/", headers=None, body=None):
    """One request on a connection of its own."""
    with Connection(address) as connection:
        return connection.request(method, target, headers, body)


class Endpoint:
    """Requests to `self.address`, for the classes that have one."""

    def request(self, method, target, headers=None, body=None):
        return request(self.address, method, target, headers, body)

    def get(self, target="/", headers=None):
        return self.request("GET", target, headers)

    def post(self, target, body=b"", headers=None):
        return self.request("POST", target, headers, body)
