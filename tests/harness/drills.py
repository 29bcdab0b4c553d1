"""`lull drill` in a Container, directly or through nginx."""
import contextlib
import json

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
