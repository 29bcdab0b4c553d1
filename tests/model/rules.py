"""The reference model: what a service may do. It has no I/O.

The driver hands over a round of steps that have overlapped in time. Each must have taken effect at one moment
between its beginning and its end, and a wake may have happened in between. The model tries every such order,
and keeps all states that explain what was seen. If none is left, lull has done something wrong.
"""
from collections import Counter
from enum import Enum
from itertools import product
from typing import Callable, Iterator, NamedTuple

from .history import APPS, Finding, Origin, Release, Setting, Step, flaw

RELOADS = ("reload", "keep-apps")
DEPLOYS = ("deploy", "rollback")
STOPS = ("stop", "restart", "kill")
STARTERS = ("get", "post", "exit", "file", "either", "health", "pause", "resume", "restart", "kill",
            *RELOADS, *DEPLOYS)  # of the server


class Degraded(Enum):
    """Whether a refusal must show, for as long as the disk differs from the live release."""
    NO = "no"
    MAYBE = "maybe"
    UNTIL_EDITED = "until the next edit"  # the candidate was not even tried
    YES = "yes"


class State(NamedTuple):
    live: Release
    previous: str = ""  # the folder before
    degraded: Degraded = Degraded.NO
    paused: bool = False
    asleep: bool = False  # for certain, so no app answers before a wake
    worker_fails: bool = False  # and a command has said so
    captured: int = 0  # no later candidate was read from the disk before this time

    def __str__(self) -> str:
        flags = [name for name in ("paused", "asleep", "worker_fails") if getattr(self, name)]
        return ", ".join([f"live {self.live}", f"previous {self.previous or 'none'}",
                          f"degraded: {self.degraded.value}", *flags])

    def switch(self, release: Release) -> "State":
        previous = self.previous if release.folder == self.live.folder else self.live.folder
        return self._replace(live=release, previous=previous, degraded=Degraded.NO, worker_fails=False)

    def doubt(self) -> "State":
        return self._replace(degraded=Degraded.MAYBE)


# A state, and the steps that have begun but have yet to take effect.
Possibility = tuple[State, frozenset[Step]]


