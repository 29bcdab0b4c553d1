"""A program linked to liblull as an [App] of lull."""
import os
import time

from harness import Traffic, encode_request, wait_for
from harness.library import blocks, program


def app(command, settings=""):
    return f"[App program]\nExecStart={command}\n{settings}\n[Route /]\nApp=program"


def state(service):
    return service.status()["apps"][0]["state"]


def test_a_reload_brings_new_code_and_a_broken_one_keeps_the_old(serve, folder):
    current = folder / "current"

    def deploy(target):
        current.unlink(missing_ok=True)
        current.symlink_to(target)
        return service.reload().returncode

    current.symlink_to(program("hello"))
    service = serve(app(current))
    assert service.get("/hello").text == "hello\n"
    assert deploy("/bin/false") == 1
    assert service.get("/hello").text == "hello\n"
    assert deploy(program("probe")) == 0
    assert (service.get("/hello").status, service.get("/loop/answer").status) == (404, 200)


def test_reloads_lose_no_request(serve):
    service = serve(app(program("probe")))
    with Traffic(service.address, "/worker/echo") as traffic:
        for _ in range(5):
            traffic.wait_progress(8)
            assert service.reload().returncode == 0
    assert not traffic.failed


def test_the_peer_is_the_client_of_the_lull_in_front(serve):
    service = serve(app(program("probe")))
    claim = {"X-Peer-Uid": "4242", "X-Peer-Gid": "4242", "X-Peer-Pid": "1"}
    assert service.get("/loop/peer", claim).text == f"{os.getuid()} {os.getgid()} {os.getpid()}"
    assert service.get("/loop/pidfd").text == "EOPNOTSUPP"


def test_a_tcp_client_cannot_pass_for_a_local_one(serve):
    service = serve(app(program("probe")), listen=[("127.0.0.1", 0)])
    claim = {"X-Peer-Uid": "0", "X-Peer-Gid": "0", "X-Peer-Pid": "1", "X-Forwarded-For": "192.0.2.7"}
    assert service.get("/loop/peer", claim).text == "ENODATA"
    assert service.get("/loop/show/address/", claim).text == "127.0.0.1"


def test_a_hold_keeps_the_app_awake(serve):
    service = serve(app(program("probe"), "IdleTimeoutSec=200ms"))
    assert service.get("/loop/background").text == "OK"
    time.sleep(0.8)
    assert state(service) == "running"
    service.get("/loop/open")
    wait_for(lambda: state(service) == "asleep", "the app to sleep")
    assert service.log.count("note: start") == 1


def test_only_the_lull_in_front_puts_the_program_to_sleep(serve, folder):
    (folder / "own.conf").write_text("[Server]\nIdleTimeoutSec=20ms")
    service = serve(app(f"{program('probe')} -c {folder}/own.conf",
                        "IdleTimeoutSec=infinity\nKeepConnections=no"))
    assert service.get("/loop/answer").status == 200
    time.sleep(0.4)
    assert state(service) == "running" and "note: stop" not in service.log


def test_a_stream_passes_through_and_its_end_reaches_the_program(serve):
    service = serve(app(program("probe")))
    with service.connect().send(encode_request("GET", "/loop/stream?endless&count=1")) as connection:
        assert connection.read_head().status == 200
        assert blocks(1).startswith(connection.read_chunk())
    service.wait_log("note: GONE")


def test_requests_that_always_overlap_do_not_prolong_a_stop(serve):
    service = serve("[Server]\nDrainTimeoutSec=1h\n" + app(program("probe"), "Environment=WORKERS=1"))
    with Traffic(service.address, "/worker/answer?nap=20000", clients=8, keep_alive=False) as traffic:
        traffic.wait_progress(8)
        service.restart()
    assert not traffic.failed
