"""Against an earlier lull"""
from .. import pools, servers
from ..client import KIB_BODY
from ..errors import BenchError
from ..lab import Lab
from ..load import Load, cpu_per_request, figures, race
from ..results import Row, Table

EARLIER = "the earlier lull"
UNCHANGED = 1.05  # noise may add this much


def compare(lab: Lab, work: str, sections: str, load: Load) -> Row:
    config = servers.lull_config(lab, sections)
    binaries = {"lull": lab.settings.lull, EARLIER: lab.settings.earlier}
    contenders = [lab.activate(name, [binary, "serve", "-c", config])
                  for name, binary in binaries.items() if binary]
    runs = race(lab, contenders, load, rounds=21)
    for server in contenders:
        server.stop()
    return Row(work, figures(runs, cpu_per_request), [EARLIER], UNCHANGED)


def measure(lab: Lab) -> list[Table]:
    if not lab.settings.earlier:
        raise BenchError("name the other binary with --earlier")
    files = servers.files_route(lab.write("site/deep/down/1k.txt", KIB_BODY).parents[2])
    php = pools.lull_sections(pools.site(lab), None, True)
    return [Table("1 KiB, 16 connections", "µs of CPU a request", [
        compare(lab, "A file, two folders deep", files, Load(16, 50_000, ("/deep/down/1k.txt",))),
        compare(lab, "PHP, its workers included", php, pools.LOAD),
    ])]
