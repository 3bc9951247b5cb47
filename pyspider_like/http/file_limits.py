"""How large a file may grow when its task sets no `max_body_size`."""

import errno
import os
import shutil

# A file may be as large as its Content-Length says. These hold for the bytes beyond that, if any.
LARGEST_UNANNOUNCED = 4 * 2**30
LARGEST_RATIO = 200
ANY_RATIO_BYTES = 64 * 2**20
_CHECKED_EVERY = 4 * 2**20
_UNREPORTED_BYTES = 3 * 2**19  # libcurl reads up to 11 buffers before it reports its progress


class FileTooLargeError(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; set max_body_size to allow more, or to 0 for no limit")


class FileLimits:
    """Stops a response that would fill the disk, or that is a compression bomb."""

    def __init__(self, path: str, announced: int, is_encoded: bool) -> None:
        self._folder = os.path.dirname(path) or "."
        self._announced = announced
        self._is_encoded = is_encoded
        self._next_check = 0

    def check(self, size: int, received: int) -> None:
        """`size` is the file's, and `received` counts this response's bytes as they were sent."""
        if size < max(self._next_check, _CHECKED_EVERY):
            return
        self._next_check = size + _CHECKED_EVERY
        free = shutil.disk_usage(self._folder)
        room = free.free if free.total else 2**63  # some mounted stores report no size at all
        sent = min(received + _UNREPORTED_BYTES, self._announced or 2**63)
        if size <= self._announced:
            if self._announced - size > room:
                raise OSError(errno.ENOSPC, f"its {self._announced:,} bytes do not fit on the disk")
        elif self._is_encoded and size > ANY_RATIO_BYTES + LARGEST_RATIO * sent:
            raise FileTooLargeError(f"the body unpacks to over {LARGEST_RATIO} times the size that was sent")
        elif size > LARGEST_UNANNOUNCED:
            raise FileTooLargeError(
                f"the body has passed {LARGEST_UNANNOUNCED:,} bytes with no end announced"
            )
        elif size > room:
            raise FileTooLargeError("the body has taken half of the free disk space with no end announced")
