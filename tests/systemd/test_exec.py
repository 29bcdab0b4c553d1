"""lull exec: a command that runs as the app runs."""
import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios

import pytest

from harness import wait_for

STATUS_FIELDS = "^(Uid|Gid|Groups|Umask|Cap...|NoNewPrivs|Seccomp):"


def execute(site, *command, flags=(), **options):
    return site.lull("exec", *flags, "--", *command, **{"check": False, **options})


def shell(site, script, **options):
    return execute(site, "sh", "-c", script, **options)


def start(site, script, **streams):
    return subprocess.Popen(site.container.command("lull", "exec", site.name, "--", "sh", "-c", script),
                            **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **streams})


def signal_lull(running, number):
    """`running` is nsenter, and lull its only child."""
    os.kill(int(subprocess.check_output(["pgrep", "--parent", str(running.pid)])), number)


def units_left(site):
    return site.systemctl("list-units", "--all", "--plain", "--no-legend", f"{site.name}.exec.*").stdout


def test_it_has_what_the_app_has_and_leaves_the_app_alone(new, container):
    site = new(mirror=True)
    site.write(".env", "URL=https://${DOMAIN} # ours\nDATA=${STATE_DIRECTORY}/db\n")
    site.configure(f"[App {site.name}]\nEnvironment=DOMAIN=shop.test\nDotEnvFile={site.folder}/.env")
    container.write(f"/etc/{site.name}.token", "sesame", 0o600)
    container.write(f"/etc/{site.name}.variables", "KEY=secret", 0o600)
    site.override(site.service, f"[Service]\nLoadCredential=token:/etc/{site.name}.token\nLimitNOFILE=77:99\n"
                                f"EnvironmentFile=/etc/{site.name}.variables\nEnvironment=UNIT=%n")
    site.systemctl("restart", site.service)
    state = f"/var/lib/lull/{site.name}"
    assert site.get().status == 200
    pid, folder = site.pid, container.run("stat", "-Lc", "%u %g %a", state).stdout

    seen = shell(site, 'echo $PWD $URL $DATA $KEY $UNIT $(cat $CREDENTIALS_DIRECTORY/token) $(ulimit -n)')
    assert seen.stdout.split() == [site.folder, "https://shop.test", f"{state}/db", "secret", site.service,
                                   "sesame", "77"], seen.stderr
    assert execute(site, "grep", "-E", STATUS_FIELDS, "/proc/self/status").stdout == \
        container.run("grep", "-E", STATUS_FIELDS, f"/proc/{pid}/status").stdout
    assert shell(site, "touch $STATE_DIRECTORY/db && test -O $STATE_DIRECTORY/db").returncode == 0

    assert container.run("stat", "-Lc", "%u %g %a", state).stdout == folder
    assert (site.get().status, site.pid, site.lull("reload").returncode) == (200, pid, 0)


def test_its_sandbox_is_that_of_the_service(new, container):
    site = new(mirror=True)
    site.override(site.service, "[Service]\nSystemCallFilter=~sethostname:ENOTTY\nInaccessiblePaths=/var/log")

    def locks(unit):
        report = container.run("systemd-analyze", "security", "--json=short", unit, check=False).stdout
        return {entry["name"] for entry in json.loads(report) if entry["set"]}

    with start(site, "echo; read line") as running:
        running.stdout.readline()
        assert locks(site.service) - locks(units_left(site).split()[0]) <= {"RemoveIPC="}
    assert shell(site, "touch /srv/file").returncode == shell(site, "ls /var/log").returncode - 1 == 1
    refused = execute(site, "python3", "-ISc", "import socket; socket.sethostname('x')")
    assert "Inappropriate ioctl" in refused.stderr


def test_a_service_with_a_dynamic_user_stays_asleep_and_keeps_its_files(new, container):
    site = new(mirror=True)
    site.systemctl("stop", site.service)
    site.override(site.service, f"[Service]\nDynamicUser=yes\nUser=dynamic-{site.name}")
    assert shell(site, "echo kept >$STATE_DIRECTORY/file").returncode == 0
    assert site.show("ActiveState") == "inactive"

    uid = site.get().json()["uid"]
    assert shell(site, "id -u; stat -c %u $STATE_DIRECTORY/file; cat $STATE_DIRECTORY/file").stdout.split() \
        == [str(uid), str(uid), "kept"]


