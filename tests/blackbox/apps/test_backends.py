"""What HTTP, FastCGI and CGI apps have in common."""
import functools
import random

import pytest

from harness import encode_request, process, wait_for

BYTES = random.Random(1).randbytes(3 << 20)


@pytest.fixture(params=["http", "fastcgi", "cgi"])
def stage(request, stage):
    return functools.partial(stage, protocol=request.param)


def test_the_first_request_wakes_the_app_and_its_answer_passes(stage, puppet):
    service = stage()
    assert service.get("/~/health").status == 200
    assert service.app()["state"] == "asleep" and puppet.journal == []

    connection = service.connect()
    response = connection.get("/")
    assert (response.status, response.json()["release"]) == (200, "one")
    assert response.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    for status in [201, 204, 304, 418, 500]:
        assert connection.get(f"/status?{status}").status == status
    for target in ["/", "/big", "/status?200"]:
        assert connection.request("HEAD", target).status == 200
    assert connection.get("/big").body == bytes(range(256)) * 4096 * 4
    assert service.app()["state"] == "running"
    service.wait_log("^app: puppet one is starting")


def test_bodies_of_every_framing_arrive_whole(stage):
    connection = stage().connect()
    for body in [b"", b"x", BYTES]:
        assert connection.post("/echo", body).body == body
    assert connection.post("/echo", []).body == b""
    assert connection.post("/echo", [BYTES[:1], BYTES[1:70000], BYTES[70000:]]).body == BYTES


def test_a_client_that_expects_100_continue_gets_it(stage):
    connection = stage().connect()
    connection.send(encode_request("POST", "/echo", {"Expect": "100-continue", "Content-Length": 2}))
    assert connection.read_response().status == 100
    assert connection.send(b"hi").read_response().body == b"hi"


@pytest.mark.parametrize("body", [b"x" * 2000, [b"x" * 600] * 3], ids=["declared", "chunked"])
def test_a_body_over_the_limit_is_refused(stage, puppet, body):
    connection = stage(server="MaxBodySize=1K").connect()
    assert connection.post("/", body).status == 413
    assert connection.post("/echo", b"x" * 1024).status == 200
    assert len(puppet.posts()) == 1


@pytest.mark.parametrize("target", ["/stream", "/events"])
def test_output_is_passed_on_as_it_comes(stage, puppet, target):
    connection = stage().ask(target + "?gate")
    assert connection.read_head().status == 200
    assert connection.read_chunk() == b"first"
    puppet.open("gate")
    assert [connection.read_chunk(), connection.read_chunk()] == [b"second", b""]
    assert connection.get("/").status == 200


def test_pipelined_requests_are_answered_in_order_around_a_stream(stage, puppet):
    connection = stage().connect()
    connection.send(encode_request("GET", "/stream?gate") + encode_request("POST", "/echo", body="next"))
    head = connection.read_head()
    puppet.open("gate")
    assert connection.read_body(head) == b"firstsecond"
    assert connection.read_response().body == b"next"


def test_a_response_that_is_cut_stays_visibly_cut(stage, puppet):
    connection = stage().ask("/cut?gate")
    connection.read_head()
    assert connection.read_chunk() == b"first"
    puppet.open("gate")
    assert connection.read_to_end() == b""


@pytest.mark.parametrize("target", ["/garbage", "/crash"])
def test_a_bad_head_or_none_is_502_and_the_next_request_works(stage, puppet, target):
    service = stage()
    connection = service.connect()
    assert connection.get("/").status == 200
    assert connection.post(target, "once").status == 502
    assert service.app()["last_error"].startswith("app app ")
    if target == "/crash":
        assert puppet.posts() == ["once"]
        puppet.wait_gone(puppet.wait("POST /crash once"))
    assert connection.get("/").status == 200


def test_a_late_head_is_504_and_holds_up_nobody(stage, puppet):
    service = stage("ResponseTimeoutSec=2")
    late = service.ask("/wait?never")
    puppet.wait("GET /wait?never")
    assert service.get("/").status == 200
    assert late.read_response().status == 504
    assert "ResponseTimeoutSec=2s" in service.app()["last_error"]


@pytest.mark.parametrize("target", ["/wait?never", "/events?never"])
def test_a_client_that_leaves_cancels_its_request(stage, puppet, target):
    service = stage()
    connection = service.ask(target)
    pid = puppet.wait(f"GET {target}")
    if target.startswith("/events"):
        connection.read_head()
        assert connection.read_chunk() == b"first"
    connection.close()
    wait_for(lambda: puppet.pids("left") or not process.is_alive(pid), "the app to notice")
    assert service.app()["active"] == 0


def test_requests_queue_in_order_and_a_full_queue_is_503(stage, puppet):
    service = stage("Concurrency=1\nMaxQueue=3")
    connections = [service.ask("/wait?gate")]
    puppet.wait("GET /wait?gate")
    for number in range(3):
        connections.append(service.ask("/", "POST", str(number)))
        wait_for(lambda: service.app()["queued"] == number + 1)

    refused = service.post("/", "surplus")
    assert refused.status == 503 and int(refused.headers["Retry-After"]) >= 1
    puppet.open("gate")
    assert [connection.read_response().status for connection in connections] == [200] * 4
    assert puppet.posts() == ["0", "1", "2"]


def test_the_app_and_then_the_server_go_to_sleep_and_wake_again(stage, puppet):
    service = stage(server="IdleTimeoutSec=100ms", on_demand=True)
    for start in [1, 2]:
        pid = service.get("/").json()["pid"]
        assert service.wait_exit(start) == 0
        assert process.state(pid) is None
    assert service.processes() == []


def test_a_hold_keeps_the_app_awake_until_its_job_is_done(stage, puppet):
    service = stage(server="IdleTimeoutSec=50ms", on_demand=True)
    connection = service.connect()
    assert connection.get("/job?gate").status == 200
    assert connection.is_quiet(0.3)
    connection.close()
    assert service.app()["awake_because"] == "hold"
    puppet.open("gate")
    assert service.wait_exit(1) == 0
    assert (puppet.folder / "done").exists()


def test_a_reload_switches_to_new_code_and_lets_old_requests_finish(stage, puppet):
    service = stage()
    old = service.ask("/wait?gate", "POST", "old")
    old_pid = puppet.wait("POST /wait?gate old")
    puppet.release("two")
    assert service.reload().returncode == 0
    assert service.get("/").json()["release"] == "two"

    puppet.open("gate")
    assert old.read_response().json()["release"] == "one"
    assert old.get("/").json()["release"] == "two"
    puppet.wait_gone(old_pid)


def test_a_stop_waits_for_a_request_and_leaves_no_grandchild(stage, puppet):
    service = stage()
    assert service.get("/grandchild").status == 200
    connection = service.ask("/wait?gate")
    puppet.wait("GET /wait?gate")
    service.begin_stop()
    puppet.open("gate")
    response = connection.read_response()
    assert response.status == 200 and response.closes
    assert service.wait_exit() == 0
    assert service.processes() == []
