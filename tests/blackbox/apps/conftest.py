"""A service whose app is puppet.py."""
import sys
from pathlib import Path

import pytest

from harness import encode_request, process, wait_for

PUPPET = Path(__file__).with_name("puppet.py")


class Puppet:
    """The folder of one app, and its section."""

    def __init__(self, folder, name="app"):
        self.name = name
        self.folder = folder / name
        self.folder.mkdir()
        (self.folder / "journal").touch()
        self.release("one")

    def section(self, keys="", protocol="http", listen="fds"):
        return (f"[App {self.name}]\nProtocol={protocol}\nWorkingDirectory={self.folder}\n"
                f"ExecStart={sys.executable} -S {PUPPET} {protocol} {listen}\n"
                + ("" if protocol == "cgi" else f"Listen={listen}\n")
                + ("Concurrency=8\n" if protocol == "fastcgi" else "") + f"{keys}\n")

    def release(self, words):
        (self.folder / "next").write_text(words)
        (self.folder / "next").rename(self.folder / "release")

    def open(self, gate):
        (self.folder / gate).touch()

    @property
    def journal(self):
        """(pid, event) pairs."""
        lines = (self.folder / "journal").read_text().split("\n")[:-1]
        return [(int(pid), event) for pid, event in (line.split(" ", 1) for line in lines)]

    def pids(self, event="start"):
        return [pid for pid, noted in self.journal if noted == event]

    def posts(self):
        return [event.split()[-1] for _, event in self.journal if event.startswith("POST")]

    def wait(self, event, count=1):
        """Returns the pid of the process that noted it."""
        wait_for(lambda: len(self.pids(event)) >= count, f"{event!r} in the journal")
        return self.pids(event)[count - 1]

    def wait_gone(self, pid):
        wait_for(lambda: process.state(pid) is None, f"process {pid} to go")


@pytest.fixture
def puppet(folder):
    return Puppet(folder)


@pytest.fixture
def other_puppet(folder):
    return Puppet(folder, "other")


@pytest.fixture
def new_puppet(folder):
    return lambda name: Puppet(folder, name)


@pytest.fixture
def stage(serve, puppet):
    """stage(keys) serves the puppet at /. `server` holds [Server] keys and perhaps further sections.

    The service gains app(), the puppet's status, and ask(), which sends a request on a new connection.
    """

    def stage(keys="", *, server="", protocol="http", listen="fds", **options):
        config = f"[Server]\n{server}\n[Route /]\nApp=app\n" + puppet.section(keys, protocol, listen)
        service = serve(config, **options)
        service.ask = lambda target, method="GET", body=None: service.connect().send(
            encode_request(method, target, body=body))
        service.app = lambda: next(app for app in service.status()["apps"] if app["name"] == "app")
        return service

    return stage
