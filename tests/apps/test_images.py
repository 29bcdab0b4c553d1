"""Container images as apps, under the systemd and Podman of Debian 13, behind nginx."""
import contextlib
import itertools
import json
import os
import pty
import random
import signal
import subprocess
from collections import Counter
from urllib.parse import quote

import pytest

from harness import require, wait_for
from harness.container import why_unavailable
from harness.host import PATIENCE, Site, Visitors
from harness.podman import PodmanHost

ROUNDS = int(os.environ.get("LULL_TEST_CYCLES", "6"))
SEED = int(os.environ.get("LULL_TEST_SEED", "1"))
PEER = ["python3", "-IS", "/project/tests/systemd/peer.py"]
REGISTRY = "127.0.0.1:5000"


class Notes(Site):
    def ask_app(self, question, argument=""):
        response = self.get(f"/{question}?{quote(argument)}")
        assert response.status == 200, response.text
        return response.json()

    def add(self, note):
        response = self.post("/notes", note)
        assert response.status == 200, f"{response.status} {response.text}"
        return note

    @property
    def volumes(self):
        return self.container.path(f"/var/lib/lull/{self.name}/volumes")

    @property
    def container_pid(self):
        return self.container.podman("inspect", "--format={{.State.Pid}}", f"lull-{self.name}")

    def is_at_rest(self):
        units = self.systemctl("list-units", "--no-legend", "--type=service", "--state=active,deactivating",
                               f"{self.name}.*")
        return units.stdout == ""

    def fall_asleep(self):
        """By idleness, and to the last process. The config stays as it was."""
        drop_in = f"{self.config}.d/idle.conf"
        self.container.write(drop_in, "[Server]\nIdleTimeoutSec=200ms\n")
        self.lull("reload")
        wait_for(self.is_at_rest, "the service to sleep", PATIENCE)
        self.container.path(drop_in).unlink()
        commands = self.container.run("ps", "-eo", "args").stdout
        assert "app.py" not in commands and "conmon" not in commands and "pasta" not in commands
        assert self.processes() == [] and self.show("Result") == "success"


@pytest.fixture(scope="module")
def host():
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")
    with PodmanHost() as booted:
        yield booted


@pytest.fixture
def new(host):
    with contextlib.ExitStack() as stack:
        def new(name, *flags):
            site = Notes(host, name)
            stack.callback(site.lull, "remove", check=False)
            stack.callback(lambda: print(site.lull("logs", "-n", "40", check=False).stdout))
            site.created = site.lull("new", "--now", "--domain", site.domain, *flags)
            site.publish()
            return site

        yield new


