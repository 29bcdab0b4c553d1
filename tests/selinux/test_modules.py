"""The module that `lull new` writes: its names, and which folders it relabels."""
import re

import pytest

from harness import run_lull


@pytest.fixture
def new(folder):
    """Runs `lull new` for an image with SELinux, and returns (its diagnostics, the .fc text by module)."""
    (folder / "etc/selinux").mkdir(parents=True)
    (folder / "etc/selinux/config").write_text("SELINUX=enforcing\n")

    def new(name, *arguments):
        # It looks through a site, which for a folder of this machine may mean up to a million files.
        result = run_lull("new", name, "--root", folder, "--proxy-group", "root", *arguments, timeout=170)
        assert result.returncode == 0, result.stderr
        return result.stderr, {path.stem: path.read_text() for path in folder.glob("etc/lull/selinux/*.fc")}

    return new


def test_no_two_services_share_a_name_in_the_policy(new):
    names = ["a", "a-state", "a_state", "a--state", "a_-state", "a-_state", "a_0state", "exec", "exec_1"]
    for name in names:
        _, modules = new(name, "--static", "/usr/lib/sysusers.d")
    suffixes = ["t", "exec_t", "state_t"]
    types = {"lull_exec_t"} | {f"{module}_{suffix}" for module in modules for suffix in suffixes}
    assert len(types) == 1 + len(names) * len(suffixes)
    assert all(re.fullmatch(r"\w+", module) for module in modules)


@pytest.mark.parametrize("shared", [pytest.param("/", marks=pytest.mark.full), "/srv", "/var/lib", "/etc",
                                    "/home", "/var/tmp", "/srv/../etc"])
def test_a_folder_that_others_use_keeps_its_label(new, shared):
    diagnostics, modules = new("shop", "--static", shared)
    assert "content_t" not in modules["lull_shop"]
    assert "keeps its SELinux label" in diagnostics and "lull_shop_content_t" in diagnostics


def test_a_folder_under_usr_needs_no_label(new):
    diagnostics, modules = new("shop", "--static", "/usr/lib/sysusers.d")
    assert "content_t" not in modules["lull_shop"] and "keeps its SELinux label" not in diagnostics


def test_an_image_without_selinux_gets_no_module(new, folder):
    (folder / "etc/selinux/config").write_text("# SELINUX=enforcing\nSELINUX=disabled\n")
    assert new("shop", "--static", "/usr/lib/sysusers.d")[1] == {}
    assert not list(folder.rglob("selinux.conf"))
