"""`lull drill --url --exec`: a server on a port, which may show its releases only in its answers."""
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import LULL, SOURCE, require, wait_for
from harness.build import environment
from harness.drills import drill_json, kinds

NOBODY = 65534
SERVER = [sys.executable, "-IS", Path(__file__).with_name("port_server.py")]
FORKING_SERVER = """
import http.server, socketserver, sys

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response_only(204)
        self.end_headers()

socketserver.ForkingTCPServer.allow_reuse_address = True
socketserver.ForkingTCPServer.request_queue_size = 64
socketserver.ForkingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def drill(port, command, *flags, path="/", cycles=1, **options):
    return drill_json("drill", "--url", f"http://127.0.0.1:{port}{path}", "--exec", command,
                      "--cycles", cycles, "--concurrency", 4, *flags, **options)


@pytest.fixture
def server(start, port):
    """server(FLAW) starts port_server.py, and returns the command for its next release."""
    return lambda flaw="none", sign="field": f"kill -HUP {start(*SERVER, port, flaw, sign).pid}"


def evidence(result):
    return [action["evidence"] for action in result["actions"]]


# Evidence

@pytest.mark.parametrize("sign, change, cycles", [("field", "the field X-Release changed", 2),
                                                  ("body", "the body changed", 1)])
def test_a_server_that_loses_nothing_passes_on_its_changed_answer(server, port, sign, change, cycles):
    result = drill(port, server(sign=sign), "--method", "POST", "--download", "/large", "--hold", "200ms",
                   cycles=cycles)

    assert (result["verdict"], evidence(result)) == ("passed", [change] * cycles)
    assert result["held_uploads"] >= cycles and result["held_downloads"] >= cycles
    assert not result["socket_inode_changed"]


@pytest.mark.parametrize("sign", ["field", "1"], ids=["date and request id", "clock in the body"])
def test_an_action_that_does_nothing_is_inconclusive(server, port, sign):
    server(sign=sign)
    result = drill(port, "true", "--timeout", "2s")

    assert (result["verdict"], result["cycles"], evidence(result)) == ("inconclusive", 0, [None])
    assert "the action changed nothing" in result["reasons"][0]


def test_the_child_that_served_one_connection_is_no_evidence(start, port):
    start(sys.executable, "-ISc", FORKING_SERVER, port)
    result = drill(port, "true", "--timeout", "2s")
    assert evidence(result) == [None] and result["reused_requests"] > 0


def test_a_change_that_comes_again_without_an_action_was_no_evidence(upstream, folder):
    """The action starts a clock that ticks once more, after some hundred answers."""
    ticked = []

    def answer(request):
        if (folder / "acted").exists():
            ticked.append(request)
        request.respond(body=f"it is {(len(ticked) + 299) // 300}")

    app = upstream(answer, address=("127.0.0.1", 0))
    result = drill(app.address[1], f"touch {folder}/acted", "--concurrency=1", "--timeout=3s")

    assert (result["verdict"], result["cycles"], evidence(result)) == ("inconclusive", 0, [None])
    assert "the body also changes without it" in result["reasons"][0]


@pytest.mark.full
def test_another_users_server_is_seen_by_its_answer(server, port, folder):
    """The drill may not signal that server, so it asks for the signal through a file."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to act as another user")
    command = server()
    os.mkfifo(folder / "ask")
    (folder / "ask").chmod(0o666)
    with subprocess.Popen(["sh", "-c", f"read line <{folder}/ask; {command}"]) as helper:
        try:
            run = subprocess.run([shutil.copy(LULL, folder), "drill", "--url", f"http://127.0.0.1:{port}",
                                  "--exec", f"echo >{folder}/ask", "--cycles=1", "--concurrency=2"],
                                 user=NOBODY, cwd=folder, env=environment(), text=True, capture_output=True)
        finally:
            helper.kill()
    assert run.returncode == 0 and "the field X-Release changed" in run.stdout, run.stderr


# The first answer

def test_the_drill_waits_for_a_server_that_is_still_starting(upstream):
    def answer(request):
        if request is app.requests[0]:
            request.close()
        else:
            request.respond(503 if request in app.requests[:4] else 200)

    app = upstream(answer, address=("127.0.0.1", 0))
    result = drill(app.address[1], "true", "--trust-action")
    assert (result["verdict"], result["normal_status"]) == ("passed", 200)
    assert result["requests"] == len(app.requests) - 4


def test_without_any_answer_nothing_is_done(port, folder):
    result = drill(port, f"touch {folder}/acted", "--timeout", "300ms")

    assert (result["verdict"], result["requests"]) == ("inconclusive", 0)
    assert "no answer within 300ms (cannot connect: Connection refused)" in result["reasons"][0]
    assert result["duration_ms"] >= 300 and not (folder / "acted").exists()


# Flaws

def test_a_server_that_closes_its_listener_fails(server, port):
    result = drill(port, server("closes-listener"))
    assert (result["verdict"], result["socket_inode_changed"]) == ("failed", True)
    assert "refused" in kinds(result)


