"""Wake=no and NoWakeAgents=: requests that neither start an app nor keep it awake."""
import re
import signal

import pytest

from harness import encode_request, wait_for

BRIEF = "IdleTimeoutSec=400ms"
QUIET = "NoWakeAgents=*bot* 'Uptime Kuma/*'\n" + "".join(
    f"[Route {path}]\nWake=no\n" for path in ["/poll", "/events", "/socket", "/wait", "/stream", "/burn"])
BOT = {"User-Agent": "Mozilla/5.0 (compatible; GoogleBOT/2.1)"}
PROTOCOLS = ["http", "fastcgi", "cgi"]


def poll_until_asleep(service, target, headers=None):
    """Every answer is the app's own or says that it sleeps."""
    def is_refused():
        response = service.get(target, headers)
        assert response.status == 200 or "does not wake it" in response.text
        return response.status == 503

    wait_for(is_refused, "the app to sleep")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_they_do_not_start_the_app_but_reach_it_while_it_runs(stage, puppet, protocol):
    service = stage(server=QUIET, protocol=protocol)
    asked = [("GET", "/poll", None, None), ("POST", "/poll/deeper", None, [b"a"]), ("GET", "/", BOT, None),
             ("GET", "/x/../%70oll", None, None), ("GET", "/", {"User-Agent": "uptime kuma/1 \t"}, None)]
    for request in asked:
        response = service.request(*request)
        assert (response.status, response.headers["Retry-After"], response.closes) == (503, "60", True)
    assert puppet.journal == [] and service.app()["starts"] == 0 and "woken" not in service.log

    assert service.get("/polling", {"User-Agent": "Firefox"}).status == 200
    assert [service.request(*request).status for request in asked] == [200] * len(asked)


def test_the_empty_pattern_is_for_a_request_without_an_agent(stage):
    service = stage(server='NoWakeAgents=""')
    assert service.get("/").status == service.get("/", {"User-Agent": ""}).status == 503
    assert service.get("/", {"User-Agent": "curl"}).status == 200


def test_a_route_that_only_sets_wake_changes_nothing_else(stage, puppet):
    service = stage(server="[Route /api]\nApp=app\nStripPrefix=yes\nHeader=X-Route: api\nWake=no\n"
                           "[Route /api/login]\nWake=yes\n"
                           "[Route /admin]\nDeny=yes\n[Route /admin/x]\nWake=no")
    assert [service.get(path).status for path in ["/api/a", "/admin/x", "/ADMIN/x"]] == [503, 404, 404]
    assert service.get("/api/login").headers["X-Route"] == "api"
    assert puppet.journal[-1][1] == "GET /login"


@pytest.mark.parametrize("target, headers", [("/poll", None), ("/", BOT), ("/burn", None)])
def test_polls_do_not_keep_the_app_awake_whatever_they_cost(stage, puppet, target, headers):
    service = stage(BRIEF, server=QUIET)
    pid = service.get("/").json()["pid"]
    poll_until_asleep(service, target, headers)
    puppet.wait_gone(pid)
    assert service.get(target, headers).status == 503 and puppet.pids() == [pid]


def test_a_costly_stream_does_not_pass_for_computing(stage, puppet):
    service = stage(BRIEF, server=QUIET)
    service.ask("/work?done")
    pid = puppet.wait("GET /work?done")
    stream = service.ask("/events?spinning")
    stream.read_until(b"first")
    puppet.open("done")
    puppet.wait_gone(pid)


def test_polls_do_not_hide_that_the_app_computes(stage, puppet):
    service = stage(BRIEF, server=QUIET)
    service.get("/compute?stop")
    wait_for(lambda: service.get("/poll").json() and service.app()["awake_because"] == "computing")
    puppet.open("stop")
    puppet.wait("computed")
    poll_until_asleep(service, "/poll")


def test_polls_do_not_keep_the_server_awake(stage, folder):
    (folder / "robots.txt").write_text("User-agent: *\n")
    service = stage(server=f"{BRIEF}\n{QUIET}[Route /robots.txt]\nFile=robots.txt", on_demand=True)

    def has_exited():
        robots = service.get("/robots.txt", BOT)
        assert (robots.text, robots.closes, service.get("/poll").status) == ("User-agent: *\n", True, 503)
        return service.exits

    assert wait_for(has_exited, "an idle exit")[0] == 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_event_stream_ends_cleanly_when_the_app_sleeps(stage, puppet, protocol):
    service = stage(BRIEF, server=QUIET, protocol=protocol)
    visitor = service.ask("/work?done")
    wait_for(lambda: service.app()["active"] == 1)
    stream = service.ask("/events?never")
    head = stream.read_head()
    assert (head.status, stream.read_chunk(), service.app()["awake_because"]) == (200, b"first", "request")

    puppet.open("done")
    assert visitor.read_response().status == 200
    assert stream.read_chunk() == b"" and stream.read_to_end() == b""
    wait_for(lambda: service.app()["state"] == "asleep")
    assert service.app()["last_error"] is None and service.get("/events").status == 503


@pytest.mark.parametrize("frames, ending", [
    ("", "880203e9"), ("81026869" + "827e0080" + "00" * 128, "880203e9"),
    ("827f0000000000000001ff", "880203e9"), ("810568", ""), ("817e00", ""), ("880203e8", "")])
