"""Twenty apps on one host"""
import functools
import os

from .. import procfs, runtimes
from ..host import Host, inside
from ..lab import APPS, Lab
from ..results import Row, Table

COPIES = 4
ROUNDS = 3
PHP = "PHP on php-cgi"
TWO_AWAKE = ("Node", "Flask on gunicorn")


def install(lab: Lab, host: Host) -> dict[str, list[str]]:
    """Returns the names of each runtime's services."""
    commands = runtimes.commands(inside(APPS), inside(lab.settings.program("handler")))
    apps = {runtime: ["--app-listen", "fds", "--", *command] for runtime, command in commands.items()}
    apps[PHP] = ["--php", str(inside(APPS))]
    services = {runtime: [f"{runtime.split()[0].lower()}{copy}" for copy in range(COPIES)]
                for runtime in apps}
    for runtime, names in services.items():
        for name in names:
            host.run("lull", "new", name, "--proxy-group", "www-data", "--idle", "1h", *apps[runtime])
    host.run("systemctl", "daemon-reload")
    host.run("systemctl", "start", *(f"{name}.socket" for names in services.values() for name in names))
    return services


def processes(host: Host, names: list[str]) -> list[int]:
    units = {f"{name}.service" for name in names}
    return [pid for pid in procfs.family(host.container.init) if procfs.unit(pid) in units]


def memory(host: Host, everyone: list[str], awake: list[str]) -> tuple[float, float]:
    """Of all processes of the services, and of the apps alone."""
    host.stop(*everyone)
    for name in awake:
        host.ask(name)
    pids = processes(host, everyone)
    apps = [pid for pid in pids if os.path.basename(os.readlink(f"/proc/{pid}/exe")) != "lull"]
    return procfs.proportional_memory(pids), procfs.proportional_memory(apps)


def measure(lab: Lab) -> list[Table]:
    host = Host(lab)
    services = install(lab, host)
    everyone = [name for names in services.values() for name in names]
    states = {"all awake": everyone, "two awake": [services[runtime][0] for runtime in TWO_AWAKE],
              "all asleep": []}
    sizes = lab.interleave({state: functools.partial(memory, host, everyone, awake)
                            for state, awake in states.items()}, ROUNDS)
    totals = {"always on, without lull": [apps for _, apps in sizes["all awake"]],
              **{f"lull, {state}": [total for total, _ in rounds] for state, rounds in sizes.items()}}
    host.stop(*everyone)
    wakes = lab.interleave({runtime: functools.partial(host.wake, names[0])
                            for runtime, names in services.items()})
    return [Table("Memory of all services", "MiB", [Row(f"{len(everyone)} apps", totals)]),
            Table("Wake under systemd", "ms",
                  [Row(runtime, {"connect to first byte": times}) for runtime, times in wakes.items()])]
