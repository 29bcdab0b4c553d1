"""The server's side of a lease, with the test as its holder; `lull wake`; a Connect= server that fails."""
import glob
import os
import select
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, Upstream, require, wait_for
from harness.build import LULL, environment, run_lull


class Holder:
    """Listens as NAME.lease.socket does. The test takes each lease and answers it."""

    def __init__(self, path, cleanup):
        self.cleanup = cleanup
        self.listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.listener.bind(str(path))
        self.listener.listen()
        self.leases = []
        self.unit_only = {"LULL_LEASE": path}
        self.with_units = {**self.unit_only, "LULL_LEASE_WITH": "yes"}

    def take(self, word, answer=None):
        self.listener.settimeout(PATIENCE)
        lease, _ = self.listener.accept()
        self.leases.append(lease)
        self.hear(lease, word, answer)
        return lease

    def hear(self, lease, word, answer=None):
        lease.settimeout(PATIENCE)
        assert lease.recv(4096).decode() == word
        if answer:
            lease.send(answer.encode())

    def assert_silent(self, *leases):
        for each in [self.listener, *leases]:
            each.setblocking(False)
            with pytest.raises(BlockingIOError):
                each.accept() if each is self.listener else each.recv(1)

    def close(self):
        for each in [self.listener, *self.leases]:
            each.close()


@pytest.fixture
def holder(folder, cleanup):
    """Asked for after `serve`, it is gone before the service stops, which so has nothing to wait for."""
    holder = Holder(folder / "lease", cleanup)
    yield holder
    holder.close()


@pytest.fixture
def later(cleanup):
    return cleanup.enter_context(ThreadPoolExecutor(4)).submit


def health(service):
    return service.get("/~/health").status


def app_of(service):
    return service.status()["apps"][0]


def wake(service, *words):
    return run_lull("wake", "--control", service.control, *words)


@pytest.mark.parametrize("protocol", ["http", "cgi"])
def test_the_app_starts_after_its_units_and_ends_before_them(stage, puppet, holder, later, protocol):
    service = stage("IdleTimeoutSec=100ms", protocol=protocol, env=holder.with_units)
    visit = later(service.get, "/")
    lease = holder.take("with")
    assert service.app()["state"] == "starting" and puppet.pids() == []
    lease.send(b"ready")
    assert visit.result().status == 200

    holder.hear(lease, "release")
    assert service.processes() == [service.pid]


def test_php_fpm_starts_beside_its_units_and_runs_no_script_before_them(serve, folder, holder, later):
    program = require(max(glob.glob("/usr/sbin/php-fpm*"), default="php-fpm"))
    (folder / "index.php").write_text("<?php echo file_exists('ready') ? 'after' : 'before';")
    service = serve(f"[Route /]\nRoot={folder}\nApp=a\n[App a]\nProtocol=fastcgi\nExecStart={program}",
                    env=holder.with_units)
    visit = later(service.get, "/")
    lease = holder.take("with")
    wait_for(lambda: app_of(service)["pid"], "php-fpm to start")
    assert (app_of(service)["active"], app_of(service)["queued"]) == (0, 1)
    (folder / "ready").touch()
    lease.send(b"ready")
    assert visit.result().text == "after"


def test_health_a_file_and_a_crawler_take_no_lease(stage, holder, folder):
    (folder / "robots.txt").write_text("")
    service = stage(server="NoWakeAgents=*bot*\n[Route /robots.txt]\nFile=robots.txt", env=holder.with_units)
    assert health(service) == service.get("/robots.txt").status == 200
    assert service.get("/", headers={"User-Agent": "a bot"}).status == 503
    holder.assert_silent()


def test_a_unit_that_is_down_is_reported_until_it_is_back(stage, holder, later):
    service = stage(env=holder.with_units)
    visit = later(service.get, "/")
    lease = holder.take("with", "down db.service has failed")
    assert visit.result().status == 200 and health(service) == 503
    assert "db.service has failed" in service.app()["last_error"]
    lease.send(b"ready")
    wait_for(lambda: health(service) == 200)

    lease.close()
    second = holder.take("with")
    assert health(service) == 503
    second.send(b"ready")
    wait_for(lambda: health(service) == 200)


