"""What other people's apps need of `lull new`: an account, secrets, a port, a lock, a database, a way out."""
import json
from urllib.parse import urlencode

import pytest

MIRROR = "/project/tests/systemd/mirror.py"


def attempt(site, **action):
    return site.get(f"/try?{urlencode(action)}").json()


def mirror_after(code):
    """The command of an app that runs `code`, and then mirror.py."""
    return ["--", "python3", "-ISc", f"import os, runpy\n{code}\nrunpy.run_path('{MIRROR}')"]


def score(site):
    report = site.container.run("systemd-analyze", "security", site.service).stdout
    return float(report.split(": ")[-1].split()[0])


def test_the_account_and_the_data_are_real_while_the_service_sleeps(new, container):
    site = new(mirror=True)
    account, state = f"lull-{site.name}", f"/var/lib/lull/{site.name}"
    assert attempt(site, write="$STATE_DIRECTORY/data") == "done"
    site.systemctl("stop", site.service)

    assert container.run("getent", "passwd", account).stdout.split(":")[5] == state
    assert container.run("sh", "-c", f"tar c /var/lib/lull | tar xO {state[1:]}/data").stdout == "written"
    locks = ["NoNewPrivileges", "PrivateTmp", "RemoveIPC", "RestrictSUIDSGID", "ProtectSystem"]
    assert [site.show(lock) for lock in locks] == ["yes"] * 4 + ["strict"]


def test_the_scores_stay_in_bounds(reserve):
    files, app = reserve(), reserve()
    files.lull("new", "--static", files.folder)
    app.lull("new", "--network", "outbound", "--port", "3000", "--", "node", "server.js", cwd=app.folder)
    assert score(files) <= 1.0 and score(app) <= 1.5


def test_a_secret_reaches_the_app_alone_and_a_reload_renews_it(reserve, container):
    site = reserve()
    path = f"/root/{site.name} 100%.env"
    container.write(path, "\ufeffexport HOST=db  # ours\r\nURL='s3cret'\r\nBOTH=${URL}@${HOST}\r\n", 0o600)
    created = site.lull("new", "--now", "--env-file", path, "--env", "PLAIN=$x %n", *mirror_after(""))
    assert created.stderr == ""
    assert (attempt(site, variable="BOTH"), attempt(site, variable="PLAIN")) == ("s3cret@db", "$x %n")

    def readers(word, user):
        return container.run("grep", "-rlsD", "skip", word, "/etc", "/run", "/var", "/tmp", user=user,
                             check=False).stdout

    assert readers("s3cret", "www-data") == "" and "s3cret" not in site.systemctl("show", site.service).stdout
    for value, renew in [("two", lambda: site.lull("reload")),
                         ("three", lambda: site.systemctl("reload", site.service)),
                         ("four", lambda: site.systemctl("stop", site.service))]:
        container.write(path, f"URL=s3cret-{value}\n", 0o600)
        renew()
        assert attempt(site, variable="URL") == f"s3cret-{value}"

    container.run("rm", path)
    refused = site.lull("reload", check=False)
    assert refused.returncode == 1 and "--env-file" in refused.stderr
    site.systemctl("stop", site.service)
    assert attempt(site, variable="URL") == "s3cret-four"
    assert path in site.doctor()[0]["message"]

    site.lull("set", "--unset", f"env-file={path}")
    assert attempt(site, variable="URL") is None and readers("s3cret-four", "root") == ""


def test_root_does_not_copy_a_file_that_the_app_could_replace(new, container):
    site = new(mirror=True)
    path = f"/var/lib/lull/{site.name}/.env"
    container.write(path, "A=1", 0o600)
    failed = site.lull("set", "--env-file", path, check=False)
    assert failed.returncode == 1 and "lies where the app may write" in failed.stderr
    container.run("chown", f"lull-{site.name}", path)
    site.lull("set", "--env-file", path)
    assert attempt(site, variable="A") == "1" and not container.path(f"/run/lull/{site.name}.env").exists()


def test_a_users_service_reads_its_env_file(reserve, container, alice):
    site = reserve(owner=alice)
    container.run("sh", "-c", "umask 77; echo 'A=1 # one' > vars.env", user=alice, cwd="/home/alice")
    site.lull("new", "--now", "--env-file", "vars.env", *mirror_after(""), cwd="/home/alice")
    assert attempt(site, variable="A") == "1"
    site.lull("remove")


def test_an_app_that_locks_its_data_runs_one_copy_at_a_time(reserve):
    site = reserve()
    lock = ("import fcntl; lock = open(os.environ['HOME'] + '/lock', 'w')\n"
            "fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)")
    assert f"locks /var/lib/lull/{site.name}/lock" in site.lull("new", "--now", *mirror_after(lock)).stdout
    site.lull("reload")
    assert site.doctor() == []

    site.configure(f"[App {site.name}]\nReplace=overlap")
    (finding,) = site.doctor()
    assert "--replace stop-first" in finding["fix"]


@pytest.mark.parametrize("code, flag", [
    ("open('cache/page', 'w')", "--writable {folder}/cache"),
    ("os.sched_setaffinity(0, os.sched_getaffinity(0))", "--allow-call sched_setaffinity"),
    ("import socket; socket.create_connection(('127.0.0.1', 80))", "--network outbound"),
], ids=["path", "call", "network"])
def test_the_flag_that_the_error_names_is_the_cure(reserve, run_proxy, container, code, flag):
    run_proxy("nginx", "server { listen 127.0.0.1:80; return 204; }")
    site = reserve()
    container.run("mkdir", f"{site.folder}/cache")
    site.write("app.py", f"import os, runpy\n{code}\nrunpy.run_path('{MIRROR}')")
    flag = flag.format(folder=site.folder)
    failed = site.lull("new", "--now", "--", "python3", "-IS", "app.py", cwd=site.folder, check=False)
    assert failed.returncode == 1 and flag in failed.stderr
    site.lull("set", *flag.split())
    assert site.get().status == 200


