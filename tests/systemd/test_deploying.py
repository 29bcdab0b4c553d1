"""docs/deploying.md under the real systemd. LULL_TEST_CYCLES and LULL_TEST_SEED vary the random deploys."""
import os
import re
import subprocess
import time
from collections import Counter
from random import Random

import pytest

from harness import Traffic, wait_for
from harness.container import Container
from harness.deployed import Deployed
from harness.formats import released_service

CYCLES = int(os.environ.get("LULL_TEST_CYCLES", 20))
SEED = int(os.environ.get("LULL_TEST_SEED", 1))

# It answers with the name of its folder, and imports little, because it starts hundreds of times.
APP = """
import _socket, os, time
RELEASE = os.path.realpath(__file__).split("/")[-2].encode()
ledger = os.open(os.environ["STATE_DIRECTORY"] + "/ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
os.write(ledger, b"start %s\\n" % RELEASE)
@CODE@
while os.path.exists("hold-start"):
    time.sleep(0.01)

def serve(client):
    received = b""
    while data := os.read(client, 65536):
        received += data
        head, end, body = received.partition(b"\\r\\n\\r\\n")
        length = head.lower().partition(b"\\r\\ncontent-length:")[2].partition(b"\\r\\n")[0]
        if end and len(body) >= int(length or 0):
            if body:
                os.write(ledger, b"post %s %s %s\\n" % (RELEASE, head.split()[1], body))
            return os.write(client, b"HTTP/1.0 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s"
                            % (len(RELEASE), RELEASE))

listener = _socket.socket(fileno=3)
listener.setblocking(True)
while True:
    client, _ = listener._accept()
    serve(client)
    os.close(client)
"""
MIGRATE = """
echo "migrate @RELEASE@" >>"$STATE_DIRECTORY/ledger"
while [ -e hold-migrate ]; do sleep 0.02; done
"""
CONFIG = """
[Server]
IdleTimeoutSec={idle}
{server}

[App shop]
ExecStart=/usr/bin/python3 -IS {link}/app.py
ExecDeploy=/bin/sh {link}/migrate
WorkingDirectory={link}
Listen=fds

[Route /]
App=shop

[Route /static]
Root={link}/static
"""
# nginx repeats no POST, and lets go of idle connections soon, so that the service can sleep.
PROXY = """
upstream service {{ server unix:{socket} max_fails=0; keepalive 16; keepalive_timeout 50ms; }}
server {{
    listen 127.0.0.1:80;
    listen unix:/run/front.sock;
    location / {{ proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection ""; }}
}}
"""
MISTAKE = "[Server]\nIdleTimout=1"
REASONS = {"import": "no_such_module", "migration": "no such table", "config": "IdleTimout"}


class Shop:
    """A service with releases behind a link. The first is called "first"."""

    def __init__(self, site):
        self.site, self.container = site, site.container
        self.link = f"{site.folder}/current"
        self.config = None
        self.point_at(self.release("first"))

    def create(self, idle="1h"):
        self.site.lull("new", "--chdir", self.link, "--app-listen", "fds", "--", "python3", "app.py")
        self.config = CONFIG.format(idle=idle, link=self.link, server=f"ReleaseLink={self.link}")
        return self._enable()

    def create_in_first_format(self):
        site = self.site
        site.write("media/keep", "")
        lull = self.container.run("sh", "-c", "command -v lull").stdout.strip()
        for path, text in released_service("1/app", site.name, lull)[1].items():
            self.container.write(path, text)
        self.config = re.sub("ExecDeploy=.*", "", CONFIG.format(idle="100ms", link=self.link, server=""))
        return self._enable()

    def _enable(self):
        self.mend_config()
        self.site.systemctl("enable", "--now", self.site.socket_unit)
        return self

    def mend_config(self):
        self.container.write(f"{self.site.config}.new", self.config)
        self.container.path(f"{self.site.config}.new").rename(self.container.path(self.site.config))

    def folder(self, name):
        return f"{self.site.folder}/releases/{name}"

    def release(self, name, fault=None):
        files = {
            "app.py": APP.replace("@CODE@", "import no_such_module" if fault == "import" else ""),
            "migrate": MIGRATE.replace("@RELEASE@", name)
            + ("echo 'no such table' >&2; exit 3" if fault == "migration" else ""),
            "static/name": name,
        }
        for file, text in files.items():
            self.site.write(f"releases/{name}/{file}", text)
        return self.folder(name)

    def point_at(self, folder):
        self.container.run("ln", "-sfn", folder, self.link)

    @property
    def linked(self):
        return self.container.path(self.link).readlink().name

    def ledger(self, kind):
        """The further words of each such entry, of which the first is the release."""
        lines = self.container.path(f"/var/lib/lull/{self.site.name}/ledger").read_text().splitlines()
        return [words[1:] for words in map(str.split, lines) if words[0] == kind]

    def status(self):
        """In the moment of an idle exit, status tells only what systemd knows."""
        def whole_status():
            text = self.site.lull("status", check=False).stdout
            return "Release: " in text and text

        return wait_for(whole_status, "status to name a release")

    def assert_serves(self, name):
        assert [self.site.ask(), self.site.ask("/static/name")] == [(200, name)] * 2
        assert f"Release: {self.folder(name)}\n" in self.status()


