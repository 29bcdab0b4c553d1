"""Apache as the app."""
import fcntl
import os
import re

import pytest

from harness import Connection, encode_request, run_lull, wait_for
from harness.sites import app_state, require_apache, statuses, switch_link, write_files

SHOW = "<?php echo json_encode($_SERVER + ['pid' => getmypid(), 'sapi' => PHP_SAPI]);"
REWRITE = "RewriteEngine on\n"
WAITS = """<?php
header('Content-Length: 0'); flush();
touch(__DIR__ . "/../work/began-$_GET[id]");
while (!flock(fopen(__DIR__ . '/../gate', 'r'), LOCK_SH));
touch(__DIR__ . "/../work/ended-$_GET[id]");
"""


@pytest.fixture
def site(folder):
    return write_files(folder / "site", {"index.php": SHOW, "a.txt": "text"})


@pytest.fixture
def apache(serve, site):
    """apache(lines) serves the site. The lines go on from its [Route /]."""
    program = require_apache()
    return lambda lines="", root=site, **options: serve(
        f"[App site]\nExecStart={program}\n[Route /]\nRoot={root}\nApp=site\n{lines}", **options)


def test_it_wakes_sleeps_and_leaves_nothing(apache, folder):
    service = apache("[App site]\nIdleTimeoutSec=200ms")
    assert app_state(service) == "asleep"
    for _ in range(2):
        assert service.get("/").json()["sapi"] == "apache2handler"
        wait_for(lambda: service.processes() == [service.pid], "Apache to go")
    assert service.stop() == 0
    assert not list(folder.glob("service1/lull-*"))


def test_its_rules_see_the_visitors_address(apache, site):
    write_files(site, {"local/.htaccess": "Require local", "local/a": "", "office/a": "",
                       "office/.htaccess": "Require ip 192.0.2.0/24 2001:db8::/32"})
    service = apache()

    def sees(**fields):
        headers = {name.replace("_", "-"): value for name, value in fields.items()}
        return (service.get("/", headers).json()["REMOTE_ADDR"], service.get("/local/a", headers).status,
                service.get("/office/a", headers).status)

    assert sees(X_Forwarded_For="127.0.0.1, 192.0.2.7") == ("192.0.2.7", 403, 200)
    assert sees(X_Forwarded_For="2001:db8::1") == ("2001:db8::1", 403, 200)
    assert sees(X_Forwarded_For="10.0.0.1", Lull_Address="127.0.0.1") == ("10.0.0.1", 403, 403)
    assert sees(X_Forwarded_For="127.0.0.1") == ("127.0.0.1", 200, 403)
    assert sees(X_Forwarded_For="unknown") == sees() == ("0.0.0.0", 403, 403)


