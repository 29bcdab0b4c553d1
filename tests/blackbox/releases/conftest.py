"""A service whose releases are folders behind a link."""
import resource
import subprocess
import sys
import textwrap

import pytest

from harness import LULL, run_lull, wait_for
from harness.build import environment
from harness.sites import switch_link, write_files

APP = """
import http.server, os, socket, socketserver, time
NAME = os.path.basename(os.path.dirname(os.path.realpath(__file__)))
def note(event):
    with open(os.environ["JOURNAL"], "a") as journal:
        journal.write(f"{NAME} {event}\\n")
note("start")
assert os.environ.get("GREETING") != "fatal"
%s
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/slow":
            note("slow")
            while not os.path.exists(os.environ["JOURNAL"] + ".slow"):
                time.sleep(0.005)
        if self.path == "/exit":
            os._exit(0)
        body = f"{NAME}{os.environ.get('GREETING', '')}".encode()
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Length: %%d\\r\\n\\r\\n%%s" %% (len(body), body))
    def do_POST(self):
        note("POST " + self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.do_GET()
server = socketserver.ThreadingUnixStreamServer(None, Handler, bind_and_activate=False)
server.socket = socket.socket(fileno=3)
server.serve_forever()
"""
GATE = 'while not os.path.exists(os.environ["JOURNAL"] + ".boot"): time.sleep(0.005)'
CODE = {"good": "", "broken": "import no_such_module", "slow": GATE}
MIGRATIONS = {
    "good": "",
    "talkative": "seq -f %0100g 30000",
    "broken": "echo 'no such table' >&2; exit 3",
    "slow": 'until [ -e "$JOURNAL.migrate" ]; do sleep 0.01; done',
}


class Site:
    def __init__(self, folder, serve):
        self.folder = folder
        self.link = folder / "current"
        self.state = folder / "state/.lull"
        self.state.parent.mkdir()
        self.env_file = folder / "site.env"
        self.service = None
        self._serve = serve
        self._journal = folder / "journal"
        self._journal.touch()
        self.env_file.touch()
        self.link.symlink_to(self.release("one"))

    def release(self, name, code="good", migration="good"):
        return write_files(self.folder / name, {
            "app.py": APP % CODE[code],
            "migrate": f'echo "{name} migrate" >>"$JOURNAL"\n{MIGRATIONS[migration]}\n',
            "public/name": name,
        })

    def switch(self, name, **options):
        switch_link(self.link, self.release(name, **options))

    def start(self, server="", app="", **options):
        """The service has served once, so it has a good release."""
        self.service = self._serve(textwrap.dedent(f"""
            [Route /]
            App=site
            [Route /files]
            Root={self.link}/public
            [App site]
            ExecStart={sys.executable} -S {self.link}/app.py
            ExecDeploy=/bin/sh migrate
            WorkingDirectory={self.link}
            Environment=JOURNAL={self._journal}
            EnvironmentFile={self.env_file}
        """) + f"{app}\n[Server]\n{server}\n", arguments=["--state", self.state], on_demand=True, **options)
        assert self.served() == "one"
        return self.service

    def start_linked(self, server="", app=""):
        return self.start(f"ReleaseLink={self.link}\n{server}", app)

    def served(self):
        """The release that answers, which must be the same for the app and the files."""
        page = self.service.get().text
        assert page.startswith(self.service.get("/files/name").text)
        return page

    def sleep(self):
        assert self.service.stop() == 0

    def lull(self, verb, *arguments):
        return run_lull(verb, "--control", self.service.control, *arguments)

    def degraded(self):
        return self.service.status()["degraded"]

    def configure(self, text):
        with self.service.config.open("a") as config:
            config.write(f"{text}\n")

    def command(self, verb, *arguments):
        """Starts `lull job` or `lull exec` as its unit would, and returns the Popen."""
        return subprocess.Popen([LULL, verb, "-c", self.service.config, *arguments], text=True,
                                env=environment({"STATE_DIRECTORY": self.state.parent}),
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def fill_disk(self):
        """The server can write no byte to any file, its log included. Returns what undoes that."""
        unlimited = resource.prlimit(self.service.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        return lambda: resource.prlimit(self.service.pid, resource.RLIMIT_FSIZE, unlimited)

    def events(self, kind):
        """The releases that have noted this kind of event, in order."""
        lines = [line.split() for line in self._journal.read_text().splitlines()]
        return [words[0] for words in lines if words[1] == kind]

    def wait_event(self, name, kind):
        wait_for(lambda: name in self.events(kind), f"{name} to note {kind}")

    def open(self, gate):
        self._journal.with_suffix("." + gate).touch()


@pytest.fixture
def site(folder, serve):
    return Site(folder, serve)


@pytest.fixture
def begin(site, cleanup):
    """begin(verb, ...) starts the command and returns its Popen."""
    def begin(verb, *arguments):
        command = subprocess.Popen([LULL, verb, "--control", site.service.control, *arguments], text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        cleanup.enter_context(command)
        cleanup.callback(command.kill)
        return command

    return begin
