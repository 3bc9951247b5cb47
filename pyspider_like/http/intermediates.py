"""Fetching the intermediate certificates that a server fails to send, from the URL in its own certificate (AIA)."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import can_ada
from msgspec import structs

from pyspider_like.http.client import HttpClient, HttpRequest, HttpResponse
from pyspider_like.http.curl.configure import authorities_path
from pyspider_like.http.curl.connection import BareConnection
from pyspider_like.http.exchange import Exchange
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.model.urls import host_of, normalize

_OnResponse = Callable[[HttpResponse], None]

_INVALID = "the chain that was found for it does not hold"
_NO_ISSUER = "unable to get local issuer certificate"
_DOWNLOAD = Fetch(timeout=15, max_body_size=2**16, max_redirects=3)
_DOWNLOAD_ID = "issuer's certificate"
_SECONDS_KEPT = 20  # before a host that still fails is looked into again: sooner than a task's last retry
_MOST_HOSTS = 2000


class _Search(NamedTuple):
    started: float
    failure: "asyncio.Task[str]"  # why nothing was found; empty if it was


class Intermediates:
    """Completes servers' chains. A certificate is kept only for the host whose chain it was verified in."""

    def __init__(self, client: HttpClient, fetch: Callable[[Task], Awaitable[Page]]) -> None:
        """`fetch` must not wait for a connection, since the requests that hold them all may be waiting for it."""
        self._client = client
        self._fetch = fetch
        self._found: dict[tuple[str, str | None], bytes] = {}  # by host and `ca_certs`
        self._searches: dict[tuple[object, ...], _Search] = {}
        self._is_closed = False

    def send(self, exchange: Exchange, request: HttpRequest, on_response: _OnResponse) -> None:
        """As `HttpClient.send`, but a request that fails for want of an intermediate is sent again with it."""
        # A download may be redirected to the very server whose chain it is to complete.
        if request.url.startswith("https:") and exchange.task.taskid != _DOWNLOAD_ID:
            on_response = partial(self._on_response, exchange, request, on_response)
        self._client.send(self._completed(request) if self._found else request, on_response)

    def _completed(self, request: HttpRequest) -> HttpRequest:
        if not (found := self._found.get((host_of(request.url), request.settings.ca_certs))):
            return request
        return structs.replace(request, settings=structs.replace(request.settings, intermediates=found))

    def _on_response(
        self, exchange: Exchange, request: HttpRequest, on_response: _OnResponse, response: HttpResponse
    ) -> None:
        if response.reason is None or not _lacks_issuer(response):
            on_response(response)
            return

        def on_searched(failure: asyncio.Task[str]) -> None:
            if self._is_closed or failure.cancelled():
                return
            if why := failure.result():
                on_response(_explained(response, why))
            else:
                self._client.send(
                    self._completed(request), lambda again: on_response(_explained(again, _INVALID))
                )

        self._shared_search(exchange, request).add_done_callback(on_searched)

    def _shared_search(self, exchange: Exchange, request: HttpRequest) -> asyncio.Task[str]:
        """Requests that fail together, and that may reach the same addresses, share one search."""
        settings, now = request.settings, time.monotonic()
        is_guarded = exchange.task.options.public_only or bool(exchange.hop and exchange.hop.public_only)
        key = (
            host_of(request.url),
            settings.ca_certs,
            settings.proxy,
            is_guarded,
            exchange.fetch.allow_private,
        )
        last = self._searches.get(key)
        if last is None or (last.failure.done() and now > last.started + _SECONDS_KEPT):
            self._make_room()
            last = self._searches[key] = _Search(now, asyncio.create_task(self._search(exchange, request)))
        return last.failure

    def close(self) -> None:
        self._is_closed = True
        for search in self._searches.values():
            search.failure.cancel()

    def _make_room(self) -> None:
        if len(self._searches) >= _MOST_HOSTS:
            self._searches = {key: each for key, each in self._searches.items() if not each.failure.done()}
            self._found.clear()

    async def _search(self, exchange: Exchange, request: HttpRequest) -> str:
        from pyspider_like.http.chains import ChainError, complete_chain

        settings, host = request.settings, can_ada.parse(request.url).hostname
        # Only a handshake, to see the certificate. Nothing is told to a server that has not been verified.
        anonymous = structs.replace(settings, client_cert=None, client_key=None)
        try:
            with closing(BareConnection(HttpRequest(request.url, anonymous))) as connection:
                if (opened := await connection.open(verifies_server=False)).reason is not None:
                    return f"it cannot be read ({opened.reason})"
                sent = connection.certificates
            # The certificate chooses the URL, so it is as much a stranger's as a link on that server's page.
            is_guarded = exchange.task.options.public_only or exchange.has_been_public(opened.address)
            public_only = is_guarded and not exchange.fetch.allow_private
            download = partial(self._download, request, public_only)
            found = await complete_chain(host, sent, authorities_path(settings), download)
        except ChainError as error:
            return str(error)
        except Exception as error:  # whatever a server sends, the requests that wait must end
            return f"its chain cannot be checked ({error!r})"
        self._found[host_of(request.url), settings.ca_certs] = found
        return ""

    async def _download(self, request: HttpRequest, public_only: bool, url: str) -> bytes:
        """By the request's own route, and with none of its credentials but the proxy's."""
        from pyspider_like.http.chains import ChainError

        if isinstance(normal := normalize(url), Reason):
            raise ChainError(f"the issuer's is said to be at {url[:200]!r}, which is no URL")
        settings = request.settings
        for_proxy = settings.proxy_authorization
        fetch = Fetch(
            headers=() if for_proxy is None else (("Proxy-Authorization", for_proxy),),
            user_agent=settings.user_agent,
            proxy=settings.proxy,
            bind=settings.bind,
            ca_certs=settings.ca_certs,
        )
        page = await self._fetch(
            Task("", _DOWNLOAD_ID, normal, Options(public_only=public_only, fetch=fetch.over(_DOWNLOAD)))
        )
        if page.status_code != 200:
            cause = page.error or f"HTTP {page.status_code}"
            raise ChainError(f"the issuer's cannot be fetched from {normal[:200]} ({cause})")
        return page.body


def _lacks_issuer(response: HttpResponse) -> bool:
    return response.reason is Reason.TLS_ERROR and _NO_ISSUER in response.error


def _explained(response: HttpResponse, why: str) -> HttpResponse:
    if not _lacks_issuer(response):
        return response
    remedy = "Give ca_certs a file with the issuer's certificate"
    return structs.replace(
        response, error=f"the server's certificate has an unknown issuer, and {why}. {remedy}"
    )
