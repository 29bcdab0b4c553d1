"""Runs a command under the system call filter of the shipped unit: confine.py CALL,CALL,... COMMAND..."""
import errno
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

UNIT_PART = Path(__file__).resolve().parents[1] / "units/parts/system-calls.in"


def expand(name: str) -> set[str]:
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    return {call for member in re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE) for call in expand(member)}


@functools.cache
def prefix() -> list[str]:
    """What to put before a command."""
    allowed: set[str] = set()
    for negated, names in re.findall(r"^SystemCallFilter=(~?)(.*)", UNIT_PART.read_text(), re.MULTILINE):
        calls = {call for name in names.split() for call in expand(name)}
        allowed = allowed - calls if negated else allowed | calls
    # RestrictSUIDSGID= takes this one, whose flags a filter cannot see.
    return [sys.executable, "-I", __file__, ",".join(sorted(allowed - {"openat2"}))]


def main() -> None:
    import seccomp  # type: ignore[import]

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for call in sys.argv[1].split(","):
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) >= 0:
            rules.add_rule(seccomp.ALLOW, call)
    rules.load()
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
