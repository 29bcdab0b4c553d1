"""What an HTTP app gets of a request, and a client of its answer."""
import os
import random
import socket
import threading

import pytest

from harness import encode_request, wait_for

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
TCP = ("127.0.0.1", 0)


def answer(request):
    request.respond(200, "ok")


def fill(wire, limit=64 << 20):
    """Sends until the other end has stopped taking bytes, and returns how many went."""
    sent = 0
    wire.socket.settimeout(0.3)
    try:
        while sent < limit:
            sent += wire.socket.send(bytes(65536))
    except TimeoutError:
        pass
    wire.socket.settimeout(30)
    return sent


@pytest.mark.parametrize("address", [None, TCP], ids=["unix", "tcp"])
def test_the_request_passes_unchanged_but_for_hop_by_hop_headers(serve, upstream, address):
    app = upstream(answer, address=address)
    connection = serve(app.config).connect()
    connection.send(b"PURGE /a%2Fb//c/../%7e?x=%00&y HTTP/1.1\r\nHost: Example.org:8\r\n"
                    b"X-A: 1\r\nX-Empty:\r\nX-A: 2\r\n"
                    b"Connection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nTE: trailers\r\n\r\n")
    assert connection.read_response().text == "ok"
    request, = app.requests
    assert (request.method, request.target) == ("PURGE", "/a%2Fb//c/../%7e?x=%00&y")
    assert request.headers["Host"] == "Example.org:8"
    assert request.headers.get_all("X-A") == ["1", "2"] and request.headers["X-Empty"] == ""
    assert not {"X-Hop", "Keep-Alive", "TE"} & set(request.headers)


def test_the_response_passes_unchanged_but_for_hop_by_hop_headers(serve, upstream):
    app = upstream(lambda request: request.send(
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        b"HTTP/1.1 299 Odd\r\nDate: Sun, 06 Nov 1994 08:49:37 GMT\r\nX-Empty:\r\n"
        b"Connection: X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n"
        b"Content-Length: 2\r\n\r\nok").finish())
    response = serve(app.config).get("/")
    assert (response.status, response.text, response.headers["X-Empty"]) == (299, "ok", "")
    assert response.headers.get_all("Date") == ["Sun, 06 Nov 1994 08:49:37 GMT"]
    assert not {"X-Hop", "Keep-Alive", "Link"} & set(response.headers)


def test_strip_prefix_takes_the_route_off_the_path(serve, upstream):
    app = upstream(answer)
    service = serve("[Route /api]\nApp=app\nStripPrefix=yes\n" + app.section())
    for target in ["/api", "/api?q", "/api/a%20b?c"]:
        assert service.get(target).status == 200
    assert [request.target for request in app.requests] == ["/", "/?q", "/a%20b?c"]
    assert service.get("/apiary").status == 404


def test_an_existing_file_comes_before_the_app(serve, upstream, folder):
    (folder / "www").mkdir()
    (folder / "www/a.txt").write_text("file")
    service = serve("[Route /]\nRoot=www\nApp=app\n" + upstream(answer).section())
    assert service.get("/a.txt").text == "file"
    assert service.get("/b.txt").text == service.post("/a.txt").text == "ok"


def test_the_app_learns_of_the_peer_from_the_kernel_and_of_the_client_from_nginx(serve, upstream, nginx):
    app = upstream(answer)
    service = serve(app.config)
    service.get("/", {"X-Peer-Uid": "4711", "X_Peer_Pid": "1"})
    seen = app.requests[0].headers
    assert [seen.get_all(f"X-Peer-{name}") for name in ["Uid", "Gid", "Pid"]] == [
        [str(number)] for number in [os.geteuid(), os.getegid(), os.getpid()]]
    assert "X_Peer_Pid" not in seen

    nginx(service, location="proxy_set_header X-Forwarded-For 192.0.2.7; "
                            "proxy_set_header X-Forwarded-Proto https;").get("/")
    seen = app.requests[1].headers
    assert (seen["X-Forwarded-For"], seen["X-Forwarded-Proto"]) == ("192.0.2.7", "https")


