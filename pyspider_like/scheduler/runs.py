"""Beginning and ending runs.

When a run is out of work, the scheduler sends its facts to a result worker, which has the results' half and answers
with the verdict. The project waits meanwhile, so that no result falls between two runs. All of it is in the project's
tally, so a scheduler that takes over sends the same check again.
"""

import logging
from dataclasses import dataclass

from msgspec import structs

from pyspider_like.model.outcome import call
from pyspider_like.model.project import ON_FINISHED, ON_START
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import (
    BrokenRun,
    Coverage,
    Event,
    OpenRun,
    Run,
    RunCheck,
    RunReply,
    Stage,
    Start,
    Trigger,
    Verdict,
)
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.wording import duration
from pyspider_like.notify.messages import add_notifications
from pyspider_like.scheduler.enqueue import Enqueuer, FoundLinks
from pyspider_like.scheduler.project import ProjectRuntime
from pyspider_like.scheduler.reprocessing import cache_names
from pyspider_like.scheduler.state import SchedulerState
from pyspider_like.storage import deliveries, run_tasks
from pyspider_like.storage.frontier import Frontier, encode
from pyspider_like.storage.snapshot_tasks import delete_not_found

log = logging.getLogger(__name__)

_HALF_A_DAY = 12 * 3600
_BEGINS_ANEW = (Trigger.RERUN, Trigger.REPROCESS)


