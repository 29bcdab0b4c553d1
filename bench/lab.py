"""The place in which a section works: a private folder, the cores, and the servers that it has started."""
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import client, confine
from .client import PATIENCE, Address
from .errors import BenchError

SOURCE = Path(__file__).resolve().parents[1]
APPS = SOURCE / "bench/apps"
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
ROUNDS = 11
QUICK_ROUNDS = 3
QUICK_DIVISOR = 5
LOG_TAIL = 2000

# Passes the listener on standard input the way that a socket unit does.
ACTIVATE = ["sh", "-c", 'export LISTEN_FDS=1 LISTEN_PID=$$; exec "$@" 3<&0 </dev/null', "sh"]

Command = Sequence[str | Path]
Value = TypeVar("Value")


def locate(name: str) -> str:
    path = shutil.which(name, path=ENVIRONMENT["PATH"] + ":/usr/lib/systemd:/lib/systemd")
    if not path:
        raise BenchError(f"{name} is not installed")
    return path


def pinned(core: int, command: Command) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


@contextlib.contextmanager
def on_core(core: int) -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@dataclass
class Settings:
    build: Path
    lull: Path
    quick: bool
    earlier: Path | None = None  # another lull, to be compared with

    def program(self, name: str) -> Path:
        """One of bench/programs."""
        return self.build / "bench/programs" / name

    def library_folder(self) -> Path:
        """A lull in a build folder brings its own liblull."""
        beside = self.lull.parent.parent / "api"
        return beside if (beside / "liblull.so").exists() else self.build / "src/api"


@dataclass(frozen=True)
class Server:
    name: str
    address: Address
    process: subprocess.Popen[bytes]
    log: Path

    def stop(self) -> None:
        if self.process.returncode is not None:
            return
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def last_words(self) -> str:
        return self.log.read_text(errors="replace")[-LOG_TAIL:]

    def wait_listening(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                return client.connect(self.address).close()
            time.sleep(0.01)
        raise BenchError(f"{self.name} did not start")


class Lab(contextlib.ExitStack):
    """Leaving it stops the servers and removes the folder."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        # Only its owner can enter it, so no server needs to change its user. Socket paths must be short.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lull-bench-", dir="/tmp")))
        self.servers: list[Server] = []
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise BenchError("server and client need a core each, and there is only one")
        self.server_core, self.client_core = cores[-1], cores[-2]
        self.upstream_core = cores[-3] if len(cores) > 2 else self.client_core

    def amount(self, full: int) -> int:
        return max(1, full // QUICK_DIVISOR) if self.settings.quick else full

    def rounds(self, full: int = ROUNDS) -> int:
        return min(full, max(QUICK_ROUNDS, self.amount(full)))

    def interleave(self, trials: Mapping[str, Callable[[], Value]],
                   rounds: int = ROUNDS) -> dict[str, list[Value]]:
        """Runs every trial once a round, each round starting one further on, so that drift hits all alike."""
        names = list(trials)
        values: dict[str, list[Value]] = {name: [] for name in names}
        for turn in range(self.rounds(rounds)):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                values[name].append(trials[name]())
        return values

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self.folder))

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        # Caches distrust a file that has only just changed.
        an_hour_ago = time.time() - 3600
        os.utime(path, (an_hour_ago, an_hour_ago))
        return path

    def config(self, text: str) -> Path:
        return self.write(f"{self.new_folder().name}/server.conf", text)

    def new_address(self, tcp: bool = False) -> Address:
        if not tcp:
            return self.new_folder() / "socket"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return int(probe.getsockname()[1])

    def environment(self) -> dict[str, str]:
        return ENVIRONMENT | {"RUNTIME_DIRECTORY": str(self.new_folder()), "PYTHONDONTWRITEBYTECODE": "1",
                              "LD_LIBRARY_PATH": str(self.settings.library_folder())}

    def _spawn(self, name: str, address: Address, command: list[str], stdin: int) -> Server:
        log = self.new_folder() / "log"
        # Not a session of its own: the scheduler would give each a share, and so two to nginx with php-fpm.
        with open(log, "ab") as output:
            process = subprocess.Popen(command, stdin=stdin, stdout=output, stderr=output, cwd=self.folder,
                                       env=self.environment(), preexec_fn=os.setpgrp)
        server = Server(name, address, process, log)
        self.servers.append(server)
        self.callback(server.stop)
        return server

    def start(self, name: str, address: Address, command: Command) -> Server:
        """Starts a server that binds `address` itself."""
        server = self._spawn(name, address, pinned(self.server_core, command), subprocess.DEVNULL)
        server.wait_listening()
        return server

    def confined(self, command: Command) -> list[str]:
        """The filter that lull has in its unit, if the command starts lull. No peer pays for one."""
        is_lull = command[0] in (self.settings.lull, self.settings.earlier, self.settings.program("handler"))
        return confine.prefix() if is_lull else []

    def activate(self, name: str, command: Command, tcp: bool = False, core: int | None = None) -> Server:
        """Starts a server on a listener that it inherits."""
        address = self.new_address(tcp)
        with socket.socket(socket.AF_INET if tcp else socket.AF_UNIX) as listener:
            listener.bind(("127.0.0.1", address) if tcp else str(address))
            listener.listen(4096)
            words = pinned(self.server_core if core is None else core,
                           [*self.confined(command), *ACTIVATE, *command])
            return self._spawn(name, address, words, listener.fileno())

    def show_logs(self) -> None:
        for server in self.servers:
            if words := server.last_words().strip():
                print(f"--- {server.name}\n{words}", file=sys.stderr)