class Operator:
    """Does a thing to a Shop, and knows which release must then serve."""

    def __init__(self, shop):
        self.shop, self.site = shop, shop.site
        self.serving, self.previous = "first", None
        self.migrated = []

    def good_deploy(self, name):
        self.shop.mend_config()
        self.site.lull("deploy", self.shop.release(name))
        self.serving, self.previous = name, self.serving
        self.migrated.append(name)
        assert self.shop.linked == name

    def _broken_deploy(self, name, fault):
        linked = self.shop.linked
        result = self.site.lull("deploy", self.shop.release(name, fault), check=False)
        told = result.stdout if fault == "migration" else result.stderr
        assert result.returncode == 1 and REASONS[fault] in told, result.stdout + result.stderr
        assert self.shop.linked == linked

    def import_error(self, name):
        self.shop.mend_config()
        self._broken_deploy(name, "import")
        self.migrated.append(name)

    def failing_migration(self, name):
        self.shop.mend_config()
        self._broken_deploy(name, "migration")
        self.migrated.append(name)

    def bad_config(self, name):
        """The mistake stays for the sleeps and restarts that follow."""
        self.site.configure(MISTAKE)
        self._broken_deploy(name, "config")

    def refused_reload(self, name):
        """So does the link."""
        self.shop.mend_config()
        self.shop.point_at(self.shop.release(name, "import"))
        result = self.site.lull("reload", check=False)
        assert result.returncode == 1 and REASONS["import"] in result.stderr, result.stderr
        self.migrated.append(name)

    def rollback(self, name):
        """From a link to a refused release, one step back is the release that serves."""
        self.shop.mend_config()
        if self.shop.linked == self.serving:
            self.serving, self.previous = self.previous, self.serving
        self.site.lull("rollback")
        assert self.shop.linked == self.serving

    def restart(self, name):
        self.site.systemctl("restart", self.site.service)


def draw_cycles(dice):
    """Each kind comes once in eight cycles. A rollback needs a deploy before it."""
    kinds = ["good_deploy", "import_error", "failing_migration", "bad_config", "refused_reload", "rollback",
             "sleep", "restart"]
    drawn = ["good_deploy"]
    while len(drawn) < CYCLES:
        drawn += dice.sample(kinds, len(kinds))
    return drawn[:CYCLES]


@pytest.mark.timeout(180 + 3 * CYCLES)
def test_random_deploys_lose_and_repeat_nothing_and_no_refused_release_answers(reserve, run_proxy, container):
    shop = Shop(reserve()).create(idle="100ms")
    site, operator = shop.site, Operator(shop)
    container.run("rm", "-f", "/run/front.sock")
    run_proxy("nginx", PROXY.format(socket=site.socket))
    shop.assert_serves("first")

    cycles, answered, allowed = draw_cycles(Random(SEED)), [], {}
    for number, kind in enumerate(cycles):
        if kind == "sleep":
            # The POSTs and the next command then race to wake it.
            site.wait_asleep()
            continue
        story = f"cycle {number}, the last of {cycles[:number + 1][-5:]}"
        target, before = f"/{number}", operator.serving
        with Traffic(str(container.path("/run/front.sock")), target, clients=3, pause=0.01) as traffic:
            getattr(operator, kind)(f"r{number}")
            traffic.wait_progress(6)
            assert site.ask() == site.ask("/static/name") == (200, operator.serving), story
        assert traffic.failed == [], story
        answered += [[target, body] for body in traffic.answered]
        allowed[target] = {before, operator.serving}

    posts = shop.ledger("post")
    print(f"{len(posts)} POSTs in {dict(Counter(cycles))}")
    assert sorted(post[1:] for post in posts) == sorted(answered)
    assert [post for post in posts if post[0] not in allowed[post[1]]] == []
    assert [name for name, in shop.ledger("migrate")] == operator.migrated
    assert site.show("NRestarts") == "0"
    shop.assert_serves(operator.serving)


