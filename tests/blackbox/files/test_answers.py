"""What a route with Root= answers: files, their types, folders, fallbacks, and the choice of route."""
import os
import random
import re
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import encode_request, process, require, wait_for
from harness.sites import statuses, switch_link, write_files

SITE = "[Route /]\nRoot=site\n"
MANUAL = Path("/usr/share/doc/git-doc")
KIB, MIB, GIB = 2**10, 2**20, 2**30


@pytest.fixture
def site(folder):
    return write_files(folder / "site", {"index.html": "home", "a.txt": "a", "docs/index.html": "docs"})


def sparse_file(path, size):
    with open(path, "wb") as file:
        file.truncate(size)


def open_files(service):
    listing = Path(f"/proc/{service.pid}/fd")
    return {os.path.realpath(listing / name) for name in os.listdir(listing)}


def test_files_of_any_size_arrive_whole_on_one_connection(serve, site):
    sizes = [0, 1, 16 * KIB - 1, 16 * KIB, 16 * KIB + 1, 128 * KIB, 5 * MIB + 3]
    files = {f"{size}.bin": random.Random(size).randbytes(size) for size in sizes}
    write_files(site, files)
    connection = serve(SITE).connect()

    for name, content in files.items():
        response = connection.get(f"/{name}")
        assert (response.status, response.headers["Content-Length"]) == (200, str(len(content)))
        assert response.body == content


def test_a_real_manual_is_served_byte_for_byte(serve, nginx):
    if not (MANUAL / "git.html").exists():
        pytest.skip("git-doc is not installed")
    files = [path for path in MANUAL.rglob("*") if path.is_file() and MANUAL in path.resolve().parents]
    assert len(files) > 200
    service = serve(f"[Route /manual]\nRoot={MANUAL}")

    for endpoint in service, nginx(service):
        with endpoint.connect() as connection:
            for path in files:
                response = connection.get(quote(f"/manual/{path.relative_to(MANUAL)}"))
                assert (response.status, response.body) == (200, path.read_bytes()), path
            assert connection.get("/manual/").body == (MANUAL / "index.html").read_bytes()


def test_the_type_follows_the_extension(serve, site):
    types = {
        "a.html": "text/html; charset=utf-8",
        "a.css": "text/css; charset=utf-8",
        "a.min.js": "text/javascript; charset=utf-8",
        "a.mjs": "text/javascript; charset=utf-8",
        "a.json": "application/json",
        "a.svg": "image/svg+xml",
        "a.wasm": "application/wasm",
        "a.woff2": "font/woff2",
        "PHOTO.JPG": "image/jpeg",
        "a.tar.gz": "application/gzip",
        "a.unknown": "application/octet-stream",
        "v1.html/README": "application/octet-stream",
    }
    write_files(site, dict.fromkeys(types, "x"))
    service = serve(SITE)
    assert {name: service.get(f"/{name}").headers["Content-Type"] for name in types} == types


def test_any_name_can_be_served(serve, site):
    names = ["grüße.txt", "日本語/ページ.html", "🌙", "e\u0301", "\u00e9", "a b", "a+b", "100%", "%41", "a?b", "a#b",
             "a\\b", "a;b=c", "\"<'&>", "line\nbreak", "a..b", "trailing.", "-", "n" * 255]
    write_files(site, {name: name.encode() for name in names})
    (site / os.fsdecode(b"latin-\xe9")).write_text("not UTF-8")
    service = serve(SITE)

    assert [service.get(quote(f"/{name}")).text for name in names] == names
    assert service.get("/grüße.txt").text == "grüße.txt"
    assert service.get("/a+b").text == "a+b"
    assert service.get("/latin-%e9").text == "not UTF-8"


def test_spellings_of_a_path_reach_the_same_file(serve, site):
    service = serve(SITE)
    targets = ["/a.txt?v=1", "/a.txt?", "//a.txt", "/./a.txt", "/docs/../a.txt", "/%61.txt",
               "/no/%2e%2e/a.txt", "http://localhost/a.txt"]
    assert {target: service.get(target).text for target in targets} == dict.fromkeys(targets, "a")


