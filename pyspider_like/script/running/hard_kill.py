"""Ending a process whose callback cannot be interrupted, as in C code that never lets Python run."""

import faulthandler
import math
import time
from collections.abc import Callable

_LEAST_GRACE = 3.0
_MOST_GRACE = 5.0


class HardKillTimer:
    """faulthandler's timer, which runs in C. Setting it starts a thread, so one setting serves many deadlines."""

    def __init__(self) -> None:
        self._fires_at = math.inf

    def covers(self, deadline: float) -> bool:
        return deadline + _LEAST_GRACE <= self._fires_at <= deadline + _MOST_GRACE

    def rearm(self, soonest_deadline: Callable[[], float]) -> bool:
        """Set it to fire a little after the soonest deadline. Returns whether there is one."""
        # Cleared first: a callback that starts from now on is either seen here, or finds `covers` false.
        fires_at, self._fires_at = self._fires_at, math.inf
        deadline = soonest_deadline()
        if deadline == math.inf:
            faulthandler.cancel_dump_traceback_later()
            return False
        if not deadline + _LEAST_GRACE <= fires_at <= deadline + _MOST_GRACE:
            fires_at = deadline + _MOST_GRACE
            faulthandler.dump_traceback_later(
                min(max(fires_at - time.monotonic(), 0.01), 1e6), exit=True, file=2
            )
        self._fires_at = fires_at
        return True
