"""Reloads of app code."""
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Traffic, encode_request, process, wait_for


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def release_of(service, target="/"):
    return service.get(target).json()["release"]


@pytest.mark.parametrize("protocol", ["http", "fastcgi"])
@pytest.mark.parametrize("release, words", [("broken", "SyntaxError: the puppet is broken"),
                                            ("sick", "no database")])
def test_a_bad_deploy_fails_in_the_apps_words_and_old_code_serves_on(stage, puppet, protocol, release, words):
    service = stage(protocol=protocol)
    pid = service.get("/").json()["pid"]
    puppet.release(release)
    result = service.reload()
    assert result.returncode == 1 and words in result.stderr

    assert service.get("/").json()["pid"] == pid
    assert service.get("/~/health").status == 200
    assert service.status()["generation"] == 1
    puppet.wait_gone(puppet.pids()[1])


def test_a_sleeping_app_is_proved_too(stage, puppet):
    service = stage("ReadyPath=/ready?deep")
    puppet.release("broken")
    assert service.reload().returncode == 1
    puppet.release("two")
    assert service.reload().returncode == 0
    assert [event for _, event in puppet.journal] == ["start", "start", "GET /ready?deep"]


def test_new_code_gets_no_traffic_until_it_is_ready(stage, puppet, background):
    service = stage()
    assert release_of(service) == "one"
    puppet.release("warming")
    reload = background(service.reload)
    wait_for(lambda: puppet.pids("GET /").count(puppet.wait("start", 2)) >= 2, "a second probe")
    assert release_of(service) == "one"
    puppet.open("warm")
    assert reload.result().returncode == 0
    assert release_of(service) == "warming"


def test_new_code_is_not_taken_for_idle_while_it_warms_up(stage, puppet, background):
    service = stage("IdleTimeoutSec=20ms")
    puppet.release("warming")
    reload = background(service.reload)
    puppet.wait("GET /", 3)
    puppet.open("warm")
    assert reload.result().returncode == 0
    assert len(puppet.pids()) == 1
    puppet.wait_gone(puppet.pids()[0])


def test_new_code_that_crashes_after_its_answer_is_not_switched_to(stage, puppet, other_puppet, background):
    service = stage(server="[Route /other]\nApp=other\n" + other_puppet.section())
    puppet.release("warming")
    reload = background(service.reload)
    pid = other_puppet.wait("GET /")
    puppet.wait("GET /", len(puppet.pids("GET /")) + 3)
    os.kill(pid, signal.SIGKILL)
    service.wait_log("app other was killed")
    puppet.open("warm")
    result = reload.result()
    assert result.returncode == 1 and "app other was killed by SIGKILL" in result.stderr


@pytest.mark.parametrize("release", ["slow", "warming"])
def test_code_that_is_never_ready_fails_at_the_start_timeout(stage, puppet, release):
    service = stage("StartTimeoutSec=500ms")
    puppet.release(release)
    result = service.reload()
    assert result.returncode == 1 and "StartTimeoutSec=500ms" in result.stderr


def test_a_reload_is_all_or_nothing(stage, puppet, other_puppet):
    service = stage(server="[Route /other]\nApp=other\n" + other_puppet.section())
    assert [release_of(service), release_of(service, "/other")] == ["one", "one"]
    puppet.release("two")
    other_puppet.release("broken")
    result = service.reload()
    assert result.returncode == 1 and "app other" in result.stderr
    assert [release_of(service), release_of(service, "/other")] == ["one", "one"]
    wait_for(lambda: len(service.processes()) == 3, "the new code to stop")


def test_keep_apps_replaces_only_those_whose_section_changed(stage, puppet, other_puppet):
    service = stage(server="[Route /other]\nApp=other\n" + other_puppet.section())
    assert [release_of(service), release_of(service, "/other")] == ["one", "one"]
    puppet.release("two")
    other_puppet.release("two")
    service.config.write_text(service.config.read_text() + "Environment=CHANGED=yes\n")
    assert service.reload("--keep-apps").returncode == 0
    assert [release_of(service), release_of(service, "/other")] == ["two", "one"]


def test_an_app_that_leaves_the_config_is_stopped(stage, puppet):
    service = stage()
    pid = service.get("/").json()["pid"]
    service.config.write_text("[Route /]\nDeny=yes")
    assert service.reload().returncode == 0
    puppet.wait_gone(pid)
    assert service.status()["apps"] == []


