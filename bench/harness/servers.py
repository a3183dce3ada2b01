"""Builds and starts the servers, and reads what the kernel has counted for them."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "bench/peers"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))

CORES = sorted(os.sched_getaffinity(0))[:2]
SERVER_CORE, LOAD_CORE = CORES[0], CORES[-1]

COMMANDS: dict[str, list[str | Path]] = {
    "Mortise": [TARGET / "release/bench-server"],
    "rmcp": [PEERS / "target/release/peer-rmcp"],
    "turbomcp": [PEERS / "target/release/peer-turbomcp"],
    "TypeScript": ["node", PEERS / "typescript/node_modules/.built/server.js"],
    "Python": [sys.executable, PEERS / "python/server.py"],
    "floor": [PEERS / "target/release/peer-floor"],
}
INTERPRETED = ("TypeScript", "Python")


class BenchError(Exception):
    """A server misbehaved, so its figure would mean nothing."""


def build(name: str) -> None:
    release = ["cargo", "build", "--release", "--locked", "--package"]
    if name == "Mortise":
        subprocess.run([*release, "bench-server"], cwd=ROOT, check=True)
    elif name == "TypeScript":
        subprocess.run(["npx", "tsc"], cwd=PEERS / "typescript", stdout=sys.stderr, check=True)
    elif name != "Python":
        subprocess.run([*release, f"peer-{name}", "--target-dir=target"], cwd=PEERS, check=True)


@dataclass(frozen=True)
class Server:
    """How to start a server. It gets `cores` cores, and tokio starts a worker for each."""

    name: str
    flags: tuple[str, ...] = ()
    cores: int = 1
    first_core: int = 0


class Process:
    def __init__(self, popen: "subprocess.Popen[bytes]") -> None:
        assert popen.stdin and popen.stdout
        self.popen, self.stdin, self.stdout = popen, popen.stdin, popen.stdout

    def cpu(self) -> float:
        """Seconds of CPU so far, in user and kernel mode, over all threads."""
        return time.clock_gettime((~self.popen.pid << 3) | 2)  # What clock_getcpuclockid gives.

    def memory(self, field: str = "VmRSS") -> float:
        """Bytes of resident memory, now or (`VmHWM`) at the peak."""
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return 1024 * int(status.split(f"{field}:")[1].split()[0])

    def settle(self) -> None:
        """Waits out leftover work, which would otherwise slow down the next server's turn."""
        for _ in range(200):
            before = self.cpu()
            time.sleep(0.02)
            if self.cpu() - before < 0.001:
                return


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """Moves this process, and so any that it starts, to `cores`."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def start(server: Server, *more: str, under: Sequence[str] = ()) -> Iterator[Process]:
    """`under` is a command that runs the server, such as a profiler."""
    command = [*under, *COMMANDS[server.name], *server.flags, *more]
    with pinned(CORES[server.first_core :][: server.cores]):
        popen = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with popen:
        try:
            yield Process(popen)
        finally:
            popen.kill()


@contextmanager
def start_http(server: Server, under: Sequence[str] = ()) -> Iterator[tuple[Process, int]]:
    """Gives the process and its loopback port, once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with start(server, "--http", f"127.0.0.1:{port}", under=under) as process:
        deadline = time.monotonic() + 60
        while not _listens(port):
            if process.popen.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{server.name} did not start listening")
            time.sleep(0.01)
        yield process, port


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
