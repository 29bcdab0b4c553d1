"""Django and its migrations, under the real systemd and behind nginx."""
import ast
import contextlib
import subprocess

import pytest

from harness import Traffic, wait_for
from harness.container import PATIENCE

DJANGO = {
    "manage.py": """
import os
from django.core.management import execute_from_command_line
os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
execute_from_command_line()
""",
    "shop/__init__.py": "",
    "shop/settings.py": """
import os
SECRET_KEY, ALLOWED_HOSTS, USE_I18N = "test", ["*"], False
ROOT_URLCONF, INSTALLED_APPS, DEFAULT_AUTO_FIELD = "shop.urls", ["shop"], "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "OPTIONS": {"timeout": 30},
                         "NAME": os.environ["STATE_DIRECTORY"] + "/db.sqlite3"}}
""",
    "shop/wsgi.py": """
import os
from django.core.wsgi import get_wsgi_application
os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
application = get_wsgi_application()
""",
    # The probe reads no table, so it would pass code whose migration has not run.
    "shop/urls.py": """
from django.http import HttpResponse
from django.urls import path
from .models import Order
RELEASE = open("static/name").read()

def orders(request):
    Order.objects.create(name=request.GET["batch"] + " " + request.body.decode(), release=RELEASE)
    return HttpResponse(RELEASE)

urlpatterns = [path("", lambda request: HttpResponse(RELEASE)), path("orders", orders)]
""",
    "shop/models.py": """
from django.db import models
class Order(models.Model):
    name = models.TextField()
    release = models.TextField()
""",
    "shop/migrations/__init__.py": "",
}
PRICE = "    price = models.IntegerField(null=True, default=5)\n"
MIGRATION = """
import os, time
from django.db import migrations, models

def wait_at_gate(*_):
    open(os.environ["STATE_DIRECTORY"] + "/migrating", "w").close()
    while os.path.exists("gate"):
        time.sleep(0.02)

class Migration(migrations.Migration):
    dependencies = {after}
    operations = [{operations}]
"""
CREATE_TABLE = """migrations.CreateModel("Order", [("id", models.AutoField(primary_key=True)),
    ("name", models.TextField()), ("release", models.TextField())])"""
ADD_PRICE = """migrations.RunPython(wait_at_gate),
    migrations.AddField("Order", "price", models.IntegerField(null=True))"""
MISTAKE = ', migrations.RunSQL("UPDATE shop_missing SET price = 1")'

CONFIG = """
[Server]
IdleTimeoutSec={idle}
ReleaseLink={link}

[Route /static]
Root={link}/static

[App {name}]
ExecDeploy=/usr/bin/python3 manage.py migrate
"""
# nginx repeats no POST, and lets go of idle connections soon, so that the service can sleep.
PROXY = """
upstream service {{ server unix:{socket} max_fails=0; keepalive 16; keepalive_timeout 100ms; }}
server {{
    listen 127.0.0.1:80;
    listen unix:{front};
    location / {{ proxy_pass http://service; proxy_http_version 1.1; proxy_set_header Connection ""; }}
}}
"""


