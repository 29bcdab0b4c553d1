"""lull history, and the journal's entries behind it."""
import json
import signal
import time
from datetime import datetime

import pytest

from harness import wait_for
from harness.container import Container
from harness.deployed import Deployed

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
ODD = "a\\x41 \"b\" [*],#\u009b%s/1"
NUISANCES = [("/page", "Mozilla/5.0 (compatible; ExampleBot/2.1)"), ("/", ODD), ("/robots.txt", "curl/8"),
             ("/tab/%0A%5D%1B", FIREFOX)]


def history(site, wakes, *flags):
    def read():
        report = json.loads(site.lull("history", "--json", *flags).stdout)
        return report if len(report["wakes"]) == wakes else None

    return wait_for(read, f"{wakes} wakes in the journal")


def test_history_names_who_woke_the_app_and_its_lines_stop_them(new, container):
    site = new("--idle", "300ms", mirror=True)
    site.write("static/robots.txt", "User-agent: *\n")
    for path, agent in NUISANCES:
        site.wait_asleep()
        headers = {"User-Agent": agent, "X-Forwarded-For": "192.0.2.7"}
        assert site.get(f"{path}?token=secret", headers).status == 200
    site.wait_asleep()

    report = history(site, 1 + len(NUISANCES))
    assert [(wake["path"], wake["agent"], wake["from"], wake["kind"]) for wake in report["wakes"][1:]] == [
        (path, agent, "192.0.2.7", "cold") for path, agent in NUISANCES]
    assert all(wake["took_ms"] > 0 and wake["answered"] for wake in report["wakes"])
    assert abs(datetime.fromisoformat(report["wakes"][-1]["at"]).timestamp() - time.time()) < 600
    assert report["awake_ms"] >= 5 * 300 and report["asleep_ms"] > 0 and report["wakes_per_day"] == 5
    assert "secret" not in json.dumps(container.journal(site.service))

    text = site.lull("history").stdout
    assert text.endswith(report["config"]) and "\u009b" not in text and "5 wakes in" in text
    assert f"File={site.folder}/static/robots.txt\n" in text
    assert site.show("ActiveState") == "inactive"

    site.configure(report["config"])
    site.lull("reload")
    site.wait_asleep()
    assert [site.get(path, {"User-Agent": agent}).status for path, agent in NUISANCES] == [503, 503, 200, 503]
    assert site.get("/visit", {"User-Agent": FIREFOX, "Accept": "text/html"}).status == 200
    report = history(site, 2 + len(NUISANCES))
    assert report["config"] is None
    assert [cause["kind"] for cause in report["causes"] if not cause["stopped"]] == ["visitor", "lull"]
    assert history(site, 0, "--since", "1ms")["causes"] == []


def test_the_doctor_gets_through_where_nobody_else_wakes_the_app(new):
    site = new(mirror=True)
    site.configure("[Server]\nNoWakeAgents=*\n[Route /]\nWake=no")
    site.lull("reload")
    site.systemctl("stop", site.service)
    assert site.get().status == 503
    assert site.doctor() == [] and site.get().status == 200


def test_naps_are_told_from_cold_wakes_and_unknown_entries_are_skipped(new, container):
    """A container cannot page out, so a worker of the app writes the entries that lull would."""
    site = new(mirror=True)
    history(site, 1)
    own = {entry.get("LULL_WAKE") or entry.get("LULL_ACTIVITY"): entry
           for entry in container.journal(site.service)}
    changes = [("awake", "LULL_ACTIVITY", "napping"), ("cold", "LULL_RECORD", "2"),
               ("cold", "LULL_WAKE_USEC", "-1"), ("cold", "LULL_WAKE", "nap")]
    entries = ["".join(f"{name}={value}\n" for name, value in {**own[kind], field: other}.items()
                       if not name.startswith("_")).encode() for kind, field, other in changes]
    site.write("worker.py", "import signal, socket\n"
               "journal = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)\n"
               f"for entry in {entries}: journal.sendto(entry, '/run/systemd/journal/socket')\n"
               "signal.pause()")
    site.configure(f"[App {site.name}]\nExecWorker=python3 -IS worker.py")
    site.lull("reload")

    report = history(site, 2)
    assert [wake["kind"] for wake in report["wakes"]] == ["cold", "nap"]
    assert report["nap_median_ms"] == report["wakes"][1]["took_ms"]
    wait_for(lambda: history(site, 2)["napping_ms"] > report["napping_ms"], "the nap to be counted")
    assert "1 from a nap" in site.lull("history").stdout


