"""What lull remembers of files and scripts: that it does, and that no change stays hidden by it."""
import ctypes
import os
import time

import pytest

from harness import wait_for
from harness.sites import switch_link, write_files

IN_OPEN = 0x20
GZIP = {"Accept-Encoding": "gzip"}
SITE = "[Route /]\nRoot=current\n"


def opens_nothing(path, ask):
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(path), IN_OPEN) >= 0
        ask()
        return events.read(4096) is None


def remember(path, ask):
    """Asks until that no longer opens the file. A file that has only just changed is not remembered."""
    wait_for(lambda: opens_nothing(path, ask), f"{path.name} to be remembered")


@pytest.fixture
def one(folder):
    write_files(folder, {"one/v": "first", "one/v.gz": "packed", "one/deep/plain": "plain", "two/v": "second",
                         "outside": "secret"})
    (folder / "current").symlink_to("one")
    return folder / "one"


def test_a_remembered_file_still_tells_requests_apart(serve, one):
    client = serve(SITE + "Header=X-Route: yes\n").connect()
    fresh = client.get("/v")
    remember(one / "v", lambda: client.get("/v"))
    remember(one / "v.gz", lambda: client.get("/v", GZIP))

    def fields(response):
        return [field for field in response.headers.items() if field[0] != "Date"]

    for _ in range(20):
        assert fields(client.get("/v")) == fields(fresh)
        for method, headers, status, body in [
            ("GET", {}, 200, b"first"),
            ("GET", GZIP, 200, b"packed"),
            ("GET", {"Accept-Encoding": "br, gzip;q=0"}, 200, b"first"),
            ("GET", {"Range": "bytes=1-2"}, 206, b"ir"),
            ("GET", {"If-None-Match": fresh.headers["ETag"]}, 304, b""),
            ("GET", {"If-None-Match": fresh.headers["ETag"], **GZIP}, 200, b"packed"),
            ("HEAD", {}, 200, b""),
        ]:
            response = client.request(method, "/v", headers)
            assert (response.status, response.body, response.headers["X-Route"]) == (status, body, "yes")
    assert client.request("DELETE", "/v").status == 405
    assert client.request("GET", "/v", body=b"x").text == "first"
    assert opens_nothing(one / "v", lambda: client.get("/v", {"If-None-Match": fresh.headers["ETag"]}))


def rewrite_keeping_size_and_date(path):
    before = path.stat()
    path.write_text("other")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_each_kind_of_change_shows_at_once_in_a_file_that_is_seldom_asked_for(serve, folder):
    changes = {
        "rewritten": (lambda site: rewrite_keeping_size_and_date(site / "a/b.html"), "other"),
        "removed": (lambda site: (site / "a/b.html").unlink(), "fallback"),
        "packed": (lambda site: (site / "a/b.html.gz").write_text("packed"), "packed"),
        "shadowed": (lambda site: (site / "a/b").write_text("exact"), "exact"),
        "moved": (lambda site: (site / "a").rename(site / "c"), "fallback"),
        "led out": (lambda site: switch_link(site / "a/b.html", folder / "outside"), "fallback"),
    }
    sites = {name: write_files(folder / f"site{number}", {"a/b.html": "first", "index.html": "fallback"})
             for number, name in enumerate(changes)}
    write_files(folder, {"outside": "secret"})
    routes = "".join(f"[Route /{site.name}]\nRoot={site.name}\nExtensions=.html\nFallback=/index.html\n"
                     for site in sites.values())
    client = serve(routes).connect()
    for site in sites.values():
        remember(site / "a/b.html", lambda: client.get(f"/{site.name}/a/b", GZIP))
    for name, (change, text) in changes.items():
        change(sites[name])
        assert client.get(f"/{sites[name].name}/a/b", GZIP).text == text, name


def test_a_file_in_constant_use_is_at_most_a_second_late(serve, one, folder):
    client = serve(SITE).connect()
    remember(one / "v", lambda: client.get("/v"))
    assert opens_nothing(one / "v", lambda: [client.get("/v") for _ in range(50)])
    switch_link(folder / "current", "two")
    switched = time.monotonic()
    while (asked := time.monotonic()) and client.get("/v").text == "first":
        assert asked - switched < 1
    assert client.get("/v").text == "second"


def test_a_folder_that_is_moved_out_of_the_root_is_not_followed(serve, folder):
    site = write_files(folder / "site", {"a/b/c/file": "file"})
    client = serve("[Route /]\nRoot=site").connect()
    remember(site / "a/b/c/file", lambda: client.get("/a/b/c/file"))
    (site / "a").rename(folder / "outside")
    (site / "a").symlink_to("../outside")
    assert client.get("/a/b/c/file").status == 404


def test_a_reload_forgets_all(serve, one):
    service = serve(SITE)
    remember(one / "v", lambda: [service.get("/v") for _ in range(20)])
    (one / "v").write_text("edited")
    service.config.write_text(SITE + "CacheControl=no-store\n")
    assert service.reload().returncode == 0
    response = service.get("/v")
    assert (response.text, response.headers["Cache-Control"]) == ("edited", "no-store")


def test_a_file_that_appears_takes_the_place_of_the_app(serve, upstream, one):
    app = upstream(lambda request: request.respond(body="app"))
    (one / "deep/dangling").symlink_to("../later")
    client = serve(app.section() + SITE + "App=app\n").connect()
    remember(one / "deep/plain", lambda: client.get("/deep/plain"))
    for target, file in ("/deep/dangling", "later"), ("/deep/er/new", "deep/er/new"):
        assert [client.get(target).text for _ in range(3)] == ["app"] * 3
        write_files(one, {file: "file"})
        assert client.get(target).text == "file"


def test_a_script_is_checked_however_often_it_runs(serve, folder):
    names = ["index.php", "gone.php", "led-out.php", "shared.php"]
    write_files(folder, {**{f"one/{name}": "" for name in names}, "two/index.php": "", "outside.php": "",
                         "tell": 'printf "Content-Type: text/plain\\n\\n$SCRIPT_FILENAME $PATH_INFO"'})
    os.link(folder / "one/shared.php", folder / "two/shared.php")
    (folder / "current").symlink_to("one")
    client = serve(f"[App php]\nProtocol=cgi\nExecStart=/bin/sh {folder}/tell\n"
                   f"{SITE}App=php\nScripts=*.php\nFallback=/index.php\n").connect()

    def ran(target):
        return client.get(target).text.removeprefix(f"{folder}/").strip()

    for name in names:
        remember(folder / "one" / name, lambda: ran(f"/{name}/a"))
        assert {ran(f"/{name}/a") for _ in range(10)} == {f"one/{name} /a"}
    switch_link(folder / "current", "two")
    assert ran("/shared.php/a") == "two/shared.php /a"
    switch_link(folder / "current", "one")
    (folder / "one/gone.php").unlink()
    switch_link(folder / "one/led-out.php", "../outside.php")
    assert ran("/gone.php/a") == ran("/led-out.php/a") == "one/index.php"
