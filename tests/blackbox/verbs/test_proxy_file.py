"""What becomes of a --proxy-file, below --root. tests/systemd/test_proxy_file.py has the real programs."""
import os
from pathlib import Path

import pytest

from harness import run_lull

FORMAT_2 = Path(__file__).parent / "format-2-proxies"
LONG = "long" * 12 + ".example"
PROXIES = ["nginx", "apache", "caddy"]


class Site:
    def __init__(self, root):
        self.root, self.file = root, root / "site.conf"

    def lull(self, verb, *flags, status=0):
        result = run_lull(verb, "shop", "--root", self.root, *flags)
        assert result.returncode == status, result.stderr
        return result

    def new(self, *flags, **options):
        return self.lull("new", "--proxy-group", "web", "--proxy-file", "/site.conf", *flags,
                         "--static", self.root, **options)

    def rename(self, *domains, **options):
        return self.lull("set", *(f"--domain={domain}" for domain in domains), **options)

    @property
    def text(self):
        return self.file.read_bytes().decode()

    def write(self, text):
        self.file.write_bytes(text.encode())

    def edit(self, old, new):
        assert old in self.text
        self.write(self.text.replace(old, new))

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def whole(self):
        """The text with the lines of each part in place of its include."""
        lines = []
        for line in self.text.splitlines(keepends=True):
            if "/etc/lull/" in line:
                lines += (self.root / line.split()[1].strip("/;")).read_text().splitlines(keepends=True)[1:]
            else:
                lines.append(line)
        return "".join(lines)


@pytest.fixture
def site(folder):
    return Site(folder)


@pytest.mark.parametrize("proxy", PROXIES)
def test_the_file_and_its_parts_are_what_lull_proxy_prints(site, proxy):
    assert "shop/shop.sock" not in site.new("--proxy", proxy).stdout
    site.rename("a.example", "*.b.example", LONG)
    assert "shop/shop.sock" not in site.text and "shop.localhost" not in site.text
    assert site.lull("proxy").stdout.endswith("\n\n" + site.whole())
    assert "reload" not in site.lull("set", "--idle", "1h").stdout


@pytest.mark.parametrize("proxy", PROXIES)
def test_a_file_of_format_2_keeps_its_edits_and_gets_the_parts(site, proxy):
    site.new("--proxy", proxy, "--domain", "a.example")
    for part in site.root.glob(f"etc/lull/shop.{proxy}*"):
        part.unlink()
    released = f"# mine\n{(FORMAT_2 / proxy).read_text()}# mine too\n"
    site.write(released)
    assert f"reload {proxy}" in site.rename("b.example").stdout
    assert "shop/shop.sock" not in site.text

    def without_remark(text):
        return [line for line in text.splitlines() if "# Health" not in line]

    assert without_remark(site.whole()) == without_remark(released.replace("a.example", "b.example"))


@pytest.mark.parametrize("proxy", PROXIES)
@pytest.mark.parametrize("save", [
    lambda text: text.replace("X-Real-IP", "X-Mine"),
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
], ids=["edited", "crlf"])
def test_lines_of_lulls_that_were_edited_stay_in_the_file(site, proxy, save):
    site.new("--proxy", proxy, "--domain", "a.example")
    saved = save((FORMAT_2 / proxy).read_text())
    site.write(saved)
    site.rename("b.example")
    start = saved.index("a.example")
    assert site.text.endswith(saved[start:].replace("a.example", "b.example"))


@pytest.mark.parametrize("proxy, names, edited, wanted", [
    ("nginx", "server_name a.example;", "server_name A.Example mine.example;  # {a.example",
     "server_name mine.example b.example c.example;  # {a.example"),
    ("nginx", "server_name a.example;", 'server_name "a.example";server_name\n  ~^m\\d+;',
     "server_name ~^m\\d+ b.example c.example;"),
    ("apache", "ServerName a.example", "servername a.example\n    ServerAlias mine.example",
     "ServerName mine.example\n    ServerAlias b.example\n    ServerAlias c.example"),
    ("caddy", "a.example {", "http://a.example:8080,\nmine.example {",
     "mine.example, http://b.example:8080, http://c.example:8080 {"),
])
def test_only_lulls_own_names_change(site, proxy, names, edited, wanted):
    site.new("--proxy", proxy, "--domain", "a.example")
    first = site.text
    site.edit(names, edited)
    site.rename("b.example", "c.example")
    assert site.text == first.replace(names, wanted)


@pytest.mark.parametrize("proxy", PROXIES)
def test_names_come_and_go_in_an_edited_file(site, proxy):
    site.new("--proxy", proxy)
    site.write(first := site.text + "# mine\n")
    for domains in ["a.example"], [LONG, "*.b.example"], ["c.example"]:
        site.rename(*domains)
        assert site.lull("proxy").stdout.endswith("\n\n" + site.whole().removesuffix("# mine\n"))
    site.lull("set", "--unset", "domain")
    assert site.text == first


def test_a_name_that_was_changed_by_hand_stays_until_a_domain_is_given(site):
    site.new("--domain", "a.example")
    site.edit("a.example", "mine.example")
    site.lull("set", "--idle", "1h")
    assert "server_name mine.example;" in site.text
    site.rename("a.example")
    assert "server_name mine.example a.example;" in site.text


