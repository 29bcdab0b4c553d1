"""What lull backup saves, and what it does to a service meanwhile."""
import os
import pty
import subprocess
import time

import pytest

from harness import Traffic, wait_for

# The second time, which is in the pause, it waits for the test.
GATED_DUMP = ("ExecBackup=sh -c 'cd; if [ -e dumped ]; then touch waiting; "
              "until [ -e go ]; do sleep 0.01; done; fi; touch dumped; echo dump'\nExecRestore=cat")


def begin(site, undo, output=None, **options):
    command = site.container.command("lull", "backup", site.name, "--output", output or site.archive)
    backup = undo.enter_context(subprocess.Popen(command, **{"stderr": subprocess.PIPE, **options}))
    undo.callback(site.container.run, "touch", f"{site.state}/go")
    return backup


def pid_of_backup(site):
    return site.sh(f"pgrep --oldest -f '^lull backup {site.name} '").strip()


def state(site):
    return site.lull("status").stdout.split()[1]


def test_database_files_and_dump_are_of_one_moment_and_no_request_fails(shop):
    site = shop(whole=True)
    with Traffic(site.address, clients=3) as traffic:
        traffic.wait_progress(20)
        before = set(traffic.answered)
        report = site.backup().stdout
        traffic.wait_progress()
    assert traffic.failed == []

    rows, files = site.sh(f"""
        cd $(mktemp -d); tar -xf {site.archive}; cd {site.member}/data
        python3 -c 'import sqlite3, sys; d = sqlite3.connect(sys.argv[1])
assert d.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
print(*(row[0] for row in d.execute("SELECT id FROM orders")))' .{site.state}/shop.db
        ls .{site.uploads} | sed s/order-// | xargs""").splitlines()
    assert before <= set(rows.split()) < set(traffic.answered)
    assert set(rows.split()) == set(files.split()) == set(site.saved(f"dumps/{site.name}").split()[1:])

    assert site.sh(f"stat -c '%U %a' {site.archive}") == "root 600\n"
    assert "/.lull/" not in site.sh(f"tar -tf {site.archive}")
    manifest = site.sh(f"tar -xOf {site.archive} lull-backup/manifest")
    assert manifest.startswith("lull backup 1\n")
    for kind, name in [("folder", site.folder), ("program", "/usr/bin/python3"),
                       ("unit", f"{site.name}-ledger.service")]:
        assert f"needs {kind} {name}\n" in manifest and f"left out: the {kind} {name}\n" in report
    site.wait_tidy()


def test_a_service_that_sleeps_or_is_paused_stays_so(shop):
    site = shop()
    site.order("1")
    site.systemctl("stop", site.service)
    woke = site.show("InactiveExitTimestampMonotonic")
    site.backup()
    assert site.saved(f"data{site.state}/order-1") == "1"
    assert site.show("InactiveExitTimestampMonotonic") == woke

    site.lull("pause")
    site.backup()
    assert state(site) == "paused"


def test_a_slow_reader_keeps_nothing_paused(shop, undo):
    site = shop()
    site.as_app("head -c 5M /dev/urandom >large")
    backup = begin(site, undo, "-", stdout=subprocess.PIPE)
    assert backup.stdout.read(11) == b"lull-backup"
    site.order("1")
    assert backup.poll() is None and state(site) == "serving"

    backup.stdout.close()
    assert backup.wait() == 1 and b"cut short" in backup.stderr.read()
    site.wait_tidy()


@pytest.mark.parametrize("ending", ["KILL", "INT"])
def test_a_killed_backup_leaves_nothing_paused_and_the_last_archive_whole(shop, undo, ending):
    site = shop()
    site.backup()
    last = site.sh(f"sha1sum {site.archive}")
    site.set_app(GATED_DUMP)
    backup = begin(site, undo)
    wait_for(site.container.path(f"{site.state}/waiting").exists, "the pause")
    assert state(site) == "paused"

    site.container.run("kill", f"-{ending}", pid_of_backup(site))
    site.order("1")
    assert ending == "KILL" or b"No archive was written" in backup.stderr.readline()
    assert backup.wait() != 0 and site.sh(f"sha1sum {site.archive}") == last
    site.wait_tidy()
    wait_for(lambda: site.sh(f"systemctl list-units --state=activating --no-legend '{site.name}.*'") == "",
             "the dump to end")


def test_a_pause_that_would_outlast_the_timeout_ends_and_the_backup_fails(shop, undo):
    site = shop()
    site.set_app("ResponseTimeoutSec=1s")
    site.lull("reload")
    site.set_app(GATED_DUMP)
    backup = begin(site, undo)
    wait_for(site.container.path(f"{site.state}/waiting").exists, "the pause")
    site.order("1")

    site.container.run("touch", f"{site.state}/go")
    assert backup.wait() == 1 and b"would outlast ResponseTimeoutSec=1s" in backup.stderr.read()
    assert not site.container.path(site.archive).exists()


