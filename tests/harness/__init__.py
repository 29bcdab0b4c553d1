"""What the tests share: a stand-in for systemd, an HTTP client, nginx, an application, and traffic."""
from .build import BUILD, LULL, SANITIZED, SOURCE, require, run_lull
from .client import Connection, Response, encode_request, request
from .nginx import Nginx
from .runner import Runner
from .service import Service
from .traffic import Traffic
from .upstream import Upstream
from .wait import PATIENCE, wait_for

__all__ = [
    "BUILD", "LULL", "PATIENCE", "SANITIZED", "SOURCE",
    "Connection", "Nginx", "Response", "Runner", "Service", "Traffic", "Upstream",
    "encode_request", "request", "require", "run_lull", "wait_for",
]
