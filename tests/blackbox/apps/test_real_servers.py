"""Supervision with servers that were not written for lull."""
import importlib.util
import sys

import pytest

from harness import encode_request, process, require, wait_for
from harness.sites import write_files

DJANGO = """
import os, django.conf, django.core.wsgi, django.http, django.urls
django.conf.settings.configure(ALLOWED_HOSTS=["shop.test"], ROOT_URLCONF=__name__, SECRET_KEY="test",
                               MIDDLEWARE=["django.middleware.common.CommonMiddleware"])
urlpatterns = [django.urls.path("", lambda request: django.http.HttpResponse(%s))]
application = django.core.wsgi.get_wsgi_application()
"""

FASTAPI = """
import os, pathlib, time, fastapi
app = fastapi.FastAPI()

def task():
    while not os.path.exists("gate"):
        time.sleep(0.05)
    pathlib.Path("done").touch()

@app.post("/")
def start(tasks: fastapi.BackgroundTasks):
    tasks.add_task(task)
    return os.getpid()

@app.get("/")
def pid():
    return os.getpid()
"""


def require_module(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"python3-{name} is not installed")


def test_300_clients_wake_pythons_own_server(serve, folder):
    write_files(folder, {"site/index.html": "hello"})
    service = serve(f"[Route /]\nApp=a\n[App a]\nListen=port\nWorkingDirectory=site\nResponseTimeoutSec=20\n"
                    f"ExecStart={sys.executable} -m http.server --bind 127.0.0.1 ${{PORT}}", start=False)
    clients = [service.connect().send(encode_request()) for _ in range(300)]
    service.start()
    assert [client.read_response().text for client in clients] == ["hello"] * 300


def test_a_django_release_whose_every_view_raises_is_refused_also_after_a_sleep(serve, folder):
    require_module("django")
    write_files(folder, {"shop.py": DJANGO % "'good'"})
    service = serve(f"[Route /]\nApp=a\n[App a]\nExecStart={require('gunicorn')} shop\nWorkingDirectory=.\n"
                    "Environment=PYTHONDONTWRITEBYTECODE=1", env={"STATE_DIRECTORY": folder})
    assert service.get("/", {"Host": "shop.test"}).text == "good"
    write_files(folder, {"shop.py": DJANGO % "1 / 0"})
    assert "answered 500" in service.reload().stderr
    assert service.get("/", {"Host": "shop.test"}).text == "good"
    service.restart()
    assert "answered 500" in service.reload().stderr


def test_a_background_task_of_fastapi_survives_an_idle_stop(runner, folder):
    require_module("fastapi")
    write_files(folder, {"app.py": FASTAPI})
    run = runner("--idle", "200ms", "--", require("uvicorn"), "app:app")
    old = run.post("/").json()
    run.wait_log("Waiting for background tasks")
    assert run.get("/").json() != old
    (folder / "gate").touch()
    wait_for(lambda: process.state(old) is None, "the old process to end")
    assert (folder / "done").exists()


def test_a_gunicorn_worker_that_is_forked_around_the_sigterm_does_not_stall_the_stop(serve, folder):
    """The hook widens the moment in which a new worker still has its master's signal handlers."""
    write_files(folder, {"app.py": "def app(environ, start):\n    start('200 OK', [])\n    return [b'ok']\n",
                         "gunicorn.conf.py": "import time\nworkers = 2\ngraceful_timeout = 3600\n"
                                             "def post_fork(server, worker):\n"
                                             "    time.sleep(0.8 if worker.age == 2 else 0)\n"})
    service = serve(f"[Route /]\nApp=a\n[App a]\nExecStart={require('gunicorn')} app:app\n"
                    "WorkingDirectory=.\nStopTimeoutSec=1h")
    assert service.get("/").text == "ok"
    assert service.stop() == 0


def test_gunicorn_with_daemon_is_named_as_the_cause(serve, folder):
    write_files(folder, {"app.py": "def app(environ, start):\n    start('200 OK', [])\n    return [b'ok']\n"})
    service = serve("[Route /]\nApp=a\n[App a]\nListen=path\nWorkingDirectory=.\n"
                    f"ExecStart={require('gunicorn')} --daemon --bind unix:${{PORT}} app:app")
    result = service.reload()
    assert result.returncode == 1 and "remove --daemon" in result.stderr
    wait_for(lambda: service.processes() == [service.pid], "the daemon to be ended")
