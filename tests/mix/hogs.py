"""Clients that take a connection and keep it: uploads that stall, and downloads that nobody reads."""
from random import Random

from harness.client import Connection

from .client import Outcome, receive, send
from .order import Order, content
from .plan import FILE_SIZES, Request, file_request

LARGE = FILE_SIZES[-1]
UPLOAD_SIZE = 1000

# What a hog does, and on which route. No app here has so few workers that one hog could block another.
HABITS = [("upload", "http"), ("upload", "fastcgi"), ("upload", "files"), ("download", "http"),
          ("download", "files")]


def hog_request(name: str, habit: str, route: str) -> Request:
    kind = "post" if habit == "upload" else "get"
    size = 1 if habit == "upload" else LARGE
    if route == "files":
        request = file_request(size, kind)
    else:
        order = Order(name, "plain", size)
        request = Request(route, kind, "small", order, order.path(route))
    if habit == "upload":
        request.body = content(f"from {name}", UPLOAD_SIZE)
    return request


class Hog:
    def __init__(self, connection: Connection, request: Request, dice: Random) -> None:
        self.connection = connection
        self.outcome = Outcome(request)
        data = request.encode()
        sent = len(data) - len(request.body) + dice.choice([0, 2, len(request.body) // 2])
        send(connection, data[:sent])
        self.rest = data[sent:]

    def finish(self) -> Outcome:
        with self.connection:
            send(self.connection, self.rest)
            return receive(self.connection, self.outcome)
