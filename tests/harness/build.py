"""The build under test, which $LULL_BUILD selects, and the other programs that tests need."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from .wait import PATIENCE

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / os.environ.get("LULL_BUILD", "build")
LULL = BUILD / "src/cli/lull"

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|SUMMARY: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error:")


def _is_sanitized():
    listing = BUILD / "meson-info/intro-buildoptions.json"
    options = json.loads(listing.read_text()) if listing.exists() else []
    return any(option["name"] == "b_sanitize" and "address" in option["value"] for option in options)


SANITIZED = _is_sanitized()


def environment(extra=None):
    """An environment as bare as a service's, in which a sanitizer's finding ends the program."""
    return {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "PYTHONPYCACHEPREFIX": "",  # else each new release would first compile Python's own library
        "ASAN_OPTIONS": "abort_on_error=1",
        "UBSAN_OPTIONS": "halt_on_error=1:abort_on_error=1:print_stacktrace=1",
        **{name: str(value) for name, value in (extra or {}).items()},
    }


def run_lull(*arguments, env=None, timeout=PATIENCE, **options):
    """Runs one lull command to its end and returns the CompletedProcess, with text output."""
    result = subprocess.run([LULL, *map(str, arguments)], env=environment(env), timeout=timeout,
                            capture_output=True, text=True, errors="replace", **options)
    assert result.returncode >= 0, f"lull died of signal {-result.returncode}:\n{result.stderr}"
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def require(program):
    """Returns the program's path, or skips the test. A skip is a failure in CI."""
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    if not path:
        pytest.skip(f"{program} is not installed")
    return path
