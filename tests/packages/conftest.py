"""The Debian packages, built once from this checkout, and fresh systems to install them in."""
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import SOURCE, debian, require
from harness.container import Container, why_unavailable
from harness.debian import run

# All that a system has beyond Debian's essentials and what the packages say they depend on.
TOOLS = ["curl", "dbus", "libc6-dev", "nginx-light", "systemd-sysv"]


class FreshSystem(Container):
    """A Debian of its own, which sees neither this machine's /usr nor the checkout."""

    def __init__(self, base, packages):
        super().__init__()
        self.base, self.packages = base, packages

    def _make_root(self):
        self.root = self.base

    def _install(self):
        pass

    def _mounts(self):
        # Changes go to memory, so all tests start from one root without copying it.
        return ["--volatile=overlay",
                *(f"--bind-ro={package}:/root/{name}.deb" for name, package in self.packages.items())]

    def apt(self, *words):
        return self.run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", *words, cwd="/root")


@pytest.fixture(scope="session")
def workshop():
    """The folder with the source package, the binary packages and their .changes file."""
    for program in ["dpkg-buildpackage", "dh"]:
        require(program)
    with tempfile.TemporaryDirectory(prefix="lull-packages-") as folder:
        tree = Path(folder) / "lull"
        names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=SOURCE)
        for name in names.split("\0"):
            if (SOURCE / name).is_file():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, tree / name)
        # The unit tier has run the tests already.
        run("dpkg-buildpackage", "--no-sign", "--build-profiles=nocheck", cwd=tree,
            env={"PATH": debian.PATH, "DEB_BUILD_OPTIONS": "nocheck noautodbgsym"})
        shutil.rmtree(tree)
        yield Path(folder)


@pytest.fixture(scope="session")
def packages(workshop):
    return {package.name.split("_")[0]: package for package in workshop.glob("*.deb")}


@pytest.fixture(scope="session")
def base(packages):
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")
    depends = ",".join(run("dpkg-deb", "--field", package, "Depends") for package in packages.values())
    wanted = sorted(set(TOOLS + re.findall(r"(?:^|,) *([\w.+-]+)", depends)) - set(packages))
    recipe = [debian.own_release(), "--variant=apt", "--include=" + ",".join(wanted),
              '--customize-hook=systemd-id128 new > "$1/etc/machine-id"']
    return debian.cached("packages", recipe, lambda root: debian.bootstrap(root, *recipe))


@pytest.fixture
def system(base, packages):
    """A booted system without lull. The packages are in /root, as NAME.deb."""
    with FreshSystem(base, packages) as booted:
        yield booted


def pytest_collection_modifyitems(items):
    for item in items:
        if "workshop" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(1200))
