"""Every allocation of an operation fails in turn. docs/faults.md states the outcomes."""
import contextlib
import ctypes
import itertools
import mmap
import signal
import subprocess
from pathlib import Path

import pytest

from harness import encode_request, process, require, wait_for

FOR_EVER = 2**62

failures = pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])


class Plan(ctypes.Structure):
    """Shared with failing-allocator.c."""

    _fields_ = [(name, ctypes.c_int64) for name in ("count", "first", "last")]

    @contextlib.contextmanager
    def failing(self, number, lasting):
        self.count, self.first, self.last = 0, number, FOR_EVER if lasting else number
        try:
            yield
        finally:
            self.last = 0
            self.was_reached = self.count >= number

    def each_allocation(self, lasting):
        """Yields a context for the first allocation, the second and so on, until one is not reached."""
        for number in itertools.count(1):
            print(f"failing allocation {number}")
            yield self.failing(number, lasting)
            if not self.was_reached:
                assert number > 1, "no allocation was intercepted"
                return


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("allocator") / "failing-allocator.so"
    source = Path(__file__).with_name("failing-allocator.c")
    subprocess.run([require("cc"), "-shared", "-fPIC", "-Wall", "-Werror", "-o", path, source], check=True)
    return path


@pytest.fixture
def plan(folder):
    with open(folder / "plan", "w+b") as file:
        file.truncate(ctypes.sizeof(Plan))
        return Plan.from_buffer(mmap.mmap(file.fileno(), 0))


@pytest.fixture
def serve_starved(serve, folder, library, plan):
    variables = {"LD_PRELOAD": library, "ALLOCATION_PLAN": folder / "plan",
                 "ASAN_OPTIONS": "abort_on_error=1:verify_asan_link_order=0"}
    return lambda config, **options: serve(config, env=variables, **options)


def outcome(service, message):
    """The response, or None if the connection was closed before a whole one had come."""
    with contextlib.suppress(ConnectionError), service.connect() as client:
        return client.send(message).read_response()


def wait_disconnected(service):
    wait_for(lambda: service.status()["connections"] == 0, "all connections to end")


REQUESTS = {
    "file": (encode_request(target="/"), 200, "hello"),
    "redirect": (encode_request(target="/folder"), 301, None),
    "refusal": (encode_request(target="/%00"), 400, None),
    "health": (encode_request(target="/~/health"), 200, None),
    "metrics": (encode_request(target="/metrics"), 200, None),
    "forwarded GET": (encode_request(target="/app/a"), 200, "/app/a"),
    "stream": (encode_request(target="/app/chunked"), 200, "/app/chunked"),
    "CGI": (encode_request("POST", "/cgi", body="order"), 200, "order"),
    "forwarded POST": (encode_request("POST", "/app", body=[b"x" * 40_000] * 2), 200, "x" * 80_000),
}


@failures
@pytest.mark.parametrize("kind", REQUESTS)
def test_a_request_is_right_or_visibly_failed_and_the_next_is_served(
        serve_starved, plan, site, folder, app, kind, lasting):
    def essence(response):
        return response.status, response.headers["Content-Type"], response.headers["Location"], \
            response.text if text else response.text[-1:]

    message, status, text = REQUESTS[kind]
    (folder / "site/folder").mkdir()
    (folder / "echo.sh").write_text("echo Content-Type: text/plain; echo; exec cat")
    service = serve_starved(site + "[Server]\nMetricsPath=/metrics\nAccessLog=yes\n"
                            "[Route /cgi]\nApp=cgi\n[App cgi]\nProtocol=cgi\n"
                            f"ExecStart=/bin/sh {folder}/echo.sh\n"
                            "[Route /app]\nApp=app\n" + app.section())
    right = outcome(service, message)
    assert right.status == status and text in (None, right.text)

    for failure in plan.each_allocation(lasting):
        earlier = len(app.requests)
        with failure:
            response = outcome(service, message)
        assert not response or response.status in (500, 502, 503) or essence(response) == essence(right)
        assert len(app.requests) <= earlier + 1 or kind != "forwarded POST"
        assert essence(outcome(service, message)) == essence(right)
    wait_disconnected(service)
    process.wait_resting(service.pid)


@failures
def test_a_reload_takes_effect_wholly_or_not_at_all(serve_starved, plan, site, other_site, app, lasting):
    def reload():
        ready = service.notifications.count("READY=1")
        service.signal(signal.SIGHUP)
        service.wait_notification("READY=1", ready + 1)

    def answers():
        return service.get("/").text, service.get("/app").status

    service = serve_starved(site)
    assert answers() == ("hello", 404)
    for failure in plan.each_allocation(lasting):
        service.config.write_text(other_site + "[Route /app]\nApp=app\n" + app.section())
        with failure:
            reload()
        assert answers() in [("hello", 404), ("other", 200)]
        assert plan.was_reached or answers() == ("other", 200)
        service.config.write_text(site)
        reload()


def test_the_start_of_an_app_succeeds_or_leaves_nothing_behind(serve_starved, plan, puppet):
    def answer_once_rested():
        response = service.get()
        assert response.status in (200, 503)
        return response.status == 200 and int(response.text)

    failed = 0
    for failure in plan.each_allocation(lasting=False):
        service = serve_starved(puppet.config)
        with failure:
            response = outcome(service, encode_request())
        succeeded = response and response.status == 200
        assert succeeded or (plan.was_reached and (not response or response.status in (500, 502, 503)))
        failed += not succeeded

        # Whatever became of that start, one copy serves now, and no other is left.
        pid = wait_for(answer_once_rested, "the app to answer")
        assert not succeeded or int(response.text) == pid
        wait_for(lambda: set(service.processes()) == {service.pid, pid}, "only one copy to be left")
        assert service.stop() == 0 and service.processes() == []
    assert failed > 0


@failures
def test_a_start_succeeds_or_exits_with_a_failure(serve_starved, plan, site, lasting):
    for failure in plan.each_allocation(lasting):
        service = serve_starved(site, start=False)
        with failure:
            service.start(wait=False)
            wait_for(lambda: service.exits or "READY" in service.milestones, "READY=1 or an exit")
        if "READY" in service.milestones:
            assert service.get().text == "hello"
            assert service.stop() == 0
        else:
            assert service.exits[0] in (1, 78)


@failures
def test_a_stop_ends_and_never_corrupts_a_connection(serve_starved, plan, site, lasting):
    for failure in plan.each_allocation(lasting):
        service = serve_starved(site + "[Server]\nDrainTimeoutSec=500ms", store=16)
        client = service.connect()
        assert client.get().status == 200
        with failure:
            assert service.stop() == 0
        assert client.read_to_end() == b""
