"""Answers with 1 KiB, through Flask."""
import flask

app = flask.Flask(__name__)


def hello() -> str:
    return "0123456789abcdef" * 64


app.add_url_rule("/", view_func=hello, methods=["GET", "POST"])
