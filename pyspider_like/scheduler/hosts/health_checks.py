"""Choosing a request that shows whether a host works."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from pyspider_like.model.task import Options, Task, TaskState
from pyspider_like.model.urls import origin_of
from pyspider_like.scheduler.hosts.failures import OUTAGES_UNCHECKED
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.storage.frontier import Frontier, QueuedRow, decode_options

_CANDIDATES = 16
_BYTES_READ = 2**16
_BYTES_JUDGED = 2**22


def choose_probe(rows: Sequence[QueuedRow], probe: int, outages_begun: Counter[str]) -> QueuedRow:
    """The task that the outage began with goes first, and stays first if outages keep beginning with it.
    Otherwise any may go, in case many URLs always fail."""
    if redirected := [row for row in rows if row.hop]:  # only its last answer says anything
        return random.choice(redirected)
    suspect = max(rows, key=lambda row: outages_begun[row.taskid])
    return suspect if probe == 1 or outages_begun[suspect.taskid] > 1 else random.choice(rows)


def probes_with_health_check(probe: int, outages_begun: int) -> bool:
    """Every second probe is a health check, since the waiting task may be broken by itself. But if outages keep
    beginning with that task, the checks may be using up all that a strict rate limit lets through."""
    return probe % 2 == 0 and probe >= (2 if outages_begun <= OUTAGES_UNCHECKED else 6)


def health_checks(
    frontier: Frontier, runtime: ProjectRuntime, host: str, failed: Task, checks_block: bool
) -> Iterator[Task]:
    """The possible checks, best first: pages that have worked, then the home page. Each has the failed task's lease.

    A check for a block needs a page that has been let through, and `is_blocked` may need all of it."""
    origin = origin_of(failed.next_url)
    for url, options in _candidates(frontier, runtime, host, failed, checks_block):
        if (
            options.fetch.is_plain_get
            and url not in (failed.url, failed.next_url)
            and origin_of(url) == origin
        ):
            fetch = structs.replace(
                options.fetch, max_body_size=_BYTES_JUDGED if checks_block else _BYTES_READ
            )
            # Whatever the page's own history, the guard is that of the task whose request this replaces.
            public_only = failed.options.public_only or bool(failed.hop and failed.hop.public_only)
            options = structs.replace(options, fetch=fetch, public_only=public_only, file=None)
            check = Task(runtime.name, failed.taskid, url, options, failed.lease)
            yield structs.replace(
                check, allow_truncated=True, is_health_check=True, checks_block=checks_block
            )


def _candidates(
    frontier: Frontier, runtime: ProjectRuntime, host: str, failed: Task, checks_block: bool
) -> Iterator[tuple[str, Options]]:
    catching = runtime.project.info.catching  # they succeed on error pages too
    for row in frontier.last(runtime.name, host, TaskState.SUCCEEDED, _CANDIDATES):
        if row.landing is None and (options := decode_options(row.options)).callback not in catching:
            yield row.url, options
    if checks_block:
        return
    for lease in runtime.leases.values():  # fetched, and not yet stored
        if lease.host == host and lease.was_answered and lease.task.hop is None:
            yield lease.task.url, lease.task.options
    fetch = failed.options.fetch
    home = structs.replace(fetch, method=None, data=None, etag=None, last_modified=None)
    yield f"{origin_of(failed.next_url)}/", Options(fetch=home)
