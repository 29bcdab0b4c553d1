"""Where the server's sockets come from, and what it never does to them."""
import os
import socket
import stat
import struct
import uuid

import pytest

from harness import encode_request, request, run_lull
from harness.service import listen_on

WITHOUT_INHERITED = ["sh", "-c", 'unset LISTEN_FDS LISTEN_PID; exec "$@" 3<&-', "sh"]
ON_STANDARD_INPUT = ["sh", "-c", 'unset LISTEN_FDS LISTEN_PID; exec "$@" 0<&3 1<&3 2<&3 3<&-', "sh"]
LOOPBACK = ("127.0.0.1", 0)


def identity(path):
    status = os.stat(path)
    return status.st_ino, status.st_uid, status.st_gid, status.st_mode, status.st_ctime_ns


@pytest.fixture
def serve_on(serve, site):
    """serve_on(address) runs a server that inherits nothing and binds the address itself."""
    def serve_on(address, config="", **options):
        service = serve(site + config, wrapper=WITHOUT_INHERITED, arguments=["--listen", address], **options)
        service.address = address
        return service

    return serve_on


def refusal(service):
    """Starts a server that must not get ready, and returns what it said."""
    assert service.start(wait=False).wait_exit() == 1
    assert "READY" not in service.milestones
    return service.log


def test_path_abstract_and_tcp_listeners_serve_at_once(serve, site, folder):
    service = serve(site + f"[Server]\nAllowUsers={os.getuid()}",
                    listen=[folder / "a.sock", folder / "b.sock", f"@lull-{uuid.uuid4()}"])
    mixed = serve(site, listen=[folder / "c.sock", LOOPBACK, LOOPBACK])

    clients = [each.connect(address) for each in (service, mixed) for address in each.addresses]
    assert [client.get().text for client in clients * 2] == ["hello"] * 12


def test_a_listener_on_standard_input_is_served(serve, site):
    service = serve(site + "[Server]\nAccessLog=yes", wrapper=ON_STANDARD_INPUT)
    assert [service.get().text for _ in range(3)] == ["hello"] * 3
    assert service.reload().returncode == 0
    assert service.get().text == "hello"


def test_clients_that_came_before_the_start_are_served(serve, site):
    service = serve(site, start=False)
    clients = [service.connect().send(encode_request()) for _ in range(300)]
    service.start()
    assert {client.read_response().text for client in clients} == {"hello"}


@pytest.mark.parametrize("count", [127, 128, 129, 256])
def test_any_number_of_requests_can_be_ready_at_once(serve, site, count):
    """libmicrohttpd asks the kernel for 128 events at a time."""
    service = serve(site)
    clients = [service.connect() for _ in range(count)]
    assert {client.get().status for client in clients} == {200}
    with service.frozen():
        for client in clients:
            client.send(encode_request())
    assert {client.read_response().text for client in clients} == {"hello"}


def test_ten_restarts_leave_the_socket_file_untouched(serve, site):
    service = serve(site, start=False)
    before = identity(service.address)
    for _ in range(10):
        assert service.restart().get().text == "hello"
    assert service.reload().returncode == 0
    assert service.stop() == 0
    assert identity(service.address) == before


@pytest.mark.parametrize("tcp", [False, True], ids=["unix", "tcp"])
def test_the_listener_queues_clients_after_the_server_has_gone(serve, site, tcp):
    service = serve(site, listen=[LOOPBACK] if tcp else None)
    assert service.get().status == 200
    assert service.stop() == 0

    waiting = service.connect().send(encode_request())
    service.start()
    assert waiting.read_response().text == "hello"


def test_the_backlog_is_left_alone(serve, site):
    def backlog():
        # For a listener, the kernel reports it in tcpi_sacked.
        information = service.listeners[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32)
        return struct.unpack_from("I", information, 28)[0]

    service = serve(site, listen=[LOOPBACK], start=False)
    service.listeners[0].listen(123)
    assert service.start().get().status == 200
    assert service.reload().returncode == 0
    assert service.stop() == 0
    assert backlog() == 123


