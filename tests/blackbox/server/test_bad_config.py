"""A server that starts with a bad config answers its waiting clients before it gives up."""
import os
import signal
import uuid

import pytest

from harness import LULL, encode_request

EX_CONFIG = 78
MISSPELT = "[Server]\n\nIdleTimout=1min\n"


def test_the_mistake_is_reported_and_the_server_never_gets_ready(serve):
    service = serve(MISSPELT, start=False).start(wait=False)
    assert service.wait_exit() == EX_CONFIG
    assert f"{service.config}:3:" in service.log and "IdleTimeoutSec" in service.log
    assert "READY" not in service.milestones
    assert any(line.startswith("STATUS=") and "IdleTimout" in line for line in service.notifications)


def test_fifty_clients_on_two_listeners_get_503_and_then_the_mended_site(serve, site, folder):
    service = serve(MISSPELT, listen=[folder / "http.sock", ("127.0.0.1", 0)], start=False)
    clients = [service.connect(address).send(encode_request()) for address in service.addresses * 25]
    service.start(wait=False)
    for client in clients:
        with client:
            response = client.read_response()
        assert (response.status, response.closes) == (503, True)
        assert int(response.headers["Retry-After"]) > 0
        assert service.config.name not in response.text
    assert service.wait_exit() == EX_CONFIG

    service.config.write_text(site)
    assert service.start().get().text == "hello"


def test_health_is_503_too(serve):
    service = serve(MISSPELT, on_demand=True)
    assert service.get("/~/health").status == 503
    assert service.wait_exit() == EX_CONFIG


def test_an_upload_through_nginx_gets_the_503_and_no_502(serve, nginx):
    service = serve(MISSPELT, on_demand=True)
    proxy = nginx(service)
    assert [proxy.post("/", bytes(500_000)).status for _ in range(3)] == [503] * 3
    assert service.wait_exit() == EX_CONFIG


def test_a_silent_client_does_not_keep_the_failed_server(serve):
    service = serve(MISSPELT, on_demand=True)
    service.connect()
    assert service.wait_exit() == EX_CONFIG


def test_a_signal_does_not_turn_the_failure_into_success(serve):
    service = serve(MISSPELT, on_demand=True)
    with service.connect().send(b"GET /").wait_consumed():
        service.signal(signal.SIGHUP)
        service.signal(signal.SIGTERM)
    assert service.wait_exit() == EX_CONFIG


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, os.mkfifo], ids=["missing", "folder", "fifo"])
def test_a_config_that_cannot_be_read_is_a_bad_one(serve, folder, make):
    make(folder / "odd.conf")
    service = serve(command=[LULL, "serve", "-c", folder / "odd.conf"], on_demand=True)
    assert service.get().status == 503
    assert service.wait_exit() == EX_CONFIG
    assert str(folder / "odd.conf") in service.log


def test_an_abstract_listener_that_anyone_could_use_is_a_bad_config(serve, site):
    service = serve(site, listen=[f"@lull-{uuid.uuid4()}"], on_demand=True)
    assert service.get().status == 503
    assert service.wait_exit() == EX_CONFIG
    assert "AllowUsers" in service.log
