"""Interpreter settings for a process that is ours alone."""

import atexit
import gc
import sys

_M_MXFAST = 1


def tune_process() -> None:
    # A crawl makes many objects and few cycles, so frequent collections find little.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)  # or exiting walks every object once more


def tune_allocator() -> None:
    """A parsed page is thousands of small blocks, which glibc's fast bins would go through twice to free."""
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
            mallopt(_M_MXFAST, 0)
