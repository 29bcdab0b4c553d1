"""The random mix of scripts/soak, and that its oracle can tell a faulty server."""
import re
import shlex
import shutil
import subprocess

import pytest

from harness import LULL, SANITIZED, SOURCE, require


def run_mix(*flags):
    result = subprocess.run([SOURCE / "scripts/soak", "--mix", *map(str, flags)], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(result.stdout)
    for kept in re.findall(r"the ledger stay in (\S+)", result.stdout):
        shutil.rmtree(kept)
    return result


@pytest.fixture
def faulty(folder):
    """faulty(commands) is a lull that runs these shell commands in the mix's folder before it serves."""

    def faulty(commands):
        path = folder / "faulty"
        path.write_text(f'#!/bin/sh\nif [ "$1" = serve ]; then {commands}\nfi\n'
                        f'exec {shlex.quote(str(LULL))} "$@"\n')
        path.chmod(0o755)
        return path

    return faulty


CALM = "arguments,cookies,at-limit,over-limit,huge,head,upgrade,never-returns,fastcgi,cgi,hang,hogs"
FAULTS = {
    "a wrong body": "for file in files/*; do tr a b <$file >other; mv other $file; done",
    "a wrong X-Order": "sed -i 's/X-Order: {self.order.name}/X-Order: another/' mix/gateways.py",
    "a POST ran twice": "sed -i 's/self.note(call.method, call)/&; &/' mix/app.py",
    "status 502, not 200": "sed -i 's/^def plain.*/&\\n    return mute(call)/' mix/app.py",
    "health gave 404": "printf '[Server]\\nHealthPath=off\\n' >>mix.conf",
    "lull died of SIGABRT": "mkdir once && ulimit -c 0 && kill -ABRT $$",
}


@pytest.mark.plain
@pytest.mark.parametrize("finding", FAULTS)
def test_a_fault_is_found_and_comes_with_the_command_that_repeats_it(faulty, finding):
    flags = ["--binary", faulty(FAULTS[finding]), "--seed", 5, "--requests", 200, "--without", CALM]
    result = run_mix(*flags)
    assert result.returncode == 1
    assert re.search(rf"^FOUND \d+ × {finding}$", result.stdout, re.MULTILINE)
    assert result.stdout.endswith(f"To repeat it: scripts/soak --mix {' '.join(map(str, flags))}\n")


@pytest.mark.full
def test_a_server_without_a_reserve_of_connections_is_found(faulty):
    """It takes the whole patience of a client."""
    no_reserve = "mkdir -p mix.conf.d; printf '[Server]\\nMaxConnections=7\\n' >mix.conf.d/few.conf"
    others = "reload,broken-reload,restart,idle-exit,near-idle,alone,kill,hang"
    result = run_mix("--binary", faulty(no_reserve), "--seed", 1, "--requests", 1, "--findings", 100,
                     "--without", others)
    assert result.returncode == 1
    assert re.search(r"^FOUND 1 × a failed hogs\n.*timed out", result.stdout, re.MULTILINE)


def test_the_mix_finds_nothing():
    result = run_mix("--seed", 1, "--requests", 5000)
    assert result.returncode == 0
    assert not re.findall(r"\S+ 0\b(?!,\d)", result.stdout), "a trait never came up"


if not SANITIZED:  # valgrind and AddressSanitizer exclude each other

    @pytest.mark.plain
    def test_the_mix_finds_nothing_under_valgrind():
        require("valgrind")
        assert run_mix("--seed", 2, "--requests", 600, "--valgrind").returncode == 0
