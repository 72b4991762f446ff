"""A client for sendonce. Each operation is a method: `host.effect.run(effect={...})`."""

from . import aio
from ._connection import Request
from ._host import Host, connect, start
from ._values import ConnectionLost, Error, bytes_of

__all__ = ["ConnectionLost", "Error", "Host", "Request", "aio", "bytes_of", "connect", "start"]
