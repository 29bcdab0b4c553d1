"""Naps on a kernel that is made of plain files. scripts/naps has the real one."""
import contextlib
import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import process, wait_for

MIB = 1 << 20
STEP = b"4M"
MOUNT = """
mount --bind "$0/cgroup" /sys/fs/cgroup
for file in meminfo swaps vmstat sys/vm/swappiness; do mount --bind "$0/${file##*/}" /proc/$file; done
exec "$@"
"""


class Kernel:
    """What lull reads and writes of cgroups and swap, which `wrapper` mounts over the host's for it alone."""

    def __init__(self, folder):
        self.folder = folder
        self.top = folder / "cgroup"
        own = [line[4:] for line in Path("/proc/self/cgroup").read_text().split() if line.startswith("0::/")]
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        if not own or subprocess.run([*unshare, "true"], capture_output=True).returncode:
            pytest.skip("this needs cgroup v2 in the kernel, and a mount namespace")
        self.wrapper = [*unshare, "sh", "-ec", MOUNT, folder]
        self.unit = self.top / own[0]
        self.app = self.unit / "app-app"
        for cgroup in self.top, self.unit, self.unit / "server", self.app:
            cgroup.mkdir(parents=True, exist_ok=True)
            for name in "cgroup.procs", "cgroup.subtree_control", "memory.reclaim":
                (cgroup / name).touch()
            (cgroup / "cgroup.controllers").write_text("cpu memory pids\n")
        (self.app / "cgroup.events").write_text("populated 1\nfrozen 0\n")
        (folder / "swappiness").write_text("60\n")
        (folder / "swaps").write_text("Filename Type Size Used Priority\n/swap file 1 0 -2\n")
        self.set_swap(total=4096, free=4096)
        self.set_memory(400)
        self.set_written(0)

    def set_swap(self, total, free):
        (self.folder / "meminfo").write_text(f"SwapTotal: {total * 1024} kB\nSwapFree:  {free * 1024} kB\n")

    def set_written(self, mebibytes):
        (self.folder / "vmstat").write_text(f"pswpout {mebibytes * MIB // os.sysconf('SC_PAGE_SIZE')}\n")

    def set_memory(self, size, anonymous=0, in_swap=0):
        for name, text in [("stat", f"anon {anonymous * MIB}\nshmem 0"), ("swap.current", in_swap * MIB),
                           ("current", size * MIB)]:
            (self.app / "next").write_text(f"{text}\n")
            (self.app / "next").rename(self.app / f"memory.{name}")

    def stall(self):
        """A step of a reclaim now lasts until finish()."""
        (self.app / "memory.reclaim").unlink()
        os.mkfifo(self.app / "memory.reclaim")
        self.pipe = os.open(self.app / "memory.reclaim", os.O_RDWR | os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self.pipe, bytes(4096))

    def finish(self, service):
        """Lets the reclaim run to its end, and returns how many steps it took."""
        written = bytearray()

        def has_ended():
            ended = not is_reclaiming(service)
            with contextlib.suppress(BlockingIOError):
                written.extend(os.read(self.pipe, MIB))
            return ended

        wait_for(has_ended, "the reclaim to end")
        os.close(self.pipe)
        return written.count(STEP)


def is_reclaiming(service):
    for descriptor in Path(f"/proc/{service.pid}/fd").glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(descriptor).endswith("memory.reclaim"):
                return True
    return False


@pytest.fixture
def kernel(folder):
    return Kernel(folder / "kernel")


@pytest.fixture
def napper(stage, kernel):
    def napper(nap="1h", idle="100ms", server="", delegated="1", **options):
        service = stage(f"NapSec={nap}\nIdleTimeoutSec={idle}", server=f"MetricsPath=/metrics\n{server}",
                        wrapper=kernel.wrapper, env={"LULL_DELEGATED": delegated}, **options)
        service.wait_state = lambda state: wait_for(lambda: service.app()["state"] == state, state)
        return service

    return napper


def begin_stalled_nap(napper, kernel, **options):
    kernel.stall()
    service = napper(**options)
    pid = service.get("/").json()["pid"]
    service.wait_state("napping")
    wait_for(lambda: is_reclaiming(service), "the reclaim")
    return service, pid


