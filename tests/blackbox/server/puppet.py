"""An application for `Listen=fds` that can be held in any state. Files in its folder steer it and report.

    breaks    it exits at its start          pids      gets a line at each start
    stalls    it waits before it accepts     busy      gets a line for each /hang
    stubborn  it survives SIGTERM            stopping  appears on SIGTERM

/hang is never answered, /stream never ends, and all else is answered with the pid.
"""
import os
import signal
import socket
import sys
import threading
import time


def report(name):
    with open(name, "a") as file:
        file.write(f"{os.getpid()}\n")


def on_sigterm(*_):
    report("stopping")
    if not os.path.exists("stubborn"):
        os._exit(0)


def answer(connection):
    with connection:
        request = connection.recv(65536)
        if b" /hang " in request:
            report("busy")
        elif b" /stream " in request:
            connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
        elif request:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\nConnection: close\r\n\r\n%8d"
                               % os.getpid())
        while connection.recv(65536):
            pass


signal.signal(signal.SIGTERM, on_sigterm)
report("pids")
if os.path.exists("breaks"):
    sys.exit("the puppet is broken")
while os.path.exists("stalls"):
    time.sleep(0.01)

listener = socket.socket(fileno=3)
listener.setblocking(True)
while True:
    threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()
