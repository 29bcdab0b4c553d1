"""Waking an app"""
import functools
import shlex
import time

from .. import client, pools, procfs, runtimes, servers
from ..lab import APPS, Lab, locate
from ..results import Row, Table
from ..stopwatch import first_byte

BY_HAND = "the app alone"
IDLE_SECONDS = 8


def compare(lab: Lab, runtime: str, command: list[str]) -> Row:
    under_lull = servers.lull_command(lab, f"[App app]\nExecStart={shlex.join(command)}\n[Route /]\nApp=app")
    start = functools.partial(first_byte, lab, lab.new_address(), "/")
    times = lab.interleave({"lull and the app": functools.partial(start, under_lull),
                            BY_HAND: functools.partial(start, command)}, rounds=21)
    return Row(runtime, times, [BY_HAND], 15, by="difference")


def compare_php_servers(lab: Lab) -> Row:
    root = pools.site(lab)
    apps = {"Apache with mod_php": f"ExecStart={locate('apache2')}",
            "php-fpm": f"Protocol=fastcgi\nExecStart={pools.fpm_program()}\nEnvironment=PHP_FCGI_CHILDREN=4"}
    start = functools.partial(first_byte, lab, lab.new_address(), "/index.php")
    trials = {name: functools.partial(start, servers.lull_command(
        lab, f"[App app]\n{keys}\n[Route /]\nRoot={root}\nApp=app")) for name, keys in apps.items()}
    return Row("A page from PHP", lab.interleave(trials, rounds=21), ["php-fpm"], 1.5)


def watch_idle_services(lab: Lab) -> list[Row]:
    """The less there is to spare, the more often an awake service looks at the host's memory."""
    nearly_all = int(procfs.available_memory()) - 900
    settings = {"With the default `MinAvailableMemory=`": "", "With under 1 GiB to spare": f"{nearly_all}M"}
    app = f"[App app]\nExecStart={lab.settings.program('upstream')}\n[Route /]\nApp=app"
    pids = {}
    for work, least in settings.items():
        server = servers.lull(lab, f"MinAvailableMemory={least}\n{app}" if least else app)
        client.check(server.address, "/", client.KIB_BODY)
        pids[work] = procfs.family(server.process.pid)

    rows = [Row(work, {"lull": []}, target=1000) for work in settings]
    for _ in range(3):
        before = {work: procfs.cpu_seconds(pids[work]) for work in pids}
        time.sleep(IDLE_SECONDS)
        for row in rows:
            used = procfs.cpu_seconds(pids[row.work]) - before[row.work]
            row.samples["lull"].append(used / IDLE_SECONDS * 1e6)
    return rows


def measure(lab: Lab) -> list[Table]:
    commands = runtimes.commands(APPS, lab.settings.program("handler"))
    return [Table("Connect to first byte, nothing running", "ms",
                  [compare(lab, runtime, command) for runtime, command in commands.items()]),
            Table("The same for a site made for Apache, against a plain one", "ms",
                  [compare_php_servers(lab)]),
            Table("Awake and idle", "µs of CPU a second", watch_idle_services(lab))]
