"""The shipped service, and what every service must survive under the real systemd."""
import re

import pytest

from harness import wait_for
from harness.deployed import Deployed


@pytest.fixture
def shipped(container, undo):
    app = Deployed(container, "app")
    undo.callback(app.close)
    app.systemctl("enable", "--now", "app.socket")
    return app


def test_the_first_request_starts_the_shipped_service(shipped, container):
    assert shipped.show("SubState", "app.socket") == "listening"
    assert shipped.show("ActiveState") == "inactive"
    assert container.run("pgrep", "--full", "lull/app.conf", check=False).stdout == ""

    status, page = shipped.ask()
    assert (status, "lull is awake" in page) == (200, True)
    assert container.run("pgrep", "--full", "lull/app.conf").stdout.split() == [str(shipped.pid)]


def test_only_the_proxy_can_connect(shipped, container):
    modes = container.run("stat", "--format", "%U:%G %a %F", "/run/app", shipped.socket).stdout
    assert modes == "root:www-data 710 directory\nroot:www-data 660 socket\n"
    assert shipped.ask(user="nobody") == shipped.ask(user="alice") == (0, "")
    assert shipped.show("ActiveState") == "inactive"
    assert shipped.ask(user="www-data")[0] == 200


def test_the_shipped_units_are_clean_and_tight(container):
    verdict = container.run("systemd-analyze", "verify", "--man=no", "app.socket", "app.service")
    assert verdict.stdout + verdict.stderr == ""
    container.run("systemd-analyze", "security", "--threshold=10", "app.service")


def test_the_socket_makes_its_own_folder(shipped, container):
    shipped.systemctl("stop", "app.socket")
    container.run("rm", "-r", "/run/app")
    shipped.systemctl("start", "app.socket")
    assert shipped.ask()[0] == 200
    assert shipped.ask(user="nobody")[0] == 0


def test_idle_means_no_process_and_the_next_request_is_served(new, container):
    site = new("--idle", "200ms", mirror=True)
    inode, first = site.inode, site.get().json()["pid"]
    site.wait_asleep()
    assert site.show("Result") == "success"
    assert not container.path(f"/proc/{first}").exists()
    assert not container.path(f"/sys/fs/cgroup/system.slice/{site.service}").exists()

    assert site.get().json()["pid"] != first
    assert site.inode == inode


def test_100_quick_wakes_leave_the_socket_healthy(new, container):
    site = new("--idle", "1ms")
    inode = site.inode
    control = container.path(f"/run/lull/{site.name}")
    for _ in range(100):
        wait_for(lambda: not control.exists(), "the idle exit")
        assert site.get().text == "hello"
    site.wait_asleep()

    messages = [entry["MESSAGE"] for entry in container.journal(site.service) if entry.get("_PID") == "1"]
    assert sum(message.startswith("Started") for message in messages) == 101
    assert (site.show("SubState", site.socket_unit), site.show("NRestarts")) == ("listening", "0")
    assert site.inode == inode


def pauses_between_runs(site):
    """Seconds from each failure to the next start."""
    entries = site.container.journal(site.service)
    pauses, failed = [], None
    for entry in entries:
        moment = int(entry.get("_SOURCE_REALTIME_TIMESTAMP", 0)) / 1e6
        if "UNIT_RESULT" in entry:
            failed = moment
        elif failed and entry["MESSAGE"].startswith("Starting"):
            pauses.append(moment - failed)
            failed = None
    return pauses


def test_crashes_neither_spin_nor_close_the_socket(new, container):
    site = new(mirror=True)
    inode = site.inode
    for _ in range(2):
        app = site.get().json()["pid"]
        container.run("kill", "-KILL", site.pid)
        wait_for(lambda: not container.path(f"/proc/{app}").exists(), "the orphaned app to be ended")
        assert site.ask()[0] == 200

    pauses = pauses_between_runs(site)
    assert len(pauses) == 2 and min(pauses) > 0.9
    assert site.inode == inode


