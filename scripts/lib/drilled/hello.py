"""The WSGI application of scripts/compare-restarts: 5 ms of waiting, as for a database, and a greeting."""
import time
from typing import Any, Callable


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
    environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
    time.sleep(0.005)
    start_response("200 OK", [("Content-Length", "6")])
    return [b"hello\n"]
