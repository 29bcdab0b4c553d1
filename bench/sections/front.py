"""Behind nginx"""
import shlex
from dataclasses import replace

from .. import runtimes, servers
from ..client import KIB_BODY
from ..lab import APPS, Lab
from ..load import Load, figures, race, requests_per_second
from ..results import Row, Table

THROUGH, DIRECT = "lull in between", "straight to the app"
TARGET = 0.5
LOADS = {"Node": Load(8, 20_000, ("/",)), "Flask on gunicorn": Load(8, 2000, ("/",))}


def compare(lab: Lab, runtime: str) -> list[Row]:
    """The app has one core, and the client, nginx and lull share the other."""
    command = runtimes.commands(APPS, lab.settings.program("handler"))[runtime]
    pinned_app = shlex.join(["taskset", "--cpu-list", str(lab.client_core), *command])
    config = f"[Route /]\nApp=app\n[App app]\nExecStart={pinned_app}\nKeepPostConnections=yes\n"
    contenders = [
        servers.nginx_proxy(lab, servers.lull(lab, config), THROUGH),
        servers.nginx_proxy(lab, lab.activate(runtime, command, core=lab.client_core), DIRECT),
    ]
    loads = {"GET": LOADS[runtime], "POST of 1 KiB": replace(LOADS[runtime], upload=KIB_BODY)}
    return [Row(f"{runtime}, {work}", figures(race(lab, contenders, load), requests_per_second), [DIRECT],
                TARGET, better="more") for work, load in loads.items()]


def measure(lab: Lab) -> list[Table]:
    rows = [row for runtime in LOADS for row in compare(lab, runtime)]
    return [Table("1 KiB from an app, 8 connections", "requests a second", rows)]
