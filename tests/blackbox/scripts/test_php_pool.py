"""The life of a PHP pool: waking, sleeping, recycling, overload and reloads."""
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Runner, Traffic, encode_request, process, require, wait_for
from harness.sites import PhpFpm, app_state, php_pool, statuses, switch_link, write_files

ROUTE = "[Route /]\nRoot=site\nApp=php\n"

# Notes each request's ?id or body in the file "runs". With ?wait it then waits for the file "go".
SCRIPT = """<?php
$id = $_GET['id'] ?? file_get_contents('php://input');
if ($id !== '') file_put_contents(dirname(__DIR__) . '/runs', "$id\\n", FILE_APPEND);
while (isset($_GET['wait']) && !file_exists(dirname(__DIR__) . '/go')) usleep(1000);
echo getmypid();
"""


@pytest.fixture(autouse=True)
def site(folder):
    write_files(folder, {"site/index.php": SCRIPT, "site/style.css": "css", "runs": ""})
    return folder / "site"


def runs(folder):
    return (folder / "runs").read_text().split()


def occupy_worker(service, folder, name):
    connection = service.connect().send(encode_request("GET", f"/?wait&id={name}"))
    wait_for(lambda: name in runs(folder), "the script to run")
    return connection


def test_only_a_script_wakes_php_and_the_whole_pool_sleeps_again(serve):
    service = serve(php_pool() + "IdleTimeoutSec=100ms\n" + ROUTE)
    without_php = {"/style.css": 200, "/missing": 404, "/missing.php": 404}
    assert statuses(service, without_php) == without_php
    assert app_state(service) == "asleep"
    assert service.processes() == [service.pid]

    workers = set()
    for _ in range(2):
        workers.add(int(service.get("/").text))
        wait_for(lambda: service.processes() == [service.pid], "the pool to go")
    assert len(workers) == 2


@pytest.mark.parametrize("keep", ["no", "yes"])
@pytest.mark.parametrize("pool", ["php-cgi", "php-fpm"])
def test_recycled_workers_fail_no_request(serve, folder, cleanup, pool, keep):
    if pool == "php-fpm":
        app = cleanup.enter_context(PhpFpm(folder / "fpm", settings="pm.max_requests = 20")).section()
    else:
        app = php_pool(requests=20)
    service = serve(f"{app}Concurrency=2\nKeepConnections={keep}\n{ROUTE}")

    def client(number):
        connection = service.connect()
        return [connection.request("GET" if n % 5 else "POST", f"/?id={number * 50 + n}") for n in range(50)]

    with ThreadPoolExecutor(4) as clients:
        responses = sum(clients.map(client, range(4)), [])
    assert Counter(response.status for response in responses) == {200: 200}
    assert len({response.text for response in responses}) >= 10
    assert sorted(map(int, runs(folder))) == list(range(200))


def test_a_lone_php_cgi_that_exits_after_its_requests_fails_none(serve, folder):
    service = serve(php_pool(workers=0, requests=20) + ROUTE)
    with Traffic(service.address, pause=0) as traffic:
        traffic.wait_progress(200)
    assert traffic.failed == []
    assert sorted(runs(folder)) == sorted(traffic.answered)


def test_kept_connections_leave_no_worker_pinned(serve, folder):
    service = serve(php_pool() + "KeepConnections=yes\n" + ROUTE)
    getters = [occupy_worker(service, folder, name) for name in "ab"]
    (folder / "go").touch()
    assert len({getter.read_response().text for getter in getters}) == 2

    (folder / "go").unlink()
    posters = [service.connect().send(encode_request("POST", "/?wait", body=name)) for name in "cd"]
    wait_for(lambda: len(runs(folder)) == 4, "both workers to take a POST")
    (folder / "go").touch()
    assert [poster.read_response().status for poster in posters] == [200, 200]


def test_a_shared_php_fpm_stays_free_for_others(serve, folder, cleanup):
    config = cleanup.enter_context(PhpFpm(folder / "fpm")).section() + ROUTE
    first, second = serve(config), serve(config)
    getters = [occupy_worker(first, folder, name) for name in "ab"]
    (folder / "go").touch()

    assert [getter.read_response().status for getter in getters] == [200, 200]
    assert second.get("/").status == 200