def test_without_a_listener_the_error_names_both_remedies(serve, site):
    message = refusal(serve(site, wrapper=WITHOUT_INHERITED, start=False))
    assert "--listen" in message and ".socket" in message


def test_descriptors_meant_for_another_process_are_not_taken(serve, site):
    assert "--listen" in refusal(serve(site, env={"LISTEN_PID": 1}, start=False))


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_SEQPACKET], ids=["datagram", "packet"])
def test_a_socket_of_another_type_is_refused(serve, site, folder, kind):
    wrong = socket.socket(socket.AF_UNIX, kind)
    wrong.bind(str(folder / "wrong.sock"))
    if kind == socket.SOCK_SEQPACKET:
        wrong.listen()
    assert "ListenStream=" in refusal(serve(site, listen=[wrong], start=False))


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", 'unset LISTEN_FDS; exec "$@" 0<&3 3<&-', "sh"]],
                         ids=["passed", "standard input"])
def test_a_connection_from_accept_yes_is_refused(serve, site, cleanup, wrapper):
    accepted, client = socket.socketpair()
    cleanup.enter_context(client)
    assert "Accept=" in refusal(serve(site, listen=[accepted], wrapper=wrapper, start=False))


def test_listen_binds_a_socket_for_owner_and_group_and_removes_it(serve_on, folder):
    service = serve_on(folder / "own.sock")
    assert stat.S_IMODE(service.address.stat().st_mode) == 0o660
    assert service.get().text == "hello"
    assert service.stop() == 0
    assert not service.address.exists()


def test_listen_can_be_repeated_and_takes_a_port(serve, site, folder, cleanup):
    # Bound but not listening, this keeps the port from other tests and lets the server have it.
    reservation = cleanup.enter_context(socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(LOOPBACK)
    port = reservation.getsockname()
    service = serve(site, arguments=["--listen", folder / "own.sock", "--listen", "%s:%d" % port])

    assert [request(each).text for each in (folder / "own.sock", port, service.address)] == ["hello"] * 3


def test_listen_replaces_a_dead_socket(serve_on, folder):
    listen_on(folder / "own.sock").close()
    assert serve_on(folder / "own.sock").get().text == "hello"


def test_listen_refuses_a_live_socket(serve_on, folder):
    first = serve_on(folder / "own.sock")
    before = identity(first.address)
    assert str(first.address) in refusal(serve_on(first.address, start=False))
    assert identity(first.address) == before
    assert first.get().text == "hello"


def test_listen_refuses_a_file_that_is_no_socket(serve_on, folder):
    (folder / "notes").write_text("precious")
    assert str(folder / "notes") in refusal(serve_on(folder / "notes", start=False))
    assert (folder / "notes").read_text() == "precious"


def test_a_socket_that_someone_has_replaced_is_not_removed(serve_on, folder):
    first = serve_on(folder / "own.sock")
    first.address.unlink()
    second = serve_on(folder / "own.sock")
    assert first.stop() == 0
    assert second.get().text == "hello"


def test_a_path_may_have_107_bytes_and_no_more(serve_on, folder):
    longest = f"{folder}/".ljust(107, "x")
    assert serve_on(longest).get().text == "hello"

    service = serve_on(longest + "y", start=False)
    assert service.start(wait=False).wait_exit() in (1, 2)
    assert "107" in service.log


def test_the_pid_file_lasts_as_long_as_the_server(serve, site, folder):
    service = serve(site, arguments=["--pidfile", folder / "pid"])
    assert (folder / "pid").read_text() == f"{service.pid}\n"
    assert service.stop() == 0
    assert not (folder / "pid").exists()


@pytest.mark.parametrize("arguments", [["--frobnicate"], ["--listen"], ["--log-level", "loud"], ["extra"]])
def test_wrong_usage_is_exit_status_2(arguments):
    result = run_lull("serve", *arguments)
    assert result.returncode == 2
    assert arguments[-1].lstrip("-") in result.stderr
    assert result.stdout == ""
