"""A run: one pass of a project, from `on_start` or a repair until it runs out of work."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Raw, Struct, field

from pyspider_like.model.deliveries import DeliveryRecord, DeliveryTarget
from pyspider_like.model.reasons import Reason

RECORDS_KEPT = 1000  # a run's counts and verdict outlive its history
ACCEPTED = "It has been accepted."  # ends a run's `why`


class Trigger(StrEnum):
    START = "start"
    RERUN = "rerun"
    TIMER = "timer"
    REPAIR = "repair"
    REPROCESS = "reprocess"


class Verdict(StrEnum):
    RUNNING = "running"
    COMPLETE = "complete"
    PARTIAL = "partial"
    BROKEN = "broken"


class Event(StrEnum):
    """What a notification can be about, the most urgent first."""

    BROKEN = "broken"
    STALLED = "stalled"
    DELIVERY_FAILED = "delivery_failed"
    RECOVERED = "recovered"
    DELIVERY_RECOVERED = "delivery_recovered"
    PARTIAL = "partial"
    CHANGES = "changes"


class Flaw(StrEnum):
    """Why a run is not complete, where no `Reason` says it."""

    CALL_FAILED = "call_failed"  # `on_start` or `on_finished`
    DEAD_LINKS = "dead_links"
    LOST_DATA = "lost_data"
    REJECTED = "rejected"


class Run(Struct, frozen=True):
    """A run as it is shown."""

    run: int
    trigger: Trigger
    started: float
    ended: float | None
    verdict: Verdict
    why: str
    pages: Annotated[int, Meta(description="Those that ended in this run, the failed ones included.")] = 0
    failed: int = 0
    new: int = 0
    changed: int = 0
    removed: int = 0
    results: Annotated[int, Meta(description="All that the project has, less those that are gone.")] = 0
    rejected: int = 0
    retries: int = 0
    failures: dict[Reason, int] = {}
    drops: dict[Reason, int] = {}
    advice: Annotated[str, Meta(description="The end of `why`, which says what to do.")] = ""
    cause: Annotated[
        str, Meta(description="Of the first problem in `why`: a group of failures, a reason or a flaw.")
    ] = ""

    @property
    def changes(self) -> int:
        return self.new + self.changed + self.removed

    @property
    def is_accepted(self) -> bool:
        return self.why.endswith(ACCEPTED)

    @property
    def suggests_accepting(self) -> bool:
        """It has lost data, and the loss may be right. Failed pages are mended, not accepted."""
        return "`project accept " in self.advice

    @property
    def why_without_advice(self) -> str:
        return self.why.removesuffix(self.advice).rstrip()


class RunWithDeliveries(Run, frozen=True):
    """A run as it is listed."""

    deliveries: list[DeliveryRecord] = []


class Change(Struct, frozen=True, gc=False):
    """How one result differs from the last good run's."""

    change: Annotated[str, Meta(description="new, changed or removed.")]
    key: Raw
    url: str
    result: Raw
    previous: Raw


