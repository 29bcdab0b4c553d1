"""What the server tells systemd."""
import signal
import time

from harness import encode_request, process, wait_for

WATCHDOG = {"WATCHDOG_USEC": 100_000}


def statuses(service):
    return [line for line in service.notifications if line.startswith("STATUS=")]


def wait_pings(service, count=3):
    service.wait_notification("WATCHDOG=1", service.notifications.count("WATCHDOG=1") + count)


def test_a_life_is_announced_in_order(serve, site):
    service = serve(site)
    assert service.reload().returncode == 0
    service.signal(signal.SIGHUP)
    service.wait_notification("READY=1", 3)
    assert service.stop() == 0
    assert service.milestones == ["READY", "RELOADING", "READY", "RELOADING", "READY", "STOPPING"]


def test_reloading_carries_the_time_that_notify_reload_needs(serve, site):
    service = serve(site)
    before = time.monotonic_ns() // 1000
    service.signal(signal.SIGHUP)
    service.wait_notification("READY=1", 2)
    [stamp] = [line.partition("=")[2] for line in service.notifications if line.startswith("MONOTONIC_USEC=")]
    assert before <= int(stamp) <= time.monotonic_ns() // 1000


def test_the_status_line_follows_the_state(serve, site):
    service = serve(site)
    serving = wait_for(lambda: statuses(service))[-1]
    assert service.stop() == 0
    assert statuses(service)[-1] != serving


def test_a_stop_asks_for_more_time_before_what_it_was_granted_is_over(serve, app):
    service = serve(app.config + "[Server]\nDrainTimeoutSec=10min")
    client = service.connect().send(encode_request(target="/slow"))
    slow = app.take()
    service.begin_stop()
    asked = wait_for(lambda: [line for line in service.notifications if "EXTEND_TIMEOUT_USEC=" in line])[0]
    granted = int(asked.partition("=")[2]) / 1e6
    wait_for(lambda: service.notifications.count(asked) > 1, "a second extension", timeout=granted)
    slow.respond()
    assert client.read_response().status == 200


def test_the_watchdog_is_fed_at_rest_during_a_reload_and_during_a_drain(serve, app):
    service = serve(app.config, env=WATCHDOG)
    wait_pings(service)

    service.config.write_text(app.config + "ReadyPath=/slow")
    service.signal(signal.SIGHUP)
    probe = app.take()
    wait_pings(service)
    probe.respond()
    service.wait_notification("READY=1", 2)

    service.connect().send(encode_request(target="/slow"))
    slow = app.take()
    service.begin_stop()
    wait_pings(service)
    slow.respond()
    assert service.wait_exit() == 0


def test_feeding_the_watchdog_is_not_activity(serve, site):
    service = serve(site + "[Server]\nIdleTimeoutSec=500ms", env=WATCHDOG)
    assert service.wait_exit() == 0
    assert "WATCHDOG=1" in service.notifications


def test_a_resting_server_is_not_woken_by_timers(serve, site):
    service = serve(site)
    assert service.get().status == 200

    def sleeps_through_a_second():
        before = process.wakeups(service.pid)
        time.sleep(1.1)
        return process.wakeups(service.pid) == before

    wait_for(sleeps_through_a_second)
    assert "WATCHDOG=1" not in service.notifications


def test_a_notify_socket_that_is_gone_does_no_harm(serve, site, folder):
    service = serve(site, env={"NOTIFY_SOCKET": folder / "gone", **WATCHDOG}, on_demand=True)
    assert service.get().text == "hello"
    assert service.reload().returncode == 0
    assert service.stop() == 0
