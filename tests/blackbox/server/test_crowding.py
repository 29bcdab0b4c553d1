"""Neither idle connections, a stuck app nor slow clients shut the other clients out."""
import contextlib
import threading

import pytest

from harness import encode_request, process, wait_for
from harness.sites import write_files

LIMIT = 32
RESERVE = LIMIT // 8
PATIENT = f"[Server]\nMaxConnections={LIMIT}\nHeaderTimeoutSec=1h\nKeepAliveTimeoutSec=1h\n"
PATIENT += "TransferTimeoutSec=1h\n"


@pytest.mark.parametrize("said", [encode_request(), b"", b"GET / HTTP/1.1\r\nHost"],
                         ids=["kept alive", "never used", "stalled head"])
def test_the_longest_silent_connection_makes_room_for_a_new_client(serve, site, said):
    service = serve(site + PATIENT)
    idle = [service.connect().send(said).wait_consumed() for _ in range(LIMIT)]
    if said == encode_request():
        assert {client.read_response().status for client in idle} == {200}

    assert service.get().text == "hello"
    assert idle[0].read_to_end() == b""
    assert all(client.is_quiet() for client in idle[1:])
    service.wait_log("connections are in use.*MaxConnections=")


def test_a_head_that_keeps_arriving_is_not_closed_to_make_room(serve, site):
    service = serve(site + "[Server]\nMaxConnections=1")
    slow = service.connect().send(b"GET / HTTP/1.1\r\nHost: a\r\nX-Slow: ").wait_consumed()
    waiting = service.connect().send(encode_request())
    for _ in range(25):
        assert slow.send(b"x").is_quiet(0.1)
    assert slow.send(b"\r\n\r\n").read_response().closes
    assert waiting.read_response().text == "hello"


def test_a_stuck_app_leaves_room_for_files_health_and_other_apps(serve, site, upstream, app):
    stuck = upstream()
    service = serve(site + PATIENT + "[Route /stuck]\nApp=stuck\n[Route /other]\nApp=app\n" + app.section() +
                    stuck.section("stuck") + "ResponseTimeoutSec=1h")
    clients = [service.connect().send(encode_request("POST", "/stuck", body="x")) for _ in range(2 * LIMIT)]
    assert [service.get(target).status for target in ("/", "/~/health", "/other")] == [200] * 3

    admitted = [stuck.take() for _ in range(LIMIT - RESERVE)]
    wait_for(lambda: sum(not client.is_quiet() for client in clients) == LIMIT + RESERVE, "the refusals")
    for request in admitted:
        request.respond()
    statuses = [client.read_response().status for client in clients]
    assert (statuses.count(200), statuses.count(503)) == (len(admitted), LIMIT + RESERVE)
    assert len(stuck.requests) == len(admitted)
    service.wait_log("app stuck has 28 requests and does not keep up")


@pytest.mark.parametrize("trickle", ["clients leave", "it answers"])
def test_an_app_that_only_trickles_does_not_keep_health_behind_its_crowd(serve, upstream, trickle):
    app = upstream()
    service = serve(app.config + "ResponseTimeoutSec=1h\n" + PATIENT)
    admitted = [(service.connect().send(encode_request()), app.take()) for _ in range(LIMIT - RESERVE)]
    crowd = [service.connect().send(encode_request()) for _ in range(2 * LIMIT)]
    monitor = service.connect().send(encode_request(target="/~/health"))

    # Each step makes room for one, and all steps together for less than the crowd.
    for client, request in admitted:
        if trickle == "clients leave":
            client.close()
        else:
            request.respond()
        if not monitor.is_quiet(0.15 if trickle == "clients leave" else 0.5):
            break
    assert not monitor.is_quiet()
    assert monitor.read_response().status == 200
    refused = [client for client in crowd if not client.is_quiet()]
    assert {client.read_response().status for client in refused} == {503}


def begin_upload(service, target, sent):
    return service.connect().send(encode_request("POST", target, {"Content-Length": 1000}) + sent)


