"""Services that share a host whose /proc/meminfo is a plain file. tests/naps/test_crowd.py has a real one."""
import contextlib
import fcntl
import os
import struct
import subprocess

import pytest

from harness import encode_request, process, wait_for

# With a root folder of their own, on which they leave their notices, they hear nothing of other tests.
ENTER = """
for path in /*; do
    if [ -L "$path" ]; then ln -sfn "$(readlink "$path")" "$0/root$path"
    elif [ -d "$path" ]; then mkdir -p "$0/root$path"; mount -n --rbind "$path" "$0/root$path"; fi
done
mount -n --bind "$0/meminfo" "$0/root/proc/meminfo"
exec chroot "$0/root" "$@"
"""
CLAIM, OFFER = 1, 2


class Host:
    """It has 1,000 MiB, so by default 100 should be available, and with less than 50 it is critical."""

    def __init__(self, folder, serve, new_puppet, cleanup):
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            pytest.skip("this needs a mount namespace")
        self.folder, self.serve, self.new_puppet, self.cleanup = folder, serve, new_puppet, cleanup
        self.wrapper = [*unshare, "sh", "-ec", ENTER, folder]
        (folder / "root").mkdir()
        (folder / "meminfo").touch()
        self.set_available(900)

    def set_available(self, mebibytes):
        with open(self.folder / "meminfo", "r+") as file:
            file.write(f"MemTotal: 1024000 kB\nMemAvailable: {mebibytes * 1024:9} kB\n")

    def add(self, name, keys="", server="", wake=True, code="one"):
        puppet = self.new_puppet(name)
        puppet.release(code)
        service = self.serve(f"[Server]\nIdleTimeoutSec=1h\n{server}\n[Route /]\nApp={name}\n"
                             + puppet.section(keys), wrapper=self.wrapper, on_demand=True,
                             arguments=["--state", self.folder / f"{name}.state"])
        service.puppet = puppet
        service.app = lambda: service.status()["apps"][0]
        if wake:
            service.app_pid = service.get().json()["pid"]
        return service

    def post(self, kind, mebibytes):
        """A notice of another service, from the beginning of time, in the form that every version reads."""
        board = os.open(self.folder / "root", os.O_RDONLY)
        notice = self.cleanup.enter_context(contextlib.ExitStack())
        notice.callback(os.close, board)
        fcntl.fcntl(board, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, kind << 61,
                                                          mebibytes // 4, 0))
        return notice


@pytest.fixture
def host(folder, serve, new_puppet, cleanup):
    return Host(folder, serve, new_puppet, cleanup)


def is_up(service):
    return process.state(service.app_pid) is not None


def wait_idle(service, milliseconds):
    wait_for(lambda: service.status()["last_request_ms"] >= milliseconds, "the service to be idle")


def test_the_longest_idle_sleeps_first_and_no_more_than_are_needed(host):
    """5 MiB are missing, which one app makes up for. It is slow to end, and the others count on it."""
    services = [host.add(name, server="MinAvailableMemory=8M", code="thorough") for name in "abc"]
    newest, oldest, middle = services
    newest.get()
    wait_idle(newest, 1000)
    host.post(CLAIM, 4)
    host.set_available(7)
    oldest.puppet.wait("terminated")
    host.set_available(900)
    for service in services:
        service.puppet.open("finish")

    assert oldest.wait_exit() == 0 and "sleeps early: memory is short" in oldest.log
    assert (oldest.app()["state"], oldest.app()["rests_because"]) == ("asleep", "low memory")
    assert [service.app()["state"] for service in (newest, middle)] == ["running"] * 2

    host.set_available(7)
    middle.wait_log("sleeps early")
    assert "sleeps early" not in newest.log
    host.set_available(900)
    assert oldest.get().status == 200 and oldest.app()["rests_because"] is None


def test_work_in_progress_and_apps_that_must_not_sleep_are_never_touched(host):
    spared = [host.add("always", "AlwaysOn=yes"), host.add("forever", "IdleTimeoutSec=infinity"),
              host.add("off", server="MinAvailableMemory=0"), host.add("held"), host.add("computing"),
              host.add("asked")]
    *_, held, computing, asked = spared
    held.get("/job?over")
    computing.get("/compute?over")
    request = asked.connect().send(encode_request("GET", "/wait?over"))
    asked.puppet.wait("GET /wait?over")
    idle = host.add("idle")

    host.post(CLAIM, 100)
    host.set_available(0)
    assert idle.wait_exit() == 0
    assert all(map(is_up, spared)) and not any("early" in service.log for service in spared)

    for service in held, computing, asked:
        service.puppet.open("over")
    assert request.read_response().status == 200
    for service in held, computing, asked:
        service.wait_log("sleeps early")
    assert all(map(is_up, spared[:3]))


def test_an_app_in_regular_use_stays_while_a_forgotten_one_goes(host):
    forgotten, used = host.add("forgotten"), host.add("used")
    host.set_available(20)
    while not forgotten.exits:
        assert used.get().json()["pid"] == used.app_pid
        wait_for(lambda: forgotten.exits or used.status()["last_request_ms"] >= 2000, "a pause")
    assert "sleeps early: memory is short, and it has been idle for 1" in forgotten.log
    assert is_up(used)


def test_a_wake_that_finds_no_room_waits_until_an_idle_app_has_made_it(host):
    idle, late = host.add("idle"), host.add("late", wake=False)
    host.set_available(110)
    request = late.connect().send(encode_request("POST", "/", body="once"))
    late.wait_log("waits for memory")
    assert (late.app()["state"], late.app()["awake_because"]) == ("starting", "waiting for memory")

    # Another wake is ahead of it, or it would go on as soon as no app is left that could make room.
    host.post(CLAIM, 4)
    assert idle.wait_exit() == 0 and late.puppet.journal == []
    host.set_available(300)
    assert request.read_response().status == 200 and late.puppet.posts() == ["once"]
    assert "although" not in late.log


def test_wakes_that_come_together_do_not_count_on_the_same_memory(host):
    first, second = host.add("first", wake=False, code="slow"), host.add("second", wake=False)
    host.set_available(200)
    requests = [first.connect().send(encode_request("GET", "/"))]
    first.puppet.wait("start")
    requests.append(second.connect().send(encode_request("GET", "/")))
    second.wait_log("waits for memory")
    first.puppet.open("boot")
    assert [request.read_response().status for request in requests] == [200, 200]


def test_a_wake_claims_what_the_last_start_has_taken(host):
    _, small = host.add("other"), host.add("small")
    small.stop()
    record = (host.folder / "small.state/sizes").stat()
    host.set_available(110)
    assert small.get().status == 200 and "waits for memory" not in small.log
    small.stop()
    assert (host.folder / "small.state/sizes").stat().st_ino == record.st_ino


def test_a_wake_does_not_wait_if_nobody_could_make_room(host):
    host.add("always", "AlwaysOn=yes")
    host.set_available(0)
    assert "waits for memory" not in host.add("late").log


def test_the_wait_is_short_if_the_app_fits_after_all(host):
    host.post(CLAIM, 4)
    late = host.add("late", server="MinAvailableMemory=2G")
    assert "starts although memory is short" in late.log


@pytest.mark.full
def test_notices_that_nobody_makes_good_hold_nothing_up_for_ever(host):
    idle = host.add("idle")
    host.post(OFFER, 4000)
    host.post(CLAIM, 900)
    assert "starts although memory is short" in host.add("late").log
    assert idle.wait_exit() == 0