@pytest.mark.parametrize("trusted", ["127.0.0.0/8", "192.0.2.0/24"])
def test_a_tcp_peer_is_believed_only_if_it_is_trusted(serve, upstream, trusted):
    app = upstream(answer)
    serve(f"[Server]\nTrustedProxies={trusted}\n" + app.config, listen=[TCP]).get(
        "/", {"X-Forwarded-For": "192.0.2.7", "X-Forwarded-Proto": "https", "X-Peer-Uid": "0"})
    seen = app.requests[0].headers
    believed = trusted.startswith("127")
    assert ("192.0.2.7" in seen["X-Forwarded-For"]) == believed
    assert (seen["X-Forwarded-Proto"] == "https") == believed
    assert "X-Peer-Uid" not in seen


def test_a_large_response_head_passes_and_an_oversized_one_is_502(serve, upstream):
    app = upstream(lambda request: request.respond(200, "ok", {"X-Large": "x" * int(request.target[1:])}))
    connection = serve(app.config).connect()
    assert connection.get("/30000", {"Cookie": "c" * 15000}).headers["X-Large"] == "x" * 30000
    assert connection.get("/40000").status == 502
    assert connection.get("/1").text == "ok"


@pytest.mark.parametrize("sent", [b"Content-Length: 10\r\n\r\nhalf",
                                  b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"])
@pytest.mark.parametrize("pipelined", [b"", encode_request()], ids=["alone", "pipelined"])
def test_a_body_that_ends_early_ends_the_connection(serve, upstream, sent, pipelined):
    app = upstream()
    service = serve(app.config)
    service.connect()  # with an older connection open, libmicrohttpd overlooks one that has failed
    connection = service.connect().send(encode_request() + pipelined)
    request = app.take().send(b"HTTP/1.1 200 OK\r\n" + sent)
    assert connection.read_head().status == 200
    connection.read_until(b"half")
    request.close()
    assert connection.read_to_end() in (b"", b"\r\n")


def test_an_http_1_0_client_gets_a_stream_without_chunks(serve, upstream):
    app = upstream()
    connection = serve(app.config).connect().send(b"GET / HTTP/1.0\r\n\r\n")
    request = app.take().begin()
    assert connection.read_head().closes
    request.send_chunk(b"one").send_chunk(b"two").end()
    assert connection.read_to_end() == b"onetwo"


@pytest.mark.parametrize("address", [None, TCP], ids=["unix", "tcp"])
def test_a_server_that_is_down_is_502(serve, upstream, address):
    app = upstream(answer, address=address)
    service = serve(app.config + "StartTimeoutSec=200ms")
    app.close()
    assert service.get("/").status == 502
    cause = "%s:%d: Connection refused" % app.address if address else f"{app.address}: No such file"
    assert f"cannot be reached: {cause}" in service.status()["apps"][0]["last_error"]


def test_only_requests_that_can_be_repeated_share_a_connection(serve, upstream):
    app = upstream(answer)
    connection = serve(app.config).connect()
    wait_for(lambda: connection.get("/") and app.connections < len(app.requests), "a connection to be reused")
    for method in ["POST", "PUT", "DELETE"]:
        connection.request(method, "/", body="x")
        assert [request.connection for request in app.requests].count(app.requests[-1].connection) == 1


def test_an_app_that_closes_a_kept_connection_at_the_worst_moment_fails_no_request(serve, upstream):
    def answer_once(request):
        first = [earlier.connection for earlier in app.requests].count(request.connection) == 1
        answer(request) if first else request.close()

    app = upstream(answer_once)
    connection = serve(app.config).connect()
    assert [connection.get("/").status for _ in range(10)] == [200] * 10
    assert len(app.requests) > 10


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_request_that_broke_on_a_new_connection_is_not_sent_again(serve, upstream, method):
    app = upstream(lambda request: request.close())
    assert serve(app.config).request(method, "/").status == 502
    assert len(app.requests) == 1


def test_an_upload_is_streamed_and_held_back_by_a_slow_app(serve, upstream):
    app = upstream(read_body=False)
    size = 16 << 20
    connection = serve(app.config).connect().send(encode_request("PUT", "/", {"Content-Length": size}))
    request = app.take()
    sent = fill(connection, size)
    assert sent < 2 << 20
    rest = threading.Thread(target=connection.send, args=[bytes(size - sent)])
    rest.start()
    assert len(request.read_body()) == size
    answer(request)
    assert connection.read_response().text == "ok"
    rest.join()


@pytest.mark.parametrize("framing", [b"Content-Length: 1000000000\r\n", b""], ids=["length", "until close"])
def test_a_download_is_held_back_by_a_slow_client(serve, upstream, framing):
    app = upstream()
    connection = serve(app.config).connect().send(encode_request())
    request = app.take().send(b"HTTP/1.1 200 OK\r\n" + framing + b"\r\n")
    sent = fill(request.wire)
    assert sent < 2 << 20
    connection.read_head()
    assert len(connection.read(sent)) == sent


@pytest.mark.parametrize("size", [100_000, 8 << 20])
def test_an_app_may_refuse_before_it_has_read_the_body(serve, upstream, nginx, size):
    app = upstream(lambda request: (request.respond(413, "no"), request.close()), read_body=False)
    service = serve(app.config)
    for server in [service, nginx(service)]:
        response = server.post("/", bytes(size))
        assert (response.status, response.text) == (413, "no")


def test_an_app_may_answer_while_it_reads(serve, upstream):
    def echo(request):
        request.begin()
        for _ in range(len(body) // 65536):
            request.send_chunk(request.wire.read(65536))
        request.end()

    body = random.Random(1).randbytes(8 << 20)
    assert serve(upstream(echo, read_body=False).config).post("/", body).body == body


def test_a_client_that_leaves_mid_upload_never_looks_complete(serve, upstream):
    app = upstream(read_body=False)
    connection = serve(app.config).connect()
    connection.send(encode_request("POST", "/", {"Transfer-Encoding": "chunked"}) + b"4\r\nhalf\r\n")
    request = app.take()
    assert request.wire.read_chunk() == b"half"
    connection.close()
    assert request.wire.read_to_end() == b""


@pytest.mark.parametrize("listen", [None, [TCP]], ids=["unix", "tcp"])
def test_a_tunnel_carries_early_bytes_bulk_and_each_sides_end(serve, upstream, listen):
    app = upstream()
    service = serve(app.config, listen=listen)
    client = service.connect().send(encode_request("GET", "/", UPGRADE) + b"early")
    request = app.take().send(SWITCHING + b"greeting")
    head = client.read_head()
    assert (head.status, head.headers["Upgrade"], head.headers["Connection"]) == (101, "websocket", "Upgrade")
    assert (client.read(8), request.wire.read(5)) == (b"greeting", b"early")
    assert service.status()["apps"][0]["awake_because"] == "websocket"

    up, down = fill(client), fill(request.wire)
    assert max(up, down) < 16 << 20
    assert (request.wire.read(up), client.read(down)) == (bytes(up), bytes(down))

    client.send(b"bye").socket.shutdown(socket.SHUT_WR)
    assert request.wire.read_to_end() == b"bye"
    request.send(b"farewell").close()
    assert client.read_to_end() == b"farewell"
    wait_for(lambda: service.status()["connections"] == 0)


def test_a_client_that_leaves_a_tunnel_is_heard_to_the_end(serve, upstream):
    app = upstream()
    client = serve(app.config).connect().send(encode_request("GET", "/", UPGRADE))
    request = app.take().send(SWITCHING)
    client.read_head()
    client.send(b"last words").close()
    assert request.wire.read_to_end() == b"last words"


def test_a_declined_upgrade_is_an_ordinary_response_and_an_unasked_one_is_502(serve, upstream):
    def switch_unasked(request):
        request.send(SWITCHING).finish() if request.target == "/unasked" else answer(request)

    app = upstream(switch_unasked)
    connection = serve(app.config).connect()
    assert connection.get("/", UPGRADE).text == "ok"
    assert connection.get("/unasked").status == 502


def test_a_large_handshake_gets_a_large_101(serve, upstream):
    app = upstream()
    client = serve(app.config).connect().send(encode_request("GET", "/", {**UPGRADE, "Cookie": "c" * 13_000}))
    request = app.take().send(SWITCHING[:-2] + b"Set-Cookie: " + b"s" * 8000 + b"\r\n\r\ngreeting")
    head = client.read_head()
    assert (head.status, head.headers["Connection"]) == (101, "Upgrade")
    assert head.headers["Set-Cookie"] == "s" * 8000
    client.send(b"hello")
    assert (client.read(8), request.wire.read(5)) == (b"greeting", b"hello")


@pytest.mark.parametrize("status, kept", [(426, "websocket"), (200, None)])
def test_an_app_may_demand_an_upgrade_but_its_mere_offer_is_dropped(serve, upstream, status, kept):
    client = serve(upstream(lambda request: request.respond(status, "no", UPGRADE)).config).connect()
    for _ in range(2):
        response = client.get()
        assert (response.status, response.headers["Upgrade"]) == (status, kept)
        assert ("upgrade" in response.headers.get("Connection", "").lower()) == bool(kept)
