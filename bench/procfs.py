"""Processor time and memory of processes, as the kernel counts them."""
import contextlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from .errors import BenchError

MIB = 1024 * 1024
CPUCLOCK_SCHED = 2


def family(ancestor: int) -> list[int]:
    """The process and all that descend from it."""
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(pid))
    found = [ancestor]
    for member in found:
        found += children.get(member, [])
    return found


def unit(pid: int) -> str:
    """The name of its cgroup in the unified hierarchy, or nothing if it has ended."""
    try:
        return re.findall(r"^0::.*/(.*)", Path(f"/proc/{pid}/cgroup").read_text(), re.MULTILINE)[0] or ""
    except (FileNotFoundError, ProcessLookupError):
        return ""


def cpu_seconds(pids: Iterable[int]) -> float:
    """The scheduler's own count, to the nanosecond, for all threads including those that have ended."""
    # This is the clock that clock_getcpuclockid(3) returns, which Python does not offer.
    return sum(time.clock_gettime_ns(~pid << 3 | CPUCLOCK_SCHED) for pid in pids) / 1e9


def mebibytes(pid: int, file: str, field: str) -> float:
    match = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    if not match:
        raise BenchError(f"/proc/{pid}/{file} has no {field}: the process has ended, or the kernel is old")
    return int(match[1]) * 1024 / MIB


def available_memory() -> float:
    """MiB, of the host."""
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) * 1024 / MIB


def private_memory(pids: Iterable[int]) -> float:
    """MiB that no file backs, so that the kernel cannot drop them. Pages shared by a fork count once."""
    return sum(mebibytes(pid, "smaps_rollup", field) for pid in pids for field in ("Pss_Anon", "Pss_Shmem"))


def proportional_memory(pids: Iterable[int]) -> float:
    """MiB of all resident pages, each divided among the processes that share it (PSS)."""
    return sum(mebibytes(pid, "smaps_rollup", "Pss") for pid in pids)


class Peak:
    """Tells by how many MiB a process's resident memory has exceeded its size at this object's creation."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        self.before = mebibytes(pid, "status", "VmRSS")

    def growth(self) -> float:
        return max(0, mebibytes(self.pid, "status", "VmHWM") - self.before)
