"""lull deploy, rollback, pause and resume."""
import os
import signal
import subprocess

import pytest

from harness import LULL, encode_request, wait_for
from harness.build import environment


def assert_serves(site, name):
    assert (site.served(), site.link.resolve().name) == (name, name)
    assert site.service.status()["release"] == str(site.folder / name)


def test_a_deploy_migrates_once_and_a_rollback_not_at_all(site):
    site.start_linked()
    assert "no earlier release" in site.lull("rollback").stderr
    result = site.lull("deploy", site.release("two"))
    assert result.returncode == 0
    assert [line.split()[0] for line in result.stdout.splitlines()] == [
        "deploying", "running", "starting", "switching", "generation"]
    assert_serves(site, "two")

    site.sleep()
    assert_serves(site, "two")
    for name in "one", "two":
        assert site.lull("rollback").returncode == 0
        assert_serves(site, name)
    assert site.events("migrate") == ["two"]


def test_output_that_is_not_read_in_time_is_left_out_and_the_verdict_is_not(site):
    site.start_linked()
    release = site.release("two", code="broken", migration="talkative")
    command = [LULL, "deploy", "--control", site.service.control, release]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          env=environment()) as deploy:
        wait_for(lambda: "reload failed" in site.service.log, "the verdict")
        output, errors = deploy.communicate()
    numbers = [int(line) for line in output.splitlines() if line.startswith("  ")]
    assert numbers[:500] == list(range(1, 501)) and len(numbers) < 30000
    assert "the log has them" in output and "no_such_module" in errors and deploy.returncode == 1


@pytest.mark.parametrize("replace", ["overlap", "stop-first"])
@pytest.mark.parametrize("fault, words", [("code", "no_such_module"), ("migration", "no such table")])
def test_a_failed_deploy_leaves_link_and_traffic_where_they_were(site, replace, fault, words):
    service = site.start_linked(app=f"Replace={replace}")
    result = site.lull("deploy", site.release("two", **{fault: "broken"}))
    assert result.returncode == 1
    # A migration's lines are shown as they come, and only then.
    assert (words in result.stdout, words in result.stderr) == (fault == "migration", fault == "code")
    assert_serves(site, "one")
    assert service.status()["degraded"] is None
    assert not list(site.folder.glob(".current*"))


def test_a_deploy_that_cannot_work_is_refused_before_its_migration(site):
    service = site.start()
    assert "has no ReleaseLink=" in site.lull("deploy", site.release("two")).stderr
    service.config.write_text(service.config.read_text() + f"ReleaseLink={site.link}\n")
    assert service.reload().returncode == 0

    (site.folder / "two/public/name").unlink()
    (site.folder / "two/public").rmdir()
    assert "two/public" in site.lull("deploy", site.folder / "two").stderr
    assert "No such file" in site.lull("deploy", site.folder / "missing").stderr
    assert "Not a directory" in site.lull("deploy", site.env_file).stderr
    assert site.events("migrate") == ["one"]


def test_a_migration_has_a_time_limit(site):
    site.start_linked(app="DeployTimeoutSec=100ms")
    result = site.lull("deploy", site.release("two", migration="slow"))
    assert result.returncode == 1 and "DeployTimeoutSec=100ms" in result.stderr


def test_a_folder_with_an_odd_name_stays_text(site):
    site.start_linked()
    odd = site.release("two").rename(site.folder / "a b$HOME'\"%n")
    assert site.lull("deploy", odd).returncode == 0
    site.sleep()
    assert site.service.get().text == odd.name


def test_the_old_release_serves_whole_until_the_switch_and_deploys_take_turns(site, begin):
    site.start_linked()
    first = begin("deploy", site.release("two", code="slow"))
    site.wait_event("two", "start")
    second = begin("deploy", site.release("three"))
    assert second.stdout.readline().startswith("waiting for another lull command")
    assert_serves(site, "one")
    assert site.events("migrate") == ["two"]

    site.open("boot")
    assert (first.wait(), second.wait()) == (0, 0)
    assert_serves(site, "three")


