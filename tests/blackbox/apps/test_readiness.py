"""When an app counts as ready, and how requests wait for it."""
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import encode_request, process, wait_for
from harness.sites import write_files


@pytest.mark.parametrize("protocol, listen", [("http", "fds"), ("http", "port"), ("fastcgi", "stdin")])
def test_a_wake_waits_while_the_ready_path_answers_503(stage, puppet, protocol, listen):
    puppet.release("warming")
    connection = stage("ReadyPath=/ready", protocol=protocol, listen=listen).ask("/", "POST", "once")
    puppet.wait("GET /ready", 3)
    assert puppet.posts() == []
    puppet.open("warm")
    assert connection.read_response().status == 200


def test_without_a_ready_path_a_wake_sends_nothing_but_the_request(stage, puppet):
    puppet.release("warming")
    assert stage().get("/page").status == 503
    assert [event for _, event in puppet.journal] == ["start", "GET /page"]


def test_a_wake_waits_for_no_other_status_than_503(stage):
    assert stage("ReadyPath=/status?500").get("/").status == 200


def test_a_wake_waits_briefly_for_an_app_that_adds_its_routes_late(stage, puppet):
    puppet.release("routeless")
    connection = stage("ReadyPath=/ready\nReadyStatus=200").ask("/", "POST", "once")
    puppet.wait("GET /ready", 2)
    puppet.open("warm")
    assert connection.read_response().status == 200


def test_a_wake_that_is_never_ready_fails_at_the_start_timeout(stage, puppet):
    puppet.release("warming")
    service = stage("ReadyPath=/ready\nStartTimeoutSec=1")
    assert service.post("/", "never").status == 503
    assert "StartTimeoutSec=1s" in service.app()["last_error"] and puppet.posts() == []


@pytest.mark.parametrize("statuses, status, passes", [
    ("", 404, True), ("200-299 302", 302, True), ("200-299 302", 404, False), ("200 503", 503, True)])
def test_ready_status_says_what_proves_new_code(stage, statuses, status, passes):
    result = stage(f"ReadyPath=/status?{status}\nReadyStatus={statuses}").reload()
    assert (result.returncode == 0) == passes
    assert passes or "answered 404" in result.stderr and "ReadyStatus=" in result.stderr


def test_the_probe_has_the_host_of_the_config_or_else_the_last_that_was_accepted(serve, upstream):
    def probed_host():
        assert service.reload().returncode == 0
        return app.requests[-1].headers["Host"]

    app = upstream(lambda request: request.respond(400 if request.headers["Host"] == "evil.test" else 200))
    service = serve(f"[Route /]\nApp=a\n[App a]\nConnect={app.address}\n")
    assert probed_host() == "localhost"
    for host in "shop.test", "evil.test":
        service.get("/", {"Host": host})
    assert [probed_host(), probed_host()] == ["shop.test"] * 2
    service.restart()
    assert probed_host() == "shop.test"
    service.config.write_text(service.config.read_text() + "ReadyHost=other.test:8443")
    assert probed_host() == "other.test:8443"


@pytest.mark.parametrize("keys, cause", [
    ("ExecStart=pyhton3 app.py", "pyhton3"),
    ("ExecStart=./missing", "No such file"),
    ("ExecStart=./good\nWorkingDirectory=nowhere", "nowhere"),
    ("ExecStart=./good\nEnvironmentFile=absent", "absent"),
    ("ExecStart=./orphan", "/no/such/interpreter"),
    ("ExecStart=./dos", "CRLF"),
    ("ExecStart=./crash", "no module named shop"),
    ("ExecStart=./sick", "answered 500"),
])
def test_a_reload_proves_a_cgi_program(serve, folder, keys, cause):
    write_files(folder, {"good": "#!/bin/sh\nprintf '\\ngood'", "orphan": "#!/no/such/interpreter\n",
                         "dos": "#!/bin/sh\r\necho\r\n", "crash": "#!/bin/sh\necho no module named shop >&2",
                         "sick": "#!/bin/sh\nprintf 'Status: 500\\n\\n'"})
    section = "[Route /]\nApp=cgi\n[App cgi]\nProtocol=cgi\n"
    service = serve(section + "ExecStart=./good")
    service.config.write_text(section + keys)
    result = service.reload()
    assert result.returncode == 1 and cause in result.stderr
    assert service.get("/").text == "good"


def test_a_reload_runs_the_script_at_the_ready_path_if_there_is_one(serve, folder):
    write_files(folder / "site", {"broken.sh": "exit 1"})
    section = "[Route /]\nRoot=site\nApp=sh\nScripts=*.sh\n[App sh]\nProtocol=cgi\n"
    service = serve(section + "ExecStart=sh")
    for keys, status in ("ExecStart=sh", 0), ("ExecStart=hs", 1), ("ExecStart=sh\nReadyPath=/broken.sh", 1):
        service.config.write_text(section + keys)
        assert service.reload().returncode == status, keys


def test_a_slow_first_request_is_not_a_failed_start(stage, puppet):
    puppet.release("serial")
    service = stage("StartTimeoutSec=1\nKeepConnections=no")
    first = service.ask("/work?gate", "POST", "first")
    puppet.wait("POST /work?gate first")
    second = service.ask("/", "POST", "second")
    wait_for(lambda: service.app()["state"] == "running" or service.app()["failures"], "StartTimeoutSec")
    puppet.open("gate")
    assert [first.read_response().status, second.read_response().status] == [200, 200]
    assert len(puppet.pids()) == 1


