"""Idle connections pass through the descriptor store to the next instance, if they are provably clean."""
import contextlib
import signal
import time

import pytest

from harness import encode_request, process, wait_for

PATIENT = "[Server]\nDrainTimeoutSec=1h\n"
PAST_THE_GRACE = 0.3
LOOPBACK = ("127.0.0.1", 0)
GATED = ["sh", "-c", 'while [ -e gate ]; do sleep 0.01; done; exec "$@"', "sh"]


def used_connection(service):
    client = service.connect()
    assert not client.get().closes
    return client


@contextlib.contextmanager
def between_instances(service):
    """Restarts a GATED service. The block runs when the old process has gone and the new has not begun."""
    (service.folder / "gate").touch()
    service.restart(wait=False).wait_exit(1)
    yield
    (service.folder / "gate").unlink()


def test_an_idle_connection_survives_any_number_of_restarts(serve, app):
    service = serve(app.config + PATIENT, store=16)
    client = used_connection(service)
    for number in range(5):
        service.restart()
        if number != 2:
            response = client.post("/", f"order {number}")
            assert (response.text, response.closes) == (f"order {number}", False)
    assert service.exits == [0] * 5


def test_the_successor_empties_the_store_so_that_its_close_is_a_real_one(serve, site):
    service = serve(site + PATIENT, store=16)
    client = used_connection(service)
    service.restart()
    wait_for(lambda: not service.stored, "the store to be emptied")
    assert "FDNAME=lull-connection-1" in service.notifications
    assert client.get(headers={"Connection": "close"}).text == "hello"
    assert client.read_to_end() == b""


def test_a_connection_that_has_sent_nothing_yet_is_handed_over(serve, site):
    service = serve(site + PATIENT, store=16)
    client = service.connect()
    assert service.get().status == 200, "connections are accepted in order"
    service.restart()
    assert client.get().text == "hello"


@pytest.mark.parametrize("message", [
    encode_request("HEAD"),
    encode_request("POST", body=bytes(300_000)),
    encode_request(headers={"X-Blanks": "  a \t", "X-Empty": ""}),
    encode_request(target="/a%20b?c=%00&d"),
    encode_request(target="/chunked"),
    encode_request("POST", headers={"Expect": "100-continue"}, body="eager"),
    encode_request(target="/denied", body="discarded"),
    b"GET / HTTP/1.1\nHost: a\n\n",
], ids=["HEAD", "large body", "blanks", "escapes", "chunked response", "Expect", "refused body",
        "bare line feeds"])
def test_a_connection_is_proved_clean_after_any_request_of_known_length(serve, app, message):
    service = serve(app.config + "[Route /denied]\nDeny=yes\n" + PATIENT, store=16)
    client = service.connect().send(message)
    while (response := client.read_response(message.split()[0].decode())).status == 100:
        pass
    assert not response.closes
    service.restart()
    assert client.post("/", "next").text == "next"


def test_a_tcp_connection_is_handed_over(serve, app):
    service = serve(app.config + PATIENT, listen=[LOOPBACK], store=16)
    client = used_connection(service)
    service.restart()
    service.wait_notification("STOPPING=1")
    response = client.post("/", "order")
    assert (response.text, response.closes) == ("order", False)
    assert app.requests[-1].headers["X-Forwarded-For"] == "127.0.0.1"


def test_many_connections_of_several_listeners_are_handed_over(serve, site, folder):
    service = serve(site + PATIENT, listen=[folder / "a.sock", folder / "b.sock"], store=256)
    clients = [service.connect(address) for address in service.addresses * 128]
    assert {client.get().status for client in clients} == {200}
    service.restart()
    assert service.status()["connections"] == 256
    assert {client.get().text for client in clients} == {"hello"}


def test_connections_stay_lame_ducks_until_the_rest_fit_in_the_store(serve, site):
    service = serve(site + PATIENT, store=2)
    clients = [used_connection(service) for _ in range(5)]
    service.restart(wait=False)
    assert clients[0].is_quiet(PAST_THE_GRACE)
    assert (service.stored, service.exits) == ([], [])

    assert [client.get().closes for client in clients[:3]] == [True] * 3
    service.wait_ready(2)
    assert [client.get().closes for client in clients[3:]] == [False] * 2


def test_at_the_drain_deadline_clean_connections_are_still_handed_over(serve, site):
    service = serve(site + "[Server]\nDrainTimeoutSec=300ms", store=16)
    clean = used_connection(service)
    unprovable = used_connection(service).send(b"GE").wait_consumed()
    service.restart()
    assert unprovable.read_to_end() == b""
    assert clean.get().text == "hello"


def test_a_connection_that_carried_a_chunked_request_stays_a_lame_duck(serve, app):
    service = serve(app.config + PATIENT, store=16)
    client = service.connect()
    assert client.post("/", [b"chunk"]).text == "chunk"
    service.restart(wait=False)
    assert client.is_quiet(PAST_THE_GRACE)
    assert (service.stored, service.exits) == ([], [])
    assert client.post("/", "order").text == "order"
    service.wait_ready(2)


def test_an_idle_connection_does_not_wait_in_the_store_for_someone_else_s_slow_request(serve, app):
    service = serve(app.config + PATIENT, store=16)
    idle = used_connection(service)
    busy = service.connect().send(encode_request(target="/slow"))
    slow = app.take()
    service.restart(wait=False)
    time.sleep(PAST_THE_GRACE)

    assert idle.post("/", "order").text == "order"
    slow.respond()
    assert busy.read_response().status == 200
    service.wait_ready(2)


