"""`response.article`: the story on a page, without the teasers and comments around it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyspider_like.model.errors import PageError

if TYPE_CHECKING:
    from pyspider_like.document.response import Response


class Article(dict[str, str | None]):
    """A dict, so that a callback can return it, whose fields can be read as attributes too."""

    def __getattr__(self, name: str) -> str | None:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"An article has no {name!r}. It has: {', '.join(self)}.") from None


def article_of(response: Response) -> Article:
    try:
        import trafilatura
    except ImportError:
        raise PageError(
            "response.article needs trafilatura. Install it with: pip install 'pyspider-like[article]'"
        ) from None
    # From the browser's tree, so that its limits apply and sloppy markup is read as everywhere else.
    markup = response._dom.html
    found = trafilatura.bare_extraction(
        markup, url=response.url, fast=True, with_metadata=True, include_comments=False
    )
    if found is None or isinstance(found, dict):
        title = response._dom.select_one("head > title")
        return Article(title=(title and title.text.strip()) or None, author=None, date=None, text="")
    return Article(title=found.title, author=found.author, date=found.date, text=found.text or "")
