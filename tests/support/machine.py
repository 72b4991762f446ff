"""A host's Python, driven over JSON-RPC."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from . import rpc
from .host import Host
from .steps import Json


class Machine:
    """`machine("1 + 1")` gives the value, and `machine.call` is the client for any other operation."""

    def __init__(self, call: rpc.Rpc) -> None:
        self.call = call

    def __call__(self, code: str, **more: object) -> str | None:
        return self.call("machine.run", code=code, **more)["value"]

    def error(self, code: str, **more: object) -> Json:
        return self.call.error("machine.run", code=code, **more)

    def checkpoint(self) -> str:
        return self.call("machine.checkpoint")["checkpoint"]

    def restore(self, checkpoint: str) -> None:
        assert self.call("machine.restore", checkpoint=checkpoint) == {}

    def kill_host(self) -> None:
        self.call.peer.process.kill()
        self.call.peer.process.wait()


@contextmanager
def running(host: Host, *options: object) -> Iterator[Machine]:
    """Unless the test names another, its Python is the tests' own, which has numpy and pandas."""
    host.env.setdefault("SENDONCE_PYTHON", sys.executable)
    with rpc.stdio(host, *options) as call:
        yield Machine(call)
