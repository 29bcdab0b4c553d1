"""The log: plain lines on stderr, or entries with fields when stderr is the journal."""
import fcntl
import os
import re
import socket

import pytest

from harness import PATIENCE, encode_request, process, wait_for

ACCESS_LOG = "[Server]\nAccessLog=yes\n"


@pytest.fixture
def serve_to_journal(serve, folder, cleanup, in_namespace):
    """Returns a Service, and the socket that it takes for journald's."""
    def serve_to_journal(config):
        (folder / "run/systemd/journal").mkdir(parents=True)
        journal = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        journal.bind(str(folder / "run/systemd/journal/socket"))
        journal.settimeout(PATIENCE)
        service = serve(config, wrapper=in_namespace(f"mount -n --bind {folder}/run /run"), start=False)
        stream = (service.folder / "stderr.log").stat()
        service.env["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
        return service.start(), journal

    return serve_to_journal


def next_entry_with(journal, text):
    while text not in (entry := journal.recv(65536).decode()):
        pass
    fields = [line.split("=", 1) for line in entry.splitlines()]
    assert len(dict(fields)) == len(fields)
    return dict(fields)


def test_requests_are_not_logged_by_default(serve, site):
    service = serve(site)
    assert service.get("/?marker").status == 200 and service.get("/marker").status == 404
    assert service.stop() == 0
    assert "marker" not in service.log


def test_the_access_log_has_one_line_for_each_request(serve, site):
    service = serve(site + ACCESS_LOG)
    with service.connect() as client:
        client.get("/?marker")
        client.request("HEAD", "/marker")
        client.get("/marker%00")
    assert service.stop() == 0
    lines = re.findall(r"(GET|HEAD) (\S*marker\S*) .*?\b([2-5]\d\d)\b", service.log)
    assert lines == [("GET", "/?marker", "200"), ("HEAD", "/marker", "404"), ("GET", "/marker%00", "400")]


def test_a_request_that_its_client_abandons_is_logged_too(serve, app):
    service = serve(app.config + ACCESS_LOG)
    with service.connect().send(encode_request(target="/slow")):
        app.take()
        assert "/slow" not in service.log
    entry = service.wait_log(r"^lull: \S+ GET /slow (\d+) (\d+) [\d.]+ms(.*)\n")
    assert entry.groups() == ("0", "0", " (cut)")
    assert service.stop() == 0 and service.log.count("GET /slow") == 1


def test_a_client_s_text_stays_text(serve, site):
    service = serve(site + ACCESS_LOG, arguments=["--log-level", "debug"])
    for target in b"/a%0Aforged%1B[2J", b"/b\x1b[2J\x07", b"/c\xff\xc2\x9b", b"/d%25s%25n":
        with service.connect() as client:
            client.send(b"GET %s HTTP/1.1\r\nHost: a\r\nUser-Agent: \xff\r\n\r\n" % target).read_response()
    assert service.stop() == 0
    log = (service.folder / "stderr.log").read_bytes().decode()
    assert all(f"GET /{letter}" in log for letter in "abcd")
    assert all(line.startswith("lull: ") and line.isprintable() for line in log.split("\n")[:-1])


def test_the_log_level_silences_what_is_less_important(serve, site):
    service = serve(site, arguments=["--log-level", "error"])
    assert service.get().status == 200 and service.reload().returncode == 0
    assert service.log == ""
    service.config.write_text("nonsense")
    assert service.reload().returncode == 1
    service.wait_log(f"{service.config}:1:")


def test_the_journal_gets_requests_with_fields(serve_to_journal, site):
    service, journal = serve_to_journal(site + ACCESS_LOG)
    assert service.get("/?a%0APRIORITY=0").text == "hello"
    entry = next_entry_with(journal, "GET")
    expected = {"PRIORITY": "6", "SYSLOG_IDENTIFIER": "lull", "HTTP_METHOD": "GET", "HTTP_STATUS": "200",
                "HTTP_TARGET": "/?a%0APRIORITY=0"}
    assert {name: entry.get(name) for name in expected} == expected
    assert service.log == ""


def test_the_journal_gets_an_error_with_its_priority(serve_to_journal, site):
    service, journal = serve_to_journal(site)
    service.config.write_text("nonsense")
    assert service.reload().returncode == 1
    assert next_entry_with(journal, f"{service.config}:1:")["PRIORITY"] == "3"


def test_a_journal_stream_that_is_not_stderr_is_ignored(serve, site):
    service = serve(site + ACCESS_LOG, env={"JOURNAL_STREAM": "1:1"})
    service.get("/?marker")
    service.wait_log("marker")


def log_two_mebibytes(service):
    with service.connect() as client:
        assert {client.get(f"/?{'x' * 4000}").text for _ in range(512)} == {"hello"}
    process.wait_resting(service.pid)


def test_a_journal_that_does_not_read_stalls_no_request_and_learns_what_it_missed(serve_to_journal, site):
    service, journal = serve_to_journal(site + ACCESS_LOG)
    log_two_mebibytes(service)
    assert re.match(r"dropped \d+ log entries", next_entry_with(journal, "dropped")["MESSAGE"])


@pytest.fixture
def pipe(cleanup):
    reader, writer = (cleanup.enter_context(open(fd, mode, 0)) for fd, mode in zip(os.pipe(), ["rb", "wb"]))
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_NONBLOCK)
    return reader, writer.fileno()


def test_a_pipe_that_is_not_read_stalls_no_request_and_learns_what_it_missed(serve, site, pipe):
    def reports_the_loss():
        log.extend(reader.read() or b"")
        return re.search(rb"dropped \d+ log entries", log)

    reader, writer = pipe
    log = bytearray()
    log_two_mebibytes(serve(site + ACCESS_LOG, stderr=writer))
    wait_for(reports_the_loss)


@pytest.mark.parametrize("closed", [False, True], ids=["full", "closed"])
def test_a_pipe_that_nobody_will_read_does_not_hold_up_the_stop(serve, site, pipe, closed):
    reader, writer = pipe
    service = serve(site + ACCESS_LOG, stderr=writer)
    if closed:
        reader.close()
    log_two_mebibytes(service)
    assert service.stop() == 0
