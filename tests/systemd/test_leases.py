"""--with, --unit, --uses and `lull wake`, with real units behind the lease."""
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness import Traffic, wait_for

MIRROR = "/project/tests/systemd/mirror.py"
APP = ["--", "python3", "-IS", MIRROR]
SECOND_FORMAT = Path(__file__).parent / "second-format-with"
SLEEPER = "[Service]\nExecStart=sleep infinity\n"
PORT = 3003
WEB = f"[Service]\nEnvironment=PORT={PORT}\nExecStart=python3 -IS {MIRROR}\n"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"


class Unit:
    def __init__(self, container, name):
        self.container, self.name = container, name

    def __getitem__(self, name):
        return self.container.show(self.name, name)

    def systemctl(self, verb, *flags):
        self.container.systemctl(verb, *flags, self.name)

    def wait(self, state):
        self.container.wait_for_state(self.name, state)

    def wait_replaced(self, pid):
        wait_for(lambda: self["MainPID"] not in (pid, "0") and self["ActiveState"] == "active", "a new start")


@pytest.fixture
def unit(container, undo):
    """unit(NAME, TEXT) installs a unit, which is disabled."""

    def unit(name, text=SLEEPER):
        name = name if "." in name else f"{name}.service"
        path = f"/etc/systemd/system/{name}"
        container.write(path, text)
        undo.callback(container.run, "rm", "-rf", path, f"{path}.d")
        undo.callback(container.systemctl, "reset-failed", name, check=False)
        undo.callback(container.systemctl, "disable", "--now", name, check=False)
        return Unit(container, name)

    return unit


def health(site):
    return site.get("/~/health").status


def rest(site):
    """Ends the service's lease, and waits until its holder has done all that it will."""
    site.lull("pause")
    site.lull("resume")


def holders(site):
    return site.systemctl("list-units", "--plain", "--no-legend", f"{site.name}.lease@*").stdout


def score(site):
    report = site.container.run("systemd-analyze", "security", site.service).stdout
    return float(report.split(": ")[-1].split()[0])


def test_a_unit_wakes_with_the_app_alone_and_sleeps_after_its_last_user(unit, new):
    db = unit("db")
    first, second = (new("--with", name, "--idle", "300ms", mirror=True) for name in ["db", db.name])
    first.write("robots.txt", "")
    first.configure(f"[Server]\nNoWakeAgents=*bot*\n[Route /robots.txt]\nFile={first.folder}/robots.txt")
    first.lull("reload")
    second.lull("wake", "--for", "1h")
    pid = db["MainPID"]
    first.wait_asleep()
    assert db["MainPID"] == pid != "0"
    rest(second)
    assert db["ActiveState"] == "inactive" and holders(first) == ""

    assert health(first) == first.get("/robots.txt").status == 200
    assert first.get("/", headers={"User-Agent": "a bot"}).status == 503
    assert db["ActiveState"] == "inactive" and holders(first) == ""
    assert score(first) <= 1.7


@pytest.mark.parametrize("when", ["before", "meanwhile"])
def test_a_start_by_hand_stays(unit, new, when):
    db = unit("db")
    site = new("--with", "db", mirror=True)
    if when == "before":
        rest(site)
    db.systemctl("start")
    pid = db["MainPID"]
    assert site.get().status == 200
    rest(site)
    assert db["MainPID"] == pid != "0"

    db.systemctl("stop")
    assert site.get().status == 200 and db["ActiveState"] == "active"
    rest(site)
    assert db["ActiveState"] == "inactive"


def test_a_unit_stays_lulls_through_all_that_is_no_start(unit, new, container):
    db = unit("db", SLEEPER + "ExecReload=true\n")
    site = new("--with", "db", mirror=True)
    db.systemctl("reload")
    db.systemctl("restart")
    container.renew_systemd("daemon-reexec")
    pid = db["MainPID"]
    site.systemctl("restart", site.service)
    assert site.get().status == 200 and db["MainPID"] == pid
    site.lull("remove")
    db.wait("inactive")


