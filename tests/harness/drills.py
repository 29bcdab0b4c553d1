"""Runs `lull drill`: on this machine, or in a Container, directly or through nginx."""
import contextlib
import json

from .build import run_lull

# nginx repeats no POST, and without max_fails=0 it would multiply one failure.
PROXY = """
keepalive_requests 1000000;
upstream service {{
    server unix:/run/{name}/{name}.sock max_fails=0;
    keepalive 16;
    keepalive_timeout {keepalive};
}}
server {{
    listen 127.0.0.1:{port};
    location / {{
        proxy_pass http://service;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
    }}
}}
"""


def drill_json(*arguments, **options):
    """Returns the JSON result, after checking that the exit status and stderr agree with it."""
    run = run_lull(*arguments, "--json", **options)
    result = json.loads(run.stdout)
    assert run.returncode == (0 if result["verdict"] == "passed" else 1)
    assert bool(run.stderr) == bool(result["reasons"]) == (run.returncode != 0)
    assert sum(result["failed_by_kind"].values()) == result["failed"]
    return result


def kinds(result):
    return {kind: count for kind, count in result["failed_by_kind"].items() if count}


class SocketTarget:
    """A server on a Unix socket, and drills of it. The default action is for flawed_server.py."""

    def __init__(self, service):
        self.service = service
        self.address = service.address

    def signal_command(self, name):
        return f"kill -{name} $(cat {self.service.folder}/pid)"

    def arguments(self, *flags, command=None, cycles=2):
        return ["drill", "--socket", self.address, "--exec", command or self.signal_command("USR1"),
                "--cycles", str(cycles), "--hold", "100ms", *map(str, flags)]

    def drill(self, *flags, **options):
        return drill_json(*self.arguments(*flags, **options))

    def requests(self):
        """Each as [new or reused, method, target], and the body if there was one."""
        return [line.split() for line in (self.service.folder / "requests").read_text().splitlines()]


def drill(container, name, *flags, user="root"):
    """Returns the JSON result, whatever the verdict. The drill's own time limit bounds the wait."""
    run = container.run("lull", "drill", name, "--json", *flags, user=user, check=False, timeout=None)
    assert run.stdout, f"lull drill gave {run.returncode}:\n{run.stderr}"
    result = json.loads(run.stdout)
    assert run.returncode == (0 if result["verdict"] == "passed" else 1), run.stderr
    return result


@contextlib.contextmanager
def behind_nginx(container, name, port, keepalive="60s"):
    """Yields the URL of an nginx that keeps its connections to the service for that long."""
    unit = f"nginx-{name}"
    container.start_nginx(PROXY.format(name=name, port=port, keepalive=keepalive), port, unit)
    try:
        yield f"http://127.0.0.1:{port}/"
    finally:
        container.systemctl("stop", unit, check=False)
