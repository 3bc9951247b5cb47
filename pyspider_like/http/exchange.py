"""One task's requests to one origin: building each request, and reading its response as a page or a redirect."""

import time

from msgspec import structs

from pyspider_like.http.client import HttpRequest, HttpResponse, proxy_sees_request
from pyspider_like.http.cookies import CookieScope, cookie_header, with_set_cookies, within_same_site
from pyspider_like.http.guard import Guard
from pyspider_like.http.part_file import PartFile, unsaved
from pyspider_like.http.proxies import ProxyChoice
from pyspider_like.http.redirects import REDIRECTS, becomes_get, next_hop, redirect_target
from pyspider_like.http.referrers import referer_for, referer_under
from pyspider_like.http.refresh import DownloadStopper, Refresh, find_refresh, is_download, page_that_stays
from pyspider_like.http.request import method_of, own_header, request_settings, script_cookies, with_defaults
from pyspider_like.model import cookies
from pyspider_like.model.headers import find_header, find_headers
from pyspider_like.model.masking import keep_out_of_logs
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop, RefreshingPage, Task
from pyspider_like.model.urls import host_of, mask_password

_GZIP_FILES = (".gz", ".tgz", ".svgz")
_BODY_ERRORS = (Reason.TRUNCATED_BODY, Reason.BAD_ENCODING, Reason.BODY_TOO_LARGE)


