"""Servers to drill."""
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PATIENCE
from harness.drills import SocketTarget


@pytest.fixture
def flawed(serve, cleanup):
    """flawed(FLAW) gives a SocketTarget for flawed_server.py, which starts on demand."""

    def kill(service):
        # It may be just starting, and unable to handle SIGTERM yet.
        service.on_demand = False
        service.signal(signal.SIGKILL)

    def flawed(flaw, status=200, **options):
        command = [sys.executable, "-IS", Path(__file__).with_name("flawed_server.py"), flaw, status]
        service = serve(command=command, on_demand=True, **options)
        cleanup.callback(kill, service)
        return SocketTarget(service)

    return flawed


@pytest.fixture
def port():
    """A loopback port that is kept from other tests, and that a server can still bind."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


@pytest.fixture
def start(folder, cleanup):
    """start(WORD...) runs a server in the folder until the test ends, and does not wait for it."""

    def stop(process):
        process.terminate()
        process.wait(PATIENCE)

    def start(*words):
        process = subprocess.Popen(list(map(str, words)), cwd=folder, stdin=subprocess.DEVNULL)
        cleanup.callback(stop, process)
        return process

    return start
