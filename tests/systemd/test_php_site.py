"""A PHP site as it is unpacked, in the real sandbox."""
import re

import pytest

from harness import require, wait_for


def site_findings(site):
    return [finding for finding in site.doctor() if finding["check"] == "site"]


def test_doctor_names_what_can_be_fetched(reserve):
    site = reserve()
    site.write("sapi.php", "<?php echo PHP_SAPI;")
    site.write("data/wiki.sqlite", "rows")
    site.write("data/.htaccess", "Require all denied")
    site.lull("new", "--now", "--php", site.folder)
    assert site.get("/sapi.php").text == "fpm-fcgi"
    assert site.get("/data/wiki.sqlite").status == 404
    assert site.doctor() == []

    site.write("logs/.htaccess", "Deny from all")
    site.write("logs/today", "lines")
    private = ["all.sql.gz", "lib/db.inc", "notes.bak", "store"]
    for name in [*private, "config.php.bak"]:
        site.write(name, "SQLite format 3\0")
    (found,) = site_findings(site)
    assert [line.split(":")[0] for line in found["message"].split("\n")[1:]] == [f"/{n}" for n in private]
    assert site.get("/logs/today").status == 404


SESSION = "<?php session_start(); echo PHP_SAPI, ' ', ++$_SESSION['visits'];"
SOME_FILES = "<Files *.sql>\nRequire all denied\n</Files>\n"


def check(site):
    return site.lull("status", "--check", check=False)


def test_rules_at_the_root_degrade_a_plain_site_until_set_gives_it_apache(reserve):
    site = reserve()
    site.write("index.php", SESSION)
    site.write("all.sql", "rows")
    site.lull("new", "--now", "--php", site.folder)
    assert site.get("/index.php").text == "fpm-fcgi 1" and check(site).returncode == 0

    site.write(".htaccess", SOME_FILES)
    complaint = rf"\.htaccess:2 .*`lull set {site.name} --htaccess apache`"
    assert re.search(complaint, check(site).stderr)
    site.systemctl("stop", site.service)
    assert re.search(complaint, check(site).stderr)

    site.lull("set")
    first = site.get("/index.php")
    cookie = {"Cookie": first.headers["Set-Cookie"].split(";")[0]}
    assert (first.text, site.get("/all.sql").status) == ("apache2handler 1", 403)
    site.lull("reload")
    assert site.get("/index.php", cookie).text == "apache2handler 2"
    assert site.container.run("ss", "-Hltn").stdout == ""
    assert check(site).returncode == 0 and site.doctor() == []
    site.write("my notes.bak", "text")
    (found,) = site_findings(site)
    assert found["message"].split("\n")[1:] == ["/my notes.bak: a backup"]

    site.lull("set", "--htaccess", "ignore")
    assert (site.get("/index.php", cookie).text, site.get("/all.sql").status) == ("fpm-fcgi 3", 200)
    assert check(site).returncode == 0


def give_to_web(site, path, text):
    """Replaces a file in the way of a package."""
    script = 'cat >"$0.new"; mv "$0.new" "$0"; chown root:www-data "$0"; chmod 640 "$0"'
    site.container.run("sh", "-ec", script, path, input=text)


def test_readable_opens_what_is_www_datas_and_nothing_else(reserve, new):
    site, other = reserve(), new()
    folder = f"/etc/{site.name} 100%$x"
    site.container.run("install", "-d", "-g", "www-data", "-m", "750", folder)
    site.container.write(f"{folder}/roots", "secret", 0o640)
    give_to_web(site, f"{site.folder}/outside", "secret")
    site.container.run("ln", "-s", f"{site.folder}/outside", f"{folder}/link")
    give_to_web(site, f"{folder}/key", "one")
    site.write("index.php", f"<?php echo file_get_contents('{folder}/key');")

    def may_read(path):
        return site.container.run("setpriv", f"--reuid=lull-{site.name}", f"--regid=lull-{site.name}",
                                  "--init-groups", "test", "-r", path, check=False).returncode == 0

    site.lull("new", "--now", "--readable", folder, "--readable", other.socket_folder, "--php", site.folder)
    assert site.get("/index.php").text == "one"
    assert [may_read(path) for path in (f"{folder}/roots", f"{folder}/link", other.socket)] == [False] * 3
    assert site.doctor() == []

    site.container.run("mkdir", "-p", f"{folder}/plugins/new")
    for path in f"{folder}/key", f"{folder}/plugins/new/key", f"{folder}/plugins/new/key":
        give_to_web(site, path, "two")
        wait_for(lambda: may_read(path), "the new file to be opened")
    assert site.get("/index.php").text == "two"

    def sleep_and_replace(text):
        site.systemctl("stop", site.service)
        watch = f"{site.name}.readable.service"
        wait_for(lambda: site.show("ActiveState", watch) == "inactive", "the watch to end")
        give_to_web(site, f"{folder}/key", text)

    sleep_and_replace("for a command")
    assert site.lull("exec", "--", "cat", f"{folder}/key").stdout == "for a command"
    sleep_and_replace("three")
    assert site.get("/index.php").text == "three"

    site.lull("set", "--readable", f"{folder}/key", "--unset", f"readable={folder}")
    assert site.get("/index.php").text == "three" and not may_read(folder)
    give_to_web(site, f"{folder}/plugins/new/key", "closed")
    give_to_web(site, f"{folder}/key", "four")
    wait_for(lambda: may_read(f"{folder}/key"), "the new file to be opened")
    assert not may_read(f"{folder}/plugins/new/key")
    site.lull("remove")
    assert not may_read(f"{folder}/key")
    assert site.container.run("stat", "-c", "%a", folder, f"{folder}/key").stdout.split() == ["750", "640"]