@pytest.mark.parametrize("sent", [b"", b"ab"], ids=["no byte", "two bytes"])
def test_stalled_uploads_leave_room_and_each_is_finished_or_refused(serve, site, app, sent):
    service = serve(site + PATIENT + "[Route /app]\nApp=app\n" + app.section() + "ResponseTimeoutSec=1h")
    clients = [begin_upload(service, "/app", sent) for _ in range(LIMIT + 8)]
    assert [service.get(target).status for target in ("/", "/~/health")] == [200] * 2

    admitted, late = clients[:LIMIT - RESERVE], clients[LIMIT - RESERVE:]
    for client in late:
        with contextlib.suppress(ConnectionError):
            client.send(b"x" * (1000 - len(sent)))
    assert {client.read_response().status for client in late} == {503}
    for client in admitted:
        assert len(client.send(b"x" * (1000 - len(sent))).read_response().body) == 1000


@pytest.mark.parametrize("target, status", [("/", 405), ("/missing", 404), ("/~/health", 405)])
def test_unwanted_uploads_are_answered_to_make_room_even_if_they_trickle(serve, site, target, status):
    service = serve(site + PATIENT)
    clients = [begin_upload(service, target, b"ab") for _ in range(LIMIT + 8)]
    monitor = service.connect().send(encode_request(target="/~/health"))

    def trickle():
        with contextlib.suppress(ConnectionError):
            for client in reversed(clients):
                client.send(b"x")
        return not monitor.is_quiet(0.05)

    wait_for(trickle, "health to be answered")
    assert monitor.read_response().status == 200
    answered = [client for client in clients if not client.is_quiet()]
    assert {client.read_response().status for client in answered} == {status}


def test_slow_downloads_leave_room_and_each_is_finished_or_refused(serve, site, folder, app):
    content = bytes(range(256)) * 16384
    write_files(folder, {"large/file": content})
    service = serve(site + PATIENT + "[Route /large]\nRoot=large\n[Route /app]\nApp=app\n" + app.section())
    clients = [service.connect().send(encode_request(target="/large/file")) for _ in range(LIMIT + 8)]
    assert [service.get(target).status for target in ("/", "/~/health", "/app")] == [200] * 3

    responses = [client.read_response() for client in reversed(clients)]
    assert {response.status for response in responses} == {200, 503}
    assert [response.body == content for response in responses].count(True) == LIMIT - RESERVE
    service.wait_log("28 downloads are slow")


def test_clients_that_ask_for_small_files_and_never_read_make_room(serve, site, folder):
    write_files(folder, {"small/file": "x" * 16000})
    service = serve(site + PATIENT + "[Route /small]\nRoot=small")
    clients = [service.connect().send(encode_request(target="/small/file") * 100) for _ in range(LIMIT)]
    assert not any(client.is_quiet(30) for client in clients)
    process.wait_resting(service.pid)
    assert [service.get(target).status for target in ("/", "/~/health")] == [200] * 2


def test_several_stuck_apps_together_leave_room(serve, site, upstream):
    names = "abcd"
    apps = [upstream(address=("127.0.0.1", 0)) for _ in names]
    service = serve(site + PATIENT + "".join(
        f"[Route /{name}]\nApp={name}\n{app.section(name)}ResponseTimeoutSec=1h\n"
        for name, app in zip(names, apps)))
    targets = ["/a"] * (LIMIT - RESERVE) + ["/b", "/c", "/d"] * RESERVE
    clients = [service.connect().send(encode_request(target=target)) for target in targets]
    assert [service.get(target).status for target in ("/", "/~/health")] == [200] * 2
    assert sum(len(app.requests) for app in apps) <= LIMIT - RESERVE // 2 < len(clients)


def test_a_slow_app_refuses_nobody_while_the_connections_suffice(serve, upstream):
    app = upstream()
    service = serve(app.config + PATIENT)
    clients = [service.connect().send(encode_request(target=f"/{n}")).wait_consumed() for n in range(LIMIT)]
    assert clients[-1].is_quiet(1.3)
    for _ in clients:
        request = app.take()
        request.respond(body=request.target)
    assert [client.read_response().text for client in clients] == [f"/{n}" for n in range(LIMIT)]


def test_more_busy_clients_than_connections_all_get_their_turn(serve, app):
    service = serve(app.config + "[Server]\nMaxConnections=8")
    answers = []

    def ask(number):
        for turn in range(20):
            with contextlib.closing(service.connect()) as client:
                answers.append(client.post("/", f"{number} {turn}").text == f"{number} {turn}")

    threads = [threading.Thread(target=ask, args=[number]) for number in range(24)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert answers == [True] * 480
