"""Checks that every crawler did the same work."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from benchmarks.errors import BenchmarkError

EXAMPLES = 3


class Fields(msgspec.Struct, frozen=True):
    title: str
    h1: str
    field: str


class Result(msgspec.Struct, frozen=True):
    url: str
    result: Fields


def read_results(path: Path) -> list[Result]:
    try:
        return msgspec.json.Decoder(Result).decode_lines(path.read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise BenchmarkError(f"Cannot read the results in {path}: {error}") from error


class Comparison:
    """Holds each crawl of a site against the first one."""

    def __init__(self, expected_pages: int | None) -> None:
        self._expected_pages = expected_pages
        self._first: tuple[str, set[Result]] | None = None

    def problems(self, crawler: str, results: list[Result]) -> list[str]:
        found = set(results)
        self._first = first_crawler, first = self._first or (crawler, found)
        problems = []
        if not results:
            problems.append("no results")
        elif self._expected_pages not in (None, len(results)):
            problems.append(f"{len(results):,} results from a site of {self._expected_pages:,} pages")
        visits = Counter(result.url for result in results)
        if repeated := [url for url, count in visits.items() if count > 1]:
            problems.append(f"{len(repeated):,} written more than once:{_examples(repeated)}")
        if missing := first - found:
            problems.append(f"{len(missing):,} that only {first_crawler} has:{_examples(missing)}")
        if extra := found - first:
            problems.append(f"{len(extra):,} that {first_crawler} lacks:{_examples(extra)}")
        return problems


def _examples(items: Iterable[str] | Iterable[Result]) -> str:
    return "".join(f"\n    {item}" for item in sorted(map(str, items))[:EXAMPLES])
