"""CGI programs: their variables, their replies and their processes."""
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import encode_request, process, wait_for
from harness.sites import write_files

ENVIRONMENT = "printf 'Content-Type: text/plain\\n\\n'; env"
LOOPBACK = [("127.0.0.1", 0)]


@pytest.fixture
def cgi(serve, folder):
    """cgi(code) runs this shell code for every request, in `folder`. `settings` continue [App]."""

    def cgi(code, settings="", **options):
        write_files(folder, {"program": f"#!/bin/sh\n{code}\n"})
        return serve(f"[Route /]\nApp=cgi\n[App cgi]\nProtocol=cgi\nExecStart={folder}/program\n"
                     f"WorkingDirectory=.\n{settings}", **options)

    return cgi


def assert_variables(response, **expected):
    """None stands for a variable that must not be set."""
    variables = dict(line.split("=", 1) for line in response.text.splitlines())
    assert {name: variables.get(name) for name in expected} == expected


def pids_in(path, count):
    wait_for(lambda: path.exists() and len(path.read_text().split()) >= count, "the program to run")
    return [int(word) for word in path.read_text().split()]


def test_the_variables_of_a_script(serve, folder):
    write_files(folder, {"releases/1/tools/env.cgi": f"#!/bin/sh\n{ENVIRONMENT}"})
    (folder / "current").symlink_to("releases/1")
    root = f"{folder}/releases/1"
    service = serve("[App cgi]\nProtocol=cgi\nEnvironment=OWN=value\n"
                    "[Route /bin]\nRoot=current\nApp=cgi\nScripts=*.cgi")

    response = service.post("/bin/tools/env.cgi/a%20b/c?x=%41&y", "four", {
        "Host": "example.org:8080", "Content-Type": "text/x-test", "Authorization": "Bearer token"})
    assert_variables(
        response, GATEWAY_INTERFACE="CGI/1.1", SERVER_PROTOCOL="HTTP/1.1", REQUEST_METHOD="POST",
        REQUEST_URI="/bin/tools/env.cgi/a%20b/c?x=%41&y", QUERY_STRING="x=%41&y",
        SCRIPT_NAME="/bin/tools/env.cgi", SCRIPT_FILENAME=f"{root}/tools/env.cgi", DOCUMENT_ROOT=root,
        PATH_INFO="/a b/c", PATH_TRANSLATED=f"{root}/a b/c", PWD=f"{root}/tools",
        CONTENT_LENGTH="4", CONTENT_TYPE="text/x-test", HTTP_CONTENT_LENGTH=None,
        SERVER_NAME="example.org", SERVER_PORT="8080", HTTP_HOST="example.org:8080", REMOTE_ADDR="127.0.0.1",
        REQUEST_SCHEME="http", HTTPS=None, REDIRECT_STATUS="200", HTTP_AUTHORIZATION="Bearer token",
        HTTP_X_PEER_UID=str(os.getuid()), OWN="value", NOTIFY_SOCKET=None, LISTEN_FDS=None)
    assert_variables(service.get("/bin/tools/env.cgi"), QUERY_STRING="", PATH_INFO=None, CONTENT_LENGTH=None)


def test_without_a_root_the_prefix_is_the_scripts_name(cgi):
    service = cgi(ENVIRONMENT, "[Route /tool]\nApp=cgi")
    assert_variables(service.get("/tool/a/b"), SCRIPT_NAME="/tool", PATH_INFO="/a/b", SCRIPT_FILENAME=None)
    assert_variables(service.get("/tool"), SCRIPT_NAME="/tool", PATH_INFO=None)
    assert_variables(service.get("/a/b"), SCRIPT_NAME="", PATH_INFO="/a/b")


@pytest.mark.parametrize("command", ["/bin/sh", "/bin/sh ${SCRIPT_FILENAME}", "/bin/sh -- $SCRIPT_FILENAME"])
def test_an_interpreter_runs_the_script_and_never_the_body(serve, folder, command):
    write_files(folder / "site", {"page.sh": 'printf "\\n$# arguments, "; cat'})
    service = serve(f"[App sh]\nProtocol=cgi\nExecStart={command}\n"
                    "[Route /]\nRoot=site\nApp=sh\nScripts=*.sh")
    assert service.post("/page.sh", "echo; echo ran").text == "0 arguments, echo; echo ran"


