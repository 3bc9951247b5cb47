"""Handling what the workers send back: fetchers' reports and callbacks' outcomes."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from pyspider_like.model.causes import cause_of
from pyspider_like.model.history import FAILED, RETRY, SUCCESS
from pyspider_like.model.outcome import (
    FetchReport,
    Links,
    Outcome,
    RobotsAnswer,
    TaskReply,
    TaskRequest,
    Wakeup,
)
from pyspider_like.model.project import ON_FINISHED, ON_START
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import RunReply
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.urls import host_of, md5string, origin_of
from pyspider_like.queues.protocol import DirectMessage, Receipt
from pyspider_like.scheduler import landings
from pyspider_like.scheduler.enqueue import Enqueuer, FoundLinks
from pyspider_like.scheduler.hosts.queues import LOCAL
from pyspider_like.scheduler.leases import Lease
from pyspider_like.scheduler.on_demand import OnDemandRequest
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.reprocessing import ReprocessedTasks
from pyspider_like.scheduler.run_counts import count_outcome
from pyspider_like.scheduler.runs import Runs
from pyspider_like.scheduler.settling import row_after
from pyspider_like.scheduler.start_sites import asks_for_start_urls
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.storage import packets, samples
from pyspider_like.storage.database import LARGEST_PACKET
from pyspider_like.storage.frontier import Frontier, SettledRow, encode

Report = Outcome | FetchReport | RunReply | TaskRequest | Wakeup
Messages = Sequence[tuple[Receipt, list[Report]]]
LINKS_PER_COMMIT = 2000


@dataclass(slots=True)
class _LargeOutcome:
    """An outcome with too many links for one commit. Its status goes in after the last of them."""

    outcome: Outcome
    chunks: Iterator[Links]
    receipt: Receipt


class ReportHandler:
    """Ends leases, and gathers a step's changes to tasks so that each kind takes one statement."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self._large: deque[_LargeOutcome] = deque()
        self._settled: list[SettledRow] = []
        self._requeued: list[tuple[int, str, bytes | None]] = []
        self._links: dict[ProjectRuntime, list[FoundLinks]] = defaultdict(list)
        self._direct_messages: list[DirectMessage] = []
        self._reprocessed = ReprocessedTasks(state)

    @property
    def has_backlog(self) -> bool:
        return bool(self._large)

    def handle(self, frontier: Frontier, messages: Messages, now: float) -> list[Receipt]:
        """Returns the messages that can be acknowledged once the step is committed."""
        receipts = []
        for receipt, items in messages:
            receipts.append(receipt)
            for item in items:
                if isinstance(item, FetchReport):
                    self._on_fetch_report(frontier, item, now)
                elif isinstance(item, Outcome):
                    self._take_outcome(frontier, item, receipt, now)
                elif isinstance(item, RunReply) and (runtime := self._state.runtimes.get(item.project)):
                    self.flush(frontier, now)
                    Runs(self._state, frontier, runtime, now).on_reply(item)
                elif isinstance(item, TaskRequest) and item.project in self._state.projects:
                    self._links[self._state.runtimes[item.project]].append(FoundLinks(item.links))
        if self._large and (receipt_done := self._take_chunk(frontier, now)) and receipt_done not in receipts:
            receipts.append(receipt_done)
        self.flush(frontier, now)
        held = {large.receipt for large in self._large}
        return [receipt for receipt in receipts if receipt not in held]

    def take_direct_messages(self) -> list[DirectMessage]:
        """The replies to on-demand requests. They may be sent once the step is committed."""
        direct_messages, self._direct_messages = self._direct_messages, []
        return direct_messages

    def flush(self, frontier: Frontier, now: float) -> None:
        # Statuses first, so that a page which asks for itself again finds itself finished.
        frontier.settle(self._settled)
        frontier.requeue(self._requeued)
        self._reprocessed.flush(frontier, now)
        for runtime, links in self._links.items():
            Enqueuer(self._state, frontier, runtime, now).enqueue(links)
        self._settled, self._requeued = [], []
        self._links.clear()
        for runtime in self._state.runtimes.values():
            if runtime.tally.logins and runtime.project.info.login_callbacks:
                renewals = [FoundLinks(*each) for each in runtime.logins.renewals(frontier)]
                Enqueuer(self._state, frontier, runtime, now).enqueue(renewals)
                runtime.logins.settle(frontier)

    def requeue(self, lease: Lease, now: float) -> None:
        """Queue a task again, at no cost to its retries."""
        if self._state.leases.release(lease, now):
            hop = lease.task.hop
            host = host_of(hop.url) if hop and lease.host != LOCAL else lease.host
            self._requeued.append((lease.row_id, host, encode(hop) if hop else None))
            lease.runtime.host_queues.offer(host, lease.rank)

    def _on_fetch_report(self, frontier: Frontier, report: FetchReport, now: float) -> None:
        lease = self._state.leases.by_id.get(report.lease)
        if lease is None or not lease.fetching or report.is_health_check != lease.checks_health:
            return
        if report.is_interim:
            if lease.host != LOCAL:
                self._state.hosts.pause(lease.host, now + report.retry_after)
            return
        if report.robots is not None:
            self._store_robots(frontier, lease, report.robots, now)
        replaced_the_task = lease.checks_health and lease.failure is None
        self._state.failures.on_report(lease, report, now)
        if report.requeues:
            lease.task = structs.replace(lease.task, hop=report.hop or lease.task.hop)
            if lease.host != LOCAL:
                lease.runtime.spend_token(-1)  # the rate counts pages, not the requests that lead to one
        if report.requeues or replaced_the_task:
            if blocking := lease.runtime.blocks.hosts.get(lease.host):
                blocking.learn_nothing(lease.task.lease, now, self._state.hosts.patience)
            self.requeue(lease, now)

    def _take_outcome(self, frontier: Frontier, outcome: Outcome, receipt: Receipt, now: float) -> None:
        if (lease := self._state.leases.by_id.get(outcome.lease)) is None:
            return
        if outcome.is_block_check:
            self._on_block_check(lease, outcome, now)
            return
        if outcome.links and (packet := frontier.connection.info.get(LARGEST_PACKET)):
            outcome = packets.with_storable_links(outcome, packet)
        if lease.is_current:
            if lease.runtime.project.info.login_callbacks and not lease.is_of_reprocess:
                outcome = lease.runtime.logins.mark_steps(lease.task, outcome)
            if outcome.cookie_changes or outcome.storage_changes:
                self._store_cookies(frontier, lease, outcome, now)
            if outcome.sample is not None:
                self._store_sample(frontier, outcome)
            if outcome.links and sum([len(links.urls) for links in outcome.links]) > LINKS_PER_COMMIT:
                self._large.append(_LargeOutcome(outcome, _chunks(outcome.links), receipt))
                return
        self._on_outcome(frontier, lease, outcome, now)

    def _on_block_check(self, lease: Lease, outcome: Outcome, now: float) -> None:
        if lease.block_check is not None:
            self.requeue(lease, now)
            lease.runtime.blocks.record(
                lease.block_check, lease.host, outcome, now, self._state.hosts.patience
            )

    def _store_robots(self, frontier: Frontier, lease: Lease, answer: RobotsAnswer, now: float) -> None:
        robots, task = self._state.robots, lease.task
        url = task.next_url
        robots.record(frontier.connection, origin_of(url), answer, now)
        if rules := robots.rules(frontier.connection, origin_of(url), now):
            lease.crawl_delay = rules.judge(url, task.options.fetch)[1]  # it counts from this request too

    def _store_cookies(self, frontier: Frontier, lease: Lease, outcome: Outcome, now: float) -> None:
        session = lease.task.options.fetch.session
        if session and lease.runtime.logins.keeps_cookies(lease.task, outcome):
            lease.runtime.sessions.apply(frontier.connection, session, outcome.cookie_changes, now)
            lease.runtime.sessions.apply_storage(frontier.connection, session, outcome.storage_changes, now)

    def _store_sample(self, frontier: Frontier, outcome: Outcome) -> None:
        if outcome.reason and outcome.sample:
            cause = cause_of(outcome.reason, outcome.track.status_code, outcome.track.error)
            samples.keep(frontier.connection, outcome.project, cause, outcome.result_id, outcome.sample)

    def _take_chunk(self, frontier: Frontier, now: float) -> Receipt | None:
        large = self._large[0]
        lease = self._state.leases.by_id.get(large.outcome.lease)
        room = LINKS_PER_COMMIT
        # Go on even if the lease is no longer current: one of these very links may have started the task over.
        while lease and self._state.runtimes[lease.runtime.name] is lease.runtime:
            if (links := next(large.chunks, None)) is None:
                break
            self._add_links(lease, links)
            room -= len(links.urls)
            if room <= 0:
                return None
        self._large.popleft()
        if lease is not None:
            self._on_outcome(frontier, lease, structs.replace(large.outcome, links=[]), now)
        return large.receipt

    def _add_links(self, lease: Lease, links: Links) -> None:
        task, runtime = lease.task, lease.runtime
        if links.project in (None, runtime.name):
            runtime.tally.leads_to.setdefault(task.options.callback, set()).add(links.options.callback)
        parent_id = "" if task.taskid == md5string(task.url) else task.taskid
        if links.project is None:
            # What on_start or a timer asks for is where the crawl starts: depth 0.
            depth = task.depth + (task.options.kind is Kind.PAGE)
            is_held = lease.is_of_reprocess and links.options.kind is Kind.PAGE
            found = self._reprocessed.links if is_held else self._links
            found[runtime].append(FoundLinks(links, depth, task.url, asks_for_start_urls(task), parent_id))
        elif links.project in self._state.projects:
            receiver = self._state.runtimes[links.project]
            self._links[receiver].append(FoundLinks(links, 0, task.url, parent_id=parent_id))
        else:
            lease.runtime.tally.drop(Reason.UNKNOWN_PROJECT, len(links.urls))

    def _on_outcome(self, frontier: Frontier, lease: Lease, outcome: Outcome, now: float) -> None:
        if lease.before is not None and outcome.retry_in is not None:
            self.requeue(lease, now)  # a result sink has put it off
            return
        if not self._state.leases.release(lease, now):
            return
        runtime, task = lease.runtime, lease.task
        runtime.changed = True
        if lease.before is not None:
            self._take_links(lease, outcome)
            self._reprocessed.end(lease, lease.before, outcome, now)
            return
        if request := runtime.on_demand.pop(task.taskid, None):
            outcome = self._end_request(request, lease, outcome)
        if runtime.tally.logins:
            runtime.logins.record(task, outcome, now)
        if outcome.reason is Reason.BLOCKED or outcome.proxy or runtime.blocks.hosts:
            runtime.blocks.record(task, lease.host, outcome, now, self._state.hosts.patience)
        if outcome.links or outcome.drops:
            self._take_links(lease, outcome)
        if task.options.kind is Kind.PAGE:
            runtime.attempts += 1
            event = RETRY if outcome.retry_in is not None else FAILED if outcome.reason else SUCCESS
            runtime.events[event] += 1
            runtime.time_callback(outcome.track.process_time)
        if outcome.reason is None and (outcome.landed or outcome.supersedes or lease.landing is not None):
            landings.record(frontier, lease, outcome)
        row = row_after(lease, outcome, now)
        self._settled.append(row)
        runtime.attempted.append(lease.row_id)
        self._state.note_due(row.due)
        if outcome.retry_in is not None:
            runtime.tally.retries += 1
            return
        runtime.outages_begun.pop(task.taskid, None)
        runtime.failed_alone.discard(task.taskid)
        runtime.tally.count(task.options.kind, TaskState.LEASED, None, -1)
        runtime.tally.count(task.options.kind, TaskState(row.state), outcome.reason, 1)
        if request is None:
            count_outcome(runtime, task, outcome, now)
        runtime.tally.owes_on_finished |= task.taskid != ON_FINISHED
        if task.taskid == ON_START:
            runtime.tally.start_failed = outcome.reason is not None

    def _take_links(self, lease: Lease, outcome: Outcome) -> None:
        for links in outcome.links:
            self._add_links(lease, links)
            if links.options.fetch.data:
                lease.runtime.logins.note_unmarked(lease.task, outcome, links)
        for reason, count in outcome.drops.items():
            lease.runtime.tally.drop(reason, count)

    def _end_request(self, request: OnDemandRequest, lease: Lease, outcome: Outcome) -> Outcome:
        """Reply to those who wait, and give the task its stored options back."""
        track = outcome.track
        for waiter in request.waiters:
            reply = TaskReply(waiter.ticket, track.status_code, outcome.reason, track.error, outcome.results)
            self._direct_messages.append(DirectMessage(waiter.worker_name, encode(reply)))
        lease.task = structs.replace(lease.task, options=request.stored)
        if outcome.reason is not None and request.was_pending:
            return structs.replace(outcome, retry_in=0, charged=False)
        return outcome


def _chunks(groups: list[Links]) -> Iterator[Links]:
    for links in groups:
        for start in range(0, len(links.urls), LINKS_PER_COMMIT):
            part = slice(start, start + LINKS_PER_COMMIT)
            yield structs.replace(links, urls=links.urls[part], taskids=links.taskids and links.taskids[part])
