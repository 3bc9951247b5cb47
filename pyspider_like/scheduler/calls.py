"""The callbacks that the scheduler starts by itself: timers and `on_finished`."""

import math

from pyspider_like.model.outcome import call
from pyspider_like.model.project import ON_FINISHED
from pyspider_like.scheduler.books import Books
from pyspider_like.scheduler.intake import Found, admit
from pyspider_like.scheduler.timers import next_firing
from pyspider_like.storage.frontier import Frontier


def fire_timers(books: Books, frontier: Frontier, now: float) -> float:
    """Queue the timers that are due, and return when the next one is."""
    soonest = math.inf
    for crawl in books.crawls.values():
        if not crawl.project.state.crawls:
            continue
        fired = crawl.tally.timers
        for timer in crawl.project.info.timers:
            if timer.callback not in fired:
                fired[timer.callback] = now
                crawl.changed = True
            elif next_firing(timer, fired[timer.callback]) <= now:
                fired[timer.callback] = now
                admit(books, frontier, crawl, [Found(call(timer.callback))], now)
            soonest = min(soonest, next_firing(timer, fired[timer.callback]))
    return soonest


def fire_on_finished(books: Books, frontier: Frontier, now: float) -> None:
    """In the commit that empties a project, so that no one sees it finished before this has run."""
    for crawl in books.crawls.values():
        if crawl.tally.owes_on_finished and not crawl.tally.unfinished:
            crawl.tally.owes_on_finished = False
            crawl.changed = True
            if crawl.project.info.has_on_finished:
                admit(books, frontier, crawl, [Found(call(ON_FINISHED))], now)
