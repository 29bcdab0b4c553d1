"""What the policy must refuse. Each case also shows that nothing but the policy stands in the way."""
import contextlib
import re

import pytest

OPEN_SANDBOX = """
[Service]
SupplementaryGroups=www-data
RestrictAddressFamilies=
PrivateNetwork=no
IPAddressDeny=
ReadWritePaths=/srv/probe
"""


@pytest.fixture(scope="module", autouse=True)
def open_sandbox(booted):
    """Takes systemd's locks off the service probe, and puts it in the proxy's group."""
    drop_in = "/etc/systemd/system/probe.service.d/open.conf"
    apply = "systemctl daemon-reload; systemctl stop probe"
    booted.run(f"echo '{OPEN_SANDBOX}' > {drop_in}; chmod 777 /srv/probe; {apply}")
    yield
    booted.run(f"rm {drop_in}; chmod 755 /srv/probe; {apply}")


@contextlib.contextmanager
def permissive(guest):
    guest.run("setenforce 0")
    try:
        yield
    finally:
        guest.run("setenforce 1")
        guest.denials()


@contextlib.contextmanager
def boolean(guest, name):
    guest.run(f"setsebool {name} on")
    try:
        yield
    finally:
        guest.run(f"setsebool {name} off")


def denied(guest):
    """The (subject, object) types of the new denials."""
    types = re.compile(r"scontext=\w+:\w+:(\w+).* tcontext=\w+:\w+:(\w+)")
    return {types.search(line).groups() for line in guest.denials()}


def probe(guest, target):
    return guest.get("probe", target)[1]


def connect_from(guest, program_type, arguments):
    """Runs curl in the proxy's group and in the domain that belongs to the type. Returns its exit status."""
    return guest.attempt(f"cp /usr/bin/curl /usr/bin/client; chcon -t {program_type} /usr/bin/client; "
                         f"systemd-run --wait --collect --uid www-data client -so /dev/null {arguments}")[0]


def test_another_confined_domain_in_the_right_group_is_refused(guest):
    arguments = "--unix-socket /run/app/app.sock http://localhost/"
    assert connect_from(guest, "httpd_exec_t", arguments) == 0
    assert connect_from(guest, "memcached_exec_t", arguments) == 7
    assert ("memcached_t", "lull_app_runtime_t") in denied(guest)
    with permissive(guest):
        assert connect_from(guest, "memcached_exec_t", arguments) == 0


def test_the_proxy_reaches_no_private_socket(guest):
    assert guest.get("probe")[0] == 200
    guest.run("chmod 755 /run/lull/probe")
    assert connect_from(guest, "httpd_exec_t", "--unix-socket /run/lull/probe/control http://localhost/") == 7
    assert ("httpd_t", "lull_probe_private_t") in denied(guest)


@pytest.mark.parametrize("target, wall", [
    ("/connect_unix?/run/app/app.sock", "lull_app_runtime_t"),
    ("/read?/etc/lull/wiki.conf", "lull_wiki_conf_t"),
    ("/read?/srv/chat/server.js", "lull_chat_content_t"),
    ("/write?/srv/probe/planted.py", "lull_probe_content_t"),
], ids=["another service's socket", "its config", "its code", "writing one's own code"])
def test_a_service_is_kept_from(guest, target, wall):
    assert probe(guest, target) == "EACCES"
    assert denied(guest) == {("lull_probe_t", wall)}
    with permissive(guest):
        assert probe(guest, target) == "done"


@pytest.mark.parametrize("target, name", [
    ("/bind?8123", "lull_probe_bind_tcp"),
    ("/connect_tcp?80", "lull_probe_connect_tcp"),
    ("/execmem", "lull_probe_execmem"),
])
def test_it_takes_a_boolean_to(guest, target, name):
    assert probe(guest, target) == "EACCES"
    assert denied(guest) == {("lull_probe_t", "lull_probe_t")}
    with boolean(guest, name):
        assert probe(guest, target) == "done"


def test_a_service_that_may_call_out_still_gets_no_port(guest):
    with boolean(guest, "lull_probe_connect_tcp"):
        assert probe(guest, "/bind?8123") == "EACCES"
        assert probe(guest, "/listen_unbound") == "EACCES"
    assert denied(guest) == {("lull_probe_t", "lull_probe_t")}
