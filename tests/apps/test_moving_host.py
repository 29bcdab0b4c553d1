"""Five kinds of service are backed up under traffic, and come back on fresh hosts whose ids differ.

Four begin on Debian 12. The container joins them on Debian 13, since it needs that release's Podman.
"""
import contextlib
import itertools
import re
from urllib.parse import urlencode

import pytest

from harness import SOURCE, require
from harness.container import why_unavailable
from harness.debian import root_with
from harness.host import Host, Site, Visitors, documented_commands
from harness.podman import CONTAINERS_CONF

PACKAGES = ["libnss-systemd", "iproute2", "procps", "media-types", "python3-django", "python3-psycopg2",
            "gunicorn", "postgresql", "php-fpm", "php-mysql", "mariadb-server", "wordpress", "podman", "crun",
            "catatonit", "passt", "nftables"]
RELEASES = {"bookworm": ["libmicrohttpd12", "wordpress-theme-twentytwentythree"],
            "trixie": ["libmicrohttpd12t64", "wordpress-theme-twentytwentyfive", "restic"]}
PASSWORD = "correct horse battery staple"
PHOTO = b"%PDF-1.4\n" + bytes(range(256)) * 4000
FORM = {"Content-Type": "application/x-www-form-urlencoded"}

# What the manual asks of a new host: the code, and each empty database with its role.
PREPARE = r"""
cp -r /project/tests/apps/sites/django /srv/shop
install -D /project/tests/systemd/backups/shop.py /srv/orders/shop.py
systemctl start postgresql mariadb
runuser -u postgres -- psql -c 'CREATE ROLE "lull-shop" LOGIN' -c 'CREATE DATABASE shop OWNER "lull-shop"'
mariadb -e 'CREATE DATABASE wordpress;
            GRANT ALL ON wordpress.* TO `lull-blog`@localhost IDENTIFIED VIA unix_socket'
systemctl disable --now postgresql mariadb
echo "<?php define('DB_USER', 'lull-blog'); define('DB_PASSWORD', ''); define('DISABLE_WP_CRON', true);" \
    >/etc/wordpress/config-default.php
"""

CREATE = r"""
new() { lull new "$1" --now --domain "$1.example.org" --proxy-file "/etc/nginx/conf.d/$1.conf" "${@:2}"; }
(umask 077; echo SECRET=hunter2 >/etc/orders.env; echo "SECRET_KEY=$(systemd-id128 new)" >/etc/shop.env)
new orders --env-file /etc/orders.env --app-listen fds --chdir /srv/orders -- python3 shop.py

new shop --env-file /etc/shop.env --with postgresql --chdir /srv/shop -- gunicorn --threads 4 notes.wsgi
lull exec shop -- python3 manage.py migrate
printf '[App shop]\n%s\n[Job sessions]\nOnCalendar=03:30\nExecStart=python3 manage.py clearsessions\n' \
    "$POSTGRESQL" >>/etc/lull/shop.conf

new blog --with mariadb --writable /var/lib/wordpress/wp-content --php /usr/share/wordpress
chown -R lull-blog: /var/lib/wordpress/wp-content
printf '[App blog]\n%s\n[Job cron]\nOnCalendar=yearly\nExecStart=php wp-cron.php\n' \
    "$MARIADB" >>/etc/lull/blog.conf

new pages --static /srv/pages/current
cd "$(mktemp -d)"; echo welcome >index.html; tar -c . | lull deploy pages -
lull reload shop; lull reload blog; systemctl restart nginx
"""

MIGRATE = """
lull exec shop -- psql shop -c 'CREATE TABLE later (id bigint REFERENCES django_migrations)'
lull exec blog -- mariadb --user=lull-blog wordpress -e 'CREATE TABLE later (id int)'
"""


def documented_keys(database):
    return re.search(rf"# {database}\n(.*?)```", (SOURCE / "docs/backups.md").read_text(), re.DOTALL)[1]


@contextlib.contextmanager
def fresh_host(release, strangers=0):
    with Host(root_with(f"moving_{release}", PACKAGES + RELEASES[release], release), {}) as host:
        for number in range(strangers):
            host.run("useradd", "--system", f"stranger{number}")
        host.shell(PREPARE)
        host.write("/etc/containers/containers.conf", CONTAINERS_CONF)
        try:
            yield host
        finally:
            print(host.run("journalctl", "--lines=30").stdout)


def install_blog(blog):
    """Returns the path of an upload."""
    fields = dict(weblog_title="Blog", user_name="ann", admin_password=PASSWORD, admin_password2=PASSWORD,
                  admin_email="ann@example.org")
    assert "Success" in blog.post("/wp-admin/install.php?step=2", urlencode(fields), FORM).text
    login = blog.post("/wp-login.php", urlencode(dict(log="ann", pwd=PASSWORD)), FORM)
    session = {"Cookie": "; ".join(cookie.split(";")[0] for cookie in login.headers.get_all("Set-Cookie"))}
    nonce = blog.get("/wp-admin/admin-ajax.php?action=rest-nonce", session).text
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.pdf"\r\n\r\n'
    upload = blog.post("/?rest_route=/wp/v2/media", part + PHOTO + b"\r\n--x--\r\n",
                       {**session, "X-WP-Nonce": nonce, "Content-Type": "multipart/form-data; boundary=x"})
    assert upload.status == 201, upload.text
    return upload.json()["source_url"].split(blog.domain)[1]


