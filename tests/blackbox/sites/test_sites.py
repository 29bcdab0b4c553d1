"""The PHP and CGI sites in examples/, from the distribution's packages, behind nginx and Apache."""
import html
import io
import os
import random
import re
import subprocess
import tarfile
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness import SOURCE, require
from harness.build import environment
from harness.sites import Apache, PhpFpm, address_text, app_state, serve_example, statuses, write_files

DOKUWIKI = Path("/usr/share/dokuwiki")
PASSWORD = "a pass&word"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
MIB = 2**20


@pytest.fixture
def front(folder, cleanup, nginx):
    """front(name, service) puts that proxy before the service. Each says that the client came by https."""

    def front(name, service):
        if name == "nginx":
            return nginx(service, location="proxy_set_header X-Forwarded-Proto https;"
                                           "proxy_set_header X-Forwarded-For 192.0.2.7;")
        return cleanup.enter_context(
            Apache(folder / "apache", service.address, settings="RequestHeader set X-Forwarded-Proto https"))

    return front


class Browser:
    """Keeps cookies, and fills in forms."""

    def __init__(self, site):
        self.site = site
        self.cookies = SimpleCookie()

    def request(self, method, target, headers=None, body=None):
        cookies = "; ".join(f"{name}={cookie.value}" for name, cookie in self.cookies.items())
        response = self.site.request(method, target, {"Cookie": cookies or None, **(headers or {})}, body)
        for line in response.headers.get_all("Set-Cookie", []):
            self.cookies.load(line)
        return response

    def get(self, target):
        return self.request("GET", target)

    def hidden_fields(self, target, form):
        markup = re.search(rf'<form[^>]* id="{form}".*?</form>', self.get(target).text, re.DOTALL)[0]
        tags = [dict(re.findall(r'(\w+)="([^"]*)"', tag)) for tag in re.findall(r"<input[^>]*>", markup)]
        hidden = [tag for tag in tags if tag.get("type") == "hidden"]
        return {tag["name"]: html.unescape(tag.get("value", "")) for tag in hidden}

    def submit(self, target, form, fields):
        return self.request("POST", target.partition("?")[0], FORM,
                            urlencode({**self.hidden_fields(target, form), **fields}))

    def upload(self, target, form, field, name, content):
        parts = [(f'name="{key}"', value.encode()) for key, value in self.hidden_fields(target, form).items()]
        parts.append((f'name="{field}"; filename="{name}"', content))
        template = b"--BOUNDARY\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
        body = b"".join(template % (head.encode(), data) for head, data in parts)
        return self.request("POST", target, {"Content-Type": "multipart/form-data; boundary=BOUNDARY"},
                            body + b"--BOUNDARY--\r\n")


@pytest.fixture(params=["php-cgi", "php-fpm"])
def wiki(request, serve, folder, cleanup):
    if not DOKUWIKI.exists():
        pytest.skip("dokuwiki is not installed")
    state = folder / "state"
    subprocess.run([SOURCE / "examples/dokuwiki/setup", state], input=f"{PASSWORD}\n", text=True, check=True)

    drop_in = ""
    if request.param == "php-fpm":
        fpm = PhpFpm(folder / "fpm", settings=f"php_admin_value[auto_prepend_file] = {state}/prepend.php")
        drop_in = cleanup.enter_context(fpm).section("wiki") + "ExecStart=\nEnvironment=\n"
    return serve_example(serve, folder, "dokuwiki", drop_in, env={"STATE_DIRECTORY": state})


@pytest.mark.parametrize("proxy", ["nginx", "apache"])
def test_dokuwiki_logs_in_edits_and_uploads(wiki, front, folder, proxy):
    site = front(proxy, wiki)
    admin, visitor = Browser(site), Browser(site)
    assert visitor.submit("/doku.php/start?do=login", "dw__login", {"u": "admin", "p": "wrong"}).status == 403

    response = admin.submit("/doku.php/start?do=login", "dw__login", {"u": "admin", "p": PASSWORD})
    assert (response.status, response.headers["Location"]) == (302, "https://localhost/doku.php/start")
    assert "Logged in as" in admin.get("/doku.php/start").text

    edit = {"wikitext": "Grüße, **world**", "do[save]": "1"}
    assert admin.submit("/doku.php/notes:first?do=edit", "dw__editform", edit).status == 302
    assert (folder / "state/data/pages/notes/first.txt").read_text() == edit["wikitext"]
    assert wiki.reload().returncode == 0
    assert "Grüße, <strong>world</strong>" in visitor.get("/doku.php/notes:first").text

    document = b"%PDF-1.4\n" + random.Random(0).randbytes(MIB)
    admin.upload("/lib/exe/mediamanager.php?ns=notes", "dw__upload", "upload", "paper.pdf", document)
    assert (folder / "state/data/media/notes/paper.pdf").read_bytes() == document
    assert visitor.get("/lib/exe/fetch.php/notes:paper.pdf").body == document


