"""Measurements over the standard streams: pipelining, start-up and growth."""

import os
import select
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from statistics import median
from subprocess import PIPE, Popen

from .figures import Metric, Sample, Sampler
from .messages import ADD, Json, Request
from .servers import COMMANDS, INTERPRETED, SERVER_CORE, BenchError, Process, Server, pinned, start

WINDOW = 1_000
"""The most calls that are sent and not yet answered."""
BATCH = 100


def _ask(process: Process, request: Request, body: bytes | None = None) -> Json:
    process.stdin.write((body or request.body()) + b"\n")
    process.stdin.flush()
    return request.check(process.stdout.readline())


@contextmanager
def pipelined(server: Server) -> Iterator[Sampler]:
    """One server for all rounds, each half a second of calls that do not wait for replies."""
    lines = [ADD.body(number) + b"\n" for number in range(100 * WINDOW)]
    batches = [b"".join(lines[at : at + BATCH]) for at in range(0, len(lines), BATCH)]
    with start(server) as process:
        _ask(process, ADD)
        os.set_blocking(process.stdin.fileno(), False)
        _pipeline(process, batches)
        yield lambda: _pipeline(process, batches)


def _pipeline(process: Process, batches: list[bytes]) -> Sample:
    stdin, stdout = process.stdin.fileno(), process.stdout.fileno()
    unsent, sent, answered = memoryview(b""), 0, 0
    replies: list[bytes] = []
    started, before = time.perf_counter(), process.cpu()
    while (sending := time.perf_counter() - started < 0.5) or answered < sent:
        if sending and not unsent and sent + BATCH - answered <= WINDOW:
            unsent = memoryview(batches[sent // BATCH % len(batches)])
            sent += BATCH
        readable, writable, _ = select.select([stdout], [stdin] if unsent else [], [], 60)
        if writable:
            unsent = unsent[os.write(stdin, unsent) :]
        if readable:
            replies.append(os.read(stdout, 1 << 16))
            answered += replies[-1].count(b"\n")
        if not (writable or (readable and replies[-1])):
            raise BenchError(f"the server stopped after {answered} replies of {sent}")
    elapsed, cpu = time.perf_counter() - started, process.cpu() - before
    if (right := b"".join(replies).count(ADD.marker.encode())) != sent:
        raise BenchError(f"{right} right replies to {sent} pipelined calls")
    return {Metric.CPU: cpu / sent, Metric.RATE: sent / elapsed}


def first_reply(server: Server) -> Sample:
    """From before the process is spawned until its reply to a call has been read."""
    times, memory, body = [], [], ADD.body()
    # On the server's core, so that moving there is not part of the time.
    with pinned([SERVER_CORE]):
        for _ in range(1 if server.name in INTERPRETED else 15):
            started = time.perf_counter()
            with start(server) as process:
                _ask(process, ADD, body)
                times.append(time.perf_counter() - started)
                memory.append(process.memory())
    return {Metric.TIME: median(times), Metric.MEMORY: median(memory)}


def large_call(server: Server, request: Request) -> Sample:
    """The CPU time and instructions of one call, and how far it raises the peak memory of a fresh process."""
    body, repeats = request.body(), 10
    with start(server) as process:
        _ask(process, ADD)
        idle = process.memory()
        _ask(process, request, body)
        peak, before = process.memory("VmHWM"), process.cpu()
        for _ in range(repeats):
            _ask(process, request, body)
        cpu = (process.cpu() - before) / repeats
    instructions = _instructions(server, body, 2) - _instructions(server, body, 1)
    return {Metric.CPU: cpu, Metric.INSTRUCTIONS: instructions, Metric.MEMORY: peak - idle}


@cache
def _instructions(server: Server, body: bytes, calls: int) -> int:
    """All that a process executes which serves so many calls. It is the same in every round."""
    counter = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={os.devnull}"]
    command = [*counter, *COMMANDS[server.name], *server.flags]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as popen:
        process = Process(popen)
        for _ in range(calls):
            process.stdin.write(body + b"\n")
            process.stdin.flush()
            process.stdout.readline()
        return int(popen.communicate()[1].split(b"Collected :")[1].split()[0])


def catalogue(server: Server, tools: int) -> Sample:
    """All that it takes to start a server and list every page of its tools."""
    with start(server) as process:
        listed = 0
        params: Json = {}
        while True:
            page = _ask(process, Request("tools/list", params, lambda reply: "result" in reply))
            listed += len(page["result"]["tools"])
            if "nextCursor" not in page["result"]:
                break
            params = {"cursor": page["result"]["nextCursor"]}
        if listed != tools:
            raise BenchError(f"{listed} tools were listed, of {tools}")
        return {Metric.CPU: process.cpu(), Metric.MEMORY: process.memory("VmHWM")}


def in_process(server: Server) -> Sample:
    """The server calls its own HTTP service from every worker, so no core goes to the load."""
    with start(server, "--self-load") as process:
        calls, seconds = map(float, process.stdout.readline().split())
        return {Metric.CPU: process.cpu() / calls, Metric.RATE: calls / seconds}


def in_two_processes(server: Server) -> Sample:
    """The same on each core at once. They share nothing, so this is the most that the machine gives."""
    with ExitStack() as stack:
        processes = [stack.enter_context(start(replace(server, first_core=core), "--self-load")) for core in (0, 1)]
        runs = [[*map(float, process.stdout.readline().split())] for process in processes]
        cpu = sum(process.cpu() for process in processes) / sum(calls for calls, _ in runs)
        return {Metric.CPU: cpu, Metric.RATE: sum(calls / seconds for calls, seconds in runs)}