def test_a_migration_has_the_units_and_a_reload_keeps_them(stage, puppet, holder, later):
    service = stage("Replace=stop-first\nExecDeploy=touch migrated", env=holder.with_units)
    reload = later(service.reload)
    lease = holder.take("with")
    assert service.status()["generation"] == 1 and not (puppet.folder / "migrated").exists()
    lease.send(b"ready")
    assert reload.result().returncode == service.reload().returncode == 0
    holder.assert_silent(lease)


def test_a_pause_waits_until_the_units_have_stopped(stage, holder, later):
    service = stage("AlwaysOn=yes", env=holder.with_units)
    lease = holder.take("with", "ready")
    pause = later(run_lull, "pause", "--control", service.control)
    holder.hear(lease, "release")
    assert service.status()["state"] == "paused" and not pause.done()
    lease.send(b"ended")
    assert pause.result().returncode == 0


def test_a_server_that_stops_leaves_the_units_to_its_successor(stage, holder):
    service = stage("AlwaysOn=yes", env=holder.with_units)
    lease = holder.take("with", "ready")
    assert service.get("/").status == 200 and service.stop() == 0
    holder.hear(lease, "")


class Unit:
    """A service whose app is a unit, which is an Upstream while it runs."""

    def __init__(self, serve, holder, folder, cleanup, keys, lease=True):
        self.path, self.cleanup = str(folder / "unit.sock"), cleanup
        keys += "\nLease=yes" if lease else ""
        self.service = serve(f"[Route /]\nApp=app\n[App app]\nConnect={self.path}\n{keys}",
                             env=holder.unit_only if lease else holder.with_units)

    def listen(self, handler=lambda request: request.respond(200)):
        self.server = Upstream(self.path, handler)
        self.cleanup.callback(self.server.close)

    def posts(self):
        return [request for request in self.server.requests if request.method == "POST"]


@pytest.fixture
def unit(serve, holder, folder, cleanup):
    return lambda keys="", **options: Unit(serve, holder, folder, cleanup, keys, **options)


@pytest.fixture
def running(unit, holder, later):
    def running(keys=""):
        app = unit(keys)
        app.listen()
        visit = later(app.service.get, "/")
        app.lease = holder.take("start", "ready")
        assert visit.result().status == 200
        return app

    return running


