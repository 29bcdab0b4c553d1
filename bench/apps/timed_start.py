"""Milliseconds to the first byte of an answer from a container.

    timed_start.py serve               is the container's server, on port 8000
    timed_start.py SOCKET              asks a sleeping service
    timed_start.py PORT COMMAND...     starts the command, and asks that port of loopback until it answers
"""
import socket
import sys
import time

ANSWER = b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"
PATIENCE = 30


def serve() -> None:
    listener = socket.create_server(("", 8000))
    while True:
        with listener.accept()[0] as client:
            try:
                client.recv(4096)
                client.sendall(ANSWER)
            except ConnectionError:
                pass


def is_answered(family: int, address: str | tuple[str, int], seconds: float) -> bool:
    with socket.socket(family) as client:
        client.settimeout(seconds)
        try:
            client.connect(address)
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return b" 200 " in client.recv(100)
        except OSError:
            return False


def time_command(port: int, command: list[str]) -> float:
    import subprocess  # the server does without
    start = time.monotonic()
    subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # Podman holds a published port, and never answers what comes before the container has it.
    while not is_answered(socket.AF_INET, ("127.0.0.1", port), 0.004):
        assert time.monotonic() < start + PATIENCE, f"no answer from {command}"
        time.sleep(0.002)
    return time.monotonic() - start


def time_service(path: str) -> float:
    start = time.monotonic()
    assert is_answered(socket.AF_UNIX, path, PATIENCE), f"no answer at {path}"
    return time.monotonic() - start


if sys.argv[1] == "serve":
    serve()
print(1000 * (time_command(int(sys.argv[1]), sys.argv[2:]) if sys.argv[2:] else time_service(sys.argv[1])))
