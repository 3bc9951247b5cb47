"""When an `@every` callback is next due."""

import math
from datetime import datetime
from functools import lru_cache

from pyspider_like.model.project import Timer


@lru_cache(maxsize=4096)
def next_firing(timer: Timer, last: float) -> float:
    """Counted from the last firing, so any number of missed ones come to one."""
    if timer.cron is None:
        return last + timer.seconds
    from cronsim import CronSim

    upcoming = next(CronSim(timer.cron, datetime.fromtimestamp(last)), None)
    return upcoming.timestamp() if upcoming else math.inf
