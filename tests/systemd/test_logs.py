"""`lull logs`: all of a service's entries, and none of another's."""
import subprocess
import time

import pytest

from harness import wait_for

JOB = "[Job {name}]\nOnCalendar=2099-01-01\nExecStart=sh -c 'echo {name} has run; sleep 0.2'"

# Writes one entry with the given fields, and lives until the journal has had time to look at the sender.
SEND = ("import socket, sys, time; journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM);"
        "journal.sendto('\\n'.join([*sys.argv[1:], '']).encode(), '/run/systemd/journal/socket');"
        "time.sleep(0.1)")


def log_as(container, unit, text, owner=None):
    """Prints the text from a transient unit of that name."""
    scope = ["--user"] if owner else []
    container.run("systemd-run", *scope, "--quiet", "--wait", "--collect", "--unit", unit,
                  "sh", "-c", 'echo "$0"; sleep 0.1', text, user=owner or "root")


def logs(site, *flags):
    site.container.run("journalctl", "--sync")
    run = site.lull("logs", *flags)
    assert run.stderr == ""
    return run.stdout


def messages(output):
    return [line.partition(": ")[2] for line in output.splitlines()]


@pytest.fixture
def follow(container, undo):
    """follow(site, FLAG...) starts `lull logs -f`, and returns a function that gives its output so far."""

    def follow(site, *flags):
        scope = ["--user"] if site.owner else []
        output = f"/tmp/followed-{site.name}"
        command = container.command("sh", "-c", f'echo $$ >{output}.pid; exec "$@" >{output} 2>&1', "sh",
                                    "lull", "logs", site.name, "-f", *scope, *flags,
                                    user=site.owner or "root")
        undo.enter_context(subprocess.Popen(command))
        undo.callback(container.run, "sh", "-c", f"kill $(cat {output}.pid)")
        wait_for(container.path(output).exists, "lull logs to start")
        return container.path(output).read_text

    return follow


@pytest.fixture
def reading_alice(container, alice, undo):
    """The container's journal is volatile, so it has no file for each user."""
    groups = container.path("/etc/group")
    before = groups.read_text()
    groups.write_text(before.replace("systemd-journal:x:102:", "systemd-journal:x:102:alice"))
    undo.callback(groups.write_text, before)
    return alice


def test_lull_the_app_a_worker_a_job_and_a_command_are_one_stream(reserve, container):
    site = reserve()
    site.lull("new", "--now", "--", "sh", "-c",
              "echo the app speaks; exec python3 -IS /project/tests/systemd/mirror.py")
    site.configure(f"[App {site.name}]\nExecWorker=sh -c 'echo the worker speaks; exec sleep 600'\n"
                   + JOB.format(name="tick"))
    site.lull("reload")
    wait_for(lambda: "the worker speaks" in logs(site), "the worker")
    site.lull("job", "tick")
    site.lull("exec", "--", "sh", "-c", "echo for the terminal alone; exit 3", check=False)
    log_as(container, f"{site.name}.build.service", "a build speaks")
    log_as(container, f"{site.name}.container.service", "a container speaks")
    site.systemctl("stop", site.service)

    output = logs(site)
    expected = ["Listening on", "the app speaks", "the worker speaks", "tick has run",
                f"lull exec {site.name}", "status=3", "a build speaks", "a container speaks"]
    places = [output.index(text) for text in expected]
    assert places == sorted(places)
    assert " lull[" in output and "for the terminal alone" not in output
    assert site.show("ActiveState") == "inactive"


def test_an_app_with_a_unit_of_its_own_is_in_the_stream(reserve, container, follow, undo):
    site = reserve()
    unit = f"own-{site.name}.service"
    container.write(f"/run/systemd/system/{unit}",
                    "[Service]\nType=oneshot\nExecStart=sh -c 'echo the unit speaks; sleep 0.1'\n")
    undo.callback(container.path(f"/run/systemd/system/{unit}").unlink)
    site.lull("new", "--unit", unit, "--connect", f"{site.folder}/app.sock")
    container.systemctl("start", unit)
    assert "the unit speaks" in logs(site)

    followed = follow(site, "-n", "100")
    wait_for(lambda: "the unit speaks" in followed(), "the past")
    container.systemctl("start", unit)
    wait_for(lambda: followed().count("the unit speaks") == 2, "the new entry")


