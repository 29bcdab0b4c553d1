"""Apps that listen in an unexpected place, or cannot start for a reason that their output does not tell."""
import socket

import pytest

from harness import require
from harness.sites import write_files

WSGI = "def app(environ, start):\n    start('200 OK', [])\n    return [b'hello']\n"


def test_an_app_may_bind_its_port_on_the_ipv6_loopback(stage, puppet):
    puppet.release("ipv6")
    service = stage(listen="port")
    assert service.post("/echo", "hello").text == "hello"

    for release in "ipv4", "ipv6 again":
        puppet.release(release)
        assert service.reload().returncode == 0
        assert service.get("/").json()["release"] == release


def test_a_stranger_on_the_ipv6_loopback_gets_no_request(stage, puppet):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as stranger:
        puppet.release("slow")
        service = stage(f"Port={stranger.getsockname()[1]}", listen="port")
        client = service.ask("/")
        stranger.settimeout(30)
        for _ in range(3):
            with stranger.accept()[0] as look:
                assert look.recv(100) == b""
        puppet.open("boot")
        assert client.read_response().json()["release"] == "slow"


@pytest.fixture
def gunicorn(serve, folder):
    require("gunicorn")
    write_files(folder, {"a.py": WSGI})
    return lambda keys: serve(f"[Route /]\nApp=a\n[App a]\nWorkingDirectory={folder}\n{keys}\n")


@pytest.mark.parametrize("command, keys", [
    ("sh -c 'true; gunicorn --bind unix:own a:app; true'", "StartTimeoutSec=1"),
    ("sh -c 'true; gunicorn --bind unix:own a:missing; true'", ""),
    ("./wrapper", "StartTimeoutSec=1"),
], ids=["listens elsewhere", "exits", "script"])
def test_a_server_that_is_the_child_of_a_shell_is_told_to_exec(gunicorn, folder, command, keys):
    write_files(folder, {"wrapper": "#!/bin/bash\ngunicorn --bind unix:own a:app\ntrue\n"})
    (folder / "wrapper").chmod(0o755)
    service = gunicorn(f"ExecStart={command}\n{keys}")
    assert service.get("/").status == 503
    assert "put exec before its command" in service.status()["apps"][0]["last_error"]


def test_with_exec_it_serves(gunicorn):
    assert gunicorn("ExecStart=sh -c 'true; exec gunicorn a:app'").get("/").text == "hello"


def test_a_server_that_cannot_run_twice_is_told_to_stop_first(gunicorn):
    service = gunicorn("ExecStart=gunicorn --pid pid a:app")
    assert service.get("/").text == "hello"
    result = service.reload()
    assert result.returncode == 1 and "Replace=stop-first" in result.stderr
    assert service.get("/").text == "hello"

    config = service.config.read_text()
    service.config.write_text(config.replace("ExecStart=", "ExecStart=env no-such-program "))
    result = service.reload()
    assert "status 127" in result.stderr and "stop-first" not in result.stderr

    (service.config.parent / "typo.py").write_text("def app():\n")
    service.config.write_text(config.replace("--pid pid a:app", f"--chdir {service.config.parent} typo:app"))
    result = service.reload()
    assert "IndentationError" in result.stderr and "stop-first" not in result.stderr

    service.config.write_text(config + "Replace=stop-first\n")
    assert service.reload().returncode == 0
    assert service.get("/").text == "hello"


def test_a_failure_with_no_other_copy_and_no_shell_names_neither_cure(stage, puppet):
    puppet.release("broken")
    result = stage().reload()
    assert result.returncode == 1 and "before it answered" in result.stderr
    assert "stop-first" not in result.stderr and "exec " not in result.stderr