@pytest.mark.parametrize("end", ["kill", pytest.param("stop", marks=pytest.mark.full)])
def test_a_unit_that_dies_is_reported_and_comes_back(unit, new, container, end):
    db = unit("db", SLEEPER + "ExecStartPre=test ! -e /run/db-broken\n")
    site = new("--with", "db", mirror=True)
    container.write("/run/db-broken", "")
    db.systemctl(*(["kill", "--signal=KILL"] if end == "kill" else ["stop"]))
    wait_for(lambda: health(site) == 503)
    assert "db.service" in site.lull("status").stdout
    assert site.lull("status", "--check", check=False).returncode != 0
    assert any(each["level"] == "failure" and "db.service" in each["message"] for each in site.doctor())

    container.run("rm", "/run/db-broken")
    wait_for(lambda: health(site) == 200)
    assert db["ActiveState"] == "active"
    rest(site)
    assert db["ActiveState"] == "inactive"


def test_the_parts_of_a_unit_are_watched_and_shared(unit, new):
    """As the clusters of Debian's postgresql.service are."""
    part = unit("cluster", f"[Unit]\nPartOf=clusters.service\nBefore=clusters.service\n{SLEEPER}")
    whole = unit("clusters", "[Unit]\nWants=cluster.service\n"
                 "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n")
    site, other = new("--with", whole.name, mirror=True), new("--with", part.name, mirror=True)
    pid = part["MainPID"]
    rest(site)
    assert part["MainPID"] == pid
    rest(other)
    assert part["ActiveState"] == "inactive"

    site.lull("wake")
    pid = part["MainPID"]
    part.systemctl("kill", "--signal=KILL")
    part.wait_replaced(pid)
    assert "cluster.service has failed" in site.lull("status").stdout
    rest(site)
    assert part["ActiveState"] == whole["ActiveState"] == "inactive"

    manual = unit("manual-cluster", f"[Unit]\nPartOf=clusters.service\n{SLEEPER}")
    manual.systemctl("start")
    site.lull("wake")
    rest(site)
    assert (part["ActiveState"], manual["ActiveState"]) == ("inactive", "active")


def test_at_a_shutdown_a_unit_outlasts_the_server(unit, new):
    db = unit("db")
    site = new("--with", "db", mirror=True)
    site.systemctl("stop", "--no-block", holders(site).split()[0])
    db.systemctl("stop", "--no-block")
    assert site.get().status == health(site) == 200 and db["ActiveState"] == "active"
    site.systemctl("stop", site.service)
    db.wait("inactive")
    assert holders(site) == ""


def test_an_app_starts_without_a_unit_that_fails_but_no_command_does(unit, new):
    unit("db", "[Service]\nType=exec\nExecStart=/nowhere\n")
    site = new("--with", "db", mirror=True)
    assert "db.service has failed" in site.created.stderr and (site.get().status, health(site)) == (200, 503)
    site.configure("[Job dump]\nOnCalendar=yearly\nExecStart=echo dumped")
    site.lull("reload")
    for words in [["exec", "--", "echo", "dumped"], ["job", "dump"]]:
        refused = site.lull(*words, check=False)
        said = refused.stdout + refused.stderr
        assert refused.returncode == 1 and "db.service" in said and "dumped" not in said
    assert site.show("Result", f"{site.name}.job.dump.service") == "exit-code"
    assert site.lull("exec", "--without-units", "--", "echo", "mended").stdout == "mended\n"


@pytest.mark.full
@pytest.mark.parametrize("way", ["enabled", "socket", "wanted"])
def test_a_unit_that_something_else_needs_is_never_stopped(unit, new, way):
    db = unit("db", SLEEPER + INSTALL)
    door = unit("door.socket", "[Socket]\nListenStream=/run/door\nService=db.service\n"
                "[Install]\nWantedBy=sockets.target\n")
    user = unit("user-of-db", f"[Unit]\nWants=db.service\n{SLEEPER}")
    site = new("--with", "db", mirror=True)
    {"enabled": db, "socket": door, "wanted": user}[way].systemctl("start" if way == "wanted" else "enable")
    rest(site)
    assert db["ActiveState"] == "active"


@pytest.mark.full
def test_a_oneshot_runs_once_for_each_wake(unit, new, container):
    unit("prepare", "[Service]\nType=oneshot\nExecStart=sh -c 'echo x >>/run/prepared'\n")
    site = new("--with", "prepare", mirror=True)
    rest(site)
    assert site.get().status == health(site) == 200
    assert container.path("/run/prepared").read_text() == "x\nx\n"


