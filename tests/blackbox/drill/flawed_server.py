"""A socket-activated HTTP server with a flaw of choice, for `lull drill` to find.

Usage: flawed_server.py FLAW [STATUS]

SIGUSR1 makes it show the flaw once and then leave. Otherwise it leaves faultlessly, as it does on SIGTERM: it
stops accepting, and ends each connection with a response that says so. SIGHUP does nothing. It writes its
process id to the file `pid`, and a line for each request to `requests`.
"""
import os
import re
import select
import signal
import socket
import sys
import time
from pathlib import Path

BODY = b"0123456789"
STALL = 0.3


class Server:
    def __init__(self, flaw, status="200"):
        self.flaw = getattr(self, flaw.replace("-", "_"))
        self.status = int(status)
        self.listener = socket.socket(fileno=3)
        self.listener.set_inheritable(True)
        self.replaced = None  # an earlier listener
        self.path = self.listener.getsockname()
        self.unread = {}  # by connection
        self.reused = set()
        self.armed = self.leaving = self.comes_back = False
        self.log = open("requests", "ab", buffering=0)

    # A flaw gets a connection on which a request has come, and returns False if it wants another.

    def none(self, client):
        self.answer(client)

    def cuts_body(self, client):
        client.sendall(self.response(client)[:-3])
        self.close(client)

    def cuts_head(self, client):
        client.sendall(self.response(client)[:20])
        self.close(client)

    def drops_new_connection(self, client):
        if client in self.reused:
            self.answer(client)
            return False
        self.close(client)

    def closes_idle_connections(self, client):
        self.answer(client)
        idle = [other for other in self.reused if not select.select([other], [], [], 0)[0]]
        for other in idle:
            self.close(other)
        return bool(idle)

    def answers_503(self, client):
        self.answer(client, 503)

    def talks_nonsense(self, client):
        client.sendall(b"<b>hello</b>\r\n\r\n")
        self.close(client)

    def ignores_request(self, client):
        self.unread[client] = b""

    def stalls(self, client):
        time.sleep(STALL)
        self.answer(client)

    def stalls_next_request(self, client):
        self.answer(client)
        self.flaw = self.stalls
        return False

    def executes_anew(self, client):
        self.comes_back = True
        self.answer(client)

    def rebinds(self, client):
        """As gently as that can be done: the path never lacks a listener."""
        self.answer(client)
        successor = socket.socket(socket.AF_UNIX)
        successor.bind("next.sock")
        successor.listen(socket.SOMAXCONN)
        os.rename("next.sock", self.path)
        self.replaced, self.listener = self.listener, successor
        self.armed = False
        return False

    def removes_socket(self, client):
        self.answer(client)
        os.unlink(self.path)

    def response(self, client, status=None):
        closing = "Connection: close\r\n" if self.leaving else ""
        head = f"HTTP/1.1 {status or self.status} X\r\nContent-Length: {len(BODY)}\r\n{closing}\r\n"
        return head.encode() + (b"" if self.unread[client].startswith(b"HEAD") else BODY)

    def answer(self, client, status=None):
        client.sendall(self.response(client, status))
        if self.leaving or b"Connection: close" in self.unread[client]:
            self.close(client)
        else:
            self.unread[client] = b""
            self.reused.add(client)

    def close(self, client):
        del self.unread[client]
        self.reused.discard(client)
        client.close()

    def read(self, client):
        data = client.recv(65536)
        if not data:
            return self.close(client)
        self.unread[client] += data
        head, end, body = self.unread[client].partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        if not end or (length and len(body) < int(length[1])):
            return

        age = b"reused" if client in self.reused else b"new"
        self.log.write(b" ".join([age, *head.split()[:2], body]) + b"\n")
        if not self.armed:
            self.answer(client)
        elif self.flaw(client) is not False:
            self.armed, self.leaving = False, True

    def run(self):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "armed", True))
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "leaving", True))
        Path("pid").write_text(str(os.getpid()))
        while self.unread or not self.leaving:
            listeners = [] if self.leaving else [each for each in (self.listener, self.replaced) if each]
            for ready in select.select([*listeners, *self.unread], [], [], 0.05)[0]:
                if ready in listeners:
                    self.unread[ready.accept()[0]] = b""
                elif ready in self.unread:
                    try:
                        self.read(ready)
                    except ConnectionError:
                        self.close(ready)
        if self.comes_back:
            os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    Server(*sys.argv[1:]).run()