def test_a_proxy_that_is_not_trusted_does_not_pass_for_a_local_visitor(apache):
    service = apache(listen=[("127.0.0.1", 0)])
    assert service.get("/").json()["REMOTE_ADDR"] == "127.0.0.1"
    seen = service.get("/", {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https"}).json()
    assert (seen["REMOTE_ADDR"], seen["REQUEST_SCHEME"]) == ("0.0.0.0", "http")


@pytest.mark.parametrize("condition", ["%{HTTPS} off", "%{REQUEST_SCHEME} =http", "%{SERVER_PORT} !=443",
                                       "expr \"%{HTTPS} != 'on'\""])
def test_its_rules_see_the_visitors_scheme(apache, site, condition):
    write_files(site, {"sub/index.html": "", ".htaccess": f"{REWRITE}RewriteCond {condition}\n"
                       "RewriteRule ^ https://%{HTTP_HOST}%{REQUEST_URI} [R,L]\nRewriteRule ^page index.php"})
    service = apache("[App site]\nConcurrency=1")
    https = {"Host": "example.org", "X-Forwarded-Proto": "https"}
    for _ in range(2):
        seen = service.get("/page", https).json()
        assert (seen["HTTPS"], seen["REQUEST_SCHEME"], seen["SERVER_PORT"]) == ("on", "https", "443")
        assert not [name for name in seen if "LULL_" in name and "HTTP_" in name]
        response = service.get("/page", {"Host": "example.org", "Lull-Scheme": "https"})
        assert (response.status, response.headers["Location"]) == (302, "https://example.org/page")
    assert service.get("/sub", https).headers["Location"] == "https://example.org/sub/"


def test_only_lull_gets_an_answer_at_its_port(apache, folder):
    service = apache()
    assert service.get("/a.txt").status == 200
    port = re.search(r"Listen 127.0.0.1:(\d+)", next(folder.glob("service1/lull-*/*.conf")).read_text())[1]
    for fields in {}, {"Lull-Key": "0", "Lull-Address": "192.0.2.7", "Redirect-Status": "200"}:
        connection = Connection(("127.0.0.1", int(port)))
        assert connection.get("/a.txt", fields).status == 403
        connection.close()


HIDDEN = [".env", ".git/config", "config.php.bak", "config.php~", "old.PHP5", "admin/a.txt",
          "admin/index.php", "dump.sql", "up/run.php", "up/index.php"]
HIDING = "FileAccess=deny / *.sql\nFileAccess=deny /up *.php\n[Route /admin]\nDeny=yes"


def test_lull_still_hides_what_it_hides(apache, site, folder):
    write_files(site, {**dict.fromkeys(HIDDEN, "text"), ".well-known/a": "", "up/a.png": "",
                       ".htaccess": "FallbackResource /index.php"})
    (site / "out").symlink_to(write_files(folder / "outside", {"a.txt": "text"}))
    service = apache(HIDING)
    refused = [*HIDDEN, "up/", "up/run.php/x", "out/a.txt", ".git/missing", "index.php/admin", "%2Eenv"]
    assert statuses(service, [f"/{name}" for name in refused]) == {f"/{name}": 404 for name in refused}
    assert [service.post(f"/{name}", b"a").status for name in refused] == [404] * len(refused)
    assert app_state(service) == "asleep"

    served = ["/.well-known/a", "/up/a.png", "/wiki/.NET", "/index.php/x", "/sitemap.sql"]
    assert statuses(service, served) == dict.fromkeys(served, 200)
    assert "Lull-Path" not in service.get("/a.txt").headers


def test_a_rewrite_leads_to_nothing_that_lull_hides(apache, site):
    write_files(site, {**dict.fromkeys(HIDDEN, "text"), "big.sql": "text" * 2**20,
                       ".htaccess": REWRITE + "RewriteRule ^get/(.*) $1\nOptions +MultiViews"})
    service = apache(HIDING)
    targets = [*(f"/get/{name}" for name in HIDDEN), "/get/big.sql", "/dump"]
    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert service.get("/get/a.txt").text == "text"


def test_php_flags_hold_and_uploads_follow_max_body_size(apache, site):
    script = "<?php echo $_FILES['f']['size'], ' ', ini_get('post_max_size'), ' ', ini_get('precision');"
    write_files(site, {"upload.php": script, ".htaccess": "php_value precision 7"})
    service = apache()
    head = b'--x\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    body = head + bytes(10 << 20) + b"\r\n--x--\r\n"
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert service.post("/upload.php", body, form).text == f"{10 << 20} {64 << 20} 7"
    assert service.post("/upload.php", [body], form).text == f"{10 << 20} {64 << 20} 7"


def test_errors_are_logged(apache, site):
    write_files(site, {"bad/.htaccess": "Nonsense on", "log.php": "<?php error_log('by error_log');"
                       "file_put_contents('php://stderr', \"by stderr\\n\");"})
    service = apache()
    assert statuses(service, ["/log.php", "/bad/"]) == {"/log.php": 200, "/bad/": 500}
    for line in "by error_log", "by stderr", r"bad/\.htaccess: Invalid command 'Nonsense'":
        service.wait_log(line)


def test_a_burst_runs_at_once_and_work_after_the_answer_is_not_killed(apache, site, folder):
    write_files(site, {"wait.php": WAITS})
    (folder / "work").mkdir()
    (folder / "work").chmod(0o777)
    with open(folder / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        service = apache("[App site]\nIdleTimeoutSec=200ms")
        connections = [service.connect() for _ in range(4)]
        for number, connection in enumerate(connections):
            connection.send(encode_request("GET", f"/wait.php?id={number}"))
        assert [connection.read_response().status for connection in connections] == [200] * 4
        service.wait_log("stopping app site: idle")
        assert not list(folder.glob("work/ended-*"))
    wait_for(lambda: len(list(folder.glob("work/ended-*"))) == 4, "the work to end")
    wait_for(lambda: service.processes() == [service.pid], "Apache to go")


def test_a_deploy_brings_its_rules_and_a_broken_one_is_refused(apache, folder):
    write_files(folder / "releases", {
        "1/index.php": "one", "1/private/a": "", "2/index.php": "two", "2/private/a": "",
        "2/private/.htaccess": "Require all denied", "3/index.php": "three", "3/.htaccess": "Nonsense on"})
    (folder / "current").symlink_to("releases/1")
    service = apache(f"[Server]\nReleaseLink={folder}/current", root=folder / "current")
    assert (service.get("/").text, service.get("/private/a").status) == ("one", 200)

    switch_link(folder / "current", "releases/2")
    assert service.reload().returncode == 0
    assert (service.get("/").text, service.get("/private/a").status) == ("two", 403)

    switch_link(folder / "current", "releases/3")
    refusal = service.reload()
    assert refusal.returncode != 0 and "Invalid command 'Nonsense'" in refusal.stderr
    assert service.get("/").text == "two"


def test_a_root_outside_a_release_follows_its_link(apache, folder):
    write_files(folder / "releases", {"1/index.php": "one", "2/index.php": "two"})
    for number in "12":  # OPcache passes over what has only just been written
        os.utime(folder / f"releases/{number}/index.php", (1, 1))
    (folder / "current").symlink_to("releases/1")
    service = apache("[App site]\nConcurrency=1", root=folder / "current")
    assert [service.get("/").text for _ in range(3)] == ["one"] * 3
    switch_link(folder / "current", "releases/2")
    assert [service.get("/").text for _ in range(3)] == ["two"] * 3


def test_each_route_has_its_own_root_and_settings(apache, site, folder):
    odd = write_files(folder / 'it\'s "odd" [1] * %', {"a.txt": "odd", ".htaccess": "Header set Seen yes"})
    write_files(folder / "open", {"a.txt": "open", ".htaccess": "Require all denied"})
    escaped = str(odd).replace('"', '\\"')
    service = apache(f'Fallback=/index.php\n[Route /more]\nRoot="{escaped}"\nApp=site\n'
                     "[Route /more/open]\nRoot=open\nApp=site\nHtaccess=ignore")
    assert (service.get("/more/a.txt").text, service.get("/more/a.txt").headers["Seen"]) == ("odd", "yes")
    assert service.get("/more/open/a.txt").text == "open"
    assert service.get("/a/page").json()["REQUEST_URI"] == "/a/page"


def test_without_scripts_it_has_no_php(apache):
    assert apache("Scripts=").get("/index.php").text == SHOW


MARKS = "<?php touch(__DIR__ . '/ran');"


def test_no_rule_makes_a_script_run_in_a_folder_that_is_excepted(apache, site):
    write_files(site, {"up/a.php": MARKS, "up/a.txt": MARKS, "up/tool/b.php": MARKS,
                       "up/.htaccess": "AddHandler application/x-httpd-php .txt",
                       ".htaccess": REWRITE + "RewriteRule ^get/(.*) up/$1"})
    (site / "up").chmod(0o777)
    service = apache(f"Scripts=*.php !/up\n[Route /tool]\nRoot={site}/up/tool\nApp=site")
    expected = {"/up/a.php": 404, "/get/a.php": 404, "/up/a.txt": 200, "/tool/b.php": 404}
    assert statuses(service, expected) == expected
    assert not (site / "up/ran").exists()
    assert [service.get("/").json()["sapi"] for _ in range(8)] == ["apache2handler"] * 8


def test_no_rule_makes_it_send_a_script_as_a_file(apache, site):
    rules = {"off": "php_flag engine off", "none": "<Files *>\nSetHandler none\n</Files>",
             "fpm": "<Files *.php>\nSetHandler proxy:fcgi://php\n</Files>",
             "cgi": "AddHandler cgi-script .pl",
             "host": "<Files *.php>\nSetHandler application/x-lsphp74\n</Files>"}
    for name, rule in rules.items():
        write_files(site / name, {".htaccess": rule, "index.php": SHOW, "a.pl": "code", "a.txt": "text"})
    service = apache()
    expected = {"/off/": 404, "/off/index.php": 404, "/none/index.php": 404, "/fpm/": 500, "/fpm/no.php": 404,
                "/host/index.php": 500, "/cgi/a.pl": 500, **{f"/{name}/a.txt": 200 for name in rules}}
    assert statuses(service, expected) == expected
    service.wait_log("host/index.php cannot run, as this Apache has no handler application/x-lsphp74")


def test_a_route_without_scripts_runs_none_beside_one_with_them(apache, folder):
    write_files(folder / "up", {"a.php": SHOW, "index.php": SHOW, "a.phtml": SHOW, "a.txt": "text"})
    service = apache("[Route /up]\nRoot=up\nApp=site\nScripts=")
    expected = {"/": 200, "/up/a.txt": 200, "/up/a.php": 404, "/up/": 404, "/up/a.phtml": 404}
    assert statuses(service, expected) == expected


def test_a_route_without_scripts_may_hold_the_root_of_one_with_them(apache, site):
    write_files(site, {"app/index.php": SHOW, "a.txt": SHOW,
                       ".htaccess": "AddHandler application/x-httpd-php .txt"})
    service = apache(f"Scripts=\n[Route /app]\nRoot={site}/app\nApp=site\n"
                     f"[Route /it's$1]\nRoot={site}\nApp=site\nScripts=")
    assert service.get("/app/").json()["sapi"] == "apache2handler"
    for prefix in "", "/it's$1":
        assert (service.get(f"{prefix}/index.php").status, service.get(f"{prefix}/a.txt").text) == (404, SHOW)


def test_further_directives_come_from_the_command(apache):
    service = apache(f"[App site]\nExecStart={require_apache()} -c 'Header set Seen yes'")
    assert service.get("/a.txt").headers["Seen"] == "yes"


@pytest.mark.parametrize("lines, cause", [
    ("Root=.\nExtensions=.html", "Extensions= has no effect where Apache serves"),
    ("", "is Apache, so this route needs Root="),
    ("Root=.\n[App site]\nListen=fds", "Apache can only bind a port"),
])
def test_what_apache_cannot_do_is_a_mistake(folder, lines, cause):
    (folder / "a.conf").write_text(f"[App site]\nExecStart={require_apache()}\n[Route /]\nApp=site\n{lines}")
    result = run_lull("check", "-c", folder / "a.conf")
    assert result.returncode != 0 and cause in result.stderr
