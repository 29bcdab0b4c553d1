"""The checks on a request, and the framing of what is sent back. No refused request reaches an app."""
import contextlib
import socket
from email.utils import parsedate_to_datetime

import pytest

from harness import encode_request, wait_for

HEAD_MAX = 16 * 1024
SMUGGLED = encode_request(target="/smuggled")


def get(*fields, line=b"GET / HTTP/1.1"):
    return b"\r\n".join([line, b"Host: a", *fields, b"", b""])


def post(*fields):
    return get(*fields, line=b"POST / HTTP/1.1") + b"0\r\n\r\n"


def head_of_size(size):
    return get(b"X-Fill: ".ljust(size - len(get()) - 2, b"x"))


MALFORMED = {
    "no Host": (b"GET / HTTP/1.1\r\n\r\n", 400),
    "two Hosts": (get(b"Host: b"), 400),
    "empty Host": (b"GET / HTTP/1.1\r\nHost:\r\n\r\n", 400),
    "Host with a path": (b"GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", 400),
    "Host with a blank": (b"GET / HTTP/1.1\r\nHost: a b\r\n\r\n", 400),
    "lengths that differ": (post(b"Content-Length: 5", b"Content-Length: 0"), 400),
    "negative length": (post(b"Content-Length: -5"), 400),
    "length with a sign": (post(b"Content-Length: +5"), 400),
    "length in hex": (post(b"Content-Length: 0x5"), 400),
    "length beyond 64 bits": (post(b"Content-Length: 18446744073709551621"), 413),
    "length and coding": (post(b"Content-Length: 5", b"Transfer-Encoding: chunked"), 400),
    "two codings": (post(b"Transfer-Encoding: chunked", b"Transfer-Encoding: chunked"), 400),
    "coding in HTTP/1.0": (get(b"Transfer-Encoding: chunked", line=b"POST / HTTP/1.0") + b"0\r\n\r\n", 400),
    "unknown coding": (post(b"Transfer-Encoding: gzip"), 400),
    "coding before chunked": (post(b"Transfer-Encoding: gzip, chunked"), 501),
    "space before a colon": (post(b"Content-Length : 5"), 400),
    "control byte in a name": (get(b"X-\x01: a"), 400),
    "control byte in a value": (get(b"X-Odd: a\x01b"), 400),
    "bare CR in a value": (get(b"X-Odd: a\rb"), 400),
    "invalid method": (get(line=b"G(T / HTTP/1.1"), 400),
    "CONNECT": (get(line=b"CONNECT a:443 HTTP/1.1"), 501),
    "relative target": (get(line=b"GET index.html HTTP/1.1"), 400),
    "control byte in the target": (get(line=b"GET /a\x01b HTTP/1.1"), 400),
    "escaped NUL": (get(line=b"GET /a%00b HTTP/1.1"), 400),
    "broken escape": (get(line=b"GET /a%zz HTTP/1.1"), 400),
    "path above the root": (get(line=b"GET /a/../../b HTTP/1.1"), 400),
    "escaped path above the root": (get(line=b"GET /%2e%2e/b HTTP/1.1"), 400),
    "unknown expectation": (get(b"Expect: miracles"), 417),
    "too many fields": (get(*(b"X-%d: a" % number for number in range(129))), 431),
    "head a byte too large": (head_of_size(HEAD_MAX + 1), 431),
}

# Version 1.0 refuses these before lull sees them, with a status of its own choice.
IN_LIBMICROHTTPD_1_0 = {"length beyond 64 bits": 400, "unknown coding": 501, "coding before chunked": 400}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_request_is_refused_and_ends_the_connection(serve, app, case):
    message, status = MALFORMED[case]
    client = serve(app.config).connect().send(message + SMUGGLED)
    response = client.read_response()
    assert response.status in (status, IN_LIBMICROHTTPD_1_0.get(case)) and response.closes
    assert b"HTTP/1.1 200" not in client.read_to_end()
    assert app.requests == []


@pytest.mark.parametrize("message", [
    b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"GET /\r\n\r\n",
    get(b"No colon"),
    post(b"Transfer-Encoding: chunked").replace(b"\r\n0\r\n", b"\r\nzz\r\n"),
], ids=["TLS", "HTTP 2", "HTTP 0.9", "no colon", "bad chunk"])
def test_what_is_not_http_1_gets_no_success(serve, app, message):
    service = serve(app.config)
    assert b"HTTP/1.1 200" not in service.connect().send(message + SMUGGLED).read_to_end()
    assert app.requests == []
    assert service.get().status == 200


