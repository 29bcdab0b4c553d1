"""Draws the first row of some sections as bars, in one SVG."""
from html import escape

from .markdown import number
from .results import Result, Table, quartiles

SHOWN = ["apps", "front", "files", "handler", "proxy", "php"]
COLUMNS = 2
MARGIN = 20
PANEL_WIDTH, PANEL_HEIGHT = 430, 160
LABEL_WIDTH, LONGEST_BAR = 160, 200
BARS_TOP, BAR_STEP, BAR_HEIGHT = 46, 24, 16
OWN_COLOUR, OTHER_COLOUR, INK, FAINT_INK = "#2f6fde", "#b4bcc8", "#1f2328", "#59636e"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def panel(table: Table) -> list[str]:
    """Bars are medians from zero, and the lines on them span the middle half of the rounds."""
    row = table.rows[0]
    spans = {name: quartiles(values) for name, values in row.samples.items()}
    scale = LONGEST_BAR / max(high for _, _, high in spans.values())
    parts = [text(0, 14, table.title, 'font-size="15" font-weight="bold"'),
             text(0, 32, f"{row.work}: {table.unit}, {row.better} is better", f'fill="{FAINT_INK}"')]
    for index, (name, (low, middle, high)) in enumerate(spans.items()):
        top = BARS_TOP + index * BAR_STEP
        baseline = top + BAR_HEIGHT - 3
        colour = OWN_COLOUR if name.startswith("lull") else OTHER_COLOUR
        parts += [
            text(LABEL_WIDTH - 8, baseline, name, 'text-anchor="end"'),
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{middle * scale:.1f}" height="{BAR_HEIGHT}" '
            f'fill="{colour}"/>',
            f'<path d="M{LABEL_WIDTH + low * scale:.1f} {top + BAR_HEIGHT // 2}h{(high - low) * scale:.1f}" '
            f'stroke="{INK}"/>',
            text(LABEL_WIDTH + high * scale + 6, baseline, number(middle)),
        ]
    return parts


def svg(results: dict[str, Result]) -> str:
    width = 2 * MARGIN + COLUMNS * PANEL_WIDTH
    height = MARGIN + len(SHOWN) // COLUMNS * PANEL_HEIGHT
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">',
             "<title>lull beside other servers</title>",
             f'<rect width="{width}" height="{height}" rx="6" fill="white"/>']
    for index, name in enumerate(SHOWN):
        down, across = divmod(index, COLUMNS)
        x, y = MARGIN + across * PANEL_WIDTH, MARGIN + down * PANEL_HEIGHT
        lines += [f'<g transform="translate({x} {y})">', *panel(results[name].tables[0]), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