def test_overload_queues_in_order_and_then_gets_503(serve, folder):
    service = serve(php_pool(workers=1) + "MaxQueue=3\n" + ROUTE)
    waiting = [occupy_worker(service, folder, "0")]
    for number in 1, 2, 3:
        waiting.append(service.connect().send(encode_request("GET", f"/?id={number}")))
        wait_for(lambda: service.status()["apps"][0]["queued"] == number, "the request to queue")

    refused = service.get("/?id=refused")
    assert refused.status == 503 and refused.headers["Retry-After"]
    assert service.get("/style.css").text == "css"
    (folder / "go").touch()
    assert [connection.read_response().status for connection in waiting] == [200] * 4
    assert runs(folder) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("reloads", [pytest.param(100, marks=pytest.mark.full), 15])
def test_reloads_under_post_traffic_lose_nothing(serve, nginx, folder, reloads):
    service = serve(php_pool() + ROUTE)
    with Traffic(nginx(service).address, pause=0.01) as traffic:
        for _ in range(reloads):
            traffic.wait_progress()
            result = service.reload()
            assert result.returncode == 0, result.stderr
        traffic.wait_progress()

    assert traffic.failed == []
    assert sorted(runs(folder)) == sorted(traffic.answered)
    assert service.status()["generation"] == reloads + 1
    wait_for(lambda: len(service.processes()) == 4, "lull, one php-cgi and its two workers to remain")


def test_a_running_script_outlasts_a_reload_and_a_stop(serve, folder):
    service = serve(php_pool() + ROUTE)
    connection = occupy_worker(service, folder, "slow")
    assert service.reload().returncode == 0
    service.signal(signal.SIGTERM)
    service.wait_notification("STOPPING=1")

    (folder / "go").touch()
    assert connection.read_response().status == 200
    connection.close()
    assert service.wait_exit() == 0


def test_a_deploy_with_a_syntax_error_fails_its_reload(serve, folder):
    write_files(folder, {"good/index.php": "<?php echo 'good';", "broken/index.php": "<?php echo (;"})
    service = serve(php_pool() + "[Route /]\nRoot=good\nApp=php")
    assert service.get("/").text == "good"

    service.config.write_text(php_pool() + "[Route /]\nRoot=broken\nApp=php")
    result = service.reload()
    assert result.returncode == 1
    assert "syntax error" in result.stderr
    assert service.get("/").text == "good"


def test_releases_never_mix_while_their_link_is_switched(serve, folder):
    for release in "one", "two":
        write_files(folder / release, {
            "name.php": f"<?php return '{release}';",
            "index.php": f"""<?php usleep(500);
                $included = require $_SERVER['DOCUMENT_ROOT'] . '/name.php';
                http_response_code($included === '{release}' ? 200 : 409);""",
        })
    (folder / "current").symlink_to("one")
    service = serve(php_pool() + "[Route /]\nRoot=current\nApp=php")

    with Traffic(service.address, pause=0) as traffic:
        for release in ["two", "one"] * 50:
            switch_link(folder / "current", release)
            traffic.wait_progress(2)
    assert traffic.failed == []


def test_a_worker_in_an_endless_script_ends_with_its_pool(serve, folder):
    service = serve(php_pool() + "ResponseTimeoutSec=2\nIdleTimeoutSec=100ms\nStopTimeoutSec=100ms\n" + ROUTE)
    assert occupy_worker(service, folder, "endless").read_response().status == 504
    wait_for(lambda: service.processes() == [service.pid], "the pool to go")


def test_php_fpm_may_restart_or_be_away(serve, folder, cleanup):
    fpm = cleanup.enter_context(PhpFpm(folder / "fpm"))
    service = serve(fpm.section() + ROUTE)
    assert service.get("/").status == 200
    fpm.stop()
    fpm.start()
    assert service.post("/", "x").status == 200

    fpm.stop()
    assert service.get("/").status in (502, 503)
    assert service.get("/style.css").status == 200
    service.wait_log(fpm.address)
    fpm.start()
    wait_for(lambda: service.get("/").status == 200, "the pool to be used again")


def test_run_php_makes_a_pool_that_shares_opcache(folder, site, cleanup):
    write_files(site, {"cache.php": """<?php
        $cached = opcache_is_script_cached(__DIR__ . '/index.php');
        echo json_encode([$cached, getmypid(), (int) getenv('PHP_FCGI_CHILDREN')]);"""})
    os.utime(site / "index.php", (1e9, 1e9))  # OPcache passes over a file that was changed just now
    require("php-cgi")
    runner = Runner(folder, "--php", site)
    cleanup.callback(runner.close)

    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(runner.get, "/any/page?wait&id=front")
        try:
            wait_for(lambda: runs(folder) or page.done(), "the front controller")
            cached, worker, workers = runner.get("/cache.php").json()
        finally:
            (folder / "go").touch()
    assert cached and worker != int(page.result().text)
    assert 4 <= workers <= 16

    assert runner.stop() == 0
    assert not process.is_alive(worker)
