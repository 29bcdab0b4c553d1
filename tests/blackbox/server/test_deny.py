"""Deny= holds however the app behind it reads a request, and costs ordinary requests nothing."""
import itertools
import json
import subprocess
import sys

from harness import require
from harness.sites import php_pool, statuses, write_files

DENY = "[Route /admin]\nDeny=yes\n[Route /admin/public]\nApp=app\n[Route /b%C3%BCro]\nDeny=yes\n"

DISGUISED = [
    "/ADMIN", "/Admin/users", "/%41dmin", "/B%C3%9CRO", "/adm%C4%B1n",
    "/admin/user/..%2f..%2fx", "/admin/../x", "/admin/%2e%2e/x", "/admin%2fa/../../x", "/a%2fb/../admin",
    "//x/admin", "///x/admin", "/\\x/admin", "//x:80/ADMIN?a", "http://host//x/admin",
    "/x\\..\\admin", "/admin\\users", "/x%5c..%5Cadmin", "/\\admin", "/x/.%2e\\Admin",
    "/admin;a=b", "/x/..;/admin", "/;/admin", "/admin//../x", "/%2561dmin", "/x/%252e%252e%252fadmin",
    "/admin/public/..\\users", "/admin/public/..;/users",
]
ORDINARY = [
    "/", "/administrator", "/ADMINS", "/x/admin", "/x//admin", "/x?/admin", "/x?a=..\\admin", "/a%2Fb",
    "/a\\b", "/a;b/c", "/a/../b", "//x/y", "/100%25", "/.well-known/a", "/admin/public",
    "/admin/public/a%2Fb", "/buro",
]


def test_no_disguise_reaches_the_app_and_ordinary_targets_do_unchanged(serve, app):
    client = serve(app.config + DENY).connect()
    assert statuses(client, DISGUISED) == dict.fromkeys(DISGUISED, 404)
    assert [client.get(target).text for target in ORDINARY] == ORDINARY
    assert [request.target for request in app.requests] == ORDINARY


def test_nothing_that_a_real_url_parser_takes_for_the_denied_path_gets_through(serve, app):
    pieces = ["/", "\\", "%2f", "..", "%2e%2E", "x", "aDmin"]
    targets = ["/" + "".join(each) for size in range(1, 6) for each in itertools.product(pieces, repeat=size)]
    script = """const readings = target => { const path = new URL(target, 'http://host').pathname;
                    return [path, target, require('path').normalize(decodeURIComponent(path))] };
                const denied = target => {
                    try { return readings(target).some(p => /^\\/admin(\\/|$)/i.test(p)) }
                    catch { return false } };
                console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0)).filter(denied)))"""
    node = [require("node"), "-e", script]
    denied = json.loads(subprocess.check_output(node, input=json.dumps(targets), text=True))
    assert len(denied) > 1000

    service = serve(app.config + "[Route /admin]\nDeny=yes")
    assert {service.get(target).status for target in denied} <= {400, 404}
    assert app.requests == []


def test_a_stripped_prefix_is_put_back_before_each_reading(serve, app):
    service = serve("[Route /app]\nApp=app\nStripPrefix=yes\n[Route /app/admin]\nDeny=yes\n" + app.section())
    targets = ["/app//x/admin", "/app/..\\admin", "/app/ADMIN"]
    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert service.get("/app/x/admin").text == "/x/admin"


def test_a_site_that_denies_all_but_one_route_stays_closed(serve, app):
    service = serve("[Route /]\nDeny=yes\n[Route /open]\nApp=app\n" + app.section())
    targets = ["/open/..\\secret", "/secret/..%2fopen", "//open/secret"]
    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert [service.get("/open/a", {"X-Script-Name": own}).status for own in ("/open", "/open/")] == [200] * 2


def status_of(service, target, fields=b""):
    with service.connect().send(b"GET %s HTTP/1.1\r\nHost: a\r\n%s\r\n" % (target, fields)) as client:
        return client.read_response().status


