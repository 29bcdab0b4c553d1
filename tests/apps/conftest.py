"""What every real app goes through. scripts/real-apps runs all, and scripts/test those marked `cheap`."""
import contextlib

import pytest

from harness import require, wait_for
from harness.container import why_unavailable
from harness.host import PATIENCE, Host, Site, Visitors, documented_commands
from harness.software import debian

# In tenths, as systemd-analyze counts.
EXPOSURE_MAX = 15


def pytest_configure(config):
    config.addinivalue_line("markers", "cheap: an app that is quick to fetch and to run")


def pytest_collection_modifyitems(items):
    """The first run of each also downloads its app."""
    for item in items:
        item.add_marker(pytest.mark.timeout(6 * PATIENCE))


@pytest.fixture
def install(request):
    """install(NAME, HEADING) boots a host, runs the commands below that heading of docs/apps.md, and
    returns the Site that they make.

    packages  from Debian
    folders   {path inside: folder}, for software from elsewhere
    prepare   a script that puts the user's own code in place, which is found in $SITES
    page      another page of docs/
    release   of Debian, if this machine's lacks the packages
    """
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")

    with contextlib.ExitStack() as stack:
        def install(name, heading, *, packages=(), folders=None, prepare="", page="apps.md", release=None):
            root = debian(request.node.path.stem.removeprefix("test_"), list(packages), release)
            host = stack.enter_context(Host(root, folders or {}))
            stack.callback(lambda: print(host.run("journalctl", "--lines=25", f"--unit={name}*").stdout))
            host.shell(f"SITES=/project/tests/apps/sites\n{prepare}")
            commands = documented_commands(page, heading)
            assert commands.count("lull new") == 1 and ("--unit" in commands or "[Service]" not in commands)
            print(host.shell(f"exec 2>&1\n{commands}"))
            site = Site(host, name)
            site.publish()
            return site

        yield install


@pytest.fixture
def live_a_day():
    """live_a_day(site, read), after the test has written something. read() fails unless it is still there.

    The app sleeps, wakes and is reloaded while visitors keep reading. asleep() is called in between.
    """

    def live_a_day(site, read, asleep=lambda: None):
        read()
        drop_in = f"{site.config}.d/idle.conf"
        site.container.write(drop_in, "[Server]\nIdleTimeoutSec=1s\n")
        site.lull("reload", timeout=PATIENCE)
        wait_for(lambda: site.show("ActiveState") == "inactive", "the service to sleep", PATIENCE)
        assert site.show("Result") == "success" and site.processes() == []
        site.container.path(drop_in).unlink()
        asleep()

        read()
        before = set(site.processes()) - {str(site.pid)}
        with Visitors(read) as visitors:
            visitors.wait_progress()
            site.lull("reload", timeout=PATIENCE)
            visitors.wait_progress()
        assert visitors.failed == []
        wait_for(lambda: not before & set(site.processes()), "the old app to go", PATIENCE)
        read()

        assert [finding for finding in site.doctor() if finding["level"] == "failure"] == []
        report = site.container.run("systemd-analyze", "security", f"--threshold={EXPOSURE_MAX}",
                                    site.service)
        print(f"{len(visitors.served)} visits around the reload; {report.stdout.splitlines()[-1]}")

    return live_a_day
