"""Measures Mortise beside its peers, and prints the figures as Markdown."""

import argparse
import os
import re
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial

from . import chart, footprint
from .figures import Sample
from .report import Results, render
from .rows import ROWS, Case
from .servers import COMMANDS, CORES, LOAD_CORE, ROOT, BenchError, build

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/performance.svg"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument(
        "command",
        nargs="?",
        choices=["build", "footprint"],
        help="only build the servers, or measure the builds of two minimal ones",
    )
    for flag, names in (("--rows", [row.key for row in ROWS]), ("--servers", list(COMMANDS))):
        parser.add_argument(
            flag,
            type=partial(select, names=names),
            default=names,
            help=f"some of {', '.join(names)}, joined by commas; * matches any text",
        )
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--no-build", action="store_true", help="use the binaries as they are")
    parser.add_argument("--write", action="store_true", help="also update docs/performance.md and its chart")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    whole = len(options.rows) == len(ROWS) and len(options.servers) == len(COMMANDS)
    if options.write and not (whole and options.rounds >= 5):
        parser.error("--write needs every row and server, and five rounds or more")
    return options


def select(text: str, names: list[str]) -> list[str]:
    patterns = [pattern.strip().lower() for pattern in text.split(",")]
    for pattern in patterns:
        if not any(fnmatch(name.lower(), pattern) for name in names):
            raise argparse.ArgumentTypeError(f"{pattern!r} is none of {', '.join(names)}")
    return [name for name in names if any(fnmatch(name.lower(), each) for each in patterns)]


def interleave(cases: list[Case], rounds: int) -> dict[str, list[Sample]]:
    """Gives each case one turn in every round, and starts each round with a different one."""
    samples: dict[str, list[Sample]] = {case.label: [] for case in cases}
    with ExitStack() as stack:
        turns = [(case.label, stack.enter_context(case.measure(case.server))) for case in cases]
        for _ in range(rounds):
            for label, sample in turns:
                try:
                    samples[label].append(sample())
                except BenchError as error:
                    raise BenchError(f"{label}: {error}") from error
            turns.append(turns.pop(0))
    return samples


def measure(options: argparse.Namespace) -> tuple[Results, bool]:
    """Gives the samples, and whether every row is among them."""
    if len(CORES) < 2:
        sys.exit("error: the benchmark needs two cores, one for the server and one for the load")
    os.sched_setaffinity(0, [LOAD_CORE])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    results: Results = {}
    complete, started = True, time.monotonic()
    for row in ROWS:
        cases = [case for case in row.cases if case.server.name in options.servers]
        if row.key not in options.rows or not cases:
            continue
        print(f"== {time.monotonic() - started:3.0f} s: {row.key}", file=sys.stderr)
        try:
            results[row.key] = interleave(cases, options.rounds)
        except (BenchError, OSError, subprocess.CalledProcessError) as error:
            print(f"error: {row.key} is left out: {error}", file=sys.stderr)
            complete = False
    print(f"== {time.monotonic() - started:3.0f} s: done", file=sys.stderr)
    return results, complete


def write(section: str, text: str) -> None:
    between = re.compile(rf"(?<=<!-- {section} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, found = between.subn(lambda _: f"{text}\n", PAGE.read_text(), count=1)
    if not found:
        sys.exit(f"error: {PAGE.name} has no section marked <!-- {section} -->")
    PAGE.write_text(page)


def main() -> None:
    options = parse()
    if options.command == "footprint":
        section, text, complete = "bench/run footprint", footprint.measure(), True
    else:
        for name in [] if options.no_build else options.servers:
            build(name)
        if options.command == "build":
            return
        results, complete = measure(options)
        section, text = "bench/run", render(results, options.rounds)
        if options.write and complete:
            CHART.write_text(chart.draw(results))
    print(text)
    if not complete:
        sys.exit("error: some rows failed; see above")
    if options.write:
        write(section, text)


main()