@pytest.mark.parametrize("field", [b"X-Folded: a\r\n Content-Length: 9", b"X-Odd: a\0Content-Length: 9",
                                   b"Content-\r\n Length: 9", b": a\r\nContent-Length: 9"],
                         ids=["folded", "NUL", "folded name", "empty name"])
def test_what_libmicrohttpd_may_hide_is_never_passed_on_as_it_came(serve, app, field):
    service = serve(app.config)
    client = service.connect().send(get(b"Connection: close", field))
    client.read_to_end()
    assert all(each.body == b"" and "Content-Length" not in each.headers for each in app.requests)
    assert service.get().status == 200


@pytest.mark.parametrize("case", ["no Host", "escaped NUL", "unknown expectation"])
def test_a_refusal_is_plain_text_that_names_the_cause(serve, site, case):
    causes = {"no Host": "Host", "escaped NUL": "escape", "unknown expectation": "100-continue"}
    response = serve(site).connect().send(MALFORMED[case][0]).read_response()
    assert causes[case].lower() in response.text.lower()
    if case != "no Host":  # libmicrohttpd 1.0 answers that itself
        assert response.headers.get_content_type() == "text/plain"


def test_a_head_of_the_largest_size_leaves_room_for_a_large_response_head(serve, upstream):
    app = upstream(lambda request: request.respond(headers={"X-Large": "y" * 7000}))
    client = serve(app.config).connect()
    for _ in range(2):
        assert client.send(head_of_size(HEAD_MAX)).read_response().headers["X-Large"] == "y" * 7000


def test_no_size_of_head_is_met_with_silence(serve, site):
    service = serve(site)
    for size in [*range(HEAD_MAX + 1, 4 * HEAD_MAX, 509), 100_000]:
        with service.connect() as client:
            with contextlib.suppress(ConnectionError):
                client.send(head_of_size(size))
            assert client.read_head().status == 431, size


@pytest.mark.parametrize("size", [HEAD_MAX, 100_000])
def test_a_target_that_is_too_long_is_refused(serve, site, size):
    assert serve(site).get("/" + "a" * size).status == 431


def test_an_absolute_target_is_routed_by_its_path_and_names_the_host(serve, app):
    assert serve(app.config).get("http://shop.example/a?b").text == "/a?b"
    assert app.requests[0].headers.get_all("Host") == ["shop.example"]


