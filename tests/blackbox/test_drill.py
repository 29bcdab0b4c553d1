"""`lull drill` against servers whose flaws are known."""
import contextlib
import html.parser
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from harness import LULL, PATIENCE, run_lull, wait_for
from harness.build import environment
from harness.process import is_alive

SERVER = Path(__file__).with_name("flawed_server.py")


class Subject:
    """A flawed server, and drills of it."""

    def __init__(self, service):
        self.service = service
        self.address = service.address

    def signal_command(self, name):
        return f"kill -{name} $(cat {self.service.folder}/pid)"

    def arguments(self, *flags, command=None, cycles=2):
        return ["drill", "--socket", self.address, "--exec", command or self.signal_command("USR1"),
                "--cycles", str(cycles), *map(str, flags)]

    def drill(self, *flags, **options):
        """Returns the JSON result, after checking that the exit status and stderr agree with it."""
        run = run_lull(*self.arguments("--json", *flags, **options))
        result = json.loads(run.stdout)
        assert run.returncode == (0 if result["verdict"] == "passed" else 1)
        assert bool(run.stderr) == bool(result["reasons"]) == (run.returncode != 0)
        assert sum(result["failed_by_kind"].values()) == result["failed"]
        return result

    def requests(self):
        """Each as [new or reused, method, target], and the body if there was one."""
        return [line.split() for line in (self.service.folder / "requests").read_text().splitlines()]


@pytest.fixture
def flawed(serve, cleanup):
    def kill(service):
        # It may be just starting, and unable to handle SIGTERM yet.
        service.on_demand = False
        service.signal(signal.SIGKILL)

    def flawed(flaw, status=200, **options):
        service = serve(command=[sys.executable, "-IS", SERVER, flaw, status], on_demand=True, **options)
        cleanup.callback(kill, service)
        return Subject(service)

    return flawed


