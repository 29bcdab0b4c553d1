"""Reloads: a new generation takes over between two requests, or nothing changes."""
import os
import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, encode_request, process, run_lull, wait_for

SLOW = encode_request(target="/slow")


@pytest.fixture
def background(cleanup):
    """background(function) runs it in a thread and returns its Future."""
    return cleanup.enter_context(ThreadPoolExecutor()).submit


def begin_reload(service, app, background):
    """Switches to `app`. Returns the command's Future, and the probe whose answer decides the reload."""
    service.config.write_text(app.config + "ReadyPath=/slow")
    return background(service.reload), app.take()


def connect_to_control(service):
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    control.settimeout(PATIENCE)
    control.connect(str(service.control))
    return control


def test_the_new_config_serves_as_soon_as_the_command_returns(serve, site, other_site):
    service = serve(site)
    pid = service.pid
    for generation, (config, text) in enumerate([(other_site, "other"), (site, "hello")] * 2, start=2):
        service.config.write_text(config)
        assert service.reload().returncode == 0
        assert service.get().text == text
        assert service.status()["generation"] == generation
    assert service.pid == pid


def test_a_config_that_a_failed_copy_has_left_empty_does_not_take_the_site_down(serve, site):
    service = serve(site)
    service.config.write_text("")
    result = service.reload()
    assert result.returncode == 1 and "has no [Route]" in result.stderr
    assert service.get().text == "hello"


def test_sighup_reloads(serve, site, other_site):
    service = serve(site)
    service.config.write_text(other_site)
    service.signal(signal.SIGHUP)
    service.wait_notification("READY=1", 2)
    assert service.get().text == "other"


def test_a_busy_connection_stays_open_and_reaches_the_new_config(serve, site, other_site):
    service = serve(site)
    client = service.connect()
    client.send(encode_request() * 1000 + encode_request()[:10])
    assert {client.read_response().text for _ in range(1000)} == {"hello"}

    service.config.write_text(other_site)
    assert service.reload().returncode == 0
    response = client.send(encode_request()[10:]).read_response()
    assert (response.text, response.closes) == ("other", False)


def test_a_request_in_progress_finishes_under_the_config_it_began_with(serve, app, site):
    service = serve(app.config)
    waiting, slow = service.connect().send(SLOW), app.take()
    post = encode_request("POST", body="upload")
    uploading = service.connect().send(post[:-3]).wait_consumed()

    service.config.write_text(site)
    assert service.reload().returncode == 0
    assert service.get().text == "hello"

    slow.respond(body="old")
    assert waiting.read_response().text == "old"
    assert uploading.send(post[-3:]).read_response().text == "upload"
    assert waiting.get().text == uploading.get().text == "hello"


def test_a_stream_of_the_old_generation_lasts_until_the_drain_deadline(serve, app, site):
    deadline = "[Server]\nDrainTimeoutSec=1s\n"
    service = serve(app.config + deadline)
    client = service.connect().send(SLOW)
    stream = app.take().begin(headers={"Content-Type": "text/event-stream"}).send_chunk(b"one")
    assert client.read_head().status == 200
    bystander = service.connect()

    service.config.write_text(site + deadline)
    began = time.monotonic()
    service.signal(signal.SIGHUP)
    service.wait_notification("READY=1", 2)
    stream.send_chunk(b"two")
    assert bystander.get().text == "hello"
    assert [client.read_chunk(), client.read_chunk()] == [b"one", b"two"]

    with pytest.raises(ConnectionError):
        client.read_chunk()
    assert time.monotonic() - began >= 1
    service.wait_log("DrainTimeoutSec")
    assert bystander.get().text == "hello"


def test_a_bad_config_fails_the_command_and_changes_nothing(serve, site, other_site):
    service = serve(site)
    client = service.connect()
    service.config.write_text(other_site + "[Server]\nIdleTimout=1")

    result = service.reload()
    assert result.returncode == 1
    assert f"{service.config}:4:" in result.stderr and "IdleTimeoutSec" in result.stderr
    assert client.get().text == "hello"
    assert service.get("/~/health").status == 200
    status = service.status()
    assert (status["state"], status["generation"]) == ("serving", 1)
    assert "IdleTimout" in status["last_error"]

    service.config.write_text(other_site)
    assert service.reload().returncode == 0
    assert client.get().text == "other"
    assert not service.status().get("last_error")


def test_a_failed_sighup_is_logged_and_ends_the_reloading_state(serve, site):
    service = serve(site)
    service.config.unlink()
    service.signal(signal.SIGHUP)
    service.wait_notification("READY=1", 2)
    service.wait_log(f"{service.config}.*No such file")
    assert service.get().text == "hello"


def test_a_config_that_has_become_a_fifo_does_not_hang_the_server(serve, site):
    service = serve(site)
    service.config.unlink()
    os.mkfifo(service.config)
    assert service.reload().returncode == 1
    assert service.get().text == "hello"


def test_drop_ins_are_read_again(serve, site, other_site, folder):
    service = serve(site)
    drop_ins = service.config.with_suffix(".conf.d")
    drop_ins.mkdir()
    (drop_ins / "more.conf").write_text(f"[Route /more]\nRoot={folder}/other")
    assert service.reload().returncode == 0
    assert (service.get("/").text, service.get("/more/").text) == ("hello", "other")


