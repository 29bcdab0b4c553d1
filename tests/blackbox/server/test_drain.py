"""The lame duck: how the server stops when it has no descriptor store."""
import signal
import threading
import time

import pytest

from harness import encode_request, process
from harness.upstream import encode_head

PATIENT = "[Server]\nDrainTimeoutSec=1h\n"
DEADLINE = 0.3
IMPATIENT = f"[Server]\nDrainTimeoutSec={DEADLINE}s\n"
SLOW = encode_request(target="/slow")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_request_in_progress_is_finished(serve, app, number):
    service = serve(app.config + PATIENT)
    client = service.connect().send(SLOW)
    slow = app.take()
    service.begin_stop(number)
    assert service.status()["state"] == "draining"

    slow.respond(body="done")
    response = client.read_response()
    assert (response.text, response.closes) == ("done", True)
    assert service.wait_exit() == 0


def test_a_server_without_clients_stops_at_once(serve, site):
    assert serve(site + PATIENT).stop() == 0


def test_an_idle_connection_is_not_closed_but_told_to_close_with_its_next_answer(serve, app):
    service = serve(app.config + PATIENT)
    client = service.connect()
    assert not client.get().closes
    service.begin_stop()
    assert client.is_quiet(0.5)
    process.wait_resting(service.pid)

    response = client.post("/", "order")
    assert (response.text, response.closes) == ("order", True)
    assert client.read_to_end() == b""
    assert service.wait_exit() == 0


def test_the_stop_ends_when_the_last_idle_connection_is_closed(serve, site):
    service = serve(site + PATIENT)
    with service.connect() as client:
        assert client.get().status == 200
        service.begin_stop()
    assert service.wait_exit() == 0


@pytest.mark.parametrize("sent", [0, 1, 30, -3], ids=["nothing", "one byte", "half a head", "half a body"])
def test_a_request_that_has_not_fully_arrived_is_waited_for(serve, app, sent):
    service = serve(app.config + PATIENT)
    post = encode_request("POST", body="payload")
    client = service.connect().send(post[:sent]).wait_consumed()
    assert service.get().status == 200, "connections are accepted in order"
    service.begin_stop()
    assert client.is_quiet(0.2)
    assert client.send(post[sent:]).read_response().text == "payload"
    assert service.wait_exit() == 0


def test_a_download_is_finished(serve, site, big_file):
    service = serve(site + PATIENT)
    with service.connect().send(encode_request(target="/big")) as client:
        head = client.read_head()
        service.begin_stop()
        assert client.read_body(head) == bytes(big_file)
    assert service.wait_exit() == 0


def test_a_connection_that_was_promised_keep_alive_before_the_stop_gets_one_more_answer(serve, app):
    service = serve(app.config + PATIENT)
    client = service.connect().send(SLOW)
    stream = app.take().begin().send_chunk(b"early")
    head = client.read_head()
    service.begin_stop()
    stream.end()
    assert client.read_body(head) == b"early"

    assert head.closes or client.post("/", "late").text == "late"
    assert service.wait_exit() == 0


@pytest.mark.parametrize("store", [0, 16], ids=["no store", "store"])
@pytest.mark.parametrize("streams", [False, True], ids=["request", "stream"])
def test_slow_work_does_not_make_new_clients_wait(serve, app, store, streams):
    def begin_slow():
        client, slow = service.connect().send(SLOW), app.take()
        return client, slow.begin().send_chunk(b"a") if streams else slow

    def finish(client, slow):
        slow.end() if streams else slow.respond(body="a")
        with client:
            assert client.read_response().text == "a"

    def serves_newcomers():
        time.sleep(0.3)  # past the grace that idle connections get
        response = service.post("/", "new")
        return response.text == "new" and response.closes

    service = serve(app.config + PATIENT, store=store)
    before = begin_slow()
    service.begin_stop()
    assert serves_newcomers()
    during = begin_slow()
    finish(*before)
    assert serves_newcomers()
    finish(*during)
    assert service.wait_exit() == 0


def test_clients_that_overlap_without_end_cannot_keep_a_stopping_server(serve, app):
    service = serve(app.config + IMPATIENT)
    client, slow = service.connect().send(SLOW), app.take()
    service.restart(wait=False)
    service.wait_notification("STOPPING=1")
    while service.starts == 1:
        following = service.connect().send(SLOW)
        time.sleep(0.02)
        slow.respond()
        with client:
            assert client.read_response().status == 200
        client, slow = following, app.take()
    assert service.exits == [0]


