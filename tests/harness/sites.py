"""Lays out sites, and runs the programs around PHP and CGI ones: php-fpm behind lull, Apache in front."""
import shutil
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

from .build import SOURCE, environment, require
from .client import Connection, Endpoint
from .wait import PATIENCE, wait_for

FPM_CONFIG = """
[global]
error_log = {folder}/output.log
[site]
listen = {listen}
pm = static
pm.max_children = 2
{settings}
"""

MODULES = Path("/usr/lib/apache2/modules")
APACHE_MODULES = ["mpm_event", "authz_core", "headers", "proxy", "proxy_http"]
STOCK_MODULES = ["mpm_prefork", "access_compat", "alias", "auth_basic", "authn_core", "authn_file",
                 "authz_core", "authz_host", "authz_user", "autoindex", "dir", "env", "expires", "filter",
                 "headers", "mime", "negotiation", "php*", "remoteip", "rewrite", "setenvif"]
BUILT_IN = ["unixd", "version"]  # on Debian
APACHE_CONFIG = """
ServerName localhost
Listen {listen}
User #65534
Group #65534
PidFile {folder}/apache.pid
DefaultRuntimeDir {folder}
ErrorLog {folder}/output.log
{settings}
"""


def write_files(folder, files):
    """Writes {relative path: text or bytes} and returns the folder. What starts with #! is executable."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = textwrap.dedent(content).encode() if isinstance(content, str) else content
        path.write_bytes(content)
        path.chmod(0o755 if content.startswith(b"#!") else 0o644)
    return folder


def switch_link(link, target):
    """Replaces a symbolic link in one step, as a deploy does."""
    link.with_name("next-link").symlink_to(target)
    link.with_name("next-link").rename(link)


def serve_example(serve, folder, name, drop_in="", **options):
    """Runs a copy of examples/NAME from its own config, with what is particular to this test in a drop-in."""
    shutil.copytree(SOURCE / "examples" / name, folder, dirs_exist_ok=True)
    service = serve((folder / "lull.conf").read_text(), start=False, **options)
    write_files(Path(f"{service.config}.d"), {"test.conf": drop_in})
    return service.start()


def statuses(endpoint, targets):
    """{target: the status of a GET}, so that one comparison shows every difference."""
    return {target: endpoint.get(target).status for target in targets}


def php_pool(workers=2, requests=0):
    """[App php] as a pool of php-cgi. A worker is replaced after `requests`, unless that is 0."""
    return (f"[App php]\nProtocol=fastcgi\nExecStart={require('php-cgi')}\n"
            f"Environment=PHP_FCGI_CHILDREN={workers} PHP_FCGI_MAX_REQUESTS={requests}\n")


def require_apache():
    """The program of Debian's Apache, which has PHP as a module."""
    program = require("apache2")
    if not list(MODULES.glob("libphp*.so")):
        pytest.skip("libapache2-mod-php is not installed")
    return program


def app_state(service):
    return service.status()["apps"][0]["state"]


def address_text(address):
    return "%s:%d" % address if isinstance(address, tuple) else str(address)


class Daemon:
    """A program that binds its own address. A TCP port stays reserved for it, bound but not listening."""

    def __init__(self, folder, tcp):
        folder.mkdir()
        self.folder = folder
        self._process = None
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.address = self._reservation.getsockname() if tcp else str(folder / "listen.sock")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self._reservation.close()
        print(f"--- {type(self).__name__}\n{self.log}")

    @property
    def log(self):
        return (self.folder / "output.log").read_text(errors="replace")

    def stop(self):
        self._process.terminate()
        self._process.wait(PATIENCE)

    def _write_config(self, template, settings):
        path = self.folder / "daemon.conf"
        listen = address_text(self.address)
        path.write_text(template.format(folder=self.folder, listen=listen, settings=settings))
        return path

    def _run(self, *command):
        with open(self.folder / "output.log", "ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=environment(),
                                             start_new_session=True)
        wait_for(self._is_listening, f"{command[0]} to listen")

    def _is_listening(self):
        assert self._process.poll() is None, self.log
        try:
            Connection(self.address).close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True


class PhpFpm(Daemon):
    """A pool of two workers. `settings` are further lines for it."""

    def __init__(self, folder, *, tcp=False, settings=""):
        versioned = sorted(Path("/usr/sbin").glob("php-fpm*"))
        self._program = require(versioned[-1].name if versioned else "php-fpm")
        super().__init__(folder, tcp)
        self._config = self._write_config(FPM_CONFIG, settings)
        self.start()

    def section(self, name="php"):
        """An [App] section, to which further keys can be appended."""
        return f"[App {name}]\nProtocol=fastcgi\nConnect={address_text(self.address)}\n"

    def start(self):
        self._run(self._program, "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", self._config)


class Apache(Daemon, Endpoint):
    """Forwards everything to a Unix socket. `settings` are further directives."""

    def __init__(self, folder, upstream, *, settings=""):
        debian = MODULES.is_dir()
        program = require("apache2" if debian else "httpd")
        super().__init__(folder, tcp=True)
        modules = MODULES if debian else "/etc/httpd/modules"
        lines = [f"LoadModule {name}_module {modules}/mod_{name}.so"
                 for name in APACHE_MODULES + ([] if debian else BUILT_IN)]
        lines += [f'ProxyPass "/" "unix:{upstream}|http://localhost/" nocanon', "ProxyPreserveHost On"]
        config = self._write_config(APACHE_CONFIG, "\n".join([*lines, settings]))
        self._run(program, "-DFOREGROUND", "-d", folder, "-f", config)


class StockApache(Daemon, Endpoint):
    """Serves a root by its .htaccess files, with the modules and their settings as Debian ships them."""

    def __init__(self, folder, root):
        program = require_apache()
        super().__init__(folder, tcp=True)
        lines = [f"IncludeOptional /etc/apache2/mods-available/{name}.{kind}"
                 for kind in ("load", "conf") for name in STOCK_MODULES]
        lines += [f'DocumentRoot "{root}"', f'<Directory "{root}">', "AllowOverride All", "</Directory>",
                  "RemoteIPHeader X-Forwarded-For", "RemoteIPInternalProxy 127.0.0.1", "ServerSignature Off"]
        config = self._write_config(APACHE_CONFIG, "\n".join(lines))
        self._run(program, "-DFOREGROUND", "-d", folder, "-f", config)
