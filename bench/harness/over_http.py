"""Measurements over HTTP: load from wrk, and crowds of listen streams."""

import json
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.client import HTTPResponse
from pathlib import Path
from tempfile import NamedTemporaryFile

from .figures import Metric, Sample, Sampler
from .issuer import issuer
from .messages import ADD, ANNOUNCE, CONFIRM, LISTEN, Request, open_session, post
from .servers import INTERPRETED, BenchError, Process, Server, start_http

CONNECTIONS = 32
STREAMS = 5_000


@contextmanager
def load(server: Server, request: Request, *, legacy: bool = False) -> Iterator[Sampler]:
    """One server for all rounds, each a second of `request` on every connection."""
    with start_http(server) as (process, port):
        if legacy:
            request = replace(request, session=open_session(port))
        if server.name in INTERPRETED:
            _wrk(process, port, request)  # For the JIT compiler and lazy imports.
        yield lambda: _wrk(process, port, request)


@contextmanager
def load_with_jwt(server: Server) -> Iterator[Sampler]:
    with issuer() as (url, sign), start_http(replace(server, flags=("--issuer", url))) as started:
        process, port = started
        if post(port, ADD.headers(), ADD.body())[0].status != 401:
            raise BenchError("a call without a token was let in")
        request = replace(ADD, token=sign(f"http://127.0.0.1:{port}/mcp"))
        yield lambda: _wrk(process, port, request)


def _wrk(process: Process, port: int, request: Request) -> Sample:
    response, reply = post(port, request.headers(), request.body())
    request.check(reply)

    # Reading replies in Lua would make wrk the bottleneck. Where every right reply has one size,
    # the count of bytes received proves as much.
    size = None if request.session or request is CONFIRM else _size_on_the_wire(response)
    mode = "fixed" if size else "confirm" if request is CONFIRM else "checked"
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", "-d1s", "--timeout=10s"]
    command += [f"-H{name}: {value}" for name, value in request.headers().items()]
    command += [f"-s{Path(__file__).with_name('load.lua')}", f"http://127.0.0.1:{port}/mcp"]
    with NamedTemporaryFile(buffering=0) as body:
        body.write(request.body(1 if size else "#########"))
        command += [mode, body.name, request.marker, str(request.count)]
        before = process.cpu()
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        cpu = process.cpu() - before
    process.settle()

    run = json.loads(output.splitlines()[-1])
    done = run["requests"] if size else run["right"]
    unfinished = (run["bytes"] - done * size) / size if size else 0
    if run["wrong"] or not done or not 0 <= unfinished < CONNECTIONS:
        raise BenchError(f"wrong replies under load: {run}, expecting {size or request.marker}")
    rate = done / run["microseconds"] * 1e6
    return {Metric.CPU: cpu / done, Metric.RATE: rate, Metric.P99: run["p99"] / 1e6}


def _size_on_the_wire(response: HTTPResponse) -> int | None:
    body = response.getheader("Content-Length")
    if body is None:
        return None
    lines = [f"HTTP/1.1 200 {response.reason}", *map(": ".join, response.getheaders()), ""]
    return sum(len(line) + 2 for line in lines) + int(body)


def idle_streams(server: Server) -> Sample:
    """The resident memory that one more listen stream takes, in a fresh process."""
    with ExitStack() as sockets, start_http(server) as (process, port):
        _listen(sockets, port, 1)
        before = process.memory()
        _listen(sockets, port, STREAMS)
        process.settle()
        return {Metric.MEMORY: (process.memory() - before) / STREAMS}


def announcement(server: Server) -> Sample:
    """From the call that announces a change until the last listener has read it."""
    with ExitStack() as sockets, start_http(server) as (process, port):
        streams = _listen(sockets, port, STREAMS)
        process.settle()
        started, before = time.perf_counter(), process.cpu()
        ANNOUNCE.check(post(port, ANNOUNCE.headers(), ANNOUNCE.body())[1])
        for stream in streams:
            _read_until(stream, b"notifications/tools/list_changed")
        return {Metric.CPU: process.cpu() - before, Metric.TIME: time.perf_counter() - started}


def _listen(sockets: ExitStack, port: int, count: int) -> list[socket.socket]:
    message = LISTEN.on_the_wire(port)
    streams: list[socket.socket] = []
    while len(streams) < count:
        # Few enough at once for any server's accept queue.
        batch = [sockets.enter_context(_connect(port)) for _ in range(min(50, count - len(streams)))]
        for stream in batch:
            stream.sendall(message)
        for stream in batch:
            _read_until(stream, b"notifications/subscriptions/acknowledged")
        streams += batch
    return streams


def _connect(port: int) -> socket.socket:
    stream = socket.create_connection(("127.0.0.1", port), timeout=60)
    # Closing leaves no TIME_WAIT behind, or the rounds would use up the ports.
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return stream


def _read_until(stream: socket.socket, marker: bytes) -> None:
    received = b""
    while marker not in received:
        more = stream.recv(4096)
        received += more
        if not more or b'"error"' in received:
            raise BenchError(f"a stream lacks {marker!r}: {received[:400]!r}")