def test_an_idle_connection_does_not_wait_in_the_store_for_an_unprovable_one(serve, app):
    service = serve(app.config + PATIENT, store=16)
    idle = used_connection(service)
    unprovable = used_connection(service).send(b"GE").wait_consumed()
    service.restart(wait=False)
    time.sleep(PAST_THE_GRACE)

    assert idle.post("/", "order").text == "order"
    unprovable.close()
    service.wait_ready(2)


def test_a_connection_whose_download_ends_during_the_stop_is_handed_over(serve, site, big_file):
    service = serve(site + PATIENT, store=16)
    client = service.connect().send(encode_request(target="/big"))
    head = client.read_head()
    service.restart(wait=False)
    time.sleep(PAST_THE_GRACE)
    assert len(client.read_body(head)) == big_file
    service.wait_ready(2)
    assert client.get().text == "hello"


def test_a_connection_whose_stream_ends_during_the_stop_is_handed_over(serve, app):
    service = serve(app.config + PATIENT, store=16)
    client = service.connect().send(encode_request(target="/slow"))
    stream = app.take().begin().send_chunk(b"all")
    head = client.read_head()
    service.restart(wait=False)
    time.sleep(PAST_THE_GRACE)
    stream.end()
    assert client.read_body(head) == b"all"
    service.wait_ready(2)
    assert client.post("/", "order").text == "order"


def test_a_pipelined_request_behind_a_stream_is_answered_by_the_server_that_has_read_it(serve, app):
    service = serve(app.config + PATIENT, store=16)
    client = service.connect().send(encode_request(target="/slow") + encode_request("POST", body="order"))
    stream = app.take().begin().send_chunk(b"all")
    head = client.read_head()
    service.restart(wait=False)
    time.sleep(PAST_THE_GRACE)
    stream.end()
    assert client.read_body(head) == b"all"
    response = client.read_response()
    assert (response.text, response.closes) == ("order", True)
    service.wait_ready(2)


def test_clients_may_send_or_leave_while_their_connections_are_in_the_store(serve, app):
    service = serve(app.config + PATIENT, store=16, wrapper=GATED)
    sending, leaving = used_connection(service), used_connection(service)
    with between_instances(service):
        assert len(service.stored) == 2
        sending.send(encode_request("POST", body="order"))
        leaving.close()
    assert sending.read_response().text == "order"
    wait_for(lambda: service.status()["connections"] == 1, "the closed connection to be dropped")
    process.wait_resting(service.pid)


def test_an_adopted_connection_has_the_keep_alive_timeout(serve, site):
    service = serve(site + PATIENT, store=16)
    client = used_connection(service)
    service.config.write_text(site + "[Server]\nHeaderTimeoutSec=1ms\nKeepAliveTimeoutSec=500ms")
    began = time.monotonic()
    service.restart()
    assert client.read_to_end() == b""
    assert time.monotonic() - began >= 0.5


def test_connections_are_adopted_even_above_a_lowered_limit(serve, site):
    service = serve(site + PATIENT, store=16)
    clients = [used_connection(service) for _ in range(5)]
    service.config.write_text(site + "[Server]\nMaxConnections=2")
    service.restart()
    assert [client.get().text for client in clients] == ["hello"] * 5


def test_a_successor_with_a_bad_config_answers_a_request_that_waits_in_the_store(serve, site):
    service = serve(site + PATIENT, store=16, wrapper=GATED)
    client = used_connection(service)
    service.config.write_text("nonsense")
    with between_instances(service):
        client.send(encode_request())
    assert client.read_response().status == 503
    assert service.wait_exit(2) == 78


def test_a_stop_without_a_successor_closes_idle_connections_promptly(serve, site):
    service = serve(site + PATIENT, store=16)
    client = used_connection(service)
    assert service.stop() == 0
    assert client.read_to_end() == b""


def test_connections_stay_lame_ducks_when_the_store_cannot_be_reached(serve, site, folder):
    service = serve(site + PATIENT, store=16, env={"NOTIFY_SOCKET": folder / "gone"}, on_demand=True)
    client = used_connection(service)
    service.signal(signal.SIGTERM)
    assert client.is_quiet(PAST_THE_GRACE)
    process.wait_resting(service.pid)
    assert client.get().text == "hello"
    assert service.wait_exit() == 0


FIRST = encode_request("POST", "/1", {"Host": "a"}, "one")
SECOND = encode_request("POST", "/2", {"Host": "a"}, "two")
PIPELINE = FIRST + SECOND
ENDS = [len(FIRST), len(PIPELINE)]


@pytest.mark.parametrize("offset", range(len(PIPELINE) + 1))
def test_sigterm_at_every_byte_of_two_pipelined_requests_corrupts_nothing(serve, app, offset):
    """Each offset has a server of its own, because one unprovable connection holds back all others."""
    service = serve(app.config + PATIENT, store=16)
    client = service.connect().send(PIPELINE[:offset]).wait_consumed()
    assert service.get("/~/health").status == 200, "connections are accepted in order"
    responses = [client.read_response() for end in ENDS if end <= offset]

    service.restart(wait=False)
    is_clean = offset in [0, *ENDS]
    if is_clean:
        service.wait_ready(2)
    else:
        service.wait_notification("STOPPING=1")
        assert client.is_quiet(PAST_THE_GRACE)
        assert (service.stored, service.exits) == ([], [])

    # The second request may stay undone only behind a response that announces the close.
    client.send(PIPELINE[offset:])
    while len(responses) < 2 and not any(response.closes for response in responses):
        responses.append(client.read_response())
    expected = [b"one"] if 0 < offset < len(FIRST) else [b"one", b"two"]
    assert [response.body for response in responses] == expected
    assert responses[-1].closes != is_clean
    service.wait_ready(2)
    assert [each.body for each in app.requests] == expected
