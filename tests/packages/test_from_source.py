"""Installing from a clone of the repository, as docs/installing.md describes it."""
import shutil

from harness import SOURCE, debian
from harness.debian import run


def test_an_installation_outlives_its_checkout(system, folder):
    clone = folder / "lull"
    run("git", "clone", "--quiet", SOURCE, clone)
    tools = {"cwd": clone, "env": {"PATH": debian.PATH}}
    run("meson", "setup", "build", "-Doptimization=0", "-Dtests=disabled", **tools)
    run("meson", "install", "-C", "build", "--destdir", system.path("/"), **tools)
    edited = system.path("/etc/lull/app.conf").read_text() + "# mine\n"
    system.write("/etc/lull/app.conf", edited)
    run("meson", "install", "-C", "build", "--destdir", system.path("/"), **tools)
    shutil.rmtree(clone)
    assert system.path("/etc/lull/app.conf").read_text() == edited

    system.systemctl("daemon-reload")
    system.systemctl("enable", "--now", "app.socket")
    assert system.get("app") == (200, (SOURCE / "site/index.html").read_text())

    system.write("/srv/notes/index.html", "notes")
    system.run("lull", "new", "notes", "--static", "/srv/notes", "--now")
    assert system.get("notes") == (200, "notes")
