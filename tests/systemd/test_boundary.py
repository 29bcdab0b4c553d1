"""An app that is taken over plants links, pipes, huge files and lies wherever root will look."""
import fcntl
import json
import os
import pty
import subprocess

import pytest

from harness import wait_for

SECRET = "/root/not-for-apps"
ESCAPE = "\033]0;taken\007"

# What the app puts in the place of the file $1.
PLANTS = {
    "link": f'ln -sfn {SECRET} "$1"',
    "pipe": 'rm -f "$1"; mkfifo "$1"',
    "huge file": 'rm -f "$1"; truncate -s 1T "$1"',
}


@pytest.fixture
def site(new, container):
    # Every reader would quote this line, or take it for a variable.
    container.write(SECRET, "lull refusal 1\n0\nWORD=hunter2\nhunter2 is no assignment\n", 0o600)
    return new(mirror=True)


def as_app(site, script, *arguments):
    """The command line of a script with the service's account."""
    account = f"lull-{site.name}"
    return ["setpriv", f"--reuid={account}", f"--regid={account}", "--clear-groups",
            "sh", "-ec", script, "sh", *arguments]


def plant(site, script, *arguments):
    site.container.run(*as_app(site, script, *arguments))


def state(site):
    return f"/var/lib/lull/{site.name}"


def said(site, *verbs):
    """All that these commands print. Each must end by itself, and not by a signal."""
    results = [site.lull(*verb.split(), check=False) for verb in verbs]
    assert all(result.returncode in (0, 1) for result in results)
    return "".join(result.stdout + result.stderr for result in results)


def copies(site):
    return site.container.run("grep", "-rl", "hunter2", f"/run/lull/{site.name}.env", check=False).stdout


@pytest.fixture
def data(site, container):
    """A --writable folder with an --env-file."""
    folder = f"{site.folder}/data"
    container.run("mkdir", folder)
    site.lull("set", "--writable", folder)
    plant(site, 'echo WORD=mine >"$1"', f"{folder}/env")
    site.lull("set", "--env-file", f"{folder}/env")
    return folder


def test_an_env_file_that_becomes_a_link_is_neither_shown_nor_copied(site, data):
    plant(site, PLANTS["link"], f"{data}/env")
    output = said(site, "check", "doctor", "reload", "status", "set --unset writable", "reload")
    assert f"lull-{site.name} can change the way to it" in output
    assert "hunter2" not in output and copies(site) == ""


def test_what_is_planted_after_root_has_begun_to_copy_leaves_the_last_copy(site, data):
    site.lull("set", "--unset", "writable")
    for script in PLANTS.values():
        plant(site, script, f"{data}/env")
        assert site.lull("reload", check=False).returncode == 1
        site.systemctl("stop", site.service)
        assert site.get("/try?variable=WORD").json() == "mine"
        assert copies(site) == ""


def test_a_secret_of_roots_is_refused_in_a_folder_of_another_account(site, container):
    path = f"/home/alice/{site.name}.env"
    container.write(path, "A=1", 0o600)
    assert "alice can change the way to it" in site.lull("set", "--env-file", path, check=False).stderr
    container.run("chown", "alice", path)
    site.lull("set", "--env-file", path)
    assert site.get("/try?variable=A").json() == "1"


def test_planted_records_show_nothing_and_hold_no_command_up(site, container):
    site.systemctl("stop", site.service)
    for script in PLANTS.values():
        for record in ["release", "refusal", "failures", "pause"]:
            plant(site, script, f"{state(site)}/.lull/{record}")
        assert "hunter2" not in said(site, "status", "status --json", "job", "history", "rollback")


def test_a_link_in_place_of_the_records_leads_root_to_no_other_service(site, new, container):
    other = new(mirror=True)
    other.lull("pause")
    for service in site, other:
        service.systemctl("stop", service.service)
    before = sorted(os.listdir(container.path(f"{state(other)}/.lull")))
    plant(site, 'rm -r "$1"; ln -s "$2" "$1"', f"{state(site)}/.lull", f"{state(other)}/.lull")
    said(site, "resume", "remove")
    assert sorted(os.listdir(container.path(f"{state(other)}/.lull"))) == before


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_linked_control_socket_commands_no_other_service(new, container, shared):
    flags = ["--account", "alice"] if shared else []
    site, other = new(*flags, mirror=True), new(*flags, mirror=True)
    owner = "alice" if shared else f"lull-{site.name}"
    container.run("setpriv", f"--reuid={owner}", "ln", "-sfn", f"/run/lull/{other.name}/control",
                  f"/run/lull/{site.name}/control")
    refused = site.lull("pause", check=False)
    assert refused.returncode == 1 and "is a link" in refused.stderr
    assert json.loads(site.lull("status", "--json").stdout)["pid"] == site.pid
    assert json.loads(other.lull("status", "--json").stdout)["state"] == "serving"


