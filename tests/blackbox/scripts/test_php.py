"""What a PHP script sees and sends, alike on a pool of php-cgi, on php-fpm and as plain CGI."""
import base64
import hashlib
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import encode_request, require
from harness.sites import PhpFpm, php_pool, switch_link, write_files

ROUTE = "[Route /]\nRoot=site\nApp=php\n"
MIB = 2**20


@pytest.fixture(params=["php-cgi", "fpm-unix", "fpm-tcp", "cgi"])
def php(request, serve, folder, cleanup):
    """php(scripts) serves {name: code} from `site`, with two workers."""
    if request.param == "php-cgi":
        app = php_pool()
    elif request.param == "cgi":
        app = f"[App php]\nProtocol=cgi\nExecStart={require('php-cgi')}\nConcurrency=2\n"
    else:
        app = cleanup.enter_context(PhpFpm(folder / "fpm", tcp=request.param == "fpm-tcp")).section()

    def php(scripts):
        write_files(folder / "site", {name: f"<?php {code}" for name, code in scripts.items()})
        return serve(app + ROUTE)

    return php


def test_the_request_reaches_the_superglobals(php, folder):
    service = php({"a b/echo.php": "echo json_encode([$_SERVER, $_GET, $_POST, $_COOKIE]);"})
    server, query, form, cookies = service.post("/a%20b/echo.php/x/%C3%BC?q=1%262", "name=gr%C3%BC%C3%9F", {
        "Content-Type": "application/x-www-form-urlencoded",
        "Cookie": "a=1; b=2",
        "Authorization": "Basic " + base64.b64encode(b"user:pass:word").decode(),
        "X-Long": "x" * 8000,
        "X-Forwarded-For": "192.0.2.7",
        "X-Forwarded-Proto": "https",
        "X.Role": "admin",
        "Proxy": "posing",
    }).json()
    expected = {
        "SCRIPT_FILENAME": f"{folder}/site/a b/echo.php",
        "SCRIPT_NAME": "/a b/echo.php",
        "PATH_INFO": "/x/ü",
        "PHP_SELF": "/a b/echo.php/x/ü",
        "REQUEST_URI": "/a%20b/echo.php/x/%C3%BC?q=1%262",
        "PHP_AUTH_USER": "user",
        "PHP_AUTH_PW": "pass:word",
        "REMOTE_ADDR": "192.0.2.7",
        "HTTPS": "on",
        "HTTP_X_LONG": "x" * 8000,
        "HTTP_X_ROLE": None,
        "HTTP_PROXY": None,
    }
    assert {name: server.get(name) for name in expected} == expected
    assert (query, form, cookies) == ({"q": "1&2"}, {"name": "grüß"}, {"a": "1", "b": "2"})


def test_a_query_is_never_taken_for_options(php):
    service = php({"index.php": "echo 'ran';"})
    assert [service.get(target).text for target in ("/index.php?-s", "/?%2ds", "/?-v")] == ["ran"] * 3


def test_statuses_and_fields(php):
    connection = php({
        "missing.php": "http_response_code(404); echo 'own page';",
        "redirect.php": "header('Location: /next?a=1');",
        "cookies.php": "setcookie('a', '1'); setcookie('b', '2'); header('X-Empty:'); echo 'body';",
        "unchanged.php": "http_response_code(304); echo 'stray';",
        "nothing.php": "http_response_code(204);",
    }).connect()

    response = connection.get("/missing.php")
    assert (response.status, response.text) == (404, "own page")
    response = connection.get("/redirect.php")
    assert (response.status, response.headers["Location"]) == (302, "/next?a=1")
    assert connection.get("/unchanged.php").status == 304
    assert connection.get("/nothing.php").status == 204
    assert connection.request("HEAD", "/cookies.php").headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    response = connection.get("/cookies.php")
    assert (response.text, response.headers["Status"]) == ("body", None)


