"""PHP pools of one size, and lull and nginx in front of them."""
import os
from pathlib import Path

from . import servers
from .client import spelled
from .lab import APPS, Lab, Server, locate
from .load import Load

# A kept connection pins a worker, so with fewer workers than connections some clients would starve.
WORKERS = 16
LOAD = Load(WORKERS, 15_000, ("/index.php",))
PIECES = Load(WORKERS, 5_000, ("/pieces.php",), LOAD.body * 30)


def site(lab: Lab) -> Path:
    """A copy, because OPcache passes over a script that has just been checked out."""
    lab.write("php/pieces.php", (APPS / "pieces.php").read_bytes())
    return lab.write("php/index.php", (APPS / "index.php").read_bytes()).parent


def fpm_program() -> str:
    return str(max(Path("/usr/sbin").glob("php-fpm*"), default=None) or locate("php-fpm"))


def php_fpm(lab: Lab, tcp: bool = False) -> Server:
    address = lab.new_address(tcp)
    program = fpm_program()
    config = lab.config(f"""
        [global]
        error_log = /dev/stderr
        log_level = warning
        [pool]
        {"user = root" if os.geteuid() == 0 else ""}
        listen = {spelled(address)}
        pm = static
        pm.max_children = {WORKERS}
        """)
    return lab.start("php-fpm", address, [program, "--nodaemonize", "--allow-to-run-as-root", "-y", config])


def lull_sections(root: Path, pool: Server | None, kept: bool) -> str:
    """With no pool given, lull runs one of php-cgi, which like php-fpm never replaces a worker."""
    source = f"Connect={spelled(pool.address)}\nConcurrency={WORKERS}" if pool else \
        f"ExecStart=php-cgi\nEnvironment=PHP_FCGI_CHILDREN={WORKERS} PHP_FCGI_MAX_REQUESTS=0"
    return (f"[App php]\nProtocol=fastcgi\n{source}\nKeepConnections={int(kept)}\n"
            f"[Route /]\nRoot={root}\nApp=php\n")


def lull_with(lab: Lab, root: Path, pool: Server | None, kept: bool, name: str) -> Server:
    return servers.lull(lab, lull_sections(root, pool, kept), name)


def nginx_with(lab: Lab, root: Path, pool: Server, name: str) -> Server:
    return servers.nginx(lab, f"""
        root {root};
        location / {{ include /etc/nginx/fastcgi.conf; fastcgi_keep_conn on; fastcgi_pass behind; }}
        """, servers.nginx_upstream(pool, WORKERS), name)
