"""lull run: waking, sleeping, signals, failures and the APP shorthand."""
import os
import re
import shutil
import signal
import socket
import sys
import time

import pytest

from harness import LULL, Connection, Traffic, encode_request, process, request, run_lull, wait_for

# Takes its listener as the first argument says, and answers with what it was started with.
REPORTER = """
import http.server, json, os, socket, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"arguments": sys.argv[2:], "folder": os.getcwd(), "variables": dict(os.environ)})
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(body.encode())

how = sys.argv[1]
if how == "port":
    listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
elif how == "path":
    listener = socket.create_server(os.environ["PORT"], family=socket.AF_UNIX)
else:
    listener = socket.socket(fileno={"fds": 3, "stdin": 0}[how])
while True:
    with listener.accept()[0] as connection:
        Handler(connection, None, None)
"""


@pytest.fixture
def site(folder):
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("hello")
    (folder / "a.conf").write_text("[Route /]\nRoot=site\n")
    return folder / "site"


@pytest.fixture
def reporter(folder):
    (folder / "reporter.py").write_text(REPORTER)
    return [sys.executable, folder / "reporter.py"]


def in_front_of(app, folder, runner, server=""):
    (folder / "a.conf").write_text(f"{app.config}[Server]\nDrainTimeoutSec=1h\n{server}")
    return runner("-c", "a.conf")


def restart(run):
    earlier = run.log.count("starting the next server")
    run.signal(signal.SIGUSR2)
    run.wait_log("starting the next server", earlier + 1)


def test_no_server_runs_before_a_connection_or_after_the_idle_time(runner, site):
    run = runner("--static", site, "--idle", "50ms")
    inode = os.stat(run.address).st_ino
    for cycle in range(1, 11):
        assert run.status()["state"] == "asleep" and not run.descendants()
        assert run.get().text == "hello"
        run.wait_log("asleep until the next connection", cycle)
    assert os.stat(run.address).st_ino == inode
    process.wait_resting(run.process.pid)


def test_its_sockets_are_private_and_go_when_it_ends(runner, site):
    run = runner("--static", site)
    assert (os.stat(run.address).st_mode & 0o777, run.control.stat().st_mode & 0o777) == (0o660, 0o600)
    assert run.stop() == 0
    assert not os.path.exists(run.address) and not run.control.exists()


def test_each_of_several_listeners_wakes_it(runner, site, folder):
    run = runner("--listen", "127.0.0.1:0", "--listen", "relative.sock", "--static", site, "--idle", "50ms")
    port = int(run.wait_log(r"listening on 127\.0\.0\.1:(\d+)")[0])
    for cycle, address in enumerate([("127.0.0.1", port), folder / "relative.sock", run.address], start=1):
        assert request(address).text == "hello"
        run.wait_log("asleep until the next connection", cycle)


def test_an_app_on_an_abstract_socket_is_for_its_own_user(runner, site, folder):
    run = runner("--listen", f"@{folder}", "--static", site)
    assert request(f"@{folder}").text == "hello"
    arguments = process.command_line(run.status()["pid"]).split()
    config = arguments[-1].replace("self", str(run.status()["pid"]))
    assert f"AllowUsers={os.geteuid()}\n" in run_lull("check", "-c", config, "--print").stdout


def test_a_second_one_leaves_the_first_alone_and_asleep(runner, site):
    run = runner("--static", site)
    second = run_lull("run", "--listen", run.address, "--static", site)
    assert second.returncode == 1 and "it is in use" in second.stderr
    assert run.status()["state"] == "asleep" and "waking" not in run.log
    assert run.get().text == "hello"


@pytest.mark.parametrize("arguments, complaint", [
    (["-c", "a.conf"], "a.conf:2: unknown key Roto in [Route /]; did you mean Root?"),
    (["--static", "missing"], "cannot use the folder missing"),
    (["--", "no-such-program"], "cannot find the program no-such-program"),
    (["--static", ".", "--listen", "missing/b.sock"], "create its folder first"),
    (["--static", ".", "--listen", "a.conf"], "is not a socket"),
    (["--static", ".", "--listen", "x" * 108], "too long"),
    (["--static", ".", "--control", "127.0.0.1:0"], "a control socket is a Unix socket"),
])
def test_it_refuses_at_once_what_could_not_serve(folder, arguments, complaint):
    (folder / "a.conf").write_text("[Route /]\nRoto=.")
    result = run_lull("run", "--listen", "a.sock", *arguments, cwd=folder)
    assert result.returncode == 1 and complaint in result.stderr
    assert os.listdir(folder) == ["a.conf"]


@pytest.mark.parametrize("awake", [False, True])
def test_sighup_reloads_in_the_same_process(runner, site, folder, awake):
    run = runner("-c", "a.conf")
    pid = run.get() and run.status()["pid"] if awake else None
    (folder / "a.conf").write_text("[Route /]\nDeny=yes")
    run.signal(signal.SIGHUP)
    wait_for(lambda: run.status()["generation"] == 2, "the reload")
    assert run.get().status == 404
    assert not awake or run.status()["pid"] == pid


def test_sigusr2_hands_an_idle_connection_to_a_new_server(runner, upstream, folder):
    run = in_front_of(upstream(lambda request: request.respond()), folder, runner)
    descriptors = process.descriptor_count(run.process.pid)
    with Connection(run.address) as connection:
        pids = set()
        for _ in range(3):
            assert connection.post("/", "x").status == 200
            pids.add(run.status()["pid"])
            restart(run)
        assert len(pids) == 3 and connection.get().status == 200
        wait_for(lambda: process.descriptor_count(run.process.pid) == descriptors, "the store to empty")


