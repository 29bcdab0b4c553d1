"""Which script a path runs, and that no path returns a script's source."""
import itertools
from urllib.parse import quote

import pytest

from harness.sites import php_pool, statuses, write_files

ROUTE = "[Route /]\nRoot=site\nApp=php\n"
SCRIPT = """<?php /* SOURCE */
echo json_encode([substr(__FILE__, strlen($_SERVER['DOCUMENT_ROOT'])), $_SERVER['SCRIPT_NAME'],
                  $_SERVER['PATH_INFO'] ?? '']);
"""


@pytest.fixture
def site(folder):
    scripts = ["index.php", "page.php", "admin/index.php", "lib/config.php", "folder.php/inner.php",
               "both/index.php", ".hidden/tool.php"]
    files = {"style.css": "css", "both/index.html": "html", "uploads/image.png": "<?php echo 6 * 7;"}
    return write_files(folder / "site", {**dict.fromkeys(scripts, SCRIPT), **files})


def ran(service, target):
    """The file that ran, its SCRIPT_NAME and its PATH_INFO."""
    response = service.get(target)
    assert response.status == 200, target
    return tuple(response.json())


def test_a_path_runs_its_first_script(serve, site):
    service = serve(php_pool() + ROUTE)
    for target, script, path_info in [
        ("/", "/index.php", ""),
        ("/admin/?a=b.php", "/admin/index.php", ""),
        ("/page.php", "/page.php", ""),
        ("/page%2Ephp", "/page.php", ""),
        ("/page.php/", "/page.php", "/"),
        ("/page.php/a/b%20c", "/page.php", "/a/b c"),
        ("/page.php/index.php", "/page.php", "/index.php"),
        ("/page.php/style.css", "/page.php", "/style.css"),
        ("/page.php/.gitignore", "/page.php", "/.gitignore"),
        ("/folder.php/inner.php/x", "/folder.php/inner.php", "/x"),
    ]:
        assert ran(service, target) == (script, script, path_info)
    assert service.get("/admin").headers["Location"] == "/admin/"
    assert service.get("/both/").text == "html"


def test_under_a_prefix_the_name_includes_it(serve, site):
    service = serve(php_pool() + "[Route /blog]\nRoot=site\nApp=php\nFallback=/index.php")
    assert ran(service, "/blog/page.php/x") == ("/page.php", "/blog/page.php", "/x")
    assert ran(service, "/blog/2024/title") == ("/index.php", "/blog/index.php", "")


def test_a_front_controller_gets_what_is_no_file(serve, site):
    service = serve(php_pool() + ROUTE + "Fallback=/index.php")
    for target in "/users/7?tab=1", "/missing.php", "/uploads", "/uploads/", "/uploads/image.png/x.php":
        assert ran(service, target) == ("/index.php", "/index.php", "")
    assert service.request("DELETE", "/users/7").json()[0] == "/index.php"
    assert ran(service, "/page.php")[0] == "/page.php"
    assert service.get("/style.css").text == "css"


def test_a_front_controller_gets_pages_with_a_leading_dot_but_no_dot_file(serve, site):
    write_files(site, {".env": "secret", ".git/config": "secret", "uploads/.htpasswd": "secret"})
    service = serve(php_pool() + ROUTE + "Fallback=/index.php")
    for target in "/wiki/.NET", "/wiki/%2eNET/history", "/.NET", "/uploads/.NET", "/wiki/.x.php", "/wiki/...":
        assert ran(service, target) == ("/index.php", "/index.php", "")
    assert service.post("/wiki/.NET", "edit").json()[0] == "/index.php"

    hidden = ["/.env", "/.env/x", "/.git", "/.git/", "/.git/config", "/.git/missing", "/uploads/.htpasswd",
              "/.hidden/tool.php", "/.hidden/tool.php/x"]
    assert statuses(service, hidden) == dict.fromkeys(hidden, 404)

    (site / ".NET").write_text("secret")
    assert service.get("/.NET").status == 404


def test_only_an_existing_script_runs(serve, site, folder):
    write_files(folder, {"outside.php": SCRIPT})
    (site / "out.php").symlink_to("../outside.php")
    service = serve(php_pool() + ROUTE)
    targets = ["/missing.php", "/uploads/image.png/x.php", "/uploads/image.png/.php",
               "/uploads/image.png%20.php", "/uploads/image.png%0A.php", "/uploads/image.png%3F.php",
               "/folder.php/", "/.hidden/tool.php", "/.hidden/tool.php/x", "/out.php"]

    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert service.get("/uploads/image.png%00.php").status == 400
    assert service.get("/uploads/image.png").text == "<?php echo 6 * 7;"
    assert service.post("/uploads/image.png", "x").status == 405
    assert service.processes() == [service.pid]


def test_scripts_can_be_narrowed(serve, site):
    write_files(site, {"admin/deep/index.php": SCRIPT})
    service = serve(php_pool() + ROUTE + "Scripts=/index.php /admin/*.php")
    expected = {"/": 200, "/admin/": 200, "/page.php": 404, "/lib/config.php": 404,
                "/admin/deep/index.php": 404}
    assert statuses(service, expected) == expected


