"""The life of the Debian packages on a fresh system: installation, upgrade, removal and purge."""
import contextlib
import re
from pathlib import Path

import pytest

from harness import SOURCE, Traffic, require, wait_for
from harness.debian import PATH, run

HERE = Path(__file__).parent
WELCOME = (200, (SOURCE / "site/index.html").read_text())


def install(system, package):
    """Gives the system the package, the service app, and a service orders that `lull new` made."""
    system.apt("install", package)
    system.systemctl("enable", "--now", "app.socket")
    system.write("/srv/orders/orders.pl", (HERE / "orders.pl").read_text(), 0o755)
    made = system.run("lull", "new", "orders", "--now", "--", "./orders.pl", cwd="/srv/orders")
    system.snippet = made.stdout
    return system


@pytest.fixture
def installed(system):
    return install(system, "./lull.deb")


def make_next_version(system):
    system.run("sh", "-ec", """
        dpkg-deb --raw-extract lull.deb next
        sed -i '/^Version:/s/$/.1/' next/DEBIAN/control
        dpkg-deb -Znone --build next next.deb
    """, cwd="/root")


def test_lintian_finds_nothing(workshop):
    changes, = workshop.glob("*.changes")
    assert run(require("lintian"), "--allow-root", "--fail-on", "error,warning", changes) == ""


def test_the_packages_have_the_version_of_the_project(packages):
    version = re.search(r"\bversion: '(.*)'", (SOURCE / "meson.build").read_text())[1]
    versions = {name: run("dpkg-deb", "--field", path, "Version").strip() for name, path in packages.items()}
    assert versions == {"lull": version, "liblull0": version, "liblull-dev": version}


def test_installation_opens_nothing_until_the_socket_is_enabled(system):
    system.apt("install", "./lull.deb")
    assert system.show("app.socket", "UnitFileState") == "disabled"
    assert system.get("app") == (0, "")

    system.systemctl("enable", "--now", "app.socket")
    assert system.get("app") == WELCOME
    assert system.get("app", user="nobody") == (0, "")

    assert system.run("bash", "-c", """
        source /usr/share/bash-completion/completions/lull
        COMP_WORDS=(lull doc) COMP_CWORD=1
        _lull lull doc lull
        echo "${COMPREPLY[@]}"
    """).stdout == "doctor\n"
    for page in ["man1/lull.1", "man5/lull.conf.5", "man8/lull_selinux.8"]:
        assert system.path(f"/usr/share/man/{page}.gz").exists()


@contextlib.contextmanager
def orders_flowing(system):
    def recorded():
        return system.run("sh", "-c", "cat /var/lib/lull/orders/orders || true").stdout.split()

    earlier = recorded()
    with Traffic(system.path("/run/front.sock")) as traffic:
        traffic.wait_progress(20)
        yield
        traffic.wait_progress(20)
    assert traffic.failed == []
    assert sorted(recorded()) == sorted([*earlier, *traffic.answered])


def upgrade_under_traffic(system, package):
    system.write("/etc/nginx/conf.d/orders.conf",
                 re.sub(r"listen .*;", "listen unix:/run/front.sock;", system.snippet, count=1))
    system.systemctl("restart", "nginx")
    system.run("sh", "-c", "echo '# mine' >> /etc/lull/app.conf")
    socket = system.path("/run/orders/orders.sock").stat()
    system.run("lull", "new", "closed", "--now", "--static", "/srv/orders")
    system.systemctl("stop", "closed.socket")

    with orders_flowing(system):
        before = system.show("orders", "MainPID")
        system.apt("install", package)

    after = system.show("orders", "MainPID")
    # The path of a program that was replaced ends in " (deleted)".
    program = system.run("readlink", f"/proc/{after}/exe").stdout.strip()
    assert after != before and program in system.run("dpkg", "--listfiles", "lull").stdout.splitlines()
    assert system.path("/run/orders/orders.sock").stat().st_ino == socket.st_ino

    assert system.show("app", "ExecMainPID") == "0", "the upgrade woke a service"
    assert system.show("closed.socket", "ActiveState") == "inactive", "the upgrade opened a stopped socket"
    assert system.path("/etc/lull/app.conf").read_text().endswith("# mine\n")
    assert system.get("app") == WELCOME


