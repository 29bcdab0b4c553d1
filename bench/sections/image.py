"""Containers and closed ports"""
import functools

from ..host import Host, find_harness, inside
from ..lab import APPS, Lab
from ..results import Row, Table

TIMER = ["python3", "-IS", str(inside(APPS / "timed_start.py"))]
PUBLISHED, SHARED = "podman run --publish", "podman run --network host"
OPEN = "its ports left open"


def make_image(host: Host) -> None:
    from harness.podman import CONTAINERS_CONF, MAKE_IMAGES
    host.write("/etc/containers/containers.conf", CONTAINERS_CONF)
    host.run(MAKE_IMAGES)
    host.write("/srv/Containerfile", "FROM base\nCOPY timed_start.py /\nEXPOSE 8000\nVOLUME /data\n"
               'CMD ["python3", "-IS", "/timed_start.py", "serve"]\n')
    host.run("podman", "build", "--network=host", "--tag=trivial", "--file=/srv/Containerfile", inside(APPS))


def settle(host: Host) -> None:
    """The end of one container must not slow the start of the next."""
    host.run("sh", "-c", "while pgrep 'conmon|podman|pasta' >/dev/null || pgrep -f '[c]ontainer [kc]'; "
             "do sleep 0.02; done")


def wake(host: Host, name: str) -> float:
    milliseconds = float(host.run(*TIMER, f"/run/{name}/{name}.sock"))
    host.stop(name)
    settle(host)
    return milliseconds


def run_by_hand(host: Host, network: str) -> float:
    command = ["podman", "run", "--rm", "--name=by-hand", network, "trivial"]
    milliseconds = float(host.run(*TIMER, "8000", *command))
    host.run("podman", "kill", "by-hand")
    settle(host)
    return milliseconds


def compare_containers(lab: Lab, host: Host) -> list[Row]:
    make_image(host)
    for name, network in ("inward", "none"), ("outward", "outbound"):
        host.run("lull", "new", name, "--now", "--network", network, "--image", "trivial")
        host.stop(name)
    settle(host)
    times = lab.interleave({
        "inward": functools.partial(wake, host, "inward"),
        "outward": functools.partial(wake, host, "outward"),
        PUBLISHED: functools.partial(run_by_hand, host, "--publish=127.0.0.1:8000:8000"),
        SHARED: functools.partial(run_by_hand, host, "--network=host"),
    }, rounds=21)
    return [Row(work, {"lull": times[name], rival: times[rival]}, [rival], target, by="difference")
            for work, name, rival, target in [
                ("An image", "inward", PUBLISHED, 100),
                ("An image with --network outbound", "outward", PUBLISHED, 100),
                ("An image, against Podman without a network of its own", "inward", SHARED, None)]]


def compare_filter(lab: Lab, host: Host) -> Row:
    trivial = inside(lab.settings.program("upstream"))
    host.write("/etc/systemd/system/open.service.d/open.conf", "[Service]\nExecStartPre=\n")
    for name in "closed", "open":
        host.run("lull", "new", name, "--now", "--network", "outbound", "--app-listen", "fds", "--", trivial)
    times = lab.interleave({"lull": functools.partial(host.wake, "closed"),
                            OPEN: functools.partial(host.wake, "open")}, rounds=51)
    return Row("A trivial app with --network outbound", times, [OPEN], by="difference")


def measure(lab: Lab) -> list[Table]:
    find_harness(lab)
    from harness.podman import podman_root
    host = Host(lab, root=podman_root())
    return [Table("From nothing running to the first byte, on Debian 13", "ms",
                  [*compare_containers(lab, host), compare_filter(lab, host)])]
