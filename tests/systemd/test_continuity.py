"""Restarts, reloads and deploys under the real systemd, behind an nginx that keeps its connections."""
import itertools
import time

import pytest

from harness import Connection, Traffic, wait_for

CYCLES = 200
pytestmark = pytest.mark.timeout(600)
short_and_long = pytest.mark.parametrize("cycles", [20, pytest.param(CYCLES, marks=pytest.mark.full)])

# nginx repeats no POST.
PROXY = """
keepalive_requests 1000000;
upstream service {{ server unix:{socket} max_fails=0; keepalive 16; keepalive_timeout {keepalive}; }}
server {{
    listen 127.0.0.1:80;
    listen unix:/run/front.sock;
    location / {{ proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection ""; }}
}}
"""


class Shop:
    """An app that writes down every POST, in releases that a link switches between."""

    def __init__(self, site, *flags):
        self.site, self.container = site, site.container
        self.ledger = f"/var/lib/lull/{site.name}/ledger"
        site.write("good/start", '#!/bin/sh\n: >> "$STATE_DIRECTORY/ledger"\n'
                   'exec python3 -IS /project/scripts/lib/drilled/ledger.py "$STATE_DIRECTORY/ledger"\n',
                   0o755)
        site.write("broken/start", "#!/bin/sh\necho 'SyntaxError: in this release' >&2\nexit 1\n", 0o755)
        self.switch("good")
        site.lull("new", "--now", *flags, "--chdir", f"{site.folder}/current", "--app-listen", "fds",
                  "--", "./start")

    def switch(self, release):
        link = self.container.path(f"{self.site.folder}/next")
        link.symlink_to(release)
        link.rename(link.with_name("current"))

    def entries(self):
        """(server, app, body) for each POST."""
        return [line.split() for line in self.container.path(self.ledger).read_text().splitlines()]

    def audit(self, traffic):
        """Returns how many servers and how many apps took part."""
        servers, apps, bodies = zip(*self.entries())
        assert traffic.failed == []
        assert sorted(bodies) == sorted(traffic.answered)
        return len(set(servers)), len(set(apps))


@pytest.fixture
def front(run_proxy, container):
    """front(site) starts nginx, with its default patience for idle connections, and gives its address."""

    def front(site, keepalive="60s"):
        container.run("rm", "-f", "/run/front.sock")
        run_proxy("nginx", PROXY.format(socket=site.socket, keepalive=keepalive))
        return str(container.path("/run/front.sock"))

    return front


@pytest.fixture
def shop(reserve, front):
    shop = Shop(reserve())
    shop.front = front(shop.site)
    return shop


@short_and_long
def test_deploys_some_of_them_broken_lose_and_repeat_nothing(shop, cycles):
    site = shop.site
    releases = list(itertools.islice(itertools.cycle(["good", "good", "broken", "good"]), cycles))
    with Traffic(shop.front, clients=2, pause=0.01) as traffic:
        for release in releases:
            shop.switch(release)
            verdict = site.systemctl("reload", site.service, check=False)
            assert (verdict.returncode == 0) == (release == "good")
            traffic.wait_progress(3)

    servers, apps = shop.audit(traffic)
    assert servers == 1 and apps >= releases.count("good")
    assert "SyntaxError: in this release" in site.log


def restart_under_traffic(site, address, cycles=CYCLES):
    """Ends at the first failure."""
    with Traffic(address, clients=3, pause=0.005) as traffic:
        for _ in range(cycles):
            traffic.wait_progress(4)
            if traffic.failed:
                break
            site.systemctl("restart", site.service)
    return traffic


@short_and_long
def test_restarts_lose_and_repeat_nothing(shop, cycles):
    inode = shop.site.inode
    assert shop.audit(restart_under_traffic(shop.site, shop.front, cycles))[0] >= cycles
    assert shop.site.inode == inode


def test_the_same_restarts_catch_a_server_that_closes_idle_connections(new, front):
    site = new()
    site.override(site.service, "[Service]\nType=exec\nWatchdogSec=0\nExecStart=\n"
                                "ExecStart=python3 -IS /project/tests/systemd/closer.py")
    site.systemctl("restart", site.service)
    traffic = restart_under_traffic(site, front(site))
    assert traffic.answered and {reason for _, reason in traffic.failed} == {"status 502"}


