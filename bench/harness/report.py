"""Turns the samples of a run into Markdown."""

import json
import platform
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median

from .figures import Metric, Sample, with_spread
from .rows import GROWTH, ROWS, SECTIONS, Row
from .servers import PEERS

Results = dict[str, dict[str, list[Sample]]]
"""The samples of every round, by a row's key and a case's label."""


def table(head: Sequence[str], lines: Sequence[Sequence[str]], words: int) -> str:
    """The first `words` columns hold text, and the rest figures."""
    rule = ["---"] * words + ["--:"] * (len(head) - words)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *lines])


def render(results: Results, rounds: int) -> str:
    parts = [_setting(rounds)]
    if targets := list(_targets(results)):
        head = ["Workload", "Target", "Met", "Measure", "Result", "In single rounds"]
        parts += ["### Targets", table(head, targets, 4)]
    for sections, layout in ((SECTIONS, _by_case), (GROWTH, _by_size)):
        for title, rows in sections.items():
            if measured := [row for row in rows if row.key in results]:
                parts += [f"### {title}", layout(measured, results)]
    return "\n\n".join(parts)


def _values(samples: list[Sample], metric: Metric) -> list[float]:
    return [sample[metric] * metric.scale for sample in samples]


def _metrics(row: Row, results: Results) -> list[Metric]:
    return list(next(iter(results[row.key].values()))[0])


def _targets(results: Results) -> Iterator[list[str]]:
    for row in ROWS:
        cases = results.get(row.key, {})
        for target in row.targets:
            if row.cases[0].label not in cases or target.against not in [None, *cases]:
                continue
            values, unit = _values(cases[row.cases[0].label], target.metric), ""
            if target.against:
                # Taken within each round, so that the machine's drift between rounds cancels out.
                theirs = _values(cases[target.against], target.metric)
                values, unit = [one / other for one, other in zip(values, theirs, strict=True)], "×"
            middle = median(values)
            met = middle >= target.bound if target.metric is Metric.RATE else middle <= target.bound
            if target.bound < 0.8:
                values, unit = [1 / each for each in values], "× less"
            words = [row.title, target.words, "yes" if met else "**no**", target.metric.title]
            yield [*words, f"{median(values):.2f}{unit}", f"{min(values):.2f} to {max(values):.2f}"]


def _by_case(rows: list[Row], results: Results) -> str:
    metrics = _metrics(rows[0], results)
    lines = [
        [row.title if place == 0 else "", label] + [with_spread(_values(samples, metric)) for metric in metrics]
        for row in rows
        for place, (label, samples) in enumerate(results[row.key].items())
    ]
    return table(["Workload", "Server", *(metric.title for metric in metrics)], lines, 2)


def _by_size(rows: list[Row], results: Results) -> str:
    lines = []
    for row in rows:
        for place, metric in enumerate(_metrics(row, results)):
            sizes = [_values(samples, metric) for samples in results[row.key].values()]
            small, large = median(sizes[-2]), median(sizes[-1])
            growth = f"{large / small:.1f}×" if small else ""
            title = row.title if place == 0 else ""
            lines.append([title, metric.title, *map(with_spread, sizes), growth])
    return table(["Workload", "Measure", *results[rows[0].key], "Last 10× costs"], lines, 2)


def machine() -> str:
    cpus = Path("/proc/cpuinfo").read_text()
    model = cpus.partition("model name")[2].partition(":")[2].partition("\n")[0].strip()
    kernel = platform.release().partition("-")[0]
    rust = _output("rustc", "--version").split()[1]
    return f"{cpus.count('processor')} cores of {model or platform.machine()}, Linux {kernel}, Rust {rust}"


def _setting(rounds: int) -> str:
    locked = tomllib.loads((PEERS / "Cargo.lock").read_text())["package"]
    crates = {crate["name"]: crate["version"] for crate in locked}
    packages = json.loads((PEERS / "typescript/package.json").read_text())["dependencies"]
    return (
        f"Measured on {machine()}. Medians of {rounds} rounds.\n"
        f"Peers: rmcp {crates['rmcp']}, turbomcp {crates['turbomcp']},\n"
        f"TypeScript SDK {packages['@modelcontextprotocol/server']} "
        f"on Node {_output('node', '--version').lstrip('v')}, "
        f"Python SDK {version('mcp')} on CPython {platform.python_version()}, "
        f"and hyper {crates['hyper']} as the floor."
    )


def _output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
