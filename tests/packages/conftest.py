"""The Debian packages, built once from this checkout, and fresh systems to install them in."""
import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import SOURCE, debian, require
from harness.container import Container, why_unavailable
from harness.debian import run

# All that a system has beyond a bare server and what the packages say they depend on.
TOOLS = ["libc6-dev"]

RELEASES = ["aebbea9", "4a51f64"]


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
def copy_checkout():
    """copy_checkout(folder) fills it with the tracked files, and the new ones that are not ignored."""

    def copy_checkout(tree):
        names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=SOURCE)
        for name in names.split("\0"):
            if (SOURCE / name).is_file():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(SOURCE / name, tree / name)

    return copy_checkout


@contextlib.contextmanager
def building_packages(fill):
    """Yields a folder with the packages of the tree that fill(tree) makes, and their .changes file."""
    for program in ["dpkg-buildpackage", "dh"]:
        require(program)
    with tempfile.TemporaryDirectory(prefix="lull-packages-") as folder:
        tree = Path(folder) / "lull"
        fill(tree)
        # The unit tier has run the tests already.
        run("dpkg-buildpackage", "--no-sign", "--build-profiles=nocheck", cwd=tree,
            env={"PATH": debian.PATH, "DEB_BUILD_OPTIONS": "nocheck noautodbgsym"})
        shutil.rmtree(tree)
        yield Path(folder)


def packages_in(folder):
    return {package.name.split("_")[0]: package for package in folder.glob("*.deb")}


@pytest.fixture(scope="session")
def workshop(copy_checkout):
    with building_packages(copy_checkout) as folder:
        yield folder


@pytest.fixture(scope="session")
def packages(workshop):
    return packages_in(workshop)


@pytest.fixture(scope="session", params=RELEASES)
def earlier_packages(request):
    def check_out(tree):
        run("git", "clone", "--quiet", "--no-checkout", SOURCE, tree)
        run("git", "checkout", "--quiet", request.param, cwd=tree)

    with building_packages(check_out) as folder:
        yield packages_in(folder)


@pytest.fixture(scope="session")
def base(packages):
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")
    depends = ",".join(run("dpkg-deb", "--field", package, "Depends") for package in packages.values())
    wanted = sorted(set(TOOLS + re.findall(r"(?:^|,) *([\w.+-]+)", depends)) - set(packages))
    return debian.root_with("depends", wanted)


@pytest.fixture
def boot(cleanup):
    """boot(root, packages) returns a FreshSystem. The packages are in its /root, as NAME.deb."""
    return lambda root, packages={}: cleanup.enter_context(FreshSystem(root, packages))


@pytest.fixture
def system(boot, base, packages):
    """A booted system without lull."""
    return boot(base, packages)


def pytest_collection_modifyitems(items):
    for item in items:
        if "workshop" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(1200))
