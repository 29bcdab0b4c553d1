"""How an app's processes start, fail, sleep and stop."""
import os
import signal

import pytest

from harness import process, wait_for

WAYS = ["fds", "stdin", "path", "port"]


@pytest.mark.parametrize("listen", WAYS)
def test_a_child_starts_clean(stage, listen):
    service = stage("Environment=GREETING='hello there'", listen=listen, store=8,
                    env={"WATCHDOG_USEC": 10**8})
    child = service.get("/").json()
    assert child["descriptors"] == ([0, 1, 2, 3] if listen == "fds" else [0, 1, 2])
    assert child["blocked"] == 0
    assert child["group"] == child["pid"]
    assert child["environment"]["GREETING"] == "hello there"
    of_systemd = ("LISTEN_", "WATCHDOG_", "NOTIFY_", "FDSTORE")
    inherited = {name for name in child["environment"] if name.startswith(of_systemd)}
    assert inherited == ({"LISTEN_FDS", "LISTEN_PID"} if listen == "fds" else set())


def test_links_and_environment_files_are_read_at_each_start(stage, puppet, other_puppet, folder):
    current = folder / "current"
    current.symlink_to(puppet.folder)
    (folder / "env").write_text("COLOUR=red\n")
    service = stage(f"WorkingDirectory={current}\nEnvironmentFile=env\nEnvironmentFile=-absent\n"
                    "IdleTimeoutSec=20ms")
    first = service.get("/").json()
    puppet.wait_gone(first["pid"])

    current.unlink()
    current.symlink_to(other_puppet.folder)
    (folder / "env").write_text("COLOUR=blue\n")
    second = service.get("/").json()
    assert (first["folder"], first["environment"]["COLOUR"]) == (str(puppet.folder), "red")
    assert (second["folder"], second["environment"]["COLOUR"]) == (str(other_puppet.folder), "blue")


@pytest.mark.parametrize("listen", WAYS)
def test_posts_wait_in_order_for_one_slow_start(stage, puppet, listen):
    puppet.release("slow")
    service = stage("Concurrency=1", listen=listen)
    connections = []
    for number in range(5):
        connections.append(service.ask("/", "POST", str(number)))
        wait_for(lambda: service.app()["requests"] == number + 1)
    assert service.app()["state"] == "starting"

    puppet.open("boot")
    assert [connection.read_response().status for connection in connections] == [200] * 5
    assert puppet.posts() == list("01234")
    assert len(puppet.pids()) == 1


@pytest.mark.parametrize("listen", ["fds", "path"])
def test_a_slow_start_does_not_count_against_the_response_timeout(stage, puppet, listen):
    puppet.release("slow")
    connection = stage("ResponseTimeoutSec=1", listen=listen).ask("/", "POST", "once")
    assert connection.is_quiet(1.3)
    puppet.open("boot")
    assert connection.read_response().status == 200


@pytest.mark.parametrize("listen", ["fds", "path"])
def test_an_app_that_never_listens_fails_at_the_start_timeout(stage, puppet, listen):
    puppet.release("slow")
    service = stage("StartTimeoutSec=300ms", listen=listen)
    assert service.get("/").status == 503
    assert "StartTimeoutSec=300ms" in service.app()["last_error"]


@pytest.mark.parametrize("listen", ["fds", "port"])
def test_a_broken_app_gets_back_off_and_recovers_by_itself(stage, puppet, listen):
    puppet.release("broken")
    service = stage(listen=listen)
    connections = [service.ask("/", "POST", "x") for _ in range(50)]
    for response in (connection.read_response() for connection in connections):
        assert response.status == 503 and int(response.headers["Retry-After"]) >= 1
        assert b"SyntaxError" not in response.body
    assert len(puppet.pids()) < 10

    health = service.get("/~/health")
    assert health.status == 503
    app = service.app()
    assert health.json() == {"status": "failed", "apps": [{"name": app["name"], "state": "failed"}]}
    assert app["state"] == "failed"
    assert "status 1" in app["last_error"] and "SyntaxError: the puppet is broken" in app["last_error"]

    puppet.release("fixed")
    wait_for(lambda: service.get("/~/health").status == 200, "the app to recover without a request")
    assert service.get("/").json()["release"] == "fixed"
    assert puppet.posts() == []


def test_a_broken_app_does_not_keep_the_service_awake(stage, puppet):
    puppet.release("broken")
    service = stage(server="IdleTimeoutSec=300ms", on_demand=True)
    assert service.get("/").status == 503
    assert service.wait_exit(1) == 0


def test_a_missing_program_is_named(stage):
    service = stage("ExecStart=\nExecStart=no-such-program")
    assert service.get("/").status == 503
    assert "no-such-program" in service.app()["last_error"]


@pytest.mark.parametrize("listen", WAYS)
def test_an_app_that_dies_between_requests_fails_none(stage, puppet, listen):
    service = stage(listen=listen)
    pid = service.get("/").json()["pid"]
    os.kill(pid, signal.SIGKILL)
    puppet.wait_gone(pid)
    assert service.post("/", "once").json()["pid"] != pid
    assert "SIGKILL" in service.app()["last_error"]


