"""`lull status`, `lull check` and `lull reload`, given the name of a service."""
import json
import re

import pytest

from harness import encode_request, wait_for


def status(site, **options):
    """Returns the exit status and the report."""
    result = site.lull("status", "--json", check=False, **options)
    return result.returncode, json.loads(result.stdout)


def asleep(site):
    site.systemctl("stop", site.service)
    return site


def test_status_describes_a_service_that_is_awake(new):
    site = new(mirror=True)
    app = site.get().json()["pid"]
    code, report = status(site)
    assert (code, report["name"], report["state"], report["pid"]) == (0, site.name, "serving", site.pid)
    assert (report["requests"], report["generation"]) == (2, 1)
    assert report["memory_bytes"] > 0 and 0 < report["sleeps_in_ms"] <= 300_000
    assert [(each["name"], each["state"], each["pid"]) for each in report["apps"]] == \
        [(site.name, "running", app)]

    with site.connect() as client:
        client.send(encode_request("GET", "/events")).read_until(b"data: first")
        text = site.lull("status").stdout
    assert text.startswith(f"{site.name}: serving\n") and "Awake because: event stream" in text


def test_status_does_not_wake_a_service(new):
    site = asleep(new(mirror=True))
    started = site.show("ExecMainStartTimestampMonotonic")
    code, report = status(site)
    assert (code, report["state"], [app["state"] for app in report["apps"]]) == (0, "asleep", ["asleep"])
    assert site.lull("status").stdout.startswith(f"{site.name}: asleep\n")
    assert site.show("ExecMainStartTimestampMonotonic") == started


def test_asking_for_the_status_keeps_nothing_awake(new):
    site = new("--idle", "500ms")
    wait_for(lambda: status(site)[1]["state"] == "asleep", "the idle exit")


def test_status_without_a_name_lists_every_service_and_wakes_none(new, container):
    awake, sleeping, stopped = new(mirror=True), asleep(new()), new()
    stopped.systemctl("stop", stopped.socket_unit)

    lines = container.run("lull", "status").stdout.splitlines()
    heading, *rows = (re.split(r"  +", line) for line in lines)
    table = {name: " | ".join(cells) for name, *cells in rows}
    assert heading == ["NAME", "STATE", "MEMORY", "LAST REQUEST", "SLEEPS IN", "AWAKE BECAUSE"]
    assert re.fullmatch(r"serving \| [\d.]+M \| \d.* ago \| \dmin.* \| \w.*", table[awake.name])
    assert table[sleeping.name].startswith("asleep | - | ")
    assert table[stopped.name].startswith("stopped | ") and "app" in table

    listed = json.loads(container.run("lull", "status", "--json").stdout)
    assert [report["name"] for report in listed] == list(table)
    assert sleeping.show("ActiveState") == "inactive"


def test_status_tells_when_a_service_fell_asleep(new):
    site = new("--idle", "50ms")
    site.wait_asleep()
    assert re.search(r"Last request: over \S+ ago", site.lull("status").stdout)


def test_status_fails_for_a_stopped_a_failing_and_an_unknown_service(new, container):
    site = asleep(new(name="library"))
    site.configure("Rooot=/srv")
    site.forget_last_good()
    assert site.get().status == 503
    site.wait_asleep()
    assert status(site)[1]["state"] == "failed"
    assert "Rooot" in wait_for(lambda: (seen := status(site))[0] == 1 and seen[1]["last_error"])

    site.systemctl("stop", site.socket_unit, site.service)
    code, report = status(site)
    assert (code, report["state"]) == (1, "stopped") and "enable --now library.socket" in report["last_error"]

    unknown = container.run("lull", "status", "libary", check=False)
    assert unknown.returncode == 1 and "did you mean library?" in unknown.stderr


def test_another_user_sees_only_what_systemd_tells_and_cannot_reload(new):
    site = new(mirror=True)
    code, report = status(site, user="alice")
    assert (code, report["state"], report["pid"], report["apps"]) == (0, "serving", site.pid, [])

    assert site.lull("reload", user="alice", check=False).returncode == 1
    assert status(site)[1]["generation"] == 1
    assert asleep(site).lull("reload", user="alice", check=False).returncode == 1
    assert site.show("ActiveState") == "inactive"


def test_check_reads_the_config_and_drop_ins_of_a_name_and_wakes_nothing(new, container):
    site = asleep(new())
    assert site.lull("check").stdout == f"{site.config}: ok, 1 route and 0 apps\n"
    assert container.run("lull", "check").stdout.startswith("/etc/lull/app.conf: ok")

    drop_in = f"{site.config}.d/idle.conf"
    container.write(drop_in, "[Server]\nIdleTimeoutSec=7s\n")
    assert "IdleTimeoutSec=7s\n" in site.lull("check", "--print").stdout
    container.write(drop_in, "[Server]\nIdleTimout=7s\n")
    refused = site.lull("check", check=False)
    assert refused.returncode == 1 and refused.stderr.startswith(f"{drop_in}:2: ")
    assert "did you mean IdleTimeoutSec?" in refused.stderr
    assert site.show("ActiveState") == "inactive"


def test_reload_wakes_a_sleeping_service_which_systemctl_cannot(new):
    site = asleep(new(mirror=True))
    assert site.systemctl("reload", site.service, check=False).returncode != 0
    site.lull("reload")
    report = status(site)[1]
    assert (report["state"], report["requests"], report["apps"][0]["state"]) == ("serving", 0, "running")


def test_reload_wakes_a_service_that_leaves_at_once(new):
    site = new("--idle", "20ms", mirror=True)
    for _ in range(5):
        site.wait_asleep()
        site.lull("reload")


def test_reload_does_not_wake_a_service_into_a_bad_config(new):
    site = asleep(new())
    site.configure("Rooot=/srv")
    refused = site.lull("reload", check=False)
    assert refused.returncode == 1 and re.search(rf"{site.config}:\d+: .*Rooot", refused.stderr)
    assert site.show("ActiveState") == "inactive"


def test_reload_leaves_a_stopped_socket_stopped(new):
    site = new()
    site.systemctl("stop", site.socket_unit, site.service)
    refused = site.lull("reload", check=False)
    assert refused.returncode == 1 and f"systemctl start {site.socket_unit}" in refused.stderr
    assert site.show("ActiveState", site.socket_unit) == "inactive"


@pytest.mark.parametrize("flags, same", [([], False), (["--keep-apps"], True)])
def test_reload_replaces_the_app_unless_told_to_keep_it(new, flags, same):
    site = new(mirror=True)
    before = site.get().json()["pid"]
    site.lull("reload", *flags)
    assert (site.get().json()["pid"] == before) == same


def test_a_users_services_are_apart_from_the_systems(new, container, alice):
    site = asleep(new(owner=alice))
    assert site.lull("check").stdout.startswith(f"{site.config}: ok")
    assert status(site)[1]["state"] == "asleep"
    site.lull("reload")
    assert status(site)[1]["state"] == "serving"
    assert f"\n{site.name} " in container.run("lull", "status", "--user", user=alice).stdout
    assert f"\n{site.name} " not in container.run("lull", "status", check=False).stdout
