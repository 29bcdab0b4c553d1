"""Nothing piles up and nothing spins: helpers, workers, apps that cannot start, and apps that never sleep."""
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import process, run_lull, wait_for

WORKER = "ExecWorker=sh -c 'echo $$$$ worker >>journal; exec sleep 300'"


@pytest.mark.parametrize("protocol", ["http", "cgi"])
def test_a_detached_helper_ends_with_its_generation_and_no_sooner(stage, puppet, other_puppet, protocol):
    service = stage(server="[Route /other]\nApp=other\n" + other_puppet.section(), protocol=protocol)
    assert service.get("/detach").status == service.get("/other").status == 200
    old = puppet.wait("helper")
    assert service.reload().returncode == 0
    assert service.get("/detach").status == 200
    puppet.wait_gone(old)

    new = puppet.wait("helper", 2)
    puppet.release("broken")
    assert service.reload().returncode == 1
    assert process.is_alive(new)


@pytest.mark.parametrize("ending", ["sleep", "crash"])
def test_a_detached_helper_ends_with_its_app_while_another_is_awake(stage, puppet, other_puppet, ending):
    service = stage("IdleTimeoutSec=200ms" if ending == "sleep" else "",
                    server="[Route /other]\nApp=other\n" + other_puppet.section())
    assert service.get("/other").status == 200
    pid = service.get("/detach").json()["pid"]
    helper = puppet.wait("helper")
    if ending == "crash":
        os.kill(pid, signal.SIGKILL)
    puppet.wait_gone(helper)


def test_an_app_that_puts_itself_in_the_background_is_told_so_and_does_not_pile_up(stage, puppet):
    puppet.release("daemon")
    service = stage(listen="path")
    assert service.get("/").status == 503
    assert "must stay in the foreground" in service.app()["last_error"]
    puppet.wait("start", 4)
    assert len(service.processes()) <= 3


def test_copies_that_ignore_an_idle_stop_do_not_pile_up(stage, puppet):
    puppet.release("stubborn")
    service = stage("IdleTimeoutSec=20ms\nStopTimeoutSec=10ms\nIdleStopTimeoutSec=1h")
    for _ in range(5):
        assert service.get("/").status == 200
        wait_for(lambda: service.app()["state"] == "stopping")
    puppet.wait_gone(puppet.pids()[0])
    assert all(map(process.is_alive, puppet.pids()[1:]))


def test_an_idle_server_is_not_woken(stage, puppet):
    service = stage("Instances=2", server="[Route /detach]\nApp=cgi\n"
                    + puppet.section(protocol="cgi").replace("[App app]", "[App cgi]"))
    assert service.post("/").status == service.get("/detach").status == 200
    puppet.wait("helper")

    def rests():
        before = process.wakeups(service.pid)
        time.sleep(0.5)
        return process.wakeups(service.pid) == before

    wait_for(rests, "half a second without a wake-up", timeout=10)


def test_unproven_code_is_the_first_to_be_killed_for_lack_of_memory(stage, puppet):
    def score(pid):
        return int(Path(f"/proc/{pid}/oom_score_adj").read_text())

    service = stage()
    old = service.get("/").json()["pid"]
    puppet.release("warming")
    service.config.write_text(service.config.read_text() + "ReadyPath=/detach")
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(service.reload)
        new, helper = puppet.wait("start", 2), puppet.wait("helper")
        assert [score(old), score(new), score(helper)] == [score(service.pid), 1000, 1000]
        puppet.open("warm")
        assert reload.result().returncode == 0
    assert score(new) == score(helper) == score(service.pid)


def test_a_log_that_nobody_reads_stalls_no_talkative_app(stage, cleanup):
    reader, writer = os.pipe()
    cleanup.callback(os.close, reader)
    cleanup.callback(os.close, writer)
    connection = stage(stderr=writer).connect()
    assert {connection.get("/print").status for _ in range(1500)} == {200}


def check(control):
    result = run_lull("status", "--check", "--json", "--control", control)
    return result.returncode, [(app["state"], app["last_error"]) for app in json.loads(result.stdout)["apps"]]


