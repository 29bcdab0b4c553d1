"""An HTTP application inside the test, for `Connect=`. It records requests and answers when it is told to."""
import contextlib
import itertools
import os
import socket
import threading

from .client import Wire, encode_chunk
from .service import address_of, listen_on
from .wait import PATIENCE, wait_for

READY_PATH = "/~ready"


def encode_head(status, headers):
    """A header whose value is None is left out."""
    lines = [f"{name}: {value}\r\n" for name, value in headers.items() if value is not None]
    return f"HTTP/1.1 {status} Test\r\n{''.join(lines)}\r\n".encode()


class Request:
    """One request as the application got it.

    method, target, headers
    body        None until it has been read
    connection  the number of its connection, counted from 1
    wire        the connection itself, which is the test's alone until finish() or close()
    """

    def __init__(self, wire, connection):
        line, self.headers = wire.read_fields(r"(\S+) (\S+) HTTP/1\.[01]")
        self.method, self.target = line.groups()
        self.body = None
        self.wire = wire
        self.connection = connection
        self.finished = threading.Event()

    def __repr__(self):
        return f"<{self.method} {self.target} {self.headers.items()} {(self.body or b'')[:300]!r}>"

    def read_body(self):
        self.body = self.wire.read_framed(self.headers) or b""
        return self.body

    def respond(self, status=200, body=b"", headers=None):
        """Sends a whole response and finishes."""
        body = body.encode() if isinstance(body, str) else body
        head = encode_head(status, {"Content-Length": len(body), **(headers or {})})
        self.send(head if self.method == "HEAD" else head + body).finish()

    def begin(self, status=200, headers=None):
        """Sends the head of a chunked response."""
        return self.send(encode_head(status, {"Transfer-Encoding": "chunked", **(headers or {})}))

    def send_chunk(self, data):
        return self.send(encode_chunk(data))

    def end(self):
        """Sends the last chunk and finishes."""
        self.send_chunk(b"").finish()

    def send(self, data):
        self.wire.send(data)
        return self

    def finish(self):
        """Lets the connection carry its next request."""
        self.finished.set()

    def close(self):
        with contextlib.suppress(OSError):
            self.wire.socket.shutdown(socket.SHUT_RDWR)
        self.finish()


class Upstream:
    """Listens on a path or ("127.0.0.1", 0), with a thread for each connection.

    handler    called with each Request in its connection's thread. Without one, or if it leaves the request
               unfinished, the test gets the request from take() and answers it.
    read_body  whether a request's body is read before anyone sees the request

    requests     every Request so far, except those for READY_PATH, which get `ready_status` at once
    connections  how many have been accepted
    """

    def __init__(self, address, handler=None, *, read_body=True):
        self.handler = handler
        self.requests = []
        self.connections = 0
        self.ready_status = 200
        self._read_body = read_body
        self._untaken = []
        self._open = {}
        self._closed = False
        self._listener = listen_on(address)
        self.address = address_of(self._listener)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def section(self, name="app"):
        """An [App] section, to which further keys can be appended."""
        address = "%s:%d" % self.address if isinstance(self.address, tuple) else self.address
        return f"[App {name}]\nConnect={address}\nReadyPath={READY_PATH}\n"

    @property
    def config(self):
        """A config that sends everything here. It ends in the [App] section."""
        return "[Route /]\nApp=app\n" + self.section()

    @property
    def open_connections(self):
        return len(self._open)

    def take(self):
        """Waits for the oldest request that is neither taken nor finished by the handler."""
        wait_for(lambda: self._untaken, "a request to reach the application")
        return self._untaken.pop(0)

    def close(self):
        """Closes all connections and stops listening."""
        if self._closed:
            return
        self._closed = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join(PATIENCE)
        self._listener.close()
        if isinstance(self.address, str) and not self.address.startswith("@"):
            os.unlink(self.address)
        for accepted in list(self._open.values()):
            with contextlib.suppress(OSError):
                accepted.shutdown(socket.SHUT_RDWR)
        for request in self.requests:
            request.finish()

    def _accept(self):
        with contextlib.suppress(OSError):
            for number in itertools.count(1):
                self._open[number], _ = self._listener.accept()
                self.connections = number
                threading.Thread(target=self._serve, args=[number], daemon=True).start()

    def _serve(self, number):
        with contextlib.suppress(ConnectionError), Wire(self._open[number]) as wire:
            while not self._closed:
                wire.socket.settimeout(None)
                request = Request(wire, number)
                wire.socket.settimeout(PATIENCE)
                self._handle(request)
        del self._open[number]

    def _handle(self, request):
        if request.target == READY_PATH:
            return request.respond(self.ready_status)
        if self._read_body:
            request.read_body()
        self.requests.append(request)
        if self.handler:
            self.handler(request)
        if not request.finished.is_set() and not self._closed:
            self._untaken.append(request)
            request.finished.wait()
