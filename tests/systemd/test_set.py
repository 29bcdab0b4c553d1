"""`lull set` on running services, among them those with the files of released versions."""
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from harness import Traffic, wait_for
from harness.formats import released_service

MIRROR = ["--", "python3", "-IS", "/project/tests/systemd/mirror.py"]


def attempt(site, **action):
    return site.get(f"/try?{urlencode(action)}").json()


def files_of(site):
    units = [f"/etc/systemd/system/{unit}" for unit in (site.service, site.socket_unit)]
    return [site.container.path(path).read_text() for path in [*units, site.config]]


def start_released(site, case):
    """Gives a running service with the files of a released version, whose app has written two files."""
    container = site.container
    site.write("media/keep", "")
    container.run("chmod", "-R", "a+w", f"{site.folder}/media")
    lull = container.run("sh", "-c", "command -v lull").stdout.strip()
    for path, text in released_service(case, site.name, lull)[1].items():
        container.write(path, text)
        if "sysusers" in path:
            container.run("systemd-sysusers", path)
    site.systemctl("daemon-reload")
    site.systemctl("enable", "--now", site.socket_unit)
    assert attempt(site, write="$STATE_DIRECTORY/data") == "done"
    assert attempt(site, write=f"{site.folder}/media/x") == "done"
    return site


@pytest.fixture
def old(reserve):
    """It has DynamicUser=."""
    return start_released(reserve(), "1/app")


@pytest.mark.parametrize("case", ["1/app", "2/app"])
def test_an_import_keeps_data_jobs_and_edits_and_loses_no_request(reserve, container, case):
    site = start_released(reserve(), case)
    unit = container.path(f"/etc/systemd/system/{site.service}")
    socket = unit.with_suffix(".socket")
    unit.write_text(unit.read_text().replace("UMask=0077", "UMask=0027\nEnvironment=OWN=1")
                    .replace("ProtectClock=yes\n", "").replace("SystemCallArchitectures=native\n", ""))
    socket.write_text(socket.read_text().replace("Backlog=4096", "Backlog=2048"))
    site.systemctl("daemon-reload")
    site.systemctl("restart", site.socket_unit)
    site.configure("[Job copy]\nOnCalendar=2099-01-01\nExecStart=cat ${STATE_DIRECTORY}/data")
    for command in "check", "reload", "status", "pause", "resume", "proxy", "logs", "exec -- true":
        site.lull(*command.split())

    keys = ["UMask", "ProtectClock", "SystemCallArchitectures", "SystemCallFilter", "PrivateNetwork"]
    before, config, inode = [site.show(key) for key in keys], files_of(site)[2], site.inode
    with Traffic(site.address, clients=2) as traffic:
        traffic.wait_progress()
        imported = site.lull("set")
        traffic.wait_progress()
    assert traffic.failed == [] and imported.stderr == "" and site.inode == inode
    assert "Format=3" in unit.read_text() and "UMask=0077" in unit.read_text() and files_of(site)[2] == config
    if case == "1/app":
        before[3] = site.show("SystemCallFilter")  # format 2 added a call
    assert [site.show(key) for key in keys] == before and site.show("Backlog", site.socket_unit) == "2048"
    assert attempt(site, variable="OWN") == "1" and attempt(site, write="$STATE_DIRECTORY/data") == "done"
    assert site.show("ActiveState", f"{site.name}.job.copy.timer") == "active"
    assert site.lull("job", "copy", "--foreground").stdout == "written"
    assert site.lull("set").stdout.startswith("Unchanged") and site.doctor() == []
    site.lull("remove")


def test_an_older_service_moves_to_a_real_account_with_its_data(old, container):
    state, inode = f"/var/lib/lull/{old.name}", old.inode
    (finding,) = old.doctor()
    assert f"/var/lib/private/lull/{old.name}" in finding["message"] and "lull set" in finding["fix"]
    unit = container.path(f"/etc/systemd/system/{old.service}")
    unit.write_text(unit.read_text().replace("UMask=0077", "# For the backup.\nUMask=0027"))

    with Traffic(old.address, clients=2) as traffic:
        traffic.wait_progress()
        changed = old.lull("set", "--memory-max", "200M")
    assert traffic.failed == [] and changed.stderr == ""
    assert f"--writable {old.folder}/media" in changed.stdout and "--idle 1h" in changed.stdout
    assert (old.show("DynamicUser"), old.show("UMask"), old.inode) == ("no", "0027", inode)
    assert "# For the backup.\n" in container.path(old.show("DropInPaths")).read_text()

    old.systemctl("stop", old.service)
    owners = container.run("stat", "--format=%F %U", state, f"{state}/data").stdout.splitlines()
    assert owners == [f"directory lull-{old.name}", f"regular file lull-{old.name}"]
    assert attempt(old, write="$STATE_DIRECTORY/data") == "done"
    assert attempt(old, write=f"{old.folder}/media/x") == "done"
    assert old.doctor() == []
    container.run("systemd-analyze", "security", "--threshold=10", old.service)


