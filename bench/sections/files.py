"""Static files"""
import random

from .. import servers
from ..client import KIB_BODY
from ..lab import Lab
from ..load import Load, cpu_per_request, figures, mebibytes_per_second, race
from ..procfs import MIB
from ..results import Row, Table

SMALL = [
    ("16 connections", Load(16, 50_000)),
    ("256 connections", Load(256, 50_000)),
    ("1 connection", Load(1, 15_000)),
    ("A new connection each time", Load(16, 15_000, reconnect=True)),
]
TRICKLE = Load(1, 200, rate=200)
LARGE = [(1, 4, 1000), (100, 2, 10)]  # MiB, connections, requests


def measure(lab: Lab) -> list[Table]:
    root = lab.write("site/1k.txt", KIB_BODY).parent
    peers = [servers.nginx_files(lab, root), servers.lighttpd(lab, root), servers.h2o(lab, root)]
    contenders = [servers.lull(lab, servers.files_route(root)), *peers]
    small = [Row(work, figures(race(lab, contenders, load, rounds=9), cpu_per_request),
                 [peer.name for peer in peers]) for work, load in SMALL]
    runs = race(lab, contenders, TRICKLE, rounds=5)
    small.append(Row("200 requests a second", figures(runs, cpu_per_request), ["lighttpd"]))
    large = []
    for size, connections, requests in LARGE:
        body = random.randbytes(size * MIB)
        lab.write(f"site/large/{size}.txt", body)
        runs = race(lab, contenders, Load(connections, requests, (f"/large/{size}.txt",), body), rounds=5)
        large.append(Row(f"{size} MiB, {connections} connections", figures(runs, mebibytes_per_second),
                         ["nginx"], 0.95, better="more"))
    return [Table("1 KiB file", "µs of CPU a request", small), Table("Large files", "MiB/s", large)]
