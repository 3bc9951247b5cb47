"""Writing results out."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from pyspider_like.model.errors import ConfigError
from pyspider_like.storage.results import Result, ResultStore

Writer = Callable[[Iterable[Result], IO[bytes]], None]

_encode = msgspec.json.Encoder().encode
# Endings that promise a format we do not write. Any other unknown ending gets JSON Lines.
_OTHER_FORMATS = frozenset(
    {"csv", "tsv", "xls", "xlsx", "parquet", "txt", "xml", "gz", "zip", "db", "sqlite"}
)


def write_json_lines(results: Iterable[Result], output: IO[bytes]) -> None:
    output.writelines(_encode(result) + b"\n" for result in results)


def write_json(results: Iterable[Result], output: IO[bytes]) -> None:
    output.write(b"[")
    output.writelines(
        (b",\n" if position else b"\n") + _encode(result) for position, result in enumerate(results)
    )
    output.write(b"\n]\n")


FORMATS: dict[str, Writer] = {"jsonl": write_json_lines, "json": write_json}


def writer_for(path: Path | None, format_name: str | None = None) -> Writer:
    ending = path.suffix.lower().lstrip(".") if path else ""
    name = format_name or (ending if ending in FORMATS or ending in _OTHER_FORMATS else "jsonl")
    if name not in FORMATS:
        raise ConfigError(f"Results cannot be written as {name}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name]


def stored_results(store: ResultStore, projects: Iterable[str]) -> Iterator[Result]:
    return (result for project in projects for _, result in store.read(project))


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears complete or not at all. Opening it first shows a bad path before any work is done."""
    is_special = path.exists() and not path.is_file()  # such as /dev/stdout or a named pipe
    target = path if is_special else path.resolve()
    draft = target if is_special else target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
    try:
        with draft.open("wb") as output:
            yield output
            if not is_special:
                output.flush()
                os.fsync(output.fileno())
        if not is_special:
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if not is_special and draft.exists():
            draft.unlink()


class ResultFeed:
    """Results as they are stored. A failed run's wait until the end, since a retry may replace them."""

    def __init__(self, store: ResultStore, projects: Sequence[str]) -> None:
        self._store = store
        self._places = dict.fromkeys(projects, 0)

    def fresh(self) -> Iterator[Result]:
        for project, after in list(self._places.items()):
            for place, result in self._store.read(project, after, succeeded=True):
                self._places[project] = place
                yield result

    def rest(self) -> Iterator[Result]:
        yield from self.fresh()
        for project in self._places:
            yield from (result for _, result in self._store.read(project, succeeded=False))