class Expect(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The least that a run must leave. Each takes the place of the comparison with the last good run."""

    results: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    fields: dict[str, Annotated[float, Meta(ge=0, le=1)]] = {}


class NotifyTarget(Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    on: tuple[Event, ...] = tuple(event for event in Event if event is not Event.PARTIAL)


class RunConfig(Struct, frozen=True, omit_defaults=True):
    """The keys of `crawl_config` that are about runs."""

    result_key: tuple[str, ...] = ()
    snapshot: bool = False
    keep_runs: Annotated[int, Meta(ge=1, le=10**6)] = 10
    expect: Expect = Expect()
    notify: tuple[NotifyTarget, ...] = ()
    stalled_after: Annotated[float, Meta(gt=0, le=1e10)] = 1800
    archive: bool = False
    deliver: tuple[DeliveryTarget, ...] = ()
    # Not a key. For `crawl`, whose script gives no result only for a page that it means to leave out.
    believes_blank_pages: bool = False


class Start(Struct, frozen=True, array_like=True):
    """A request to begin a run, which waits while the last one is being ended."""

    trigger: Trigger
    callback: str | None = None
    retries: int = 3


class OpenRun(Struct, omit_defaults=True):
    """The run that is under way, and its own counts."""

    began: int  # a lease number, which identifies it
    trigger: Trigger
    started: float
    retries_before: int = 0  # the project's counts when it began
    drops_before: dict[Reason, int] = field(default_factory=dict)
    callbacks: list[str] = field(default_factory=list)  # `on_start` and the timers that it has called
    succeeded: int = 0
    failures: dict[Reason, int] = field(default_factory=dict)
    asked_for_nothing: bool = False  # `on_start` gave no valid link, message or result
    bad_start_urls: int = 0
    progressed: float = 0  # when one of its pages last ended
    is_finishing: bool = False  # `on_finished` has been called
    reported: list[Event] = field(default_factory=list)  # notified before its end
    is_limited: bool = False  # a reprocess of only some tasks

    @property
    def pages(self) -> int:
        return self.succeeded + sum(self.failures.values())


class Coverage(Struct, omit_defaults=True):
    """What a run has read of the site. A repair goes on with the last run's, and so does a run that fetches nothing:
    neither makes that run's failures go away."""

    since: int  # the lease number at its start
    started: float
    is_snapshot: bool = False
    has_failures: bool = False
    has_lost_links: bool = False  # to `max_pages` in format 0001, which did not keep them
    pages: int = 0  # that a snapshot has queued, which is what `max_pages` limits in one
    results: int = 0  # given by callbacks, or confirmed by a 304
    succeeded: dict[str, int] = field(default_factory=dict)  # by callback
    blank: dict[str, int] = field(default_factory=dict)  # of those, the ones that gave no link and no result
    not_due: dict[str, int] = field(default_factory=dict)  # asked for, and good from an earlier run
    oldest: dict[str, float] = field(default_factory=dict)  # the earliest time at which one of those was read
    unread: set[str] = field(default_factory=set)  # callbacks that were given an error page
    capped: set[str] = field(default_factory=set)  # callbacks that `max_pages` kept a link from


class BrokenRun(Struct, frozen=True, array_like=True):
    """A broken run, which stands until the callback that began it has a good one. Another timer's proves nothing."""

    callback: str
    why: str


class CallbackPages(Struct, omit_defaults=True):
    """How one callback's tasks have fared."""

    succeeded: int = 0
    blank: int = 0  # of those
    not_due: int = 0
    failed: int = 0
    failed_before: int = 0  # asked for, failed in an earlier run, and not due again
    dead: int = 0  # 404 or 410
    banned: int = 0  # by robots.txt
    on_dead_hosts: int = 0  # in a broad crawl
    error: str = ""  # the most common
    cause: str = ""  # of that


class Sweep(Struct, frozen=True, omit_defaults=True):
    """What a snapshot must spare when it removes the results that it did not find."""

    # Callbacks with a page that failed. A record that has left its own page may be on that one.
    failing: list[str] = []
    behind_failures: list[str] = []  # callbacks whose pages a failed or capped page may have linked to
    doubtful: list[str] = []  # ids of the tasks below a page that is now dead, or blank like a block page
    doubts_all: bool = False  # too many tasks were not found to tell which


class NotDue(Struct, frozen=True, array_like=True):
    """A callback's pages that a run asked for, and had no need to read."""

    callback: str
    oldest: float  # the earliest time at which one of them was read
    behind: list[str]  # the callbacks that they may lead to


class Stage(StrEnum):
    PROGRESS = "progress"
    BEFORE_ON_FINISHED = "before_on_finished"
    END = "end"


class RunCheck(Struct, frozen=True, array_like=True, tag=4):
    """The scheduler's half of a run's facts. The result worker adds those of the results, and gives the verdict."""

    project: str
    number: int  # a lease number, which the reply repeats
    stage: Stage
    began: int
    since: int
    run: Run  # so far without its number, verdict and changes
    config: RunConfig  # less `notify` and `deliver`, whose URLs hold secrets
    callbacks: dict[str, CallbackPages] = {}
    errors: dict[str, str] = {}  # of `on_start` and `on_finished`
    results_given: int = 0
    asked_for_nothing: bool = False
    bad_start_urls: int = 0
    dead_start_urls: int = 0
    capped: int = 0
    unfinished: int = 0
    is_cut_short: bool = False  # so its results are too few to judge
    sweep: Sweep | None = None
    still_broken: str = ""  # why an earlier run is, which this one did not repeat
    script_digest: str = ""
    has_lost_links: bool = False
    unfetched: int = 0  # pages that the crawl before a reprocess failed to get
    unread: list[str] = []  # with a key and no snapshot: callbacks with a missed page, or behind one
    not_due: list[NotDue] = []  # likewise

    @property
    def is_whole(self) -> bool:
        return self.stage is not Stage.PROGRESS and not self.is_cut_short


class RunReply(Struct, frozen=True, array_like=True, tag=5):
    project: str
    number: int
    run: Run
    swept: bool = False
    kept_doubtful: bool = True
    examples: bytes = b"[]"  # a few changes, as JSON
