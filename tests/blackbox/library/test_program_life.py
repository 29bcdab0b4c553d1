"""Hooks, holds and the server's life, in a program of its own."""
import os
import signal
import time

import pytest

from harness import Traffic, encode_request, wait_for
from harness.library import notes_of

THREADED = True
SLEEPY = "[Server]\nIdleTimeoutSec=50ms"
SEVERAL_IDLE_PERIODS = 0.4


def test_hooks_run_in_order(launch):
    probe = launch("probe")
    assert probe.reload().returncode == 0
    assert probe.stop() == 0
    assert notes_of(probe) == ["start", "reload", "drain", "stop", "late hold ESHUTDOWN"]


def test_an_idle_program_exits_through_its_hooks_and_wakes_again(launch):
    probe = launch("probe", SLEEPY, on_demand=True)
    for start in [1, 2]:
        assert probe.get("/worker/answer").status == 200
        assert probe.wait_exit(start) == 0
    stages = ["start", "drain", "stop"]
    assert [line for line in notes_of(probe) if line in stages] == stages * 2


def test_a_failed_start_hook_ends_the_program(launch):
    probe = launch("probe", start=False)
    (probe.folder / "fail-start").touch()
    waiting = probe.connect().send(encode_request("GET", "/loop/answer"))
    assert probe.start(wait=False).wait_exit() == 1
    assert waiting.read_response().status == 503
    assert "start hook failed: the probe was told to fail" in probe.log
    assert "stop" not in notes_of(probe) and "READY=1" not in probe.notifications


def test_a_bad_config_ends_the_program_before_its_hooks(launch):
    probe = launch("probe", "[Server]\nIdleTimout=1", start=False)
    assert probe.start(wait=False).wait_exit() == 78
    assert f"{probe.config}:2:" in probe.log and "start" not in notes_of(probe)


def test_a_failed_reload_hook_keeps_the_old_config(launch):
    probe = launch("probe", "")
    probe.config.write_text("[Route /loop]\nDeny=yes")
    (probe.folder / "fail-reload").touch()
    result = probe.reload()
    assert result.returncode == 1 and "the probe was told to fail" in result.stderr
    assert probe.get("/loop/answer").status == 200

    (probe.folder / "fail-reload").unlink()
    assert probe.reload().returncode == 0
    assert probe.get("/loop/answer").status == 404


@pytest.mark.parametrize("stage, status", [("drain", 0), ("stop", 1)])
def test_a_hook_that_fails_during_the_stop_is_logged(launch, stage, status):
    probe = launch("probe")
    (probe.folder / f"fail-{stage}").touch()
    assert probe.stop() == status
    assert f"{stage} hook failed" in probe.log


def test_a_hold_postpones_the_idle_exit(launch, side):
    probe = launch("probe", SLEEPY, on_demand=True)
    assert probe.get(f"{side}/background").text == "OK"
    time.sleep(SEVERAL_IDLE_PERIODS)
    assert probe.milestones == ["READY"]
    probe.get("/loop/open")
    assert probe.wait_exit(1) == 0
    assert notes_of(probe).index("released OK") < notes_of(probe).index("stop")


def test_a_handler_whose_client_left_postpones_the_idle_exit(launch):
    probe = launch("probe", SLEEPY, on_demand=True)
    with probe.connect().send(encode_request("GET", "/worker/answer?wait")):
        probe.wait_log("waiting")
    time.sleep(SEVERAL_IDLE_PERIODS)
    assert probe.milestones == ["READY"]
    probe.get("/loop/open")
    assert probe.wait_exit(1) == 0


def test_a_stop_waits_for_a_hold_but_not_for_ever(launch):
    probe = launch("probe", "[Server]\nDrainTimeoutSec=300ms")
    assert probe.get("/loop/background").text == "OK"
    began = time.monotonic()
    assert probe.stop() == 0
    assert time.monotonic() - began >= 0.3


