"""Requests as a server received them, and the ways in which it can answer."""

import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl

from .waiting import PATIENCE, eventually


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message = field(repr=False)
    body: bytes
    reused: bool
    """Whether its connection had already carried a request."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def files(self) -> dict[str, bytes]:
        """The files of a multipart body, by file name."""
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + self.body, policy=policy.HTTP).iter_parts()
        return {part.get_filename(): part.get_payload(decode=True) for part in parts if part.get_filename()}


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes | Iterable[bytes] = b""
    """Anything but `bytes` is streamed in chunks."""
    headers: Iterable[tuple[str, str]] = ()


@dataclass(frozen=True)
class HangUp:
    """The server has read the request, writes these bytes and closes the connection."""

    after: bytes = b""


Answer = Reply | HangUp | Callable[[Request], "Answer"]

DROP = HangUp()


def html(text: str, status: int = 200, headers: Iterable[tuple[str, str]] = ()) -> Reply:
    return Reply(status, text.encode(), [("Content-Type", "text/html; charset=utf-8"), *headers])


def data(value: Any, status: int = 200, headers: Iterable[tuple[str, str]] = ()) -> Reply:
    return Reply(status, json.dumps(value).encode(), [("Content-Type", "application/json"), *headers])


def redirect(status: int, location: str, headers: Iterable[tuple[str, str]] = ()) -> Reply:
    return Reply(status, b"", [("Location", location), *headers])


def in_turn(*answers: Answer) -> Answer:
    """Gives each answer once, and the last from then on."""
    queue = iter(answers)
    return lambda _: next(queue, answers[-1])


class Hold:
    """An answer that is kept back until the test releases it, which pins the host at a known stage."""

    def __init__(self, then: Answer = DROP) -> None:
        self._then = then
        self._reached, self._released = threading.Event(), threading.Event()

    def __call__(self, _: Request | None = None) -> Answer:
        self._reached.set()
        self._released.wait(2 * PATIENCE)
        return self._then

    def wait_until_reached(self) -> None:
        eventually(self._reached.is_set, "the request that is to be held")

    def release(self) -> None:
        self._released.set()
