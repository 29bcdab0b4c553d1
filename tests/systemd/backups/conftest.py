"""A shop with data in every kind of place."""
import shlex
from pathlib import Path

import pytest

from harness import wait_for
from harness.deployed import Deployed

PROGRAM = ["/usr/bin/python3", "-IS", "/project/tests/systemd/backups/shop.py"]


class Shop(Deployed):
    def __init__(self, container, name=None, owner=None):
        super().__init__(container, name, owner)
        self.state = f"/var/lib/lull/{self.name}"
        self.uploads = f"/srv/{self.name}-uploads"
        self.secrets = f"/etc/{self.name}-secrets/env"
        self.archive = f"/home/{owner}/{self.name}.tar" if owner else f"/root/{self.name}.tar"
        self.member = f"lull-backup/services/{self.name}"
        self.write("index.html", "hello")

    def sh(self, script, **options):
        return self.container.run("bash", "-euo", "pipefail", "-c", script, **options).stdout

    def as_app(self, script):
        account = f"lull-{self.name}"
        return self.sh(f"cd {self.state}; setpriv --reuid={account} --regid={account} --clear-groups "
                       f"bash -ec {shlex.quote(script)}")

    def install_ledger(self):
        command = f"{shlex.join(PROGRAM)} serve /run/{self.name}.ledger /root/{self.name}.ledger"
        self.container.write(f"/etc/systemd/system/{self.name}-ledger.service",
                             f"[Service]\nType=notify\nExecStart={command}\n")
        self.systemctl("daemon-reload")

    def create(self, *flags, whole=False):
        """With `whole`, it also has a writable folder, a secret, a database and a job."""
        if whole:
            self.install_ledger()
            self.sh(f"mkdir -p {self.uploads}; mkdir -m 700 {Path(self.secrets).parent}")
            self.container.write(self.secrets, "SECRET=hunter2\n")
            flags += ("--writable", self.uploads, "--env", f"UPLOADS={self.uploads}",
                      "--env-file", self.secrets, "--with", f"{self.name}-ledger",
                      "--env", f"LEDGER=/run/{self.name}.ledger")
        self.lull("new", "--now", *flags, "--app-listen", "fds", "--", *PROGRAM, cwd=self.folder)
        if whole:
            self.set_app(f"ExecBackup={shlex.join(PROGRAM)} dump\nExecRestore={shlex.join(PROGRAM)} load\n"
                         "[Job tidy]\nOnCalendar=2099-01-01\nExecStart=touch ${STATE_DIRECTORY}/tidied")
            self.lull("reload")
        return self

    def set_app(self, lines):
        self.container.write(f"{self.config}.d/app.conf", f"[App {self.name}]\n{lines}\n")

    def backup(self, **options):
        return self.lull("backup", "--output", self.archive, **options)

    def restore(self, *words, archive=None, **options):
        return self._run("lull", "restore", archive or self.archive, *words, **options)

    def orders(self, path="/"):
        response = self.get(path)
        assert response.status == 200, response.text
        return set(response.text.split())

    def order(self, *orders):
        for order in orders:
            assert self.post("/", order).status == 200

    def saved(self, path):
        return self.sh(f"tar -xOf {self.archive} {self.member}/{path}")

    def describe(self):
        """All that a failed restore must leave as it was. SQLite's own files come and go with the app."""
        return self.sh(f"""
            find /etc /srv {self.state} -path '*{self.name}*' ! -path '*/.lull/*' ! -name 'shop.db*' \\
                ! -name '.*.new-*' ! -name '.*.old-*' ! -name '*.gate.service' ! -name '*.restore.service' \\
                \\( -type f -printf '%p %u:%g %m %i %s\\n' -o -type l -printf '%p %l\\n' \\
                    -o -path '{self.state}*' -printf '%p %u:%g %m\\n' \\) 2>&1 | sort || true
            systemctl list-units --plain --no-legend '{self.name}.*' --type=socket,timer | cut -d' ' -f1
        """)

    def wait_tidy(self, idle_units=False):
        """Until nothing of a backup or restore is left, or only units that it has never started."""
        units = "none" if idle_units else self.name
        wait_for(lambda: not self.sh(f"""
            find /etc/systemd/system -name '{units}.*gate.*' -o -name '{units}.restore.*'
            find /var/lib/lull -maxdepth 3 -path '*/.lull-work/*' -o -path '*/{self.name}/journal*'
            find /root -maxdepth 1 -name '.lull-backup-*'
            systemctl list-units --plain --no-legend --state=active,activating '{self.name}.*gate.*' \\
                '{self.name}.restore.*'
        """, check=False), "the command's leftovers to go")

    def wipe(self):
        """Leaves what a bare host has: the code, and an empty database. Returns the run of `lull remove`."""
        removal = self.lull("remove")
        self.sh(f"rm -rf {self.state} {self.uploads} {Path(self.secrets).parent} {self.config}.d; "
                f"userdel lull-{self.name}; useradd --system {self.name}-heir; : >/root/{self.name}.ledger")
        return removal

    def remove_heir(self):
        """userdel keeps a group whose id an account that another test has left still names."""
        heir = f"{self.name}-heir"
        self.sh(f"userdel {heir}; ! getent group {heir} || groupdel --force {heir}")


@pytest.fixture
def shop(container, undo):
    """shop(FLAG...) makes one."""
    def shop(*flags, whole=False, owner=None):
        site = Shop(container, owner=owner)
        undo.callback(site.close)
        return site.create(*flags, whole=whole)

    return shop


@pytest.fixture
def shop_on():
    """shop_on(container, NAME) gives one that has only its code."""
    return Shop


@pytest.fixture
def small_disk(container, undo):
    """small_disk(PATH, SIZE) mounts one there."""
    def small_disk(path, size):
        container.run("mkdir", "-p", path)
        container.run("mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "small", path)
        undo.callback(container.run, "umount", "--lazy", path)

    return small_disk
