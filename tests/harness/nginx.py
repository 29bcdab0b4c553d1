"""A private nginx that forwards to one upstream over kept-alive connections."""
import subprocess

from .build import require
from .client import Connection, Endpoint
from .wait import PATIENCE, wait_for

CONFIG = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
error_log {folder}/error.log warn;
events {{ worker_connections 1000; }}
http {{
    access_log off;
    client_max_body_size 0;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    scgi_temp_path {folder}/scgi;
    uwsgi_temp_path {folder}/uwsgi;
    keepalive_requests 1000000;
    map $http_upgrade $connection_upgrade {{ default upgrade; "" ""; }}
    upstream app {{
        server {upstream} max_fails=0;
        keepalive 16;
        {pool}
    }}
    server {{
        listen unix:{address};
        {server}
        location / {{
            proxy_pass http://app;
            proxy_http_version 1.1;
            proxy_set_header Host $host;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $connection_upgrade;
            {location}
        }}
    }}
}}
"""


class Nginx(Endpoint):
    """`server`, `location` and `pool` are further directives for those blocks and the upstream one."""

    def __init__(self, folder, upstream, *, server="", location="", pool=""):
        program = require("nginx")
        self.folder = folder
        self.address = str(folder / "nginx.sock")
        upstream = "%s:%d" % upstream if isinstance(upstream, tuple) else f"unix:{upstream}"
        config = folder / "nginx.conf"
        config.write_text(CONFIG.format(folder=folder, address=self.address, upstream=upstream,
                                        server=server, location=location, pool=pool))

        with open(folder / "error.log", "ab") as log:
            self._process = subprocess.Popen([program, "-p", folder, "-c", config], stderr=log)
        wait_for(lambda: (folder / "nginx.pid").exists() or self._process.poll() is not None, "nginx")
        assert self._process.poll() is None, self.log

    @property
    def log(self):
        return (self.folder / "error.log").read_text(errors="replace")

    def connect(self):
        return Connection(self.address)

    def close(self):
        self._process.terminate()
        self._process.wait(PATIENCE)