@pytest.mark.parametrize("verdict, status, text", [(200, 0, "/"), (500, 1, "hello")], ids=["good", "broken"])
def test_the_old_config_serves_until_the_new_app_has_proved_itself(
        serve, site, app, background, verdict, status, text):
    service = serve(site)
    command, probe = begin_reload(service, app, background)
    assert service.get().text == "hello"
    assert not command.done()

    probe.respond(verdict)
    assert command.result().returncode == status
    assert service.get().text == text


def test_reloads_that_overlap_one_in_progress_wait_and_run_once(serve, site, other_site, app, background):
    service = serve(site)
    first, probe = begin_reload(service, app, background)
    service.config.write_text(other_site)
    descriptors = process.descriptor_count(service.pid)
    later = [background(service.reload) for _ in range(3)]
    wait_for(lambda: process.descriptor_count(service.pid) >= descriptors + 3, "the commands to connect")
    service.signal(signal.SIGHUP)
    process.wait_resting(service.pid)
    assert not any(command.done() for command in later)

    probe.respond()
    assert [command.result().returncode for command in [first, *later]] == [0] * 4
    assert service.get().text == "other"
    assert service.status()["generation"] == 3


def test_a_stop_abandons_a_reload_and_tells_the_command(serve, site, app, background):
    service = serve(site)
    command, _ = begin_reload(service, app, background)
    assert service.stop() == 0
    assert command.result().returncode == 1
    assert service.milestones == ["READY", "RELOADING", "STOPPING"]


def test_a_stopping_server_ignores_sighup(serve, site, other_site):
    service = serve(site)
    client = service.connect()
    assert client.get().status == 200
    service.begin_stop()
    service.config.write_text(other_site)
    service.signal(signal.SIGHUP)
    assert service.status()["generation"] == 1
    assert client.get().text == "hello"
    assert service.wait_exit() == 0
    assert service.milestones == ["READY", "STOPPING"]


def test_a_reload_in_progress_is_not_idleness(serve, site, app):
    idle = "\n[Server]\nIdleTimeoutSec=100ms"
    service = serve(site + idle, on_demand=True)
    with service.connect() as client:
        assert client.get().status == 200
        service.config.write_text(app.config + "ReadyPath=/slow" + idle)
        service.signal(signal.SIGHUP)
        probe = app.take()
    time.sleep(0.4)
    probe.respond()
    assert service.wait_exit() == 0
    assert service.milestones == ["READY", "RELOADING", "READY", "STOPPING"]


def test_a_reload_goes_on_when_its_command_has_left(serve, site, app):
    service = serve(site)
    service.config.write_text(app.config + "ReadyPath=/slow")
    with connect_to_control(service) as control:
        control.send(b"reload")
        probe = app.take()
    process.wait_resting(service.pid)
    probe.respond()
    service.wait_notification("READY=1", 2)
    assert service.get("/new").text == "/new"


def test_reloads_leave_no_descriptor_behind(serve, site, app):
    service = serve(site + "[Route /app]\nApp=app\n" + app.section() + "KeepConnections=0")

    def descriptors_after(reloads):
        for _ in range(reloads):
            assert service.get("/").status == service.get("/app").status == 200
            ready = service.notifications.count("READY=1")
            service.signal(signal.SIGHUP)
            service.wait_notification("READY=1", ready + 1)
        process.wait_resting(service.pid)
        return process.descriptor_count(service.pid)

    assert descriptors_after(1) >= descriptors_after(30)


def test_a_reload_needs_no_write_access_to_the_folder_of_the_socket(serve, site, folder, in_namespace):
    (folder / "run").mkdir()
    service = serve(site, listen=[folder / "run/http.sock"],
                    wrapper=in_namespace(f"mount --bind -o ro {folder}/run {folder}/run"))
    assert service.reload().returncode == 0
    assert service.get().text == "hello"


def test_the_control_socket_can_be_named_and_goes_with_the_server(serve, site, folder):
    service = serve(site, arguments=["--control", folder / "named"])
    assert not service.control.exists()
    assert stat.S_IMODE((folder / "named").stat().st_mode) & 0o077 == 0
    assert run_lull("reload", "--control", folder / "named").returncode == 0
    assert service.stop() == 0
    assert not (folder / "named").exists()


def test_a_server_that_is_another_one_s_app_leaves_the_control_path_alone(serve, site, folder):
    assert not serve(site, env={"LULL_HOLD": folder / "hold"}).control.exists()


@pytest.mark.parametrize("message", [b"dance", b"\0", b"reload\0now", b"x" * 100_000], ids=len)
def test_nonsense_on_the_control_socket_does_nothing(serve, site, message):
    service = serve(site)
    with connect_to_control(service) as control:
        control.send(message)
        control.recv(4096)
    assert service.status()["generation"] == 1


def test_a_silent_control_client_holds_up_neither_others_nor_the_stop(serve, site):
    service = serve(site + "[Server]\nDrainTimeoutSec=1h")
    with connect_to_control(service):
        assert service.reload().returncode == 0
        assert service.stop() == 0
