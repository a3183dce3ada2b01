"""Counts the instructions of a request over HTTP, with valgrind."""

import socket
import subprocess
from contextlib import ExitStack
from functools import cache
from http.client import HTTPResponse
from pathlib import Path
from tempfile import TemporaryDirectory

from .figures import Metric, Sample
from .messages import ADD
from .over_http import CONNECTIONS
from .servers import Server, start_http

WAVES = 50


@cache
def small_call(server: Server) -> Sample:
    """It is nearly the same in every round, so it is counted once."""
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        counter = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={scratch}/counts"]
        process, port = stack.enter_context(start_http(server, under=counter))
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(CONNECTIONS)]
        # What the first requests set up is not counted.
        for waves, then in ((3, "--zero"), (WAVES, "--dump")):
            for _ in range(waves):
                _call_on_each(clients, port)
            subprocess.run(["callgrind_control", then, str(process.popen.pid)], capture_output=True, check=True)
        total = int(Path(scratch, "counts.1").read_text().partition("\ntotals:")[2].split()[0])
    return {Metric.INSTRUCTIONS: total / (WAVES * CONNECTIONS)}


def _call_on_each(clients: list[socket.socket], port: int) -> None:
    message = ADD.on_the_wire(port)
    for client in clients:
        client.sendall(message)
    for client in clients:
        response = HTTPResponse(client)
        response.begin()
        ADD.check(response.read())
