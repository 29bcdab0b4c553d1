"""The real service under `lull run`. It begins steps without waiting, and notes what becomes of each.

One thread sees all events, so their order is known. A step's times enclose those of the real thing.
"""
import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from typing import Callable

from .disk import Disk
from .history import NEVER, Finding, Origin, Release, Step, flaw

# Seconds. Only a finding waits this long.
PATIENCE = 25

# A Root= follows its links up to a second late.
LINK_MEMORY = 1.5

STRICTNESS = {"MALLOC_PERTURB_": "165", "ASAN_OPTIONS": "abort_on_error=1",
              "UBSAN_OPTIONS": "halt_on_error=1:abort_on_error=1"}
REQUESTS = {
    "get": "GET /{subject}/ HTTP/1.1",
    "post": "POST /{subject}/{number} HTTP/1.1\r\nContent-Length: 0",
    "exit": "GET /{subject}/exit HTTP/1.1",
    "file": "GET /file/name HTTP/1.1",
    "either": "GET /either/{subject} HTTP/1.1",
    "health": "GET /~/health HTTP/1.1",
}


@dataclass(eq=False)
class Actor:
    """A process that has reported. See actor.c."""
    connection: socket.socket
    role: str
    origin: Origin
    step: Step | None = None  # of a migration
    released: bool = False


def parse_origin(words: list[str]) -> Origin:
    app, section, variables, working_folder, named_folder = words
    if working_folder != named_folder:
        raise Finding("a process mixes two folders", " ".join(words))
    return Origin(app, section, variables, working_folder)