def test_an_idle_app_is_paged_out_and_answers_as_the_same_process(napper, kernel):
    service, pid = begin_stalled_nap(napper, kernel)
    assert kernel.finish(service) * 4 >= 400
    assert (kernel.unit / "cgroup.subtree_control").read_text() == "+memory"
    assert (kernel.app / "cgroup.procs").read_text() == "0"

    status = service.status()
    app = status["apps"][0]
    assert (app["state"], app["pid"], app["naps"], app["nap_obstacle"]) == ("napping", pid, 1, None)
    assert status["awake_because"] == "nap" and 3_000_000 < status["sleeps_in_ms"] <= 3_600_000
    assert 'lull_app_napping{app="app"} 1\n' in service.get("/metrics").text

    answer = service.get("/").json()
    assert answer["pid"] == pid and "LULL_DELEGATED" not in answer["environment"]


def test_passive_requests_end_with_a_nap_and_do_not_end_it(napper, puppet):
    service = napper(server="NoWakeAgents=*bot*\n[Route /events]\nApp=app\nWake=no")
    waiting = service.ask("/wait?gate")
    puppet.wait("GET /wait?gate")
    stream = service.ask("/events?never")
    stream.read_until(b"first")
    puppet.open("gate")
    assert waiting.read_response().status == 200
    stream.read_until(b"0\r\n\r\n")

    assert service.get("/events").status == service.get("/", {"User-Agent": "a bot"}).status == 503
    assert (service.app()["state"], service.app()["naps"]) == ("napping", 1)
    assert service.get("/").status == 200
    service.wait_log("app app woken from a nap by GET /")


def test_after_its_nap_the_app_sleeps_and_lull_exits(napper, puppet):
    service = napper(nap="500ms", server="IdleTimeoutSec=300ms", on_demand=True)
    service.get("/")
    assert service.wait_exit() == 0
    assert service.log.index("app app naps") < service.log.index("its nap is over")


def test_a_request_neither_waits_for_a_reclaim_nor_lets_it_go_on(napper, kernel, puppet):
    service, pid = begin_stalled_nap(napper, kernel)
    assert service.post("/", "one").json()["pid"] == pid
    waiting = service.ask("/wait?gate")
    puppet.wait("GET /wait?gate")
    assert service.app()["state"] == "running"
    assert kernel.finish(service) <= 1
    puppet.open("gate")
    assert waiting.read_response().status == 200 and puppet.posts() == ["one"]


def test_a_nap_that_finds_the_last_reclaim_still_ending_gets_its_own(napper, kernel):
    service, _ = begin_stalled_nap(napper, kernel)
    service.get("/")
    wait_for(lambda: service.app()["naps"] == 2, "the second nap")
    written = bytearray()

    def has_paged_out():
        with contextlib.suppress(BlockingIOError):
            written.extend(os.read(kernel.pipe, MIB))
        return written.count(STEP) * 4 >= 400

    wait_for(has_paged_out, "a whole reclaim")
    kernel.finish(service)


@pytest.mark.parametrize("change", ["reload", "restart"])
def test_a_change_in_the_middle_of_a_reclaim_loses_nothing(napper, kernel, puppet, change):
    service, pid = begin_stalled_nap(napper, kernel)
    puppet.release("two")
    getattr(service, change)()
    assert service.post("/", "one").json()["release"] == "two" and puppet.posts() == ["one"]
    puppet.wait_gone(pid)
    assert service.stop() == 0
    kernel.finish(service)


def test_new_code_is_not_paged_out_while_it_starts(napper, kernel, puppet):
    service, _ = begin_stalled_nap(napper, kernel)
    puppet.release("slow")
    service.signal(signal.SIGHUP)
    puppet.wait("start", 2)
    assert kernel.finish(service) <= 1

    (kernel.app / "memory.reclaim").unlink()
    (kernel.app / "memory.reclaim").touch()
    time.sleep(2.5)  # for one look at the napping app, all of whose memory is still there
    assert (kernel.app / "memory.reclaim").read_text() == ""
    puppet.open("boot")
    wait_for((kernel.app / "memory.reclaim").read_text, "the nap of the new code")


def test_the_end_of_a_nap_does_not_wait_for_a_reclaim(napper, kernel, puppet):
    kernel.stall()
    service = napper(nap="500ms")
    puppet.wait_gone(service.get("/").json()["pid"])
    assert "its nap is over" in service.log and kernel.finish(service) <= 1


def test_an_app_that_dies_in_its_nap_starts_at_the_next_request(napper, puppet):
    service = napper()
    pid = service.get("/").json()["pid"]
    service.wait_state("napping")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: service.app()["awake_because"] is None, "the nap to end")
    assert len(puppet.pids()) == 1 and service.get("/").json()["pid"] != pid


