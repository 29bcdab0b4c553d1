"""The lull under test, with its config and files, below a stand-in for systemd."""
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Iterator

from harness.build import environment
from harness.client import Connection
from harness.service import Service
from harness.wait import PATIENCE

from .order import content
from .plan import FILE_SIZES, file_name

IDLE_SECONDS = 0.25

# Name: protocol and further keys. The name is also the app's route, and needs a weight in plan.ROUTES.
APPS: dict[str, tuple[str, list[str]]] = {
    "http": ("http", ["KeepPostConnections=yes"]),
    "pair": ("http", ["Listen=path", "Instances=2", "Concurrency=4", "KeepPostConnections=yes"]),
    "fastcgi": ("fastcgi", ["Concurrency=6", "KeepConnections=yes"]),
    "cgi": ("cgi", []),
    "slow": ("http", ["Environment=HABIT=slow", "Listen=port", "ReadyPath=/ready", "KeepConnections=no"]),
    "forking": ("http", ["Environment=HABIT=forking"]),
    "closing": ("http", ["Environment=HABIT=closing", "KeepPostConnections=yes"]),
    "recycling": ("http", ["Environment=HABIT=recycling", "KeepPostConnections=yes"]),
}

# It is there only for the event in which it hangs, and no other client asks it.
HANGING = "hanging"
HANGING_KEYS = ["ResponseTimeoutSec=300ms", "StartTimeoutSec=1", "IdleTimeoutSec=10min", "KeepConnections=no"]

# The timeouts outlast every client's patience, so that none of them can rescue a request that is stuck.
SERVER = f"""
[Server]
IdleTimeoutSec={IDLE_SECONDS}s
DrainTimeoutSec=10min
HeaderTimeoutSec=10min
TransferTimeoutSec=10min

[Route /files]
Root=files
"""
APP = """
[App {name}]
Protocol={protocol}
ExecStart="{python}" -S -m mix.app {protocol} ledger
WorkingDirectory=.
ResponseTimeoutSec=10min
{keys}

[Route /{name}]
App={name}
"""

# Freed memory is overwritten, so that libmicrohttpd, which no sanitizer sees, trips over a use after free.
POISONED_HEAP = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
VALGRIND = ["valgrind", "--quiet", "--error-exitcode=99", "--exit-on-first-error=yes", "--vgdb=no",
            "--leak-check=full", "--show-leak-kinds=definite", "--errors-for-leak-kinds=definite",
            "--child-silent-after-fork=yes"]


class Site:
    def __init__(self, folder: Path, binary: Path, valgrind: bool) -> None:
        self.folder = folder
        # Copies, so that a build or an edit during a long run changes nothing.
        shutil.copytree(Path(__file__).parent, folder / "mix")
        self.binary = Path(shutil.copy(binary, folder / "lull"))
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.write_files()

        command = [*(VALGRIND if valgrind else []), self.binary, "serve", "-c", self.write_config()]
        self.service = Service(folder, command, listen=[folder / "http.sock", ("127.0.0.1", 0)],
                               on_demand=True, store=256, env=POISONED_HEAP)
        self.addresses = dict(zip(["unix", "tcp"], self.service.addresses))
        self.exits_seen = 0

    def write_files(self) -> None:
        (self.folder / "files").mkdir()
        for size in FILE_SIZES:
            (self.folder / "files" / file_name(size)).write_bytes(content(file_name(size), size))

    def write_config(self, addition: str = "") -> Path:
        apps = [APP.format(name=name, protocol=protocol, keys="\n".join(keys), python=sys.executable)
                for name, (protocol, keys) in APPS.items()]
        path = self.folder / "mix.conf"
        path.write_text("".join([SERVER, *apps, addition]))
        return path

    def hanging_section(self) -> str:
        return APP.format(name=HANGING, protocol="http", keys="\n".join(HANGING_KEYS), python=sys.executable)

    def connect(self, transport: str = "unix") -> Connection:
        return Connection(self.addresses[transport])

    def reload(self, *flags: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.binary, "reload", "--control", self.service.control, *flags],
                              text=True, env=environment(), capture_output=True, timeout=PATIENCE)

    def take_crashes(self) -> Iterator[str]:
        for status in self.service.exits[self.exits_seen:]:
            self.exits_seen += 1
            if status < 0:
                yield f"lull died of {signal.Signals(-status).name}"
            elif status > 0:
                yield f"lull exited with {status}"

    def close(self) -> Iterator[str]:
        """Stops lull, and yields what was wrong with that."""
        service = self.service
        service.on_demand = False
        try:
            if service.pid:
                service.wait_ready()
                service.stop()
        except AssertionError:
            yield f"lull did not exit within {PATIENCE} s of SIGTERM"
        yield from self.take_crashes()
        service.signal(signal.SIGKILL)
        try:
            service.close()
        except AssertionError as error:
            if not any(service.exits):
                yield str(error)
        if "Traceback" in service.log:
            yield "an app could not make sense of what it got"
