"""Draws the steps of one episode, which is the life of one service, and has the model judge them."""
import itertools
from collections import Counter, deque
from functools import partial
from pathlib import Path
from random import Random

from .disk import Disk
from .history import APPS, Config, Release, Setting, Step, flaw
from .rules import DEPLOYS, RELOADS, STOPS, Model
from .service import Service

FIRST = Release(Config("c0", ("s0", "s0")), ("v0", "v0"), "r0")

# How often each step is drawn. Each names a method of Driver.
WEIGHTS = {
    "edit_config": 7, "cut_config": 2, "edit_variables": 8, "move_link": 9, "mend": 8,
    "reload": 10, "reload_keeping_apps": 4, "deploy": 9, "roll_back": 4, "interrupt": 2,
    "pause": 2, "resume": 1, "restart": 4, "stop": 4, "kill": 2, "sleep": 4,
    "let_app_exit": 4, "recycle_worker": 4, "run_job": 6,
    "fill_disk": 2, "free_disk": 1, "post": 5, "look": 3,
}
FOLDER_FLAWS = {"": 24, ".crash_a": 3, ".crash_b": 3, ".migration": 6, ".missing": 1}
ROUND_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6]
RECENT_STEPS = 300
OUTCOMES = {0: "passed", None: "killed"}


def setting_of(episode: int) -> Setting:
    """Every combination comes in turn. Few have workers, which lull watches for seconds after a switch."""
    return Setting(release_link=episode % 2 == 0, migrating=[APPS, (), APPS[:1]][episode % 3],
                   dozes=episode % 4 >= 2, workers=episode % 5 == 0)


def length_of(episode: int) -> int:
    return 40 if setting_of(episode).workers else 100


