"""Naps on a real kernel, with SELinux enforcing. A test fails if it causes a denial."""
import json

import pytest

from harness.debian import chroot

# The name is one that systemd escapes in the path of the cgroup.
NAME = "io"
CGROUP = f"system.slice/_{NAME}.service/app-{NAME}"
ORDERS = f"/var/lib/lull/{NAME}/orders"

MAKE_SERVICE = f"""
lull new {NAME} --root / --idle 1h --nap 1h --chdir /srv/files -- gunicorn --timeout 0 shop:app
printf '%s\\n' [Server] MetricsPath=/metrics '[App {NAME}]' IdleTimeoutSec=100ms >>/etc/lull/{NAME}.conf
systemctl enable {NAME}.socket
/usr/*/share/lull/selinux/load
"""


@pytest.fixture(scope="module")
def booted(make_guest):
    guest = make_guest(enforces=True)
    chroot(guest.root, MAKE_SERVICE)
    guest.boot()
    assert guest.run("getenforce") == "Enforcing\n"
    guest.denials()
    return guest


@pytest.fixture
def guest(booted):
    yield booted
    print(booted.run(f"journalctl -n 15 -u {NAME}; systemctl stop {NAME}; swapoff -a; rm -f {ORDERS}"))
    assert [line for line in booted.denials() if "lull" in line or "cgroup" in line] == []


def nap_finding(guest):
    findings = json.loads(guest.attempt(f"lull doctor {NAME} --json")[1])["findings"]
    assert [finding for finding in findings if finding["level"] == "failure"] == []
    return next(finding for finding in findings if finding["check"] == "nap")


def test_200_naps_lose_and_repeat_no_post(guest):
    guest.swap_on()
    pid = json.loads(guest.curl(NAME))["pid"]
    report = json.loads(guest.run(
        f"python3 -IS /srv/files/poster.py {NAME} $(systemctl show --value -p MainPID {NAME}) 200"))
    orders = [f"order {number}" for number in range(len(report["answers"]))]
    print(f"{report['naps']} naps, {len(orders)} POSTs: {report['moments']}")

    assert report["naps"] >= 200 and min(report["moments"][key] for key in ["reclaiming", "paged out"]) >= 20
    assert report["answers"] == [[200, order] for order in orders]
    assert guest.run(f"cat {ORDERS}").splitlines() == orders
    assert json.loads(guest.curl(NAME)) == {"pid": pid, "taken": len(orders)}
    assert nap_finding(guest)["level"] == "ok"


@pytest.mark.parametrize("change", [f"systemctl {verb} {NAME}" for verb in ["reload", "restart", "stop"]] + [
    f"systemctl daemon-reload; lull exec {NAME} -- true"])
def test_a_change_in_the_middle_of_a_reclaim(guest, change):
    guest.swap_on()
    guest.run(f"""
        post() {{ curl -fsS --unix-socket /run/{NAME}/{NAME}.sock -d "$1" -H Content-Type: localhost; }}
        systemctl start {NAME}
        pid=$(systemctl show --value -p MainPID {NAME})
        post before
        until threads=(/proc/$pid/task/*) && (( ${{#threads[@]}} > 1 )); do sleep 0.005; done
        {change} &
        sleep 0.05
        post during
        wait $!
        post after
    """)
    assert guest.run(f"cat {ORDERS}").split() == ["before", "during", "after"]
    guest.wait_state(NAME, "napping")
    guest.wait_paged_out(CGROUP)


def test_a_server_that_is_killed_in_a_nap_starts_and_naps_again(guest):
    guest.swap_on()
    guest.curl(NAME)
    guest.wait_state(NAME, "napping")
    guest.run(f"systemctl kill --kill-who=main --signal=KILL {NAME}")
    guest.curl(NAME)
    guest.wait_state(NAME, "napping")


@pytest.mark.parametrize("obstacle, words", [("no swap", "has no swap"), ("swap is full", "swap is full")])
def test_without_room_in_swap_the_app_sleeps(guest, obstacle, words):
    if obstacle == "swap is full":
        guest.swap_on(kibibytes=4096)
    guest.curl(NAME)
    guest.wait_state(NAME, "asleep")
    assert guest.app(NAME)["nap_obstacle"] == obstacle
    finding = nap_finding(guest)
    assert words in finding["message"] and "swapon" in finding["fix"] and "zram" in finding["fix"]


def test_where_the_slice_may_not_swap_the_app_sleeps(guest):
    guest.swap_on()
    guest.run("systemctl set-property --runtime system.slice MemorySwapMax=0")
    try:
        guest.curl(NAME)
        guest.wait_state(NAME, "asleep")
        assert "MemorySwapMax=" in nap_finding(guest)["fix"]
    finally:
        guest.run("systemctl set-property --runtime system.slice MemorySwapMax=infinity")