def test_a_hold_is_refused_while_the_apps_stop(launch, folder):
    probe = launch("probe", f"[Route /app]\nApp=a\n[App a]\nProtocol=cgi\nExecStart=sh {folder}/script")
    (folder / "script").write_text("trap 'touch cue; until [ -e go ]; do sleep 0.01; done; exit' TERM\n"
                                   "printf 'Content-Length: 0\\n\\n'; exec >&-; while :; do sleep 0.01; done")
    assert probe.get("/loop/hold-later").text == "OK" and probe.get("/app").status == 200
    probe.begin_stop()
    probe.wait_log("hold on cue ESHUTDOWN")
    (probe.folder / "go").touch()
    assert probe.wait_exit() == 0


def test_a_stop_waits_for_a_hold_that_one_of_its_last_requests_takes(launch):
    probe = launch("probe", "[Server]\nDrainTimeoutSec=1s")
    targets = ["/loop/answer", "/loop/background", "/loop/answer"]
    connections = [probe.connect() for _ in targets]
    assert all(connection.get("/loop/answer").status == 200 for connection in connections)
    probe.begin_stop()
    with probe.frozen():
        for connection, target in zip(connections, targets):
            connection.send(encode_request("GET", target))
    assert [connection.read_response().text for connection in connections] == ["0 ", "OK", "0 "]
    assert probe.wait_exit() == 0
    assert "cutting background work" in probe.log


def test_freeing_a_running_server_is_refused(launch):
    probe = launch("probe")
    assert probe.get("/loop/free").text == "OK"
    assert probe.get("/worker/answer").status == 200
    probe.wait_log("lull_server_free")


def test_a_stop_waits_for_a_worker(launch):
    probe = launch("probe", "[Server]\nDrainTimeoutSec=1h")
    connection = probe.connect().send(encode_request("GET", "/worker/answer?wait&id=1"))
    probe.wait_log("waiting 1")
    probe.begin_stop(signal.SIGINT)
    probe.get("/loop/open")
    assert connection.read_response().text == "1 "
    assert probe.wait_exit() == 0
    assert notes_of(probe).index("answered 1 OK") < notes_of(probe).index("stop")


def test_a_stuck_worker_cannot_hang_the_stop(launch):
    probe = launch("probe", "[Server]\nDrainTimeoutSec=50ms")
    probe.connect().send(encode_request("GET", "/worker/answer?wait"))
    probe.wait_log("waiting")
    assert probe.stop() == 1
    assert "outlasted DrainTimeoutSec" in probe.log and "stop" not in notes_of(probe)


@pytest.mark.parametrize("target", ["/worker/answer", "/loop/hand-off"])
def test_restarts_and_reloads_lose_no_request(launch, target):
    probe = launch("probe", store=64)
    with Traffic(probe.address, target) as traffic:
        for _ in range(4):
            traffic.wait_progress(8)
            assert probe.reload().returncode == 0
            probe.restart()
        traffic.wait_progress(8)
    assert probe.stop() == 0
    assert not traffic.failed and probe.log.count("note: answered") == len(traffic.answered)


def test_requests_that_always_overlap_do_not_prolong_a_stop(launch):
    probe = launch("probe", "[Server]\nDrainTimeoutSec=1h", env={"WORKERS": 1})
    with Traffic(probe.address, "/worker/answer?nap=20000", clients=8, keep_alive=False) as traffic:
        traffic.wait_progress(8)
        probe.restart()
    assert not traffic.failed


def test_a_program_cannot_take_the_servers_signals_from_its_loop(launch):
    probe = launch("probe")
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        assert probe.get(f"/loop/take-signal?number={number.value}").text == "EBUSY"
    assert probe.stop() == 0
    assert "drain" in notes_of(probe)


def test_a_program_and_the_server_each_hear_of_their_own_children(launch, folder):
    (folder / "script").write_text('printf "Content-Type: text/plain\\n\\n$$"')
    probe = launch("probe", f"[Route /app]\nApp=a\n[App a]\nProtocol=cgi\nExecStart=sh {folder}/script")
    child = int(probe.get("/loop/watch-child").text)
    try:
        for _ in range(5):
            script = int(probe.get("/app").text)
            wait_for(lambda: not os.path.exists(f"/proc/{script}"), "the script to be reaped")
    finally:
        os.kill(child, signal.SIGKILL)
    wait_for(lambda: "child got signal 9" in notes_of(probe))
