"""bench/run reports figures only if every response was right."""
import itertools
import re
import subprocess

import pytest

from harness import LULL, SOURCE, require

BODY = b"0123456789abcdef" * 64


def hundredth(status, body):
    return lambda number: (status, body) if number == 100 else (200, BODY)


@pytest.mark.parametrize("answer, complaint", [
    (hundredth(500, BODY), r'counted [1-9]\d* "succeeded" instead of'),
    (hundredth(200, BODY[1:]), r'counted \d+ "data" instead of'),
    (lambda number: (200, BODY.upper()), "gave a wrong body"),
], ids=["one status", "one length", "content"])
def test_a_wrong_response_fails_the_run(upstream, folder, answer, complaint):
    require("h2load")
    numbers = itertools.count(1)
    app = upstream(lambda request: request.respond(*answer(next(numbers))))
    (folder / "faulty.conf").write_text(app.config)
    faulty = folder / "faulty-lull"
    faulty.write_text(f"#!/bin/sh\nexec {LULL} serve -c {folder}/faulty.conf\n")
    faulty.chmod(0o755)

    result = subprocess.run([SOURCE / "bench/run", "transport", "--quick", "--no-build", "--lull", faulty,
                             "--results", folder / "results"], capture_output=True, text=True)

    assert result.returncode == 1
    assert re.search(f"bench/run: transport: Unix socket: .*{complaint}", result.stderr), result.stderr
    assert result.stdout == ""
    assert not (folder / "results").exists()
