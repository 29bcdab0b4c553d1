"""What the server is given to serve while the tests look at the server itself."""
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness import require, wait_for


@pytest.fixture
def site(folder):
    """A config whose / is "hello"."""
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("hello")
    return "[Route /]\nRoot=site\n"


@pytest.fixture
def other_site(folder):
    """A config whose / is "other"."""
    (folder / "other").mkdir()
    (folder / "other/index.html").write_text("other")
    return "[Route /]\nRoot=other\n"


@pytest.fixture
def big_file(folder, site):
    """The size of /big in `site`, which is more than any socket's buffer holds."""
    size = 16 * 1024 * 1024
    with open(folder / "site/big", "wb") as file:
        file.truncate(size)
    return size


@pytest.fixture
def app(upstream):
    """An Upstream that answers with the request's body, or else its target.

    It sends a target that ends in /chunked back in chunks, and leaves /slow to the test.
    """
    def echo(request):
        if request.target.endswith("/chunked"):
            request.begin().send_chunk(request.target.encode()).end()
        elif request.target != "/slow":
            request.respond(body=request.body or request.target)

    return upstream(echo)


class Puppet:
    """The test's end of puppet.py. `config` ends in the [App] section."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.breaks, self.stalls, self.stubborn = (folder / name for name in ("breaks", "stalls", "stubborn"))
        self.config = ("[Route /]\nApp=puppet\n[App puppet]\n"
                       f'ExecStart={sys.executable} -IS "{Path(__file__).with_name("puppet.py")}"\n'
                       f"WorkingDirectory={folder}\n")

    def reports(self, name):
        path = self.folder / name
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    def wait(self, name, count=1):
        """Returns the pid that made this report for the count-th time."""
        wait_for(lambda: len(self.reports(name)) >= count, f"the puppet to report {name}")
        return self.reports(name)[count - 1]


@pytest.fixture
def puppet(folder):
    return Puppet(folder / "puppet")


@pytest.fixture
def in_namespace():
    """in_namespace(mount_command) is a wrapper under which the server alone sees that mount."""
    unshare = [require("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("mount namespaces are not allowed")
    return lambda mount: [*unshare, "sh", "-c", f'{mount} && exec "$@"', "sh"]
