"""`lull drill --socket` against servers whose flaws are known."""
import json
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import LULL, PATIENCE, require, run_lull, wait_for
from harness.build import environment
from harness.drills import SocketTarget, kinds
from harness.process import is_alive


@pytest.fixture
def proxy(nginx, port):
    """proxy(server) puts nginx in front of it, and returns the URL."""

    def proxy(server, **options):
        nginx(server, server=f"listen 127.0.0.1:{port};", **options)
        return f"http://127.0.0.1:{port}/"

    return proxy


# What passes

def test_a_faultless_server_passes(flawed):
    server = flawed("none")
    result = server.drill(cycles=3)

    assert (result["verdict"], result["cycles"], result["failed"], result["failures"]) == ("passed", 3, 0, [])
    assert not result["socket_inode_changed"]
    assert server.service.exits == [0, 0, 0]
    assert len({action["evidence"] for action in result["actions"]}) == 3
    for action in result["actions"]:
        assert re.fullmatch(r"process \d+ \(python.*\) ended", action["evidence"])
        assert action["requests"] > 0
    assert 0 < result["median_ms"] <= result["p99_ms"] <= result["longest_stall_ms"] <= result["duration_ms"]


def test_the_counts_are_those_of_the_server_and_the_default_is_get(flawed):
    server = flawed("none")
    result = server.drill()

    requests = server.requests()
    assert len(requests) == result["requests"]
    assert [request[0] for request in requests].count("reused") == result["reused_requests"]
    assert 0 < result["reused_requests"] < len(requests)
    assert {tuple(request[1:]) for request in requests} == {("GET", "/")}


def test_no_request_is_sent_twice_even_after_it_failed(flawed):
    server = flawed("drops-new-connection")
    result = server.drill("--method", "POST", "--path", "/order?x=%20")

    requests = server.requests()
    assert result["failed"] == 2
    assert len({body for *_, body in requests}) == len(requests) == result["requests"]
    assert {tuple(request[1:3]) for request in requests} == {("POST", "/order?x=%20")}


@pytest.mark.parametrize("status, flags", [(404, []), (200, ["--method=HEAD"]), (200, ["--concurrency=1"])])
def test_the_normal_answer_is_learned(flawed, status, flags):
    result = flawed("none", status).drill(*flags, cycles=1)
    assert (result["verdict"], result["normal_status"]) == ("passed", status)


def test_an_abstract_socket_can_be_drilled(flawed, folder):
    assert flawed("none", listen=[f"@{folder}"]).drill(cycles=1)["verdict"] == "passed"


def test_a_server_that_executes_itself_anew_has_changed(flawed):
    if Path("/proc/sys/kernel/randomize_va_space").read_text().strip() == "0":
        pytest.skip("an exec is seen only where addresses are randomised")
    server = flawed("executes-anew")
    result = server.drill(cycles=1)
    assert result["verdict"] == "passed"
    assert result["actions"][0]["evidence"].endswith("executed anew")
    assert server.service.starts == 1


# What fails

@pytest.mark.parametrize("flaw, kind, detail", [
    ("cuts-body", "cut", "in the body"),
    ("cuts-head", "cut", "in the head"),
    ("drops-new-connection", "reset", "before any answer"),
    ("answers-503", "status", "got 503 Service Unavailable instead of 200"),
    ("talks-nonsense", "malformed", ""),
])
def test_one_bad_request_in_each_cycle_is_found_and_named(flawed, flaw, kind, detail):
    result = flawed(flaw).drill()

    assert (result["verdict"], result["cycles"], kinds(result)) == ("failed", 2, {kind: 2})
    assert [(failure["cycle"], failure["kind"]) for failure in result["failures"]] == [(1, kind), (2, kind)]
    assert detail in result["failures"][0]["detail"]
    assert [action["failed"] for action in result["actions"]] == [1, 1]


def test_closing_idle_connections_is_a_kind_of_its_own(flawed):
    result = flawed("closes-idle-connections").drill()

    assert (result["verdict"], set(kinds(result))) == ("failed", {"reset-on-reuse"})
    assert all(failure["reused"] for failure in result["failures"])
    assert all(action["failed"] > 0 for action in result["actions"])


def test_a_request_without_an_answer_times_out(flawed):
    result = flawed("ignores-request").drill("--timeout", "1s", "--trust-action", cycles=1)
    assert (result["verdict"], set(kinds(result))) == ("failed", {"timeout"})
    assert result["longest_stall_ms"] >= 990


