"""Guests with a disk of their own for swap. scripts/naps runs these tests, and scripts/test does not."""
import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD
from harness.debian import run
from harness.guest import PACKAGES, Guest, require_guests


class SwapGuest(Guest):
    """It has the build installed, and the folder `files` as /srv/files."""

    name = "nap"
    packages = [*PACKAGES, "git", "python3-flask"]
    memory = "2G"
    disk_size = "3G"
    spare_disk_size = "1G"

    def install(self):
        run("meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", self.root)
        shutil.copytree(Path(__file__).parent / "files", self.root / "srv/files")
        self.write("/etc/nginx/nginx.conf", "user www-data;\npid /run/nginx.pid;\nevents {}\n")

    def swap_on(self, kibibytes=""):
        self.run(f"mkswap /dev/nvme0n2 {kibibytes}; swapon /dev/nvme0n2")

    def curl(self, name, target="/", flags=""):
        return self.run(f"curl -fsS --unix-socket /run/{name}/{name}.sock {flags} 'http://localhost{target}'")

    def wait_paged_out(self, cgroup):
        """Until 10 MB of it are in swap. `cgroup` is a pattern below /sys/fs/cgroup."""
        self.run(f"""
            for ((tries = 0; tries < 300; tries++)); do
                (( $(cat /sys/fs/cgroup/{cgroup}/memory.swap.current) + 0 > 10000000 )) && exit
                sleep 0.2
            done
            journalctl -n 30; false
        """)

    def app(self, name):
        return json.loads(self.run(f"lull status {name} --json"))["apps"][0]

    def wait_state(self, name, state):
        self.run(f"""
            for ((tries = 0; tries < 600; tries++)); do
                [[ $(lull status {name}) == *'app {name}: {state}'* ]] && exit
                sleep 0.2
            done
            lull status {name}; journalctl -n 20 -u {name}; false
        """)


@pytest.fixture(scope="module")
def make_guest():
    """make_guest(enforces) gives a guest that is yet to boot."""
    require_guests()
    with contextlib.ExitStack() as stack:
        def make_guest(enforces):
            guest = SwapGuest(stack.enter_context(tempfile.TemporaryDirectory(prefix="lull-guest-")))
            stack.callback(guest.close)
            guest.enforces = enforces
            guest.install()
            return guest

        yield make_guest


def pytest_collection_modifyitems(items):
    for item in items:
        if "make_guest" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(3600))
