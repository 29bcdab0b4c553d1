"""Each test breaks a real service in one way. The doctor must name that one, and its fix must work."""
import re

import pytest

from harness import wait_for


@pytest.fixture
def site(new):
    return new()


def only(findings, level, check, *words):
    """Returns the fix of the one finding of that level."""
    found = [finding for finding in findings if finding["level"] == level]
    assert [finding["check"] for finding in found] == [check], findings
    assert all(word in found[0]["message"] for word in words), found[0]["message"]
    assert not re.search(r"chmod (\S*[oa]\+|\d*[1-7]\b)|Mode=\d*[1-7]\b", found[0]["fix"]), "a wider mode"
    return found[0]["fix"]


def carry_out(site, fix):
    """Runs a fix that is a command, or makes the drop-in that it describes."""
    if edit := re.search(r"set (.*) in (\[\w+\]) with `systemctl edit (\S+)`, then `(.*)`", fix):
        site.override(edit[3], "\n".join([edit[2], *edit[1].split(" and ")]))
        fix = edit[4]
    site.container.run("sh", "-ec", fix)


def cure(site, fix, user="www-data"):
    carry_out(site, fix)
    assert site.ask(user=user) == (200, "hello")
    assert site.doctor("--as", user) == []


@pytest.fixture
def accounts(container, undo):
    """Takes back changes to groups."""
    undo.callback(container.write, "/etc/group", container.path("/etc/group").read_text())


def test_a_sound_service_passes_every_check(site):
    site.systemctl("stop", site.service)
    assert site.doctor() == []
    levels = {finding["check"]: finding["level"] for finding in site.diagnosis["findings"]}
    assert [check for check in levels if levels[check] != "ok"] == ["proxy", "selinux", "denials", "names"]
    assert site.diagnosis["as"] == "www-data"

    text = site.lull("doctor").stdout
    assert "GET / was answered 200" in text and "\x1b" not in text
    assert text.endswith(f"{site.name} serves www-data at {site.socket}.\n")


def test_an_unknown_name_gets_a_suggestion(new, container):
    new(name="bookshop")
    result = container.run("lull", "doctor", "bookshpo", check=False)
    assert result.returncode == 1
    assert "no unit bookshpo.socket" in result.stdout and "did you mean bookshop?" in result.stdout


def test_an_unknown_user_is_an_error(site):
    result = site.lull("doctor", "--as", "absent", check=False)
    assert result.returncode == 1 and "no user absent" in result.stderr


@pytest.mark.parametrize("damage, check, word", [
    ("chmod 0700 {folder}", "folders", "0700"),
    ("chgrp root {folder}", "folders", "root:root"),
    ("rm -r {folder}", "folders", "deleted"),
    ("chmod 0640 {socket}", "socket", "0640"),
    ("chgrp root {socket}", "socket", "root:root"),
    ("chown www-data {socket}; chmod 0060 {socket}", "socket", "0060"),
    ("rm {socket}", "socket", "deleted"),
    ("rm {socket}; touch {socket}", "socket", "not a socket"),
    ("rm {socket}; python3 -c 'import socket; socket.socket(1).bind(\"{socket}\")'; "
     "chgrp www-data {socket}; chmod 0660 {socket}", "listener", "stale"),
    ("systemctl stop {name}.socket", "units", "not started"),
])
def test_damage_is_named_and_the_fix_repairs_it(site, container, damage, check, word):
    container.run("sh", "-ec", damage.format(folder=site.socket_folder, socket=site.socket, name=site.name))
    assert site.ask()[0] == 0
    cure(site, only(site.doctor(), "failure", check, word))
    assert site.ask(user="nobody")[0] == 0


def test_a_closed_folder_further_up_gets_an_entry_for_one_user(site, container):
    site.socket = f"{site.folder}/closed/inner/socket"
    container.run("mkdir", "-m", "0700", f"{site.folder}/closed")
    site.override(site.socket_unit, f"[Socket]\nListenStream=\nListenStream={site.socket}")
    site.systemctl("restart", site.socket_unit)
    cure(site, only(site.doctor(), "failure", "folders", f"{site.folder}/closed (root:root 0700)"))
    assert container.run("test", "-x", f"{site.folder}/closed", user="nobody", check=False).returncode == 1


