"""Workers, deferred requests and streams with back-pressure."""
import errno
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Connection, encode_request, process, wait_for
from harness.library import blocks, notes_of

THREADED = True


def ask(probe, target):
    return probe.connect().send(encode_request("GET", target))


def park(probe, path, number, options=""):
    """Returns a connection whose request waits at the probe's gate."""
    connection = ask(probe, f"{path}?wait&id={number}{options}")
    probe.wait_log(f"note: waiting {number}$")
    return connection


def workers(probe):
    return sum(name.read_text() == "lull-worker\n" for name in Path(f"/proc/{probe.pid}/task").glob("*/comm"))


def events(probe):
    wait_for(lambda: any(line.startswith("FREE") for line in notes_of(probe)), "LULL_EVENT_FREE")
    return [line.split()[0] for line in notes_of(probe) if re.match("[A-Z]+ ", line)]


def test_workers_start_on_first_use_and_leave_the_loop_free(launch):
    probe = launch("probe", env={"WORKERS": 3})
    assert probe.get("/loop/answer").status == 200
    assert workers(probe) == 0

    parked = [park(probe, "/worker/answer", number) for number in range(3)]
    queued = ask(probe, "/worker/answer?id=3")
    assert probe.get("/loop/answer").status == 200
    assert workers(probe) == 3 and queued.is_quiet()
    for _ in parked:
        probe.get("/loop/open")
    assert [each.read_response().text for each in [*parked, queued]] == ["0 ", "1 ", "2 ", "3 "]


def test_a_full_queue_gives_503(launch):
    probe = launch("probe", env={"WORKERS": 1, "QUEUE": 1})
    busy = park(probe, "/worker/answer", 1)
    rivals = [ask(probe, "/worker/answer") for _ in range(2)]
    refused = wait_for(lambda: next((each for each in rivals if not each.is_quiet()), None), "a refusal")
    response = refused.read_response()
    assert (response.status, response.headers["Retry-After"]) == (503, "1")
    probe.wait_log("LULL_LIMIT_QUEUE")

    rivals.remove(refused)
    probe.get("/loop/open")
    assert busy.read_response().status == rivals[0].read_response().status == 200


def test_a_late_handler_gives_500_and_what_waits_behind_it_503(launch):
    probe = launch("probe", env={"WORKERS": 1, "RESPONSE_MSEC": 500})
    with park(probe, "/worker/answer", 1) as connection:
        assert connection.read_response().status == 500
    assert probe.get("/worker/answer?id=2").status == 503
    probe.get("/loop/open")
    probe.wait_log("answered 1 ECONNRESET")
    assert probe.stop() == 0
    assert "answered 2" not in probe.log and probe.log.count("LULL_LIMIT_RESPONSE_MSEC") == 2


def test_a_queued_request_is_dropped_when_its_client_leaves(launch):
    probe = launch("probe", env={"WORKERS": 1})
    busy = park(probe, "/worker/answer", 1)
    with ask(probe, "/worker/answer?id=2"):
        wait_for(lambda: probe.status()["connections"] == 2, "the second client")
    wait_for(lambda: probe.status()["connections"] == 1, "the second client to be missed")
    probe.get("/loop/open")
    assert busy.read_response().status == probe.get("/worker/answer?id=3").status == 200
    assert "answered 2" not in probe.log


def test_the_program_waits_for_its_own_children(launch):
    assert launch("probe").get("/worker/child").text == "7"


def test_another_thread_finishes_a_deferred_request(launch, side):
    probe = launch("probe")
    connection = park(probe, f"{side}/hand-off", 5, "&events")
    assert probe.get("/loop/answer").status == 200 and connection.is_quiet()
    probe.get("/loop/open")
    assert connection.read_response().text == "5 "
    assert events(probe) == ["FREE"]


def test_a_source_on_the_loop_finishes_a_deferred_request(launch):
    assert launch("probe").post("/loop/timer?usec=20000&id=6", "kept").text == "6 kept"


def test_the_callback_hears_that_the_client_left(launch, side):
    probe = launch("probe")
    park(probe, f"{side}/hand-off", 7, "&events").close()
    probe.wait_log("GONE 7")
    probe.get("/loop/open")
    assert events(probe) == ["GONE", "FREE"]
    assert "answered 7 ECONNRESET" in notes_of(probe) and "failed" not in probe.log


@pytest.mark.parametrize("code, words", [(0, "gave no answer"), (errno.EIO, "failed: Input/output error")])
def test_finishing_without_an_answer_is_a_logged_500(launch, code, words):
    probe = launch("probe")
    assert probe.get(f"/loop/hand-off?silent&errno={code}").status == 500
    probe.wait_log(words)


def test_finishing_twice_is_an_error_code(launch, side):
    probe = launch("probe")
    assert probe.get(f"{side}/finish-twice").text == "OK"
    assert events(probe) == ["FREE"]
    assert "finished again EALREADY" in notes_of(probe)


