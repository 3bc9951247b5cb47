"""A site where each page has exactly one incoming link, so that any lost link shows."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.servers import HOST

SHARE = 20  # pages
_FANOUT = 3
_RESULTS = (1, 3, 1, 0, 2)  # a page with none takes the short way round, past the result worker
_REDIRECT_EVERY = 11
_LATENCY = 0.03  # so that a killed fetcher is likely to hold a page


def results_of(page: int) -> list[str]:
    return [f"{page}.{position}" for position in range(_RESULTS[page % len(_RESULTS)])]


class PacedSite(ThreadingHTTPServer):
    """Gives out its pages a share at a time, so that a crawl cannot end before its faults do."""

    request_queue_size = 256

    def __init__(self, shares: int, host: str) -> None:
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}/page/0"
        self.size = shares * SHARE
        self.allowed = 0
        self.requests = 0
        self._served: set[int] = set()
        self._gate = threading.Condition()

    @property
    def served(self) -> int:
        """How many different pages."""
        return len(self._served)

    def allow(self, pages: int = SHARE) -> None:
        with self._gate:
            self.allowed = min(self.allowed + pages, self.size)
            self._gate.notify_all()

    def page(self, number: int) -> str:
        with self._gate:
            self._gate.wait_for(lambda: number in self._served or self.served < self.allowed)
            self._served.add(number)
            self.requests += 1
        if self.allowed < self.size:
            time.sleep(_LATENCY)
        first = number * _FANOUT + 1
        links = [
            f'<a href="/{"page" if child % _REDIRECT_EVERY else "moved"}/{child}">more</a>'
            for child in range(first, min(first + _FANOUT, self.size))
        ]
        items = [f"<li>{result}</li>" for result in results_of(number)]
        return f"<h1>{number}</h1><ul>{''.join(items)}</ul>{''.join(links)}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # killed fetchers hang up
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: PacedSite

    def do_GET(self) -> None:
        folder, _, number = self.path.rpartition("/")
        body = self.server.page(int(number)).encode() if folder == "/page" else b""
        self.send_response({"/page": 200, "/moved": 302}.get(folder, 404))
        if folder == "/moved":
            self.send_header("Location", f"/page/{number}")
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def paced_site(shares: int, host: str = HOST) -> Iterator[PacedSite]:
    with PacedSite(shares, host) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield site
        finally:
            site.allow(site.size)
            site.shutdown()