@pytest.mark.parametrize("setting", ["SocketMode=0600", "SocketGroup=root"])
def test_a_unit_that_shuts_the_proxy_out(site, setting):
    site.override(site.socket_unit, f"[Socket]\n{setting}")
    site.systemctl("restart", site.socket_unit)
    fix = only(site.doctor(), "failure", "socket")
    assert setting.split("=")[0] in fix and "usermod" not in fix


def test_a_user_outside_the_group(site, alice, accounts):
    """Her own systemd predates the new group, and must not be taken for a proxy."""
    fix = only(site.doctor("--as", "alice"), "failure", "folders", "alice is not in the group www-data")
    cure(site, fix, user="alice")


def test_a_running_proxy_that_predates_its_group(new, run_proxy, container, accounts):
    site = new("--proxy-group", "nginx")
    run_proxy("nginx", site.created.stdout)
    url = f"http://{site.name}.localhost/"
    carry_out(site, only(site.doctor(), "failure", "folders", "www-data is not in the group nginx"))
    assert container.curl(url)[0] == 502

    carry_out(site, only(site.doctor(), "failure", "proxy", "running nginx", "lacks the group nginx"))
    wait_for(lambda: container.curl(url) == (200, "hello"), "the restarted nginx")
    assert site.doctor() == []


def test_a_proxy_that_cannot_see_the_socket(site, run_proxy, container, undo):
    undo.callback(container.run, "rm", "-r", "/etc/systemd/system/test-nginx.service.d")
    site.override("test-nginx.service", f"[Service]\nTemporaryFileSystem={site.socket_folder}")
    run_proxy("nginx", site.created.stdout)
    assert container.curl(f"http://{site.name}.localhost/")[0] == 502
    only(site.doctor(), "failure", "proxy", "its own view")


def test_another_server_has_taken_the_path(site, container, undo):
    script = (f"import os, signal, socket; path = '{site.socket}'; os.unlink(path); s = socket.socket(1);"
              "s.bind(path); s.listen(); os.chown(path, 0, 33); os.chmod(path, 0o660);"
              "open('/run/usurped', 'w'); signal.pause()")
    container.run("systemd-run", "--unit", "usurper", "python3", "-c", script)
    undo.callback(container.systemctl, "stop", "usurper")
    wait_for(container.path("/run/usurped").exists)
    only(site.doctor(), "failure", "listener", "python3", "replaced")


def test_a_full_backlog(site, container, undo):
    site.override(site.socket_unit, "[Socket]\nBacklog=1")
    site.systemctl("restart", site.socket_unit)
    assert site.ask()[0] == 200
    container.run("kill", "-STOP", site.pid)
    undo.callback(container.run, "kill", "-CONT", site.pid)
    for _ in range(2):
        undo.enter_context(site.connect())
    findings = site.doctor()
    only(findings, "failure", "listener", "backlog is full")
    assert "Backlog=4096" in only(findings, "warning", "limits", "only 1 clients")


def test_a_socket_that_is_not_enabled(site):
    site.systemctl("disable", site.socket_unit)
    cure(site, only(site.doctor(), "warning", "units", "next boot"))


def test_a_masked_service(site, container):
    container.run("ln", "-sf", "/dev/null", f"/etc/systemd/system/{site.service}")
    site.systemctl("daemon-reload")
    assert "unmask" in only(site.doctor(), "failure", "units", "masked")


@pytest.mark.parametrize("suffix, lines, word", [
    ("service", "[Service]\nExecStart=/usr/bin/true", "cannot load"),
    ("socket", "[Socket]\nAccept=yes", "Accept=yes"),
    ("socket", "[Socket]\nListenStream=\nListenDatagram=/run/datagrams", "streams"),
    ("socket", "[Socket]\nSocketGroup=absent", "has failed"),
])
def test_a_unit_that_cannot_work(site, suffix, lines, word):
    site.systemctl("stop", site.socket_unit)
    site.override(f"{site.name}.{suffix}", lines)
    site.systemctl("start", site.socket_unit, check=False)
    only(site.doctor(), "failure", "units", word)


