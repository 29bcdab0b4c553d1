"""What befalls lull while the clients are at work. One event ends before the next begins."""
import contextlib
import itertools
import os
import signal
import time
from random import Random
from typing import Iterator

from harness import process
from harness.client import Connection
from harness.wait import wait_for

from .app import HELPER
from .client import ask
from .crowd import Crowd
from .hogs import HABITS, Hog, hog_request
from .oracle import Kill, Oracle, has_status
from .plan import app_request, file_request
from .site import APPS, HANGING, IDLE_SECONDS, Site

EVENTS = ["reload", "broken-reload", "restart", "idle-exit", "near-idle", "alone", "kill", "hang", "hogs"]
REQUESTS_ALONE = 80
FEW_CONNECTIONS = 16


class Events:
    """Each event is a method, which raises AssertionError or OSError if lull fails it."""

    def __init__(self, site: Site, oracle: Oracle, crowd: Crowd, dice: Random) -> None:
        self.site = site
        self.service = site.service
        self.oracle = oracle
        self.dice = dice
        self.crowd = crowd
        self.numbers = itertools.count(1)
        self.crashed: set[str] = set()  # the apps whose present generation has had a crash

    def deal(self, deck: list[str]) -> Iterator[str]:
        """Like cards, so that even a short run has each of them."""
        while deck:
            yield from self.dice.sample(deck, len(deck))

    def cause(self, name: str) -> None:
        getattr(self, name.replace("-", "_"))()

    def ask_app(self, connection: Connection, app: str) -> int:
        """Returns the pid of the instance that answered."""
        outcome = ask(connection, app_request(app, f"event.{next(self.numbers)}"))
        _, fault = self.oracle.judge(outcome)
        assert not fault and outcome.response, f"{outcome.request}: {fault}; got {outcome}"
        return int(outcome.response.headers["X-Pid"])

    @contextlib.contextmanager
    def replacing_the_apps(self) -> Iterator[None]:
        """An open connection keeps lull from an idle exit, and must outlive the event."""
        with self.site.connect() as connection:
            before = self.ask_app(connection, "http")
            helpers = [pid for pid in self.service.processes() if process.command_line(pid) == HELPER]
            yield
            assert self.ask_app(connection, "http") != before, "the old app still answers"
        wait_for(lambda: not any(map(process.is_alive, helpers)), "the old apps' helpers to end")
        self.crashed.clear()

    def reload(self) -> None:
        with self.replacing_the_apps():
            result = self.site.reload()
            assert result.returncode == 0, result.stderr

    def broken_reload(self) -> None:
        with self.site.connect() as connection:
            self.ask_app(connection, "http")
            self.site.write_config("[App pair]\nExecStart=/bin/false\n")
            result = self.site.reload()
            self.site.write_config()
            assert result.returncode == 1, f"lull reload gave {result.returncode}"
            self.ask_app(connection, "pair")

    def restart(self) -> None:
        with self.replacing_the_apps():
            self.service.restart()

    def idle_exit(self) -> None:
        with self.crowd.thinned_to(0):
            exits = len(self.service.exits)
            wait_for(lambda: len(self.service.exits) > exits, "the idle exit")
        self.crashed.clear()

    def near_idle(self) -> None:
        """The clients come back while the apps stop, or while lull exits."""
        seconds = IDLE_SECONDS + self.dice.uniform(-0.02, 0.03)
        with self.crowd.thinned_to(0):
            time.sleep(seconds)

    def alone(self) -> None:
        """One client at a time. On a busy server, another's request makes up for a wake-up that was lost."""
        with self.crowd.thinned_to(1):
            self.crowd.wait_dealt(self.crowd.dealt + REQUESTS_ALONE)

    def kill(self) -> None:
        """Only an instance that has answered, and once in a generation: else lull rests the app."""
        app = self.dice.choice([name for name, (protocol, _) in APPS.items() if protocol != "cgi"])
        if app in self.crashed:
            self.reload()
        with self.site.connect() as connection:
            kill = Kill(app, self.ask_app(connection, app), time.monotonic())
            self.oracle.kills.append(kill)
            self.crashed.add(app)
            with contextlib.suppress(ProcessLookupError):
                os.kill(kill.pid, signal.SIGKILL)
            wait_for(lambda: process.state(kill.pid) is None, "lull to reap the killed app")
            kill.ended = time.monotonic()
            self.ask_app(connection, app)

    def hang(self) -> None:
        """A frozen app is replaced, and the POSTs that it made fail never run."""
        def answering_pid() -> int:
            response = ask(connection, app_request(HANGING, f"event.{next(self.numbers)}")).response
            return int(response.headers["X-Pid"]) if response and response.status == 200 else 0

        with self.site.connect() as connection:
            self.ask_app(connection, "http")
            self.site.write_config(self.site.hanging_section())
            # Its timeouts are short, so a busy machine may need several attempts.
            wait_for(lambda: self.site.reload("--keep-apps").returncode == 0, "the app that is to hang")
            pid = wait_for(answering_pid, "that app to answer")
            os.kill(pid, signal.SIGSTOP)
            wait_for(lambda: process.state(pid) == "T", "the app to freeze")

            names = [f"event.{next(self.numbers)}" for _ in range(2)]
            outcomes = [ask(connection, app_request(HANGING, name, "post")) for name in names]
            assert has_status(outcomes[0], 503, 504), f"a frozen app gave {outcomes[0]}"
            wait_for(lambda: process.state(pid) is None, "the hung app to be ended")
            wait_for(answering_pid, "its replacement to answer")
            for name, outcome in zip(names, outcomes):
                ran = self.oracle.ledger.last_taker(name) is not None
                assert ran == has_status(outcome, 200), f"a POST got {outcome}, and ran: {ran}"

            self.site.write_config()
            result = self.site.reload("--keep-apps")
            assert result.returncode == 0, result.stderr

    def configure(self, addition: str) -> None:
        with self.site.connect() as connection:
            self.ask_app(connection, "http")
            self.site.write_config(addition)
            result = self.site.reload("--keep-apps")
            assert result.returncode == 0, result.stderr

    def hogs(self) -> None:
        """More slow clients than connections. A small file and health are answered all the same."""
        with self.crowd.thinned_to(0):
            self.configure(f"[Server]\nMaxConnections={FEW_CONNECTIONS}\n")
            habits = self.dice.sample(HABITS, self.dice.randint(1, len(HABITS)))
            hogs = []
            for _ in range(FEW_CONNECTIONS + self.dice.randint(1, 16)):
                request = hog_request(f"event.{next(self.numbers)}", *self.dice.choice(habits))
                hogs.append(Hog(self.site.connect(self.dice.choice(["unix", "tcp"])), request, self.dice))

            try:
                with self.site.connect() as connection:
                    outcome = ask(connection, file_request(1))
                assert has_status(outcome, 200), f"beside {habits}, a small file got {outcome}"
                with self.site.connect() as connection:
                    assert connection.get("/~/health").status == 200, f"beside {habits}, health failed"
            finally:
                outcomes = [hog.finish() for hog in hogs]
            for outcome in outcomes:
                fault = self.oracle.fault_of_hog(outcome)
                assert not fault, f"{outcome.request}: {fault}; got {outcome}"
            self.configure("")
