"""Installs the peers, makes the release build, and describes what is measured on what."""
import datetime
import json
import os
import platform
import re
import resource
import subprocess
import sys
from pathlib import Path

from . import procfs
from .errors import BenchError
from .lab import SOURCE, Command, Settings, locate

VERSION = re.compile(r"(?:(?<=^v)|(?<=[ /]))\d+(\.\d+)*")
PEERS = {"nginx": "-v", "lighttpd": "-v", "h2o": "--version", "haproxy": "-v", "systemctl": "--version",
         "php-cgi": "-v", "node": "--version", "gunicorn": "--version", "h2load": "--version"}


def prepare(build: Path, libmicrohttpd: str | None) -> None:
    steps: list[Command] = [["bash", "-ec", "source scripts/lib/packages.sh; install_packages build bench"]]
    options = ["--buildtype=release", "--prefix=/usr", "-Dtests=disabled"]
    if libmicrohttpd:
        prefix = SOURCE / f"build-libmicrohttpd-{libmicrohttpd}-prefix"
        options += [f"-Dpkg_config_path={prefix}/lib/pkgconfig", f"-Dc_link_args=-Wl,-rpath,{prefix}/lib"]
        if not prefix.exists():
            steps.append(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
                          "--override-channels", "--channel", "conda-forge",
                          f"libmicrohttpd={libmicrohttpd}"])
    if not (build / "build.ninja").exists():
        steps.append(["meson", "setup", build, *options])
    steps.append(["ninja", "-C", build, "all", "bench-programs"])
    for step in steps:
        subprocess.run(step, cwd=SOURCE, stdout=sys.stderr, check=True)


def allow_many_descriptors() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def output_of(*command: str) -> str:
    """Empty if the program is missing or fails."""
    try:
        return subprocess.check_output([locate(command[0]), *command[1:]], cwd=SOURCE, text=True,
                                       stderr=subprocess.STDOUT).strip()
    except (BenchError, subprocess.CalledProcessError):
        return ""


def peer_versions() -> str:
    found = {name.replace("systemctl", "systemd"): VERSION.search(output_of(name, flag))
             for name, flag in PEERS.items()}
    return ", ".join(f"{name} {version[0]}" for name, version in found.items() if version)


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / procfs.MIB / 1024
    virtual = ", virtual" if output_of("systemd-detect-virt", "--vm") else ""
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}{virtual}, " \
           f"{memory:.0f} GiB"


def library_version(build: Path) -> str:
    listing = build / "meson-info/intro-dependencies.json"
    found = json.loads(listing.read_text()) if listing.exists() else []
    return next((str(each["version"]) for each in found if each["name"] == "libmicrohttpd"), "unknown")


def conditions(settings: Settings) -> dict[str, str]:
    own = settings.lull.is_relative_to(settings.build)
    # Publishing one section changes the docs, and no code.
    edited = output_of("git", "status", "--porcelain", "--untracked-files=no", "--", "src", "units", "bench")
    commit = (output_of("git", "describe", "--always") or "unknown") + ("-dirty" if edited else "")
    return {
        "Date": datetime.date.today().isoformat(),
        "Hardware": hardware(),
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
                  f"Linux {platform.release().partition('-')[0]}",
        "lull": f"commit {commit}" if own else str(settings.lull),
        "libmicrohttpd": library_version(settings.build),
        "Others": peer_versions(),
    }
