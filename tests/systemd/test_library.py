"""The examples of liblull, built outside the checkout, as a unit's ExecStart= and as an [App]."""
import json
import shutil

import pytest

from harness import SOURCE
from harness.library import Installation, run

NOTES_SOCKET = "/run/notes.sock"


@pytest.fixture(scope="module")
def examples(container, tmp_path_factory):
    """Puts the programs into /opt/examples, since the container's /usr is read-only."""
    folder = tmp_path_factory.mktemp("examples")
    installed = Installation(folder / "installed")
    target = container.path("/opt/examples")
    target.mkdir(parents=True)
    shutil.copy(installed.build_notes(folder), target)
    flags = installed.flags("--cflags", "--libs", "lull")
    run("cc", "-o", target / "hello", SOURCE / "examples/hello.c", *flags)
    container.run("ldconfig", "-X", "/" + str(installed.libdir.relative_to(installed.root)))


@pytest.fixture
def unit(container, examples):
    """unit(command) enables the units of examples/notes with another ExecStart=."""

    def unit(command):
        for name in ["notes.socket", "notes.service"]:
            text = (SOURCE / "examples/notes" / name).read_text()
            container.write(f"/etc/systemd/system/{name}", text.replace("/usr/local/bin/notes", command))
        container.systemctl("daemon-reload")
        container.systemctl("enable", "--now", "notes.socket")

    yield unit
    container.systemctl("disable", "--now", "notes.socket")
    container.systemctl("stop", "notes.service")
    container.systemctl("clean", "--what=state", "notes.service")


def ask(container, path, *options, socket=NOTES_SOCKET):
    return container.curl(f"http://localhost{path}", *options, socket=socket, user="www-data")


def test_hello_is_a_units_exec_start(container, unit):
    unit("/opt/examples/hello")
    assert container.show("notes.service", "ActiveState") == "inactive"
    assert ask(container, "/hello") == (200, "hello\n")
    container.systemctl("reload", "notes.service")
    status = json.loads(container.run("lull", "status", "notes", "--json").stdout)
    assert (status["state"], status["generation"], status["requests"]) == ("serving", 2, 1)


def test_notes_keeps_its_writes_across_restarts_and_an_idle_exit(container, unit):
    container.write("/etc/notes.conf", "[Server]\nIdleTimeoutSec=500ms\n")
    unit("/opt/examples/notes -c /etc/notes.conf")
    written = []
    for text in ["one", "two", "three"]:
        status, body = ask(container, "/notes", "--data", json.dumps({"text": text}))
        assert status == 201
        written.append(json.loads(body))
        container.systemctl("restart", "notes.service")
    container.wait_for_state("notes.service", "inactive")
    assert container.show("notes.service", "Result") == "success"
    assert json.loads(ask(container, "/notes")[1]) == written


def test_an_app_gets_new_code_by_a_reload(container, examples):
    def deploy(name):
        container.run("ln", "-sfn", name, "/opt/examples/current")

    socket = "/run/linked/linked.sock"
    deploy("hello")
    container.run("lull", "new", "linked", "--now", "--proxy-group=www-data", "--", "/opt/examples/current")
    try:
        assert ask(container, "/hello", socket=socket) == (200, "hello\n")
        deploy("notes")
        container.run("lull", "reload", "linked")
        assert ask(container, "/notes", "--data", '{"text": "milk"}', socket=socket)[0] == 201
        container.run("lull", "reload", "linked")
        assert json.loads(ask(container, "/notes", socket=socket)[1]) == [{"id": 1, "text": "milk"}]
    finally:
        container.run("lull", "remove", "linked")