@pytest.mark.parametrize("suffix, lines", [
    ("service", "[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=2"),
    ("socket", "[Socket]\nTriggerLimitIntervalSec=1h\nTriggerLimitBurst=2"),
])
def test_a_rate_limit_before_and_after_it_strikes(site, suffix, lines):
    site.override(f"{site.name}.{suffix}", lines)
    site.systemctl("restart", site.socket_unit)
    site.systemctl("reset-failed", site.service)
    prevention = only(site.doctor(), "warning", "limits", "more than 2 wakes")

    for _ in range(3):
        site.systemctl("stop", site.service)
        site.ask()
    carry_out(site, only(site.doctor(), "failure", "units", "rate limit"))
    cure(site, prevention)


@pytest.mark.parametrize("suffix", ["socket", "service"])
def test_a_unit_that_was_edited_but_not_restarted(site, suffix):
    site.override(f"{site.name}.{suffix}", "[Unit]\nDescription=edited", reload=False)
    assert "daemon-reload" in only(site.doctor(), "warning", "edits", "has not read it")
    site.systemctl("daemon-reload")
    cure(site, only(site.doctor(), "warning", "edits", "override.conf", "not restarted"))


def test_a_listener_that_was_moved_without_a_restart(site):
    site.socket += "2"
    site.override(site.socket_unit, f"[Socket]\nListenStream=\nListenStream={site.socket}")
    failures = [finding for finding in site.doctor() if finding["level"] == "failure"]
    assert len(failures) == 1
    cure(site, failures[0]["fix"])


@pytest.mark.parametrize("preserve, word", [("no", "deletes it"), ("yes", "gives it")])
def test_a_socket_inside_the_runtime_directory(site, preserve, word):
    site.override(site.service, f"[Service]\nRuntimeDirectory={site.name}\n"
                                f"RuntimeDirectoryPreserve={preserve}")
    site.systemctl("restart", site.service)
    site.systemctl("stop", site.service)
    assert site.ask()[0] == 0
    only(site.doctor(), "failure", "placement", "RuntimeDirectory=", word)


def test_a_bad_config_is_found_while_the_old_one_still_serves(site):
    site.configure("Rooot=/srv")
    assert site.ask()[0] == 200
    only(site.doctor(), "failure", "config", f"{site.config}:", "Rooot")


def test_a_config_that_the_service_may_not_read(site, container):
    container.run("sh", "-c", f"chgrp http {site.config}; chmod 0640 {site.config}")
    cure(site, only(site.doctor(), "failure", "files", "may not read", site.config))


def test_a_page_that_the_service_may_not_read(site, container):
    container.run("chmod", "0600", f"{site.folder}/index.html")
    site.systemctl("stop", site.service)
    assert site.ask()[0] == 403
    assert f"journalctl -u {site.service}" in only(site.doctor(), "warning", "request", "403")
    assert f"cannot read / from Root={site.folder}" in site.log


@pytest.mark.parametrize("parent", ["/home/alice", "/tmp"])
def test_files_that_the_sandbox_hides(site, container, parent):
    container.write(f"{parent}/{site.name}/index.html", "hello")
    site.configure(f"Root={parent}/{site.name}")
    assert site.lull("reload", check=False).returncode == 1
    cure(site, only(site.doctor(), "failure", "files", "sandbox hides"))


def test_a_user_that_the_config_does_not_allow(site):
    site.configure("[Server]\nAllowUsers=alice")
    site.lull("reload")
    assert site.ask()[0] == 403
    site.configure(re.search(r"AllowUsers=\S+", only(site.doctor(), "failure", "allowed", "www-data"))[0])
    cure(site, f"lull reload {site.name}")


def test_an_app_that_crashes_is_quoted(reserve):
    site = reserve()
    site.lull("new", "--now", "--", "python3", "-c", "exit('no \\x1b[31m database')", check=False)
    only(site.doctor(), "failure", "request", "503", "database")
    assert "\x1b" not in site.lull("doctor", check=False).stdout


def test_a_service_that_cannot_start_does_not_hang_the_doctor(site):
    site.systemctl("stop", site.service)
    site.override(site.service, "[Service]\nEnvironmentFile=/etc/absent")
    only(site.doctor(), "failure", "request", "cannot start")
    only(site.doctor(), "warning", "units", "last run")


@pytest.mark.parametrize("damage, word", [
    ("chmod 0666 {socket}", "can connect"),
    ("chmod 0755 {folder}", "every user can enter"),
    ("chmod 0770 {folder}", "replace the socket"),
    ("chmod 0666 {config}", "choose what the service runs"),
])
def test_permissions_wider_than_needed(site, container, damage, word):
    damage = damage.format(folder=site.socket_folder, socket=site.socket, config=site.config)
    container.run("sh", "-ec", damage)
    cure(site, only(site.doctor(), "warning", "exposure", "wider than needed", word))