def test_an_event_stream_outlives_a_deploy_until_the_drain_deadline(stage, puppet):
    service = stage(server="DrainTimeoutSec=1")
    stream = service.connect().send(encode_request("GET", "/events?never"))
    stream.read_head()
    assert stream.read_chunk() == b"first"
    puppet.release("two")
    assert service.reload().returncode == 0
    assert release_of(service) == "two"
    assert stream.read_to_end() == b""
    service.wait_log("DrainTimeoutSec is over: cutting 1 request")
    puppet.wait_gone(puppet.pids()[0])


def test_the_old_code_stays_for_its_hold(stage, puppet):
    service = stage()
    pid = service.get("/job?gate").json()["pid"]
    assert service.reload().returncode == 0
    assert service.get("/").json()["pid"] != pid
    assert process.is_alive(pid)
    puppet.open("gate")
    puppet.wait_gone(pid)
    assert (puppet.folder / "done").exists()


def test_queued_requests_move_to_the_new_code(stage, puppet):
    service = stage("Concurrency=1")
    service.connect().send(encode_request("GET", "/wait?gate"))
    puppet.wait("GET /wait?gate")
    queued = service.connect().send(encode_request("POST", "/", body="once"))
    wait_for(lambda: service.app()["queued"] == 1)
    puppet.release("two")
    assert service.reload().returncode == 0
    assert queued.read_response().json()["release"] == "two"
    puppet.open("gate")


def test_a_reload_during_another_runs_after_it(stage, puppet, background):
    service = stage()
    puppet.release("slow")
    first = background(service.reload)
    puppet.wait("start")
    puppet.release("three")
    second = background(service.reload)
    assert service.status()["generation"] == 1
    puppet.open("boot")
    assert (first.result().returncode, second.result().returncode) == (0, 0)
    assert (release_of(service), service.status()["generation"]) == ("three", 3)


def test_a_stop_abandons_a_reload(stage, puppet, background):
    service = stage()
    assert release_of(service) == "one"
    puppet.release("slow")
    reload = background(service.reload)
    puppet.wait("start", 2)
    assert service.stop() == 0
    assert reload.result().returncode == 1
    assert service.processes() == []


def test_stop_first_never_runs_two_copies_and_queues_requests_meanwhile(stage, puppet, background):
    service = stage("Replace=stop-first")
    old = service.get("/").json()["pid"]
    puppet.release("slow")
    reload = background(service.reload)
    puppet.wait("start", 2)
    assert process.state(old) is None

    queued = service.connect().send(encode_request("POST", "/", body="once"))
    wait_for(lambda: service.app()["queued"] == 1)
    puppet.open("boot")
    assert reload.result().returncode == 0
    assert queued.read_response().json()["release"] == "slow"
    assert len(puppet.pids()) == 2


def test_stop_first_reports_a_failure_and_serves_once_the_code_is_put_back(stage, puppet):
    service = stage("Replace=stop-first")
    assert release_of(service) == "one"
    puppet.release("broken")
    result = service.reload()
    assert result.returncode == 1 and "SyntaxError" in result.stderr
    puppet.release("one")
    assert release_of(service) == "one"


def test_stop_first_brings_the_old_code_back_only_when_the_refused_code_is_gone(stage, puppet, background):
    service = stage("Replace=stop-first\nStopTimeoutSec=1")
    puppet.release("exclusive stubborn slow sick")
    reload = background(service.reload)
    puppet.wait("start")
    queued = service.ask("/", "POST", "once")
    wait_for(lambda: service.app()["queued"] == 1)
    puppet.release("exclusive")
    puppet.open("boot")
    assert reload.result().returncode == 1
    assert queued.read_response().status == 200


@pytest.mark.timeout(600)
@pytest.mark.parametrize("keys, deploys", [
    pytest.param("", 200, marks=pytest.mark.full), ("", 20), ("Replace=stop-first", 20),
], ids=["overlap, long", "overlap", "stop-first"])
def test_deploys_behind_nginx_lose_and_repeat_nothing(stage, puppet, nginx, keys, deploys):
    service = stage(keys)
    assert release_of(service) == "one"
    with Traffic(nginx(service).address, pause=0.01) as traffic:
        for number in range(deploys):
            broken = not keys and number % 5 == 4
            puppet.release("broken" if broken else f"r{number}")
            assert service.reload().returncode == broken
            traffic.wait_progress(2)
    assert traffic.failed == []
    assert sorted(puppet.posts()) == sorted(traffic.answered)
