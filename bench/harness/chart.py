"""Draws the CPU time of Mortise, rmcp and the floor as a bar chart in SVG."""

from collections.abc import Iterator
from html import escape
from statistics import median

from .figures import Metric, figure
from .report import Results
from .rows import ROWS

KEYS = ("call", "list", "string", "escapes", "legacy", "progress", "stdio")
COLOURS = {"Mortise": "#0b62c4", "rmcp": "#d9822b", "floor": "#8c959f"}
WIDTH, LEFT, LONGEST, BAR, GAP = 760, 230, 410, 16, 14


def draw(results: Results) -> str:
    """Each workload has a scale of its own, on which its longest bar is full length."""
    shapes = [_text(12, 24, "Server CPU time for one request, in µs. Shorter is better.", 'font-weight="bold"')]
    top = 44
    for row in (row for row in ROWS if row.key in KEYS):
        cases = {name: results[row.key][name] for name in COLOURS if name in results[row.key]}
        times = {name: median(sample[Metric.CPU] for sample in samples) for name, samples in cases.items()}
        shapes += [_text(LEFT - 10, top + 12, row.title, 'text-anchor="end"'), *_bars(times, top)]
        top += BAR * len(times) + GAP
    size = f'width="{WIDTH}" height="{top}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>", ""])


def _bars(times: dict[str, float], top: int) -> Iterator[str]:
    for place, (name, time) in enumerate(times.items()):
        y, length = top + place * BAR, round(LONGEST * time / max(times.values()))
        yield f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR - 2}" fill="{COLOURS[name]}"/>'
        yield _text(LEFT + length + 6, y + 12, f"{name} {figure(time * Metric.CPU.scale)}", 'font-size="12"')


def _text(x: int, y: int, words: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
