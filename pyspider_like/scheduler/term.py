"""One scheduler's time in charge. Each step is one transaction: take news in, and lease tasks out."""

import math
import socket
import time
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from msgspec import structs
from sqlalchemy import Connection

from pyspider_like.model.errors import StorageError
from pyspider_like.model.outcome import FetchReport, Links
from pyspider_like.model.project import ON_START, Project, ProjectState
from pyspider_like.queues.protocol import Letter, Receipt, Survey
from pyspider_like.scheduler import calls
from pyspider_like.scheduler.arrivals import Arrivals, News
from pyspider_like.scheduler.books import Books
from pyspider_like.scheduler.dispatch import Sortie
from pyspider_like.scheduler.intake import Found, admit, promote
from pyspider_like.scheduler.waiting import explain, results_pile_up
from pyspider_like.scheduler.window import Window
from pyspider_like.storage import lock
from pyspider_like.storage.database import Database
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.projects import ProjectStore

_LEASES_PER_STEP = 1_000_000  # a millisecond of the lease clock, and far more than a step draws
_INBOX_PER_STEP = 200
_DUE_PER_STEP = 2000
_SWEEP_SECONDS = 60


class Term:
    def __init__(
        self,
        holder: str,
        taskdb: Database,
        projects: ProjectStore,
        queue_maxsize: int,
        host_patience: float,
        only: Sequence[str] | None,
    ) -> None:
        self._holder = holder
        self._taskdb = taskdb
        self._projects = projects
        self._queue_maxsize = queue_maxsize
        self._only = only
        self._books = Books(host_patience)
        self._arrivals = Arrivals(self._books)
        self._window = Window((), queue_maxsize)
        self._commands = -1
        self._ceiling = 0
        self._expires = 0.0
        self._stamp: object = None
        self._inbox_has_more = False
        self._next_timer = math.inf
        self._next_sweep = 0.0
        self._results_piled_up = False
        self.wake_at = 0.0

    @property
    def in_flight(self) -> int:
        return len(self._books.flights.by_lease)

    def take_letters(self) -> list[Letter]:
        return self._arrivals.take_letters()

    @property
    def finished(self) -> bool:
        crawls = self._books.crawls.values()
        running = any(crawl.tally.unfinished and crawl.project.state.crawls for crawl in crawls)
        return not (running or self._inbox_has_more or self.in_flight)

    def take_lock(self, held_as: str | None = None) -> str | None:
        """Become the active scheduler, or return the name of the one that is.

        `held_as` is its name when it last had the lock. One that has lost it no longer guesses that the holder
        is dead, or two containers with one host name would take it from each other for ever.
        """
        with self._taskdb.transaction() as connection:
            held = lock.take_turn(connection)
            if held.holder and held.is_held(time.time()):
                is_free = _known_dead(held.holder) if held_as is None else held.holder == held_as
                if not is_free:
                    return held.holder
            self._expires = lock.hand_to(connection, self._holder)
        return None

    def release_lock(self) -> None:
        with self._taskdb.transaction() as connection:
            if lock.take_turn(connection).holder == self._holder:
                lock.hand_to(connection, None)

    def free_slots(self, news: Sequence[News]) -> bool:
        """Take in news that needs no commit: of ended fetches, while no task waits. False for any other."""
        flights = self._books.flights
        reports = [each for each in news if isinstance(each, FetchReport) and not each.requeues]
        is_plain = not self._books.triage.is_waiting and not any(
            each.health or each.is_health_check for each in reports
        )
        if (
            len(reports) < len(news)
            or not is_plain
            or any(crawl.has_queued for crawl in self._books.crawls.values())
        ):
            return False
        for report in reports:
            if (flight := flights.by_lease.get(report.lease)) and not flight.checks_health:
                flights.fetched(flight, report, time.time())
        return True

    def step(
        self, messages: Sequence[tuple[Receipt, list[News]]], survey: Survey | None, dispatching: bool
    ) -> tuple[Sortie, list[Receipt]]:
        """Commit the news and the next leases. `survey` comes about once a second, with the chores."""
        books = self._books
        with self._taskdb.transaction() as connection:
            frontier = Frontier(connection)
            commanded = self._take_turn(connection)
            now = time.time()
            if ((commanded or survey) and self._read_projects()) or commanded:
                books.load(frontier, now)
                self._next_timer = now if self._only is None else math.inf
            receipts = self._arrivals.take(frontier, messages, now)
            if survey:
                self._do_chores(frontier, survey, now)
            if commanded or self._inbox_has_more:
                self._take_inbox(frontier, now)
            if books.next_due <= now:
                promote(books, frontier, now, _DUE_PER_STEP)
            if self._next_timer <= now:
                self._next_timer = calls.fire_timers(books, frontier, now)
            calls.fire_on_finished(books, frontier, now)
            sortie = Sortie(books, frontier, self._window, now)
            if dispatching:
                sortie.run()
            sortie.to_process += books.triage.take_decided()
            if survey:
                self._explain(survey, now)
            books.save(frontier, survey is not None, now)
        busy = self._inbox_has_more or self._arrivals.has_backlog
        self.wake_at = now if busy else min(sortie.wake_at, books.next_due, self._next_timer)
        return sortie, receipts

    def _take_turn(self, connection: Connection) -> bool:
        """Prove that the lock is still ours, and reserve this step's leases. True if a command was made."""
        commanded = False
        while True:
            self._books.lease = lock.next_lease(self._ceiling)
            self._ceiling = self._books.lease + _LEASES_PER_STEP
            if expires := lock.renew(connection, self._holder, self._expires, self._commands, self._ceiling):
                self._expires = expires
                return commanded
            held = lock.take_turn(connection)
            if held.holder != self._holder:
                raise StorageError(f"Another scheduler ({held.holder}) has taken over the tasks.")
            if held.expires != self._expires:
                raise StorageError("taskdb has lost its latest commits. Their pages are fetched again.")
            commanded = True
            self._commands, self._ceiling = held.commands, max(held.lease, self._ceiling)

    def _read_projects(self) -> bool:
        stamp = self._projects.stamp()
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        self._books.projects = {project.name: self._as_served(project) for project in self._projects.all()}
        self._books.revision = self._books.draw_lease()
        return True

    def _as_served(self, project: Project) -> Project:
        is_ours = self._only is None or project.name in self._only
        return project if is_ours else structs.replace(project, state=ProjectState.STOP)

    def _take_inbox(self, frontier: Frontier, now: float) -> None:
        entries = frontier.take_inbox(_INBOX_PER_STEP)
        self._inbox_has_more = len(entries) == _INBOX_PER_STEP
        for project, run in groupby(entries, itemgetter(0)):
            if project in self._books.projects:
                crawl, finds = self._books.crawls[project], [_from_outside(links) for _, links in run]
                admit(self._books, frontier, crawl, finds, now)
                if any(found.links.taskids == [ON_START] for found in finds):
                    crawl.tally.timers[ON_START] = now  # a start by hand stands for the timer's

    def _do_chores(self, frontier: Frontier, survey: Survey, now: float) -> None:
        self._window = Window(survey.members, self._queue_maxsize)
        lost = self._books.flights.lost(not any(depth.items for depth in survey.depths.values()))
        # A held project's outcomes wait with a result worker, and count in no queue.
        lost = [flight for flight in lost if flight.crawl.name not in self._window.held]
        # They may have stored results that are newer than the validators.
        frontier.forget_validators(flight.row_id for flight in lost if flight.is_believed)
        for flight in lost:
            self._arrivals.requeue(flight, now)
        self._arrivals.flush(frontier, now)
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            self._books.hosts.sweep(now)
            self._books.robots.sweep(now)

    def _explain(self, survey: Survey, now: float) -> None:
        # In two surveys running, since one may just have caught a batch on its way through.
        piled_up = results_pile_up(survey, self._queue_maxsize)
        sink_lags, self._results_piled_up = piled_up and self._results_piled_up, piled_up
        for crawl in self._books.crawls.values():
            activity = explain(crawl, self._window, now, sink_lags)
            if activity != crawl.activity:
                crawl.activity = activity
                crawl.changed = True


def _from_outside(links: Links) -> Found:
    """The operator's tasks are start URLs, and a bridge's are not."""
    return Found(links, are_start_urls=not (links.options.from_bridge or links.options.guarded))


def _known_dead(holder: str) -> bool:
    """Saves waiting for the lock to expire after a crash. A wrong guess is safe: the old holder is fenced out."""
    import psutil

    host, pid, _ = holder.rsplit(":", 2)
    try:
        return host == socket.gethostname() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
