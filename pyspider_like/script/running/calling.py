"""Calling a callback in whichever way it is written."""

import asyncio
import inspect
from collections.abc import Callable
from functools import lru_cache
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

_SLICE_SECONDS = 0.25


@lru_cache(maxsize=4096)
def _arity(function: Callable[..., Any]) -> tuple[int, bool]:
    """How many positional parameters it names, and whether it has `*args` too."""
    # A wrapper that is written in C, as that of `functools.cache` is, has no signature of its own.
    is_in_c = not inspect.isfunction(function)
    parameters = inspect.signature(function, follow_wrapped=is_in_c).parameters.values()
    has_varargs = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    if has_varargs and hasattr(function, "__wrapped__"):  # a decorator that hands on what it is given
        return _arity(function.__wrapped__)
    return sum(parameter.kind < parameter.VAR_POSITIONAL for parameter in parameters), has_varargs


def arity(callback: Callable[..., Any], usual: int) -> int:
    """How many arguments to pass. A bare `*args` gets the `usual` number, since it may hide any function."""
    function = getattr(callback, "__func__", None)  # a bound method is new each time, so it is no cache key
    named, has_varargs = _arity(function or callback)
    named -= function is not None
    return max(named, usual) if has_varargs else named


def _run_a_slice(loop: asyncio.AbstractEventLoop) -> None:
    timer = loop.call_later(_SLICE_SECONDS, loop.stop)
    try:
        loop.run_forever()
    finally:
        timer.cancel()


class Caller:
    """Runs async callbacks on a loop of their own. It is reused, so that clients kept on `self` stay usable."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def drain(self, returned: Any, on_result: Callable[[Any], Any]) -> None:
        """Pass all that a callback returns or yields to `on_result`."""
        if isinstance(returned, GeneratorType):
            for result in returned:
                self._finish(on_result(result))
        elif isinstance(returned, AsyncGeneratorType):
            end = object()
            while (result := self._wait_for(anext(returned, end))) is not end:
                self._finish(on_result(result))
        elif isinstance(returned, CoroutineType):
            self.drain(self._wait_for(returned), on_result)
        else:
            self._finish(on_result(returned))

    def _finish(self, value: Any) -> None:
        if isinstance(value, CoroutineType):
            self._wait_for(value)

    def _wait_for(self, awaitable: Any) -> Any:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        future = asyncio.ensure_future(awaitable, loop=self._loop)
        future.add_done_callback(lambda done: done.get_loop().stop())
        try:
            # In slices, because a thread blocked in the loop's wait cannot be interrupted.
            while not future.done():
                _run_a_slice(self._loop)
            return future.result()
        finally:
            if future.done() and not future.cancelled():
                future.exception()  # `sys.exit` leaves the loop directly, and asyncio would report it again
            elif future.cancel():  # let it unwind now, or its cleanup would run within a later task
                _run_a_slice(self._loop)

    def close(self) -> None:
        if self._loop is not None:
            self._loop.close()
