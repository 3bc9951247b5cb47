"""Calling a callback in whichever way it is written."""

import asyncio
import inspect
from collections.abc import Callable
from functools import lru_cache
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

_MOST_ARGUMENTS = 3


@lru_cache(maxsize=4096)
def _arity(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return _MOST_ARGUMENTS + 1
    return sum(
        parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        for parameter in parameters
    )


def arity(callback: Callable[..., Any]) -> int:
    """How many arguments it takes. Cached by function, since a bound method is new each time."""
    function = getattr(callback, "__func__", None)
    return _arity(callback) if function is None else _arity(function) - 1


class Caller:
    """Async callbacks run to their end on a loop of their own, which lasts, so that clients kept on `self` do."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def drain(self, returned: Any, on_result: Callable[[Any], Any]) -> None:
        """Pass all that a callback returns or yields to `on_result`."""
        if isinstance(returned, GeneratorType):
            for result in returned:
                self.settle(on_result(result))
        elif isinstance(returned, AsyncGeneratorType):
            end = object()
            while (result := self._wait_for(anext(returned, end))) is not end:
                self.settle(on_result(result))
        elif isinstance(returned, CoroutineType):
            self.drain(self._wait_for(returned), on_result)
        else:
            self.settle(on_result(returned))

    def settle(self, value: Any) -> None:
        if isinstance(value, CoroutineType):
            self._wait_for(value)

    def _wait_for(self, awaitable: Any) -> Any:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        future = asyncio.ensure_future(awaitable, loop=self._loop)
        try:
            # In slices, because a thread blocked in the loop's wait cannot be interrupted.
            while not future.done():
                self._loop.run_until_complete(asyncio.wait([future], timeout=0.25))
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        if self._loop is not None:
            self._loop.close()
