"""Full-text search."""

from typing import Annotated

from flask import current_app
from msgspec import Meta, Struct

from pyspider_like.search.searcher import Searcher, SearchResults

from .routing import route


class SearchText(Struct, frozen=True):
    q: Annotated[str, Meta(description='Words that must all occur, "phrases", and -words that must not.')] = (
        ""
    )
    project: str | None = None

    @property
    def projects(self) -> list[str]:
        return [self.project] if self.project else []


class SearchQuery(SearchText, frozen=True):
    page: Annotated[int, Meta(ge=1, le=10_000)] = 1
    limit: Annotated[int, Meta(ge=1, le=100)] = 10


def searcher() -> Searcher:
    found: Searcher = current_app.extensions["searcher"]
    return found


@route("GET", "/search")
def search_results(query: SearchQuery) -> SearchResults:
    """The best matches among the results of projects that have search_fields, down to the 10,000th."""
    return searcher().search(query.q, query.projects, (query.page - 1) * query.limit, query.limit)


@route("GET", "/suggestions")
def suggest_titles(query: SearchText) -> list[str]:
    """Titles for what has been typed so far."""
    return searcher().suggest(query.q, query.projects)
