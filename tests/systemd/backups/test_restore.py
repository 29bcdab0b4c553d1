"""lull restore on another host, over a service that exists, and from archives that are not whole."""
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Traffic, wait_for
from harness.container import Container
from harness.formats import released_service

ODD_FILES = r"""
mkdir -p 'a folder/closed'; echo 1 >'a folder/closed/x'; chmod 500 'a folder/closed'; mkdir -m 2770 shared
touch $'new\nline' $'\xff\xfe' ./-rf 'é' "$(printf 'n%.0s' {1..255})"
ln -s ../../../etc up; echo 1 >one; ln one two
touch -d '2001-02-03 04:05:06.789' one; setfacl -m u:alice:r,g:www-data:r one
setfacl -dm u:$(id -un):rwx shared
python3 -c 'import os; os.setxattr("one", "user.tag", b"blue")'
"""
LIST_DATA = r"""find {} ! -path '*/.lull*' ! -name 'shop.db*' \( -type d -printf '%p %u:%g %m\n' \
    -o -printf '%p %u:%g %m %n %s %T@ %l\n' \) | sort | cat -v"""


def test_a_host_comes_back_on_another_whose_ids_differ(container, shop_on):
    def look(first, second):
        paths = f"{first.state} {first.uploads} {second.state} {first.secrets}"
        return first.sh(LIST_DATA.format(paths) + f"""
            stat -c %a {Path(first.secrets).parent}; cd {second.state}; getfacl one shared
            python3 -c 'import os; print(os.getxattr("one", "user.tag"))'
            cat /etc/nginx/conf.d/first.conf; lull set first; lull set second
            systemctl show -p TasksMax -p Nice first.service
            systemctl is-enabled first.socket first.job.tidy.timer""")

    with Container() as old, Container() as new:
        first = shop_on(old, "first").create("--proxy-file", "/etc/nginx/conf.d/first.conf", whole=True)
        second = shop_on(old, "second").create()
        old.run("lull", "new", "pages", "--now", "--static", first.folder)
        first.override(first.service, "[Service]\nTasksMax=77")
        first.sh("sed -i 's/^\\[Service\\]/&\\nNice=3/' /etc/systemd/system/first.service; lull set first; "
                 "echo '# mine' >>/etc/nginx/conf.d/first.conf")
        first.order("1", "2")
        second.order("3")
        second.as_app(ODD_FILES)
        first.sh(f"install -o lull-second -g alice -m 640 /dev/null {first.uploads}/of-another")
        old.run("sh", "-c", "lull backup --output - | gzip >/root/all.tar.gz")
        expected = look(first, second)
        new.path("/root/all.tar.gz").write_bytes(old.path("/root/all.tar.gz").read_bytes())

        refusal = new.run("lull", "restore", "/root/all.tar.gz", check=False).stderr
        assert "first: it needs the folder /srv/first" in refusal
        assert "first: it needs the unit first-ledger.service" in refusal
        assert "lull-" not in new.run("cat", "/etc/passwd").stdout

        # Each account gets the id that another has had.
        new.run("useradd", "--system", "--uid", old.run("id", "-u", "lull-first").stdout.strip(), "stranger")
        first, second = shop_on(new, "first"), shop_on(new, "second")
        first.install_ledger()
        report = new.run("sh", "-c", "cat /root/all.tar.gz | lull restore -")
        assert report.stderr == "" and report.stdout.count("is restored") == 3
        assert new.run("sh", "-c", "ls /var/lib/lull/.lull-replaced/*/*").stdout == "dumps\n"

        assert look(first, second) == expected
        assert first.orders() == first.orders("/ledger") == {"1", "2"} and second.orders() == {"3"}
        assert first.get("/secret").text == "hunter2" and new.get("pages") == (200, "hello")
        first.order("4")
        first.lull("job", "tidy")
        assert new.path(f"{first.state}/tidied").exists() and second.doctor() == []
        first.wait_tidy()


