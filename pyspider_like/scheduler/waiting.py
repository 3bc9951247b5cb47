"""What holds a project back."""

import itertools

from pyspider_like.model.project import Activity
from pyspider_like.model.reasons import Reason
from pyspider_like.queues.protocol import Limits, Queue, Role, Survey
from pyspider_like.scheduler.crawl import Crawl
from pyspider_like.scheduler.window import Window

_ABSENCES = {
    Role.PROCESSOR: Reason.NO_PROCESSOR,
    Role.FETCHER: Reason.NO_FETCHER,
    Role.RESULT_WORKER: Reason.NO_RESULT_WORKER,
}
_TROUBLES = {Role.RESULT_WORKER: Reason.RESULT_SINK, Role.PROCESSOR: Reason.DATABASE_DOWN}
_LANES_LOOKED_AT = 100


def results_pile_up(survey: Survey, queue_maxsize: int) -> bool:
    """A full result queue blocks the processors, so their own pile may be the larger and still be its fault."""
    results = survey.depths[Queue.RESULT]
    half_full = results.items * 2 > queue_maxsize or results.size * 2 > Limits().size
    return half_full or results.items > survey.depths[Queue.PROCESS].items


def explain(crawl: Crawl, window: Window, now: float, sink_lags: bool = False) -> Activity | None:
    speed = crawl.measure_speed(now)
    if not crawl.tally.unfinished:
        return None
    for role, reason in _TROUBLES.items():
        if role in window.troubles:
            return Activity(reason, speed=speed, trouble=window.troubles[role])
    if crawl.name in window.held:
        return Activity(Reason.RESULT_SINK, speed=speed, trouble=window.held[crawl.name])
    for role, absence in _ABSENCES.items():
        if not window.roles[role]:
            return Activity(absence, speed=speed)
    to_render = (flight.fetching and flight.task.needs_browser for flight in crawl.flights.values())
    if not window.roles[Role.RENDERER] and any(to_render):
        return Activity(Reason.NO_RENDERER, speed=speed)
    lanes = crawl.lanes
    downstream = Reason.RESULT_SINK if sink_lags else Reason.PROCESSING
    if lanes.ranks and window.processing_room(crawl) <= 0:
        return Activity(downstream, speed=speed)
    if lanes.ready:
        is_dry = crawl.bucket.available(now) < crawl.bucket.handful
        return Activity(Reason.RATE_LIMIT if is_dry else Reason.FETCHING, speed=speed)
    if lanes.parked:
        parked = itertools.islice(lanes.parked.items(), _LANES_LOOKED_AT)
        host, allowance = max(
            parked, key=lambda lane: lane[1].reason in (Reason.HOST_BACKOFF, Reason.ROBOTS_WAIT)
        )
        return Activity(allowance.reason, host, allowance.until, speed)
    if crawl.fetching:
        return Activity(Reason.FETCHING, speed=speed)
    return Activity(downstream if crawl.processing or lanes.ranks else Reason.NOT_DUE, speed=speed)
