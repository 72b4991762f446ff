"""What the benchmarks share: a loopback server that counts writes, timers, and a JSON-RPC client."""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target")) / "release"


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sendonce", type=Path, default=os.environ.get("SENDONCE", RELEASE / "sendonce"))
    return parser


class _Counting(asyncio.Protocol):
    """Counts each write by its body. A GET is answered with how many bodies came once, twice, and so on."""

    def __init__(self, bodies: Counter[bytes]) -> None:
        self.bodies = bodies
        self.unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.unread += data
        head, whole, rest = self.unread.partition(b"\r\n\r\n")
        length = int(head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r\n")[0] or 0)
        if not whole or len(rest) < length:
            return
        self.unread = rest[length:]
        if head.startswith(b"GET "):
            answer = json.dumps(Counter(self.bodies.values())).encode()
            self.bodies.clear()
        else:
            answer = b'{"paid":true}'
            self.bodies[rest[:length]] += 1
        start = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(answer)
        self.transport.write(start + answer)


def _serve(listener: socket.socket) -> None:
    bodies: Counter[bytes] = Counter()
    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(lambda: _Counting(bodies), sock=listener))
    loop.run_forever()


@dataclass(frozen=True)
class Server:
    origin: str

    def post(self, body: str) -> None:
        """With as little work as a client can do."""
        with socket.create_connection(("127.0.0.1", int(self.origin.rpartition(":")[2]))) as connection:
            connection.sendall(f"POST / HTTP/1.1\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
            connection.recv(1024)

    def expect(self, writes: int) -> None:
        """Fails unless that many different bodies have come since the last call, each once."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.origin) as answer:
            counts = json.load(answer)
        if counts != ({"1": writes} if writes else {}):
            raise SystemExit(f"expected {writes} writes once each, but the server counted (times: bodies) {counts}")


@contextmanager
def counting_server() -> Iterator[Server]:
    """Runs in a process of its own, so that it does not wait for the benchmark's interpreter."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=_serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield Server(f"http://127.0.0.1:{listener.getsockname()[1]}")
        finally:
            process.kill()
            process.join()


def payment(name: str, url: str) -> dict[str, Any]:
    step = {"action": "http", "method": "POST", "url": url, "json": {"invoice": name}}
    return {"id": name, "purpose": "Pay an invoice", "steps": [step]}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_ms(work: Callable[[], object], times: int = 15) -> float:
    return 1000 * statistics.median(seconds(work) for _ in range(times))


@dataclass(frozen=True)
class Finished:
    output: bytes
    seconds: float
    peak_mb: float


def command(*words: str | Path) -> Finished:
    """Runs a program that must succeed."""
    start = time.perf_counter()
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{words} exited with {process.returncode}: {output[:500]!r}")
    return Finished(output, time.perf_counter() - start, usage.ru_maxrss / 1024)


Job = Generator[tuple[str, dict[str, Any]], Any, None]
"""Yields calls, and is sent their results."""


class Rpc:
    """A client of `sendonce serve --stdio`."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self.requests, self.answers = process.stdin, process.stdout
        self.sent = 0

    def each(self, method: str, all_params: Iterable[dict[str, Any]], at_once: int = 1) -> list[Any]:
        """The results in the order they came, with `at_once` calls under way."""
        results: list[Any] = []

        def call(params: dict[str, Any]) -> Job:
            results.append((yield method, params))

        self.run(map(call, all_params), at_once)
        return results

    def run(self, jobs: Iterator[Job], at_once: int) -> None:
        """Keeps that many jobs under way."""
        waiting: dict[int, Job] = {}

        def advance(job: Job | None, result: Any = None) -> None:
            while job:
                try:
                    method, params = job.send(result)
                except StopIteration:
                    job, result = next(jobs, None), None
                    continue
                self.sent += 1
                waiting[self.sent] = job
                request = {"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}
                self.requests.write(json.dumps(request).encode() + b"\n")
                self.requests.flush()
                return

        for _ in range(at_once):
            advance(next(jobs, None))
        while waiting:
            message = json.loads(self.answers.readline())
            if "error" in message:
                raise SystemExit(f"a call failed: {message['error']}")
            if "id" in message:
                advance(waiting.pop(message["id"]), message["result"])


@contextmanager
def serving(sendonce: Path, ledger: Path, *options: str) -> Iterator[Rpc]:
    words: list[str | Path] = [sendonce, "serve", "--stdio", "--dir", ledger, *options]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Rpc(process)
