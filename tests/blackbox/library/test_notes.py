"""The example in examples/notes."""
import contextlib
import itertools
import json
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import encode_request, request, wait_for
from harness.library import program

THREADED = True


class Events:
    """A subscription. Iterating gives (kind, data) until the server ends the stream."""

    def __init__(self, service, last_id=None):
        self.last_id = last_id
        self.connection = service.connect().send(encode_request("GET", "/events", {"Last-Event-ID": last_id}))
        assert self.connection.read_head().headers["Content-Type"] == "text/event-stream"
        self.unread = b""

    def __iter__(self):
        return self

    def __next__(self):
        while True:
            while b"\n\n" not in self.unread:
                if not (chunk := self.connection.read_chunk()):
                    self.connection.close()
                    raise StopIteration
                self.unread += chunk
            event, self.unread = self.unread.split(b"\n\n", 1)
            fields = dict(line.partition(": ")[::2] for line in event.decode().split("\n"))
            self.last_id = fields.get("id", self.last_id)
            if "event" in fields:
                return fields["event"], json.loads(fields["data"])


def create(service, text):
    response = service.post("/notes", json.dumps({"text": text}))
    assert response.status == 201
    return response.json()


def all_notes(service):
    notes = []
    while page := service.get(f"/notes?after={notes[-1]['id'] if notes else 0}").json():
        notes += page
    return notes


class Writers:
    """Four clients that create notes while `running` is set, and never retry."""

    def __init__(self, service):
        self.acknowledged, self.failed = {}, []
        self.running = threading.Event()
        self._address, self._numbers, self._done = service.address, itertools.count(), False

    @contextlib.contextmanager
    def started(self):
        self.running.set()
        with ThreadPoolExecutor(4) as pool:
            clients = [pool.submit(self._write) for _ in range(4)]
            try:
                yield self
            finally:
                self._done = True
                self.running.set()
        for client in clients:
            client.result()

    def wait_progress(self):
        goal = len(self.acknowledged) + 20
        wait_for(lambda: len(self.acknowledged) >= goal, "more notes")

    def _write(self):
        while self.running.wait() and not self._done:
            text = f"note {next(self._numbers)}"
            try:
                response = request(self._address, "POST", "/notes", body=json.dumps({"text": text}))
            except OSError as error:
                self.failed.append(error)
                continue
            assert response.status == 201
            self.acknowledged[text] = response.json()["id"]


def test_notes_are_created_read_changed_and_deleted(launch):
    notes = launch("notes")
    events = Events(notes)
    text = 'a "quote"\'); \n\ndata: é\0 🙂'
    note = {"id": 1, "text": text}
    assert create(notes, text) == notes.get("/notes/1").json() == note
    assert notes.get("/notes").json() == [note]
    changed = {"id": 1, "text": "new", "done": True}
    assert notes.request("PUT", "/notes/1", body=json.dumps(changed | {"id": 9}, indent=2)).json() == changed
    assert notes.request("DELETE", "/notes/1").json() == changed
    assert notes.get("/notes/1").status == notes.request("DELETE", "/notes/1").status == 404
    assert next(events) == ("created", note)
    assert next(events) == ("updated", changed)
    assert next(events) == ("deleted", {"id": 1})


def test_bad_input_is_refused_with_its_reason(launch):
    notes = launch("notes")
    for body in [b"", b"{", b"[]", b'{"text": 5}', b'{"text": "\xff"}', b'{"text": "\xed\xa0\x80"}',
                 b'{"text": "a"}\0', b'{"text": "a\nb"}']:
        response = notes.post("/notes", body)
        assert response.status == 400 and "a note is" in response.json()["error"], body
    assert notes.post("/notes", json.dumps({"text": "x" * 65536})).status == 413
    assert notes.get("/notes/1x").status == notes.get("/events", {"Last-Event-ID": "x"}).status == 400
    assert notes.get("/notes").json() == []


def test_a_database_that_cannot_be_opened_fails_the_start(launch, folder):
    notes = launch("notes", env={"STATE_DIRECTORY": folder / "missing"}, start=False)
    assert notes.start(wait=False).wait_exit() == 1
    assert "unable to open database file" in notes.log


def test_a_slow_subscriber_delays_nobody_and_misses_nothing(launch):
    notes = launch("notes")
    events = Events(notes)
    created = [create(notes, f"{number:60000}") for number in range(30)]
    assert [data for _, data in itertools.islice(events, 30)] == created


def test_a_subscriber_that_is_too_far_behind_is_told(launch):
    notes = launch("notes")
    with contextlib.closing(sqlite3.connect(notes.folder / "notes.db")) as database, database:
        database.executemany("INSERT INTO notes (note) VALUES (?)", [('{"text": ""}',)] * 10_001)
    assert [kind for kind, _ in itertools.islice(Events(notes, 0), 3)] == ["reset", "created", "created"]
    assert next(Events(notes, 1)) == ("created", {"id": 2, "text": ""})


def test_a_subscriber_resumes_across_restarts(launch):
    notes = launch("notes", "[Server]\nDrainTimeoutSec=1h")
    seen, last_id = [], 0
    with Writers(notes).started() as writers:
        for _ in range(3):
            events = Events(notes, last_id)
            writers.wait_progress()
            notes.restart(wait=False)
            seen += events
            last_id = events.last_id
    seen += itertools.islice(Events(notes, last_id), len(writers.acknowledged) - len(seen))
    assert [data for _, data in seen] == all_notes(notes)


def test_every_write_is_kept_once_across_idle_exits_and_restarts(launch):
    notes = launch("notes", "[Server]\nIdleTimeoutSec=100ms", on_demand=True)
    with Writers(notes).started() as writers:
        for _ in range(4):
            writers.wait_progress()
            notes.restart()
            writers.wait_progress()
            writers.running.clear()
            notes.wait_exit()
            writers.running.set()
    assert not writers.failed and len(notes.exits) >= 8 and set(notes.exits) == {0}
    kept = [(note["text"], note["id"]) for note in all_notes(notes)]
    assert sorted(kept) == sorted(writers.acknowledged.items())


def test_every_acknowledged_write_survives_sigkill(launch):
    notes = launch("notes", on_demand=True)
    with Writers(notes).started() as writers:
        for start in range(1, 5):
            writers.wait_progress()
            notes.signal(signal.SIGKILL)
            notes.wait_exit(start)
        writers.wait_progress()
    assert writers.acknowledged.items() <= {note["text"]: note["id"] for note in all_notes(notes)}.items()


def test_as_an_app_old_and_new_code_share_the_database(serve, folder):
    service = serve(f"""
        [App notes]
        ExecStart={program('notes')}
        WorkingDirectory={folder}
        [Route /]
        App=notes
    """)
    events = Events(service, 0)
    with Writers(service).started() as writers:
        for _ in range(4):
            writers.wait_progress()
            assert service.reload().returncode == 0
        writers.wait_progress()
    notes = all_notes(service)
    assert not writers.failed and len(notes) == len(writers.acknowledged)
    assert [data for _, data in itertools.islice(events, len(notes))] == notes