@pytest.mark.cheap
def test_an_image_that_drops_to_a_user_is_pulled_sleeps_and_keeps_its_data(host, new):
    host.write("/etc/registry.yml", "version: 0.1\nstorage: {filesystem: {rootdirectory: /tmp/registry}}\n"
               f"http: {{addr: '{REGISTRY}'}}\n")
    host.write("/etc/containers/registries.conf.d/own.conf",
               f'[[registry]]\nlocation="{REGISTRY}"\ninsecure=true\n')
    host.start_daemon("own-registry", "docker-registry", "serve", "/etc/registry.yml", port=5000)
    host.podman("push", "--quiet", "--compression-level=1", "dropping", f"{REGISTRY}/notes:1")
    host.write("/etc/notes.env", "KEY='s3cret\n\"second\" $line \\n'\nLD_PRELOAD=\n", 0o600)

    site = new("my-notes", "--image", f"{REGISTRY}/notes:1", "--env-file", "/etc/notes.env",
               "--env", "VERSION=mine", "--volume", "/srv/up-loads", "--memory-max", "300M")
    assert "Copying blob" in site.created.stderr and "Copying" not in site.created.stdout
    site.add("buy milk")
    assert (site.ask_app("uid"), site.ask_app("")) == (1000, "mine")
    assert site.ask_app("variable", "KEY") == 's3cret\n"second" $line \\n'
    assert site.ask_app("variable", "STATE_DIRECTORY") is None
    assert site.ask_app("fetch", REGISTRY) == "ConnectionRefusedError"

    visible = host.shell("ps -ewwo args; systemctl cat 'my-notes*'; systemctl show 'my-notes*'; journalctl")
    assert "s3cret" not in visible
    unit = host.shell(f"ps -o unit:80= {site.container_pid}").strip()
    assert site.show("MemoryMax", unit) == str(300 << 20)

    site.lull("exec", "--", "touch", "/srv/up-loads/roots")
    first_id = (site.volumes / "srv-up%2dloads/roots").stat().st_uid
    assert first_id > 65535 and (site.volumes / "data/notes").stat().st_uid == first_id + 1000
    assert host.run("ls", f"/var/lib/lull/{site.name}/volumes", user="www-data", check=False).returncode != 0
    assert json.loads(site.lull("status", "--json").stdout)["memory_bytes"] > 20 << 20
    assert site.doctor() == [] and "notes are ready" in site.lull("logs").stdout
    host.run("systemd-analyze", "security", "--threshold=17", site.service)

    site.fall_asleep()
    assert site.ask_app("notes") == ["from the image", "buy milk"]

    # The tag has moved, and then the registry is gone.
    host.shell(f"echo 'FROM dropping\nENV NEW=yes' | podman build -q -t moved -f -; "
               f"podman push -q --compression-level=1 moved {REGISTRY}/notes:1")
    site.lull("deploy", "--image", f"{REGISTRY}/notes:1")
    assert site.ask_app("variable", "NEW") == "yes"
    host.systemctl("stop", "own-registry")
    host.write("/etc/containers/containers.conf.d/once.conf", "[engine]\nretry = 0\n")
    assert "cannot pull" in site.lull("deploy", "--image", f"{REGISTRY}/notes:1", check=False).stderr


@pytest.mark.cheap
def test_commands_run_in_the_image_of_their_release(host, new):
    site = new("tasks", "--image", "sqlite", "--volume", "/new", "--env", "WHO=me")
    mark = "sh -c 'echo $$0 $$VERSION $$WHO >>/new/marks'"
    site.configure(f"[App tasks]\nExecDeploy={mark} deploy\n"
                   f"[Job tidy]\nOnCalendar=daily\nExecStart={mark} job")
    site.lull("deploy", "--image", "sqlite:2")
    site.lull("job", "tidy")
    result = site.lull("exec", "--", "sh", "-c", "cat /new/marks -; id -u >&2; exit 7", input="typed",
                       check=False)
    assert (result.stdout, result.stderr, result.returncode) == ("deploy 2 me\njob 2 me\ntyped", "1000\n", 7)
    assert site.lull("exec", "--", "absent", check=False).returncode == 127

    # Not a shell, which sits on an interrupt that comes between two commands until the second ends.
    waiter = "import os, signal; signal.signal(2, signal.SIG_DFL); print(os.ttyname(0)); signal.pause()"
    command = host.command("lull", "exec", "tasks", "--", "python3", "-ISc", waiter)
    outer, inner = pty.openpty()
    with open(outer, "r+b", 0) as terminal, subprocess.Popen(command, stdin=inner, stdout=inner) as running:
        os.close(inner)
        assert b"/dev/pts/" in terminal.readline()
        terminal.write(b"\x03")
        assert running.wait(PATIENCE) == 128 + signal.SIGINT

    site.configure("[App tasks]\nExecDeploy=sh -c 'echo no such table; exit 1'")
    failed = site.lull("deploy", "--image", "sqlite", check=False)
    assert failed.returncode == 1 and "no such table" in failed.stdout + failed.stderr
    assert site.ask_app("") == "2"
    assert ".command." not in host.podman("ps", "--all", "--format={{.Names}}")


