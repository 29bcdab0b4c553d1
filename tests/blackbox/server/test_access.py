"""AllowUsers= and AllowGroups=, judged by the credentials that the kernel reports."""
import grp
import os
import pwd
import socket
import subprocess
import sys
import uuid

import pytest

from harness import PATIENCE
from harness.client import Connection, socket_address

USER, GROUP, OTHER = 61001, 61002, 61003

CONNECT = "import _socket, sys; _socket.socket(fileno=0).connect(bytes.fromhex(sys.argv[1]))"


class ConnectionAs(Connection):
    """The kernel remembers who called connect(), so another user's process need do no more than that."""

    def __init__(self, address, user, group, groups):
        super(Connection, self).__init__(socket.socket(socket.AF_UNIX))
        subprocess.run([sys.executable, "-ISc", CONNECT, socket_address(address)[1].encode().hex()],
                       stdin=self.socket, user=user, group=group, extra_groups=groups, check=True)
        self.socket.settimeout(PATIENCE)


@pytest.fixture
def connect_as(cleanup):
    if os.geteuid() != 0:
        pytest.skip("acting as another user needs root")

    def connect_as(service, user, group=OTHER, groups=()):
        return cleanup.enter_context(ConnectionAs(service.address, user, group, groups))

    return connect_as


@pytest.mark.parametrize("abstract", [False, True], ids=["path", "abstract"])
def test_only_listed_users_are_served(serve, app, connect_as, abstract):
    service = serve(app.config + f"[Server]\nAllowUsers=nobody {USER}",
                    listen=[f"@lull-{uuid.uuid4()}"] if abstract else None)
    assert connect_as(service, OTHER).post("/", "refused").status == 403
    assert app.requests == []
    assert connect_as(service, USER).get().status == 200
    assert connect_as(service, pwd.getpwnam("nobody").pw_uid).get().status == 200


def test_a_primary_or_any_supplementary_group_admits(serve, site, connect_as):
    named = grp.getgrgid(pwd.getpwnam("nobody").pw_gid)
    service = serve(site + f"[Server]\nAllowGroups={GROUP}\nAllowGroups={named.gr_name}")
    many = list(range(50_000, 51_000))
    assert connect_as(service, USER, GROUP).get().status == 200
    assert connect_as(service, USER, named.gr_gid).get().status == 200
    assert connect_as(service, USER, groups=[*many, GROUP]).get().status == 200
    assert connect_as(service, USER, groups=many).get().status == 403
    assert connect_as(service, GROUP).get().status == 403, "a uid is not a gid"


def test_either_list_is_enough(serve, site, connect_as):
    service = serve(site + f"[Server]\nAllowUsers={USER}\nAllowGroups={GROUP}")
    assert connect_as(service, USER).get().status == 200
    assert connect_as(service, OTHER, GROUP).get().status == 200
    assert connect_as(service, OTHER).get().status == 403


def test_the_server_s_own_user_is_no_exception_on_any_path_whatever_it_claims(serve, site):
    service = serve(site + f"[Server]\nAllowUsers={USER}\nMetricsPath=/metrics")
    for target in "/", "/missing", "/~/health", "/metrics":
        assert service.get(target, {"X-Peer-Uid": USER}).status == 403
    service.wait_log(rf"refused user {os.getuid()}\b")


def test_a_tcp_client_has_no_credentials_and_is_refused(serve, site, folder):
    service = serve(site + f"[Server]\nAllowUsers={os.getuid()}",
                    listen=[folder / "a.sock", ("127.0.0.1", 0)])
    assert [service.connect(address).get().status for address in service.addresses] == [200, 403]


def test_a_reload_revokes_and_grants_access_on_open_connections(serve, site):
    service = serve(site)
    client = service.connect()
    assert client.get().status == 200

    service.config.write_text(site + f"[Server]\nAllowUsers={USER}")
    assert service.reload().returncode == 0
    assert client.get().status == 403

    service.config.write_text(site + f"[Server]\nAllowUsers={USER} {os.getuid()}")
    assert service.reload().returncode == 0
    assert service.get().status == 200


def test_a_reload_cannot_open_an_abstract_listener_to_everyone(serve, site):
    service = serve(site + f"[Server]\nAllowUsers={USER}", listen=[f"@lull-{uuid.uuid4()}"])
    service.config.write_text(site)
    result = service.reload()
    assert result.returncode == 1 and "AllowUsers" in result.stderr
    assert service.get().status == 403


def test_a_response_repeated_from_memory_is_not_given_to_a_stranger(serve, site, connect_as):
    service = serve(site + f"[Server]\nAllowUsers={USER}")
    friend, stranger = connect_as(service, USER), connect_as(service, OTHER)
    burst = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 100
    for _ in range(30):
        friend.send(burst)
        assert {friend.read_response().status for _ in range(100)} == {200}
    friend.send(burst)
    assert stranger.get().status == 403


def test_a_handed_over_connection_is_judged_by_the_new_config(serve, site, connect_as):
    service = serve(site, store=16)
    friend, stranger = connect_as(service, USER), connect_as(service, OTHER)
    assert friend.get().status == stranger.get().status == 200
    service.config.write_text(site + f"[Server]\nAllowUsers={USER}")
    service.restart()
    assert (friend.get().status, stranger.get().status) == (200, 403)


def test_the_control_socket_refuses_other_users_even_if_its_mode_lets_them_in(serve, site, connect_as):
    service = serve(site)
    service.control.chmod(0o666)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        with service.frozen():
            subprocess.run([sys.executable, "-ISc", CONNECT, bytes(service.control).hex()],
                           stdin=control, user=USER, check=True)
            control.send(b"reload")
        control.settimeout(PATIENCE)
        try:
            answer = control.recv(4096)
        except ConnectionResetError:
            answer = b""
    assert not answer.startswith(b"ok")
    assert service.status()["generation"] == 1
