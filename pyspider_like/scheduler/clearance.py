"""What robots.txt means for one task that is next in its lane."""

from typing import NamedTuple

from sqlalchemy import Connection

from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch
from pyspider_like.model.urls import origin_of
from pyspider_like.scheduler.books import Books
from pyspider_like.scheduler.host_policy import Allowance


class Clearance(NamedTuple):
    hold: Allowance | None = None  # the lane must wait
    refusal: tuple[Reason, str] | None = None  # the task fails unfetched
    asks_robots: bool = False  # fetch robots.txt in its place
    has_rules: bool = False
    crawl_delay: float = 0


CLEAR = Clearance()


def clear(books: Books, connection: Connection, host: str, url: str, fetch: Fetch, now: float) -> Clearance:
    if fetch.robots_txt is False:
        return CLEAR
    origin = origin_of(url)
    rules = books.robots.rules(connection, origin, now)
    if rules is None:
        return _without_rules(books, host, origin, now)
    if rules.are_empty:
        return CLEAR
    allowed, delay = rules.judge(url, fetch)
    if not allowed:
        return Clearance(refusal=(Reason.ROBOTS_TXT, f"{origin}/robots.txt forbids it"))
    if delay and books.hosts.get(host).fetching:
        return Clearance(hold=Allowance(0, Reason.CRAWL_DELAY))
    return Clearance(has_rules=True, crawl_delay=delay)


def _without_rules(books: Books, host: str, origin: str, now: float) -> Clearance:
    if host in books.flights.asking_robots:
        return Clearance(hold=Allowance(0, Reason.ROBOTS_WAIT))
    outage = books.robots.outages.get(origin)
    if outage is None or outage.asks_at <= now:
        return Clearance(asks_robots=True)
    if not outage.is_given_up:
        return Clearance(hold=Allowance(0, Reason.ROBOTS_WAIT, outage.asks_at))
    error = f"{origin}/robots.txt keeps answering HTTP {outage.status_code}, which forbids everything"
    return Clearance(refusal=(Reason.ROBOTS_UNAVAILABLE, error))
