"""What a reprocess does with its outcomes: its tasks keep the record of their fetches, and its links queue nothing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import structs

from pyspider_like.model.history import FAILED, SUCCESS
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.reasons import CALLBACK_FAILURES, Reason
from pyspider_like.model.task import ARCHIVE_QUEUE, Kind, Options, TaskState
from pyspider_like.model.urls import host_of, md5string
from pyspider_like.scheduler.enqueue import FoundLinks
from pyspider_like.scheduler.leases import Lease
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.recrawl import next_recrawl
from pyspider_like.scheduler.run_counts import count_outcome
from pyspider_like.scheduler.settling import row_after
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.storage import reprocessing
from pyspider_like.storage.frontier import (
    Frontier,
    KnownRow,
    NewRow,
    SettledRow,
    decode_options,
    encode,
    encode_referrer,
)
from pyspider_like.storage.reprocessing import LastAttempt

_NEVER_DUE = Options()  # a link's `age` and `force_update` ask for a fetch, and there is none


def cache_names(project: str) -> tuple[str, str]:
    """A reprocess has its own parts of the cache of duplicates, since it does not know when a page is due: one for
    the pages that the project has, and one for those that it lacks."""
    return f"{project} {ARCHIVE_QUEUE}", f"{project} {ARCHIVE_QUEUE} missing"


class ReprocessedTasks:
    """Gathers a step's reprocessed tasks and their links, so that each kind of change takes one statement."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self.links: dict[ProjectRuntime, list[FoundLinks]] = defaultdict(list)
        self._settled: list[SettledRow] = []
        self._restored: list[tuple[int, str, float | None, int]] = []

    def end(self, lease: Lease, before: LastAttempt, outcome: Outcome, now: float) -> None:
        """A reprocess says nothing of the site, so the task keeps the time of its fetch, and any failure of it."""
        runtime, task, tally = lease.runtime, lease.task, lease.runtime.tally
        host, due = host_of(before.url), next_recrawl(task.options.schedule, before.lastcrawltime or now)
        reason = Reason(before.reason) if before.reason else None
        if is_missing := outcome.reason is Reason.NOT_ARCHIVED:
            tally.drop(Reason.NOT_ARCHIVED, reason is None or reason in CALLBACK_FAILURES)
        else:
            runtime.attempts += 1
            runtime.events[FAILED if outcome.reason else SUCCESS] += 1
            runtime.time_callback(outcome.track.process_time)
            count_outcome(runtime, task, outcome, now)
        if is_missing or (reason is not None and reason not in CALLBACK_FAILURES):
            state = TaskState.FAILED if reason else TaskState.SUCCEEDED
            self._restored.append((state.value, host, due, lease.row_id))
        else:
            row = row_after(lease, outcome, now)
            self._settled.append(
                row._replace(
                    host=host, due=due, validators=before.validators, lastcrawltime=before.lastcrawltime
                )
            )
            state, reason = TaskState(row.state), outcome.reason
        runtime.attempted.append(lease.row_id)
        self._state.note_due(due)
        tally.count(Kind.PAGE, TaskState.LEASED, None, -1)
        tally.count(Kind.PAGE, state, reason, 1)
        tally.owes_on_finished = True

    def flush(self, frontier: Frontier, now: float) -> None:
        frontier.settle(self._settled)
        reprocessing.restore(frontier.connection, self._restored)
        self._settled, self._restored = [], []
        while self.links:
            runtime, links = self.links.popitem()
            ArchiveLinks(self._state, frontier, runtime, now).add(links)


@dataclass(slots=True)
class ArchiveLinks:
    """A link to an unknown page is held for the next crawl. A known page is read again if the page that it was found
    on now gives it another callback or `save`."""

    state: SchedulerState
    frontier: Frontier
    runtime: ProjectRuntime
    now: float
    _changed: list[tuple[int, bytes]] = field(default_factory=list)

    def add(self, found_links: Iterable[FoundLinks]) -> None:
        links, name = self._unseen(found_links), self.runtime.name
        known = self.frontier.known(name, list(links))
        rows = reprocessing.rows_by_id(self.frontier.connection, [old.id for old in known.values()])
        run, held = self.runtime.tally.run, []
        present, missing = cache_names(name)
        for taskid, found in links.items():
            key, url, first = found[0]
            if (old := known.get(taskid)) is None:
                held.append(self._held_row(taskid, url, first))
            if old is None or old.state == TaskState.CAPPED:
                self.runtime.tally.drop(Reason.NOT_ARCHIVED, 1)
                self.state.seen.remember(missing, key, (None, self.now, 0))
                continue
            if run is not None and not run.is_limited:
                # Only downwards, so that pages which link to each other cannot restart each other for ever.
                row = rows[old.id]
                own = [each for _, _, each in found if each.parent == row.parent and each.depth <= old.depth]
                if not own:
                    continue
                self._take_options(old, row, own[0].links.options)
            self.state.seen.remember(present, key, (None, self.now, 0))
        if self._changed:  # read again, those pages may give their own links other options in turn
            self.state.seen.forget(present)
        self.frontier.insert(held)
        reprocessing.queue_with_options(self.frontier.connection, self._changed, self.state.draw_lease())
        self.runtime.changed = True

    def _unseen(self, found_links: Iterable[FoundLinks]) -> dict[str, list[tuple[str, str, FoundLinks]]]:
        """By task id: each link's key in the cache of duplicates, its URL, and where it was found."""
        unseen = defaultdict(list)
        for found in found_links:
            links = found.links
            if links.options.schedule.cancel:
                continue
            keys = links.taskids or links.urls
            misses: Sequence[str] = keys
            for cache in cache_names(self.runtime.name):
                misses = self.state.seen.misses(cache, misses, _NEVER_DUE, 0, self.now)
            urls = dict(zip(keys, links.urls, strict=True)) if misses else {}
            for key in misses:
                unseen[key if links.taskids else md5string(key)].append((key, urls[key], found))
        return unseen

    def _held_row(self, taskid: str, url: str, found: FoundLinks) -> NewRow:
        options = found.links.options
        self.runtime.tally.count(Kind.PAGE, TaskState.CAPPED, None, 1)
        return NewRow(
            *(self.runtime.name, taskid, url, host_of(url), Kind.PAGE.value, TaskState.CAPPED.value),
            *(0.0 - options.schedule.priority, encode(options), found.depth, found.parent),
            *(reprocessing.HELD, None, self.now, encode_referrer(found.links.referrer, found.parent)),
            found.parent_id,
        )

    def _take_options(self, old: KnownRow, row: reprocessing.EndedRow, link: Options) -> None:
        runtime, stored = self.runtime, decode_options(old.options)
        options = structs.replace(stored, callback=link.callback, errback=link.errback, save=link.save)
        if options != stored and reprocessing.is_reprocessable(row, runtime.project):
            runtime.tally.count(
                old.kind, TaskState(old.state), Reason(old.reason) if old.reason else None, -1
            )
            runtime.tally.count(old.kind, TaskState.QUEUED, None, 1)
            runtime.leases.pop(old.taskid, None)
            runtime.host_queues.offer(ARCHIVE_QUEUE, 0.0 - stored.schedule.priority)
            self._changed.append((old.id, encode(options)))
