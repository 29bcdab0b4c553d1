"""A browser that waits long for a wake gets a page that waits for it. Nobody else does."""
import os
import re
import time

import pytest

from harness import encode_request, require, wait_for

ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
PLAIN = {"Host": "shop.example.org:8080", "User-Agent": "Mozilla/5.0 (X11) Firefox/140.0", "Accept": ACCEPT,
         "Upgrade-Insecure-Requests": "1"}
SECURE = {**PLAIN, "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
OTHERS = {
    "a form": ("POST", SECURE),
    "HEAD": ("HEAD", SECURE),
    "fetch()": ("GET", {**SECURE, "Sec-Fetch-Mode": "cors", "Sec-Fetch-Dest": "empty"}),
    "a frame": ("GET", {**SECURE, "Sec-Fetch-Dest": "iframe"}),
    "a prefetch": ("GET", {**SECURE, "Sec-Purpose": "prefetch"}),
    "a script": ("GET", {**PLAIN, "Accept": "*/*"}),
    "jQuery": ("GET", {"User-Agent": "Mozilla/5.0", "Accept": "text/html, */*", "X-Requested-With": "XHR"}),
    "Java": ("GET", {"User-Agent": "Java/17", "Accept": "text/html, image/gif, */*"}),
    "a crawler": ("GET", {**PLAIN, "User-Agent": "Mozilla/5.0 (compatible; Googlebot/2.1)"}),
    "curl": ("GET", {}),
}


@pytest.fixture
def slow(serve, puppet):
    """slow(route) serves a puppet that starts once its gate `boot` is open."""

    def slow(route="WaitingPageSec=50ms", keys="", code="slow", listen="fds", listen_at=None, **options):
        puppet.release(code)
        return serve(f"[Route /]\nApp=app\n{route}\n" + puppet.section(keys, listen=listen),
                     listen=listen_at, **options)

    return slow


def gets(puppet):
    return [event for _, event in puppet.journal if event.startswith("GET")]


def wait_past_the_page(service, target="/"):
    def answer():
        response = service.get(target, SECURE)
        return "Refresh" not in response.headers and response

    return wait_for(answer, "an answer other than the waiting page")


@pytest.mark.parametrize("headers", [PLAIN, SECURE], ids=["http", "https"])
@pytest.mark.parametrize("listen", ["fds", "port"])
def test_a_browser_gets_the_page_and_the_app_gets_its_request_only_once(slow, puppet, headers, listen):
    service = slow(listen=listen)
    began = time.monotonic()
    page = service.get("/login?once", headers)
    assert time.monotonic() - began >= 0.05
    assert (page.status, page.headers["Cache-Control"]) == (503, "no-store")
    assert page.headers["Refresh"] == "1; url=./login?once"
    assert page.headers["Content-Type"] == "text/html; charset=utf-8" and "Retry-After" in page.headers
    assert "<h1>shop.example.org is starting</h1>" in page.text
    assert not re.search("src=|url\\(|//", page.text)

    puppet.open("boot")
    assert wait_past_the_page(service, "/login?once").json()["release"] == "slow"
    assert gets(puppet).count("GET /login?once") == 1
    assert len(re.findall("woken by GET /login .*; ready after", service.log)) == 1


def test_every_other_request_is_held(slow, puppet):
    service = slow("WaitingPageSec=0")
    held = {name: service.connect().send(encode_request(method, "/", headers)).wait_consumed()
            for name, (method, headers) in OTHERS.items()}
    assert service.get("/", SECURE).status == 503
    puppet.open("boot")
    assert {name: client.read_response(OTHERS[name][0]).status for name, client in held.items()} == \
        dict.fromkeys(OTHERS, 200)


@pytest.mark.parametrize("route", ["", "WaitingPageSec=off", "WaitingPageSec=1h"])
def test_a_browser_gets_the_app_if_that_comes_in_time(slow, puppet, route):
    service = slow(route)
    client = service.connect().send(encode_request("GET", "/page", SECURE))
    puppet.wait("start")
    puppet.open("boot")
    assert client.read_response().status == 200


def test_a_slow_answer_of_an_app_that_runs_is_waited_for(slow, puppet):
    service = slow("WaitingPageSec=0", code="one")
    service.get()
    client = service.connect().send(encode_request("GET", "/wait?go", SECURE))
    puppet.wait("GET /wait?go")
    puppet.open("go")
    assert client.read_response().status == 200


def test_the_start_goes_on_without_the_browser_and_outlasts_the_idle_timeout(slow, puppet):
    service = slow(keys="IdleTimeoutSec=10ms")
    assert service.get("/", SECURE).status == 503
    puppet.wait("start")
    wait_for(lambda: service.status()["last_request_ms"] > 300, "the idle timeout to be long past")
    puppet.open("boot")
    wait_for(lambda: service.status()["apps"][0]["state"] == "running", "the app to answer")
    service.wait_log("stopping app app: idle")
    assert len(puppet.pids()) == 1


@pytest.mark.parametrize("route", ["WaitingPageSec=0", "WaitingPageSec=1h"])
def test_it_says_that_the_app_has_failed_but_not_why_and_stops_asking(slow, puppet, route):
    service = slow(route, code="broken")
    page = wait_past_the_page(service)
    assert (page.status, page.headers["Cache-Control"]) == (503, "no-store")
    assert "shop.example.org has failed to start" in page.text and "SyntaxError" not in page.text

    puppet.release("mended")
    wait_for(lambda: service.get("/", SECURE).status == 200, "the app to recover")


def test_a_page_of_ones_own_goes_on_too_and_no_header_makes_it_cacheable(slow, folder):
    (folder / "wait.html").write_text("one moment")
    (folder / "down.html").write_text("down")
    keys = "WaitingPageSec=0\nErrorPage=503 down.html\nHeader=Cache-Control: max-age=600\nHeader=X-Site: shop"
    for more, text in ("", "down"), ("\nWaitingPage=wait.html", "one moment"):
        page = slow(keys + more).get("/", SECURE)
        assert (page.status, page.text, page.headers["Refresh"]) == (503, text, "1; url=./")
        assert (page.headers.get_all("Cache-Control"), page.headers["X-Site"]) == (["no-store"], "shop")
    assert wait_past_the_page(slow(keys + more, code="broken")).text == "down"


@pytest.mark.parametrize("target, refresh", [
    ("/a/b%20c?to=/d/e", "1; url=./b%20c?to=/d/e"), ("//other.example", "1; url=./other.example"),
    ("/javascript:x", "1; url=./javascript:x"), ("/?" + "a" * 3000, "1")], ids=range(4))
def test_it_leads_nowhere_else_and_fits_a_proxy(slow, target, refresh):
    assert slow("WaitingPageSec=0").get(target, SECURE).headers["Refresh"] == refresh


def test_the_name_of_the_site_stays_text(slow):
    assert "<h1>a&#39;b&#38;c is starting" in slow().get("/", {**SECURE, "Host": "a'b&c"}).text


def test_a_wake_that_proves_a_change_has_the_page_too(slow, puppet, folder):
    service = slow(code="one", arguments=["--state", folder / "state"], on_demand=True)
    service.get()
    service.stop()
    puppet.release("slow")
    service.config.write_text(service.config.read_text() + "Environment=NEW=1\n")
    assert "is starting" in service.get("/", SECURE).text
    puppet.open("boot")
    assert wait_past_the_page(service).json()["environment"]["NEW"] == "1"


def test_a_browser_that_waits_goes_on_with_the_release_that_a_reload_brings(slow, puppet):
    service = slow("WaitingPageSec=1h")
    request = encode_request("GET", "/", SECURE)
    client, leaver = [service.connect().send(request).wait_consumed() for _ in range(2)]
    puppet.wait("start")
    leaver.close()
    puppet.release("two")
    assert service.reload().returncode == 0
    assert client.read_response().json()["release"] == "two"


@pytest.fixture
def browser(folder, cleanup):
    webdriver = pytest.importorskip("selenium.webdriver")

    def browser(scripts):
        options = webdriver.ChromeOptions()
        options.binary_location = require("chromium")
        for flag in ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                     "--disable-background-networking", "--disable-component-update", "--window-size=720,440",
                     f"--user-data-dir={folder}/profile",
                     "--host-resolver-rules=MAP *.example.org 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost",
                     *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
            options.add_argument(flag)
        options.add_experimental_option(
            "prefs", {"profile.managed_default_content_settings.javascript": 1 if scripts else 2})
        driver = webdriver.Chrome(service=webdriver.chrome.service.Service(require("chromedriver")),
                                  options=options)
        cleanup.callback(driver.quit)
        return driver

    return browser


@pytest.mark.full
@pytest.mark.parametrize("host, scripts", [("localhost", True), ("shop.example.org", False)])
def test_chromium_goes_on_by_itself_to_the_same_address(slow, puppet, browser, host, scripts):
    """Only to localhost does it send Sec-Fetch-Mode. LULL_TEST_SCREENSHOT names a file for a picture."""
    service = slow("WaitingPageSec=1s", listen_at=[("127.0.0.1", 0)])
    address = f"http://{host}:{service.address[1]}/cart?item=7#total"
    window = browser(scripts)
    window.get(address)
    assert window.title == f"{host} is starting"
    if picture := os.environ.get("LULL_TEST_SCREENSHOT"):
        window.save_screenshot(picture)

    wait_for(lambda: service.status()["requests"] >= 3, "the page to ask again, twice")
    puppet.open("boot")
    puppet.wait("GET /cart?item=7")
    wait_for(lambda: '"release"' in window.page_source, "the app's page")
    assert window.current_url == (address if scripts else address.removesuffix("#total"))
    assert gets(puppet).count("GET /cart?item=7") == 1