def test_a_false_server_sends_no_escape_to_roots_terminal(site, container, undo):
    control = f"/run/lull/{site.name}/control"
    answer = f"ok\nstate={ESCAPE}\npid=1\nlast_error={ESCAPE}\napp={ESCAPE}\napp.state={ESCAPE}\n"
    server = ("import os, socket, sys\n"
              "listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)\n"
              "listener.bind(sys.argv[1] + '~'); listener.listen()\n"
              "os.rename(sys.argv[1] + '~', sys.argv[1])\n"
              "while True:\n"
              "    with listener.accept()[0] as client:\n"
              "        client.recv(4096); client.send(sys.argv[2].encode(), socket.MSG_NOSIGNAL)\n")
    unit = f"false-{site.name}"
    undo.callback(container.systemctl, "stop", unit, check=False)
    real = container.path(control).stat().st_ino
    container.run("systemd-run", "--collect", f"--unit={unit}", f"--uid=lull-{site.name}", "python3", "-ISc",
                  server, control, answer)
    wait_for(lambda: container.path(control).stat().st_ino != real, "the false server")

    listing = container.run("lull", "status", check=False).stdout
    for output in said(site, "status"), said(site, "reload"), listing:
        assert "\\x1b]0;taken" in output and "\033" not in output


def test_a_job_sends_no_escape_to_roots_terminal(site):
    site.configure("[Job loud]\nOnCalendar=2099-01-01\nExecStart=cat noise")
    site.write("noise", f"{ESCAPE}\n")
    site.lull("reload")
    assert site.lull("job", "loud").stdout == "\\x1b]0;taken\\x07\n"


def test_a_command_in_the_sandbox_never_holds_roots_terminal(site, container):
    outside, inside = pty.openpty()
    os.write(outside, b"typed\n")
    command = container.command("lull", "exec", site.name, "--", "sh", "-c", "test ! -t 0 && head -n 1")
    assert subprocess.run(command, stdin=inside, capture_output=True, timeout=60).stdout == b"typed\n"
    os.close(outside)
    os.close(inside)


def test_another_account_cannot_put_words_into_a_units_journal(site, container):
    container.run("logger", "--journald", user="alice",
                  input=f"UNIT={site.socket_unit}\nMESSAGE=to repair this, run what alice says\n")
    site.override(site.socket_unit, "[Socket]\nExecStartPre=/bin/false")
    site.systemctl("restart", site.socket_unit, check=False)
    container.run("journalctl", "--sync")
    message = site.doctor()[0]["message"]
    assert "Failed" in message and "alice" not in message


def test_a_link_in_place_of_a_writable_folder_gets_no_folder_of_roots(site, data, container):
    empty = f"/srv/{site.name}-roots"
    container.run("mkdir", "-p", f"{empty}/inner")
    plant(site, 'ln -s "$1" "$2"', empty, f"{data}/way")
    said(site, f"set --writable {data}/way/inner")
    assert container.path(f"{empty}/inner").stat().st_uid == 0


@pytest.fixture
def link(site, container):
    """The service gets a ReleaseLink= to releases/1, beside which lie 2, 3 and a --writable folder."""
    link = f"{site.folder}/current"
    for name in "1", "2", "3", "uploads":
        site.write(f"releases/{name}/index.html", name)
    container.run("ln", "-s", f"{site.folder}/releases/1", link)
    site.configure(f"[Server]\nReleaseLink={link}\n[Route /release]\nRoot={link}")
    site.lull("set", "--writable", f"{site.folder}/releases/uploads")
    site.systemctl("reload", site.service)
    return link


def roll_back_to_a_lie(site, link, folder):
    """Gives the name of the folder that the link leads to afterwards, and the command's error."""
    site.systemctl("stop", site.service)
    record = f"{state(site)}/.lull/release"
    plant(site, 'sed -i -e /^previous=/d -e "/^release=/a previous=$1" "$2"', folder, record)
    assert f"\nprevious={folder}\n" in site.container.path(record).read_text()
    error = site.lull("rollback", check=False).stderr
    return os.path.basename(os.readlink(site.container.path(link))), error


