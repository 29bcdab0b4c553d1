"""SIGKILL and SIGSTOP of the server and of an app, in every state. docs/faults.md states the outcomes."""
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import encode_request, process, wait_for

HANG = encode_request("POST", "/hang")


def pid_that_answers(service):
    """Asks until a back-off is over. Until then, only 503 will do."""
    def ask():
        response = service.get()
        assert response.status in (200, 503)
        return response.status == 200 and int(response.text)

    return wait_for(ask, "the app to answer")


def wait_gone(pid):
    wait_for(lambda: not process.is_alive(pid), f"process {pid} to end")


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: process.state(pid) == "T", f"process {pid} to freeze")


# Each of these brings a fresh server into a state, and returns the clients that it then holds.

def resting(service, puppet):
    return []


def starting_an_app(service, puppet):
    puppet.stalls.touch()
    client = service.connect().send(encode_request())
    puppet.wait("pids")
    return [client]


def serving(service, puppet):
    client = service.connect()
    assert client.get().status == 200
    return [client.send(encode_request()[:10]).wait_consumed()]


def reloading(service, puppet):
    clients = serving(service, puppet)
    puppet.stalls.touch()
    service.signal(signal.SIGHUP)
    puppet.wait("pids", 2)
    return clients


def draining(service, puppet):
    clients = serving(service, puppet)
    service.begin_stop()
    return clients


def stopping_an_app(service, puppet):
    puppet.stubborn.touch()
    assert service.get().status == 200
    service.begin_stop()
    puppet.wait("stopping")
    return []


server_states = pytest.mark.parametrize(
    "enter", [resting, starting_an_app, serving, reloading, draining, stopping_an_app])


def release(puppet):
    puppet.stalls.unlink(missing_ok=True)
    puppet.stubborn.unlink(missing_ok=True)


@server_states
def test_a_killed_server_loses_only_the_connections_it_held(serve, puppet, enter):
    service = serve(puppet.config + "StopTimeoutSec=1h", store=16)
    held = enter(service, puppet)
    inode = os.stat(service.address).st_ino
    service.signal(signal.SIGSTOP)
    wait_for(lambda: process.state(service.pid) == "T")
    queued = service.connect().send(encode_request("POST"))

    service.signal(signal.SIGKILL)
    assert service.wait_exit() == -signal.SIGKILL
    assert [client.read_to_end() for client in held] == [b""] * len(held)

    # The successor finds the control socket and the apps' files of the dead one.
    release(puppet)
    service.start()
    assert queued.read_response().status == 200
    assert service.reload().returncode == 0
    assert os.stat(service.address).st_ino == inode


@server_states
def test_a_frozen_server_misses_its_watchdog_and_loses_nothing_once_thawed(serve, puppet, enter):
    service = serve(puppet.config + "StopTimeoutSec=2s", env={"WATCHDOG_USEC": 100_000})
    held = enter(service, puppet)
    service.on_demand = True
    with service.frozen():
        queued = service.connect().send(encode_request("POST"))
        assert queued.is_quiet(0.1)
        pings = service.notifications.count("WATCHDOG=1")
        assert queued.is_quiet(0.2)
        assert service.notifications.count("WATCHDOG=1") == pings
        release(puppet)

    for client in held:
        with client:
            rest = b"" if enter is starting_an_app else encode_request()[10:]
            assert client.send(rest).read_response().status == 200
    assert queued.read_response().status == 200


def test_input_that_arrived_while_the_server_was_frozen_beats_the_timers(serve, app, folder):
    """With several listeners, the timers get their turn before some of them."""
    timeouts = "".join(f"{key}TimeoutSec=1s\n" for key in ("Idle", "KeepAlive", "Header", "Transfer"))
    service = serve(app.config + "[Server]\n" + timeouts, on_demand=True,
                    listen=[folder / f"{number}.sock" for number in range(6)])
    post = encode_request("POST", body="order")
    clients = [(service.connect(address), sent) for address in service.addresses for sent in (0, 30, -3)]
    for client, sent in clients:
        assert client.get().status == 200
        client.send(post[:sent]).wait_consumed()
    with service.frozen():
        for client, sent in clients:
            client.send(post[sent:])
        time.sleep(1.2)
    assert {client.read_response().text for client, _ in clients} == {"order"}


def test_a_reload_command_fails_when_the_server_is_killed_under_it(serve, puppet):
    service = serve(puppet.config)
    assert service.get().status == 200
    puppet.stalls.touch()
    with ThreadPoolExecutor() as pool:
        command = pool.submit(service.reload)
        puppet.wait("pids", 2)
        service.signal(signal.SIGKILL)
        assert command.result().returncode == 1


def test_an_app_killed_while_it_starts_fails_its_requests_and_starts_again(serve, puppet):
    service = serve(puppet.config)
    [client] = starting_an_app(service, puppet)
    os.kill(puppet.wait("pids"), signal.SIGKILL)
    response = client.read_response()
    assert response.status == 503 and response.headers["Retry-After"]
    service.wait_log("KILL")

    release(puppet)
    assert pid_that_answers(service) == puppet.wait("pids", 2)


def test_an_app_killed_at_rest_is_replaced_for_the_next_request(serve, puppet):
    service = serve(puppet.config)
    first = int(service.get().text)
    os.kill(first, signal.SIGKILL)
    service.wait_log("KILL")
    assert int(service.post("/").text) != first