# The steps of a deploy, and the release that serves if everything is cut off there.
STEPS = {"migrating": "first", "starting": "first", "proved": "first", "switched": "second"}


class HeldDeploy:
    """`lull deploy` of the release "second", brought to a step and held there."""

    def __init__(self, shop, step, undo):
        self.shop, self.container = shop, shop.container
        folder = shop.release("second")
        gate, event = ("hold-migrate", "migrate") if step == "migrating" else ("hold-start", "start")
        self.container.write(f"{folder}/{gate}", "")
        self.gate = f"{folder}/{gate}"

        # The shell tells the id that the command has inside, and hides its stops from nsenter.
        script = f"lull deploy {shop.site.name} {folder} >&2 & echo $!; wait $!"
        self.shell = undo.enter_context(subprocess.Popen(self.container.command("sh", "-c", script),
                                                         stdout=subprocess.PIPE, text=True))
        self.pids = {"command": int(self.shell.stdout.readline()), "server": shop.site.pid}
        undo.callback(lambda: self.shell.poll() is None and self.signal("KILL", "command"))
        wait_for(lambda: ["second"] in shop.ledger(event), f"the deploy to {event}")

        if step in ("proved", "switched"):
            self.signal("STOP", "command")
            self.open_gate()
            wait_for(lambda: "is proved; waiting for" in shop.site.log, "the proof")
        if step == "switched":
            self.signal("STOP", "server")
            self.signal("CONT", "command")
            wait_for(lambda: shop.linked == "second", "the switch")

    def signal(self, name, process, check=True):
        self.container.run("sh", "-c", f"kill -{name} {self.pids[process]}", check=check)

    def open_gate(self):
        self.container.path(self.gate).unlink(missing_ok=True)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("victim, survivor", [("command", "server"), ("server", "command")])
def test_a_kill_at_any_step_leaves_one_whole_release(reserve, undo, victim, survivor, step):
    shop = Shop(reserve()).create()
    shop.assert_serves("first")
    deploy = HeldDeploy(shop, step, undo)

    deploy.signal("KILL", victim)
    deploy.signal("CONT", survivor, check=False)
    deploy.open_gate()
    exit_status = deploy.shell.wait()
    if victim == "command":
        wait_for(lambda: re.search("reload failed|reloaded: serving", shop.site.log), "the server's verdict")

    # A command that has heard of the proof goes on with the next server.
    expected = "second" if (victim, step) == ("server", "proved") else STEPS[step]
    assert shop.linked == expected
    shop.assert_serves(expected)
    assert exit_status == (137 if victim == "command" else 0 if expected == "second" else 1)

    shop.site.lull("deploy", shop.release("third"))
    shop.assert_serves("third")
    assert shop.ledger("migrate") == [["second"], ["third"]]


def test_a_migration_whose_server_dies_at_once_is_not_repeated(reserve):
    shop = Shop(reserve()).create()
    shop.assert_serves("first")
    folder = shop.release("second")
    shop.container.write(f"{folder}/migrate", 'echo "migrate second" >>"$STATE_DIRECTORY/ledger"\n'
                                              f"kill -KILL {shop.site.pid} || true\n")
    assert shop.site.lull("deploy", folder, check=False).returncode == 1
    assert (shop.linked, shop.ledger("migrate")) == ("first", [["second"]])
    shop.assert_serves("first")


def test_a_reboot_at_any_step_leaves_one_whole_release_and_keeps_refusals_and_pauses(container, undo):
    """It takes a container of its own. The shared one only says whether any can run."""
    machine = undo.enter_context(Container())
    shops = {name: Shop(Deployed(machine, name)).create() for name in ["refused", "paused", *STEPS]}
    for shop in shops.values():
        assert shop.site.ask() == (200, "first")
    refused, paused = shops["refused"], shops["paused"]
    Operator(refused).refused_reload("second")
    paused.site.lull("pause")
    deploys = [HeldDeploy(shops[step], step, undo) for step in STEPS]

    machine.reboot()
    for deploy, (step, expected) in zip(deploys, STEPS.items()):
        deploy.shell.wait()
        deploy.open_gate()
        assert shops[step].linked == expected
        shops[step].assert_serves(expected)
    shops["switched"].site.lull("rollback")
    shops["switched"].assert_serves("first")

    refused.assert_serves("first")
    assert "Degraded: " in refused.status() and refused.ledger("start").count(["second"]) == 1
    assert paused.site.ask("/static/name") == (200, "first")
    assert "paused: paused" in paused.status()
    paused.site.lull("resume")
    paused.assert_serves("first")


