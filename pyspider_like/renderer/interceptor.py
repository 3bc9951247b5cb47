"""Answering every request of a page through our transport.

This uses the protocol's Fetch domain and not Playwright's routes, which never see the request that follows a
redirect, and which waive CORS.
"""

import asyncio
import logging
import math
from base64 import b64encode
from contextlib import suppress
from typing import Any

from msgspec import structs
from playwright.async_api import Error

from pyspider_like.http.health import health_of
from pyspider_like.http.redirects import REDIRECTS
from pyspider_like.model.logins import is_login_request
from pyspider_like.model.outcome import Health
from pyspider_like.model.page import JsonResponse, Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Task
from pyspider_like.model.urls import WEB_SCHEMES, host_of, normalize, origin_of
from pyspider_like.renderer import documents
from pyspider_like.renderer.data_requests import DataRequests
from pyspider_like.renderer.errors import RenderError, shown_url
from pyspider_like.renderer.local_storage import CarriedStorage
from pyspider_like.renderer.requests import page_request
from pyspider_like.renderer.settings import REQUESTS_AT_ONCE
from pyspider_like.renderer.tab import Tab
from pyspider_like.renderer.throttling import Throttle, ThrottledError

log = logging.getLogger(__name__)

_MOST_REQUESTS = 2000
_MOST_NAMED = 5  # failed requests, which must leave room for the other warnings
_TRY_LATER = frozenset({408, 429, 502, 503, 504})
_DATA = frozenset({"XHR", "Fetch"})
_NEEDED = _DATA | {"Document", "Script", "Preflight"}  # without them, a page may lack its content
_INERT = _DATA | {"Image", "Font", "Ping", "Preflight"}  # these cannot make requests in turn
_NEVER_NEEDED = frozenset({"Media", "EventSource", "Manifest", "Prefetch", "CSPViolationReport"})