@pytest.mark.parametrize("line, word", [("SocketMode=0666", "wider"),
                                        ("ListenStream=127.0.0.1:8098", "local user")])
def test_a_unit_wider_than_needed(site, line, word):
    site.override(site.socket_unit, f"[Socket]\n{line}")
    site.systemctl("restart", site.socket_unit)
    only(site.doctor(), "warning", "exposure", word)


def network_finding(site):
    site.doctor()
    return next(finding for finding in site.diagnosis["findings"] if finding["check"] == "network")


def test_the_verdict_on_the_port_ban_is_what_the_app_finds(new):
    site = new("--network", "outbound", mirror=True)
    verdict = network_finding(site)
    assert verdict["level"] == "ok" and "a filter keeps all others from its ports" in verdict["message"]
    if site.get("/try?listen=8124").json() == "done":
        assert "silently ignored on this host: SocketBindDeny=" in verdict["message"]
    else:
        assert "in force: SocketBindDeny=" in verdict["message"]


def test_restrictions_that_hold_and_a_unit_without_them(site):
    in_force, unchecked = network_finding(site)["message"].split("; ")[1:3]
    assert in_force.startswith("in force: PrivateNetwork=") and "RestrictAddressFamilies" not in in_force
    assert unchecked == "set, but not checked: RestrictAddressFamilies="
    site.override(site.service, "[Service]\nRestrictAddressFamilies=\nPrivateNetwork=no\nIPAddressDeny=")
    site.systemctl("restart", site.service)
    only(site.doctor(), "warning", "network", "does not run `lull close-ports`")


def test_a_port_on_the_host_is_found(new):
    site = new("--network", "outbound", "--app-listen", "port", mirror=True)
    site.override(site.service, "[Service]\nExecStartPre=")
    site.systemctl("restart", site.service)
    assert any("listens on the host's TCP port" in finding["message"] for finding in site.doctor())


def test_without_root_it_checks_what_it_can_and_says_so(site, container):
    assert site.doctor(user="www-data") == []
    assert "answered 200" in site.lull("doctor", user="www-data").stdout
    assert "As root" in site.lull("doctor", user="alice").stdout

    container.run("chmod", "0700", site.socket_folder)
    only(site.doctor(user="alice"), "failure", "folders", "0700")


def test_files_that_root_has_restored(reserve, container):
    site = reserve()
    site.write("index.php", '<?php http_response_code(@touch(getenv("HOME") . "/db/shop.db") ? 200 : 500);')
    container.run("rm", f"{site.folder}/index.html")
    state = f"/var/lib/lull/{site.name}"
    site.lull("new", "--php", site.folder)
    site.systemctl("enable", "--now", site.socket_unit)
    container.write(f"{state}/db/shop.db", "")
    assert site.ask()[0] == 500

    first = site.doctor()[0]
    assert (first["check"], first["level"]) == ("data", "failure")
    assert f"{state}/db/shop.db" in first["message"]
    carry_out(site, first["fix"])
    assert site.ask()[0] == 200 and site.doctor() == []


def test_a_writable_folder_that_is_gone(reserve, container):
    site = reserve()
    container.run("mkdir", f"{site.folder}/media")
    assert site.lull("new", "--now", "--writable", "media", "--static", ".", cwd=site.folder).stderr == ""
    site.systemctl("stop", site.service)
    container.run("rmdir", f"{site.folder}/media")
    assert site.ask() == (200, "hello")
    cure(site, only(site.doctor(), "warning", "data", f"{site.folder}/media"))


def test_it_names_a_folder_that_is_closed_for_its_rules(reserve):
    site = reserve()
    site.write("index.html", "home")
    site.write("logs/.htaccess", "Require all denied")
    site.lull("new", "--now", "--static", site.folder)
    site.write("admin/.htaccess", "# Only we\nRequire ip 192.0.2.7")
    (finding,) = site.doctor()
    assert finding["message"].split("\n")[1:] == ["/admin: line 2 of its .htaccess"]
    assert finding["fix"] == f"lull set {site.name} --htaccess apache"
