"""Waking an app"""
import functools
import shlex

from .. import runtimes, servers
from ..lab import APPS, Lab
from ..results import Row, Table
from ..stopwatch import first_byte

BY_HAND = "the app alone"


def compare(lab: Lab, runtime: str, command: list[str]) -> Row:
    under_lull = servers.lull_command(lab, f"[App app]\nExecStart={shlex.join(command)}\n[Route /]\nApp=app")
    start = functools.partial(first_byte, lab, lab.new_address(), "/")
    times = lab.interleave({"lull and the app": functools.partial(start, under_lull),
                            BY_HAND: functools.partial(start, command)}, rounds=21)
    return Row(runtime, times, [BY_HAND], 15, by="difference")


def measure(lab: Lab) -> list[Table]:
    commands = runtimes.commands(APPS, lab.settings.program("handler"))
    return [Table("Connect to first byte, nothing running", "ms",
                  [compare(lab, runtime, command) for runtime, command in commands.items()])]
