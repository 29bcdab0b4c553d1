"""docs/from-a-commit.md, with git, sshd, sudo, and POSTs behind nginx."""
import itertools
import json

import pytest

from harness import require
from harness.container import why_unavailable
from harness.host import PATIENCE, Host, Site, Visitors, documented_commands
from harness.software import debian, node, npm

PACKAGES = ["openssh-server", "openssh-client", "sudo", "git", "python3-django", "python3-venv", "gunicorn",
            "curl"]
PREPARE = """
echo 127.0.0.1 host $(hostname) npm.example.org >>/etc/hosts
rm -f /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl start ssh
ssh-keygen -q -t ed25519 -N '' -f shop-key
ssh-keyscan host >host-keys
git config --global user.name Ann; git config --global user.email ann@example.org
git init -q project
"""
SSH = "ssh -i /root/shop-key -o UserKnownHostsFile=/root/host-keys -o BatchMode=yes"

NODE_APP = """
const { appendFileSync } = require("fs");
require("http").createServer((request, response) => {
    let body = "";
    request.on("data", (data) => body += data).on("end", () => {
        if (body) appendFileSync(process.env.STATE_DIRECTORY + "/posts", body + "\\n");
        response.end(require("greeting") + " @RELEASE@");
    });
}).listen(process.env.PORT);
"""

DJANGO_APP = {
    "manage.py": "from django.core.management import execute_from_command_line\nexecute_from_command_line()",
    "shop/__init__.py": "",
    "shop/settings.py": """
import os
SECRET_KEY, ALLOWED_HOSTS, USE_I18N = "test", ["*"], False
ROOT_URLCONF, INSTALLED_APPS, DEFAULT_AUTO_FIELD = "shop.urls", ["shop"], "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "OPTIONS": {"timeout": 30},
                         "NAME": os.environ["STATE_DIRECTORY"] + "/db.sqlite3"}}
""",
    "shop/wsgi.py": "from django.core.wsgi import get_wsgi_application\napplication = get_wsgi_application()",
    "shop/migrations/__init__.py": "",
    "shop/migrations/first.py": """
from django.db import migrations
class Migration(migrations.Migration):
    operations = [migrations.RunSQL("CREATE TABLE posts (body TEXT)")]
""",
}
DJANGO_URLS = """
from django.db import connection
from django.http import HttpResponse
from django.urls import path

def page(request):
    with connection.cursor() as cursor:
        if request.body:
            cursor.execute("INSERT INTO posts (body) VALUES (%s)", [request.body.decode()])
        cursor.execute("SELECT @COLUMN@ FROM posts LIMIT 1")
    return HttpResponse("hello @RELEASE@")

urlpatterns = [path("", page)]
"""
SECOND_MIGRATION = """
from django.db import migrations
class Migration(migrations.Migration):
    atomic = False
    dependencies = [("shop", "first")]
    operations = [migrations.RunSQL("ALTER TABLE posts ADD COLUMN price INTEGER")]
"""


class Team:
    """People with a repository, a CI job and the key, and their service."""

    def __init__(self, host):
        self.host, self.site = host, Site(host, "shop")

    def attempt(self, script):
        return self.host.run("bash", "-euc", f"exec 2>&1\n{script}", cwd="/root/project", check=False,
                             timeout=PATIENCE)

    def push(self, files, status=0):
        for name, text in files.items():
            self.host.write(f"/root/project/{name}", text)
        result = self.attempt('git add -A; git commit -qm change\n'
                              'export DEPLOY_KEY="$(cat ../shop-key)" HOST_KEYS="$(cat ../host-keys)"\n'
                              + documented_commands("from-a-commit.md", "In a CI job"))
        print(result.stdout)
        assert result.returncode == status
        return result.stdout

    def ssh(self, command, flags=""):
        return self.attempt(f"{SSH} {flags} deploy-shop@host {command} </dev/null")

    def work_a_day(self, good, failing_build, broken):
        """Each is some files and what their push must print. Returns the POSTs that were answered."""
        numbers = itertools.count()

        def post():
            body = str(next(numbers))
            assert self.site.post("/", body).status == 200
            return body

        assert self.site.get("/").text == "hello one"
        with Visitors(post) as visitors:
            for (files, words), status in [(good, 0), (failing_build, 1), (broken, 1)]:
                visitors.wait_progress()
                assert words in self.push(files, status)
                assert self.site.get("/").text == "hello two"
            assert self.ssh("sudo lull rollback shop").returncode == 0
            assert self.site.get("/").text == "hello one"
            visitors.wait_progress()
        print(f"{len(visitors.served)} POSTs were answered")
        assert visitors.failed == []
        assert len(self.host.shell("ls /srv/shop/releases").split()) == 2
        self.site.lull("status", "--check")
        return sorted(visitors.served)