@short_and_long
def test_idle_exits_lose_and_repeat_nothing(reserve, front, cycles):
    """The pauses sweep across the moment of the exit, so that POSTs come before, during and after it."""
    shop = Shop(reserve(), "--idle", "5ms")
    inode, sent = shop.site.inode, []
    pauses = itertools.cycle(range(4, 40, 3))
    with Connection(front(shop.site, keepalive="5ms")) as client:
        while len({server for server, _, _ in shop.entries()}) <= cycles:
            sent.append(str(len(sent)))
            assert client.post("/", sent[-1]).status == 200
            time.sleep(next(pauses) / 1000)
    assert [body for _, _, body in shop.entries()] == sent
    assert (shop.site.inode, shop.site.show("NRestarts")) == (inode, "0")


def test_lull_reload_wakes_a_sleeping_service_to_prove_a_deploy(shop):
    shop.site.systemctl("stop", shop.site.service)
    shop.switch("broken")
    verdict = shop.site.lull("reload", check=False)
    assert verdict.returncode == 1 and "SyntaxError: in this release" in verdict.stderr


def upstream_connections(site):
    """The inodes of the server's ends."""
    listing = site.container.run("ss", "-Hx", "state", "established", "src", site.socket).stdout
    return {line.split()[-3] for line in listing.splitlines()}


def test_a_restart_hands_nginxs_idle_connection_to_the_next_instance(shop):
    """Without the hand-off, this restart would wait for nginx and then fail the comparison."""
    site = shop.site
    with Connection(shop.front) as client:
        assert client.post("/", "before").status == 200
        pid, held = site.pid, upstream_connections(site)
        assert len(held) == 1

        site.systemctl("restart", site.service)
        assert site.pid != pid
        assert client.post("/", "after").status == 200
    assert upstream_connections(site) == held
    wait_for(lambda: site.show("NFileDescriptorStore") == "0", "the store to be emptied")


def test_open_connections_outlive_many_restarts(new, undo):
    site = new()
    clients = [undo.enter_context(site.connect()) for _ in range(20)]
    pids = set()
    for _ in range(4):
        assert [client.get().text for client in clients] == ["hello"] * 20
        pids.add(site.pid)
        site.systemctl("restart", site.service)
    assert len(pids) == 4


def test_a_stop_waits_for_a_request_that_has_begun(new, container):
    site = new(mirror=True)
    with site.connect() as client:
        client.send(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n1")
        client.wait_consumed()
        site.systemctl("stop", "--no-block", site.service)
        container.wait_for_state(site.service, "deactivating")
        assert client.send(b"2").read_response().json()["size"] == 2
    site.wait_asleep()
    assert site.show("Result") == "success"


@pytest.mark.parametrize("verb", ["daemon-reexec", "daemon-reload"])
def test_systemd_renewing_itself_disturbs_nothing(shop, verb):
    site, inode = shop.site, shop.site.inode
    with Traffic(shop.front, clients=2, pause=0.01) as traffic:
        for _ in range(2):
            pid = site.pid
            site.container.renew_systemd(verb)
            traffic.wait_progress()
            assert site.pid == pid
            site.systemctl("restart", site.service)
            traffic.wait_progress()
    assert shop.audit(traffic)[0] == 3
    assert site.inode == inode


def test_a_sleeping_service_still_wakes_after_daemon_reexec(new, container):
    site = new("--idle", "50ms")
    site.wait_asleep()
    container.renew_systemd("daemon-reexec")
    assert site.ask() == (200, "hello")


def test_stored_connections_outlive_daemon_reexec(new, container):
    site = new()
    gate = f"/run/{site.name}-gate"
    site.override(site.service, f"[Service]\nExecStartPre=+sh -c 'until test -e {gate}; do sleep 0.05; done'")
    with site.connect() as client:
        assert client.get().text == "hello"
        site.systemctl("restart", "--no-block", site.service)
        container.wait_for_state(site.service, "activating")
        assert site.show("NFileDescriptorStore") == "1"

        container.renew_systemd("daemon-reexec")
        container.write(gate, "")
        assert client.get().text == "hello"
