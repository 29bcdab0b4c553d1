"""Where lull serves a root itself, it closes the folders whose .htaccess may guard something."""
import os
import time

import pytest

from harness import run_lull, wait_for
from harness.sites import php_pool, statuses, write_files

DENIED = "Require all denied\n"
PASSWORD = "AuthType Basic\nAuthName site\nAuthUserFile /nonexistent\nRequire valid-user\n"
SOME_FILES = f"<Files *.sql>\n{DENIED}</Files>\n"
FRONT_CONTROLLER = "RewriteEngine on\nRewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule ^ index.php [L]\n"
FILES = "[Route /]\nRoot=site\n"


@pytest.fixture
def site(folder):
    names = ["index.php", "a.txt", "data/a.txt", "data/a.sql", "data/run.php", "data/index.html",
             "data/sub/a.txt"]
    return write_files(folder / "site", dict.fromkeys(names, "text"))


@pytest.fixture
def php():
    return php_pool() + FILES + "App=php\nFallback=/index.php\n"


@pytest.mark.parametrize("rules", [DENIED, PASSWORD, SOME_FILES, FRONT_CONTROLLER, "SetHandler none"])
def test_files_scripts_and_missing_paths_are_closed_alike(serve, site, php, rules):
    write_files(site, {".htaccess": FRONT_CONTROLLER, "data/.htaccess": rules})
    (site / "alias").symlink_to("data")
    (site / "en").symlink_to(".")
    service = serve(php)
    closed = ["/data", "/data/", "/data/a.txt", "/data/run.php", "/data/run.php/x", "/data/sub/a.txt",
              "/data/missing", "/%64ata//a.txt", "/alias/a.txt", "/en/data/a.txt"]
    expected = {**dict.fromkeys(closed, 404), "/": 200, "/a.txt": 200, "/database": 200, "/en/a.txt": 200}
    assert statuses(service, expected) == expected
    assert service.post("/data/run.php", b"").status == 404


def test_the_log_names_the_line_and_the_cures_once(serve, site):
    write_files(site, {"data/.htaccess": "# a secret\nOptions -Indexes\nRequire user secret"})
    service = serve(FILES)
    assert [service.get("/data/a.txt").status for _ in range(2)] == [404, 404]
    service.wait_log(r"data/\.htaccess:3 .*closed.*--htaccess apache.*Htaccess=ignore")
    assert service.log.count(".htaccess:3") == 1 and "secret" not in service.log


@pytest.mark.parametrize("place", ["data/.htaccess", ".htaccess"])
@pytest.mark.parametrize("before", [None, "Options -Indexes  \n"])
def test_a_folder_closes_within_a_second_while_lull_runs(serve, site, php, place, before):
    if before:
        write_files(site, {place: before})
    service = serve(php)
    targets = ["/data/sub/a.txt", "/data/run.php", "/data/page"]
    # Only what has been asked for often, and has not just changed, is answered from memory.
    wait_for(lambda: time.time() > (site / "data").stat().st_ctime + 0.2, "the files to age")
    for _ in range(12):
        assert statuses(service, targets) == dict.fromkeys(targets, 200)

    write_files(site, {place: DENIED})
    deadline = time.monotonic() + 1
    assert service.get("/data/run.php").status == 404
    while time.monotonic() < deadline and service.get(targets[0]).status == 200:
        pass
    assert statuses(service, targets) == dict.fromkeys(targets, 404)

    (site / place).unlink()
    assert statuses(service, targets) == dict.fromkeys(targets, 200)


def test_uploads_are_served_where_php_is_turned_off(serve, site, php):
    write_files(site, {"data/.htaccess": "<IfModule php_module>\nphp_flag engine off\n</IfModule>",
                       "data/sub/index.php": "text"})
    expected = {"/data/a.txt": 200, "/data/run.php": 404, "/data/sub/": 404, "/data/missing": 200}
    assert statuses(serve(php), expected) == expected