@pytest.mark.cheap
def test_no_post_fails_or_runs_twice_in_deploys_rollbacks_sleeps_and_restarts(host, new):
    site = new("ledger", "--image", "sqlite", "--idle", "500ms")
    site.lull("deploy", "--image", "sqlite:2")
    live, previous = "2", "1"
    chance, numbers, answered = random.Random(SEED), itertools.count(), []
    kinds = ["good", "broken", "rollback", "sleep", "restart"]
    for kind in [*chance.sample(kinds, len(kinds)), *chance.choices(kinds, k=max(ROUNDS - len(kinds), 0))]:
        if kind == "sleep":
            wait_for(site.is_at_rest, "the service to sleep", PATIENCE)
        with Visitors(lambda: site.add(str(next(numbers)))) as visitors:
            visitors.wait_progress(3)
            if kind == "good":
                live, previous = chance.choice("12"), live
                site.lull("deploy", "--image", "sqlite:2" if live == "2" else "sqlite")
            elif kind == "broken":
                image = chance.choice(["sqlite:exits", "sqlite:errs"])
                assert site.lull("deploy", "--image", image, check=False).returncode == 1
            elif kind == "rollback":
                live, previous = previous, live
                site.lull("rollback")
            elif kind == "restart":
                site.systemctl("restart", site.service)
            visitors.wait_progress(3)
        assert (visitors.failed, site.ask_app("")) == ([], live), kind
        answered += visitors.served

    assert Counter(site.ask_app("notes")) == Counter(answered)
    assert not (site.volumes / "var-lib-notes/shared").exists()
    print(f"{len(answered)} POSTs in {ROUNDS} rounds")


def test_a_slow_image_and_its_database_sleep_and_come_back_after_a_kill(host, new):
    host.shell("""
        sed -i '1i local notes notes scram-sha-256' /etc/postgresql/*/main/pg_hba.conf
        systemctl start postgresql
        runuser -u postgres -- psql -qc 'DROP DATABASE IF EXISTS notes' -c 'DROP USER IF EXISTS notes' \\
            -c "CREATE USER notes PASSWORD 'secret'" -c 'CREATE DATABASE notes OWNER notes'
        systemctl stop postgresql 'postgresql@*'""")
    site = new("slow", "--image", "slow", "--port", "8080", "--with", "postgresql",
               "--env", "DATABASE=host=/run/postgresql user=notes password=secret")
    site.add("kept")
    site.fall_asleep()
    wait_for(lambda: host.run("pgrep", "postgres", check=False).returncode == 1, "the database to sleep")
    assert site.ask_app("notes") == ["kept"]

    def reads():
        response = site.get("/notes")
        return response.status == 200 and response.json() == ["kept"]

    host.run("kill", "-KILL", site.container_pid)
    wait_for(lambda: "exited with status 137" in site.lull("status", check=False).stdout, "the report")
    wait_for(reads, "the container to come back")

    # The database stays down until the report has been seen.
    host.write("/run/systemd/system/postgresql@.service.d/held.conf",
               "[Service]\nExecStartPre=test ! -e /run/held\n")
    host.shell("touch /run/held; systemctl daemon-reload; systemctl kill --signal=KILL 'postgresql@*'")
    wait_for(lambda: site.get("/~/health").status == 503, "the report")
    assert "postgresql@" in site.lull("status").stdout
    host.run("rm", "/run/held")
    wait_for(reads, "the database to come back")


