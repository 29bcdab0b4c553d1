"""What supervision needs of the shipped sandbox, and `lull status` as a monitor uses it."""
import json
import time

from harness import wait_for

# Before mirror.py, it leaves a helper that has nothing in common with it any more.
DETACHING = 'setsid -f env -i sleep 86400 >/dev/null 2>&1 3>&-\ncat /proc/self/oom_score_adj\nexec "$@"'
MIRROR = "python3 -IS /project/tests/systemd/mirror.py"


def test_check_knows_of_a_failed_app_in_a_sleeping_service_and_wakes_nothing(new, container):
    site = new("--idle", "300ms", mirror=True)
    site.wait_asleep()
    assert site.lull("status", "--check").returncode == 0

    site.write("start", f'test -e {site.folder}/fixed || exec ls /no/database\nexec "$@"')
    site.configure(f"[App {site.name}]\nExecStart=sh {site.folder}/start {MIRROR}")
    site.forget_last_good()
    assert site.get().status == 503
    site.wait_asleep()
    started = site.show("ExecMainStartTimestampMonotonic")
    for result in site.lull("status", "--check", check=False), container.run("lull", "status", "--check",
                                                                             check=False):
        assert result.returncode == 1 and f"app {site.name} exited with status 2" in result.stderr
    assert "/no/database" in site.lull("status").stdout
    barred = site.lull("status", "--check", user="alice", check=False)
    assert barred.returncode == 1 and "only root" in barred.stderr
    assert site.show("ExecMainStartTimestampMonotonic") == started

    site.write("fixed", "")
    assert site.get().status == 200
    site.wait_asleep()
    assert site.lull("status", "--check").returncode == 0


def test_frozen_services_cost_one_timeout_together(new, container, undo):
    sites = [new() for _ in range(4)]
    for site in sites:
        container.run("kill", "-STOP", site.pid)
        undo.callback(container.run, "kill", "-CONT", site.pid)
    began = time.monotonic()
    reports = json.loads(container.run("lull", "status", "--json", check=False).stdout)
    assert 5 <= time.monotonic() - began < 5 * len(sites)
    states = {report["name"]: report["state"] for report in reports}
    assert [states[site.name] for site in sites] == ["failed"] * len(sites)


def test_in_the_sandbox_helpers_are_traced_and_new_code_is_expendable(new, container):
    def helpers():
        return container.run("pgrep", "--full", "--exact", "sleep 86400", check=False).stdout.split()

    site = new(mirror=True)
    site.write("start", DETACHING)
    site.configure(f"[App {site.name}]\nExecStart=sh {site.folder}/start {MIRROR}")
    site.lull("reload")
    [old] = wait_for(helpers, "the helper")
    site.lull("reload")
    wait_for(lambda: len(now := helpers()) == 1 and now != [old], "the old helper to end")

    wait_for(lambda: "\n1000\n" in site.log, "the score of the unproven code")
    scores = container.run("cat", *(f"/proc/{pid}/oom_score_adj" for pid in [site.pid, *helpers()])).stdout
    assert len(set(scores.split())) == 1