class Driver:
    def __init__(self, binary: Path, actor: Path, folder: Path, setting: Setting, dice: Random,
                 without: list[str]) -> None:
        self.setting, self.dice, self.without = setting, dice, without
        self.disk = Disk(folder, setting, actor)
        self.service = Service(binary, self.disk, FIRST)
        self.model = Model(setting, FIRST)
        self.numbers = itertools.count(1)
        self.folders = [FIRST.folder]
        self.recycled: set[object] = set()
        self.recent: deque[Step] = deque(maxlen=RECENT_STEPS)
        self.drawn: Counter[str] = Counter()
        self.seen: Counter[str] = Counter()

    def close(self) -> None:
        self.service.close()
        self.disk.close()

    def play(self, steps: int) -> None:
        self.service.wait("lull run to listen", lambda: "listening on" in self.service.log.read_text())
        self.inspect()
        while self.drawn.total() < steps:
            self.play_round(min(self.dice.choice(ROUND_SIZES), steps - self.drawn.total()))

            # An inspection wakes the service, and some rounds must find it asleep.
            if self.dice.random() < 0.6:
                self.inspect()
        self.inspect()
        self.service.check_log()

    def play_round(self, size: int) -> None:
        service = self.service
        roles = ["app", "migration", "post", "job"]
        service.held_roles = {role for role in roles if size > 1 and self.dice.random() < 0.5}
        for name in self.draw(size):
            self.drawn[name] += 1
            getattr(self, name)()
            if size > 1:
                self.let_time_pass()
        self.settle()

    def draw(self, size: int) -> list[str]:
        weights = dict(WEIGHTS)
        if not self.setting.release_link:
            weights.update(deploy=0, roll_back=0)
        weights["recycle_worker"] *= self.setting.workers
        if any(state.paused for state in self.model.states):
            weights["resume"] = 40
        if self.model.full:
            weights["free_disk"] = 15
        weights.update(dict.fromkeys(self.without, 0))
        return self.dice.choices(list(weights), list(weights.values()), k=size)

    def let_time_pass(self) -> None:
        """The next step comes at once, at some moment of those before it, or when they can get no further."""
        service, dice = self.service, self.dice
        manner = dice.choice(["at once", "soon", "held", "held"])
        if manner == "soon":
            service.run_for(dice.uniform(0, 0.01))
        elif manner == "held":
            service.run_for(0.05, lambda: service.held() or not service.unfinished())
        if dice.random() < 0.3:
            self.visit()
        releases = dice.random() < 0.3
        if releases and service.held():
            service.release(service.held()[0])

    def settle(self) -> None:
        """Lets all that is under way come to its end, and has the round judged."""
        service = self.service
        service.held_roles = set()
        for actor in service.held():
            service.release(actor)

        # Requests and jobs wait for the end of a pause, and a stop waits for them.
        service.wait("a pause", lambda: all(step.kind != "pause" for step in service.unfinished()))
        may_be_paused = any(state.paused for state in self.model.states)
        if may_be_paused or any(step.kind == "pause" for step in service.round):
            if not service.run_for(0.1, lambda: not service.unfinished()):
                service.command("resume")
        service.wait("a step to end", lambda: not service.unfinished() and not service.commands)

        # The proof of a wake, or that of a command which was killed, may still go on.
        def is_at_rest() -> bool:
            status = service.command("status")
            service.wait("status", lambda: not service.unfinished())
            return status.report.get("awake_because") != "reload"

        service.wait("a proof to end", is_at_rest)
        steps = service.take_round()
        self.recent += steps
        self.model.judge(steps)
        self.seen.update(f"{step.kind} {OUTCOMES.get(step.status, 'failed')}" for step in steps
                         if step.kind in (*RELOADS, *DEPLOYS, "pause"))
        service.wait("old code to stop",
                     lambda: all(self.model.allows_process(actor.origin) for actor in service.actors))

    def inspect(self) -> None:
        """Asks for everything once. This round has no change but a wake, so few answers are right."""
        service = self.service
        if not any(state.paused for state in self.model.states):
            for app in self.dice.sample(APPS, len(APPS)):
                service.request("get", app)
                service.wait("an answer", lambda: not service.unfinished())
        service.request("file")
        service.request("health")
        self.settle()

        workers_fail = any(flaw(state.live.folder) == "worker" for state in self.model.states)
        if self.setting.workers and self.model.awake and not workers_fail:
            service.wait("each app to have one worker",
                         lambda: sorted(actor.origin.app for actor in service.actors
                                        if actor.role == "worker") == list(APPS))

    def visit(self) -> None:
        kind = self.dice.choice(["get", "post", "file", "either"])
        subjects = {"file": [""], "either": self.folders[-3:]}.get(kind, APPS)
        self.service.request(kind, self.dice.choice(subjects))

    def name(self, letter: str, flaws: dict[str, int]) -> str:
        return f"{letter}{next(self.numbers)}{self.dice.choices(list(flaws), list(flaws.values()))[0]}"

    def some_folder(self) -> str:
        if self.dice.random() < 0.15:
            return self.dice.choice(self.folders[-4:])
        self.folders.append(self.name("r", {**FOLDER_FLAWS, ".worker": 6 if self.setting.workers else 0}))
        return self.folders[-1]

    def write_config(self, config: Config) -> None:
        self.service.edit("config", partial(self.disk.write_config, config), config=config)

    def write_variables(self, app: str, name: str) -> None:
        variables = list(self.service.on_disk.variables)
        variables[APPS.index(app)] = name
        write = partial(self.disk.write_variables, app, name)
        self.service.edit(f"{app}.env", write, variables=tuple(variables))

    def write_link(self, folder: str) -> None:
        self.service.edit("link", partial(self.disk.move_link, folder), folder=folder)

    def some_live_release(self) -> Release:
        return min(state.live for state in self.model.states)

    # The steps

    def edit_config(self) -> None:
        """The routes always change, and each app's section may."""
        sections = [self.name("s", {"": 5, ".crash": 1}) if self.dice.random() < 0.4 else section
                    for section in self.some_live_release().config.sections]
        self.write_config(Config(self.name("c", {"": 1}), tuple(sections)))

    def cut_config(self) -> None:
        name = self.name("c", {".empty": 1, ".cut": 1, ".routeless": 1})
        self.write_config(self.service.on_disk.config._replace(name=name))

    def edit_variables(self) -> None:
        name = self.name("v", {"": 14, ".crash": 2, ".unreadable": 1, ".missing": 1})
        self.write_variables(self.dice.choice(APPS), name)

    def move_link(self) -> None:
        self.write_link(self.some_folder())

    def mend(self) -> None:
        """Puts back what is broken, and sometimes every other change too."""
        live, disk = self.some_live_release(), self.service.on_disk
        everything = self.dice.random() < 0.4
        if everything or any(map(flaw, [disk.config.name, *disk.config.sections])):
            self.write_config(live.config)
        for app, good, present in zip(APPS, live.variables, disk.variables):
            if everything or flaw(present):
                self.write_variables(app, good)
        if everything or flaw(disk.folder):
            self.write_link(live.folder)

    def reload(self) -> None:
        self.service.command("reload")

    def reload_keeping_apps(self) -> None:
        self.service.command("keep-apps")

    def deploy(self) -> None:
        self.service.command("deploy", self.some_folder())

    def roll_back(self) -> None:
        self.service.command("rollback")

    def interrupt(self) -> None:
        """Kills a reload or deploy somewhere on its way."""
        service = self.service
        if self.setting.release_link:
            step = service.command("deploy", self.some_folder())
        else:
            step = service.command("reload")
        service.run_for(self.dice.uniform(0, 0.02), service.held)
        if step in service.commands:
            service.interrupt(step)

    def pause(self) -> None:
        self.service.command("pause")

    def resume(self) -> None:
        self.service.command("resume")

    def end_server(self, kind: str) -> None:
        """One at a time, but for a kill: otherwise nobody knows which server the second has hit."""
        under_way = {step.kind for step in self.service.unfinished()} & set(STOPS)
        if not under_way or (kind == "kill" and kind not in under_way):
            self.service.end_server(kind)

    def restart(self) -> None:
        self.end_server("restart")

    def stop(self) -> None:
        self.end_server("stop")

    def kill(self) -> None:
        self.end_server("kill")

    def sleep(self) -> None:
        """Ends the round, so that the steps after it find no process."""
        self.settle()
        if self.setting.dozes:
            step = self.service.begin("sleep")
            self.service.wait("the service to fall asleep", lambda: not self.service.server())
            self.service.end(step)
        else:
            self.stop()
        self.settle()

    def let_app_exit(self) -> None:
        self.service.request("exit", self.dice.choice(APPS))

    def recycle_worker(self) -> None:
        """Each only once, since lull waits twice as long every time."""
        app = self.dice.choice(APPS)
        for actor in self.service.actors:
            if (actor.role, actor.origin.app) == ("worker", app) and actor.origin not in self.recycled:
                self.recycled.add(actor.origin)
                self.service.end(self.service.begin("recycle", app))
                self.service.release(actor)

    def run_job(self) -> None:
        self.service.command(self.dice.choice(["job", "job", "exec"]), self.dice.choice(APPS))

    def fill_disk(self) -> None:
        step = self.service.begin("fill")
        self.disk.fill()
        self.service.end(step)

    def free_disk(self) -> None:
        step = self.service.begin("free")
        self.disk.free()
        self.service.end(step)

    def post(self) -> None:
        self.service.request("post", self.dice.choice(APPS))

    def look(self) -> None:
        self.service.command("status")
        self.service.request("health")
