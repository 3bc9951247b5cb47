"""Opening an interactive console or pdb from a callback."""

import sys
from collections.abc import Callable
from typing import Any

from pyspider_like.script.running import time_limit

# Set by whatever draws on the terminal, which must stop drawing once a console opens.
on_takeover: list[Callable[[], None]] = []


def take_over() -> None:
    time_limit.suspend()
    for listener in on_takeover:
        listener()


def python_console(namespace: dict[str, Any] | None = None, banner: str = "") -> None:
    """An interactive prompt, by default with the caller's variables."""
    import code

    caller = sys._getframe(1)
    take_over()
    code.interact(
        banner,
        local=namespace if namespace is not None else {**caller.f_globals, **caller.f_locals},
        exitmsg="",
    )


def enter_debugger(*_arguments: object, **_options: object) -> None:
    """For `sys.breakpointhook`."""
    import pdb

    take_over()
    pdb.Pdb(nosigint=True).set_trace(sys._getframe(1))
