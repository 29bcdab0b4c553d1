"""The idle exit: it comes when nothing happens, and never while something does."""
import time

import pytest

from harness import encode_request, wait_for

IDLE = 0.2
SOON_IDLE = f"[Server]\nIdleTimeoutSec={IDLE}s\n"


def outlasts_three_idle_periods(service):
    time.sleep(3 * IDLE)
    return service.milestones == ["READY"]


def test_an_idle_server_exits_and_the_next_request_starts_another(serve, site):
    service = serve(site + SOON_IDLE, on_demand=True)
    for life in 1, 2, 3:
        asked = time.monotonic()
        assert service.get().text == "hello"
        assert service.wait_exit(life) == 0
        assert time.monotonic() - asked >= IDLE
        assert not service.processes()
    assert service.milestones == ["READY", "STOPPING"] * 3


def test_a_server_that_nobody_ever_asks_exits(serve, site):
    assert serve(site + SOON_IDLE).wait_exit() == 0


def test_the_client_that_woke_the_server_is_served_however_short_the_timeout(serve, site):
    service = serve(site + "[Server]\nIdleTimeoutSec=1ms", on_demand=True)
    assert [service.get().text for _ in range(10)] == ["hello"] * 10
    assert service.starts <= 10


def test_the_timeout_counts_from_the_last_request(serve, site):
    service = serve(site + "[Server]\nIdleTimeoutSec=600ms", on_demand=True)
    for _ in range(4):
        time.sleep(0.1)
        asked = time.monotonic()
        assert service.get().status == 200
    assert service.wait_exit() == 0
    assert time.monotonic() - asked >= 0.6


@pytest.mark.parametrize("sent", [0, 10], ids=["silent", "half a head"])
def test_a_new_connection_keeps_the_server(serve, site, sent):
    service = serve(site + SOON_IDLE, on_demand=True)
    client = service.connect().send(encode_request()[:sent])
    service.wait_ready()
    assert outlasts_three_idle_periods(service)
    assert client.send(encode_request()[sent:]).read_response().text == "hello"


def test_a_kept_connection_keeps_the_server_until_it_closes(serve, site):
    service = serve(site + SOON_IDLE, on_demand=True, store=16)
    client = service.connect()
    assert client.get().status == 200
    assert outlasts_three_idle_periods(service)
    assert not client.get().closes
    client.close()
    assert service.wait_exit() == 0


def test_the_server_exits_once_a_kept_connection_has_timed_out(serve, site):
    service = serve(site + SOON_IDLE + "KeepAliveTimeoutSec=400ms", on_demand=True)
    client = service.connect()
    assert client.get().status == 200
    assert service.wait_exit() == 0
    assert client.read_to_end() == b""


def test_a_download_that_lasts_three_idle_periods_is_complete(serve, site, big_file):
    service = serve(site + SOON_IDLE, on_demand=True)
    with service.connect().send(encode_request(target="/big")) as client:
        head = client.read_head()
        assert outlasts_three_idle_periods(service)
        assert client.read_body(head) == bytes(big_file)
    assert service.wait_exit() == 0


def test_a_slow_upload_answer_and_stream_are_all_work(serve, app):
    service = serve(app.config + SOON_IDLE, on_demand=True)
    upload = encode_request("POST", "/slow", body="question")
    with service.connect().send(upload[:-4]).wait_consumed() as client:
        assert outlasts_three_idle_periods(service)
        client.send(upload[-4:])
        slow = app.take()
        assert outlasts_three_idle_periods(service)
        slow.begin().send_chunk(b"ans")
        assert outlasts_three_idle_periods(service)
        slow.send_chunk(b"wer").end()
        assert client.read_response().text == "answer"
    assert service.wait_exit() == 0


def test_a_client_that_leaves_a_slow_request_does_not_keep_the_server(serve, app):
    service = serve(app.config + "ResponseTimeoutSec=1h\n" + SOON_IDLE, on_demand=True)
    with service.connect().send(encode_request(target="/slow")):
        app.take()
    assert service.wait_exit() == 0


def test_asking_for_the_status_is_not_activity(serve, site):
    service = serve(site + "[Server]\nIdleTimeoutSec=1s")
    wait_for(lambda: service.status()["state"] == "asleep" and service.exits, "the idle exit")
    assert service.exits == [0]


def test_infinity_turns_the_idle_exit_off_until_a_reload_turns_it_on(serve, site):
    service = serve(site + "[Server]\nIdleTimeoutSec=infinity")
    assert outlasts_three_idle_periods(service)
    service.config.write_text(site + SOON_IDLE)
    assert service.reload().returncode == 0
    assert service.wait_exit() == 0


def test_a_server_that_bound_its_own_socket_stays(serve, site, folder):
    service = serve(site + SOON_IDLE, arguments=["--listen", folder / "own.sock"])
    assert service.get().status == 200
    assert outlasts_three_idle_periods(service)