class Model:
    def __init__(self, setting: Setting, first: Release) -> None:
        self.setting = setting
        self.states = {State(first)}
        self.disk = first  # at the start of the round, as are the next three
        self.full = False
        self.gone = False  # no server runs, for certain
        self.awake = False  # both apps run for certain, so nothing can be a wake
        self.migrated = {(app, first.folder) for app in APPS}
        self.unlucky: set[Release] = set()  # sound, but perhaps refused; a wake need not try them again

        self.steps: list[Step] = []
        self.now = 0
        self._disks: dict[int, set[Release]] = {}

    def judge(self, steps: list[Step]) -> None:
        """Takes a round, at whose start and end nothing was under way. Raises a Finding."""
        self.steps = steps
        self.check_migrations()
        self.check_links()
        self.check_posts()

        possible: set[Possibility] = {(state, frozenset()) for state in self.states}
        beginnings = [(step.began, False, step) for step in steps]
        ends = [(step.ended, True, step) for step in steps]
        for self.now, is_end, step in sorted(beginnings + ends, key=lambda moment: moment[:2]):
            if not is_end:
                possible = {(state, pending | {step}) for state, pending in possible}
                continue
            if step.kind == "migration" and step.status == 0 and step.origin:
                self.migrated.add((step.origin.app, step.origin.folder))
            reachable = self.explore(possible)
            possible = {(state, pending) for state, pending in reachable if step not in pending}
            if not possible:
                states = sorted({f"    {state}" for state, _ in reachable})
                raise Finding(self.complaint(step), "\n".join([str(step), "fits none of:", *states[:12]]))

        self.states = {state._replace(captured=0) for state, _ in possible}
        self.end_round()

    def explore(self, start: set[Possibility]) -> set[Possibility]:
        """All that can have happened by now."""
        self._disks.clear()
        found: set[Possibility] = set()
        todo = list(start)
        may_wake = not self.awake or bool(self.during(0, "exit", "pause", *STOPS))
        while todo:
            state, pending = todo.pop()

            # An observation changes nothing, so there is no reason to put off one that fits.
            pending -= {step for step in pending
                        if step.kind in OBSERVATIONS and OBSERVATIONS[step.kind](self, state, step)}
            if (state, pending) in found:
                continue
            found.add((state, pending))
            if may_wake:
                todo += [(after, pending) for after in self.wake(state)]
            for step in pending:
                if step.kind in CHANGES:
                    todo += [(after, pending - {step}) for after in CHANGES[step.kind](self, state, step)]
                if step.kind in RELOADS + DEPLOYS and self.is_cut(step):
                    todo += [(after, pending) for after in self.unheard_switch(state, step)]
        return found

    def end_round(self) -> None:
        for step in self.steps:
            self.disk = step.disk or self.disk
            if step.kind in ("fill", "free"):
                self.full = step.kind == "fill"
        self.gone = (self.gone or bool(self.during(0, "stop", "sleep"))) and not self.during(0, *STARTERS)
        answered = {step.subject for step in self.steps if step.kind in ("get", "post")}
        if self.setting.dozes or self.during(0, "exit", "pause", *STOPS):
            self.awake = False
        elif answered == set(APPS):
            self.awake = True

    def complaint(self, step: Step) -> str:
        if step.kind in ("get", "post", "exit", "file", "either"):
            return "an answer from the wrong release" if step.status == 200 else "a request has failed"
        if step.kind in (*RELOADS, *DEPLOYS, "pause", "resume"):
            return f"{step.kind} should not have {'succeeded' if step.status == 0 else 'failed'}"
        return {"status": "status is untrue", "health": "health is untrue",
                "start": "a process has started before its migration, or in a pause",
                "way back": "a rollback has chosen the wrong folder"}.get(step.kind, f"a wrong {step.kind}")

    # What went on around a step

    def during(self, since: int, *kinds: str) -> list[Step]:
        return [step for step in self.steps
                if step.kind in kinds and step.began <= self.now and step.ended >= since]

    def beside(self, step: Step, *kinds: str) -> list[Step]:
        return [other for other in self.steps
                if other.kind in kinds and other is not step and other.overlaps(step)]

    def link_moves_beside(self, step: Step) -> bool:
        return any(edit.subject == "link" for edit in self.beside(step, "edit"))

    def is_left_alone(self) -> bool:
        """Whether no server has run for all of this round so far."""
        return self.gone and not self.during(0, *STARTERS)

    def is_cut(self, command: Step) -> bool:
        return command.status is None or bool(self.beside(command, "kill"))

    def was_full(self, since: int) -> bool:
        earlier = [step.kind for step in self.steps if step.kind in ("fill", "free") and step.ended < since]
        return (earlier[-1] == "fill" if earlier else self.full) or bool(self.during(since, "fill"))

    def disks(self, since: int) -> set[Release]:
        """What a reader of the disk can have found from then until now. It reads one file after another."""
        if since not in self._disks:
            # A deploy switches the link at a moment that nobody sees, and may put it back.
            deploys = self.during(since, *DEPLOYS)
            folders = {step.subject for step in deploys if step.subject}
            folders |= {disk.folder for disk in self.edits(min([since, *(step.began for step in deploys)]))}
            seen = self.edits(since)
            variables = product(*(set(values) for values in zip(*(disk.variables for disk in seen))))
            parts = product({disk.config for disk in seen}, variables, folders)
            self._disks[since] = {Release(*each) for each in parts}
        return self._disks[since]

    def edits(self, since: int) -> list[Release]:
        seen = [self.disk]
        for step in self.steps:
            if step.disk and step.began <= self.now:
                seen = [step.disk] if step.ended < since else [*seen, step.disk]
        return seen

    def is_migrated(self, folder: str) -> bool:
        return all((app, folder) in self.migrated for app in self.setting.migrating)

    def waits_for_reload(self, state: State, disk: Release) -> bool:
        return bool(self.setting.migrating) and disk.folder != state.live.folder

    # Changes. Each gives the states that can follow, and none if the step's outcome cannot be right.

    def refuse(self, state: State, candidate: Release, degraded: Degraded, since: int) -> State:
        """A refusal is sure to show only if it could be recorded, and the disk has stayed as it was."""
        if self.was_full(since) or self.disks(since) != {candidate} or self.during(since, "kill"):
            return state.doubt()
        return state._replace(degraded=degraded)

    def wake(self, state: State) -> Iterator[State]:
        """Proves and takes what has changed, but runs no migration, and so takes no folder that needs one."""
        if state.paused:
            return
        state = state._replace(asleep=False)
        disturbed = self.was_full(0) or self.during(0, "pause", *STOPS)
        for disk in self.disks(state.captured):
            candidates = [disk]
            if disk == state.live:
                yield state._replace(degraded=Degraded.NO)
                continue
            if self.waits_for_reload(state, disk):
                waiting = self.refuse(state, disk, Degraded.UNTIL_EDITED, 0)
                yield waiting
                rest = disk._replace(folder=state.live.folder)
                if rest.starts():
                    yield waiting.switch(rest)._replace(degraded=waiting.degraded)
                candidates = [disk] if self.is_migrated(disk.folder) else []

            for candidate in candidates:
                if candidate.starts():
                    yield state.switch(candidate)
                else:
                    yield self.refuse(state, disk, Degraded.YES if disk.loads() else Degraded.UNTIL_EDITED, 0)
                if disturbed:
                    self.unlucky.add(candidate)
                if candidate in self.unlucky:
                    yield state.doubt()

    def candidates(self, state: State, command: Step) -> set[Release]:
        disks = self.disks(command.began)
        if command.kind in DEPLOYS:
            return {disk._replace(folder=command.subject) for disk in disks if command.subject}
        if command.kind == "reload":
            return disks

        # --keep-apps need not look at code or environment files.
        live = state.live
        return {Release(disk.config, variables, folder) for disk in disks
                for variables in product(*zip(disk.variables, live.variables))
                for folder in (disk.folder, live.folder)}

    def has_passed(self, state: State, command: Step, candidate: Release) -> bool:
        """A reload or deploy must have run the migrations of this very candidate."""
        if not candidate.starts() or not self.is_migrated(candidate.folder):
            return False
        if command.kind in ("rollback", "keep-apps"):
            return True
        passed = {step.origin for step in self.during(command.began, "migration") if step.status == 0}
        if self.beside(command, *STOPS):
            return True
        return all(candidate.origin(app) in passed for app in self.setting.migrating)

    def unheard_switch(self, state: State, command: Step) -> Iterator[State]:
        """A command or server that is killed may have got as far as the record."""
        for candidate in self.candidates(state, command):
            if not state.paused and self.has_passed(state, command, candidate):
                yield state.switch(candidate)._replace(asleep=False)

    def switch(self, state: State, command: Step) -> Iterator[State]:
        """A reload, a deploy or a rollback."""
        disturbed = bool(self.beside(command, "pause", *STOPS))
        candidates = self.candidates(state, command)
        for candidate in candidates:
            if state.paused or not self.has_passed(state, command, candidate):
                continue
            after = state.switch(candidate)._replace(asleep=False, captured=command.began)
            if command.kind == "keep-apps" and state.degraded != Degraded.NO:
                after = after.doubt()  # it may have left alone what was refused
            if flaw(candidate.folder) != "worker":
                if command.status == 0:
                    yield after
            elif command.status != 0:
                yield after._replace(worker_fails=not self.setting.dozes and not disturbed)
            elif disturbed or (command.kind == "keep-apps" and candidate.folder == state.live.folder):
                yield after
        if command.status == 0:
            return

        if state.paused or not candidates:
            yield state
            return
        loses_link = command.kind in DEPLOYS and self.link_moves_beside(command)
        if disturbed or loses_link or command.status is None or self.was_full(command.began):
            self.unlucky |= candidates
            yield state.doubt()
        for candidate in candidates:
            if candidate.starts() and not (self.setting.migrating and flaw(candidate.folder) == "migration"):
                continue
            if command.kind in RELOADS:
                degraded = Degraded.YES if candidate.loads() else Degraded.UNTIL_EDITED
                yield self.refuse(state, candidate, degraded, command.began)
            elif self.disks(command.began) <= {state.live, state.live._replace(folder=command.subject)}:
                yield state
            else:
                yield state.doubt()

    def edit(self, state: State, step: Step) -> Iterator[State]:
        is_undone = state.degraded == Degraded.YES and step.disk == state.live
        yield state.doubt() if is_undone or state.degraded == Degraded.UNTIL_EDITED else state

    def pause(self, state: State, step: Step) -> Iterator[State]:
        resumed = self.beside(step, "resume")
        paused = state._replace(paused=True, worker_fails=False)
        if step.status == 0:
            if resumed or not step.names:
                yield paused
        elif step.status is None or self.beside(step, *STOPS):
            yield from (state, paused)
        elif resumed or self.was_full(step.began):
            yield state

    def resume(self, state: State, step: Step) -> Iterator[State]:
        if step.status == 0:
            yield state._replace(paused=False)
        elif self.beside(step, *STOPS):
            yield from (state, state._replace(paused=False))
        elif self.beside(step, "pause"):
            yield state._replace(paused=False)  # and that pause came before its answer

    def stop(self, state: State, step: Step) -> Iterator[State]:
        """However the server ends, what is live stays live."""
        yield state._replace(asleep=True, worker_fails=False)

    def nothing(self, state: State, step: Step) -> Iterator[State]:
        yield state

    # Observations. Each says whether the step can have seen this state.

    def answer(self, state: State, step: Step) -> bool:
        """The route and the app are of one release, the live one."""
        if step.status != 200:
            return bool(self.beside(step, "kill"))
        app = step.subject if step.kind != "either" else APPS[0]

        def is_from(release: Release) -> bool:
            return (step.config, step.origin) == (release.config.name, release.origin(app))

        # After a sleep it waits for the verdict on a change, unless that does not touch it. But if a command
        # has come first, the change is that command's, and the old code serves as in any reload.
        is_early = (state.asleep and not any(map(is_from, self.disks(0)))
                    and not self.beside(step, *RELOADS, *DEPLOYS))
        return is_from(state.live) and not state.paused and not is_early

    def file(self, state: State, step: Step) -> bool:
        """Only outside ReleaseLink= does a Root= follow its link."""
        folders = {state.live.folder} if self.setting.release_link else {state.live.folder, *step.names}
        if step.status == 200:
            return step.config == state.live.config.name and step.text in folders
        if step.status == 404 and any(flaw(folder) == "missing" for folder in folders):
            return True
        return bool(self.beside(step, "kill"))

    def either(self, state: State, step: Step) -> bool:
        """A request for a file that only one folder has. In any other release the app answers it."""
        if step.status == 200 and not step.origin:
            return self.file(state, step)
        mixes = self.setting.release_link and step.status == 200 and state.live.folder == step.subject
        return not mixes and self.answer(state, step)

    def start(self, state: State, step: Step) -> bool:
        assert step.origin
        if state.paused and step.subject != "exec":
            return False
        needs_migration = step.subject != "migration" and step.origin.app in self.setting.migrating
        return not needs_migration or (step.origin.app, step.origin.folder) in self.migrated

    def worker(self, state: State, step: Step) -> bool:
        assert step.origin
        return step.origin == state.live.origin(step.origin.app)

    def job(self, state: State, step: Step) -> bool:
        """It runs in the live release. On a sleeping service, changed variables reach it unless refused."""
        if step.status != 0 or not step.origin:
            return False
        live = state.live.origin(step.subject)
        if (step.origin.app, step.origin.folder) != (live.app, live.folder):
            return False

        # A section names itself by Environment=, so that is a variable too.
        disks = self.disks(step.began)
        on_disk = {disk.origin(step.subject)._replace(folder=live.folder) for disk in disks}
        if step.origin not in on_disk | {live}:
            return False
        if step.origin != live:
            may_sleep = not self.awake or self.during(0, "exit", "pause", *STOPS)
            return bool(may_sleep) and (state.degraded != Degraded.YES or flaw(step.origin.variables) == "")
        only_variables_differ = all(
            disk.loads() and disk._replace(variables=state.live.variables) == state.live for disk in disks)
        is_wake = self.is_left_alone() and state.degraded == Degraded.NO and not state.paused
        return live in on_disk or not (is_wake and only_variables_differ)

    def verdicts(self, state: State, step: Step) -> set[bool]:
        """Whether a report may call the service degraded (True), and whether it may call it well (False)."""
        allowed = set()
        for disk in self.disks(step.began):
            if disk == state.live:
                allowed.add(False)
            elif state.degraded in (Degraded.YES, Degraded.UNTIL_EDITED):
                allowed.add(True)
            elif state.degraded == Degraded.MAYBE or not disk.loads() or self.waits_for_reload(state, disk):
                allowed |= {False, True}
            else:
                allowed.add(False)
        return allowed

    def is_fair(self, state: State, step: Step, complains: bool) -> bool:
        if flaw(state.live.folder) == "worker":
            # The workers of a release that has just gone live have yet to fail, and its command to say so.
            return complains or not state.worker_fails or bool(self.beside(step, *RELOADS, *DEPLOYS))
        return complains in self.verdicts(state, step)

    def status(self, state: State, step: Step) -> bool:
        if self.beside(step, *STOPS):
            return True
        folder = (step.report.get("release") or "").rpartition("/")[2]
        if self.setting.release_link and folder != state.live.folder:
            return False
        said = step.report.get("state")
        if said != "draining" and (said == "paused") != state.paused and not self.beside(step, "pause"):
            return False
        return self.is_fair(state, step, step.status != 0)

    def health(self, state: State, step: Step) -> bool:
        if step.status is None:
            return bool(self.beside(step, "kill"))
        if step.status != 200 and flaw(state.live.folder) != "worker":
            return False
        return self.is_fair(state, step, step.status != 200 or "degraded" in step.report)

    def way_back(self, state: State, step: Step) -> bool:
        """From a link that leads elsewhere, one step back is the live folder."""
        links = {disk.folder for disk in self.disks(step.began)}
        choices = {state.previous if link == state.live.folder else state.live.folder for link in links}
        if step.subject:
            return step.subject in choices
        is_broken = not all(disk.loads() for disk in self.disks(step.began))
        return "" in choices or is_broken or step.status is None or bool(self.beside(step, *STOPS))

    # Rules that need no state

    def check_migrations(self) -> None:
        """One runs only for a reload or deploy, and once, unless the command had to begin again."""
        runs: Counter[str] = Counter()
        for step in self.steps:
            if step.kind != "migration" or not step.origin:
                continue
            causes = [(kind, "") for kind in RELOADS] + [("deploy", step.origin.folder)]
            commands = [command for command in self.steps
                        if command.began < step.began and (command.kind, command.subject) in causes]
            if any(self.beside(command, *STOPS) for command in commands):
                continue
            runs[f"{step.origin.app} {step.origin.folder}"] += 1
            if not any(command.overlaps(step) for command in commands):
                raise Finding("a migration has run without a reload or deploy", step)
            if runs[f"{step.origin.app} {step.origin.folder}"] > len(commands):
                raise Finding("a migration has run twice", step)

    def check_links(self) -> None:
        """A deploy leaves the link at its folder if that has gone live, and else where it was."""
        for step in self.steps:
            if step.kind not in DEPLOYS or self.is_cut(step):
                continue
            if self.link_moves_beside(step) or self.beside(step, *DEPLOYS):
                continue
            before, after = step.names
            allowed = {step.subject} if step.status == 0 else {before}
            if flaw(step.subject) == "worker":
                allowed.add(step.subject)
            if after not in allowed:
                raise Finding("the link contradicts the command", f"{step}\nhas left the link at {after}")

    def check_posts(self) -> None:
        runs = Counter(step.subject for step in self.steps if step.kind == "post runs")
        for step in self.steps:
            if step.kind == "post" and runs[str(step.began)] > 1:
                raise Finding("a POST has run twice", step)

    def allows_process(self, origin: Origin) -> bool:
        """Between rounds, once the old code has had time to stop."""
        return any(state.live.origin(origin.app) == origin for state in self.states)


CHANGES: dict[str, Callable[[Model, State, Step], Iterator[State]]] = {
    **dict.fromkeys(RELOADS + DEPLOYS, Model.switch),
    **dict.fromkeys([*STOPS, "sleep"], Model.stop),
    **dict.fromkeys(["fill", "free", "migration", "post runs", "recycle"], Model.nothing),
    "edit": Model.edit,
    "pause": Model.pause,
    "resume": Model.resume,
}
OBSERVATIONS: dict[str, Callable[[Model, State, Step], bool]] = {
    **dict.fromkeys(["get", "post", "exit"], Model.answer),
    **dict.fromkeys(["job", "exec"], Model.job),
    "file": Model.file,
    "either": Model.either,
    "start": Model.start,
    "worker": Model.worker,
    "status": Model.status,
    "health": Model.health,
    "way back": Model.way_back,
}
