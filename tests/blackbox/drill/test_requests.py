"""What `lull drill` sends, and the flags that it refuses."""
import pytest

from harness import run_lull, wait_for
from harness.drills import SocketTarget


def drill(app, *flags):
    return SocketTarget(app).drill("--trust-action", "--concurrency=2", *flags, command="true", cycles=1)


def test_every_request_has_the_fields_and_the_body_as_they_are(upstream, folder):
    body = b"\xef\xbb\xbf{}\r\n\0\xff" * 50_000
    (folder / "body").write_bytes(body)
    app = upstream(lambda request: request.respond(201))
    result = drill(app, "--body-file", folder / "body", "--header", "content-type:application/json",
                   "--header", "X-Tag: a: b %s ", "--header", "X-Tag: \u00e9", "--header", "X-Empty:",
                   "--header", "HOST: shop.example", "--header", "User-Agent: ci")

    assert (result["verdict"], result["normal_status"], result["held_uploads"]) == ("passed", 201, 1)
    assert len({request.headers["X-Lull-Drill"] for request in app.requests}) == result["requests"]
    for request in app.requests:
        assert (request.method, request.body) == ("POST", body)
        assert [(name, value) for name, value in request.headers.items()
                if name not in ("X-Lull-Drill", "Connection")] == [
            ("Host", "shop.example"), ("content-type", "application/json"), ("X-Tag", "a: b %s"),
            ("X-Tag", "\u00e9".encode().decode("latin-1")), ("X-Empty", ""), ("User-Agent", "ci"),
            ("Content-Length", str(len(body)))]


def test_an_empty_file_is_an_empty_body(upstream, folder):
    (folder / "body").touch()
    app = upstream(lambda request: request.respond())
    assert drill(app, "--body-file", folder / "body", "--method", "PUT")["verdict"] == "passed"
    assert {(each.method, each.headers["Content-Length"]) for each in app.requests} == {("PUT", "0")}


def test_an_answer_before_the_body_was_read_is_an_answer(upstream, folder):
    def refuse(request):
        request.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").close()

    (folder / "body").write_bytes(b"x" * 2_000_000)
    result = drill(upstream(refuse, read_body=False), "--body-file", folder / "body")
    assert (result["verdict"], result["normal_status"]) == ("passed", 413)


def test_a_server_that_answers_first_still_gets_the_whole_body(upstream, folder):
    def accept(request):
        request.send(b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
        request.read_body()
        request.finish()

    (folder / "body").write_bytes(b"x" * 1_000_000)
    app = upstream(accept, read_body=False)
    assert drill(app, "--body-file", folder / "body")["verdict"] == "passed"
    wait_for(lambda: all(request.body for request in app.requests), "the last bodies")
    assert {len(request.body) for request in app.requests} == {1_000_000}


@pytest.mark.parametrize("name, complaint", [
    ("missing", "No such file or directory"), (".", "it is a folder"), ("huge", "the limit is 64M")])
def test_a_body_that_cannot_be_read_is_an_error(upstream, folder, name, complaint):
    with open(folder / "huge", "wb") as huge:
        huge.truncate(64 * 2**20 + 1)
    app = upstream()
    run = run_lull(*SocketTarget(app).arguments("--body-file", name, command="true"), cwd=folder)
    assert (run.returncode, app.connections) == (1, 0)
    assert complaint in run.stderr


DIRECT = ["--socket", "missing.sock", "--exec", "true"]


@pytest.mark.parametrize("arguments, complaint", [
    ([], "give the NAME of a service"),
    (DIRECT[:2], "both --socket and --exec"),
    (["--user", "shop", *DIRECT], "either a NAME, or"),
    (["--user", "shop", "--action", "stop"], "restart, reload or idle"),
    (["--user", "shop.service"], "without .service"),
    ([*DIRECT, "now", "please"], 'unexpected "please"'),
    ([*DIRECT, "--action", "reload"], "--action goes with a NAME"),
    ([*DIRECT, "--cycles", "0"], "--cycles takes a number from 1"),
    ([*DIRECT, "--concurrency", "513"], "from 1 to 512"),
    ([*DIRECT, "--max-stall", "soon"], "--max-stall takes a finite span"),
    ([*DIRECT, "--time-limit", "infinity"], "--time-limit takes a finite span"),
    ([*DIRECT, "--method", "GET /"], "--method takes one word"),
    ([*DIRECT, "--path", "/a\r\nX: y"], "--path must begin with /"),
    (["--url", "http://127.0.0.1:{port}/"], "both --url and --exec"),
    (["--exec", "true"], "both --url and --exec"),
    (["--exec", "true", "--url", "http://0.0.0.0:{port}/"], "not on a loopback address"),
    ([*DIRECT, "--header", "X-A: 1\r\nX-B: 2"], "X-A has a line break"),
    ([*DIRECT, "--header", "X-A: 1\nX-B: 2"], "X-A has a line break"),
    ([*DIRECT, "--header", "X-A: 1\r"], "X-A has a line break"),
    ([*DIRECT, "--header", "X-A\r\nX-B: 2"], "a name, a colon and a value"),
    ([*DIRECT, "--header", "X-A : 1"], "a name, a colon and a value"),
    ([*DIRECT, "--header", " X-A: 1"], "a name, a colon and a value"),
    ([*DIRECT, "--header", ": 1"], "a name, a colon and a value"),
    ([*DIRECT, "--header", "X-A"], "a name, a colon and a value"),
    ([*DIRECT, "--header", "content-length: 0"], "cannot set Content-Length"),
    ([*DIRECT, "--header", "Transfer-Encoding: chunked"], "cannot set Transfer-Encoding"),
    ([*DIRECT, "--header", "Host: a b"], "takes a name such as"),
    ([*DIRECT, "--header", "X-A: " + "a" * 33000], "larger than 32K"),
    ([*DIRECT, "--download", "/a\r\nX: y"], "--download must begin with /"),
    ([*DIRECT, "--download", "/a", "--hold", "0"], "needs a --hold above 0"),
    ([*DIRECT, "--hold", "infinity"], "--hold takes a span from 0 to 1h"),
    (["--user", "shop", "--action", "idle", "--hold", "1s"], "keeps a service awake"),
    ([*DIRECT, "--url", "https://127.0.0.1:{port}/"], "must begin with http://"),
    ([*DIRECT, "--url", "http://127.0.0.1:{port}/a", "--path", "/b"], "has a path already"),
    ([*DIRECT, "--url", "http://0.0.0.0:{port}/"], "not on a loopback address"),
], ids=lambda value: str(value)[-40:])
def test_wrong_usage(folder, port, arguments, complaint):
    run = run_lull("drill", *(word.format(port=port) for word in arguments), cwd=folder,
                   env={"XDG_RUNTIME_DIR": folder})
    assert (run.returncode, run.stdout) == (2, "")
    assert complaint in run.stderr
