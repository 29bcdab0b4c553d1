"""Programs that are linked to liblull: from the build under test, and from builds outside it."""
import fcntl
import json
import os
import re
import shutil
import subprocess

import pytest

from .build import BUILD, SOURCE

PARENT_PROJECT = """\
project('parent', 'c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
dependency('lull', fallback: 'lull')
subdir('tests/library')
"""


def run(*words, env=None, **options):
    """Returns the output of a command that must succeed."""
    result = subprocess.run(list(map(str, words)), env={**os.environ, **(env or {})}, text=True,
                            capture_output=True, **options)
    assert result.returncode == 0, f"{words} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def program(name, build=BUILD):
    path = build / "tests/library" / name
    if not path.exists():
        pytest.skip(f"{path} was not built")
    return path


def parent_build():
    """Builds tests/library under ThreadSanitizer, in a project that has lull as a static subproject."""
    parent = BUILD / "library-parent"
    parent.mkdir(exist_ok=True)
    with open(parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for part in ["tests/library", "examples"]:
            shutil.copytree(SOURCE / part, parent / part, dirs_exist_ok=True)
        shutil.copytree(SOURCE / "src", parent / "subprojects/lull/src", dirs_exist_ok=True)
        for name in ["meson.build", "meson_options.txt"]:
            shutil.copy2(SOURCE / name, parent / "subprojects/lull")
        if not (parent / "build/build.ninja").exists():
            (parent / "meson.build").write_text(PARENT_PROJECT)
            run("meson", "setup", "build", "--force-fallback-for=lull", "-Ddefault_library=static",
                "-Db_sanitize=thread", "-Db_lundef=false", "-Doptimization=0", cwd=parent)
        run("ninja", "-C", parent / "build")
    return parent / "build"


class Installation:
    """The build, installed below `root`. Compilers and programs find it with `env`."""

    def __init__(self, root):
        run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
        self.root = root
        self.libdir = self.find("liblull.so").parent

        # The build may have taken its libmicrohttpd from elsewhere than the system.
        options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
        others = next(option["value"] for option in options if option["name"] == "pkg_config_path")
        self.env = {"PKG_CONFIG_PATH": ":".join([str(self.find("lull.pc").parent), *others]),
                    "LD_LIBRARY_PATH": str(self.libdir)}

        # The one change that installing under this prefix would have made.
        listing = self.find("lull.pc")
        listing.write_text(listing.read_text().replace("prefix=", f"prefix={root}", 1))

    def find(self, name):
        (path,) = self.root.rglob(name)
        return path

    def flags(self, *arguments):
        return run("pkg-config", *arguments, env=self.env).split()

    def build_notes(self, folder):
        """Builds a copy of examples/notes as its README says, and returns the program."""
        shutil.copytree(SOURCE / "examples/notes", folder / "notes")
        run("meson", "setup", "--werror", "build", cwd=folder / "notes", env=self.env)
        run("ninja", "-C", folder / "notes/build")
        return folder / "notes/build/notes"


def notes_of(service):
    """The lines that tests/library/probe.c has logged."""
    return re.findall(r"note: (.*)", service.log)


def blocks(count):
    """What the probe streams."""
    return b"".join(b"%1023d\n" % index for index in range(count))