def test_no_other_unit_shows_whatever_its_name_or_its_fields(new, container, follow, alice):
    """Every unit of the container is in system.slice."""
    site = new(name="system")
    followed = follow(site, "-n", "1")
    wait_for(followed, "the last entry")

    for unit in ["system-2", "system_job", "systemx.job.a", "system.lxd.daemon", "my.system", "system@1",
                 "system.jobs", "system.builder"]:
        log_as(container, f"{unit}.service", "foreign words")
    log_as(container, "system.job.a.service", "foreign words", owner=alice)
    claims = [f"{field}=system.service" for field in ["UNIT", "USER_UNIT", "_SYSTEMD_UNIT", "COREDUMP_UNIT"]]
    container.run("systemd-run", "--wait", "--uid=nobody", "--unit=other", "python3", "-ISc", SEND,
                  "MESSAGE=foreign words", "SYSLOG_IDENTIFIER=system", *claims)
    log_as(container, "system.job.a.service", "own words")
    wait_for(lambda: "own words" in messages(followed()), "its own entry")

    assert messages(container.run("journalctl").stdout).count("foreign words") == 10
    assert "own words" in messages(logs(site))
    assert "foreign" not in logs(site) + followed()


def test_lines_and_since_keep_the_last_entries(new, container):
    site = new()
    log_as(container, f"{site.name}.build.service", "early")
    container.run("journalctl", "--sync")
    between = f"@{time.time():.6f}"
    log_as(container, f"{site.name}.build.service", "one\ntwo\nthree")

    everything = logs(site).splitlines()
    recent = logs(site, "--since", between).splitlines()
    assert recent == everything[-len(recent):]
    assert "one" in messages("\n".join(recent)) and "early" not in messages("\n".join(recent))
    assert logs(site, "-n", 2).splitlines() == everything[-2:]
    assert logs(site, "-n", 2, "--since", between).splitlines() == everything[-2:]
    assert logs(site, "-n", 1000, "--since", between).splitlines() == recent
    assert logs(site, "--since", "1h").splitlines() == everything
    assert logs(site, "--since=yesterday").splitlines() == everything
    assert logs(site, "-n", 0) == logs(site, "-n", 0, "--since", "1h") == logs(site, "--since=tomorrow") == ""

    for flags in [[], ["-f"], ["-n", 1]]:
        wrong = site.lull("logs", "--since", "soonish", *flags, check=False)
        assert wrong.returncode == 1 and "soonish" in wrong.stderr


@pytest.mark.parametrize("lines", [500, pytest.param(10_500, marks=pytest.mark.full)])
def test_following_misses_and_repeats_nothing_of_units_that_come_later(new, container, follow, lines):
    site = new(mirror=True)
    followed = follow(site, "--since", "1h")
    wait_for(followed, "the past")

    site.configure(JOB.format(name="later"))
    site.lull("reload")
    site.lull("job", "later")
    site.lull("exec", "--", "true")
    container.run("journalctl", "--rotate")
    log_as(container, f"{site.name}.build.service", "\n".join(map(str, range(lines))))
    site.systemctl("stop", site.service)

    wait_for(lambda: f": {lines - 1}\n" in followed(), "the last line")
    wait_for(lambda: followed() == logs(site), "the follower to catch up")
    assert "later has run" in followed() and f"lull exec {site.name}" in followed()


def test_an_apps_escape_sequences_do_not_reach_the_terminal(new, container, follow):
    site = new()
    followed = follow(site)
    wait_for(followed, "the past")
    log_as(container, f"{site.name}.build.service", "a\x1b[2Jb\x1b]0;title\x07c\x08\nthe end")
    wait_for(lambda: "the end" in messages(followed()), "the entry")
    assert not set("\x1b\x07\x08") & set(followed() + logs(site))


def test_following_ends_with_its_reader(new, container):
    site = new()
    run = container.run("bash", "-o", "pipefail", "-c", f"lull logs {site.name} -f | head -n 1")
    assert (len(run.stdout.splitlines()), run.stderr) == (1, "")


def test_a_users_service_is_apart_from_the_systems_of_the_same_name(new, container, reading_alice, follow):
    """A user's units are in app.slice, and the system has a service called app."""
    site = new(name="app", owner=reading_alice, mirror=True)
    followed = follow(site, "--since", "1h")
    site.configure(JOB.format(name="tick"))
    site.lull("reload")
    log_as(container, "app.job.tick.service", "foreign words")
    log_as(container, "neighbour.service", "foreign words", owner=reading_alice)
    site.lull("job", "tick")
    site.lull("exec", "--", "true")
    site.systemctl("stop", site.service)

    wait_for(lambda: followed() == logs(site), "the follower to catch up")
    assert "tick has run" in followed() and "lull exec app" in followed() and " lull[" in followed()
    assert "foreign" not in followed()
    assert "tick has run" not in container.run("lull", "logs", "app").stdout
    site.lull("remove")


def test_a_removed_service_keeps_its_log_and_a_wrong_name_or_user_is_told(new, container):
    site = new(name="bakery")
    denied = site.lull("logs", user="nobody", check=False)
    assert denied.returncode == 1 and "systemd-journal" in denied.stderr

    mistyped = container.run("lull", "logs", "bakrey", check=False)
    assert mistyped.returncode == 1 and "bakery" in mistyped.stderr
    site.lull("remove")
    assert "bakery.socket" in logs(site)
