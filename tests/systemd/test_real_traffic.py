"""Django, Express and PHP serve mixed traffic through reloads, behind the snippet that `lull new` prints."""
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from harness import wait_for

RELOADS = 3
CLIENTS = 6
REQUESTS_PER_RELEASE = 150

# Each app answers /echo with "RELEASE ID BODY", and writes down the ID of each POST.
DJANGO = """
import os
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", USE_I18N=False,
                   MIDDLEWARE=["django.middleware.common.CommonMiddleware"])

def echo(request):
    if request.method == "POST":
        with open(os.environ["STATE_DIRECTORY"] + "/ledger", "a") as ledger:
            ledger.write(request.GET["id"] + "\\n")
    parts = ["@RELEASE@ ", request.GET["id"] + " ", request.body]
    return StreamingHttpResponse(parts) if "streamed" in request.GET else HttpResponse(parts)

urlpatterns = [path("", lambda request: HttpResponse()), path("echo", echo)]
application = get_wsgi_application()
"""
EXPRESS = """
const express = require("express"), fs = require("fs"), { WebSocketServer } = require("ws");

const app = express();
app.get("/", (request, response) => response.end());
app.all("/echo", express.text({ type: "*/*", limit: "1mb" }), (request, response) => {
    const posted = request.method == "POST";
    if (posted)
        fs.appendFileSync(process.env.STATE_DIRECTORY + "/ledger", request.query.id + "\\n");
    const text = `@RELEASE@ ${request.query.id} ${posted ? request.body : ""}`;
    if ("streamed" in request.query)
        response.write(text, () => response.end());
    else
        response.send(text);
});
new WebSocketServer({ server: app.listen(process.env.PORT) }).on("connection", (socket) => {
    socket.on("error", () => {});
    socket.on("message", (data) => socket.send(`@RELEASE@ ${data}`));
    socket.send("hello");
});
"""
PHP = """<?php
if (!isset($_GET["id"]))
    exit;
if ($_SERVER["REQUEST_METHOD"] == "POST")
    file_put_contents(getenv("STATE_DIRECTORY") . "/ledger", $_GET["id"] . "\\n", FILE_APPEND);
echo "@RELEASE@ ", $_GET["id"], " ";
if (isset($_GET["streamed"]))
    flush();
readfile("php://input");
"""
APPS = {
    "Django": ("shop.py", DJANGO, ["--chdir", "current", "--", "gunicorn", "--threads", "4", "shop"]),
    "Express": ("server.js", EXPRESS, ["--chdir", "current", "--app-listen", "path",
                                       "--", "env", "NODE_PATH=/usr/share/nodejs", "node", "server.js"]),
    "PHP": ("index.php", PHP, ["--php", "current"]),
}
HANDSHAKE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
             "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}


def read_message(connection):
    kind, size = connection.read(2)
    assert kind == 0x81
    return connection.read(size).decode()


def echo_message(connection, text):
    """Returns the release that answered. A mask of zeros leaves the text as it is."""
    connection.send(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text.encode())
    release, echoed = read_message(connection).split(" ")
    assert echoed == text
    return int(release)


class Visitors:
    """Clients that check each answer and never retry, for the length of a `with` block."""

    def __init__(self, container, host, kinds):
        self.container, self.host, self.kinds = container, {"Host": host}, kinds
        self.done = []  # the kind of each request
        self.posted = []
        self.releases = set()
        self._ids = map(str, itertools.count())
        self._over = threading.Event()
        self._pool = ThreadPoolExecutor(CLIENTS)

    def __enter__(self):
        self._clients = [self._pool.submit(self._run, Random(seed)) for seed in range(CLIENTS)]
        return self

    def __exit__(self, *exception):
        self._over.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()

    def wait_for(self, condition, what):
        wait_for(lambda: condition() or any(client.done() for client in self._clients), what)

    def wait_for_release(self, release):
        self.wait_for(lambda: release in self.releases, f"release {release}")
        goal = len(self.done) + REQUESTS_PER_RELEASE
        self.wait_for(lambda: len(self.done) >= goal, "more traffic")

    def open_websocket(self):
        connection = self.container.connect(80)
        assert connection.get("/", self.host | HANDSHAKE).status == 101
        assert read_message(connection) == "hello"
        return connection

    def _run(self, dice):
        while not self._over.is_set():
            with self.container.connect(80) as connection:
                for kind in dice.choices(self.kinds, k=20):
                    getattr(self, f"_{kind}")(connection, next(self._ids), dice)
                    self.done.append(kind)
                    self._over.wait(0.02)

    def _ask(self, connection, method, identifier, dice, body=None):
        target = f"/echo?id={identifier}{dice.choice(['', '&streamed'])}"
        response = connection.request(method, target, self.host | {"Content-Type": "text/plain"}, body)
        assert response.status == 200, f"{method} {target}"
        if method != "HEAD":
            release, *echoed = response.text.split(" ")
            assert echoed == [identifier, body or ""]
            self.releases.add(int(release))

    def _get(self, connection, identifier, dice):
        self._ask(connection, "GET", identifier, dice)

    def _head(self, connection, identifier, dice):
        self._ask(connection, "HEAD", identifier, dice)

    def _post(self, connection, identifier, dice):
        self._ask(connection, "POST", identifier, dice, f"{identifier};" * dice.choice([1, 100, 20_000]))
        self.posted.append(identifier)

    def _websocket(self, connection, identifier, dice):
        with self.open_websocket() as websocket:
            echo_message(websocket, identifier)


@pytest.mark.parametrize("name", APPS)
def test_mixed_traffic_through_reloads_has_no_failed_request(reserve, run_proxy, container, undo, name):
    file, code, app = APPS[name]
    site = reserve()

    def switch_to(release):
        site.write(f"{release}/{file}", code.replace("@RELEASE@", str(release)))
        link = container.path(f"{site.folder}/next")
        link.symlink_to(str(release))
        link.rename(link.with_name("current"))

    switch_to(0)
    run_proxy("nginx", site.lull("new", "--now", *app, cwd=site.folder).stdout)
    kinds = ["get", "head", "post", *(["websocket"] if name == "Express" else [])]

    with Visitors(container, f"{site.name}.localhost", kinds) as visitors:
        visitors.wait_for_release(0)
        for release in range(1, RELOADS + 1):
            lasting = undo.enter_context(visitors.open_websocket()) if "websocket" in kinds else None
            switch_to(release)
            site.lull("reload")
            visitors.wait_for_release(release)
            if lasting:
                assert echo_message(lasting, "still-here") == release - 1
                lasting.close()

    print(Counter(visitors.done))
    assert set(visitors.done) == set(kinds)
    assert visitors.releases == set(range(RELOADS + 1))
    ledger = container.run("cat", f"/var/lib/lull/{site.name}/ledger").stdout.split()
    assert sorted(ledger) == sorted(visitors.posted)
    assert site.show("NRestarts") == "0"