def test_a_rollback_finds_the_release_before_while_the_server_is_still_waking(reserve, container, undo):
    """That release has never been asked for anything."""
    shop = Shop(reserve()).create()
    site, gate = shop.site, f"{shop.site.folder}/gate"
    site.lull("deploy", shop.release("second"))
    site.systemctl("stop", site.service)
    site.override(site.service, "[Service]\nExecStart=\nExecStart=sh -c 'until test -e "
                  f"{gate}; do sleep 0.02; done; exec lull serve -c {site.config}'")
    site.systemctl("start", "--no-block", site.service)
    wait_for(lambda: site.pid, "the service to have a process")

    rollback = undo.enter_context(subprocess.Popen(container.command("lull", "rollback", site.name),
                                                   stdout=subprocess.PIPE, text=True))
    first_line = rollback.stdout.readline()
    container.write(gate, "")
    assert (first_line, rollback.wait()) == (f"rolling back to {shop.folder('first')}\n", 0)
    shop.assert_serves("first")


def test_undoing_a_mistake_in_the_config_sets_no_refused_release_free(reserve):
    shop = Shop(reserve()).create()
    site = shop.site
    shop.assert_serves("first")
    shop.point_at(shop.release("second", "migration"))
    assert site.lull("reload", check=False).returncode == 1

    for reason, edit in [("IdleTimout", lambda: site.configure(MISTAKE)), ("ExecDeploy=", shop.mend_config)]:
        site.systemctl("stop", site.service)
        edit()
        shop.assert_serves("first")
        assert reason in shop.status()
    assert ["second"] not in shop.ledger("start")


def test_no_wake_overtakes_a_reload_with_a_migration(reserve):
    shop = Shop(reserve()).create()
    shop.assert_serves("first")
    shop.site.systemctl("stop", shop.site.service)
    shop.point_at(shop.release("second", "migration"))
    shop.assert_serves("first")
    assert shop.site.lull("reload", check=False).returncode == 1
    shop.assert_serves("first")
    assert ["second"] not in shop.ledger("start")


def test_a_pause_outlasts_an_idle_exit(reserve):
    shop = Shop(reserve()).create(idle="100ms")
    site = shop.site
    shop.assert_serves("first")
    site.lull("pause")
    starts = shop.ledger("start")
    site.wait_asleep()
    assert "paused" in shop.status()

    with site.connect() as client:
        client.send(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 7\r\n\r\npatient")
        assert site.ask("/static/name") == (200, "first")
        assert f"{site.name}: paused" in shop.status()
        assert client.is_quiet() and shop.ledger("start") == starts
        site.lull("resume")
        assert client.read_response().text == "first"
    assert shop.ledger("post") == [["first", "/", "patient"]]


def test_units_of_the_first_format_keep_the_good_release_through_a_sleep(reserve):
    shop = Shop(reserve()).create_in_first_format()
    site = shop.site
    assert site.show("DynamicUser") == "yes"
    shop.assert_serves("first")

    Operator(shop).refused_reload("second")
    site.wait_asleep()
    assert "Degraded: " in shop.status()
    shop.assert_serves("first")
    site.wait_asleep()
    assert site.lull("status", "--check", check=False).returncode == 1

    shop.point_at(shop.release("third"))
    site.lull("reload")
    site.wait_asleep()
    shop.assert_serves("third")
    site.lull("status", "--check")


@pytest.mark.parametrize("create", [Shop.create, Shop.create_in_first_format])
def test_a_wrong_config_with_nothing_to_fall_back_on_is_not_restarted_for_ever(reserve, create):
    shop = create(Shop(reserve()))
    site = shop.site
    site.configure(MISTAKE)
    assert site.ask()[0] == 503
    wait_for(lambda: site.show("ActiveState") in ("inactive", "failed"), "the service to rest")

    # That nothing happens takes time to see: longer than RestartSec=.
    before = site.show("NRestarts"), site.show("ExecMainStartTimestampMonotonic")
    time.sleep(1.5)
    assert (site.show("NRestarts"), site.show("ExecMainStartTimestampMonotonic")) == before
    assert REASONS["config"] in site.log

    shop.mend_config()
    shop.assert_serves("first")