def test_force_replaces_one_service_keeps_what_it_had_and_fails_no_request(shop):
    site, other = shop(whole=True), shop()
    site.order("saved")
    site.lull("backup", other.name, "--output", site.archive)
    site.order("later")
    other.order("later")
    site.sh(f"echo SECRET=changed >{site.secrets}; echo '[Server]' >{site.config}.d/later.conf")
    assert "--force replaces it" in site.restore(site.name, check=False).stderr
    assert f"it has {site.name}, {other.name}" in site.restore("third", check=False).stderr

    inode = site.inode
    with Traffic(site.address, clients=2, pause=0.02) as traffic:
        traffic.wait_progress()
        report = site.restore(site.name, "--force").stdout
        traffic.wait_progress()
    assert traffic.failed == [] and site.inode == inode
    assert site.orders() == site.orders("/ledger") and {"saved", "later"} & site.orders() == {"saved"}
    assert site.get("/secret").text == "hunter2" and other.orders() == {"later"}
    assert not site.container.path(f"{site.config}.d/later.conf").exists()

    kept = report.split("is kept in ")[1].split()[0]
    assert site.sh(f"cat {kept}/data{site.uploads}/order-later") == "later"
    assert site.sh(f"cat {kept}/files{site.secrets}") == "SECRET=changed\n"
    dumped = set(site.sh(f"cat {kept}/dumps/{site.name}").split())
    assert dumped | site.orders() >= {"later", *traffic.answered}
    assert site.container.run("ls", kept, user="www-data", check=False).returncode != 0


@pytest.mark.parametrize("fault", ["proof", pytest.param("load", marks=pytest.mark.full)])
def test_a_restore_that_fails_puts_back_what_was_there(shop, fault):
    site = shop(whole=True)
    site.order("saved")
    site.as_app("touch old-format")
    working = site.container.path(f"{site.config}.d/app.conf").read_text()
    if fault == "load":
        site.sh(f"sed -i \"s/^ExecRestore=\\(.*\\)/ExecRestore=sh -c 'echo orders half | \\1; exit 5'/\" "
                f"{site.config}.d/app.conf")
    site.backup()
    site.container.write(f"{site.config}.d/app.conf", working)
    site.as_app("rm old-format")
    site.write("refuse", "old-format")
    site.order("later")

    before = site.describe()
    result = site.restore("--force", check=False)
    assert result.returncode == 1 and "back as it was" in result.stderr and "not back" not in result.stderr
    assert {"proof": "this data is too old", "load": "failed with status 5"}[fault] in result.stderr
    assert site.orders() == site.orders("/ledger") == {"saved", "later"}
    assert site.describe() == before

    site.wipe()
    before = site.describe()
    assert "was not made" in site.restore(check=False).stderr
    assert site.describe() == before