def test_an_app_killed_at_work_costs_a_502_and_the_post_is_not_repeated(serve, puppet):
    service = serve(puppet.config)
    assert service.get().status == 200
    client = service.connect().send(HANG)
    os.kill(puppet.wait("busy"), signal.SIGKILL)
    assert client.read_response().status == 502
    assert pid_that_answers(service) == puppet.wait("pids", 2)
    assert len(puppet.reports("busy")) == 1


def test_an_app_killed_in_mid_response_leaves_the_response_visibly_cut(serve, puppet):
    service = serve(puppet.config)
    client = service.connect().send(encode_request(target="/stream"))
    assert (client.read_head().status, client.read_chunk()) == (200, b"part")
    os.kill(puppet.wait("pids"), signal.SIGKILL)
    assert client.read_to_end() == b""


def test_requests_queued_behind_a_killed_app_go_to_its_replacement(serve, puppet):
    service = serve(puppet.config + "Concurrency=1")
    assert service.get().status == 200
    service.connect().send(HANG)
    pid = puppet.wait("busy")
    queued = [service.connect().send(encode_request("POST")).wait_consumed() for _ in range(3)]
    os.kill(pid, signal.SIGKILL)
    assert [int(client.read_response().text) for client in queued] == [puppet.wait("pids", 2)] * 3


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_reload_fails_when_its_new_app_is_hit_and_the_old_one_serves_on(serve, puppet, number):
    service = serve(puppet.config)
    old = int(service.get().text)
    service.config.write_text(puppet.config + "StartTimeoutSec=2s\nStopTimeoutSec=100ms")
    puppet.stalls.touch()
    with ThreadPoolExecutor() as pool:
        command = pool.submit(service.reload)
        new = puppet.wait("pids", 2)
        os.kill(new, number)
        assert command.result().returncode == 1
    assert int(service.get().text) == old
    wait_gone(new)


def test_an_app_killed_while_it_stops_lets_the_server_finish(serve, puppet):
    service = serve(puppet.config + "StopTimeoutSec=1h")
    stopping_an_app(service, puppet)
    os.kill(puppet.wait("stopping"), signal.SIGKILL)
    assert service.wait_exit() == 0


def test_an_app_frozen_while_it_starts_is_given_up_after_the_start_timeout(serve, puppet):
    service = serve(puppet.config + "StartTimeoutSec=2s\nStopTimeoutSec=100ms")
    [client] = starting_an_app(service, puppet)
    freeze(puppet.wait("pids"))
    assert client.read_response().status == 503
    wait_gone(puppet.wait("pids"))

    release(puppet)
    assert pid_that_answers(service) == puppet.wait("pids", 2)


def test_a_frozen_app_costs_a_504_and_holds_up_nothing_else(serve, puppet, site):
    service = serve(puppet.config + "ResponseTimeoutSec=1s\n[Route /files]\nRoot=site")
    pid = int(service.get().text)
    freeze(pid)
    client = service.connect().send(encode_request("POST"))
    assert service.get("/files/").text == "hello"
    assert client.read_response().status == 504

    os.kill(pid, signal.SIGCONT)
    assert int(service.get().text) == pid


def test_the_response_of_a_frozen_app_pauses_until_the_app_is_gone(serve, puppet):
    service = serve(puppet.config + "ResponseTimeoutSec=500ms")
    client = service.connect().send(encode_request(target="/stream"))
    assert (client.read_head().status, client.read_chunk()) == (200, b"part")
    freeze(puppet.wait("pids"))
    assert client.is_quiet(0.8)
    os.kill(puppet.wait("pids"), signal.SIGKILL)
    assert client.read_to_end() == b""


def test_an_app_killed_after_a_reload_costs_only_its_last_requests_and_is_not_started_again(serve, puppet):
    service = serve(puppet.config)
    client = service.connect().send(HANG)
    old = puppet.wait("busy")
    assert service.reload().returncode == 0
    os.kill(old, signal.SIGKILL)
    assert client.read_response().status == 502
    assert puppet.reports("pids") == [old, int(service.get().text)]
    assert service.get("/~/health").status == 200


def test_an_app_frozen_after_a_reload_is_ended_at_the_drain_deadline(serve, puppet):
    service = serve(puppet.config + "StopTimeoutSec=100ms\n[Server]\nDrainTimeoutSec=300ms")
    client = service.connect().send(HANG)
    old = puppet.wait("busy")
    freeze(old)
    assert service.reload().returncode == 0
    assert client.read_response().status == 503
    wait_gone(old)


def test_a_reload_replaces_a_frozen_app(serve, puppet):
    service = serve(puppet.config + "StopTimeoutSec=100ms")
    frozen = int(service.get().text)
    freeze(frozen)
    assert service.reload().returncode == 0
    assert int(service.get().text) != frozen
    wait_gone(frozen)


@pytest.mark.parametrize("cause", ["idle exit", "stop"])
def test_a_frozen_app_does_not_outlive_the_server(serve, puppet, cause):
    idle = "1h" if cause == "stop" else "200ms"
    service = serve(puppet.config + f"StopTimeoutSec=100ms\n[Server]\nIdleTimeoutSec={idle}", on_demand=True)
    with service.connect().send(HANG):
        freeze(puppet.wait("busy"))
    assert (service.stop() if cause == "stop" else service.wait_exit()) == 0
    assert not process.is_alive(puppet.wait("pids"))
