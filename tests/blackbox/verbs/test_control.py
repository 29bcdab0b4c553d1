"""lull status and lull reload, as clients of a control socket."""
import json
import pty
import re
import socket
import subprocess
import sys
import threading

import pytest

from harness import LULL, SOURCE, encode_request, run_lull, wait_for
from harness.build import environment

FILES = "[Route /]\nRoot=.\n"
BROKEN_APP = """[App shop]
ExecStart=sh -c "printf 'bad \\\\033[2J \\\\377\\\\nnews' >&2; exit 3"
[Route /]
App=shop"""


def show(service, **options):
    return run_lull("status", "--control", service.control, **options)


@pytest.fixture
def scripted(folder, cleanup):
    """scripted(*answers) is the path of a control socket that gives them in turn; None closes without one."""

    def scripted(*answers):
        listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(str(folder / "scripted"))
        listener.listen()

        def answer_all():
            for answer in answers:
                with listener.accept()[0] as client:
                    if client.recv(1024) and answer:
                        client.send(answer)

        threading.Thread(target=answer_all, daemon=True).start()
        return folder / "scripted"

    return scripted


def test_status_tells_what_keeps_a_service_awake(serve, upstream):
    app = upstream()
    service = serve(app.config)
    connection = service.connect().send(encode_request())
    slow = app.take()

    status = service.status()
    assert (status["state"], status["pid"], status["generation"]) == ("serving", service.pid, 1)
    assert (status["connections"], status["sleeps_in_ms"]) == (1, None) and status["memory_bytes"] > 0
    assert [(each["name"], each["active"], each["awake_because"]) for each in status["apps"]] == [
        ("app", 1, "request")]
    text = show(service).stdout
    assert text.startswith("server: serving\n") and "Awake because: request" in text.split("app app: ")[1]

    slow.respond()
    connection.read_response()
    connection.close()
    assert 0 < wait_for(lambda: service.status()["sleeps_in_ms"], "the idle timer") <= 300_000
    assert service.status()["requests"] == 1
    assert re.search(r"Last request: .* ago\n(.*\n)? *Sleeps in: [45]min", show(service).stdout)


def test_status_has_the_same_keys_asleep_and_awake_and_the_manual_names_them(runner, folder):
    (folder / "a.conf").write_text("[App a]\nExecStart=true\n[Route /]\nDeny=yes")
    run = runner("-c", "a.conf")
    asleep = run.status()
    run.get()
    awake = run.status()
    assert (asleep["state"], asleep["pid"], asleep["apps"][0]["state"]) == ("asleep", None, "asleep")
    assert awake["state"] == "serving"
    assert asleep.keys() == awake.keys() and asleep["apps"][0].keys() == awake["apps"][0].keys()
    manual = (SOURCE / "man/lull.1.scd").read_text()
    assert not [key for key in [*awake, *awake["apps"][0]] if f"*{key}*" not in manual]


def test_memory_counts_the_descendants_of_an_app(serve):
    hog = "import time; kept = b'x' * 2**26; print('full', flush=True); time.sleep(600)"
    service = serve(f"""[App a]\nExecStart=sh -c "{sys.executable} -c \\"{hog}\\"; true"\n[Route /]\nApp=a""")
    before = service.status()["memory_bytes"]
    with service.connect().send(encode_request()):
        service.wait_log("full")
        assert service.status()["memory_bytes"] - before > 2**25


def test_the_last_words_of_an_app_stay_text(serve):
    service = serve(BROKEN_APP)
    assert service.get().status == 503
    assert "news" in service.status()["apps"][0]["last_error"]
    reload = service.reload()
    assert (reload.returncode, reload.stdout) == (1, "")
    for text in [show(service).stdout, reload.stderr]:
        assert "status 3" in text and "bad \\x1b[2J \\xff" in text and "\033" not in text


