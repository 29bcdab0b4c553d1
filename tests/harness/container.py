"""A real systemd in a throw-away container, with the build installed in it.

The container borrows /usr from this machine, read-only, and has no network but its own loopback. The checkout
is at /project. With LULL_TEST_SYSTEMD=257 it borrows /usr from a Debian 13 root instead, which is built once
and kept under ~/.cache/lull.
"""

import ctypes
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .build import BUILD, SOURCE
from .client import Connection
from .debian import root_with
from .wait import wait_for

# Seconds, for one command.
PATIENCE = 60
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}

# www-data is the proxy, alice is a person with a home, and nobody is meant to stay out.
ACCOUNTS = {"root": 0, "www-data": 33, "messagebus": 101, "alice": 1000, "nobody": 65534}
OTHER_GROUPS = {"tty": 5, "utmp": 43, "systemd-journal": 102, "nginx": 103, "http": 104}
BORROWED_FROM_ETC = ["alternatives", "ld.so.cache", "mime.types", "pam.d", "php", "security", "login.defs"]
MASKED_UNITS = [
    "console-getty.service", "getty-static.service", "ldconfig.service", "systemd-sysusers.service",
    "systemd-firstboot.service", "systemd-journal-catalog-update.service", "systemd-hwdb-update.service",
    "systemd-tmpfiles-clean.timer", "polkit.service",
]
DEBIAN_13_PACKAGES = [
    "dbus-user-session", "libpam-systemd", "libnss-systemd", "iproute2", "procps", "libmicrohttpd12t64",
    "apache2", "caddy", "gunicorn", "python3-flask", "nodejs", "php-cgi", "php-fpm", "acl", "python3-django",
    "node-express", "node-ws", "python3-certbot-nginx", "openssl", "ruby", "strace",
]


def why_unavailable():
    """The reason that no container can run here, or None."""
    if os.geteuid() != 0:
        return "a systemd container needs root"
    if not shutil.which("systemd-nspawn"):
        return "systemd-nspawn is not installed"
    return None


def chosen_system():
    version = os.environ.get("LULL_TEST_SYSTEMD", "")
    assert version in ("", "257"), "LULL_TEST_SYSTEMD is 257, or empty for this machine's systemd"
    return root_with("systemd_257", DEBIAN_13_PACKAGES, "trixie") if version else Path("/")


def own_cgroups():
    """This process's cgroup in each hierarchy that systemd tracks processes in."""
    top = Path("/sys/fs/cgroup")
    hybrid = not (top / "cgroup.controllers").exists()
    mounts = {"": top / "unified", "name=systemd": top / "systemd"} if hybrid else {"": top}
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [mounts[kind] / path.lstrip("/") for _, kind, path in entries if kind in mounts]


def remove_cgroup(cgroup):
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