@pytest.mark.parametrize("listen", ["fds", "port"])
def test_workers_that_die_in_a_loop_are_reported_at_once(stage, puppet, listen):
    puppet.release("respawning")
    service = stage("StartTimeoutSec=1h", listen=listen)
    assert service.get("/").status == 503
    result = service.reload()
    assert result.returncode == 1
    assert "workers that die" in result.stderr and "the worker is broken" in result.stderr


def test_a_script_that_polls_for_its_database_is_no_crash_loop(stage, puppet):
    write_files(puppet.folder, {"start": '#!/bin/sh\nfor i in $(seq 20); do\n'
                                         '(sleep 0.04; echo error: no database yet)\ndone\nexec "$@"'})
    command = puppet.section().split("ExecStart=")[1].split("\n")[0]
    assert stage(f"ExecStart={puppet.folder}/start {command}").get("/").status == 200


def test_a_reload_waits_for_a_copy_that_binds_late(stage, puppet):
    puppet.release("uneven")
    service = stage("Instances=2\nResponseTimeoutSec=200ms", listen="port")
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(service.reload)
        puppet.wait("GET /")
        time.sleep(0.5)
        puppet.open("boot")
        assert reload.result().returncode == 0


@pytest.mark.parametrize("listen", ["path", "port"])
def test_requests_that_overflow_the_backlog_wait_quietly_and_in_order(stage, puppet, listen):
    puppet.release("serial narrow")
    service = stage("KeepConnections=no", listen=listen)
    connections = [service.ask("/work?gate", "POST", "0")]
    puppet.wait("POST /work?gate 0")
    connections += [service.ask("/", "POST", str(number)).wait_consumed() for number in range(1, 100)]
    wait_for(lambda: service.app()["requests"] == 100)
    assert service.app()["queued"] > 90

    def hardly_wakes():
        before = process.wakeups(service.pid)
        return connections[0].is_quiet(0.3) and process.wakeups(service.pid) - before < 20

    wait_for(hardly_wakes)
    puppet.open("gate")
    assert [connection.read_response().status for connection in connections] == [200] * 100
    assert puppet.posts() == [str(number) for number in range(100)]


@pytest.mark.parametrize("family", ["unix", "tcp"])
def test_a_server_that_starts_with_lull_is_waited_for(serve, upstream, folder, family):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = reserved.getsockname() if family == "tcp" else folder / "late.sock"
    text = "%s:%d" % address if family == "tcp" else address
    service = serve(f"[Route /]\nApp=a\n[App a]\nConnect={text}\n"
                    "ResponseTimeoutSec=100ms\nStartTimeoutSec=1h")
    connection = service.connect().send(encode_request("POST", body="once"))
    assert connection.is_quiet(0.3)
    app = upstream(lambda request: request.respond(200, request.body), address=address)
    assert connection.read_response().text == "once"

    app.close()
    assert service.post("/").status == 502


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        return reserved.getsockname()[1]


def test_a_fixed_port_has_one_copy_at_a_time(stage, puppet, port):
    service = stage(f"Port={port}", listen="port")
    assert service.get("/").json()["environment"]["PORT"] == str(port)
    puppet.release("two")
    assert service.reload().returncode == 0
    assert service.get("/").json()["release"] == "two"
    assert service.app()["failures"] == 0


@pytest.mark.parametrize("moment", ["before the start", "during the start"])
def test_a_stranger_on_the_fixed_port_is_never_taken_for_the_app(stage, puppet, upstream, port, moment):
    puppet.release("slow")
    service = stage(f"Port={port}", listen="port")
    connection = service.connect()
    if moment == "during the start":
        connection.send(encode_request("POST", body="secret"))
        puppet.wait("start")
    stranger = upstream(lambda request: request.respond(), address=("127.0.0.1", port))
    if moment == "before the start":
        connection.send(encode_request("POST", body="secret"))
    assert connection.read_response().status == 503
    assert "another process listens" in service.app()["last_error"] and stranger.requests == []


def test_commands_run_in_order_before_each_start_and_once_for_all_instances(stage, puppet):
    service = stage("Instances=2\nIdleTimeoutSec=50ms\nEnvironment=WORD=b\n"
                    "ExecStartPre=sh -c 'echo 0 a >>journal'\nExecStartPre=sh -c 'echo 0 $$WORD >>journal'")
    assert service.get("/").status == 200
    wait_for(lambda: service.app()["state"] == "asleep")
    assert service.get("/").status == 200
    assert [event for _, event in puppet.journal[:3]] == ["a", "b", "start"]
    assert [event for pid, event in puppet.journal if pid == 0] == ["a", "b", "a", "b"]


@pytest.mark.parametrize("command, cause", [
    ("sh -c 'echo no database; exit 3'", "ExecStartPre=sh exited with status 3\n  no database"),
    ("no-such-program", "no-such-program"),
    ("sleep 300\nStartTimeoutSec=100ms", "ExecStartPre= took longer than StartTimeoutSec=100ms"),
])
def test_a_command_that_fails_before_the_start_fails_it(stage, puppet, command, cause):
    service = stage(f"ExecStartPre={command}")
    assert service.get("/").status == 503
    assert cause in service.app()["last_error"]
    assert service.reload().returncode == 1 and puppet.pids() == []


def test_the_log_says_why_a_script_that_exists_cannot_run(serve, folder):
    write_files(folder, {"dos": "#!/bin/sh\r\necho\r\n"})
    service = serve("[Route /]\nApp=cgi\n[App cgi]\nProtocol=cgi\nExecStart=./dos")
    assert service.get("/").status == 502
    service.wait_log("dos: its #! line ends in CRLF")
