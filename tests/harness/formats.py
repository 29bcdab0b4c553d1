"""The files that released versions of `lull new` wrote, from tests/formats."""
import re

from .build import SOURCE

FOLDER = SOURCE / "tests/formats"
CASES = sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.txt"))


def released_service(case, name, lull="/usr/local/bin/lull"):
    """Returns the flags that made a case such as "1/app", and its files by their paths."""
    text = re.sub(r"\bold\b", name, (FOLDER / f"{case}.txt").read_text()).replace("/usr/local/bin/lull", lull)
    command, *parts = re.split(r"^==> (.*)\n", text, flags=re.MULTILINE)
    return command.split()[3:], dict(zip(parts[::2], parts[1::2]))