def test_what_is_no_file_is_404(serve, site):
    (site / "empty").mkdir()
    targets = ["/missing", "/A.TXT", "/a.txt/", "/a.txt/more", "/empty/", "/" + "n" * 256, "/deep" * 1000]
    assert statuses(serve(SITE), targets) == dict.fromkeys(targets, 404)


def test_an_error_does_not_repeat_the_clients_text(serve, site):
    response = serve(SITE).get("/%3Cscript%3E")
    assert response.status == 404
    assert response.headers["Content-Type"].startswith("text/plain")
    assert "script" not in response.text


@pytest.mark.parametrize("size", [0, 10, MIB])
def test_head_has_the_fields_of_get_and_no_body(serve, site, size):
    sparse_file(site / "file.bin", size)
    connection = serve(SITE).connect()

    head, get = connection.request("HEAD", "/file.bin"), connection.get("/file.bin")
    del head.headers["Date"], get.headers["Date"]
    assert (head.status, head.headers.items()) == (200, get.headers.items())
    assert connection.request("HEAD", "/missing").status == 404
    assert connection.get("/a.txt").text == "a"


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "PATCH"])
def test_files_cannot_be_changed(serve, site, method):
    service = serve(SITE)
    response = service.request(method, "/a.txt", body="changed")
    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD")
    assert service.get("/a.txt").text == "a"


def test_a_folder_is_redirected_to_its_slash(serve, site):
    write_files(site, {"ü b/index.html": "", "x\r\nSet-Cookie: a/index.html": "", "\\host/index.html": ""})
    service = serve(SITE + "[Route /sub]\nRoot=site")
    locations = {
        "/docs": "/docs/",
        "/docs?a=1&b=%2F": "/docs/?a=1&b=%2F",
        "/sub": "/sub/",
        "/sub/docs": "/sub/docs/",
        "/%C3%BC%20b": "/%C3%BC%20b/",
        "/x%0D%0ASet-Cookie:%20a": "/x%0D%0ASet-Cookie:%20a/",
        # A browser would take each of these for another host, were it repeated as it came.
        "//docs": "/docs/",
        "//host/../docs": "/docs/",
        "/%5Chost": "/%5Chost/",
    }
    for target, location in locations.items():
        response = service.get(target)
        assert (response.status, response.headers["Location"]) == (301, location), target
    assert service.post("/docs", "x").status == 308


def test_the_first_index_that_is_a_file_stands_for_its_folder(serve, site):
    write_files(site, {"both/first.txt": "1", "both/second.html": "2", "one/second.html": "2",
                       "one/first.txt/is-a-folder": ""})
    service = serve(SITE + "Index=\nIndex=first.txt second.html")

    assert service.get("/both/").text == "1"
    assert service.get("/one/").text == "2"
    assert service.get("/one/").headers["Content-Type"].startswith("text/html")
    assert service.get("/docs/").status == 404


def test_the_fallback_answers_for_what_does_not_exist(serve, site):
    write_files(site, {"assets/app.js": "js", ".env": "secret"})
    service = serve(SITE + "Fallback=/index.html\n[Route /strict]\nRoot=site/assets")

    for target in "/users/7", "/users/7/", "/a.txt/more", "/assets", "/assets/", "/missing.js", "/tags/.NET":
        response = service.get(target)
        assert (response.status, response.text) == (200, "home"), target
        assert response.headers["Content-Type"].startswith("text/html")
    assert service.get("/assets/app.js").text == "js"
    others = {"/docs": 301, "/.env": 404, "/strict/x.js": 404}
    assert statuses(service, others) == others

    (site / "index.html").unlink()
    assert service.get("/users/7").status == 404


