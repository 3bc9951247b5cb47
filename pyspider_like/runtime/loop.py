"""The event loop: asyncio's, which Tornado's servers run on too, as uvloop where that exists."""

import asyncio
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")

if sys.platform == "win32":
    _new_loop = asyncio.SelectorEventLoop  # libcurl hands over sockets to watch
else:
    from uvloop import new_event_loop as _new_loop


def run(main: Coroutine[Any, Any, Value]) -> Value:
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        return runner.run(main)


def run_aside(main: Coroutine[Any, Any, Value]) -> Value:
    """For plain code, whose own thread may have a loop running already."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run, main).result()
