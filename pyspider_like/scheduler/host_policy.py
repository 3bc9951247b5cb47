"""How much one host may be asked, and when."""

from typing import NamedTuple

from pyspider_like.model.outcome import Health
from pyspider_like.model.project import ScriptInfo
from pyspider_like.model.reasons import Reason

FAILURES_BEFORE_BACKOFF = 5
LONGEST_PAUSE = 30.0
UNLIMITED = 2**31


class Allowance(NamedTuple):
    slots: int
    reason: Reason = Reason.HOST_CONCURRENCY  # why there are no more; HOST_DOWN: fail them unfetched
    until: float | None = None  # None: until a fetch ends
    probing: bool = False


class Host:
    """A failing host is paused, then probed with one task, for longer each time. After `patience`
    seconds of that, one that answers is crawled as usual, and one that does not fails its tasks."""

    __slots__ = (
        "_failing_since",
        "_failures",
        "_pauses",
        "_rests_for",
        "_unreachable",
        "fetching",
        "rested_at",
        "resumes_at",
    )

    def __init__(self) -> None:
        self.fetching = 0
        self.rested_at = 0.0  # the end of `host_delay` or Crawl-delay
        self.resumes_at = 0.0  # the end of a back-off
        self._failures = 0
        self._failing_since = 0.0
        self._pauses = 0
        self._rests_for = Reason.HOST_DELAY
        self._unreachable = False

    def allowance(self, info: ScriptInfo, patience: float, now: float) -> Allowance:
        out_of_patience = self._pauses and now - self._failing_since >= patience
        if now < self.resumes_at:
            if out_of_patience and self._unreachable:
                return Allowance(UNLIMITED, Reason.HOST_DOWN)
            hope_ends = (
                self._failing_since + patience if self._pauses and self._unreachable else self.resumes_at
            )
            return Allowance(0, Reason.HOST_BACKOFF, min(self.resumes_at, hope_ends))
        if now < self.rested_at:
            return Allowance(0, self._rests_for, self.rested_at)
        if self._pauses and (self._unreachable or not out_of_patience):
            return Allowance(0 if self.fetching else 1, Reason.HOST_BACKOFF, probing=True)
        if info.host_delay[1] > 0:
            # One at a time, spaced from the end of the last: they cannot bunch up behind a stalled fetcher.
            return Allowance(0 if self.fetching else 1, Reason.HOST_DELAY)
        return Allowance(max((info.host_concurrency or UNLIMITED) - self.fetching, 0))

    def record(self, health: Health, retry_after: float, probing: bool, now: float) -> None:
        if health is Health.FINE:
            if self._unreachable:
                self.resumes_at = 0
            self._failures = self._pauses = 0
            self._unreachable = False
            return
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        self._unreachable = health is Health.UNREACHABLE
        is_failing = health is Health.THROTTLING or self._failures >= FAILURES_BEFORE_BACKOFF
        begins = is_failing and not self._pauses
        pause = retry_after
        if begins or probing:
            pause = retry_after or min(2.0 ** min(self._pauses, 16), LONGEST_PAUSE)
            self._pauses += 1
        self.resumes_at = max(self.resumes_at, now + pause)

    def rest(self, host_delay: float, crawl_delay: float, now: float) -> None:
        self.rested_at = now + max(host_delay, crawl_delay)
        self._rests_for = Reason.CRAWL_DELAY if crawl_delay > host_delay else Reason.HOST_DELAY

    def can_forget(self, now: float, memory: float) -> bool:
        """Whether a new Host would do as well. Failures are remembered for `memory` seconds."""
        quiet_from = max(self.rested_at, self.resumes_at) + (memory if self._failures else 0)
        return not self.fetching and now >= quiet_from
