"""What robots.txt means for one task that is next in its host queue."""

from typing import NamedTuple

from sqlalchemy import Connection

from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch
from pyspider_like.model.urls import origin_of
from pyspider_like.scheduler.hosts.policy import Allowance
from pyspider_like.scheduler.state import SchedulerState


class RobotsDecision(NamedTuple):
    """With none of the first three set, the task may be fetched."""

    hold: Allowance | None = None  # the host queue must wait
    refusal: tuple[Reason, str] | None = None  # the task fails unfetched
    asks_robots: bool = False  # fetch robots.txt in its place
    has_rules: bool = False
    crawl_delay: float = 0


ALLOWED = RobotsDecision()


def decide(
    state: SchedulerState, connection: Connection, host: str, url: str, fetch: Fetch, now: float
) -> RobotsDecision:
    if fetch.robots_txt is False:
        return ALLOWED
    origin = origin_of(url)
    rules = state.robots.rules(connection, origin, now)
    if rules is None:
        return _without_rules(state, host, origin, now)
    if rules.are_empty:
        return ALLOWED
    allowed, delay = rules.judge(url, fetch)
    if not allowed:
        return RobotsDecision(refusal=(Reason.ROBOTS_TXT, f"{origin}/robots.txt forbids it"))
    if delay and state.hosts.get(host).fetching:
        return RobotsDecision(hold=Allowance(0, Reason.CRAWL_DELAY))
    return RobotsDecision(has_rules=True, crawl_delay=delay)


def _without_rules(state: SchedulerState, host: str, origin: str, now: float) -> RobotsDecision:
    if host in state.leases.asking_robots:
        return RobotsDecision(hold=Allowance(0, Reason.ROBOTS_WAIT))
    outage = state.robots.outages.get(origin)
    if outage is None or outage.asks_at <= now:
        return RobotsDecision(asks_robots=True)
    if not outage.is_given_up:
        return RobotsDecision(hold=Allowance(0, Reason.ROBOTS_WAIT, outage.asks_at))
    error = f"{origin}/robots.txt keeps answering HTTP {outage.status_code}, which forbids everything"
    return RobotsDecision(refusal=(Reason.ROBOTS_UNAVAILABLE, error))
