"""Cold start"""
import functools

from .. import servers
from ..client import KIB_BODY
from ..lab import Lab
from ..results import Row, Table
from ..stopwatch import first_byte

RELAY = "systemd-socket-proxyd"


def measure(lab: Lab) -> list[Table]:
    root = lab.write("site/1k.txt", KIB_BODY).parent
    address, behind = lab.new_address(), servers.upstream(lab)
    commands = {
        "files": servers.lull_command(lab, servers.files_route(root)),
        "proxy": servers.lull_command(lab, servers.proxy_route(behind.address)),
        RELAY: servers.socket_proxyd_command(behind),
        "lighttpd": servers.lighttpd_command(lab, root, address,
                                             'server.systemd-socket-activation = "enable"'),
        "bare epoll loop": [lab.settings.program("upstream")],
    }
    times = lab.interleave({name: functools.partial(first_byte, lab, address, "/1k.txt", command)
                            for name, command in commands.items()}, rounds=101)
    files, proxy = times.pop("files"), times.pop("proxy")
    return [Table("Connect to first byte from cold", "ms", [
        Row("A file", {"lull": files, **times}, [RELAY]),
        Row("An app that is running", {"lull": proxy, RELAY: times[RELAY]}, [RELAY]),
    ])]
