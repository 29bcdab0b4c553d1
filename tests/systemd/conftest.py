"""Fixtures of the tier that runs under a real systemd. Each worker boots one container for all its tests."""
import contextlib

import pytest

from harness import wait_for
from harness.container import Container, why_unavailable
from harness.deployed import Deployed


def pytest_collection_modifyitems(items):
    """xdist deals out runs of neighbours, at first an eighth of the tests each. Part the long ones."""
    for number, item in enumerate([item for item in items if item.get_closest_marker("full")]):
        items.remove(item)
        items.insert(number * (len(items) // 8 + 1), item)


@pytest.fixture(scope="session")
def container():
    if reason := why_unavailable():
        pytest.skip(reason)
    with Container() as booted:
        yield booted


@pytest.fixture
def undo():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def reserve(container, undo):
    """reserve() gives a Deployed with an index.html in its folder, for which `lull new` has yet to run."""

    def reserve(name=None, owner=None):
        site = Deployed(container, name, owner)
        site.write("index.html", "hello")
        undo.callback(site.close)
        return site

    return reserve


@pytest.fixture
def new(reserve):
    """new(FLAG...) enables a new service, which serves its folder or with `mirror=True` runs mirror.py."""

    def new(*flags, mirror=False, **options):
        site = reserve(**options)
        app = ["--", "python3", "-IS", "/project/tests/systemd/mirror.py"] if mirror else ["--static", "."]
        site.created = site.lull("new", "--now", *flags, *app, cwd=site.folder)
        return site

    return new


@pytest.fixture
def run_proxy(container, undo):
    """run_proxy(KIND, SNIPPET) runs that server as www-data on port 80 of the container's own loopback."""

    def run_proxy(kind, snippet):
        undo.callback(container.systemctl, "stop", f"test-{kind}", check=False)
        getattr(container, f"start_{kind}")(snippet)

    return run_proxy


@pytest.fixture(scope="session")
def alice(container):
    """A user whose own systemd runs."""
    container.systemctl("start", "user@1000.service")
    wait_for(container.path("/run/user/1000/systemd/private").exists, "alice's systemd")
    return "alice"
