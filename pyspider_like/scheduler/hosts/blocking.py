"""Backing off from a host that keeps blocking a project. Another project, which asks differently, may be welcome."""

from dataclasses import dataclass

from pyspider_like.model.reasons import Reason
from pyspider_like.scheduler.hosts.policy import LONGEST_PAUSE, UNLIMITED, Allowance, pause_after
from pyspider_like.storage.pauses import PAUSE_MEMORY, StoredPause

_BLOCKS_BEFORE_BACKOFF = 3


@dataclass(slots=True)
class Blocking:
    """A host's blocks in a row, with no proxy left to try. It is paused and then probed, for longer each time.

    Every other probe asks for a page that has worked, which tells a host that blocks everything from a run of
    forbidden pages. Only for the first kind do the tasks keep their retries.
    """

    since: float
    latest: float = 0
    error: str = ""
    blocks: int = 0
    probes: int = 0
    is_confirmed: bool = False  # a page that has worked is blocked too
    _resumes_at: float = 0
    _awaited: int = 0  # the lease of the probe in flight
    _is_given_up: bool = False

    @classmethod
    def restored(cls, pause: StoredPause, now: float) -> "Blocking":
        return cls(
            now, now, pause.error, _BLOCKS_BEFORE_BACKOFF, pause.pauses, pause.is_down, pause.resumes_at
        )

    def to_store(self) -> StoredPause | None:
        """What a restart must keep. One that has been given up gets a fresh start, as a failing host does."""
        if self._is_given_up:
            return None
        return StoredPause(self._resumes_at, self.probes, is_down=self.is_confirmed, error=self.error)

    @property
    def is_backed_off(self) -> bool:
        return self.blocks >= _BLOCKS_BEFORE_BACKOFF

    @property
    def checks_next(self) -> bool:
        return self.probes % 2 == 0

    def limit(self, allowance: Allowance, now: float) -> Allowance:
        if not self.is_backed_off:
            return allowance
        if now >= self._resumes_at:
            return Allowance(1, Reason.HOST_BLOCKING, probe=allowance.probe)
        if self._is_given_up and not self._awaited:
            return Allowance(UNLIMITED, Reason.BLOCKED)
        return Allowance(0, Reason.HOST_BLOCKING, self._resumes_at)

    def probe(self, lease: int, now: float) -> None:
        """Note that a probe has gone out. If its outcome never comes, the next goes after the longest pause."""
        self.probes += 1
        self._awaited, self._resumes_at = lease, now + LONGEST_PAUSE

    def record(self, lease: int, error: str, now: float, patience: float) -> None:
        self.blocks += 1
        self.latest, self.error = now, error
        if lease == self._awaited or self.blocks == _BLOCKS_BEFORE_BACKOFF:
            self._is_given_up = now >= self.since + patience
            self._pause(now, patience)

    def learn_nothing(self, lease: int, now: float, patience: float) -> None:
        """An attempt has ended without showing whether the host blocks."""
        if lease == self._awaited:
            self._pause(now, patience)

    def _pause(self, now: float, patience: float) -> None:
        pause, left = pause_after(self.probes), self.since + patience - now
        self._awaited, self._resumes_at = 0, now + (min(pause, left) if left > 0 else pause)

    def shift(self, seconds: float) -> None:
        self.since += seconds
        self.latest += seconds
        self._resumes_at += seconds

    def can_forget(self, now: float) -> bool:
        return now - self.latest > PAUSE_MEMORY