def test_an_older_service_learns_to_nap_and_forgets_it_again(old, container):
    unit = container.path(f"/etc/systemd/system/{old.service}")
    unit.write_text(unit.read_text().replace("UMask=0077", "# For the backup.\nUMask=0027"))
    for change, delegates in (["--nap", "8h"], "yes"), (["--unset", "nap"], "no"):
        with Traffic(old.address, clients=1) as traffic:
            traffic.wait_progress()
            old.lull("set", *change)
        assert traffic.failed == [] and old.show("Delegate") == delegates
        assert ("NapSec=8h\n" in files_of(old)[2]) == (delegates == "yes")
        assert "# For the backup.\nUMask=0027\n" in container.path(old.show("DropInPaths")).read_text()
        assert attempt(old, write=f"{old.folder}/media/x") == "done"


def test_the_app_can_write_all_through_the_move(old):
    results = set()
    with ThreadPoolExecutor() as pool:
        move = pool.submit(old.lull, "set")
        while not move.done():
            results.add(attempt(old, write=f"{old.folder}/media/x"))
        move.result()
    assert results == {"done"} and old.show("DynamicUser") == "no"


def test_force_without_now_leaves_the_folders_to_the_running_app(old, container):
    old.lull("new", "--force", "--writable", f"{old.folder}/media", *MIRROR, cwd=old.folder)
    assert attempt(old, write=f"{old.folder}/media/x") == "done"
    drop_in = container.path(f"/etc/systemd/system/{old.service}.d/lull-handover.conf")
    assert drop_in.exists()

    old.systemctl("restart", old.service)
    assert attempt(old, write=f"{old.folder}/media/x") == "done"
    assert attempt(old, write="$STATE_DIRECTORY/data") == "done"
    assert container.run("stat", "--format=%U", f"{old.folder}/media/x").stdout == f"lull-{old.name}\n"
    assert not drop_in.exists()


def test_a_paused_service_is_refused_with_the_cure(new):
    site = new(mirror=True)
    before = files_of(site)
    site.lull("pause")
    refused = site.lull("set", "--env", "MODE=a", check=False)
    assert refused.returncode == 1 and f"lull resume {site.name}" in refused.stderr
    assert files_of(site) == before
    site.lull("resume")
    site.lull("set", "--env", "MODE=a")


def test_a_move_that_does_not_serve_is_undone_with_its_data(old, container):
    before = files_of(old)
    failed = old.lull("set", "--", "python3", "-c", "import missing_module", check=False)
    assert failed.returncode == 1 and "missing_module" in failed.stderr and "undone" in failed.stderr
    assert files_of(old) == before and old.show("DynamicUser") == "yes"
    assert attempt(old, write="$STATE_DIRECTORY/data") == "done"
    assert container.run("cat", f"/var/lib/lull/{old.name}/data").stdout == "written"

    old.lull("set")
    assert old.show("DynamicUser") == "no" and attempt(old, write="$STATE_DIRECTORY/data") == "done"


def test_each_change_costs_only_what_it_must(new):
    site = new(mirror=True)
    server, app, inode = site.pid, site.get().json()["pid"], site.inode
    site.lull("set", "--proxy", "apache")
    assert (site.pid, site.get().json()["pid"]) == (server, app)

    site.lull("set", "--env", "MODE=a b")
    assert site.pid == server and attempt(site, variable="MODE") == "a b"

    site.lull("set", "--network", "outbound")
    assert site.pid != server and site.inode == inode
    assert (attempt(site, connect=9), attempt(site, variable="MODE")) == ("ECONNREFUSED", "a b")

    site.lull("set", "--unset", "network", "--unset", "env=MODE", "--proxy-group", "alice")
    assert (attempt(site, connect=9), attempt(site, variable="MODE")) == ("EAFNOSUPPORT", None)
    assert (site.ask(user="alice")[0], site.ask(user="www-data")[0]) == (200, 0)


@pytest.mark.parametrize("asleep", [False, True])
@pytest.mark.parametrize("flags", [
    ["--", "python3", "-c", "import missing_module"],
    ["--account", "alice", "--env", "PYTHONHOME=/absent", "--", "python3", "-c", "pass"],
], ids=["reload", "restart"])
def test_a_change_that_does_not_serve_is_undone(new, flags, asleep):
    site = new(mirror=True)
    before, uid = files_of(site), site.get().json()["uid"]
    if asleep:
        site.systemctl("stop", site.service)
    failed = site.lull("set", *flags, check=False)
    assert (failed.returncode, failed.stdout) == (1, "") and "undone" in failed.stderr
    assert files_of(site) == before and site.get().json()["uid"] == uid
    assert site.doctor() == []


def test_an_interrupted_change_is_undone(new, container):
    site = new("--app-listen", "port", mirror=True)
    before = files_of(site)
    with subprocess.Popen(container.command("lull", "set", site.name, "--", "sleep", "987"),
                          stderr=subprocess.PIPE, text=True) as change:
        wait_for(lambda: container.run("pgrep", "-xf", ".*/sleep 987", check=False).stdout, "the new app")
        container.run("kill", f"-{signal.SIGINT}", container.run("pgrep", "-f", "^lull set").stdout.strip())
        assert "undone" in change.stderr.read()
    assert files_of(site) == before and site.get().status == 200


