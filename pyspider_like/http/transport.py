"""Tasks in, pages out: redirects, proxy pools and the limit on connections, on top of any client."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from msgspec import structs

from pyspider_like.http.blocks import LARGEST_CHALLENGE, as_blocked, block_of, is_html
from pyspider_like.http.client import ClientFactory, HttpResponse
from pyspider_like.http.data_urls import read_data_url
from pyspider_like.http.exchange import Exchange
from pyspider_like.http.file_syncer import FileSyncer
from pyspider_like.http.guard import Guard
from pyspider_like.http.intermediates import Intermediates
from pyspider_like.http.middleware import Middleware, MiddlewareClient
from pyspider_like.http.part_file import PartFile
from pyspider_like.http.proxies import ProxyChoice
from pyspider_like.http.routing import RoutingClient
from pyspider_like.model.logins import SENT_TO_LOGIN, is_sent_to_login
from pyspider_like.model.open_files import about_limit, connections_within_limit
from pyspider_like.model.page import Page
from pyspider_like.model.proxies import Rests
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch, Hop, Task
from pyspider_like.model.urls import origin_of

log = logging.getLogger(__name__)

OnDone = Callable[[Task, Any], None]  # given a Page, or a Hop that is the caller's to follow
Prepare = Callable[[Task], Task]  # completes a task for the origin that it is about to be sent to

_NO_DEFAULTS = Fetch()
_FILE_WAIT_SECONDS = 0.5


def unchanged(task: Task) -> Task:
    return task


class Transport:
    """Every HTTP request goes through one of these. Create it on the event loop that it is to run on."""

    def __init__(
        self,
        connections: int,
        defaults: Fetch = _NO_DEFAULTS,
        guard: Guard | None = None,
        part_file_for: Callable[[Task], PartFile | None] = lambda _: None,
        unsent: Callable[[], int] = lambda: 0,
        reports_cookies: bool = False,
        make_client: ClientFactory = RoutingClient,
        middleware: Middleware | None = None,
    ) -> None:
        """A task that gets no part file has its body kept in memory. `unsent` gives the bytes of the pages that
        the caller still holds: call `wake` when they go down. With `reports_cookies`, pages have their
        `cookie_changes` even outside a session."""
        self._wanted, self._connections = connections, connections_within_limit(connections)
        self._defaults = defaults
        self._guard = guard or Guard()
        self._part_file_for = part_file_for
        self._reports_cookies = reports_cookies
        self._client = make_client(self._connections, unsent)
        self._intermediates = Intermediates(self._client, self._fetch_separately)
        self._middleware_client = middleware and MiddlewareClient(self._intermediates, middleware)
        self._sender = self._middleware_client or self._intermediates
        self.wake = self._client.wake
        self._file_syncer = FileSyncer()
        self._proxy_rests = Rests()
        self._busy: set[Exchange] = set()
        self._awaiting_files: dict[Exchange, asyncio.TimerHandle] = {}
        self._logged: set[str] = set()
        self.backlog: deque[tuple[Task, OnDone, Prepare | None]] = deque()  # waiting for a connection

    @property
    def unfinished(self) -> int:
        return len(self._busy) + len(self.backlog) + self._file_syncer.unfinished

    @property
    def file_shortage(self) -> str | None:
        """How the limit on open files holds requests back just now, if it does."""
        if self._awaiting_files:
            return about_limit("is used up, so requests wait until some are closed")
        if self.backlog and self._connections < self._wanted:
            return about_limit(f"leaves room for {self._connections:,} of {self._wanted:,} connections")
        return None

    def start(self, task: Task, on_done: OnDone, prepare: Prepare | None = None) -> None:
        """Without `prepare`, `on_done` may get a Hop: a redirect to another origin, which has its own limits and
        robots.txt, or any redirect if the task has `redirects_return` or `posts_once`.

        A caller with no scheduler gives `prepare`. Every redirect is then followed here, and a blocked request goes
        through another proxy of its pool at once."""
        if len(self._busy) >= self._connections and not task.url.startswith("data:"):
            (self.backlog.appendleft if task.options.waiter else self.backlog.append)(
                (task, on_done, prepare)
            )
            if self._connections < self._wanted:
                self._log_shortage()
            return
        if prepare is not None:
            on_done, task = partial(self._follow, task, on_done, prepare), prepare(task)
        if task.url.startswith("data:"):
            on_done(task, read_data_url(task))
            return
        exchange = Exchange(task, self._defaults, self._guard, self._part_file_for(task))
        if exchange.fetch.proxy:
            # A rendered page's own requests have hints, and stay with the page's proxy.
            changes_on_block = prepare is not None and (task.asks_robots or task.proxy_hints is None)
            exchange.choice = ProxyChoice(task, exchange.fetch, self._proxy_rests, changes_on_block)
            exchange.proxy = exchange.choice.url
        self._send(exchange, on_done)

    async def fetch(self, task: Task, prepare: Prepare = unchanged) -> Page:
        """`start`, for a caller who awaits the page at the end of the redirects."""
        pages: asyncio.Queue[Page] = asyncio.Queue()
        self.start(task, lambda _, page: pages.put_nowait(page), prepare)
        return await pages.get()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._middleware_client:
            self._middleware_client.close()
        for timer in self._awaiting_files.values():
            timer.cancel()
        self._client.close()
        self._intermediates.close()
        self._file_syncer.close()
        for exchange in self._busy:
            if exchange.part_file is not None:
                exchange.part_file.leave()

    async def _fetch_separately(self, task: Task) -> Page:
        with Transport(1, guard=self._guard) as separate:
            return await separate.fetch(task)

    def _follow(self, bare: Task, on_done: OnDone, prepare: Prepare, task: Task, answer: Page | Hop) -> None:
        if isinstance(answer, Hop):
            self.start(structs.replace(bare, hop=answer), on_done, prepare)
        else:
            on_done(task, answer)

    def _send(self, exchange: Exchange, on_done: OnDone) -> None:
        if isinstance(request := exchange.request(), Page):
            self._finish(exchange, on_done, request)
        else:
            self._busy.add(exchange)
            self._sender.send(exchange, request, partial(self._on_response, exchange, on_done))

    def _log_shortage(self) -> None:
        if (shortage := self.file_shortage) and shortage not in self._logged:
            self._logged.add(shortage)
            log.warning("%s", shortage, extra={"reason": Reason.OPEN_FILES})

    def _wait_for_files(self, exchange: Exchange, on_done: OnDone) -> None:
        """Nothing has been sent, and neither the task nor its host is at fault."""

        def send_again() -> None:
            del self._awaiting_files[exchange]
            self._busy.remove(exchange)
            self._send(exchange, on_done)

        self._awaiting_files[exchange] = asyncio.get_running_loop().call_later(_FILE_WAIT_SECONDS, send_again)
        self._log_shortage()

    def _on_response(self, exchange: Exchange, on_done: OnDone, response: HttpResponse) -> None:
        if response.reason is Reason.OPEN_FILES:
            self._wait_for_files(exchange, on_done)
            return
        self._busy.remove(exchange)
        try:
            answer = exchange.read(response, self._reports_cookies)
        except Exception as error:  # whatever a server sends, its task must end
            answer = exchange.failed(Reason.NETWORK_ERROR, f"the answer cannot be read: {error!r}")
        if isinstance(answer, Hop):
            answer = _unless_logged_out(exchange, answer)
        elif exchange.part_file is not None:
            answer = _unless_challenge(exchange.part_file, answer)
        if exchange.choice is not None and exchange.choice.change_after(answer):
            exchange.proxy = exchange.choice.url
            self._send(exchange, on_done)
        elif (
            isinstance(answer, Hop)
            and not (exchange.task.redirects_return or exchange.task.options.posts_once)
            and origin_of(answer.url) == origin_of(exchange.url)
        ):
            exchange.hop, exchange.url = answer, answer.url
            self._send(exchange, on_done)
        else:
            self._finish(exchange, on_done, answer)
        while self.backlog and len(self._busy) < self._connections:
            self.start(*self.backlog.popleft())

    def _finish(self, exchange: Exchange, on_done: OnDone, answer: Page | Hop) -> None:
        if exchange.choice is not None and isinstance(answer, Page):
            answer = structs.replace(answer, proxy=exchange.choice.use())
        if (part_file := exchange.part_file) is not None:
            if part_file.path and part_file.is_saving and isinstance(answer, Page) and answer.reason is None:
                self._file_syncer.finish(part_file, answer, on_done)
                return
            if isinstance(answer, Page) and answer.reason is Reason.BODY_TOO_LARGE:
                part_file.discard()  # no later attempt would complete it
            part_file.leave()
        on_done(exchange.task, answer)


def _unless_logged_out(exchange: Exchange, hop: Hop) -> Page | Hop:
    """The login page is not fetched, so it is neither saved as a file nor taken for where a link lands."""
    task = exchange.task
    if (
        task.login is None
        or task.options.is_login_step
        or not is_sent_to_login(task.url, hop.url, task.login)
    ):
        return hop
    return exchange.failed(Reason.LOGGED_OUT, SENT_TO_LOGIN)


def _unless_challenge(part_file: PartFile, page: Page) -> Page:
    """Some challenge pages come as a success, and must not be saved as the file."""
    if page.reason is None and part_file.path and part_file.is_saving and part_file.size <= LARGEST_CHALLENGE:
        body = part_file.read_back() if is_html(page.head) else b""
        if why := block_of(structs.replace(page, body=body)):
            part_file.discard()
            return as_blocked(page, why)
    return page
