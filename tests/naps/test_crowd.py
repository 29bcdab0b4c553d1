"""Twenty apps of 100 MiB on a host with 1 GiB and no swap. LULL_BUILD selects the lull that is tried."""
import re
import statistics
from pathlib import Path

import pytest

from harness import BUILD
from harness.debian import run
from harness.guest import Guest, require_guests

APPS = [f"app{number}" for number in range(20)]
ROUNDS, AT_ONCE = 3, 5
VISIT = """
visit() {
    curl -s -m 120 -o /dev/null -w "$1 %{http_code} %{time_total}\\n" \\
        --unix-socket /run/$1/$1.sock localhost || :
}
"""


@pytest.fixture
def guest(tmp_path):
    require_guests()
    guest = Guest(tmp_path)
    try:
        guest.enforces = False
        run("meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", guest.root)
        guest.write("/srv/heavy.py", (Path(__file__).parent / "files/heavy.py").read_text())
        guest.write("/etc/nginx/nginx.conf", "user www-data;\npid /run/nginx.pid;\nevents {}\n")
        guest.boot()
        yield guest
    finally:
        guest.close()


def visit(guest, groups):
    """Those of a group at once. Returns the status and the seconds of each request."""
    lines = []
    for group in groups:
        lines += guest.run(VISIT + "".join(f"visit {name} &\n" for name in group) + "wait").splitlines()
    return [(int(status), float(seconds)) for _, status, seconds in map(str.split, lines)]


@pytest.mark.timeout(3600)
def test_no_request_fails_and_the_kernel_kills_nothing(guest):
    for name in APPS:
        guest.run(f"lull new {name} --idle 1h --chdir /srv -- python3 -S heavy.py")
    guest.run(f"systemctl daemon-reload; systemctl start {' '.join(f'{name}.socket' for name in APPS)}")
    print("\n" + guest.run("grep -E 'MemTotal|MemAvailable|SwapTotal' /proc/meminfo"))

    failures = 0
    for size in 1, AT_ONCE:
        answers = visit(guest, [APPS[start:start + size] for start in range(0, len(APPS), size)] * ROUNDS)
        failed = sum(status != 200 for status, _ in answers)
        times = [seconds for _, seconds in answers]
        kills = int(re.search(r"oom_kill (\d+)", guest.run("cat /proc/vmstat"))[1])
        awake = guest.run("cat /proc/[0-9]*/comm 2>/dev/null || :").split().count("python3")
        print(f"{size} at a time: {failed} of {len(answers)} requests failed; {kills} killed so far; "
              f"{awake} apps awake; median {statistics.median(times):.1f} s, longest {max(times):.1f} s")
        failures += failed
    assert (failures, kills) == (0, 0)

    # Of the last five none has gone, and no wake has had to give up waiting.
    assert awake >= AT_ONCE
    assert "starts although" not in guest.run("journalctl --output=cat --identifier=lull")
    assert "asleep (low memory)" in guest.run("lull status")
    assert re.search(r"rested early [56] times, because memory was short", guest.run("lull history app0"))
