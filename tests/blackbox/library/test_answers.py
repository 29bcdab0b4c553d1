"""The kinds of answer, and what becomes of a handler that gets them wrong."""
import errno
import os
import random
from urllib.parse import urlencode

import pytest

from harness import encode_request, process, wait_for
from harness.library import blocks, notes_of


def test_headers_are_sent_and_may_repeat(launch, side):
    connection = launch("probe").connect()
    response = connection.get(f"{side}/header?name=Set-Cookie&value=a%3Db&again=1")
    assert (response.text, response.headers.get_all("Set-Cookie")) == ("OK", ["a=b", "a=b"])
    response = connection.get(f"{side}/header?name=content-type&value=text/css")
    assert response.headers.get_all("Content-Type") == ["text/css"]
    assert response.headers["Set-Cookie"] is None
    assert connection.get(f"{side}/header?name=X-Empty&value=").text == "OK"


def test_a_header_that_could_split_or_reframe_the_response_is_refused(launch):
    connection = launch("probe").connect()
    for name, value in [("X", "a\r\nY: b"), ("X", "a\nY: b"), ("X", "a\r"), ("X", "\x7f"), ("X\r\nY", "b"),
                        ("Y: b", "c"), ("", "a"), ("content-length", "1"), ("Transfer-Encoding", "chunked"),
                        ("Connection", "close")]:
        response = connection.get("/loop/header?" + urlencode({"name": name, "value": value}))
        assert (response.text, response.headers["X"], response.headers["Y"]) == ("EINVAL", None, None)
    assert connection.get("/loop/status?code=200&type=a%0D%0AY:+b").text == "EINVAL"


def test_headers_are_limited_to_what_can_be_sent(launch):
    probe = launch("probe")
    response = probe.get(f"/loop/header?name=X&value={'v' * 1000}&again=20")
    assert (response.text, len(response.headers.get_all("X"))) == ("E2BIG", 8)


def test_a_status_is_checked_and_decides_about_the_body(launch, side):
    connection = launch("probe").connect()
    for code, body in [(201, "body"), (204, ""), (304, ""), (599, "body")]:
        response = connection.get(f"{side}/status?code={code}")
        assert (response.status, response.text, response.headers["Content-Type"]) == (code, body, None)
    for code in [-1, 0, 101, 199, 600]:
        assert connection.get(f"{side}/status?code={code}").text == "EINVAL"


def test_a_file_is_sent_from_its_offset_and_closed(launch, side):
    probe = launch("probe")
    data = random.Random(2).randbytes(700_000)
    (probe.folder / "data").write_bytes(data)
    connection = probe.connect()
    connection.get(f"{side}/echo")
    descriptors = process.descriptor_count(probe.pid)

    assert connection.request("HEAD", f"{side}/file?name=data").headers["Content-Length"] == "700000"
    for offset in [0, 699_999, 700_000, 800_000]:
        assert connection.get(f"{side}/file?name=data&offset={offset}").body == data[offset:]
    for unfit in ["missing", ".", "/dev/null", "data&write=1"]:
        assert connection.get(f"{side}/file?name={unfit}").text == "EBADF"
    wait_for(lambda: process.descriptor_count(probe.pid) <= descriptors, "every file to be closed")


def test_a_pipe_is_sent_as_it_fills(launch, side):
    probe = launch("probe")
    os.mkfifo(probe.folder / "pipe")
    with open(probe.folder / "pipe", "r+b", buffering=0) as pipe:
        connection = probe.connect().send(encode_request("GET", f"{side}/file?name=pipe"))
        assert connection.read_head().status == 200
        for piece in [b"one", b"two"]:
            assert probe.get("/loop/echo").status == 200
            pipe.write(piece)
            assert connection.read_chunk() == piece
    assert connection.read_chunk() == b""


def test_a_stream_ends_with_its_handler(launch, side):
    probe = launch("probe")
    assert probe.get(f"{side}/blocks?count=3").body == blocks(3)
    assert probe.get(f"{side}/blocks?count=0").body == b""
    with probe.connect() as old:
        old.send(f"GET {side}/blocks?count=2 HTTP/1.0\r\n\r\n".encode())
        assert old.read_response().body == blocks(2)


def test_a_failed_stream_cannot_pass_for_a_whole_one(launch, side):
    probe = launch("probe")
    with pytest.raises(ConnectionError):
        probe.get(f"{side}/blocks?count=3&errno={errno.EIO}")
    probe.wait_log(f"GET {side}/blocks: the handler failed: Input/output error")


def test_a_handler_on_the_loop_is_never_made_to_wait(launch):
    probe = launch("probe")
    with pytest.raises(ConnectionError):
        probe.get("/loop/blocks?count=100")
    assert "wrote 64 EAGAIN" in notes_of(probe)


@pytest.mark.parametrize("code, words", [(0, "gave no answer"), (errno.ENOSPC, "failed: No space left")])
def test_no_answer_is_a_logged_500(launch, side, code, words):
    probe = launch("probe")
    connection = probe.connect()
    for body in [None, "body"]:
        response = connection.request("PUT", f"{side}/silent?errno={code}", body=body)
        assert (response.status, response.headers["Set-Cookie"]) == (500, None)
    probe.wait_log(f"PUT {side}/silent: the handler {words}")
    assert connection.get(f"{side}/echo").headers["Set-Cookie"] is None


def test_the_first_answer_stands(launch, side):
    probe = launch("probe")
    response = probe.get(f"{side}/twice?errno={errno.EIO}")
    assert (response.status, response.text, response.headers["Late"]) == (200, "first", None)
    probe.wait_log("the handler failed")
    assert notes_of(probe)[1:] == ["before EINVAL EINVAL EINVAL", "after" + " EALREADY" * 6]