@pytest.mark.parametrize("listen", ["path", "port"])
def test_a_request_that_finds_the_listener_closed_waits_for_the_next_process(stage, puppet, listen):
    puppet.release("deaf")
    service = stage(listen=listen)
    assert service.get("/").status == 200
    puppet.open("deafen")
    assert service.post("/", "last").status == 200
    pid = puppet.wait("deaf")
    puppet.release("two")

    connection = service.ask("/", "POST", "once")
    wait_for(lambda: service.app()["requests"] == 3)
    os.kill(pid, signal.SIGKILL)
    assert connection.read_response().status == 200
    assert puppet.posts() == ["last", "once"]


def test_an_app_that_runs_on_without_its_listener_is_replaced(stage, puppet):
    puppet.release("deaf")
    service = stage("StartTimeoutSec=2", listen="path")
    assert service.get("/").status == 200
    puppet.open("deafen")
    assert service.post("/").status == 200
    pid = puppet.wait("deaf")
    puppet.release("two")

    assert service.post("/").status == 503
    assert "has closed its listener" in service.app()["last_error"]
    puppet.wait_gone(pid)
    wait_for(lambda: service.app()["state"] == "running")
    assert service.get("/").json()["release"] == "two"


def test_the_least_busy_instance_gets_the_request(stage, puppet):
    service = stage("Instances=3")
    for count in [1, 2]:
        service.ask("/wait?gate")
        puppet.wait("GET /wait?gate", count)
    free = {service.get("/").json()["pid"] for _ in range(4)}
    assert len(free) == 1
    assert len(free | set(puppet.pids("GET /wait?gate"))) == 3
    puppet.open("gate")


def test_instances_sleep_as_a_whole(stage, puppet):
    service = stage("Instances=4\nIdleTimeoutSec=50ms")
    connection = service.ask("/wait?gate")
    puppet.wait("start", 4)
    assert connection.is_quiet(0.3)
    assert all(map(process.is_alive, puppet.pids()))
    puppet.open("gate")
    assert connection.read_response().status == 200
    for pid in puppet.pids():
        puppet.wait_gone(pid)
    assert len(puppet.pids()) == 4


def test_health_checks_and_files_let_the_app_sleep(stage, puppet, folder):
    (folder / "www").mkdir()
    (folder / "www/a.txt").write_text("a")
    service = stage("IdleTimeoutSec=200ms", server="[Route /static]\nRoot=www")
    pid = service.get("/").json()["pid"]

    def asleep():
        assert service.get("/static/a.txt").text == "a"
        return service.get("/~/health").json()["apps"][0]["state"] == "asleep"

    wait_for(asleep)
    assert asleep() and puppet.pids() == [pid] and process.state(pid) is None


@pytest.mark.parametrize("target, reason", [("/wait?gate", "request"), ("/stream?gate", "download"),
                                            ("/events?gate", "event stream")])
def test_work_that_outlasts_the_idle_timeout_keeps_the_app_awake(stage, puppet, target, reason):
    service = stage(server="IdleTimeoutSec=50ms", on_demand=True)
    connection = service.ask(target)
    puppet.wait(f"GET {target}")
    head = None if reason == "request" else connection.read_head()
    assert not head or connection.read_chunk() == b"first"
    assert connection.is_quiet(0.2)
    assert service.app()["awake_because"] == reason

    puppet.open("gate")
    assert connection.read_body(head or connection.read_head())
    connection.close()
    assert service.wait_exit(1) == 0


def test_an_app_that_ignores_sigterm_is_killed_with_its_children(stage, puppet):
    puppet.release("stubborn")
    service = stage("IdleTimeoutSec=20ms\nStopTimeoutSec=100ms")
    assert service.get("/grandchild").status == 200
    wait_for(lambda: service.processes() == [service.pid], "the app and its children to go")
    wait_for(lambda: service.app()["state"] == "asleep")
    with open(f"/proc/{service.pid}/task/{service.pid}/children") as children:
        assert children.read() == ""


def test_a_request_that_comes_while_the_app_stops_waits_for_the_next_start(stage, puppet):
    puppet.release("stubborn")
    service = stage("IdleTimeoutSec=20ms\nStopTimeoutSec=1min")
    pid = service.get("/").json()["pid"]
    puppet.release("two")
    wait_for(lambda: service.app()["state"] == "stopping")
    connection = service.ask("/", "POST", "once")
    wait_for(lambda: service.app()["queued"] == 1)
    os.kill(pid, signal.SIGKILL)
    assert connection.read_response().json()["release"] == "two"


def test_a_stop_waits_for_a_hold(stage, puppet):
    service = stage()
    assert service.get("/job?gate").status == 200
    service.begin_stop()
    assert service.get("/").closes
    puppet.open("gate")
    assert service.wait_exit() == 0
    assert (puppet.folder / "done").exists()
