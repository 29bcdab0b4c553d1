"""Only what has passed every step goes live, and every process runs from the live release."""
import os
import re
import signal
import sys

import pytest

from harness import encode_request, require, run_lull, wait_for
from harness.sites import app_state, php_pool, switch_link, write_files

NO_MIGRATION = "ExecDeploy=\n"
TELL = """/bin/sh -c 'echo "$$(cat public/name)$$GREETING"'"""
JOB = f"[Job tell]\nOnCalendar=daily\nExecStart={TELL}\n"


def wait_until_the_apps_sleep(service):
    wait_for(lambda: len(service.processes()) <= 1, "the apps to sleep")


def job_output(site):
    return site.command("job", "tell").communicate()[0].strip()


def test_an_emptied_config_replaces_no_release(site):
    service = site.start()
    record = (site.state / "release").read_text()
    service.config.write_text("")
    assert service.reload().returncode == 1
    for _ in range(2):
        site.sleep()
        assert site.served() == "one" and "has no [Route] any more" in site.degraded()
    assert (site.state / "release").read_text() == record


@pytest.mark.parametrize("linked", [False, True], ids=["plain link", "ReleaseLink"])
@pytest.mark.parametrize("sleeper", ["server", "app"])
def test_a_wake_takes_no_folder_whose_migration_has_not_passed(site, linked, sleeper):
    service = (site.start_linked if linked else site.start)(app="IdleTimeoutSec=50ms")
    if sleeper == "server":
        site.sleep()
    wait_until_the_apps_sleep(service)
    site.switch("two")
    assert site.served() == "one"
    assert f"{site.folder}/two waits for a reload" in site.degraded()
    assert site.lull("status", "--check").returncode == 1
    assert "two" not in site.events("start") and site.events("migrate") == []

    assert service.reload().returncode == 0
    assert (site.served(), site.degraded(), site.events("migrate")) == ("two", None, ["two"])


def test_a_reload_that_a_wake_has_overtaken_names_the_release_before(site):
    service = site.start(app=NO_MIGRATION)
    site.sleep()
    site.switch("two")
    assert site.served() == "two"
    site.release("two", code="broken")
    assert f"the release before is {site.folder}/one." in service.reload().stderr


def test_a_folder_that_the_config_names_itself_waits_for_its_migration_too(site):
    service = site.start()
    site.sleep()
    service.config.write_text(service.config.read_text().replace(str(site.link), str(site.release("two"))))
    assert site.served() == "one" and "waits for a reload" in site.degraded()


@pytest.mark.parametrize("change", ["config", "variables"])
def test_a_later_change_does_not_set_a_failed_migration_free(site, change):
    service = site.start_linked()
    site.switch("two", migration="broken")
    assert service.reload().returncode == 1
    if change == "config":
        site.configure("IdleTimeoutSec=1h")
    else:
        site.env_file.write_text("GREETING=!")
    service.restart()
    assert site.served() == "one" and "two" not in site.events("start")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_migration_leaves_the_old_release(site, begin, number):
    service = site.start_linked()
    site.switch("two", migration="slow")
    reload = begin("reload")
    site.wait_event("two", "migrate")
    reload.kill()
    service.signal(number)
    service.wait_exit(1)
    assert site.served() == "one" and "waits for a reload" in site.degraded()


def test_what_is_recorded_is_what_has_run_although_the_link_moves(site, begin):
    site.start()
    site.switch("two", migration="slow")
    reload = begin("reload")
    site.wait_event("two", "migrate")
    site.switch("three", code="broken")
    site.open("migrate")
    assert reload.wait() == 0
    site.sleep()
    assert site.served() == "two" and "three" not in site.events("start")


def test_the_old_release_answers_while_a_sleeping_service_is_reloaded(site, begin):
    service = site.start_linked()
    site.sleep()
    site.switch("two", migration="slow")
    service.start()
    reload = begin("reload")
    site.wait_event("two", "migrate")
    assert site.served() == "one"
    site.open("migrate")
    assert (reload.wait(), site.served()) == (0, "two")


