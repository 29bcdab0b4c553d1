"""A page, an event stream, and a background job that keeps the app awake."""
import fcntl
import itertools
import os
import threading
import time
from typing import Iterator

from flask import Flask, Response, request
from werkzeug.middleware.proxy_fix import ProxyFix

app = Flask(__name__)
app.wsgi_app = ProxyFix(app.wsgi_app)  # type: ignore


@app.get("/")
def hello() -> str:
    return "Hello from Flask\n"


@app.get("/client")
def client() -> Response:
    return app.make_response({"address": request.remote_addr, "scheme": request.scheme})


@app.get("/events")
def events() -> Response:
    def ticks() -> Iterator[str]:
        for tick in itertools.count():
            yield f"data: {tick}\n\n"
            time.sleep(0.5)

    return Response(ticks(), mimetype="text/event-stream", headers={"X-Accel-Buffering": "no"})


@app.post("/jobs")
def start_job() -> Response:
    # The lock is taken before the answer, so that the app never looks idle in between.
    hold = open(os.environ["LULL_HOLD"])
    fcntl.flock(hold, fcntl.LOCK_SH)

    def work() -> None:
        with hold:
            time.sleep(1)
            print("the job is done", flush=True)

    threading.Thread(target=work, daemon=True).start()
    return Response("Working on it\n", 202)