@pytest.mark.cheap
def test_a_container_calls_out_and_nobody_calls_in(host, new):
    host.shell("""
        ip netns add outside; ip link add near type veth peer far netns outside
        ip address add 192.0.2.1/24 dev near; ip link set near up; ip route add default via 192.0.2.2
        ip -n outside address add 192.0.2.2/24 dev far; ip -n outside link set far up
        echo nameserver 127.0.0.53 >/etc/resolv.conf""")
    host.run("systemd-run", "--unit=far", "--property=NetworkNamespacePath=/run/netns/outside",
             *PEER, "echo", "7")
    host.start_daemon("names", "python3", "-IS", "/project/tests/apps/sites/images/names.py", port=53)
    site = new("caller", "--image", "sqlite", "--network", "outbound")

    host.start_daemon("later", *PEER, "echo", "7007", port=7007)
    for address in ["far.example.org:7", "192.0.2.1:7007", "127.0.0.1:7007", "localhost:7007",
                    "::ffff:127.0.0.1:7007", "host.containers.internal:7007"]:
        assert site.ask_app("fetch", address) == "hello", address

    targets = [f"{address} 3000" for address in ["127.0.0.1", "192.0.2.1", "169.254.1.3"]]
    for stranger in ["runuser", "-u", "www-data", "--"], ["ip", "netns", "exec", "outside"]:
        assert not any(json.loads(host.run(*stranger, *PEER, "reach", "0.3", *targets).stdout))

    # Its own port is the container's, even if the host has the same.
    host.start_daemon("rival", *PEER, "echo", "3000", port=3000)
    site.fall_asleep()
    assert site.ask_app("") == "1"
    site.lull("set", "--network", "none")
    assert site.ask_app("fetch", "127.0.0.1:7007") == "ConnectionRefusedError"
    assert site.ask_app("fetch", "192.0.2.2:7") == "OSError"
    host.shell("systemctl stop far names later rival; ip link delete near; ip netns delete outside")


def test_a_container_that_hangs_on_to_life_or_loses_its_keeper_is_gone_before_the_next(host, new):
    site = new("stubborn", "--image", "sqlite", "--env", "ON_TERM=stay")
    site.configure("[App stubborn]\nStopTimeoutSec=200ms")
    site.lull("reload")
    site.lull("pause")
    assert "heard SIGTERM" in site.log and host.run("pgrep", "-f", "app.py", check=False).returncode == 1
    site.lull("resume")

    for victim in ["stubborn.container@*", site.service]:
        site.add(victim)
        before = site.container_pid
        host.systemctl("kill", "--signal=KILL", "--kill-whom=main", victim)
        wait_for(lambda: not host.path(f"/proc/{before}").exists(), "the container to go")
        wait_for(lambda: site.get().status == 200, "the next one")
    assert len(site.ask_app("notes")) == 2 and not (site.volumes / "var-lib-notes/shared").exists()


def test_requests_outwait_an_image_that_never_listens(host, new):
    site = new("patient", "--image", "sqlite")
    site.configure("[App patient]\nStartTimeoutSec=6s\nResponseTimeoutSec=3s\nStopTimeoutSec=1h")
    site.lull("reload")
    with Visitors(lambda: site.add("note")) as visitors:
        visitors.wait_progress(3)
        failed = site.lull("deploy", "--image", "sqlite:silent", check=False)
        assert failed.returncode == 1 and "no connection on port 3000 of its container" in failed.stderr
        visitors.wait_progress(3)

        site.configure("[App patient]\nStartTimeoutSec=1h")
        script = "echo $$; exec lull deploy patient --image sqlite:silent"
        with subprocess.Popen(host.command("sh", "-c", script), stdout=subprocess.PIPE, text=True) as deploy:
            pid = deploy.stdout.readline().strip()
            wait_for(lambda: "silent" in host.podman("ps", "--format={{.Image}}"), "the new container")
            host.run("kill", "-INT", pid)
            assert deploy.wait(PATIENCE) == 1
        visitors.wait_progress(3)
    assert visitors.failed == [] and len(site.ask_app("notes")) == len(visitors.served)


def test_a_container_that_computes_is_not_idle(host, new):
    site = new("busy", "--image", "sqlite", "--idle", "1s")
    site.ask_app("compute", "/var/lib/notes/enough")
    wait_for(lambda: "computing" in site.lull("status").stdout, "the work to be seen")
    (site.volumes / "var-lib-notes/enough").touch()
    wait_for(site.is_at_rest, "the service to sleep")