def test_an_upgrade_under_traffic_loses_no_request(installed):
    make_next_version(installed)
    upgrade_under_traffic(installed, "./next.deb")


@pytest.mark.full
def test_nor_does_one_from_an_earlier_release_by_the_changelog(boot, base, packages, earlier_packages):
    system = install(boot(base, packages | {"earlier": earlier_packages["lull"]}), "./earlier.deb")
    upgrade_under_traffic(system, "./lull.deb")
    assert system.run("dpkg", "--verify", "lull").stdout.split()[1:] == ["c", "/etc/lull/app.conf"]

    with orders_flowing(system):
        for step in re.findall(r"^    sudo (.*)", (SOURCE / "CHANGELOG.md").read_text(), re.M):
            system.run("sh", "-c", step.replace("NAME", "orders"))
    assert "Format=3" in system.path("/etc/systemd/system/orders.service").read_text()
    for verb in ["reload", "status", "doctor"]:
        system.run("lull", verb, "orders")


def test_removal_closes_the_sockets_and_installing_again_opens_them(installed):
    system = installed
    system.apt("remove", "lull")
    for unit in ["app.socket", "orders.socket", "orders.service"]:
        assert system.show(unit, "ActiveState") == "inactive"

    # What the next boot does.
    system.systemctl("start", "orders.socket")
    assert system.show("orders.socket", "ActiveState") == "inactive"

    system.apt("install", "./lull.deb")
    assert system.get("app") == WELCOME
    assert system.get("orders") == (200, "")


def test_a_purge_takes_only_what_the_package_brought(installed):
    system = installed
    system.curl("http://localhost/", "--data", "first", socket="/run/orders/orders.sock")
    config = system.path("/etc/lull/orders.conf").read_text()

    system.apt("purge", "lull")
    assert system.run("find", "/etc", "/usr/lib/systemd/system", "/usr/lib/tmpfiles.d",
                      "-name", "app.*").stdout == ""
    assert not system.path("/usr/share/lull").exists()
    assert system.path("/etc/lull/orders.conf").read_text() == config
    assert system.path("/etc/systemd/system/orders.service").exists()
    assert system.run("cat", "/var/lib/lull/orders/orders").stdout == "first\n"


def test_a_unit_of_another_program_that_is_named_app_is_left_alone(system):
    system.write("/etc/systemd/system/app.service", "[Service]\nExecStart=sleep infinity\n")
    system.systemctl("start", "app")
    pid = system.show("app", "MainPID")
    system.apt("install", "./lull.deb")
    system.apt("purge", "lull")
    assert system.show("app", "MainPID") == pid != "0"


def test_the_development_package_builds_a_program_that_needs_only_the_library(system):
    system.apt("install", "./liblull0.deb", "./liblull-dev.deb")
    # This machine's compiler, with nothing but that system's headers and libraries.
    root, triplet = system.path("/"), run("gcc", "-print-multiarch").strip()
    flags = run("pkg-config", "--cflags", "--libs", "lull", env={
        "PATH": PATH, "PKG_CONFIG_SYSROOT_DIR": root,
        "PKG_CONFIG_LIBDIR": root / f"usr/lib/{triplet}/pkgconfig",
    })
    run("gcc", f"--sysroot={root}", "-o", root / "usr/local/bin/hello", SOURCE / "examples/hello.c",
        *flags.split())
    system.apt("remove", "liblull-dev")

    system.run("systemd-run", "hello", "--listen", "/run/hello.sock")
    wait_for(lambda: system.curl("http://localhost/hello", socket="/run/hello.sock") == (200, "hello\n"))
