"""Puts load on a server with h2load, and checks and times what came back."""
import functools
import random
import re
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from . import client, procfs
from .client import KIB_BODY, PATIENCE
from .errors import BenchError
from .lab import ROUNDS, Lab, Server, locate, on_core, pinned
from .results import Samples

WARM_UP = 1000
SECONDS_IN = {"ms": 1e-3, "us": 1e-6}


@dataclass(frozen=True)
class Load:
    connections: int
    requests: int
    targets: tuple[str, ...] = ("/1k.txt",)
    body: bytes = KIB_BODY
    reconnect: bool = False
    status: int = 200
    upload: bytes | None = None  # makes each request a POST
    rate: int | None = None  # requests a second, on one connection; else as many as the server takes


@dataclass
class Run:
    requests: int
    bytes: int
    seconds: float
    cpu_seconds: float


def cpu_per_request(run: Run) -> float:
    return run.cpu_seconds / run.requests * 1e6


def requests_per_second(run: Run) -> float:
    return run.requests / run.seconds


def mebibytes_per_second(run: Run) -> float:
    return run.bytes / procfs.MIB / run.seconds


def round_trip(run: Run) -> float:
    return run.seconds / run.requests * 1e6


def figures(runs: dict[str, list[Run]], figure: Callable[[Run], float]) -> Samples:
    return {name: list(map(figure, rounds)) for name, rounds in runs.items()}


def h2load_command(lab: Lab, server: Server, load: Load) -> list[str]:
    unix = isinstance(server.address, Path)
    origin = "http://localhost" if unix else f"http://{client.spelled(server.address)}"
    targets = random.choices(load.targets, k=load.requests) if len(load.targets) > 1 else load.targets
    listing = lab.config("".join(f"{origin}{target}\n" for target in targets))
    return pinned(lab.client_core, [
        locate("h2load"), "--h1", f"--clients={load.connections}", f"--requests={load.requests}",
        f"--input-file={listing}",
        *([f"--base-uri=unix:{server.address}"] if unix else []),
        *([f"--data={lab.write('upload', load.upload)}"] if load.upload else []),
        *(["--header=Connection: close"] if load.reconnect else []),
    ])


def checked_seconds(report: str, load: Load) -> float:
    """h2load exits with 0 whatever the server answers, so its counts decide."""
    expected = {"succeeded": load.requests, f"{load.status // 100}xx": load.requests,
                "data": load.requests * len(load.body), "failed": 0, "errored": 0, "timeout": 0}
    for name, count in expected.items():
        match = re.search(rf"(\d+)\)? {name}\b", report)
        if not match or int(match[1]) != count:
            raise BenchError(f"h2load counted {match[1] if match else 'no'} \"{name}\" instead of {count}:\n"
                             + report[report.find("finished in"):])
    elapsed, unit, rate = re.findall(r"finished in ([\d.]+)(s|ms|us), ([\d.]+) req/s", report)[0]
    # From a second on, the rate has more digits than the time.
    return load.requests / float(rate) if unit == "s" else float(elapsed) * SECONDS_IN[unit]


def drive(lab: Lab, server: Server, load: Load) -> Run:
    # The connections of one h2load walk through the targets in step, which would flatter any cache.
    clients = load.connections if len(load.targets) > 1 else 1
    share = replace(load, connections=load.connections // clients,
                    requests=max(load.requests, load.connections) // clients)
    commands = [h2load_command(lab, server, share) for _ in range(clients)]
    pids = procfs.family(server.process.pid)
    before = procfs.cpu_seconds(pids)
    running = [subprocess.Popen(["timeout", str(2 * PATIENCE), *command], text=True, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT) for command in commands]
    reports = [process.communicate()[0] for process in running]
    cpu_seconds = procfs.cpu_seconds(pids) - before
    try:
        seconds = max(checked_seconds(report, share) for report in reports)
        client.check(server.address, random.choice(load.targets), load.body, load.status)
    except BenchError as error:
        raise BenchError(f"{server.name}: {error}") from None
    requests = share.requests * clients
    return Run(requests, requests * len(load.body), seconds, cpu_seconds)


def trickle(lab: Lab, server: Server, load: Load) -> Run:
    """h2load sends in bursts at such rates. Here the server falls idle after each request."""
    assert load.rate and load.connections == 1
    pids = procfs.family(server.process.pid)
    with on_core(lab.client_core), client.connect(server.address) as peer:
        started, before = time.monotonic(), procfs.cpu_seconds(pids)
        for number in range(1, load.requests + 1):
            client.ask(peer, load.targets[0], load.body, load.status)
            time.sleep(max(0, started + number / load.rate - time.monotonic()))
        return Run(load.requests, load.requests * len(load.body), time.monotonic() - started,
                   procfs.cpu_seconds(pids) - before)


def trial(lab: Lab, server: Server, load: Load) -> Callable[[], Run]:
    """Warms the server up, and returns what measures one round."""
    load = replace(load, requests=lab.amount(load.requests))
    run = trickle if load.rate else drive
    run(lab, server, replace(load, requests=max(min(load.requests, WARM_UP), 3 * len(load.targets))))
    return functools.partial(run, lab, server, load)


def race(lab: Lab, servers: Iterable[Server], load: Load, rounds: int = ROUNDS) -> dict[str, list[Run]]:
    return lab.interleave({server.name: trial(lab, server, load) for server in servers}, rounds)
