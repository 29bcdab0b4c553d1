"""What the clients will ask. It follows from the seed alone, by tables of traits and their weights."""
from dataclasses import dataclass, field
from random import Random
from typing import Iterator

from harness.client import encode_request

from .order import Order, content

HEAD_MAX = 16 * 1024  # the default of MaxHeaderSize=
FILE_SIZES = [0, 1, *(int(1.45 ** power) for power in range(10, 35)), 3_000_000]

Weights = dict[str, float]

TRANSPORTS: Weights = {"unix": 1, "tcp": 1}

# How a client uses its connection. Each is a function in client.py.
MANNERS: Weights = {"in-turn": 8, "pausing": 1, "stalling": 2, "pipelining": 3, "overlapping": 1,
                    "half-closing": 0.5, "leaving-early": 4, "leaving-late": 2}
PIPELINES = {"pipelining", "overlapping"}

# Each but the first is an app in site.py. A CGI program costs as much as a hundred other requests.
ROUTES: Weights = {"files": 25, "http": 22, "pair": 12, "fastcgi": 14.5, "cgi": 0.5, "slow": 8, "forking": 7,
                   "closing": 10, "recycling": 10}
SCRIPTS = {"fastcgi", "cgi"}

KINDS: Weights = {"get": 45, "head": 15, "post": 14, "chunked": 6, "expect": 5, "upgrade": 7, "last": 2,
                  "http-1.0": 2}
WITH_BODY = {"post", "chunked", "expect"}

HEADS: Weights = {"small": 88, "arguments": 3, "cookies": 3, "fields": 1, "at-limit": 3, "over-limit": 1.5,
                  "huge": 0.5}

# How an app answers. Each is a function in app.py.
BEHAVIOURS: Weights = {
    "plain": 40, "streamed": 12, "late": 5, "dribbled": 2, "early": 4, "unread": 2, "no-content": 2,
    "hinted": 1, "until-close": 2, "hangs-up": 2, "too-long": 3, "body-after-head": 6, "works-on": 3,
    "never-returns": 0.3, "endless": 2, "cut": 1.5, "cut-stream": 1, "mute": 1, "garbled": 0.5,
}
GREETINGS: Weights = {"greets-at-once": 1, "greets-next": 1}
FILE_BEHAVIOURS: Weights = {"whole-file": 8, "range": 1, "missing": 1}

HTTP_ONLY = {"hinted", "until-close"}
# Without a length, CGI and HTTP/1.0 cannot tell a cut body from a whole one.
NEEDS_FRAMING = {"cut-stream"}

TABLES = [TRANSPORTS, MANNERS, ROUTES, KINDS, HEADS, BEHAVIOURS, GREETINGS, FILE_BEHAVIOURS]


@dataclass
class Request:
    route: str
    kind: str
    shape: str
    order: Order
    target: str
    fields: dict[str, str] = field(default_factory=dict)
    body: bytes = b""

    @property
    def method(self) -> str:
        if self.kind in WITH_BODY:
            return "POST"
        return "HEAD" if self.kind == "head" else "GET"

    @property
    def takes_connection(self) -> bool:
        """Whether no other request can follow it."""
        streams = self.order.behaviour == "endless" and self.kind != "head"
        return streams or self.kind in ("upgrade", "last", "http-1.0")

    def encode(self) -> bytes:
        body: bytes | list[bytes] | None = self.body if self.kind in WITH_BODY else None
        if self.kind == "chunked":
            step = len(self.body) // 3 + 1
            body = [self.body[start:start + step] for start in range(0, len(self.body), step)]
        data: bytes = encode_request(self.method, self.target, self.fields, body)
        return data.replace(b"HTTP/1.1", b"HTTP/1.0", 1) if self.kind == "http-1.0" else data

    def head_size(self) -> int:
        return self.encode().index(b"\r\n\r\n") + 4

    def __str__(self) -> str:
        return (f"{self.method} {self.target.partition('?')[0]} ({self.kind}, {self.shape} head of "
                f"{self.head_size()} bytes, body of {len(self.body)})")


@dataclass
class Visit:
    """What one client does, on one connection unless lull ends that."""
    number: int
    transport: str
    manner: str
    requests: list[Request]
    dice: Random  # for the bytes at which it stalls or leaves

    def traits(self) -> Iterator[str]:
        yield from (self.transport, self.manner)
        for request in self.requests:
            yield from (request.route, request.kind, request.shape, request.order.behaviour)

    def __str__(self) -> str:
        return f"visit {self.number} ({self.manner}, {self.transport})"


def file_name(size: int) -> str:
    return f"file-{size}"


def app_request(app: str, name: str, kind: str = "get") -> Request:
    """The plainest request, for those who need an answer and no adventure."""
    order = Order(name, "plain", 10)
    return Request(app, kind, "small", order, order.path(app))


def file_request(size: int, kind: str = "get") -> Request:
    """The same for a whole file."""
    name = file_name(size)
    return Request("files", kind, "small", Order(name, "whole-file", size), f"/files/{name}")


