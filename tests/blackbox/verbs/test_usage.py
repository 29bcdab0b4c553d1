"""The command line as a whole: wrong usage, help, the manuals, completion and the demo."""
import os
import re
import subprocess

import pytest

from harness import BUILD, LULL, PATIENCE, SOURCE, require, run_lull
from harness.build import environment

VERBS = ["serve", "run", "check", "reload", "status", "new", "set", "proxy", "remove", "doctor", "drill",
         "exec", "job", "deploy", "rollback", "pause", "resume", "history", "copy-env", "build", "logs",
         "lease", "wake", "grant", "backup", "restore"]
RUN = ["run", "--listen", "a.sock"]


@pytest.mark.parametrize("arguments, advice", [
    ([], "Usage:"),
    (["stauts"], "did you mean status?"),
    (["--json", "status"], "the verb comes first"),
    (["status", "--jsno"], "did you mean --json?"),
    (["status", "--json=yes"], "takes no value"),
    (["status", "a", "b"], "give one NAME"),
    (["status", "a", "--control", "b"], "not both"),
    (["reload", "--control"], "needs a value"),
    (["reload", "/run/control"], "write --control /run/control"),
    (["reload", "a b"], "not a service name"),
    (["check", "shop.conf"], "write -c shop.conf"),
    (["check", "-x"], "unknown flag -x"),
    (["exec", "shop", "ls"], "give a command after --"),
    (["exec", "--", "ls"], "give the name of a service"),
    (["wake"], "give the name of a service"),
    (["wake", "shop", "--for", "soon"], "a span of time"),
    (["wake", "shop", "--for", "1h", "--", "true"], "not both"),
    (["wake", "shop", "--"], "give a command after --"),
    (["lease", "shop"], "did you mean `lull wake`?"),
    (["restore", "shop", "b.tar"], "lull restore b.tar shop"),
    (["restore", "a.tar", "b.tar"], "not a service name"),
    (["job"], "give the name of a service"),
    (["job", "shop", "--foreground"], "needs the name of a job"),
    (["history", "shop.conf"], "not a service name"),
    (["history", "--since", "yesterday"], "expected a span"),
    (["logs", "shop*"], "not a service name"),
    (["logs", "shop", "-n", "-1"], "a number of entries"),
    (["run", "--static", "."], "give --listen"),
    ([*RUN, "gunicorn"], "a command goes after --"),
    ([*RUN, "--"], "a command must follow"),
    ([*RUN, "--static", ".", "--", "true"], "only one of"),
    ([*RUN, "--static", ".", "-c", "a.conf"], "not both"),
    ([*RUN, "--static", ".", "--chdir", "."], "only with -- COMMAND"),
    ([*RUN, "--app-listen", "tcp", "--", "true"], "fds, stdin, path or port"),
    ([*RUN, "--static", ".", "--idle", "soon"], "a span such as"),
    ([*RUN, "-c", "a.conf", "--idle", "1"], "set IdleTimeoutSec="),
    ([*RUN, "--static", ".", "--log-level", "loud"], "debug, info"),
])
def test_wrong_usage_exits_with_2_and_says_what_to_write(folder, arguments, advice):
    result = run_lull(*arguments, cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert advice in result.stderr
    assert not list(folder.iterdir())


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([LULL, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1 and "cannot write" in result.stderr


def flags_of(verb):
    result = run_lull(verb, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    return set(re.findall(r"--[a-z][a-z-]*", result.stdout))


@pytest.mark.parametrize("verb", VERBS)
def test_the_manual_has_every_flag(verb):
    manual = (SOURCE / "man/lull.1.scd").read_text()
    assert f"\n# {verb.upper()}\n" in manual
    assert flags_of(verb) or verb in ("copy-env", "grant")
    assert not [flag for flag in flags_of(verb) if f"*{flag}*" not in manual]


def test_the_config_manual_has_every_key_in_its_section_and_no_other(folder):
    (folder / "a.conf").write_text("""
        [App a]\nExecStart=true\nWorkingDirectory=.\nEnvironment=A=1\nEnvironmentFile=-none
        [Job j]\nOnCalendar=daily\nExecStart=true\nApp=a
        [App b]\nConnect=b.sock\nExecBackup=true\nExecRestore=true
        [App c]\nImage=.\nPort=80
        [Route /]\nRoot=.\nApp=a\nFallback=/a\nCacheControl=no-cache\nWaitingPageSec=1""")
    printed = run_lull("check", "-c", folder / "a.conf", "--print").stdout
    manual = (SOURCE / "man/lull.conf.5.scd").read_text()
    for kind in ["Server", "App", "Job", "Route"]:
        keys = re.findall(r"^(\w+)=", "".join(re.findall(rf"\[{kind}[^[]*", printed)), re.MULTILINE)
        section = re.search(rf"\n# \[{kind}.*?\n# ", manual, re.DOTALL)[0]
        headings = "".join(re.findall(r"^\*\w+=\*.*", section, re.MULTILINE))
        assert keys and set(re.findall(r"\*(\w+)=\*", headings)) == set(keys)


def complete(line, folder):
    """What bash offers at the end of the line."""
    script = ('source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2));'
              '_lull "$2" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; printf "%s\\n" "${COMPREPLY[@]}"')
    command = [require("bash"), "-c", script, "bash", SOURCE / "completion/lull.bash", LULL, *line.split(" ")]
    env = environment({"XDG_CONFIG_HOME": folder})
    output = subprocess.check_output(command, cwd=folder, env=env, text=True)
    return set(output.splitlines()) - {""}


@pytest.mark.parametrize("line, offers", [
    ("", {*VERBS, "help"}),
    ("re", {"reload", "remove", "restore", "resume"}),
    ("help d", {"deploy", "doctor", "drill"}),
    ("deploy --user shop m", {"my site"}),
    ("status --user ", {"shop", "blog"}),
    ("reload --user s", {"shop"}),
    ("job --user shop ", {"backup"}),
    ("exec --user shop --app ", {"web"}),
    ("backup --user shop b", {"blog"}),
    ("restore lull/s", {"lull/shop.conf"}),
    ("check -c lull/s", {"lull/shop.conf"}),
    ("run --static ", {"lull", "my site"}),
    ("run --app-listen p", {"path", "port"}),
    ("new a --network = o", {"outbound"}),
    ("new a --idle ", set()),
    ("new a -- true --no", set()),
    ("new --user ", set()),
])
def test_completion_offers_what_fits(folder, line, offers):
    (folder / "my site").mkdir()
    (folder / "lull").mkdir()
    (folder / "lull/shop.conf").write_text(
        "[App web]\nExecStart=true\n[Job backup]\nOnCalendar=daily\nExecStart=true")
    (folder / "lull/blog.conf").touch()
    assert complete(line, folder) == offers


@pytest.mark.parametrize("verb", VERBS)
def test_completion_offers_every_flag(folder, verb):
    assert complete(f"{verb} --", folder) == flags_of(verb) | {"--help"}


def test_the_demo_shows_a_wake_a_sleep_and_another_wake():
    require("curl")
    result = subprocess.run([SOURCE / "scripts/demo", "--once"], env={**os.environ, "LULL_BUILD": str(BUILD)},
                            capture_output=True, text=True, timeout=2 * PATIENCE)
    assert result.returncode == 0, result.stderr
    states = re.findall(r"server: asleep|lull is awake", result.stdout)
    assert states == 2 * ["server: asleep", "lull is awake"]
    assert "$ curl http://127.0.0.1:" in result.stdout
