"""`lull deploy NAME -` under the real systemd. tests/apps/test_push.py has sshd, npm and Django."""
import gzip
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import Traffic, wait_for
from harness.archives import archive, member

APP = """
import _socket
listener = _socket.socket(fileno=3)
listener.setblocking(True)
page = open("page", "rb").read()
while True:
    client = _socket.socket(fileno=listener._accept()[0])
    if not client.recv(1):
        continue
    client.send(b"HTTP/1.0 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\n%s" % (len(page), page))
    client.shutdown(_socket.SHUT_WR)
    while client.recv(65536):
        pass
    client.close()
"""
LISTENERS = """
import fcntl, os
def bound(port):
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    listener.listen()
    return listener
def locked():
    fcntl.flock(os.open(os.environ["HOME"] + "/db", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
    return _socket.socket(fileno=3)
"""
HOLD = "echo waiting; until [ -e go ]; do sleep 0.02; done"


def app(name, build="", migrate="", code=APP):
    """Its page is the name, once it has been built."""
    return archive({"app.py": code, "build": f"#!/bin/sh -e\n{build}\nprintf %s {name} >page\n",
                    "migrate": f"#!/bin/sh -e\n{migrate}\n"})


class Shop:
    """A service that has had no release yet."""

    def __init__(self, site, *flags, kind=None, server="", root=""):
        self.site, self.container = site, site.container
        self.home = f"/home/{site.owner}/{site.name}" if site.owner else f"{site.folder}/new"
        self.link = f"{self.home}/current"
        if kind in ("--static", "--php"):
            words = [kind, self.link + root]
        else:
            words = ["--chdir", self.link, "--", *([kind] if kind else ["python3", "-IS", "app.py"])]
        self.created = site.lull("new", "--now", *flags, *words)
        site.configure(f"[Server]\n{server}")
        if not kind:
            site.configure(f"[App {site.name}]\nExecBuild=./build\nExecDeploy={self.link}/migrate")

    def command(self):
        site = self.site
        return self.container.command("lull", "deploy", *["--user"] * bool(site.owner), site.name, "-",
                                      user=site.owner or "root")

    def push(self, data, status=0):
        """Returns all that it printed."""
        result = subprocess.run(self.command(), input=data, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert result.returncode == status, result.stdout.decode()
        return result.stdout.decode()

    def start_push(self, data, undo, until):
        push = undo.enter_context(subprocess.Popen(self.command(), stdin=subprocess.PIPE,
                                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        push.stdin.write(data)
        push.stdin.close()
        assert any(until.encode() in line for line in push.stdout)
        return push

    @property
    def live(self):
        return os.readlink(self.container.path(self.link))

    @property
    def releases(self):
        folder = f"{self.home}/releases"
        return [f"{folder}/{path.name}" for path in sorted(self.container.path(folder).glob("[!.]*"))]

    def everything(self):
        return self.container.run("sh", "-c", f"find {self.home} | sort; cat {self.home}/*/.lull-*",
                                  check=False).stdout

    def page(self, path="/"):
        return self.site.ask(path, user=self.site.owner or "www-data")


def test_from_the_first_release_on_only_good_pushes_go_live_and_no_request_fails(reserve):
    shop = Shop(reserve())
    site = shop.site
    assert f"| sudo lull deploy {site.name} -" in shop.created.stdout
    shop.push(app("failing", "exit 3"), status=1)
    unmigrated = app("x", migrate="echo no table; exit 3")
    assert shop.push(unmigrated, status=1).count("no table") == 1
    assert shop.everything() == f"{shop.home}\n"

    lines = shop.push(app("one", "echo compiling", "echo migrating")).splitlines()
    assert lines[:-1] == [
        f"unpacking into {shop.live}", f"running ExecBuild= of app {site.name}", "  compiling",
        f"deploying {shop.live}", f"running ExecDeploy= of app {site.name}", "  migrating",
        f"starting app {site.name}, and waiting for its answer", "switching ReleaseLink="]
    site.lull("status", "--check")
    wait_for(lambda: "compiling" in site.lull("logs").stdout, "the build in the log")

    with Traffic(site.address, pause=0.02, clients=2) as traffic:
        before = shop.everything()
        for data, cause in [
            (app("x", "echo no compiler; chmod 0 .; exit 3"), "no compiler"),
            (app("x")[:2048], "cut short"),
            (app("x", code="import no_such_module"), "no_such_module"),
        ]:
            assert cause in shop.push(data, status=1)
            assert (shop.everything(), shop.page()) == (before, (200, "one"))
        printed = shop.push(unmigrated, status=1)
        assert printed.count("no table") == 1 and "migrate exited with status 3" in printed
        assert (shop.everything(), shop.page()) == (before, (200, "one"))
        shop.push(gzip.compress(app("two")))
        assert shop.page() == (200, "two")
        site.lull("rollback")
        traffic.wait_progress()
    assert traffic.failed == [] and shop.page() == (200, "one")
    site.lull("status", "--check")


def test_a_build_has_the_network_and_a_cache_and_else_the_sandbox(reserve, container, run_proxy):
    run_proxy("nginx", "server { listen 127.0.0.1:80; return 200 registry; }")
    shop = Shop(reserve(), "--env", "GREETING=hello")
    site = shop.site
    shop.push(app("one", 'echo cached >"$HOME/note"'))
    probe = f"""id -un; echo $GREETING; cat "$HOME/note"; curl -sS http://127.0.0.1/; echo
                grep -E 'NoNewPrivs|CapBnd' /proc/self/status | tr -d '\\t'
                for path in .. {shop.live} /var/lib; do test ! -w $path; done"""
    printed = [line.strip() for line in shop.push(app("two", probe)).splitlines() if line.startswith("  ")]
    assert printed == [f"lull-{site.name}", "hello", "cached", "registry", "CapBnd:" + "0" * 16,
                       "NoNewPrivs:1"]

    for command in ["curl -s http://127.0.0.1/", f"touch /var/cache/lull/{site.name}.build/x"]:
        assert site.lull("exec", "--", "sh", "-c", command, check=False).returncode != 0
    site.lull("remove")
    assert not container.path(f"/var/cache/lull/{site.name}.build").exists() and len(shop.releases) == 2


def test_a_release_is_closed_to_changes_and_to_others_even_inside_a_writable_folder(reserve, container):
    site = reserve()
    container.run("mkdir", "-m", "777", f"{site.folder}/new")
    shop = Shop(site, "--writable", f"{site.folder}/new")
    shop.push(app("one", "mkdir -m 777 open; touch open/file; chmod 666 open/file; ln open/file twin"))
    for command in ["touch x", "touch open/x", "echo >open/file", "chmod 777 .", "chmod 666 page", "rm page"]:
        assert site.lull("exec", "--", "sh", "-c", command, check=False).returncode != 0, command
    assert site.lull("exec", "--", "cat", "page").stdout == "one"
    assert container.run("cat", f"{shop.live}/page", user="nobody", check=False).returncode != 0


def test_root_follows_no_link_of_an_archive_with_its_own_rights(reserve, container):
    shop = Shop(reserve(), kind="--static")
    secret = f"{shop.site.folder}/secret"
    container.write(secret, "KEY=1", 0o600)
    link = member("env", tarfile.SYMTYPE, secret)
    shop.push(archive({"index.html": "one"}, link))
    copy = container.run("lull", "copy-env", "root", f"{shop.link}/env", f"{secret}.copy", check=False)
    assert "reads it as that account" in copy.stderr
    assert container.path(secret).stat().st_mode & 0o777 == 0o600
    assert "has a hard link" in shop.push(
        archive({"index.html": "two"}, link, member("twin", tarfile.LNKTYPE, "env")), status=1)


def test_pruning_spares_the_live_release_the_one_before_one_in_use_and_all_that_lull_did_not_make(
        reserve, container, undo):
    shop = Shop(reserve(), kind="--static", server="KeepReleases=3")
    made = []

    def push():
        shop.push(archive({"index.html": str(len(made))}))
        made.append(shop.live)

    push()
    mine = f"{shop.home}/releases/20000101-000000.000"
    container.run("cp", "-a", made[0], mine)
    for _ in range(3):
        push()
    assert shop.releases == [mine, *made[1:]]

    shop.site.configure("KeepReleases=1")
    shop.site.lull("deploy", made[1])
    container.run("systemd-run", "--collect", "--unit=long-job", f"--working-directory={made[2]}",
                  "--service-type=exec", "sleep", "600")
    undo.callback(container.systemctl, "stop", "long-job")
    push()
    assert shop.releases == [mine, made[1], made[2], made[4]]
    shop.site.lull("rollback")
    assert shop.page() == (200, "1")


def test_a_list_that_another_account_has_written_removes_nothing(reserve, container):
    shop = Shop(reserve(), kind="--static", server="KeepReleases=0")
    container.write(f"{shop.home}/releases/1/index.html", "mine")
    container.run("chown", "alice", shop.home, f"{shop.home}/releases")
    container.run("tee", f"{shop.home}/releases/.lull-{shop.site.name}", input="lull made 1\nbegun 1\n",
                  user="alice")
    assert "yours to remove" in shop.push(archive({"index.html": "one"}))
    assert shop.releases == [f"{shop.home}/releases/1", shop.live]


def test_the_releases_follow_a_change_of_account(reserve, container):
    shop = Shop(reserve(), kind="--static")
    for name in ["one", "two"]:
        shop.push(archive({"index.html": name}))
    assert "may not use" not in shop.site.lull("set", "--account", "alice").stderr
    assert shop.page() == (200, "two")
    shop.site.lull("rollback")
    assert shop.page() == (200, "one")
    assert container.run("stat", "-c", "%U:%G %a", shop.live).stdout == "root:alice 750\n"


def test_a_push_takes_no_files_from_another_service_on_the_same_link(reserve):
    shop, other = Shop(reserve(), kind="--static"), reserve()
    other.lull("new", "--now", "--static", shop.link)
    refusal = shop.push(archive({"index.html": "one"}), status=1)
    assert f"{other.name} serves from {shop.link} too" in refusal and shop.releases == []
    shop.container.run(*refusal.rpartition(": ")[2].split())
    shop.push(archive({"index.html": "one"}))
    other.lull("reload")
    assert shop.page() == other.ask() == (200, "one")


def test_a_program_that_comes_with_the_release_finds_its_siblings_in_the_same_one(reserve):
    site = reserve()
    shop = Shop(site, kind="bin/serve")
    site.configure(f"[App {site.name}]\nExecBuild=./build\nExecDeploy=version")
    for name in ["one", "two"]:
        files = {"app.py": APP, "build": "#!/bin/sh\nversion >page", "bin/version": f"#!/bin/sh\necho {name}",
                 "bin/serve": "#!/bin/sh\nexec python3 -IS app.py"}
        assert f"ExecDeploy= of app {site.name}\n  {name}\n" in shop.push(archive(files))
        assert shop.page() == (200, f"{name}\n")


def test_a_php_site_runs_its_new_scripts_at_once(reserve):
    shop = Shop(reserve(), kind="--php", root="/public")
    shop.site.configure(f"[App {shop.site.name}]\nExecBuild=cp name built")
    for name in ["one", "two"]:
        shop.push(archive({"public/index.php": "<?php readfile('../built');", "name": name}))
        assert shop.page("/any/page") == (200, name)
    assert "index.php is missing" in shop.push(archive({"public/other.php": "", "name": ""}), status=1)


def test_the_first_release_of_a_php_site_needs_no_front_controller(reserve):
    shop = Shop(reserve(), kind="--php")
    shop.push(archive({"index.html": "one", "form.php": "<?php echo 1 + 1;"}))
    assert (shop.page(), shop.page("/form.php"), shop.page("/x")[0]) == ((200, "one"), (200, "2"), 404)


def test_a_static_site_is_built_and_its_config_fitted_to_the_first_release(reserve):
    shop = Shop(reserve(), kind="--static", root="/dist")
    shop.site.configure(f"[App {shop.site.name}]\nExecBuild=./build")
    build = """#!/bin/sh -e
               python3 -IS -c 'import mmap; mmap.mmap(-1, 1, prot=7)'; test -e /proc/cpuinfo
               mkdir dist; cp name dist/index.html; printf lost >dist/404.html"""
    for name in ["one", "two"]:
        shop.push(archive({"build": build, "name": name}))
        assert (shop.page(), shop.page("/x")) == ((200, name), (404, "lost"))
    assert "Unchanged" in shop.site.lull("set").stdout
    shop.site.lull("status", "--check")


@pytest.mark.parametrize("listener, flag", [
    ("bound(int(os.environ['PORT']))", "--app-listen port"),
    pytest.param("bound(3000)", "--port 3000", marks=pytest.mark.full),
    ("locked()", "--replace stop-first"),
], ids=["given port", "own port", "lock"])
def test_the_first_release_shows_how_its_app_listens_and_locks(reserve, listener, flag):
    site = reserve()
    shop = Shop(site, kind="./serve")
    site.configure(f"[App {site.name}]\nExecBuild=./build")
    code = LISTENERS + APP.replace("_socket.socket(fileno=3)", listener)

    def release(name, code):
        return archive({"app.py": code, "build": f"#!/bin/sh\nprintf {name} >page",
                        "serve": "#!/bin/sh\nexec python3 -IS app.py"})

    before = site.lull("set").stdout
    assert "no_such_module" in shop.push(release("x", code.replace("page =", "import no_such_module;")), 1)
    assert (site.lull("set").stdout, shop.releases) == (before, [])

    assert flag in shop.push(release("one", code))
    assert shop.page() == (200, "one")
    shop.push(release("two", code))
    assert shop.page() == (200, "two")
    site.lull("status", "--check")


def child_of(pid):
    child, = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return child


def send(name, push):
    subprocess.run(["kill", f"-{name}", child_of(push.pid)], check=True)


@pytest.mark.parametrize("ending", ["TERM", "KILL"])
def test_a_push_that_is_ended_lets_its_migration_end_and_leaves_nothing(reserve, container, undo, ending):
    shop = Shop(reserve())
    shop.push(app("one"))
    before = shop.everything()
    push = shop.start_push(app("x", migrate=HOLD + "; echo migrated"), undo, until="  waiting\n")
    send(ending, push)
    assert b"giving up" in push.stdout.readline()
    container.write(f"{shop.releases[1]}/go", "")
    assert b"  migrated" in push.stdout.read() and push.wait() == {"TERM": 1, "KILL": -9}[ending]
    assert (shop.everything(), shop.page()) == (before, (200, "one"))
    shop.site.lull("status", "--check")


def test_a_release_whose_push_was_killed_after_the_switch_is_kept_like_any_other(reserve, container):
    shop = Shop(reserve(), kind="--static")
    shop.push(archive({"index.html": "one"}))
    container.run("sed", "-i", "s/^kept/begun/", f"{shop.home}/releases/.lull-{shop.site.name}")
    for name in ["two", "three"]:
        shop.push(archive({"index.html": name}))
    assert len(shop.releases) == 3


@pytest.mark.parametrize("ending", ["TERM", "KILL", "closed output", "crash"])
def test_a_push_that_ends_during_its_build_leaves_nothing_for_long(reserve, container, undo, ending):
    shop = Shop(reserve())
    shop.push(app("one"))
    first = shop.live
    push = shop.start_push(app("x", "while :; do echo waiting; sleep 0.02; done"), undo, until="  waiting\n")
    if ending == "closed output":
        push.stdout.close()
    elif ending == "crash":
        subprocess.run(["kill", "-KILL", child_of(child_of(push.pid))], check=True)
    else:
        send(ending, push)
        assert b"the build was ended by SIG" in push.stdout.read()
    assert push.wait() != 0
    if ending == "crash":
        shop.push(app("failing", "exit 3"), status=1)
    assert (shop.releases, shop.page()) == ([first], (200, "one"))


def test_a_migration_is_shown_as_it_runs_and_a_second_push_waits(reserve, container, undo):
    shop = Shop(reserve())
    first = shop.start_push(app("one", migrate=HOLD + "; seq 5000"), undo, until="  waiting\n")
    second = shop.start_push(app("two"), undo, until="waiting")
    container.write(f"{shop.releases[0]}/go", "")
    assert first.stdout.read().split()[:5000] == [b"%d" % number for number in range(1, 5001)]
    assert (first.wait(), second.wait(), shop.page()) == (0, 0, (200, "two"))


def test_a_service_of_a_user(reserve, alice):
    shop = Shop(reserve(owner=alice), server="KeepReleases=2")
    assert "no compiler" in shop.push(app("x", "mkdir -p a/b; chmod 0 a/b a; echo no compiler; false"), 1)
    for name in ["one", "two", "three"]:
        shop.push(app(name, 'mkdir lib; touch lib/a "$HOME/note"'))
    assert shop.page() == (200, "three") and len(shop.releases) == 2
    assert shop.site.lull("exec", "--", "touch", "lib/b", check=False).returncode != 0


def test_what_cannot_work_is_refused_before_the_archive_is_read(reserve, container):
    shop = Shop(reserve())
    site = shop.site
    assert "use sudo" in site.lull("deploy", "-", user="alice", check=False).stderr
    assert "needs a NAME" in container.run("lull", "deploy", "--control", "/run/x", "-", check=False).stderr
    for setting, cause in [("DynamicUser=yes", f"`lull set {site.name}` gives one"),
                           (f"ReadWritePaths=-{shop.link}/uploads", "Move the data")]:
        site.override(site.service, f"[Service]\n{setting}")
        assert cause in shop.push(b"", status=1)
    site.override(site.service, "")
    site.lull("pause")
    assert "`lull resume` ends that" in shop.push(b"", status=1)
    site.systemctl("stop", site.socket_unit)
    assert f"systemctl start {site.socket_unit}" in shop.push(b"", status=1)
