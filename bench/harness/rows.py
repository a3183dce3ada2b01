"""What is measured, on which servers, and the target that each figure is held to."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial

from .figures import Metric, Sample, Sampler
from .instructions import small_call
from .messages import (
    ADD,
    CONFIRM,
    COUNT,
    ESCAPED,
    PLAIN,
    Request,
    call,
    invalid_call,
    length,
    listing,
)
from .over_http import announcement, idle_streams, load, load_with_jwt
from .over_stdio import catalogue, first_reply, in_process, in_two_processes, large_call, pipelined
from .servers import COMMANDS, Server

Measure = Callable[[Server], AbstractContextManager[Sampler]]


@dataclass(frozen=True)
class Case:
    label: str
    server: Server
    measure: Measure


@dataclass(frozen=True)
class Target:
    """A bound on the ratio of the row's first case to the case labelled `against`, or without one on its value."""

    metric: Metric
    against: str | None
    bound: float
    words: str


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    cases: list[Case]
    targets: tuple[Target, ...] = ()


def afresh(sample: Callable[[Server], Sample]) -> Measure:
    """For a measurement that starts its own process in every round."""
    return lambda server: nullcontext(lambda: sample(server))


def under(request: Request, *, legacy: bool = False) -> Measure:
    return lambda server: load(server, request, legacy=legacy)


def each(names: Iterable[str], measure: Measure, *flags: str) -> list[Case]:
    return [Case(name, Server(name, flags), measure) for name in names]


def ours(label: str, measure: Measure, *flags: str, cores: int = 1) -> Case:
    return Case(label, Server("Mortise", flags, cores), measure)


def less_cpu(times: float) -> Target:
    return Target(Metric.CPU, "rmcp", 1 / times, f"{times:g}× less CPU than rmcp")


def more_rate(times: float) -> Target:
    return Target(Metric.RATE, "rmcp", times, f"{times:g}× rmcp's rate")


def growing(key: str, title: str, request: Callable[[int], Request]) -> Row:
    def case(label: str, size: int) -> Case:
        return ours(label, afresh(lambda server: large_call(server, request(size))), "--extras")

    return Row(key, title, [case("100 KB", 100_000), case("1 MB", 1_000_000)])


def records(size: int, *, valid: bool) -> Request:
    count = size // len('{"id":100000,"name":"record"},')
    items = [{"id": 100_000 + n if valid else -99_999, "name": "record"} for n in range(count)]
    arguments = {"records": items}
    return call("tally", arguments, {"sum": count}) if valid else invalid_call("tally", arguments)


def keys(size: int, *, valid: bool) -> Request:
    count = size // len('"key-000000":100,')
    arguments = {"labels": {f"key-{n:06}": 100 if valid else "x" for n in range(count)}}
    return call("tally", arguments, {"sum": count}) if valid else invalid_call("tally", arguments)


def tools(count: int) -> Case:
    measure = afresh(lambda server: catalogue(server, count))
    return ours(f"{count:,}", measure, "--distinct-schemas", "--tools", str(count))


ALL = list(COMMANDS)
RUST = ["Mortise", "rmcp", "turbomcp"]
SMALL = under(ADD)

