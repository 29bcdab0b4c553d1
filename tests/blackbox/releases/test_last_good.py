"""The last release that worked serves while what is on disk does not."""
import os
import resource
import signal
import stat
from pathlib import Path

import pytest

from harness import encode_request, wait_for
from harness.sites import php_pool, switch_link, write_files

SAMPLES = Path(__file__).with_name("samples")
NO_MIGRATION = "ExecDeploy=\n"


@pytest.mark.parametrize("linked", [False, True], ids=["plain link", "ReleaseLink"])
def test_a_refused_reload_leaves_the_good_release_serving_through_a_sleep(site, linked):
    service = site.start_linked() if linked else site.start()
    site.switch("two", code="broken")
    result = service.reload()
    assert result.returncode == 1 and "no_such_module" in result.stderr
    assert site.served() == "one"

    site.sleep()
    assert "no_such_module" in site.degraded()
    assert site.lull("status", "--check").returncode == 1
    assert site.served() == "one"
    assert site.events("start").count("two") == 1
    assert service.status()["release"] == str(site.folder / "one")
    health = service.get("/~/health")
    assert health.status == 200 and "lull status" in health.json()["degraded"]
    assert "exited" not in health.text and service.log.count("degraded: the last good release") == 2

    site.switch("three")
    assert service.reload().returncode == 0
    assert (site.served(), site.degraded()) == ("three", None)
    assert "degraded" not in service.get("/~/health").json()
    site.sleep()
    assert site.lull("status", "--check").returncode == 0


@pytest.mark.parametrize("code, serving", [("good", "two"), ("broken", "one")])
@pytest.mark.parametrize("sleeper", ["server", "app"])
def test_a_wake_tries_what_is_on_disk_and_its_request_is_served_once(site, sleeper, code, serving):
    service = site.start(app=NO_MIGRATION + "IdleTimeoutSec=50ms")
    if sleeper == "server":
        site.sleep()
    wait_for(lambda: len(service.processes()) <= 1, "the app to sleep")
    site.switch("two", code=code)

    assert service.post("/", "waking").text == serving
    assert (site.events("POST"), site.events("migrate")) == ([serving], [])
    assert site.served() == serving
    status = service.status()
    assert (status["release"], status["generation"]) == (str(site.folder / serving), 1)
    assert (status["degraded"] is None) == (code == "good")


def test_a_mistake_saved_during_a_sleep_is_reported_and_cured_by_undoing_it(site):
    service = site.start()
    site.sleep()
    good = service.config.read_text()
    service.config.write_text(good + "IdleTimout=1\n")
    assert site.served() == "one"
    assert "did you mean IdleTimeoutSec" in site.degraded()
    service.config.write_text(good)
    assert site.degraded() is None


def test_a_changed_config_applies_to_the_waking_request(site):
    service = site.start()
    site.sleep()
    service.config.write_text(service.config.read_text() + "[Route /new]\nRoot=one/public\n")
    assert service.get("/new/name").text == "one"
    assert site.events("start") == ["one"]


def test_the_old_code_keeps_the_environment_of_a_file_that_is_gone(site):
    service = site.start(app="IdleTimeoutSec=50ms")
    site.env_file.write_text("GREETING=' says \"hi\" $HOME'\n")
    assert service.reload().returncode == 0
    site.env_file.unlink()
    result = service.reload()
    assert result.returncode == 1 and str(site.env_file) in result.stderr

    wait_for(lambda: len(service.processes()) == 1, "the app to sleep")
    assert site.served() == 'one says "hi" $HOME'
    site.sleep()
    assert site.served() == 'one says "hi" $HOME'
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (site.state, site.state / "release")]
    assert modes == [0o700, 0o600]


def test_a_failed_migration_keeps_its_release_from_the_next_wake(site):
    service = site.start()
    site.switch("two", migration="broken")
    result = service.reload()
    assert result.returncode == 1 and "no such table" in result.stderr
    site.sleep()
    assert site.served() == "one"
    assert "two" not in site.events("start")


def test_a_stop_during_the_proof_of_a_wake_still_answers_its_request(site):
    service = site.start(app=NO_MIGRATION)
    site.sleep()
    site.switch("two", code="slow")
    client = service.connect().send(encode_request("POST", body="waking"))
    site.wait_event("two", "start")
    service.begin_stop()
    assert client.read_response().text == "one"


def test_kept_apps_do_not_vouch_for_a_link_that_has_moved(site):
    service = site.start()
    site.switch("two", code="broken")
    assert service.reload("--keep-apps").returncode == 0
    site.sleep()
    assert service.get().text == "one"


def test_code_that_was_overwritten_in_place_is_said_to_have_no_way_back(site):
    service = site.start()
    site.release("one", code="broken")
    result = service.reload()
    assert result.returncode == 1 and "nothing to go back to" in result.stderr
    assert site.served() == "one"


def test_an_unchanged_wake_writes_nothing(site):
    def stamps():
        return {path: path.stat().st_ctime_ns for path in [site.state, *site.state.iterdir()]}

    site.start()
    site.sleep()
    before = stamps()
    assert site.served() == "one"
    site.sleep()
    assert stamps() == before and site.state / "release" in before


