"""Memory"""
import functools
import resource
import time
from collections.abc import Callable

from .. import bulk, client, procfs, servers
from ..client import KIB_BODY, Address
from ..lab import Lab, Server
from ..results import Row, Samples, Table

ROUNDS = 3
CONNECTIONS = 10_000
SPARE_DESCRIPTORS = 200
STREAMS = 5000
TRANSFER_MIB = 1024
QUIET_SECONDS = 2

Transfer = Callable[[Address, int, bool], None]


def size(server: Server, kind: Callable[[list[int]], float]) -> float:
    return kind(procfs.family(server.process.pid))


def affordable_connections() -> int:
    """lull sets two descriptors aside for each connection, and leaves further clients in the backlog."""
    return (resource.getrlimit(resource.RLIMIT_NOFILE)[1] - SPARE_DESCRIPTORS) // 2


def at_rest(lab: Lab) -> list[Row]:
    root = lab.write("site/1k.txt", KIB_BODY).parent
    at_once = min(CONNECTIONS, affordable_connections())
    private: Samples = {}
    proportional: Samples = {}
    afterwards: list[float] = []
    for _ in range(lab.rounds(ROUNDS)):
        lull = servers.lull(lab, servers.files_route(root))
        contenders = [lull, servers.nginx_files(lab, root), servers.lighttpd(lab, root),
                      servers.h2o(lab, root)]
        for server in contenders:
            client.check(server.address, "/1k.txt", KIB_BODY)
        time.sleep(QUIET_SECONDS)
        for server in contenders:
            private.setdefault(server.name, []).append(size(server, procfs.private_memory))
            proportional.setdefault(server.name, []).append(size(server, procfs.proportional_memory))
        for count in (at_once, CONNECTIONS - at_once):
            with client.held(lull.address, count, "/1k.txt", KIB_BODY):
                pass
        time.sleep(QUIET_SECONDS)
        afterwards.append(size(lull, procfs.private_memory))
        for server in contenders:
            server.stop()
    crowd = f"{CONNECTIONS:,} connections" + (f", {at_once:,} at once," if at_once < CONNECTIONS else "")
    return [Row("Private, at rest", private), Row("PSS, at rest", proportional),
            Row(f"Private, after {crowd} have closed", {"lull": afterwards}, target=2)]


def growth_by_transfer(lab: Lab, app: Address, mebibytes: int, transfer: Transfer, slowly: bool) -> float:
    lull = servers.lull(lab, servers.proxy_route(app))
    transfer(lull.address, 0, False)
    peak = procfs.Peak(lull.process.pid)
    transfer(lull.address, mebibytes, slowly)
    return peak.growth()


def growth_by_streams(lab: Lab) -> float:
    lull = servers.lull(lab, servers.proxy_route(servers.upstream(lab).address))
    client.check(lull.address, "/", KIB_BODY)
    before = size(lull, procfs.private_memory)
    with client.quiet_streams(lull.address, STREAMS):
        time.sleep(QUIET_SECONDS)
        return size(lull, procfs.private_memory) - before


def measure(lab: Lab) -> list[Table]:
    resting = at_rest(lab)
    mebibytes = lab.amount(TRANSFER_MIB)
    by_transfer = functools.partial(growth_by_transfer, lab, bulk.start_app(lab), mebibytes)
    transfers = lab.interleave({
        f"{mebibytes:,} MiB {direction}{pace}": functools.partial(by_transfer, transfer, slowly)
        for direction, transfer in (("down", bulk.download), ("up", bulk.upload))
        for pace, slowly in (("", False), (", slow reader", True))
    }, ROUNDS)
    added = [Row(work, {"lull": values}, target=4) for work, values in transfers.items()]
    streams = lab.interleave({"lull": functools.partial(growth_by_streams, lab)}, ROUNDS)
    added.append(Row(f"{STREAMS:,} quiet streams", streams, target=20))
    return [Table("Serving files", "MiB", resting), Table("Added by proxying", "MiB", added)]
