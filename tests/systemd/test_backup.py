"""The commands under "Backup and restore" in docs/services.md, on an app that is writing to SQLite."""
import re

from harness import SOURCE, Traffic

APP = """
import os, sqlite3

def app(environ, start_response):
    database = sqlite3.connect(os.path.expanduser("~/shop.db"), timeout=30, isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS orders (id)")
    if environ["REQUEST_METHOD"] == "POST":
        database.execute("INSERT INTO orders VALUES (?)", [environ["wsgi.input"].read().decode()])
    start_response("200 OK", [])
    return [" ".join(row[0] for row in database.execute("SELECT id FROM orders")).encode()]
"""


def documented_scripts():
    section = (SOURCE / "docs/services.md").read_text().split("## Backup and restore")[1].split("\n## ")[0]
    return [re.sub(r"(?m)^    (sudo )?", "", block) for block in re.findall(r"(?:^    .*\n)+", section, re.M)]


def test_a_backup_under_traffic_restores_onto_a_new_account(reserve, container):
    backup, restore = documented_scripts()
    site = reserve("shop")
    site.write("shop.py", APP)
    command = ["--now", "--", "gunicorn", "shop:app"]
    site.lull("new", *command, cwd=site.folder)
    container.run("mkdir", "-p", "/var/backups")

    with Traffic(site.address, clients=2) as traffic:
        traffic.wait_progress()
        saved = set(traffic.answered)
        container.run("sh", "-ec", backup)
        traffic.wait_progress()
    assert traffic.failed == []
    assert container.run("find", "/var/backups", "-name", "shop.tar.gz", "-readable", user="www-data",
                         check=False).stdout == ""

    site.lull("remove")
    container.run("sh", "-ec", "rm -r /var/lib/lull/shop; userdel lull-shop; useradd --system newcomer")
    site.lull("new", *command, cwd=site.folder)
    site.post("/", "newer")
    archive = "/var/backups/lull/shop.tar.gz"
    container.run("sh", "-ec", f"mv {archive} {archive}.whole; head -c 200 {archive}.whole >{archive}")
    assert container.run("sh", "-c", restore, check=False).returncode != 0
    assert site.get().text == "newer"

    container.run("mv", f"{archive}.whole", archive)
    old = container.run("sh", "-c", restore).stdout.split()[-1]
    assert "shop.db" in container.run("ls", old).stdout
    assert saved <= set(site.get().text.split()) < set(traffic.answered)
    assert "after" in site.post("/", "after").text and site.doctor() == []
    site.lull("remove")
