"""Puts results into docs/performance.md, each between <!-- NAME --> and <!-- /NAME -->."""
import re
from pathlib import Path

from . import chart, markdown
from .errors import BenchError
from .results import Result

PAGE, CHART = "performance.md", "performance.svg"


def publish(results: dict[str, Result], docs: Path) -> None:
    if quick := [name for name, result in results.items() if result.quick]:
        raise BenchError(f"quick runs are not published; measure again: {' '.join(quick)}")
    parts = {name: f"{markdown.tables_text(result)}\n{markdown.origin_text(result)}"
             for name, result in results.items()}
    parts["summary"] = markdown.conditions_text(list(results.values()), omit=markdown.OF_EACH_SECTION)
    page = (docs / PAGE).read_text()
    for name, part in parts.items():
        place = re.search(rf"<!-- {name} -->\n(.*)<!-- /{name} -->", page, re.DOTALL)
        if not place:
            raise BenchError(f"{docs / PAGE} lacks <!-- {name} --> and <!-- /{name} -->")
        page = f"{page[:place.start(1)]}\n{part}\n{page[place.end(1):]}"
    (docs / PAGE).write_text(page)
    if set(chart.SHOWN) <= set(results):
        (docs / CHART).write_text(chart.svg(results))