@pytest.fixture
def port():
    """A loopback port that is kept from other tests, and that nginx can still bind."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


@pytest.fixture
def proxy(nginx, port):
    """proxy(subject) puts nginx in front of it, and returns the URL."""

    def proxy(subject, **options):
        nginx(subject, server=f"listen 127.0.0.1:{port} reuseport;", **options)
        return f"http://127.0.0.1:{port}/"

    return proxy


def kinds(result):
    return {kind: count for kind, count in result["failed_by_kind"].items() if count}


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
    result = Subject(app).drill("--trust-action", command="true", cycles=1)
    assert result["first_request_ms"] >= 1000
    assert result["longest_stall_ms"] != result["first_request_ms"]


def test_failures_before_any_action_are_told_apart(upstream):
    app = upstream(lambda request: request.respond(429 if request in app.requests[1:2] else 200))
    result = Subject(app).drill("--trust-action", command="true", cycles=1)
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
    result = Subject(service).drill("--method", "POST", command=f"kill -HUP {service.pid}")

    assert result["verdict"] == "passed"
    assert [action["evidence"] for action in result["actions"]] == ["generation 1 became 2",
                                                                    "generation 2 became 3"]
    assert len({request.body for request in app.requests}) == len(app.requests) == result["requests"]


def test_a_reload_that_lull_rejects_is_no_pass(serve):
    service = serve("[Route /]\nDeny=yes")
    service.config.write_text("[Rout /]")
    result = Subject(service).drill("--timeout", "2s", command=f"kill -HUP {service.pid}")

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
    assert re.search("no traffic reaches|no process can be seen", result["reasons"][0])


def test_a_proxy_that_answers_in_place_of_a_running_server_is_no_pass(serve, proxy):
    service = serve("[Route /]\nDeny=yes")
    result = Subject(service).drill("--url", proxy(service, location="return 200;"), cycles=10,
                                    command=f"kill -HUP {service.pid}")

    assert result["verdict"] == "inconclusive"
    assert "no traffic reaches" in result["reasons"][0]


# Output

def run_on_terminal(arguments, columns, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    with subprocess.Popen([LULL, *arguments], stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs,
                          env=environment({"TERM": "xterm", **variables})):
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while data := terminal.read(65536):
                output += data
    return output.decode()


def test_a_terminal_gets_progress_and_a_timeline_that_fit_it(flawed):
    output = run_on_terminal(flawed("cuts-body").arguments(), 60, NO_COLOR=1)
    *progress, summary = output.split("\r\033[K")

    assert any(re.match(r"Cycle 2 of 2: [\d,]+ requests, \d failed", line) for line in progress)
    assert "\033" not in summary
    chart = summary.split("\r\n\r\n")[0].splitlines()
    assert max(map(len, chart + progress)) < 60
    assert "▲" in next(line for line in chart if "└" in line)
    assert re.search(r"^ +failed .*x", summary, re.MULTILINE)
    assert "2 cut: the response stopped before its end" in summary


def test_colour_and_progress_are_for_terminals_only(flawed):
    arguments = flawed("none").arguments(cycles=1)
    assert "\033[32mpassed" in run_on_terminal(arguments, 80)

    run = run_lull(*arguments, env={"TERM": "xterm"})
    assert (run.returncode, run.stderr) == (0, "")
    assert "\033" not in run.stdout
    assert re.search(r"Verdict +passed", run.stdout)


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag, kind=None):
        return sum(name == tag and kind in (None, fields.get("class")) for name, fields in self.elements)


def test_the_report_is_one_page_with_the_actions_and_failures_in_its_chart(flawed, folder):
    result = flawed("cuts-body").drill("--report", folder / "report.html", cycles=3)
    page = Page(folder / "report.html")

    assert f"3 of {result['requests']:,} requests failed" in page.text
    assert (page.count("svg"), page.count("rect", "action")) == (1, 3)
    assert page.count("rect", "failed") > 0
    assert not [tag for tag, fields in page.elements if tag == "script" or {"src", "href"} & set(fields)]
    assert "url(" not in page.text


def test_the_report_shows_markup_as_text(flawed, folder):
    command = "echo '<script>1</script>&amp;'; false"
    flawed("none").drill("--report", folder / "report.html", "--path", '/"><img>', command=command)
    page = Page(folder / "report.html")

    assert page.count("script") == page.count("img") == 0
    assert command in page.text
    assert 'GET /"><img>' in page.text


def test_a_report_that_cannot_be_written_is_an_error(flawed, folder):
    server = flawed("none")
    run = run_lull(*server.arguments("--report", folder / "missing/report.html"))
    assert (run.returncode, server.service.starts) == (1, 0)
    assert "missing/report.html: No such file or directory" in run.stderr

    run = run_lull(*server.arguments("--report", "/dev/full", cycles=1))
    assert run.returncode == 1
    assert "No space left on device" in run.stderr


DIRECT = ["--socket", "missing.sock", "--exec", "true"]


@pytest.mark.parametrize("arguments, complaint", [
    ([], "give the NAME of a service"),
    (DIRECT[:2], "both --socket and --exec"),
    (["--user", "shop", *DIRECT], "either a NAME, or"),
    (["--user", "shop", "--action", "stop"], "restart, reload or idle"),
    (["--user", "shop.service"], "without .service"),
    ([*DIRECT, "now", "please"], 'unexpected "please"'),
    ([*DIRECT, "--action", "reload"], "--action goes with a NAME"),
    ([*DIRECT, "--cycles", "0"], "--cycles takes a number from 1"),
    ([*DIRECT, "--concurrency", "513"], "from 1 to 512"),
    ([*DIRECT, "--max-stall", "soon"], "--max-stall takes a finite span"),
    ([*DIRECT, "--time-limit", "infinity"], "--time-limit takes a finite span"),
    ([*DIRECT, "--method", "GET /"], "--method takes one word"),
    ([*DIRECT, "--path", "/a\r\nX: y"], "--path must begin with /"),
    ([*DIRECT, "--url", "https://127.0.0.1:{port}/"], "must begin with http://"),
    ([*DIRECT, "--url", "http://127.0.0.1:{port}/a", "--path", "/b"], "has a path already"),
    ([*DIRECT, "--url", "http://0.0.0.0:{port}/"], "not on a loopback address"),
])
def test_wrong_usage(folder, port, arguments, complaint):
    run = run_lull("drill", *(word.format(port=port) for word in arguments), cwd=folder,
                   env={"XDG_RUNTIME_DIR": folder})
    assert (run.returncode, run.stdout) == (2, "")
    assert complaint in run.stderr