def test_a_websocket_is_told_that_the_app_goes_away_but_never_inside_a_frame(stage, puppet, frames, ending):
    service = stage(BRIEF, server=QUIET)
    service.ask("/work?done")
    puppet.wait("GET /work?done")
    tunnel = service.connect()
    assert tunnel.get(f"/socket?{frames}", {"Connection": "Upgrade", "Upgrade": "websocket"}).status == 101
    puppet.open("done")
    assert tunnel.read_to_end().hex() == frames + ending


def test_one_that_is_under_way_finishes_before_the_app_sleeps(stage, puppet):
    service = stage(BRIEF, server=QUIET)
    service.ask("/work?done")
    pid = puppet.wait("GET /work?done")
    slow = service.ask("/wait?gate", "POST", b"order")
    puppet.wait("POST /wait?gate order")
    puppet.open("done")

    # Once the app is due to sleep, the next poll is held back.
    def is_held_back():
        poll = service.ask("/poll")
        return poll if poll.is_quiet(0.2) and service.app()["queued"] > 0 else None

    poll = wait_for(is_held_back)
    puppet.open("gate")
    assert (slow.read_response().status, poll.read_response().status) == (200, 503)
    puppet.wait_gone(pid)


def test_a_long_poll_is_refused_in_the_end_and_a_cut_download_does_not_pass_for_whole(stage, puppet):
    service = stage(BRIEF, server=QUIET)
    service.ask("/work?done")
    pid = puppet.wait("GET /work?done")
    poll, download = service.ask("/wait?never"), service.ask("/stream?never")
    head = download.read_head()
    puppet.open("done")
    assert "does not wake it" in poll.read_response().text
    with pytest.raises(ConnectionError):
        download.read_body(head)
    puppet.wait_gone(pid)


def test_they_do_not_bring_back_an_app_that_has_left_by_itself(stage, puppet):
    service = stage(server=QUIET)
    puppet.wait_gone(service.get("/leave").json()["pid"])
    wait_for(lambda: service.app()["state"] == "asleep")
    assert service.get("/poll").status == 503 and len(puppet.pids()) == 1


def test_a_reload_ends_a_stream_and_loses_no_poll(stage, puppet):
    service = stage("Replace=stop-first", server=QUIET)
    service.get("/")
    stream = service.ask("/events?never")
    head = stream.read_head()
    assert stream.read_chunk() == b"first"
    puppet.release("slow")
    service.signal(signal.SIGHUP)
    assert stream.read_body(head) == b""
    puppet.wait("start", 2)
    poll = service.ask("/poll")
    wait_for(lambda: service.app()["queued"] == 1)
    puppet.open("boot")
    assert poll.read_response().json()["release"] == "slow"


def test_a_stop_ends_their_streams_at_once_but_lets_a_poll_finish(stage, puppet):
    service = stage(server=f"DrainTimeoutSec=1h\n{QUIET}")
    service.get("/")
    stream, tunnel, poll = service.ask("/events?never"), service.connect(), service.ask("/wait?gate")
    head = stream.read_head()
    assert stream.read_chunk() == b"first"
    assert tunnel.get("/socket?", {"Connection": "Upgrade", "Upgrade": "websocket"}).status == 101
    puppet.wait("GET /wait?gate")
    status = wait_for(lambda: (status := service.status())["awake_because"] == "app" and status)
    assert 0 < status["sleeps_in_ms"] <= 300_000

    service.begin_stop()
    assert stream.read_body(head) == b"" and tunnel.read_to_end().hex() == "880203e9"
    tunnel.close()
    puppet.open("gate")
    assert poll.read_response().status == 200


def test_a_server_that_someone_else_runs_gets_them(serve, stage):
    other = stage()
    service = serve(f"[Route /]\nApp=a\nWake=no\n[App a]\nConnect={other.address}")
    assert service.get("/").status == 200


def test_a_wake_is_logged_once_without_its_query(stage, puppet):
    puppet.release("slow")
    service = stage(BRIEF)
    headers = {"User-Agent": "Feed\u009b%s\\x41", "X-Forwarded-For": "192.0.2.7"}
    first = service.connect().send(encode_request("GET", "/feed%0A?token=secret", headers))
    puppet.wait("start")
    second = service.ask("/second")
    puppet.open("boot")
    assert first.read_response().status == second.read_response().status == 200
    puppet.wait_gone(puppet.pids()[0])
    service.get("/again")
    assert re.findall(r"app app woken by (.*); ready after [\d.]+ms", service.log) == [
        r"GET /feed%0A from 192.0.2.7 (Feed\xc2\x9b%s\x5cx41)", "GET /again from 127.0.0.1 (no agent)"]


def test_a_wake_that_fails_is_logged_too(stage, puppet):
    puppet.release("broken")
    service = stage()
    assert service.get("/").status == 503
    assert re.search(r"woken by GET / .*; still no answer after", service.log)


def test_without_an_app_the_request_that_starts_the_server_is_the_wake(serve):
    service = serve("[Route /]\nRoot=.", on_demand=True)
    service.get("/first")
    service.get("/second")
    service.restart()
    service.get("/third")
    assert re.findall(r"server woken by GET (\S+)", service.log) == ["/first"]
