"""What must hold. A patient client gets exactly its own answer, unless its own app instance was killed."""
import math
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from .app import BEFORE_THE_BODY
from .client import Outcome
from .order import checksum, content, head_checksum
from .plan import GREETINGS, WITH_BODY, Request

TOO_LARGE = {"over-limit", "huge"}
CUT = {"cut", "cut-stream"}
NO_VALID_HEAD = {"mute", "garbled"}


@dataclass
class Kill:
    app: str
    pid: int
    began: float
    ended: float = math.inf  # when the process was seen to be dead


class Ledger:
    """The apps' notes: "METHOD ORDER PID" for each request taken, "half ORDER PID" for a cut body, and
    "kept ORDER PID" for a POST that was not the first request on its connection."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.kept_posts = 0
        self.takers: dict[str, list[int]] = defaultdict(list)
        self.problems: list[tuple[str, str]] = []  # the fault, and the order
        self.lock = threading.Lock()

    def catch_up(self) -> None:
        with self.lock, self.path.open("rb") as file:
            file.seek(self.offset)
            lines = file.read().split(b"\n")[:-1]
            for line in lines:
                self.offset += len(line) + 1
                self.enter(*line.decode().split())

    def enter(self, what: str, name: str, pid: str) -> None:
        if what == "kept":
            self.kept_posts += 1
            return
        if what == "half":
            self.problems.append(("a script ran on half a body", f"order {name}"))
            return
        if what == "POST" and self.takers[name]:
            self.problems.append(("a POST ran twice", f"order {name}"))
        self.takers[name].append(int(pid))

    def last_taker(self, name: str) -> int | None:
        self.catch_up()
        takers = self.takers.get(name)
        return takers[-1] if takers else None

    def take_problems(self) -> Iterator[tuple[str, str]]:
        self.catch_up()
        while self.problems:
            yield self.problems.pop(0)


def expected_status(request: Request) -> int:
    behaviour = request.order.behaviour
    if request.shape in TOO_LARGE:
        return 431
    if behaviour == "missing":
        return 404
    if request.route == "files" and request.kind in WITH_BODY:
        return 405
    if behaviour in NO_VALID_HEAD:
        return 502
    if behaviour in GREETINGS:
        return 101
    return {"range": 206, "no-content": 204}.get(behaviour, 200)


def expected_body(request: Request) -> bytes:
    order = request.order
    if request.method == "HEAD" or order.behaviour == "no-content":
        return b""
    return content(order.name, order.size)[order.size // 2 if order.behaviour == "range" else 0:]


def expected_fields(request: Request) -> dict[str, str]:
    """An app's answer proves which request it saw."""
    if request.route == "files":
        return {"Content-Length": str(request.order.size)} if request.method == "HEAD" else {}
    fields = {"X-Order": request.order.name,
              "X-Head": head_checksum(request.method, request.target, request.fields.get("Cookie", ""))}
    if request.order.behaviour not in BEFORE_THE_BODY:
        fields["X-Body"] = checksum(request.body if request.kind in WITH_BODY else b"")
    return fields


def fault_in_head(outcome: Outcome) -> str | None:
    request, response = outcome.request, outcome.response
    if not response:
        return "no answer"
    status = expected_status(request)
    if response.status != status:
        return f"status {response.status}, not {status}"
    if status < 400:
        for name, value in expected_fields(request).items():
            if response.headers[name] != value:
                return f"a wrong {name}"
    return None


def was_cut(outcome: Outcome) -> bool:
    """Whether the connection ended, with nothing wrong in what came before."""
    closed = isinstance(outcome.error, ConnectionError) and "malformed" not in str(outcome.error)
    return closed and not (outcome.response and fault_in_head(outcome))


def has_status(outcome: Outcome, *statuses: int) -> bool:
    return outcome.response is not None and outcome.response.status in statuses and not outcome.error


def find_fault(outcome: Outcome) -> str | None:
    """Says how the outcome differs from the one that the request calls for."""
    request, response = outcome.request, outcome.response
    if request.order.behaviour in CUT and request.shape not in TOO_LARGE:
        if was_cut(outcome) or has_status(outcome, 502):
            return None
        if request.method != "HEAD":
            return "neither 502 nor a closed connection for a cut answer"

    if fault := fault_in_head(outcome):
        return fault
    assert response
    if outcome.error:
        return "not the whole answer"
    if response.status < 400 and response.body != expected_body(request):
        return "a wrong body"
    if response.status == 101 and outcome.echo != request.body:
        return "a wrong echo"
    return None


def looks_like_a_death(outcome: Outcome) -> bool:
    request, response = outcome.request, outcome.response
    if has_status(outcome, 502, 503) or was_cut(outcome):
        return True
    # Where only a close ends the body, a cut one passes for whole.
    unframed = request.order.behaviour == "until-close" or request.kind == "http-1.0"
    return bool(unframed and response and not outcome.error and not fault_in_head(outcome)
                and expected_body(request).startswith(response.body))


class Oracle:
    def __init__(self, ledger: Path) -> None:
        self.ledger = Ledger(ledger)
        self.kills: list[Kill] = []

    def died_with_its_app(self, outcome: Outcome) -> bool:
        if not looks_like_a_death(outcome):
            return False
        request = outcome.request
        kills = [kill for kill in self.kills if kill.app == request.route and kill.began <= outcome.ended]
        taker = self.ledger.last_taker(request.order.name)
        if taker is not None:
            return any(kill.pid == taker for kill in kills)
        # The instance may have had the request, and no time to note it.
        return has_status(outcome, 502, 503) and any(outcome.began <= kill.ended for kill in kills)

    def fault_of_hog(self, outcome: Outcome) -> str | None:
        """One that took a connection when few were left may be refused, but then no app has seen it."""
        if not has_status(outcome, 503):
            return find_fault(outcome)
        return None if self.ledger.last_taker(outcome.request.order.name) is None else "refused, and yet run"

    def judge(self, outcome: Outcome) -> tuple[str, str | None]:
        """Returns a word for the tally, and the fault if there is one."""
        if outcome.unawaited:
            return outcome.unawaited, None
        fault = find_fault(outcome)
        if not fault:
            return "answered as due", None
        if self.died_with_its_app(outcome):
            return "died with a killed app", None
        return "failed", fault
