"""WordPress, MediaWiki, DokuWiki, Adminer, Roundcube, phpMyAdmin and cgit, as Debian packages them."""
import html
import re
from urllib.parse import quote, urlencode

import pytest

from harness.host import documented_commands
from harness.software import PHP_SITES

PACKAGES = [*PHP_SITES, "libapache2-mod-php", "roundcube", "roundcube-sqlite3", "dovecot-imapd", "phpmyadmin",
            "cgit", "git"]
PASSWORD = "correct horse battery staple"

NO_APACHE = "mount --bind /dev/null /usr/sbin/apache2"
on_both_hosts = pytest.mark.parametrize("prepare", ["", NO_APACHE], ids=["apache", "no_apache"])

# What the package does on a system whose database runs while it is installed.
PACKAGE_DATABASE = r"""
systemctl start mariadb
password=$(php -r 'require "{settings}"; echo $dbpass;')
mariadb -e "CREATE DATABASE {name}; GRANT ALL ON {name}.* TO {name}@localhost IDENTIFIED BY '$password'"
mariadb {name} </usr/share/dbconfig-common/data/{name}/install/mysql
mariadb -e "CREATE DATABASE shop; GRANT ALL ON shop.* TO ann@localhost IDENTIFIED BY '{password}'"
systemctl stop mariadb
"""


@pytest.fixture
def install_site(install):
    return lambda name, heading, prepare="": install(name, heading, packages=PACKAGES, prepare=prepare,
                                                     page="php-cgi.md")


def uses_apache(site):
    return "ExecStart=/usr/sbin/apache2" in site.container.path(site.config).read_text()


