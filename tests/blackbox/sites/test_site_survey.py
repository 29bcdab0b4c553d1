"""What --php and --static make of a site's folder: its .htaccess files, its links and its pages."""
import re

import pytest

from harness import require, run_lull
from harness.sites import statuses, write_files

DENIED = "Require all denied\n"
REWRITE = "RewriteEngine on\n"

@pytest.fixture
def site(folder):
    require("php-cgi")
    return write_files(folder / "app/public", {"index.php": "front"})


def test_php_that_would_not_run_is_not_shown(runner, site):
    expected = {"/up/a.php": 404, "/up/a.png": 200, "/up/on/a.php": 200, "/view.phtml": 404, "/old.PHP5": 404}
    write_files(site, {"up/.htaccess": "php_flag engine off", "up/on/.htaccess": "php_flag engine on",
                       **{path[1:]: "text" for path in expected}})
    assert statuses(runner("--php", site), expected) == expected


def test_a_refusal_holds_for_the_apps_pages_unless_it_is_about_files(runner, site):
    write_files(site, {"a.xml": "", "logs/a": "", ".htaccess": REWRITE + """
        RewriteRule ^admin - [F]
        RewriteRule ([^/]+)/(.*)[.]rss$ - [F]
        RewriteRule ^api/ index.php [L]
        RewriteCond %{REQUEST_FILENAME} -f
        RewriteRule xml$ - [F]
        RewriteCond %{REQUEST_FILENAME} !-f
        RewriteRule .* index.php [L]
        RewriteRule ^logs/ - [F]"""})
    long = "/a" + "/a" * 1500
    expected = {"/admin/users": 404, "/api/users": 200, "/a.xml": 404, "/sitemap.xml": 200, "/logs/a": 404,
                "/logs/today": 200, long: 200, f"{long}.rss": 404}
    assert statuses(runner("--php", site), expected) == expected


def test_what_is_not_understood_is_named(runner, site):
    unknown = ["RewriteRule (?<=a)b - [F]", "RewriteRule (.*) public/$1 [L]", "Require ip 192.0.2.1",
               r'<FilesMatch "(?=index)">']
    write_files(site, {"a/.htaccess": "\n".join([*unknown, "</FilesMatch>", "AddType a/b .c"])})
    server = runner("--php", site)
    server.wait_log("AddType")
    guards, others = server.log.split("have no effect")
    for number, line in enumerate(unknown, 1):
        assert f"{site}/a/.htaccess:{number}: {line}" in guards
    assert ".htaccess:6: AddType" in others


def test_links_into_the_project_and_to_packaged_files_work(runner, site, folder):
    write_files(folder, {"app/artisan": "", "app/storage/app/public/a.txt": "upload", "other/a.txt": ""})
    links = {"storage": "../storage/app/public", "shared": "/usr/share/doc", "other": folder / "other"}
    for name, target in links.items():
        (site / name).symlink_to(target)
    (site / "index.php").unlink()
    server = runner("--php", site)
    expected = {"/storage/a.txt": 200, "/shared": 404, "/other/a.txt": 404}
    assert statuses(server, expected) == expected
    server.wait_log("public/other.*LinksInto=")
    assert "public/shared" not in server.log


def test_a_folder_of_sites_is_no_project(runner, folder):
    write_files(folder, {"www/html/index.html": "", "www/other/a.txt": ""})
    (folder / "www/html/other").symlink_to("../other")
    assert runner("--static", folder / "www/html").get("/other/a.txt").status == 404


class Service:
    def __init__(self, folder):
        self.root = folder / "root"
        self.root.mkdir()
        self.config = self.root / "etc/lull/wiki.conf"

    def lull(self, verb, *flags):
        result = run_lull(verb, "wiki", "--root", self.root, "--proxy-group", "web", *flags)
        assert result.returncode == 0, result.stderr
        assert run_lull("check", "-c", self.config).returncode == 0

    def rules(self):
        return [line for line in self.config.read_text().splitlines() if line.startswith("FileAccess=")]


