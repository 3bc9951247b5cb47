"""The scheduler's work while it holds the lock."""

import logging
import math
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from msgspec import structs
from sqlalchemy import Connection

from pyspider_like.model.errors import StorageError
from pyspider_like.model.outcome import FetchReport, Links
from pyspider_like.model.project import ON_START, Project, ProjectState
from pyspider_like.model.runs import RunCheck, Start, Trigger
from pyspider_like.model.task import Kind
from pyspider_like.model.wording import duration
from pyspider_like.queues.protocol import DirectMessage, Queue, QueueSnapshot, Receipt
from pyspider_like.scheduler.clock import ClockWatch, keep_in_past
from pyspider_like.scheduler.dispatch import Dispatcher
from pyspider_like.scheduler.enqueue import Enqueuer, FoundLinks, promote
from pyspider_like.scheduler.redirect_secrets import RedirectSecrets
from pyspider_like.scheduler.replaying import as_replayed
from pyspider_like.scheduler.reports import Messages, ReportHandler
from pyspider_like.scheduler.runs import Runs
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.scheduler.timers import fire_timers
from pyspider_like.scheduler.waiting import explain, results_pile_up
from pyspider_like.scheduler.window import RecentCalls, Window
from pyspider_like.storage import deliveries, lock, pauses, stored_times
from pyspider_like.storage.database import Database
from pyspider_like.storage.frontier import Frontier
from pyspider_like.storage.projects import ProjectStore

log = logging.getLogger(__name__)

_LEASES_PER_STEP = 1_000_000  # a millisecond of the lease clock, and far more than a step draws
_INBOX_PER_STEP = 200
_DUE_PER_STEP = 2000
_SWEEP_SECONDS = 60
_CHECK_AGAIN_SECONDS = 600


@dataclass
class SchedulerConfig:
    taskdb: Database
    projectdb: Database
    queue_maxsize: int
    host_patience: float
    only: Sequence[str] | None = None  # crawl just these projects, without their timers, and end with them
    clock: Callable[[], float] = time.time
    monotonic: Callable[[], float] = time.monotonic  # shows when `clock` has been set
    secrets: Mapping[str, str] = field(init=False, default_factory=dict, repr=False)
    is_replay: bool = field(init=False, default=False)  # WARC files answer the fetches


