"""What lull relies on in libmicrohttpd without that being documented. src/http marks each "Undocumented".

These have their test beside the feature that needs them:

  the listener can be muted     test_clients_above_the_connection_limit_wait_their_turn
  and replaced for a moment     test_a_burst_above_the_connection_limit_loses_nobody
  it logs a failed accept       test_a_client_that_cannot_be_accepted_waits_without_a_busy_loop
  a timeout orders its visits   test_a_client_that_has_closed_its_sending_side_still_gets_the_answer
  it overlooks a failed socket  test_a_body_that_ends_early_ends_the_connection
  it glues a folded line        test_what_libmicrohttpd_may_hide_is_never_passed_on_as_it_came
  it sends a stray chunk        test_nothing_follows_a_response_that_has_no_body
  both heads share one pool     test_a_head_of_the_largest_size_leaves_room_for_a_large_response_head
  it misses a file's early end  test_a_file_that_shrinks_cuts_its_download
  a new timeout counts anew     test_a_slow_but_steady_reader_is_never_cut
"""
import random
import re
import select
import socket
import threading
from pathlib import Path

import pytest

from harness import encode_request, process, wait_for
from harness.sites import write_files

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
TCP = ("127.0.0.1", 0)

# The sanitizers cannot see into the library. This makes its use of freed memory a crash.
POISONED = {"MALLOC_PERTURB_": 165, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


@pytest.mark.parametrize("count", [480, 600, 4000])
def test_query_arguments_are_hidden_from_its_parser(serve, app, count):
    client = serve(app.config, env=POISONED).connect()
    assert client.get().status == 200
    target = "/f?" + "a=1&" * count
    assert client.get(target).text == target


def test_nothing_calls_it_while_it_reports_the_end_of_an_upgrade(serve, upstream):
    app = upstream()
    service = serve(app.config, listen=[TCP], env=POISONED)
    for _ in range(20):
        client = service.connect().send(encode_request(headers=UPGRADE))
        request = app.take()
        with service.frozen():
            client.close()
            request.send(SWITCHING + b"greeting")
        assert service.get("/~/health").status == 200
        request.close()
    wait_for(lambda: service.status()["connections"] == 0)


@pytest.mark.parametrize("cookie", ["a=" + "x" * 15_000, "a=b; " * 3000 + "a=b", "a;" * 8000],
                         ids=["large", "many", "malformed"])
def test_cookies_are_hidden_from_its_parser(serve, app, cookie):
    client = serve(app.config, env=POISONED).connect()
    assert [client.get("/", {"Cookie": cookie}).status for _ in range(2)] == [200, 200]
    assert [request.headers.get_all("Cookie") for request in app.requests] == [[cookie]] * 2


def test_cookies_stay_hidden_and_unchanged_while_other_heads_come_and_go(serve, app):
    service = serve(app.config, env=POISONED)
    cookies = [(name, "a=b; " * 1000 + "a=b") for name in ("cookie", "Cookie", "COOKIE")]
    head = "GET / HTTP/1.1\r\nHost: a\r\n" + "".join(f"{name}: {value}\r\n" for name, value in cookies)
    slow, leaving, wrong = [service.connect().send(head.encode()).wait_consumed() for _ in range(3)]
    with service.frozen():
        leaving.close()
        wrong.send(b"no colon\r\n\r\n")
        quick = service.connect().send(head.encode() + b"\r\n")
    assert quick.read_response().status == slow.send(b"\r\n").read_response().status == 200
    assert [[field for field in request.headers.items() if field[0].lower() == "cookie"]
            for request in app.requests] == [cookies] * 2


def test_the_decoy_cookie_may_be_the_only_field_of_a_head_that_fills_its_buffer(serve, app):
    service = serve(app.config, env=POISONED)
    for size in range(14_800, 16_360, 97):
        target = "/" + "a" * size
        client = service.connect().send(f"GET {target} HTTP/1.0\r\n\r\n".encode())
        assert client.read_response().text == target
    assert not any("Cookie" in request.headers for request in app.requests)


@pytest.mark.parametrize("start", [b"GET /", b"GET /?", b"PURGE /", b"GET / HTTP/1.1\r\nHost: a\r\nCookie: "],
                         ids=["path", "query", "rare method", "cookie"])
def test_its_log_announces_that_a_head_has_overflowed_its_pool(serve, site, start):
    service = serve(site, env=POISONED)
    # The library looks at its oldest connection in every run, which would hide that it forgets the others.
    oldest = service.connect()
    oldest.get("/")
    end = b"\r\n\r\n" if b"Host" in start else b" HTTP/1.1\r\nHost: a\r\n\r\n"
    for size in [*range(32_300, 32_800, 7), 40_000, 2_000_000]:
        with service.connect().send(start.ljust(size, b"a") + end) as client:
            response = client.read_response()
            assert (response.status, "MaxHeaderSize=" in response.text) == (431, True), size
            assert client.read_to_end() == b""


@pytest.mark.parametrize("tcp", [False, True], ids=["Unix", "TCP"])
def test_an_overflow_is_also_found_after_a_request_of_unknown_size(serve, app, folder, tcp):
    client = serve(app.config, listen=[TCP if tcp else folder / "a.sock"]).connect()
    assert client.post("/", [b"chunk"]).text == "chunk"
    assert client.get("/" + "a" * 45_000).status == 431


def test_an_empty_piece_after_100_continue_is_not_its_last_call(serve, app):
    client = serve(app.config).connect()
    client.send(encode_request("POST", "/1", {"Expect": "100-continue", "Content-Length": 0}) +
                encode_request(target="/2"))
    texts = []
    while len(texts) < 2:
        response = client.read_response()
        texts += [response.text] * (response.status != 100)
    assert texts == ["/1", "/2"]


def test_a_stalled_upload_leaves_room_in_its_pool_for_what_is_pipelined_behind(serve, upstream):
    def read_slowly(request):
        for _ in range(int(request.headers.get("Content-Length", 0)) // 4096):
            request.wire.read(4096)
        request.respond(body=request.target, headers={"X-Large": "x" * 1500})

    client = serve(upstream(read_slowly, read_body=False).config).connect()
    later = encode_request(target="/later", headers={"X-Fill": "x" * 15_000})
    upload = encode_request("PUT", body=bytes(16 << 20))
    sender = threading.Thread(target=client.send, args=[(upload + later * 3) * 2])
    sender.start()
    assert [client.read_response().text for _ in range(8)] == ["/", "/later", "/later", "/later"] * 2
    sender.join()


@pytest.mark.parametrize("line", [b"GET  /a HTTP/1.1", b"GET /a\0b HTTP/1.1"], ids=["blank", "NUL"])
def test_the_distances_between_its_words_show_what_a_request_line_hides(serve, app, line):
    assert b" 200 " not in serve(app.config).connect().send(line + b"\r\nHost: a\r\n\r\n").read_to_end()
    assert app.requests == []


def test_a_close_that_comes_with_the_last_bytes_is_found_by_reading_again(serve, site):
    service = serve(site + "[Server]\nHeaderTimeoutSec=infinity")
    with service.frozen():
        client = service.connect().send(b"GET / HTTP/1.1\r\n")
        client.socket.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b""


def test_what_it_has_read_ahead_keeps_a_connection_with_it(serve, app):
    client = serve(app.config).connect().send(encode_request(target="/slow") + encode_request(target="/next"))
    request = app.take().begin()
    head = client.read_head()
    request.send_chunk(b"one").end()
    assert (client.read_body(head), client.read_response().text) == (b"one", "/next")


def events_watched(service):
    """Of each connection in the library's epoll set, whether EPOLLOUT is among its events."""
    listing = "".join(path.read_text() for path in Path(f"/proc/{service.pid}/fdinfo").iterdir())
    masks = [int(mask, 16) for mask in re.findall(r"^tfd:.* events: +(\w+)", listing, re.MULTILINE)]
    return [bool(mask & select.EPOLLOUT) for mask in masks if mask & select.EPOLLPRI]


def test_a_kept_connection_can_be_muted_in_its_epoll_set_until_a_response_has_to_wait(serve, folder):
    large = random.randbytes(8 << 20)
    write_files(folder / "files", {"small": "small", "large": large})
    service = serve("[Route /]\nRoot=files\n[Server]\nTransferTimeoutSec=infinity")
    client = service.connect()
    for _ in range(2):
        wait_for(lambda: client.get("/small").text == "small" and events_watched(service) == [False])
        assert client.get("/large").body == large


def test_a_muted_connection_outlasts_a_client_that_reads_late(serve, folder):
    write_files(folder / "files", {"page": "x" * 16_000})
    client = serve("[Route /]\nRoot=files\n[Server]\nTransferTimeoutSec=infinity").connect()
    client.get("/page")
    client.send(encode_request(target="/page") * 100).wait_consumed()
    assert {len(client.read_response().body) for _ in range(100)} == {16_000}


def test_a_request_without_a_response_is_asked_again_and_then_lets_it_rest(serve, upstream):
    app = upstream()
    service = serve(app.config)
    waiting = service.connect().send(encode_request(target="/waiting"))
    held = app.take()
    client = service.connect().send(encode_request(target="/1"))
    first = app.take()
    client.send(encode_request(target="/2"))
    first.respond(body="1")
    app.take().respond(body="2")
    assert [client.read_response().text for _ in range(2)] == ["1", "2"]
    process.wait_resting(service.pid)
    held.respond(body="at last")
    assert waiting.read_response().text == "at last"


def test_a_second_run_finishes_an_answer_that_had_to_be_waited_for(serve, app):
    service = serve(app.config)
    client = service.connect()
    wait_for(lambda: client.get("/a").text == "/a" and not process.wait_resting(service.pid)
             and events_watched(service) == [False], "the connection to stay muted")
