"""A bare JSON-RPC client, so that tests see the protocol as any client does."""

import itertools
import json
import os
import queue
import socket
import subprocess
import threading
from pathlib import Path
from typing import IO, Any, Self

from .host import Command, Host
from .steps import Json
from .waiting import PATIENCE, eventually

BATCH = object()
"""Stands for the id of an answer that is an array."""


def _id_of(answer: Json | list[Json]) -> object:
    return BATCH if isinstance(answer, list) else answer["id"]


class Rpc:
    """`rpc("effect.show", id="pay-1")` gives the result, and `rpc.error(…)` the error."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes], peer: Command | socket.socket) -> None:
        self.writer, self.peer = writer, peer
        self._ids = itertools.count(1)
        self._lines: queue.Queue[bytes] = queue.Queue()
        self._early: list[Json] = []
        threading.Thread(target=self._read, args=[reader], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __call__(self, method: str, /, **params: Any) -> Any:
        return self.result(self.start(method, params))

    def error(self, method: str, /, **params: Any) -> Json:
        answer = self.answer(self.start(method, params))
        assert "error" in answer and answer["error"]["data"]["hint"], answer
        return answer["error"]["data"]

    def start(self, method: str, params: Json, **members: Any) -> int:
        """Sends a request, and returns its id. `members` may hold `deadline_ms`."""
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params, **members}
        self.write(json.dumps(request).encode() + b"\n")
        return request["id"]

    def cancel(self, request: int) -> bool:
        return self("cancel", id=request)["cancelled"]

    def result(self, request: int) -> Any:
        answer = self.answer(request)
        assert "result" in answer, answer
        return answer["result"]

    def answer(self, request: object) -> Json:
        while not (found := [answer for answer in self._early if _id_of(answer) == request]):
            line = self._lines.get(timeout=PATIENCE)
            assert line, "the host closed the connection"
            self._early.append(json.loads(line))
        self._early.remove(found[0])
        return found[0]

    def write(self, data: bytes) -> None:
        self.writer.write(data)
        self.writer.flush()

    def end_input(self) -> None:
        self.writer.close()
        if isinstance(self.peer, socket.socket):
            self.peer.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Hangs up. A host on standard input must then exit cleanly."""
        self.writer.close()
        if isinstance(self.peer, socket.socket):
            self.peer.shutdown(socket.SHUT_RDWR)
        elif self.peer.process.poll() is None:
            assert self.peer.process.wait(PATIENCE) == 0

    def _read(self, reader: IO[bytes]) -> None:
        try:
            for line in reader:
                self._lines.put(line)
        except ConnectionError:
            pass
        self._lines.put(b"")


def stdio(host: Host, *options: object, command: tuple[str, ...] = ("serve", "--stdio")) -> Rpc:
    """Starts `serve --stdio`. `.peer` is its `Command`."""
    started = host.spawn(*command, *options, stdin=subprocess.PIPE)
    process = started.process
    threading.Thread(target=lambda: [print(line.decode(), end="") for line in process.stderr], daemon=True).start()
    return Rpc(process.stdout, process.stdin, started)


def serve(host: Host, *options: object) -> Command:
    """Starts `serve`, and returns once it listens."""
    command = host.start("serve", *options)
    assert "socket" in json.loads(line := command.process.stdout.readline()), line
    return command


def connect(where: Host | Path) -> Rpc:
    """Connects to a socket, or to a host's own, as soon as something listens there."""
    path = where.dir / "host.sock" if isinstance(where, Host) else where
    peer = socket.socket(socket.AF_UNIX)

    def reached() -> bool:
        if not path.exists():
            return False
        short = os.open(path, os.O_PATH)
        try:
            return peer.connect_ex(f"/proc/self/fd/{short}") == 0
        finally:
            os.close(short)

    eventually(reached, f"a host at {path}")
    return Rpc(peer.makefile("rb"), peer.makefile("wb"), peer)