def test_a_folder_can_be_excepted(serve, site):
    write_files(site, dict.fromkeys(["up.png/a/index.php", "up.pngs/index.php"], SCRIPT))
    write_files(site, {"up.png/a.png": ""})
    service = serve(php_pool() + ROUTE + "Scripts=*.php !/up.png/")
    expected = {"/up.png/a.png": 200, "/up.png/a/": 404, "/up.png/a/index.php": 404,
                "/up.png//a/index.php/x": 404, "/up.pngs/": 200}
    assert statuses(service, expected) == expected


def test_a_route_without_the_app_runs_nothing(serve, site):
    write_files(site, {"uploads/shell.php": SCRIPT})
    service = serve(php_pool() + ROUTE + "[Route /uploads]\nRoot=site/uploads")
    expected = {"/uploads/image.png": 200, "/uploads/shell.php": 404, "/uploads/shell.php/x": 404}
    assert statuses(service, expected) == expected


def spellings(folder, name):
    stem, _, extension = name.rpartition(".")
    starts = ["", "/", "/.", "/x/..", "/%2e", "/style.css/..", "/page.php/.."]
    names = [name, name.upper(), f"{stem}%2E{extension}", f"{stem}.%70hp", f"{stem}%252E{extension}"]
    ends = ["", "/", "/.", "/x/..", "//", ".", "%20", "%00", "%00.css", "%0A", "%2F", "%3F.css", "%23.css",
            "%5C", ";.css", "?.css", "/style.css", "::$DATA", "~", ".gz"]
    return [f"{start}{folder}/{middle}{end}" for start, middle, end in itertools.product(starts, names, ends)]


@pytest.mark.parametrize("settings", ["", "Fallback=/index.php", "Scripts=/index.php"])
def test_no_spelling_returns_source(serve, site, settings):
    write_files(site, dict.fromkeys(["lib/config.php.gz", "lib/config.php~", "lib/CONFIG.PHP"], SCRIPT))
    service = serve(php_pool() + ROUTE + settings)
    headers = {"Accept-Encoding": "gzip", "Range": "bytes=1-"}

    responses = {target: service.get(target, headers) for target in spellings("/lib", "config.php")}
    assert [target for target, response in responses.items() if b"SOURCE" in response.body] == []
    assert {response.status for response in responses.values()} <= {200, 400, 404}


def test_no_copy_link_or_other_route_returns_source(serve, site, folder):
    copies = ["page.php.bak", "page.php~", "page.php.orig", "page.php.old.gz", "page.php.br", "Other.PHP",
              ".page.php.swp", "page.php.swp", "#page.php#", "page.php.save.1", "page.php.~2~",
              "page.php.dpkg-dist", "page.php-20240101", "page.php_old", "page.php.rej"]
    write_files(site, dict.fromkeys(copies, SCRIPT))
    assets = ["mode.php.js", "page.php.png", "page.php.js.map", "page.phpx"]
    write_files(site, dict.fromkeys(assets, "asset"))
    write_files(folder, {"downloads/sample.php": "a sample", "content/sample.php": SCRIPT})
    for link, target in {"site/page.txt": "page.php", "site/style.css.gz": "page.php", "alias": "site",
                         "downloads/linked.txt": "../site/page.php"}.items():
        (folder / link).symlink_to(target)
    service = serve(php_pool() + ROUTE + """
[Route /same]\nRoot=site\nIndex=index.php\nScripts=
[Route /part]\nRoot=site/lib\nScripts=
[Route /above]\nRoot=.\nScripts=
[Route /alias]\nRoot=alias\nScripts=
[Route /downloads]\nRoot=downloads\nFollowSymlinks=yes\nScripts=
[Route /content]\nRoot=content
""")
    targets = [f"/{quote(name)}" for name in copies] + [
        "/page.txt", "/same/", "/same/page.php", "/same/page.php.bak", "/part/config.php",
        "/above/site/page.php", "/above/alias/page.php", "/alias/page.php", "/downloads/linked.txt",
        "/content/sample.php"]

    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert service.get("/style.css", {"Accept-Encoding": "gzip"}).text == "css"
    assert [service.get(f"/{name}").text for name in assets] == ["asset"] * len(assets)
    assert service.get("/alias/style.css").text == "css"
    assert service.get("/downloads/sample.php").text == "a sample"


def test_source_stays_hidden_when_php_cannot_start(serve, site):
    service = serve("[App php]\nProtocol=fastcgi\nExecStart=/bin/false\n" + ROUTE)
    response = service.get("/page.php")
    assert response.status == 503
    assert "SOURCE" not in response.text
    assert service.get("/style.css").text == "css"


@pytest.mark.parametrize("protocol", ["fastcgi", "cgi"])
def test_php_never_runs_the_file_that_the_path_info_names(serve, site, protocol):
    (site / ".env").write_text("SECRET=1")
    service = serve(f"[App php]\nProtocol={protocol}\nExecStart=php-cgi -d cgi.fix_pathinfo=0\n" + ROUTE)
    for path_info in "/uploads/image.png", "/.env":
        assert ran(service, "/index.php" + path_info)[0] == "/index.php"
