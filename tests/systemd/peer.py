"""Both ends of a test for open ports.

    peer.py echo PORT                        answers on TCP and UDP; with 0, on TCP without a bind()
    peer.py reach SECONDS "ADDRESS PORT"...  prints whether TCP, UDP and connected UDP get an answer
"""
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def echo_datagrams(server):
    while True:
        server.sendto(*server.recvfrom(100))


def echo(port):
    listener = socket.socket(socket.AF_INET6)
    if port:
        datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        datagrams.bind(("::", port))
        threading.Thread(target=echo_datagrams, args=[datagrams], daemon=True).start()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("::", port))
    listener.listen()
    print("echoes on", listener.getsockname()[1], flush=True)
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"hello")


def answers(address, port, kind, connects, seconds):
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind) as client:
        client.settimeout(seconds)
        try:
            if connects:
                client.connect((address, port))
            if kind == socket.SOCK_DGRAM:
                client.sendto(b"hello", (address, port))
                client.recv(100)
        except OSError:
            return False
        return True


if sys.argv[1] == "echo":
    echo(int(sys.argv[2]))
ways = [(socket.SOCK_STREAM, True), (socket.SOCK_DGRAM, False), (socket.SOCK_DGRAM, True)]
with ThreadPoolExecutor(32) as pool:
    attempts = [pool.submit(answers, address, int(port), kind, connects, float(sys.argv[2]))
                for address, port in map(str.split, sys.argv[3:]) for kind, connects in ways]
print(json.dumps([attempt.result() for attempt in attempts]))
