"""Overlapping JSON-RPC requests on one socket. Threads do the reading and writing, so no caller blocks on either."""

import contextlib
import itertools
import math
import queue
import socket
import threading
from collections.abc import Mapping
from concurrent import futures
from typing import Any

from ._values import Error, decode, encode, lost, no_host, refusal

MAX_MESSAGE = 160 << 20
"""The host's limit. Its refusal of a longer line cannot say which request that was."""
PATIENCE = 150
"""Seconds that a host has to answer after a deadline."""


class Request:
    """A request whose answer may not have come yet."""

    def __init__(self, connection: "Connection", number: int, timeout: float | None) -> None:
        self._connection, self._number = connection, number
        self.patience = None if timeout is None else min(timeout + PATIENCE, threading.TIMEOUT_MAX)
        self.written = False
        self.future: futures.Future[Any] = futures.Future()
        self.future.set_running_or_notify_cancel()

    def cancel(self) -> None:
        """Asks the host to stop. `result` still tells what happened."""
        self._connection.outbox.put((None, encode({"method": "cancel", "params": {"id": self._number}})))

    def result(self) -> Any:
        try:
            return self.future.result(self.patience)
        except futures.TimeoutError:
            raise lost() from None
        except KeyboardInterrupt:
            self.cancel()
            raise


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(True)
        self.outbox: queue.SimpleQueue[tuple[Request | None, bytes] | None] = queue.SimpleQueue()
        self.farewell: Error | None = None
        """Why a host could not start."""
        self._peer, self._numbers = peer, itertools.count(1)
        self._open: dict[int, Request] = {}
        self._lock, self._ended = threading.Lock(), False
        self._reader, self._writer = (threading.Thread(target=work, daemon=True) for work in (self._read, self._write))
        self._writer.start()
        self._reader.start()

    def request(self, method: str, params: Mapping[str, Any] | None, timeout: float | None) -> Request:
        number = next(self._numbers)
        request = Request(self, number, timeout)
        deadline = None if timeout is None else math.ceil(min(max(timeout, 0), threading.TIMEOUT_MAX) * 1000)
        line = encode({"id": number, "method": method, "params": params, "deadline_ms": deadline})
        if len(line) > MAX_MESSAGE:
            raise Error("bad_message_size", "the request is over the limit of 160 MiB", "Send less in one request.")
        with self._lock:
            if self._ended:
                raise no_host("the connection has ended")
            self._open[number] = request
            self.outbox.put((request, line))
        return request

    def close(self, cancel: bool) -> None:
        """Returns once the open requests have their answers."""
        with self._lock:
            self._ended = True
            unanswered = list(self._open.values())
        for request in unanswered if cancel else ():
            request.cancel()
        # The input stays open meanwhile, so that a request can still be cancelled.
        self.outbox.put((None, encode({"method": "leave"})))
        futures.wait([request.future for request in unanswered], 2 * PATIENCE)
        self.outbox.put(None)
        self._reader.join(PATIENCE)
        self._shut(socket.SHUT_RDWR)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while item := self.outbox.get():
                request, line = item
                # A host acts on a last line that lacks its line break, so only a failure before that proves anything.
                unsent = memoryview(line)
                while unsent:
                    unsent = unsent[self._peer.send(unsent, socket.MSG_NOSIGNAL) :]
                    if request and len(unsent) <= 1:
                        request.written = True
        self._shut(socket.SHUT_WR)

    def _read(self) -> None:
        try:
            with contextlib.suppress(OSError, ValueError, LookupError), self._peer.makefile("rb", 1 << 16) as lines:
                for line in lines:
                    self._hand_out(decode(line))
        finally:
            with self._lock:
                self._ended = True
            self._shut(socket.SHUT_RDWR)
            self.outbox.put(None)
            self._writer.join()
            self._peer.close()
            for request in self._open.values():
                request.future.set_exception(lost() if request.written else no_host("the connection has ended"))

    def _hand_out(self, message: Any) -> None:
        if "jsonrpc" not in message:
            self.farewell = refusal(message["error"])
            return
        error = refusal(message["error"]["data"]) if "error" in message else None
        with self._lock:
            request = self._open.pop(message["id"])
        if error:
            request.future.set_exception(error)
        else:
            request.future.set_result(message.get("result"))

    def _shut(self, how: int) -> None:
        with contextlib.suppress(OSError):
            self._peer.shutdown(how)
