"""php-fpm as an app's own pool."""
import fcntl
import shutil

import pytest

from harness import encode_request, require, run_lull, wait_for
from harness.sites import write_files

SCRIPT = """<?php
echo getmypid();
if (isset($_GET['early'])) fastcgi_finish_request();
if (!isset($_GET['id'])) exit;
touch(__DIR__ . "/../began-$_GET[id]");
while (!flock(fopen(__DIR__ . '/../gate', 'r'), LOCK_SH));
touch(__DIR__ . "/../ended-$_GET[id]");
"""
UPLOAD = "<?php echo $_FILES['f']['size'] ?? 'refused', ' ', ini_get('post_max_size'), ' ', PHP_SAPI;"


@pytest.fixture
def config(folder):
    """What `lull new --php` writes. It ends in the section of the app."""
    require("php")
    write_files(folder, {"site/index.php": SCRIPT, "site/upload.php": UPLOAD})
    root = folder / "root"
    root.mkdir()
    result = run_lull("new", "php", "--root", root, "--proxy-group", "web", "--php", folder / "site")
    assert result.returncode == 0, result.stderr
    return (root / "etc/lull/php.conf").read_text() + "[App php]\n"


@pytest.fixture
def gate(folder):
    """Scripts wait until it is closed. They use no CPU meanwhile, which would count as work."""
    with open(folder / "gate", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def upload(server, size):
    head = b'--x\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    body = head + b"a" * size + b"\r\n--x--\r\n"
    return server.post("/upload.php", body, {"Content-Type": "multipart/form-data; boundary=x"})


def test_one_visitor_costs_one_worker_and_a_burst_gets_more(serve, config, folder, gate):
    service = serve(config)
    worker = service.get("/").text
    assert [service.get("/").text for _ in range(3)] == [worker] * 3
    assert len(service.processes()) <= 4, "lull, the master, the worker and at most one spare"

    connections = [service.connect() for _ in range(4)]
    for number, connection in enumerate(connections):
        connection.send(encode_request("GET", f"/?id={number}"))
    wait_for(lambda: len(list(folder.glob("began-*"))) == 4, "all four to run at once")
    gate.close()
    assert len({connection.read_response().text for connection in connections}) == 4


def test_work_after_the_answer_is_neither_waited_for_nor_killed(serve, config, folder, gate):
    service = serve(config + "IdleTimeoutSec=200ms")
    connection = service.connect()
    assert [connection.get(f"/?early&id={number}").status for number in range(5)] == [200] * 5
    service.wait_log("stopping app php: idle")
    assert service.get("/").status == 200
    assert not list(folder.glob("ended-*"))

    gate.close()
    wait_for(lambda: len(list(folder.glob("ended-*"))) == 5, "the work to end")
    wait_for(lambda: service.processes() == [service.pid], "the pool to go")


def test_what_a_script_leaves_running_ends_with_the_pool(serve, config, folder):
    write_files(folder, {"site/leave.php": "<?php exec('sleep 600 >/dev/null 2>&1 &'); error_log('a note');"})
    service = serve(config + "IdleTimeoutSec=100ms")
    assert service.get("/leave.php").status == 200
    wait_for(lambda: service.processes() == [service.pid], "all to go")
    assert service.log.count("a note") == 1


def test_upload_limits_follow_max_body_size(serve, config):
    service = serve(config)
    assert upload(service, 10 << 20).text == f"{10 << 20} {64 << 20} fpm-fcgi"
    for limit, setting in ("1M", 1 << 20), ("infinity", 0):
        service.config.write_text(f"{config}[Server]\nMaxBodySize={limit}")
        assert service.reload("--keep-apps").returncode == 0
        assert upload(service, 1000).text == f"1000 {setting} fpm-fcgi"


def test_without_php_fpm_the_pool_is_php_cgi_with_the_same_limits(runner, config, folder):
    (folder / "bin").mkdir()
    shutil.copy(require("php-cgi"), folder / "bin/php-cgi")
    server = runner("--php", folder / "site", env={"PATH": str(folder / "bin")})
    assert upload(server, 4 << 20).text == f"{4 << 20} {64 << 20} cgi-fcgi"


def test_what_a_script_writes_to_its_standard_streams_is_logged(serve, config, folder):
    write_files(folder, {"site/log.php": "<?php file_put_contents('php://stderr', \"to stderr\\n\");"
                                         "file_put_contents('php://stdout', \"to stdout\\n\");"
                                         "fastcgi_finish_request(); error_log('after the answer');"})
    service = serve(config)
    assert service.get("/log.php").text == ""
    for line in "to stderr", "to stdout", "after the answer":
        service.wait_log(f"{line}\n")