def test_commands_jobs_and_wake_have_the_unit(unit, new, container):
    db = unit("db", "[Service]\nExecStartPre=sleep 0.2\nExecStart=sleep infinity\nExecStop=sleep 0.2\n"
              "ExecStartPost=touch /run/db/up\nRuntimeDirectory=db\n")
    site = new("--with", "db", mirror=True)
    site.configure("[Job dump]\nOnCalendar=yearly\nExecStart=test -e /run/db/up")
    site.lull("reload")
    assert "network-online.target" in site.show("After", f"{site.name}.job.dump.service")
    rest(site)
    site.lull("job", "dump")
    wait_for(lambda: db["ActiveState"] != "active")
    for verb in ["exec", "exec", "wake"]:
        site.lull(verb, "--", "test", "-e", "/run/db/up")

    site.lull("pause")
    assert "only the --with units" in site.lull("wake", "--", "test", "-e", "/run/db/up").stderr
    db.wait("inactive")
    db.systemctl("mask", "--runtime")
    container.run("rm", "/etc/systemd/system/db.service")
    container.systemctl("daemon-reload")
    failed = site.lull("wake", "--", "true", check=False)
    db.systemctl("unmask", "--runtime")
    assert failed.returncode == 1 and "db.service" in failed.stderr


def test_a_client_can_name_no_unit_and_force_no_stop(unit, new, container):
    db, other = unit("db"), unit("other")
    site = new("--with", "db", mirror=True)
    pid = db["MainPID"]
    client = ("import socket, sys; lease = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)\n"
              f"lease.connect('/run/lull/{site.name}.lease')\n"
              "for word in sys.argv[1:]: lease.send(word.encode()); print(lease.recv(99).decode())")
    for words in [["start other.service"], ["stop"], ["x" * 9000], ["with other.service", "kill"]]:
        site.lull("exec", "--", "python3", "-ISc", client, *words)
    assert (db["MainPID"], other["ActiveState"]) == (pid, "inactive")
    assert "Permission" in container.run("python3", "-ISc", client, user="www-data", check=False).stderr


def test_a_unit_is_an_app_like_any_other(unit, reserve, container):
    web, db = unit("web", WEB + "Restart=always\n"), unit("db")
    site = reserve()
    created = site.lull("new", "--now", "--unit", "web", "--with", "db", "--connect", f"127.0.0.1:{PORT}")
    assert f"every local user can connect to port {PORT}" in created.stderr
    (finding,) = site.doctor()
    assert f"every local user can connect to port {PORT}" in finding["message"] and score(site) <= 1.7
    with_unit = json.loads(site.lull("status", "--json").stdout)["memory_bytes"]

    pids = web["MainPID"], db["MainPID"]
    with Traffic(site.address) as traffic:
        traffic.wait_progress()
        site.lull("reload")
        assert web["MainPID"] != pids[0] and db["MainPID"] == pids[1]
        site.systemctl("restart", site.service)
        traffic.wait_progress()
    assert traffic.failed == []

    pid = web["MainPID"]
    web.systemctl("kill", "--signal=KILL")
    web.wait_replaced(pid)
    assert site.get().status == 200 and "web.service has failed" in site.lull("status").stdout

    site.lull("pause")
    assert web["ActiveState"] == db["ActiveState"] == "inactive"
    assert json.loads(site.lull("status", "--json").stdout)["memory_bytes"] < with_unit - 1_000_000
    site.lull("resume")
    site.configure("[Route /poll]\nWake=no")
    site.lull("set", "--idle", "200ms")
    site.wait_asleep()
    assert site.get("/poll").status == 503 and web["ActiveState"] == db["ActiveState"] == "inactive"


@pytest.mark.full
def test_a_unit_that_hangs_is_replaced(unit, reserve):
    web, site = unit("web", WEB), reserve()
    site.lull("new", "--unit", "web", "--connect", f"127.0.0.1:{PORT}")
    site.configure(f"[App {site.name}]\nResponseTimeoutSec=300ms\nStartTimeoutSec=2s")
    site.lull("set", "--now")
    pid = web["MainPID"]
    web.systemctl("kill", "--signal=STOP")
    assert site.get().status == 504
    web.wait_replaced(pid)
    wait_for(lambda: health(site) == 200)


def test_a_unit_that_cannot_start_shows_its_last_words(unit, reserve):
    unit("web", "[Service]\nRestart=always\nExecStart=sh -c 'echo no such table; sleep 0.1; exit 3'\n")
    failed = reserve().lull("new", "--now", "--unit", "web", "--connect", f"127.0.0.1:{PORT}", check=False)
    assert failed.returncode == 1 and "no such table" in failed.stderr


