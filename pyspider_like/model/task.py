"""A task, and the options that a script gives it."""

from enum import IntEnum
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, field, structs

from pyspider_like.model.actions import Actions
from pyspider_like.model.cookies import Jar
from pyspider_like.model.local_storage import Storage
from pyspider_like.model.logins import LoginContext
from pyspider_like.model.proxies import ProxyHints

Seconds = Annotated[float, Meta(ge=0, le=1e10)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Pixels = Annotated[int, Meta(ge=1, le=16384)]
Pairs = tuple[tuple[str, str], ...]

DOWNLOADED = "_downloaded_"  # the callback of a download that was given none
ARCHIVE_QUEUE = "<archive>"  # stands for the host of a task that is being reprocessed


class TaskState(IntEnum):
    """The numbers are stored."""

    QUEUED = 1
    SUCCEEDED = 2
    FAILED = 3
    CANCELLED = 4
    LEASED = 5
    DELAYED = 6  # until a retry or its `exetime`
    CAPPED = 7  # until `max_pages` has room for it

    @property
    def is_pending(self) -> bool:
        return self in _PENDING


_PENDING = frozenset({TaskState.QUEUED, TaskState.LEASED, TaskState.DELAYED})


class Kind(IntEnum):
    PAGE = 0
    CALL = 1  # on_start, on_finished or a timer: nothing is fetched
    MESSAGE = 2


class Schedule(Struct, frozen=True, omit_defaults=True):
    """When a task is fetched, and fetched again. The names are pyspider's."""

    priority: Annotated[float, Meta(ge=-1e18, le=1e18)] = 0
    retries: Annotated[int, Meta(ge=-1, le=2**31 - 1)] = 3
    age: Annotated[float, Meta(ge=-1e12, le=1e12)] = -1
    itag: str | None = None
    exetime: Seconds = 0
    auto_recrawl: bool = False
    force_update: bool = False
    cancel: bool = False


class Fetch(Struct, frozen=True, omit_defaults=True):
    """How to make a request. None leaves the choice to `crawl_config`, then to the fetcher."""

    method: Annotated[str, Meta(pattern=r"\A[A-Z][A-Z_-]*\Z")] | None = None
    data: bytes | None = None
    headers: Pairs = ()
    cookies: Pairs = ()
    user_agent: str | None = None
    connect_timeout: Seconds | None = None
    timeout: Seconds | None = None
    allow_redirects: bool | None = None
    max_redirects: Count | None = None
    retry_statuses: tuple[Annotated[int, Meta(ge=200, le=598)], ...] | None = None
    validate_cert: bool | None = None
    proxy: str | tuple[str, ...] | None = None  # empty: none, whatever the defaults say
    proxy_rest: Seconds | None = None
    bind: str | None = None
    etag: bool | str | None = None
    last_modified: bool | str | None = None
    use_gzip: bool | None = None
    max_body_size: Count | None = None
    idle_timeout: Seconds | None = None
    ca_certs: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    allow_private: bool | None = None
    robots_txt: bool | None = None
    impersonate: str | None = None  # a browser's name; empty: none, whatever the defaults say
    session: Annotated[str, Meta(max_length=128)] | None = None
    fetch_type: str | None = None
    js_script: str | None = None
    js_run_at: Literal["document-start", "document-end"] | None = None
    js_viewport_width: Pixels | None = None
    js_viewport_height: Pixels | None = None
    load_images: bool | None = None
    wait_for: str | None = None
    screenshot: bool | None = None
    actions: Actions | None = None

    @property
    def renders(self) -> bool:
        """Any other `fetch_type` means plain HTTP, as in pyspider."""
        return self.fetch_type in ("js", "phantomjs", "splash", "puppeteer")

    @property
    def is_plain_get(self) -> bool:
        return self.method in (None, "GET") and self.data is None

    def over(self, defaults: "Fetch") -> Self:
        """These options, with the gaps filled from `defaults`."""
        gaps = {
            name: getattr(defaults, name) for name in self.__struct_fields__ if getattr(self, name) is None
        }
        own_headers = {name.lower() for name, _ in self.headers}
        if self.user_agent is not None:
            own_headers.add("user-agent")
        inherited = tuple(pair for pair in defaults.headers if pair[0].lower() not in own_headers)
        cookies = tuple(dict(defaults.cookies + self.cookies).items())
        return structs.replace(self, **gaps, headers=inherited + self.headers, cookies=cookies)


class Waiter(Struct, frozen=True, array_like=True):
    """A bridge that waits for a task's outcome. Such a task goes first, whatever its host's limits."""

    worker_name: str  # as the queues know it
    ticket: int  # which of its requests


class WantedFile(Struct, frozen=True, array_like=True):
    """Where a download is saved."""

    path: str  # in the project's download folder
    overwrite: bool = False
    to_utf8: bool = False
    named_in: str | None = None  # the folder above `path` in which it takes the server's name, if it gets one
    is_final: bool = False  # once it is there, its server is never asked whether it has changed


class Configured(Struct, frozen=True, omit_defaults=True):
    """What is private in a task and came from its callback's `@config`, by name."""

    headers: tuple[str, ...] = ()  # in lower case
    cookies: tuple[str, ...] = ()
    params: tuple[str, ...] = ()  # once for each value
    data: bool = False


class Options(Struct, frozen=True, omit_defaults=True):
    """Everything about a task but its URL, so that a page's links can share one copy."""

    callback: str = "__call__"
    kind: Kind = Kind.PAGE
    errback: str | None = None
    save: bytes | None = None  # MessagePack, which only the processor opens
    process_time_limit: Seconds | None = None
    max_depth: Count | None = None
    # A public page led here, so private addresses are out of bounds. The other name is the stored one.
    public_only: bool = field(default=False, name="guarded")
    schedule: Schedule = Schedule()
    fetch: Fetch = Fetch()
    private_params: tuple[str, ...] = ()  # the names that `crawl_config` has added to the URL's query
    waiter: Waiter | None = None
    file: WantedFile | None = None
    followed: bool = False  # `self.follow` asked for it, so it is deduplicated by where it lands
    same_host: bool = False  # and kept to its host, so a redirect to another does not move the crawl there
    from_bridge: bool = False  # a bridge request led here, which may name any site
    from_operator: bool = False  # a message that was sent by hand, whose links are start URLs
    last_run: bytes | None = None  # for `on_finished`, as MessagePack
    is_login_step: bool = False  # the rest of its session waits for it
    sends_password: bool = False  # its body is a form with a password field that is filled in
    is_login_form: bool = False  # from `self.submit`
    sends_once: bool = False  # its form or its actions may place an order, which a retry must not repeat
    configured: Configured | None = None
    initiator: str = ""  # in a session: the origin of the page whose link or form it is

    @property
    def posts_once(self) -> bool:
        """Whether its own request is what must not be repeated."""
        return self.sends_once and not self.fetch.is_plain_get


class RefreshingPage(Struct, frozen=True, array_like=True):
    """A page whose refresh is being followed. It is the task's answer after all if that leads to a download."""

    url: str
    head: bytes
    body: bytes
    cookies: Pairs
    public_only: bool


class Hop(Struct, frozen=True, omit_defaults=True):
    """How far a task has come along its redirects."""

    url: str
    count: int = 0
    as_get: bool = False  # a redirect dropped the method and the body
    left_origin: bool = False  # so the script's credentials stay behind
    jar: Jar = ()  # changes to the cookies on the way
    public_only: bool = field(default=False, name="guarded")  # it has passed through a public address
    vetted: bool = False  # the task's credentials were chosen anew for this hop's origin
    # What is left of the task's, or the page that refreshed. None: the task's own.
    referrer: str | None = None
    refreshing: RefreshingPage | None = None

    @property
    def withholds_credentials(self) -> bool:
        return self.left_origin and not self.vetted


class Validators(Struct, frozen=True, omit_defaults=True):
    """What makes the next request conditional, and the script that read the last answer."""

    script_digest: str
    etag: str | None = None
    last_modified: str | None = None
    # The URL that gave them, and the only one that they are sent to; None for the task's own. Format 0001 did
    # not record it, and its validators may hide a page's links, so the default matches no URL.
    landed: str | None = ""
    archived: bool = False  # the archive has the page, so after a 304 the callback runs on that


class TaskSecrets(Struct, frozen=True, array_like=True):
    """The secrets that a task in flight holds, so that whoever gets it can mask them. They are never stored."""

    tag: str  # its project's
    values: Pairs  # by name


class Task(Struct, frozen=True, array_like=True, gc=False):
    """One leased attempt at a task."""

    project: str
    taskid: str
    url: str
    options: Options = Options()
    lease: int = 0  # this attempt's number; a later attempt's is always higher
    enqueued: int = 0  # when it was asked for, as a lease number: new for a recrawl, but not for a retry
    revision: int = 0  # grows when a project is saved, so that processors read it again
    failures: int = 0  # failed attempts since it was enqueued
    depth: int = 0
    is_first_attempt: bool = True  # never leased before, so it cannot have stored results
    lastcrawltime: float | None = None
    hop: Hop | None = None
    validators: Validators | None = None
    keeps_retries: bool = False  # its host is failing as a whole, so such a failure costs it no retry
    jar: Jar = ()  # its session's cookies for this host
    storage: Storage = ()  # its session's localStorage, if it is rendered
    asks_robots: bool = False  # fetch its origin's robots.txt instead, and hand the task back
    redirects_return: bool = False  # even a redirect within its origin goes back to the scheduler
    allow_truncated: bool = False  # a body that passes max_body_size is cut short instead of failing
    is_health_check: bool = False  # only to learn whether the host works: no callback sees the answer
    is_last_attempt: bool = False  # its host has been failing for too long to try again
    is_duplicate: bool = False  # another task has the page at `next_url`: skip the callback if it lands there
    has_moved: bool = False  # and that is not where it landed before
    supersedes: tuple[str, ...] = ()  # tasks whose results this one replaces if it lands there
    referrer: str = ""  # the page that asked for it, as far as that page's referrer policy lets it be known
    proxy_hints: ProxyHints | None = None
    login: LoginContext | None = None
    checks_block: bool = False  # a health check whose answer the script's `is_blocked` must see
    waits_out_block: bool = False  # its host blocks every page, so a block costs it no retry
    secrets: TaskSecrets | None = None
    is_reprocessed: bool = False  # its page comes from the archive, and nothing is fetched

    @property
    def needs_browser(self) -> bool:
        is_bare = self.asks_robots or (self.is_health_check and not self.checks_block)
        return self.options.fetch.renders and not is_bare

    @property
    def next_url(self) -> str:
        return (self.hop or self).url