@dataclass(slots=True)
class Runs:
    """One step's work on one project's runs."""

    state: SchedulerState
    frontier: Frontier
    runtime: ProjectRuntime
    now: float

    def advance(self, may_end: bool) -> None:
        """Called in every step, so that nobody sees a project finished before `on_finished` and its verdict."""
        runtime, tally = self.runtime, self.runtime.tally
        while tally.starts and not self._is_ending() and self._start(tally.starts[0]):
            del tally.starts[0]
        if tally.unfinished or runtime.awaits_verdict or not may_end:
            return
        if tally.run is None:
            self._call_on_finished(tally.last_run)
        elif tally.is_reprocessing or not self._admit_capped():
            is_owed = tally.owes_on_finished and runtime.project.info.has_on_finished
            self._check(Stage.BEFORE_ON_FINISHED if is_owed else Stage.END)

    def _is_ending(self) -> bool:
        tally = self.runtime.tally
        return self.runtime.awaits_verdict or bool(tally.run and tally.run.is_finishing and not tally.pending)

    def _start(self, start: Start) -> bool:
        """Begin a run, or join the open one. False if that must be ended first."""
        runtime, tally = self.runtime, self.runtime.tally
        if tally.is_reprocessing and start.trigger is not Trigger.REPROCESS:
            return False
        runtime.changed, runtime.progressed = True, self.now
        if tally.run is not None and self._ends_open_run(start, tally.run):
            self._check(Stage.END, is_cut_short=start.trigger in _BEGINS_ANEW or not self._only_waits())
            return False
        if tally.run is None or start.trigger in _BEGINS_ANEW:
            self._begin(start.trigger)
        assert tally.run is not None and tally.coverage is not None
        if start.trigger is Trigger.REPROCESS:  # which is no snapshot, and takes no timer's turn
            self._begin_reprocess(tally.run, is_limited=start.callback is None)
        elif start.callback is not None:
            tally.run.callbacks += {start.callback} - set(tally.run.callbacks)
        if start.callback == ON_START and start.trigger is not Trigger.REPROCESS:
            tally.timers[ON_START] = self.now
            is_its_own = tally.coverage.is_snapshot and tally.coverage.since > tally.run.began
            if runtime.project.info.runs.snapshot and not is_its_own:
                self._begin_snapshot()
        if start.callback is not None:
            self._enqueue(FoundLinks(call(start.callback, start.retries)))
        return True

    def _ends_open_run(self, start: Start, run: OpenRun) -> bool:
        """Whether this start ends the open run, so that one which never runs out of work gets a verdict too.
        A start by hand resumes the run, unless it is a snapshot whose first part has grown stale."""
        config = self.runtime.project.info.runs
        if start.trigger is Trigger.REPROCESS:
            return run.pages > 0
        if (
            config.snapshot
            and start.callback == ON_START
            and run.pages
            and self.now - run.progressed > _HALF_A_DAY
        ):
            return True
        if start.trigger is not Trigger.TIMER:
            return start.trigger is Trigger.RERUN and run.pages > 0
        # A snapshot that is cut short would never read the whole site.
        is_old = self.now - run.started >= config.stalled_after and not config.snapshot
        return run.pages > 0 and start.callback == ON_START and (is_old or self._only_waits())

    def _only_waits(self) -> bool:
        """Whether all that is left is retries and tasks set for later, none of which is due soon."""
        runtime = self.runtime
        is_idle = not (runtime.host_queues.ranks or runtime.leases)
        return is_idle and (runtime.activity is not None and runtime.activity.reason is Reason.NOT_DUE)

    def _begin(self, trigger: Trigger) -> None:
        runtime, tally, began = self.runtime, self.runtime.tally, self.state.draw_lease()
        if tally.last_coverage is None and tally.succeeded + tally.failed:
            tally.last_coverage = run_tasks.earlier_coverage(self.frontier.connection, runtime.name, tally)
        tally.run = OpenRun(began, trigger, self.now, tally.retries, dict(tally.drops))
        tally.coverage = (tally.last_coverage if trigger is Trigger.REPAIR else None) or Coverage(
            began, self.now
        )
        runtime.checked, tally.failed_outside_runs = self.now, 0
        tally.proxies.clear()
        if tally.failures or tally.capped or runtime.project.info.runs.result_key:
            # The run counts the known pages that it asks for, so each link must reach its row once more.
            self.state.seen.forget(runtime.name)

    def _begin_reprocess(self, run: OpenRun, is_limited: bool) -> None:
        runtime, connection = self.runtime, self.frontier.connection
        run.is_limited = is_limited
        runtime.tally.coverage = run_tasks.reprocess_coverage(
            connection, runtime.name, runtime.tally, run.began, self.now
        )
        for cache in cache_names(runtime.name):
            self.state.seen.forget(cache)

    def _begin_snapshot(self) -> None:
        """The snapshot covers only what follows, since the run has so far skipped the pages that were not due."""
        tally = self.runtime.tally
        tally.coverage = Coverage(self.state.draw_lease(), self.now, is_snapshot=True)
        self.state.seen.forget(self.runtime.name)

    def _admit_capped(self) -> bool:
        runtime, tally = self.runtime, self.runtime.tally
        room = min(tally.capped, runtime.room_for_pages)
        if room <= 0:
            return False
        admitted = self.frontier.admit_capped(runtime.name, runtime.snapshot_since, int(room))
        for host, rank in admitted:
            runtime.host_queues.offer(host, rank)
        tally.count(Kind.PAGE, TaskState.CAPPED, None, -len(admitted))
        tally.count(Kind.PAGE, TaskState.QUEUED, None, len(admitted))
        if tally.coverage is not None:
            tally.coverage.pages += len(admitted)
        runtime.changed = True
        return bool(admitted)

    def _call_on_finished(self, run: Run | None) -> None:
        runtime = self.runtime
        if runtime.tally.owes_on_finished:
            runtime.tally.owes_on_finished, runtime.changed = False, True
            if runtime.project.info.has_on_finished:
                links = call(ON_FINISHED)
                options = structs.replace(links.options, last_run=run and encode(run))
                self._enqueue(FoundLinks(structs.replace(links, options=options)))

    def _enqueue(self, found: FoundLinks) -> None:
        Enqueuer(self.state, self.frontier, self.runtime, self.now).enqueue([found])

    def _check(self, stage: Stage, is_cut_short: bool = False) -> None:
        runtime, number = self.runtime, self.state.draw_lease()
        check = run_tasks.run_check(self.frontier.connection, runtime.project, runtime.tally, stage, number)
        run = structs.replace(check.run, ended=None if stage is Stage.PROGRESS else self.now)
        config = structs.replace(check.config, deliver=())
        # The history of a run that is still owed must not be pruned.
        if check.config.deliver and (
            owed := deliveries.earliest_owed_run(self.frontier.connection, runtime.name)
        ):
            config = structs.replace(config, keep_runs=max(config.keep_runs, run.run - owed + 1))
        runtime.tally.check = structs.replace(check, run=run, config=config, is_cut_short=is_cut_short)
        runtime.check_sent, runtime.checked, runtime.changed = None, self.now, True

    def watch(self) -> None:
        """Called about once a second, to report on a run that does not end."""
        runtime, run = self.runtime, self.runtime.tally.run
        config = runtime.project.info.runs
        if run is None or not runtime.project.state.crawls or not runtime.project.rate:
            runtime.progressed = self.now
        elif self.now - runtime.progressed >= config.stalled_after:
            if Event.STALLED not in run.reported and (shown := runtime.tally.open_run()):
                waits_for = f" It waits for: {runtime.activity.reason}" if runtime.activity else ""
                where = f" ({runtime.activity.host})" if runtime.activity and runtime.activity.host else ""
                why = f"No page has ended for {duration(self.now - runtime.progressed)}.{waits_for}{where}"
                self._alarm(run, Event.STALLED, structs.replace(shown, why=f"{why.rstrip('.')}."))
        elif self.now - runtime.checked >= config.stalled_after and runtime.tally.check is None:
            self._check(Stage.PROGRESS)

    def _alarm(self, run: OpenRun, event: Event, shown: Run) -> None:
        log.warning("%s: run %d is %s. %s", self.runtime.name, shown.run, event, shown.why)
        run.reported.append(event)
        self.runtime.tally.alarmed, self.runtime.changed = self.now, True
        self._notify([event], shown)

    def on_reply(self, reply: RunReply) -> None:
        tally = self.runtime.tally
        check, run = tally.check, tally.run
        if check is None or run is None or check.number != reply.number:
            return
        tally.check, self.runtime.changed = None, True
        if check.stage is Stage.END:
            self._end(check, run, reply)
        elif check.stage is Stage.BEFORE_ON_FINISHED:
            run.is_finishing = True
            self._call_on_finished(reply.run)
        elif reply.run.verdict is Verdict.BROKEN and Event.BROKEN not in run.reported:
            self._alarm(run, Event.BROKEN, reply.run)

    def _end(self, check: RunCheck, run: OpenRun, reply: RunReply) -> None:
        runtime, tally, ended = self.runtime, self.runtime.tally, reply.run
        if reply.swept and check.sweep is not None:
            deleted = delete_not_found(self.frontier.connection, check, check.sweep, reply.kept_doubtful)
            for (state, reason), count in deleted.items():
                tally.count(Kind.PAGE, TaskState(state), Reason(reason) if reason else None, -count)
            self.state.seen.forget(runtime.name)
        is_broken, last = ended.verdict is Verdict.BROKEN, tally.last_run
        # A frequent timer must not send the same message each time, but each bad day gets one.
        is_news = not last or (last.verdict, last.why) != (ended.verdict, ended.why)
        is_due_again = ended.pages and (not is_broken or self.now - (tally.alarmed or 0) > _HALF_A_DAY)
        is_news = bool(is_news or is_due_again) and not check.still_broken
        happened = {
            Event.BROKEN: is_broken and is_news and Event.BROKEN not in run.reported,
            Event.RECOVERED: tally.alarmed is not None
            and not (is_broken or check.unfinished or check.unfetched),
            Event.PARTIAL: ended.verdict is Verdict.PARTIAL and is_news,
            Event.CHANGES: ended.changes and not is_broken,
        }
        self._notify([event for event, has in happened.items() if has], ended, reply.examples)
        if not is_broken and (targets := runtime.project.info.runs.deliver):
            deliveries.add(self.frontier.connection, runtime.name, targets, ended, self.now)
            self.state.has_new_deliveries = True
        if happened[Event.BROKEN] or happened[Event.RECOVERED]:
            tally.alarmed = self.now if is_broken else None
        if not check.still_broken:
            callback = (
                run.callbacks[0] if run.callbacks else tally.broken.callback if tally.broken else ON_START
            )
            why = f"Run {ended.run}, of {callback}, is broken: {ended.why_without_advice}"
            tally.broken = BrokenRun(callback, why) if is_broken else None
            # Another timer's run must not take the place of the snapshot that a repair would go on with.
            if ON_START in run.callbacks or run.trigger is Trigger.REPAIR or not check.config.snapshot:
                tally.last_coverage = tally.judged_coverage
        tally.last_run = ended
        tally.run = tally.coverage = None
        tally.owes_on_finished &= check.unfinished > 0

    def _notify(self, events: list[Event], run: Run, examples: bytes = b"[]") -> None:
        if add_notifications(self.frontier.connection, self.runtime.project, events, run, self.now, examples):
            self.state.has_new_notifications = True
