"""What three real apps hold while they nap, and how soon they answer. docs/napping.md has the results."""
import json
import re
from statistics import mean, median

import pytest

from harness.debian import run
from harness.software import conda, node, npm

PAGES = {"shop": "/", "npm": "/-/ping", "git": "/user/login"}
MEASURES = ["app's cgroup", "whole service", "app's PSS"]
SESSION = "-b /root/cookies -c /root/cookies"

# Gitea keeps its sessions in memory, as it does by default.
MAKE_SERVICES = """
new() { lull new "$1" --idle 20s --nap 1h "${@:2}"; }
new shop --chdir /srv/files -- gunicorn --workers 2 shop:app

echo '{storage: /var/lib/lull/npm/storage, packages: {"**": {access: $all}}}' >/etc/verdaccio.yaml
new npm -- /opt/node/bin/node /opt/verdaccio/node_modules/.bin/verdaccio \\
    --config /etc/verdaccio.yaml --listen 'unix:$PORT'

mkdir -p /var/lib/lull/git/custom/conf
printf '%s\\n' [server] DISABLE_SSH=true [database] DB_TYPE=sqlite3 [security] INSTALL_LOCK=true \\
    [cron.update_checker] ENABLED=false >/var/lib/lull/git/custom/conf/app.ini
new git --port 3000 --env GITEA_WORK_DIR=/var/lib/lull/git -- /opt/gitea/bin/gitea web
systemctl daemon-reload
systemctl start shop.socket npm.socket git.socket
"""


@pytest.fixture(scope="module")
def guest(make_guest):
    guest = make_guest(enforces=False)
    (guest.root / "opt").mkdir(exist_ok=True)
    for name, folder in [("gitea", conda("gitea", ["gitea"])), ("node", node()),
                         ("verdaccio", npm("verdaccio", ["verdaccio@6"]))]:
        run("cp", "-a", folder, guest.root / "opt" / name)
    guest.write("/etc/hosts", "127.0.0.1 localhost\n")
    guest.boot()
    guest.swap_on()
    guest.run(MAKE_SERVICES)
    for name, page in PAGES.items():
        guest.curl(name, page)
    guest.run("lull exec git -- gitea admin user create --admin --username ann --email ann@example.org "
              "--password open-sesame")
    return guest


def time_answer(guest, name):
    return 1000 * float(guest.curl(name, PAGES[name], "-o /dev/null -w '%{time_total}'"))


def sample(guest, seconds):
    """{name: [the three MEASURES, in MiB]}"""
    samples = {name: [] for name in PAGES}
    for minute in range(0, seconds, 60):
        output = guest.run(f"/srv/files/sample {min(seconds - minute, 60)} {' '.join(PAGES)}")
        for line in output.splitlines():
            name, *sizes = line.split()
            samples[name].append([int(size) / 1024 for size in sizes])
    return samples


def is_logged_in(guest):
    return guest.curl("git", "/user/settings", f"{SESSION} -o /dev/null -w '%{{http_code}}'") == "200"


def log_in(guest):
    token = re.search(r'name="_csrf" value="([^"]*)"', guest.curl("git", "/user/login", SESSION))
    form = "user_name=ann&password=open-sesame" + (f"&_csrf={token[1]}" if token else "")
    guest.curl("git", "/user/login", f"{SESSION} -d '{form}'")
    assert is_logged_in(guest)


def test_five_minutes_of_napping(guest):
    # Each app is then charged for the files that it reads, and no service for lull's own, which all share.
    guest.run(f"systemctl stop {' '.join(PAGES)}; sync; echo 3 >/proc/sys/vm/drop_caches; lull status")
    for name, page in [*PAGES.items()] * 4:
        guest.curl(name, page)
    log_in(guest)
    awake = sample(guest, 1)
    before = {name: guest.app(name) for name in PAGES}
    assert [app["naps"] for app in before.values()] == [0, 0, 0]

    for name in PAGES:
        guest.wait_state(name, "napping")
    napping = sample(guest, 300)
    print(guest.run("lull status; for name in shop npm git; do lull status $name | grep Naps; done"))
    first = {name: time_answer(guest, name) for name in PAGES}
    assert is_logged_in(guest)
    assert [guest.app(name)["pid"] for name in PAGES] == [app["pid"] for app in before.values()]

    cold = {name: [] for name in PAGES}
    for name in [*PAGES] * 3:
        guest.run(f"systemctl stop {name}")
        cold[name].append(time_answer(guest, name))
    assert not is_logged_in(guest)

    shares = []
    for name in PAGES:
        for column, measure in enumerate(MEASURES):
            sizes, whole = [row[column] for row in napping[name]], awake[name][0][column]
            shares.append(mean(sizes) / whole)
            print(f"{name} {measure}: {whole:.1f} MiB awake, {mean(sizes):.1f} napping ({shares[-1]:.1%}); "
                  f"every fifth second: {json.dumps([round(size) for size in sizes[::5]])}")
        print(f"{name}, emulated: {first[name]:.0f} ms from the nap, {median(cold[name]):.0f} ms from cold "
              f"({median(cold[name]) / first[name]:.1f} times)")
    assert max(shares) <= 0.1
    assert all(median(cold[name]) >= 5 * first[name] for name in PAGES)
