"""Work that goes on without a client, and what a reload, a restart and an idle stop do about it."""
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Traffic, process, require, wait_for
from harness.sites import write_files


@pytest.mark.parametrize("action", ["reload", "restart", "idle"])
@pytest.mark.parametrize("protocol", ["http", "fastcgi", "cgi"])
def test_a_post_whose_client_has_left_finishes(stage, puppet, protocol, action):
    service = stage("StopTimeoutSec=0", server=f"IdleTimeoutSec={'20ms' if action == 'idle' else '1h'}",
                    protocol=protocol, on_demand=True)
    with service.ask("/work?gate", "POST", "left"):
        pid = puppet.wait("POST /work?gate left")
    wait_for(lambda: service.status()["connections"] == 0, "the client to be missed")
    if action == "reload":
        assert service.reload().returncode == 0
    elif action == "restart":
        service.restart(wait=False)
        service.wait_notification("STOPPING=1")
        assert service.get("/").status == 200
    time.sleep(0.2)
    assert process.is_alive(pid)

    puppet.open("gate")
    assert puppet.wait("worked") == pid
    puppet.wait_gone(pid)
    if action == "restart":
        service.wait_ready(2)


def test_an_app_that_is_computing_is_not_idle(stage, puppet):
    service = stage("IdleTimeoutSec=200ms")
    pid = service.get("/compute?gate").json()["pid"]
    wait_for(lambda: service.app()["awake_because"] == "computing")
    puppet.open("gate")
    assert puppet.wait("computed") == pid
    puppet.wait_gone(pid)


def test_computing_puts_an_idle_stop_off_only_up_to_the_limit(stage, puppet):
    service = stage("IdleTimeoutSec=100ms\nIdleStopTimeoutSec=300ms")
    puppet.wait_gone(service.get("/compute?never").json()["pid"])


def test_an_idle_stop_gives_time_to_finish_while_a_new_process_serves(stage, puppet):
    puppet.release("thorough")
    service = stage("IdleTimeoutSec=50ms\nStopTimeoutSec=10ms\nIdleStopTimeoutSec=1h")
    old = service.get("/").json()["pid"]
    puppet.wait("terminated")
    puppet.release("two")
    assert service.get("/").json()["release"] == "two"
    puppet.open("finish")
    assert puppet.wait("finished") == old


@pytest.mark.parametrize("keys", ["", "Replace=stop-first"], ids=["found out", "stop-first"])
def test_an_app_that_locks_its_data_starts_again_only_when_its_last_copy_is_gone(stage, puppet, keys):
    puppet.release("thorough exclusive")
    service = stage(f"IdleTimeoutSec=50ms\nStopTimeoutSec=100ms\nIdleStopTimeoutSec=1h\n{keys}")
    old = service.get("/").json()["pid"]
    puppet.wait("terminated")
    puppet.release("exclusive")
    assert service.post("/", "once").status == 200
    assert process.state(old) is None and service.app()["failures"] == 0


def test_a_stop_does_not_wait_out_the_patience_of_an_idle_stop(stage, puppet):
    puppet.release("stubborn")
    service = stage("IdleTimeoutSec=20ms\nStopTimeoutSec=100ms\nIdleStopTimeoutSec=1h")
    assert service.get("/").status == 200
    wait_for(lambda: service.app()["state"] == "stopping")
    assert service.stop() == 0


@pytest.mark.parametrize("action", ["restart", "stop-first"])
def test_jobs_that_always_overlap_neither_prolong_a_stop_nor_are_cut(stage, puppet, action):
    service = stage("Replace=stop-first", server="DrainTimeoutSec=1h", store=16)
    with Traffic(service.address, "/brief-job", pause=0.05, clients=2, keep_alive=False) as traffic:
        traffic.wait_progress(4)
        if action == "restart":
            service.restart()
        else:
            assert service.reload().returncode == 0
        traffic.wait_progress(2)
    assert traffic.failed == [] and len(puppet.pids()) == 2
    for name in traffic.answered:
        puppet.wait(f"done {name}")


@pytest.mark.parametrize("action", ["restart", "stop-first"])
def test_new_clients_do_not_wait_for_a_job_that_was_there_before(stage, puppet, action):
    service = stage("Replace=stop-first", server="DrainTimeoutSec=1h")
    old = service.get("/job?gate").json()["pid"]
    service.signal(signal.SIGTERM if action == "restart" else signal.SIGHUP)
    service.wait_notification("STOPPING=1" if action == "restart" else "RELOADING=1")
    with Traffic(service.address, pause=0.02, clients=1, keep_alive=False) as traffic:
        traffic.wait_progress(40)
    assert traffic.failed == [] and puppet.pids() == [old]
    puppet.open("gate")
    puppet.wait_gone(old)
    assert (puppet.folder / "done").exists()


