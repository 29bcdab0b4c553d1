"""Limits and timeouts: a client that is slow, large or gone costs nobody else an answer."""
import contextlib
import socket
import struct
import threading
import time

import pytest

from harness import encode_request, process, wait_for
from harness.client import encode_chunk

SHORT = 0.3
TIMEOUTS = ["HeaderTimeoutSec", "KeepAliveTimeoutSec", "TransferTimeoutSec"]


def only_short(key=None, seconds=SHORT):
    return "[Server]\n" + "".join(f"{each}={seconds if each == key else 'infinity'}\n" for each in TIMEOUTS)


@contextlib.contextmanager
def lasts(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began >= seconds


def is_no_success(reply):
    return reply == b"" or reply.startswith(b"HTTP/1.1 408")


def test_a_new_connection_that_stays_silent_is_closed(serve, site):
    service = serve(site + only_short("HeaderTimeoutSec"))
    with lasts(SHORT):
        assert is_no_success(service.connect().read_to_end())


@pytest.mark.parametrize("earlier", [0, 1], ids=["first request", "later request"])
@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nX-Slow: "], ids=["target", "field"])
def test_dribbling_does_not_extend_the_time_for_a_head(serve, site, earlier, start):
    service = serve(site + only_short("HeaderTimeoutSec", 0.5))
    with lasts(0.5):
        client = service.connect().send(encode_request() * earlier + start)
        assert [client.read_response().status for _ in range(earlier)] == [200] * earlier
        with contextlib.suppress(ConnectionError):
            wait_for(lambda: not client.send(b"x").is_quiet(0.02), "the connection to end")
    assert is_no_success(client.read_to_end())


def test_a_kept_connection_is_closed_after_its_own_timeout(serve, site):
    client = serve(site + only_short("KeepAliveTimeoutSec")).connect()
    with lasts(SHORT):
        assert client.get().status == 200
        assert client.read_to_end() == b""


@pytest.mark.parametrize("key", ["HeaderTimeoutSec", "TransferTimeoutSec"])
def test_a_kept_connection_is_subject_to_no_other_timeout(serve, site, key):
    client = serve(site + only_short(key, 0.5)).connect()
    assert client.get().status == 200
    assert client.is_quiet(0.8)
    assert client.get().status == 200


def test_time_spent_waiting_for_the_app_is_not_held_against_the_client(serve, app):
    client = serve(app.config + "[Server]\n" + "".join(f"{key}=500ms\n" for key in TIMEOUTS)).connect()
    client.send(encode_request("POST", "/slow", body="question"))
    slow = app.take()
    assert client.is_quiet(0.8)
    slow.begin().send_chunk(b"ans")
    head = client.read_head()
    time.sleep(0.8)
    slow.send_chunk(b"wer").end()
    assert client.read_body(head) == b"answer"


def test_a_stalled_upload_is_cut_and_never_looks_complete(serve, app):
    service = serve(app.config + only_short("TransferTimeoutSec"))
    with lasts(SHORT):
        client = service.connect().send(encode_request("POST", body="payload")[:-2])
        assert is_no_success(client.read_to_end())
    assert app.requests == []


def test_an_upload_that_makes_progress_may_take_longer_than_the_timeout(serve, app):
    client = serve(app.config + only_short("TransferTimeoutSec", 1)).connect()
    client.send(encode_request("POST", headers={"Content-Length": 30}))
    for _ in range(30):
        time.sleep(0.05)
        client.send(b"x")
    assert client.read_response().text == "x" * 30


def test_a_download_that_is_not_read_is_cut(serve, site, big_file):
    service = serve(site + only_short("TransferTimeoutSec") + "IdleTimeoutSec=1ms", on_demand=True)
    with lasts(SHORT):
        client = service.connect().send(encode_request(target="/big"))
        assert service.wait_exit() == 0
    assert 0 < len(client.read_to_end()) < big_file


def test_a_stream_that_is_not_read_is_cut_and_frees_the_app(serve, app):
    client = serve(app.config + only_short("TransferTimeoutSec")).connect()
    client.send(encode_request(target="/slow"))
    stream = app.take().begin()
    with lasts(SHORT), pytest.raises(ConnectionError):
        for _ in range(1000):
            stream.send_chunk(bytes(65536))
    with pytest.raises(ConnectionError):
        client.read_response()


def test_a_download_that_makes_progress_may_take_longer_than_the_timeout(serve, site, big_file):
    client = serve(site + only_short("TransferTimeoutSec", 1)).connect().send(encode_request(target="/big"))
    assert client.read_head().status == 200
    for _ in range(32):
        time.sleep(0.05)
        assert client.read(big_file // 32) == bytes(big_file // 32)


def test_a_reload_applies_new_timeouts(serve, site):
    service = serve(site + only_short())
    service.config.write_text(site + only_short("HeaderTimeoutSec"))
    assert service.reload().returncode == 0
    assert is_no_success(service.connect().read_to_end())


@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
def test_a_body_may_have_exactly_the_largest_size(serve, app, chunked):
    def post(size):
        return service.post("/", [b"x" * 1000, b"x" * (size - 1000)] if chunked else b"x" * size)

    service = serve(app.config + "[Server]\nMaxBodySize=2K")
    assert post(2048).text == "x" * 2048
    assert post(2049).status == 413
    assert len(app.requests) == 1


def test_a_body_that_would_be_too_large_is_not_asked_for(serve, app):
    service = serve(app.config + "[Server]\nMaxBodySize=1K")
    assert service.request("POST", "/", {"Content-Length": 2000, "Expect": "100-continue"}).status == 413


def test_a_huge_body_is_refused_without_waiting_for_it(serve, app):
    response = serve(app.config).request("POST", "/", {"Content-Length": 64 * 1024 * 1024 + 1})
    assert (response.status, response.closes) == (413, True)


def test_an_endless_chunked_body_is_not_discarded_for_ever(serve, app):
    client = serve(app.config + "[Server]\nMaxBodySize=1K").connect()
    client.send(encode_request("POST", headers={"Transfer-Encoding": "chunked"}))
    chunk = encode_chunk(bytes(65536))
    response = client.send(chunk * 20).read_response()
    assert (response.status, response.closes) == (413, True)
    with pytest.raises(ConnectionError):
        wait_for(lambda: not client.send(chunk), "the server to stop reading")
    assert app.requests == []


@pytest.mark.parametrize("target, status", [("/", 413), ("/denied", 404)])
def test_a_refused_upload_reaches_the_user_of_nginx_as_itself(serve, app, nginx, target, status):
    limit = "64K" if status == 413 else "1M"
    proxy = nginx(serve(app.config + f"[Route /denied]\nDeny=yes\n[Server]\nMaxBodySize={limit}"))
    assert [proxy.post(target, bytes(size)).status for size in [100_000, 1_000_000] * 5] == [status] * 10


def test_clients_above_the_connection_limit_wait_their_turn(serve, site, folder):
    service = serve(site + "[Server]\nMaxConnections=2", listen=[folder / "a.sock", folder / "b.sock"])
    admitted = [service.connect(address) for address in service.addresses]
    assert [client.get().status for client in admitted] == [200, 200]

    waiting = [service.connect(address).send(encode_request(headers={"Connection": "close"}))
               for address in service.addresses * 3]
    process.wait_resting(service.pid)
    assert all(client.is_quiet() for client in waiting)
    assert admitted[0].get().status == 200

    admitted[0].close()
    assert [client.read_response().text for client in waiting] == ["hello"] * 6


def test_a_burst_above_the_connection_limit_loses_nobody(serve, site):
    service = serve(site + "[Server]\nMaxConnections=3", start=False)
    clients = [service.connect().send(encode_request(headers={"Connection": "close"})) for _ in range(100)]
    service.start()
    assert {client.read_response().text for client in clients} == {"hello"}


def test_a_reload_can_raise_the_connection_limit(serve, site):
    service = serve(site + "[Server]\nMaxConnections=1")
    assert service.connect().get().status == 200
    waiting = service.connect().send(encode_request())
    assert waiting.is_quiet(0.1)
    service.config.write_text(site + "[Server]\nMaxConnections=2")
    assert service.reload().returncode == 0
    assert waiting.read_response().status == 200


def test_silent_dribbling_and_stalled_clients_delay_nobody(serve, site, big_file):
    service = serve(site + only_short())
    stalled = [b"", b"GET / HT", encode_request("POST", body="half")[:-2], encode_request(target="/big")]
    for message in stalled * 50:
        service.connect().send(message)
    assert service.get().text == "hello"
    process.wait_resting(service.pid)


@pytest.mark.parametrize("tcp", [False, True], ids=["close", "reset"])
def test_clients_that_vanish_at_any_point_leave_nothing_behind(serve, site, big_file, app, tcp):
    def vanish(client):
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()

    config = site + "[Route /slow]\nApp=app\n" + app.section() + "ResponseTimeoutSec=1h\n" + only_short()
    service = serve(config, listen=[("127.0.0.1", 0)] if tcp else None)
    assert service.get().status == 200
    process.wait_resting(service.pid)
    descriptors = process.descriptor_count(service.pid)

    upload = encode_request("POST", "/slow", body=[b"one", b"two"])
    for length in range(len(upload)):
        vanish(service.connect().send(upload[:length]))

    downloading = service.connect().send(encode_request(target="/big"))
    downloading.read_head()
    waiting = service.connect().send(encode_request(target="/slow"))
    app.take()
    streaming = service.connect().send(encode_request(target="/slow"))
    app.take().begin().send_chunk(b"quiet")
    streaming.read_head()
    for client in downloading, waiting, streaming:
        vanish(client)

    wait_for(lambda: process.descriptor_count(service.pid) <= descriptors, "the descriptors to be closed")
    process.wait_resting(service.pid)
    assert service.status()["connections"] == 0
    assert service.get().text == "hello"


@pytest.mark.parametrize("tcp", [False, True], ids=["Unix", "TCP"])
def test_a_close_that_arrives_together_with_the_last_bytes_is_noticed(serve, site, tcp):
    service = serve(site + only_short(), listen=[("127.0.0.1", 0)] if tcp else None)
    post, get = encode_request("POST", body="order"), encode_request()
    clients = {sent: service.connect() for sent in (post[:2], post[:20], post[:-2], get)}
    assert {client.get().status for client in clients.values()} == {200}

    with service.frozen():
        for sent, client in clients.items():
            client.send(sent).socket.shutdown(socket.SHUT_WR)
    assert clients[get].read_response().text == "hello"
    assert [client.read_to_end() for client in clients.values()] == [b""] * len(clients)


@pytest.mark.parametrize("target", ["/big", "/slow"], ids=["file", "stream"])
def test_a_slow_but_steady_reader_is_never_cut(serve, site, big_file, app, target):
    """Its socket holds more than it reads within the timeout, so for that long the server cannot write."""
    service = serve(site + "[Route /slow]\nApp=app\n" + app.section() + only_short("TransferTimeoutSec", 1))
    client = service.connect().send(encode_request(target=target))
    if target == "/slow":
        threading.Thread(target=app.take().begin().send_chunk, args=[bytes(1 << 20)]).start()
    received = 0
    for _ in range(30):
        time.sleep(0.1)
        received += len(client.socket.recv(13_000 if target == "/slow" else 30_000))
    client.read((big_file if target == "/big" else 1 << 20) - received)
    assert "cutting" not in service.log


@pytest.mark.parametrize("message", [
    encode_request(target="/big"), encode_request("PUT", "/big", body="ab")[:-1],
], ids=["download", "upload"])
def test_a_cut_is_logged(serve, site, big_file, message):
    service = serve(site + only_short("TransferTimeoutSec"))
    service.connect().send(message)
    service.wait_log("TransferTimeoutSec is over: cutting the request for /big")


def test_the_access_log_has_the_bytes_that_an_aborted_download_got(serve, site, big_file):
    service = serve(site + "[Server]\nAccessLog=yes")
    with service.connect().send(encode_request(target="/big")) as client:
        client.read_head()
        client.read(1 << 20)
    assert 1 << 20 <= int(service.wait_log(r"GET /big 200 (\d+) .*\(cut\)")[1]) < 4 << 20
    assert len(service.get("/big").body) == big_file
    service.wait_log(rf"GET /big 200 {big_file} ")