def test_set_renews_the_sites_rules_and_keeps_the_users(folder, site):
    write_files(site, {"a/.htaccess": DENIED, "c/.htaccess": DENIED})
    service = Service(folder)
    service.lull("new", "--php", site)
    assert service.rules() == ["FileAccess=deny /a", "FileAccess=deny /c"]

    service.config.write_text(service.config.read_text() + "FileAccess=allow /b *.png\n")
    (site / "c").rename(site / "b")
    service.lull("set")
    assert service.rules() == ["FileAccess=deny /a", "FileAccess=deny /b", "FileAccess=allow /b *.png"]
    assert "c/.htaccess" not in service.config.read_text()

    service.config.write_text(service.config.read_text().replace("FileAccess=allow /b *.png\n", ""))
    service.lull("set", "--chdir", "/usr", "--", "sh")
    assert service.rules() == []


def test_set_follows_the_order_of_the_sites_rules(folder, site):
    blocks = [f"<Files *.txt>\n{DENIED}</Files>\n", "<Files a.*>\nRequire all granted\n</Files>\n"]
    write_files(site, {".htaccess": DENIED + "".join(blocks)})
    service = Service(folder)
    service.lull("new", "--php", site)
    service.config.write_text(service.config.read_text() + "FileAccess=deny /mine\n")
    write_files(site, {".htaccess": DENIED + "".join(reversed(blocks))})
    service.lull("set")
    expected = "deny /", "allow / a.*", "deny / *.txt", "deny /mine"
    assert service.rules() == [f"FileAccess={rule}" for rule in expected]


def test_set_keeps_the_users_lines_and_comments_among_the_sites(folder, site):
    write_files(site, {"a/.htaccess": DENIED, "b/.htaccess": DENIED})
    service = Service(folder)
    service.lull("new", "--php", site)
    service.config.write_text(service.config.read_text().replace(
        "FileAccess=deny /b", "#FileAccess=deny /b\nFileAccess=deny /mine").replace(
        "# Found in the site: a/", "# My note.\n# Found in the site: a/"))
    (site / "a/.htaccess").unlink()
    service.lull("set")
    assert service.rules() == ["FileAccess=deny /b", "FileAccess=deny /mine"]
    assert "# My note." in service.config.read_text() and "a/.htaccess" not in service.config.read_text()


def test_set_gives_other_routes_their_rules(folder, site, serve):
    expected = {"/up/shut/a": 404, "/up/old/a": 404, "/up/shut/a.png": 200, "/up/a": 200}
    write_files(folder, {"up/shut/.htaccess": DENIED, "up/.htaccess": "RedirectMatch 403 ^/up/old/",
                         **{path[1:]: "text" for path in expected}})
    service = Service(folder)
    service.lull("new", "--php", site)
    service.config.write_text(f"{service.config.read_text()}[Route /up]\nRoot={folder}/up\n"
                              "FileAccess=allow /shut *.png\n")
    service.lull("set")
    config = service.config.read_text()
    assert statuses(serve(config), expected) == expected
    service.lull("set")
    assert service.config.read_text() == config


def test_set_gives_an_older_service_the_rules_and_leaves_it_php_cgi(folder, site):
    service = Service(folder)
    service.lull("new", "--php", site)
    older = f"ExecStart={require('php-cgi')} -d session.save_path=/var/lib/lull/wiki"
    service.config.write_text(re.sub("ExecStart=.*", older, service.config.read_text()))

    write_files(site, {"data/.htaccess": DENIED})
    service.lull("set", "--idle", "1min")
    assert service.rules() == ["FileAccess=deny /data"]
    assert older + "\n" in service.config.read_text()


def test_new_static_has_clean_addresses_and_the_sites_404_page(folder, serve):
    site = write_files(folder / "out", {"about.html": "about", "404.html": "lost"})
    service = Service(folder)
    service.lull("new", "--static", site)
    server = serve(service.config.read_text())
    assert server.get("/about").text == "about"
    assert (server.get("/gone").status, server.get("/gone").text) == (404, "lost")