def test_a_job_outlives_the_lone_php_cgi_that_started_it(serve, folder):
    write_files(folder, {"site/index.php": "<?php echo getmypid();", "site/job.php": f"""<?php
        exec('flock -s "$LULL_HOLD" -c "cd {folder}; touch held; until [ -e gate ]; do sleep 0.01; done; '
             . 'touch done" >/dev/null 2>&1 &');
        while (!file_exists('{folder}/held')) usleep(1000);"""})
    service = serve(f"[Route /]\nRoot=site\nApp=php\n[App php]\nProtocol=fastcgi\n"
                    f"ExecStart={require('php-cgi')}\nEnvironment=PHP_FCGI_MAX_REQUESTS=2")
    assert service.get("/job.php").status == 200
    assert len({service.get("/").text for _ in range(6)}) >= 3
    (folder / "gate").touch()
    wait_for((folder / "done").exists, "the job to finish")


def test_stop_first_waits_for_no_event_stream(stage, puppet):
    service = stage("Replace=stop-first", server="DrainTimeoutSec=1h")
    stream = service.ask("/events?never")
    stream.read_head()
    assert stream.read_chunk() == b"first"
    assert service.reload().returncode == 0
    assert stream.read_to_end() == b""


def test_stop_first_serves_on_while_it_waits_for_a_slow_request(stage, puppet):
    service = stage("Replace=stop-first", server="DrainTimeoutSec=1h")
    slow = service.ask("/wait?gate")
    old = puppet.wait("GET /wait?gate")
    service.signal(signal.SIGHUP)
    service.wait_notification("RELOADING=1")
    assert service.get("/").json()["pid"] == old
    puppet.open("gate")
    assert slow.read_response().status == 200
    service.wait_notification("READY=1", 2)
    assert service.get("/").json()["pid"] != old


@pytest.mark.parametrize("old, new", [("http", "fastcgi"), ("fastcgi", "http"), ("http", "cgi")])
def test_a_queued_request_follows_a_change_of_protocol(stage, puppet, old, new):
    service = stage("Replace=stop-first", protocol=old)
    puppet.release("exclusive slow")
    service.config.write_text("[Route /]\nApp=app\n" + puppet.section("Replace=stop-first", new))
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(service.reload)
        puppet.wait("start")
        queued = service.ask("/echo", "POST", "once")
        wait_for(lambda: service.app()["queued"] == 1)
        puppet.release("two")
        puppet.open("boot")
        assert reload.result().returncode == 0
    assert queued.read_response().text == "once"
    assert len(puppet.pids()) == (2 if new == "cgi" else 1)


@pytest.mark.parametrize("kind", ["text/event-stream", "text/plain"])
def test_head_on_an_endless_cgi_stream_ends_the_program(serve, folder, kind):
    write_files(folder, {"stream": f"#!/bin/sh\necho $$ >{folder}/pid; printf 'Content-Type: {kind}\\n\\n'\n"
                                   "while sleep 0.05; do echo tick; done"})
    service = serve("[Route /]\nApp=cgi\n[App cgi]\nProtocol=cgi\nExecStart=./stream\nResponseTimeoutSec=1h")
    assert service.request("HEAD", "/").status == 200
    pid = int((folder / "pid").read_text())
    wait_for(lambda: process.state(pid) is None, "the program to end")


VANISHING_CLIENT = """
import socket, subprocess
client = socket.create_connection(("127.0.0.1", 8080))
client.sendall(b"GET /events?never HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n")
seen = b""
while b"first" not in seen:
    seen += client.recv(4096)
subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
print("vanished", flush=True)
input()
"""


def test_a_stream_whose_tcp_client_vanishes_lets_its_app_sleep(stage, puppet):
    """In a network namespace of its own, whose loopback goes down under the open connection."""
    if os.geteuid() != 0:
        pytest.skip("a network namespace takes root")
    wrapper = [require("unshare"), "--net", "sh", "-c", f'{require("ip")} link set lo up && exec "$@"', "sh"]
    service = stage("IdleTimeoutSec=20ms", server="TransferTimeoutSec=1", wrapper=wrapper,
                    arguments=["--listen", "127.0.0.1:8080"])
    with subprocess.Popen([require("nsenter"), f"--net=/proc/{service.pid}/ns/net", sys.executable, "-c",
                           VANISHING_CLIENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"vanished\n"
            puppet.wait_gone(puppet.wait("start"))
        finally:
            client.kill()
