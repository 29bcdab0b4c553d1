"""The README's quick start, command by command, as a user with sudo on a system that has only systemd."""
import re

import pytest

from harness import SOURCE, debian, require, wait_for
from harness.container import why_unavailable
from harness.host import PATIENCE

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

SECTION = re.search(r"^## Quick start.*?(?=^## )", (SOURCE / "README.md").read_text(), re.M | re.S)[0]
COMMANDS = re.findall(r"^    (\S.*)", SECTION, re.M)

SHOP = """
import flask
app = flask.Flask(__name__)
app.get("/")(lambda: "open for business")
"""

# The booted system has no network, so what the commands will install waits in apt's cache.
PREPARE = """
apt-get install -qq --download-only {packages}
echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/yes
useradd --create-home --uid 1000 --user-group alice
echo 'alice ALL=NOPASSWD: ALL' >/etc/sudoers.d/alice
echo 127.0.0.1 localhost >/etc/hosts
systemd-id128 new >/etc/machine-id
"""


@pytest.fixture
def bare_root():
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")
    script = PREPARE.format(packages=" ".join(re.findall(r"^    sudo apt install (.*)", SECTION, re.M)))
    recipe = [debian.own_release(), "--variant=apt", "--include=dbus,sudo,systemd-sysv",
              "--skip=cleanup/apt/lists", "--dpkgopt=force-unsafe-io"]

    def build(root):
        debian.bootstrap(root, *recipe)
        debian.chroot(root, script)

    return debian.cached("quick_start", (recipe, script), build)


def test_the_quick_start_serves_the_welcome_page_and_a_flask_app(bare_root, boot, copy_checkout):
    system = boot(bare_root)
    copy_checkout(system.path("/home/alice/lull"))
    system.run("chown", "-R", "alice:", "/home/alice")
    system.write("/srv/shop/shop.py", SHOP)

    def type_in(command):
        return system.run("sh", "-c", command, user="alice", cwd="/home/alice/lull", timeout=PATIENCE).stdout

    assert (SOURCE / "site/index.html").read_text() in [type_in(command) for command in COMMANDS]
    visit = re.search(r"`(curl .*?)`", SECTION)[1]
    wait_for(lambda: type_in(visit) == "open for business", "nginx to take up the new site")
    type_in("sudo lull doctor shop")
