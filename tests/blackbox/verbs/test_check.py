"""lull check: files on disk, drop-ins, and what it compares with the machine."""
import os
import sys

import pytest

from harness import run_lull


@pytest.fixture
def check(folder):
    (folder / "site").mkdir()

    def check(text, *flags):
        (folder / "a.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run_lull("check", "-c", "a.conf", *flags, cwd=folder)

    return check


def write_drop_ins(folder, files):
    (folder / "a.conf.d").mkdir()
    for name, text in files.items():
        (folder / "a.conf.d" / name).write_text(text)


def test_a_good_file_is_summed_up_and_nothing_is_started(check, folder):
    result = check(f"[App a]\nExecStart=touch {folder}/started\n[Route /]\nApp=a\n[Route /s]\nRoot=site")
    assert (result.returncode, result.stdout, result.stderr) == (0, "a.conf: ok, 2 routes and 1 app\n", "")
    assert not (folder / "started").exists()


def test_each_mistake_is_a_line_that_an_editor_can_jump_to(check):
    result = check("[Server]\nIdleTimout=5\n\n[Route /]\nDeny=perhaps\n", "--print")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        "a.conf:2: unknown key IdleTimout in [Server]; did you mean IdleTimeoutSec?",
        "a.conf:5: Deny=perhaps: expected yes or no",
    ]


def test_a_file_from_windows_prints_the_same(check):
    plain = check("[Route /]\nRoot=site\n", "--print")
    saved = check(b"\xef\xbb\xbf[ROUTE /]\r\n\troot = site", "--print")
    assert "Root=" in plain.stdout and saved.stdout == plain.stdout


def test_utf16_is_named_as_the_cause(check):
    assert "a.conf:1: the file is in UTF-16" in check("[Server]\n".encode("utf-16")).stderr


def test_an_empty_file_passes_with_a_warning(check):
    result = check("")
    assert result.returncode == 0 and "no [Route]" in result.stderr


def test_drop_ins_follow_in_name_order_and_other_files_are_ignored(check, folder):
    write_drop_ins(folder, {
        "9-last.conf": "[Server]\nMaxConnections=9\nAllowUsers=3\n[Route /]\nIndex=b.html",
        "10-first.conf": "[Server]\nMaxConnections=10\nAllowUsers=\nAllowUsers=2\n[Route /x]\nRoot=../site",
        "old.conf~": "wrong", ".swap.conf": "wrong", "README": "wrong",
    })
    lines = check("[Server]\nAllowUsers=1\n[Route /]\nRoot=site\nIndex=a.html", "--print").stdout.splitlines()
    assert {"MaxConnections=9", "AllowUsers=2 3", "Index=a.html b.html"} <= set(lines)
    assert f"Root={folder}/a.conf.d/../site" in lines


def test_a_drop_in_starts_outside_any_section_and_names_itself_in_mistakes(check, folder):
    write_drop_ins(folder, {"x.conf": "\nAccessLog=yes"})
    assert check("[Server]").stderr.startswith("a.conf.d/x.conf:2: AccessLog= stands before any section")


def test_relative_paths_start_at_the_file_not_at_the_caller(check, folder):
    check("[Route /]\nRoot=site")
    assert f"Root={folder}/site\n" in run_lull("check", "-c", folder / "a.conf", "--print", cwd="/").stdout


@pytest.mark.parametrize("text, complaint", [
    ("[Route /]\nRoot=missing", "missing: No such file or directory"),
    ("[Route /]\nRoot=a.conf", "a.conf: Not a directory"),
    ("[App a]\nExecStart=no-such-program", "cannot find the program no-such-program"),
    ("[App a]\nExecStart=./a.conf", "Permission denied"),
    ("[App a]\nWorkingDirectory=missing\nExecStart=true", "missing: No such file or directory"),
    ("[App a]\nEnvironmentFile=missing\nExecStart=true", "missing: cannot read it"),
    ("[App a]\nExecStart=true\nEnvironment=PATH=/nowhere", "cannot find the program true"),
])
def test_what_is_missing_on_the_machine_is_reported_at_its_line(check, text, complaint):
    result = check(text)
    assert result.returncode == 1
    assert result.stderr.startswith("a.conf:2: ") and complaint in result.stderr


def test_the_worker_count_may_come_from_an_environment_file(check, folder):
    (folder / "env").write_text("PHP_FCGI_CHILDREN=5\n")
    result = check(f"[App a]\nProtocol=fastcgi\nExecStart={sys.executable}\nEnvironmentFile=env", "--print")
    assert "Concurrency=5\n" in result.stdout


def test_the_size_limit_is_one_mebibyte_with_the_drop_ins(check, folder):
    assert check("#" * 2**20).returncode == 0
    write_drop_ins(folder, {"x.conf": "#"})
    result = check("#" * 2**20)
    assert result.returncode == 1 and "x.conf: the configuration is too large" in result.stderr


def make_huge(path):
    path.touch()
    os.truncate(path, 2**36)


@pytest.mark.parametrize("make, complaint", [
    (make_huge, "the limit is 1M"),
    (os.mkfifo, "not a regular file"),
    (os.mkdir, "it is a folder"),
    (lambda path: None, "No such file"),
])
def test_what_is_no_config_file_is_refused_unread(folder, make, complaint):
    make(folder / "a.conf")
    result = run_lull("check", "-c", folder / "a.conf")
    assert result.returncode == 1 and complaint in result.stderr


@pytest.mark.parametrize("name", ["shop", "shop.service", "shop.socket"])
def test_a_name_stands_for_its_file(folder, name):
    (folder / "lull").mkdir()
    (folder / "lull/shop.conf").write_text("[Route /]\nDeny=yes")
    result = run_lull("check", "--user", name, env={"XDG_CONFIG_HOME": folder})
    assert result.stdout == f"{folder}/lull/shop.conf: ok, 1 route and 0 apps\n"
