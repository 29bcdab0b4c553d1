"""A chunked upload to a script is collected first, because CGI must announce its length."""
import hashlib
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from harness import SANITIZED, encode_request, require, wait_for
from harness.client import encode_chunk
from harness.sites import php_pool, write_files

KIB, MIB = 2**10, 2**20
CHUNKED_HEAD = encode_request("PUT", "/", {"Transfer-Encoding": "chunked"})
SCRIPT = """<?php
file_put_contents(__DIR__ . '/runs', 'x', FILE_APPEND);
echo $_SERVER['CONTENT_LENGTH'], ' ', hash_file('md5', 'php://input');
"""


@pytest.fixture(params=["fastcgi", "cgi"])
def spooling(request, serve, folder):
    """spooling() starts a service whose $TMPDIR is `folder`/spool. PHP's own temporary files go elsewhere."""
    write_files(folder, {"site/index.php": SCRIPT, "site/runs": ""})
    (folder / "spool").mkdir()
    app = php_pool(workers=1)
    if request.param == "cgi":
        app = f"[App php]\nProtocol=cgi\nExecStart={require('php-cgi')}\nConcurrency=1\n"
    app += f"Environment=TMPDIR={folder}\n[Route /]\nRoot=site\nApp=php\n"

    def spooling(settings="", wrapper=()):
        return serve(f"{app}[Server]\n{settings}", wrapper=wrapper, env={"TMPDIR": folder / "spool"})

    return spooling


def spool_files(service, folder):
    listing = Path(f"/proc/{service.pid}/fd")
    targets = (os.path.realpath(listing / name) for name in os.listdir(listing))
    return [target for target in targets if target.startswith(f"{folder}/spool/")]


def peak_memory(service):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.pid}/status").read_text())[1]) * KIB


def upload(service, size):
    return service.request("PUT", "/", body=[bytes(min(size - start, MIB)) for start in range(0, size, MIB)])


def receipt(content):
    return f"{len(content)} {hashlib.md5(content).hexdigest()}"


@pytest.mark.plain
def test_a_large_upload_waits_in_an_unlinked_file(spooling, folder):
    service = spooling()
    assert upload(service, 1).status == 200
    before = peak_memory(service)
    piece = random.Random(0).randbytes(MIB)
    connection = service.connect().send(CHUNKED_HEAD)
    for _ in range(40):
        connection.send(encode_chunk(piece))

    assert [name.endswith(" (deleted)") for name in spool_files(service, folder)] == [True]
    assert os.listdir(folder / "spool") == []
    assert connection.send(encode_chunk(b"")).read_response().text == receipt(piece * 40)
    assert SANITIZED or peak_memory(service) - before < 10 * MIB
    wait_for(lambda: not spool_files(service, folder), "the file to be closed")


def test_an_unfinished_upload_holds_no_worker_and_runs_nothing(spooling, folder):
    service = spooling()
    with service.connect().send(CHUNKED_HEAD + encode_chunk(bytes(MIB))):
        wait_for(lambda: spool_files(service, folder), "the spool file")
        assert upload(service, 3).text == receipt(bytes(3))
    wait_for(lambda: not spool_files(service, folder), "the file to be closed")
    assert (folder / "site/runs").read_text() == "x"


def test_max_body_size_is_exact(spooling, folder):
    service = spooling("MaxBodySize=300K")
    assert upload(service, 300 * KIB + 1).status == 413
    assert upload(service, 300 * KIB).text == receipt(bytes(300 * KIB))
    assert (folder / "site/runs").read_text() == "x"


def assert_only_large_uploads_fail(service, folder, status, reason):
    assert upload(service, MIB).status == status
    service.wait_log(f"{folder}/spool.*{reason}")
    assert upload(service, 100 * KIB).text == receipt(bytes(100 * KIB))
    assert (folder / "site/runs").read_text() == "x"


def test_a_full_disk_is_a_clear_error(spooling, folder):
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    small_disk = [require("unshare"), "--mount", *as_root, "sh", "-c",
                  'mount -t tmpfs -o size=512k spool "$0" && exec "$@"', folder / "spool"]
    if subprocess.run([*small_disk, "true"]).returncode != 0:
        pytest.skip("cannot mount a tmpfs in a private namespace")
    service = spooling(wrapper=small_disk)

    assert_only_large_uploads_fail(service, folder, 507, "No space left")
    assert upload(service, 400 * KIB).text == receipt(bytes(400 * KIB))


def test_a_limit_on_file_size_does_not_kill_the_server(spooling, folder):
    service = spooling(wrapper=[require("prlimit"), f"--fsize={512 * KIB}", "env", "--default-signal=XFSZ"])
    assert_only_large_uploads_fail(service, folder, 500, "File too large")


def test_a_missing_folder_is_a_clear_error(spooling, folder):
    (folder / "spool").rmdir()
    assert_only_large_uploads_fail(spooling(), folder, 500, "No such file")