@pytest.mark.parametrize("upstream", ["lull-shop2", "lull-shop"])
def test_other_sites_in_the_file_stay(site, upstream):
    site.new("--domain", "a.example")
    other = "server { server_name other.example; location /api { proxy_pass http://%s; } }\n" % upstream
    site.write(other + site.text + other)
    first = site.text
    site.rename("b.example")
    assert site.text == first.replace("a.example", "b.example")


def test_of_two_sites_of_the_service_one_gets_a_new_name(site):
    site.new("--proxy", "caddy", "--domain", "a.example", "--domain", "b.example")
    one = site.text.replace("a.example, b.example", "a.example")
    site.write(first := one + one.replace("a.example", "b.example"))
    assert "left without a name" in site.rename("a.example", status=1).stderr
    site.rename("a.example", "b.example", "c.example")
    assert site.text == first.replace("a.example", "a.example, c.example")


@pytest.mark.parametrize("text", [
    "(shop) {\n\timport /etc/lull/shop.caddy\n}\na.example {\n\timport shop\n}\n",
    "a.example\nreverse_proxy unix//run/shop/shop.sock {\n\theader_up -Forwarded\n}\n",
], ids=["snippet", "no braces"])
def test_only_a_block_with_an_address_is_a_site_of_caddys(site, text):
    site.new("--proxy", "caddy", "--domain", "a.example")
    site.write(text)
    assert "no site of the service" in site.rename("b.example", status=1).stderr


def test_certbots_copy_of_an_apache_site_follows_too(site):
    site.new("--proxy", "apache", "--domain", "a.example")
    copy = site.root / "site-le-ssl.conf"
    secure = site.text.replace("*:80>", "*:443>\n    SSLCertificateFile /x")
    copy.write_text(first := f"<IfModule mod_ssl.c>\n{secure}</IfModule>\n")
    assert "certbot --apache" in site.rename("b.example").stderr
    assert copy.read_text() == first.replace("a.example", "b.example")


@pytest.mark.parametrize("old, new, flags, complaint", [
    ("include /etc/lull/shop.nginx;", "root /srv;", [], "has no site of the service"),
    ("server_name a.example;", "include names;", [], "no names of its own"),
    ("server_name a.example;", "server_name a.example # ours\n mine;", [], "a comment stands among"),
    ("server {", "server { server_name b.example; }\nserver {", [], "another site"),
    ("64m", "1g", ["--proxy", "caddy"], "another --proxy-file"),
])
def test_a_domain_that_cannot_take_effect_changes_nothing(site, old, new, flags, complaint):
    site.new("--domain", "a.example")
    site.edit(old, new)
    before = site.files()
    assert complaint in site.lull("set", "--domain", "b.example", *flags, status=1).stderr
    assert site.files() == before
    site.lull("set", "--domain", "b.example", "--unset", "proxy-file")


def test_a_file_of_someone_elses_is_left_alone(site):
    site.write("other.example {\n}\n")
    created = site.new("--proxy", "caddy", "--domain", "a.example")
    assert "stays as it is" in created.stderr and "a.example {" in created.stdout
    assert site.text == "other.example {\n}\n"


def test_an_edited_part_stays(site):
    site.new()
    part = site.root / "etc/lull/shop.nginx"
    part.write_text(edited := part.read_text().replace("1h;", "2h;"))
    assert "lines of your own" not in site.rename("a.example").stderr
    assert part.read_text() == edited


def test_a_removed_service_leaves_the_proxy_able_to_start(site):
    site.new()
    whole = site.whole()
    removed = site.lull("remove").stdout
    assert site.whole() == whole
    assert all(f"{name}:" in removed for name in ["site.conf", "shop.nginx", "shop.nginx-upstream"])


@pytest.mark.parametrize("make, complaint", [
    (os.mkfifo, "not a regular file"),
    (lambda path: path.write_text("# ours\n" * 200_000), "too large"),
    (lambda path: path.write_text("# ours\n", encoding="utf-16"), "NUL bytes"),
])
def test_a_file_that_cannot_be_read_is_not_taken_for_missing(site, make, complaint):
    make(site.file)
    before = site.file.stat()
    assert complaint in site.new(status=1).stderr
    assert site.file.stat().st_mtime_ns == before.st_mtime_ns and list(site.files()) in ([], [site.file])


@pytest.mark.parametrize("proxy", PROXIES)
def test_a_site_that_moves_to_another_file_is_never_in_both(site, proxy):
    site.new("--proxy", proxy)
    text, other = site.text, site.root / "other.conf"
    assert f"leaves {site.file}" in site.lull("set", "--proxy-file", "/other.conf").stderr
    assert (site.text, other.read_text()) == ("", text)
    site.lull("set", "--proxy-file", "/site.conf")
    assert (site.text, other.read_text()) == (text, "")

    (site.root / "link.conf").symlink_to("site.conf")
    for name in ["/link.conf", "/site.conf"]:
        site.lull("set", "--proxy-file", name)
        assert site.text == text

    site.write(text + "# mine\n")
    before = site.files()
    assert "find it twice" in site.lull("set", "--proxy-file", "/other.conf", status=1).stderr
    assert site.files() == before
    site.file.rename(other)
    site.lull("set", "--proxy-file", "/other.conf")
    assert other.read_text() == text + "# mine\n"


def test_the_file_of_another_proxy_stays_and_is_named(site):
    site.new()
    text = site.text
    assert "site.conf stays" in site.lull("set", "--proxy", "caddy", "--proxy-file", "/new.conf").stderr
    assert "stays" not in site.lull("set", "--idle", "1h").stderr
    assert site.text == text
