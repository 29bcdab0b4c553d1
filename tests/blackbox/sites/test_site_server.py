"""Who serves --php, --static and --cgi, on a host with Apache and on one without."""
import os
from pathlib import Path

import pytest

from harness import require, run_lull
from harness.sites import StockApache, require_apache, statuses, write_files

SAPI = "<?php echo PHP_SAPI;"
NAME = "<?php echo 'ran ', $_SERVER['SCRIPT_NAME'];"
DENIED = "Require all denied\n"
REWRITE = "RewriteEngine on\n"
PASSWORD = "AuthType Basic\nAuthName site\nAuthUserFile /dev/null\n"
LARAVEL = r"""
    <IfModule mod_rewrite.c>
        <IfModule mod_negotiation.c>
            Options -MultiViews -Indexes
        </IfModule>
        RewriteEngine On
        RewriteCond %{HTTP:Authorization} .
        RewriteRule .* - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]
        RewriteCond %{REQUEST_FILENAME} !-d
        RewriteCond %{REQUEST_URI} (.+)/$
        RewriteRule ^ %1 [L,R=301]
        RewriteCond %{REQUEST_FILENAME} !-d
        RewriteCond %{REQUEST_FILENAME} !-f
        RewriteRule ^ index.php [L]
    </IfModule>"""
STRANGER = {"X-Forwarded-For": "198.51.100.9"}


@pytest.fixture
def site(folder):
    require_apache()
    return write_files(folder / "site", {"index.php": SAPI, "up/index.php": NAME, "up/a.txt": "upload"})


@pytest.fixture
def no_apache(folder):
    """The variables of a host on which PHP is all that can be found."""
    (folder / "programs").mkdir()
    (folder / "programs/php-cgi").symlink_to(require("php-cgi"))
    return {"PATH": folder / "programs"}


@pytest.mark.parametrize("files, flags, by_apache", [
    ({}, [], False),
    ({".htaccess": LARAVEL, "data/.htaccess": DENIED}, [], False),
    ({"up/.htaccess": "php_value precision 5"}, [], True),
    ({".htaccess": LARAVEL}, ["--htaccess", "apache"], True),
    ({".htaccess": "php_value precision 5"}, ["--htaccess", "ignore"], False),
], ids=["none", "plain", "rules", "forced", "ignored"])
def test_only_a_site_with_rules_gets_apache(runner, site, files, flags, by_apache):
    server = runner("--php", write_files(site, files), *flags)
    assert server.get("/").text in (["apache2handler"] if by_apache else ["fpm-fcgi", "cgi-fcgi"])


GUARDS = {
    "one script": (".htaccess",
                   REWRITE + "RewriteRule ^index\\.php$ - [L]\nRewriteRule \\.php$ index.php [L]",
                   "GET", "/up/index.php"),
    "if": ("up/.htaccess", PASSWORD + "<If \"%{REQUEST_URI} =~ /txt/\">\nRequire valid-user\n</If>",
           "GET", "/up/a.txt"),
    "limit": ("up/.htaccess", PASSWORD + "<LimitExcept GET>\nRequire valid-user\n</LimitExcept>",
              "POST", "/up/index.php"),
    "address": ("up/.htaccess", REWRITE + "RewriteCond %{REMOTE_ADDR} !=192.0.2.7\nRewriteRule . - [F]",
                "GET", "/up/a.txt"),
    "handler": ("up/.htaccess", "<Files *>\nSetHandler none\n</Files>", "GET", "/up/index.php"),
    "login": ("up/.htaccess", REWRITE + "RewriteRule \\.txt$ /index.php [L]", "GET", "/up/a.txt"),
}


@pytest.mark.parametrize("place, rules, method, target", GUARDS.values(), ids=GUARDS)
def test_a_guard_holds_as_under_apache(runner, site, folder, cleanup, place, rules, method, target):
    stock = cleanup.enter_context(StockApache(folder / "stock", write_files(site, {place: rules})))
    expected, got = (server.request(method, target, STRANGER) for server in (stock, runner("--php", site)))
    if expected.text.startswith("<?php"):  # lull hides a script that does not run
        expected = stock.get("/missing")
    assert (got.status, got.text) == (expected.status, expected.text)
    assert got.text not in ("ran /up/index.php", "upload")


