"""The links, downloads, messages and results of one callback, collected until it returns."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from pyspider_like.document.own_links import OwnLinks
from pyspider_like.document.response import Response
from pyspider_like.http.forms import add_query
from pyspider_like.model.actions import with_actions
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.identity import distinct_session, message_id, request_id
from pyspider_like.model.outcome import Links, Rejection, message
from pyspider_like.model.project import ON_FINISHED
from pyspider_like.model.reasons import Reason
from pyspider_like.model.resolving import MOST_LINK_GROWTH, resolve, resolve_all
from pyspider_like.model.task import Kind, Options, Task
from pyspider_like.model.urls import WEB_SCHEMES, fitted_taskid, origin_of, without_passwords
from pyspider_like.model.values import encode_result, pack, printable
from pyspider_like.script.compiled_options import CompiledOptions, OptionsCompiler
from pyspider_like.script.records import RecordChecker
from pyspider_like.script.referring import with_referrers
from pyspider_like.script.task_view import task_view

log = logging.getLogger(__name__)

_WARNINGS_PER_CALL = 10
_LONG_PAGE_URL = 256


Dropped = list[tuple[str, Reason]]
FormKind = Literal["login", "search", "other"]


@dataclass
class DebugMode:
    own_on_result: bool = False  # off by default, since a script's own may write to the user's database
    dropped: Dropped = field(default_factory=list)  # a crawl only counts these
    encoding: str | None = None  # that the script assigned to its response


class Effects:
    def __init__(
        self,
        task: Task,
        page_url: str | None,
        compiler: OptionsCompiler,
        debug_mode: DebugMode | None = None,
        checker: RecordChecker | None = None,
        response: Response | None = None,
    ) -> None:
        """`response` is the page that the links are found on."""
        self._response = response
        self._own_links: OwnLinks | None = None
        self.debug_mode = debug_mode
        self.task = task
        self.results: list[str] = []
        self.rejected: list[Rejection] = []
        self._checker = checker
        self.drops: Counter[Reason] = Counter()
        # While `self.crawl` is given these keywords again, it need only add its URL to this list.
        self.last_keywords: dict[str, Any] | None = None
        self.last_config: dict[str, Any] | None = None
        self.last_urls: list[str] = []
        self.followed_urls: list[str] = []  # from the latest `self.follow`, and so normalised already
        self.page_url = page_url
        self.compiler = compiler
        # In the order of the calls, since the first to ask for a URL decides its options.
        self._requests: list[tuple[Options, list[str]]] = []
        # The links whose URL alone does not give their id.
        self._by_taskid: dict[str, tuple[Options, str]] = {}
        self._downloads: list[Links] = []
        self._same_host: bool | None = None  # while `self.follow` runs
        self._form: FormKind | None = None  # while `self.submit` runs
        self._messages: list[Links] = []
        self._link_growth = 0  # what the page's URL has added to relative ones, over all calls
        self._view: dict[str, Any] | None = None

    @property
    def view(self) -> dict[str, Any]:
        if self._view is None:
            self._view = task_view(self.task)
        return self._view

    @contextmanager
    def following(self, same_host: bool) -> Iterator[None]:
        """What is crawled meanwhile comes from `self.follow`."""
        self._same_host, self.last_keywords = bool(same_host), None
        try:
            yield
        finally:
            self._same_host = self.last_keywords = None

    @contextmanager
    def submitting(self, form: FormKind) -> Iterator[None]:
        """What is crawled meanwhile comes from `self.submit`."""
        self._form, self.last_keywords = form, None
        try:
            yield
        finally:
            self._form = self.last_keywords = None

    def crawl(self, urls: Any, keywords: dict[str, Any]) -> None:
        if urls is None:
            return
        if isinstance(urls, bytes):
            urls = urls.decode()
        if isinstance(urls, str) and urls.lstrip().startswith(("curl ", "curl.exe ")):
            from pyspider_like.http.curl_command import parse_curl

            urls, keywords = parse_curl(urls, keywords)
        if not isinstance(urls, Iterable):
            raise ScriptError(f"self.crawl takes a URL or a list of them, not {urls!r:.60}.")
        compiled = self.compiler.get(keywords)
        if isinstance(urls, str):
            self._add(compiled, [str(urls)])
        else:
            self._add(
                compiled, [url if type(url) is str else _as_text(url) for url in urls if url is not None]
            )
        if compiled.is_reusable:
            self.last_keywords, self.last_urls = keywords, self._requests[-1][1]
            self.last_config = self.compiler.crawl_config
        else:
            self.last_keywords = None

    def _add(self, compiled: CompiledOptions, urls: list[str]) -> None:
        options = compiled.options if self._same_host is None else compiled.followed[self._same_host]
        if (self._same_host is not None or self._form) and (
            options.fetch.session or self.compiler.crawl_config.get("session")
        ):
            options = replace(options, initiator=self._initiator())
        if self._form == "login":
            options = replace(options, is_login_form=True)
        elif self._form == "other" and not compiled.asks_for_retries:
            options = replace(options, sends_once=True)
        if compiled.query:
            urls = [add_query(url, compiled.query) for url in self._in_page_encoding(urls)]
        if compiled.needs_ids:
            for url in self.crawlable(options, urls):
                self._add_with_id(self._taskid(compiled, url), options, url)
        elif self._requests and self._requests[-1][0] is options:
            self._requests[-1][1].extend(urls)
        else:
            self._requests.append((options, urls))

    def _initiator(self) -> str:
        return origin_of(self.page_url) if self.page_url and self.page_url.startswith(WEB_SCHEMES) else ""

    def _add_with_id(self, taskid: str, options: Options, url: str) -> None:
        if taskid in self._by_taskid:
            self._drop_duplicate(url, options, self._by_taskid[taskid][0])
        else:
            self._by_taskid[taskid] = options, url

    def add_download(self, taskid: str, options: Options, url: str) -> None:
        """A download's id comes from its path. Only the scheduler can dedupe it against other pages' downloads."""
        self._downloads.append(Links(options, [url], [taskid]))

    def _drop_duplicate(self, url: str, options: Options, kept: Options) -> None:
        self.drops[Reason.DUPLICATE] += 1
        if options is not kept and kept != replace(
            options, followed=kept.followed, same_host=kept.same_host, initiator=kept.initiator
        ):
            callback = self.task.options.callback
            self.compiler.warn_once(
                f"repeat in {callback}",
                f"{callback} asks for {without_passwords(url)[:200]} twice, with different options, and only "
                "the first counts. To crawl it both ways, give one a taskid of its own.",
            )

    def _session(self, options: Options) -> str | None:
        session = distinct_session(options.fetch, self.compiler.crawl_config.get("session"))
        return with_actions(session, options.fetch.actions)

    def _taskid(self, compiled: CompiledOptions, url: str) -> str:
        taskid, secrets = compiled.taskid, self.compiler.secrets
        url, options = secrets.lasting_url(url), secrets.lasting_options(compiled.options)
        if taskid is None and compiled.get_taskid is not None:
            taskid = compiled.get_taskid(task_view(Task(self.task.project, "", url, options)))
            if taskid is None:
                raise ScriptError("get_taskid returned None. It must return the task's id.")
        if taskid is None:
            fetch = options.fetch
            return request_id(url, fetch.method, fetch.data, self._session(options))
        return fitted_taskid(printable(str(taskid)))

    def crawlable(self, options: Options, urls: list[str]) -> list[str]:
        urls = self._resolve(urls)
        depth = self.task.depth + (self.task.options.kind is Kind.PAGE)
        if options.max_depth is not None and depth > options.max_depth:
            self.drop(urls, Reason.MAX_DEPTH)
            return []
        return urls

    def drop(self, urls: Collection[str], reason: Reason) -> None:
        self.drops[reason] += len(urls)
        if self.debug_mode is not None:
            self.debug_mode.dropped += [(url, reason) for url in urls]

    def _resolve(self, urls: list[str]) -> list[str]:
        if urls == self.followed_urls:
            return urls
        urls = self._in_page_encoding(urls)
        if self._link_growth > MOST_LINK_GROWTH:
            self.drop([url for url in urls if not url.startswith(WEB_SCHEMES)], Reason.URL_TOO_LONG)
            urls = [url for url in urls if url.startswith(WEB_SCHEMES)]
        if self.debug_mode is not None:
            resolutions = ((printable(url), resolve(url, self.page_url)) for url in urls)
            self.debug_mode.dropped += [(url, why) for url, why in resolutions if isinstance(why, Reason)]
        before = self.drops.total()
        resolved = resolve_all(urls, self.page_url, self.drops)
        dropped = self.drops.total() - before
        self.drops[Reason.DUPLICATE] += len(urls) - len(resolved) - dropped
        if self.page_url is not None and len(self.page_url) > _LONG_PAGE_URL:
            self._link_growth += max(sum(map(len, resolved)) - sum(map(len, urls)), 0)
        if self.page_url is None and dropped:
            # Pages are full of links that cannot be crawled, but one that the author wrote is a mistake.
            refused = [(url, why) for url in urls if isinstance(why := resolve(url, None), Reason)]
            for url, why in refused[:_WARNINGS_PER_CALL]:
                log.warning("%s: cannot crawl %.200r (%s).", self.task.project, url, why)
        return resolved

    def _in_page_encoding(self, urls: list[str]) -> list[str]:
        """Escapes in the page's encoding the links that the script passes as the page wrote them."""
        if self._response is None or "".join(urls).isascii():
            return urls
        if self._own_links is None:
            if "_decoded" not in vars(self._response):  # unread, so they cannot have come from it
                return urls
            self._own_links = OwnLinks(self._response)
        return list(map(self._own_links.as_sent, urls))

    def add_result(self, result: object) -> None:
        if self._checker is None or self.task.taskid == ON_FINISHED:  # which sums a run up
            self.results.append(encode_result(result))
            return
        for text, why in self._checker.check(result):
            if why is None:
                self.results.append(text)
            else:
                self.rejected.append(Rejection(len(self.results) + len(self.rejected), text, why))

    def send_message(self, project: str, content: object, url: str) -> None:
        identity = message_id(self.task, len(self._messages))
        packed = pack((self.task.project, content), "The message")
        receiver, url = printable(str(project)), printable(str(url))
        self._messages.append(message(receiver, packed, url, identity, from_operator=False))

    def links(self) -> list[Links]:
        named: dict[Options, dict[str, str]] = {}
        for taskid, (options, url) in self._by_taskid.items():
            named.setdefault(options, {})[taskid] = url
        groups = [self._group(options, urls) for options, urls in self._plain_links() if urls]
        groups += [Links(options, list(urls.values()), list(urls)) for options, urls in named.items()]
        groups += self._downloads
        if groups and self._response is not None and self.page_url and self.page_url.startswith(WEB_SCHEMES):
            groups = with_referrers(groups, self.task, self.page_url, self._response)
        return groups + self._messages

    def _group(self, options: Options, urls: list[str]) -> Links:
        if not self._session(options):
            return Links(options, urls)
        secrets = self.compiler.secrets
        session = self._session(secrets.lasting_options(options))
        return Links(
            options, urls, [request_id(secrets.lasting_url(url), None, None, session) for url in urls]
        )

    def _plain_links(self) -> Iterable[tuple[Options, list[str]]]:
        requests = [(options, self.crawlable(options, urls)) for options, urls in self._requests]
        if len(requests) < 2:
            return requests
        groups: dict[Options, list[str]] = {}
        first_asked: dict[str | None, dict[str, Options]] = {}  # by session and URL
        for options, urls in requests:
            taken = first_asked.setdefault(self._session(options), {})
            fresh = [url for url in urls if url not in taken]
            if len(fresh) < len(urls):
                for url in taken.keys() & urls:
                    self._drop_duplicate(url, options, taken[url])
            groups.setdefault(options, []).extend(fresh)
            taken.update(dict.fromkeys(fresh, options))
        return groups.items()


def _as_text(url: object) -> str:
    if isinstance(url, str | bytes):
        return url.decode() if isinstance(url, bytes) else str(url)
    raise ScriptError(
        f"self.crawl takes URLs as text, not a {type(url).__name__}. For a link, pass its .attr.href."
    )