class Container:
    """Use as a context manager. Paths are those inside, except for the one that path() returns."""

    def __init__(self, caches_python=False):
        """With a compile cache, each new Python service would first compile Python's own library."""
        self.settings = [] if caches_python else ["systemd.setenv=PYTHONPYCACHEPREFIX="]
        self.system = chosen_system()
        self.folder = Path(tempfile.mkdtemp(prefix="lull-container-"))
        self.root = self.folder / "root"
        self.cgroups = []
        self.launcher = None
        self.init = None

    def __enter__(self):
        try:
            self._make_root()
            self._install()
            self._boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.launcher:
            self._power_off()
        for cgroup in self.cgroups:
            remove_cgroup(cgroup)
        shutil.rmtree(self.folder)

    def _make_root(self):
        for folder in ["etc/systemd/system", "usr", "var/log", "var/lib", "srv", "root", "home/alice"]:
            (self.root / folder).mkdir(parents=True)
        os.chown(self.root / "home/alice", ACCOUNTS["alice"], ACCOUNTS["alice"])
        for link in ["bin", "sbin", "lib", "lib64"]:
            (self.root / link).symlink_to(f"usr/{link}")
        etc = self.root / "etc"
        borrowed = [path for name in BORROWED_FROM_ETC if (path := self.system / "etc" / name).exists()]
        subprocess.run(["cp", "-a", *borrowed, etc], check=True)
        for unit in MASKED_UNITS:
            (etc / "systemd/system" / unit).symlink_to("/dev/null")
        homes = {"root": "/root", "alice": "/home/alice"}
        files = {
            "passwd": [f"{name}:x:{id}:{id}::{homes.get(name, '/')}:/bin/sh"
                       for name, id in ACCOUNTS.items()],
            "shadow": [f"{name}:*:1::::::" for name in ACCOUNTS],
            "group": [f"{name}:x:{id}:" for name, id in (ACCOUNTS | OTHER_GROUPS).items()],
            "nsswitch.conf": ["passwd: files systemd", "group: files systemd", "hosts: files"],
            "hosts": ["127.0.0.1 localhost"],
            "os-release": ["ID=debian"],
            # An empty one would mean a first boot, which enables every unit under /usr.
            "machine-id": [os.urandom(16).hex()],
            "systemd/journald.conf": ["[Journal]", "Storage=volatile", "RateLimitBurst=0"],
        }
        for name, lines in files.items():
            (etc / name).write_text("".join(line + "\n" for line in lines))

    def _install(self):
        stage = self.folder / "stage"
        subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", stage],
                       check=True, stdout=subprocess.DEVNULL)
        shutil.copytree(stage / "etc", self.root / "etc", dirs_exist_ok=True)

    def _mounts(self):
        return [f"--overlay-ro={self.system / 'usr'}:{self.folder / 'stage/usr'}:/usr",
                f"--bind-ro={SOURCE}:/project"]

    def _boot(self):
        for parent in own_cgroups():
            (parent / self.folder.name).mkdir()
            self.cgroups.append(parent / self.folder.name)
        join = "".join(f"echo $$ > {shlex.quote(str(path / 'cgroup.procs'))}; " for path in self.cgroups)
        nspawn = [
            "systemd-nspawn", "--boot", "--directory", self.root, *self._mounts(),
            "--machine", self.folder.name.replace("_", "u"),
            "--register=no", "--keep-unit", "--private-network",
            "--system-call-filter=bpf", "--link-journal=no", "--resolv-conf=off", "--timezone=off",
            "--console=pipe", "--", "systemd.unit=multi-user.target", *self.settings,
        ]
        with open(self.folder / "console", "w") as console:
            self.launcher = subprocess.Popen(
                ["sh", "-ec", join + 'exec "$@"', "sh", *nspawn], stdin=subprocess.DEVNULL, stdout=console,
                stderr=console, env=ENVIRONMENT | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"})
        self.init = wait_for(self._find_init, "systemd to start")
        wait_for(lambda: self.path("/run/dbus/system_bus_socket").exists(), "the system bus")
        self.run("systemctl", "is-system-running", "--wait", check=False)

    def _find_init(self):
        assert self.launcher.poll() is None, (self.folder / "console").read_text()
        children = subprocess.run(["pgrep", "--exact", "--parent", str(self.launcher.pid), "systemd"],
                                  text=True, capture_output=True).stdout
        return int(children) if children else None

    def _power_off(self):
        # Nothing inside is worth an orderly shutdown, and the end of init takes every process with it.
        if self.init and self.launcher.poll() is None:
            os.kill(self.init, 9)
        else:
            self.launcher.terminate()
        self.launcher.wait(PATIENCE)

    def reboot(self):
        """Kills everything at once and boots again. What path() gave before leads nowhere."""
        self._power_off()
        self.init = None
        while self.cgroups:
            remove_cgroup(self.cgroups.pop())
        self._boot()

    def command(self, *words, user="root", cwd="/"):
        """The command line that runs `words` inside, for subprocess."""
        uid = ACCOUNTS[user]
        enter = ["nsenter", "-t", str(self.init), "-m", "-u", "-i", "-n", "-p", "-C", "-r", "-w"]
        become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--init-groups"] if uid else []
        variables = dict(ENVIRONMENT, HOME=f"/home/{user}" if uid else "/root")
        if uid:
            variables["XDG_RUNTIME_DIR"] = f"/run/user/{uid}"
        assignments = [f"{name}={value}" for name, value in variables.items()]
        return [*enter, *become, "env", "-i", "-C", cwd, *assignments, *map(str, words)]

    def run(self, *words, user="root", cwd="/", check=True, input="", timeout=PATIENCE):
        result = subprocess.run(self.command(*words, user=user, cwd=cwd), input=input, text=True,
                                capture_output=True, timeout=timeout)
        assert not check or result.returncode == 0, \
            f"{words} gave {result.returncode}:\n{result.stdout}{result.stderr}"
        return result

    def path(self, inside):
        """A path by which this process reaches a file inside. Absolute links on the way lead astray."""
        return Path(f"/proc/{self.init}/root") / str(inside).lstrip("/")

    def write(self, inside, text, mode=0o644):
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def systemctl(self, *words, **options):
        return self.run("systemctl", *words, **options)

    def renew_systemd(self, verb):
        """Runs daemon-reload or daemon-reexec, which returns before the new systemd answers."""
        self.systemctl(verb)
        wait_for(lambda: self.systemctl("show", "--property", "Version", check=False).returncode == 0, verb)

    def show(self, unit, name):
        return self.systemctl("show", "--value", "--property", name, unit).stdout.strip()

    def wait_for_state(self, unit, state):
        wait_for(lambda: self.show(unit, "ActiveState") == state, f"{unit} to be {state}")

    def journal(self, unit):
        """The unit's entries, each a dictionary of fields."""
        self.run("journalctl", "--sync")
        lines = self.run("journalctl", "--all", "--output=json", "--unit", unit).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def curl(self, url, *options, socket=None, user="root"):
        """Returns (status, body). The status is 0 if there was no answer."""
        via = ["--unix-socket", socket] if socket else []
        result = self.run("curl", "--silent", "--write-out", "%{http_code}", *via, *options, url, user=user,
                          check=False)
        return int(result.stdout[-3:]), result.stdout[:-3]

    def get(self, name, path="/", user="www-data"):
        """Asks the service `name` on its own socket."""
        return self.curl(f"http://localhost{path}", socket=f"/run/{name}/{name}.sock", user=user)

    def connect(self, port, source="127.0.0.1"):
        """A Connection to a port of the container's loopback, from one of its addresses."""

        def from_inside():
            with open(f"/proc/{self.init}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return Connection(("127.0.0.1", port), source=source)

        # A network namespace belongs to one thread, and a socket stays in the one where it was made.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(from_inside).result()

    def start_daemon(self, unit, *words, port):
        """Runs a server as a transient unit until `systemctl stop UNIT`, and waits for its port."""
        self.run("systemd-run", "--collect", "--unit", unit, *words)

        def listens():
            assert self.show(unit, "ActiveState") == "active", [e["MESSAGE"] for e in self.journal(unit)]
            return self.run("ss", "-Hltn", f"sport = {port}").stdout

        wait_for(listens, f"{unit} to listen")

    def start_nginx(self, http, port=80, unit="test-nginx"):
        """Starts nginx, with workers of www-data and `http` as the inside of its http block."""
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        temporary = "".join(f"{kind}_temp_path /tmp/{unit}-{kind};\n" for kind in kinds)
        self.write(f"/etc/{unit}.conf", f"daemon off; user www-data; pid /run/{unit}.pid; error_log stderr;\n"
                   f"events {{}}\nhttp {{\naccess_log off;\n{temporary}{http}\n}}\n")
        self.start_daemon(unit, "nginx", "-e", "stderr", "-c", f"/etc/{unit}.conf", port=port)

    def start_apache(self, sites, unit="test-apache"):
        """Starts Apache on port 80, with workers of www-data and the modules that a proxy needs."""
        folder = "/usr/lib/apache2/modules"
        if not self.path(folder).exists():
            folder = "/usr/lib64/httpd/modules"
        modules = ["mpm_event", "unixd", "authz_core", "authz_host", "headers", "proxy", "proxy_http"]
        loads = "".join(f"LoadModule {name}_module {folder}/mod_{name}.so\n" for name in modules
                        if self.path(f"{folder}/mod_{name}.so").exists())
        self.write(f"/etc/{unit}.conf", f"{loads}ServerRoot /tmp\nServerName localhost\nListen 80\n"
                   f"PidFile /run/{unit}.pid\nErrorLog /run/{unit}.log\n"
                   f"User www-data\nGroup www-data\n{sites}")
        program = "apache2" if "apache2" in folder else "httpd"
        # Its orderly stop waits ten seconds for open streams.
        self.start_daemon(unit, "--property=KillSignal=SIGKILL", program, "-DFOREGROUND",
                          "-f", f"/etc/{unit}.conf", port=80)

    def start_caddy(self, sites, unit="test-caddy"):
        """Starts Caddy as www-data, for sites on port 80."""
        self.write(f"/etc/{unit}", f"{{\n\tadmin off\n\tauto_https off\n}}\n{sites}")
        self.start_daemon(unit, "--uid=www-data", "--property=AmbientCapabilities=CAP_NET_BIND_SERVICE",
                          "--setenv=HOME=/tmp", "caddy", "run", "--adapter", "caddyfile", "--config",
                          f"/etc/{unit}", port=80)
