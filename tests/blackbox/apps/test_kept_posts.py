"""A request that cannot be sent twice shares a connection, and neither fails nor runs twice for that."""
import os
import select
import signal
import socket
import sys

import pytest

from harness import encode_request, process, require, run_lull, wait_for
from harness.sites import write_files

KEPT = "KeepPostConnections=yes\nResponseTimeoutSec=1h\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
BODIES = {"none": None, "small": b"hello", "large": bytes(range(256)) * 4096, "chunked": [b"a" * 70000, b"b"]}


def echo(request):
    request.respond(body=request.body)


def flat(body):
    return b"".join(body) if isinstance(body, list) else body or b""


def wait_readable(peer):
    select.select([peer], [], [], 30)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_they_share_few_connections_with_each_other_and_with_gets(serve, upstream, body):
    app = upstream(echo)
    client = serve(app.config + KEPT).connect()
    for _ in range(20):
        assert client.request("PUT", "/", body=body).body == flat(body)
        assert client.get().status == 200
    assert len(app.requests) == 40 and app.connections < 20


def close_when_idle(peer):
    peer.shutdown(socket.SHUT_RDWR)


def close_on_the_first_byte(peer):
    wait_readable(peer)


def close_after_the_first_byte(peer):
    peer.recv(1)


def close_on_the_head(peer):
    peer.recv(1)
    wait_readable(peer)


def close_before_the_last_byte_of_the_head(peer):
    peer.recv(1)
    wait_readable(peer)
    if rest := peer.recv(65536, socket.MSG_PEEK):  # else lull has already given this connection up
        peer.recv(len(rest) - 1)


def say_408_and_close_on_the_head(peer):
    close_on_the_head(peer)
    peer.sendall(b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
    peer.shutdown(socket.SHUT_WR)


def write_on(peer):
    wait_readable(peer)
    peer.sendall(OK)
    peer.recv(1)


def never_read_again(peer):
    poller = select.poll()
    poller.register(peer, select.POLLRDHUP)
    poller.poll()


@pytest.mark.parametrize("ending", [
    close_when_idle, close_on_the_first_byte, close_after_the_first_byte, close_on_the_head,
    close_before_the_last_byte_of_the_head, say_408_and_close_on_the_head, write_on, never_read_again])
def test_it_runs_once_on_a_new_connection_if_the_app_has_not_read_its_head(serve, upstream, ending):
    def answer(request):
        if request.target != "/first":
            return echo(request)
        request.send(OK)
        ending(request.wire.socket)
        raise ConnectionError  # closes the connection, with no shutdown before

    app = upstream(answer)
    client = serve(app.config + KEPT).connect()
    for body in BODIES.values():
        assert client.get("/first").status == 200
        response = client.request("POST", "/second", body=body)
        assert (response.status, response.body) == (200, flat(body))
    assert [request.target for request in app.requests] == ["/first", "/second"] * len(BODIES)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
@pytest.mark.parametrize("last_words", [b"", b"no head\r\n\r\n"], ids=["silent", "garbled"])
def test_it_is_never_sent_again_once_the_app_has_read_its_head(serve, upstream, body, last_words):
    """The app acts on the head alone, and leaves the body unread. That is a reset too."""
    def answer(request):
        if request.method == "GET":
            return request.respond()
        if body:
            wait_readable(request.wire.socket)
        request.send(last_words)
        raise ConnectionError

    app = upstream(answer, read_body=False)
    service = serve(app.config + KEPT)

    def post_on_a_kept_connection():
        app.requests.clear()
        assert service.get().status == 200
        assert service.request("POST", "/", body=body).status == 502
        get, post = app.requests
        return get.connection == post.connection

    wait_for(post_on_a_kept_connection)


def test_a_connection_is_not_kept_if_the_answer_came_before_the_whole_body(serve, upstream):
    app = upstream(lambda request: request.send(OK), read_body=False)
    service = serve(app.config + KEPT)
    client = service.connect().send(encode_request("POST", "/", {"Content-Length": 10}) + b"half")
    assert app.take().wire.read_to_end() == b"half"
    assert client.send(b"x" * 6).read_response().status == 200


def test_one_that_a_restart_cuts_on_its_way_to_a_frozen_app_never_runs(stage, puppet):
    puppet.release("stubborn")
    service = stage(KEPT + "StopTimeoutSec=300ms", server="DrainTimeoutSec=200ms")
    pid = service.get("/").json()["pid"]
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: process.state(pid) == "T", "the app to freeze")
    post = service.ask("/", "POST", "never").wait_consumed()
    service.stop()
    assert post.read_to_end() == b"" and puppet.posts() == []


@pytest.mark.parametrize("keys, default", [
    ("ExecStart=node a.js", "yes"),
    ("ExecStart=${PREFIX}/npm start\nListen=path", "yes"),
    ("ExecStart=node a.js\nListen=port", None),
    ("ExecStart=node a.js\nPort=3000\nKeepConnections=yes", None),
    ("ExecStart=python3 node", "no"),
    ("Connect=/run/a.sock", "no"),
    ("Connect=127.0.0.1:1", None),
])
def test_the_default_is_yes_only_for_known_servers_on_a_unix_socket(folder, keys, default):
    for program in "node", "python3":
        write_files(folder, {program: ""}).joinpath(program).chmod(0o755)
    (folder / "a.conf").write_text(f"[App a]\n{keys}\n")
    result = run_lull("check", "-c", folder / "a.conf", "--print", env={"PATH": str(folder)})
    found = [line.partition("=")[2] for line in result.stdout.splitlines() if line.startswith("KeepPost")]
    assert (result.returncode, found) == (0, [default] if default else [])


SERVERS = {
    "node": ("node server", """
const seen = [];
require("http").createServer((request, response) => {
  seen.push(request.url);
  request.socket.number ??= seen.length;
  response.end(JSON.stringify([request.socket.number, seen]));
}).listen({ fd: 3 });
"""),
    "python": (f"{sys.executable} server", """
import http.server, json, socket, socketserver
seen = []
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        seen.append(self.path)
        body = json.dumps([len(seen), seen]).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(body), body))
server = socketserver.ThreadingUnixStreamServer("", Handler, False)
server.socket = socket.socket(fileno=3)
server.serve_forever()
"""),
}


@pytest.mark.parametrize("name", SERVERS)
def test_by_default_a_body_that_the_app_ignores_never_becomes_a_request(serve, folder, name):
    """Node skips such a body. Python's own server would take it for the next request."""
    command, source = SERVERS[name]
    require(command.split()[0])
    write_files(folder, {"server": source})
    client = serve(f"[Route /]\nApp=a\n[App a]\nWorkingDirectory={folder}\nExecStart={command}").connect()
    answers = [client.post("/", encode_request("POST", "/smuggled")).json() for _ in range(30)]
    assert answers[-1][1] == ["/"] * 30
    connections = {number for number, _ in answers}
    assert (len(connections) < 30) == (name == "node")