def test_a_field_that_rewrites_the_path_is_one_more_reading(serve, app):
    service = serve(app.config + DENY)
    closed = [
        (b"/", b"X-Original-URL: /admin"), (b"/", b"x-rewrite-url: //a/ADMIN?b"),
        (b"/", b"X-Original-URL: /admin \t"), (b"/", b"X-Original-URL: admin"),
        (b"/", b"X-Original-URL: https://a/admin"),
        (b"/", b"X-Original-URL: /x\r\nX-Original-URL: y/../admin"),
        (b"/x/admin", b"X-Script-Name: /x"), (b"/x/admin", b"X-Forwarded-Prefix: /x/"),
        (b"/%78/admin", b"X-Script-Name: /x"), (b"/%78/admin", b"X-Script-Name: /%78"),
        (b"/xadmin", b"X-Script-Name: /x"), (b"/x,y/admin", b"X-Script-Name: /x\r\nX-Script-Name: y"),
    ]
    passing = [
        (b"/x/admin", b"X-Script-Name: /other"), (b"/x/admin", b"X-Forwarded-Prefix: /"),
        (b"/x/admin", b"X-Script-Name:"), (b"/x", b"X-Forwarded-Prefix: /x"),
        (b"/", b"X-Original-URL: https://admin"), (b"/", b"X-Original-URL: https://a/x?/admin"),
    ]
    found = {case: status_of(service, case[0], case[1] + b"\r\n") for case in closed + passing}
    assert found == dict.fromkeys(closed, 404) | dict.fromkeys(passing, 200)


def test_the_limit_on_reading_is_for_all_paths_of_a_request_together(serve, app):
    service = serve(app.config + DENY)
    odd = "//x/y\\%2f%5c/.%2e;%25/".ljust(600, "a")
    assert service.get(odd).status == 200
    assert service.get(odd, {"X-Original-URL": odd}).status == 404


def test_python_does_not_get_a_blank_that_it_would_trim(serve, folder):
    write_files(folder / "site", {"admin": "secret", "open": "open"})
    service = serve(f"[App app]\nExecStart={sys.executable} -m http.server -b 127.0.0.1 ${{PORT}}\n"
                    "Listen=port\nWorkingDirectory=site\n[Route /]\nApp=app\n" + DENY)
    targets = [b"/open\xa0", b"/admin\xa0", b"/admin\x85\xa0"]
    assert [status_of(service, target) for target in targets] == [200, 404, 404]


def test_gunicorn_gets_no_field_that_it_would_take_for_a_variable(serve, folder):
    write_files(folder, {"paths.py": "def app(environ, start):\n    start('200 OK', [])\n"
                                     "    return [environ['PATH_INFO'].encode()]\n"})
    service = serve(f"[App app]\nExecStart={require('gunicorn')} paths:app\nWorkingDirectory=.\n"
                    "[Route /]\nApp=app\n" + DENY)
    assert service.get("/x/admin", {"SCRIPT_NAME": "/x"}).text == "/x/admin"


def test_neither_index_nor_fallback_nor_path_info_leads_past_it(serve, folder):
    write_files(folder / "site", {"index.php": "front", "wiki.php": "wiki", "old/index.html": "old",
                                  "spa/private/app.html": "private", "Admin/a.txt": "another folder"})
    service = serve(php_pool() + "[Route /]\nRoot=site\nApp=php\nFallback=/index.php\n"
                    "[Route /spa]\nRoot=site/spa\nFallback=/private/app.html\n"
                    "[Route /admin]\nDeny=yes\n[Route /old/index.html]\nDeny=yes\n"
                    "[Route /spa/private]\nDeny=yes")
    closed = ["/old/", "/spa/missing", "/index.php/admin", "/index.php/ADMIN/users", "/ADMIN",
              "/index.phpadmin", "/index.php/admin/..%2fx", "/x/../index.php/admin"]
    assert statuses(service, closed) == dict.fromkeys(closed, 404)
    assert [service.get(target).text for target in ("/page", "/wiki.php/admin", "/Admin/a.txt")] == [
        "front", "wiki", "another folder"]