def test_a_slow_dump_is_not_made_in_the_pause(shop):
    site = shop()
    site.set_app("ResponseTimeoutSec=1s\nExecRestore=cat\n"
                 "ExecBackup=sh -c 'sleep 0.3; echo run >>~/runs; echo dump'")
    assert "some files are newer than the dump" in site.backup().stderr
    assert site.saved(f"data{site.state}/runs") == "run\n"


def test_a_job_that_runs_is_waited_for(shop, undo):
    site = shop()
    site.set_app("[Job slow]\nOnCalendar=2099-01-01\nExecStart=sh -c "
                 "'cd; touch begun; until [ -e go ]; do sleep 0.01; done; echo whole >done'")
    site.lull("reload")
    site.systemctl("start", "--no-block", f"{site.name}.job.slow.service")
    wait_for(site.container.path(f"{site.state}/begun").exists, "the job")
    backup = begin(site, undo)
    descriptors = f"cat /proc/$(pgrep --oldest -f '^lull backup {site.name} ')/fdinfo/*"
    wait_for(lambda: "OFDLCK" in site.sh(descriptors, check=False), "the backup to hold new jobs back")
    site.order("1")
    site.container.run("touch", f"{site.state}/go")
    assert backup.wait() == 0 and site.saved(f"data{site.state}/done") == "whole\n"


