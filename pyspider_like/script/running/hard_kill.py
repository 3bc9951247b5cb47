"""Ending a process whose callback cannot be interrupted, as in C code that never lets Python run."""

import faulthandler
import math
import time
from collections.abc import Callable

_LEAST_GRACE = 3.0
_MOST_GRACE = 5.0


class HardKillTimer:
    """faulthandler's timer, which runs in C. Setting it starts a thread, so it serves many deadlines."""

    def __init__(self) -> None:
        self._blows_at = math.inf

    def covers(self, deadline: float) -> bool:
        return deadline + _LEAST_GRACE <= self._blows_at <= deadline + _MOST_GRACE

    def follow(self, soonest_deadline: Callable[[], float]) -> bool:
        """Returns whether it is lit."""
        # Forgotten first: a callback that starts from now on is either seen here, or finds itself uncovered.
        blows_at, self._blows_at = self._blows_at, math.inf
        deadline = soonest_deadline()
        if deadline == math.inf:
            faulthandler.cancel_dump_traceback_later()
            return False
        if not deadline + _LEAST_GRACE <= blows_at <= deadline + _MOST_GRACE:
            blows_at = deadline + _MOST_GRACE
            faulthandler.dump_traceback_later(
                min(max(blows_at - time.monotonic(), 0.01), 1e6), exit=True, file=2
            )
        self._blows_at = blows_at
        return True