def test_the_config_pins_variables_and_its_file_has_the_last_word(cgi, folder):
    write_files(folder, {"settings": "BOTH=file\nHTTP_X_MODE=file\n"})
    service = cgi(ENVIRONMENT, "Environment=BOTH=line SCRIPT_NAME=/pinned\nEnvironmentFile=settings")
    assert_variables(service.get("/", {"X-Mode": "client"}),
                     BOTH="file", HTTP_X_MODE="file", SCRIPT_NAME="/pinned")


def test_a_field_cannot_pose_as_another_variable(cgi):
    connection = cgi(ENVIRONMENT).connect().send(
        b"GET / HTTP/1.1\r\nHost: a\r\nProxy: posing\r\nX_User: posing\r\nX-User: true\r\nX_Role: posing\r\n"
        b"Content_Length: 9\r\nX-Peer-Uid: 4242\r\nX_Peer_Uid: 4242\r\nCookie: a=1\r\nCookie: b=2\r\n"
        b"Accept: a\r\nAccept: b\r\n\r\n")
    assert_variables(connection.read_response(), HTTP_PROXY=None, HTTP_X_USER="true", HTTP_X_ROLE=None,
                     CONTENT_LENGTH=None, HTTP_CONTENT_LENGTH=None, HTTP_X_PEER_UID=str(os.getuid()),
                     HTTP_COOKIE="a=1; b=2", HTTP_ACCEPT="a, b")


def test_a_request_stays_text(cgi, folder):
    service = cgi('printf "\\n%s|%s|%s" "$#" "$PATH_INFO" "$HTTP_X_TEXT"')
    response = service.get("/$(true);%60true%60?--help+word", {"X-Text": "${PATH} $(true)"})
    assert response.text == "0|/$(true);`true`|${PATH} $(true)"


def test_only_a_trusted_proxy_is_believed(cgi):
    forwarded = {"X-Forwarded-For": "198.51.100.1, 192.0.2.7", "X-Forwarded-Proto": "https"}
    for trusting in cgi(ENVIRONMENT), cgi(ENVIRONMENT, "[Server]\nTrustedProxies=127.0.0.1", listen=LOOPBACK):
        assert_variables(trusting.get("/", forwarded),
                         REMOTE_ADDR="192.0.2.7", HTTPS="on", REQUEST_SCHEME="https", SERVER_PORT="443")
        assert_variables(trusting.get("/", {**forwarded, "X-Forwarded-Port": "8443"}), SERVER_PORT="8443")
        assert_variables(trusting.get("/", {"X-Forwarded-For": "<b>"}), REMOTE_ADDR="0.0.0.0")

    wary = cgi(ENVIRONMENT, listen=LOOPBACK)
    assert_variables(wary.get("/", {**forwarded, "X-Forwarded-Port": "8443"}), REMOTE_ADDR="127.0.0.1",
                     HTTPS=None, SERVER_PORT=str(wary.address[1]), HTTP_X_FORWARDED_PROTO=None)


def test_replies(cgi):
    """The program is cat, so each request's body is the reply."""
    connection = cgi("exec cat").connect()
    for reply, status, location, body in [
        ("Content-Type: text/plain\r\n\r\nbody", 200, None, "body"),
        ("Content-Type: text/plain\n\nbare\n\nlines\r\n", 200, None, "bare\n\nlines\r\n"),
        ("status:418\nContent-Type: text/plain\r\n\nmixed", 418, None, "mixed"),
        ("Status: 404 Not here\n\nown page", 404, None, "own page"),
        ("Location: https://example.org/\n\n", 302, "https://example.org/", ""),
        ("Location: /local\n\n", 302, "/local", ""),
        ("Status: 201\nLocation: /new\n\nmade", 201, "/new", "made"),
        ("Content-Length: 4\n\nbody and more", 200, None, "body"),
        ("Transfer-Encoding: chunked\n\nplain", 200, None, "plain"),
    ]:
        response = connection.post("/", reply)
        assert (response.status, response.headers["Location"], response.text) == (status, location, body)


def test_a_malformed_head_is_502_and_the_log_says_why(cgi):
    service = cgi("exec cat")
    for reply, reason in [
        ("", "no reply"),
        ("Content-Type: text/plain\n", "incomplete head"),
        ("Hello, world\n\n", "malformed header"),
        ("A: b\rSet-Cookie: c\n\n", "malformed header"),
        ("Status: fine\n\n", "malformed Status"),
        ("Content-Length: -1\n\n", "malformed Content-Length"),
        ("A: " + "b" * 40_000 + "\n\n", "larger than 32 KiB"),
    ]:
        assert service.post("/", reply).status == 502, reason
        service.wait_log(reason)
    assert service.post("/", "Status: 200\n\n").status == 200