def test_bodies_travel_whole_in_both_directions(php):
    connection = php({"echo.php": """
        header('X-Length: ' . $_SERVER['CONTENT_LENGTH']);
        readfile('php://input');"""}).connect()
    for size in 0, 1, 65535, 65536, 3 * MIB:
        content = random.Random(size).randbytes(size)
        for body in content, [content[start:start + 50_000] for start in range(0, size, 50_000)]:
            response = connection.request("PUT", "/echo.php", body=body)
            assert (response.status, response.headers["X-Length"]) == (200, str(size))
            assert response.body == content


def test_a_script_may_ignore_its_body(php):
    connection = php({"index.php": "echo str_repeat('x', 1 << 20);"}).connect()
    for _ in range(3):
        response = connection.request("PUT", "/", body=bytes(MIB))
        assert (response.status, len(response.body)) == (200, MIB)


def test_a_form_uploads_a_file(php, folder):
    content = random.Random(0).randbytes(MIB)
    (folder / "upload").write_bytes(content)
    service = php({"index.php": "echo hash_file('sha256', $_FILES['file']['tmp_name']);"})

    for framing in [], ["--header", "Transfer-Encoding: chunked"]:
        digest = subprocess.check_output([require("curl"), "-fsS", "--unix-socket", service.address, *framing,
                                          "--form", f"file=@{folder}/upload", "http://localhost/"], text=True)
        assert digest == hashlib.sha256(content).hexdigest()


def test_flushed_output_arrives_before_the_script_ends(php, folder):
    service = php({"index.php": """
        while (ob_get_level()) ob_end_flush();
        echo 'first'; flush();
        while (!file_exists(__DIR__ . '/go')) usleep(1000);
        echo 'second';"""})
    connection = service.connect().send(encode_request())
    head = connection.read_head()
    assert connection.read_chunk() == b"first"

    (folder / "site/go").touch()
    assert connection.read_body(head) == b"second"


def test_errors_go_to_the_log(php):
    service = php({"note.php": "error_log('a note'); echo 'fine';", "fatal.php": "undefined_function();"})

    assert service.get("/note.php").text == "fine"
    service.wait_log("a note")
    assert service.get("/fatal.php").status == 500
    service.wait_log("undefined_function")
    assert service.get("/note.php").text == "fine"


def test_a_worker_that_dies_costs_only_its_request(php, folder):
    service = php({"index.php": "echo 'alive';", "die.php": """
        file_put_contents(__DIR__ . '/runs', 'x', FILE_APPEND);
        posix_kill(getmypid(), 9);"""})
    for _ in range(3):
        assert service.get("/").text == "alive"
        assert service.post("/die.php", "x").status == 502
    assert (folder / "site/runs").read_text() == "xxx"


def test_two_workers_serve_ten_clients(php):
    service = php({"index.php": "usleep(2000); echo $_GET['id'];"})

    def client(number):
        connection = service.connect()
        return [connection.request(verb, f"/?id={number}{verb}").text for verb in ("GET", "POST", "GET")]

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(client, range(10))) == [[f"{n}GET", f"{n}POST", f"{n}GET"] for n in range(10)]


def test_a_request_sees_one_release(php, folder):
    for release in "one", "two":
        write_files(folder / release, {"name.php": f"<?php return '{release}';", "index.php": f"""<?php
            while (ob_get_level()) ob_end_flush();
            echo '{release} '; flush();
            while (isset($_GET['wait']) && !file_exists('{folder}/go')) usleep(1000);
            echo require __DIR__ . '/name.php', ' ', require $_SERVER['DOCUMENT_ROOT'] . '/name.php';"""})
    (folder / "site").symlink_to("one")
    service = php({})
    connection = service.connect().send(encode_request("GET", "/?wait"))
    head = connection.read_head()

    switch_link(folder / "site", "two")
    assert service.get("/").text == "two two two"
    (folder / "go").touch()
    assert connection.read_body(head) == b"one one one"
