"""POST traffic that never retries and remembers what became of every request."""
import itertools
import threading

from .client import Connection
from .wait import wait_for


class Traffic:
    """Sends POSTs, each with a new id as its body, from several clients for the length of a `with` block.

    answered  the ids that got the expected status
    failed    (id, what happened) for all others
    """

    def __init__(self, address, target="/", *, clients=4, status=200, pause=0.002, keep_alive=True, first=0):
        self.answered = []
        self.failed = []
        self._address, self._target, self._status = address, target, status
        self._pause, self._keep_alive = pause, keep_alive
        self._ids = map(str, itertools.count(first))
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._run, daemon=True) for _ in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def wait_progress(self, requests=4):
        """Waits until this many further requests have ended, well or badly."""
        goal = len(self.answered) + len(self.failed) + requests
        wait_for(lambda: len(self.answered) + len(self.failed) >= goal, "more traffic")

    def _run(self):
        while not self._done.is_set():
            identifier = next(self._ids)
            try:
                with Connection(self._address) as connection:
                    while self._post(connection, identifier) and not self._done.wait(self._pause):
                        identifier = next(self._ids)
            except OSError as error:
                self.failed.append((identifier, repr(error)))
            self._done.wait(self._pause)

    def _post(self, connection, identifier):
        """Returns whether the connection is to be used again."""
        response = connection.post(self._target, identifier)
        if response.status == self._status:
            self.answered.append(identifier)
        else:
            self.failed.append((identifier, f"status {response.status}"))
        return self._keep_alive and not response.closes
