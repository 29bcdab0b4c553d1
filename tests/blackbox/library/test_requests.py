"""What reaches a handler, and what it can read."""
import os
import random
import socket

import pytest

from harness import encode_request

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
SO_PEERPIDFD = 77


def test_hello_needs_no_config(launch):
    hello = launch("hello")
    response = hello.get("/hello")
    assert (response.status, response.text) == (200, "hello\n")
    assert response.headers["Content-Type"] == "text/plain"
    assert hello.get("/~/health").json()["status"] == "ok"
    assert hello.status()["requests"] == 1


def test_404_405_and_head_come_by_themselves(launch):
    connection = launch("hello").connect()
    head = connection.request("HEAD", "/hello")
    assert (head.status, head.headers["Content-Length"]) == (200, "6")
    refused = connection.post("/hello", "unwanted")
    assert (refused.status, refused.headers["Allow"]) == (405, "GET, HEAD")
    assert connection.get("/hello/there").status == 404


def test_handlers_come_after_deny_and_before_files_and_apps(launch, upstream, folder):
    (folder / "loop").mkdir()
    (folder / "loop/release").write_text("file")
    (folder / "loop/other").write_text("file")
    app = upstream(lambda request: request.respond())
    probe = launch("probe", f"{app.config}\n[Route /loop]\nRoot=loop\n[Route /worker]\nDeny=yes")
    assert probe.get("/loop/release").text == "EALREADY"
    assert probe.get("/loop/other").text == "file"
    assert probe.get("/worker/release").status == 404
    assert probe.get("/elsewhere").status == 200
    assert len(app.requests) == 1


def test_allow_users_guards_handlers(launch):
    probe = launch("probe", f"[Server]\nAllowUsers={os.getuid() + 1}")
    assert probe.get("/loop/echo").status == 403


def test_the_parts_of_a_request_are_decoded(launch, side):
    connection = launch("probe").connect()

    def show(what, method="GET", headers=None, body=None):
        response = connection.request(method, f"{side}/show/{what}", headers, body)
        return {200: response.text, 204: None}[response.status]

    assert show("method/", "PROPFIND") == "PROPFIND"
    assert show("path/a/../b//%C3%A9?x") == f"{side}/show/path/b/é"
    assert show("rest/a%20b/c+d/") == "a b/c+d/"
    assert show("param/part") == "param"
    assert show("param/other") is None
    assert show("query/a?b=0&a=1+%2B%261&a=2") == "1 +&1"
    assert show("query/a?a") == ""
    assert show("query/a?a=x%00y") is None
    assert show("query/?a=%41&b") == "a=%41&b"
    assert show("query/") is None
    assert show("header/x-colour", headers={"X-Colour": "blue  "}) == "blue"
    assert show("header/x-colour") is None
    assert show("form/a?a=query", "POST", FORM, "b=0&a=%E2%82%AC+5") == "€ 5"
    assert show("form/a?a=query", "POST", FORM, "b=0") is None
    assert show("form/a", "POST", {"Content-Type": "text/plain"}, "a=1") is None


def test_the_body_arrives_whole_up_to_max_body_size(launch, side):
    probe = launch("probe", "[Server]\nMaxBodySize=300K")
    body = random.Random(1).randbytes(300 * 1024)
    assert probe.post(f"{side}/echo", body + b"!").status == 413
    assert probe.post(f"{side}/echo", [body, b"!"]).status == 413
    assert "note: echo" not in probe.log
    assert probe.post(f"{side}/echo", body).body == body
    assert probe.post(f"{side}/echo", [body[:7], body[7:]]).body == body
    assert probe.get(f"{side}/echo").body == b""


def test_half_a_body_never_reaches_the_handler(launch, side):
    probe = launch("probe")
    with probe.connect() as connection:
        connection.send(encode_request("POST", f"{side}/echo", body="12345678")[:-4])
        assert probe.post(f"{side}/echo", "12").text == "12"
    assert probe.stop() == 0
    assert probe.log.count("note: echo") == 1


def test_pipelined_requests_are_answered_in_order(launch):
    connection = launch("probe").connect()
    targets = ["/worker/answer", "/loop/answer", "/loop/hand-off", "/worker/hand-off"] * 3
    connection.send(b"".join(encode_request("POST", f"{target}?id={number}", body=target)
                             for number, target in enumerate(targets)))
    for number, target in enumerate(targets):
        assert connection.read_response().text == f"{number} {target}"


def test_the_kernel_names_the_peer(launch, side):
    probe = launch("probe")
    claim = {"X-Peer-Uid": "4242", "X-Peer-Gid": "4242", "X-Peer-Pid": "1"}
    assert probe.get(f"{side}/peer", claim).text == f"{os.getuid()} {os.getgid()} {os.getpid()}"
    assert probe.get(f"{side}/show/header/X-Peer-Uid", claim).status == 204
    assert probe.get(f"{side}/show/address/", {"X-Forwarded-For": "192.0.2.7"}).text == "192.0.2.7"


def test_the_peer_has_a_pidfd_where_the_kernel_gives_one(launch, side):
    probe = launch("probe")
    try:
        os.close(probe.connect().socket.getsockopt(socket.SOL_SOCKET, SO_PEERPIDFD))
        expected = f"\nPid:\t{os.getpid()}\n"
    except OSError:
        expected = "EOPNOTSUPP"
    assert expected in probe.get(f"{side}/pidfd").text


@pytest.mark.parametrize("config, address", [("", "127.0.0.1"), ("TrustedProxies=127.0.0.1", "192.0.2.7")])
def test_a_tcp_peer_has_an_address_and_no_credentials(launch, config, address):
    probe = launch("probe", f"[Server]\n{config}", listen=[("127.0.0.1", 0)])
    claim = {"X-Forwarded-For": "192.0.2.7"}
    assert probe.get("/loop/peer").text == probe.get("/loop/pidfd").text == "ENODATA"
    assert probe.get("/loop/show/address/", claim).text == address
    assert probe.get("/loop/show/header/X-Forwarded-For", claim).status == (200 if config else 204)
