"""Samples, the comparisons that are drawn from them, and their form on disk."""
import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from .errors import BenchError

Samples = dict[str, list[float]]  # for each contender, one value a round


def quartiles(values: list[float]) -> tuple[float, float, float]:
    if len(values) == 1:
        return values[0], values[0], values[0]
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return low, middle, high


@dataclass
class Row:
    """One kind of work. The first contender is compared, round by round, with the best of `rivals`."""

    work: str
    samples: Samples
    rivals: list[str] = field(default_factory=list)  # with none, the target is for the value itself
    target: float | None = None
    better: Literal["less", "more"] = "less"
    by: Literal["ratio", "difference"] = "ratio"

    def best_rival(self) -> str:
        best = min if self.better == "less" else max
        return best(self.rivals, key=lambda name: statistics.median(self.samples[name]))

    def outcomes(self) -> list[float]:
        own = next(iter(self.samples.values()))
        if not self.rivals:
            return own
        pairs = zip(own, self.samples[self.best_rival()], strict=True)
        return [ours / theirs if self.by == "ratio" else ours - theirs for ours, theirs in pairs]

    def is_met(self) -> bool:
        outcome = statistics.median(self.outcomes())
        if self.target is None:
            return True
        return outcome <= self.target if self.better == "less" else outcome >= self.target


@dataclass
class Table:
    title: str
    unit: str
    rows: list[Row]


@dataclass
class Result:
    """All that one section measured."""

    title: str
    quick: bool
    conditions: dict[str, str]
    tables: list[Table]

    def save(self, folder: Path, section: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{section}.json").write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, folder: Path, section: str) -> "Result":
        path = folder / f"{section}.json"
        if not path.exists():
            raise BenchError(f"there is no {path}; make it with `bench/run {section}`")
        saved = json.loads(path.read_text())
        tables = [Table(table["title"], table["unit"], [Row(**row) for row in table["rows"]])
                  for table in saved["tables"]]
        return cls(saved["title"], saved["quick"], saved["conditions"], tables)