def test_a_deploy_that_was_cut_short_after_its_link_goes_live_at_the_next_wake(site, begin):
    service = site.start_linked()
    command = begin("deploy", site.release("two", code="slow"))
    site.wait_event("two", "start")
    os.kill(command.pid, signal.SIGSTOP)
    site.open("boot")
    service.wait_log("is proved; waiting for")
    service.signal(signal.SIGKILL)
    service.wait_exit(1)
    command.kill()
    switch_link(site.link, site.folder / "two")
    assert (site.served(), site.degraded(), site.events("migrate")) == ("two", None, ["two"])


def test_the_record_is_synced_before_it_replaces_the_old_one_and_before_the_command_hears(site, folder):
    trace = folder / "trace"
    service = site.start(wrapper=[require("strace"), "-D", "-f", "-y", "-b", "execve", "-o", trace, "-e",
                                  "trace=fsync,rename,renameat,renameat2,sendto"],
                         env={"ASAN_OPTIONS": "detect_leaks=0"})
    site.switch("two")
    assert service.reload().returncode == 0
    text = wait_for(lambda: '"ok\\n' in trace.read_text() and trace.read_text(), "the answer in the trace")
    steps = [r'fsync\(\d+<\S+/candidate>', '/candidate", .*/release"', r'fsync\(\d+<\S+/\.lull>',
             r'"ok\\ngeneration']
    assert re.search(".*".join(steps), text, re.DOTALL)


@pytest.mark.parametrize("change", ["link", "variables"])
def test_a_respawn_a_worker_and_a_job_run_from_the_live_release(site, folder, change):
    worker = """ExecWorker=/bin/sh -c 'echo "$$(cat public/name)$$GREETING work" >>"$$JOURNAL"'\n"""
    service = site.start(app=NO_MIGRATION + worker + JOB)
    if change == "link":
        site.switch("two", code="broken")
    else:
        site.env_file.write_text("GREETING=fatal")
    service.get("/exit")
    assert service.get().text == "one" and site.events("start") == ["one", "one"]
    runs = len(site.events("work"))
    wait_for(lambda: len(site.events("work")) > runs + 1, "the worker to start again")
    assert set(site.events("work")) == {"one"}
    assert job_output(site) == "one"


@pytest.mark.parametrize("path", ["/proc/self/fd/1", "/proc/thread-self/fd/1", "/dev/fd/1", "/dev/stdout",
                                  "/proc/self/root/dev/stdout"])
def test_a_path_that_names_the_process_itself_stays_as_written(site, path):
    site.start_linked(app=f"ExecStartPre=test -e {path}\n[Job say]\nOnCalendar=daily\nExecStart=echo {path}")
    site.sleep()
    assert site.served() == "one" and not site.degraded()
    assert site.command("job", "say").communicate()[0] == f"{path}\n"


def test_a_job_of_a_sleeping_service_gets_a_rotated_secret_but_no_new_folder(site):
    service = site.start(app=NO_MIGRATION + "IdleTimeoutSec=50ms\n" + JOB)
    site.env_file.write_text("GREETING=!")
    site.switch("two")
    wait_until_the_apps_sleep(service)
    assert job_output(site) == "one!"
    site.sleep()
    assert job_output(site) == "one!"
    assert site.command("exec", "--", "sh", "-c", "echo $GREETING").communicate()[0] == "!\n"


def test_a_job_gets_no_variables_that_were_refused(site):
    service = site.start(app=JOB)
    site.env_file.write_text("GREETING=fatal")
    assert service.reload().returncode == 1
    site.sleep()
    assert job_output(site) == "one"


def test_the_wake_of_one_app_leaves_another_alone(site, folder):
    (folder / "other.env").write_text("WORD=old")
    service = site.start(server="DrainTimeoutSec=0\n[Route /other]\nApp=other\n[App other]\nProtocol=cgi\n"
                                "EnvironmentFile=other.env\nExecStart=/bin/sh -c 'echo; echo $$WORD'\n")
    slow = service.connect().send(encode_request("POST", "/slow", body="work"))
    site.wait_event("one", "slow")
    (folder / "other.env").write_text("WORD=new")
    assert service.get("/other").text == "new\n"
    site.open("slow")
    assert slow.read_response().text == "one" and site.events("start") == ["one"]