@pytest.mark.parametrize("unset", ["readable={folder}/needed", "readable"])
def test_taking_away_a_readable_path_that_the_app_needs_is_undone(reserve, unset):
    site = reserve()
    folder = f"/etc/{site.name}-settings"
    site.container.run("mkdir", folder)
    for name in "needed", "spare":
        give_to_web(site, f"{folder}/{name}", name)
    site.container.path(f"{site.folder}/index.html").unlink()
    site.write("index.php", f"<?php if (!@readfile('{folder}/needed')) http_response_code(500);")
    site.lull("new", "--now", "--readable", f"{folder}/needed", "--readable", f"{folder}/spare",
              "--php", site.folder)
    assert site.lull("set", "--unset", unset.format(folder=folder), check=False).returncode == 1
    assert site.get("/").text == "needed"
    give_to_web(site, f"{folder}/needed", "anew")
    wait_for(lambda: site.get("/").text == "anew", "the new file to be opened")


@pytest.mark.parametrize("include", ["@include", "include"], ids=["silent", "logged"])
def test_a_page_that_lacks_its_settings_is_no_success(reserve, include):
    site = reserve()
    site.write("index.php", f"<?php echo ({include} __DIR__ . '/settings.php') ? 'well' : 'an error page';")
    settings = f"{site.folder}/settings.php"
    give_to_web(site, settings, "<?php return true;")
    site.container.path(f"{site.folder}/index.html").unlink()
    refusal = site.lull("new", "--now", "--php", site.folder, check=False)
    assert refusal.returncode == 1 and f"lull set {site.name} --readable {settings}" in refusal.stderr
    (finding,) = [finding for finding in site.doctor() if finding["level"] == "failure"]
    assert settings in finding["message"]

    site.container.run("sh", "-c", finding["fix"])
    assert site.get("/index.php").text == "well" and site.doctor() == []


def test_a_write_that_fails_names_its_folder(reserve):
    site = reserve()
    site.container.path(f"{site.folder}/index.html").unlink()
    site.write("index.php", "<?php file_put_contents(__DIR__ . '/cache/page', 'text'); echo 'page';")
    site.container.run("mkdir", f"{site.folder}/cache")
    refusal = site.lull("new", "--now", "--php", site.folder, check=False)
    assert refusal.returncode == 1
    assert f"could not write to these folders:\n{site.folder}/cache" in refusal.stderr
    assert [finding["check"] for finding in site.doctor()] == ["refusals"]

    site.lull("set", "--writable", f"{site.folder}/cache")
    assert site.doctor() == []


def test_a_cache_that_a_library_tries_is_only_a_warning(reserve):
    site = reserve()
    site.container.path(f"{site.folder}/index.html").unlink()
    site.write("index.php", "<?php file_put_contents(__DIR__ . '/.cache/a', ''); fopen('/root/.netrc', 'r');")
    site.container.run("mkdir", f"{site.folder}/.cache")
    warnings = site.lull("new", "--now", "--php", site.folder).stderr
    assert f"may not need:\n  {site.folder}/.cache/a\n" in warnings
    # The sandbox's /root is empty under systemd 252, and closed under 257.
    assert (".netrc" in warnings) == (".netrc): Failed to open stream: Permission denied" in site.log)
    assert [finding["level"] for finding in site.doctor()] == ["warning"]


def test_a_database_that_cannot_be_written_to_names_its_folder(reserve):
    site = reserve()
    site.write("data.db", "SQLite format 3\0")
    app = ["--", "python3", "-IS", "/project/tests/systemd/mirror.py", "data.db"]
    refusal = site.lull("new", "--now", *app, cwd=site.folder, check=False)
    assert refusal.returncode == 1 and f"--writable {site.folder}" in refusal.stderr
    site.container.run("chmod", "a-w", f"{site.folder}/data.db")
    assert site.doctor() == []


