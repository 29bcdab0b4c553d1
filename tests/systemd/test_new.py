"""Services that `lull new` makes: real apps behind the printed snippets, in their sandbox."""
import json
from urllib.parse import urlencode

import pytest

from harness import encode_request

FLASK = """
import os, pathlib, flask
app = flask.Flask(__name__)

@app.route("/")
def index():
    state = pathlib.Path(os.environ["STATE_DIRECTORY"], "note")
    state.write_text("from Flask")
    return state.read_text()
"""
NODE = """
const fs = require("fs"), os = require("os"), note = process.env.STATE_DIRECTORY + "/note";
require("http").createServer((request, response) => {
    os.networkInterfaces();
    fs.writeFileSync(note, os.cpus().length > 0 ? "from Node" : "without processors");
    response.end(fs.readFileSync(note));
}).listen(process.env.PORT);
"""
PHP = """<?php
$note = getenv("STATE_DIRECTORY") . "/note";
file_put_contents($note, preg_replace("/Perl/", "PHP", "from Perl"));
readfile($note);
"""
RUNTIMES = {
    "Flask": ("shop.py", FLASK, ["--", "gunicorn", "shop:app"]),
    "Node": ("server.js", NODE, ["--", "node", "server.js"]),
    "PHP": ("index.php", PHP, ["--php", "."]),
}


def assert_tight(site):
    verdict = site.container.run("systemd-analyze", "verify", "--man=no", site.socket_unit, site.service)
    assert verdict.stdout + verdict.stderr == ""
    site.container.run("systemd-analyze", "security", "--threshold=15", site.service)


def attempt(site, **action):
    return site.get(f"/try?{urlencode(action)}").json()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_from_nothing_to_an_answer_through_nginx(reserve, run_proxy, container, runtime):
    file, code, app = RUNTIMES[runtime]
    site = reserve()
    container.run("rm", f"{site.folder}/index.html")
    site.write(file, code)

    created = site.lull("new", "--now", *app, cwd=site.folder)
    assert created.stderr == "" and "answered 200" in created.stdout
    run_proxy("nginx", created.stdout)
    assert container.curl(f"http://{site.name}.localhost/") == (200, f"from {runtime}")
    assert site.doctor() == []
    assert_tight(site)


def test_php_keeps_its_sessions_while_it_sleeps(reserve):
    site = reserve()
    site.write("count.php", "<?php session_start(); echo $_SESSION['n'] = ($_SESSION['n'] ?? 0) + 1;")
    site.lull("new", "--now", "--php", site.folder)
    first = site.get("/count.php")
    site.systemctl("stop", site.service)
    second = site.get("/count.php", {"Cookie": first.headers["Set-Cookie"].split(";")[0]})
    assert (first.text, second.text) == ("1", "2")