def test_dokuwiki_shows_its_assets_and_hides_its_private_folders(wiki):
    private = ["/inc/init.php", "/inc/lang/en/login.txt", "/bin/indexer.php", "/vendor/autoload.php",
               "/VERSION", "/.htaccess.dist"]
    assert all((DOKUWIKI / target[1:]).exists() for target in private)
    # The package of Debian 13 has no installer, so the archive's test below brings one.
    private += ["/install.php", "/install.php/x", "/lib/../inc/lang/en/login.txt", "/%69nc/init.php"]
    assert statuses(wiki, private) == dict.fromkeys(private, 404)

    logo = "lib/tpl/dokuwiki/images/logo.png"
    assert wiki.get(f"/{logo}").body == (DOKUWIKI / logo).read_bytes()
    assert wiki.get("/lib/exe/css.php").headers["Content-Type"].startswith("text/css")


def test_dokuwiki_hides_the_folders_that_its_own_archive_has_below_the_root(serve, folder):
    require("php-cgi")
    expected = {"/lib/logo.png": 200, "/conf/mime.conf": 404, "/data/pages/start.txt": 404,
                "/install.php": 404}
    archive = write_files(folder / "archive", {target[1:]: "text" for target in expected})
    wiki = serve_example(serve, folder, "dokuwiki", f"[Route /]\nRoot={archive}")
    assert statuses(wiki, expected) == expected


def test_the_php_example(serve, folder):
    require("php-cgi")
    service = serve_example(serve, folder, "php")
    assert service.get("/style.css").body == (folder / "public/style.css").read_bytes()
    assert app_state(service) == "asleep"

    assert "<h1>Hello from PHP</h1>" in service.get("/").text
    assert "<h1>Hello, &lt;you&gt;</h1>" in service.get("/hello/%3Cyou%3E").text
    response = service.get("/missing")
    assert response.status == 404 and "No such page" in response.text


@pytest.mark.parametrize("proxy, client", [("nginx", "192.0.2.7"), ("apache", "127.0.0.1")])
def test_php_sees_the_client_behind_a_proxy(serve, folder, front, proxy, client):
    require("php-cgi")
    service = serve_example(serve, folder, "php")
    write_files(folder, {"public/index.php": "<?php echo json_encode($_SERVER + ['body' => $_POST['a']]);"})

    seen = front(proxy, service).post("/a%2Bb?c=d", [b"a=", b"chunked"], {
        "Host": "example.org", "X-Forwarded-For": "198.51.100.1", **FORM}).json()
    expected = {"REMOTE_ADDR": client, "HTTPS": "on", "SERVER_PORT": "443", "SERVER_NAME": "example.org",
                "REQUEST_URI": "/a%2Bb?c=d", "body": "chunked"}
    assert {name: seen.get(name) for name in expected} == expected


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "core.compression=0"]
    env = environment({"GIT_CONFIG_NOSYSTEM": 1, "GIT_TERMINAL_PROMPT": 0})
    return subprocess.check_output([require("git"), "-C", folder, *identity, *arguments], text=True, env=env)


def commit(work, files, message):
    git(write_files(work, files), "add", ".")
    git(work, "commit", "--quiet", "--message", message)


@pytest.fixture
def repositories(folder):
    """A folder that holds project.git, with one commit."""
    git(folder, "init", "--quiet", "--initial-branch=main", "origin")
    commit(folder / "origin", {"read me.txt": "Grüße\n", ".gitignore": "*.o\n"}, "Write the first lines")
    git(folder, "clone", "--quiet", "--bare", "--config", "core.compression=0", "origin", "git/project.git")
    return folder / "git"


def test_cgit_shows_a_repository(serve, folder, repositories, nginx):
    if not os.path.exists("/usr/lib/cgit/cgit.cgi"):
        pytest.skip("cgit is not installed")
    site = nginx(serve_example(serve, folder, "cgit", f"[App cgit]\nEnvironment=REPOSITORIES={repositories}"))

    assert "href='/project.git/'" in site.get("/").text
    assert site.get("/cgit.css").body == Path("/usr/share/cgit/cgit.css").read_bytes()
    assert "Write the first lines" in site.get("/project.git/log/?h=main").text
    assert site.get("/project.git/plain/read%20me.txt").text == "Grüße\n"
    assert site.get("/project.git/plain/.gitignore").text == "*.o\n"
    assert site.get("/project.git/plain/missing").status == 404
    snapshot = site.get("/project.git/snapshot/project-main.tar.gz").body
    with tarfile.open(fileobj=io.BytesIO(snapshot)) as archive:
        assert "project-main/read me.txt" in archive.getnames()


@pytest.mark.parametrize("proxy", [None, "apache"])
def test_git_clones_and_pushes_50_mib(serve, folder, repositories, front, proxy):
    service = serve_example(serve, folder, "git-http-backend",
                            f"[App git]\nEnvironment=GIT_PROJECT_ROOT={repositories}",
                            listen=None if proxy else [("127.0.0.1", 0)])
    site = front(proxy, service) if proxy else service
    url = f"http://{address_text(site.address)}/git/project.git"
    git(folder, "clone", "--quiet", url, "work")
    assert (folder / "work/read me.txt").read_text() == "Grüße\n"
    assert site.get("/git/project.git/info/refs?service=git-receive-pack").status == 403

    git(repositories / "project.git", "config", "http.receivepack", "true")
    content = random.Random(0).randbytes(50 * MIB)
    commit(folder / "work", {"large.bin": content}, "Add a large file")
    git(folder / "work", "push", "--quiet")
    assert git(repositories / "project.git", "rev-parse", "main") == git(folder / "work", "rev-parse", "main")

    git(folder, "clone", "--quiet", url, "second")
    assert (folder / "second/large.bin").read_bytes() == content