def test_a_hold_that_is_taken_in_a_nap_outlasts_it(napper, puppet):
    service = napper(nap="3s")
    answer = service.get("/").json()
    service.wait_log("app app naps")
    with open(answer["environment"]["LULL_HOLD"]) as hold:
        fcntl.flock(hold, fcntl.LOCK_SH)
        time.sleep(4)
        assert "its nap is over" not in service.log and process.state(answer["pid"])
    puppet.wait_gone(answer["pid"])


@pytest.mark.parametrize("swap, nap, expected", [("/swap file", "16s", 2), ("/dev/zram0 partition", "1h", 3)],
                         ids=["disk", "zram"])
def test_memory_that_comes_back_goes_again_until_a_disk_has_had_enough(napper, kernel, swap, nap, expected):
    """Each reclaim writes more than the burst. The first of a nap is free, and one repeat may overdraw."""
    (kernel.folder / "swaps").write_text(f"Filename Type Size Used Priority\n{swap} 1 0 -2\n")
    kernel.set_memory(8, anonymous=600, in_swap=600)
    service, _ = begin_stalled_nap(napper, kernel, nap=nap)
    reclaims = 0
    while is_reclaiming(service) and (reclaims := reclaims + 1) < 3:
        kernel.set_written(reclaims * 600)
        kernel.set_memory(1, in_swap=600)
        kernel.finish(service)
        metric = f'lull_app_swap_written_bytes_total{{app="app"}} {reclaims * 600 * MIB}\n'
        wait_for(lambda: metric in service.get("/metrics").text, "the count")
        kernel.stall()
        kernel.set_memory(8, anonymous=600, in_swap=600)
        wait_for(lambda: "nap is over" in service.log or is_reclaiming(service), "a repeat or the end")
    os.close(kernel.pipe)
    assert reclaims == expected


OBSTACLES = {
    "cgroup v1": lambda kernel: (kernel.top / "cgroup.controllers").unlink(),
    "no memory controller": lambda kernel: (kernel.top / "cgroup.controllers").write_text("cpu pids\n"),
    "old kernel": lambda kernel: (kernel.top / "memory.reclaim").unlink(),
    "no swap": lambda kernel: kernel.set_swap(total=0, free=0),
    "swap is full": lambda kernel: (kernel.set_swap(total=100, free=9), kernel.set_memory(20, anonymous=10)),
    "swappiness is 0": lambda kernel: (kernel.folder / "swappiness").write_text("0\n"),
    "no delegated cgroup": lambda kernel: None,
    "cgroup not usable": lambda kernel: (kernel.app / "memory.reclaim").unlink(),
    "memory stayed": lambda kernel: kernel.set_memory(20, anonymous=10),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_an_app_that_cannot_be_paged_out_sleeps_and_says_why(napper, kernel, puppet, obstacle):
    OBSTACLES[obstacle](kernel)
    service = napper(delegated="0" if "delegated" in obstacle else "1")
    puppet.wait_gone(service.get("/").json()["pid"])
    service.wait_state("asleep")
    assert service.app()["nap_obstacle"] == obstacle
    assert service.log.count("sleeps instead of napping") == 1


def test_memory_that_has_stayed_is_reported_until_another_try_succeeds(napper, kernel, puppet):
    OBSTACLES["memory stayed"](kernel)
    service = napper()
    puppet.wait_gone(service.get("/").json()["pid"])
    kernel.stall()
    service.get("/")
    wait_for(lambda: is_reclaiming(service), "the next try")
    assert service.app()["nap_obstacle"] == "memory stayed"
    kernel.set_memory(20)
    kernel.finish(service)
    wait_for(lambda: service.app()["nap_obstacle"] is None, "the try to count")
    assert service.app()["state"] == "napping"


def test_swap_that_is_added_counts_from_the_next_idle_moment(napper, kernel, puppet):
    kernel.set_swap(total=0, free=0)
    service = napper()
    waiting = service.ask("/wait?gate")
    kernel.set_swap(total=100, free=100)
    puppet.open("gate")
    assert waiting.read_response().status == 200
    service.wait_state("napping")
    assert service.app()["nap_obstacle"] is None


def test_without_the_key_no_cgroup_is_touched(napper, kernel, puppet):
    service = napper(nap="0")
    puppet.wait_gone(service.get("/").json()["pid"])
    assert (kernel.unit / "cgroup.subtree_control").read_text() == "" and "nap" not in service.log
