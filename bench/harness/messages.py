"""The requests that are sent, and what a right reply to each looks like."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from .servers import BenchError

Json = dict[str, Any]

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "bench", "version": "1.0.0"}
MEDIA = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@dataclass(frozen=True)
class Request:
    method: str
    params: Json
    is_right: Callable[[Json], bool]
    """Judges the final message."""
    marker: str = ""
    """Text that only a right reply holds, for checks that must keep up with the load."""
    count: int = 1
    """How often the marker occurs in a reply."""
    meta: Json = field(default_factory=dict)
    session: str | None = None
    """The legacy session. A request without one is modern."""
    token: str | None = None

    def body(self, number: int | str = 1) -> bytes:
        meta = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientInfo": CLIENT,
            "io.modelcontextprotocol/clientCapabilities": {},
        } | self.meta
        params = self.params if self.session else self.params | {"_meta": meta}
        return encode({"id": number, "method": self.method, "params": params})

    def headers(self) -> dict[str, str]:
        if self.session:
            return MEDIA | {"MCP-Protocol-Version": LEGACY, "Mcp-Session-Id": self.session}
        headers = MEDIA | {"MCP-Protocol-Version": MODERN, "Mcp-Method": self.method}
        if "name" in self.params:
            headers["Mcp-Name"] = self.params["name"]
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        return headers

    def on_the_wire(self, port: int) -> bytes:
        """The whole HTTP request."""
        body = self.body()
        headers = self.headers() | {"Host": f"127.0.0.1:{port}", "Content-Length": str(len(body))}
        return "\r\n".join(["POST /mcp HTTP/1.1", *map(": ".join, headers.items()), "", ""]).encode() + body

    def check(self, reply: bytes) -> Json:
        """Gives the final message of a JSON body, a line or an event stream, if it is right."""
        events = [line[5:] for line in reply.splitlines() if line.startswith(b"data:")]
        try:
            message: Json = json.loads(events[-1] if events else reply)
            if self.is_right(message):
                return message
        except (KeyError, ValueError):
            pass
        raise BenchError(f"wrong reply to {self.method}: {reply[:400]!r}")


def encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0"} | message, separators=(",", ":")).encode()


def post(port: int, headers: dict[str, str], body: bytes) -> tuple[HTTPResponse, bytes]:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/mcp", body, headers)
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


def open_session(port: int) -> str:
    params = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": CLIENT}
    response, reply = post(port, MEDIA, encode({"id": 0, "method": "initialize", "params": params}))
    session = response.getheader("Mcp-Session-Id")
    if session is None:
        raise BenchError(f"initialize gave no session: {reply[:400]!r}")
    headers = MEDIA | {"MCP-Protocol-Version": LEGACY, "Mcp-Session-Id": session}
    post(port, headers, encode({"method": "notifications/initialized"}))
    return session


def call(name: str, arguments: Json, output: Json) -> Request:
    return Request(
        "tools/call",
        {"name": name, "arguments": arguments},
        lambda reply: reply["result"]["structuredContent"] == output,
        marker=json.dumps(output, separators=(",", ":")),
    )


def invalid_call(name: str, arguments: Json) -> Request:
    params = {"name": name, "arguments": arguments}
    return Request("tools/call", params, lambda reply: reply["error"]["code"] == -32602)


def length(unit: str, size: int = 100_000) -> Request:
    return call("length", {"text": unit * (size // len(unit))}, {"length": size})


def listing(tools: int) -> Request:
    return Request(
        "tools/list",
        {},
        lambda reply: len(reply["result"]["tools"]) == tools,
        marker='"inputSchema"',
        count=tools,
    )


def says(text: str) -> Callable[[Json], bool]:
    return lambda reply: bool(reply["result"]["content"][0]["text"] == text)


PLAIN = "lorem ipsum sit "
ESCAPED = '\tlet s = "a\\b";\n'  # Five of its sixteen characters need an escape.

ADD = call("add", {"a": 2, "b": 3}, {"sum": 5})
COUNT = Request(
    "tools/call",
    {"name": "count", "arguments": {}},
    says("counted"),
    marker='"jsonrpc"',
    count=11,
    meta={"progressToken": "p"},
)
CONFIRM = Request(
    "tools/call",
    {"name": "confirm", "arguments": {}},
    lambda reply: "confirm" in reply["result"]["inputRequests"],
    marker='"confirmed"',
    meta={"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}},
)
ANNOUNCE = Request("tools/call", {"name": "announce", "arguments": {}}, says("announced"))
LISTEN = Request("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, bool)
