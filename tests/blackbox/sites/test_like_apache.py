"""lull beside the distribution's Apache, over generated sites. LULL_TEST_SEED draws others."""
import base64
import hashlib
import os
import random

import pytest

from harness import run_lull
from harness.sites import StockApache, require_apache, write_files

SEED = int(os.environ.get("LULL_TEST_SEED", 0))
SEEDS = [SEED, *(pytest.param(SEED + more, marks=pytest.mark.full) for more in range(1, 6))]
TREES = 14
OFFICE, STRANGER = "192.0.2.7", "198.51.100.9"
LOGIN = "Basic " + base64.b64encode(b"ann:secret").decode()
VISITS = [("GET", STRANGER, None), ("GET", OFFICE, None), ("GET", STRANGER, LOGIN), ("POST", STRANGER, None)]

FOLDERS = ["", "/data", "/data/deep", "/up"]
FILES = ["a.txt", "b.sql", "run.php", "index.php"]
HIDDEN = [".env", "run.php.bak"]
SCRIPT = ("<?php echo 'ran ', __FILE__, ' for ', $_SERVER['REMOTE_ADDR'], ' ', $_SERVER['REQUEST_URI'], ' ',"
          " $_SERVER['QUERY_STRING'], ' ', ini_get('precision');")

PASSWORD = "AuthType Basic\nAuthName site\nAuthUserFile @PASSWORDS@\n"
ACCESS = ["Require all denied", "Require all granted", "Require local", f"Require ip {OFFICE}",
          "Deny from all", "Order allow,deny", "Order allow,deny\nAllow from all", f"Deny from {STRANGER}",
          f"Order deny,allow\nDeny from all\nAllow from {OFFICE}", PASSWORD + "Require valid-user",
          PASSWORD + f"Require user ann\nDeny from all\nAllow from {OFFICE}\nSatisfy any",
          f"<RequireAll>\nRequire all granted\nRequire not ip {STRANGER}\n</RequireAll>"]
SECTIONS = ["Files *.sql", 'FilesMatch "\\.(php|txt)$"', "Files *", "Limit GET", "Limit POST",
            "LimitExcept GET", "If \"%{REQUEST_URI} =~ /txt/\"", f"If \"! -R '{OFFICE}'\"",
            "IfModule mod_authz_core.c", "IfModule !mod_authz_core.c", "IfModule mod_headers.c",
            "IfModule mod_absent.c", "IfModule !mod_rewrite.c", "IfVersion < 2.4", "IfVersion >= 2.4"]
REWRITES = ["RewriteRule \\.sql$ - [F]", "RewriteRule ^data/ - [R=404]",
            "RewriteRule \\.txt$ run.php?f=$0 [L]",
            "RewriteCond %{REQUEST_URI} !/index\\.php$\nRewriteRule \\.php$ index.php [L]",
            f"RewriteCond %{{REMOTE_ADDR}} !={OFFICE}\nRewriteRule . - [F]", "RewriteOptions Inherit",
            "RewriteRule ^a\\.txt$ b.sql [R=302,L]", "RewriteRule ^run - [L]\nRewriteRule \\.php$ - [G]",
            "RewriteCond %{REQUEST_METHOD} POST\nRewriteRule ^ - [F]"]
HANDLERS = ["SetHandler none", "RemoveHandler .php", "php_flag engine off", "php_value precision 5",
            "AddHandler application/x-httpd-php .txt", "RedirectMatch 403 \\.sql$", "DirectoryIndex a.txt",
            "<FilesMatch \\.php$>\nSetHandler default-handler\n</FilesMatch>", "ErrorDocument 403 /index.php"]
HARMLESS = ["Options -Indexes", "Header set X-Seen yes", "ExpiresActive On\nExpiresDefault A60", "# note"]
FRONT_CONTROLLER = "RewriteEngine On\nRewriteCond %{REQUEST_FILENAME} !-f\nRewriteRule ^ index.php [L]"


def draw_rule(dice):
    kind = dice.choice([ACCESS, ACCESS, SECTIONS, SECTIONS, REWRITES, HANDLERS, HARMLESS, HARMLESS])
    rule = dice.choice(kind)
    if kind is SECTIONS:
        return f"<{rule}>\n{dice.choice(ACCESS)}\n</{rule.split()[0]}>"
    return f"RewriteEngine On\n{rule}" if kind is REWRITES else rule


def draw_file(dice, passwords):
    rules = "\n".join(draw_rule(dice) for _ in range(dice.choice([1, 1, 2, 3]))) + "\n"
    rules = rules.replace("@PASSWORDS@", str(passwords))
    return rules.replace("\n", dice.choice(["\n", "\r\n", "\n\n\t"])).encode()


