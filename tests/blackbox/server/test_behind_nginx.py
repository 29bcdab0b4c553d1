"""POSTs on nginx's kept-alive connections, which it never sends again, across every way of changing over."""
import signal
import socket
import time

import pytest

from harness import Traffic, encode_request, wait_for

CYCLES = 25


def assert_each_arrived_once(traffic, app):
    assert traffic.failed == []
    assert sorted(each.body.decode() for each in app.requests) == sorted(traffic.answered)


@pytest.mark.parametrize("store", [0, 256], ids=["lame duck", "hand-off"])
@pytest.mark.parametrize("pause", [0.002, 0.1], ids=["busy", "at the edge of the grace"])
def test_restarts_lose_and_repeat_nothing(serve, app, nginx, store, pause):
    # Without a store, a connection at the bottom of nginx's pool holds the stop until nginx drops it.
    service = serve(app.config, store=store)
    proxy = nginx(service, pool="" if store else "keepalive_timeout 150ms;")
    with Traffic(proxy.address, pause=pause) as traffic:
        for _ in range(CYCLES if pause < 0.1 else CYCLES // 2):
            traffic.wait_progress()
            service.restart()
        traffic.wait_progress()
    assert_each_arrived_once(traffic, app)
    assert set(service.exits) == {0}


def test_reloads_lose_and_repeat_nothing(serve, app, nginx):
    service = serve(app.config)
    with Traffic(nginx(service).address) as traffic:
        for cycle in range(CYCLES):
            traffic.wait_progress()
            service.signal(signal.SIGHUP)
            service.wait_notification("READY=1", cycle + 2)
        traffic.wait_progress()
    assert_each_arrived_once(traffic, app)
    assert service.status()["generation"] == CYCLES + 1


def test_idle_exits_lose_and_repeat_nothing(serve, app, nginx):
    """The pauses sweep across the moment of the exit."""
    service = serve(app.config + "[Server]\nIdleTimeoutSec=10ms", on_demand=True)
    proxy = nginx(service, pool="keepalive_timeout 5ms;")
    sent = []

    def exited_often_enough():
        for pause in range(8, 24):
            sent.append(f"order {len(sent)}")
            assert proxy.post("/", sent[-1]).text == sent[-1]
            time.sleep(pause / 1000)
        return len(service.exits) >= CYCLES

    wait_for(exited_often_enough, timeout=120)
    assert [each.body.decode() for each in app.requests] == sent
    assert set(service.exits) == {0}


def test_nginx_does_lose_a_post_to_a_server_that_closes_an_idle_connection(upstream, nginx):
    """The control for the tests above: here the close and the next request cross, as they do by chance."""
    def closes_after_answering(request):
        request.send(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        request.wire.socket.recv(1, socket.MSG_PEEK)
        request.close()

    with Traffic(nginx(upstream(closes_after_answering)).address, clients=1) as traffic:
        traffic.wait_progress(2)
    assert traffic.failed[0] == ("1", "status 502")


def test_a_restart_of_a_silent_site_does_not_wait_for_nginx_to_drop_its_pool(serve, app, nginx):
    service = serve(app.config + "[Server]\nDrainTimeoutSec=1h", store=256)
    proxy = nginx(service, pool="keepalive_timeout 1h;")
    assert proxy.post("/", "before").text == "before"

    service.restart()
    assert service.status()["connections"] == 1
    assert proxy.post("/", "after").text == "after"
    assert service.status()["connections"] == 1
    assert proxy.log == ""


def test_a_slow_post_spans_a_restart_while_others_are_served(serve, app, nginx, cleanup):
    service = serve(app.config, store=256)
    proxy = nginx(service)
    client = cleanup.enter_context(proxy.connect()).send(encode_request("POST", "/slow", body="slow"))
    slow = app.take()
    with Traffic(proxy.address) as traffic:
        service.restart(wait=False)
        service.wait_notification("STOPPING=1")
        traffic.wait_progress(200)
        slow.respond(body="done")
        assert client.read_response().text == "done"
        service.wait_ready(2)
        traffic.wait_progress()
    app.requests.remove(slow)
    assert_each_arrived_once(traffic, app)
