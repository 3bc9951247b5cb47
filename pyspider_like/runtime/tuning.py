"""Interpreter settings for our own processes. `pyspider_like.run` leaves its caller's alone."""

import atexit
import gc
import sys
from contextlib import suppress

_MOST_FILES = 65_536
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def tune_process() -> None:
    # A crawl makes many objects and few cycles, so frequent collections find little.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)  # or exiting walks every object once more
    if sys.platform == "linux":
        _tune_allocator()
    raise_file_limit()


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
        # A parsed page is thousands of small blocks, which glibc frees faster without its fast bins.
        mallopt(_M_MXFAST, 0)
        # Keep the memory of one batch for the next, and do not ask the kernel for it each time.
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