class Service:
    def __init__(self, binary: Path, disk: Disk, first: Release) -> None:
        self.binary, self.disk = binary, disk
        self.on_disk = first
        self.clock = itertools.count(1)
        self.round: list[Step] = []
        self.round_began = 0
        self.actors: list[Actor] = []
        self.held_roles: set[str] = set()  # an actor with one of these waits for release()
        self.commands: dict[Step, subprocess.Popen] = {}
        self.interrupted: list[Step] = []
        self.left_links: list[tuple[float, str]] = []

        self.address, self.control = str(disk.folder / "http"), str(disk.folder / "control")
        self.environment = {"PATH": os.environ["PATH"], "STATE_DIRECTORY": str(disk.state), **STRICTNESS}
        self.reports = DefaultSelector()
        self.events = DefaultSelector()
        self.events.register(self.reports, EVENT_READ, self.hear_actors)  # type: ignore[arg-type]
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(disk.driver))
        self.listener.listen(socket.SOMAXCONN)
        self.reports.register(self.listener, EVENT_READ, self.accept_actor)

        disk.write(first)
        self.log = disk.folder / "log"
        with self.log.open("w") as log:
            self.supervisor = subprocess.Popen(
                [binary, "run", "-c", disk.config, "--listen", self.address, "--control", self.control,
                 "--state", disk.state / ".lull"],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.environment)

    def close(self) -> None:
        for command in self.commands.values():
            command.kill()
            command.communicate()
        self.supervisor.terminate()
        for selector in (self.reports, self.events):
            for key in list(selector.get_map().values()):
                if isinstance(key.fileobj, socket.socket):
                    key.fileobj.close()
        try:
            self.supervisor.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.supervisor.kill()
            self.supervisor.wait()
        self.events.close()
        self.reports.close()

    # Steps and time

    def begin(self, kind: str, subject: str = "") -> Step:
        step = Step(kind, next(self.clock), subject=subject)
        self.round.append(step)
        return step

    def end(self, step: Step) -> Step:
        step.ended = next(self.clock)
        return step

    def unfinished(self) -> list[Step]:
        return [step for step in self.round if step.ended == NEVER and step not in self.interrupted]

    def take_round(self) -> list[Step]:
        """The server goes on with the order of a command that was killed, so that step lasts until now."""
        while self.interrupted:
            self.end(self.interrupted.pop())
        steps, self.round = self.round, []
        self.round_began = next(self.clock)
        return steps

    def run_for(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        deadline = time.monotonic() + seconds
        while not until():
            left = deadline - time.monotonic()
            for key, _ in self.events.select(min(max(left, 0), 0.005)):
                self.hear_actors()  # what they have done may be the cause of this event
                key.data()
            if left <= 0:
                return bool(until())
        return True

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        if not self.run_for(PATIENCE, condition):
            running = [f"{actor.role} {actor.origin}" for actor in self.actors]
            raise Finding(f"waited in vain for {what}", "\n".join([*map(str, self.unfinished()), *running]))

    # Actors

    def hear_actors(self) -> None:
        while ready := self.reports.select(0):
            ready[0][0].data()

    def accept_actor(self) -> None:
        connection, _ = self.listener.accept()
        self.reports.register(connection, EVENT_READ, partial(self.greet, connection))

    def greet(self, connection: socket.socket) -> None:
        words = connection.recv(4096).decode().split()
        self.reports.unregister(connection)
        if not words:
            connection.close()
            return
        role, number, *rest = words
        actor = Actor(connection, role, parse_origin(rest))
        self.actors.append(actor)
        self.reports.register(connection, EVENT_READ, partial(self.bury, actor))

        if role == "post":
            self.end(self.begin("post runs", number))
        else:
            self.end(self.begin("start", role)).origin = actor.origin
        if role == "worker":
            # It may have been started long before it was heard.
            self.round.append(Step("worker", self.round_began, next(self.clock), origin=actor.origin))
        elif role == "migration":
            actor.step = self.begin("migration")
            actor.step.origin = actor.origin
        elif role in ("job", "exec"):
            next(step for step in self.commands if str(step.began) == number).origin = actor.origin
        if role != "worker" and role not in self.held_roles:
            self.release(actor)

    def release(self, actor: Actor) -> None:
        """Lets it go on, or fail if its release is broken. For a worker, to go on is to exit with 0."""
        works = actor.role != "app" or actor.origin.starts()
        if actor.step:
            is_last = actor.origin.app == self.disk.setting.migrating[-1]
            works = flaw(actor.origin.folder) != "migration" or not is_last
            self.end(actor.step).status = 0 if works else 1
        actor.released = True
        with contextlib.suppress(ConnectionError):
            actor.connection.send(b"y" if works else b"n")

    def held(self) -> list[Actor]:
        return [actor for actor in self.actors if not actor.released and actor.role != "worker"]

    def bury(self, actor: Actor) -> None:
        self.reports.unregister(actor.connection)
        actor.connection.close()
        self.actors.remove(actor)
        if actor.step and not actor.released:
            self.end(actor.step)

    # The disk

    def edit(self, subject: str, write: Callable[[], None], **parts: object) -> None:
        self.look_at_link()
        step = self.begin("edit", subject)
        write()
        self.note_disk(step, self.on_disk._replace(**parts))  # type: ignore[arg-type]

    def note_disk(self, step: Step, release: Release) -> None:
        if release.folder != self.on_disk.folder:
            self.left_links.append((time.monotonic(), self.on_disk.folder))
        self.end(step).disk = self.on_disk = release

    def look_at_link(self) -> str:
        folder = self.disk.linked()
        if folder != self.on_disk.folder:
            self.note_disk(self.begin("edit", "by lull"), self.on_disk._replace(folder=folder))
        return folder

    # Requests

    def request(self, kind: str, subject: str = "") -> Step:
        step = self.begin(kind, subject)
        start = REQUESTS[kind].format(subject=subject, number=step.began)
        client = socket.socket(socket.AF_UNIX)
        sent = time.monotonic()
        client.connect(self.address)
        with contextlib.suppress(ConnectionError):
            client.sendall(f"{start}\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
        self.events.register(client, EVENT_READ, partial(self.receive, step, client, bytearray(), sent))
        return step

    def receive(self, step: Step, client: socket.socket, received: bytearray, sent: float) -> None:
        with contextlib.suppress(ConnectionError):
            if data := client.recv(65536):
                received += data
                return
        self.events.unregister(client)
        client.close()
        self.end(step)
        head, _, body = received.decode().partition("\r\n\r\n")
        fields = dict(re.findall(r"^([\w-]+): (.*?)\r?$", head, re.MULTILINE))
        if fields.get("Content-Length") != str(len(body.encode())):
            return

        step.status, step.config = int(head.split()[1]), fields.get("X-Config", "")
        step.names = [name for left, name in self.left_links if left > sent - LINK_MEMORY]
        step.names.append(self.on_disk.folder)
        if step.kind == "health" and body.startswith("{"):
            step.report = json.loads(body)
        elif step.status == 200 and " " in body:
            step.origin = parse_origin(body.split())
        else:
            step.text = body

    # Commands

    def command(self, kind: str, subject: str = "") -> Step:
        control = ["--control", self.control]
        arguments: list[str | Path]
        if kind == "deploy":
            arguments = ["deploy", *control, self.disk.release_folder(subject)]
        elif kind == "job":
            arguments = ["job", "-c", self.disk.config, subject]
        elif kind == "exec":
            arguments = ["exec", "-c", self.disk.config, "--app", subject, "--"]
            arguments += [self.disk.actor, "exec", "name"]
        else:
            words = {"keep-apps": ["reload", "--keep-apps"], "status": ["status", "--check", "--json"]}
            arguments = [*words.get(kind, [kind]), *control]

        link = self.look_at_link()
        step = self.begin(kind, subject)
        step.names = [link]
        output, errors = os.memfd_create("output"), os.memfd_create("errors")
        process = subprocess.Popen([self.binary, *arguments], stdin=subprocess.DEVNULL, stdout=output,
                                   stderr=errors, env={**self.environment, "STEP": str(step.began)})
        self.commands[step] = process
        exited = os.pidfd_open(process.pid)
        self.events.register(exited, EVENT_READ, partial(self.conclude, step, exited, output, errors))
        return step

    def conclude(self, step: Step, exited: int, *streams: int) -> None:
        self.events.unregister(exited)
        output, errors = (os.pread(stream, 65536, 0).decode(errors="replace") for stream in streams)
        for descriptor in (exited, *streams):
            os.close(descriptor)
        status = self.commands.pop(step).wait()
        step.names.append(self.look_at_link())
        step.text = (errors if step.kind == "status" else output + errors).replace(f"{self.disk.folder}/", "")
        if step not in self.interrupted:
            self.end(step).status = status
            if status < 0:
                raise Finding("a command has crashed", step)

        if step.kind == "status" and output:
            step.report = json.loads(output)
        elif step.kind == "pause":
            step.names = [actor.role for actor in self.actors if actor.role != "exec"
                          and (actor.role in ("app", "worker") or not actor.released)]
            step.text += "".join(f"{role} still runs\n" for role in step.names)
        elif step.kind == "rollback":
            chosen = re.search("rolling back to .*/(.*)", output)
            step.subject = chosen[1] if chosen else ""
            self.round.append(Step("way back", step.began, next(self.clock), step.subject, step.status))

    def interrupt(self, step: Step) -> None:
        self.interrupted.append(step)
        self.commands[step].kill()

    # The server

    def server(self) -> int | None:
        pid = self.supervisor.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(children[0]) if children else None

    def end_server(self, kind: str) -> None:
        """A stop, a restart or a kill. It ends when the process is gone."""
        step = self.begin(kind)
        pid = self.server()
        try:
            server = os.pidfd_open(pid) if pid else None
        except ProcessLookupError:
            server = None
        if kind == "restart":
            self.supervisor.send_signal(signal.SIGUSR2)
        if not pid or server is None:
            # One may have been started meanwhile, and a restart would hit that.
            self.end(step)
            return
        if kind != "restart":
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(server, signal.SIGKILL if kind == "kill" else signal.SIGTERM)
        self.events.register(server, EVENT_READ, partial(self.server_ended, step, server, pid))

    def server_ended(self, step: Step, server: int, pid: int) -> None:
        if self.server() == pid:
            os.sched_yield()  # `lull run` has yet to notice
            return
        self.events.unregister(server)
        os.close(server)
        if step.kind == "kill":
            # After a failure `lull run` lets clients wait for a second, but obeys an order at once.
            self.supervisor.send_signal(signal.SIGUSR2)
        self.end(step)

    def check_log(self) -> None:
        crash = re.search(r"killed by signal (?!9 ).*|the server exited with status.*|ERROR: \w+Sanitizer.*",
                          self.log.read_text(errors="replace"))
        if crash:
            raise Finding("the server has crashed", crash[0])