def test_a_body_shorter_than_announced_is_not_passed_off_as_whole(cgi):
    service = cgi("printf 'Content-Length: 100\\n\\nshort'; until [ -e go ]; do sleep 0.01; done")
    connection = service.connect().send(encode_request())
    head = connection.read_head()
    (service.config.parent / "go").touch()
    with pytest.raises(ConnectionError):
        connection.read_body(head)


def test_stderr_goes_to_the_log_in_any_amount(cgi):
    service = cgi("seq 30000 >&2; echo 'last words' >&2; printf '\\nbody'")
    assert service.get("/").text == "body"
    service.wait_log("last words")


def test_a_script_that_cannot_run_is_named_and_harms_no_other(serve, folder):
    write_files(folder / "site", {"good.cgi": "#!/bin/sh\nprintf '\\ngood'", "plain.cgi": "SOURCE",
                                  "orphan.cgi": "#!/no/such/interpreter\nSOURCE"})
    service = serve("[App cgi]\nProtocol=cgi\n[Route /]\nRoot=site\nApp=cgi\nScripts=*.cgi")
    for name, reason in ("plain.cgi", "Permission denied"), ("orphan.cgi", "No such file"):
        response = service.get(f"/{name}")
        assert response.status >= 500 and "SOURCE" not in response.text
        service.wait_log(f"{name}.*{reason}")
        assert service.get("/good.cgi").text == "good"


def test_a_program_inherits_no_descriptor_of_the_server(cgi):
    service = cgi("echo; exec ls /proc/self/fd")
    service.connect()
    listing_itself = "3"
    assert service.get("/").text.split() == ["0", "1", "2", listing_itself]


def test_a_hung_program_is_killed_with_its_children(cgi, folder):
    service = cgi("trap '' TERM; sleep 600 & echo $$ $! >pids; wait",
                  "ResponseTimeoutSec=1\nStopTimeoutSec=100ms")
    assert service.get("/").status == 504
    pids = pids_in(folder / "pids", 2)
    wait_for(lambda: not any(map(process.is_alive, pids)), "the program and its child to die")


def test_a_program_ends_when_its_client_leaves(cgi, folder):
    service = cgi("echo $$ >pids; printf '\\nbegun'; exec sleep 600", "StopTimeoutSec=100ms")
    with service.connect().send(encode_request()) as connection:
        connection.read_head()
    pid, = pids_in(folder / "pids", 1)
    wait_for(lambda: process.state(pid) is None, "the program to be reaped")


def test_a_program_may_work_on_after_its_reply(cgi, folder):
    service = cgi("printf 'Content-Length: 2\\n\\nok'; exec >&-\n"
                  "until [ -e go ]; do sleep 0.01; done; touch done")
    assert service.get("/").text == "ok"
    (folder / "go").touch()
    wait_for((folder / "done").exists, "the work to be finished")


def test_slow_programs_block_no_other_up_to_the_concurrency(cgi, folder):
    service = cgi('echo $$ >>pids\n'
                  'until [ "$PATH_INFO" = /quick -o -e go ]; do sleep 0.02; done; printf "\\nok"')
    slow = [service.connect().send(encode_request()) for _ in range(7)]
    pids_in(folder / "pids", 7)
    assert service.get("/quick").text == "ok"

    slow.append(service.connect().send(encode_request()))
    pids_in(folder / "pids", 9)
    queued = service.connect().send(encode_request("GET", "/quick"))
    assert queued.is_quiet(0.2)
    (folder / "go").touch()
    assert [connection.read_response().text for connection in [*slow, queued]] == ["ok"] * 9


def test_many_requests_leave_no_zombie_and_no_descriptor(cgi):
    service = cgi('printf "\\n$$"')
    before = process.descriptor_count(service.pid)
    with ThreadPoolExecutor(12) as pool:
        pids = list(pool.map(lambda _: int(service.post("/", "unread").text), range(200)))

    wait_for(lambda: not any(process.state(pid) == "Z" for pid in pids), "every program to be reaped")
    kept_for_later = 5
    wait_for(lambda: process.descriptor_count(service.pid) <= before + kept_for_later, "descriptors to close")
