"""Fixtures that run programs linked to liblull."""
import os

import pytest

from harness import BUILD, SANITIZED
from harness.library import parent_build, program

# These make builds of their own, to which a sanitized one adds nothing.
collect_ignore = ["test_linking.py"] if SANITIZED else []


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames and getattr(metafunc.module, "THREADED", False) and not SANITIZED:
        # The first of these tests waits for the compiler.
        tsan = pytest.param("tsan", marks=[pytest.mark.plain, pytest.mark.timeout(900)])
        metafunc.parametrize("build", ["plain", tsan], indirect=True)


@pytest.fixture(scope="session")
def tsan_build():
    return parent_build()


@pytest.fixture
def build(request):
    """In a module that sets THREADED, every test also runs under ThreadSanitizer."""
    return request.getfixturevalue("tsan_build") if getattr(request, "param", None) == "tsan" else BUILD


@pytest.fixture
def launch(serve, build):
    """launch(name, config) is `serve` for a program of tests/library. Without a config it gets no flags."""
    # ThreadSanitizer cannot start where addresses are as random as some kernels make them.
    wrapper = [] if build == BUILD else ["setarch", os.uname().machine, "--addr-no-randomize"]

    def launch(name, config=None, *, env=None, start=True, **options):
        env = {"TSAN_OPTIONS": "atexit_sleep_ms=0", **(env or {})}
        service = serve(config or "", command=[program(name, build)], wrapper=wrapper, env=env, start=False,
                        **options)
        if config is not None:
            service.command += ["-c", service.config]
        return service.start() if start and not service.on_demand else service

    return launch


@pytest.fixture(params=["/loop", "/worker"])
def side(request):
    """The prefix under which the probe runs a handler on the loop, or on a worker."""
    return request.param
