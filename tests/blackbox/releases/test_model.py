"""The release model of scripts/release-model, and that it can tell a faulty lull."""
import re
import shlex
import shutil
import subprocess

import pytest

from harness import LULL, SOURCE

pytestmark = pytest.mark.plain  # it starts lull thousands of times

SCRIPT = SOURCE / "scripts/release-model"


def run_model(*flags):
    result = subprocess.run([SCRIPT, *map(str, flags)], text=True, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)
    print(result.stdout)
    for kept in re.findall(r"lull's log are in (\S+)\.", result.stdout):
        shutil.rmtree(kept)
    return result


def test_the_model_finds_nothing():
    result = run_model("--seed", 1, "--steps", 600)
    assert result.returncode == 0
    for command in ("reload", "deploy", "rollback"):
        assert f"{command} passed" in result.stdout and f"{command} failed" in result.stdout


# Cases of a shell's `case $1`, in a script that stands in for lull.
FAULTS = {
    "reload should not have succeeded": "reload) exit 0",
    "status is untrue": 'status) "$lull" "$@"; exit 0',
    "a wrong job": 'job) exec env -u STATE_DIRECTORY "$lull" "$@"',
    "a migration has run without a reload or deploy": 'status) "$lull" reload "$4" "$5" >&2',
}


@pytest.mark.parametrize("finding", FAULTS)
def test_a_fault_is_found_and_comes_with_the_command_that_repeats_it(folder, finding):
    faulty = folder / "faulty"
    faulty.write_text(f"#!/bin/sh\nlull={shlex.quote(str(LULL))}\ncase $1 in {FAULTS[finding]} ;; esac\n"
                      'exec "$lull" "$@"\n')
    faulty.chmod(0o755)
    result = run_model("--binary", faulty, "--seed", 1, "--episode", 6, "--jobs", 1)
    assert result.returncode == 1
    assert f"\nFinding: {finding}:\n" in result.stdout
    assert f"{SCRIPT} --binary {faulty} --seed 1 --episode 6\n" in result.stdout
