"""The callbacks that the scheduler starts by itself: timers and `on_finished`."""

import math
from datetime import datetime
from functools import lru_cache

from pyspider_like.model.outcome import call
from pyspider_like.model.project import ON_FINISHED, Timer
from pyspider_like.scheduler.enqueue import Enqueuer, FoundLinks
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.storage.frontier import Frontier


@lru_cache(maxsize=4096)
def next_firing(timer: Timer, last: float) -> float:
    """Counted from the last firing, so any number of missed ones come to one."""
    if timer.cron is None:
        return last + timer.seconds
    from cronsim import CronSim

    for upcoming in CronSim(timer.cron, datetime.fromtimestamp(last)):
        for fold in (0, 1):  # when the clocks go back, a time's first occurrence may be behind us
            if (moment := upcoming.replace(fold=fold).timestamp()) > last:
                return moment
    return math.inf


def fire_timers(state: SchedulerState, frontier: Frontier, now: float) -> float:
    """Queue the timers that are due, and return when the next one is."""
    soonest = math.inf
    for runtime in state.runtimes.values():
        if not runtime.project.state.crawls:
            continue
        fired = runtime.tally.timers
        for timer in runtime.project.info.timers:
            if timer.callback not in fired:
                fired[timer.callback] = now
                runtime.changed = True
            elif next_firing(timer, fired[timer.callback]) <= now:
                fired[timer.callback] = now
                Enqueuer(state, frontier, runtime, now).enqueue([FoundLinks(call(timer.callback))])
            soonest = min(soonest, next_firing(timer, fired[timer.callback]))
    return soonest


def fire_on_finished(state: SchedulerState, frontier: Frontier, now: float) -> None:
    """In the commit that empties a project, so that no one sees it finished before this has run."""
    for runtime in state.runtimes.values():
        if runtime.tally.owes_on_finished and not runtime.tally.unfinished:
            runtime.tally.owes_on_finished = False
            runtime.changed = True
            if runtime.project.info.has_on_finished:
                Enqueuer(state, frontier, runtime, now).enqueue([FoundLinks(call(ON_FINISHED))])
