"""What comes back to the scheduler: a fetcher's report, and a callback's outcome."""

from collections.abc import Iterable
from enum import IntEnum
from itertools import count

from msgspec import Struct

from pyspider_like.model.cookies import Jar
from pyspider_like.model.local_storage import Storage
from pyspider_like.model.page import NOT_MODIFIED, ArchivedPage, Page
from pyspider_like.model.proxies import ProxyUse
from pyspider_like.model.reasons import Reason
from pyspider_like.model.referrer import Referrer
from pyspider_like.model.task import Hop, Kind, Options, Schedule, Validators

MESSAGE_URL = "data:,on_message"
GONE_STATUSES = (404, 410)


class Links(Struct, frozen=True, array_like=True, gc=False):
    """New tasks that share their options. The scheduler builds a task only for a URL it has not seen."""

    options: Options
    urls: list[str]
    taskids: list[str] | None = None  # one for each URL; None when each id is its URL's md5
    project: str | None = None  # the receiver of a message
    referrer: Referrer | None = None


def call(callback: str, retries: int = 3) -> Links:
    """A task that runs `callback` with no page. Its id is the callback's name, so calls never pile up."""
    options = Options(callback, Kind.CALL, schedule=Schedule(age=0, retries=retries))
    return Links(options, [f"data:,{callback}"], [callback])


def message(receiver: str, packed: bytes, url: str, identity: str, from_operator: bool = True) -> Links:
    """A task that calls `on_message`. `packed` holds the sender's name and the message."""
    options = Options("on_message", Kind.MESSAGE, save=packed, from_operator=from_operator)
    return Links(options, [url], [identity], receiver)


class Track(Struct, frozen=True, omit_defaults=True, gc=False):
    """The record of one attempt, which pyspider calls its track."""

    status_code: int | None = None
    fetch_time: float = 0
    process_time: float = 0
    results: int = 0
    links: int = 0
    error: str | None = None
    log: str | None = None
    proxy: str | None = None  # the name of the one that answered


class Rejection(Struct, frozen=True, array_like=True, gc=False):
    """A record that is set aside."""

    position: int  # among all that its attempt gave
    record: str  # JSON
    why: str


class Outcome(Struct, frozen=True, array_like=True, tag=1, gc=False):
    """Everything that one attempt produced: results, links, or a failure. Nothing is written before it exists."""

    project: str
    lease: int
    result_id: str  # the task's id; for a message, the md5 of its URL if it was given one
    url: str
    track: Track = Track()
    reason: Reason | None = None  # why it failed
    retry_in: float | None = None  # None when it succeeded, or failed for good
    charged: bool = True  # whether the failure uses up one of the task's retries
    results: list[str] = []  # JSON texts
    keeps_results: bool = False  # the stored results still hold, as after a 304
    links: list[Links] = []
    drops: dict[Reason, int] = {}
    validators: Validators | None = None
    options: Options | None = None  # the task's, for a result worker of the user's own
    cookie_changes: Jar = ()
    storage_changes: Storage = ()
    sample: bytes | None = None  # its failed page, to be kept
    supersedes: list[str] = []  # tasks that had this page before, whose results are deleted
    landed: str | None = None  # the page's URL, if redirects led there
    is_duplicate: bool = False  # another task has that page
    rejected: list[Rejection] = []
    has_moved: bool = False  # it is a duplicate now, and had another page before
    proxy: ProxyUse | None = None
    is_block_check: bool = False  # of a health check, which went out under its task's lease
    archived: ArchivedPage | None = None  # its page, to be stored with its results
    is_from_archive: bool = False  # its callback ran on the archived page
    spares_archive: bool = False  # its callback read an error page or the login page, so the good one stays

    @property
    def is_reprocessed(self) -> bool:
        return self.is_from_archive and self.track.status_code != NOT_MODIFIED

    @property
    def callback(self) -> str | None:
        """The callback that gave the results."""
        return self.options.callback if self.options else None

    @property
    def has_no_content(self) -> bool:
        """A page that answered, and gave no result: it may have been emptied, or be a block page."""
        is_read = self.reason is None and self.track.status_code is not None and not self.keeps_results
        return (
            is_read
            and not (self.track.results or self.rejected)
            and (self.has_moved or not self.is_duplicate)
        )

    @property
    def is_final_failure(self) -> bool:
        return self.reason is not None and self.retry_in is None

    @property
    def is_gone(self) -> bool:
        return self.reason is Reason.HTTP_4XX and self.track.status_code in GONE_STATUSES

    def placed_results(self) -> Iterable[tuple[int, str]]:
        """Each result after its position. A rejected record keeps its own, so that it shifts no other."""
        if not self.rejected:
            return enumerate(self.results)
        taken = {each.position for each in self.rejected}
        return zip((place for place in count() if place not in taken), self.results, strict=False)


class TaskReply(Struct, frozen=True, array_like=True, gc=False):
    """A task's outcome for the bridge that waits for it, sent once its results are stored."""

    ticket: int
    status_code: int | None
    reason: Reason | None
    error: str | None
    results: list[str]


class Health(IntEnum):
    """What a fetch says about its host."""

    FINE = 0
    STRAINED = 1  # no answer, or an error that may be the whole server's
    THROTTLING = 2  # it asked us to slow down
    UNKNOWN = 3  # a health check got a 4xx or a redirect, as it might while the site is down


class RobotsAnswer(Struct, frozen=True, array_like=True, gc=False):
    """A fetched robots.txt."""

    status_code: int
    body: bytes
    default_agent: str  # the fetcher's, for tasks that name no user agent


class FetchReport(Struct, frozen=True, array_like=True, tag=2, gc=False):
    """Sent straight to the scheduler, so that a slow callback does not hold the host's slot."""

    lease: int
    health: Health = Health.FINE
    retry_after: float = 0
    hop: Hop | None = None  # a redirect leaves the host: queue the task again under the new one
    robots: RobotsAnswer | None = None  # fetched in the task's place: queue the task again
    failure: Page | None = None  # for the scheduler to pass on, once it knows if the host is to blame
    is_health_check: bool = False
    # A page's own request was throttled: pause the host, while the rendering goes on.
    is_interim: bool = False

    @property
    def requeues(self) -> bool:
        return self.hop is not None or self.robots is not None

    @property
    def is_plain_success(self) -> bool:
        return not (self.health or self.is_health_check or self.requeues)


class TaskRequest(Struct, frozen=True, array_like=True, tag=7):
    """A task that a bridge waits for. It needs no commit of its own, since a bridge that gets no reply asks again."""

    project: str
    links: Links


class Wakeup(Struct, frozen=True, array_like=True, tag=3):
    """Wakes the scheduler when a command or a task from outside has been committed."""