def test_set_changes_the_image_and_the_command_or_nothing(host, new):
    site = new("changing", "--image", "sqlite", "--", "python3", "-IS", "/app/app.py", "--port=$PORT", "a $b")
    assert site.ask_app("arguments") == ["--port=3000", "a $b"]
    failed = site.lull("set", "--image", "sqlite:exits", check=False)
    assert "this image is broken" in failed.stderr and "undone" in failed.stderr and site.ask_app("") == "1"

    refused = site.lull("deploy", "--image", "dropping", check=False)
    assert "lull set changing --image dropping" in refused.stderr
    assert "--image REF" in site.lull("deploy", "/srv", check=False).stderr
    changed = site.lull("set", "--image", "dropping", "--unset", "command")
    assert changed.stdout.endswith("--port 80 --image dropping\n")
    assert site.ask_app("notes") == ["from the image"]
    assert "Unchanged" in site.lull("set").stdout


def test_data_outside_a_volume_is_named_and_no_deploy_drops_a_volume(new):
    site = new("loose", "--image", "sqlite:loose")
    cure = "lull set loose --volume /var/lib/notes"
    assert "has no VOLUME" in site.created.stderr and cure in site.created.stderr
    (finding,) = site.doctor()
    assert "/var/lib/notes/notes.db, which is in no volume" in finding["message"]

    assert "volume" not in site.lull("set", "--image", "sqlite").stderr
    site.add("kept")
    refused = site.lull("deploy", "--image", "sqlite:loose", check=False)
    assert refused.returncode == 1 and cure in refused.stderr
    site.lull("set", "--volume", "/var/lib/notes")
    site.lull("deploy", "--image", "sqlite:loose")
    assert site.ask_app("notes") == ["kept"] and site.doctor() == []


def test_a_container_sees_the_socket_folder_of_a_database_that_was_restarted(host, new):
    """MySQL's unit has systemd make that folder."""
    host.write("/etc/systemd/system/mysql.service", "[Service]\nRuntimeDirectory=mysqld\n"
               "ExecStartPre=sh -c 'echo $INVOCATION_ID >/run/mysqld/id'\nExecStart=sleep infinity\n")
    site = new("client", "--image", "sqlite", "--with", "mysql")
    host.systemctl("restart", "mysql")
    seen = host.run("cat", f"/proc/{site.container_pid}/root/run/mysqld/id").stdout.strip()
    assert seen == host.show("mysql", "InvocationID")


@pytest.mark.parametrize("flags, complaint", [
    (["--image", "slow"], "exposes the ports 8080, 9090"),
    (["--image", "base"], "--port"),
    (["--image", "localhost/absent"], "sudo podman images"),
])
def test_a_mistake_is_named_and_leaves_nothing(host, flags, complaint):
    result = host.run("lull", "new", "mistake", "--now", *flags, check=False)
    assert result.returncode == 1 and complaint in result.stderr
    assert host.shell("find /etc /var/lib/lull* -name '*mistake*' || true") == ""


def test_a_port_that_the_image_does_not_expose_is_questioned(new):
    site = new("other-port", "--image", "sqlite", "--port", "8080", "--env", "LISTEN=8080")
    assert "exposes 3000, and not 8080" in site.created.stderr and site.ask_app("") == "1"


def test_root_mounts_no_link_and_takes_over_data_from_elsewhere(host, new):
    site = new("moved", "--image", "sqlite")
    site.add("old")
    site.systemctl("stop", site.service)
    state = "/var/lib/lull/moved"
    host.shell(f"mkdir -m 700 /root/private; mv {state}/volumes {state}/real; "
               f"runuser -u lull-moved -- ln -s /root/private {state}/volumes")
    assert "must be a folder of root's" in site.lull("exec", "--", "id", check=False).stderr
    assert host.shell("ls /root/private") == "" and any(item["check"] == "image" for item in site.doctor())

    host.shell(f"rm {state}/volumes; mv {state}/real {state}/volumes; chown -R 1000:1000 {state}/volumes/*")
    site.systemctl("restart", site.service)
    site.add("new")
    assert site.ask_app("notes") == ["old", "new"]


