"""Against an earlier lull"""
import functools

from .. import pools, servers
from ..client import KIB_BODY
from ..errors import BenchError
from ..lab import Command, Lab
from ..load import Load, cpu_per_request, figures, race
from ..results import Row, Table
from ..stopwatch import first_byte
from .proxy import REPLIES

EARLIER = "the earlier lull"
UNCHANGED = 1.05  # noise may add this much


def commands(lab: Lab, sections: str) -> dict[str, Command]:
    config = servers.lull_config(lab, sections)
    binaries = {"lull": lab.settings.lull, EARLIER: lab.settings.earlier}
    return {name: [binary, "serve", "-c", config] for name, binary in binaries.items() if binary}


def compare_cold(lab: Lab, work: str, sections: str, target: str) -> Row:
    address = lab.new_address()
    trials = {name: functools.partial(first_byte, lab, address, target, command)
              for name, command in commands(lab, sections).items()}
    return Row(work, lab.interleave(trials, rounds=101), [EARLIER], UNCHANGED)


def compare(lab: Lab, work: str, sections: str, load: Load) -> Row:
    contenders = [lab.activate(name, command) for name, command in commands(lab, sections).items()]
    runs = race(lab, contenders, load, rounds=21)
    for server in contenders:
        server.stop()
    return Row(work, figures(runs, cpu_per_request), [EARLIER], UNCHANGED)


def measure(lab: Lab) -> list[Table]:
    if not lab.settings.earlier:
        raise BenchError("name the other binary with --earlier")
    files = servers.files_route(lab.write("site/deep/down/1k.txt", KIB_BODY).parents[2])
    php = pools.lull_sections(pools.site(lab), None, True)
    proxy = servers.proxy_route(servers.upstream(lab).address)
    return [Table("Connect to first byte from cold", "ms", [
        compare_cold(lab, "A file", files, "/deep/down/1k.txt"),
        compare_cold(lab, "An app that is running", proxy, "/1k.txt"),
    ]), Table("Under load", "µs of CPU a request", [
        *(compare(lab, f"A 1 KiB file, two folders deep, {count} connections", files,
                  Load(count, 50_000, ("/deep/down/1k.txt",))) for count in (16, 256)),
        *(compare(lab, f"A proxied reply: {reply}", proxy, load) for reply, load, _ in REPLIES),
        compare(lab, "PHP, its workers included", php, pools.LOAD),
    ])]
