"""Behind nginx"""
import shlex
import subprocess
from dataclasses import replace

from .. import client, procfs, runtimes, servers
from ..client import KIB_BODY
from ..lab import APPS, Lab
from ..load import Load, figures, race, requests_per_second
from ..results import Row, Table

THROUGH, DIRECT = "lull in between", "straight to the app"
TARGET = 0.5
LOADS = {"Node": Load(8, 20_000, ("/",)), "Flask on gunicorn": Load(8, 2000, ("/",))}


def compare(lab: Lab, runtime: str) -> list[Row]:
    """The app shares a core with the client, and nginx and lull have the other."""
    command = runtimes.commands(APPS, lab.settings.program("handler"))[runtime]
    lull = servers.lull(lab, f"[Route /]\nApp=app\n[App app]\nExecStart={shlex.join(command)}\n")
    client.check(lull.address, "/", KIB_BODY)
    # From outside, since lull's filter forbids the call.
    for pid in procfs.family(lull.process.pid)[1:]:
        subprocess.run(["taskset", "--all-tasks", "--pid", "--cpu-list", str(lab.client_core), str(pid)],
                       check=True, stdout=subprocess.DEVNULL)
    contenders = [
        servers.nginx_proxy(lab, lull, THROUGH),
        servers.nginx_proxy(lab, lab.activate(runtime, command, core=lab.client_core), DIRECT),
    ]
    loads = {"GET": LOADS[runtime], "POST of 1 KiB": replace(LOADS[runtime], upload=KIB_BODY)}
    return [Row(f"{runtime}, {work}", figures(race(lab, contenders, load), requests_per_second), [DIRECT],
                TARGET if load.upload else None, better="more") for work, load in loads.items()]


def measure(lab: Lab) -> list[Table]:
    rows = [row for runtime in LOADS for row in compare(lab, runtime)]
    return [Table("1 KiB from an app, 8 connections", "requests a second", rows)]
