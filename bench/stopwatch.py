"""Times one request from connect() to the first byte, with the program `first-byte`."""
import subprocess
from pathlib import Path

from . import client
from .client import KIB_BODY, PATIENCE, Address
from .errors import BenchError
from .lab import Command, Lab, pinned

TARGET = "/1k.txt"


def first_byte(lab: Lab, address: Address, command: Command = (), target: str = TARGET) -> float:
    """In milliseconds. A `command` is started on a new listener at `address` once the request waits there."""
    core = lab.server_core if command else lab.client_core
    words = pinned(core, [lab.settings.program("first-byte"), str(address), target, *command])
    result = subprocess.run(words, env=lab.environment(), capture_output=True, timeout=2 * PATIENCE)
    if command:
        Path(str(address)).unlink(missing_ok=True)
    if result.returncode != 0:
        raise BenchError(f"no answer at {address}:\n{result.stderr.decode(errors='replace')}")
    nanoseconds, _, response = result.stdout.partition(b"\n")
    client.check_recorded(response, target, KIB_BODY)
    return int(nanoseconds) / 1e6