def test_only_the_requests_that_a_change_touches_wait_for_its_proof(site):
    service = site.start(app=NO_MIGRATION,
                         server="[Route /plain]\nRoot=one/public\n[Route /secret]\nRoot=one/public")
    site.sleep()
    site.switch("two", code="slow")
    site.configure("[Route /secret]\nDeny=yes")
    assert service.get("/~/health").status == 200 and "two" not in site.events("start")

    page = service.connect().send(encode_request())
    site.wait_event("two", "start")
    secret = service.connect().send(encode_request(target="/secret/name"))
    assert service.get("/plain/name").text == "one"
    assert page.is_quiet() and secret.is_quiet()
    site.open("boot")
    assert (page.read_response().text, secret.read_response().status) == ("two", 404)


@pytest.mark.parametrize("framing", ["whole", "half sent", "chunked"])
def test_a_request_that_waits_at_the_switch_is_routed_by_the_new_release(site, framing):
    service = site.start(app="Concurrency=1", server="[Route /]\nHeader=Release: one")
    slow = service.connect().send(encode_request(target="/slow"))
    site.wait_event("one", "slow")
    headers = {"Transfer-Encoding": "chunked"} if framing == "chunked" else {"Content-Length": "4"}
    body = b"4\r\nbody\r\n0\r\n\r\n" if framing == "chunked" else b"body"
    cut = len(body) if framing == "whole" else len(body) - 2
    posts = {target: service.connect().send(encode_request("POST", target, headers) + body[:cut])
             for target in ("/", "/secret")}
    file = service.connect().send(encode_request(target="/moved/name"))
    for connection in (*posts.values(), file):
        connection.wait_consumed()

    site.switch("two")
    service.config.write_text(service.config.read_text().replace("Release: one", "Release: two"))
    site.configure(f"[Route /secret]\nDeny=yes\n[Route /moved]\nRoot={site.link}/public")
    assert service.reload().returncode == 0
    answers = {target: connection.send(body[cut:]).read_response() for target, connection in posts.items()}
    assert (answers["/"].text, answers["/"].headers["Release"]) == ("two", "two")
    assert (answers["/secret"].status, file.read_response().text) == (404, "two")
    assert site.events("POST") == ["two"] and "two POST body\n" in (site.folder / "journal").read_text()
    site.open("slow")
    answer = slow.read_response()
    assert (answer.text, answer.headers["Release"]) == ("one", "one")


@pytest.mark.parametrize("old, new, status", [("1", "1K", 200), ("1K", "1", 413)])
def test_the_waking_request_meets_the_limits_of_the_release_that_answers_it(site, old, new, status):
    service = site.start(server=f"MaxBodySize={old}")
    site.sleep()
    site.configure(f"MaxBodySize={new}")
    assert service.post("/", "waking").status == status


def test_a_change_during_a_pause_reaches_the_requests_that_wait(site):
    service = site.start()
    assert site.lull("pause").returncode == 0
    waiting = service.connect().send(encode_request())
    wait_for(lambda: service.status()["apps"][0]["queued"] == 1)
    site.env_file.write_text("GREETING=!")
    assert site.lull("resume").returncode == 0
    assert waiting.read_response().text == "one!"


def test_kept_apps_keep_their_variables_and_their_folder_through_a_sleep(site):
    service = site.start_linked()
    site.sleep()
    site.switch("two")
    service.start()
    site.env_file.unlink()
    site.configure("[Route /new]\nRoot=current/public")
    assert service.reload("--keep-apps").returncode == 0
    assert (site.served(), service.get("/new/name").text, site.events("migrate")) == ("one", "one", [])


def test_a_root_outside_the_release_follows_its_link_even_while_degraded(site, folder):
    write_files(folder, {"blue/name": "blue", "green/name": "green"})
    (folder / "assets").symlink_to("blue")
    service = site.start_linked(server="[Route /assets]\nRoot=assets")
    site.switch("two", migration="broken")
    assert service.reload().returncode == 1
    site.sleep()
    assert service.get("/assets/name").text == "blue"
    switch_link(folder / "assets", "green")
    wait_for(lambda: service.get("/assets/name").text == "green", "the new files")


def test_scripts_wait_for_their_migration_without_a_release_link(site, serve, folder):
    write_files(folder, {"one/index.php": "one", "two/index.php": "two"})
    service = serve(php_pool() + "ExecDeploy=/bin/true\n[Route /]\nRoot=current\nApp=php")
    assert service.get().text == "one"
    switch_link(site.link, "two")
    assert service.get("/index.php").text == "one" and "waits for a reload" in service.status()["degraded"]
    assert (service.reload().returncode, service.get().text) == (0, "two")


