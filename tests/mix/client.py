"""The clients. Each function in MANNERS is a way to use a connection, and yields what came of each request.

They judge nothing, and send a request again only if it was pipelined behind `Connection: close`.
"""
import contextlib
import select
import socket
import struct
import time
from dataclasses import dataclass, field
from random import Random
from typing import Any, Callable, Iterator

from harness.client import Connection, Response
from harness.wait import PATIENCE

from .plan import PIPELINES, Request, Visit


@dataclass
class Outcome:
    request: Request
    began: float = field(default_factory=time.monotonic)
    ended: float = 0
    response: Response | None = None  # as far as it came
    echo: bytes = b""  # from a tunnel
    error: Exception | None = None  # why the response is not whole
    unawaited: str | None = None  # why the client did not wait for it
    ends_connection: bool = False

    def __str__(self) -> str:
        parts = []
        if self.response:
            parts.append(f"{self.response.status} for order {self.response.headers['X-Order']}")
            body = self.response.body
            parts.append(repr(body[:100]) if self.response.status >= 400 else f"{len(body)} bytes")
        if self.error:
            parts.append(repr(self.error)[:200])
        return ", ".join(parts)


def send(connection: Connection, data: bytes) -> None:
    """lull may have answered and closed. Reading tells."""
    with contextlib.suppress(ConnectionError, TimeoutError):
        connection.send(data)


def read_stream(connection: Connection, response: Response, size: int) -> bytes:
    """The beginning of an endless body."""
    if "Transfer-Encoding" not in response.headers:
        return bytes(connection.read(size))
    body = b""
    while len(body) < size and (chunk := connection.read_chunk()):
        body += chunk
    return body[:size]


def read_response(connection: Connection, outcome: Outcome, withheld: bytes) -> None:
    request = outcome.request
    while (response := connection.read_head()).status in (100, 103):
        if response.status == 100:
            send(connection, withheld)
            withheld = b""
    outcome.response = response
    outcome.ends_connection = response.closes or request.takes_connection or bool(withheld)

    if response.status == 101:
        response.body = connection.read(request.order.size)
        outcome.echo = connection.send(request.body).read(len(request.body))
    elif request.method == "HEAD" or response.status == 204:
        response.body = b""
    elif request.order.behaviour == "endless" and response.status == 200:
        response.body = read_stream(connection, response, request.order.size)
    else:
        response.body = connection.read_body(response)


def receive(connection: Connection, outcome: Outcome, withheld: bytes = b"") -> Outcome:
    """`withheld` is a body that is sent upon 100 Continue."""
    try:
        read_response(connection, outcome, withheld)
    except (OSError, ValueError) as error:
        outcome.error = error
        outcome.ends_connection = True
    outcome.ended = time.monotonic()
    return outcome


def ask(connection: Connection, request: Request) -> Outcome:
    outcome = Outcome(request)
    data = request.encode()
    first = len(data) - len(request.body) if request.kind == "expect" else len(data)
    send(connection, data[:first])
    return receive(connection, outcome, withheld=data[first:])


def hesitate(dice: Random) -> None:
    time.sleep(dice.choice([0.001, 0.003, 0.02]))


def any_byte(dice: Random, data: bytes) -> int:
    """Favours the places where a parser changes its state."""
    head_end = data.index(b"\r\n\r\n") + 4
    near_edge = dice.choice([head_end, len(data)]) - dice.randint(0, 4)
    return dice.choice([near_edge, dice.randint(0, head_end), dice.randint(0, len(data))])


def leave(connection: Connection, request: Request, dice: Random) -> Outcome:
    if dice.random() < 0.3:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
    return Outcome(request, unawaited="the client left", ends_connection=True)


def in_turn(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    for request in requests:
        yield ask(connection, request)


def pausing(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    """At times for long enough that a restart hands its connection over."""
    for request in requests:
        time.sleep(dice.choice([0.002, 0.01, 0.03, 0.15]))
        yield ask(connection, request)


def stalling(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    """Stalls twice in each request, and again before it reads."""
    for request in requests:
        outcome = Outcome(request)
        data = request.encode()
        first, second = sorted(any_byte(dice, data) for _ in range(2))
        for part in data[:first], data[first:second], data[second:]:
            send(connection, part)
            hesitate(dice)
        yield receive(connection, outcome)


def pipelining(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    outcomes = [Outcome(request) for request in requests]
    send(connection, b"".join(request.encode() for request in requests))
    for outcome in outcomes:
        yield receive(connection, outcome)


def overlapping(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    """Sends the other requests once the first response is on its way, and is slow to read that."""
    outcomes = [Outcome(request) for request in requests]
    send(connection, requests[0].encode())
    connection.is_quiet(PATIENCE)
    send(connection, b"".join(request.encode() for request in requests[1:]))
    hesitate(dice)
    for outcome in outcomes:
        yield receive(connection, outcome)


def half_closing(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    *earlier, last = requests
    yield from in_turn(connection, earlier, dice)
    if last.kind == "upgrade":
        yield ask(connection, last)
        return
    outcome = Outcome(last)
    send(connection, last.encode())
    connection.socket.shutdown(socket.SHUT_WR)
    yield receive(connection, outcome)


def leaving_early(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    """At any byte of its last request, or right behind it."""
    *earlier, last = requests
    yield from in_turn(connection, earlier, dice)
    data = last.encode()
    send(connection, data[:dice.choice([len(data), any_byte(dice, data)])])
    if dice.random() < 0.4:
        hesitate(dice)
    yield leave(connection, last, dice)


def leaving_late(connection: Connection, requests: list[Request], dice: Random) -> Iterator[Outcome]:
    """At any byte of its last response, or when that keeps it waiting."""
    *earlier, last = requests
    yield from in_turn(connection, earlier, dice)
    send(connection, last.encode())
    wanted = dice.randint(1, last.order.size + 200)
    poller = select.poll()
    poller.register(connection.socket, select.POLLIN)
    with contextlib.suppress(ConnectionError):
        while wanted > 0 and poller.poll(20) and (data := connection.socket.recv(wanted)):
            wanted -= len(data)
    yield leave(connection, last, dice)


MANNERS: dict[str, Callable[[Connection, list[Request], Random], Iterator[Outcome]]] = {
    function.__name__.replace("_", "-"): function
    for function in [in_turn, pausing, stalling, pipelining, overlapping, half_closing, leaving_early,
                     leaving_late]
}


def pay(visit: Visit, address: Any) -> Iterator[Outcome]:
    """Yields one outcome for each request."""
    pending = list(visit.requests)
    while pending:
        with Connection(address) as connection:
            if visit.transport == "tcp":
                connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for outcome in MANNERS[visit.manner](connection, list(pending), visit.dice):
                yield outcome
                del pending[0]
                if outcome.ends_connection:
                    break
        if outcome.error and visit.manner in PIPELINES:
            yield from (Outcome(request, unawaited="pipelined behind a cut response") for request in pending)
            return