def test_http_1_0_needs_no_host_and_is_kept_alive_only_on_request(serve, site):
    client = serve(site).connect()
    kept = client.send(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read_response()
    assert (kept.text, kept.headers["Connection"].lower()) == ("hello", "keep-alive")
    assert client.send(b"GET / HTTP/1.0\r\n\r\n").read_response().text == "hello"
    assert client.read_to_end() == b""


def test_pipelined_requests_are_answered_in_order(serve, app):
    client = serve(app.config).connect().send(
        encode_request(target="/1") + encode_request("POST", body="2") + encode_request("HEAD", "/3") +
        encode_request("POST", body=[b"4", b"4"]) + encode_request(target="/5"))
    texts = [client.read_response(method).text for method in ("GET", "POST", "HEAD", "POST", "GET")]
    assert texts == ["/1", "2", "", "44", "/5"]


def test_a_request_may_arrive_a_byte_at_a_time(serve, app):
    client = serve(app.config).connect()
    for byte in encode_request("POST", body=[b"one", b"two"]):
        client.send(bytes([byte])).wait_consumed()
    assert client.read_response().text == "onetwo"


def test_a_client_that_has_closed_its_sending_side_still_gets_the_answer(serve, app):
    service = serve(app.config)
    service.connect()  # libmicrohttpd treats its oldest connection differently
    client = service.connect().send(encode_request(target="/slow"))
    client.socket.shutdown(socket.SHUT_WR)
    slow = app.take()
    assert client.is_quiet(0.2)
    slow.respond(body="late")
    assert client.read_response().text == "late"


@pytest.mark.parametrize("size", [5, 70_000, 100_000])
@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunks"])
def test_a_body_that_is_followed_by_the_end_of_input_is_passed_on(serve, app, size, chunked):
    service = serve(app.config)
    service.connect()
    body = [bytes(size - 2), b"\0", b"\0"] if chunked else bytes(size)
    with service.frozen():
        client = service.connect().send(encode_request("POST", body=body))
        client.socket.shutdown(socket.SHUT_WR)
    assert client.read_response().body == bytes(size)


def test_a_client_that_expects_it_is_told_to_continue(serve, app):
    client = serve(app.config).connect()
    client.send(encode_request("POST", headers={"Expect": "100-continue", "Content-Length": 4}))
    assert client.read_response().status == 100
    assert client.send(b"body").read_response().text == "body"


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_nothing_follows_a_response_that_has_no_body(serve, app, method, status):
    client = serve(app.config).connect().send(encode_request(method, "/slow"))
    app.take().send(b"HTTP/1.1 %d Test\r\nConnection: close\r\n\r\n" % status).close()
    response = client.read_response(method)
    assert response.status == status
    assert not any(name in response.headers for name in ("Content-Length", "Transfer-Encoding", "Connection"))
    assert client.get("/next").text == "/next"


def test_a_response_is_dated(serve, site):
    service = serve(site)
    for target in "/", "/missing":
        assert parsedate_to_datetime(service.get(target).headers["Date"]).tzname() == "UTC"


def test_a_path_without_a_route_is_404_and_is_not_repeated_as_markup(serve):
    client = serve("").connect()
    response = client.get("/%3Cscript%3E")
    assert (response.status, response.headers.get_content_type()) == (404, "text/plain")
    assert client.get().status == 404


def test_the_longest_prefix_of_whole_normalised_segments_wins(serve, app):
    client = serve(app.config + "[Route /private]\nDeny=yes\n[Route /private/open]\nApp=app").connect()
    expected = {
        "/private": 404, "/private/": 404, "/private/a": 404, "/private?a": 404, "/privateer": 200,
        "//private/a": 404, "/./private": 404, "/a/../private": 404, "/%70rivate": 404, "/private%2fa": 404,
        "/private/open": 200, "/private/opener": 404, "/private/open/../a": 404, "http://a/private": 404,
    }
    assert {target: client.get(target).status for target in expected} == expected


@pytest.mark.parametrize("limit", [1024, 64 * 1024, 256 * 1024])
def test_the_limit_for_a_head_can_be_set(serve, app, limit):
    service = serve(app.config + f"[Server]\nMaxHeaderSize={limit}")
    client = service.connect().send(head_of_size(limit))
    assert client.read_response().status == 200
    assert len(app.requests[0].headers["X-Fill"]) > limit - 50
    assert client.send(head_of_size(limit + 1)).read_response().status == 431
    assert service.connect().send(head_of_size(limit + 50_000)).read_response().status == 431


def test_a_reload_says_when_a_new_limit_for_heads_needs_a_restart(serve, site):
    service = serve(site)
    service.config.write_text(site + "[Server]\nMaxHeaderSize=2K")
    assert "restart" not in service.reload().stdout
    assert service.connect().send(head_of_size(3000)).read_response().status == 431

    service.config.write_text(site + "[Server]\nMaxHeaderSize=64K")
    reload = service.reload()
    assert reload.returncode == 0 and "MaxHeaderSize= takes effect after a restart" in reload.stdout
    assert service.restart().connect().send(head_of_size(30_000)).read_response().status == 200


@pytest.mark.parametrize("fields, gathered", [({}, True), ({"X-Accel-Buffering": "no"}, False),
                                              ({"Content-Type": "text/event-stream"}, False)])
def test_a_page_that_comes_in_quick_pieces_is_sent_with_its_length(serve, upstream, fields, gathered):
    app = upstream()
    client = serve(app.config).connect()

    def has_length():
        client.send(encode_request())
        request = app.take().begin(200, fields).send_chunk(b"one")
        request.wire.wait_consumed()
        client.is_quiet(0.002)
        request.send_chunk(b"two").end()
        response = client.read_response()
        assert response.text == "onetwo"
        return "Content-Length" in response.headers

    # On a busy machine the pieces may be too far apart, or lull may read them as one.
    wait_for(lambda: [has_length() for _ in range(3)] == [gathered] * 3)