@pytest.mark.parametrize("value", ["'a\nb'", "'\\ \t#;%$'", "'\x7f\x01'", "'é\u2028'"])
def test_any_value_of_a_variable_comes_back_from_the_record(site, value):
    site.start()
    site.env_file.write_text(f"GREETING={value}\n")
    assert site.service.reload().returncode == 0
    site.sleep()
    site.env_file.unlink()
    assert site.service.get().text == "one" + value.strip("'")


@pytest.mark.parametrize("route, good, bad, words", [
    ("App=php\nFallback=/index.php", ["index.php"], ["other.php"],
     "index.php is missing, which is the Fallback="),
    ("App=php", ["index.php"], ["other.php"], "has no file of Index=, such as index.php"),
    ("", ["index.html"], ["README"], "has no file of Index=, such as index.html"),
    ("", ["page.html"], [".gitkeep"], "public is empty"),
])
@pytest.mark.parametrize("way", ["deploy", "reload", "wake"])
def test_a_release_that_lacks_what_its_route_serves_is_refused(serve, folder, route, good, bad, words, way):
    write_files(folder / "one/public", dict.fromkeys(good, "one"))
    write_files(folder / "two/public", dict.fromkeys(bad, "two"))
    (folder / "current").symlink_to("one")
    service = serve(f"[Server]\nReleaseLink=current\n{php_pool() if route else ''}"
                    f"[Route /]\nRoot=current/public\n{route}",
                    arguments=["--state", folder / "state"], on_demand=True)
    assert service.get(f"/{good[0]}").text == "one"

    if way == "deploy":
        result = run_lull("deploy", "--control", service.control, folder / "two")
        assert result.returncode == 1 and words in result.stderr
    else:
        switch_link(folder / "current", "two")
        assert service.reload().returncode == 1 if way == "reload" else service.stop() == 0
    assert service.get(f"/{good[0]}").text == "one"
    assert way == "deploy" or words in service.status()["degraded"]


def test_a_root_may_be_empty_where_it_always_was(site):
    (site.folder / "one/uploads").mkdir()
    site.start_linked(server="[Route /uploads]\nRoot=current/uploads")
    (site.release("two") / "uploads").mkdir()
    assert site.lull("deploy", site.folder / "two").returncode == 0


@pytest.mark.parametrize("link, target, path", [
    ("www", "current", "www"), ("here", ".", "here/current"),
    ("www", "one/../current/", "www"), ("www", ".", "/current"),
])
def test_a_deploy_proves_the_new_folder_by_whatever_name_a_path_reaches_the_link(site, link, target, path):
    (site.folder / link).symlink_to(target)
    (site.folder / "htdocs").symlink_to(site.link / "public")
    path = f"{site.folder}/{path}"
    site.start_linked(app=f"ExecStart={sys.executable} -S {path}/app.py\nWorkingDirectory={path}",
                      server="[Route /files]\nRoot=htdocs")
    assert site.lull("deploy", site.release("bad", code="broken")).returncode == 1
    assert site.lull("deploy", site.release("two")).returncode == 0
    assert (site.served(), site.degraded(), site.events("migrate")) == ("two", None, ["bad", "two"])
    site.switch("three")
    site.sleep()
    assert site.served() == "two"


@pytest.mark.parametrize("home", ["config", "file", "shell"])
def test_another_name_for_the_link_is_pinned_in_a_variable_and_in_a_shells_command(site, home):
    (site.folder / "www").symlink_to("current")
    variable = f"PYTHONPATH=/none:{site.folder}/www:/none"
    run = f"{sys.executable} -S -m app"
    site.env_file.write_text(variable if home == "file" else "")
    site.start_linked(app=f"{NO_MIGRATION}WorkingDirectory=/\n" + {
        "config": f"ExecStart={run}\nEnvironment={variable}",
        "file": f"ExecStart={run}",
        "shell": f"ExecStart=/bin/sh -c 'test -d /tmp && cd {site.folder}/www && exec {run}'",
    }[home])
    assert site.lull("deploy", site.release("bad", code="broken")).returncode == 1
    assert site.lull("deploy", site.release("two")).returncode == 0
    assert (site.served(), site.degraded()) == ("two", None)


