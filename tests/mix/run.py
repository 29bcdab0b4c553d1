"""Runs the clients, the events and a health check against one lull, and reports what the oracle found."""
import argparse
import itertools
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Iterator

from harness.build import LULL

from .client import pay
from .crowd import CLIENTS, Crowd
from .events import EVENTS, Events
from .oracle import Oracle
from .plan import TABLES, Plan, Visit
from .site import HANGING, Site

REQUESTS = 20_000
REQUESTS_PER_EVENT = 500
HEALTH_PAUSE_SECONDS = 0.02
CASES_SHOWN = 4
LOG_LINES_SHOWN = 30
TRAITS = [*itertools.chain(*TABLES), *EVENTS]


class Mix:
    def __init__(self, site: Site, options: argparse.Namespace) -> None:
        self.site = site
        self.options = options
        self.oracle = Oracle(site.ledger)
        self.crowd = Crowd(self.visits())
        self.deck = [name for name in EVENTS if name not in options.without]
        self.events_done = 0

        self.lock = threading.Lock()  # guards all that follows
        self.traits: Counter[str] = Counter()
        self.verdicts: Counter[str] = Counter()
        self.findings: dict[str, list[str]] = {}  # the cases of each fault

    def visits(self) -> Iterator[Visit]:
        plan = Plan(self.options.seed, set(self.options.without))
        if self.options.visit:
            yield plan.visit(self.options.visit)
            return
        for number in itertools.count(1):
            if self.crowd.dealt >= self.options.requests and self.events_done >= len(self.deck):
                return
            yield plan.visit(number)

    def report(self, fault: str, case: str = "", fatal: bool = False) -> None:
        with self.lock:
            self.findings.setdefault(fault, []).append(f"after {self.crowd.dealt:,} requests {case}".strip())
            if fatal or sum(map(len, self.findings.values())) >= self.options.findings:
                self.crowd.end()

    def play(self, visit: Visit) -> None:
        with self.lock:
            self.traits.update(visit.traits())
        for outcome in pay(visit, self.site.addresses[visit.transport]):
            verdict, fault = self.oracle.judge(outcome)
            with self.lock:
                self.verdicts[verdict] += 1
            if fault:
                self.report(fault, f"in {visit}: {outcome.request} got {outcome}")
            if fault and self.crowd.over:
                return

    def be_a_client(self) -> None:
        while visit := self.crowd.begin_visit():
            try:
                self.play(visit)
            except OSError as error:
                self.report(repr(error), f"in {visit}")
            finally:
                self.crowd.end_visit()

    def cause_events(self) -> None:
        dice = random.Random(f"{self.options.seed} events")
        events = Events(self.site, self.oracle, self.crowd, dice)
        spacing = min(REQUESTS_PER_EVENT, self.options.requests // (2 * len(EVENTS)))
        due = 0
        for name in events.deal(self.deck):
            due += dice.randint(spacing // 2, spacing * 3 // 2)
            if not self.crowd.wait_dealt(due):
                return
            with self.lock:
                self.traits[name] += 1
            try:
                events.cause(name)
            except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
                self.report(f"a failed {name}", f"({error})", fatal=True)
            self.events_done += 1

    def check_health(self, transport: str) -> None:
        try:
            with self.site.connect(transport) as connection:
                response = connection.get("/~/health")
            apps = response.json()["apps"] if response.status == 503 else []
            failed = [app["name"] for app in apps if app["state"] == "failed"]
            if response.status != 200 and failed != [HANGING]:
                self.report(f"health gave {response.status}", response.text[:300])
        except OSError as error:
            self.report("health gave no answer", repr(error), fatal=isinstance(error, TimeoutError))

    def watch(self) -> None:
        for transport in itertools.cycle(self.site.addresses):
            if self.crowd.allowed != 1 and not self.options.visit:  # a lone client has lull to itself
                self.check_health(transport)
            for crash in self.site.take_crashes():
                self.report(crash)
            self.audit_ledger()
            if self.crowd.over:
                return
            time.sleep(HEALTH_PAUSE_SECONDS)

    def audit_ledger(self) -> None:
        for fault, order in self.oracle.ledger.take_problems():
            self.report(fault, f"in {order}")

    def run(self) -> None:
        jobs = [self.watch, self.cause_events, *[self.be_a_client] * CLIENTS]
        pool = ThreadPoolExecutor(len(jobs))
        try:
            for job in as_completed([pool.submit(each) for each in jobs]):
                job.result()
        finally:
            self.crowd.end()
            pool.shutdown()
            for problem in self.site.close():
                self.report(problem)
        self.audit_ledger()


def trait_list(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in TRAITS]:
        raise argparse.ArgumentTypeError(f"unknown trait {unknown[0]!r}; choose from {', '.join(TRAITS)}")
    return names


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak --mix", description=__doc__)
    parser.add_argument("--binary", type=Path, default=LULL, metavar="PATH",
                        help="the lull to test; by default that of $LULL_BUILD")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000), metavar="N",
                        help="by default a new one")
    parser.add_argument("--requests", type=positive, default=REQUESTS, metavar="N",
                        help=f"at least that many, and each event once; {REQUESTS} by default")
    parser.add_argument("--valgrind", action="store_true", help="run lull under it; any error fails the run")
    parser.add_argument("--without", type=trait_list, action="extend", default=[], metavar="TRAIT,...",
                        help="leave out these of: " + ", ".join(TRAITS))
    parser.add_argument("--visit", type=positive, metavar="N", help="only this one of the seed's visits")
    parser.add_argument("--findings", type=positive, default=1, metavar="N",
                        help="go on until there are that many")
    options = parser.parse_args(arguments)
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}; build it, or name another with --binary")
    if options.valgrind and not shutil.which("valgrind"):
        parser.error("valgrind is not installed")
    return options


