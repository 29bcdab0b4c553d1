"""What an app finds in its environment and its arguments, and what `lull check` says about its files."""
import json
import sys

import pytest

from harness import run_lull, wait_for

REPORTER = """
import http.server, json, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(dict(os.environ, arguments=sys.argv[1:])).encode())
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
FILE = "DOMAIN=shop.test\nURL=https://${DOMAIN}\nTTL=30 # seconds\nhunter2\nexport  A=1\n"


@pytest.fixture
def report(serve, folder):
    (folder / "reporter.py").write_text(REPORTER)

    def report(keys, arguments=""):
        service = serve(f"[Route /]\nApp=a\n[App a]\nListen=port\n{keys}\n"
                        f"ExecStart={sys.executable} -S {folder}/reporter.py {arguments}")
        return service, json.loads(service.get("/").text)

    return report


@pytest.mark.parametrize("key, url, ttl, lines", [
    ("DotEnvFile", "https://shop.test", "30", [4]),
    ("EnvironmentFile", "https://${DOMAIN}", "30 # seconds", [2, 3, 4]),
])
def test_each_kind_of_file_has_its_own_rules(report, folder, key, url, ttl, lines):
    (folder / "env").write_bytes(b"\xef\xbb\xbf" + FILE.replace("\n", "\r\n").encode())
    service, seen = report(f"{key}={folder}/env")
    assert (seen["DOMAIN"], seen["URL"], seen["TTL"], seen["A"]) == ("shop.test", url, ttl, "1")
    wait_for(lambda: f"{folder}/env:4: skipped" in service.log, "the warning")

    checked = run_lull("check", "-c", service.config)
    assert checked.returncode == 0 and "hunter2" not in checked.stderr
    assert [line.split(": ")[0] for line in checked.stderr.splitlines()] == \
        [f"{folder}/env:{line}" for line in lines]


def test_a_broken_dotenv_file_is_named_with_its_key_and_line(folder):
    (folder / ".env").write_text("A=1\nB='open\n")
    (folder / "a.conf").write_text("[App a]\nExecStart=true\nDotEnvFile=.env\n[Route /]\nApp=a\n")
    checked = run_lull("check", "-c", "a.conf", cwd=folder)
    assert (checked.returncode, checked.stderr) == \
        (1, f"a.conf:3: DotEnvFile={folder}/.env:2: a quote is never closed\n")


def test_the_port_and_the_state_folder_expand_as_in_a_procfile(report):
    _, seen = report("Environment=STATE_DIRECTORY=/state", "--bind 127.0.0.1:$PORT $STATE_DIRECTORY/db")
    assert seen["arguments"] == ["--bind", f"127.0.0.1:{seen['PORT']}", "/state/db"]