@pytest.mark.parametrize("kind", ["nginx", "apache", "caddy"])
def test_the_printed_snippet_does_all_that_a_proxy_must(new, run_proxy, container, kind):
    flags = ["--proxy", kind, "--proxy-group", "www-data"]
    site, neighbour = new(*flags, mirror=True), new(*flags)
    run_proxy(kind, site.created.stdout + neighbour.created.stdout)
    host = f"{site.name}.localhost"
    assert container.curl(f"http://{neighbour.name}.localhost/") == (200, "hello")

    forged = ["X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port",
              "X-Forwarded-Prefix", "X-Real-IP", "Forwarded"]
    with container.connect(80, "127.0.0.7") as client:
        seen = client.get("/a%2Fb/c%20d?e=%26", {"Host": host} | dict.fromkeys(forged, "forged")).json()
        assert client.get("/~/health", {"Host": host}).status == 403
        for spelling in ["/%7E/health", "//~/health", "/~%2Fhealth", "/a/../~/health", "/a%2F..%2F~/health"]:
            answer = client.get(spelling, {"Host": host})
            assert answer.status == 403 or answer.json().get("target") == spelling, spelling
    assert seen["target"] == "/a%2Fb/c%20d?e=%26"
    assert "forged" not in json.dumps(seen["headers"])
    wanted = {"host": host, "x-forwarded-for": "127.0.0.7", "x-forwarded-proto": "http", "x-peer-uid": "33"}
    assert wanted.items() <= seen["headers"].items()

    with container.connect(80) as client:
        assert client.get("/~/health", {"Host": host}).status == 200
    for authority in [f"{host}:8080", f"{host}:80", host]:
        with container.connect(80) as client:
            seen = client.get("/", {"Host": authority}).json()["headers"]
        assert seen["host"] == seen["x-forwarded-host"] == authority
    for count, length in [(1, 5000), (1, 32700), (500, 57)]:
        with container.connect(80) as client:
            answer = client.get(f"/head?{count},{length}", {"Host": host})
        assert answer.status == 200, (count, length)
        assert [answer.headers[f"X-{number:03}"] for number in range(count)] == ["x" * length] * count
    with container.connect(80) as client:
        assert client.post("/", b"x" * 3_000_000, {"Host": host}).json()["size"] == 3_000_000

    with container.connect(80) as client:
        client.send(encode_request("GET", "/events", {"Host": host})).read_until(b"data: first")

    with container.connect(80) as client:
        upgrade = {"Host": host, "Connection": "Upgrade", "Upgrade": "websocket",
                   "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}
        assert client.get("/", upgrade).status == 101
        assert client.send(b"\x81\x02hi").read(4) == b"\x81\x02hi"


@pytest.mark.parametrize("kind", ["nginx", "caddy"])
def test_the_snippet_reuses_its_connection_and_still_lets_the_service_sleep(new, run_proxy, container, kind):
    site = new("--proxy", kind, "--proxy-group", "www-data", "--idle", "100ms")
    run_proxy(kind, site.created.stdout)
    with container.connect(80) as client:
        assert client.get("/", {"Host": f"{site.name}.localhost"}).text == "hello"
        assert container.run("ss", "-Hx", "state", "established", "src", site.socket).stdout != ""
    site.wait_asleep()


def test_the_sandbox_holds(new, container):
    site, neighbour = new(mirror=True), new(mirror=True)
    container.run("chmod", "777", site.folder)
    container.write("/tmp/outside/file", "")
    assert attempt(site, write="$STATE_DIRECTORY/x") == attempt(site, write="$HOME/y") == "done"
    assert attempt(site, write="/tmp/inside") == "done" and not container.path("/tmp/inside").exists()
    assert attempt(site, write=f"{site.folder}/x") == "EROFS"
    assert attempt(site, list="/tmp/outside") == "ENOENT"
    assert container.path("/home/alice").is_dir() and attempt(site, list="/home/alice") == "ENOENT"
    assert attempt(site, list=f"/var/lib/lull/{neighbour.name}") == "ENOENT"
    assert attempt(site, connect=neighbour.socket) == "EACCES"
    assert attempt(site, connect=f"/run/lull/{neighbour.name}/control") == "EACCES"
    assert attempt(site, listen=8123) == attempt(site, connect=8123) == "EAFNOSUPPORT"
    assert site.get().json()["uid"] not in (0, neighbour.get().json()["uid"])


def test_systemd_hands_over_a_secret_that_only_root_may_read(reserve):
    site = reserve()
    site.write("password", "one", 0o600)
    site.write("variables", "TOKEN=two", 0o600)
    site.override(site.service, f"[Service]\nLoadCredential=database:{site.folder}/password\n"
                                f"EnvironmentFile={site.folder}/variables")
    script = 'exec python3 -IS /project/tests/systemd/mirror.py $(cat $CREDENTIALS_DIRECTORY/database) $TOKEN'
    site.lull("new", "--now", "--app-listen", "fds", "--", "sh", "-c", script)
    assert site.get().json()["arguments"] == ["one", "two"]


def test_a_port_app_gets_a_network_of_its_own(new, container):
    site = new("--app-listen", "port", mirror=True)
    assert attempt(site, listen=8123) == "done"
    assert container.run("ss", "-Hltn").stdout == ""
    assert site.doctor() == []
    assert_tight(site)


def test_an_outbound_port_app_needs_no_warning_and_stays_tight(new):
    site = new("--network", "outbound", "--app-listen", "port", mirror=True)
    assert site.created.stderr == ""
    assert_tight(site)


def test_an_outbound_app_can_call_out_and_the_rest_cannot(new, run_proxy):
    run_proxy("nginx", "server { listen 127.0.0.1:80; return 204; }")
    outbound, private = new("--network", "outbound", mirror=True), new("--app-listen", "port", mirror=True)
    assert outbound.created.stderr == ""
    assert (attempt(outbound, connect=80), attempt(private, connect=80)) == ("done", "ECONNREFUSED")
    assert_tight(outbound)


@pytest.mark.parametrize("flags", [[], ["--app-listen", "port"], ["--network", "outbound"]], ids=str)
def test_allow_users_sees_through_the_sandbox(new, container, flags):
    site = new(*flags, mirror=True)
    site.configure("[Server]\nAllowUsers=www-data")
    site.lull("reload")
    assert (site.ask(user="www-data")[0], site.ask(user="root")[0]) == (200, 403)


def test_strange_paths_and_arguments_stay_text(reserve, container):
    site = reserve()
    folder = f"{site.folder}/a \"b\" 'c' %n $HOME ${{X}} \\ ; é"
    arguments = ["", "two words", "%n %%", "$HOME", "${HOME}", "$$", "'\"\\", "a ; b", "@NAME@",
                 "new\nline", "# é"]
    container.write(f"{folder}/run %i $x",
                    '#!/bin/sh\nexec python3 /project/tests/systemd/mirror.py "$@"\n', 0o755)
    container.run("chown", "alice", folder)

    site.lull("new", "--now", "--account", "alice", "--writable", folder, "--chdir", folder,
              "--app-listen", "fds", "--", "./run %i $x", *arguments)
    seen = site.get().json()
    assert (seen["folder"], seen["arguments"], seen["uid"]) == (folder, arguments, 1000)
    assert attempt(site, write="here") == "done"
    assert site.doctor() == []
    assert_tight(site)


def test_an_app_in_a_home_works_once_the_warning_is_heeded(reserve, container):
    site = reserve()
    container.run("sh", "-c", "mkdir -m 700 blog && echo mine > blog/index.html",
                  user="alice", cwd="/home/alice")
    container.write("/home/bob/secret", "")
    failed = site.lull("new", "--now", "--static", "/home/alice/blog", check=False)
    assert failed.returncode == 1
    assert "hides /home" in failed.stderr and "--account alice" in failed.stderr

    heeded = site.lull("new", "--now", "--force", "--account", "alice", "--static", "/home/alice/blog")
    assert heeded.stderr == ""
    assert site.ask() == (200, "mine\n")
    assert container.run("ls", f"/proc/{site.pid}/root/home").stdout == "alice\n"
    assert site.doctor() == []
    assert_tight(site)


def test_now_fails_with_the_apps_own_error(reserve):
    site = reserve()
    failed = site.lull("new", "--now", "--", "python3", "-c", "import missing_module", check=False)
    assert failed.returncode == 1
    assert "503" in failed.stderr and "No module named 'missing_module'" in failed.stderr


def test_an_app_with_a_port_of_its_own_is_told_the_way_out(reserve):
    site = reserve()
    failed = site.lull("new", "--now", "--", "python3", "-ISc", "import socket; socket.socket()",
                       cwd=site.folder, check=False)
    assert failed.returncode == 1
    for text in [failed.stderr, site.doctor()[0]["message"]]:
        assert all(advice in text for advice in ["$PORT", "--app-listen port", "--network outbound"]), text


def test_without_now_nothing_starts_until_the_printed_command(reserve, container):
    site = reserve()
    output = site.lull("new", "--static", site.folder).stdout
    assert site.show("ActiveState", site.socket_unit) == "inactive"
    container.run("sh", "-c", output.partition("# To start it: ")[2].splitlines()[0])
    assert site.ask() == (200, "hello")


def test_force_keeps_the_listener_unless_the_socket_changes(new):
    site = new()
    inode = site.inode
    site.write("other/index.html", "other")
    site.lull("new", "--now", "--force", "--static", f"{site.folder}/other")
    assert (site.ask(), site.inode) == ((200, "other"), inode)

    site.lull("new", "--now", "--force", "--proxy-group", "alice", "--static", site.folder)
    assert (site.ask(user="alice"), site.ask(user="www-data")) == ((200, "hello"), (0, ""))


def test_the_longest_names_get_accounts_of_their_own(new):
    first, second = (new(name="a" * 39 + letter) for letter in "bc")
    assert first.ask() == (200, "hello")
    assert first.show("User") != second.show("User")


@pytest.mark.parametrize("name", ["dbus", "systemd-journald", "transient", "tmp", "lull", "occupied"])
def test_a_name_that_is_someone_elses_is_refused_even_with_force(container, undo, name):
    container.run("mkdir", "-p", "/run/occupied")
    if name == "transient":
        container.run("systemd-run", "--unit", name, "sleep", "60")
        undo.callback(container.systemctl, "stop", name)
    refused = container.run("lull", "new", name, "--force", "--static", "/srv", check=False)
    assert refused.returncode == 1 and "belongs to" in refused.stderr
    assert not container.path(f"/etc/lull/{name}.conf").exists()
    assert container.run("lull", "remove", name, check=False).returncode == 1


@pytest.mark.parametrize("flags, complaint", [
    (["--proxy-group", "absent"], "no group absent"),
    (["--account", "absent"], "no user absent"),
    (["--writable", "/srv/absent"], "/srv/absent"),
    ([], "sudo"),
])
def test_what_the_host_lacks_is_named(container, flags, complaint):
    refused = container.run("lull", "new", "lacking", *flags, "--static", "/srv", user="alice", check=False)
    assert refused.returncode == 1 and complaint in refused.stderr


def test_remove_undoes_everything_but_the_data(reserve, container):
    site = reserve()

    def traces():
        names = ["-name", site.name, "-o", "-name", f"{site.name}.*"]
        return container.run("find", "/etc", "/run", *names).stdout

    command = ["--now", "--", "python3", "/project/tests/systemd/mirror.py"]
    site.lull("new", *command, cwd=site.folder)
    assert attempt(site, write="$STATE_DIRECTORY/data") == "done"
    app = site.get().json()["pid"]

    assert f"Kept /var/lib/lull/{site.name}" in site.lull("remove").stdout
    assert traces() == ""
    assert site.show("LoadState") == site.show("LoadState", site.socket_unit) == "not-found"
    assert not container.path(f"/proc/{app}").exists()
    assert container.path(f"{site.folder}/index.html").exists()

    site.lull("new", *command, cwd=site.folder)
    assert attempt(site, write="$STATE_DIRECTORY/data") == "done"
    assert attempt(site, list=f"/var/lib/lull/{site.name}") == "done"
    assert container.run("cat", f"/var/lib/lull/{site.name}/data").stdout == "written"


@pytest.mark.parametrize("listen", ["fds", "port"])
def test_a_user_needs_no_root(new, container, alice, listen):
    site = new("--app-listen", listen, mirror=True, owner=alice)
    assert json.loads(site.ask(user=alice)[1])["uid"] == 1000
    assert site.ask(user="www-data")[0] == 0
    assert attempt(site, write="$STATE_DIRECTORY/data") == "done"
    assert attempt(site, listen=8123) == {"fds": "EAFNOSUPPORT", "port": "done"}[listen]
    assert container.run("ss", "-Hltn").stdout == ""
    site.systemctl("reload", site.service)
    assert site.doctor() == []

    assert "Kept" in site.lull("remove").stdout
    assert not container.path(site.socket_folder).exists()
    assert container.run("find", "/home/alice", "-name", f"{site.name}.*").stdout == ""


def test_a_users_outbound_app_can_call_out(new, run_proxy, alice):
    run_proxy("nginx", "server { listen 127.0.0.1:80; return 204; }")
    site = new("--network", "outbound", mirror=True, owner=alice)
    assert "lull cannot close a port" in site.created.stderr
    assert attempt(site, connect=80) == "done"