@pytest.mark.parametrize("variables, coloured",
                         [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_is_for_a_terminal_that_wants_it(serve, variables, coloured):
    service = serve(FILES)
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as screen, open(terminal, "wb") as terminal:
        subprocess.run([LULL, "status", "--control", service.control], stdout=terminal, check=True,
                       env=environment(variables))
        assert (b"\033[" in screen.read(4096)) == coloured


def test_both_find_the_control_socket_in_the_runtime_directory(serve):
    service = serve(FILES)
    variables = {"RUNTIME_DIRECTORY": f"{service.folder}:/other"}
    assert run_lull("reload", env=variables).returncode == 0
    assert json.loads(run_lull("status", "--json", env=variables).stdout)["generation"] == 2


def test_without_a_server_status_is_asleep_but_reload_fails(serve):
    service = serve(FILES, on_demand=True)
    status = show(service)
    assert (status.returncode, status.stdout) == (0, "server: asleep\n") and "no server" in status.stderr
    reload = service.reload()
    assert reload.returncode == 1 and "no server is listening" in reload.stderr
    assert service.starts == 0


@pytest.mark.parametrize("verb", ["status", "reload"])
def test_a_path_that_is_no_control_socket_is_an_error(serve, folder, verb):
    service = serve(FILES, on_demand=True)
    for path, complaint in [(service.address, "is not a control socket"), (service.config, "no server"),
                            (folder / "missing/control", "no server")]:
        result = run_lull(verb, "--control", path)
        assert (result.returncode, result.stdout) == (1, "") and complaint in result.stderr
    assert service.starts == 0


@pytest.mark.parametrize("verb", ["status", "reload"])
def test_an_answer_from_another_kind_of_server_is_an_error(scripted, verb):
    result = run_lull(verb, "--control", scripted(b"220 hello"))
    assert result.returncode == 1 and "does not answer as a lull control socket does" in result.stderr


def test_status_gives_up_on_a_frozen_server(serve):
    service = serve(FILES)
    with service.frozen():
        result = show(service)
    assert result.returncode == 1 and "did not answer within 5s" in result.stderr


def test_reload_asks_the_successor_of_a_server_that_is_leaving(scripted):
    result = run_lull("reload", "--control", scripted(b"stopping\n", None, b"ok\ngeneration 2"))
    assert (result.returncode, result.stdout) == (0, "generation 2\n")


def test_reload_wakes_a_sleeping_server_to_prove_its_apps(runner, folder):
    (folder / "a.conf").write_text(BROKEN_APP)
    result = runner("-c", "a.conf").reload()
    assert result.returncode == 1 and "news" in result.stderr


def test_reload_with_a_wrong_config_lets_it_sleep(runner, folder):
    (folder / "a.conf").write_text(FILES)
    run = runner("-c", "a.conf")
    (folder / "a.conf").write_text("[Route /]\nRoto=.")
    result = run.reload()
    assert result.returncode == 1 and "a.conf:2: unknown key" in result.stderr
    assert "waking" not in run.log and "a.conf:2:" in run.status()["last_error"]


def test_reloads_succeed_whenever_they_meet_an_idle_exit(runner, folder):
    run = runner("--static", folder, "--idle", "2ms")
    for _ in range(50):
        result = run.reload()
        assert result.returncode == 0, result.stderr


def test_the_table_of_no_services_is_empty(folder):
    variables = {"XDG_CONFIG_HOME": folder}
    text = run_lull("status", "--user", env=variables)
    assert (text.returncode, text.stdout) == (0, "") and "`lull new`" in text.stderr
    assert run_lull("status", "--user", "--json", env=variables).stdout == "[]\n"


def test_a_name_without_systemd_names_that_as_the_cause(folder):
    result = run_lull("status", "--user", "shop", env={"XDG_CONFIG_HOME": folder, "XDG_RUNTIME_DIR": folder})
    assert result.returncode == 1 and "systemd" in result.stderr
