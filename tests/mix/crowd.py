"""Deals the visits out to the clients, and lets an event say how many of them may be at work."""
import contextlib
import threading
from typing import Iterator

from .plan import Visit

CLIENTS = 24


class Crowd:
    def __init__(self, visits: Iterator[Visit]) -> None:
        self.visits = visits
        self.changed = threading.Condition()  # guards all that follows
        self.dealt = 0  # requests
        self.at_work = 0
        self.allowed = CLIENTS
        self.over = False

    def end(self) -> None:
        with self.changed:
            self.over = True
            self.changed.notify_all()

    def begin_visit(self) -> Visit | None:
        """Waits for the client's turn. None is the end of the run."""
        with self.changed:
            self.changed.wait_for(lambda: self.over or self.at_work < self.allowed)
            visit = None if self.over else next(self.visits, None)
            if not visit:
                self.end()
                return None
            self.dealt += len(visit.requests)
            self.at_work += 1
            self.changed.notify_all()
            return visit

    def end_visit(self) -> None:
        with self.changed:
            self.at_work -= 1
            self.changed.notify_all()

    def wait_dealt(self, requests: int) -> bool:
        """Returns whether the run goes on."""
        with self.changed:
            self.changed.wait_for(lambda: self.over or self.dealt >= requests)
            return not self.over

    @contextlib.contextmanager
    def thinned_to(self, clients: int) -> Iterator[None]:
        with self.changed:
            self.allowed = clients
            self.changed.wait_for(lambda: self.at_work <= clients)
        try:
            yield
        finally:
            with self.changed:
                self.allowed = CLIENTS
                self.changed.notify_all()