class Interceptor:
    """Catches a tab's requests, so that the guard, proxies and limits apply to them too."""

    def __init__(self, tab: Tab, fetched: Page, fetch: Fetch, throttle: Throttle) -> None:
        self.document = fetched  # the response that the tab shows
        self.json_responses: list[JsonResponse] = []
        self.public_only = fetched.links_public_only or fetched.task.options.public_only
        self.is_same_origin = not fetched.url.startswith("data:")  # no document of another origin was shown
        self.warnings: list[str] = []
        self.gaps: set[Reason] = set()
        self._data_requests = DataRequests(throttle)
        self.storage = CarriedStorage(tab, fetched.task, self.warnings)
        self.requests = 0
        self.navigations = 0
        self.is_acting = False  # the latest step of its actions may send a form
        self.idle = asyncio.Event()
        self.idle.set()
        self._tab = tab
        self._fetched = fetched
        self._fetch = fetch
        self._throttle = throttle
        self._trusted = not self.public_only
        self._first_is_due = not fetched.url.startswith("data:")
        self._images = fetch.screenshot if fetch.load_images is None else fetch.load_images
        self._open_navigations = 0
        self._json_room = fetch.max_body_size or 2**63
        self._turns = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._jobs: set[asyncio.Task[None]] = set()
        self._awaited: set[asyncio.Task[None]] = set()

    @property
    def held_until(self) -> float:
        """Before then, the page cannot have had all that it needs."""
        return math.inf if self._open_navigations else self._throttle.held_until

    async def start(self) -> None:
        self._tab.session.on("Fetch.requestPaused", self._on_request)
        await self._tab.session.send("Fetch.enable")

    def stop(self) -> None:
        self._tab.session.remove_listener("Fetch.requestPaused", self._on_request)
        for job in self._jobs:
            job.cancel()

    def overlook_open_requests(self) -> None:
        """The open requests are still answered, but `idle` no longer waits for them."""
        self._awaited.clear()
        self.idle.set()

    def note_missing_data(self, is_gap: bool) -> None:
        """Warn of the requests for data that are unanswered now. With `is_gap`, they make the page incomplete."""
        if warnings := list(dict.fromkeys(self._data_requests.warnings())):
            self.warnings.extend(warnings[:_MOST_NAMED])
            if is_gap:
                self.gaps.add(Reason.DATA_UNANSWERED)

    def _on_request(self, event: dict[str, Any]) -> None:
        job = asyncio.create_task(self._answer(event))
        self._jobs.add(job)
        self._awaited.add(job)
        self.idle.clear()
        job.add_done_callback(self._on_answered)

    def _on_answered(self, job: asyncio.Task[None]) -> None:
        self._jobs.remove(job)
        self._awaited.discard(job)
        if not self._awaited:
            self.idle.set()
        if not job.cancelled() and (error := job.exception()) is not None:
            self._tab.fail(error if isinstance(error, RenderError) else RenderError(repr(error)))

    async def _answer(self, event: dict[str, Any]) -> None:
        is_top = event["resourceType"] == "Document" and event["frameId"] == self._tab.frame_id
        if is_top and self._first_is_due:
            self._first_is_due = False
            # Its cookies are in the browser already.
            await self._fulfil(event, self._fetched, documents.document_lines(self._fetched, b"set-cookie"))
            return
        url = normalize(event["request"]["url"])
        if not (url.startswith(WEB_SCHEMES) and self._is_wanted(event)):
            await self._refuse(event, "Aborted")
            return
        if event["resourceType"] == "Document":
            self.is_same_origin = self.is_same_origin and origin_of(url) == origin_of(self._fetched.url)
        self.requests += 1
        if self.requests > _MOST_REQUESTS:
            raise RenderError(f"the page made over {_MOST_REQUESTS:,} requests")
        task = page_request(self._fetched, self._fetch, event["request"], url, self.public_only)
        if self.is_acting and self._may_place_order(event["resourceType"], task):
            task = structs.replace(task, options=structs.replace(task.options, sends_once=True))
        self._open_navigations += is_top
        try:
            async with self._turns:  # held until the browser has the body, so that bodies cannot pile up
                await self._relay(event, task, is_top)
        except ThrottledError:
            if event["resourceType"] in _NEEDED:
                raise
            await self._refuse(event, "Failed")
        finally:
            self._open_navigations -= is_top

    async def _relay(self, event: dict[str, Any], task: Task, is_top: bool) -> None:
        kind, document = event["resourceType"], self.document
        is_data = kind in _DATA or kind == "Preflight"
        if is_data and self._is_own_site(task.url):
            page, was_held = await self._data_requests.fetch(task)
        else:
            page, was_held = await self._throttle.fetch(task, is_data, kind in _NEEDED)
        if page.links_public_only and (kind not in _INERT or page.status_code in REDIRECTS):
            self.public_only = True
        if is_top:
            await self._navigate(event, page)
        elif not await self._supply(event, page) and was_held and document is self.document:
            assert self._throttle.pause is not None
            raise ThrottledError(self._throttle.pause)  # the page gave up on it while it was held

    def _may_place_order(self, kind: str, task: Task) -> bool:
        """What a script posts to other sites is nearly always statistics."""
        fetch = task.options.fetch
        return (
            self._fetched.task.options.sends_once
            and fetch.method not in ("GET", "HEAD", "OPTIONS")
            and (kind == "Document" or (kind in _DATA and self._is_own_site(task.url)))
            and not is_login_request(task.url, fetch.data)
        )

    def _is_own_site(self, url: str) -> bool:
        shown = self.document.url
        is_shown_origin = shown.startswith(WEB_SCHEMES) and origin_of(url) == origin_of(shown)
        return is_shown_origin or self._throttle.is_own(url, is_data=True)

    def _is_wanted(self, event: dict[str, Any]) -> bool:
        kind, request = event["resourceType"], event["request"]
        accept = request["headers"].get("Accept", "")
        is_icon = kind == "Other" and accept.startswith("image/")
        if kind in _NEVER_NEEDED or is_icon or accept == "text/event-stream":
            return False
        return bool(self._images) or kind not in ("Image", "Font")

    async def _navigate(self, event: dict[str, Any], page: Page) -> None:
        self.navigations += 1
        if self.navigations > (limit := self._fetch.max_redirects or 0):
            raise RenderError(f"the page went on to more than {limit} others", Reason.TOO_MANY_REDIRECTS)
        if page.reason is not None:
            raise RenderError(f"the page went on to {shown_url(page.url)}: {page.error}", page.reason)
        if page.status_code in REDIRECTS:
            await self._fulfil(event, page, documents.header_lines(page))
        elif documents.is_web_page(page):
            await self.storage.give(page.url)
            self.document = page
            self._data_requests.forget()
            await self._fulfil(event, page, documents.document_lines(page))
        elif page.status_code >= 400:
            raise RenderError(f"the page went on to {shown_url(page.url)}, which answered {page.status_code}")
        else:
            # A download, which leaves the page as it is.
            self.warnings.append(f"The page did not go on to {shown_url(page.url)}, which is not a web page.")
            await self._refuse(event, "Aborted")

    async def _supply(self, event: dict[str, Any], page: Page) -> bool:
        """False if the page does not get the answer."""
        if page.reason is Reason.MIDDLEWARE_ERROR:
            raise RenderError(f"{page.error} (for {shown_url(page.url)})", page.reason)
        self._require_own_script(event, page)
        if page.reason is None:
            if event["resourceType"] in _DATA:
                self._keep_json(event["request"]["url"], page)
                if health_of(page) is Health.THROTTLING:
                    self.warnings.append(
                        f"The page asked {host_of(page.url)} for data, and was answered {page.status_code}."
                    )
            return await self._fulfil(event, page, documents.header_lines(page))
        if page.reason is Reason.PRIVATE_ADDRESS and self._is_the_trusted_page(event):
            # Most likely an intranet page with a library from a CDN. It must not come back half built.
            raise RenderError(
                f"the page loads public code, which may be what asked for {shown_url(page.url)}; "
                "allow_private=True permits that",
                page.reason,
            )
        log.debug("A page's request for %s failed (%s): %s", shown_url(page.url), page.reason, page.error)
        await self._refuse(event, "Failed")
        return False

    def _require_own_script(self, event: dict[str, Any], page: Page) -> None:
        """Fail if a same-origin script does not load. Other origins' are mostly adverts, and often dead."""
        if event["resourceType"] != "Script" or event["frameId"] != self._tab.frame_id:
            return
        if page.reason is Reason.PRIVATE_ADDRESS or not self.document.url.startswith(WEB_SCHEMES):
            return
        is_missing = page.reason is not None or page.status_code in _TRY_LATER
        if is_missing and origin_of(page.url) == origin_of(self.document.url):
            cause = page.error or f"HTTP {page.status_code}"
            raise RenderError(f"the page's script {shown_url(page.url)} did not load: {cause}")

    def _is_the_trusted_page(self, event: dict[str, Any]) -> bool:
        return (
            self._trusted and event["frameId"] == self._tab.frame_id and not self.document.links_public_only
        )

    def _keep_json(self, url: str, page: Page) -> None:
        if not page.body or (text := documents.json_text(page)) is None:
            return
        if (size := len(url) + len(page.body)) <= self._json_room:
            self._json_room -= size
            self.json_responses.append(JsonResponse(url, page.status_code, text))
        else:
            self.gaps.add(Reason.JSON_LIMIT)
            self.warnings.append(
                f"json_responses leaves out answers past max_body_size ({self._fetch.max_body_size:,} bytes)."
            )

    async def _fulfil(self, event: dict[str, Any], page: Page, header_lines: list[bytes]) -> bool:
        answer = {
            "requestId": event["requestId"],
            "responseCode": page.status_code,
            "responsePhrase": documents.status_phrase(page),
            "binaryResponseHeaders": b64encode(b"\0".join(header_lines)).decode(),
            "body": b64encode(page.body).decode(),
        }
        try:
            await self._tab.session.send("Fetch.fulfillRequest", answer)
        except Error:
            await self._refuse(event, "Failed")
            return False
        return True

    async def _refuse(self, event: dict[str, Any], why: str) -> None:
        with suppress(Error):  # the page has withdrawn it
            await self._tab.session.send(
                "Fetch.failRequest", {"requestId": event["requestId"], "errorReason": why}
            )