def test_the_end_of_a_long_output_is_shown(reserve):
    site = reserve()
    code = "for line in range(100): print('x' * 300, flush=True)\nraise SystemExit('the real cause')"
    failed = site.lull("new", "--now", "--", "python3", "-ISc", code, check=False)
    assert "the real cause" in failed.stderr and "lull remove" in failed.stderr
    assert "the real cause" in site.doctor()[0]["message"]


def test_a_thread_may_set_the_policy_that_it_has(reserve):
    site = reserve()
    site.lull("new", "--now", *mirror_after("os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))"))
    assert site.get().status == 200


@pytest.fixture
def database(container, undo):
    """database(ENABLED) installs a unit that serves HTTP on port 3003 of the host, and returns its name."""
    unit = "database.service"
    path = f"/etc/systemd/system/{unit}"

    def database(enabled=False):
        container.write(path, "[Service]\nEnvironment=PORT=3003\n"
                        f"ExecStart=python3 -IS {MIRROR}\n[Install]\nWantedBy=multi-user.target\n")
        undo.callback(container.run, "rm", "-rf", path, f"{path}.d")
        undo.callback(container.systemctl, "disable", "--now", unit)
        container.systemctl(*(["enable", "--now", unit] if enabled else ["daemon-reload"]))
        return unit

    return database


def test_a_unit_wakes_with_its_services_and_sleeps_after_the_last(new, database, container):
    unit = database()
    first, second = new("--with", "database"), new("--with", unit)
    first.systemctl("stop", first.service)
    assert container.show(unit, "ActiveState") == "active"
    for _ in range(7):
        second.systemctl("stop", second.service)
        container.wait_for_state(unit, "inactive")
        assert second.get().status == 200 and container.show(unit, "ActiveState") == "active"

    first.lull("remove")
    assert container.show(unit, "StopWhenUnneeded") == "yes"
    second.lull("set", "--unset", "with")
    assert container.show(unit, "StopWhenUnneeded") == "no"


def test_a_unit_that_is_enabled_is_never_stopped(new, database, container):
    unit = database(enabled=True)
    pid = container.show(unit, "MainPID")
    site = new("--with", unit)
    site.systemctl("stop", site.service)
    site.lull("remove")
    assert (container.show(unit, "ActiveState"), container.show(unit, "MainPID")) == ("active", pid)


def test_a_unit_that_fails_is_named_and_nothing_spins(new, database, container):
    unit = database()
    container.write(f"/etc/systemd/system/{unit}.d/broken.conf", "[Service]\nExecStartPre=false\n")
    site = new("--with", unit)
    assert site.ask() == (200, "hello")
    (finding,) = site.doctor()
    assert unit in finding["message"]


def test_connect_puts_lull_in_front_of_a_unit(reserve, database, container):
    site, unit = reserve(), database()
    assert site.lull("new", "--now", "--connect", "127.0.0.1:3003", "--with", unit).stderr == ""
    site.systemctl("stop", site.service)
    container.wait_for_state(unit, "inactive")
    assert site.get().json()["pid"] == int(container.show(unit, "MainPID"))
    assert site.doctor() == [] and score(site) <= 1.5


def test_a_command_typed_in_roots_home_with_a_file_in_the_state_folder_gets_no_warning(reserve, container):
    site = reserve()
    state = f"/var/lib/lull/{site.name}"
    container.write(f"{state}/app.ini", "", 0o600)
    container.run("chmod", "700", state)
    created = site.lull("new", "--now", *mirror_after(f"open('{state}/app.ini', 'a')"), f"{state}/app.ini",
                        cwd="/root")
    assert created.stderr == "" and site.get().json()["folder"] == state
    assert site.doctor() == []


@pytest.mark.parametrize("kind", ["nginx", "apache", "caddy"])
def test_every_domain_reaches_the_service_however_long(new, run_proxy, container, kind):
    domains = ["shop.example", "x" * 60 + ".example", "*.shop.example"]
    flags = ["--proxy", kind, "--proxy-group", "www-data"]
    other, site = new(*flags, mirror=True), new(*flags, *(f"--domain={domain}" for domain in domains))
    snippet = site.lull("proxy").stdout
    assert site.created.stdout.endswith(snippet)
    if kind == "caddy":
        snippet = snippet.replace(", ".join(domains), ", ".join(f"http://{domain}" for domain in domains))
    run_proxy(kind, other.created.stdout + snippet)
    for domain in domains:
        host = domain.replace("*", "a")
        assert container.curl("http://127.0.0.1/", "-H", f"Host: {host}") == (200, "hello")


@pytest.mark.parametrize("flags", [[], ["--domain", "shop.example"]], ids=str)
def test_a_drill_through_nginx_reaches_the_services_own_site(new, run_proxy, flags):
    site = new(*flags)
    run_proxy("nginx", "server { listen 80 default_server; return 502; }\n" + site.created.stdout)
    drill = ["--url", "http://127.0.0.1/", "--cycles", "1", "--concurrency", "1", "--json"]
    assert json.loads(site.lull("drill", *drill).stdout)["verdict"] == "passed"
    elsewhere = site.lull("drill", *drill, "--host", "other.example", "--timeout", "300ms", check=False)
    assert elsewhere.returncode == 1