def test_a_restore_replaces_a_running_container_also_after_its_image_has_gone(host, new):
    def rebuild(*lines):
        host.podman("build", "--quiet", "--layers=false", "--network=host", "--tag", "kept", "--file", "-",
                    input="\n".join(["FROM sqlite", *lines]))

    def remove_image():
        site.systemctl("stop", "kept.service")
        wait_for(site.is_at_rest, "the service to stop", PATIENCE)
        host.podman("rmi", "--force", "kept")

    def restore(**options):
        return host.run("lull", "restore", "/root/kept.tar", "--force", **options)

    rebuild("ENV VERSION=first")
    site = new("kept", "--image", "localhost/kept")
    host.write(f"{site.config}.d/dump.conf", "[App kept]\nExecBackup=sh -c 'echo dump of $$VERSION'\n"
               "ExecRestore=sh -c 'cat >/var/lib/notes/loaded'\n")
    site.add("saved")
    site.lull("backup", "--output", "/root/kept.tar")
    site.lull("deploy", "--image", "localhost/sqlite:2")
    site.add("later")
    with Visitors(lambda: site.ask_app("notes"), 2) as visitors:
        visitors.wait_progress(2)
        restore()
        visitors.wait_progress(2)
    assert visitors.failed == [] and (site.ask_app(""), site.ask_app("notes")) == ("first", ["saved"])
    assert (site.volumes / "var-lib-notes/loaded").read_text() == "dump of first\n"
    site.add("precious")
    assert b"precious" in (site.volumes / "var-lib-notes/notes.db").read_bytes()

    site.lull("deploy", "--image", "localhost/sqlite:2")
    remove_image()
    assert "needs the image localhost/kept" in restore(check=False).stderr
    rebuild("ENV FAULT=exit")
    assert "back as it was" in restore(check=False).stderr
    assert (site.ask_app(""), site.ask_app("notes")) == ("2", ["saved", "precious"])

    rebuild("ENV VERSION=rebuilt")
    assert "so it runs what localhost/kept is now" in restore().stderr
    assert (site.ask_app(""), site.ask_app("notes")) == ("rebuilt", ["saved"])

    # Now the live image is the one that is gone.
    remove_image()
    rebuild("ENV VERSION=again")
    restore()
    site.add("new")
    assert (site.ask_app(""), site.ask_app("notes")) == ("again", ["saved", "new"])
    assert [finding for finding in site.doctor() if finding["level"] == "failure"] == []


@pytest.mark.cheap
def test_the_good_image_outlasts_a_broken_one_pruning_and_a_power_cut(host, new):
    """It is the last, since it prunes the others' images."""
    site = new("lasting", "--image", "sqlite")
    site.add("kept")
    site.lull("deploy", "--image", "sqlite:2")
    failed = site.lull("deploy", "--image", "sqlite:exits", check=False)
    assert failed.returncode == 1 and "this image is broken" in failed.stderr

    host.reboot()
    host.podman("system", "prune", "--all", "--force", "--volumes")
    assert "exits" not in host.podman("images")
    assert (site.ask_app(""), site.ask_app("notes")) == ("2", ["kept"])
    assert "Image: sqlite:2 (" in site.lull("status").stdout
    assert "rolling back to sqlite (" in site.lull("rollback").stdout
    assert site.ask_app("") == "1"

    assert "--image sqlite\n" in site.lull("remove").stdout
    host.podman("image", "prune", "--all", "--force")
    assert host.podman("images", "--quiet") == "" and (site.volumes / "var-lib-notes/notes.db").exists()
    leftovers = host.shell("cat /proc/mounts; ls /run/lull /var/lib/lull-releases /etc/systemd/system")
    assert "lasting" not in leftovers