def test_a_static_site_has_its_passwords(runner, site):
    write_files(site, {"up/.htaccess": PASSWORD + "Require valid-user", "index.html": "front"})
    assert statuses(runner("--static", site), ["/", "/up/a.txt"]) == {"/": 200, "/up/a.txt": 401}


@pytest.mark.parametrize("kind, package", [("--php", "libapache2-mod-php"), ("--static", "apache2-bin")])
def test_without_apache_such_folders_are_closed_and_named(runner, site, no_apache, kind, package):
    write_files(site, {"up/.htaccess": PASSWORD + "Require valid-user", "index.html": "front"})
    server = runner(kind, site, env=no_apache)
    assert f"{site}/up/.htaccess:1" in server.log and package in server.log
    assert statuses(server, ["/", "/up/a.txt"]) == {"/": 200, "/up/a.txt": 404}


def test_without_apache_rules_at_the_root_are_refused_with_both_cures(runner, site, no_apache):
    write_files(site, {".htaccess": f"<Files *.sql>\n{DENIED}</Files>"})
    for flags in [], ["--htaccess", "apache"]:
        refusal = run_lull("run", "--listen", site / "sock", "--php", site, *flags, env=no_apache)
        assert refusal.returncode == 1 and "libapache2-mod-php" in refusal.stderr
        assert flags or (f"{site}/.htaccess:2" in refusal.stderr and "--htaccess ignore" in refusal.stderr)
    assert runner("--php", site, "--htaccess", "ignore", env=no_apache).get("/up/a.txt").status == 200


def test_neither_the_text_nor_the_patterns_of_such_a_file_are_used(runner, site, folder, no_apache):
    write_files(folder, {"secret": "hunter2\n"})
    (site / "up/.htaccess").symlink_to(folder / "secret")
    pattern = "((a{1,200}){1,200}){1,200}"
    write_files(site, {"slow/.htaccess": f"<FilesMatch {pattern}>\n{DENIED}</FilesMatch>"})
    server = runner("--php", site, env=no_apache)
    assert statuses(server, ["/up/a.txt", "/slow/a"]) == {"/up/a.txt": 404, "/slow/a": 404}
    assert "up/.htaccess:1" in server.log and "hunter2" not in server.log
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 100 * 1024


def test_links_into_what_releases_share_work(runner, folder):
    write_files(folder, {"releases/1/public/index.php": "front", "shared/storage/app/public/a.txt": "upload"})
    (folder / "releases/1/storage").symlink_to("../../shared/storage")
    (folder / "releases/1/public/storage").symlink_to("../storage/app/public")
    (folder / "current").symlink_to("releases/1")
    require("php-cgi")
    assert runner("--php", folder / "current/public").get("/storage/a.txt").text == "upload"


def test_cgi_runs_one_program(runner, folder):
    write_files(folder, {"show": '#!/bin/sh\nprintf "Content-Type: text/plain\\n\\n$PATH_INFO in $PWD"'})
    assert runner("--cgi", "./show").get("/a/b").text == f"/a/b in {folder}"


def test_a_packaged_cgi_program_gets_its_styles(runner):
    if not os.path.exists("/usr/lib/cgit/cgit.cgi"):
        pytest.skip("cgit is not installed")
    server = runner("--cgi", "/usr/lib/cgit/cgit.cgi")
    assert server.get("/cgit-css/cgit.css").body == Path("/usr/share/cgit/cgit.css").read_bytes()


@pytest.mark.parametrize("words, cause", [
    (["--", "/usr/lib/cgit/cgit.cgi"], "give --cgi"),
    (["--htaccess", "apache", "--cgi", "true"], "only with --php and --static"),
    (["--htaccess", "deny", "--static", "."], "apache or ignore"),
    (["--cgi", "true", "--static", "."], "only one"),
])
def test_wrong_usage_names_the_flag(folder, words, cause):
    result = run_lull("run", "--listen", folder / "sock", *words)
    assert result.returncode == 2 and cause in result.stderr
