"""Turning links into tasks."""

import logging
import math
from collections.abc import Iterable
from typing import NamedTuple

from pyspider_like.model.history import PENDING
from pyspider_like.model.outcome import Links
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, Options, TaskState
from pyspider_like.model.urls import host_of, md5string, without_passwords
from pyspider_like.scheduler import recrawl
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.on_demand import after_link, lasting, make_request
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.storage.frontier import Admitted, Frontier, Known, decode_options, encode

log = logging.getLogger(__name__)

_PATH_CLASHES_NAMED = 10
_BY_ID = "#"  # begins the cache key of a task id, which a script may well make of a URL


class FoundLinks(NamedTuple):
    """Links, and where they were found."""

    links: Links
    depth: int = 0
    parent: str | None = None
    are_start_urls: bool = False


class _Offer(NamedTuple):
    key: str  # in the cache
    url: str
    found: FoundLinks
    blob: bytes


def enqueue(
    state: SchedulerState,
    frontier: Frontier,
    runtime: ProjectRuntime,
    finds: Iterable[FoundLinks],
    now: float,
) -> None:
    runtime.changed = True
    # Two links to one task in a batch are judged in turn, the second against what the first stored.
    turns: list[dict[str, _Offer]] = [{}]
    start_urls: list[str] = []
    for found in finds:
        links = found.links
        if found.are_start_urls and links.options.kind is Kind.PAGE:
            start_urls += links.urls
        keys = links.urls if links.taskids is None else [_BY_ID + taskid for taskid in links.taskids]
        # A download's id is its path's, and only its row tells whether that is taken by another URL.
        is_file = links.options.file is not None
        misses = keys if is_file else state.seen.sift(runtime.name, keys, links.options, found.depth, now)
        duplicates = len(keys) - len(misses)
        if misses:
            blob = encode(links.options)
            urls = None if links.taskids is None else dict(zip(keys, links.urls, strict=True))
            for key in misses:
                taskid, url = (md5string(key), key) if urls is None else (key[1:], urls[key])
                rival = turns[-1].get(taskid)
                if rival is not None:
                    if (
                        rival.blob == blob
                        and rival.found.depth <= found.depth
                        and not (is_file and rival.url != url)
                    ):
                        duplicates += 1
                        continue
                    turns.append({})
                turns[-1][taskid] = _Offer(key, url, found, blob)
        if links.options.kind is Kind.PAGE:
            runtime.tally.drop(Reason.DUPLICATE, duplicates)
        if links.options.schedule.cancel:  # what the cache says of these tasks no longer holds
            _store_turns(state, frontier, runtime, turns, now)
            turns = [{}]
    _store_turns(state, frontier, runtime, turns, now)
    if start_urls:
        runtime.start_sites.add(frontier.connection, start_urls)


def _store_turns(
    state: SchedulerState,
    frontier: Frontier,
    runtime: ProjectRuntime,
    turns: list[dict[str, _Offer]],
    now: float,
) -> None:
    for offers in turns:
        if offers:
            _store(state, frontier, runtime, offers, now)