@pytest.mark.parametrize("spoil", [
    lambda text: "", lambda text: text[:len(text) // 2], lambda text: text.replace("release 1", "release 2"),
    lambda text: text.replace("[Server]", "[Future]"),
], ids=["empty", "cut", "newer", "unreadable config"])
def test_a_spoilt_record_stops_nothing(site, spoil):
    site.start()
    site.sleep()
    record = site.state / "release"
    record.write_text(spoil(record.read_text()))
    site.switch("two")
    assert site.served() == "two"
    site.sleep()
    assert f"release={site.folder}/two\n" in record.read_text()


@pytest.mark.parametrize("verb", ["reload", "deploy"])
def test_a_release_that_cannot_be_recorded_does_not_go_live(site, verb):
    site.start_linked()
    two = site.release("two")
    if verb == "reload":
        switch_link(site.link, two)
    site.configure(f"[App site]\nEnvironment=FILL={'x' * 100_000}")
    resource.prlimit(site.service.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))

    result = site.lull(verb, *([two] if verb == "deploy" else []))
    assert result.returncode == 1 and "cannot be recorded" in result.stderr
    assert (site.served(), site.link.resolve().name) == ("one", "two" if verb == "reload" else "one")
    site.sleep()
    assert site.served() == "one"
    assert not list(site.state.glob("candidate*"))


def test_a_failed_migration_stays_out_although_its_refusal_cannot_be_written(site):
    service = site.start_linked()
    site.switch("two", migration="broken")
    site.fill_disk()
    assert service.reload().returncode == 1
    site.sleep()
    assert not (site.state / "refusal").exists()
    assert site.served() == "one" and "waits for a reload" in site.degraded()


def test_a_record_of_format_1_serves(site, serve):
    sample = (SAMPLES / "release-1").read_text().replace("/srv/shop", str(site.folder))
    write_files(site.state, {"release": sample, "refusal": (SAMPLES / "refusal-1").read_text()})
    service = serve("not a config", arguments=["--state", site.state])
    assert service.get("/files/name").text == "one"
    status = service.status()
    assert (status["release"], status["apps"][0]["name"]) == (str(site.folder / "one"), "site")


def write_upgraded_service(site, serve, argument="';'"):
    """The config of release-1-plain-link, with that record and the refusal of a failed migration in `two`."""
    samples = {name: (SAMPLES / f"{name}-1-plain-link").read_text().replace("/srv/shop", str(site.folder))
               for name in ("release", "refusal")}
    write_files(site.state, samples)
    site.service = serve(f"[App site]\nProtocol=cgi\nExecStart=/bin/sh -c 'echo; cat public/name'\n"
                         f"ExecDeploy=/bin/sh migrate\nWorkingDirectory={site.link}\n"
                         f"[Route /]\nApp=site\n[Route /files]\nRoot={site.link}/public\n"
                         f"[Job tell]\nOnCalendar=daily\nExecStart=/bin/echo {argument}\n",
                         arguments=["--state", site.state], on_demand=True)


@pytest.mark.parametrize("refused", [False, True], ids=["sound", "degraded"])
def test_an_upgrade_keeps_the_live_release_and_a_failed_migration_out(site, serve, refused):
    write_upgraded_service(site, serve)
    if refused:
        site.switch("two", migration="broken")
    else:
        (site.state / "refusal").unlink()
    assert (site.served(), bool(site.degraded()), site.events("migrate")) == ("one", refused, [])


@pytest.mark.parametrize("argument, output", [("';'", ";\n"), (";", "")], ids=["quoted", "bare"])
def test_a_job_in_a_record_of_format_1_goes_by_the_quotes_in_its_file(site, serve, argument, output):
    write_upgraded_service(site, serve, argument)
    site.switch("two")
    assert site.command("job", "tell").communicate()[0] == output


def test_a_missing_root_costs_only_its_route(site, serve):
    service = serve("[Route /]\nRoot=one/public\n[Route /gone]\nRoot=gone")
    assert (service.get("/name").text, service.get("/gone/name").status) == ("one", 404)
    assert "Root=" in service.status()["degraded"]


def test_the_script_of_a_refused_release_never_runs_for_the_waking_request(site, serve, folder):
    write_files(folder, {"one/index.php": "one", "two/index.php": "<?php http_response_code(500) ?>two"})
    service = serve(php_pool() + "IdleTimeoutSec=50ms\n[Route /]\nRoot=current\nApp=php")
    assert service.get().text == "one"
    wait_for(lambda: len(service.processes()) == 1, "PHP to sleep")
    switch_link(site.link, "two")
    assert [service.get().text for _ in range(2)] == ["one", "one"]


def test_an_app_that_a_reload_has_kept_is_pinned_too(site):
    service = site.start()
    assert service.reload("--keep-apps").returncode == 0
    site.switch("two", code="broken")
    assert service.reload().returncode == 1
    os.kill(service.status()["apps"][0]["pid"], signal.SIGKILL)
    service.wait_log("app site was killed")
    assert site.served() == "one"


def test_the_wake_of_one_app_does_not_vouch_for_another(site):
    service = site.start(app=NO_MIGRATION,
                         server="[Route /other]\nApp=other\n[App other]\nProtocol=cgi\n"
                                "ExecStart=/bin/sh -c 'echo; echo other'\n")
    site.switch("two", code="broken")
    assert service.get("/other").text == "other\n"
    site.sleep()
    assert site.served() == "one"


def test_a_folder_that_has_become_a_link_to_broken_code_leaves_no_request_waiting(site):
    service = site.start(app=NO_MIGRATION + "IdleTimeoutSec=50ms")
    wait_for(lambda: len(service.processes()) == 1, "the app to sleep")
    (site.folder / "one").rename(site.folder / "moved")
    (site.folder / "one").symlink_to(site.release("two", code="broken"))
    assert service.get().status == 503