@pytest.mark.parametrize("script", [
    "cd {folder}/current; exec {python} app.py", "exec {python} {folder}/current/app.py",
    "cd /; top={folder}; {python} $top/www/app.py", "exec {python} $(realpath {folder}/current)/app.py",
    "cd /; export PYTHONPATH={folder}/current; exec {python} -m app",
    "cp -n {program} {folder}/odd; PYTHONHOME={home} exec {folder}/odd -S {folder}/www/app.py",
])
def test_a_wrapper_that_follows_the_link_by_itself_fails_a_deploy_but_no_reload(site, script):
    (site.folder / "www").symlink_to("current")
    (site.folder / "start").write_text(script.format(folder=site.folder, python=f"{sys.executable} -S",
                                                     program=sys.executable, home=sys.prefix))
    site.start_linked(app=f"ExecStart=/bin/sh {site.folder}/start")
    result = site.lull("deploy", site.release("bad", code="broken"))
    assert result.returncode == 1 and f"leads to {site.folder}/one." in result.stderr
    assert (site.link.resolve().name, site.served(), site.degraded()) == ("one", "one", None)

    site.switch("two")
    assert site.service.reload().returncode == 0 and site.served() == "two"
    (site.folder / "start").write_text(f"exec {sys.executable} -S app.py")
    assert site.lull("deploy", site.release("three")).returncode == 0 and site.served() == "three"


@pytest.mark.parametrize("script", [
    'cd "$(dirname "$0")/current" && sh migrate', "top={folder}; /usr/bin/env bash $top/current/migrate",
    "export CODE={folder}/current; sh -c '. $CODE/migrate'",
])
def test_a_migration_that_follows_the_link_by_itself_may_end_and_fails_the_deploy(site, begin, script):
    site.release("one", migration="slow")
    script = script.format(folder=site.folder)
    (site.folder / "prepare").write_text(f'{script} && echo one ended >>"$JOURNAL"')
    site.start_linked(app=f"{NO_MIGRATION}ExecDeploy=/bin/sh {site.folder}/prepare")
    deploy = begin("deploy", site.release("two"))
    assert any("ExecDeploy= runs the old code" in line for line in deploy.stdout)
    site.open("migrate")
    assert f"leads to {site.folder}/one." in deploy.stdout.read() and deploy.wait() == 1
    assert (site.served(), site.events("ended"), site.events("start")) == ("one", ["one"], ["one"])


def test_a_migration_may_read_the_old_release_and_a_copy_may_have_its_interpreter(site):
    site.start_linked()
    (site.folder / "one/python").symlink_to(sys.executable)
    site.configure(f"[App site]\nExecStart=/bin/bash start\n{NO_MIGRATION}ExecDeploy=/bin/sh prepare")
    write_files(site.release("two"), {
        "start": f"{site.folder}/one/python -S app.py; true",
        "prepare": f"echo from {site.link}; sleep 0.1 | cat {site.link}/public/name - >before\n"
                   f"env -C {site.link} sleep 0.1; . ./migrate",
    })
    result = site.lull("deploy", site.folder / "two")
    assert result.returncode == 0, result.stderr
    assert (site.served(), (site.folder / "two/before").read_text()) == ("two", "one")


@pytest.mark.parametrize("before, is_path", [("sqlite:///", True), ("file://", True), ("http:/", False)])
def test_a_url_that_leads_through_the_link_keeps_its_slashes(site, before, is_path):
    site.start_linked()
    site.env_file.write_text(f"GREETING={before}{site.link}/db")
    site.sleep()
    assert site.served() == f"one{before}{site.folder / 'one' if is_path else site.link}/db"


def test_health_sees_during_a_reload_that_the_cause_of_a_refusal_is_undone(site, begin):
    service = site.start_linked(server="HealthPath=/health")
    site.switch("bad", migration="broken")
    assert service.reload().returncode == 1
    site.switch("two", migration="slow")
    reload = begin("reload")
    site.wait_event("two", "migrate")
    assert "degraded" in service.get("/health").json()

    switch_link(site.link, site.folder / "one")
    assert "degraded" not in service.get("/health").json() and site.degraded() is None
    site.open("migrate")
    assert reload.wait() == 0 and site.served() == "two" and "waits for a reload" in site.degraded()


