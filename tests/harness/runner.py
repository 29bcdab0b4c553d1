"""A `lull run` in the background."""
import contextlib
import json
import os
import re
import signal
import subprocess
import uuid

from . import process
from .build import LULL, SANITIZER_REPORT, environment, run_lull
from .client import Endpoint
from .wait import PATIENCE, wait_for


class Runner(Endpoint):
    """Runs `lull run` in `folder`, with a Unix listener and a control socket there, and these arguments."""

    def __init__(self, folder, *arguments, env=None, program=LULL):
        self.address = str(folder / "run.sock")
        self.control = folder / "run.control"
        self._log_path = folder / "run.log"
        self._marker = uuid.uuid4().hex
        command = [program, "run", "--listen", self.address, "--control", self.control, *arguments]
        with open(self._log_path, "wb") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment({"TEST_SERVICE": self._marker, **(env or {})}),
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        wait_for(lambda: "asleep until" in self.log or self.process.poll() is not None, "lull run to listen")
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_log(self, pattern, count=1):
        """Returns the matches of a regular expression in the log, once there are this many."""
        wait_for(lambda: len(re.findall(pattern, self.log)) >= count, f"{pattern!r} in the log")
        return re.findall(pattern, self.log)

    def descendants(self):
        """The pids of the server and its apps, even as orphans."""
        marked = process.with_variable(f"TEST_SERVICE={self._marker}")
        return [pid for pid in marked if pid != self.process.pid]

    def signal(self, number):
        self.process.send_signal(number)

    def status(self):
        return json.loads(run_lull("status", "--control", self.control, "--json").stdout)

    def reload(self, *flags):
        return run_lull("reload", "--control", self.control, *flags)

    def stop(self):
        """Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def close(self):
        """Fails if the stop does, a sanitizer has reported anything, or a process is left behind."""
        try:
            assert self.process.poll() is not None or self.stop() == 0
            wait_for(lambda: not self.descendants(), "the server and its apps to end")
        finally:
            self.process.kill()
            self.process.wait()
            for pid in self.descendants():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        assert not SANITIZER_REPORT.search(self.log), "a sanitizer has reported an error"