LOAD = [
    Row(
        "call",
        "Small call",
        each(ALL, SMALL),
        (less_cpu(3.5), Target(Metric.RATE, "floor", 0.8, "80% of the floor's rate")),
    ),
    Row("list", "List of 100 tools", each(ALL, under(listing(100))), (less_cpu(6),)),
    Row("string", "Call with a 100 KB string", each(ALL, under(length(PLAIN))), (less_cpu(3),)),
    Row("escapes", "100 KB string full of escapes", each(ALL, under(length(ESCAPED))), (less_cpu(2.5),)),
    Row("legacy", "Legacy call in a session", each(RUST, under(ADD, legacy=True)), (more_rate(2),)),
    Row(
        "progress",
        "Call with ten progress reports",
        each(RUST, under(COUNT), "--extras"),
        (more_rate(2),),
    ),
    Row(
        "jwt",
        "Call with a JWT seen before",
        [ours("RS256 token", load_with_jwt), ours("no token", SMALL)],
        (Target(Metric.CPU, "no token", 1.2, "within 20% of the CPU with no token"),),
    ),
    Row(
        "many",
        "Call among 10,000 tools",
        [ours("10,000 tools", SMALL, "--tools", "10000"), ours("100 tools", SMALL)],
        (Target(Metric.CPU, "100 tools", 1.05, "within 5% of the CPU among 100"),),
    ),
    Row(
        "filtered",
        "List with half of its tools hidden",
        [ours("51 of 100", under(listing(51)), "--guarded"), ours("all 100", under(listing(100)))],
        (Target(Metric.CPU, "all 100", 1, "no more CPU than the whole list"),),
    ),
    Row(
        "confirm",
        "Two-round confirmation",
        [ours("confirmation", under(CONFIRM), "--extras"), ours("small call", SMALL, "--extras")],
        (Target(Metric.CPU, "small call", 3.5, "the CPU of 3.5 small calls"),),
    ),
]
COUNTED = [
    Row(
        "instructions",
        "Small call",
        each(["Mortise", "rmcp", "floor"], afresh(small_call)),
        (Target(Metric.INSTRUCTIONS, None, 25, "25,000 instructions"),),
    ),
]
PIPELINED = [
    Row("stdio", "Pipelined calls over stdio", each(ALL, pipelined), (more_rate(10),)),
    Row(
        "threads",
        "Small calls with no network",
        [
            ours("two workers", afresh(in_process), cores=2),
            ours("one worker", afresh(in_process)),
            ours("two processes", afresh(in_two_processes)),
        ],
        (
            Target(Metric.RATE, "one worker", 1.8, "two workers at 1.8× the rate of one"),
            Target(Metric.RATE, "two processes", 0.9, "two workers at 90% of the rate of two processes"),
        ),
    ),
]
MEMORY = [
    Row(
        "streams",
        "Idle listen stream, 5,000 open",
        each(ALL, afresh(idle_streams)),
        (Target(Metric.MEMORY, "rmcp", 1 / 3, "a third of rmcp's memory"),),
    ),
]
ANNOUNCING = [
    Row(
        "announce",
        "One announcement to 5,000 listeners",
        each(["Mortise", "rmcp"], afresh(announcement), "--extras"),
    ),
]
WITHIN_HALF = (Target(Metric.TIME, "rmcp", 1.5, "within 1.5× rmcp's time"),)
START = [
    Row("spawn", "Spawn to first reply", each(ALL, afresh(first_reply)), WITHIN_HALF),
    Row(
        "distinct",
        "Spawn, with 100 different schemas",
        each(RUST, afresh(first_reply), "--distinct-schemas"),
        WITHIN_HALF,
    ),
]
ARGUMENTS = [
    growing("grow-string", "One string, valid", partial(length, ESCAPED)),
    growing(
        "grow-string-invalid",
        "One string, invalid",
        lambda size: invalid_call("add", {"a": "x" * size, "b": 3}),
    ),
    growing("grow-records", "Array of records, valid", partial(records, valid=True)),
    growing("grow-records-invalid", "Array of records, all invalid", partial(records, valid=False)),
    growing("grow-keys", "Object of many keys, valid", partial(keys, valid=True)),
    growing("grow-keys-invalid", "Object of many keys, all invalid", partial(keys, valid=False)),
]
CATALOGUE = [Row("grow-tools", "Start, and list every page", [*map(tools, (100, 1_000, 10_000))])]

SECTIONS = {
    "Requests over HTTP": LOAD,
    "Instructions over HTTP": COUNTED,
    "Calls without HTTP's sockets": PIPELINED,
    "Memory per stream": MEMORY,
    "Announcements": ANNOUNCING,
    "Start-up": START,
}
GROWTH = {"Growth with the arguments": ARGUMENTS, "Growth with the number of tools": CATALOGUE}
ROWS = [row for rows in (SECTIONS | GROWTH).values() for row in rows]