class Sites:
    """One root that holds many small trees, each with its own rules."""

    def __init__(self, folder, seed, trees=TREES):
        self.dice = random.Random(seed)
        self.passwords = folder / "passwords"
        self.passwords.write_text("ann:{SHA}" + base64.b64encode(hashlib.sha1(b"secret").digest()).decode())
        self.root = write_files(folder / "site", {"index.php": SCRIPT})
        self.folders = [f"/tree{number}{inner}" for number in range(trees) for inner in FOLDERS]
        for path in self.folders:
            files = {name: SCRIPT if ".php" in name else f"sent {path}/{name}" for name in FILES + HIDDEN}
            if self.dice.random() < 0.45:
                files[".htaccess"] = draw_file(self.dice, self.passwords)
            write_files(self.root / path[1:], files)

    def visits(self, names):
        for path in self.folders:
            for name in names:
                for method, address, login in VISITS:
                    yield method, f"{path}/{name}", {"X-Forwarded-For": address, "Authorization": login,
                                                     "Host": "example.org"}

    def explain(self, target):
        files = [self.root / path[1:] / ".htaccess" for path in ["/", *self.folders]
                 if target.startswith(path.rstrip("/") + "/")]
        return "\n".join(f"--- {file}\n{file.read_text()}" for file in files if file.exists())


def ask(server, method, target, fields):
    return server.request(method, target, fields, b"a=b" if method == "POST" else None)


def essence(response):
    fields = "Location", "WWW-Authenticate", "Content-Type", "X-Seen", "Cache-Control"
    return response.status, response.body, [response.headers.get(name) for name in fields]


@pytest.fixture
def stock(folder, cleanup):
    return lambda sites: cleanup.enter_context(StockApache(folder / "stock", sites.root))


@pytest.mark.parametrize("seed", SEEDS)
def test_with_apache_as_the_app_the_answers_are_the_same(serve, stock, folder, seed):
    sites = Sites(folder, seed)
    apache = stock(sites)
    lull = serve(f"[App site]\nExecStart={require_apache()}\n[Route /]\nRoot=site\nApp=site")
    seen = set()
    for visit in sites.visits([*FILES, "", "missing", "run.php/more?q"]):
        expected = essence(ask(apache, *visit))
        actual = essence(ask(lull, *visit))
        if expected[1] == SCRIPT.encode():  # lull hides a script that does not run
            expected = 404 if expected[0] == 200 else expected[0], False
            actual = actual[0], b"<?php" in actual[1]
        assert actual == expected, f"{visit}\n{sites.explain(visit[1])}"
        seen.add(expected[0])
    assert seen >= {200, 401, 403, 404}
    assert {ask(lull, *visit).status for visit in sites.visits(HIDDEN)} == {404}


def is_refused_by_apache(visit, apache, lull):
    """Whether lull sends a file, or runs a script, that Apache does not for the same request."""
    response = ask(lull, *visit)
    if response.status != 200:
        return None
    return ask(apache, *visit).text.split(" for ")[0] != response.text.split(" for ")[0]


PLAIN = "[App php]\nProtocol=fastcgi\nExecStart=php-cgi\n[Route /]\nRoot=site\nApp=php\n"


@pytest.mark.parametrize("seed", SEEDS)
def test_without_it_nothing_is_served_that_apache_refuses(serve, stock, folder, seed):
    sites = Sites(folder, seed, trees=2 * TREES)
    (sites.root / ".htaccess").write_text(FRONT_CONTROLLER)
    apache, lull = stock(sites), serve(PLAIN)
    served = 0
    for visit in sites.visits([*FILES, *HIDDEN, "run.php/more"]):
        refused = is_refused_by_apache(visit, apache, lull)
        assert not refused, f"{visit}\n{sites.explain(visit[1])}"
        served += refused is not None
    assert served > 100


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("place, lines", [("", ""), ("/data", "FileAccess=deny /data *.bak")],
                         ids=["root", "named"])
def test_in_the_two_exceptions_the_check_fails_instead(serve, stock, folder, seed, place, lines):
    sites = Sites(folder, seed, trees=0)
    sites.folders = [place]
    write_files(sites.root / place[1:], {name: SCRIPT if ".php" in name else "sent" for name in FILES})
    apache, lull = stock(sites), serve(PLAIN + lines)
    exposed = 0
    for _ in range(3 * TREES):
        (sites.root / place[1:] / "next").write_bytes(draw_file(sites.dice, sites.passwords))
        (sites.root / place[1:] / "next").rename(sites.root / place[1:] / ".htaccess")
        if any(is_refused_by_apache(visit, apache, lull) for visit in sites.visits(FILES)):
            exposed += 1
            check = run_lull("status", "--check", "--control", lull.control)
            assert check.returncode == 1, sites.explain(f"{place}/")
    assert exposed > 0
