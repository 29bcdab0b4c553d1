"""SIGKILL, a full disk and a power cut at the steps of a backup and of a restore.

strace finds the steps, which are the calls that change a disk or speak to systemd or the server, and brings
the fault about at one of them. The default set takes a few, and --full all that differ.
"""
import collections
import re
from pathlib import Path

import pytest

from harness import Traffic, require, wait_for
from harness.container import Container

WRITING = ["mkdirat", "pwrite64", "linkat", "symlinkat", "fsync", "syncfs", "renameat", "rename", "write"]
CALLS = {"kill": [*WRITING, "unlinkat", "sendto", "wait4", "connect"], "full": WRITING}
EFFECTS = {"kill": "signal=KILL:when={}", "full": "error=ENOSPC:when={}+"}

Step = collections.namedtuple("Step", "call number text")


def find_steps(site, fault, *words):
    require("strace")
    site.container.run("strace", "-o", "/root/steps", "-y", "-s", "80",
                       "-e", "trace=" + ",".join(CALLS[fault]), "-e", "signal=none", "lull", *words)
    counts, steps = collections.Counter(), {}
    for line in site.container.path("/root/steps").read_text().splitlines()[:-1]:
        call = line.split("(")[0]
        counts[call] += 1
        if not re.search(r" = -1 |WNOHANG|^write\([12]<|^write.*<pipe", line):
            steps.setdefault(re.sub(r"\d+", "", line), Step(call, counts[call], line))
    return list(steps.values())


def choose(steps, patterns):
    if patterns is None:
        return steps
    return [next(step for step in steps if re.search(pattern, step.text)) for pattern in patterns]


def run_with_fault(site, fault, step, *words):
    """A disk that is full stays so for the rest of the command; but a rename needs no room."""
    print(step)
    effect = EFFECTS[fault].format(step.number)
    if step.call in ("renameat", "rename", "write"):
        effect = effect.rstrip("+")
    result = site.container.run("strace", "-o", "/dev/null", "-e", f"trace={step.call}",
                                "-e", f"inject={step.call}:{effect}", "lull", *words, check=False)
    print(result.stderr)
    site.wait_tidy(idle_units=True)
    return result


def cases(*quick):
    every = [pytest.param(fault, None, marks=[pytest.mark.full, pytest.mark.timeout(3600)], id=f"{fault}-all")
             for fault in EFFECTS]
    some = [pytest.param(*case, id=case[0]) for case in quick]
    return pytest.mark.parametrize("fault, patterns", some + every)


@cases(("full", ["pwrite64.*shop.db", "write.*lull-backup"]))
def test_a_backup_leaves_the_service_serving_and_a_whole_archive(shop, fault, patterns):
    site = shop(whole=True)
    site.order("1")
    words = ["backup", site.name, "--output", site.archive]
    for step in choose(find_steps(site, fault, *words), patterns):
        last = site.sh(f"sha1sum {site.archive}")
        result = run_with_fault(site, fault, step, *words)
        assert site.orders() == {"1"} and site.lull("status").stdout.split()[1] == "serving"
        if site.sh(f"sha1sum {site.archive}") == last:
            assert result.returncode != 0 and (fault == "kill" or "No space left" in result.stderr)
        else:
            site.restore("--force")
            assert site.orders() == site.orders("/ledger") == {"1"}


@cases(("kill", [r"renameat.*/entering/.*order-saved", "renameat.*journal.committed"]))
def test_a_service_is_wholly_replaced_or_wholly_as_it_was(shop, fault, patterns):
    site = shop(whole=True)
    site.order("saved")
    site.backup()
    words = ["restore", site.archive, "--force"]

    def move_on():
        site.order("later")
        site.sh(f"echo SECRET=later >{site.secrets}; echo '[Server]' >{site.config}.d/later.conf; "
                f"lull reload {site.name}")
        return site.describe()

    move_on()
    steps = find_steps(site, fault, *words)
    before = move_on()
    for step in choose(steps, patterns):
        result = run_with_fault(site, fault, step, *words)
        orders = site.orders()
        assert orders == site.orders("/ledger") == set(site.sh(f"ls {site.uploads} | cut -c7-").split())
        assert site.show("ActiveState", f"{site.name}.job.tidy.timer") == "active"
        if "later" in orders:
            assert result.returncode != 0 and site.get("/secret").text == "later"
            assert site.describe() == before
        else:
            assert patterns is None and orders == {"saved"} and site.get("/secret").text == "hunter2"
            kept = site.sh(f"ls -d /var/lib/lull/.lull-replaced/{site.name}/2*").split()[-1]
            assert site.container.path(f"{kept}/data{site.uploads}/order-later").exists()
            before = move_on()


