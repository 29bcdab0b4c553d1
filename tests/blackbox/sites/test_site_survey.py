"""What --php and --static make of a site's folder: its .htaccess files, its links and its pages."""
import pytest

from harness import require, run_lull
from harness.image import CONFIG, Image
from harness.sites import require_apache, statuses, write_files


@pytest.fixture
def site(folder):
    require("php-cgi")
    return write_files(folder / "app/public", {"index.php": "front"})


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
        return result.stdout


def test_new_static_has_clean_addresses_and_the_sites_404_page(folder, serve):
    site = write_files(folder / "out", {"about.html": "about", "404.html": "lost"})
    service = Service(folder)
    service.lull("new", "--static", site)
    server = serve(service.config.read_text())
    assert server.get("/about").text == "about"
    assert (server.get("/gone").status, server.get("/gone").text) == (404, "lost")


def test_htaccess_ignore_by_hand_is_the_flag(folder, site):
    service = Service(folder)
    service.lull("new", "--php", site)
    write_files(site, {".htaccess": "php_value precision 5"})
    service.config.write_text(service.config.read_text() + "Htaccess=ignore\n")
    assert "--htaccess ignore" in service.lull("set")
    assert "apache2" not in service.config.read_text()

    require_apache()
    service.lull("set", "--unset", "htaccess")
    assert "apache2" in service.config.read_text() and "Htaccess" not in service.config.read_text()


@pytest.mark.parametrize("kind", ["--php", "--static"])
def test_a_site_moves_to_apache_and_back_without_a_trace(folder, site, kind):
    require_apache()
    service = Service(folder)
    service.lull("new", kind, site)
    plain = service.config.read_text()
    assert "--htaccess apache" in service.lull("set", "--htaccess", "apache")
    service.lull("set", "--idle", "5min")
    assert "apache2" in service.config.read_text()
    service.lull("set", "--unset", "htaccess")
    assert service.config.read_text() == plain


def test_under_selinux_a_site_that_needs_apache_is_refused_with_the_reason(folder, site):
    service = Service(folder)
    write_files(service.root, {"etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=default\n"})
    write_files(site, {".htaccess": "php_value precision 5"})
    result = run_lull("new", "wiki", "--root", service.root, "--proxy-group", "web", "--php", site)
    assert result.returncode == 1 and "Under SELinux a service may not run Apache" in result.stderr


@pytest.mark.parametrize("rules, status", [("Require all denied", 404), ("Require local", 403)])
def test_translated_lines_serve_on_until_set_replaces_them(folder, site, serve, rules, status):
    require_apache()
    write_files(site, {"private/.htaccess": rules, "private/a.txt": "text", "mine/a.txt": "text"})
    image = Image(folder / "root")
    image.unpack("2/php", site=site)
    image.write(CONFIG, image.files()[CONFIG] + "FileAccess=deny /mine\n")

    def observe():
        service = serve(image.files()[CONFIG])
        check = run_lull("status", "--check", "--control", service.control)
        return check.returncode, *statuses(service, ["/", "/private/a.txt", "/mine/a.txt"]).values()

    assert observe() == (1, 200, 404, 404)
    image.lull("set")
    assert "private" not in image.files()[CONFIG]
    assert observe() == (0, 200, status, 404)
