"""Each door as a function that calls an operation and times it."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from support import Rpc, serving

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "sdk/python"))

import sendonce  # noqa: E402

Json = dict[str, Any]
Door = Callable[[str, Json], tuple[float, Any]]
"""Gives the milliseconds and the result."""


def timed(call: Callable[[str, Json], Any]) -> Door:
    def door(method: str, params: Json) -> tuple[float, Any]:
        start = time.perf_counter()
        result = call(method, params)
        return 1000 * (time.perf_counter() - start), result

    return door


@contextmanager
def talking(*words: str | Path) -> Iterator[Callable[[str, Json], Any]]:
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = Rpc(process)
        yield lambda method, params: client.each(method, [params])[0]


@contextmanager
def command_line(binary: Path, ledger: Path) -> Iterator[Door]:
    """A new process for each call. A running host keeps the pages and Python's state between them."""

    def call(method: str, params: Json) -> Any:
        words: list[str | Path] = [binary, "call", method, "-", "--dir", ledger]
        return json.loads(subprocess.check_output(words, input=json.dumps(params).encode()))

    with serving(binary, ledger) as host:
        host.each("policy.show", [{}])
        yield timed(call)


@contextmanager
def json_rpc(binary: Path, ledger: Path) -> Iterator[Door]:
    with talking(binary, "serve", "--stdio", "--dir", ledger) as call:
        yield timed(call)


@contextmanager
def mcp(binary: Path, ledger: Path) -> Iterator[Door]:
    def use(method: str, params: Json) -> Any:
        result = call("tools/call", {"name": "call", "arguments": {"method": method, "params": params}})
        if result.get("isError"):
            raise SystemExit(f"{method} failed: {result}")
        return json.loads(result["content"][0]["text"])

    with talking(binary, "mcp", "--dir", ledger) as call:
        client = {"name": "bench", "version": "1"}
        call("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        yield timed(use)


@contextmanager
def python(binary: Path, ledger: Path) -> Iterator[Door]:
    with sendonce.start(ledger, binary=binary) as host:
        yield timed(host.call)


@contextmanager
def javascript(binary: Path, ledger: Path) -> Iterator[Door]:
    with talking("node", HERE / "features.mjs", binary, ledger) as call:
        yield call


DOORS: dict[str, Callable[[Path, Path], AbstractContextManager[Door]]] = {
    "CLI": command_line,
    "JSON-RPC": json_rpc,
    "MCP": mcp,
    "Python": python,
    "JavaScript": javascript,
}
