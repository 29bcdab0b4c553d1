"""Apps that cannot tell a part of a body from the whole get only whole ones."""
import pytest

from harness import encode_request, require, wait_for
from harness.client import encode_chunk
from harness.sites import php_pool, write_files

CHUNKED_HEAD = encode_request("POST", "/", {"Transfer-Encoding": "chunked"})
FORM = {"Content-Type": "application/x-www-form-urlencoded"}

WSGI = """
def app(environ, start_response):
    body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
"""


@pytest.mark.parametrize("protocol", ["fastcgi", "cgi"])
@pytest.mark.parametrize("size", [20, 300_000])
def test_a_script_never_runs_on_a_cut_body(serve, folder, protocol, size):
    script = "<?php file_put_contents(__DIR__ . '/runs', strlen($_POST['a'] ?? '') . ' ', FILE_APPEND);"
    write_files(folder, {"site/index.php": script})
    app = php_pool(workers=1)
    if protocol == "cgi":
        app = f"[App php]\nProtocol=cgi\nExecStart={require('php-cgi')}\nConcurrency=1\n"
    service = serve(app + "[Route /]\nRoot=site\nApp=php\n")
    assert service.post("/", "a=1", FORM).status == 200

    service.connect().send(encode_request("POST", "/", FORM, "a=" + "x" * size)[:-4]).wait_consumed().close()
    wait_for(lambda: service.status()["connections"] == 0)
    assert service.post("/", "a=22", FORM).status == 200
    assert (folder / "site/runs").read_text() == "1 2 "


def test_a_wsgi_app_gets_a_chunked_body_however_slowly_it_comes(serve, folder):
    write_files(folder, {"echo.py": WSGI})
    service = serve(f"[App a]\nExecStart={require('gunicorn')} echo:app\nWorkingDirectory=.\n"
                    "[Route /]\nApp=a")
    client = service.connect().send(CHUNKED_HEAD + encode_chunk(b"one "))
    assert client.is_quiet(1.2)
    assert client.send(encode_chunk(b"two") + encode_chunk(b"")).read_response().text == "one two"


def test_any_app_learns_the_length_of_a_chunked_body_that_comes_at_once(serve, upstream):
    app = upstream(lambda request: request.respond(body=request.headers["Content-Length"]))
    assert serve(app.config).post("/", [b"one", b"two"]).text == "6"
    assert "Transfer-Encoding" not in app.requests[0].headers


def test_a_live_upload_goes_on_in_order_after_what_was_collected(serve, upstream):
    app = upstream(read_body=False)
    first = bytes(range(256)) * 4096
    client = serve(app.config).connect().send(CHUNKED_HEAD + encode_chunk(first))
    request = app.take()
    client.send(encode_chunk(b"later") + encode_chunk(b""))
    assert request.read_body() == first + b"later"
    request.respond()
    assert client.read_response().status == 200


def test_a_whole_body_reaches_its_app_even_with_a_safe_method_whose_client_leaves(serve, upstream):
    app = upstream(read_body=False)
    service = serve(app.config + "CollectUploads=yes")
    client = service.connect().send(encode_request("GET", body=[bytes(1 << 20)]))
    request = app.take()
    client.close()
    wait_for(lambda: service.status()["connections"] == 0)
    assert request.read_body() == bytes(1 << 20)
    request.respond()