def test_what_outlasts_the_deadline_is_cut_and_logged(serve, app):
    service = serve(app.config + IMPATIENT)
    idle = service.connect()
    assert idle.get().status == 200
    waiting = service.connect().send(SLOW)
    app.take()
    streaming = service.connect().send(SLOW)
    app.take().begin().send_chunk(b"part")
    head = streaming.read_head()

    stopped = time.monotonic()
    assert service.stop() == 0
    assert time.monotonic() - stopped >= DEADLINE
    assert "DrainTimeoutSec" in service.log
    assert idle.read_to_end() == b""
    assert not waiting.read_to_end().startswith(b"HTTP/1.1 2")
    with pytest.raises(ConnectionError):
        streaming.read_body(head)


def test_a_request_that_begins_during_the_stop_has_a_deadline_of_its_own(serve, app):
    service = serve(app.config + "[Server]\nDrainTimeoutSec=2s")
    service.connect().send(SLOW)
    app.take()
    service.begin_stop()
    time.sleep(0.4)

    began = time.monotonic()
    late = service.connect().send(SLOW)
    app.take()
    late.read_to_end()
    assert time.monotonic() - began >= 2
    assert service.wait_exit() == 0


@pytest.mark.parametrize("tunnel", [False, True], ids=["event stream", "tunnel"])
def test_what_has_no_end_is_cut_at_the_deadline_of_the_stop_and_a_plain_request_is_not(serve, app, tunnel):
    upgrade = {"Connection": "upgrade", "Upgrade": "websocket"}
    service = serve(app.config + "[Server]\nDrainTimeoutSec=3s")
    service.connect().send(SLOW)
    app.take()
    stopped = time.monotonic()
    service.begin_stop()
    time.sleep(1.5)

    plain, slow = service.connect().send(SLOW), app.take()
    endless = service.connect().send(encode_request(target="/slow", headers=upgrade if tunnel else None))
    if tunnel:
        app.take().send(encode_head(101, upgrade))
    else:
        app.take().begin(headers={"Content-Type": "text/event-stream"})
    assert endless.read_head().status == (101 if tunnel else 200)
    assert endless.read_to_end() == b""
    assert time.monotonic() - stopped >= 3

    slow.respond(body="in time")
    assert plain.read_response().text == "in time"
    assert service.wait_exit() == 0


def test_a_second_interrupt_cuts_at_once_but_a_second_sigterm_does_not(serve, app):
    service = serve(app.config + PATIENT)
    client = service.connect().send(SLOW)
    app.take()
    service.begin_stop(signal.SIGINT)
    service.signal(signal.SIGTERM)
    assert client.is_quiet(0.3)

    service.signal(signal.SIGINT)
    assert not client.read_to_end().startswith(b"HTTP/1.1 2")
    assert service.wait_exit() == 0


def test_a_client_that_arrives_together_with_the_signal_is_served(serve, app):
    service = serve(app.config + PATIENT)
    with service.frozen():
        client = service.connect().send(encode_request("POST", body="order"))
        service.restart(wait=False)
    with client:
        assert client.read_response().text == "order"
    service.wait_ready(2)
    assert [each.body for each in app.requests] == [b"order"]


@pytest.mark.parametrize("kind", ["file", "stream"])
def test_a_request_behind_the_last_response_does_not_reset_it_over_tcp(serve, site, folder, app, kind):
    size = 3_000_000
    (folder / "site/large").write_bytes(bytes(size))
    service = serve(site + "[Route /slow]\nApp=app\n" + app.section(), listen=[("127.0.0.1", 0)])
    client = service.connect()
    assert client.get().status == 200
    service.begin_stop()

    client.send(encode_request(target="/large" if kind == "file" else "/slow"))
    if kind == "stream":
        stream = app.take().begin()
        threading.Thread(target=lambda: stream.send_chunk(bytes(size)).end()).start()
    head = client.read_head()
    client.send(encode_request())
    process.wait_resting(service.pid)
    assert head.closes and client.read_body(head) == bytes(size)
    assert service.wait_exit() == 0
