"""Waking an app"""
import functools
import shlex

from .. import pools, runtimes, servers
from ..lab import APPS, Lab, locate
from ..results import Row, Table
from ..stopwatch import first_byte

BY_HAND = "the app alone"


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


def measure(lab: Lab) -> list[Table]:
    commands = runtimes.commands(APPS, lab.settings.program("handler"))
    return [Table("Connect to first byte, nothing running", "ms",
                  [compare(lab, runtime, command) for runtime, command in commands.items()]),
            Table("The same for a site made for Apache, against a plain one", "ms",
                  [compare_php_servers(lab)])]