def test_rebinding_fails_even_if_no_request_did(flawed):
    result = flawed("rebinds").drill(cycles=1)

    assert (result["verdict"], result["failed"], result["socket_inode_changed"]) == ("failed", 0, True)
    assert "inode changed" in result["reasons"][0]


def test_a_server_that_takes_its_socket_away_refuses_clients(flawed):
    result = flawed("removes-socket").drill("--timeout", "2s")

    assert (result["verdict"], result["cycles"]) == ("failed", 0)
    assert result["failed_by_kind"]["refused"] > 0
    assert "no traffic got across action 1" in result["reasons"][-1]
    assert len(result["failures"]) == min(result["failed"], 100)


def test_a_stall_fails_only_above_the_limit(flawed):
    server = flawed("stalls")
    result = server.drill("--max-stall", "250ms", cycles=1)
    assert (result["verdict"], result["failed"]) == ("failed", 0)
    assert result["longest_stall_ms"] >= 300
    assert "above --max-stall 250ms" in result["reasons"][0]

    assert server.drill("--max-stall", "1min", cycles=1)["verdict"] == "passed"


def test_the_wait_for_a_sleeping_server_is_no_stall(upstream):
    def handler(request):
        if request is app.requests[0]:
            time.sleep(1)
        request.respond()

    app = upstream(handler)
    result = SocketTarget(app).drill("--trust-action", command="true", cycles=1)
    assert result["first_request_ms"] >= 1000
    assert result["longest_stall_ms"] != result["first_request_ms"]


def test_failures_before_any_action_are_told_apart(upstream):
    app = upstream(lambda request: request.respond(429 if request in app.requests[1:2] else 200))
    result = SocketTarget(app).drill("--trust-action", command="true", cycles=1)
    assert [failure["cycle"] for failure in result["failures"]] == [0]
    assert result["reasons"][1].startswith("1 failed before the first action")


# What proves nothing

def test_a_command_that_fails_ends_the_drill_with_its_output(flawed):
    result = flawed("none").drill(command="echo no such unit >&2; exit 5")

    assert (result["verdict"], result["cycles"], len(result["actions"])) == ("inconclusive", 0, 1)
    assert result["reasons"][0].endswith("failed with exit status 5:\nno such unit")


def test_an_action_without_effect_is_no_pass_unless_it_is_trusted(flawed):
    server = flawed("none")
    result = server.drill("--timeout", "2s", command=server.signal_command("HUP"))
    assert (result["cycles"], result["actions"][0]["evidence"]) == (0, None)
    assert "the action changed nothing" in result["reasons"][-1]

    result = server.drill("--trust-action", command=server.signal_command("HUP"))
    assert (result["verdict"], result["actions"][0]["evidence"]) == ("passed", "taken on trust")


def test_a_server_that_is_replaced_before_the_action_is_found_again(flawed):
    server = flawed("stalls-next-request")
    assert server.service.get("/").status == 200
    server.service.signal(signal.SIGUSR1)
    assert server.drill(cycles=1)["reasons"] == []


def test_restarting_another_server_is_no_pass(flawed):
    server, other = flawed("none"), flawed("none")
    assert other.service.get("/").status == 200
    result = server.drill("--timeout", "2s", command=other.signal_command("TERM"))

    assert other.service.wait_exit() == 0
    assert "the action changed nothing" in result["reasons"][-1]


def test_a_server_that_is_broken_already_is_not_drilled(flawed, folder):
    result = flawed("none", 503).drill(command=f"touch {folder}/acted")
    assert result["verdict"] == "inconclusive"
    assert "answers 503 Service Unavailable before any action" in result["reasons"][0]
    assert not (folder / "acted").exists()


@pytest.mark.parametrize("kind, complaint", [
    ("missing", "No such file or directory"),
    ("file", "is not a socket"),
    ("dead", "Connection refused"),
])
def test_nothing_is_done_without_a_listener(folder, kind, complaint):
    if kind == "file":
        (folder / kind).touch()
    if kind == "dead":
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(folder / kind))
    run = run_lull("drill", "--socket", kind, "--exec", "touch acted", cwd=folder)

    assert (run.returncode, run.stdout) == (1, "")
    assert complaint in run.stderr
    assert not (folder / "acted").exists()


def test_the_time_limit_ends_the_drill_and_its_command(flawed, folder):
    command = f"sleep 600 & echo $! >{folder}/sleeper; wait"
    run = run_lull(*flawed("none").arguments("--time-limit", "3s", command=command), stdin=subprocess.DEVNULL)

    assert run.returncode == 1
    assert "the time limit of 3s ran out while waiting for the command" in run.stderr
    wait_for(lambda: not is_alive(int((folder / "sleeper").read_text())), "the command to be killed")


