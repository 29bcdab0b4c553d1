"""No descriptor or no disk space left. docs/faults.md states the outcomes."""
import contextlib
import itertools
import os
import resource
import shutil
from pathlib import Path

import pytest

from harness import encode_request, process, wait_for

CLOSING = encode_request(headers={"Connection": "close"})


@contextlib.contextmanager
def spare_descriptors(service, count):
    """Lowers the running server's limit until it can open only this many more."""
    def descriptors_while_asleep():
        wakeups, state = process.wakeups(service.pid), process.state(service.pid)
        numbers = set(map(int, os.listdir(f"/proc/{service.pid}/fd")))
        asleep = state == process.state(service.pid) == "S" and process.wakeups(service.pid) == wakeups
        return asleep and numbers

    process.wait_resting(service.pid)
    used = wait_for(descriptors_while_asleep)
    free = (number for number in itertools.count() if number not in used)
    soft, hard = resource.prlimit(service.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(service.pid, resource.RLIMIT_NOFILE, (next(itertools.islice(free, count, None)), hard))
    try:
        yield
    finally:
        if service.pid:
            resource.prlimit(service.pid, resource.RLIMIT_NOFILE, (soft, hard))


def test_a_low_soft_limit_is_raised_to_fit_the_connections(serve, site):
    service = serve(site, wrapper=["prlimit", "--nofile=32:4096"])
    assert {client.get().text for client in [service.connect() for _ in range(200)]} == {"hello"}


@pytest.mark.parametrize("target", ["/big", "/app"])
def test_under_a_low_hard_limit_clients_wait_and_all_are_served(serve, site, folder, app, target):
    (folder / "site/big").write_bytes(bytes(100_000))
    config = site + "[Route /app]\nApp=app\n" + app.section()
    service = serve(config, wrapper=["prlimit", "--nofile=64"], start=False)
    clients = [service.connect().send(encode_request("GET", target, {"Connection": "close"}))
               for _ in range(200)]
    service.start()
    assert [client.read_response().status for client in clients] == [200] * 200


def test_silent_clients_that_use_up_the_limit_cost_no_other_client_its_answer(serve, site):
    service = serve(site, wrapper=["prlimit", "--nofile=64"])
    early = service.connect()
    assert early.get().status == 200
    silent = [service.connect() for _ in range(100)]
    late = service.connect().send(CLOSING)

    process.wait_resting(service.pid)
    assert early.get().text == "hello"
    assert service.reload().returncode == 0
    for client in silent:
        client.close()
    assert late.read_response().text == "hello"


@pytest.mark.parametrize("others", [0, 1], ids=["alone", "beside a connection"])
def test_a_client_that_cannot_be_accepted_waits_without_a_busy_loop(serve, site, others):
    service = serve(site)
    for _ in range(others):
        assert service.connect().get().status == 200
    with spare_descriptors(service, 0):
        client = service.connect().send(CLOSING)
        process.wait_resting(service.pid)
        assert client.is_quiet()
    assert client.read_response().text == "hello"
    service.wait_log("Too many open files|descriptors")


@pytest.fixture
def needy(site, app, puppet):
    """A config in which each of /files/, /app and / needs a new descriptor."""
    return puppet.config + "[Route /files]\nRoot=site\n[Route /app]\nApp=app\n" + app.section()


@pytest.mark.parametrize("message", [
    encode_request(target="/files/"),
    encode_request("POST", "/app", body="a"),
], ids=["file", "link to an app"])
def test_a_request_that_needs_one_more_descriptor_waits_for_it(serve, needy, message):
    service = serve(needy)
    client = service.connect()
    assert client.get("/files/missing").status == 404
    with spare_descriptors(service, 0):
        assert client.send(message).is_quiet(0.2)
        process.wait_resting(service.pid)
    assert client.read_response().status == 200


@pytest.mark.parametrize("target", ["/files/", "/app", "/"], ids=["file", "link to an app", "app start"])
def test_a_request_that_gets_no_descriptor_in_time_gets_503(serve, needy, target):
    service = serve(needy + "ResponseTimeoutSec=1s\n[Server]\nTransferTimeoutSec=300ms")
    client = service.connect()
    assert client.get("/files/missing").status == 404
    with spare_descriptors(service, 0):
        response = client.get(target)
    assert response.status == 503 and response.headers["Retry-After"]
    wait_for(lambda: service.get(target).status == 200, "the request to succeed")


def test_a_reload_that_runs_out_of_descriptors_at_any_step_changes_nothing(serve, puppet):
    service = serve(puppet.config)
    old = service.get().text
    for spare in itertools.count(1):
        with spare_descriptors(service, spare):
            result = service.reload()
        if result.returncode == 0:
            break
        assert "Too many open files" in result.stderr
        assert service.get().text == old
    assert spare > 1 and service.get().text != old


def test_a_server_without_a_spare_descriptor_still_hands_over_and_stops(serve, site):
    service = serve(site, store=16)
    client = service.connect()
    assert client.get().status == 200
    with spare_descriptors(service, 0):
        service.restart()
    assert client.get().text == "hello"
    assert service.exits == [0]


def test_a_client_that_could_not_be_accepted_is_left_to_the_next_instance(serve, puppet):
    service = serve(puppet.config, store=16)
    idle = service.connect()
    assert idle.get().status == 200
    with spare_descriptors(service, 0):
        waiting = service.connect().send(encode_request("POST", body="order"))
        service.wait_log("out of descriptors")
        service.restart()
    assert waiting.read_response().status == 200
    assert idle.get().status == 200


def test_a_server_without_a_spare_descriptor_still_feeds_the_watchdog(serve, site):
    service = serve(site, env={"WATCHDOG_USEC": 100_000})
    with spare_descriptors(service, 0):
        service.wait_notification("WATCHDOG=1", service.notifications.count("WATCHDOG=1") + 5)


def test_a_log_on_a_full_disk_costs_no_request(serve, site, cleanup):
    full = cleanup.enter_context(open("/dev/full", "wb"))
    service = serve(site + "[Server]\nAccessLog=yes", stderr=full.fileno())
    assert [service.get().text for _ in range(20)] == ["hello"] * 20
    assert service.reload().returncode == 0
    process.wait_resting(service.pid)


@pytest.fixture
def small_disk(folder, in_namespace):
    """A wrapper that gives the server a disk at folder/disk, whose space and inodes disk/ballast/ uses up."""
    disk = folder / "disk"
    disk.mkdir()
    return in_namespace(
        f"mount -n -t tmpfs -o size=16k,nr_inodes=16 small {disk} && mkdir {disk}/ballast && "
        f"head -c 16k /dev/zero >{disk}/ballast/0 && "
        f"for n in $(seq 16); do touch {disk}/ballast/$n 2>/dev/null || break; done")


@pytest.mark.parametrize("flag", ["--pidfile", "--control", "--listen"])
def test_a_start_that_cannot_create_its_files_fails_with_the_cause(serve, site, folder, small_disk, flag):
    service = serve(site, arguments=[flag, folder / "disk/file"], wrapper=small_disk, start=False)
    assert service.start(wait=False).wait_exit() == 1
    assert f"{folder}/disk/file" in service.log and "No space left" in service.log


@pytest.fixture
def cramped(serve, puppet, folder, small_disk):
    """A server whose runtime folder is the small disk, and that disk as the server sees it."""
    service = serve(puppet.config, arguments=["--control", folder / "control"], wrapper=small_disk,
                    env={"RUNTIME_DIRECTORY": folder / "disk", "TMPDIR": folder})
    service.control = folder / "control"
    return service, Path(f"/proc/{service.pid}/root{folder}/disk")


def test_an_app_s_socket_goes_elsewhere_if_the_runtime_folder_is_full_from_the_start(cramped, folder):
    service, _ = cramped
    assert service.get().status == 200
    assert list(folder.glob("lull-*/*.sock"))


def test_a_reload_fails_while_the_runtime_folder_is_full_and_the_old_app_serves_on(cramped):
    service, disk = cramped
    shutil.rmtree(disk / "ballast")
    old = service.get().text
    (disk / "ballast").mkdir()
    with pytest.raises(OSError, match="No space left"):
        for number in range(16):
            (disk / f"ballast/{number}").touch()

    result = service.reload()
    assert result.returncode == 1 and "No space left" in result.stderr
    assert service.get().text == old

    shutil.rmtree(disk / "ballast")
    assert service.reload().returncode == 0
    assert service.get().text != old
