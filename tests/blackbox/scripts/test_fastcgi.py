"""FastCGI records that PHP never sends, from a server inside the test."""
import contextlib
import socketserver
import struct
import threading

import pytest

from harness import encode_request
from harness.client import Wire

END_REQUEST, STDIN, STDOUT, STDERR = 3, 5, 6, 7
HEADER = struct.Struct("!BBHHBx")
OVERLOADED = 2


def record(kind, content=b"", *, version=1, request=1, padding=0):
    return HEADER.pack(version, kind, request, len(content), padding) + content + bytes(padding)


def end(protocol_status=0):
    return record(END_REQUEST, struct.pack("!IB3x", 0, protocol_status))


GOOD = record(STDOUT, b"Content-Type: text/plain\r\n\r\ngood") + record(STDOUT) + end()


class Mirror(socketserver.BaseRequestHandler):
    """Sends a request's body back as the raw reply, byte by byte if it is short, and closes."""

    def handle(self):
        wire, reply = Wire(self.request), b""
        with contextlib.suppress(ConnectionError):
            while True:
                _, kind, _, length, padding = HEADER.unpack(wire.read(HEADER.size))
                content = wire.read(length + padding)[:length]
                if kind == STDIN and not content:
                    break
                reply += content if kind == STDIN else b""
            step = 1 if len(reply) < 1000 else len(reply)
            for start in range(0, len(reply), step):
                wire.send(reply[start:start + step])


@pytest.fixture
def service(serve, folder, cleanup):
    server = socketserver.ThreadingUnixStreamServer(str(folder / "mirror.sock"), Mirror)
    cleanup.enter_context(server)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    cleanup.callback(server.shutdown)
    return serve(f"[App mirror]\nProtocol=fastcgi\nConnect={folder}/mirror.sock\n[Route /]\nApp=mirror")


def test_records_may_be_split_padded_and_interleaved(service):
    reply = [record(STDOUT, b"Sta", padding=5), record(STDERR, b"a warning\n", padding=255),
             record(STDOUT, b"tus: 201\nX-A: b\n"), record(STDOUT, b"\nbo"), record(STDERR),
             record(STDOUT, b"dy")]
    response = service.post("/", b"".join(reply) + end())
    assert (response.status, response.headers["X-A"], response.text) == (201, "b", "body")
    service.wait_log("a warning")


def test_records_may_have_the_largest_size(service):
    reply = record(STDOUT, b"\n") + record(STDOUT, b"x" * 65535, padding=255) * 3 + end()
    assert service.post("/", reply).body == b"x" * 65535 * 3


def test_a_malformed_reply_is_502_and_the_log_says_why(service):
    for reply, reason in [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "other than a FastCGI record"),
        (record(STDOUT, b"\n", version=2), "other than a FastCGI record"),
        (record(42, b"\n"), "unexpected type"),
        (record(STDOUT, b"\n", request=2), "for another request"),
        (record(END_REQUEST, b"abc"), "malformed FastCGI END_REQUEST"),
        (end(OVERLOADED), "overloaded"),
        (end(), "no reply"),
        (record(STDOUT, b"Status: 200\r\n") + end(), "incomplete head"),
        (record(STDOUT, b"no field\r\n\r\n") + end(), "malformed header"),
    ]:
        assert service.post("/", reply).status == 502, reason
        service.wait_log(reason)
        assert service.post("/", GOOD).text == "good"
    assert service.post("/", GOOD[:5]).status == 502


@pytest.mark.parametrize("ending", [b"", record(STDOUT, b"cut")[:-1], b"not a record"],
                         ids=["no end", "half a record", "garbage"])
def test_a_reply_that_breaks_after_its_head_is_cut(service, ending):
    reply = record(STDOUT, b"\n") + record(STDOUT, b"x" * 65535) * 32 + ending
    connection = service.connect().send(encode_request("POST", "/", body=reply))
    head = connection.read_head()
    assert head.status == 200
    with pytest.raises(ConnectionError):
        connection.read_body(head)


def test_stderr_stays_text_in_the_log(service):
    assert service.post("/", record(STDERR, b"one\x1b[2J\0\rtwo\n<0>three") + GOOD).text == "good"
    service.wait_log("three")
    assert not set("\x1b\0") & set(service.log)
    assert "\n<0>" not in service.log
