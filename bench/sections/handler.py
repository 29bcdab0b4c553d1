"""C handler"""
from .. import servers
from ..client import KIB_BODY
from ..lab import Lab
from ..load import Load, cpu_per_request, figures, race
from ..results import Row, Table


def measure(lab: Lab) -> list[Table]:
    contenders = [
        lab.activate("lull", [lab.settings.program("handler"), "-c", servers.lull_config(lab, "")]),
        servers.nginx(lab, f"return 200 {KIB_BODY.decode()};"),
        lab.activate("bare epoll loop", [lab.settings.program("upstream")]),
    ]
    rows = [Row(f"{connections} connections",
                figures(race(lab, contenders, Load(connections, 50_000)), cpu_per_request), ["nginx"])
            for connections in (16, 256)]
    return [Table("1 KiB from a C handler", "µs of CPU a request", rows)]