@pytest.mark.parametrize("lines", [
    f"ExecStart={sys.executable} -S current/app.py", "ExecWorker=/bin/sh -c 'cd ./current; sleep 1000'",
    "[Job a]\nOnCalendar=daily\nExecStart=/bin/true --chdir=current",
])
def test_a_relative_path_through_the_link_fails_a_deploy_but_no_wake(site, lines):
    site.start_linked(app=f"{NO_MIGRATION}WorkingDirectory={site.folder}\n{lines}")
    result = site.lull("deploy", site.release("two"))
    assert result.returncode == 1 and f"the old code; write {site.link}" in result.stderr
    site.sleep()
    site.env_file.write_text("GREETING=!")
    assert (site.served(), site.degraded()) == ("one!", None)


@pytest.mark.parametrize("fault", ["migration", "config"])
def test_a_refused_reload_stays_out_although_the_app_has_had_no_visitor(site, fault):
    service = site.start_linked()
    site.sleep()
    (site.state / "release").unlink()
    assert service.get("/files/name").text == "one"
    if fault == "migration":
        site.switch("two", migration="broken")
    else:
        service.config.write_text("")
    assert service.reload().returncode == 1
    site.sleep()
    assert site.served() == "one" and site.degraded()


def test_a_worker_that_fails_at_every_start_is_reported_by_all(site):
    (site.folder / "one/work").write_text("exec sleep 1000")
    service = site.start_linked(app="ExecWorker=/bin/sh work")
    (site.release("two") / "work").write_text("echo 'no such queue'; exit 3")
    result = site.lull("deploy", site.folder / "two")
    assert result.returncode == 1
    assert "is live, but app site has a worker that fails at every start" in result.stderr
    assert "no such queue" in result.stderr
    assert (site.served(), site.link.resolve().name) == ("two", "two")
    assert (service.get("/~/health").status, site.lull("status", "--check").returncode) == (503, 1)

    assert site.lull("rollback").returncode == 0
    assert (service.get("/~/health").status, site.lull("status", "--check").returncode) == (200, 0)


def test_a_worker_that_recycles_itself_is_sound(site):
    service = site.start(app="ExecWorker=/bin/true")
    assert service.reload().returncode == 0 and service.get("/~/health").status == 200


def test_a_shell_operator_fails_a_reload_but_a_stored_one_stops_no_wake(site):
    service = site.start(app="ExecDeploy=/bin/true && /bin/false")
    result = service.reload()
    assert result.returncode == 1 and "sh -c" in result.stderr
    site.sleep()
    site.env_file.write_text("GREETING=!")
    assert (site.served(), site.degraded()) == ("one!", None)


def test_a_failed_reload_says_that_an_app_which_had_to_stop_is_down(site):
    service = site.start(app="Replace=stop-first")
    site.release("one", code="broken")
    result = service.reload()
    assert result.returncode == 1 and "No copy of it runs, so it is down" in result.stderr
    assert "running copy" not in result.stderr
    assert (app_state(service), site.lull("status", "--check").returncode) == ("failed", 1)
    site.release("one")
    assert site.served() == "one" and site.lull("status", "--check").returncode == 0


def test_a_pause_that_cannot_be_recorded_fails(site):
    site.start()
    free_disk = site.fill_disk()
    result = site.lull("pause")
    assert result.returncode == 1 and "the service is not paused" in result.stderr
    assert (site.served(), site.service.status()["state"]) == ("one", "serving")
    free_disk()
    assert site.lull("pause").returncode == 0


def test_a_pause_waits_for_a_job_while_the_app_serves_and_keeps_the_next_job_waiting(site, begin, folder):
    gate = folder / "gate"
    os.mkfifo(gate)
    site.start(app=JOB + f"[Job long]\nOnCalendar=daily\nExecStart={sys.executable} -uc "
                         f"'print(\"begun\"); open(\"{gate}\").read()'\n")
    with site.command("job", "long") as job:
        assert job.stdout.readline() == "begun\n"
        pause = begin("pause")
        assert pause.stdout.readline() == "waiting for a job that is running\n"
        assert (site.served(), site.service.status()["state"], pause.poll()) == ("one", "serving", None)
        gate.write_text("")
    assert (pause.wait(), site.service.status()["state"]) == (0, "paused")

    with site.command("job", "tell") as job:
        assert "the job waits" in job.stderr.readline()
        assert site.lull("resume").returncode == 0
        assert job.stdout.read() == "one\n"