def test_an_interrupted_drill_still_reports(flawed):
    server = flawed("none")
    arguments = server.arguments("--json", cycles=1000)
    with subprocess.Popen([LULL, *arguments], stdout=subprocess.PIPE, env=environment()) as drill:
        wait_for(lambda: len(server.service.exits) >= 2, "two cycles")
        drill.send_signal(signal.SIGINT)
        result = json.loads(drill.communicate(timeout=PATIENCE)[0])

    assert (drill.returncode, result["verdict"], result["failed"]) == (1, "inconclusive", 0)
    assert result["cycles"] >= 1
    assert result["reasons"][0].startswith("interrupted")


# lull itself

def test_a_reload_of_lull_shows_in_its_generation(serve, upstream):
    app = upstream(lambda request: request.respond())
    service = serve(app.config)
    result = SocketTarget(service).drill("--method", "POST", command=f"kill -HUP {service.pid}")

    assert result["verdict"] == "passed"
    assert [action["evidence"] for action in result["actions"]] == ["generation 1 became 2",
                                                                    "generation 2 became 3"]
    assert len({request.body for request in app.requests}) == len(app.requests) == result["requests"]


def test_a_reload_that_lull_rejects_is_no_pass(serve):
    service = serve("[Route /]\nDeny=yes")
    service.config.write_text("[Rout /]")
    result = SocketTarget(service).drill("--timeout", "2s", command=f"kill -HUP {service.pid}")

    assert result["cycles"] == 0
    assert "lull has the same process and generation" in result["reasons"][-1]


@pytest.mark.parametrize("name, evidence", [("USR2", r".*\(lull\) ended"), ("HUP", "generation .*")])
def test_lull_run_passes(folder, name, evidence):
    (folder / "index.html").write_text("hello")
    with subprocess.Popen([LULL, "run", "--listen", "http.sock", "--control", "control", "--static", "."],
                          cwd=folder, env=environment()) as runner:
        try:
            wait_for((folder / "http.sock").exists, "the listener")
            run = run_lull("drill", "--socket", "http.sock", "--exec", f"kill -{name} {runner.pid}",
                           "--cycles", 3, "--json", cwd=folder)
        finally:
            runner.terminate()

    assert run.returncode == 0, run.stdout
    assert all(re.fullmatch(evidence, action["evidence"]) for action in json.loads(run.stdout)["actions"])


# Through a proxy

def test_through_nginx_a_lost_post_is_a_502(flawed, proxy):
    server = flawed("cuts-head")
    result = server.drill("--url", proxy(server) + "order", "--method", "POST")

    assert [failure["status"] for failure in result["failures"]] == [502, 502]
    assert {request[2] for request in server.requests()} == {"/order"}


def test_a_proxy_that_leaves_the_server_asleep_is_no_pass(flawed, proxy):
    server = flawed("none")
    result = server.drill("--url", proxy(server, location="return 200;"))

    assert (result["verdict"], server.service.starts) == ("inconclusive", 0)
    assert re.search("no traffic reaches|changed nothing", result["reasons"][0])


BUSY_APP = """
[App busy]
ExecStart=gunicorn wsgiref.simple_server:demo_app
ExecWorker=sh -c 'while :; do sleep 0.01; done'
[Route /app]
App=busy
"""


def test_an_app_that_works_by_itself_does_not_pass_for_traffic(serve, proxy):
    require("gunicorn")
    service = serve(BUSY_APP)
    assert service.get("/app").status == 200
    result = SocketTarget(service).drill("--url", proxy(service, location="return 301 /a;"), cycles=1,
                                         command=f"kill -HUP {service.pid}")
    assert result["verdict"] == "inconclusive" and "no traffic reaches" in result["reasons"][0]


def test_requests_for_a_health_path_of_any_name_are_traffic(serve, proxy):
    service = serve("[Server]\nHealthPath=/up\n[Route /]\nDeny=yes")
    assert service.get("/up").status == 200
    result = SocketTarget(service).drill("--url", proxy(service) + "up", cycles=1,
                                         command=f"kill -HUP {service.pid}")
    assert result["verdict"] == "passed", result["reasons"]


def test_a_proxy_that_answers_in_place_of_a_running_server_is_no_pass(serve, proxy):
    service = serve("[Route /]\nDeny=yes")
    result = SocketTarget(service).drill("--url", proxy(service, location="return 200;"), cycles=10,
                                         command=f"kill -HUP {service.pid}")

    assert result["verdict"] == "inconclusive"
    assert "no traffic reaches" in result["reasons"][0]