def test_the_longest_prefix_of_whole_segments_wins(serve, folder):
    write_files(folder, {"top/staticky": "top", "top/static/x": "top", "one/x": "one", "one/deeper": "one",
                         "two/x": "two", "top/static/only-top": "top"})
    service = serve("[Route /static/deep]\nRoot=two\n[Route /]\nRoot=top\n[Route /static]\nRoot=one")
    expected = {"/staticky": "top", "/static/x": "one", "/st%61tic/x": "one", "/static/deeper": "one",
                "/static/deep/x": "two", "/static//deep/./x": "two", "/static/deep/../x": "one"}

    assert {target: service.get(target).text for target in expected} == expected
    assert service.get("/static/only-top").status == 404


def test_a_path_without_a_route_is_404(serve, site):
    service = serve("[Route /sub]\nRoot=site")
    targets = ["/", "/a.txt", "/suba.txt", "/sub/../a.txt"]
    assert statuses(service, targets) == dict.fromkeys(targets, 404)


def test_no_spelling_gets_past_deny(serve, site):
    write_files(site, {"private/key": "key", "private/open/x": "x", "privateer": "p"})
    service = serve(SITE + "[Route /private]\nDeny=yes\n[Route /private/open]\nRoot=site/private/open")
    denied = ["/private", "/private/", "/private/key", "//private/key", "/./private/key", "/%70rivate/key",
              "/private%2Fkey", "/docs/../private/key", "/private/open/../key", "/private/open/%2e%2e%2fkey",
              "http://localhost/private/key"]

    assert statuses(service, denied) == dict.fromkeys(denied, 404)
    assert (service.get("/privateer").text, service.get("/private/open/x").text) == ("p", "x")


def test_cache_control_goes_with_files_and_not_with_errors(serve, site):
    service = serve(SITE + "CacheControl=public, max-age=60\n[Route /plain]\nRoot=site")
    response = service.get("/a.txt")

    assert response.headers["Cache-Control"] == "public, max-age=60"
    revalidated = service.get("/a.txt", {"If-None-Match": response.headers["ETag"]})
    assert (revalidated.status, revalidated.headers["Cache-Control"]) == (304, "public, max-age=60")
    assert "Cache-Control" not in service.get("/missing").headers
    assert "Cache-Control" not in service.get("/plain/a.txt").headers


def test_beside_an_app_a_file_comes_first(serve, site, upstream):
    write_files(site, {"users/avatar.png": "png", ".env": "secret"})
    app = upstream(lambda request: request.respond(200, f"app {request.method} {request.target}"))
    service = serve(app.section() + SITE + "App=app")

    assert [service.get(target).text for target in ("/a.txt", "/", "/docs/")] == ["a", "home", "docs"]
    assert service.get("/.env").status == 404
    assert not app.requests
    for target in "/missing?q=1", "/users", "/users/", "/repository/.gitignore":
        assert service.get(target).text == f"app GET {target}"
    assert service.post("/", "form").text == "app POST /"


def test_a_change_shows_at_once(serve, site):
    connection = serve(SITE).connect()
    assert connection.get("/new.txt").status == 404
    for text in "one", "two", "longer":
        (site / "new.txt").write_text(text)
        assert connection.get("/new.txt").text == text
    (site / "new.txt").unlink()
    assert connection.get("/new.txt").status == 404


def test_a_switched_root_is_followed_without_a_reload(serve, folder):
    write_files(folder, {"one/public/v": "1", "two/public/v": "2"})
    (folder / "current").symlink_to("one")
    connection = serve("[Route /]\nRoot=current/public").connect()
    assert connection.get("/v").text == "1"

    switch_link(folder / "current", "two")
    assert connection.get("/v").text == "2"


def test_a_root_that_vanishes_is_logged_and_may_return(serve, site):
    service = serve(SITE)
    site.rename(site.with_name("away"))
    assert service.get("/a.txt").status == 404
    service.wait_log(f"Root={site}.*No such file")

    site.with_name("away").rename(site)
    assert service.get("/a.txt").text == "a"


