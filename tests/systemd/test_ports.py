"""Nobody but a service itself reaches its ports, while it reaches all that the host does."""
import json
import subprocess

import pytest

from harness import wait_for

PEER = ["python3", "-IS", "/project/tests/systemd/peer.py"]
HOST, HOST6, OUTSIDE, OUTSIDE6 = "192.0.2.1", "2001:db8::1", "192.0.2.2", "2001:db8::2"
FROM_OUTSIDE = ["ip", "netns", "exec", "outside"]


@pytest.fixture(scope="module")
def outside(container):
    """Another network namespace, in which an echo server has the port 7."""
    container.run("sh", "-ec", f"""
        ip netns add outside
        ip link add near type veth peer far netns outside
        ip address add {HOST}/24 dev near; ip address add {HOST6}/64 dev near nodad; ip link set near up
        ip -n outside address add {OUTSIDE}/24 dev far; ip -n outside address add {OUTSIDE6}/64 dev far nodad
        ip -n outside link set far up""")
    container.run("systemd-run", "--unit=echo-outside", "--property=NetworkNamespacePath=/run/netns/outside",
                  *PEER, "echo", "7")
    container.start_daemon("echo-here", *PEER, "echo", "7007", port=7007)
    wait_for(lambda: all(reach(container, [f"{OUTSIDE} 7", f"{OUTSIDE6} 7"], wait=1)), "the other namespace")
    yield
    container.systemctl("stop", "echo-outside", "echo-here")
    container.run("ip", "link", "delete", "near")
    container.run("ip", "netns", "delete", "outside")


def reach(container, targets, *prefix, wait=30, user="root"):
    """For each "ADDRESS PORT": whether TCP, UDP and connected UDP get an answer."""
    return json.loads(container.run(*prefix, *PEER, "reach", wait, *targets, user=user).stdout)


def strangers_reach(container, port):
    """An answer on loopback takes microseconds, and the same calls show below that they can get one."""
    local = [f"{address} {port}" for address in ["127.0.0.1", "::1", HOST]]
    return [*reach(container, local, wait=0.3, user="alice"),
            *reach(container, [f"{HOST} {port}", f"{HOST6} {port}"], *FROM_OUTSIDE, wait=0.3)]


def test_the_strangers_reach_a_port_that_is_open(container, outside):
    wait_for(lambda: all(strangers_reach(container, 7007)), "every answer")


@pytest.mark.parametrize("flags", [
    ["--network", "outbound", "--port", "7010"],
    ["--network", "outbound", "--app-listen", "port", "--account", "nobody", "--nap", "1h"],
    ["--port", "7010"],
], ids=["outbound", "account", "private"])
def test_only_the_service_reaches_the_ports_of_its_app_and_worker(reserve, container, outside, flags):
    site = reserve()
    created = site.lull("new", "--now", *flags, "--", "python3", "-IS", "/project/tests/systemd/mirror.py",
                        cwd=site.folder)
    assert "port" not in created.stderr
    site.configure(f"[App {site.name}]\nExecWorker={' '.join(PEER)} echo 7011")
    site.lull("reload")
    wait_for(lambda: "echoes on 7011" in site.log, "the worker")

    port = site.get("/try?variable=PORT").json()
    assert not any(strangers_reach(container, port) + strangers_reach(container, 7011))
    assert all(reach(container, ["127.0.0.1 7011", "::1 7011"], "lull", "exec", site.name, "--"))
    assert not [finding for finding in site.doctor() if finding["check"] == "network"]


def test_a_service_calls_out_and_reaches_the_host(new, container, outside):
    site = new("--network", "outbound", mirror=True)
    assert site.get("/try?connect=7007").json() == "done"
    targets = ["127.0.0.1 7007", "::1 7007", f"{HOST} 7007", f"{OUTSIDE} 7", f"{OUTSIDE6} 7"]
    assert all(reach(container, targets, "lull", "exec", site.name, "--"))


@pytest.mark.parametrize("flags, command", [
    (["--network", "outbound", "--static", "."], "exec"),
    (["--network", "outbound", "--static", "."], "job"),
    (["--connect", "127.0.0.1:7007"], "exec"),
], ids=["exec", "job", "connect"])
def test_a_command_has_no_open_port_even_without_a_bind(reserve, container, outside, undo, flags, command):
    site = reserve()
    site.lull("new", *flags, cwd=site.folder)
    site.configure(f"[Job listen]\nOnCalendar=yearly\nExecStart={' '.join(PEER)} echo 0")
    words = ["--", *PEER, "echo", "0"] if command == "exec" else ["listen", "--foreground"]
    running = subprocess.Popen(container.command("lull", command, site.name, *words), text=True,
                               stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    undo.enter_context(running)
    undo.callback(container.systemctl, "stop", f"{site.name}.exec.*")
    port = running.stdout.readline().split()[-1]
    assert not any(strangers_reach(container, port))
    assert reach(container, [f"127.0.0.1 {port}"], "lull", "exec", site.name, "--", wait=1)[0]


def test_one_service_does_not_reach_another(new, container):
    first, second = (new("--network", "outbound", "--app-listen", "port", mirror=True) for _ in range(2))
    target = [f"127.0.0.1 {first.get('/try?variable=PORT').json()}"]
    assert not any(reach(container, target, "lull", "exec", second.name, "--", wait=0.3))


def test_the_filter_comes_back_with_each_start_and_outlasts_a_reload_of_systemd(new, container, outside):
    site = new("--network", "outbound", "--port", "7012", mirror=True)
    site.systemctl("restart", site.service)
    assert site.get().status == 200
    container.renew_systemd("daemon-reload")
    assert not any(strangers_reach(container, 7012)) and site.get().status == 200


def test_a_user_is_told_why_the_port_stays_open(new, alice):
    site = new("--network", "outbound", "--app-listen", "port", mirror=True, owner=alice)
    assert "cannot close the app's port, because a user's systemd" in site.created.stderr
    assert any("every local user" in finding["message"] for finding in site.doctor())
    site.lull("remove")


def test_typed_by_hand_it_closes_nothing(container):
    typed = container.run("lull", "close-ports", "shop", check=False)
    assert typed.returncode == 1 and "only a unit of that service" in typed.stderr
