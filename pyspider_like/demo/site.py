"""The demo site: a bookshop whose pages are made up as they are asked for."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tornado.httputil import HTTPHeaders, HTTPServerRequest, ResponseStartLine

from pyspider_like.runtime.listener import listening

HOST = "127.0.0.1"
_MOODS = (
    "Silent", "Patient", "Tangled", "Endless", "Hidden", "Golden", "Restless", "Polite", "Last", "Little", "Broken",
)  # fmt: skip
_THINGS = ("Web", "Spider", "Harbour", "Archive", "Garden", "Lantern", "Frontier", "Thread", "Atlas", "River")
_BOOK = re.compile(r"/books/([1-9]\d{0,8})")


def title_of(book: int) -> str:
    return f"The {_MOODS[book % len(_MOODS)]} {_THINGS[book % len(_THINGS)]}"


def render(book: int, total: int, links: int) -> str:
    """Book n links to consecutive books from about `links` times n, so every book is a few links from the first."""
    related = sorted({((book - 1) * links + step) % total + 1 for step in range(1, links + 1)})
    items = "\n".join(f'<li><a href="/books/{other}">{title_of(other)}</a></li>' for other in related)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title_of(book)} | Demo Books</title></head>
<body><h1>{title_of(book)}</h1>
<p>Price: <span class="price">{5 + book * 37 % 2500 / 100:.2f}</span></p>
<h2>Readers also liked</h2>
<ul class="related">
{items}
</ul></body></html>
"""


@asynccontextmanager
async def serving(port: int, total: int, links: int) -> AsyncIterator[str]:
    """Yields the URL of the first book. Port 0 takes any that is free."""

    def answer(request: HTTPServerRequest) -> None:
        found = _BOOK.fullmatch(request.path.rstrip("/") or "/books/1")
        exists = found is not None and int(found[1]) <= total
        body = render(int(found[1]), total, links).encode() if found and exists else b"No such book."
        start = ResponseStartLine("HTTP/1.1", *((200, "OK") if exists else (404, "Not Found")))
        headers = HTTPHeaders({"Content-Type": "text/html; charset=utf-8", "Content-Length": str(len(body))})
        assert request.connection is not None
        request.connection.write_headers(start, headers, None if request.method == "HEAD" else body)
        request.connection.finish()

    async with listening(answer, HOST, port, "--demo-port") as url:
        yield f"{url}books/1"