def test_what_changes_between_the_passes_is_as_in_the_pause(shop, undo):
    site = shop()
    site.as_app("""mkdir -p gone/deep moved/deep to-file
        echo 1 | tee gone/deep/a moved/deep/a to-file/a to-folder
        echo 1 | tee same-size linked split; ln split split-too
        head -c 300K /dev/urandom | tee large >shrunk
        head -c 4096 /dev/zero >mapped; mkdir -m 750 'a,b&c'; mkdir -p $(printf 'long/%.0s' {1..40}); >empty
        for name in $'\\xff' é $'new\\nline' -rf 'a\\tb' 'a,b&c/d' $(printf 'long/%.0s' {1..40})x; do
            head -c 70K /dev/urandom >"./$name"
        done""")
    writer = undo.enter_context(subprocess.Popen(site.container.command("python3", "-IS", "-c", f"""
import mmap, os
pages = mmap.mmap(os.open("{site.state}/mapped", os.O_RDWR), 0)
pages[:3] = b"old"; print(flush=True); input(); pages[:3] = b"new"
"""), stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    writer.stdout.readline()
    site.set_app(GATED_DUMP)
    site.as_app("touch dumped")

    # Files that have only just changed are compared in any case.
    settled = time.time() + 2.1
    wait_for(lambda: time.time() > settled, "the files to count as settled")
    backup = begin(site, undo)
    wait_for(site.container.path(f"{site.state}/waiting").exists, "the end of the first pass")
    writer.communicate(b"\n")
    site.as_app("""rm -r gone to-file to-folder; mv moved arrived; echo 2 >to-file; mkdir to-folder
        touch -r same-size stamp; echo 2 >same-size; touch -r stamp same-size; ln linked linked-too
        rm split-too; echo 2 >split-too; truncate -s 10 shrunk; ln -s nowhere link
        dd if=/dev/zero of=large bs=64K seek=1 count=1 conv=notrunc status=none; touch go""")
    assert backup.wait() == 0, backup.stderr.read()
    site.sh(f"""cd $(mktemp -d); tar -xf {site.archive}; cd {site.member}/data{site.state}
        diff -r --no-dereference -x .lull . {site.state} >&2; [ linked -ef linked-too ]""")
    members = site.sh(f"tar -tf {site.archive} {site.member}/data{site.state}").splitlines()
    spooled = members[:members.index(f"{site.member}/data{site.state}/")]
    assert len([name for name in spooled if "shop.db" not in name]) == 8
    assert len(set(members)) == len(members)

    listing = f"find {site.state} -path '{site.state}/[ael]*' -printf '%p %u %m %T@\\n' | sort"
    before = site.sh(f"{listing} | cat -v")
    site.restore("--force")
    assert site.sh(f"{listing} | cat -v") == before


@pytest.mark.parametrize("lines, problem", [
    ("", "the archive would lack the data of"),
    ("ExecBackup=sh -c 'echo half; echo no such table >&2; exit 3'\nExecRestore=cat", "failed with status 3"),
    ("ExecBackup=true\nExecRestore=cat", "wrote nothing"),
])
def test_there_is_no_archive_without_the_database(shop, lines, problem):
    site = shop("--with", "systemd-journald.service")
    site.set_app(lines)
    result = site.lull("backup", "--output", "-", check=False)
    assert (result.returncode, result.stdout) == (1, "") and problem in result.stderr

    site.set_app("ExecBackup=true")
    assert "left out: the data of systemd-journald.service" in site.backup().stdout


def test_root_reads_nothing_that_an_app_points_it_to(shop, container):
    site = shop()
    container.write(f"/srv/{site.name}-closed/secret", "hunter2", 0o600)
    site.as_app(f"ln -s /srv/{site.name}-closed folder; ln -s folder/secret file; mkfifo pipe; "
                "truncate -s 1T holes; echo end >>holes; cp /bin/true set-id; chmod 6755 set-id")
    site.sh(f"mknod {site.state}/zero c 1 5")
    assert "left out: 2 device(s) or pipe(s)" in site.backup().stdout
    archive = container.path(site.archive).read_bytes()
    assert b"hunter2" not in archive and len(archive) < 1e6

    site.restore("--force")
    found = site.sh(f"cd {site.state}; stat -c '%N %a' folder set-id; tail -c 4 holes; du -m holes; "
                    "find . -type p,c")
    assert found == f"'folder' -> '/srv/{site.name}-closed' 777\n'set-id' 755\nend\n1\tholes\n"

    site.sh(f"ln /srv/{site.name}-closed/secret {site.state}/borrowed")
    result = site.backup(check=False)
    assert result.returncode == 1 and f"{site.state}/borrowed is a hard link" in result.stderr


def test_a_writable_folder_that_has_become_a_link_is_not_followed(shop, container):
    inner = "/srv/nested-writable/inner"
    container.run("mkdir", "-p", inner)
    site = shop("--writable", inner)
    site.backup()
    site.systemctl("stop", site.service)
    site.sh(f"chown lull-{site.name} {inner}/..")
    site.as_app(f"rmdir {inner}; ln -s /etc {inner}")
    before = site.sh("ls -l /etc/passwd; ls /etc")
    for result in [site.backup(check=False), site.restore("--force", check=False)]:
        assert result.returncode == 1 and "leads through a link" in result.stderr
    assert site.sh("ls -l /etc/passwd; ls /etc") == before


def test_a_link_in_a_release_does_not_choose_a_file_that_a_restore_sets_back(shop):
    site = shop()
    site.sh(f"""cd {site.folder}; mkdir 1 shared; echo A=1 | tee shared/env open >closed; chmod 600 closed
        chown -R alice 1 shared; mkdir alice; mv 1 shared alice; chown alice alice; ln -s alice/1 current""")
    site.set_app(f"EnvironmentFile={site.folder}/current/env\n[Server]\nReleaseLink={site.folder}/current")
    site.sh(f"ln -s ../shared/env {site.folder}/current/env", user="alice")
    site.backup()
    assert site.saved(f"files{site.folder}/alice/shared/env") == "A=1\n"

    for target in ["closed", "open"]:
        site.sh(f"ln -sf ../../{target} {site.folder}/current/env", user="alice")
        result = site.backup(check=False)
        assert result.returncode == 1 and "current/env" in result.stderr


def test_room_is_checked_first_and_watched(shop, small_disk):
    site = shop()
    site.as_app("head -c 3M /dev/urandom >large")
    small_disk(f"/mnt/{site.name}", "2M")
    for command in [f"lull backup {site.name} -o /mnt/{site.name}/a.tar",
                    f"TMPDIR=/mnt/{site.name} lull backup {site.name} -o {site.archive}"]:
        assert "is needed, and 1.9M can be spared" in site.sh(f"! {command} 2>&1")
    assert "pausing" not in site.log

    site.as_app("rm large")
    site.set_app("ExecBackup=yes\nExecRestore=cat")
    assert "ExecBackup=" in site.sh(f"! {command} 2>&1")
    assert site.sh(f"find /mnt/{site.name} -type f") == ""
    site.order("1")


def test_an_archive_stays_out_of_what_it_saves_and_is_never_compressed(shop):
    site = shop()
    for output in [f"{site.state}/a.tar", f"- >{site.state}/b.tar"]:
        assert "the archive would lie within" in site.sh(f"! lull backup {site.name} 2>&1 -o {output}")
    assert site.sh(f"find {site.state}/ -name 'a.tar' -o -name '.lull-backup-*'") == ""
    assert "not compressed" in site.lull("backup", "--output", f"{site.archive}.gz").stderr


def test_progress_is_shown_only_on_a_terminal(shop):
    site = shop()
    assert site.backup().stderr == ""
    for words, step in [(["backup", site.name, "-o", site.archive], b"writing the archive"),
                        (["restore", site.archive, "--force"], b"reading the archive"),
                        (["backup", site.name, "-o", "-"], b"is a terminal")]:
        master, slave = pty.openpty()
        with subprocess.Popen(site.container.command("lull", *words), stdout=slave, stderr=slave), \
                open(master, "rb", 0) as terminal:
            os.close(slave)
            shown = b""
            with pytest.raises(OSError):
                while True:
                    shown += terminal.read(4096)
        assert step in shown