def hang_up(path, count):
    """Takes connections and closes them, as a published port does until the app behind it listens."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        listener.settimeout(PATIENCE)
        for _ in range(count):
            listener.accept()[0].close()
    os.unlink(path)


@pytest.mark.parametrize("word", ["start", "with"])
def test_a_unit_gets_no_request_until_it_answers_http(unit, holder, later, word):
    app = unit("IdleTimeoutSec=100ms", lease=word == "start")
    post = later(app.service.post, "/", "once")
    lease = holder.take(word, "ready")
    hang_up(app.path, 3)
    app.listen()
    assert post.result().status == 200 and len(app.posts()) == 1
    assert app_of(app.service)["last_error"] is None
    holder.hear(lease, "release")


def test_a_probe_that_nothing_accepts_is_sent_again(unit, holder, later, cleanup):
    app = unit("ResponseTimeoutSec=1h")
    reserved = cleanup.enter_context(socket.create_server(app.path, family=socket.AF_UNIX))
    visit = later(app.service.get, "/")
    holder.take("start", "ready")
    assert select.select([reserved], [], [], PATIENCE)[0]
    os.unlink(app.path)
    app.listen()
    assert visit.result().status == 200


def test_a_unit_that_dies_is_reported_and_comes_back_unasked(running, holder, later):
    app = running()
    app.server.close()
    app.lease.send(b"down web.service has failed\nits last words")
    holder.hear(app.lease, "stop", "ended")
    lease = holder.take("start")
    assert health(app.service) == 503
    assert all(part in app_of(app.service)["last_error"] for part in ["web.service has", "its last words"])

    post = later(app.service.post, "/", "once")
    app.listen()
    lease.send(b"ready")
    assert post.result().status == health(app.service) == 200


def test_a_unit_that_hangs_is_stopped_and_then_killed(running, holder):
    app = running("ResponseTimeoutSec=200ms\nStartTimeoutSec=1s\nStopTimeoutSec=50ms")
    app.server.handler = None
    assert app.service.get("/").status == 504
    holder.hear(app.lease, "stop")
    assert health(app.service) == 503 and "hangs" in app_of(app.service)["last_error"]
    holder.hear(app.lease, "kill", "ended")
    holder.take("start")


def test_a_reload_restarts_the_unit_while_requests_wait(running, holder, later):
    app = running()
    reload = later(app.service.reload)
    holder.hear(app.lease, "release")
    app.server.close()
    post = later(app.service.post, "/", "once")
    wait_for(lambda: app_of(app.service)["queued"] == 1)
    app.lease.send(b"ended")
    holder.take("stop", "ended")
    app.listen()
    holder.take("start", "ready")
    assert (reload.result().returncode, post.result().status, len(app.posts())) == (0, 200, 1)


def test_a_pause_stops_a_unit_that_ran_by_itself_and_its_end_starts_it(unit, holder, later):
    app = unit()
    pause = later(run_lull, "pause", "--control", app.service.control)
    holder.take("stop", "ended")
    assert pause.result().returncode == run_lull("resume", "--control", app.service.control).returncode == 0
    holder.take("resume")


@pytest.mark.parametrize("verb", ["pause", "reload"])
def test_a_unit_that_cannot_be_stopped_fails_the_command(unit, holder, verb):
    app = unit()
    holder.close()
    failed = run_lull(verb, "--control", app.service.control)
    assert failed.returncode == 1 and "cannot be stopped" in failed.stderr


def test_wake_holds_the_app_for_a_span(stage, puppet):
    service = stage("IdleTimeoutSec=1ms")
    assert wake(service, "--for", "1h").stdout == "awake for 1h\n"
    assert service.reload().returncode == 0 and wake(service).returncode == 0
    assert (service.app()["state"], service.app()["awake_because"]) == ("running", "lull wake")

    run_lull("pause", "--control", service.control)
    assert "paused" in wake(service).stderr
    run_lull("resume", "--control", service.control)
    assert wake(service, "--for", "200ms").returncode == 0
    wait_for(lambda: service.app()["state"] == "asleep")


def test_wake_holds_the_app_for_a_command_across_a_restart(stage, puppet, cleanup):
    service = stage("IdleTimeoutSec=1ms")
    command = cleanup.enter_context(subprocess.Popen(
        [LULL, "wake", "--control", service.control, "--", "sh", "-c", "echo begun; read -r _; exit 7"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment()))
    assert command.stdout.readline() == b"begun\n" and service.app()["state"] == "running"
    service.restart()
    puppet.wait("start", 2)
    command.stdin.close()
    assert command.wait() == 7


def test_wake_fails_with_the_app(stage, puppet, folder):
    (puppet.folder / "release").unlink()
    failed = wake(stage(), "--", "touch", folder / "ran")
    assert failed.returncode == 1 and "FileNotFoundError" in failed.stderr and not (folder / "ran").exists()


def test_a_connect_server_that_is_down_is_reported_until_it_is_back(serve, folder, cleanup):
    server = Upstream(str(folder / "up.sock"), lambda request: request.respond(200))
    service = serve(server.config)
    assert service.get("/").status == 200
    server.close()
    assert service.get("/").status == 502
    assert health(service) == 503 and app_of(service)["state"] == "failed"
    assert run_lull("status", "--control", service.control, "--check").returncode != 0

    cleanup.callback(Upstream(str(folder / "up.sock")).close)
    wait_for(lambda: health(service) == 200)


def test_a_connect_server_that_hangs_is_reported_until_it_answers(serve, upstream):
    thaw = threading.Event()
    server = upstream(lambda request: thaw.is_set() and request.respond(200))
    service = serve(server.config + "ReadyPath=/\nResponseTimeoutSec=200ms\nStartTimeoutSec=200ms")
    assert service.get("/").status == 504
    wait_for(lambda: health(service) == 503)
    thaw.set()
    wait_for(lambda: health(service) == 200)
