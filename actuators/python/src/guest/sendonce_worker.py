"""Serves the host. Every process of the machine runs this loop, on a channel of its own.

A checkpoint is a fork that is never asked to run anything, only to fork again.
"""

import contextlib
import fcntl
import os
import random
import select
import signal
import socket
import stat
import sys
import types
import warnings
from json import dumps, loads  # The code may patch the module.
from typing import Any

import sendonce_cell
import sendonce_image
import sendonce_modules

# Users' descriptors are below this, and the channel is above, out of the way of code that closes them all.
CHANNEL = 1000


class Worker:
    def __init__(self, descriptor: int) -> None:
        self.listen_on(descriptor)
        self.descriptors = select.poll()
        for number in range(3, CHANNEL):
            self.descriptors.register(number, 0)
        # Forks share their files' offsets, so a checkpoint remembers its own.
        self.offsets: dict[int, int] | None = None

    def listen_on(self, descriptor: int) -> None:
        self.channel = socket.socket(fileno=fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, CHANNEL))
        self.channel.setblocking(True)
        os.close(descriptor)

    def receive(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            rest = rest[self.channel.recv_into(rest) or os._exit(0) :]
        return data

    def answer(self, **fields: object) -> None:
        # A lone surrogate is no text to the host.
        data = dumps(fields, ensure_ascii=False).encode(errors="replace")
        self.channel.sendall(len(data).to_bytes(4, "big") + data)

    def step(self) -> None:
        mark, given, _, _ = socket.recv_fds(self.channel, 1, 1)
        if not mark:
            os._exit(0)
        request = loads(self.receive(int.from_bytes(self.receive(4), "big")))
        match request.pop("do"):
            case "run":
                self.run(**request)
            case "fork":
                self.fork(given[0], **request)
            case "save":
                with open(given[0], "wb") as out:
                    saved = sendonce_image.save(out)
                self.answer(**saved)
            case "load":
                with open(given[0], "rb") as source:
                    error = sendonce_image.load(source)
                self.answer(error=error)

    def run(self, code: str, files: list[tuple[str, int]]) -> None:
        received = {name: bytes(self.receive(length)) for name, length in files}
        if received:
            scope = sendonce_cell.scope()
            earlier = scope.get("files")
            scope["files"] = {**(earlier if isinstance(earlier, dict) else {}), **received}
        self.take_up_offsets()
        self.answer(**sendonce_cell.run(code))

    def take_up_offsets(self) -> None:
        for number, offset in (self.offsets or {}).items():
            os.lseek(number, offset, os.SEEK_SET)
        self.offsets = None

    def fork(self, channel: int, throwaway: bool) -> None:
        closed = {number for number, events in self.descriptors.poll(0) if events & select.POLLNVAL}
        inherited = set(range(3, CHANNEL)) - closed - {channel}
        offsets = self.offsets if self.offsets is not None else offsets_of(inherited)
        randomness = random.getstate()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                child = os.fork()
        except OSError:
            # The host learns of it from the closed channel.
            child = -1
        if child:
            os.close(channel)
            return
        self.channel.close()
        self.listen_on(channel)
        random.setstate(randomness)
        self.offsets = None if throwaway else offsets
        if throwaway:
            disable(inherited)
        self.answer(pid=os.getpid())


def offsets_of(descriptors: set[int]) -> dict[int, int]:
    offsets = {}
    for number in descriptors:
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.fstat(number).st_mode):
                offsets[number] = os.lseek(number, 0, os.SEEK_CUR)
    return offsets


def disable(descriptors: set[int]) -> None:
    """Their numbers stay taken, so that a stale file object cannot reach a new file."""
    useless = os.open(os.devnull, os.O_PATH)
    for number in descriptors:
        os.dup2(useless, number)
    os.close(useless)


def serve() -> None:
    worker = Worker(0)
    os.open(os.devnull, os.O_RDONLY)
    os.dup2(1, 2)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    main: Any = types.ModuleType("__main__")
    main.__builtins__ = sys.modules["builtins"]
    sys.modules["__main__"] = main
    sendonce_cell.prepare()
    sendonce_modules.prepare()
    worker.answer(pid=os.getpid())
    try:
        while True:
            worker.step()
    finally:
        # Users' threads must not keep a broken worker alive.
        os._exit(1)
