"""Other people's software, fetched once and kept under ~/.cache/lull. None is installed on this machine."""
import os
import shutil
from pathlib import Path

from .debian import cached, root_with, run

# What a small server has before its first app.
HOST_PACKAGES = ["libnss-systemd", "libmicrohttpd12", "iproute2", "procps", "media-types"]
NODE = "nodejs=22"
PHP_SITES = ["php-fpm", "php-sqlite3", "php-mysql", "php-gd", "php-intl", "mariadb-server", "wordpress",
             "wordpress-theme-twentytwentythree", "mediawiki", "dokuwiki", "adminer"]


def debian(name: str, packages: list[str], release: str | None = None) -> Path:
    """The root of a host with the packages. The build runs in this machine's release, and in later ones."""
    return root_with(f"app_{name}" if packages else "app", HOST_PACKAGES + packages, release)


def conda(name: str, packages: list[str]) -> Path:
    """An environment from conda-forge that works once it is mounted at /opt/NAME."""
    assert shutil.which("micromamba"), f"{name} comes from conda-forge; install micromamba"

    def build(folder: Path) -> None:
        folder.rmdir()
        run("micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge",
            "--prefix", folder, "--relocate-prefix", f"/opt/{name}", "--always-copy", *packages)
        # The installer leaves this to the first run, which a read-only folder would repeat at every wake.
        for library in folder.glob("lib/python3.??"):
            run(folder / "bin/python3", "-m", "compileall", "-qq", "-x", "/tests?/", library)

    return cached(f"conda_{name}", packages, build)


def node() -> Path:
    """For /opt/node. Debian's own is too old for these apps."""
    return conda("node", [NODE])


def npm(name: str, packages: list[str]) -> Path:
    """A folder with the packages in its node_modules."""
    programs = node() / "bin"

    def build(folder: Path) -> None:
        (folder / "package.json").write_text('{"private": true}\n')
        run(programs / "node", (programs / "npm").resolve(), "install", "--no-audit", "--no-fund", *packages,
            cwd=folder, env=os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"})

    return cached(f"npm_{name}", (NODE, packages), build)