class Traffic:
    """Writes to each service that takes writes, and remembers what was answered before the last backup."""

    def __init__(self, upload):
        self.upload = upload
        self.numbers = map(str, itertools.count())
        self.saved = {"orders": set(), "shop": set()}

    def during(self, host, script):
        def write(name):
            number = next(self.numbers)
            assert Site(host, name).post("/notes", number).status in (200, 201)
            return number

        def read():
            assert Site(host, "blog").get("/?rest_route=/wp/v2/posts/1").status == 200
            assert Site(host, "pages").get("/").status == 200

        with contextlib.ExitStack() as stack:
            writers = {name: stack.enter_context(Visitors(lambda name=name: write(name), 2))
                       for name in self.saved}
            everyone = [*writers.values(), stack.enter_context(Visitors(read, 1))]
            for visitors in everyone:
                visitors.wait_progress(5)
            for name, visitors in writers.items():
                self.saved[name] |= set(visitors.served)
            print(host.shell(f"exec 2>&1\n{script}"))
            for visitors in everyone:
                visitors.wait_progress(5)
        assert [visitors.failed for visitors in everyone] == [[]] * len(everyone)
        print(f"{sum(len(visitors.served) for visitors in everyone)} visits around the backup")

    def check(self, host):
        orders, shop, blog, pages = (Site(host, name) for name in ["orders", "shop", "blog", "pages"])
        assert self.saved["orders"] <= set(orders.get("/").text.split())
        assert self.saved["shop"] <= set(shop.get("/notes").json()["notes"])
        assert orders.get("/secret").text == "hunter2" and pages.get("/").text == "welcome\n"
        assert blog.get(self.upload).body == PHOTO
        assert blog.get("/?rest_route=/wp/v2/media").json()[0]["source_url"].endswith(self.upload)
        assert host.shell(f"stat -c %U /var/lib/wordpress{self.upload}") == "lull-blog\n"
        for site, job in [(shop, "sessions"), (blog, "cron")]:
            assert host.show(f"{site.name}.job.{job}.timer", "ActiveState") == "active"
            site.lull("job", job)
        for name in [*self.saved, "blog", "pages"]:
            assert [finding for finding in Site(host, name).doctor() if finding["level"] == "failure"] == []


def account_ids(host):
    return set(host.shell("grep ^lull- /etc/passwd | cut -d: -f1,3").split())


def test_a_host_moves_to_the_next_release_and_to_another_machine():
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")

    with fresh_host("bookworm") as host:
        host.shell(f"POSTGRESQL='{documented_keys('PostgreSQL')}'\n"
                   f"MARIADB='{documented_keys('MariaDB')}'\n{CREATE}")
        traffic = Traffic(install_blog(Site(host, "blog")))
        traffic.during(host, "lull backup --output /root/lull.tar")
        archive, ids = host.path("/root/lull.tar").read_bytes(), account_ids(host)

        # A migration would fail the second time if its tables outlived the restore.
        host.shell(f"{MIGRATE}\nlull restore /root/lull.tar shop blog --force\n{MIGRATE}")

    with fresh_host("trixie", strangers=7) as host:
        host.path("/root/lull.tar").write_bytes(archive)
        print(host.shell("lull restore /root/lull.tar 2>&1; systemctl restart nginx"))
        traffic.check(host)
        assert not ids & account_ids(host)

        host.shell("""/project/tests/apps/sites/images/make-images.sh
            (umask 077; echo KEY=s3cret >/etc/notes.env)
            lull new notes --now --domain notes.example.org --proxy-file /etc/nginx/conf.d/notes.conf \\
                --env-file /etc/notes.env --image localhost/sqlite
            podman save --quiet --output /root/image.tar localhost/sqlite; systemctl restart nginx
            printf 'RESTIC_REPOSITORY=/root/repository\\nRESTIC_PASSWORD=secret\\n' >/etc/restic.env
            env $(cat /etc/restic.env) restic init""")
        traffic.saved["notes"] = set()
        host.shell(documented_commands("backups.md", "Every night, into restic"))
        traffic.during(host, "systemctl start nightly-backup.service")
        host.shell("tar -cf /root/luggage.tar -C /root repository image.tar")
        luggage, ids = host.path("/root/luggage.tar").read_bytes(), account_ids(host)

    with fresh_host("trixie", strangers=1) as host:
        host.path("/root/luggage.tar").write_bytes(luggage)
        restore = "RESTIC_PASSWORD=secret restic -r repository dump latest lull.tar | lull restore - 2>&1"
        assert "needs the image localhost/sqlite" in host.shell(f"tar -xf luggage.tar; ! {restore}")
        print(host.shell(f"podman load --quiet --input image.tar; {restore}; systemctl restart nginx"))
        traffic.check(host)
        assert not ids & account_ids(host)

        notes = Site(host, "notes")
        assert traffic.saved["notes"] <= set(notes.get("/notes").json())
        assert notes.get("/variable?KEY").json() == "s3cret" and notes.post("/notes", "new").status == 200

        host.shell("lull remove notes; podman rmi --all; /project/tests/apps/sites/images/make-images.sh")
        assert "so it runs what localhost/sqlite" in host.shell(f"{restore} notes")
        assert "new" not in notes.get("/notes").json() and notes.post("/notes", "new").status == 200