@pytest.mark.parametrize("code", [0, errno.EIO])
def test_a_forgotten_request_hangs_neither_its_client_nor_the_server(launch, code):
    probe = launch("probe", "[Server]\nIdleTimeoutSec=50ms", env={"RESPONSE_MSEC": 100}, on_demand=True)
    assert probe.get(f"/loop/forget?errno={code}").status == 500
    assert probe.wait_exit(1) == 0
    assert events(probe) == ["GONE", "FREE"]
    assert "deferred again EALREADY" in notes_of(probe) and "lull_request_finish()" in probe.log


def test_a_deferred_stream_waits_for_a_slow_reader(launch, side):
    probe = launch("probe")
    connection = ask(probe, f"{side}/stream?count=8000")
    probe.wait_log("full at")
    for _ in range(20):
        assert probe.get("/loop/answer").status == 200
    assert max(map(int, re.findall(r"full at (\d+)", probe.log))) < 2000 and "FREE" not in probe.log
    assert connection.read_response().body == blocks(8000)
    assert set(events(probe)) == {"WRITABLE", "FREE"}


def test_a_blocking_stream_waits_for_a_slow_reader(launch):
    probe = launch("probe")
    connection = ask(probe, "/worker/blocks?count=8000")
    head = connection.read_head()
    assert probe.get("/worker/answer").status == 200 and "wrote" not in probe.log
    assert connection.read_body(head) == blocks(8000)


def test_only_the_blocking_handler_itself_waits_for_room(launch):
    probe = launch("probe")
    connection = park(probe, "/worker/lend", 0)
    assert probe.get("/loop/fill-lent?count=100").text == "EAGAIN"
    probe.get("/loop/open")
    assert connection.read_response().body == blocks(64)


@pytest.mark.parametrize("leaves", [True, False], ids=["leaves", "stalls"])
def test_a_worker_is_freed_from_a_reader_that(launch, leaves):
    probe = launch("probe", f"[Server]\nTransferTimeoutSec={'1h' if leaves else '300ms'}")
    connection = ask(probe, "/worker/blocks?count=1000000")
    connection.read_head()
    if leaves:
        connection.close()
    assert int(probe.wait_log(r"wrote (\d+) ECONNRESET")[1]) < 2000


def test_a_quiet_stream_outlasts_every_timeout_until_its_client_leaves(launch):
    config = "[Server]\nIdleTimeoutSec=100ms\nTransferTimeoutSec=100ms\nKeepAliveTimeoutSec=100ms"
    probe = launch("probe", config, env={"RESPONSE_MSEC": 100}, on_demand=True)
    with ask(probe, "/loop/stream?endless") as connection:
        assert connection.read_head().status == 200
        assert connection.is_quiet(0.5)
    assert probe.wait_exit(1) == 0
    assert events(probe) == ["GONE", "FREE"]


def test_head_ends_an_endless_stream(launch, side):
    probe = launch("probe")
    connection = probe.connect()
    assert connection.request("HEAD", f"{side}/stream?endless&count=1").status == 200
    assert events(probe)[-1] == "FREE"

    # A byte of the stream would stand before the next response.
    assert connection.get("/loop/answer").status == 200


def test_a_stop_tells_streams_to_end(launch, side):
    probe = launch("probe", "[Server]\nDrainTimeoutSec=1h")
    with ask(probe, f"{side}/stream?endless&count=2") as connection:
        head = connection.read_head()
        probe.begin_stop()
        assert connection.read_body(head) == blocks(2)
    assert probe.wait_exit() == 0
    assert events(probe) == ["DRAIN", "FREE"]


def test_clients_that_leave_at_any_moment_leak_and_confuse_nothing(launch):
    probe = launch("probe")
    paths = ["/worker/answer?", "/loop/hand-off?", "/worker/hand-off?events&", "/loop/hand-off?events&"]
    streams = ["/worker/blocks", "/loop/stream", "/worker/stream"]

    def client(seed):
        chance = random.Random(seed)
        for number in range(seed * 100, seed * 100 + 60):
            streaming = chance.random() < 0.3
            target = f"{chance.choice(streams)}?count=150&" if streaming else chance.choice(paths)
            with Connection(probe.address) as connection:
                connection.send(encode_request("POST", f"{target}id={number}", body=f"from {seed}"))
                if chance.random() < 0.4:
                    connection.is_quiet(chance.choice([0, 0.001]))
                    continue
                expected = blocks(150) if streaming else f"{number} from {seed}".encode()
                assert connection.read_response().body == expected

    descriptors = process.descriptor_count(probe.pid)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(client, range(6)))
    wait_for(lambda: process.descriptor_count(probe.pid) <= descriptors, "every descriptor to be closed")
    assert probe.stop() == 0
    freed = [line for line in notes_of(probe) if line.startswith("FREE")]
    assert freed and len(freed) == len(set(freed))
    assert "failed" not in probe.log