def test_a_file_over_4_gib(serve, site):
    size = 4 * GIB + 100
    with open(site / "huge.bin", "wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    service = serve(SITE)

    for length in 3, MIB:
        response = service.get("/huge.bin", {"Range": f"bytes={size - length}-"})
        assert response.headers["Content-Range"] == f"bytes {size - length}-{size - 1}/{size}"
        assert response.body == b"end".rjust(length, b"\0")

    connection = service.connect().send(encode_request("GET", "/huge.bin"))
    assert connection.read_head().headers["Content-Length"] == str(size)
    assert connection.read(MIB) == bytes(MIB)


def test_large_files_are_sent_by_the_kernel(serve, site, cleanup):
    sparse_file(site / "large.bin", 4 * MIB)
    service = serve(SITE)
    command = [require("strace"), "-e", "trace=sendfile", "-p", str(service.pid)]
    tracer = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    cleanup.callback(tracer.terminate)
    if "attached" not in (greeting := tracer.stderr.readline()):
        pytest.skip(f"the server cannot be traced: {greeting}")

    connection = service.connect()
    assert len(connection.get("/large.bin").body) == 4 * MIB
    assert connection.get("/a.txt").text == "a"
    tracer.terminate()
    assert sum(map(int, re.findall(r"^sendfile.* = (\d+)$", tracer.stderr.read(), re.MULTILINE))) == 4 * MIB


def test_a_download_keeps_its_file_through_a_deploy_and_a_reload(serve, site):
    content = random.Random(1).randbytes(8 * MIB)
    write_files(site, {"large.bin": content, "next": "new"})
    service = serve(SITE)
    connection = service.connect().send(encode_request("GET", "/large.bin"))
    head = connection.read_head()

    (site / "next").rename(site / "large.bin")
    assert service.reload().returncode == 0
    assert service.get("/large.bin").text == "new"
    assert connection.read_body(head) == content


def test_a_download_that_lasts_three_idle_periods_is_complete(serve, site):
    sparse_file(site / "large.bin", 8 * MIB)
    service = serve("[Server]\nIdleTimeoutSec=200ms\n" + SITE, on_demand=True)
    with service.connect().send(encode_request("GET", "/large.bin")) as connection:
        connection.read_head()
        for _ in range(4):
            assert connection.read(MIB) == bytes(MIB)
            with pytest.raises(AssertionError):
                wait_for(lambda: "STOPPING=1" in service.notifications, timeout=0.2)
        assert connection.read(4 * MIB) == bytes(4 * MIB)
    assert service.wait_exit(1) == 0


def test_a_file_that_shrinks_cuts_its_download(serve, site):
    sparse_file(site / "large.bin", 64 * MIB)
    service = serve("[Server]\nTransferTimeoutSec=1h\n" + SITE)
    connection = service.connect().send(encode_request("GET", "/large.bin"))
    connection.read_head()

    os.truncate(site / "large.bin", 4 * MIB)
    assert len(connection.read_to_end()) <= 4 * MIB
    service.wait_log("has shrunk")
    assert service.get("/a.txt").text == "a"


def test_no_answer_leaves_a_descriptor_open(serve, site):
    sparse_file(site / "large.bin", 8 * MIB)
    write_files(site, {"a.txt.gz": "gz", "a.txt.br": "br"})
    (site / "link").symlink_to("docs")
    service = serve(SITE)
    connection = service.connect()
    assert connection.get("/").status == 200
    before = process.descriptor_count(service.pid)

    for headers in {}, {"Accept-Encoding": "gzip"}, {"If-None-Match": "*"}, {"If-Match": '"x"'}:
        for target in "/a.txt", "/large.bin", "/docs", "/link/", "/missing":
            for method in "HEAD", "GET", "POST":
                connection.request(method, target, {"Range": "bytes=0-99999", **headers})
    with service.connect().send(encode_request("GET", "/large.bin")) as abandoned:
        abandoned.read_head()
        assert str(site / "large.bin") in open_files(service)
    wait_for(lambda: process.descriptor_count(service.pid) <= before, "the descriptors to be closed")
