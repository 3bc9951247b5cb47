"""Taking in what the workers send back."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec import structs

from pyspider_like.model.causes import cause_of
from pyspider_like.model.history import FAILED, RETRY, SUCCESS
from pyspider_like.model.outcome import FetchReport, Health, Links, Notice, Nudge, Outcome, RobotsAnswer
from pyspider_like.model.project import ON_FINISHED, ON_START
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.urls import host_of, origin_of
from pyspider_like.queues.protocol import Letter, Receipt
from pyspider_like.scheduler import landings
from pyspider_like.scheduler.books import Books
from pyspider_like.scheduler.crawl import Crawl, Flight
from pyspider_like.scheduler.errands import Errand
from pyspider_like.scheduler.intake import Found, admit
from pyspider_like.scheduler.lanes import LOCAL
from pyspider_like.scheduler.recrawl import next_recrawl
from pyspider_like.scheduler.start_sites import asks_for_start_urls
from pyspider_like.storage import samples
from pyspider_like.storage.frontier import Frontier, Settled, encode

News = Outcome | FetchReport | Nudge
LINKS_PER_COMMIT = 2000


@dataclass(slots=True)
class _Huge:
    """An outcome with too many links for one commit. Its status goes in after the last of them."""

    outcome: Outcome
    chunks: Iterator[Links]
    receipt: Receipt


class Arrivals:
    def __init__(self, books: Books) -> None:
        self._books = books
        self._huge: deque[_Huge] = deque()
        self._settled: list[Settled] = []
        self._requeued: list[tuple[int, str, bytes | None]] = []
        self._finds: dict[Crawl, list[Found]] = defaultdict(list)
        self._letters: list[Letter] = []

    @property
    def has_backlog(self) -> bool:
        return bool(self._huge)

    def take(
        self, frontier: Frontier, messages: Iterable[tuple[Receipt, list[News]]], now: float
    ) -> list[Receipt]:
        """Write the news down. Returns the messages that can be acknowledged once that is committed."""
        receipts = []
        for receipt, items in messages:
            receipts.append(receipt)
            for item in items:
                if isinstance(item, FetchReport):
                    self._fetched(frontier, item, now)
                elif isinstance(item, Outcome):
                    if item.cookie_changes:
                        self._keep_cookies(frontier, item, now)
                    if item.sample is not None:
                        self._keep_sample(frontier, item)
                    size = sum([len(links.urls) for links in item.links])
                    if size > LINKS_PER_COMMIT and self._is_believed(item):
                        self._huge.append(_Huge(item, _chunks(item.links), receipt))
                    else:
                        self._settle(frontier, item, now)
        if self._huge and (receipt_done := self._take_chunk(frontier, now)) and receipt_done not in receipts:
            receipts.append(receipt_done)
        self.flush(frontier, now)
        held = {huge.receipt for huge in self._huge}
        return [receipt for receipt in receipts if receipt not in held]

    def take_letters(self) -> list[Letter]:
        """For those who wait for a task. They may be sent once the step is committed."""
        letters, self._letters = self._letters, []
        return letters

    def flush(self, frontier: Frontier, now: float) -> None:
        # Statuses first, so that a page which asks for itself again finds itself finished.
        frontier.settle(self._settled)
        frontier.requeue(self._requeued)
        for crawl, finds in self._finds.items():
            admit(self._books, frontier, crawl, finds, now)
        self._settled, self._requeued = [], []
        self._finds.clear()

    def requeue(self, flight: Flight, now: float) -> None:
        """Put a task back in line, at no cost to its retries."""
        if self._books.flights.land(flight, now):
            hop = flight.task.hop
            host = host_of(hop.url) if hop and flight.host != LOCAL else flight.host
            self._requeued.append((flight.row_id, host, encode(hop) if hop else None))
            flight.crawl.lanes.offer(host, flight.rank)

    def _fetched(self, frontier: Frontier, report: FetchReport, now: float) -> None:
        flight = self._books.flights.by_lease.get(report.lease)
        if flight is None or not flight.fetching or report.is_health_check != flight.checks_health:
            return
        if report.robots is not None:
            self._keep_robots(frontier, flight, report.robots, now)
        was_in_its_place = flight.checks_health and flight.failure is None
        self._judge_host(flight, report, now)
        if report.requeues:
            flight.task = structs.replace(flight.task, hop=report.hop or flight.task.hop)
            if flight.host != LOCAL:
                flight.crawl.spend_token(-1)  # the rate counts pages, not the requests that lead to one
        if report.requeues or was_in_its_place:
            self.requeue(flight, now)

    def _judge_host(self, flight: Flight, report: FetchReport, now: float) -> None:
        books = self._books
        was_down = books.hosts.get(flight.host).is_down
        # A front server may go on redirecting, and serving robots.txt, while the site behind it is down.
        is_telling = report.health is Health.THROTTLING or not (
            report.robots or (report.hop and host_of(report.hop.url) == flight.host)
        )
        books.flights.fetched(flight, report if is_telling else None, now)
        is_down = books.hosts.get(flight.host).is_down
        if is_telling and report.health is Health.FINE:
            books.triage.host_works(flight.host, flight.sent)
        elif is_telling and (is_down or flight.checks_health):
            books.triage.host_is_down(flight.host, now)
        if report.failure is not None:
            books.triage.add(flight, report.failure, is_down and not was_down, now)

    def _keep_robots(self, frontier: Frontier, flight: Flight, answer: RobotsAnswer, now: float) -> None:
        robots, task = self._books.robots, flight.task
        url = task.next_url
        robots.record(frontier.connection, origin_of(url), answer, now)
        if rules := robots.rules(frontier.connection, origin_of(url), now):
            flight.crawl_delay = rules.judge(url, task.options.fetch)[1]  # it counts from this request too

    def _keep_cookies(self, frontier: Frontier, outcome: Outcome, now: float) -> None:
        flight = self._books.flights.by_lease.get(outcome.lease)
        if flight is not None and flight.is_believed and (session := flight.task.options.fetch.session):
            flight.crawl.sessions.apply(frontier.connection, session, outcome.cookie_changes, now)

    def _keep_sample(self, frontier: Frontier, outcome: Outcome) -> None:
        if self._is_believed(outcome) and outcome.reason and outcome.sample:
            cause = cause_of(outcome.reason, outcome.track.status_code, outcome.track.error)
            samples.keep(frontier.connection, outcome.project, cause, outcome.result_id, outcome.sample)

    def _is_believed(self, outcome: Outcome) -> bool:
        flight = self._books.flights.by_lease.get(outcome.lease)
        return flight is not None and flight.is_believed

    def _take_chunk(self, frontier: Frontier, now: float) -> Receipt | None:
        huge = self._huge[0]
        flight = self._books.flights.by_lease.get(huge.outcome.lease)
        room = LINKS_PER_COMMIT
        # Only a command cuts it short. Its lease may be revoked by one of these very links.
        while flight and self._books.crawls[flight.crawl.name] is flight.crawl:
            if (links := next(huge.chunks, None)) is None:
                break
            self._find(flight, links)
            room -= len(links.urls)
            if room <= 0:
                return None
        self._huge.popleft()
        self._settle(frontier, structs.replace(huge.outcome, links=[]), now)
        return huge.receipt

    def _find(self, flight: Flight, links: Links) -> None:
        task = flight.task
        if links.project is None:
            # What on_start or a timer asks for is where the crawl starts: depth 0.
            depth = task.depth + (task.options.kind is Kind.PAGE)
            self._finds[flight.crawl].append(Found(links, depth, task.url, asks_for_start_urls(task)))
        elif links.project in self._books.projects:
            self._finds[self._books.crawls[links.project]].append(Found(links, 0, task.url))
        else:
            flight.crawl.tally.drop(Reason.UNKNOWN_PROJECT, len(links.urls))

    def _settle(self, frontier: Frontier, outcome: Outcome, now: float) -> None:
        flight = self._books.flights.by_lease.get(outcome.lease)
        if flight is None or not self._books.flights.land(flight, now):
            return
        crawl, task = flight.crawl, flight.task
        crawl.changed = True
        if errand := crawl.errands.pop(task.taskid, None):
            outcome = self._end_errand(errand, flight, outcome)
        for links in outcome.links:
            self._find(flight, links)
        for reason, count in outcome.drops.items():
            crawl.tally.drop(reason, count)
        if task.options.kind is Kind.PAGE:
            crawl.attempts += 1
            event = RETRY if outcome.retry_in is not None else FAILED if outcome.reason else SUCCESS
            crawl.events[event] += 1
            crawl.time_callback(outcome.track.process_time)
        if outcome.reason is None and (outcome.landed or outcome.supersedes or flight.landing is not None):
            landings.record(frontier, flight, outcome)
        row = _row_after(flight, outcome, now)
        self._settled.append(row)
        crawl.attempted.append(flight.row_id)
        self._books.expect(row.due)
        if outcome.retry_in is not None:
            crawl.tally.retries += 1
            return
        if crawl.outages_begun:
            del crawl.outages_begun[task.taskid]
        crawl.tally.count(task.options.kind, TaskState.LEASED, None, -1)
        crawl.tally.count(task.options.kind, TaskState(row.state), outcome.reason, 1)
        crawl.tally.owes_on_finished |= task.taskid != ON_FINISHED
        if task.taskid == ON_START:
            crawl.tally.start_failed = outcome.reason is not None

    def _end_errand(self, errand: Errand, flight: Flight, outcome: Outcome) -> Outcome:
        """Tell those who wait, and give the task back to the crawl."""
        track = outcome.track
        for waiter in errand.waiters:
            notice = Notice(waiter.ticket, track.status_code, outcome.reason, track.error, outcome.results)
            self._letters.append(Letter(waiter.member, encode(notice)))
        flight.task = structs.replace(flight.task, options=errand.stored)
        if outcome.reason is not None and errand.is_owed:
            return structs.replace(outcome, retry_in=0, charged=False)
        return outcome


def _row_after(flight: Flight, outcome: Outcome, now: float) -> Settled:
    task = flight.task
    failures = task.failures + (outcome.reason is not None and outcome.charged)
    # The next attempt starts from the task's own URL, wherever this one was redirected to.
    # And if anyone was waiting for this one, the next takes its turn like any other.
    is_out_of_turn = flight.host == LOCAL and task.options.kind is Kind.PAGE
    host = host_of(task.url) if task.hop or is_out_of_turn else flight.host
    due: float | None
    if outcome.retry_in is not None:
        state, due, crawled = TaskState.DELAYED, now + outcome.retry_in, task.lastcrawltime
    else:
        state = TaskState.SUCCEEDED if outcome.reason is None else TaskState.FAILED
        due, crawled = next_recrawl(task.options.schedule, now), now
    validators = encode(outcome.validators) if outcome.validators else None
    reason = outcome.reason and outcome.reason.value
    cause = outcome.reason and cause_of(outcome.reason, outcome.track.status_code, outcome.track.error)
    track = encode(outcome.track)
    return Settled(
        int(state), host, None, failures, due, validators, reason, cause, track, crawled, now, flight.row_id
    )


def _chunks(groups: list[Links]) -> Iterator[Links]:
    for links in groups:
        for start in range(0, len(links.urls), LINKS_PER_COMMIT):
            part = slice(start, start + LINKS_PER_COMMIT)
            yield structs.replace(links, urls=links.urls[part], taskids=links.taskids and links.taskids[part])