def begin_slow_change(site):
    """Starts a `lull set` whose reload waits until the file `go` is there, and fails unless that says ok."""
    site.write("slow", f'#!/bin/sh\ntouch "$STATE_DIRECTORY/began"\nuntil [ -s go ]; do sleep 0.05; done\n'
                       f'grep -q ok go && exec {" ".join(MIRROR[1:])}\n', 0o755)
    command = site.container.command("lull", "set", site.name, "--env", "NEW=1", "--", f"{site.folder}/slow")
    change = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_for(site.container.path(f"/var/lib/lull/{site.name}/began").exists, "the new app")
    return change


@pytest.mark.parametrize("serves", [False, True], ids=["hangs", "serves"])
def test_a_change_that_is_interrupted_in_its_reload_is_undone(new, container, serves):
    site = new(mirror=True)
    before = files_of(site)
    with begin_slow_change(site) as change:
        container.run("kill", f"-{signal.SIGINT}", container.run("pgrep", "-f", "^lull set").stdout.strip())
        if serves:
            site.write("go", "ok")
        said = change.stderr.read()
    assert "interrupted" in said and "undone" in said
    assert not container.run("pgrep", "-f", f"{site.folder}/slow", check=False).stdout
    assert change.returncode == 1 and files_of(site) == before and attempt(site, variable="NEW") is None


def test_what_is_saved_during_a_change_outlasts_its_undoing(new):
    site = new(mirror=True)
    before, own = files_of(site)[2], "\n[Route /admin]\nDeny=yes"
    with begin_slow_change(site) as change:
        site.configure(own)
        site.write("go", "fail")
        assert "undone" in change.stderr.read()
    assert files_of(site)[2] == f"{before}{own}\n" and site.get().status == 200


def test_a_failure_is_told_by_its_own_cause(reserve):
    site = reserve()
    for name in "first", "second", "third":
        site.write(f"{name}.rb", f"def down(n) = n == 0 ? raise('{name} cause') : up(n)\n"
                                 "def up(n) = down(n - 1)\ndown(200)")
    ruby = ["--app-listen", "fds", "--", "ruby"]
    assert "first cause" in site.lull("new", "--now", *ruby, "first.rb", cwd=site.folder, check=False).stderr
    for name, flags in ("second", []), ("third", ["--memory-max", "200M"]):
        error = site.lull("set", *flags, *ruby, f"{name}.rb", check=False).stderr
        assert f"{name} cause" in error and "first cause" not in error

    site.write("last.rb", """require 'socket'
        loop do
          client = UNIXServer.for_fd(3).tap { _1.autoclose = false }.accept
          nil until client.gets.to_s.strip.empty?
          warn 'last cause'
          client.write "HTTP/1.0 500 Oops\\r\\n\\r\\n"
          client.close
        end""")
    for flags in [], ["--memory-max", "200M"]:
        assert site.get().status >= 500
        site.systemctl("stop", site.service)
        error = site.lull("set", *flags, *ruby, "last.rb", check=False).stderr
        assert "500" in error and "first cause" not in error


def test_a_change_that_is_live_with_a_flaw_says_both(new):
    site = new(mirror=True)
    site.configure(f"[App {site.name}]\nExecWorker=sh -c 'test -z $BREAK && exec sleep 1000'")
    site.lull("reload")
    flawed = site.lull("set", "--env", "BREAK=1", check=False)
    assert flawed.returncode == 1 and "is live, but" in flawed.stderr and "undone" not in flawed.stderr
    assert "--env BREAK" in flawed.stdout and attempt(site, variable="BREAK") == "1"


def test_a_stopped_service_stays_stopped_unless_it_is_told_otherwise(reserve):
    site = reserve()
    site.lull("new", "--static", site.folder)
    assert "has not been tried" in site.lull("set", "--idle", "1h").stdout
    assert site.show("ActiveState", site.socket_unit) == "inactive"
    assert "answered 200" in site.lull("set", "--now", *MIRROR).stdout
    assert attempt(site, write="$STATE_DIRECTORY/data") == "done"


def test_a_user_changes_a_service_and_lets_the_proxy_in(new, run_proxy, container, alice, undo):
    undo.callback(container.run, "setfacl", "--remove-all", "/run/user/1000")
    site = new(mirror=True, owner=alice)
    assert "server {" not in site.created.stdout and "--proxy-group www-data" in site.created.stdout
    assert site.lull("proxy", check=False).returncode == 1

    site.lull("set", "--proxy-group", "www-data", "--env", "MODE=own")
    site.lull("set", "--idle", "1h")
    run_proxy("nginx", site.lull("proxy").stdout)
    assert container.curl(f"http://{site.name}.localhost/try?variable=MODE") == (200, '"own"')
    assert site.ask(user="nobody")[0] == 0
    assert site.doctor() == []
    site.lull("remove")