@pytest.fixture
def team(tmp_path):
    if reason := why_unavailable():
        pytest.skip(reason)
    require("mmdebstrap")
    for program in ["node", "npm"]:
        (tmp_path / program).symlink_to(f"/opt/node/bin/{program}")
    tmp_path.chmod(0o755)
    folders = {"/opt/node": node(), "/usr/local/sbin": tmp_path,
               "/opt/verdaccio": npm("verdaccio", ["verdaccio@6"])}
    with Host(debian("push", PACKAGES), folders) as host:
        host.shell(PREPARE + documented_commands("from-a-commit.md", "A key for one service"))
        yield Team(host)


def start_registry(host):
    host.shell(documented_commands("apps.md", "Verdaccio"))
    registry = Site(host, "npm")
    registry.publish()
    account = registry.request("PUT", "/-/user/org.couchdb.user:ann", {"Content-Type": "application/json"},
                               json.dumps({"name": "ann", "password": "sesame"}))
    host.write("/root/greeting/package.json", '{"name": "greeting", "version": "1.0.0"}')
    host.write("/root/greeting/index.js", 'module.exports = "hello";')
    host.shell(f"cd greeting; npm publish --registry http://{registry.domain} --no-update-notifier "
               f"--//{registry.domain}/:_authToken={account.json()['token']}")
    return f"registry=http://{registry.domain}\naudit=false\nupdate-notifier=false\n"


def test_node_with_npm_ci(team):
    host = team.host
    host.write("/root/project/.npmrc", start_registry(host))
    host.shell("cd project; echo '{}' >package.json; npm install --package-lock-only greeting")
    package = host.path("/root/project/package.json").read_text()
    host.shell(documented_commands("from-a-commit.md", "Deploying from a commit"))
    team.site.publish()
    assert "added 1 package" in team.push({"server.js": NODE_APP.replace("@RELEASE@", "one")})
    assert host.shell("ls /var/cache/lull/shop.build/.npm/_cacache") != ""

    answered = team.work_a_day(
        good=({"server.js": NODE_APP.replace("@RELEASE@", "two")}, "added 1 package"),
        failing_build=({"package.json": package.replace("greeting", "missing")}, "ExecBuild=npm exited"),
        broken=({"package.json": package, "server.js": "require('nothing')"}, "Cannot find module 'nothing'"))
    assert sorted(host.shell("cat /var/lib/lull/shop/posts").split()) == answered


def test_django_with_a_migration(team):
    team.host.shell("""
        lull new shop --now --domain shop.example.org --env DJANGO_SETTINGS_MODULE=shop.settings \
            --chdir /srv/shop/current -- venv/bin/python -m gunicorn --preload shop.wsgi
        printf '%s\\n' '[App shop]' 'ExecBuild=python3 -m venv --system-site-packages --without-pip venv' \
            'ExecBuild=venv/bin/python -m compileall -q shop' \
            'ExecDeploy=/srv/shop/current/venv/bin/python manage.py migrate' >>/etc/lull/shop.conf""")
    team.site.publish()

    def urls(release, column):
        return {"shop/urls.py": DJANGO_URLS.replace("@RELEASE@", release).replace("@COLUMN@", column)}

    assert "Applying shop.first" in team.push(DJANGO_APP | urls("one", "body"))
    answered = team.work_a_day(
        good=(urls("two", "price") | {"shop/migrations/second.py": SECOND_MIGRATION}, "Applying shop.second"),
        failing_build=({"shop/urls.py": "def ("}, "SyntaxError"),
        broken=(urls("three", "no_such_column"), "500"))
    query = "import sqlite3; print(*(body for body, in sqlite3.connect('/var/lib/lull/shop/db.sqlite3')" \
            ".execute('SELECT body FROM posts')))"
    assert sorted(team.host.run("python3", "-c", query).stdout.split()) == answered


def test_the_key_runs_no_other_command_and_touches_no_other_service(team):
    host = team.host
    host.shell("for name in shop blog; do lull new $name --now --static /srv/$name/current; done")
    team.push({"index.html": "hello"})
    for command in ["", "id", "sudo id", "sudo -u deploy-shop id", "sudo -l", "sudo lull deploy blog -",
                    "sudo lull rollback blog", "sudo lull deploy shop /etc", "sudo lull exec shop -- id",
                    "sudo lull remove shop", "'sudo lull rollback shop; id'", "'sudo lull rollback $(id)'",
                    "sudo LD_PRELOAD=x lull rollback shop"]:
        result = team.ssh(command, "-T")
        refusal = "sudo: a password is required\n" if command else "usage: sudo"
        assert result.returncode == 1 and result.stdout.startswith(refusal), (command, result.stdout)

    assert team.attempt(f"git archive HEAD | {SSH} deploy-shop@host sudo lull deploy blog -").returncode == 1
    assert "administratively prohibited" in team.ssh("", "-W 127.0.0.1:80").stdout
    assert team.ssh("sftp", "-s").returncode != 0
    assert "PTY allocation request failed" in team.ssh("id", "-tt").stdout
    assert not host.path("/srv/blog").exists() and host.get("shop") == (200, "hello")
