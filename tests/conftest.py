"""Fixtures for every tier that pytest runs, and the rule that nothing is skipped in CI."""
import contextlib
import itertools
import os
import shutil
import signal
import tempfile
import textwrap
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import LULL, Nginx, Runner, Service, Upstream  # noqa: E402

LOG_TAIL = 20_000

# A shell starts a background job with these ignored, and what the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def folder():
    """An empty folder that other users can enter, with a path short enough for sockets."""
    path = Path(tempfile.mkdtemp(prefix="lull-", dir="/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def cleanup(folder):
    """An ExitStack that unwinds at the end of the test, before the folder goes."""
    with contextlib.ExitStack() as stack:
        yield stack


def close_and_show_log(server):
    try:
        server.close()
    finally:
        print(f"--- {type(server).__name__} at {server.address}\n{server.log[-LOG_TAIL:]}")


@pytest.fixture
def serve(folder, cleanup):
    """serve(config) starts `lull serve` and returns its Service once it is ready.

    The config is saved in `folder`, so relative paths start there. `arguments` are further flags,
    `wrapper` is a command such as prlimit that executes the rest, and `command` replaces `lull serve`. With
    `start=False` or `on_demand=True` nothing runs yet. Other options go to Service.
    """
    numbers = itertools.count(1)

    def serve(config="", *, arguments=(), wrapper=(), command=None, start=True, **options):
        name = f"service{next(numbers)}"
        (folder / name).mkdir()
        path = folder / f"{name}.conf"
        path.write_text(textwrap.dedent(config))
        command = command or [LULL, "serve", "-c", path, *arguments]
        service = Service(folder / name, [*wrapper, *command], **options)
        service.config = path
        cleanup.callback(close_and_show_log, service)
        return service.start() if start and not service.on_demand else service

    return serve


@pytest.fixture
def runner(folder, cleanup):
    """runner(*arguments) starts `lull run` in `folder` and returns its Runner once it listens."""

    def runner(*arguments, **options):
        started = Runner(folder, *arguments, **options)
        cleanup.callback(close_and_show_log, started)
        return started

    return runner


@pytest.fixture
def nginx(folder, cleanup):
    """nginx(service) puts an Nginx in front of anything that has an address."""

    def nginx(upstream, **options):
        proxy = Nginx(Path(tempfile.mkdtemp(prefix="nginx-", dir=folder)), upstream.address, **options)
        cleanup.callback(close_and_show_log, proxy)
        return proxy

    return nginx


@pytest.fixture
def upstream(folder, cleanup):
    """upstream(handler) returns a listening Upstream; `serve(app.config)` puts lull in front of it."""
    numbers = itertools.count(1)

    def upstream(handler=None, *, address=None, **options):
        app = Upstream(address or folder / f"upstream{next(numbers)}.sock", handler, **options)
        cleanup.callback(app.close)
        return app

    return upstream


def fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI. {report.longrepr[-1]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_skip_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_skip_in_ci((yield).get_result())
