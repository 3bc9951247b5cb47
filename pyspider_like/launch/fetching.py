"""What makes requests, from the settings."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING

from pyspider_like.launch.settings import Settings
from pyspider_like.model.task import Fetch

if TYPE_CHECKING:
    from pyspider_like.compat.xmlrpc.client import RemoteFetcher
    from pyspider_like.control.fetching import DirectFetcher
    from pyspider_like.renderer.settings import BrowserSettings


def fetch_defaults(settings: Settings) -> Fetch:
    from pyspider_like.http.options import make_fetch

    return make_fetch(
        {"proxy": settings.proxy, "user_agent": settings.user_agent, "timeout": settings.timeout}
    )


def browser_settings(settings: Settings) -> BrowserSettings:
    from pyspider_like.renderer.settings import BrowserSettings

    return BrowserSettings(
        settings.browser, settings.tabs, settings.recycle_pages, settings.recycle_megabytes
    )


def open_direct_fetcher(settings: Settings) -> AbstractAsyncContextManager[DirectFetcher]:
    from pyspider_like.control.fetching import direct_fetcher
    from pyspider_like.http.guard import Guard

    guard = Guard(settings.public_networks)
    return direct_fetcher(settings.poolsize, fetch_defaults(settings), guard, browser_settings(settings))


@asynccontextmanager
async def open_debugging_fetcher(settings: Settings) -> AsyncIterator[DirectFetcher | RemoteFetcher]:
    if settings.webui.fetcher_rpc is None:
        async with open_direct_fetcher(settings) as fetcher:
            yield fetcher
        return
    from pyspider_like.compat.xmlrpc.client import RemoteFetcher
    from pyspider_like.http.transport import Transport

    with Transport(settings.poolsize) as transport:
        yield RemoteFetcher(transport, settings.webui.fetcher_rpc, settings.xmlrpc_secret)
