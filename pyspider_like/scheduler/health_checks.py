"""Choosing a request that shows whether a host works."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from pyspider_like.model.task import Options, Task, TaskState
from pyspider_like.model.urls import origin_of
from pyspider_like.scheduler.crawl import Crawl
from pyspider_like.scheduler.triage import OUTAGES_UNCHECKED
from pyspider_like.storage.frontier import Frontier, Queued, decode_options

_CANDIDATES = 16
_BYTES_READ = 2**16


def choose_probe(rows: Sequence[Queued], probe: int, outages_begun: Counter[str]) -> Queued:
    """The task that the outage began with goes first, and stays first if outages keep beginning with it.
    Otherwise any may go, in case many URLs always fail."""
    if redirected := [row for row in rows if row.hop]:  # only its last answer says anything
        return random.choice(redirected)
    suspect = max(rows, key=lambda row: outages_begun[row.taskid])
    return suspect if probe == 1 or outages_begun[suspect.taskid] > 1 else random.choice(rows)


def probes_with_health_check(probe: int, outages_begun: int) -> bool:
    """Every second probe does, since the waiting task may be broken by itself. But if outages keep beginning
    with that task, the checks may be using up all that a strict rate limit lets through."""
    return probe % 2 == 0 and probe >= (2 if outages_begun <= OUTAGES_UNCHECKED else 6)


def health_checks(frontier: Frontier, crawl: Crawl, host: str, failed: Task) -> Iterator[Task]:
    """Under the failed task's lease, and the best first: pages that have worked, and then the home page."""
    origin = origin_of(failed.next_url)
    for url, options in _candidates(frontier, crawl, host, failed):
        is_plain = options.fetch.is_plain_get and not options.file
        if is_plain and url != failed.next_url and origin_of(url) == origin:
            fetch = structs.replace(options.fetch, max_body_size=_BYTES_READ)
            # Whatever the page's own history, the guard is that of the task whose request this replaces.
            guarded = failed.options.guarded or bool(failed.hop and failed.hop.guarded)
            options = structs.replace(options, fetch=fetch, guarded=guarded, followed=False)
            yield Task(
                crawl.name, failed.taskid, url, options, failed.lease, takes_part=True, is_health_check=True
            )


def _candidates(frontier: Frontier, crawl: Crawl, host: str, failed: Task) -> Iterator[tuple[str, Options]]:
    catching = crawl.project.info.catching  # they succeed on error pages too
    for row in frontier.last(crawl.name, host, TaskState.SUCCEEDED, _CANDIDATES):
        if row.landing is None and (options := decode_options(row.options)).callback not in catching:
            yield row.url, options
    for flight in crawl.flights.values():  # fetched, and not yet stored
        if flight.host == host and flight.was_answered and flight.task.hop is None:
            yield flight.task.url, flight.task.options
    fetch = failed.options.fetch
    home = structs.replace(fetch, method=None, data=None, etag=None, last_modified=None)
    yield f"{origin_of(failed.next_url)}/", Options(fetch=home)
