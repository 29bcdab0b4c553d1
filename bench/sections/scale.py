"""Scale"""
from collections.abc import Callable

from .. import servers
from ..client import KIB_BODY
from ..lab import Lab, Server
from ..load import Load, cpu_per_request, figures, trial
from ..results import Row, Table

# Long enough for lull to pay for looking at each file again.
REQUESTS = 160_000
SMALLER, LARGER = "the smaller", "the larger"

Arrangement = Callable[[Lab, int], tuple[Server, Load]]


def routes(lab: Lab, count: int) -> tuple[Server, Load]:
    root = lab.write("one/1k.txt", KIB_BODY).parent
    server = servers.lull(lab, "".join(f"[Route /r{number}]\nRoot={root}\n" for number in range(count)))
    return server, Load(16, REQUESTS, tuple(f"/r{number}/1k.txt" for number in range(count)))


def files(lab: Lab, count: int) -> tuple[Server, Load]:
    root = lab.new_folder()
    targets = tuple(f"/{number}.txt" for number in range(count))
    for target in targets:
        lab.write(root.name + target, KIB_BODY)
    return servers.lull(lab, servers.files_route(root)), Load(16, REQUESTS, targets)


def connections(lab: Lab, count: int) -> tuple[Server, Load]:
    root = lab.write("one/1k.txt", KIB_BODY).parent
    return servers.lull(lab, servers.files_route(root)), Load(count, REQUESTS)


def compare(lab: Lab, arrange: Arrangement, count: int) -> Row:
    larger, smaller = arrange(lab, 10 * count), arrange(lab, count)
    runs = lab.interleave({LARGER: trial(lab, *larger), SMALLER: trial(lab, *smaller)}, rounds=5)
    return Row(f"{10 * count:,} {arrange.__name__} against {count:,}", figures(runs, cpu_per_request),
               [SMALLER], None if arrange is connections else 1.2)


def measure(lab: Lab) -> list[Table]:
    steps: list[tuple[Arrangement, int]] = [(routes, 100), (files, 100), (files, 1000), (connections, 100)]
    return [Table("Ten times as many", "µs of CPU a request", [compare(lab, *step) for step in steps])]
