"""No shell runs a command, so its operators are refused before they can become arguments."""
import sys
from pathlib import Path

import pytest

from harness import run_lull

PUPPET = Path(__file__).parents[1] / "apps/puppet.py"
APP = "[Route /]\nApp=a\n[App a]\nExecStart=true\n"
JOB = "[Job j]\nOnCalendar=daily\n"


def run_on(folder, config, verb, *arguments):
    (folder / "a.conf").write_text(config)
    return run_lull(verb, "-c", "a.conf", *arguments, cwd=folder)


@pytest.mark.parametrize("key", ["ExecStart", "ExecStartPre", "ExecWorker", "ExecBuild", "ExecDeploy"])
def test_check_names_the_line_and_the_cure(folder, key):
    later = "" if key == "ExecStart" else f"{key}=true\n"
    result = run_on(folder, APP + f"{key}=true && false\n" + later, "check")
    assert result.returncode == 1
    assert result.stderr.startswith(f"a.conf:5: {key}= has the shell operator &&")
    assert f"{key}=sh -c" in result.stderr


def test_a_line_that_is_overridden_does_not_count(folder):
    assert run_on(folder, APP + "ExecDeploy=true && false\nExecDeploy=\n", "check").returncode == 0


@pytest.mark.parametrize("command", ["touch ran > dump.sql", "touch ran | gzip", "cd . && touch ran"])
def test_a_job_with_an_operator_fails_and_nothing_of_it_runs(folder, command):
    for arguments in ["check"], ["job", "j"]:
        result = run_on(folder, JOB + f"ExecStart={command}\n", *arguments)
        assert result.returncode == 1 and "sh -c" in result.stderr
    assert not (folder / "ran").exists()


def test_a_quoted_operator_is_an_argument_also_in_the_printed_config(folder):
    printed = run_on(folder, JOB + 'ExecStart=echo "&&" \\; \'>\'x a|b\n', "check", "--print").stdout
    assert run_on(folder, printed, "check").returncode == 0
    assert run_on(folder, printed, "job", "j").stdout == "&& ; >x a|b\n"


def test_a_stored_config_with_operators_still_serves(serve, folder):
    (folder / "release").write_text("one")
    service = serve(f"[Route /]\nApp=a\n[App a]\nExecStart={sys.executable} -S {PUPPET} http fds > log\n"
                    f"WorkingDirectory={folder}\nExecStartPre=true && false\n" + JOB + "ExecStart=a | b\n")
    assert service.get("/").status == 200


def test_exec_refuses_an_operator_and_runs_a_shell_that_is_named(folder):
    result = run_on(folder, APP, "exec", "--", "touch", "ran", "&&", "true")
    assert result.returncode == 2 and "sh -c" in result.stderr
    assert not (folder / "ran").exists()
    assert run_on(folder, APP, "exec", "--", "sh", "-c", "true && echo both").stdout == "both\n"


@pytest.mark.parametrize("arguments", [["new", "shop", "--dry-run"], ["set", "shop", "--dry-run"]])
def test_an_apps_command_with_an_operator_is_refused(folder, arguments):
    result = run_lull(*arguments, "--", "true", ">", "log", cwd=folder)
    assert result.returncode == 2 and "write -- sh -c" in result.stderr
    assert not list(folder.iterdir())
