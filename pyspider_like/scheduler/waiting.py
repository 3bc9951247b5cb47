"""What holds a project back."""

import itertools

from pyspider_like.model.project import Activity
from pyspider_like.model.reasons import Reason
from pyspider_like.queues.protocol import Role
from pyspider_like.scheduler.crawl import Crawl
from pyspider_like.scheduler.window import Window

_ABSENCES = {
    Role.PROCESSOR: Reason.NO_PROCESSOR,
    Role.FETCHER: Reason.NO_FETCHER,
    Role.RESULT_WORKER: Reason.NO_RESULT_WORKER,
}
_LANES_LOOKED_AT = 100


def explain(crawl: Crawl, window: Window, now: float) -> Activity | None:
    speed = crawl.measure_speed(now)
    if not crawl.tally.unfinished:
        return None
    for role, absence in _ABSENCES.items():
        if not window.roles[role]:
            return Activity(absence, speed=speed)
    lanes = crawl.lanes
    if lanes.ranks and window.processing_room(crawl) <= 0:
        return Activity(Reason.PROCESSING, speed=speed)
    if lanes.ready:
        return Activity(
            Reason.RATE_LIMIT if crawl.bucket.available(now) < 1 else Reason.FETCHING, speed=speed
        )
    if lanes.parked:
        parked = itertools.islice(lanes.parked.items(), _LANES_LOOKED_AT)
        host, allowance = max(parked, key=lambda lane: lane[1].reason is Reason.HOST_BACKOFF)
        return Activity(allowance.reason, host, allowance.until, speed)
    if crawl.fetching:
        return Activity(Reason.FETCHING, speed=speed)
    return Activity(Reason.PROCESSING if crawl.processing or lanes.ranks else Reason.NOT_DUE, speed=speed)
