"""lull and its peers, each with one worker, no access log, and the settings that make it fastest."""
import os
import textwrap
from pathlib import Path

from .client import Address, spelled
from .lab import Command, Lab, Server, locate

MAX_CONNECTIONS = 12_000
KEPT_SECONDS = 600


def lull_config(lab: Lab, sections: str) -> Path:
    return lab.config(f"[Server]\nIdleTimeoutSec=1h\nMaxConnections={MAX_CONNECTIONS}\nMaxBodySize=2G\n"
                      f"KeepAliveTimeoutSec={KEPT_SECONDS}\n{textwrap.dedent(sections)}\n")


def lull_command(lab: Lab, sections: str) -> Command:
    return [lab.settings.lull, "serve", "-c", lull_config(lab, sections)]


def lull(lab: Lab, sections: str, name: str = "lull", tcp: bool = False) -> Server:
    return lab.activate(name, lull_command(lab, sections), tcp)


def files_route(root: Path) -> str:
    return f"[Route /]\nRoot={root}\n"


def proxy_route(behind: Address, app_keys: str = "") -> str:
    return f"[App behind]\nConnect={spelled(behind)}\n{app_keys}\n[Route /]\nApp=behind\n"


def upstream(lab: Lab) -> Server:
    return lab.activate("upstream", [lab.settings.program("upstream")], core=lab.upstream_core)


def nginx(lab: Lab, locations: str, http: str = "", name: str = "nginx") -> Server:
    address, folder = lab.new_address(), lab.new_folder()
    temporary = " ".join(f"{kind}_temp_path {folder}/{kind};"
                         for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = lab.config(f"""
        daemon off;
        {"user root;" if os.geteuid() == 0 else ""}
        pid {folder}/pid;
        error_log stderr;
        worker_processes 1;
        events {{ worker_connections {MAX_CONNECTIONS}; }}
        http {{
            access_log off;
            default_type text/plain;
            keepalive_requests 1000000000;
            keepalive_timeout {KEPT_SECONDS};
            {temporary}
            {http}
            server {{
                listen unix:{address} backlog=4096;
                {locations}
            }}
        }}
        """)
    return lab.start(name, address, [locate("nginx"), "-e", "stderr", "-c", config])


def nginx_upstream(behind: Server, kept: int) -> str:
    return f"upstream behind {{ server unix:{behind.address}; keepalive {kept}; " \
           f"keepalive_requests 1000000000; keepalive_timeout {KEPT_SECONDS}; }}"


def nginx_files(lab: Lab, root: Path) -> Server:
    # A small file is cheaper to read and send with its head than to pass to sendfile().
    return nginx(lab, f"root {root}; open_file_cache max=1000; location /large/ {{ sendfile on; }}")


def nginx_proxy(lab: Lab, behind: Server, name: str = "nginx") -> Server:
    return nginx(lab, f"""
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_read_timeout {KEPT_SECONDS};
        location / {{ proxy_pass http://behind; }}
        location /stream {{ proxy_pass http://behind; proxy_buffering off; }}
        """, nginx_upstream(behind, 512), name)


def lighttpd_command(lab: Lab, root: Path, address: Address, settings: str) -> Command:
    return [locate("lighttpd"), "-D", "-f", lab.config(f"""
        server.document-root = "{root}"
        server.bind = "{address}"
        mimetype.assign = ("" => "text/plain")
        {settings}
        """)]


def lighttpd(lab: Lab, root: Path) -> Server:
    address = lab.new_address()
    return lab.start("lighttpd", address, lighttpd_command(lab, root, address, f"""
        server.listen-backlog = 4096
        server.max-keep-alive-requests = 65535
        server.max-keep-alive-idle = {KEPT_SECONDS}
        """))


def h2o(lab: Lab, root: Path) -> Server:
    address = lab.new_address()
    return lab.start("h2o", address, [locate("h2o"), "-c", lab.config(f"""
        {"user: root" if os.geteuid() == 0 else ""}
        num-threads: 1
        listen: {{type: unix, port: {address}}}
        hosts:
          default:
            paths:
              /: {{file.dir: {root}}}
        """)])


def haproxy(lab: Lab, behind: Server) -> Server:
    address = lab.new_address()
    return lab.start("haproxy", address, [locate("haproxy"), "-db", "-f", lab.config(f"""
        global
            nbthread 1
            maxconn {MAX_CONNECTIONS // 2}
        listen front
            mode http
            bind unix@{address}
            timeout connect 10s
            timeout client {KEPT_SECONDS}s
            timeout server {KEPT_SECONDS}s
            http-reuse always
            server behind unix@{behind.address}
        """)])


def socket_proxyd_command(behind: Server) -> Command:
    return [locate("systemd-socket-proxyd"), "--connections-max=1024", spelled(behind.address)]
