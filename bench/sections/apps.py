"""Real apps from cold"""
import contextlib
import functools
import http.client
import time
from pathlib import Path

from .. import client, procfs, real_apps
from ..errors import BenchError
from ..host import Host, find_harness, inside
from ..lab import Lab
from ..real_apps import App
from ..results import Row, Samples, Table

OWN, BARE, EARLIER = "lull", "started bare", "the earlier lull"
ROUNDS = 9

Wake = tuple[float, float]  # ms to the end of the page, and ms of CPU


def wake(host: Host, app: App, unit: str, socket: str) -> Wake:
    host.stop(unit)
    connection = http.client.HTTPConnection(app.domain)
    with contextlib.closing(connection):
        started = time.monotonic()
        connection.sock = client.connect(host.container.path(socket))
        connection.request("GET", app.target)
        response = connection.getresponse()
        page = response.read().decode(errors="replace")
        elapsed = time.monotonic() - started
    if response.status != 200 or app.text not in page:
        journal = host.run("journalctl", "--output=cat", "--lines=20", "--unit", unit)
        raise BenchError(f"{unit} answered {response.status} without {app.text!r}:\n{page[:1000]}\n{journal}")

    pids = [pid for pid in procfs.family(host.container.init) if procfs.unit(pid) == f"{unit}.service"]
    cpu_seconds = procfs.cpu_seconds(pids)
    host.stop(unit)
    return elapsed * 1000, cpu_seconds * 1000


def compare(lab: Lab, hosts: dict[str, Host], app: App) -> dict[str, list[Wake]]:
    for host in hosts.values():
        app.install(host)
    app.install_bare(hosts[OWN])
    trials = {name: functools.partial(wake, host, app, app.name, app.socket) for name, host in hosts.items()}
    trials[BARE] = functools.partial(wake, hosts[OWN], app, f"{app.name}-bare", app.bare_socket)
    for trial in trials.values():
        trial()
    return lab.interleave(trials, ROUNDS)


def compare_all(lab: Lab, apps: list[App], root: Path | None = None,
                folders: dict[str, Path] | None = None) -> dict[App, dict[str, list[Wake]]]:
    """Each lull has a host of its own, since each writes its own units."""
    binaries = {OWN: lab.settings.lull, EARLIER: lab.settings.earlier}
    hosts = {name: Host(lab, binary, root, folders) for name, binary in binaries.items() if binary}
    return {app: compare(lab, hosts, app) for app in apps}


def samples(wakes: dict[str, list[Wake]], rival: str, figure: int) -> Samples:
    return {name: [each[figure] for each in wakes[name]] for name in (OWN, rival)}


def measure(lab: Lab) -> list[Table]:
    find_harness(lab)
    from harness import software

    folders = {"/opt/node": software.node(), "/opt/verdaccio": software.npm("verdaccio", ["verdaccio@6"])}
    wakes = compare_all(lab, [real_apps.WORDPRESS, real_apps.MEDIAWIKI, real_apps.VERDACCIO_APP],
                        software.debian("plain_php_sites", software.PHP_SITES), folders)
    trivial = inside(lab.settings.program("upstream"))
    wakes |= compare_all(lab, [real_apps.DJANGO, *real_apps.small_apps(trivial)])

    tables = [Table("From cold to the end of the first page", "ms",
                    [Row(app.title, samples(each, BARE, 0), [BARE]) for app, each in wakes.items()])]
    if lab.settings.earlier:
        tables += [
            Table("The same against an earlier lull", "ms",
                  [Row(app.title, samples(each, EARLIER, 0), [EARLIER], app.limit)
                   for app, each in wakes.items()]),
            Table("CPU of the service until then", "ms",
                  [Row(app.title, samples(each, EARLIER, 1), [EARLIER]) for app, each in wakes.items()]),
        ]
    return tables
