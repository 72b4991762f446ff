"""Errors, and values on their way to and from JSON."""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


class Error(Exception):
    """A refusal. An effect that ends badly is no error: read its `outcome`."""

    def __init__(self, code: str, message: str, hint: str, retryable: bool = False) -> None:
        super().__init__(code, message, hint, retryable)
        self.code, self.message, self.hint, self.retryable = code, message, hint, retryable

    def __str__(self) -> str:
        return f"{self.message} ({self.code}). {self.hint}"


class ConnectionLost(Error):
    """No answer will come."""

    @property
    def maybe_delivered(self) -> bool:
        """Whether the host may have carried out the request."""
        return self.code == "connection_lost"


def refusal(data: Mapping[str, Any]) -> Error:
    kind = ConnectionLost if data["code"] in ("connection_lost", "no_host") else Error
    return kind(data["code"], data["message"], data["hint"], data["retryable"])


def lost() -> ConnectionLost:
    hint = "Look before you go on: `effect.show` tells what became of an effect, and its id is never sent twice."
    return ConnectionLost("connection_lost", "the host did not answer, and may have carried out the request", hint)


def no_host(why: object) -> ConnectionLost:
    return ConnectionLost("no_host", f"the request reached no host: {why}", "Start or connect again.", retryable=True)


# `json` cannot write a number from its text, so a Decimal goes in as a marked string and then loses its quotes.
_MARK = secrets.token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]*)"')


def _plain(value: object) -> object:
    if isinstance(value, Decimal) and value.is_finite():
        return f"{_MARK}{value}"
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{value!r:.80} has no JSON form")


_ENCODER = json.JSONEncoder(default=_plain, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_float=Decimal)


def encode(message: Mapping[str, Any]) -> bytes:
    try:
        return (_MARKED.sub(r"\1", _ENCODER.encode({"jsonrpc": "2.0", **message})) + "\n").encode()
    except (TypeError, ValueError) as why:
        raise Error("bad_params", str(why), "Pass JSON values, Decimal or bytes.") from why


def decode(line: bytes) -> Any:
    try:
        return _DECODER.decode(line.decode())
    except (ValueError, ArithmeticError):
        # A server may answer with a number too long for `int`, and that must not hide the outcome.
        return json.loads(line, parse_float=str, parse_int=lambda text: int(text) if len(text) < 640 else text)


def bytes_of(attachment: Mapping[str, Any]) -> bytes:
    """The content of a screenshot or a download, once its digest has been checked."""
    try:
        content = base64.b64decode(attachment["base64"], validate=True)
        if hashlib.sha256(content).hexdigest() == attachment["sha256"]:
            return content
    except ValueError:
        pass
    raise Error("attachment_damaged", "the attachment does not match its digest", "Ask for it again.")