def test_a_bad_config_gives_503_without_spinning_and_recovers(new, container):
    site = new()
    inode, good = site.inode, container.path(site.config).read_text()
    site.configure("Rooot=/srv")
    site.systemctl("stop", site.service)
    site.forget_last_good()

    assert [site.get().status for _ in range(2)] == [503, 503]
    site.wait_asleep()
    assert site.show("NRestarts") in ("0", "1")
    assert re.search(rf"{site.config}:\d+: .*Rooot", site.log) and "status=78" in site.log

    container.write(site.config, good)
    site.systemctl("restart", site.service)
    assert site.ask() == (200, "hello")
    assert site.inode == inode


def test_systemctl_reload_gives_the_verdict(new):
    site = new()
    pid = site.pid
    site.write("more/index.html", "more")
    site.configure(f"[Route /next]\nRoot={site.folder}/more")
    site.systemctl("reload", site.service)
    assert site.get("/next/").text == "more"

    site.configure("Rooot=/srv")
    assert site.systemctl("reload", site.service, check=False).returncode != 0
    assert site.get("/next/").text == "more"
    assert (site.pid, site.show("ActiveState")) == (pid, "active")


def test_the_watchdog_replaces_a_frozen_server_and_spares_a_sound_one(new, container):
    site = new()
    site.override(site.service, "[Service]\nWatchdogSec=2\nWatchdogSignal=SIGKILL\nRestartSec=0")
    site.systemctl("restart", site.service)
    pid, started = site.pid, int(site.show("ExecMainStartTimestampMonotonic"))
    wait_for(lambda: int(site.show("WatchdogTimestampMonotonic")) > started + 2_000_000, "a late ping")
    assert site.pid == pid

    container.run("kill", "-STOP", pid)
    assert site.ask() == (200, "hello")
    assert site.pid != pid


def test_systemd_shows_what_lull_says_and_the_journal_has_fields(new, container):
    site = new()
    site.configure("[Server]\nAccessLog=yes")
    site.lull("reload")
    site.get("/missing")
    assert site.show("StatusText") != ""

    entry = wait_for(lambda: [e for e in container.journal(site.service) if "/missing" in e["MESSAGE"]])[0]
    fields = [value for name, value in entry.items() if name != "MESSAGE" and not name.startswith("_")]
    assert {"GET", "/missing", "404"} <= set(fields)


def test_an_apps_output_reaches_the_journal_under_its_name(reserve, container):
    site = reserve()
    script = "echo to stdout; echo to stderr >&2; exec python3 -IS /project/tests/systemd/mirror.py"
    site.lull("new", "--now", "--app-listen", "fds", "--", "sh", "-c", script)

    def lines():
        return {entry["MESSAGE"] for entry in container.journal(site.service)
                if entry.get("SYSLOG_IDENTIFIER") == site.name}

    wait_for(lambda: lines() == {"to stdout", "to stderr"}, "both lines")


def test_one_service_takes_a_path_an_abstract_name_and_a_port(new, container):
    site = new()
    site.configure("[Server]\nAllowUsers=www-data")
    site.override(site.socket_unit, f"[Socket]\nListenStream=@{site.name}")
    site.systemctl("restart", site.socket_unit)
    abstract = ["http://localhost/", "--abstract-unix-socket", site.name]
    assert container.curl(*abstract, user="www-data") == site.ask() == (200, "hello")
    assert container.curl(*abstract, user="nobody")[0] == 403

    other = new()
    other.override(other.socket_unit, "[Socket]\nListenStream=127.0.0.1:8099")
    other.systemctl("restart", other.socket_unit)
    assert container.curl("http://127.0.0.1:8099/") == other.ask() == (200, "hello")


def test_the_listener_can_come_as_standard_input(new):
    site = new()
    site.override(site.service, "[Service]\nStandardInput=socket\nStandardOutput=journal")
    site.systemctl("restart", site.service)
    assert site.ask() == (200, "hello")
