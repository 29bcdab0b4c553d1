"""What lull relies on in libmicrohttpd without that being documented. src/http has a comment on each."""
import pytest

from harness import encode_request, wait_for

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
TCP = ("127.0.0.1", 0)

# The sanitizers cannot see into the library. This makes its use of freed memory a crash.
POISONED = {"MALLOC_PERTURB_": 165, "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}


@pytest.mark.parametrize("count", [480, 600, 4000])
def test_query_arguments_are_hidden_from_its_parser(serve, app, count):
    client = serve(app.config, env=POISONED).connect()
    assert client.get().status == 200
    target = "/f?" + "a=1&" * count
    assert client.get(target).text == target


def test_nothing_calls_it_while_it_reports_the_end_of_an_upgrade(serve, upstream):
    app = upstream()
    service = serve(app.config, listen=[TCP], env=POISONED)
    for _ in range(20):
        client = service.connect().send(encode_request(headers=UPGRADE))
        request = app.take()
        with service.frozen():
            client.close()
            request.send(SWITCHING + b"greeting")
        assert service.get("/~/health").status == 200
        request.close()
    wait_for(lambda: service.status()["connections"] == 0)
