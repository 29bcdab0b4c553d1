"""The app of the mix: `python3 -m mix.app PROTOCOL LEDGER`. Each function in BEHAVIOURS is a way to answer.

With HABIT=slow in its environment it listens before it is ready, with a small backlog. With HABIT=forking
it has workers, and a helper that detaches. With HABIT=closing it closes kept connections at the worst
moments. With HABIT=recycling its worker is replaced all the time, and exits on the connections that are idle.

It notes in the ledger each request that it takes, and lets SIGTERM end it at once, so that a request is lost
if lull sends that too early.
"""
import _thread
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

from .gateways import Call, CgiCall, HalfBody, HttpCall, fastcgi_calls, http_calls

# What a client would get if the remains of another's answer were taken for its own.
REMAINS = b"HTTP/1.1 200 OK\r\nX-Order: remains\r\nContent-Length: 0\r\n\r\n"
TICK_SECONDS = 0.02
WARMING_SECONDS = 0.08
HELPER = "sleep 86400"
CONNECTIONS_PER_WORKER = 8


def pause(call: Call) -> None:
    time.sleep(call.order.delay_ms / 1000)


def thirds(data: bytes) -> list[bytes]:
    step = len(data) // 3 + 1
    return [data[start:start + step] for start in range(0, len(data), step)]


def plain(call: Call) -> None:
    call.send(call.sized_head() + call.body)
    call.finish()


def streamed(call: Call) -> None:
    call.send(call.stream_head())
    for part in [*thirds(call.body), b""]:
        call.send(call.piece(part))
    call.finish()


def late(call: Call) -> None:
    pause(call)
    plain(call)


def dribbled(call: Call) -> None:
    for part in thirds(call.sized_head()) + thirds(call.body):
        call.send(part)
        pause(call)
    call.finish()


def early(call: Call) -> None:
    plain(call)
    call.read_body()


def unread(call: Call) -> None:
    """Answers early, and closes with the body unread."""
    plain(call)
    call.keeps_connection = False


def no_content(call: Call) -> None:
    call.send(call.head(status=204))
    call.finish()


def hinted(call: Call) -> None:
    call.send(b"HTTP/1.1 103 Early Hints\r\nLink: </style.css>\r\n\r\n")
    plain(call)


def until_close(call: Call) -> None:
    call.send(call.head("Connection: close") + call.body)
    call.keeps_connection = False


def hangs_up(call: Call) -> None:
    """Closes a connection that lull may just be reusing."""
    late(call)
    pause(call)
    call.keeps_connection = False


def too_long(call: Call) -> None:
    """In one write: no proxy could tell later remains from the next answer."""
    call.send(call.sized_head() + call.body + REMAINS)
    call.finish()


def body_after_head(call: Call) -> None:
    """As gunicorn does, to HEAD too."""
    call.send(call.sized_head())
    pause(call)
    call.send(call.content)
    call.finish()


def works_on(call: Call) -> None:
    plain(call)
    pause(call)


def never_returns(call: Call) -> None:
    """Works on for so long that a request on the same connection would never be read."""
    plain(call)
    call.wait_for_hangup()


def endless(call: Call) -> None:
    call.send(call.stream_head("Content-Type: text/event-stream") + call.piece(call.body + b"\n"))
    if call.method == "HEAD" and isinstance(call, HttpCall):
        call.wait_for_hangup()
        return
    while True:
        time.sleep(TICK_SECONDS)
        call.send(call.piece(b"\n"))


def cut(call: Call) -> None:
    call.send(call.head(f"Content-Length: {call.order.size + 1}") + call.body)
    pause(call)
    call.keeps_connection = False


def cut_stream(call: Call) -> None:
    call.send(call.stream_head() + call.piece(call.body + b"\n"))
    pause(call)
    call.keeps_connection = False


def mute(call: Call) -> None:
    call.keeps_connection = False


def garbled(call: Call) -> None:
    call.send(b"no head at all\r\n\r\n")
    call.finish()


def echo(call: Call, opening: list[bytes]) -> None:
    assert isinstance(call, HttpCall)
    for part in opening:
        call.send(part)
    while data := call.stream.read1():
        call.send(data)
    call.keeps_connection = False


def switching_head(call: Call) -> bytes:
    return call.head("Connection: Upgrade", "Upgrade: websocket", status=101)


def greets_at_once(call: Call) -> None:
    echo(call, [switching_head(call) + call.body])


def greets_next(call: Call) -> None:
    echo(call, [switching_head(call), call.body])


BEHAVIOURS: dict[str, Callable[[Call], None]] = {
    function.__name__.replace("_", "-"): function
    for function in [plain, streamed, late, dribbled, early, unread, no_content, hinted, until_close,
                     hangs_up, too_long, body_after_head, works_on, never_returns, endless, cut, cut_stream,
                     mute, garbled, greets_at_once, greets_next]
}
BEFORE_THE_BODY = {"early", "unread"}


