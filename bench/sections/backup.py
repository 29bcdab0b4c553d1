"""Backing up"""
import re
import time

from ..errors import BenchError
from ..host import Host, inside
from ..lab import Lab
from ..results import Row, Table

STATE = "/var/lib/lull/shop"
FILES_PER_FOLDER = 200
PATIENCE = 3600

FILL = """
import os, sys
count, size, per_folder = map(int, sys.argv[1:])
noise = os.urandom(size + count)
for number in range(count):
    os.makedirs(f"{number // per_folder}", exist_ok=True)
    with open(f"{number // per_folder}/{number}", "wb") as file:
        file.write(noise[number:number + size])
"""
CHANGE = "while :; do for n in 0 1 2 3 4; do date +%N >>0/$n; done; sleep 0.05; done"


def measure(lab: Lab) -> list[Table]:
    count = 20_000 if lab.settings.quick else 200_000
    size = (5 << 30) // 200_000
    host = Host(lab)

    def timed(*words: str) -> float:
        """Each starts with nothing left to write back, and with the data in the page cache."""
        host.container.run("sh", "-ec", f"rm -f /root/*.tar; sync -f /root; tar -cf - {STATE}/[1-9]* | wc -c",
                           timeout=PATIENCE)
        started = time.monotonic()
        host.container.run(*words, timeout=PATIENCE)
        return time.monotonic() - started

    def back_up() -> tuple[float, float]:
        host.ask("shop")
        took = timed("lull", "backup", "--output", "/root/lull.tar")
        host.run("journalctl", "--sync")
        pauses = re.findall(r"pause for a backup has ended after (.*)", host.run("journalctl", "--unit=shop"))
        if not pauses:
            raise BenchError("the service was not paused")
        return took, int(host.run("systemd-analyze", "timespan", pauses[-1]).split()[3]) / 1e6

    def plain_tar() -> tuple[float, float]:
        # Status 1 says that a file has changed while it was read.
        return timed("sh", "-c", f"tar -cf /root/plain.tar {STATE}; [ $? -le 1 ]"), 0

    host.run("lull", "new", "shop", "--now", "--idle", "1d", "--app-listen", "fds", "--",
             inside(lab.settings.program("upstream")))
    host.container.run("python3", "-c", FILL, count, size, FILES_PER_FOLDER, cwd=STATE, timeout=PATIENCE)
    host.write("/etc/lull/shop.conf.d/worker.conf",
               f"[App shop]\nWorkingDirectory={STATE}\nExecWorker=sh -c '{CHANGE.replace('$', '$$')}'\n")
    host.run("chown", "-R", "lull-shop:", STATE)
    host.run("lull", "reload", "shop")

    results = lab.interleave({"lull": back_up, "tar": plain_tar}, rounds=3)
    tar = [took for took, _ in results["tar"]]
    return [Table(f"{count * size / 2 ** 30:.1f} GiB in {count:,} files, of which five keep changing", "s", [
        Row("The pause", {"lull": [pause for _, pause in results["lull"]], "tar": tar}, ["tar"], 0.1),
        Row("The whole backup", {"lull": [took for took, _ in results["lull"]], "tar": tar}, ["tar"], 3),
    ])]
