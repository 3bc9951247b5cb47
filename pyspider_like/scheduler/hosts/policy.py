"""How much one host may be asked, and when."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pyspider_like.model.outcome import Health
from pyspider_like.model.project import ScriptInfo
from pyspider_like.model.reasons import Reason
from pyspider_like.storage.pauses import PAUSE_MEMORY, StoredPause

FAILURES_BEFORE_BACKOFF = 5
LONGEST_PAUSE = 30.0
UNLIMITED = 2**31
_SLOTS_TO_RECOVER = 64


def pause_after(pauses: int) -> float:
    """The length of the pause that follows so many in a row."""
    return min(2.0 ** min(pauses, 16), LONGEST_PAUSE)


class Allowance(NamedTuple):
    """How many more requests a host may be sent now."""

    slots: int
    # Why there are no more slots. With HOST_DOWN or BLOCKED, the tasks fail unfetched.
    reason: Reason = Reason.HOST_CONCURRENCY
    until: float | None = None  # None: until a fetch ends
    probe: int = 0  # which of this back-off's probes it is, from 1
    is_throttled: bool = False  # the host has asked for this back-off

    @property
    def is_recovering(self) -> bool:
        return self.reason is Reason.HOST_BACKOFF and self.until is None and not self.probe


@dataclass(slots=True)
class Host:
    """A failing host is paused, then probed with one request, for longer each time. If that goes on for `patience`
    seconds, its tasks fail unfetched until a probe succeeds. Once it recovers, it regains its slots one by one."""

    _patience: float
    fetching: int = 0
    rested_at: float = 0  # the end of `host_delay` or Crawl-delay
    resumes_at: float = 0  # the end of a back-off
    failures: int = 0  # in a row
    error: str = ""  # the latest
    is_down: bool = False  # known to be failing as a whole, and not only on some pages
    _late_probes: int = 0  # that have failed past patience
    _failed: set[str] = field(default_factory=set)  # up to two of the requests that have failed in a row
    _failing_since: float = 0
    _pauses: int = 0
    _rests_for: Reason = Reason.HOST_DELAY
    _is_throttling: bool = False
    _slots_regained: int = UNLIMITED  # after an outage, one for each success

    @classmethod
    def restored(cls, patience: float, pause: StoredPause, now: float) -> "Host":
        return cls(
            patience,
            resumes_at=pause.resumes_at,
            failures=pause.pauses,
            is_down=pause.is_down,
            _failing_since=now,
            _pauses=pause.pauses,
            _is_throttling=pause.is_throttling,
        )

    def to_store(self, now: float) -> StoredPause | None:
        """What a restart must keep. One that has been given up gets a fresh start, as it may have been mended."""
        pauses = 0 if self.is_given_up else self._pauses
        if pauses or (self._is_throttling and now < self.resumes_at):
            return StoredPause(self.resumes_at, pauses, self._is_throttling, self.is_down and pauses > 0)
        return None

    @property
    def is_backed_off(self) -> bool:
        return self._pauses > 0

    @property
    def is_given_up(self) -> bool:
        """True once two probes have failed past patience: a task and a health check, as either may be broken."""
        return self._late_probes >= 2

    def allowance(self, info: ScriptInfo, now: float) -> Allowance:
        if now < self.resumes_at:
            if self.is_given_up and len(self._failed) > 1:  # one broken URL must not condemn the others
                return Allowance(UNLIMITED, Reason.HOST_DOWN)
            return Allowance(0, Reason.HOST_BACKOFF, self.resumes_at, is_throttled=self._is_throttling)
        if now < self.rested_at:
            return Allowance(0, self._rests_for, self.rested_at)
        if self._pauses:
            return Allowance(
                int(not self.fetching), Reason.HOST_BACKOFF, None, self._pauses, self._is_throttling
            )
        if info.host_delay[1] > 0:
            # One at a time, spaced from the end of the last: they cannot bunch up behind a stalled fetcher.
            return Allowance(0 if self.fetching else 1, Reason.HOST_DELAY)
        if self._slots_regained < (slots := info.host_concurrency or UNLIMITED):
            return Allowance(max(self._slots_regained - self.fetching, 0), Reason.HOST_BACKOFF)
        return Allowance(max(slots - self.fetching, 0))

    def record(
        self, health: Health, retry_after: float, is_probe: bool, now: float, request: str = ""
    ) -> None:
        """`request` tells one task's attempts from another's."""
        if health is Health.FINE:
            regained = 1 if self.is_down else self._slots_regained + 1
            self._slots_regained = regained if regained < _SLOTS_TO_RECOVER else UNLIMITED
            self.forget_failures(now)
            return
        if not self.failures:
            self._failing_since = now
        self.failures += 1
        if health is not Health.UNKNOWN and len(self._failed) < 2:
            self._failed.add(request)
        self._is_throttling = health is Health.THROTTLING or (self._is_throttling and now < self.resumes_at)
        self.resumes_at = max(self.resumes_at, now + retry_after)
        self._late_probes += is_probe and now >= self._failing_since + self._patience
        self.is_down |= is_probe or health is Health.THROTTLING
        is_suspect = self.failures >= FAILURES_BEFORE_BACKOFF or self._slots_regained < UNLIMITED
        if is_probe or (not self._pauses and (self.is_down or is_suspect)):
            self._pause(retry_after, now)

    def pause_until(self, until: float) -> None:
        """For a pause that the host has asked for, though no task has failed."""
        self.resumes_at, self._is_throttling = max(self.resumes_at, until), True

    def declare_down(self, now: float) -> None:
        self.is_down = True
        if not self._pauses:
            self._pause(0, now)

    def _pause(self, retry_after: float, now: float) -> None:
        pause = pause_after(self._pauses)
        self._pauses += 1
        # The last probes go just as patience ends, so that no shorter outage is taken for a longer one.
        if (left := self._failing_since + self._patience - now) > 0:
            pause = min(pause, left)
        elif not self.is_given_up:
            pause = 0
        self.resumes_at = max(self.resumes_at, now + (retry_after or pause))

    def forget_failures(self, now: float) -> None:
        """A pause that the host has asked for still holds."""
        if not self._is_throttling:
            self.resumes_at = min(self.resumes_at, now)
        self.failures = self._pauses = self._late_probes = 0
        self.is_down = False
        self._failed.clear()

    def rest(self, host_delay: float, crawl_delay: float, now: float) -> None:
        self.rested_at = now + max(host_delay, crawl_delay)
        self._rests_for = Reason.CRAWL_DELAY if crawl_delay > host_delay else Reason.HOST_DELAY

    def shift(self, seconds: float) -> None:
        self.rested_at += seconds
        self.resumes_at += seconds
        self._failing_since += seconds

    def can_forget(self, now: float) -> bool:
        """Whether a new Host would do as well."""
        has_failed = self.failures or self._slots_regained < UNLIMITED
        quiet_from = max(self.rested_at, self.resumes_at) + (PAUSE_MEMORY if has_failed else 0)
        return not self.fetching and now >= quiet_from
