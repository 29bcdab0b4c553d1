"""Proxy"""
import contextlib
from dataclasses import replace

from .. import client, servers
from ..lab import Lab, Server
from ..load import Load, cpu_per_request, figures, race
from ..results import Row, Table

STREAMS = 5000
SMALL = Load(16, 30_000)
REPLIES = [
    ("1 KiB", SMALL, None),
    ("304", Load(16, 30_000, ("/unchanged",), b"", status=304), None),
    ("30 KiB in chunks", Load(16, 10_000, ("/page",), client.text_of(30 * 1024)), 0.9),
]


def compare(lab: Lab, contenders: list[Server], work: str, load: Load, target: float | None) -> list[Row]:
    return [Row(f"{work}, {count} connections",
                figures(race(lab, contenders, replace(load, connections=count), rounds=7), cpu_per_request),
                ["nginx"], target) for count in (16, 256)]


def measure(lab: Lab) -> list[Table]:
    # Each has an upstream of its own, which then holds no more connections than any other.
    proxies = [
        servers.lull(lab, servers.proxy_route(servers.upstream(lab).address, "KeepPostConnections=yes")),
        servers.nginx_proxy(lab, servers.upstream(lab)),
        servers.haproxy(lab, servers.upstream(lab)),
    ]
    rows = [row for reply in REPLIES for row in compare(lab, proxies, *reply)]
    runs = race(lab, proxies, replace(SMALL, upload=client.KIB_BODY), rounds=7)
    rows.append(Row("POST of 1 KiB, 16 connections", figures(runs, cpu_per_request), ["nginx"]))
    runs = race(lab, proxies, Load(1, 200, rate=200), rounds=5)
    rows.append(Row("1 KiB, 200 requests a second", figures(runs, cpu_per_request), ["nginx"]))
    with contextlib.ExitStack() as streams:
        for proxy in proxies:
            streams.enter_context(client.quiet_streams(proxy.address, STREAMS))
        rows += compare(lab, proxies, f"1 KiB beside {STREAMS:,} quiet streams", SMALL, None)
    return [Table("Through a proxy", "µs of CPU a request", rows)]
