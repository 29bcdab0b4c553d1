"""A service that `lull new` made in a Container."""
import itertools
import json

from .client import Connection, Endpoint
from .wait import wait_for

_numbers = itertools.count(1)


class Deployed(Endpoint):
    """`address` reaches the socket from outside, as root; ask() connects from inside, as someone else.

    Its files go into `folder`. With `owner`, it is a service of that user's own systemd.
    """

    def __init__(self, container, name=None, owner=None):
        self.container = container
        self.name = name or f"site{next(_numbers)}"
        self.owner = owner
        self.service, self.socket_unit = f"{self.name}.service", f"{self.name}.socket"
        runtime = f"/run/user/{container.run('id', '-u', owner).stdout.strip()}" if owner else "/run"
        self.socket_folder = f"{runtime}/{self.name}"
        self.socket = f"{self.socket_folder}/{self.name}.sock"
        self.address = str(container.path(self.socket))
        self.folder = f"/srv/{self.name}"
        self.config = f"{f'/home/{owner}/.config' if owner else '/etc'}/lull/{self.name}.conf"

    def _run(self, *words, **options):
        scope = ["--user"] if self.owner else []
        return self.container.run(*words[:2], *scope, *words[2:], **{"user": self.owner or "root", **options})

    def lull(self, verb, *flags, **options):
        return self._run("lull", verb, self.name, *flags, **options)

    def systemctl(self, verb, *words, **options):
        return self._run("systemctl", verb, *words, **options)

    def show(self, name, unit=None):
        return self.systemctl("show", "--value", "--property", name, unit or self.service).stdout.strip()

    @property
    def pid(self):
        return int(self.show("MainPID"))

    @property
    def inode(self):
        status = self.container.path(self.socket).stat()
        return status.st_ino, status.st_ctime_ns

    @property
    def log(self):
        return self.container.run("journalctl", "--output=cat", "--unit", self.service).stdout

    def write(self, name, text, mode=0o644):
        self.container.write(f"{self.folder}/{name}", text, mode)

    def configure(self, text):
        """Adds to the config."""
        with self.container.path(self.config).open("a") as config:
            config.write(f"{text}\n")

    def forget_last_good(self):
        """Leaves a sleeping service nothing to fall back on."""
        self.container.run("rm", f"/var/lib/lull/{self.name}/.lull/release")

    def override(self, unit, text, reload=True):
        self.container.write(f"/etc/systemd/system/{unit}.d/override.conf", f"{text}\n")
        if reload:
            self.systemctl("daemon-reload")

    def connect(self):
        return Connection(self.address)

    def ask(self, path="/", user="www-data"):
        """Returns (status, body), where the status is 0 without an answer."""
        return self.container.curl(f"http://localhost{path}", socket=self.socket, user=user)

    def wait_asleep(self):
        wait_for(lambda: self.show("ActiveState") == "inactive", f"{self.name} to sleep")

    def doctor(self, *flags, **options):
        """Returns the findings that are warnings or failures. `diagnosis` keeps the whole report."""
        result = self.lull("doctor", "--json", *flags, check=False, **options)
        assert result.stdout, result.stderr
        self.diagnosis = json.loads(result.stdout)
        findings = [finding for finding in self.diagnosis["findings"]
                    if finding["level"] in ("warning", "failure")]
        healthy = all(finding["level"] == "warning" for finding in findings)
        assert (result.returncode, self.diagnosis["healthy"]) == (0 if healthy else 1, healthy)
        return findings

    def close(self):
        """Also deletes the units, since `systemd-analyze verify` complains of any that is enabled."""
        print(f"--- {self.service}\n{self.log[-5000:]}")
        self.systemctl("stop", self.socket_unit, self.service, check=False)
        self.container.run("find", "/etc/systemd/system", "-name", f"{self.name}.*", "-prune",
                           "-exec", "rm", "-r", "{}", "+")