def test_a_killed_service_is_not_counted_as_awake(new, container):
    site = new(mirror=True)
    pid = site.pid
    site.systemctl("kill", f"--signal={signal.SIGKILL.name}", site.service)
    wait_for(lambda: site.pid not in (0, pid), "the next server")
    container.run("journalctl", "--sync")
    before, after = history(site, 1), history(site, 1)
    assert after["awake_ms"] == before["awake_ms"] and after["asleep_ms"] > before["asleep_ms"]


def test_a_site_of_files_has_a_history_and_a_stranger_is_told_why_not(new, container):
    site = new("--idle", "300ms")
    site.wait_asleep()
    site.get("/", {"User-Agent": "ExampleBot"})
    report = history(site, 2)
    assert (report["wakes"][1]["kind"], report["wakes"][1]["app"], report["config"]) == ("server", None, None)

    refused = site.lull("history", user="www-data", check=False)
    assert refused.returncode == 1 and "cannot read the journal" in refused.stderr
    assert container.run("lull", "history", "nothing", check=False).returncode == 1
    assert site.lull("history", "--since", "yesterday", check=False).returncode == 2


def test_a_user_sees_the_history_of_their_own_service_alone(new, container, alice):
    own = new(mirror=True, owner=alice)
    namesake = new(mirror=True, name=own.name)
    with_group = ["setpriv", "--reuid", alice, "--regid", alice, "--groups", "systemd-journal"]
    command = [*with_group, "env", "XDG_RUNTIME_DIR=/run/user/1000", f"HOME=/home/{alice}",
               "lull", "history", "--user", own.name, "--json"]
    container.run("journalctl", "--sync")
    assert [wake["path"] for wake in json.loads(container.run(*command).stdout)["wakes"]] == ["/"]
    history(namesake, 1)


@pytest.mark.full
def test_a_power_cut_ends_the_time_awake_but_does_not_undo_it(container):
    with Container() as machine:
        machine.write("/etc/systemd/journald.conf.d/disk.conf", "[Journal]\nStorage=persistent\n")
        machine.reboot()
        site = Deployed(machine)
        site.lull("new", "--now", "--", "python3", "-IS", "/project/tests/systemd/mirror.py")
        site.configure("[Route /poll]\nWake=no")
        site.lull("reload")
        before = history(site, 1)
        machine.run("systemd-cat", "echo", "the last words")
        wait_for(lambda: "the last words" in machine.run("journalctl", "--output=cat").stdout)
        machine.run("journalctl", "--sync")

        machine.reboot()
        after = history(site, 1)
        assert after["awake_ms"] >= before["awake_ms"]
        wait_for(lambda: site.ask("/poll")[0] == 503, "lull to run without its app")
        assert history(site, 1)["awake_ms"] == after["awake_ms"]


def test_a_wake_takes_as_long_as_its_visitor_waits_for_the_database(new, container, undo):
    path = "/etc/systemd/system/slow-db.service"
    container.write(path, "[Service]\nExecStartPre=sleep 0.5\nExecStart=sleep infinity\n")
    undo.callback(container.run, "rm", "-r", path, f"{path}.d")
    site = new("--with", "slow-db", mirror=True)
    assert history(site, 1)["wakes"][0]["took_ms"] >= 500


def test_an_app_that_floods_the_journal_hides_no_wake(reserve, container):
    site = reserve()
    flood = "print('x\\n' * 9000, flush=True); exec(open('/project/tests/systemd/mirror.py').read())"
    site.lull("new", "--", "python3", "-ISc", flood)
    site.override(site.service, "[Service]\nLogRateLimitIntervalSec=2s\nLogRateLimitBurst=600")
    site.systemctl("start", site.socket_unit)
    assert site.get().status == 200
    history(site, 1)

    def says_so():
        site.lull("pause"), site.lull("resume")
        return "may be missing" in site.lull("history").stdout

    wait_for(says_so, "journald to count what it has dropped")
    assert history(site, 1)["dropped_entries"] > 0