def test_the_units_that_the_service_wants_are_started_for_it(new, container):
    site = new(mirror=True)
    database = f"{site.name}.database.service"
    container.write(f"/etc/systemd/system/{database}",
                    "[Unit]\nStopWhenUnneeded=yes\n[Service]\nType=oneshot\n"
                    f"RemainAfterExit=yes\nExecStart=touch {site.folder}/up")
    site.systemctl("stop", site.socket_unit, site.service)
    site.override(site.service, f"[Unit]\nWants={database}\nAfter={database}")
    assert execute(site, "ls", "up").returncode == 0
    container.wait_for_state(database, "inactive")
    assert site.show("ActiveState", site.socket_unit) == "inactive"


def test_arguments_streams_and_status_pass_through(new, container):
    site = new(mirror=True)
    words = ["", "two words", "%n", "$HOME", "${HOME}", "$$", "'\"\\", ";", "--", "new\nline", "é"]
    assert execute(site, "printf", "[%s]", *words).stdout == "".join(f"[{word}]" for word in words)

    result = shell(site, "cat >/dev/stdout; echo wrong >/dev/stderr; exit 7", input="line\n" * 100000)
    assert (result.returncode, result.stderr, result.stdout == "line\n" * 100000) == (7, "wrong\n", True)
    assert shell(site, "kill -KILL $$").returncode == 137
    missing = execute(site, "no-such-program")
    assert missing.returncode == 127 and "no-such-program" in missing.stderr

    run = f"lull exec {site.name} --"
    container.run("sh", "-c", f"{run} cat </bin/bash >copy; cmp /bin/bash copy", cwd=site.folder)
    assert container.run("sh", "-c", f"{run} yes | head -1").stdout == "y\n"
    full = container.run("sh", "-c", f"{run} echo backup >/dev/full", check=False)
    assert full.returncode == 1 and "No space left" in full.stderr
    assert not units_left(site)


def test_a_signal_reaches_the_command_and_nothing_stays(new):
    site = new(mirror=True)
    with start(site, "trap 'echo bye; exit 3' TERM; setsid sleep 600 & echo; wait") as running:
        running.stdout.readline()
        signal_lull(running, signal.SIGTERM)
        assert (running.stdout.read(), running.wait()) == (b"bye\n", 3)
    assert not units_left(site)


def test_it_outlasts_an_upgrade_of_systemd(new, container):
    site = new(mirror=True)
    with start(site, "echo; read line; echo $line; exit 4") as running:
        running.stdout.readline()
        container.renew_systemd("daemon-reexec")
        assert units_left(site).split()[1] == "loaded"
        assert (running.communicate(b"later\n")[0], running.returncode) == (b"later\n", 4)


def test_at_a_terminal_the_command_has_one_of_its_own(new):
    site = new(mirror=True)
    outside, inside = pty.openpty()
    fcntl.ioctl(outside, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    before, screen = termios.tcgetattr(inside), bytearray()

    def expect(text):
        def shown():
            if select.select([outside], [], [], 0)[0]:
                screen.extend(os.read(outside, 4096))
            return text in screen
        wait_for(shown, text)

    script = "stty size; read name </dev/tty; echo hello $name; exec sleep 600"
    with start(site, script, stdin=inside, stdout=inside, stderr=inside) as running:
        expect(b"31 97")
        os.write(outside, b"you\r")
        expect(b"hello you")
        os.write(outside, b"\x03")
        assert running.wait() == 130
    assert termios.tcgetattr(inside) == before
    os.close(outside)
    os.close(inside)


def test_mistakes_are_named(new, container):
    site = new(mirror=True)
    site.configure("[App other]\nProtocol=cgi\nExecStart=sh -c 'echo Status: 200; echo'\n"
                   "Environment=WHO=other")
    assert "a new app needs a reload" in execute(site, "true", flags=["--app", "other"]).stderr
    site.lull("reload")
    assert shell(site, "echo $WHO", flags=["--app", "other"]).stdout == "other\n"
    for result, words in [
        (execute(site, "true"), f"--app among {site.name}, other"),
        (execute(site, "true", flags=["--app", "third"]), "no [App third]"),
        (execute(site, "true", user="alice"), "use sudo"),
        (container.run("lull", "exec", "absent", "--", "true", check=False), "no service absent"),
    ]:
        assert result.returncode == 1 and words in result.stderr


@pytest.mark.parametrize("flags", [[], ["--app-listen", "port"]])
def test_a_service_of_a_user(new, alice, flags):
    site = new(*flags, mirror=True, owner=alice)
    result = shell(site, "id -un; pwd; grep NoNewPrivs /proc/self/status; test -w $STATE_DIRECTORY && exit 5")
    assert (result.returncode, result.stdout.split()) == (5, ["alice", site.folder, "NoNewPrivs:", "1"])
