"""Health and metrics, which report on the service without keeping it awake."""
import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import encode_request, wait_for

HEALTH = "/~/health"
METRICS = "[Server]\nMetricsPath=/metrics\n"


def scrape(service):
    """The samples as {(name, label value, ...): value}, read by Prometheus's own parser."""
    response = service.get("/metrics")
    assert response.status == 200 and response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    families = list(text_string_to_metric_families(response.text))
    assert all(each.name.startswith("lull_") and each.documentation and each.type != "unknown"
               for each in families)
    samples = [((sample.name, *sample.labels.values()), sample.value)
               for family in families for sample in family.samples]
    assert len(dict(samples)) == len(samples)
    return dict(samples)


def test_health_is_json_that_is_not_cached_and_closes_its_connection(serve, site):
    client = serve(site).connect()
    response = client.get(HEALTH)
    assert (response.status, response.json()) == (200, {"status": "ok", "apps": []})
    assert response.headers.get_content_type() == "application/json"
    assert response.headers["Cache-Control"] == "no-store"
    assert response.closes and client.read_to_end() == b""


def test_health_takes_head_and_a_query_but_no_post(serve, site):
    service = serve(site)
    assert service.request("HEAD", HEALTH).status == 200
    assert service.get(HEALTH + "?probe=1").json()["status"] == "ok"
    assert service.post(HEALTH).status == 405


def test_health_comes_before_routes_and_can_be_moved_or_turned_off(serve, app):
    service = serve(app.config + "[Route /~]\nDeny=yes")
    assert service.get(HEALTH).json()["status"] == "ok"

    service.config.write_text(app.config + "[Server]\nHealthPath=/up")
    assert service.reload().returncode == 0
    assert (service.get("/up").json()["status"], service.get(HEALTH).text) == ("ok", HEALTH)

    service.config.write_text(app.config + "[Server]\nHealthPath=")
    assert service.reload().returncode == 0
    assert service.get(HEALTH).text == HEALTH


def test_health_is_200_while_the_app_sleeps_and_503_while_it_has_failed(serve, puppet):
    def health():
        response = service.get(HEALTH)
        [app] = response.json()["apps"]
        return response.status, response.json()["status"], app["name"], app["state"]

    service = serve(puppet.config + METRICS)
    scrape(service)
    assert health() == (200, "ok", "puppet", "asleep")
    assert service.processes() == [service.pid]

    puppet.breaks.touch()
    assert service.get().status == 503
    assert health() == (503, "failed", "puppet", "failed")

    puppet.breaks.unlink()
    wait_for(lambda: service.get().status == 200, "the back-off to end")
    assert health() == (200, "ok", "puppet", "running")


@pytest.mark.parametrize("target", [HEALTH, "/metrics"])
def test_a_monitor_keeps_neither_the_app_nor_the_server_awake(serve, puppet, target):
    service = serve(puppet.config + METRICS + "IdleTimeoutSec=500ms", on_demand=True)
    assert service.get().status == 200

    def polled_until_exit():
        assert service.get(target).status == 200
        return service.exits

    assert wait_for(polled_until_exit)[0] == 0
    assert len(puppet.reports("pids")) == 1


def test_metrics_are_off_by_default(serve, site):
    assert serve(site).get("/metrics").status == 404


def test_metrics_count_requests_by_class_but_not_themselves(serve, site):
    service = serve(site + METRICS)
    for target in "/", "/", "/", "/missing", HEALTH, "/metrics":
        service.get(target)
    samples = scrape(service)
    assert (samples["lull_responses_total", "2xx"], samples["lull_responses_total", "4xx"]) == (3, 1)
    assert samples[("lull_requests_total",)] == service.status()["requests"] == 4


def test_metrics_follow_connections_and_outlive_a_reload(serve, app):
    service = serve(app.config + METRICS)
    assert service.connect().get().status == 200
    service.connect().send(encode_request(target="/slow"))
    slow = app.take()
    assert service.reload().returncode == 0

    samples = scrape(service)
    assert samples[("lull_connections",)] == 3
    assert samples[("lull_generation",)] == 2
    assert samples["lull_responses_total", "2xx"] == 1
    slow.respond()