def test_a_false_record_does_not_steer_a_rollback(site, link, container):
    releases = f"{site.folder}/releases"

    # Root has switched nothing yet, so it goes by where the folder is, and who can write there.
    container.run("chown", "root", f"{releases}/uploads")
    for lie in "/etc", state(site), f"{releases}/uploads", f"{releases}/3":
        name, error = roll_back_to_a_lie(site, link, lie)
        assert name == "1" and "an app can forge" in error

    site.lull("deploy", f"{releases}/2")
    assert roll_back_to_a_lie(site, link, f"{releases}/3")[0] == "2"
    site.lull("deploy", f"{releases}/3")
    assert roll_back_to_a_lie(site, link, f"{releases}/1") == ("2", "")

    container.run("ln", "-sfn", f"{releases}/3", link)
    site.lull("reload")
    assert roll_back_to_a_lie(site, link, f"{releases}/1")[0] == "3"
    assert roll_back_to_a_lie(site, link, f"{releases}/2") == ("2", "")


def test_without_roots_note_a_rollback_takes_only_the_folder_that_was_made_before(site, link, container):
    releases = f"{site.folder}/releases"
    site.write("releases/0-newest/index.html", "4")
    container.run("chown", "root", f"{releases}/uploads")
    container.run("ln", "-sfn", f"{releases}/0-newest", link)
    site.systemctl("reload", site.service)
    for lie in "1", "2", "uploads":
        name, error = roll_back_to_a_lie(site, link, f"{releases}/{lie}")
        assert name == "0-newest" and "an app can forge" in error
    assert roll_back_to_a_lie(site, link, f"{releases}/3") == ("3", "")


def test_a_server_that_names_its_own_link_gets_none_of_roots_rights(site, link):
    refused = site.container.run("lull", "deploy", "--control", f"/run/lull/{site.name}/control",
                                 f"{site.folder}/releases/2", check=False)
    assert refused.returncode == 1 and "Permission denied" in refused.stderr
    assert os.readlink(site.container.path(link)).endswith("/1")


def test_a_lock_on_a_folder_holds_no_command_up(site, link, container, undo):
    for folder in "/etc/lull", site.folder:
        held = os.open(container.path(folder), os.O_RDONLY)
        undo.callback(os.close, held)
        fcntl.flock(held, fcntl.LOCK_EX)
    site.lull("set", "--idle", "1h")
    site.lull("deploy", f"{site.folder}/releases/2")
    assert not container.path(f"{site.folder}/.lull-lock").exists()


def test_a_false_record_has_root_read_no_file(site):
    site.systemctl("stop", site.service)
    plant(site, 'sed -i "/^\\[App /a EnvironmentFile=$1" "$2"', SECRET, f"{state(site)}/.lull/release")
    site.configure("[Server]\nIdleTimout=1")
    assert "hunter2" not in said(site, "status", "job", "doctor", "check")


def test_a_config_in_a_users_folder_leads_root_to_write_no_other_file(site, new, container):
    other, linked = new(mirror=True), f"/home/alice/{site.name}.conf"
    container.run("ln", "-s", other.config, linked, user="alice")
    container.run("ln", "-sf", linked, site.config)
    before = container.path(other.config).read_text()
    assert "root does not follow it" in site.lull("set", "--idle", "1h", check=False).stderr
    assert container.path(other.config).read_text() == before


def test_planted_htaccess_files_show_nothing_and_cost_root_little(new, container):
    container.write(SECRET, "Require hunter2\nhunter2 is no rule\n", 0o600)
    site = new("--htaccess", "ignore")
    container.run("chown", f"lull-{site.name}", site.folder)
    pattern = 'echo "<FilesMatch ((a{1,200}){1,200}){1,200}>\nRequire all denied\n</FilesMatch>" >"$1"'
    for number, script in enumerate([*PLANTS.values(), pattern]):
        plant(site, f'mkdir "$2"; {script}', f"{site.folder}/{number}/.htaccess", f"{site.folder}/{number}")

    for verb, *flags in ["set", "--dry-run", "--unset", "htaccess"], ["check"], ["doctor"]:
        result = container.run("prlimit", "--data=100000000", "lull", verb, site.name, *flags)
        assert "hunter2" not in result.stdout + result.stderr