def repeating_command(options: argparse.Namespace) -> str:
    words = ["scripts/soak", "--mix", "--binary", options.binary, "--seed", options.seed,
             "--requests", options.requests]
    if options.valgrind:
        words.append("--valgrind")
    if options.without:
        words += ["--without", ",".join(options.without)]
    if options.visit:
        words += ["--visit", options.visit]
    if options.findings > 1:
        words += ["--findings", options.findings]
    return shlex.join(map(str, words))


def print_tally(mix: Mix, seconds: float) -> None:
    print(f"{mix.crowd.dealt:,} requests in {seconds:.0f} s, and {mix.site.service.starts:,} starts of lull")
    for verdict, count in mix.verdicts.most_common():
        print(f"{count:>11,} {verdict}")
    for table in [*TABLES, EVENTS]:
        print(", ".join(f"{name} {mix.traits[name]:,}" for name in table))
    print(f"POSTs on a kept connection {mix.oracle.ledger.kept_posts:,}")


def print_findings(mix: Mix) -> None:
    lines = ["", "The end of lull's log:", *mix.site.service.log.splitlines()[-LOG_LINES_SHOWN:], ""]
    for fault, cases in mix.findings.items():
        lines += [f"FOUND {len(cases):,} × {fault}", *(f"    {case}" for case in cases[:CASES_SHOWN])]
    lines += ["", f"The config, the log and the ledger stay in {mix.site.folder}",
              f"Seed {mix.options.seed} failed. To repeat it: {repeating_command(mix.options)}"]
    print(*lines, sep="\n", file=sys.stderr)


def main(arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    print(f"Seed {options.seed}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="lull-mix-", dir="/tmp"))
    mix = Mix(Site(folder, options.binary, options.valgrind), options)
    began = time.monotonic()
    try:
        mix.run()
    finally:
        print_tally(mix, time.monotonic() - began)
        sys.stdout.flush()
        if mix.findings:
            print_findings(mix)
        else:
            shutil.rmtree(folder)
    return 1 if mix.findings else 0