def test_sigusr2_starts_the_program_that_is_now_installed(runner, site, folder):
    shutil.copy(LULL, folder / "lull")
    run = runner("--static", site, program=folder / "lull")
    assert run.get().status == 200
    os.rename(shutil.copy(LULL, folder / "next"), folder / "lull")
    restart(run)
    assert os.path.samefile(f"/proc/{run.status()['pid']}/exe", folder / "lull")


def test_restarts_and_reloads_behind_nginx_lose_no_post(runner, upstream, nginx, folder):
    app = upstream(lambda request: request.respond())
    run = in_front_of(app, folder, runner)
    os.chmod(run.address, 0o666)
    with Traffic(nginx(run).address) as traffic:
        for _ in range(20):
            traffic.wait_progress()
            run.signal(signal.SIGHUP)
            restart(run)
        traffic.wait_progress()
    assert not traffic.failed
    assert sorted(request.body.decode() for request in app.requests) == sorted(traffic.answered)


def test_signals_sent_while_the_server_starts_are_not_lost(runner, site):
    run = runner("--static", site)
    run.signal(signal.SIGUSR2)
    run.wait_log("waking for a restart")
    restart(run)
    assert run.get().text == "hello"
    assert "the server" not in run.log


def test_ctrl_c_lets_a_request_finish(runner, upstream, folder):
    app = upstream()
    run = in_front_of(app, folder, runner)
    with Connection(run.address).send(encode_request()) as connection:
        slow = app.take()
        os.killpg(run.process.pid, signal.SIGINT)
        wait_for(lambda: run.status()["state"] == "draining", "the drain")
        slow.respond(body="late")
        assert connection.read_response().text == "late"
    assert run.process.wait() == 0


def test_a_second_ctrl_c_cuts_it(runner, upstream, folder):
    app = upstream()
    run = in_front_of(app, folder, runner)
    with Connection(run.address).send(encode_request()):
        app.take()
        run.signal(signal.SIGINT)
        wait_for(lambda: run.status()["state"] == "draining", "the drain")
        run.signal(signal.SIGINT)
        assert run.process.wait() == 0


def test_a_killed_server_leaves_nothing_and_the_next_connection_gets_another(runner, reporter):
    run = runner("--", "sh", "-c", 'trap "" TERM; sleep 600 & exec "$@" fds', "sh", *reporter)
    assert run.get().status == 200
    os.kill(run.status()["pid"], signal.SIGKILL)
    run.wait_log("killed by signal 9")
    wait_for(lambda: not run.descendants(), "the app and its child to go")
    assert run.status()["state"] == "failed" and "signal 9" in run.status()["last_error"]
    assert run.get().status == 200
    assert run.status()["state"] == "serving"


def test_the_server_drains_when_run_is_killed(runner, site):
    run = runner("--static", site)
    assert run.get().status == 200
    run.signal(signal.SIGKILL)
    run.process.wait()
    wait_for(lambda: not run.descendants(), "the server to end")


def test_a_config_that_breaks_in_its_sleep_gives_503_without_a_spin_until_it_is_fixed(runner, site, folder):
    run = runner("-c", "a.conf")
    (folder / "a.conf").write_text("[Route /]\nRoto=site")
    started = time.monotonic()
    for failures in (1, 2):
        assert run.get().status == 503
        run.wait_log("exited with status 78", failures)
    assert time.monotonic() - started >= 1

    status = run_lull("status", "--control", run.control)
    assert status.returncode == 1 and "failed" in status.stdout and "a.conf:2:" in status.stdout
    (folder / "a.conf").write_text("[Route /]\nRoot=site")
    assert run.reload().returncode == 0
    assert run.get().text == "hello"


def test_a_silent_or_confused_control_client_holds_up_nobody(runner, site):
    run = runner("--static", site)

    def connect():
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        client.connect(str(run.control))
        return client

    with connect() as confused:
        confused.send(b"explode")
        assert confused.recv(1024).startswith(b"failed\nunknown request")
    with connect():
        assert run.status()["state"] == "asleep"
    with connect():
        assert run.get().text == "hello"
        assert run.status()["state"] == "serving"


def test_it_tells_its_own_service_manager_only_that_it_listens(runner, site, folder):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        run = runner("--static", site, env={"NOTIFY_SOCKET": folder / "notify"})
        assert manager.recv(1024) == b"READY=1"
        assert run.get().status == 200 and run.stop() == 0
        with pytest.raises(BlockingIOError):
            manager.recv(1024, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("how", ["fds", "stdin", "path", "port"])
def test_a_command_gets_its_listener_in_each_way(runner, reporter, folder, how):
    answer = runner("--app-listen", how, "--", *reporter, how).get().json()
    assert answer["folder"] == str(folder)
    assert not {"NOTIFY_SOCKET", "FDSTORE"} & set(answer["variables"])


def test_arguments_and_folders_stay_text(runner, reporter, folder):
    odd = folder / " a 'b' $HOME %n\\"
    odd.mkdir()
    arguments = ["", "two words", "$HOME", "${PORT}", "$$", "%n", "'\"\\", "a\n[Route /]\nDeny=yes", "#",
                 ";", "--", "café", "\\"]
    answer = runner("--chdir", odd, "--app-listen", "fds", "--", *reporter, "fds", *arguments).get().json()
    assert (answer["arguments"], answer["folder"]) == (arguments, str(odd))


def test_a_command_that_mentions_the_port_gets_one(runner, reporter):
    answer = runner("--", *reporter, "port", "$PORT", "--bind=127.0.0.1:${PORT}").get().json()
    port = answer["variables"]["PORT"]
    assert re.fullmatch(r"\d+", port) and answer["arguments"] == [port, f"--bind=127.0.0.1:{port}"]
