"""Proxy"""
import contextlib

from .. import client, servers
from ..lab import Lab, Server
from ..load import Load, cpu_per_request, figures, race
from ..results import Row, Table

STREAMS = 5000


def compare(lab: Lab, contenders: list[Server], circumstance: str) -> list[Row]:
    return [Row(f"{connections} connections{circumstance}",
                figures(race(lab, contenders, Load(connections, 30_000)), cpu_per_request), ["nginx"], 1.15)
            for connections in (16, 256)]


def measure(lab: Lab) -> list[Table]:
    # Each has an upstream of its own, which then holds no more connections than any other.
    proxies = [
        servers.lull(lab, servers.proxy_route(servers.upstream(lab).address)),
        servers.nginx_proxy(lab, servers.upstream(lab)),
        servers.haproxy(lab, servers.upstream(lab)),
    ]
    relay = lab.activate("systemd-socket-proxyd", servers.socket_proxyd_command(servers.upstream(lab)))
    rows = compare(lab, [*proxies, relay], "")

    # The relay needs six descriptors for each stream, more than a process is commonly allowed.
    with contextlib.ExitStack() as streams:
        for proxy in proxies:
            streams.enter_context(client.quiet_streams(proxy.address, STREAMS))
        rows += compare(lab, proxies, f", {STREAMS:,} quiet streams")
    return [Table("1 KiB through a proxy", "µs of CPU a request", rows)]
