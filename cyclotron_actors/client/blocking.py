"""Blocking handles. They run the async ones on a loop of their own, so they also work inside a notebook's."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import cache, wraps
from typing import Any, Generic, TypeVar

from ..domain.errors import InvalidInput

T = TypeVar("T")
_THREAD = "cyclotron-blocking"


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


def _wait(awaitable: Awaitable[T]) -> T:
    async def result() -> T:
        return await awaitable

    if threading.current_thread().name == _THREAD:
        raise InvalidInput("an observer cannot call the blocking handle; hand the event to another thread")
    future = asyncio.run_coroutine_threadsafe(result(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()


class Blocking:
    """The same attributes as the async object that it wraps, with every wait done for the caller."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        if not inspect.ismethod(found):
            return found

        @wraps(found)
        def method(*arguments: Any, **options: Any) -> Any:
            result = found(*arguments, **options)
            if isinstance(result, AbstractAsyncContextManager):
                return Opening(lambda: result)
            return _blocking(_wait(result)) if inspect.isawaitable(result) else result

        return method

    def __dir__(self) -> list[str]:
        return dir(self._target)


def _blocking(value: Any) -> Any:
    """Wraps a result that is itself a handle."""
    is_handle = type(value).__module__.startswith(f"{__package__}.")
    return Blocking(value) if is_handle and inspect.getmembers(type(value), inspect.iscoroutinefunction) else value


class Opening(Generic[T]):
    """Use with `async with` for a handle with async methods, or plain `with` for blocking ones."""

    def __init__(self, begin: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._begin = begin

    async def __aenter__(self) -> T:
        self._context = self._begin()
        return await self._context.__aenter__()

    async def __aexit__(self, *failure: Any) -> None:
        await self._context.__aexit__(*failure)

    def __enter__(self) -> Any:
        return _blocking(_wait(self.__aenter__()))

    def __exit__(self, *failure: Any) -> None:
        _wait(self.__aexit__(*failure))