class ActiveScheduler:
    """Each step is one transaction: handle reports, enqueue new tasks, and lease the next ones.

    If a commit fails, it is thrown away with its state, and another is built from the databases.
    """

    def __init__(self, holder: str, config: SchedulerConfig) -> None:
        self._holder, self._config = holder, config
        self._projects = ProjectStore(config.projectdb)
        self._state = SchedulerState(config.host_patience)
        self._reports = ReportHandler(self._state)
        self._redirect_secrets = RedirectSecrets(config.secrets)
        self._window = Window((), config.queue_maxsize)
        self._calls = RecentCalls()
        self._commands = -1  # the lock's count of commands, as last seen
        self._ceiling = 0  # the highest lease number reserved
        self._expires = 0.0
        self._clock_watch = ClockWatch(config.clock, config.monotonic)
        self._rival_renewed = 0.0, 0.0  # another scheduler's expiry, and when that was first seen
        self._has_pauses = config.is_replay  # whether the stored ones have been read, or do not apply
        self._stamp: object = None  # of projectdb, as last read
        self._inbox_has_more = False
        self._next_timer = math.inf
        self._next_sweep = 0.0
        self._results_piled_up = False
        self.wake_at = 0.0

    @property
    def in_flight(self) -> int:
        return len(self._state.leases.by_id)

    def take_direct_messages(self) -> list[DirectMessage]:
        return self._reports.take_direct_messages()

    def take_has_notifications(self) -> bool:
        """Whether any have been committed since this was last asked."""
        has_new, self._state.has_new_notifications = self._state.has_new_notifications, False
        return has_new

    def take_has_deliveries(self) -> bool:
        """Whether those that are owed may have changed since this was last asked."""
        has_new, self._state.has_new_deliveries = self._state.has_new_deliveries, False
        return has_new

    @property
    def projects(self) -> Mapping[str, Project]:
        return self._state.projects

    @property
    def finished(self) -> bool:
        runtimes = self._state.runtimes.values()
        running = any(runtime.tally.is_busy and runtime.project.state.crawls for runtime in runtimes)
        return not (running or self._inbox_has_more or self.in_flight)

    def take_lock(self, held_as: str | None = None) -> str | None:
        """Become the active scheduler, or return the name of the one that is.

        `held_as` is this scheduler's name when it last had the lock. One that has lost the lock no longer guesses
        that the holder is dead, or two containers with one host name would take it from each other for ever.
        """
        with self._config.taskdb.transaction() as connection:
            held = lock.lock_row(connection)
            if held.holder and held.is_held(self._config.clock()) and not self._is_abandoned(held):
                is_free = _is_known_dead(held.holder) if held_as is None else held.holder == held_as
                if not is_free:
                    return held.holder
            self._expires = lock.hand_to(connection, self._holder, self._config.clock())
        self._clock_watch.follow(held.expires - lock.LOCK_SECONDS)
        return None

    def _is_abandoned(self, held: lock.Lock) -> bool:
        """Whether an unexpired lock has lost its holder. If the clock has gone back, its expiry is far off. So a
        standby times how long the expiry has stayed the same, and `one`, which cannot wait, ignores a far one."""
        if self._config.only is not None:
            return held.is_far_off(self._config.clock())
        if held.expires != self._rival_renewed[0]:
            self._rival_renewed = held.expires, self._config.monotonic()
        return self._config.monotonic() - self._rival_renewed[1] >= lock.LOCK_SECONDS

    def release_lock(self) -> None:
        with self._config.taskdb.transaction() as connection:
            if lock.lock_row(connection).holder == self._holder:
                lock.hand_to(connection, None, self._config.clock())

    def free_slots(self, messages: Messages) -> bool:
        """Handle reports of successful fetches without a commit, if no task waits for their slots. Returns False,
        having done nothing, if a step is needed."""
        state, now = self._state, self._config.clock()
        if state.failures.is_waiting or any(runtime.has_queued for runtime in state.runtimes.values()):
            return False
        reports = [report for _, reports in messages for report in reports]
        plain = [each for each in reports if isinstance(each, FetchReport) and each.is_plain_success]
        if len(plain) < len(reports) or self._clock_watch.jump(now):
            return False
        for report in plain:
            if (lease := state.leases.by_id.get(report.lease)) and not lease.checks_health:
                state.leases.end_fetch(lease, report, now)
        return True

    def step(
        self, messages: Messages, snapshot: QueueSnapshot | None, dispatching: bool, is_urgent: bool = False
    ) -> tuple[Dispatcher, list[Receipt]]:
        """Returns the tasks to send and the messages to acknowledge. A `snapshot` comes about once a second.
        An urgent step leases only what a bridge waits for, and another must follow it."""
        state = self._state
        with self._config.taskdb.transaction() as connection:
            frontier = Frontier(connection)
            commanded = self._renew_lock(connection)
            now = self._config.clock()
            if jump := self._clock_watch.take_jump(now):
                self._follow_clock(connection, jump, now)
            if are_saved := (commanded or snapshot) and self._read_projects():
                for name in state.projects.keys() & deliveries.projects_with_current(connection):
                    deliveries.follow_setting(connection, name, state.projects[name].info.runs.deliver, now)
            if are_saved or commanded or jump:
                state.load(frontier, now)
                state.has_new_deliveries = True
                self._next_timer = now if self._config.only is None else math.inf
            if not self._has_pauses:
                pauses.forget_old(connection, now)
                state.restore_pauses(pauses.read(connection), now)
                self._has_pauses = True
            if jump < 0:
                for runtime in state.runtimes.values():
                    keep_in_past(runtime, now)
                    state.seen.forget(runtime.name)
            messages = self._redirect_secrets.concealed(messages, state.leases.by_id)
            receipts = self._reports.handle(frontier, messages, now)
            if snapshot:
                self._housekeeping(frontier, snapshot, now)
            if commanded or self._inbox_has_more:
                self._take_inbox(frontier, now)
            if state.next_due <= now:
                promote(state, frontier, now, _DUE_PER_STEP)
            if self._next_timer <= now:
                self._next_timer = fire_timers(state, now)
            if any(receipt.queue is Queue.NEWTASK for receipt, _ in messages):
                self._calls.note(self._config.monotonic())
            self._window.is_narrow = self._calls.keep_coming(self._config.monotonic())
            dispatcher = Dispatcher(
                state, frontier, self._window, now, to_judge=self._advance_runs(frontier, now)
            )
            if dispatching and is_urgent:
                dispatcher.dispatch_on_demand()
            elif dispatching:
                dispatcher.dispatch()
            dispatcher.to_process += state.failures.take_decided()
            if snapshot:
                self._explain(snapshot, now)
            state.save(frontier, snapshot is not None, now)
        busy = is_urgent or self._inbox_has_more or self._reports.has_backlog
        self.wake_at = now if busy else min(dispatcher.wake_at, state.next_due, self._next_timer)
        return dispatcher, receipts

    def _follow_clock(self, connection: Connection, jump: float, now: float) -> None:
        """Stored times stay when the clock goes forward, since that is also how a machine's sleep looks."""
        way = "back" if jump < 0 else "forward"
        log.info("The clock has gone %s by %s. Pauses keep their length.", way, duration(abs(jump)))
        self._state.shift(jump)
        self._next_sweep = now
        if jump < 0:
            stored_times.set_back(connection, -jump, now)

    def _renew_lock(self, connection: Connection) -> bool:
        """Prove that the lock is still ours, and reserve this step's lease numbers. True if a command was made."""
        commanded = False
        while True:
            now = self._config.clock()
            self._state.last_lease = lock.next_lease(self._ceiling, now)
            self._ceiling = self._state.last_lease + _LEASES_PER_STEP
            if expires := lock.renew(
                connection, self._holder, self._expires, self._commands, self._ceiling, now
            ):
                self._expires = expires
                return commanded
            held = lock.lock_row(connection)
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
        self._state.projects = {
            project.name: self._stopped_unless_ours(project) for project in self._projects.all()
        }
        self._state.revision = self._state.draw_lease()
        return True

    def _stopped_unless_ours(self, project: Project) -> Project:
        if self._config.only is not None and project.name not in self._config.only:
            return structs.replace(project, state=ProjectState.STOP)
        return as_replayed(project) if self._config.is_replay else project

    def _take_inbox(self, frontier: Frontier, now: float) -> None:
        entries = frontier.take_inbox(_INBOX_PER_STEP)
        self._inbox_has_more = len(entries) == _INBOX_PER_STEP
        for project, group in groupby(entries, itemgetter(0)):
            if project in self._state.projects:
                runtime = self._state.runtimes[project]
                found_links = []
                for _, links in group:
                    if links.taskids == [ON_START] and links.options.kind is Kind.CALL:
                        runtime.tally.ask_to_start(
                            Start(Trigger.START, ON_START, links.options.schedule.retries)
                        )
                    else:
                        found_links.append(_from_outside(links))
                Enqueuer(self._state, frontier, runtime, now).enqueue(found_links)

    def _advance_runs(self, frontier: Frontier, now: float) -> list[RunCheck]:
        """Returns the checks to send."""
        crawling = [runtime for runtime in self._state.runtimes.values() if runtime.project.state.crawls]
        checks = []
        # Under `one`, a project that lives on the others' messages has a single run, as long as theirs.
        for runtime in sorted(crawling, key=lambda each: not each.project.info.has_on_start):
            tally = runtime.tally
            if not (tally.is_busy or tally.owes_on_finished):
                continue
            awaits_others = (
                self._config.only is not None
                and not runtime.project.info.has_on_start
                and any(each.tally.is_busy and each.project.info.has_on_start for each in crawling)
            )
            Runs(self._state, frontier, runtime, now).advance(not (self._inbox_has_more or awaits_others))
            if tally.check is not None and runtime.check_sent is None:
                runtime.check_sent = now
                checks.append(tally.check)
        return checks

    def _housekeeping(self, frontier: Frontier, snapshot: QueueSnapshot, now: float) -> None:
        self._window = Window(snapshot.workers, self._config.queue_maxsize)
        queues_are_empty = not any(depth.items for depth in snapshot.depths.values())
        for runtime in self._state.runtimes.values():
            if queues_are_empty or now - (runtime.check_sent or now) > _CHECK_AGAIN_SECONDS:
                runtime.check_sent = None
            Runs(self._state, frontier, runtime, now).watch()
        lost = self._state.leases.lost(queues_are_empty)
        # A held project's outcomes wait with a result worker, and count in no queue.
        lost = [lease for lease in lost if lease.runtime.name not in self._window.held]
        # Lost attempts may have stored results that are newer than the validators.
        frontier.forget_validators(lease.row_id for lease in lost if lease.is_current)
        for lease in lost:
            self._reports.requeue(lease, now)
        self._reports.flush(frontier, now)
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            pauses.forget_old(frontier.connection, now)
            self._state.hosts.sweep(now)
            self._state.robots.sweep(now)
            self._state.failures.sweep(now)
            for runtime in self._state.runtimes.values():
                runtime.blocks.sweep(now)

    def _explain(self, snapshot: QueueSnapshot, now: float) -> None:
        # In two snapshots in a row, since one may just have caught a batch on its way through.
        piled_up = results_pile_up(snapshot, self._config.queue_maxsize)
        sink_lags, self._results_piled_up = piled_up and self._results_piled_up, piled_up
        for runtime in self._state.runtimes.values():
            activity = explain(runtime, self._window, now, sink_lags)
            if activity != runtime.activity:
                runtime.activity = activity
                runtime.changed = True


def _from_outside(links: Links) -> FoundLinks:
    """The operator's tasks are start URLs, and a bridge's are not."""
    return FoundLinks(links, are_start_urls=not (links.options.from_bridge or links.options.public_only))


def _is_known_dead(holder: str) -> bool:
    """Saves waiting for the lock to expire after a crash. A wrong guess is safe: the old holder is fenced out."""
    import psutil

    host, pid, _ = holder.rsplit(":", 2)
    try:
        return host == socket.gethostname() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
