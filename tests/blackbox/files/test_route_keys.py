"""Extensions=, File=, Header=, ErrorPage=, FileAccess= and LinksInto=."""
import gzip

import pytest

from harness import encode_request, run_lull
from harness.sites import php_pool, statuses, write_files

SITE = "[Route /]\nRoot=site\n"
ECHO = "[App echo]\nProtocol=cgi\nExecStart=/bin/cat\n"


@pytest.fixture(autouse=True)
def site(folder):
    return write_files(folder / "site", {name: name for name in [
        "index.html", "about.html", "404.html", "blog.html", "blog/post.html", "docs.html", "docs/index.html",
        "plain", "plain.html", "old.htm", "secret.html", ".hidden.html"]})


def test_extensions_are_tried_only_where_nothing_else_answers(serve):
    service = serve(SITE + "Extensions=.html .htm\n[Route /secret.html]\nDeny=yes")
    pages = {"/about": "about.html", "/old": "old.htm", "/blog": "blog.html", "/blog/post": "blog/post.html",
             "/plain": "plain", "/": "index.html"}
    assert {path: service.get(path).text for path in pages} == pages
    assert service.get("/about").headers["Content-Type"].startswith("text/html")
    others = {"/docs": 301, "/about/": 404, "/missing": 404, "/secret": 404, "/.hidden": 404}
    assert statuses(service, others) == others


def test_an_extension_runs_a_script_and_never_shows_its_source(serve, site):
    write_files(site, {"page.php": "<?php echo $_SERVER['SCRIPT_NAME'], ' ', $_SERVER['SERVER_ADDR'];"})
    service = serve(php_pool() + SITE + "App=php\nExtensions=.php\n[Route /raw]\nRoot=site\nExtensions=.php")
    assert service.get("/page").text == "/page.php 127.0.0.1"
    assert service.get("/raw/page").status == 404


def test_file_answers_for_exactly_its_path(serve, site):
    service = serve(ECHO + "[Route /robots.txt]\nFile=site/about.html\nCacheControl=no-cache\n"
                           "[Route /app]\nFile=site/index.html\nApp=echo\n[Route /gone]\nFile=site/gone")
    response = service.get("/robots.txt?a")
    assert (response.text, response.headers["Cache-Control"]) == ("about.html", "no-cache")
    assert service.get("/robots.txt", {"If-None-Match": response.headers["ETag"]}).status == 304
    assert service.post("/robots.txt", "x").status == 405
    assert service.get("/app").text == "index.html"
    assert service.post("/app/more", "\nfrom the app").text == "from the app"
    absent = ["/robots.txt/", "/robots.txt/about.html", "/gone"]
    assert statuses(service, absent) == dict.fromkeys(absent, 404)
    service.wait_log("File=.*gone.*No such file")


def test_header_is_set_for_every_back_end(serve):
    fields = "Header=X-Frame-Options: DENY\nHeader=Link: <a>\nHeader=Link: <b>\nHeader=X-Powered-By:\n"
    service = serve(f"{ECHO}{SITE}{fields}[Route /app]\nApp=echo\n{fields}Header=Set-Cookie: b=2")
    reply = "x-frame-options: SAMEORIGIN\nX-Powered-By: cat\nSet-Cookie: a=1\n\nbody"
    from_app = service.post("/app", reply)
    for response in service.get("/"), service.get("/missing"), service.get("/docs"), from_app:
        assert response.headers.get_all("X-Frame-Options") == ["DENY"]
        assert response.headers.get_all("Link") == ["<a>", "<b>"]
        assert "X-Powered-By" not in response.headers
    assert from_app.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert "Link" not in service.get("/~/health").headers


def test_header_leaves_caches_what_a_response_varies_by(serve, site):
    write_files(site, {"plain.gz": "zipped"})
    response = serve(SITE + "Header=Vary: Origin").get("/plain", {"Accept-Encoding": "gzip"})
    assert response.headers.get_all("Vary") == ["Accept-Encoding", "Origin"]


def test_header_is_on_cached_responses_once(serve):
    connection = serve(SITE + "Header=X-A: b").connect()
    connection.send(encode_request("GET", "/") * 400)
    assert {tuple(connection.read_response().headers.get_all("X-A")) for _ in range(400)} == {("b",)}


@pytest.mark.parametrize("path", ["site/404.html", "/404.html", "404.html"])
def test_an_error_page_keeps_its_status(serve, path):
    service = serve(f"{SITE}ErrorPage=404 {path}\n[Route /docs]\nDeny=yes")
    for target in "/missing", "/docs/", "/.hidden.html":
        response = service.get(target, {"Range": "bytes=0-1"})
        assert (response.status, response.text) == (404, "404.html")
        assert response.headers.get_all("Content-Type") == ["text/html; charset=utf-8"]


def test_error_pages_are_for_lulls_own_answers(serve, site):
    pages = "ErrorPage=503 site/about.html\nErrorPage=404 site/404.html\nErrorPage=413 site/blog.html\n"
    service = serve(f"[Server]\nMaxBodySize=1K\n{ECHO}[App broken]\nExecStart=/bin/false\n"
                    f"[Route /]\nApp=broken\n{pages}[Route /app]\nApp=echo\n{pages}")
    failed = service.get("/")
    assert (failed.status, failed.text) == (503, "about.html") and failed.headers["Retry-After"]
    assert service.post("/app", "Status: 404\n\nthe app's own").text == "the app's own"
    assert service.post("/app", "x" * 2000).text == "blog.html"
    early = encode_request("POST", "/app", {"Content-Length": "9999999", "Expect": "100-continue"})
    assert service.connect().send(early).read_response().text == "blog.html"

    (site / "blog.html").unlink()
    assert service.post("/app", "x" * 2000).text.startswith("413 ")
    service.wait_log("ErrorPage= is not used for 413")


