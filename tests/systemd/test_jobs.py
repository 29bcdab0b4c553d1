"""[Job] sections: their timers, and lull job."""
from harness import wait_for

FAR_OFF = "2099-01-01 03:00"


def timers(site):
    listed = site.systemctl("list-timers", "--plain", "--no-legend", f"{site.name}.*").stdout
    return sorted(word for word in listed.split() if word.endswith(".timer"))


def test_a_job_runs_as_the_app_while_the_service_sleeps(new, container):
    site = new(mirror=True)
    uid = site.get().json()["uid"]
    site.configure(f"[App {site.name}]\nEnvironment=WORD=100%\n[Job tick]\nOnCalendar={FAR_OFF}\n"
                   "ExecStart=sh -c 'echo $(id -u) $PWD $WORD | tee $0' ${STATE_DIRECTORY}/ticked")
    assert "not scheduled" in site.lull("job").stdout
    assert "job tick is scheduled" in site.lull("reload").stdout
    assert "2099-01-01 03:00:00" in site.lull("job").stdout
    assert site.systemctl("is-enabled", f"{site.name}.job.tick.timer").stdout == "enabled\n"
    assert container.run("systemd-analyze", "verify", f"{site.name}.job.tick.timer", "--man=no").stderr == ""
    assert "job" not in site.lull("reload").stdout

    site.configure("[Job tick]\nOnCalendar=*:*:*")
    assert "The timers differ" in site.lull("job").stdout
    site.lull("reload")
    site.systemctl("stop", site.service)
    ticked = f"/var/lib/lull/{site.name}/ticked"
    container.run("rm", "-f", ticked)
    expected = f"{uid} {site.folder} 100%\n"
    wait_for(lambda: container.run("cat", ticked, check=False).stdout == expected, "the job")
    assert site.show("ActiveState") == "inactive"
    wait_for(lambda: expected.strip() in [e["MESSAGE"] for e in container.journal(f"{site.name}.job.tick")],
             "its output in the journal")
    site.systemctl("stop", f"{site.name}.job.tick.timer", f"{site.name}.job.tick.service")


def test_a_job_whose_time_is_moved_waits_for_the_next_one(new, container):
    site = new(mirror=True)
    timer = f"{site.name}.job.daily.timer"
    site.configure(f"[Job daily]\nOnCalendar={FAR_OFF}\nExecStart=true")
    site.lull("reload")
    site.systemctl("stop", timer)
    container.run("touch", "--date=-2 hours", f"/var/lib/systemd/timers/stamp-{timer}")
    site.systemctl("start", timer)

    an_hour_ago = container.run("date", "--date=-1 hour", "+%H:%M").stdout.strip()
    site.configure(f"OnCalendar={an_hour_ago}")
    site.lull("reload")
    assert site.show("SubState", timer) == "waiting" and site.show("LastTriggerUSec", timer) in ("", "n/a")
    assert f" {an_hour_ago}:00 " in site.lull("job").stdout and "never run" in site.lull("job").stdout


def test_a_degraded_service_lists_and_runs_the_jobs_of_its_live_release(new):
    site = new(mirror=True)
    site.configure(f"[Job old]\nOnCalendar={FAR_OFF}\nExecStart=echo still here")
    site.lull("reload")
    site.configure(f"[Job new]\nOnCalendar={FAR_OFF}\nExecStart=true\n[Server]\nIdleTimout=1")
    assert site.lull("reload", check=False).returncode == 1
    listed = site.lull("job")
    assert "degraded" in listed.stderr
    assert [line.split()[0] for line in listed.stdout.splitlines()] == ["JOB", "old"]
    assert "still here" in site.lull("job", "old").stdout


def test_a_job_that_is_run_by_hand_gives_its_output_and_status(new):
    site = new(mirror=True)
    site.configure(f"[Job good]\nOnCalendar={FAR_OFF}\nExecStart=echo fine\n"
                   f"[Job bad]\nOnCalendar={FAR_OFF}\nExecStart=sh -c 'echo broken >&2; exit 3'")
    assert f"`lull reload {site.name}`" in site.lull("job", "good", check=False).stderr
    site.lull("reload")
    assert site.lull("job").stdout.count("never run") == 2

    assert site.lull("job", "good").stdout == "fine\n"
    bad = site.lull("job", "bad", check=False)
    assert (bad.returncode, bad.stdout) == (3, "broken\n")
    good_line, bad_line = site.lull("job").stdout.splitlines()[1:]
    assert "ok, took" in good_line and "failed with status 3" in bad_line
    assert "no [Job ugly]" in site.lull("job", "ugly", check=False).stderr


def test_a_wrong_calendar_or_a_refused_reload_changes_no_timer(new, container):
    site = new(mirror=True)
    site.configure("[Job late]\nOnCalendar=0 3 * * *\nExecStart=true")
    refused = site.lull("reload", check=False)
    assert refused.returncode == 1 and "OnCalendar=0 3 * * * in [Job late]" in refused.stderr
    assert "OnCalendar=0 3 * * *" in site.lull("check", check=False).stderr
    assert "OnCalendar=0 3 * * * in [Job late]" in site.lull("set", "--idle", "1h").stderr
    assert not container.path(f"/etc/systemd/system/{site.name}.job.late.timer").exists()

    site.configure(f"OnCalendar=daily\n[App {site.name}]\nExecStart=false")
    assert site.lull("reload", check=False).returncode == 1
    assert timers(site) == []


def test_a_job_goes_with_its_section_and_all_go_with_the_service(new, container):
    site = new(mirror=True)
    site.configure(f"[Job long]\nOnCalendar={FAR_OFF}\nExecStart=sleep 6543")
    drop_in = f"{site.config}.d/more.conf"
    container.write(drop_in, f"[Job more]\nOnCalendar={FAR_OFF}\nExecStart=true")
    site.lull("reload")
    assert timers(site) == [f"{site.name}.job.long.timer", f"{site.name}.job.more.timer"]
    container.path(drop_in).unlink()
    assert "job more is removed" in site.lull("reload").stdout
    assert timers(site) == [f"{site.name}.job.long.timer"]

    def runs():
        return container.run("pgrep", "--full", "^sleep 6543", check=False).returncode == 0

    unit = f"{site.name}.job.long.service"
    site.systemctl("start", "--no-block", unit)
    wait_for(runs, "the job")
    assert "running" in site.lull("job").stdout
    site.systemctl("kill", "--signal=KILL", unit)
    container.wait_for_state(f"{site.name}.exec.long.service", "failed")
    assert not runs()

    site.systemctl("start", "--no-block", unit)
    wait_for(runs, "the job")
    site.lull("remove")
    assert not runs() and timers(site) == []
    left = container.run("find", "/etc/systemd", "/var/lib/systemd", "-name", f"*{site.name}.job.*")
    assert left.stdout == ""
    assert site.systemctl("list-units", "--all", "--no-legend", f"{site.name}.*").stdout == ""


def test_jobs_of_a_user(new, alice):
    site = new(mirror=True, owner=alice)
    site.configure(f"[Job who]\nOnCalendar={FAR_OFF}\nExecStart=sh -c 'test $(id -un) = alice && exit 6'")
    site.lull("reload")
    assert timers(site) == [f"{site.name}.job.who.timer"]
    assert site.lull("job", "who", check=False).returncode == 6
    site.lull("remove")
    assert timers(site) == []
