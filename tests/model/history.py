"""The words in which the driver tells the model what has happened.

Each version of a file or folder has a name of its own, such as r7. If it is broken, the name says how:

    config      c1.empty  c1.cut  c1.routeless
    section     s1.crash                            an [App] whose program exits at once
    variables   v1.crash  v1.unreadable  v1.missing
    folder      r1.crash_a  r1.crash_b  r1.migration  r1.worker  r1.missing
"""
from dataclasses import dataclass, field
from typing import NamedTuple

APPS = ("a", "b")
NEVER = 1 << 62


def flaw(name: str) -> str:
    return name.partition(".")[2]


class Setting(NamedTuple):
    """What stays the same for one service."""
    release_link: bool
    migrating: tuple[str, ...]  # the apps with ExecDeploy=
    dozes: bool  # IdleTimeoutSec= is so short that anything may be asleep at any time
    workers: bool


class Origin(NamedTuple):
    """What a process knows of its release."""
    app: str
    section: str
    variables: str
    folder: str

    def __str__(self) -> str:
        return " ".join(self)

    def starts(self) -> bool:
        crashes = "crash" in (flaw(self.section), flaw(self.variables))
        return not crashes and flaw(self.folder) != f"crash_{self.app}"


class Config(NamedTuple):
    name: str
    sections: tuple[str, ...]  # by app


class Release(NamedTuple):
    """What is on disk, a candidate, or what is live."""
    config: Config
    variables: tuple[str, ...]  # by app
    folder: str

    def __str__(self) -> str:
        return " ".join([self.config.name, *self.config.sections, *self.variables, self.folder])

    def origin(self, app: str) -> Origin:
        index = APPS.index(app)
        return Origin(app, self.config.sections[index], self.variables[index], self.folder)

    def loads(self) -> bool:
        flaws = {flaw(name) for name in [*self.variables, self.folder]}
        return not flaw(self.config.name) and not flaws & {"unreadable", "missing"}

    def starts(self) -> bool:
        return self.loads() and all(self.origin(app).starts() for app in APPS)


@dataclass(eq=False)
class Step:
    """Something that was done or seen. Times count events; it took effect at some moment between the two."""
    kind: str
    began: int
    ended: int = NEVER
    subject: str = ""  # the app or folder that it is about, or a process's role
    status: int | None = None  # of a command or an answer; None if it was cut off
    text: str = ""  # what a command has printed, or a file's content
    disk: Release | None = None  # after an edit
    origin: Origin | None = None  # of the process that has started or answered
    config: str = ""  # that has routed a request
    report: dict = field(default_factory=dict)  # the JSON of status or health
    names: list[str] = field(default_factory=list)  # what runs after a pause; where a link has lately led

    def overlaps(self, other: "Step") -> bool:
        return self.began <= other.ended and other.began <= self.ended

    def __str__(self) -> str:
        shown = {key: self.report[key] for key in ("state", "release", "degraded") if self.report.get(key)}
        details = [self.config, self.origin, self.disk, shown, " | ".join(self.text.splitlines())[:400]]
        ended = "" if self.ended == NEVER else self.ended
        status = "" if self.status is None else f"-> {self.status}"
        words = [self.kind, self.subject, status, *details]
        return f"{self.began:>6}..{ended:<6} " + " ".join(str(word) for word in words if word)


class Finding(Exception):
    """lull has done what the model does not allow. `kind` is the same for all faults of one sort."""

    def __init__(self, kind: str, detail: object) -> None:
        super().__init__(f"{kind}:\n{detail}")
        self.kind = kind
