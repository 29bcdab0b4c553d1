"""A Quadlet and a compose stack, each with a published port, under Debian 13's Podman."""
import json

import pytest

from harness import wait_for
from harness.host import PATIENCE

PACKAGES = ["podman", "podman-compose", "crun", "catatonit", "netavark", "aardvark-dns", "nftables",
            "busybox-static"]


@pytest.mark.parametrize("name, heading", [("wiki", "A container with a published port"),
                                           ("board", "A compose stack")])
def test_stack(install, live_a_day, name, heading):
    site = install(name, heading, page="units.md", release="trixie", packages=PACKAGES,
                   prepare="$SITES/stack/make-image.sh; cp -r $SITES/stack /srv/board")
    assert site.post("/cgi-bin/notes", "buy milk").status == 200

    def containers():
        return site.container.run("podman", "ps", "--quiet").stdout.split()

    def memory():
        return json.loads(site.lull("status", "--json").stdout)["memory_bytes"]

    def read():
        assert site.get("/cgi-bin/notes").text == "buy milk"

    def asleep():
        assert containers() == []

    live_a_day(site, read, asleep)
    assert any("every local user can connect to port" in finding["message"] for finding in site.doctor())

    killed = containers()[0]
    site.container.run("podman", "kill", killed)
    wait_for(lambda: site.get("/~/health").status == 503, "the death to be reported")
    wait_for(lambda: site.get("/~/health").status == 200, "the unit to come back", PATIENCE)
    assert killed not in containers()
    read()

    awake = memory()
    site.lull("pause", timeout=PATIENCE)
    assert containers() == [] and memory() < awake


def test_a_container_as_a_with_unit_is_awaited_too(install):
    site = install("wiki", "A container with a published port", page="units.md", release="trixie",
                   packages=PACKAGES, prepare="$SITES/stack/make-image.sh")
    site.lull("set", "--unset", "unit", "--with", "wiki-container", "--idle", "1s", timeout=PATIENCE)
    site.wait_asleep()
    assert site.container.run("podman", "ps", "--quiet").stdout == ""
    assert site.post("/cgi-bin/notes", "buy milk").text == "buy milk"
