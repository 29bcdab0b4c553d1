"""A WSGI app that tries what the path names, and answers with the result or the name of the error."""
import errno
import mmap
import os
import socket
import subprocess
from pathlib import Path


def label(_):
    return Path("/proc/self/attr/current").read_text().strip("\0\n")


def variable(name):
    return os.environ[name]


def read(path):
    Path(path).read_bytes()


def write(path):
    Path(os.path.expandvars(path)).write_text("written")


def hold(_):
    subprocess.run(["flock", "-s", os.environ["LULL_HOLD"], "true"], check=True)


def connect_unix(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)


def connect_tcp(port):
    socket.create_connection(("127.0.0.1", int(port))).close()


def bind(port):
    socket.create_server(("127.0.0.1", int(port))).close()


def listen_unbound(_):
    with socket.socket() as listener:
        listener.listen()


def execmem(_):
    mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC).close()


ACTIONS = {f"/{action.__name__}": action
           for action in [label, variable, read, write, hold, connect_unix, connect_tcp, bind, listen_unbound,
                          execmem]}


def app(environ, start_response):
    try:
        answer = ACTIONS.get(environ["PATH_INFO"], label)(environ["QUERY_STRING"]) or "done"
    except OSError as error:
        answer = errno.errorcode[error.errno]
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [answer.encode()]