def wait_readable(peer: socket.socket, milliseconds: int | None = None) -> bool:
    poller = select.poll()
    poller.register(peer, select.POLLIN)
    return bool(poller.poll(milliseconds))


def gives_up_on(peer: socket.socket, call: Call) -> bool:
    """Decides, after an answer, whether to close. It may first read some of the next head, but never all."""
    match call.order.size % 8:
        case 0:
            return not wait_readable(peer, call.order.delay_ms)
        case 1:
            wait_readable(peer)
        case 2:
            peer.recv(1)
        case 3:
            peer.recv(1)
            wait_readable(peer)
        case 4:
            peer.recv(1)
            peer.recv(8)
            peer.shutdown(socket.SHUT_WR)
        case _:
            return False
    return True


class Worker:
    """Counts the connections that have a request, so that the process can exit between two."""

    def __init__(self) -> None:
        self.lock = _thread.allocate_lock()
        self.busy = 0
        self.retired = False

    def count(self, change: int) -> None:
        with self.lock:
            self.busy += change
            if self.retired and self.busy == 0:
                os._exit(0)

    def rest(self, peer: socket.socket) -> None:
        self.count(-1)
        wait_readable(peer)
        self.count(+1)


class App:
    def __init__(self, protocol: str, ledger: str) -> None:
        self.protocol = protocol
        self.ledger = os.open(ledger, os.O_WRONLY | os.O_APPEND)
        self.habit = os.environ.get("HABIT")
        self.worker = Worker()
        self.ready_at = time.monotonic() + (WARMING_SECONDS if self.habit == "slow" else 0)

    def note(self, what: str, call: Call) -> None:
        os.write(self.ledger, f"{what} {call.order.name} {os.getpid()}\n".encode())

    def answer(self, call: Call) -> None:
        if time.monotonic() < self.ready_at:
            call.send(call.head("Content-Length: 0", "Connection: close", status=503))
            call.keeps_connection = False
            return
        self.note(call.method, call)
        if call.order.behaviour not in BEFORE_THE_BODY:
            try:
                call.take_body()
            except HalfBody:
                # An HTTP server sees that a body is cut. PHP runs the script all the same.
                if self.protocol != "http":
                    self.note("half", call)
                raise
        BEHAVIOURS[call.order.behaviour](call)

    def serve_calls(self, peer: socket.socket) -> None:
        calls = http_calls if self.protocol == "http" else fastcgi_calls
        with peer.makefile("rb") as stream:
            for number, call in enumerate(calls(peer, stream)):
                if number > 0 and call.method == "POST":
                    self.note("kept", call)
                self.answer(call)
                if not call.keeps_connection or (self.habit == "closing" and gives_up_on(peer, call)):
                    return
                if self.habit == "recycling":
                    self.worker.rest(peer)

    def serve_connection(self, peer: socket.socket) -> None:
        try:
            self.serve_calls(peer)
        except ConnectionError:
            pass
        finally:
            peer.close()
            self.worker.count(-1)

    def accept(self, listener: socket.socket) -> None:
        peer, _ = listener.accept()
        self.worker.count(+1)
        _thread.start_new_thread(self.serve_connection, (peer,))

    def listen(self) -> socket.socket:
        if "PORT" not in os.environ:
            return socket.socket(fileno=3 if self.protocol == "http" else 0)
        if os.environ["PORT"].isdigit():
            return socket.create_server(("127.0.0.1", int(os.environ["PORT"])), backlog=2)
        return socket.create_server(os.environ["PORT"], family=socket.AF_UNIX)

    def fork_workers(self) -> None:
        """Returns in each worker. The master replaces those that die."""
        os.system(f"setsid -f {HELPER} >/dev/null 2>&1 3>&-")
        if os.fork() == 0:
            return
        while os.fork() != 0:
            os.wait()

    def recycle_workers(self, listener: socket.socket) -> None:
        """The master starts the next worker when the last has closed its end of a pipe, or has died."""
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while True:
            watched, held = os.pipe()
            if os.fork() == 0:
                break
            os.close(held)
            os.read(watched, 1)
            os.close(watched)

        for _ in range(CONNECTIONS_PER_WORKER):
            self.accept(listener)
        os.close(held)
        self.worker.retired = True
        self.worker.count(0)
        signal.pause()

    def run(self) -> None:
        if self.protocol == "cgi":
            try:
                self.answer(CgiCall())
            except ConnectionError:
                pass
            return

        listener = self.listen()
        listener.setblocking(True)
        if self.habit == "forking":
            self.fork_workers()
        if self.habit == "recycling":
            self.recycle_workers(listener)
        while True:
            self.accept(listener)


if __name__ == "__main__":
    App(*sys.argv[1:]).run()
