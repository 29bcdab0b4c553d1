"""No client gets, or waits behind, what an app still does for another client's request."""
import threading

import pytest

from harness import encode_request, wait_for


def test_requests_in_a_row_share_few_connections(serve, upstream):
    app = upstream(lambda request: request.respond(body=request.target))
    client = serve(app.config).connect()
    targets = [f"/{number % 3}" for number in range(300)]
    assert [client.get(target).text for target in targets] == targets
    assert [request.target for request in app.requests] == targets
    assert app.connections < 100


def test_the_connection_of_a_head_request_is_not_kept(serve, upstream):
    app = upstream(lambda request: request.respond(body="page"))
    client = serve(app.config).connect()
    assert client.request("HEAD", "/").status == 200
    assert app.requests[0].headers["Connection"] == "close"
    assert client.get().text == "page"
    assert app.requests[1].connection != app.requests[0].connection


@pytest.mark.parametrize("address", [None, ("127.0.0.1", 0)], ids=["unix", "tcp"])
def test_nobody_waits_for_an_app_that_works_on_after_its_answer(serve, upstream, address):
    def answer_and_work_on(request):
        request.send(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        if request.target != "/busy":
            request.finish()

    app = upstream(answer_and_work_on, address=address)
    service = serve(app.config + "ResponseTimeoutSec=1h")
    client = service.connect()
    for _ in range(50):
        assert client.get("/quick").text == "ok"
    assert [client.get("/busy").text for _ in range(20)] == ["ok"] * 20
    assert client.get("/next").text == "ok"

    for request in app.requests:
        request.finish()
    wait_for(lambda: app.open_connections == 0, "the app to read what is left")
    assert [request.target for request in app.requests].count("/next") == 1


@pytest.mark.parametrize("head", [b"204 No Content", b"304 Not Modified", b"200 OK\r\nContent-Length: 0"])
def test_bytes_that_follow_a_reply_never_reach_the_next_client(serve, upstream, head):
    asked_again = threading.Event()

    def answer(request):
        if request.target == "/next":
            return request.respond(body="own")
        request.send(b"HTTP/1.1 " + head + b"\r\n\r\n")
        asked_again.wait()
        request.send(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray").finish()

    service = serve(upstream(answer).config)
    assert service.get("/first").body == b""
    client = service.connect().send(encode_request(target="/next")).wait_consumed()
    asked_again.set()
    assert client.read_response().text == "own"


@pytest.mark.parametrize("head, remains", [
    (b"304 Not Modified", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"),
    (b"204 No Content", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"),
    (b"404 Not Found\r\nContent-Length: 0", b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"),
    (b"200 OK\r\nContent-Length: 0", b"page"),
], ids=["304", "204", "another status", "too long"])
def test_late_bytes_harm_nobody_after_a_target_that_has_always_behaved(serve, upstream, head, remains):
    def answer(request):
        if "X-Sloppy" not in request.headers:
            return request.respond(body="own")
        request.send(b"HTTP/1.1 " + head + b"\r\n\r\n")
        request.wire.is_quiet(1)  # until the next request has begun
        request.send(remains).finish()

    client = serve(upstream(answer).config).connect()
    for _ in range(3):
        assert {client.get().text for _ in range(40)} == {"own"}
        assert client.get("/", {"X-Sloppy": "yes"}).body == b""
    assert client.get().text == "own"
