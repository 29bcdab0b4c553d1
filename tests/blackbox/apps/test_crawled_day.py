"""A made-up day of crawlers, monitors and open tabs, against apps with the lines of docs/waking.md."""
import os
import random
import re
import time

import pytest

from harness import SOURCE, wait_for

DAY = 86400
PLAYED_IN = float(os.environ.get("LULL_TEST_DAY_SEC", 3))

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
PAGES = ["/", "/about", "/blog/2020/?page=2", "/sitemap.xml", "/robots.txt"]

# For each app: requests a day, the agent, the method, and what it asks for.
CALLERS = [
    (96, "Uptime-Kuma/1.23.13", "HEAD", ["/"]),
    (24, "Tiny Tiny RSS/23.04 (https://tt-rss.org/)", "GET", ["/feed.xml"]),
    (30, "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "GET", PAGES),
    (20, "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; bingbot/2.0)", "GET", PAGES),
    (10, "Mozilla/5.0 (compatible; Baiduspider/2.0)", "GET", PAGES),
    (10, "python-requests/2.31.0", "GET", ["/robots.txt", "/favicon.ico"]),
    (30, BROWSER, "POST", ["/notifications/count"]),
    (10, BROWSER, "GET", ["/events", "/favicon.ico"]),
]


def a_day(apps):
    chance = random.Random(1)
    return sorted((chance.uniform(0, DAY), app, agent, method, chance.choice(paths))
                  for app in range(apps) for count, agent, method, paths in CALLERS for _ in range(count))


@pytest.mark.parametrize("apps", [2, pytest.param(20, marks=[pytest.mark.full, pytest.mark.timeout(900)])])
def test_no_app_starts_until_a_visitor_comes(serve, folder, new_puppet, apps):
    lines = "".join(re.findall(r"^```ini\n(.*?)^```$", (SOURCE / "docs/waking.md").read_text(), re.M | re.S))
    for name in "robots.txt", "favicon.ico":
        (folder / name).write_text(name)
    config = f"{lines.replace('/srv/shop/static', str(folder))}[Server]\nIdleTimeoutSec={PLAYED_IN / 4}\n"
    puppets = [new_puppet(f"app{number}") for number in range(apps)]
    services = [serve(f"{config}[Route /]\nApp={puppet.name}\n{puppet.section()}", on_demand=True)
                for puppet in puppets]

    began = time.monotonic()
    for second, app, agent, method, path in a_day(apps):
        time.sleep(max(began + second * PLAYED_IN / DAY - time.monotonic(), 0))
        response = services[app].request(method, path, {"User-Agent": agent})
        assert response.status == (200 if path in ("/robots.txt", "/favicon.ico") else 503), (agent, path)
    wait_for(lambda: not any(service.processes() for service in services), "every service to sleep")
    assert [puppet.journal for puppet in puppets] == [[]] * apps

    assert [service.get("/", {"User-Agent": BROWSER}).status for service in services] == [200] * apps
    assert [len(puppet.pids()) for puppet in puppets] == [1] * apps