def test_cgi(reserve):
    site = reserve()
    site.write("show $x.cgi", '#!/bin/sh\nprintf "Content-Type: text/plain\\n\\n$GREETING $PWD"', 0o755)
    assert "--cgi" in site.lull("new", "--now", "--", f"{site.folder}/show $x.cgi", check=False).stderr
    site.lull("new", "--now", "--always-on", "--cgi", f"{site.folder}/show $x.cgi", cwd="/tmp")
    site.lull("set", "--env", "GREETING=hello")
    assert site.get("/a").text == f"hello {site.folder}"
    assert site.doctor() == []


DENIED = "Require all denied"
FOLDER_GUARDS = f"""
<Location '/app/admin/'>\nRequire valid-user\n</Location>
<Directory {{root}}/lib>\nRequire all \\\ndenied\n</Directory>
<Directory {{root}}/later/>\n{DENIED}\n</Directory>
<Directory {{root}}/up>\n<IfModule mod_php7.c>\nphp_admin_flag engine off\n</IfModule>\n</Directory>
"""
PASSWORD = "AuthType Basic\nAuthName site\nAuthUserFile /dev/null\nRequire valid-user"


def write_package(site, guards, place="/etc/{}/apache.conf", folder=""):
    root = f"/var/lib/{site.name}{folder}"
    for name in "index.php", "up/a.php", "admin/index.php":
        site.container.write(f"{root}/{name}", "<?php echo PHP_SAPI;")
    for name in "lib/a.txt", "up/a.png", "form/a.txt", "index.php.bak":
        site.container.write(f"{root}/{name}", "text")
    config = f"{guards.format(root=root)}\nAlias /app/ {root}/\n"
    site.container.write(place.format(site.name), config)
    return root


@pytest.mark.parametrize("more, sapi, status", [
    ("", "fpm-fcgi", 200),
    (f"<Directory {{root}}>\n<Files *.txt>\n{DENIED}\n</Files>\n</Directory>", "apache2handler", 403),
    ("<Directory {root}/form>\nDeny from 0.0.0.0\n</Directory>", "apache2handler", 403),
], ids=["folders", "files", "visitors"])
def test_what_a_package_denies_is_denied(reserve, more, sapi, status):
    site = reserve()
    root = write_package(site, FOLDER_GUARDS + more)
    site.lull("new", "--now", "--php", root)
    site.container.write(f"{root}/later/a.png", "text")
    assert site.get("/").text == sapi
    refused = ["/lib/a.txt", "/admin/", "/later/a.png", "/up/a.php"]
    expected = {**dict.fromkeys(refused, 404), "/up/a.png": 200, "/form/a.txt": status}
    assert {target: site.get(target).status for target in expected} == expected
    assert "text" != site.get("/app/index.php.bak").text


@pytest.mark.parametrize("guard", ["Require local", "Order allow,deny\nAllow from 127.0.0.1 ::1"])
def test_a_package_for_localhost_stays_so_until_it_is_published(reserve, guard):
    site = reserve()
    root = write_package(site, f"<Directory {{root}}>\n{guard}\n</Directory>")
    assert "only some addresses" in site.lull("new", "--now", "--php", root).stderr

    def status(visitor, target):
        return site.container.curl(f"http://localhost{target}", "--header", f"X-Forwarded-For: {visitor}",
                                   socket=f"/run/{site.name}/{site.name}.sock", user="www-data")[0]

    for target in "/", "/up/a.png":
        assert (status("127.0.0.1", target), status("192.0.2.7", target)) == (200, 403)
    write_package(site, "<Directory {root}>\nRequire all granted\n</Directory>")
    site.lull("reload")
    assert status("192.0.2.7", "/") == 200


def test_a_package_without_its_data_is_no_success(reserve):
    site = reserve()
    root = write_package(site, "", folder="/www")
    data, spool = (f"/var/lib/{site.name}/{name}" for name in ("data", "spool"))
    site.container.run("install", "-d", "-o", "www-data", "-m", "700", data, f"{data}/pages", spool)
    refusal = site.lull("new", "--now", "--php", root, check=False)
    assert refusal.returncode == 1 and f"keeps its data:\n{data}\n" in refusal.stderr

    def findings():
        return {found["level"]: found["message"].split("\n")[1:] for found in site.doctor()
                if found["check"] == "refusals"}

    assert findings() == {"failure": [data], "warning": [spool]}
    site.container.run("chown", "-R", f"lull-{site.name}:", data)
    assert findings()["failure"] == [data]
    site.lull("set", "--writable", data)
    assert findings() == {"warning": [spool]}


