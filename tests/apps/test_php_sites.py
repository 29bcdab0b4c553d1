"""WordPress, MediaWiki, DokuWiki and Adminer, as Debian packages them."""
import re
from urllib.parse import quote, urlencode

import pytest

from harness.software import PHP_SITES

PASSWORD = "correct horse battery staple"


@pytest.fixture
def install_site(install):
    return lambda name, heading: install(name, heading, packages=PHP_SITES, page="php-cgi.md")


def post_form(site, target, headers=None, **fields):
    return site.post(target, urlencode(fields),
                     {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})})


def request_every_file(site, root, refused, prefix=""):
    """`refused` matches the paths that the site's .htaccess files deny. Returns those that were served."""
    paths = site.container.run("find", "-L", root, "-type", "f", "-printf", f"{prefix}/%P\\n",
                               check=False).stdout.splitlines()
    served = []
    connection = site.connect()
    for path in paths:
        response = connection.get(quote(path), {"Host": site.domain})
        if response.closes:
            connection.close()
            connection = site.connect()
        if re.search(rf"/\.|{refused}", path):
            assert response.status == 404, path
        elif path.endswith(".php"):
            assert b"<?php" not in response.body, path
        elif response.status == 200 and "ETag" in response.headers:
            served.append(path)
    connection.close()
    print(f"{len(paths)} files in {root}, of which {len(served)} are served as they are")
    return served


def test_wordpress(install_site, live_a_day):
    site = install_site("blog", "WordPress")
    assert "Success" in post_form(site, "/wp-admin/install.php?step=2", weblog_title="Blog", user_name="ann",
                                  admin_password=PASSWORD, admin_password2=PASSWORD,
                                  admin_email="ann@example.org").text
    login = post_form(site, "/wp-login.php", log="ann", pwd=PASSWORD)
    assert login.status == 302
    session = {"Cookie": "; ".join(cookie.split(";")[0] for cookie in login.headers.get_all("Set-Cookie"))}

    form = site.get("/wp-admin/options-permalink.php", session).text
    nonce = re.search('name="_wpnonce" value="(.*?)"', form)[1]
    post_form(site, "/wp-admin/options-permalink.php", session, selection="/%postname%/",
              permalink_structure="/%postname%/", _wpnonce=nonce)

    content = b"%PDF-1.4\n" + b"a" * 10_000_000
    nonce = site.get("/wp-admin/admin-ajax.php?action=rest-nonce", session).text
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.pdf"\r\n\r\n'
    upload = site.post("/wp-json/wp/v2/media", part + content + b"\r\n--x--\r\n",
                       {**session, "X-WP-Nonce": nonce, "Content-Type": "multipart/form-data; boundary=x"})
    assert upload.status == 201, upload.text
    assert site.get(upload.json()["source_url"].split(site.domain)[1]).body == content

    def php(code):
        return site.lull("exec", "--", "php", "-r", f"require 'wp-load.php'; {code}").stdout

    php("wp_schedule_single_event(1, 'probe');")
    assert php("echo (int) wp_next_scheduled('probe');") == "1"
    site.lull("job", "cron")
    assert php("echo (int) wp_next_scheduled('probe');") == "0"

    def read():
        response = site.get("/hello-world/")
        assert response.status == 200 and "Welcome to WordPress" in response.text

    live_a_day(site, read, lambda: site.container.wait_for_state("mariadb.service", "inactive"))
    served = request_every_file(site, "/usr/share/wordpress", r"/akismet/.*\.(php|txt)$")
    assert "/wp-includes/js/underscore.min.js" in served
    served = request_every_file(site, "/var/lib/wordpress/wp-content", r"\.php$|/akismet/.*\.txt$",
                                "/wp-content")
    assert "/wp-content/themes/twentytwentythree/style.css" in served


def test_mediawiki(install_site, live_a_day):
    site = install_site("wiki", "MediaWiki")
    edit = post_form(site, "/api.php", action="edit", title="Cache", text="buy milk", token="+\\",
                     format="json")
    assert edit.json()["edit"]["result"] == "Success"

    def read():
        assert "buy milk" in site.get("/index.php/Cache").text

    live_a_day(site, read)
    refused = r"^/(cache|includes|languages|maintenance|vendor)/|/dev-scripts/|^/images/.*\.php$"
    assert "/resources/assets/poweredby_mediawiki_88x31.png" in request_every_file(
        site, "/var/lib/mediawiki", refused)


def test_dokuwiki(install_site, live_a_day):
    site = install_site("notes", "DokuWiki")

    def read():
        assert "Formatting Syntax" in site.get("/doku.php?id=wiki:syntax").text

    live_a_day(site, read)
    served = request_every_file(site, "/usr/share/dokuwiki", "^/(bin|inc|vendor)/|/(README|VERSION|COPYING)$")
    assert "/lib/tpl/dokuwiki/images/logo.png" in served


def test_adminer(install_site, live_a_day):
    site = install_site("adminer", "Adminer")

    def read():
        assert "Login - Adminer" in site.get("/").text

    live_a_day(site, read)
    assert request_every_file(site, "/srv/adminer", r"/\.") == []