class Session:
    """A visitor who keeps cookies."""

    def __init__(self, site):
        self.site = site
        self.cookies = {}

    def request(self, method, target, body=None, **headers):
        headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.cookies.items()) or None
        response = self.site.request(method, target, headers, body)
        for line in response.headers.get_all("Set-Cookie", []):
            name, value = line.split(";")[0].split("=", 1)
            self.cookies[name] = value
        return response

    def get(self, target):
        return self.request("GET", target)

    def post(self, target, **fields):
        return self.request("POST", target, urlencode(fields),
                            **{"Content-Type": "application/x-www-form-urlencoded"})

    def upload(self, target, name, content, **fields):
        parts = [f'name="{key}"\r\n\r\n{value}'.encode() for key, value in fields.items()]
        parts.append(f'name="file"; filename="{name}"\r\n\r\n'.encode() + content)
        body = b"".join(b"--x\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts)
        return self.request("POST", target, body + b"--x--\r\n",
                            **{"Content-Type": "multipart/form-data; boundary=x"})


def field(page, name):
    return html.unescape(re.search(f'name="{name}" value="(.*?)"', page.text)[1])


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
            assert response.status in (403, 404), path
        elif path.endswith(".php"):
            assert b"<?php" not in response.body, path
        elif response.status == 200 and "ETag" in response.headers:
            served.append(path)
    connection.close()
    print(f"{len(paths)} files in {root}, of which {len(served)} are served as they are")
    return served


@on_both_hosts
def test_wordpress(install_site, live_a_day, prepare):
    site = install_site("blog", "WordPress", prepare)
    assert uses_apache(site) == (prepare != NO_APACHE)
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


@on_both_hosts
def test_mediawiki(install_site, live_a_day, prepare):
    site = install_site("wiki", "MediaWiki", prepare)
    site.lull("set")  # the rules for its uploads could not be read before the chown
    assert uses_apache(site) == (prepare != NO_APACHE)
    site.container.shell("echo '$wgEnableUploads = true;' >>/etc/mediawiki/LocalSettings.php")
    site.lull("reload")
    admin = Session(site)

    def token(kind):
        answer = admin.get(f"/api.php?action=query&meta=tokens&type={kind}&format=json").json()
        return answer["query"]["tokens"][f"{kind}token"]

    login = admin.post("/api.php", action="login", lgname="Admin", lgtoken=token("login"), format="json",
                       lgpassword=site.container.path("/root/wiki-password").read_text().strip())
    assert login.json()["login"]["result"] == "Success"
    image = site.get("/resources/assets/poweredby_mediawiki_88x31.png").body
    upload = admin.upload("/api.php", "a.png", image, action="upload", filename="Logo.png", format="json",
                          token=token("csrf")).json()
    assert site.get(upload["upload"]["imageinfo"]["url"].split(site.domain)[1]).body == image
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
    site = install_site("notes", "DokuWiki", r"printf '*\t@ALL\t8\n' >/var/lib/dokuwiki/acl/acl.auth.php")

    def status_for_a_stranger():
        return site.container.curl("http://localhost/doku.php", "--header", "X-Forwarded-For: 192.0.2.7",
                                   socket="/run/notes/notes.sock", user="www-data")[0]

    assert status_for_a_stranger() == 403
    site.container.shell(documented_commands("php-cgi.md", "Publishing DokuWiki"))
    assert status_for_a_stranger() == 200

    visitor = Session(site)
    form = visitor.get("/doku.php?id=shopping&do=edit")
    saved = visitor.post("/doku.php?id=shopping", wikitext="buy milk", **{"do[save]": "1"},
                         **{name: field(form, name) for name in ("sectok", "changecheck", "date")})
    assert saved.status == 302

    def read():
        assert "buy milk" in site.get("/doku.php?id=shopping").text

    live_a_day(site, read)
    served = request_every_file(site, "/usr/share/dokuwiki", "^/(bin|inc|vendor)/|/(README|VERSION|COPYING)$")
    assert "/lib/tpl/dokuwiki/images/logo.png" in served

    site.container.run("chown", "-R", "www-data", "/var/lib/dokuwiki/data")
    bare = site.container.run("lull", "new", "bare", "--now", "--php", "/usr/share/dokuwiki", check=False)
    assert bare.returncode == 1 and "--writable /var/lib/dokuwiki/data" in bare.stderr


def test_adminer(install_site, live_a_day):
    database = PACKAGE_DATABASE.format(name="phpmyadmin", settings="/etc/phpmyadmin/config-db.php",
                                       password=PASSWORD)
    site = install_site("adminer", "Adminer", database + "systemctl start mariadb")
    ann = Session(site)
    ann.get("/")
    login = ann.post("/", **{"auth[driver]": "server", "auth[server]": "", "auth[username]": "ann",
                             "auth[password]": PASSWORD, "auth[db]": "shop"})
    assert login.status == 302
    console = "/?username=ann&db=shop&sql="
    token = re.search("name=.token. value=.([0-9:]+)", ann.get(console).text)[1]
    ann.post(console, token=token, query="CREATE TABLE notes AS SELECT 'buy milk' AS note")

    def read():
        assert "buy milk" in ann.get("/?username=ann&db=shop&select=notes").text

    live_a_day(site, read)
    assert request_every_file(site, "/srv/adminer", r"/\.") == []


MAILBOX = f"""
useradd --create-home bob
echo 'bob:{PASSWORD}' | chpasswd
sed -i 's/^ssl = .*/ssl = no/' /etc/dovecot/conf.d/10-ssl.conf
printf 'listen = 127.0.0.1\\nmail_location = maildir:~/Maildir\\n' >/etc/dovecot/local.conf
systemctl start dovecot
"""


def test_roundcube(install_site, live_a_day):
    database = PACKAGE_DATABASE.format(name="roundcube", settings="/etc/roundcube/debian-db.php",
                                       password=PASSWORD)
    site = install_site("mail", "Roundcube", database + MAILBOX)
    assert uses_apache(site)
    bob = Session(site)
    login = bob.post("/?_task=login", _token=field(bob.get("/"), "_token"), _action="login", _user="bob",
                     _pass=PASSWORD)
    assert login.status == 302, login.text
    form = bob.get("/?_task=addressbook&_action=add&_source=0")
    bob.post("/", _task="addressbook", _action="save", _source="0", _token=field(form, "_token"),
             _firstname="Milkman", **{"_email_home[]": "milk@example.org"})

    def read():
        assert "Milkman" in bob.get("/?_task=addressbook&_action=list&_source=0&_remote=1").text

    live_a_day(site, read)
    served = request_every_file(site, "/var/lib/roundcube/public_html",
                                r"/(README|CHANGELOG|composer\.)[^/]*$")
    assert "/skins/elastic/images/logo.svg" in served


def test_phpmyadmin(install_site, live_a_day):
    database = PACKAGE_DATABASE.format(name="phpmyadmin", settings="/etc/phpmyadmin/config-db.php",
                                       password=PASSWORD)
    site = install_site("db", "phpMyAdmin", database)
    ann = Session(site)
    form = ann.get("/")
    login = ann.post("/index.php?route=/", pma_username="ann", pma_password=PASSWORD, server="1",
                     token=field(form, "token"), set_session=field(form, "set_session"))
    assert login.status == 302, login.text
    home = ann.get("/index.php?route=/")
    assert "temporary key" not in home.text and "is not accessible" not in home.text
    ann.post("/index.php?route=/import", db="shop", token=field(home, "token"),
             sql_query="CREATE TABLE notes AS SELECT 'buy milk' AS note")

    def read():
        assert "buy milk" in ann.get("/index.php?route=/sql&db=shop&table=notes").text

    live_a_day(site, read)
    for target in "/libraries/constants.php", "/libraries/cache/routes.cache.php", "/templates/header.twig":
        assert site.container.path(f"/usr/share/phpmyadmin{target}").exists()
        assert site.get(target).status == 404
    assert site.get("/themes/pmahomme/img/logo_left.png").status == 200


def test_cgit(install_site, live_a_day):
    site = install_site("code", "cgit", "git init --quiet --bare --initial-branch=main /srv/git/notes.git")
    site.container.shell("git init --quiet --initial-branch=main notes; cd notes; echo 'buy milk' >list.txt;"
                         "git add .; git -c user.name=Ann -c user.email=ann@example.org commit -qm List;"
                         "git push --quiet /srv/git/notes.git main")

    def read():
        assert site.get("/notes.git/plain/list.txt").text == "buy milk\n"

    live_a_day(site, read)
    style = re.search("rel='stylesheet'.*?href='(.*?)'", site.get("/").text)[1]
    assert site.get(style).headers["Content-Type"].startswith("text/css")