def test_a_listener_that_is_replaced_without_a_gap_fails_too(server, port):
    result = drill(port, server("rebinds"), "--trust-action")
    assert (result["verdict"], result["socket_inode_changed"]) == ("failed", True)
    assert "refused" not in kinds(result)


def test_a_server_that_drops_kept_connections_fails(server, port):
    result = drill(port, server("drops-kept-connections"))
    assert result["verdict"] == "failed" and "reset-on-reuse" in kinds(result)


@pytest.mark.parametrize("path, flags, detail", [
    ("/large", [], "in the body"),
    ("/", ["--download", "/large", "--trust-action"], "in the body"),
    ("/unframed", ["--trust-action"], "of the usual 1000000 bytes"),
])
def test_a_server_that_cuts_a_download_fails(server, port, path, flags, detail):
    result = drill(port, server("cuts-download"), "--concurrency=1", *flags, path=path)

    assert (result["verdict"], result["failed_by_kind"]["slow-download"]) == ("failed", 1)
    assert detail in next(each["detail"] for each in result["failures"] if each["kind"] == "slow-download")


def test_a_server_that_cuts_an_upload_fails(server, port):
    result = drill(port, server("cuts-upload"), "--method", "POST", "--concurrency=1", "--trust-action")
    assert (result["verdict"], result["failed_by_kind"]["slow-upload"]) == ("failed", 1)


# Slow transfers

def test_transfers_go_on_through_a_long_command(server, port):
    result = drill(port, f"sleep 1; {server()}", "--method=POST", "--download", "/large",
                   "--hold", "300ms", "--trust-action")
    assert result["verdict"] == "passed"
    assert result["held_uploads"] >= 2 and result["held_downloads"] >= 2


def test_a_hold_that_is_longer_than_the_timeout_is_no_failure_and_no_stall(server, port):
    result = drill(port, server(), "--method=POST", "--download=/large", "--hold=2500ms", "--timeout=2s",
                   "--max-stall=2s", "--trust-action")
    assert (result["verdict"], result["held_uploads"], result["held_downloads"]) == ("passed", 1, 1)


def test_nothing_is_held_with_a_hold_of_0(server, port):
    result = drill(port, server(), "--method=POST", "--hold=0", "--trust-action", path="/large")
    assert (result["verdict"], result["held_uploads"], result["held_downloads"]) == ("passed", 0, 0)


def test_a_download_that_is_missing_ends_the_drill_before_any_action(server, port):
    result = drill(port, server(), "--download", "/missing", "--trust-action")
    assert (result["verdict"], result["actions"]) == ("inconclusive", [])
    assert "--download /missing is answered with 404" in result["reasons"][0]


# Real servers

NGINX = """
pid nginx.pid; error_log error.log; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; scgi_temp_path t; uwsgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; root {folder}; keepalive_timeout {keepalive}; }}
}}
"""


@pytest.fixture
def own_nginx(folder, port, cleanup):
    """own_nginx(KEEPALIVE) starts an nginx that serves the folder, and returns its command."""
    words = [require("nginx"), "-p", str(folder), "-e", "error.log", "-c", str(folder / "nginx.conf")]

    def stop():
        subprocess.run([*words, "-s", "stop"], check=True)
        wait_for(lambda: not (folder / "nginx.pid").exists(), "nginx to stop")

    def own_nginx(keepalive):
        (folder / "index.html").write_text("hello")
        (folder / "large").write_bytes(b"x" * 1_000_000)
        (folder / "nginx.conf").write_text(NGINX.format(port=port, folder=folder, keepalive=keepalive))
        subprocess.run(words, check=True)
        cleanup.callback(stop)
        return " ".join(words)

    return own_nginx


def test_a_reload_of_nginx_finishes_downloads_and_drops_kept_connections(own_nginx, port):
    result = drill(port, f"{own_nginx('60s')} -s reload", "--download", "/large")

    assert (result["verdict"], result["socket_inode_changed"]) == ("failed", False)
    assert "reset-on-reuse" in kinds(result) and "slow-download" not in kinds(result)
    assert result["held_downloads"] >= 1


def test_a_restart_of_nginx_refuses_clients_and_cuts_downloads(own_nginx, port, folder):
    nginx = own_nginx(0)
    restart = f"{nginx} -s stop; while [ -e {folder}/nginx.pid ]; do sleep 0.05; done; sleep 0.2; {nginx}"
    result = drill(port, restart, "--download", "/large")

    assert (result["verdict"], result["cycles"], result["socket_inode_changed"]) == ("failed", 1, True)
    assert {"refused", "slow-download"} <= set(kinds(result))


def test_a_reload_of_gunicorn_passes(start, port):
    gunicorn = start(require("gunicorn"), "--bind", f"127.0.0.1:{port}", "--workers", 2,
                     "--pythonpath", SOURCE / "scripts/lib/drilled", "hello:application")
    result = drill(port, f"kill -HUP {gunicorn.pid}", "--method", "POST", "--timeout", "25s", timeout=120)

    assert result["verdict"] == "passed" and result["held_uploads"] >= 1
    assert evidence(result)[0].endswith("(gunicorn) ended")
