"""The pause that a backup asks for on the control socket, which lasts only while it stays connected."""
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for


@pytest.fixture
def ask(site, cleanup):
    """ask() sends the request, and returns the connection."""
    def ask():
        control = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        control.settimeout(60)
        control.connect(str(site.service.control))
        control.send(b"standstill")
        return control

    return ask


@pytest.fixture
def visit(site, cleanup):
    """visit(path) begins a request, and returns its future."""
    threads = cleanup.enter_context(ThreadPoolExecutor(8))
    return lambda path="/": threads.submit(site.service.get, path)


def hear(control):
    return control.recv(4096).decode()


def wait_queued(site, count):
    wait_for(lambda: site.service.status()["apps"][0]["queued"] == count, "requests to wait")


@pytest.mark.parametrize("ending", ["word", "hang-up"])
def test_requests_wait_until_the_client_is_done_or_gone(site, ask, visit, ending):
    service = site.start()
    control = ask()
    assert hear(control).startswith("proved")
    assert service.status()["state"] == "paused" and service.status()["apps"][0]["instances"] == 0
    waiting = visit()
    wait_queued(site, 1)

    if ending == "word":
        control.send(b"done")
        assert hear(control).startswith("ok")
    else:
        control.close()
    assert waiting.result().text == "one"
    assert service.status()["state"] == "serving"


def test_it_ends_before_a_request_would_time_out(site, ask, visit):
    site.start(app="ResponseTimeoutSec=2s")
    control = ask()
    assert hear(control).startswith("proved")
    assert visit().result().text == "one"
    assert hear(control) == "failed\nthe pause would outlast ResponseTimeoutSec=2s of app site"


def test_it_ends_before_the_queue_is_full(site, ask, visit):
    site.start(app="MaxQueue=4\nResponseTimeoutSec=1h")
    control = ask()
    assert hear(control).startswith("proved")
    assert [page.result().text for page in [visit() for _ in range(3)]] == ["one"] * 3
    assert "MaxQueue=4" in hear(control)


def test_a_long_request_is_not_cut_and_keeps_nobody_waiting(site, ask, visit):
    site.start(server="DrainTimeoutSec=500ms")
    slow = visit("/slow")
    site.wait_event("one", "slow")
    control = ask()
    assert site.served() == "one"
    assert "still has a request or a hold" in hear(control)
    site.open("slow")
    assert slow.result().text == "one" and site.events("start") == ["one"]


def test_a_pause_of_the_user_outlasts_it(site, ask):
    service = site.start()
    assert site.lull("pause").returncode == 0
    control = ask()
    assert hear(control).startswith("proved")
    control.send(b"done")
    assert hear(control).startswith("ok")
    assert service.status()["state"] == "paused"
    assert site.lull("resume").returncode == 0 and site.served() == "one"


@pytest.mark.parametrize("order", ["reload", "resume", "stop"])
def test_it_gives_way_to_other_orders_and_says_so(site, ask, visit, order):
    service = site.start(app="ResponseTimeoutSec=1h")
    control = ask()
    assert hear(control).startswith("proved")
    waiting = visit()
    wait_queued(site, 1)
    assert (service.stop() if order == "stop" else site.lull(order).returncode) == 0
    assert waiting.result().text == "one"
    assert hear(control).startswith("stopping")
