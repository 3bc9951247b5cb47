"""Interpreter settings for a process that is ours alone."""

import atexit
import gc
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

_MOST_FILES = 65_536
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def tune_process() -> None:
    # A crawl makes many objects and few cycles, so frequent collections find little.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)  # or exiting walks every object once more
    if sys.platform == "linux":
        _tune_allocator()
    raise_file_limit()


def import_pyquery_lightly() -> None:
    """pyquery imports requests, an eighth of our start-up, only to open URLs. Call it before any thread could
    import requests too, which would get the stand-in."""
    if "requests" not in sys.modules:
        sys.modules["requests"] = _OnFirstUse("requests")
        try:
            import_module("pyquery")
        finally:
            del sys.modules["requests"]


class _OnFirstUse(ModuleType):
    def __getattr__(self, name: str) -> object:
        return getattr(import_module(self.__name__), name)


def raise_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        # Each connection is a file, and a broad crawl has more than the usual 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = min(hard, _MOST_FILES) if hard > 0 else _MOST_FILES
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _tune_allocator() -> None:
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        # A parsed page is thousands of small blocks, which the fast bins would go through twice to free.
        mallopt(_M_MXFAST, 0)
        # Keep the memory of one batch for the next, and do not ask the kernel for it each time.
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
