"""What other people's apps need of `lull new`: an account, secrets, a port, a lock, a way out."""
import json
from urllib.parse import urlencode

import pytest

from harness import wait_for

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
    saved = container.run("sh", "-c", f"tar c --sparse /var/lib/lull | tar xO {state[1:]}/data")
    assert saved.stdout == "written"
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

    container.write(path, "URL=s3cret-four\nno assignment\n", 0o600)
    assert site.lull("reload").stderr.startswith(f"{path}:2: ")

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
    assert failed.returncode == 1 and "can change the way to it" in failed.stderr
    container.run("chown", f"lull-{site.name}", path)
    site.lull("set", "--env-file", path)
    assert attempt(site, variable="A") == "1" and not container.path(f"/run/lull/{site.name}.env").exists()


def test_a_users_service_reads_its_env_file(reserve, container, alice):
    site = reserve(owner=alice)
    container.run("sh", "-c", "umask 77; echo 'A=1 # one' > vars.env", user=alice, cwd="/home/alice")
    site.lull("new", "--now", "--env-file", "vars.env", *mirror_after(""), cwd="/home/alice")
    assert attempt(site, variable="A") == "1"
    site.lull("remove")


@pytest.mark.parametrize("owner", [None, "alice"])
def test_an_app_that_always_binds_one_port_gets_it_for_itself(reserve, container, alice, owner):
    sites = [reserve(owner=owner), reserve(owner=owner)]
    for site, flags in zip(sites, [[], ["--port", "3000"]]):
        created = site.lull("new", "--now", *flags, *mirror_after("os.environ['PORT'] = '3000'"))
        assert ("binds port 3000" in created.stdout) == (not flags)
    assert len({site.get().json()["pid"] for site in sites}) == 2
    assert container.run("ss", "-Hltn").stdout == ""
    sites[0].lull("reload")
    assert sites[0].get().status == 200 and sites[0].doctor() == []
    for site in sites:
        site.lull("remove")


def test_an_app_that_takes_a_number_from_port_gets_one(reserve):
    site = reserve()
    created = site.lull("new", "--now", *mirror_after("import socket; socket.socket(); os.environ['PORT']"))
    assert "--app-listen port" in created.stdout and created.stderr == ""
    assert site.get().status == 200


def test_a_port_that_is_open_to_the_network_is_said_to_be(reserve, alice):
    site = reserve(owner=alice)
    created = site.lull("new", "--now", "--network", "outbound", "--", "python3", "-ISm", "http.server",
                        "3001", cwd=site.folder)
    assert "port 3001 is open to the whole network" in created.stderr
    assert site.get().text == "hello"
    site.lull("remove")


def test_a_stranger_on_the_port_is_not_taken_for_the_app(reserve, run_proxy):
    run_proxy("nginx", "server { listen 127.0.0.1:80; listen 127.0.0.1:3002; return 200; }")
    site = reserve()
    failed = site.lull("new", "--now", "--network", "outbound", "--port", "3002",
                       *mirror_after("import time; time.sleep(0.3)"), check=False)
    assert failed.returncode == 1 and "3002" in failed.stderr


def test_an_app_with_two_ports_is_asked_which(reserve):
    site = reserve()
    two = "import socket; side = socket.create_server(('127.0.0.1', 2222)); os.environ['PORT'] = '3000'"
    failed = site.lull("new", "--now", "--app-listen", "port", *mirror_after(two), check=False)
    assert failed.returncode == 1 and "2222, 3000" in failed.stderr and "--port" in failed.stderr
    site.lull("set", "--port", "3000")
    assert site.get().status == 200
    mistaken = site.lull("set", "--port", "3001", check=False)
    assert "2222, 3000" in mistaken.stderr and "undone" in mistaken.stderr and site.get().status == 200


def test_a_slow_answer_beside_a_side_port_is_waited_for(reserve):
    site = reserve()
    slow = ("import json, socket, time; side = socket.create_server(('127.0.0.1', 9090))\n"
            "json.dumps = lambda value, dumps=json.dumps: time.sleep(2.5) or dumps(value)")
    assert "--port" not in site.lull("new", "--now", "--app-listen", "port", *mirror_after(slow)).stdout


def test_a_side_port_that_opens_long_before_the_given_one_is_not_kept(reserve):
    site = reserve()
    early = "import socket, time; side = socket.create_server(('127.0.0.1', 9090)); time.sleep(2.5)"
    assert "--port" not in site.lull("new", "--now", "--app-listen", "port", *mirror_after(early)).stdout
    assert site.get().json()["target"] == "/"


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


def test_always_on_starts_at_boot_and_outlasts_its_idle_time(new, container):
    site, sleeper = new("--always-on", "--idle", "100ms", mirror=True), new("--idle", "500ms", mirror=True)
    app = site.get().json()["pid"]
    sleeper.get()
    sleeper.wait_asleep()
    assert site.get().json()["pid"] == app and site.show("WantedBy") == "multi-user.target"

    site.systemctl("stop", site.service)
    container.systemctl("start", "multi-user.target")
    wait_for(lambda: container.run("pgrep", "-u", f"lull-{site.name}", "python3", check=False).stdout,
             "the app to start unasked")

    site.lull("set", "--unset", "always-on")
    site.wait_asleep()
    assert site.show("UnitFileState") == "indirect"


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
