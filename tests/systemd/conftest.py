"""Fixtures of the tier that runs under a real systemd. Each worker boots one container for all its tests."""

import pytest

from harness.container import Container, why_unavailable


@pytest.fixture(scope="session")
def container():
    if reason := why_unavailable():
        pytest.skip(reason)
    with Container() as booted:
        yield booted
