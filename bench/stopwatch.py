"""Times one request from connect() to the first byte, with the program `first-byte`."""
import subprocess
from pathlib import Path

from . import client
from .client import KIB_BODY, PATIENCE, Address
from .errors import BenchError
from .lab import Command, Lab, pinned


def checked_milliseconds(output: bytes, target: str) -> float:
    nanoseconds, _, response = output.partition(b"\n")
    client.check_recorded(response, target, KIB_BODY)
    return int(nanoseconds) / 1e6


def first_byte(lab: Lab, address: Address, target: str, command: Command) -> float:
    """In milliseconds. The command is started on a new listener at `address` once the request waits."""
    timer = lab.settings.program("first-byte")
    words = pinned(lab.server_core, [*lab.confined(command), timer, str(address), target, *command])
    result = subprocess.run(words, env=lab.environment(), capture_output=True, timeout=2 * PATIENCE)
    Path(str(address)).unlink(missing_ok=True)
    if result.returncode != 0:
        raise BenchError(f"no answer at {address}:\n{result.stderr.decode(errors='replace')}")
    return checked_milliseconds(result.stdout, target)
