"""Turning links into tasks, and dropping the duplicates."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pyspider_like.model.history import PENDING
from pyspider_like.model.outcome import Links
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.urls import host_of, md5string, without_passwords
from pyspider_like.scheduler import recrawl
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.on_demand import after_link, make_request, options_to_store
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.storage.frontier import Frontier, KnownRow, NewRow, decode_options, encode, encode_referrer

log = logging.getLogger(__name__)

_PATH_CLASHES_NAMED = 10
_REPROCESS_SECONDS = 60  # for which a recrawl is put off while its project is reprocessed
_BY_ID = "#"  # marks a cache key as a task id, since a script may use a URL as an id


class FoundLinks(NamedTuple):
    """Links, and where they were found."""

    links: Links
    depth: int = 0
    parent: str | None = None
    are_start_urls: bool = False
    parent_id: str | None = None  # as it is stored


class _Candidate(NamedTuple):
    """One link that the cache of duplicates does not know."""

    key: str  # in that cache
    url: str
    found: FoundLinks
    packed_options: bytes
    packed_referrer: bytes | None


@dataclass(slots=True)
class Enqueuer:
    """Adds links to one project. Each is checked against the `Seen` cache, and then against the stored tasks."""

    state: SchedulerState
    frontier: Frontier
    runtime: ProjectRuntime
    now: float
    _candidates: dict[str, _Candidate] = field(default_factory=dict)  # by task id
    # By task id: the other pages on which a candidate was found, with the same options. Kept only in a rerun.
    _other_parents: dict[str, list[str | None]] = field(default_factory=dict)
    _failed_ids: list[int] = field(default_factory=list)  # asked for, and not tried again

    def enqueue(self, found_links: Iterable[FoundLinks]) -> None:
        self.runtime.changed = True
        start_urls: list[str] = []
        for found in found_links:
            if found.are_start_urls and found.links.options.kind is Kind.PAGE:
                start_urls += found.links.urls
            self._drop_cached_duplicates(found)
            if found.links.options.schedule.cancel:  # at once, since it changes what the cache says
                self._store_candidates()
        self._store_candidates()
        if start_urls:
            self.runtime.start_sites.add(self.frontier.connection, start_urls)

    def _drop_cached_duplicates(self, found: FoundLinks) -> None:
        links, options = found.links, found.links.options
        keys = links.urls if links.taskids is None else [_BY_ID + taskid for taskid in links.taskids]
        # A download's id is its path's, and only its row tells whether that is taken by another URL.
        seen, name = self.state.seen, self.runtime.name
        misses = keys if options.file else seen.misses(name, keys, options, found.depth, self.now)
        duplicates = len(keys) - len(misses)
        if misses:
            packed, referrer = encode(options), encode_referrer(links.referrer, found.parent)
            urls = None if links.taskids is None else dict(zip(keys, links.urls, strict=True))
            is_rerun = recrawl.is_rerun(self.runtime.tally.run)
            for key in misses:
                taskid, url = (md5string(key), key) if urls is None else (key[1:], urls[key])
                if earlier := self._candidates.get(taskid):
                    is_same = earlier.packed_options == packed and (earlier.url == url or not options.file)
                    if is_same and earlier.found.depth <= found.depth:
                        duplicates += 1
                        if is_rerun:
                            self._other_parents.setdefault(taskid, []).append(found.parent)
                        continue
                    self._store_candidates()  # so that this link is compared with what the earlier one stored
                self._candidates[taskid] = _Candidate(key, url, found, packed, referrer)
        if options.kind is Kind.PAGE:
            self.runtime.tally.drop(Reason.DUPLICATE, duplicates)

    def _store_candidates(self) -> None:
        """Insert the new tasks, start over the known ones that are due, and drop the rest as duplicates."""
        if not self._candidates:
            return
        candidates, self._candidates = self._candidates, {}
        known = self.frontier.known(self.runtime.name, list(candidates))
        enqueued, new, restarted = self.state.draw_lease(), [], []
        for taskid, link in candidates.items():
            options = link.found.links.options
            if old := known.get(taskid):
                if restart := self._restart_if_due(taskid, link, old, enqueued):
                    restarted.append(restart)
            elif options.schedule.cancel:
                continue
            elif options.waiter:
                new.append(
                    self._new_row(taskid, self._on_demand(taskid, link, None), link.found.depth, enqueued)
                )
            else:
                new.append(self._new_row(taskid, link, link.found.depth, enqueued, may_cap=True))
        self.frontier.insert(new)
        self.frontier.restart(restarted)
        self.frontier.mark_asked(self._failed_ids, enqueued)
        self._failed_ids.clear()
        self._other_parents.clear()

    def _restart_if_due(
        self, taskid: str, link: _Candidate, old: KnownRow, enqueued: int
    ) -> tuple[int, NewRow, bytes | None] | None:
        runtime, options, depth = self.runtime, link.found.links.options, link.found.depth
        old_options, old_state = decode_options(old.options), TaskState(old.state)
        is_nearer = recrawl.found_nearer(options, depth, old.depth, old_state)
        is_clash = options.file and recrawl.is_other_request(link.url, options, old.url, old_options)
        is_capped = old_state is TaskState.CAPPED
        is_unread = options.kind is Kind.PAGE and old.enqueued < runtime.snapshot_since
        awaits_call = recrawl.awaits_its_call(runtime.tally.run, old.enqueued, old_state)
        is_own_call = not is_clash and (
            old.parent == link.found.parent or old.parent in self._other_parents.get(taskid, ())
        )
        is_edited = awaits_call and is_own_call and recrawl.is_edited(options, old_options, old_state)
        if not (
            is_nearer
            or is_edited
            or is_unread
            or (is_capped and (options.waiter or runtime.room_for_pages > 0))
            or (is_clash and old_state is TaskState.FAILED)
            or recrawl.found_by_trusted(options, old_options, old_state, old.reason)
            or recrawl.runs_again(options, old_options, old_state, old.lastcrawltime, self.now)
        ):
            if options.file and is_clash:
                self._drop_clashing_download(link.url, options.file.path, old.url)
            elif options.kind is Kind.PAGE:
                crawled = self.now if old_state.is_pending else old.lastcrawltime or 0
                entry = old_options.schedule.itag, crawled, old.depth
                if is_own_call or not awaits_call:  # or the cache would hide the task's own call
                    self.state.seen.remember(runtime.name, link.key, entry, options.public_only)
                runtime.tally.drop(Reason.MAX_PAGES if is_capped else Reason.DUPLICATE, 1)
                self._cover(old, old_state, old_options.callback)
            return None
        runtime.tally.count(old.kind, old_state, Reason(old.reason) if old.reason else None, -1)
        runtime.leases.pop(old.taskid, None)
        self.state.seen.discard(runtime.name, link.url, _BY_ID + taskid)
        if is_edited and old_state is not TaskState.QUEUED:
            # Read again, the page may give other options to links that it has already put in the cache.
            self.state.seen.forget(runtime.name)
        if options.waiter:
            link, depth = self._on_demand(taskid, link, old), old.depth
        elif (request := runtime.on_demand.pop(taskid, None)) and (request := after_link(request, options)):
            runtime.on_demand[taskid] = request
        # An attempt in flight may yet store results that are newer than the validators.
        is_unconditional = is_nearer or old_state is TaskState.LEASED
        keeps_validators = not is_unconditional and recrawl.keeps_validators(options, old_options)
        row = self._new_row(
            taskid, link, min(depth, old.depth), enqueued, (is_capped or is_unread) and not options.waiter
        )
        return old.id, row, old.validators if keeps_validators else None

    def _cover(self, old: KnownRow, state: TaskState, callback: str) -> None:
        """A run counts the pages that it asks for and finds done, or it would look good for skipping its failures."""
        coverage = self.runtime.tally.coverage
        if coverage is None or (old.lastcrawltime or 0) >= coverage.started:
            return
        if state is TaskState.SUCCEEDED:
            coverage.not_due[callback] = coverage.not_due.get(callback, 0) + 1
            coverage.oldest[callback] = min(old.lastcrawltime or 0, coverage.oldest.get(callback, math.inf))
        elif state is TaskState.FAILED:
            coverage.has_failures = True
            self._failed_ids.append(old.id)

    def _drop_clashing_download(self, url: str, path: str, owner_url: str) -> None:
        self.runtime.tally.drop(Reason.PATH_TAKEN, 1)
        self.runtime.path_clashes += 1
        if self.runtime.path_clashes <= _PATH_CLASHES_NAMED:
            log.warning(
                "%s: %.300s is not downloaded (%s): %s is the file of %.300s. Give each download a path of its own.",
                *(self.runtime.name, without_passwords(url), Reason.PATH_TAKEN, path),
                without_passwords(owner_url),
            )

    def _on_demand(self, taskid: str, link: _Candidate, old: KnownRow | None) -> _Candidate:
        """Keep the request's own options in memory, and return the link with those that are to be stored."""
        runtime, options = self.runtime, link.found.links.options
        stored = (
            decode_options(old.options) if old else options_to_store(options, runtime.project.info.callbacks)
        )
        is_pending = old is not None and TaskState(old.state).is_pending
        runtime.on_demand[taskid] = make_request(options, stored, is_pending, runtime.on_demand.get(taskid))
        return link._replace(packed_options=encode(stored))

    def _new_row(
        self, taskid: str, link: _Candidate, depth: int, enqueued: int, may_cap: bool = False
    ) -> NewRow:
        """Also counts the task, and tells its host's queue and the cache of it."""
        runtime, now, options = self.runtime, self.now, link.found.links.options
        schedule, kind = options.schedule, options.kind
        host = host_of(link.url) if kind is Kind.PAGE and taskid not in runtime.on_demand else LOCAL
        rank, due = 0.0 - schedule.priority, None
        if schedule.cancel:
            state = TaskState.CANCELLED
        elif may_cap and kind is Kind.PAGE and runtime.room_for_pages <= 0 and not options.is_login_step:
            state = TaskState.CAPPED  # kept, so that the crawl can go on from here
            runtime.tally.drop(Reason.MAX_PAGES, 1)
            if runtime.tally.coverage is not None:
                runtime.tally.coverage.capped.add(options.callback)
        elif schedule.exetime > now:
            state, due = TaskState.DELAYED, schedule.exetime
            self.state.note_due(due)
        else:
            state = TaskState.QUEUED
            runtime.host_queues.offer(host, rank)
        runtime.tally.count(kind, state, None, 1)
        if kind is Kind.PAGE and not schedule.cancel:
            runtime.events[PENDING] += state is not TaskState.CAPPED
            if may_cap and runtime.tally.coverage is not None:
                runtime.tally.coverage.pages += state is not TaskState.CAPPED
            self.state.seen.remember(runtime.name, link.key, (schedule.itag, now, depth), options.public_only)
        identity, parent = (runtime.name, taskid, link.url, host, int(kind)), link.found.parent
        packed, referrer, parent_id = link.packed_options, link.packed_referrer, link.found.parent_id
        return NewRow(
            *identity, int(state), rank, packed, depth, parent, enqueued, due, now, referrer, parent_id
        )


def promote(state: SchedulerState, frontier: Frontier, now: float, most: int) -> None:
    """Queue the retries, the tasks set for later and the recrawls whose time has come."""
    ready, put_off = [], []
    for task in frontier.due(now, most):
        runtime = state.runtimes[task.project]
        if task.state != TaskState.DELAYED and runtime.tally.is_reprocessing:
            put_off.append(task.id)
            continue
        runtime.host_queues.offer(task.host, task.rank)
        if task.state == TaskState.DELAYED:
            ready.append((task.id, task.enqueued, task.failures))
        else:
            reason = Reason(task.reason) if task.reason else None
            runtime.tally.count(task.kind, TaskState(task.state), reason, -1)
            runtime.tally.count(task.kind, TaskState.QUEUED, None, 1)
            runtime.changed = True
            ready.append((task.id, state.last_lease, 0))
    frontier.promote(ready)
    frontier.put_off(put_off, now + _REPROCESS_SECONDS)
    state.next_due = math.inf
    state.note_due(frontier.next_due())