@pytest.mark.parametrize("place", ["--state", "$STATE_DIRECTORY", "none"])
def test_an_app_that_never_listens_is_given_up_and_status_keeps_the_reason(stage, puppet, folder, place):
    puppet.release("slow")
    service = stage("StartTimeoutSec=300ms", server="IdleTimeoutSec=500ms", on_demand=True, listen="path",
                    arguments=["--state", folder / "records"] if place == "--state" else [],
                    env={"STATE_DIRECTORY": folder} if place == "$STATE_DIRECTORY" else {})
    assert check(service.control) == (0, [])
    assert service.get("/").status == 503
    for start in 1, 2:
        assert service.wait_exit(start) == 0
        status, [(state, reason)] = check(service.control)
        assert (status, state, service.starts) == (1, "failed", start) and "StartTimeoutSec=300ms" in reason
        assert service.get("/~/health").status == 200
    assert place == "none" or (folder / ("records" if place == "--state" else ".lull") / "failures").exists()

    puppet.release("fixed")
    wait_for(lambda: service.get("/").status == 200, "the app to start")
    assert check(service.control)[0] == 0
    assert service.wait_exit() == 0
    assert check(service.control) == (0, [])


def test_lull_run_knows_of_a_failed_app_while_its_server_sleeps(runner, puppet, folder):
    puppet.release("broken")
    (folder / "a.conf").write_text("[Server]\nIdleTimeoutSec=200ms\n[Route /]\nApp=app\n" + puppet.section())
    run = runner("-c", "a.conf")
    assert run.get("/").status == 503
    run.wait_log("asleep until the next")
    result = run_lull("status", "--check", "--control", run.control)
    assert result.returncode == 1 and "exited with status 1" in result.stderr
    assert "SyntaxError" in result.stdout
    assert run_lull("status", "--control", run.control).returncode == 0
    assert run.stop() == 0
    assert list(folder.glob("run.control*")) == []


@pytest.mark.parametrize("record", [b"lull failures 99\nstate=asleep\n", b"", b"lull failures 1\n\xff=\0"])
def test_a_record_that_cannot_be_read_stops_nothing(stage, folder, record):
    (folder / "records").mkdir()
    (folder / "records/failures").write_bytes(record)
    assert stage(arguments=["--state", folder / "records"]).get("/").status == 200


def test_health_recovers_when_a_failed_app_is_given_up_in_a_server_that_stays(stage, puppet, folder):
    puppet.release("broken")
    service = stage("IdleTimeoutSec=300ms", arguments=["--listen", folder / "own.sock"])
    assert service.get("/").status == 503
    wait_for(lambda: service.get("/~/health").status == 200, "the app to be given up")
    assert check(service.control)[0] == 1


def test_retries_go_on_without_an_idle_timeout(stage, puppet):
    puppet.release("broken")
    service = stage("IdleTimeoutSec=infinity")
    assert service.get("/").status == 503
    puppet.wait("start", 3)
    puppet.release("fixed")
    wait_for(lambda: service.app()["state"] == "running")


def test_an_app_that_is_always_on_starts_with_lull_stays_and_comes_back(stage, puppet):
    service = stage("AlwaysOn=yes", server="IdleTimeoutSec=20ms")
    wait_for(lambda: service.app()["state"] == "running")
    time.sleep(0.2)
    assert service.app()["awake_because"] == "always on" and len(puppet.pids()) == 1

    for count in 2, 3:
        os.kill(puppet.pids()[-1], signal.SIGKILL)
        puppet.wait("GET /", count)
    puppet.release("two")
    assert service.reload().returncode == 0
    puppet.wait_gone(puppet.pids()[2])
    assert service.get("/").json()["pid"] == puppet.pids()[3]


@pytest.mark.parametrize("protocol", ["http", "cgi"])
def test_a_worker_starts_is_replaced_and_stops_with_its_app(stage, puppet, protocol):
    service = stage(WORKER, protocol=protocol)
    assert service.get("/~/health").status == 200 and puppet.journal == []
    assert service.get("/").status == 200
    first = puppet.wait("worker")

    puppet.release("sick")
    assert service.reload().returncode == 1
    assert puppet.pids("worker") == [first] and process.is_alive(first)

    puppet.release("two")
    service.config.write_text(service.config.read_text() + "IdleTimeoutSec=300ms")
    assert service.reload().returncode == 0
    puppet.wait_gone(first)
    puppet.wait_gone(puppet.wait("worker", 2))
    assert len(puppet.pids("worker")) == 2


def test_a_worker_that_dies_is_started_again_and_its_app_serves_on(stage, puppet):
    service = stage(WORKER)
    pid = service.get("/").json()["pid"]
    os.kill(puppet.wait("worker"), signal.SIGKILL)
    puppet.wait("worker", 2)
    assert "lost a worker: sh was killed by SIGKILL" in service.app()["last_error"]
    assert service.get("/").json()["pid"] == pid


def test_a_reload_with_a_mistyped_worker_is_refused(stage):
    result = stage("ExecWorker=celrey worker").reload()
    assert result.returncode == 1 and "ExecWorker=" in result.stderr and "celrey" in result.stderr
