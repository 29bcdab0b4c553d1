"""JupyterLab, from conda-forge: a kernel runs code that writes a file."""
import json
import struct

from harness.software import conda


def run_in_kernel(site, token, code):
    """Starts a kernel and leaves it running. Returns the status of its reply."""
    kernel = site.post("/api/kernels", "{}", token).json()["id"]
    request = json.dumps({
        "channel": "shell", "parent_header": {}, "metadata": {}, "content": {"code": code, "silent": False},
        "header": {"msg_id": "1", "msg_type": "execute_request", "session": "1", "version": "5.3"},
    }).encode()
    with site.connect() as connection:
        assert connection.get(f"/api/kernels/{kernel}/channels", token | {
            "Host": site.domain, "Connection": "Upgrade", "Upgrade": "websocket",
            "Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "A" * 22 + "=="}).status == 101
        connection.send(struct.pack("!BBHI", 0x81, 0x80 | 126, len(request), 0) + request)
        while True:
            kind, size = connection.read(2)
            if size >= 126:
                size = int.from_bytes(connection.read(2 if size == 126 else 8), "big")
            frame = connection.read(size)
            if kind == 0x81 and (message := json.loads(frame))["msg_type"] == "execute_reply":
                return message["content"]["status"]


def test_jupyterlab(install, live_a_day):
    site = install("lab", "JupyterLab", folders={"/opt/jupyter": conda("jupyter", ["jupyterlab"])})
    secret = site.container.path("/etc/lab.env").read_text().split("=")[1].strip()
    token = {"Authorization": f"token {secret}"}
    assert site.get("/api/contents").status == 403
    assert run_in_kernel(site, token, "with open('answer', 'w') as file: file.write(str(6 * 7))") == "ok"

    def read():
        assert site.get("/api/contents/answer", token).json()["content"] == "42"

    live_a_day(site, read)
    assert run_in_kernel(site, token, "assert open('answer').read() == '42'") == "ok"
