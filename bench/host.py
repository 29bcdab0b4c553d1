"""A real systemd in a container, with the measured lull installed in it."""
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from . import stopwatch
from .errors import BenchError
from .lab import SOURCE, Lab


def inside(path: Path) -> Path:
    """Where a file of the checkout is in the container."""
    return Path("/project") / path.relative_to(SOURCE)


def find_harness(lab: Lab) -> None:
    """Lets the tests' harness be imported. It takes its build from the environment at that moment."""
    os.environ["LULL_BUILD"] = str(lab.settings.build)
    if str(SOURCE / "tests") not in sys.path:
        sys.path.append(str(SOURCE / "tests"))


class Host:
    def __init__(self, lab: Lab, lull: Path | None = None, root: Path | None = None,
                 folders: Mapping[str, Path] | None = None) -> None:
        """It has this machine's software, or that of `root`, with `folders` mounted at their keys."""
        find_harness(lab)
        from harness.container import Container, why_unavailable
        from harness.host import Host as DebianHost

        if reason := why_unavailable():
            raise BenchError(reason)
        self.timer = inside(lab.settings.program("first-byte"))
        self.container = lab.enter_context(DebianHost(root, folders or {}) if root
                                           else Container(caches_python=True))
        shutil.copy(lull or lab.settings.lull, self.container.path("/srv/lull"))
        self.run("mount", "--bind", "/srv/lull", "/usr/bin/lull")

    def run(self, *words: str | Path) -> str:
        return str(self.container.run(*words).stdout)

    def write(self, path: str, text: str) -> None:
        self.container.write(path, text)

    def stop(self, *names: str) -> None:
        """Leaves the services as an idle exit does: no process, and the socket listening."""
        self.run("systemctl", "stop", *(f"{name}.service" for name in names))

    def ask(self, name: str) -> float:
        """Milliseconds to the first byte."""
        report = self.container.path("/run/first-byte")
        self.run("sh", "-c", '"$@" >/run/first-byte', "sh", self.timer, f"/run/{name}/{name}.sock", "/")
        try:
            return stopwatch.checked_milliseconds(report.read_bytes(), "/")
        except BenchError as error:
            journal = self.run("journalctl", "--output=cat", "--lines=20", "--unit", name)
            raise BenchError(f"{name}: {error}\n{journal}") from None

    def wake(self, name: str) -> float:
        self.stop(name)
        return self.ask(name)
