"""The same client for asyncio: `async with sendonce.aio.start(dir) as host: await host.effect.run(...)`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, ParamSpec

from . import _host
from ._values import lost
from .operations import AsyncOperations

__all__ = ["Host", "connect", "start"]

P = ParamSpec("P")


class Host(AsyncOperations):
    """Cancelling a task cancels its request. `effect.show` then tells what left."""

    def __init__(self, host: _host.Host) -> None:
        self._host, self.process = host, host.process

    def __getattr__(self, name: str) -> _host.Family:
        return _host.family(self.call, name)

    async def call(self, method: str, params: Mapping[str, Any] | None = None, *, timeout: float | None = None) -> Any:
        request = self._host.request(method, params, timeout=timeout)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(request.future), request.patience)
        except asyncio.TimeoutError:
            raise lost() from None
        except asyncio.CancelledError:
            request.cancel()
            raise


def _opened_by(opener: Callable[P, _host.Host]) -> Callable[P, contextlib.AbstractAsyncContextManager[Host]]:
    @contextlib.asynccontextmanager
    async def opened(*args: P.args, **options: P.kwargs) -> AsyncIterator[Host]:
        host, failed = await asyncio.to_thread(opener, *args, **options), True
        try:
            yield Host(host)
            failed = False
        finally:
            await asyncio.to_thread(host.close, cancel=failed)

    return opened


start = _opened_by(_host.start)
connect = _opened_by(_host.connect)
