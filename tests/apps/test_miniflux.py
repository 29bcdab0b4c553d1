"""Miniflux and PostgreSQL from Debian 13, each with the distribution's own unit."""
import json

from harness import wait_for
from harness.host import basic

DATABASE = "postgresql@17-main.service"
ADMIN = basic("admin", "a long password")

# The package does the first part itself, where the database runs during its installation.
PREPARE = """
systemctl start postgresql
runuser -u postgres -- psql -c 'CREATE ROLE miniflux LOGIN' -c 'CREATE DATABASE feeds OWNER miniflux'
echo 'host=/run/postgresql dbname=feeds user=miniflux' >/etc/miniflux/database
printf '%s\\n' RUN_MIGRATIONS=1 CREATE_ADMIN=1 ADMIN_USERNAME=admin 'ADMIN_PASSWORD=a long password' \\
    >>/etc/miniflux/miniflux.conf
"""


def test_miniflux(install, live_a_day):
    site = install("feeds", "Miniflux with PostgreSQL", page="units.md", release="trixie",
                   packages=["miniflux", "postgresql"], prepare=PREPARE)
    host = site.container
    assert site.request("POST", "/v1/categories", ADMIN, json.dumps({"title": "Milk"})).status == 201

    def read():
        assert "Milk" in [category["title"] for category in site.get("/v1/categories", ADMIN).json()]

    def asleep():
        assert host.run("pgrep", "--uid", "miniflux,postgres", check=False).stdout == ""

    live_a_day(site, read, asleep)

    for unit in ["miniflux.service", DATABASE]:
        before = host.show(unit, "InvocationID")
        host.systemctl("kill", "--signal=KILL", unit)
        wait_for(lambda: unit in site.lull("status").stdout, "the death to be reported")
        wait_for(lambda: host.show(unit, "InvocationID") != before and site.get("/~/health").status == 200)
        wait_for(lambda: site.get("/v1/categories", ADMIN).status == 200, "its connections to be renewed")
    site.lull("pause")
    asleep()
