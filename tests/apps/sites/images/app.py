"""Keeps notes: POST /notes adds one, and GET /notes lists them. $STORE says where.

It also tells what it finds in its container, and misbehaves on request.
"""
import fcntl
import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class File:
    def add(self, note):
        with open("/data/notes", "a") as file:
            file.write(note + "\n")

    def list(self):
        with open("/data/notes") as file:
            return file.read().splitlines()


class SQLite:
    def __init__(self):
        # A second copy on the same volume would find this locked, and leave a trace.
        self.presence = open("/var/lib/notes/presence", "w")
        try:
            fcntl.flock(self.presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            open("/var/lib/notes/shared", "w").close()
        self.turn = threading.Lock()
        self.database = sqlite3.connect("/var/lib/notes/notes.db", check_same_thread=False, autocommit=True)
        self.database.executescript("PRAGMA synchronous=OFF; CREATE TABLE IF NOT EXISTS notes (text)")

    def add(self, note):
        with self.turn:
            self.database.execute("INSERT INTO notes VALUES (?)", [note])

    def list(self):
        with self.turn:
            return [text for text, in self.database.execute("SELECT text FROM notes")]


class PostgreSQL:
    def __init__(self):
        time.sleep(5)
        self.ask("CREATE TABLE IF NOT EXISTS notes (text text)")

    def ask(self, query, note=""):
        return subprocess.run(["psql", "-qAt", "-vON_ERROR_STOP=1", f"-vnote={note}", os.environ["DATABASE"]],
                              input=query, text=True, stdout=subprocess.PIPE, check=True).stdout.splitlines()

    def add(self, note):
        self.ask("INSERT INTO notes VALUES (:'note')", note)

    def list(self):
        return self.ask("SELECT text FROM notes")


def fetch(address):
    host, port = address.rsplit(":", 1)
    try:
        with socket.create_connection((host, int(port)), timeout=20) as connection:
            return connection.recv(100).decode()
    except OSError as error:
        return type(error).__name__


def compute(path):
    while not os.path.exists(path):
        pass


QUESTIONS = {
    "notes": lambda _: store.list(),
    "variable": os.environ.get,
    "uid": lambda _: os.getuid(),
    "arguments": lambda _: sys.argv[1:],
    "fetch": fetch,
    "compute": lambda path: threading.Thread(target=compute, args=[path]).start(),
    "": lambda _: os.environ["VERSION"],
}


class Handler(BaseHTTPRequestHandler):
    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(500 if os.environ.get("FAULT") == "error" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        question, _, argument = self.path[1:].partition("?")
        self.answer(QUESTIONS[question](unquote(argument)))

    def do_POST(self):
        self.answer(store.add(self.rfile.read(int(self.headers["Content-Length"])).decode()))

    def log_message(self, *_):
        pass


if os.environ.get("FAULT") == "exit":
    sys.exit("this image is broken")
if "ON_TERM" in os.environ:
    signal.signal(signal.SIGTERM, lambda *_: print("heard SIGTERM", flush=True))
store = {"file": File, "sqlite": SQLite, "postgresql": PostgreSQL}[os.environ["STORE"]]()
print("notes are ready", flush=True)
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("", int(os.environ["LISTEN"])), Handler).serve_forever()
