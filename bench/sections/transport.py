"""Unix socket against loopback TCP"""
import functools
from collections.abc import Callable

from .. import pools, servers
from ..client import text_of
from ..lab import Lab, Server
from ..load import WARM_UP, Load, Run, drive, figures, race, requests_per_second, round_trip
from ..procfs import MIB
from ..results import Row, Table

TRIALS = 7
UNIX, TCP = "Unix socket", "TCP"
SIZES = [  # name, bytes, sequential requests, concurrent requests
    ("1 KiB", 1024, 10_000, 50_000),
    ("64 B", 64, 10_000, 50_000),
    ("64 KiB", 64 * 1024, 3000, 10_000),
    ("1 MiB", MIB, 300, 600),
]


def one_trial(lab: Lab, server: Server, loads: list[Load]) -> list[Run]:
    return [drive(lab, server, load) for load in loads]


def fastcgi_row(lab: Lab, kept: bool) -> Row:
    root = pools.site(lab)
    fronts = [pools.lull_with(lab, root, pools.php_fpm(lab, name == TCP), kept, name) for name in (UNIX, TCP)]
    return Row(f"FastCGI to php-fpm, {'kept' if kept else 'new'} connections",
               figures(race(lab, fronts, pools.LOAD, TRIALS), requests_per_second), [TCP], better="more")


def measure(lab: Lab) -> list[Table]:
    root = lab.new_folder()
    listeners = [servers.lull(lab, servers.files_route(root), name, name == TCP) for name in (UNIX, TCP)]
    latency, throughput = [], []
    for work, size, sequential, concurrent in SIZES:
        body = text_of(size)
        lab.write(f"{root.name}/{size}.txt", body)
        loads = [Load(connections, lab.amount(requests), (f"/{size}.txt",), body) for connections, requests
                 in [(1, min(WARM_UP, sequential // 10)), (1, sequential), (16, concurrent)]]
        trials: dict[str, Callable[[], list[Run]]] = {
            server.name: functools.partial(one_trial, lab, server, loads) for server in listeners}
        runs = lab.interleave(trials, TRIALS).items()
        latency.append(Row(work, {name: [round_trip(run) for _, run, _ in rounds] for name, rounds in runs},
                           [TCP]))
        throughput.append(Row(work, {name: [requests_per_second(run) for _, _, run in rounds]
                                     for name, rounds in runs}, [TCP], better="more"))
    throughput += [fastcgi_row(lab, kept) for kept in (False, True)]
    return [Table("Sequential round trip", "µs", latency),
            Table("16 connections", "requests a second", throughput)]