def test_no_guard_of_a_package_is_passed_over(reserve):
    site = reserve()

    def new(guard):
        root = write_package(site, guard, "/etc/apache2/conf-available/{}-web.conf")
        result = site.lull("new", "--root", site.folder, "--proxy-group", "www-data", "--php", root)
        text = site.container.path(site.folder + site.config).read_text()
        site.container.run("rm", "-r", f"{site.folder}/etc")
        return "Include /etc/apache2" in text, "only some addresses" in result.stderr

    for lines in (PASSWORD, DENIED, "<Files a>\nOrder allow,deny\n</Files>", "RewriteRule ^lib - [L,G]",
                  "RewriteRule ^lib - [redirect=403]"):
        assert new(f"<Directory {{root}}>\n{lines}\n</Directory>") == (True, False), lines
    assert new("<Directory {root}/up>\nRewriteRule . /login.php\n</Directory>") == (True, False)
    assert new("<Directory {root}>\nRequire local\n</Directory>") == (True, True)
    assert new(f"<Directory /var/lib>\n{DENIED}\n</Directory>\n"
               "<Directory {root}>\nOrder allow,deny\nAllow from all\n</Directory>") == (False, False)


def test_a_package_whose_guards_would_be_lost_is_refused(reserve):
    site = reserve()
    for guard in (f"<LocationMatch ^/app/(a|b)>\n{DENIED}\n</LocationMatch>", "RedirectMatch 404 ^/app/lib",
                  f"<Location /app>\n<Limit POST>\n{DENIED}\n</Limit>\n</Location>",
                  f"<Location /app>\n{PASSWORD}\n</Location>",
                  f"<VirtualHost *:80>\n<Files a>\n{DENIED}\n</Files>\n</VirtualHost>",
                  "RewriteCond %{{REQUEST_URI}} ^/app/lib\nRewriteRule . - [f]"):
        refusal = site.lull("new", "--php", write_package(site, guard), check=False)
        assert refusal.returncode == 1 and "below its Alias" in refusal.stderr, guard

    root = write_package(site, f"<Directory {{root}}>\n<Files a>\n{DENIED}\n</Files>\n</Directory>")
    site.container.run("ln", "-s", root, f"{site.folder}/link")
    assert "through the link" in site.lull("new", "--php", f"{site.folder}/link", check=False).stderr
    assert "no effect" in site.lull("new", "--htaccess", "ignore", "--php", f"{site.folder}/link").stderr


def test_a_packaged_cgi_program_gets_only_the_files_that_are_public(reserve):
    site = reserve()
    program = f"/var/lib/{site.name}/cgi/show.cgi"
    site.container.write(program, '#!/bin/sh\nprintf "Status: 410\\n\\n"', 0o755)
    for guard in (f"<Directory /var/lib/{site.name}/cgi>\n{PASSWORD}\n</Directory>",
                  f"<Directory /var/lib/{site.name}/cgi>\n{DENIED}\n</Directory>",
                  f"<Directory /var/lib/{site.name}/cgi>\nRequire local\n</Directory>",
                  f"<Files a.txt>\n{DENIED}\n</Files>"):
        write_package(site, guard, folder="/www")
        assert "only Apache can follow" in site.lull("new", "--cgi", program, check=False).stderr
    shared = f"/usr/lib/cgi-bin/{site.name}.cgi"
    site.container.run("mount", "-t", "tmpfs", "none", "/usr/lib/cgi-bin")
    site.container.write(shared, "#!/bin/sh", 0o755)
    refusal = site.lull("new", "--cgi", shared, check=False)
    site.container.run("umount", "/usr/lib/cgi-bin")
    assert "only Apache can follow" in refusal.stderr

    write_package(site, f"<Directory {{root}}/lib>\n{DENIED}\n</Directory>\n"
                        "Alias /own {root}/lib\nScriptAlias /bin {root}/form", folder="/www")
    site.lull("new", "--now", "--cgi", program)
    expected = {"/app/up/a.png": 200, "/app/lib/a.txt": 404, "/own/a.txt": 410, "/bin/a.txt": 410}
    assert {target: site.get(target).status for target in expected} == expected


def test_gitweb_gets_its_styles_and_keeps_its_source(reserve):
    site = reserve()
    site.lull("new", "--cgi", require("/usr/share/gitweb/gitweb.cgi"))
    site.systemctl("start", f"{site.name}.socket")
    assert "div.page_header" in site.get("/static/gitweb.css").text
    assert "#!/usr/bin/perl" not in site.get("/gitweb.cgi").text