def test_what_cannot_be_read_closes_its_folder(serve, site, folder):
    names = ["fifo", "folder", "large", "utf16", "dangling", "endless", "linked"]
    write_files(site, {f"{name}/a.txt": "text" for name in names})
    os.mkfifo(site / "fifo/.htaccess")
    (site / "folder/.htaccess").mkdir()
    (site / "large/.htaccess").write_text("\n" * (2**20 + 1))
    (site / "utf16/.htaccess").write_text("# nothing", encoding="utf-16")
    (site / "dangling/.htaccess").symlink_to("nowhere")
    (site / "endless/.htaccess").symlink_to("/dev/zero")
    (site / "linked/.htaccess").symlink_to(write_files(folder, {"rules": DENIED}) / "rules")
    service = serve(FILES)
    targets = [f"/{name}/a.txt" for name in names]
    assert statuses(service, targets) == dict.fromkeys(targets, 404)

    (folder / "rules").write_text("Options -Indexes")
    assert service.get("/linked/a.txt").status == 200


def test_the_root_closes_only_if_all_of_it_is_guarded(serve, site):
    write_files(site, {".htaccess": SOME_FILES})
    service = serve(FILES)
    assert service.get("/a.txt").status == 200
    service.wait_log(r"site/\.htaccess:2 .*no effect")
    write_files(site, {".htaccess": SOME_FILES + PASSWORD})
    assert service.get("/a.txt").status == 404


def test_a_folder_that_file_access_names_is_left_to_those_lines(serve, site):
    write_files(site, {"data/.htaccess": SOME_FILES, "data/sub/.htaccess": SOME_FILES})
    expected = {"/data/a.txt": 200, "/data/a.sql": 404, "/data/sub/a.txt": 404}
    service = serve(FILES + "FileAccess=deny /data *.sql")
    assert statuses(service, expected) == expected
    assert "data/.htaccess is left to the FileAccess= lines" in degraded(service)
    assert service.reload().returncode == 0


def test_a_route_can_ignore_them(serve, site):
    write_files(site, {".htaccess": DENIED, "data/.htaccess": PASSWORD})
    service = serve(FILES + "[Route /open]\nRoot=site\nHtaccess=ignore")
    expected = {"/data/a.txt": 404, "/open/data/a.txt": 200, "/open/.htaccess": 404}
    assert statuses(service, expected) == expected


def test_php_under_its_other_extensions_is_not_sent(serve, site, php):
    expected = {"/view.phtml": 404, "/old.PHP5": 404, "/tool.phar": 404, "/view.phtml.bak": 404,
                "/a.photo.png": 200}
    service = serve(php)
    write_files(site, {target[1:]: "text" for target in expected})
    assert statuses(service, expected) == expected


def degraded(service):
    result = run_lull("status", "--check", "--control", service.control)
    assert result.returncode == (1 if result.stderr else 0)
    return result.stderr


@pytest.mark.parametrize("has_app", [False, True])
def test_other_rules_at_the_root_degrade_the_service_and_fail_a_reload(serve, upstream, site, has_app):
    service = serve(upstream().section() + FILES + "App=app" if has_app else FILES)
    assert not degraded(service)
    write_files(site, {".htaccess": SOME_FILES})
    assert "site/.htaccess:2" in degraded(service)
    refusal = service.reload()
    assert refusal.returncode != 0 and "--htaccess apache" in refusal.stderr
    assert service.get("/a.txt").status == 200

    (site / ".htaccess").unlink()
    assert service.reload().returncode == 0 and not degraded(service)


def test_a_release_closes_its_folders_and_may_not_bring_rules_at_the_root(serve, folder):
    write_files(folder / "releases", {**{f"{n}/private/a": str(n) for n in (1, 2, 3)},
                                      **{f"{n}/index.html": str(n) for n in (1, 2, 3)},
                                      "2/private/.htaccess": PASSWORD, "3/.htaccess": SOME_FILES})
    (folder / "current").symlink_to("releases/1")
    service = serve(f"[Server]\nReleaseLink={folder}/current\n[Route /]\nRoot={folder}/current")
    assert service.get("/private/a").status == 200
    assert run_lull("deploy", "--control", service.control, folder / "releases/2").returncode == 0
    assert (service.get("/").text, service.get("/private/a").status) == ("2", 404)

    refusal = run_lull("deploy", "--control", service.control, folder / "releases/3")
    assert refusal.returncode != 0 and "releases/3/.htaccess:2" in refusal.stderr
    assert service.get("/").text == "2"