class Exchange:
    """The state of one fetch, which lasts across same-origin redirects and changes of proxy."""

    _request: HttpRequest  # the latest

    def __init__(self, task: Task, defaults: Fetch, guard: Guard, part_file: PartFile | None) -> None:
        self.task, self.hop, self.url = task, task.hop, task.next_url
        self.fetch = with_defaults(task.options.fetch, defaults, bool(part_file and part_file.path))
        self.part_file = part_file
        self.choice: ProxyChoice | None = None
        self.proxy = ""  # that choice's URL
        self._guard = guard
        self._started = time.monotonic()
        self._jar: cookies.Jar = ()
        self._public_only = self._may_be_public = False
        if task.secrets:
            keep_out_of_logs(task.secrets.values)
        if part_file is not None:
            part_file.has_own_limit = task.options.fetch.over(defaults).max_body_size is not None

    def request(self) -> HttpRequest | Page:
        """The next request, or a failure if it must not or cannot be made."""
        task, hop, fetch, part_file = self.task, self.hop, self.fetch, self.part_file
        public_only = not fetch.allow_private and (task.options.public_only or bool(hop and hop.public_only))
        self._public_only = public_only
        if public_only and self.proxy and self._guard.names_private(self.url):
            return self._private("its host")
        if task.jar or hop:
            self._jar = cookies.changed(task.jar, hop.jar if hop else (), time.time())
        given, decompress = script_cookies(fetch, hop, self._jar), True
        if part_file is not None:
            part_file.expect_response(method := method_of(fetch, hop))
        if part_file is not None and part_file.path:
            has_range = any(name.lower() == "range" for name, _ in fetch.headers)
            if method == "GET" and not has_range and (resuming := part_file.resuming_headers(task.url)):
                fetch = structs.replace(fetch, headers=fetch.headers + resuming)
            # Some servers declare such a file's own compression as its Content-Encoding.
            decompress = not part_file.path.endswith(_GZIP_FILES)
        forbids = self._guard.is_private if public_only and not self.proxy else None
        try:
            settings = request_settings(fetch, task.validators, hop, self.proxy, forbids, decompress)
            if task.options.sends_once and settings.method != "GET":
                settings = structs.replace(settings, new_connection=True)
            cookie = b""
            if self._jar or given:
                jar = self._jar
                if initiator := task.options.initiator:
                    jar = within_same_site(jar, initiator, self.url, settings.method)
                cookie = cookie_header(jar, CookieScope.of(self.url, own_header(settings, "host")), given)
        except ValueError as error:
            return self.failed(Reason.INVALID_URL, f"the request cannot be made: {error}")
        referer = task.referrer if hop is None or hop.referrer is None else hop.referrer
        if referer:
            has_own = settings.headers and own_header(settings, "referer") is not None
            referer = "" if has_own or task.asks_robots else referer_for(referer, self.url)
        sink = DownloadStopper() if hop and hop.refreshing and part_file is None else part_file
        self._request = HttpRequest(self.url, settings, cookie, referer, sink)
        return self._request

    def may_send_to(self, url: str) -> bool:
        """Whether a middleware may send the request to that URL. Without a proxy, the client checks the address."""
        is_private = self._guard.names_private
        if host_of(url) != host_of(self.url):  # a private gateway may serve a public page, and the reverse
            self._may_be_public = not (is_private(self.url) and is_private(url))
            return not (self._public_only and self.proxy and is_private(url))
        return True

    def has_been_public(self, address: str) -> bool:
        """Whether the server at that address is public, or a redirect from a public one led to it."""
        is_private = self._guard.names_private(self.url) if self.proxy else self._guard.is_private(address)
        return not is_private or self._may_be_public or (self.hop is not None and self.hop.public_only)

    def read(self, response: HttpResponse, reports_cookies: bool) -> Page | Hop:
        task, hop, fetch, part_file = self.task, self.hop, self.fetch, self.part_file
        status_code, head, body, jar = response.status_code, response.head, response.body, self._jar
        if part_file is not None:
            if part_file.is_saving is None and part_file.error is None and response.reason is None:
                part_file.receive(head, b"")  # an empty body
            if part_file.error is not None:
                return unsaved(self.failed(Reason.FILE_ERROR, ""), part_file, part_file.error)
            body = body or bytes(part_file.error_page)
        location = status_code in REDIRECTS and fetch.allow_redirects and find_header(head, "location")
        stays = hop.refreshing if hop and hop.refreshing and is_download(head) else None
        if (
            (response.reason or self.proxy)
            and not stays
            and (failure := self._failure(response, bool(location)))
        ):
            return failure
        public_only, lower_head = self.has_been_public(response.address), head.lower()
        changes: cookies.Jar = ()
        if lower_head.rfind(b"\nset-cookie:") >= 0:
            scope = CookieScope.of(self.url, own_header(self._request.settings, "host"))
            jar = with_set_cookies(jar, head, scope, time.time())
            changes = cookies.changes(self._jar, jar)
        if hop is not None:
            changes = cookies.changed(hop.jar, changes, now=0)  # at time 0, deletions are kept
        if location:
            return self._onward(response, location, changes, public_only)
        reported = changes if fetch.session or reports_cookies else ()
        if stays:
            page = page_that_stays(task, stays, time.monotonic() - self._started)
            return structs.replace(page, cookie_changes=reported)
        has_cookies = jar or fetch.headers or fetch.cookies
        seen = script_cookies(fetch, hop, jar) | cookies.names_and_values(jar) if has_cookies else {}
        if (
            status_code == 200
            and (refresh := find_refresh(self.url, head, lower_head, body))
            and self._follows_refresh()
        ):
            onward = self._onward(response, refresh, changes, public_only)
            kept = RefreshingPage(self.url, head, body, tuple(seen.items()), public_only)
            return structs.replace(onward, refreshing=kept) if isinstance(onward, Hop) else onward
        return Page(
            task,
            self.url,
            status_code,
            head,
            body,
            time.monotonic() - self._started,
            tuple(seen.items()),
            cookie_changes=reported,
            links_public_only=public_only,
        )

    def _follows_refresh(self) -> bool:
        """A file is saved as it is, robots.txt is read as it is, and a browser follows a refresh by itself."""
        task, fetch = self.task, self.fetch
        is_as_it_is = self.part_file is not None or task.asks_robots or task.is_health_check
        return bool(fetch.allow_redirects) and not (is_as_it_is or fetch.renders)

    def _onward(
        self, response: HttpResponse, way: str | Refresh, changes: cookies.Jar, public_only: bool
    ) -> Page | Hop:
        """`way` is a Location header, or a refresh."""
        last, fetch = self.hop or Hop(self.url), self.fetch
        if last.count >= (fetch.max_redirects or 0):
            return self.failed(Reason.TOO_MANY_REDIRECTS, f"more than {fetch.max_redirects} redirects")
        policies = find_headers(response.head, "referrer-policy")
        if isinstance(way, Refresh):
            url, referrer, policies = way.url, self.url, f"{policies},{way.referrer_policy}"
        else:
            url, referrer = redirect_target(self.url, way), self._request.referer
            if isinstance(url, Reason):
                return self.failed(url, f"a redirect to {way[:200]!r}, which cannot be fetched")
        # What was withheld from one hop is not given to the next.
        told = (
            referer_under(policies, referrer, url)
            if referrer or last.referrer or self.task.referrer
            else None
        )
        hop = next_hop(last, url, becomes_get(method_of(fetch, last), response.status_code))
        return structs.replace(hop, jar=changes, public_only=public_only, referrer=told)

    def _failure(self, response: HttpResponse, is_redirect: bool) -> Page | None:
        reason = response.reason
        is_cut_short = reason is Reason.BODY_TOO_LARGE and self.task.allow_truncated
        # Nobody reads the body of a redirect, or of robots.txt's error page, so a fault in it does not count.
        is_unread = is_redirect or (self.task.asks_robots and response.status_code >= 300)
        if reason is None or is_cut_short or (is_unread and reason in _BODY_ERRORS):
            # Through a tunnel or SOCKS, a 407 is the site's own, and says nothing of the proxy.
            if response.status_code != 407 or not proxy_sees_request(self.url, self.proxy):
                return None
            return self.failed(Reason.PROXY_ERROR, "the proxy refused its user name and password (HTTP 407)")
        if reason is Reason.PRIVATE_ADDRESS:
            return self._private(response.address)
        if reason is Reason.BODY_TOO_LARGE:
            return self.failed(reason, f"the body is over max_body_size ({self.fetch.max_body_size:,} bytes)")
        return self.failed(reason, mask_password(response.error))

    def _private(self, address: str) -> Page:
        error = f"a public page led here, and {address} is private; allow_private=True permits that"
        return self.failed(Reason.PRIVATE_ADDRESS, error)

    def failed(self, reason: Reason, error: str) -> Page:
        page = failed_page(self.task, reason, error, time.monotonic() - self._started)
        # An errback sees this page, whose URL a stranger's redirect may have chosen.
        return structs.replace(page, url=self.url, links_public_only=bool(self.hop and self.hop.public_only))