def test_an_enabled_unit_stays_but_for_a_pause(unit, reserve):
    web, site = unit("web", WEB + INSTALL), reserve()
    web.systemctl("enable", "--now")
    created = site.lull("new", "--now", "--idle", "200ms", "--unit", "web", "--connect", f"127.0.0.1:{PORT}")
    assert "never sleeps" in created.stderr
    site.wait_asleep()
    assert web["ActiveState"] == "active"
    site.lull("pause")
    assert web["ActiveState"] == "inactive"
    refused = site.lull("wake", "--", "echo", "dumped", check=False)
    assert (refused.returncode, refused.stdout) == (1, "") and "paused" in refused.stderr
    site.lull("resume")
    web.wait("active")


@pytest.mark.full
def test_with_connect_the_first_request_takes_the_lease(unit, reserve):
    web, site = unit("web", WEB), reserve()
    site.lull("new", "--now", "--idle", "200ms", "--connect", f"127.0.0.1:{PORT}", "--with", "web")
    site.wait_asleep()
    assert health(site) == 200 and web["ActiveState"] == "inactive"
    assert site.post("/", "x").json()["size"] == 1


def test_a_service_of_the_second_format_keeps_its_unit_until_it_is_imported(unit, reserve, container):
    db, site = unit("db"), reserve()
    lull = container.run("sh", "-c", "command -v lull").stdout.strip()
    for source in (path for path in SECOND_FORMAT.rglob("*") if path.is_file()):
        path, text = (re.sub(r"\bold\b", site.name, part)
                      for part in (f"/etc/{source.relative_to(SECOND_FORMAT)}", source.read_text()))
        container.write(path, text.replace("/usr/local/bin/lull", lull))
    container.run("systemd-sysusers", f"lull-{site.name}.conf")
    site.systemctl("daemon-reload")
    site.systemctl("start", site.socket_unit)
    site.lull("wake")
    site.systemctl("stop", site.service)
    db.wait("inactive")

    assert site.get().status == 200 and db["ActiveState"] == "active"
    site.lull("set")
    assert "db.service" not in site.show("Wants") and db["StopWhenUnneeded"] == "no"
    rest(site)
    assert db["ActiveState"] == "inactive"


def test_a_users_service_has_units_too(reserve, container, alice):
    for name, text in [("db", SLEEPER), ("web", WEB)]:
        container.run("sh", "-c", f"mkdir -p .config/systemd/user; cat >.config/systemd/user/{name}.service",
                      user=alice, cwd="/home/alice", input=text)
    site = reserve(owner=alice)
    site.lull("new", "--now", "--with", "db", "--unit", "web", "--connect", f"127.0.0.1:{PORT}")
    assert site.show("ActiveState", "db") == site.show("ActiveState", "web") == "active"
    rest(site)
    assert site.show("ActiveState", "db") == site.show("ActiveState", "web") == "inactive"
    site.lull("remove")


def test_uses_opens_one_socket_to_one_service(new, reserve):
    api, other = new("--idle", "200ms"), new()
    site = new("--uses", api.name, mirror=True)

    def attempt(target):
        return site.get(f"/try?{urlencode({'connect': target.socket})}").json()

    assert (attempt(api), attempt(other)) == ("done", "EACCES") and api.ask(user="nobody")[0] == 0
    api.systemctl("restart", api.socket_unit)
    api.wait_asleep()
    assert site.lull("exec", "--", "curl", "-s", "--unix-socket", api.socket, "http://api/").stdout == "hello"
    assert api.ask() == (200, "hello") and api.doctor() == []

    api.lull("remove")
    assert f"--unset uses={api.name}" in site.lull("doctor").stdout
    api.lull("new", "--now", "--static", api.folder)
    assert attempt(api) == "done"
    assert "--unset uses" not in site.lull("doctor").stdout
    site.lull("set", "--unset", f"uses={api.name}", "--uses", other.name)
    assert (attempt(api), attempt(other)) == ("EACCES", "done")
    site.lull("remove")
    assert not other.container.path(f"/etc/systemd/system/{other.socket_unit}.d").exists()
    site.lull("new", "--now", *APP)
    assert attempt(other) == "EACCES"

    failed = site.lull("set", "--uses", "nothing", check=False)
    assert failed.returncode == 1 and "no such service" in failed.stderr
