"""Searching, for the command line, the API and the pages."""

import re
import time
from collections.abc import Collection, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from pyspider_like.model.errors import MissingError
from pyspider_like.search.folding import END_MARK, MARK, fold
from pyspider_like.search.index import Index, Match
from pyspider_like.search.query import parse
from pyspider_like.storage.searching import Edition, SearchSource

DEEPEST = 10_000  # the largest offset that a search server allows
_SUGGESTIONS = 8
_LONGEST_SHOWN = 400

Marks = Annotated[
    list[tuple[int, int]], Meta(description="Where each match starts and ends, in code points.")
]


class Hit(Struct, frozen=True):
    url: str
    title: str
    snippet: Annotated[str, Meta(description="Plain text, as the title is.")]
    project: str
    taskid: str
    score: float
    title_marks: Marks
    snippet_marks: Marks
    gone: Annotated[bool, Meta(description="Its page now answers 404 or 410.")]


class SearchResults(Struct, frozen=True):
    total: int
    hits: list[Hit]
    counts: Annotated[dict[str, int], Meta(description="By project, whichever were asked for.")]
    seconds: float
    is_behind: Annotated[bool, Meta(description="Some results are not in the index yet.")]
    warnings: Annotated[list[str], Meta(description="About search_fields that no result has.")]


class Searcher:
    def __init__(self, source: SearchSource, index: Index, only: Collection[str] | None = None) -> None:
        """With `only`, no other project can be seen."""
        self.source = source
        self.index = index
        self._only = only

    def editions(self, projects: Sequence[str] = ()) -> list[Edition]:
        """Of these projects, or of all that can be searched."""
        editions = [
            each for each in self.source.editions() if self._only is None or each.project in self._only
        ]
        return _chosen(editions, projects)

    def search(
        self, text: str, projects: Sequence[str] = (), offset: int = 0, limit: int = 10
    ) -> SearchResults:
        started, query, editions = time.perf_counter(), parse(text), self.editions()
        chosen, places = _chosen(editions, projects), self.index.places()
        names = {edition.key: edition.project for edition in editions if edition.key in places}
        listed = [edition.key for edition in chosen]
        counts: dict[str, int] = {}
        matches: list[Match] = []
        if query.wanted and names:
            offset = min(offset, DEEPEST)
            counts, matches = self.index.search(query, names, listed, offset, min(limit, DEEPEST - offset))
        return SearchResults(
            sum(counts.get(key, 0) for key in listed),
            [_hit(match, names[match.edition], self.source) for match in matches],
            dict(sorted((names[key], count) for key, count in counts.items() if count)),
            time.perf_counter() - started,
            any(edition.last_place > places.get(edition.key, 0) for edition in chosen),
            self.warnings(projects),
        )

    def warnings(self, projects: Sequence[str] = ()) -> list[str]:
        """A public site gets no warnings, since they name the results' other fields."""
        return self.source.warnings(projects) if self._only is None else []

    def suggest(self, text: str, projects: Sequence[str] = ()) -> list[str]:
        keys, words = [edition.key for edition in self.editions(projects)], parse(text).wanted
        if not (keys and words):
            return []
        titles = {" ".join(title.split())[:_LONGEST_SHOWN] for title in self.index.suggest(words, keys)}
        first = words[0].lower()
        ranked = sorted(
            titles, key=lambda title: (not fold(title).lower().startswith(first), len(title), title)
        )
        return ranked[:_SUGGESTIONS]


def _chosen(editions: list[Edition], projects: Sequence[str]) -> list[Edition]:
    known = [edition.project for edition in editions]
    for name in set(projects) - set(known):
        others = (
            f"These can: {', '.join(known[:20])}." if known else "A script needs `search_fields` for that."
        )
        raise MissingError(f"No project {name!r:.80} can be searched. {others}")
    return [edition for edition in editions if not projects or edition.project in projects]


def _hit(match: Match, project: str, source: SearchSource) -> Hit:
    (title, title_marks), (snippet, snippet_marks) = _unmarked(match.title), _unmarked(match.snippet)
    gone = source.is_gone(project, match.taskid)
    return Hit(
        match.url, title, snippet, project, match.taskid, match.score, title_marks, snippet_marks, gone
    )


def _unmarked(marked: str) -> tuple[str, list[tuple[int, int]]]:
    marked = " ".join(marked.split()).replace(END_MARK + MARK, "").replace(f"{END_MARK} {MARK}", " ")
    text, marks = "", []
    for number, part in enumerate(re.split(f"[{MARK}{END_MARK}]", marked)):
        if number % 2 and len(text) < _LONGEST_SHOWN:
            marks.append((len(text), min(len(text) + len(part), _LONGEST_SHOWN)))
        text += part
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…", marks


def pieces(text: str, marks: Sequence[tuple[int, int]]) -> list[tuple[str, bool]]:
    """The text split at the marks, each piece with whether it is a match."""
    edges = [0, *(edge for mark in marks for edge in mark), len(text)]
    return [(text[edges[at] : edges[at + 1]], bool(at % 2)) for at in range(len(edges) - 1)]
