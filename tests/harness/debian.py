"""Debian roots, made from this machine's apt sources and kept under ~/.cache/lull."""
import fcntl
import hashlib
import inspect
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lull"
OUTPUT_SHOWN = 8000
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SERVER_PACKAGES = ["curl", "dbus", "nginx", "systemd-sysv"]


def run(*words, **options):
    """Runs a command and returns its output, which a failure shows."""
    result = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, errors="replace", **options)
    assert result.returncode == 0, f"{words} gave {result.returncode}:\n{result.stdout[-OUTPUT_SHOWN:]}"
    return result.stdout


def chroot(root, script):
    return run("unshare", "--pid", "--kill-child", "--mount-proc", f"--root={root}", "sh", "-ec", script,
               env={"PATH": PATH, "LANG": "C.UTF-8"})


def own_release():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def bootstrap(root, release, *options):
    sources = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) $(COMPONENT)",
                  "Identifier: Packages", "Origin: Debian")
    assert sources, "apt knows no Debian mirror; run `apt-get update`"
    run("mmdebstrap", *options, release, root, "-", input=sources.replace(own_release(), release))


def cached(name, recipe, build):
    """The folder that build(folder) fills. It is made again when anything in `recipe` changes."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            for outdated in CACHE.glob(f"{name}-*"):
                shutil.rmtree(outdated)
            partial = CACHE / f"{name}-partial"
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def server_root(release=None):
    """A fresh system with systemd and nginx. Bootstrapping is slow, so other roots are copies of this one."""
    release = release or own_release()
    recipe = [release, "--variant=apt", "--include=" + ",".join(SERVER_PACKAGES), "--skip=cleanup/apt/lists",
              "--dpkgopt=force-unsafe-io", '--customize-hook=systemd-id128 new > "$1/etc/machine-id"']
    return cached(f"server_{release}", recipe, lambda root: bootstrap(root, *recipe))


def root_with(name, packages, release=None):
    """A server_root() on which apt has installed the packages, with their accounts and settings."""
    server = server_root(release)

    def build(root):
        run("cp", "--archive", "--reflink=auto", f"{server}/.", root)
        chroot(root, "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qq "
               f"--no-install-recommends {shlex.join(packages)}; apt-get clean")
        # Without a network, apt would only fail to fetch what it knows of.
        run("find", root / "var/lib/apt/lists", "-type", "f", "-delete")

    return cached(name, (server.name, sorted(packages), inspect.getsource(build)), build)