def _store(
    state: SchedulerState, frontier: Frontier, runtime: ProjectRuntime, offers: dict[str, _Offer], now: float
) -> None:
    known = frontier.known(runtime.name, list(offers))
    tally, max_pages = runtime.tally, runtime.project.info.max_pages
    enqueued = state.draw_lease()
    new, again = [], []
    for taskid, offer in offers.items():
        options = offer.found.links.options
        old = known.get(taskid)
        depth = offer.found.depth
        if old is None:
            if options.schedule.cancel:
                continue
            is_limited = options.kind is Kind.PAGE and not options.waiter
            if max_pages is not None and is_limited and tally.pages >= max_pages:
                tally.drop(Reason.MAX_PAGES, 1)
                continue
            if options.waiter:
                offer = _as_request(runtime, taskid, offer, None)
            new.append(_enter(state, runtime, taskid, offer, depth, enqueued, now))
            continue
        old_options, task_state = decode_options(old.options), TaskState(old.state)
        nearer = recrawl.found_nearer(options, depth, old.depth, task_state)
        freed = recrawl.found_by_trusted(options, old_options, task_state, old.reason)
        is_other_file = options.file is not None and recrawl.is_other_request(
            offer.url, options, old.url, old_options
        )
        freed = freed or (is_other_file and task_state is TaskState.FAILED)
        if nearer or freed or recrawl.runs_again(options, old_options, task_state, old.lastcrawltime, now):
            tally.count(old.kind, task_state, Reason(old.reason) if old.reason else None, -1)
            runtime.leases.pop(old.taskid, None)
            state.seen.discard(runtime.name, offer.url, _BY_ID + taskid)
            # An attempt that is under way may yet store results that are newer than the validators.
            is_conditional = not (nearer or task_state is TaskState.LEASED) and recrawl.keeps_validators(
                options, old_options
            )
            validators = old.validators if is_conditional else None
            if options.waiter:
                offer, depth = _as_request(runtime, taskid, offer, old), old.depth
            elif (request := runtime.on_demand.pop(taskid, None)) and (
                request := after_link(request, options)
            ):
                runtime.on_demand[taskid] = request
            again.append(
                (
                    old.id,
                    _enter(state, runtime, taskid, offer, min(depth, old.depth), enqueued, now),
                    validators,
                )
            )
        elif is_other_file:
            _drop_clashing_download(runtime, offer.url, options, old)
        elif options.kind is Kind.PAGE:
            crawled = now if task_state.is_pending else old.lastcrawltime or 0
            state.seen.remember(
                runtime.name, offer.key, (old_options.schedule.itag, crawled, old.depth), options.public_only
            )
            tally.drop(Reason.DUPLICATE, 1)
    frontier.insert(new)
    frontier.restart(again)


def _drop_clashing_download(runtime: ProjectRuntime, url: str, options: Options, old: Known) -> None:
    assert options.file is not None
    runtime.tally.drop(Reason.PATH_TAKEN, 1)
    runtime.path_clashes += 1
    if runtime.path_clashes <= _PATH_CLASHES_NAMED:
        log.warning(
            "%s: %.300s is not downloaded (%s): %s is the file of %.300s. Give each download a path of its own.",
            *(runtime.name, without_passwords(url), Reason.PATH_TAKEN, options.file.path),
            without_passwords(old.url),
        )


def _as_request(runtime: ProjectRuntime, taskid: str, offer: _Offer, old: Known | None) -> _Offer:
    options = offer.found.links.options
    stored = decode_options(old.options) if old else lasting(options, runtime.project.info.callbacks)
    is_pending = old is not None and TaskState(old.state).is_pending
    runtime.on_demand[taskid] = make_request(options, stored, is_pending, runtime.on_demand.get(taskid))
    return offer._replace(blob=encode(stored))


def _enter(
    state: SchedulerState,
    runtime: ProjectRuntime,
    taskid: str,
    offer: _Offer,
    depth: int,
    enqueued: int,
    now: float,
) -> Admitted:
    """Count a task that is new or runs again, and return its row."""
    options = offer.found.links.options
    schedule, kind = options.schedule, options.kind
    host = host_of(offer.url) if kind is Kind.PAGE and taskid not in runtime.on_demand else LOCAL
    rank = 0.0 - schedule.priority
    due = None
    if schedule.cancel:
        task_state = TaskState.CANCELLED
    elif schedule.exetime > now:
        task_state, due = TaskState.DELAYED, schedule.exetime
        state.expect(due)
    else:
        task_state = TaskState.QUEUED
        runtime.host_queues.offer(host, rank)
    runtime.tally.count(kind, task_state, None, 1)
    if kind is Kind.PAGE and not schedule.cancel:
        runtime.events[PENDING] += 1
        state.seen.remember(runtime.name, offer.key, (schedule.itag, now, depth), options.public_only)
    parent = offer.found.parent
    return Admitted(
        runtime.name,
        taskid,
        offer.url,
        host,
        int(kind),
        int(task_state),
        rank,
        offer.blob,
        depth,
        parent,
        enqueued,
        due,
        now,
    )


def promote(state: SchedulerState, frontier: Frontier, now: float, most: int) -> None:
    """Queue the retries, the tasks set for later and the recrawls whose time has come."""
    ready = []
    for task in frontier.due(now, most):
        runtime = state.runtimes[task.project]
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
    state.next_due = math.inf
    state.expect(frontier.next_due())