def test_an_archive_that_is_not_whole_changes_nothing(shop, container):
    site = shop()
    site.as_app("yes pattern | head -c 100K >large; echo 1 >small")
    site.set_app("ExecBackup=echo dump\nExecRestore=cat")
    site.backup()
    whole = container.path(site.archive).read_bytes()
    before = site.describe()

    def refusal(contents=whole, change=""):
        container.path("/root/bad.tar").write_bytes(contents)
        site.sh(f"cd $(mktemp -d); {change}")
        result = site.restore("--force", archive="/root/bad.tar", check=False)
        assert result.returncode == 1 and "Nothing was restored" in result.stderr
        return result.stderr

    last = whole.rindex(b"lull-backup/end")
    for size in [700, len(whole) // 2, last, last + 512, len(whole) - 1]:
        assert "cut short" in refusal(whole[:size])
    assert "is empty" in refusal(b"")
    assert "not a tar archive" in refusal(b"text\n" * 5000)
    assert "no manifest" in refusal(change="tar -cf /root/bad.tar -C /etc passwd")
    assert "is damaged" in refusal(whole.replace(b"pattern\npattern", b"pattern\npatterm", 1))
    assert "has been edited" in refusal(whole.replace(b"socket enabled", b"socket disable"))
    assert "use a later one" in refusal(whole.replace(b"lull backup 1", b"lull backup 2"))
    for member, problem in [(f"data{site.state}/small", "its manifest says"),
                            (f"dumps/{site.name}", "lacks the dump"),
                            (f"files{site.config}", f"lacks the file {site.config}")]:
        assert problem in refusal(change=f"tar --delete -f /root/bad.tar {site.member}/{member}")

    data = f"{site.member}/data{site.state}"
    add = "tar -rPf /root/bad.tar --transform"
    for change in [f"touch a; {add} s,^a,../../../../../root/escaped, a",
                   f"ln -s /root a; touch b; {add} 's,^a$,{data}/a,;s,^b$,{data}/a/escaped,' a b",
                   f"mknod a c 1 5; {add} s,^a,{data}/a, a"]:
        refusal(change=change)
    assert not container.path("/root/escaped").exists() and site.describe() == before
    site.wait_tidy()


def test_an_archive_is_not_taken_from_an_app_nor_a_link_given_to_root(shop, alice):
    site = shop()
    site.sh(f"ln -s /etc/shadow {site.state}/link; chown -h 59999 {site.state}/link")
    site.backup()
    own, lent = f"{site.state}/own.tar", f"/home/alice/{site.name}"
    site.sh(f"install -o lull-{site.name} {site.archive} {own}; cp -p {site.archive} {lent}.tar")
    site.sh(f"ln -s {site.archive} {lent}.link; mkfifo {lent}.pipe", user=alice)
    for archive, cause in [(own, "a service's own account can change"), (f"{lent}.link", "alice can change"),
                           (f"{lent}.pipe", "not a regular file")]:
        assert cause in site.restore("--force", archive=archive, check=False).stderr

    site.restore("--force", archive=f"{lent}.tar")
    assert site.sh(f"stat -c %U {site.state}/link") == "nobody\n"


def test_a_folder_may_be_a_disk_of_its_own_and_must_have_room(shop, small_disk):
    small_disk("/srv/own-disk", "3M")
    site = shop("--writable", "/srv/own-disk")
    site.as_app("head -c 1M /dev/urandom >/srv/own-disk/photo")
    site.backup()
    photo = site.sh("sha1sum /srv/own-disk/photo")
    site.as_app("head -c 2500K /dev/urandom >/srv/own-disk/photo")
    assert "not enough room on the disk of /srv/own-disk" in site.restore("--force", check=False).stderr

    site.as_app("echo later >/srv/own-disk/photo")
    assert "kept in /srv/own-disk/.lull-replaced/" in site.restore("--force").stdout
    assert site.sh("sha1sum /srv/own-disk/photo") == photo
    assert site.sh("cat /srv/own-disk/.lull-replaced/*/*/data/srv/own-disk/photo") == "later\n"
    site.backup()
    assert "lull-replaced" not in site.sh(f"tar -tf {site.archive}")


@pytest.mark.parametrize("part", [pytest.param("", marks=pytest.mark.full), "/inner"])
def test_another_service_that_writes_to_a_folder_keeps_still_and_finds_the_new_data(shop, container, part):
    shared = f"/srv/shared{len(part)}"
    container.run("install", "-d", "-m", "777", shared, shared + part)
    site = shop("--writable", shared)
    other = shop("--writable", shared + part, "--env", f"DATA={shared}{part}")
    other.order("saved")
    site.backup()
    assert "pausing the apps for a backup" in other.log

    other.order("later")
    site.lull("remove")
    assert f"the service {other.name} writes to" in site.restore(check=False).stderr
    with Traffic(other.address, clients=2, pause=0.02) as traffic:
        traffic.wait_progress()
        site.restore("--force")
        traffic.wait_progress()
    other.order("new")
    assert traffic.failed == [] and other.orders() - set(traffic.answered) == {"saved", "new"}

    # No request that has waited for the exchange has gone to the old data.
    entered = shared if part else f"{shared}/order-saved"
    kept = f"/var/lib/lull/.lull-replaced/{site.name}/*/data{shared}"
    assert site.sh(f"find {kept} -name 'order-*' -newermc {entered}") == ""

    site.set_app("ExecBackup=true\nExecRestore=false")
    site.backup()
    with Traffic(other.address, clients=2, pause=0.02, first=100_000) as traffic:
        traffic.wait_progress()
        assert "files are back as they were" in site.restore("--force", check=False).stderr
        traffic.wait_progress()
    assert traffic.failed == [] and set(traffic.answered) <= other.orders()


@pytest.mark.parametrize("parts", [("", ""), pytest.param(("/inner", ""), marks=pytest.mark.full)])
def test_services_that_share_a_folder_are_saved_at_one_moment_and_lose_no_later_write(shop, container, parts):
    shared = f"/srv/shared-by-both{len(parts[0])}"
    container.run("install", "-d", "-m", "777", shared, shared + parts[0])
    sites = [shop("--writable", shared + part, "--env", f"UPLOADS={shared}{part}") for part in parts]
    first, second = sites

    def under_traffic(start, action):
        with Traffic(first.address, clients=2, pause=0.01, first=start) as one, \
                Traffic(second.address, clients=2, pause=0.01, first=start + 100_000) as other:
            for step in action, lambda: None:
                one.wait_progress()
                other.wait_progress()
                step()
        assert one.failed == other.failed == []

    def assert_consistent():
        uploads = first.sh(f"find {shared} -name 'order-*' -printf '%f\\n'").replace("order-", "").split()
        assert set(uploads) == first.orders() | second.orders()

    under_traffic(1, lambda: first.lull("backup", second.name, "--output", first.archive))
    under_traffic(200_000, lambda: first.restore("--force"))
    assert_consistent()

    second.order("later")
    leader, follower = reversed(sites) if parts[0] else sites
    leader.write("refuse", "shop.db")
    report = " ".join(first.restore("--force", check=False).stderr.split())
    (container.path(leader.folder) / "refuse").unlink()
    assert f"{follower.name}: it shares a folder with {leader.name}, which was not restored" in report
    assert "later" in second.orders()
    assert_consistent()

    follower.write("refuse", "shop.db")
    report = " ".join(first.restore("--force", check=False).stderr.split())
    assert f"has been restored with {leader.name}, which keeps what it held" in report
    assert first.sh(f"cat /var/lib/lull/.lull-replaced/{leader.name}/*/data{shared}/order-later") == "later"


def test_a_folder_behind_a_link_in_another_services_folder_comes_back(shop, container):
    outer, big = "/srv/outer-with-link", "/srv/behind-the-link"
    container.run("sh", "-ec", f"mkdir {outer}; echo kept >{outer}/own; install -d -m 777 {big}; "
                               f"ln -s {big} {outer}/media")
    inner = shop("--writable", f"{outer}/media", "--env", f"UPLOADS={outer}/media")
    holder = shop("--writable", outer)
    inner.order("saved")
    inner.lull("backup", holder.name, "--output", inner.archive)
    inner.lull("remove")
    holder.lull("remove")
    inner.sh(f"rm -r {outer} {big}/*")
    inner.restore()
    assert inner.sh(f"cat {outer}/own {big}/order-saved") == "kept\nsaved"


def test_the_dumps_of_services_that_share_a_folder_have_one_limit_in_the_pause(shop, container):
    shared = "/srv/shared-with-dumps"
    container.run("install", "-d", "-m", "777", shared)
    first, second = sites = [shop("--writable", shared) for _ in range(2)]
    for site in sites:
        site.set_app(f"ResponseTimeoutSec=4s\nExecBackup=sh -c 'sleep 0.6; echo >>{shared}/{site.name}'")
    first.lull("backup", second.name, "--output", first.archive)
    assert first.sh(f"cat {shared}/{first.name} {shared}/{second.name}") in ("\n" * 2, "\n" * 3)


def test_a_restore_waits_for_a_sharers_job_in_the_foreground(shop, container):
    shared = "/srv/shared-with-a-job"
    container.run("install", "-d", "-m", "777", shared)
    site, other = shop("--writable", shared), shop("--writable", shared)
    other.set_app(f"[Job note]\nOnCalendar=2099-01-01\nExecStart=sh -c 'touch {shared}/began; "
                  f"until [ -e {other.folder}/go ]; do sleep 0.02; done; touch {shared}/ended'")
    other.lull("reload")
    site.backup()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(other.lull, "job", "note", "--foreground")
        wait_for(container.path(f"{shared}/began").exists, "the job to run")
        restore = pool.submit(site.restore, "--force")
        lock = f":{container.path(f'{other.state}/.lull').stat().st_ino} 2 2\n"
        try:
            wait_for(lambda: restore.done() or lock in site.sh("cat /proc/locks"), "the jobs to be held back")
        finally:
            other.write("go", "")
    assert job.result() and f"The service {other.name} writes to" in restore.result().stdout
    assert site.sh(f"ls {shared}") == ""


@pytest.mark.parametrize("had_path", [False, True])
def test_readable_paths_follow_a_restore_and_its_way_back(shop, had_path):
    site = shop()
    old, new = f"/etc/{site.name}-old", f"/etc/{site.name}-new"
    site.sh(f"install -m 640 -g www-data /dev/null {old}; install -m 640 -g www-data /dev/null {new}")

    def readable():
        return site.as_app(f"for f in {old} {new}; do [ ! -r $f ] || echo $f; done").split()

    site.write("dump", "good")
    site.set_app(f"ExecBackup=cat {site.folder}/dump\nExecRestore=cmp - {site.folder}/dump")
    site.lull("set", *["--readable", old] * had_path)
    site.order("saved")
    site.backup()
    site.lull("set", *["--unset", f"readable={old}"] * had_path, "--readable", new)
    site.write("dump", "no longer good")
    assert site.restore("--force", check=False).returncode == 1
    assert site.orders() == {"saved"} and readable() == [new]
    site.write("dump", "good")
    site.restore("--force")
    assert readable() == [old] * had_path


def test_what_a_used_sharer_writes_during_a_failed_restore_is_kept_and_named(shop, container):
    shared = "/srv/shared-with-used"
    container.run("install", "-d", "-m", "777", shared)
    used = shop("--writable", shared, "--env", f"DATA={shared}")
    between = shop("--writable", shared, "--uses", used.name)
    site = shop("--writable", shared, "--uses", between.name)
    between.set_app(f"ExecStartPre=curl -sf --unix-socket {used.socket} -d loaded http://localhost/")
    ask = f"curl -sf --unix-socket {between.socket} http://localhost/"
    site.set_app(f"ExecBackup=echo dump\nExecRestore=sh -c '{ask}; [ -e {shared}/order-later ]'")
    site.backup()
    used.order("later")
    report = " ".join(site.restore("--force", check=False).stderr.split())
    assert f"{used.service} was free to run before the verdict" in report
    assert "The service is back as it was" in report
    assert site.sh(f"cat /var/lib/lull/.lull-replaced/{site.name}/*/refused{shared}/order-loaded") == "loaded"
    assert "later" in used.orders()


def test_a_disk_within_a_folder_is_not_moved_away_with_the_old_data(shop, small_disk):
    site = shop()
    disk = f"{site.state}/media/my photos"
    small_disk(disk, "1M")
    site.sh(f"echo saved >'{disk}/one'")
    site.backup()
    assert site.saved(f"'data{disk}/one'") == "saved\n"
    result = site.restore("--force", check=False)
    assert result.returncode == 1 and f"{disk} is mounted" in " ".join(result.stderr.split())
    site.container.run("mountpoint", disk)


def test_what_a_drop_in_adds_comes_back_or_is_named(shop):
    site = shop()
    own = f"/etc/{site.name}-own"
    site.sh(f"mkdir -p {own}/data; cd {own}; echo key >key; echo SECRET=hunter2 >env; ln -s key link")
    site.override(site.service, f"[Service]\nLoadCredential=key:{own}/key\nLoadCredential=other:{own}/link\n"
                  f"EnvironmentFile={own}/env\nReadWritePaths={own}/data\nStateDirectory={site.name}-more")
    site.systemctl("set-property", site.service, "TasksMax=77")
    site.systemctl("restart", site.service)
    report = site.backup()
    assert f"left out: the secret {own}/link" in report.stdout and report.stderr.count("warning") == 2
    assert f"{own}/data" in report.stderr and f"/var/lib/{site.name}-more" in report.stderr

    site.sh(f"rm {own}/key {own}/env")
    site.systemctl("set-property", site.service, "TasksMax=99", "MemoryHigh=1G")
    site.restore("--force")
    assert site.sh(f"cat {own}/key") == "key\n" and site.get("/secret").text == "hunter2"
    assert (site.show("TasksMax"), site.show("MemoryHigh")) == ("77", "infinity")


def test_a_service_that_was_paused_or_turned_off_is_so_afterwards(shop):
    site = shop()
    site.backup()
    site.lull("pause")
    assert "paused again" in site.restore("--force").stdout
    assert site.lull("status").stdout.split()[1] == "paused"

    site.systemctl("disable", "--now", site.socket_unit)
    site.backup()
    site.wipe()
    assert "was answered 200" in site.restore().stdout
    assert (site.show("ActiveState", site.socket_unit), site.show("UnitFileState", site.socket_unit)) == \
        ("inactive", "disabled")


def test_a_user_saves_and_restores_a_service_of_their_own(shop, alice):
    site = shop(owner=alice)
    site.order("saved")
    site.state = site.lull("exec", "--", "printenv", "STATE_DIRECTORY").stdout.strip()
    site.sh(f"cd {site.state}; mkdir -p closed/inner; chmod 500 closed/inner closed", user=alice)
    site.backup()
    site.order("later")
    site.restore("--force")
    assert site.orders() == {"saved"} and site.sh(f"stat -c %a {site.state}/closed") == "500\n"
    assert "made with --user" in site.container.run("lull", "restore", site.archive, check=False).stderr
    assert "use sudo" in site.container.run("lull", "backup", "-o", "-", user=alice, check=False).stderr


def test_the_live_release_comes_back_if_lull_made_its_folder(container, shop_on, undo):
    site = shop_on(container)
    undo.callback(site.close)
    link = f"{site.folder}/site/current"
    site.lull("new", "--now", "--static", link)

    def push(page):
        site.sh(f"cd $(mktemp -d); echo {page} >index.html; ln -s index.html alias; "
                f"tar -c . | lull deploy {site.name} -")

    site.backup()
    site.restore("--force")
    push("one")
    push("two")
    assert "left out: the releases before the live one" in site.backup().stdout
    live = site.sh(f"readlink -f {link}").strip()
    files = site.sh(LIST_DATA.format(live))

    site.wipe()
    site.sh(f"rm -r {site.folder}")
    site.restore()
    assert site.get("/alias").text == "two\n" and site.sh(LIST_DATA.format(live)) == files
    site.configure("[Server]\nKeepReleases=2")
    push("three")
    site.lull("rollback")
    assert site.get().text == "two\n"
    push("four")
    push("five")
    assert not container.path(live).exists()


@pytest.mark.parametrize("case", ["1/app", pytest.param("2/app", marks=pytest.mark.full)])
def test_a_service_of_an_older_lull_comes_back_as_one_of_today(container, shop_on, undo, case):
    site = shop_on(container)
    undo.callback(site.close)
    for path, text in released_service(case, site.name, site.sh("command -v lull").strip())[1].items():
        container.write(path, text)
    site.write("media/keep", "")
    container.write(site.config, f"[Route /]\nApp={site.name}\n[App {site.name}]\nListen=fds\n"
                    "ExecStart=/usr/bin/python3 -IS /project/tests/systemd/backups/shop.py\n")
    site.sh(f"systemd-sysusers; systemctl daemon-reload; systemctl enable --now {site.socket_unit}")
    site.order("saved")
    site.backup()
    site.order("later")

    for _ in ["over the old one", "on a bare host"]:
        site.restore("--force")
        site.order("new")
        assert site.orders() == {"saved", "new"} and "Format=3" in site.systemctl("cat", site.service).stdout
        assert site.sh(f"find {site.state}/ ! -user lull-{site.name} -o ! -group lull-{site.name}") == ""
        site.wipe()
        site.remove_heir()


def test_a_service_comes_after_those_that_it_uses(shop):
    used = shop()
    user = shop("--uses", used.name)
    omission = f"left out: the service {used.name}"
    assert omission in user.backup().stdout
    assert omission not in user.lull("backup", used.name, "--output", user.archive).stdout
    assert "uses.conf" not in user.sh(f"tar -tf {user.archive} {used.member}")
    assert f"{user.name} has --uses {used.name}," in used.wipe().stderr
    user.wipe()
    refused = user.restore(user.name, check=False)
    assert f"needs the service {used.name}, which is in the archive but not here" in refused.stderr
    user.restore()
    user.restore(used.name, "--force")
    user.lull("exec", "--", "curl", "--fail", "--unix-socket", used.socket, "http://localhost/")


def test_an_archive_of_version_1_is_restored(container, shop_on, undo):
    """Never make the sample anew: it stands for what users have stored."""
    site = shop_on(container, "sample")
    undo.callback(site.close)
    site.install_ledger()
    site.restore(archive="/project/tests/systemd/backups/samples/version-1.tar.gz")
    assert site.orders() == site.orders("/ledger") == {"1", "2"}
    assert (site.get("/secret").text, site.get("/files/page").text) == ("hunter2", "piped\n")
    assert site.show("TasksMax") == "77" and site.show("ActiveState", "sample.job.tidy.timer") == "active"
    found = site.sh(f"cd {site.state}; stat -c '%U %h' one; getfacl -cE one; tail -c 4 holes; readlink link")
    assert found.startswith("lull-sample 2\n") and "user:alice:r--" in found and found.endswith("end\none\n")
    assert "sample" in container.path("/etc/nginx/conf.d/sample.conf").read_text()