@pytest.mark.parametrize("line, words", [
    ("Header=Content-Length: 5", "lull sets Content-Length"), ("Header=no colon", "expected Name: value"),
    ('Header="A: b\\r\\nC: d"', "control character"), ("ErrorPage=200 a", "expected a status"),
    ("ErrorPage=404", "expected a status"), ("ErrorPage=404 gone.html", "gone.html"),
    ("Extensions=html", "with their dot"), ("File=site", "is a folder"), ("File=gone", "No such file"),
    ("FileAccess=deny data", "expected deny or allow"), ("FileAccess=deny /*.sql", "after a blank"),
    ("FileAccess=deny / a/*.sql", "cannot hold a /"), ("FileAccess=deny / ~(", "regex(7)"),
    ("FileAccess=deny / a b", "its own line"), ("FileAccess=deny / a unless", "a pattern must follow"),
])
def test_a_mistake_is_named(folder, line, words):
    (folder / "a.conf").write_text(SITE + line)
    result = run_lull("check", "-c", folder / "a.conf")
    assert result.returncode != 0 and "a.conf:3" in result.stderr and words in result.stderr


def test_the_printed_config_means_the_same(folder):
    (folder / "a.conf").write_text(
        SITE + "Header=A:  b c\nHeader=B:\nErrorPage=404 /404.html\nFile=site/plain\n"
        "FileAccess=Deny /a%20b%2A/ '~*\\\\.x y$' Unless url~^/a\nLinksInto=..\nExtensions=.html")
    printed = run_lull("check", "--print", "-c", folder / "a.conf").stdout
    assert 'FileAccess=deny /a%20b%2A "~*\\\\.x y$" unless url~^/a\n' in printed
    assert f"ErrorPage=404 {folder}/site/404.html\n" in printed
    (folder / "b.conf").write_text(printed)
    assert run_lull("check", "--print", "-c", folder / "b.conf").stdout == printed


def test_file_access_refuses_files_and_leaves_an_apps_pages_alone(serve, site):
    write_files(site, {"index.php": "front", "data/wiki.sqlite": "", "data/run.php": "", "a.sql": "",
                       "data/index.html": "", "data/logo.png": "", "docs/B.BAK": "", "plain.gz": "zipped"})
    service = serve(php_pool() + SITE + "App=php\nFallback=/index.php\nFileAccess=deny /data\n"
                    "FileAccess=allow /data *.png\nFileAccess=deny / *.sql\nFileAccess=deny / ~*[.](bak|gz)$")
    closed = ["/data/wiki.sqlite", "/data/run.php", "/data/run.php/a.png", "/data", "/data/", "/data/missing",
              "/x/../%64ata//wiki.sqlite", "/a.sql", "/docs/B.BAK"]
    assert statuses(service, closed) == dict.fromkeys(closed, 404)
    assert service.get("/data/logo.png").status == 200
    assert service.get("/plain", {"Accept-Encoding": "gzip"}).text == "plain"
    for page in "/Data", "/index.php/data", "/database":
        assert service.get(page).text == "front"


def test_links_lead_only_into_the_named_folders_and_a_refusal_is_logged_once(serve, site, folder):
    write_files(folder, {"storage/a.txt": "a", "storage/.env": "", "other/a.txt": "", "other/b.txt": ""})
    for name, target in {"up": "../storage", "env": "../storage/.env", "out": "../other"}.items():
        (site / name).symlink_to(target)
    service = serve(SITE + "LinksInto=../storage")
    expected = {"/up/a.txt": 200, "/out/a.txt": 404, "/out/b.txt": 404, "/env": 404}
    assert statuses(service, expected) == expected
    service.wait_log("site/env")
    assert service.log.count("site/out") == 1 and f"LinksInto={folder}/other " in service.log


def test_svgz_is_compressed_svg(serve, site):
    write_files(site, {"a.svgz": gzip.compress(b"<svg/>"), "a.svgz.br": "twice"})
    response = serve(SITE).get("/a.svgz", {"Accept-Encoding": "br, gzip"})
    assert response.headers["Content-Type"] == "image/svg+xml"
    assert response.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(response.body) == b"<svg/>"


def test_a_scripts_bad_field_is_dropped_with_one_warning(serve, site):
    write_files(site, {"a.php": "<?php header('X-Step[1]: a'); header('X-Good: b'); echo 'page';"})
    service = serve(php_pool() + ECHO + SITE + "App=php\n[Route /app]\nApp=echo")
    for _ in range(2):
        response = service.get("/a.php")
        assert (response.text, response.headers["X-Good"]) == ("page", "b")
        assert "X-Step[1]" not in response.headers

    for head, status in {"HTTP/1.0 403 Forbidden\r\n": 403, "HTTP/1.1 404\nA: b\n": 404,
                         "A: b\n folded\n": 200, "Content-Length : 1\n": 200, "A: \x01\n": 200,
                         "charset=utf-8\nContent-Type: text/html\n": 200}.items():
        response = service.post("/app", head + "\npage")
        assert (response.status, response.text) == (status, "page"), head
    for head in ("HTTP/1.1 101 Go\n", "Status : 403\n", "A[: b\0\n", "<html>\n<p a=b:c>\n", "Status: ok\n",
                 "Content-Length: \n", "Split: b\rC: d\n"):
        assert service.post("/app", head + "\npage").status == 502, head
    service.wait_log('"Split", so its answer is 502')
    assert '"Status", so its answer is 502' in service.log and '"Content-Length", so its' in service.log
    assert service.log.count('site/a.php sent the malformed field "X-Step[1]"') == 1
