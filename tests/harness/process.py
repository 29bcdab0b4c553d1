"""What /proc says about a process."""
import os
import re
import time
from pathlib import Path

from .wait import wait_for


def _stat(pid):
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def state(pid):
    """The letter that ps shows, or None if there is no such process."""
    try:
        return _stat(pid)[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_alive(pid):
    return state(pid) not in (None, "Z", "X")


def cpu_seconds(pid):
    user, system = _stat(pid)[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_resting(pid):
    """Waits until the process sleeps and uses no processor time, which one in a busy loop never does."""
    def rests():
        before = cpu_seconds(pid)
        time.sleep(0.1)
        return state(pid) == "S" and cpu_seconds(pid) == before

    wait_for(rests, f"process {pid} to rest")


def descriptor_count(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").strip()
    except OSError:
        return ""


def with_variable(assignment):
    """The processes that have NAME=VALUE in their environment."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/environ", "rb") as variables:
                if assignment.encode() in variables.read():
                    found.append(int(pid))
        except OSError:
            continue
    return found


def wakeups(pid):
    """How often the process has gone to sleep."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"\bvoluntary_ctxt_switches:\s*(\d+)", status)[1])