@cases()
def test_a_new_service_is_whole_or_not_there(shop, fault, patterns):
    site = shop(whole=True)
    site.order("saved")
    site.backup()
    site.wipe()

    def clear():
        site.remove_heir()
        site.wipe()
        return site.describe()

    steps = find_steps(site, fault, "restore", site.archive)
    before = clear()
    for step in choose(steps, patterns):
        result = run_with_fault(site, fault, step, "restore", site.archive)
        if site.container.path(site.config).exists():
            assert patterns is None and site.orders() == site.orders("/ledger") == {"saved"}
            before = clear()
        else:
            assert result.returncode != 0 and site.describe() == before
    site.restore()
    assert site.orders() == site.orders("/ledger") == {"saved"}
    site.wait_tidy()


def test_an_interrupted_restore_says_that_it_is_taken_back(shop):
    site = shop()
    site.backup()
    site.order("later")
    require("strace")
    result = site.container.run("strace", "-o", "/dev/null", "-e", "inject=syncfs:signal=INT:when=1",
                                "lull", "restore", site.archive, "--force", check=False)
    assert result.returncode != 0 and f"takes back the restore of {site.name}" in result.stderr
    site.wait_tidy()
    assert site.orders() == {"later"}


def test_a_killed_restore_keeps_a_sharer_and_its_job_out_until_it_is_taken_back(shop, container):
    shared = "/srv/shared-at-a-kill/inner"
    container.run("install", "-d", "-m", "777", Path(shared).parent, shared)
    site = shop("--writable", Path(shared).parent)
    other = shop("--writable", shared, "--env", f"DATA={shared}")
    other.set_app(f"[Job note]\nOnCalendar=2099-01-01\nExecStart=touch {shared}/noted")
    other.lull("reload")

    # The first load hangs, and so does that of the way back.
    site.set_app("ExecBackup=true\nExecRestore=sh -c 'cd; echo >>loads; "
                 f"until [ -e {site.folder}/go ]; do sleep 0.02; done'")
    site.backup()
    loads = container.path(f"{site.state}/loads")
    with Traffic(other.address, clients=2, pause=0.02) as traffic:
        traffic.wait_progress()
        container.run("systemd-run", "--collect", "-pKillMode=process", f"--unit={site.name}-restoring",
                      "lull", "restore", site.archive, "--force")
        wait_for(loads.exists, "ExecRestore= to run")
        site.systemctl("start", "--no-block", f"{other.name}.job.note.service")
        container.run("sh", "-c", f"kill -KILL {site.show('MainPID', f'{site.name}-restoring')}")
        wait_for(lambda: loads.read_text() == "\n\n", "the way back to begin")
        assert other.show("ActiveState") == "inactive" and not container.path(f"{shared}/noted").exists()
        site.write("go", "")
        site.wait_tidy()
        traffic.wait_progress()
    assert traffic.failed == [] and set(traffic.answered) == other.orders()
    wait_for(container.path(f"{shared}/noted").exists, "the job to run on the old data")


@pytest.mark.full
@pytest.mark.parametrize("hanging", [0, 1])
def test_a_kill_between_services_that_share_a_folder_leaves_each_whole(shop, container, hanging):
    shared = f"/srv/shared-at-kill-{hanging}"
    container.run("install", "-d", "-m", "777", shared)
    first, second = sites = [shop("--writable", shared, "--env", f"UPLOADS={shared}") for _ in range(2)]
    sites[hanging].set_app("ExecBackup=true\n"
                           "ExecRestore=sh -c 'cd; [ -e loading ] || { touch loading; sleep 1000; }'")
    first.lull("backup", second.name, "--output", first.archive)
    first.order("one")
    second.order("two")
    container.run("systemd-run", "--collect", "-pKillMode=process", f"--unit={first.name}-restoring",
                  "lull", "restore", first.archive, "--force")
    wait_for(container.path(f"{sites[hanging].state}/loading").exists, "ExecRestore= to run")
    container.run("sh", "-c", f"kill -KILL {first.show('MainPID', f'{first.name}-restoring')}")
    for site in sites:
        site.wait_tidy()
    assert (first.orders(), second.orders()) == (set() if hanging else {"one"}, {"two"})
    assert first.sh(f"ls {shared}").split() == ([] if hanging else ["order-one", "order-two"])


def test_after_a_power_cut_no_half_of_a_restore_serves(container, shop_on):
    with Container() as host:
        site = shop_on(host).create()
        site.order("saved")
        site.set_app("ExecBackup=true\n"
                     "ExecRestore=sh -c 'cd; [ -e loading ] || { touch loading; sleep 1000; }'")
        site.backup()
        site.order("later")
        host.run("systemd-run", "lull", "restore", site.archive, "--force")
        wait_for(host.path(f"{site.state}/loading").exists, "ExecRestore= to run")
        host.reboot()

        status, orders = host.get(site.name)
        assert (status, set(orders.split())) == (200, {"saved", "later"})
        host.run("lull", "backup", "--output", "/dev/null")
        site.wait_tidy()
