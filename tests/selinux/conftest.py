"""One enforcing guest for the whole tier, with the build installed and several services behind nginx.

Compiling a policy is slow under emulation, so the services are made before the boot, as in an image.
"""
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD
from harness.debian import chroot, run
from harness.guest import Guest, require_guests

# Every character of this means something to m4, a regular expression, a shell or the policy's tools.
SITE = "/srv/USER's dnl (`1.0`) #$é"

NGINX = """
user www-data;
pid /run/nginx.pid;
events {}
http {
    access_log off;
    include conf.d/*.conf;
    server { server_name app.localhost; location / { proxy_pass http://unix:/run/app/app.sock; } }
}
"""

MAKE_SERVICES = """
new() { lull new --root / --idle 1h "$@" > "/etc/nginx/conf.d/$1.conf"; }
mkdir /etc/my-site
new my-site --readable /etc/my-site --static /srv/USER*/current
new probe --env-file /root/probe.env --with helper --writable /srv/uploads \\
    --chdir /srv/probe -- gunicorn --timeout 0 probe:app
new chat --uses my-site --chdir /srv/chat --app-listen port -- node server.js
new wiki --php /var/www/pages
new shop --php /srv/shop/current
systemctl enable shop.socket app.socket my-site.socket probe.socket chat.socket wiki.socket
$LOAD
"""


class Host(Guest):
    """A guest with the commands of a lull administrator."""

    site = SITE

    def install(self):
        run("meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", self.root)
        self.load = "/" + str(next(self.root.glob("usr/**/share/lull/selinux/load")).relative_to(self.root))
        # The distribution's own module for MediaWiki claims the scripts in /var/www/wiki.
        for app, place in {"probe": "srv/probe", "chat": "srv/chat", "wiki": "var/www/pages"}.items():
            shutil.copytree(Path(__file__).parent / "apps" / app, self.root / place)
        (self.root / "srv/uploads").mkdir()
        (self.root / "srv/uploads").chmod(0o777)
        self.write(f"{SITE}/releases/1/index.html", "first release")
        (self.root / SITE.lstrip("/") / "current").symlink_to("releases/1")
        self.write("/root/probe.env", "SECRET=one\n", 0o600)
        self.write("/etc/systemd/system/helper.service", "[Service]\nExecStart=sleep infinity\n")
        self.write("/etc/nginx/nginx.conf", NGINX)
        chroot(self.root, f"LOAD={self.load}\n{MAKE_SERVICES}")

    def get(self, name, target="/"):
        """Asks nginx for a service, and returns (status, body)."""
        url = f"http://127.0.0.1{target}"
        answer = self.run(f"curl -sS -w '%{{http_code}}' -H 'Host: {name}.localhost' '{url}'")
        return int(answer[-3:]), answer[:-3]

    def type_of(self, path):
        return self.run(f"stat -c %C {path}").split(":")[2]


@pytest.fixture(scope="session")
def booted():
    require_guests()
    with tempfile.TemporaryDirectory(prefix="lull-guest-") as folder:
        guest = Host(folder)
        try:
            guest.install()
            guest.boot()
            assert guest.run("getenforce") == "Enforcing\n"
            guest.boot_denials = guest.denials()
            yield guest
        finally:
            guest.close()


@pytest.fixture
def guest(booted):
    """The guest. A test fails if it leaves a denial that it did not collect with denials()."""
    yield booted
    assert booted.denials() == []


def pytest_collection_modifyitems(items):
    for item in items:
        if "booted" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(1200))
