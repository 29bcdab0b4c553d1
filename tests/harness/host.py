"""A small Debian server in a container, with nginx, the build of lull, and other people's software."""
import base64
import re
import threading

from .build import SOURCE
from .container import Container
from .debian import run
from .deployed import Deployed
from .wait import wait_for

# Seconds. Some apps take long to build or start.
PATIENCE = 300


def documented_commands(page: str, heading: str) -> str:
    """The `sh` blocks below a heading of a page in docs/."""
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", (SOURCE / "docs" / page).read_text(),
                        re.MULTILINE | re.DOTALL)
    blocks = re.findall(r"^```sh\n(.*?)^```$", section[1], re.MULTILINE | re.DOTALL) if section else []
    assert blocks, f"docs/{page} has no commands under {heading}"
    return "".join(blocks)


class Host(Container):
    """Boots a root from software.debian(). `folders` maps a path inside to a folder that appears there."""

    def __init__(self, root, folders):
        super().__init__(caches_python=True)
        self.system = root
        self.folders = folders

    def _make_root(self):
        super()._make_root()
        run("cp", "--archive", "--remove-destination", self.system / "etc", self.root)
        run("cp", "--archive", "--parents", *self._variable_data(), self.root, cwd=self.system)
        run("cp", "--remove-destination", self.system / "usr/lib/os-release", self.root / "etc")
        (self.root / "etc/machine-id").write_text(f"{1:032x}\n")
        (self.root / "etc/hosts").write_text(f"127.0.0.1 localhost {self.machine}\n::1 localhost\n")
        (self.root / "etc/resolv.conf").write_text("")

        # A package's own service starts only when something asks for it, and no timer fetches anything.
        for kind in ["multi-user", "timers"]:
            for link in (self.root / f"etc/systemd/system/{kind}.target.wants").iterdir():
                if link.name != "nginx.service":
                    link.unlink()

    def _variable_data(self):
        return [path.relative_to(self.system) for part in ["lib", "log", "cache"]
                for path in (self.system / "var" / part).iterdir() if path.name not in ("apt", "dpkg")]

    def _mounts(self):
        return [*super()._mounts(), *(f"--bind-ro={folder}:{path}" for path, folder in self.folders.items())]

    @property
    def machine(self):
        return self.folder.name.replace("_", "u")

    def shell(self, script):
        return self.run("bash", "-euo", "pipefail", "-c", script, cwd="/root", timeout=PATIENCE).stdout


class Site(Deployed):
    """A service on a Host, which visitors reach through nginx as NAME.example.org."""

    @property
    def domain(self):
        return f"{self.name}.example.org"

    def publish(self):
        self.container.shell(f"lull proxy {self.name} >/etc/nginx/conf.d/{self.name}.conf; "
                             "systemctl restart nginx")

    def connect(self):
        connection = self.container.connect(80)
        connection.socket.settimeout(PATIENCE)
        return connection

    def request(self, method, target, headers=None, body=None):
        with self.connect() as connection:
            return connection.request(method, target, {"Host": self.domain, **(headers or {})}, body)

    def processes(self):
        return self.container.run("pgrep", "--uid", f"lull-{self.name}", check=False).stdout.split()


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


class Visitors:
    """Calls visit() from several threads for the length of a `with` block, and never tries again."""

    def __init__(self, visit, count=3):
        self.served, self.failed = [], []
        self._visit = visit
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(count)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def wait_progress(self, visits=10):
        goal = len(self.served) + len(self.failed) + visits
        wait_for(lambda: len(self.served) + len(self.failed) >= goal, "more visits", PATIENCE)

    def _run(self):
        while not self._done.wait(0.02):
            try:
                self.served.append(self._visit())
            except Exception as error:
                self.failed.append(repr(error))
