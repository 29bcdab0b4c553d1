"""The Python, Node and Go apps in examples/, each from its own config, deployed with `lull deploy`."""
import asyncio
import itertools
import os
import random
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from harness import BUILD, LULL, PATIENCE, SOURCE, encode_request, process, require, run_lull, wait_for
from harness.build import environment
from harness.runner import Runner
from harness.sites import write_files

SHORT_IDLE = "IdleTimeoutSec=200ms"


@dataclass
class Runtime:
    example: str
    source: str
    greeting: str
    command: str  # as typed after `lull run --`
    mistake: str  # appended to the source, it stops the app from starting
    complaint: str
    keys: str = ""  # for its [App] section


PYTHON_MISTAKE = ("import no_such_module\n", "ModuleNotFoundError: No module named 'no_such_module'")
NODE_MISTAKE = ("const = 1;\n", "SyntaxError: Unexpected token '='")
GO_MISTAKE = ('func init() { panic("no database") }\n', "panic: no database")

RUNTIMES = {
    "flask": Runtime("flask", "app.py", "Hello from Flask\n", "gunicorn app:app", *PYTHON_MISTAKE),
    "asgi": Runtime("asgi", "app.py", "Hello from ASGI\n", "uvicorn app:app", *PYTHON_MISTAKE),
    "express": Runtime("express", "server.js", "Hello from Express\n", "node server.js", *NODE_MISTAKE),
    "npm": Runtime("express", "server.js", "Hello from Express\n", "npm start", *NODE_MISTAKE,
                   keys="ExecStart=npm start"),
    "go": Runtime("go", "server.go", "Hello from Go\n", "./server", *GO_MISTAKE),
}


class Site:
    """Copies of one example in numbered folders, and a link to the current one."""

    def __init__(self, folder, runtime):
        self.folder = folder
        self.runtime = runtime
        self.current = folder / "current"
        self.service = None
        self._keys = ""
        self._numbers = itertools.count(1)

    def release(self, edit=lambda source: source):
        runtime = self.runtime
        release = shutil.copytree(SOURCE / "examples" / runtime.example,
                                  self.folder / f"release{next(self._numbers)}")
        source = release / runtime.source
        source.write_text(edit(source.read_text()))
        drop_in = (f"[Server]\nReleaseLink={self.current}\n"
                   f"[App {runtime.example}]\n{runtime.keys}\n{self._keys}")
        write_files(release, {"lull.conf.d/test.conf": drop_in})
        if source.suffix == ".go":
            subprocess.run([require("go"), "build", source], cwd=release, check=True,
                           env=environment({"GOCACHE": BUILD / "go-cache", "GOPROXY": "off"}))
        return release

    def start(self, serve, keys=""):
        self._keys = keys
        self.current.symlink_to(self.release())
        self.service = serve(command=[LULL, "serve", "-c", self.current / "lull.conf"],
                             env={"HOME": self.folder})
        return self.service

    def deploy(self, edit):
        return run_lull("deploy", "--control", self.service.control, self.release(edit))

    def app(self):
        return self.service.status()["apps"][0]

    def app_processes(self):
        return set(self.service.processes()) - {self.service.pid}

    def wait_asleep(self):
        wait_for(lambda: self.app()["state"] == "asleep", "the app to sleep")
        assert self.app_processes() == set()
        assert self.app()["failures"] == 0
        assert "killing" not in self.service.log


@pytest.fixture(params=RUNTIMES)
def site(request, folder):
    runtime = RUNTIMES[request.param]
    require("go" if runtime.example == "go" else runtime.command.split()[0])
    if runtime.example == "express" and not os.path.isdir("/usr/share/nodejs/express"):
        pytest.skip("node-express is not installed")
    return Site(folder, runtime)


def only(*names):
    return pytest.mark.parametrize("site", names, indirect=True)


def test_an_app_wakes_streams_and_sleeps_without_a_trace(site, serve, nginx):
    service = site.start(serve, SHORT_IDLE)
    proxy = nginx(service, location="proxy_set_header X-Forwarded-For 192.0.2.7;"
                                    "proxy_set_header X-Forwarded-Proto https;")
    assert site.app_processes() == set()

    with proxy.connect().send(encode_request("GET", "/events")) as stream:
        assert stream.read_head().headers["Content-Type"].startswith("text/event-stream")
        # The ticks are further apart than the idle timeout.
        for tick in range(2):
            assert stream.read_until(b"\n\n").endswith(b"data: %d\n\n" % tick)
        assert site.app()["awake_because"] == "event stream"
        assert proxy.get("/").text == site.runtime.greeting
        assert proxy.get("/client").json() == {"address": "192.0.2.7", "scheme": "https"}
        assert proxy.get("/missing").status == 404

    site.wait_asleep()
    assert site.app()["starts"] == 1


def test_a_good_deploy_replaces_the_code_and_a_broken_one_does_not(site, serve):
    service = site.start(serve)
    client = service.connect()
    assert client.get("/").text == site.runtime.greeting
    first = site.app_processes()

    result = site.deploy(lambda source: source.replace("Hello", "Welcome"))
    assert result.returncode == 0, result.stderr
    welcome = site.runtime.greeting.replace("Hello", "Welcome")
    assert client.get("/").text == welcome
    wait_for(lambda: not any(map(process.state, first)), "the old code to stop")
    good, pid = site.current.resolve(), site.app()["pid"]

    result = site.deploy(lambda source: source + site.runtime.mistake)
    assert result.returncode == 1 and site.runtime.complaint in result.stderr
    assert client.get("/").text == welcome
    assert (site.current.resolve(), site.app()["pid"]) == (good, pid)
    assert service.get("/~/health").status == 200


@only("asgi", "express")
def test_a_websocket_keeps_its_app_awake_and_outlives_a_deploy(site, serve, nginx):
    websockets = pytest.importorskip("websockets")
    proxy = nginx(site.start(serve, SHORT_IDLE))

    async def talk():
        async with websockets.unix_connect(proxy.address, "ws://localhost/echo", open_timeout=PATIENCE,
                                           ping_interval=None) as peer:
            await peer.send("Grüße")
            assert await peer.recv() == "Grüße"
            assert site.app()["awake_because"] == "websocket"

            assert site.deploy(lambda source: source.replace("Hello", "Welcome")).returncode == 0
            assert proxy.get("/").text.startswith("Welcome")
            wait_for(lambda: site.app()["state"] == "asleep", "the new code to sleep")

            bulk = random.Random(0).randbytes(512 * 1024)
            await peer.send(bulk)
            assert await peer.recv() == bulk
        return peer.close_code

    assert asyncio.run(talk()) == 1000
    wait_for(lambda: not site.app_processes(), "the old code to stop")
    site.wait_asleep()


@only("flask")
def test_a_job_that_holds_the_lock_finishes_before_the_app_sleeps(site, serve):
    service = site.start(serve, SHORT_IDLE)
    assert service.post("/jobs").status == 202
    site.wait_asleep()
    assert service.log.index("the job is done") < service.log.index("stopping app flask")


def test_lull_run_needs_nothing_but_the_command(site, folder, cleanup):
    runner = Runner(folder, "--idle", "200ms", "--chdir", site.release(), "--", *site.runtime.command.split(),
                    env={"HOME": folder, "NODE_PATH": "/usr/share/nodejs"})
    cleanup.callback(runner.close)
    assert runner.get("/").text == site.runtime.greeting
    wait_for(lambda: not runner.descendants(), "lull and the app to exit")
