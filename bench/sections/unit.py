"""Cold start under systemd"""
import functools

from ..client import KIB_BODY
from ..host import Host, inside
from ..lab import Lab
from ..results import Row, Table

BARE = "bare unit"


def measure(lab: Lab) -> list[Table]:
    host = Host(lab)
    host.write("/srv/site/index.html", KIB_BODY.decode())
    host.write("/etc/lull/app.conf", "[Route /]\nRoot=/srv/site\n")
    host.write("/etc/systemd/system/bare.socket",
               "[Socket]\nListenStream=/run/bare/bare.sock\nTriggerLimitBurst=0\n")
    trivial = inside(lab.settings.program("upstream"))
    host.write("/etc/systemd/system/bare.service",
               f"[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart={trivial}\n")
    host.run("lull", "new", "trivial", "--proxy-group", "www-data", "--app-listen", "fds", "--", trivial)
    host.run("systemctl", "daemon-reload")
    host.run("systemctl", "start", "app.socket", "trivial.socket", "bare.socket")
    times = lab.interleave({name: functools.partial(host.wake, name) for name in ("app", "trivial", "bare")},
                           rounds=51)
    return [Table("Connect to first byte under systemd", "ms", [
        Row("A file, in the shipped unit", {"lull": times["app"], BARE: times["bare"]}, [BARE], 3.5),
        Row("A trivial app, in its generated unit", {"lull": times["trivial"], BARE: times["bare"]},
            [BARE], 3),
    ])]
