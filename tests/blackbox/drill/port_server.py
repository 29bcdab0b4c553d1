"""An HTTP server on a loopback port that takes a new release within its process, with a flaw of choice.

Usage: port_server.py PORT FLAW SIGN

SIGHUP shows the flaw, and starts the next release. SIGN is what tells the releases apart: a field, the body,
or nothing but a clock that ticks every so many seconds. /large is a long body, and /unframed one without a
length.
"""
import contextlib
import http.server
import signal
import socket
import sys
import threading
import time

PORT, FLAW, SIGN = sys.argv[1:]
LARGE = b"x" * 1_000_000

release = 1
doing = {}  # by connection


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        doing[self.connection] = "reading", time.monotonic()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))

        doing[self.connection] = "writing", time.monotonic()
        body = b"hello"
        if self.path in ("/large", "/unframed"):
            body = LARGE
        elif SIGN == "body":
            body = b"release %d" % release
        elif SIGN.isdigit():
            body = b"it is %d" % (time.time() // int(SIGN))

        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("X-Request", self.headers["X-Lull-Drill"])
        if SIGN == "field":
            self.send_header("X-Release", release)
        if self.path == "/unframed":
            self.send_header("Connection", "close")
        else:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)
        doing[self.connection] = "waiting", time.monotonic()

    do_POST = do_GET

    def log_message(self, *_):
        pass


def handle(connection, peer):
    with connection, contextlib.suppress(OSError):
        Handler(connection, peer, None)
    doing.pop(connection, None)


def accept(listener):
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=handle, args=listener.accept(), daemon=True).start()


def listen():
    listener = socket.create_server(("127.0.0.1", int(PORT)), reuse_port=FLAW == "rebinds")
    threading.Thread(target=accept, args=[listener], daemon=True).start()
    return listener


def replace(listener):
    """The port never lacks a listener."""
    successor = listen()
    listener.shutdown(socket.SHUT_RDWR)
    listener.close()
    return successor


def close_all_that_are(activity, since=0.0):
    for connection, (what, began) in list(doing.items()):
        if what == activity and began < time.monotonic() - since:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def main():
    global release
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    listener = listen()
    while signal.sigwait([signal.SIGHUP]):
        if FLAW == "closes-listener":
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
            time.sleep(0.3)
            listener = listen()
        elif FLAW == "rebinds":
            listener = replace(listener)
        elif FLAW == "cuts-download":
            close_all_that_are("writing", since=0.02)
        elif FLAW == "cuts-upload":
            close_all_that_are("reading", since=0.02)
        elif FLAW == "drops-kept-connections":
            close_all_that_are("waiting")
        release += 1


main()
