"""Starting a host, or connecting to one."""

import os
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._binary import bundled
from ._connection import PATIENCE, Connection, Request
from ._values import ConnectionLost, Error, no_host
from .operations import Operations

Path = str | os.PathLike[str]


class Family:
    """Makes any name a method, so an operation that is newer than this package works too."""

    def __init__(self, call: Callable[..., Any], name: str) -> None:
        self._call, self._name = call, name

    def __getattr__(self, name: str) -> "Family":
        return family(self._call, name, f"{self._name}.")

    def __call__(self, /, *, timeout: float | None = None, **params: Any) -> Any:
        return self._call(self._name, params, timeout=timeout)


def family(call: Callable[..., Any], name: str, prefix: str = "") -> Family:
    if name.startswith("_"):
        raise AttributeError(name)
    return Family(call, prefix + name)


class Host(Operations):
    """A connection that threads may share. A `timeout` is a deadline in seconds: the answer still says what left."""

    def __init__(self, peer: socket.socket, process: "subprocess.Popen[bytes] | None" = None) -> None:
        self.process = process
        """The host, if `start` made it."""
        self._connection = Connection(peer)

    def __getattr__(self, name: str) -> Family:
        return family(self.call, name)

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close(cancel=failure is not None)

    def call(self, method: str, params: Mapping[str, Any] | None = None, *, timeout: float | None = None) -> Any:
        return self.request(method, params, timeout=timeout).result()

    def request(self, method: str, params: Mapping[str, Any] | None = None, *, timeout: float | None = None) -> Request:
        """Sends a request without waiting for its answer."""
        return self._connection.request(method, params, timeout)

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the open requests, then ends a host that `start` made."""
        self._connection.close(cancel)
        if self.process:
            try:
                self.process.wait(2 * PATIENCE)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()


def start(
    dir: Path | None = None,
    *,
    binary: Path | None = None,
    args: Sequence[Path] = (),
    env: Mapping[str, str] | None = None,
) -> Host:
    """Starts a host on a ledger's folder. `args` are more options of `serve`, and `env` adds to its environment."""
    environment = {**os.environ, **(env or {})}
    program = binary or environment.get("SENDONCE") or bundled() or "sendonce"
    command: list[Path] = [program, "serve", "--stdio", "--json", *args]
    if dir is not None:
        command.append(f"--dir={os.fspath(dir)}")
        environment.pop("SENDONCE_SOCKET", None)
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.setblocking(True)  # `socket.setdefaulttimeout` may have said otherwise.
        end = theirs.fileno()
        try:
            # In a session of its own, so that Ctrl-C reaches only this program, which then cancels.
            process = subprocess.Popen(command, stdin=end, stdout=end, env=environment, start_new_session=True)
        except OSError as why:
            ours.close()
            hint = "Put it on PATH, or name it with SENDONCE or `binary`."
            raise Error("no_binary", f"sendonce cannot be started: {why}", hint) from None
    host = Host(ours, process)
    try:
        host.call("cancel", {"id": 0}, timeout=0)
    except ConnectionLost:
        host.close()
        raise host._connection.farewell or no_host(f"sendonce exited with {process.returncode}") from None
    return host


def connect(path: Path | None = None) -> Host:
    """Connects to the socket of `sendonce serve`. The default is SENDONCE_SOCKET, or else the ledger folder's."""
    path = path or os.environ.get("SENDONCE_SOCKET") or f"{os.environ.get('SENDONCE_DIR', '.sendonce')}/host.sock"
    peer = socket.socket(socket.AF_UNIX)
    try:
        # A socket's address holds only 107 bytes.
        short = os.open(path, os.O_PATH)
        try:
            peer.connect(f"/proc/self/fd/{short}")
        finally:
            os.close(short)
    except OSError as why:
        peer.close()
        raise no_host(f"{os.fspath(path)}: {why.strerror}") from None
    return Host(peer)