class Shop:
    """Release 41 serves. Every later one writes to a column that only its migration adds."""

    def __init__(self, site, run_proxy, undo, sleeps):
        self.site, self.container, self.undo, self.sleeps = site, site.container, undo, sleeps
        self.link = f"{site.folder}/current"
        self.front = f"/run/{site.name}-front.sock"
        self.state = self.container.path(f"/var/lib/lull/{site.name}")
        self.answered = []

        self.point_at(self.release("41", [CREATE_TABLE]))
        site.lull("new", "--chdir", self.link, "--", "gunicorn", "--preload", "shop.wsgi")
        site.configure(CONFIG.format(idle="300ms" if sleeps else "1h", link=self.link, name=site.name))
        site.systemctl("enable", "--now", site.socket_unit)
        site.lull("reload")
        run_proxy("nginx", PROXY.format(socket=site.socket, front=self.front))

    def release(self, name, migrations):
        files = DJANGO | {"static/name": name}
        files["shop/models.py"] += PRICE if len(migrations) > 1 else ""
        for step, operations in enumerate(migrations):
            after = [("shop", f"step{step - 1}")] if step else []
            files[f"shop/migrations/step{step}.py"] = MIGRATION.format(after=after, operations=operations)
        for file, text in files.items():
            self.site.write(f"releases/{name}/{file}", text)
        return f"{self.site.folder}/releases/{name}"

    def point_at(self, folder):
        self.container.run("ln", "-sfn", folder, self.link)

    def rest(self):
        if self.sleeps:
            self.site.wait_asleep()

    def assert_serves(self, name):
        assert [self.container.curl(f"http://localhost{path}") for path in ("/", "/static/name")] == [
            (200, name)] * 2

    @contextlib.contextmanager
    def posts(self, batch):
        with Traffic(str(self.container.path(self.front)), f"/orders?batch={batch}", clients=3,
                     pause=0.02) as traffic:
            traffic.wait_progress()
            yield traffic
            traffic.wait_progress(6)
        assert traffic.failed == []
        self.answered += [f"{batch} {number}" for number in traffic.answered]

    @contextlib.contextmanager
    def migrating(self, folder, *command):
        """Holds the command in its migration, while POSTs are answered. It finds a sleepy service asleep."""
        gate = self.container.path(f"{folder}/gate")
        gate.touch()
        (self.state / "migrating").unlink(missing_ok=True)
        self.rest()

        # The shell tells the id that the command has inside.
        script = 'lull "$@" & echo $!; wait $!'
        words = self.container.command("sh", "-c", script, "sh", command[0], self.site.name, *command[1:])
        shell = self.undo.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE,
                                                         stderr=subprocess.STDOUT, text=True))
        self.undo.callback(gate.unlink, missing_ok=True)
        pid = shell.stdout.readline().strip()
        wait_for((self.state / "migrating").exists, "the migration to begin")

        def finish():
            gate.unlink()
            output = shell.communicate(timeout=PATIENCE)[0]
            return shell.returncode, output

        with self.posts(f"{command[0]}-{folder.rpartition('/')[2]}"):
            self.assert_serves("41")
            yield pid, finish

    def query(self, statement):
        script = ("import sqlite3, sys; "
                  "print(sqlite3.connect(sys.argv[1], uri=True).execute(sys.argv[2]).fetchall())")
        database = f"file:/var/lib/lull/{self.site.name}/db.sqlite3?mode=ro"
        rows = self.container.run("/usr/bin/python3", "-c", script, database, statement).stdout
        return ast.literal_eval(rows)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("sleeps", [False, True], ids=["awake", "asleep"])
def test_no_post_is_lost_or_repeated_by_failed_interrupted_and_good_deploys(reserve, run_proxy, undo, sleeps):
    shop = Shop(reserve(), run_proxy, undo, sleeps)
    site, container = shop.site, shop.container

    failing = shop.release("42", [CREATE_TABLE, ADD_PRICE + MISTAKE])
    with shop.migrating(failing, "deploy", failing) as (_, finish):
        status, output = finish()
        assert status == 1 and "no such table: shop_missing" in output
    site.lull("status", "--check")

    interrupted = shop.release("43", [CREATE_TABLE, ADD_PRICE])
    with shop.migrating(interrupted, "deploy", interrupted) as (_, finish):
        site.systemctl("restart", site.service)
        assert finish()[0] == 1
    assert container.path(shop.link).readlink().name == "41"

    # With a link that is switched by hand, every later start finds the unmigrated code on disk.
    by_hand = shop.release("44", [CREATE_TABLE, ADD_PRICE])
    shop.point_at(by_hand)
    with shop.migrating(by_hand, "reload") as (pid, finish):
        container.run("sh", "-c", f"kill {pid}")
        site.systemctl("restart", site.service)
        assert finish()[0] != 0
    shop.rest()
    with shop.posts("unmigrated"):
        shop.assert_serves("41")
    assert site.lull("status", "--check", check=False).returncode == 1
    assert shop.query("SELECT name FROM django_migrations") == [("step0",)]
    assert shop.query("SELECT DISTINCT release FROM shop_order") == [("41",)]

    good = shop.release("45", [CREATE_TABLE, ADD_PRICE])
    with shop.migrating(good, "deploy", good) as (_, finish):
        status, output = finish()
        assert status == 0, output
        lines = output.splitlines()[:-1]
        assert any(line.startswith("    Applying shop.") for line in lines)
        assert [line for line in lines if not line.startswith("  ")] == [
            f"deploying {good}",
            f"running ExecDeploy= of app {site.name}",
            f"starting app {site.name}, and waiting for its answer",
            "switching ReleaseLink=",
        ]
        assert output.endswith(f", release {good}\n")
        shop.assert_serves("45")
    site.lull("status", "--check")

    shop.rest()
    with shop.posts("rollback"):
        assert "ExecDeploy" not in site.lull("rollback").stdout
        shop.assert_serves("41")

    assert sorted(name for name, in shop.query("SELECT name FROM shop_order")) == sorted(shop.answered)
    assert set(shop.query("SELECT release, price FROM shop_order")) == {("41", None), ("45", 5)}
    assert shop.query("SELECT name FROM django_migrations") == [("step0",), ("step1",)]
    assert site.show("NRestarts") == "0"
