"""The apps in bench/apps, and the commands that serve them on descriptor 3."""
from pathlib import Path


def commands(apps: Path, handler: Path) -> dict[str, list[str]]:
    return {
        "C on liblull": [str(handler)],
        "Node": ["node", str(apps / "hello.js")],
        "ASGI on uvicorn": ["uvicorn", "--fd", "3", "--lifespan", "off", "--no-access-log", "--app-dir",
                            str(apps), "hello_asgi:app"],
        "Flask on gunicorn": ["gunicorn", "--chdir", str(apps), "hello_flask:app"],
    }
