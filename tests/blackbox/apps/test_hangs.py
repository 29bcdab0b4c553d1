"""Apps that stop answering, and the requests that were waiting for them."""
import contextlib
import os
import signal
import time

import pytest

from harness import process, wait_for

# A probe then has a second.
IMPATIENT = "ResponseTimeoutSec=300ms\nStartTimeoutSec=1\nKeepConnections=no"


def wake(service):
    """A busy machine may need more than one StartTimeoutSec."""
    return wait_for(lambda: (seen := service.get("/")).status == 200 and seen.json()["pid"], "a start")


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: process.state(pid) == "T", "the app to freeze")


@pytest.mark.parametrize("how", ["frozen", "deadlocked"])
@pytest.mark.parametrize("protocol, listen", [("http", "fds"), ("http", "port"), ("fastcgi", "stdin")])
def test_a_hung_instance_is_shown_and_replaced(stage, puppet, protocol, listen, how):
    service = stage(IMPATIENT, protocol=protocol, listen=listen)
    pid = wake(service)
    if how == "frozen":
        freeze(pid)
    assert service.get("/deadlock").status == 504

    wait_for(lambda: service.get("/~/health").status == 503, "health to fail")
    assert "hangs" in service.app()["last_error"]
    puppet.wait_gone(pid)
    wait_for(lambda: service.get("/~/health").status == 200, "a recovery without a request")
    assert service.get("/").json()["pid"] != pid


def test_a_hang_is_noticed_although_every_client_gives_up_first(stage, puppet):
    service = stage(IMPATIENT)
    pid = wake(service)
    with service.ask("/deadlock"):
        puppet.wait("GET /deadlock")
    puppet.wait_gone(pid)


@pytest.mark.parametrize("listen", ["path", "port"])
def test_a_hang_is_noticed_behind_a_backlog_full_of_clients_that_gave_up(stage, puppet, listen):
    """No further request reaches the app, so none can run out of time there."""
    puppet.release("serial narrow")
    service = stage("ResponseTimeoutSec=500ms\nStartTimeoutSec=2\nKeepConnections=no", listen=listen)
    clients = [service.ask("/deadlock").wait_consumed() for _ in range(8)]
    pid = puppet.wait("GET /deadlock")
    for client in clients:
        client.close()
    wait_for(lambda: service.get("/").status == 200, "a replacement")
    assert not process.is_alive(pid)


def test_another_instance_takes_the_requests_of_one_that_is_silent(stage, puppet):
    service = stage("Instances=2\nResponseTimeoutSec=1\nKeepConnections=no")
    wait_for(lambda: len({wake(service) for _ in range(2)}) == 2, "both to answer")
    assert service.get("/deadlock").status == 504
    assert {service.get("/").status for _ in range(6)} == {200}


@pytest.mark.parametrize("listen", ["fds", "port"])
def test_a_slow_page_is_no_hang(stage, puppet, listen):
    service = stage(IMPATIENT, listen=listen)
    pid = wake(service)
    assert service.post("/work?gate").status == 504
    time.sleep(1.2)
    assert service.get("/~/health").status == 200
    puppet.open("gate")
    assert puppet.wait("worked") == wake(service) == pid


def test_a_single_worker_has_more_than_the_response_timeout_for_its_slow_page(stage, puppet):
    puppet.release("serial")
    service = stage("ResponseTimeoutSec=200ms\nKeepConnections=no")
    pid = wake(service)
    assert [service.post("/work?gate").status, service.post("/", "behind").status] == [504, 504]
    time.sleep(0.5)
    puppet.open("gate")
    assert puppet.wait("worked") == wake(service) == pid
    assert "behind" not in puppet.posts()


def test_a_single_worker_that_waits_for_a_slow_upload_does_not_hang(stage, puppet):
    puppet.release("serial")
    service = stage(IMPATIENT)
    pid = wake(service)
    upload = service.connect().send(b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na")
    assert upload.is_quiet(1.6)
    assert upload.send(b"b").read_response().text == "ab"
    assert wake(service) == pid


@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL], ids=["thawed", "killed"])
def test_a_request_that_got_504_unread_never_runs(stage, puppet, ending):
    service = stage("ResponseTimeoutSec=200ms")
    pid = wake(service)
    freeze(pid)
    connections = [service.ask("/", "POST", "late").wait_consumed() for _ in range(10)]
    assert {connection.read_response().status for connection in connections} <= {503, 504}
    os.kill(pid, ending)
    wake(service)
    assert puppet.posts() == []


@pytest.mark.parametrize("listen, release", [("path", "one"), ("port", "one"), ("port", "ipv6")])
def test_a_request_that_cannot_be_taken_back_waits_until_its_fate_is_known(stage, puppet, listen, release):
    puppet.release(release)
    service = stage("ResponseTimeoutSec=200ms\nStartTimeoutSec=2", listen=listen)
    pid = wake(service)
    freeze(pid)
    thawed = service.ask("/", "POST", "thawed")
    assert thawed.is_quiet(0.4)
    os.kill(pid, signal.SIGCONT)
    assert thawed.read_response().status == 200

    freeze(pid)
    assert service.post("/", "never").status == 503
    wake(service)
    assert puppet.posts() == ["thawed"]


@pytest.mark.parametrize("listen", ["fds", "path"])
def test_a_request_that_a_deploy_cuts_unread_never_runs(stage, puppet, listen):
    puppet.release("stubborn")
    service = stage("StopTimeoutSec=300ms", server="DrainTimeoutSec=100ms", listen=listen)
    pid = wake(service)
    freeze(pid)
    connection = service.ask("/", "POST", "never").wait_consumed()
    puppet.release("two")
    assert service.reload().returncode == 0
    assert connection.read_response().status == 503
    puppet.wait_gone(pid)
    assert puppet.posts() == []


@pytest.mark.parametrize("how", ["frozen", "busy"])
@pytest.mark.parametrize("listen", ["fds", "path", "port"])
def test_a_request_that_a_restart_cuts_unread_never_runs(stage, puppet, listen, how):
    """A later request keeps the server, and so the app, for a while after the cut."""
    puppet.release("stubborn serial")
    service = stage("StopTimeoutSec=300ms\nKeepConnections=no", server="DrainTimeoutSec=500ms", listen=listen)
    pid = wake(service)
    if how == "frozen":
        freeze(pid)
    else:
        service.ask("/work?gate")
        puppet.wait("GET /work?gate")
    posts = [service.ask("/", "POST", "never").wait_consumed() for _ in range(3)]
    service.begin_stop()
    posts[0].is_quiet(0.2)
    later = service.connect().send(b"GET / HTTP/1.1\r\n")

    assert [post.read_to_end() for post in posts] == [b""] * 3
    puppet.open("gate")
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)
    service.wait_exit()
    later.close()
    assert puppet.posts() == []


def test_a_request_that_got_503_from_a_late_start_never_runs(stage, puppet):
    puppet.release("stubborn slow")
    service = stage("StartTimeoutSec=1\nStopTimeoutSec=1")
    assert service.post("/", "never").status == 503
    puppet.release("two")
    puppet.open("boot")
    wake(service)
    assert puppet.posts() == []