def test_a_link_that_is_switched_by_hand_means_nothing_until_a_reload(site):
    service = site.start_linked(app="IdleTimeoutSec=50ms")
    site.switch("two")
    wait_for(lambda: len(service.processes()) == 1, "the app to sleep")
    assert site.served() == "one"
    assert service.reload().returncode == 0
    assert_serves(site, "two")


@pytest.mark.parametrize("victim", ["command", "server"])
@pytest.mark.parametrize("fault, event, gate", [("migration", "migrate", "migrate"),
                                                ("code", "start", "boot")])
def test_a_kill_before_the_switch_leaves_the_old_release(site, begin, victim, fault, event, gate):
    service = site.start_linked()
    command = begin("deploy", site.release("two", **{fault: "slow"}))
    site.wait_event("two", event)
    if victim == "command":
        command.kill()
    else:
        service.signal(signal.SIGKILL)
    assert command.wait() in (1, -signal.SIGKILL)

    # The server lets a migration end, but waits for no start.
    if (victim, fault) != ("command", "code"):
        site.open(gate)
    if victim == "command":
        service.wait_log("was not switched")
    assert_serves(site, "one")
    assert site.lull("deploy", site.release("three")).returncode == 0


@pytest.mark.parametrize("victim", ["command", "server"])
def test_a_kill_right_after_the_switch_leaves_the_new_release(site, begin, victim):
    service = site.start_linked()
    command = begin("deploy", site.release("two", code="slow"))
    site.wait_event("two", "start")
    os.kill(command.pid, signal.SIGSTOP)
    site.open("boot")
    service.wait_log("is proved; waiting for")
    service.signal(signal.SIGSTOP)
    os.kill(command.pid, signal.SIGCONT)
    wait_for(lambda: site.link.resolve().name == "two", "the switch")

    if victim == "command":
        command.kill()
        service.signal(signal.SIGCONT)
        service.wait_log("reloaded: serving")
    else:
        service.signal(signal.SIGKILL)
        service.wait_exit(1)
        service.start()
        assert command.wait() == 0
    assert_serves(site, "two")
    assert site.events("migrate") == ["two"]


def test_a_pause_stops_the_app_after_its_requests_and_outlasts_a_sleep(site, begin):
    service = site.start()
    slow = service.connect().send(encode_request(target="/slow"))
    site.wait_event("one", "slow")
    pause = begin("pause")
    wait_for(lambda: service.status()["state"] == "paused")
    assert pause.poll() is None
    site.open("slow")
    assert (slow.read_response().text, pause.wait()) == ("one", 0)
    assert service.processes() == [service.pid]
    slow.close()

    site.sleep()
    assert service.status()["state"] == "paused"
    waiting = service.connect().send(encode_request("POST", body="patient"))
    assert service.get("/files/name").text == "one"
    assert "paused" in service.reload().stderr
    assert waiting.is_quiet() and site.events("start") == ["one"]
    assert site.lull("resume").returncode == 0
    assert waiting.read_response().text == "one"
    assert service.status()["degraded"] is None


def test_a_request_outwaits_no_pause(site):
    service = site.start()
    service.config.write_text(service.config.read_text() + "[App site]\nResponseTimeoutSec=1\n")
    assert (service.reload().returncode, site.lull("pause").returncode) == (0, 0)
    response = service.post("/", "late")
    assert (response.status, "paused" in response.text) == (503, True)
    assert int(response.headers["Retry-After"]) > 0
    assert site.lull("resume").returncode == 0
    assert (site.served(), site.events("POST")) == ("one", [])


def test_a_rollback_from_a_refused_release_returns_to_the_one_that_serves(site):
    service = site.start_linked()
    assert site.lull("deploy", site.release("two")).returncode == 0
    site.switch("three", code="broken")
    assert (service.reload().returncode, site.lull("rollback").returncode) == (1, 0)
    assert_serves(site, "two")
    assert service.status()["degraded"] is None
