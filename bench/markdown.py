"""Writes results as Markdown."""
from .results import Result, Row, Table, quartiles

OF_EACH_SECTION = ("Date", "lull", "libmicrohttpd")


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.{0 if size >= 100 or size == 0 else 1 if size >= 10 else 2}f}"


def sample_cell(values: list[float] | None) -> str:
    if not values:
        return ""
    low, middle, high = quartiles(values)
    spread = f" ±{(high - low) / 2 / middle:.0%}" if len(values) > 1 and middle > 0 else ""
    return number(middle) + spread


def suffix(row: Row, unit: str) -> str:
    return "×" if row.rivals and row.by == "ratio" else f" {unit}"


def comparison_cell(row: Row, unit: str) -> str:
    if not row.rivals:
        return ""
    low, middle, high = quartiles(row.outcomes())
    relation = "" if row.by == "ratio" else " more than"
    return f"**{number(middle)}{suffix(row, unit)}**{relation} {row.best_rival()} " \
           f"({number(low)} to {number(high)})"


def target_cell(row: Row, unit: str) -> str:
    if row.target is None:
        return ""
    sign = "≤" if row.better == "less" else "≥"
    return f"{sign} {row.target:g}{suffix(row, unit)}: {'met' if row.is_met() else '**missed**'}"


def table_text(table: Table) -> str:
    names = dict.fromkeys(name for row in table.rows for name in row.samples)
    columns = [
        [f"{table.title}, {table.unit}", *(row.work for row in table.rows)],
        *([name, *(sample_cell(row.samples.get(name)) for row in table.rows)] for name in names),
        ["Compared", *(comparison_cell(row, table.unit) for row in table.rows)],
        ["Target", *(target_cell(row, table.unit) for row in table.rows)],
    ]
    filled = [[heading, "---", *cells] for heading, *cells in columns if any(cells)]
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*filled))


def tables_text(result: Result) -> str:
    return "\n".join(map(table_text, result.tables))


def origin_text(result: Result) -> str:
    date, lull, library = (result.conditions[name] for name in OF_EACH_SECTION)
    return f"Measured on {date}, at {lull} with libmicrohttpd {library}.\n"


def conditions_text(results: list[Result], omit: tuple[str, ...] = ()) -> str:
    """Sections may stem from several runs, so each condition lists all of its values."""
    values: dict[str, dict[str, None]] = {}
    for result in results:
        for name, value in result.conditions.items():
            values.setdefault(name, {})[value] = None
    return "".join(f"- {name}: {'; '.join(seen)}\n" for name, seen in values.items() if name not in omit)


def score_text(results: list[Result]) -> str:
    rows = [row for result in results for table in result.tables for row in table.rows
            if row.target is not None]
    return f"{sum(row.is_met() for row in rows)} of {len(rows)} targets are met.\n"


def summary_text(results: list[Result]) -> str:
    return f"{conditions_text(results)}\n{score_text(results)}"
