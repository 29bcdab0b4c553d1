"""A Flask app that keeps each order in a file, and counts them in its memory."""
import os

from flask import Flask, request

app = Flask(__name__)
taken = []


@app.get("/")
def show():
    return {"pid": os.getpid(), "taken": len(taken)}


@app.post("/")
def take():
    taken.append(request.get_data(as_text=True))
    with open(os.environ["STATE_DIRECTORY"] + "/orders", "a") as orders:
        print(taken[-1], file=orders)
    return taken[-1]
