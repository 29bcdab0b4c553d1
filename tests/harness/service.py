"""A stand-in for systemd: one socket unit and its service, supervised from a thread."""
import contextlib
import fcntl
import json
import os
import re
import select
import signal
import socket
import threading
import uuid
from signal import SIGTERM

from . import process
from .build import SANITIZER_REPORT, environment, run_lull
from .client import Connection, Endpoint, socket_address
from .wait import PATIENCE, wait_for

FIRST_PASSED_FD = 3
MAX_FDS_PER_MESSAGE = 253

# Only the new process knows the pid that these variables must name.
LAUNCHER = 'cd "$0" && exec env LISTEN_PID=$$ WATCHDOG_PID=$$ "$@"'


def listen_on(address):
    if isinstance(address, socket.socket):
        return address
    family, address = socket_address(address)
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    if family == socket.AF_UNIX and not address.startswith("\0"):
        os.chmod(address, 0o666)
    return listener


def address_of(listener):
    address = listener.getsockname()
    if isinstance(address, bytes):
        return "@" + address[1:].decode()
    return address[:2] if isinstance(address, tuple) else address


class Service(Endpoint):
    """Holds the listeners and runs `command` on them.

    listen     addresses or sockets; ("127.0.0.1", 0) picks a port. The default is one Unix socket.
    on_demand  start the command whenever a client waits and no process runs
    store      FileDescriptorStoreMax=, also announced in $FDSTORE
    env        further environment variables
    stderr     a descriptor to use instead of the file behind `log`
    """

    def __init__(self, folder, command, *, listen=None, on_demand=False, store=0, env=None, stderr=None):
        self.folder = folder
        self.command = command
        self.config = None  # the path, when the `serve` fixture wrote one
        self.control = folder / "control"
        self.env = dict(env or {})
        self.on_demand = on_demand
        self.store_size = store

        self.listeners = [listen_on(address) for address in listen or [folder / "http.sock"]]
        self.addresses = [address_of(listener) for listener in self.listeners]
        self.address = self.addresses[0]

        self.pid = None
        self.starts = 0
        self.exits = []  # the status of each process that has ended; negative for a signal
        self.notifications = []  # every line sent to $NOTIFY_SOCKET
        self.stored = []  # (name, descriptor)

        self._stderr = stderr
        self._log = open(folder / "stderr.log", "ab")
        self._marker = uuid.uuid4().hex
        self._connections = []
        self._problems = []
        self._ready_starts = 0
        self._killed = self._restarting = self._closed = False
        self._pidfd = None
        self._notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notify.bind(str(folder / "notify"))
        self._wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._lock = threading.RLock()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    # What systemctl does

    def start(self, wait=True):
        with self._lock:
            if not self.pid:
                self._spawn()
        if wait:
            self.wait_ready()
        return self

    def stop(self):
        """Returns the exit status."""
        with self._lock:
            starts = self.starts
            self.signal(signal.SIGTERM)
        return self.wait_exit(starts)

    def restart(self, wait=True):
        """Unlike stop() and start(), this keeps the descriptor store."""
        with self._lock:
            successor = self.starts + 1
            if self.pid:
                self._restarting = True
                self.signal(signal.SIGTERM)
            else:
                self._spawn()
        if wait:
            self.wait_ready(successor)
        return self

    def signal(self, number):
        with self._lock:
            if self.pid:
                self._killed |= number == signal.SIGKILL
                os.kill(self.pid, number)

    def begin_stop(self, number=SIGTERM):
        """Returns as soon as the server has announced its stop."""
        earlier = self.notifications.count("STOPPING=1")
        self.signal(number)
        self.wait_notification("STOPPING=1", earlier + 1)

    @contextlib.contextmanager
    def frozen(self):
        """Holds the process still, so that it finds all that happens in the block waiting at once."""
        self.signal(signal.SIGSTOP)
        wait_for(lambda: process.state(self.pid) == "T", "the server to freeze")
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def reload(self, *flags):
        """Runs `lull reload` and returns its CompletedProcess."""
        return run_lull("reload", "--control", self.control, *flags)

    def status(self):
        return json.loads(run_lull("status", "--control", self.control, "--json").stdout)

    # Watching

    @property
    def log(self):
        return (self.folder / "stderr.log").read_text(errors="replace")

    @property
    def milestones(self):
        """READY, RELOADING and STOPPING, in the order of their notifications."""
        return [line[:-2] for line in self.notifications if line in ("READY=1", "RELOADING=1", "STOPPING=1")]

    def processes(self):
        """The pids of the main process and all that descend from it, even as orphans."""
        return process.with_variable(f"TEST_SERVICE={self._marker}")

    def wait_ready(self, start=None):
        """Waits for READY=1 from the latest process, or from the one with this number, counted from 1."""
        start = start or max(self.starts, 1)
        wait_for(lambda: max(self._ready_starts, len(self.exits)) >= start, "READY=1")
        assert self._ready_starts >= start, f"exited with {self.exits[start - 1]} before READY=1:\n{self.log}"

    def wait_exit(self, start=None):
        """Returns the exit status of the latest process, or of the one with this number."""
        start = start or max(self.starts, 1)
        wait_for(lambda: len(self.exits) >= start, "the service to exit")
        return self.exits[start - 1]

    def wait_notification(self, line, count=1):
        wait_for(lambda: self.notifications.count(line) >= count, line)

    def wait_log(self, pattern):
        """Returns the match of a regular expression in the log."""
        return wait_for(lambda: re.search(pattern, self.log, re.MULTILINE), f"{pattern!r} in the log")

    def connect(self, address=None):
        """A Connection that is closed at the end of the test."""
        self._connections.append(Connection(address or self.address))
        return self._connections[-1]

    def close(self):
        """Stops the service, and fails if it ever crashed, upset a sanitizer or left processes behind."""
        self.on_demand = self._restarting = False
        for connection in self._connections:
            connection.close()
        try:
            if pid := self.pid:
                # In a process that is exiting, SIGCONT would cancel the stop that LeakSanitizer waits for.
                if process.state(pid) == "T":
                    self.signal(signal.SIGCONT)
                status = self.stop()
                assert status == 0 or self._killed, f"the final stop ended with status {status}"
        finally:
            self._release()
        assert not self._problems, "; ".join(self._problems)
        assert not SANITIZER_REPORT.search(self.log), "a sanitizer has reported an error"

    def _release(self):
        self.signal(signal.SIGKILL)
        self._closed = True
        os.eventfd_write(self._wakeup, 1)
        self._thread.join(PATIENCE)
        self._forget_stored()
        os.close(self._wakeup)
        for resource in [*self.listeners, self._notify, self._log]:
            resource.close()

    # The supervisor

    def _supervise(self):
        while self.pid or not self._closed:
            poller = select.poll()
            with self._lock:
                awaited = [self._pidfd] if self.pid else self.listeners if self.on_demand else []
            for source in [self._wakeup, self._notify, *awaited]:
                poller.register(source, select.POLLIN)
            ready = {fd for fd, _ in poller.poll()}

            with self._lock:
                if self._wakeup in ready:
                    os.eventfd_read(self._wakeup)
                self._receive_notifications()
                if self._pidfd in ready:
                    self._reap()
                elif self.on_demand and not self.pid and ready & {each.fileno() for each in self.listeners}:
                    self._spawn()

    def _spawn(self):
        passed = [("app.socket", listener.fileno()) for listener in self.listeners] + self.stored
        variables = {
            "LISTEN_FDS": len(passed),
            "LISTEN_FDNAMES": ":".join(name for name, _ in passed),
            "NOTIFY_SOCKET": self._notify.getsockname(),
            "RUNTIME_DIRECTORY": self.folder,
            "TEST_SERVICE": self._marker,
            **({"FDSTORE": self.store_size} if self.store_size else {}),
            **self.env,
        }
        arguments = ["sh", "-c", LAUNCHER, self.folder, *(f"{n}={v}" for n, v in variables.items())]

        # Copies above the target range, so that no dup2() overwrites the source of a later one.
        output = self._log.fileno() if self._stderr is None else self._stderr
        sources = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, FIRST_PASSED_FD + len(passed))
                   for fd in [output, output, *(fd for _, fd in passed)]]
        actions = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(sources, start=1)]
        pid = os.posix_spawn("/bin/sh", [str(word) for word in [*arguments, *self.command]], environment(),
                             file_actions=actions, setsid=True, setsigdef=[signal.SIGINT, signal.SIGPIPE])
        for fd in sources:
            os.close(fd)

        self._pidfd = os.pidfd_open(pid)
        self._killed = self._restarting = False
        self.starts += 1
        self.pid = pid
        os.eventfd_write(self._wakeup, 1)

    def _reap(self):
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        os.close(self._pidfd)
        if status < 0 and not self._killed:
            self._problems.append(f"process {self.pid} died of {signal.Signals(-status).name}")
        self._kill_leftovers(expected=status < 0)
        self.pid = self._pidfd = None
        self.exits.append(status)
        if self._restarting:
            self._spawn()
        else:
            self._forget_stored()

    def _kill_leftovers(self, expected):
        if not expected:
            # A process that has just been sent SIGKILL may need a moment to go.
            with contextlib.suppress(AssertionError):
                wait_for(lambda: not self.processes(), timeout=2)
                return
        for pid in self.processes():
            if not expected:
                self._problems.append(f"process {pid} was left behind: {process.command_line(pid)}")
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _receive_notifications(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                message, fds, _, _ = socket.recv_fds(self._notify, 4096, MAX_FDS_PER_MESSAGE)
                self._obey(message.decode(errors="replace").splitlines(), fds)

    def _obey(self, lines, fds):
        name = next((line.removeprefix("FDNAME=") for line in lines if line.startswith("FDNAME=")), "stored")
        if "FDSTOREREMOVE=1" in lines:
            self._forget_stored(name)
        for fd in fds:
            os.set_inheritable(fd, False)
            if "FDSTORE=1" in lines and len(self.stored) < self.store_size:
                self.stored.append((name, fd))
            else:
                os.close(fd)
        self.notifications += lines
        if "READY=1" in lines:
            self._ready_starts = self.starts

    def _forget_stored(self, name=None):
        for entry in [entry for entry in self.stored if name in (None, entry[0])]:
            self.stored.remove(entry)
            os.close(entry[1])
