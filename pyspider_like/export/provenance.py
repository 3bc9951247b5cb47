"""Which crawl wrote a file, kept in an extended attribute of the file. Python has those only on Linux, and most
ways of copying a file drop them, so a file may have none."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import DecodeError, Struct, json

from pyspider_like.model.project import Project
from pyspider_like.model.urls import md5string

_ATTRIBUTE = "user.pyspider-like.crawl"


class Provenance(Struct, frozen=True):
    crawl: str  # see `crawl_digest`
    records: int
    size: int  # in bytes. If that has changed, someone has edited the file, and `records` may be wrong


def crawl_digest(project: Project) -> str:
    """Of the script, its modules and its `-a` values."""
    script = project.script
    return md5string(json.encode([script.source, script.modules, project.args], order="sorted"))[:6]


def write_provenance(file: IO[bytes], project: Project, records: int) -> None:
    if sys.platform == "linux":
        file.flush()
        with suppress(OSError):  # a pipe, or a file system without such attributes
            provenance = Provenance(crawl_digest(project), records, file.tell())
            os.setxattr(file.fileno(), _ATTRIBUTE, json.encode(provenance))


def read_provenance(path: Path) -> Provenance | None:
    if sys.platform == "linux":
        with suppress(OSError, DecodeError):
            return json.decode(os.getxattr(path, _ATTRIBUTE), type=Provenance)
    return None