def pad_head(request: Request, size: int, dice: Random) -> None:
    """Makes the head exactly this large, with one long value or very many short ones."""
    filler = dice.choice(["x", "a=1&", "a=1; "])
    in_target = filler == "a=1&" or (filler == "x" and dice.random() < 0.5)
    if in_target:
        request.target += "?"
    else:
        request.fields["Cookie"] = ""
    room = size - request.head_size()
    padding = (filler * (room // len(filler) + 1))[:room - 3] + "z=1"
    if in_target:
        request.target += padding
    else:
        request.fields["Cookie"] = padding


def shape_head(request: Request, dice: Random) -> None:
    match request.shape:
        case "arguments":
            request.target += "?" + "a=1&" * dice.randint(200, 3000)
        case "cookies":
            request.fields["Cookie"] = "; ".join(f"c{n}=1" for n in range(dice.randint(200, 1500)))
        case "fields":
            request.fields |= {f"X-Field-{n}": "value" for n in range(dice.randint(50, 120))}
        case "at-limit":
            pad_head(request, HEAD_MAX - dice.choice([0, 1, dice.randint(2, 2000)]), dice)
        case "over-limit":
            pad_head(request, HEAD_MAX + dice.choice([1, 2, dice.randint(3, 2000)]), dice)
        case "huge":
            pad_head(request, dice.randint(HEAD_MAX + 2000, 5 * HEAD_MAX), dice)


def draw_size(dice: Random) -> int:
    """Mostly small, sometimes beyond lull's buffers, and seldom beyond the kernel's."""
    return dice.randint(0, dice.choices([1, 2000, 70_000, 400_000, 3_000_000], [5, 85, 8, 1.9, 0.1])[0])


class Plan:
    def __init__(self, seed: int, without: set[str]) -> None:
        self.seed = seed
        self.without = without

    def draw(self, dice: Random, table: Weights, *unfit: str) -> str:
        """If nothing is left, the table's first and plainest trait stands in."""
        names = [name for name in table if name not in self.without and name not in unfit]
        return dice.choices(names, [table[name] for name in names])[0] if names else next(iter(table))

    def visit(self, number: int) -> Visit:
        dice = Random(f"{self.seed} visit {number}")
        transport = self.draw(dice, TRANSPORTS)
        # TCP does not tell a half-close from a departure.
        manner = self.draw(dice, MANNERS, "half-closing" if transport == "tcp" else "")
        pipelined = manner in PIPELINES
        requests: list[Request] = []
        for index in range(dice.randint(2, 4) if pipelined else dice.choice([1, 1, 2, 3, 5, 12])):
            requests.append(self.request(dice, f"{number}.{index}", pipelined))
            if requests[-1].takes_connection:
                break
        return Visit(number, transport, manner, requests, dice)

    def request(self, dice: Random, name: str, pipelined: bool) -> Request:
        route = self.draw(dice, ROUTES)
        kind = self.draw(dice, KINDS, "upgrade" if route in SCRIPTS | {"files"} else "")
        # A whole pipeline must fit into the socket, since its client reads only when all is sent.
        shape = self.draw(dice, HEADS, "huge" if pipelined else "")
        if route == "files":
            request = self.file_request(dice, kind, shape)
        else:
            order = self.order(dice, name, route, kind)
            request = Request(route, kind, shape, order, order.path(route))

        if kind in WITH_BODY or kind == "upgrade":
            size = draw_size(dice) % (4000 if pipelined or kind == "upgrade" else 500_000)
            request.body = content(f"from {name}", size)
        if kind == "expect":
            request.fields["Expect"] = "100-continue"
        if kind == "upgrade":
            request.fields |= {"Connection": "Upgrade", "Upgrade": "websocket"}
        if kind == "last":
            request.fields["Connection"] = "close"
        shape_head(request, dice)
        return request

    def file_request(self, dice: Random, kind: str, shape: str) -> Request:
        wanted = draw_size(dice)
        size = next(size for size in FILE_SIZES if size >= wanted)
        has_range = size > 0 and kind not in WITH_BODY | {"head"}
        behaviour = self.draw(dice, FILE_BEHAVIOURS, "" if has_range else "range")
        name = "missing" if behaviour == "missing" else file_name(size)
        request = Request("files", kind, shape, Order(name, behaviour, size), f"/files/{name}")
        if behaviour == "range":
            request.fields["Range"] = f"bytes={size // 2}-"
        return request

    def order(self, dice: Random, name: str, route: str, kind: str) -> Order:
        unfit = set()
        if route in SCRIPTS:
            unfit |= HTTP_ONLY
        if route in SCRIPTS and kind == "head":
            unfit.add("endless")  # a script may work on after the last byte that its client needs
        if route == "cgi" or kind == "http-1.0":
            unfit |= NEEDS_FRAMING
        behaviour = self.draw(dice, GREETINGS if kind == "upgrade" else BEHAVIOURS, *unfit)
        size = draw_size(dice) % 2000 if behaviour == "too-long" else draw_size(dice)
        return Order(name, behaviour, size, dice.choice([0, 1, 3, 10, 30]))
