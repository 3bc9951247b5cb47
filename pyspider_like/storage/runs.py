"""Runs in resultdb: judging and ending one, and reading those that have ended."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct, json, structs
from sqlalchemy import Connection, func, select

from pyspider_like.model.errors import MissingError, ProjectError
from pyspider_like.model.measures import NEARLY_ALWAYS, Measures
from pyspider_like.model.project import ON_FINISHED
from pyspider_like.model.runs import RECORDS_KEPT, Change, Run, RunCheck, RunReply, Stage, Trigger, Verdict
from pyspider_like.model.verdict import ResultFacts, judge, leading_cause, thinned_since
from pyspider_like.storage import archive_writes, change_lists, changes, moved_records, rejections
from pyspider_like.storage.change_lists import ChangeList
from pyspider_like.storage.changes import CHANGED, NEW, REMOVED, StoredChange
from pyspider_like.storage.database import Database
from pyspider_like.storage.paging import Listing
from pyspider_like.storage.rejections import RejectedRecord
from pyspider_like.storage.result_state import ResultState, Tracking
from pyspider_like.storage.results import Result, shown_result
from pyspider_like.storage.sweep import Spared, sweep
from pyspider_like.storage.tables import runs

_c = runs.c
_EXAMPLES = 5
_COMPARED = 10_000  # changes, which come in the order of their digests and so are a fair sample
_LARGEST_EXAMPLE = 2000


class Span(Struct, frozen=True):
    """Where a run lies in the history."""

    base: int
    step: int
    key: tuple[str, ...]
    is_first: bool  # no results came before it, so it has no entries, and all its results are new


class StoredRun(Struct, frozen=True):
    run: Run
    span: Span
    began: int
    swept: bool
    kept_doubtful: bool


_decode = json.Decoder(StoredRun).decode


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def check(self, check: RunCheck) -> RunReply:
        """Judge a run, sweep a snapshot unless it is broken, and end the run if that is asked. Asking again changes
        nothing."""
        with self._database.transaction() as connection:
            state = ResultState.lock(connection, check.project)
            last = _stored(connection, check.project, state.tracking.runs)
            if last is not None and last.began == check.began:
                ended = last
            elif check.began <= state.floor or (last is not None and last.began > check.began):
                return RunReply(check.project, check.number, check.run)  # nobody waits for this
            else:
                ended, state = _judge(connection, state, check)
                if check.stage is Stage.END:
                    _end(connection, state, ended, check.config.keep_runs)
                state.save(connection)
            examples = _examples(connection, check.project, ended) if check.stage is Stage.END else []
        return RunReply(
            check.project, check.number, ended.run, ended.swept, ended.kept_doubtful, json.encode(examples)
        )

    def preview(self, check: RunCheck) -> Run | None:
        """The open run as it stands. None if it has just ended."""
        with self._database.transaction() as connection:
            state = ResultState.read(connection, check.project)
            last = _stored(connection, check.project, state.tracking.runs)
            if last is not None and last.began >= check.began:
                return None
            return _judge(connection, state, structs.replace(check, sweep=None))[0].run

    def earliest(self, project: str) -> int | None:
        with self._database.transaction() as connection:
            number: int | None = connection.scalar(select(func.min(_c.number)).where(_c.project == project))
        return number

    def between(self, project: str, first: int, last: int) -> list[StoredRun]:
        """The ended runs with those numbers. The newest come first."""
        query = select(_c.record).where(_c.project == project, _c.number.between(first, last))
        with self._database.transaction() as connection:
            return list(map(_decode, connection.scalars(query.order_by(_c.number.desc()))))

    def ended(self, project: str, most: int | None = None) -> list[Run]:
        """The newest come first."""
        query = select(_c.record).where(_c.project == project).order_by(_c.number.desc()).limit(most)
        with self._database.transaction() as connection:
            return [_decode(record).run for record in connection.scalars(query)]

    def numbered(self, project: str, number: int | None) -> Run | None:
        """That run if it has ended, or the latest that has."""
        if number is None:
            return next(iter(self.ended(project, 1)), None)
        with self._database.transaction() as connection:
            stored = _stored(connection, project, number)
        return stored.run if stored else None

    def last_good(self, project: str) -> int | None:
        """0 stands for the results from before there were runs."""
        with self._database.transaction() as connection:
            tracking = ResultState.read(connection, project).tracking
        return tracking.good_run if tracking.good else None

    def compare_with(self, project: str, measures: Measures) -> None:
        """Give a baseline to a project that has no good run of its own."""
        with self._database.transaction() as connection:
            state = ResultState.lock(connection, project)
            state.tracking.good = state.tracking.good or measures
            state.save(connection)

    def accept(self, project: str) -> int:
        """Take what the latest run found for right, and compare later ones with it. Returns its number."""
        with self._database.transaction() as connection:
            state = ResultState.lock(connection, project)
            tracking, last = state.tracking, _stored(connection, project, state.tracking.runs)
            if last is None or tracking.latest is None:
                raise ProjectError(f"There is nothing to accept: {project}'s latest run leaves no doubt.")
            tracking.good, tracking.good_run, tracking.latest = tracking.latest, tracking.runs, None
            tracking.is_accepted = True
            tracking.base = max(tracking.base, last.span.step)
            state.save(connection)
        return tracking.runs

    def locate(self, project: str, number: int | None, open_began: int | None) -> StoredRun | Span:
        """The run of this number, or the latest. One that is still open has only its span."""
        with self._database.transaction() as connection:
            state = ResultState.read(connection, project)
            tracking, last = state.tracking, _stored(connection, project, state.tracking.runs)
            latest = tracking.runs + (open_began is not None and (last is None or last.began < open_began))
            number = latest if number is None else number
            if number == 0 and tracking.good and not tracking.good_run:
                return Span(0, 0, (), is_first=True)
            if not 1 <= number <= latest:
                raise no_such_run(project, number, latest)
            if number > tracking.runs:
                return _open_span(state)
            if number <= tracking.pruned or (stored := _stored(connection, project, number)) is None:
                raise MissingError(
                    f"Run {number} of {project} has been pruned, and the earliest that is kept is run "
                    f"{tracking.pruned + 1}. Raise keep_runs in crawl_config to keep more."
                )
            return stored

    def changes(self, project: str, run: StoredRun | Span) -> Generator[Change, None, None]:
        span = run.span if isinstance(run, StoredRun) else run
        if not _is_empty(run):
            with self._database.streaming(_changes_query(project, span)) as rows:
                for difference in _differences(rows, span):
                    yield changes.shown(difference, span.key)

    def results(
        self, project: str, run: StoredRun | Span, by_task: bool = False
    ) -> Generator[Result, None, None]:
        """The results as that run left them. `by_task` keeps each task's together, in their order."""
        span, ended = (run.span, run.run.ended) if isinstance(run, StoredRun) else (run, None)
        if not _is_empty(run):
            query = changes.results_after(project, span.step)
            with self._database.streaming(query.order_by("taskid", "position") if by_task else query) as rows:
                for taskid, url, result, updatetime, gone, _ in rows:
                    yield shown_result(taskid, url, result, min(updatetime, ended or updatetime), gone)

    def rejected_page(self, project: str, cursor: str | None, size: int) -> Listing[RejectedRecord]:
        with self._database.transaction() as connection:
            return rejections.page(connection, project, cursor, size)

    def rejected(self, project: str) -> Generator[RejectedRecord, None, None]:
        with self._database.streaming(rejections.listed(project)) as rows:
            for row in rows:
                yield rejections.shown(*row)


def no_such_run(project: str, number: int, latest: int) -> MissingError:
    others = f"no run {number}. Its latest is run {latest}" if latest else "had no run yet"
    return MissingError(f"{project} has {others}.")


def _stored(connection: Connection, project: str, number: int) -> StoredRun | None:
    record = connection.scalar(select(_c.record).where(_c.project == project, _c.number == number))
    return _decode(record) if record else None


def _step_at(connection: Connection, check: RunCheck, open_step: int, moment: float) -> int:
    """The step of the latest run that had begun by that moment, or 0."""
    if moment >= check.run.started:
        return open_step
    records = connection.scalars(
        select(_c.record).where(_c.project == check.project).order_by(_c.number.desc())
    )
    return next((each.span.step for each in map(_decode, records.all()) if each.run.started <= moment), 0)


def _open_span(state: ResultState) -> Span:
    tracking = state.tracking
    return Span(tracking.base, tracking.step, tracking.key, not tracking.logs_changes)


def _is_empty(run: StoredRun | Span) -> bool:
    """A run before the first results, whose arrival is not logged and so cannot be undone."""
    return isinstance(run, StoredRun) and run.span.is_first and not run.run.new


def _changes_query(project: str, span: Span) -> Any:
    if span.is_first:
        return changes.results_after(project, span.step)
    return changes.entries(project, span.base, span.step)


def _differences(rows: Iterable[Sequence[Any]], span: Span) -> Iterator[StoredChange]:
    if not span.is_first:
        return changes.differences(rows)
    return (
        StoredChange(NEW, taskid, position, url, result, None)
        for taskid, url, result, _, gone, position in rows
        if not gone
    )


def _judge(connection: Connection, state: ResultState, check: RunCheck) -> tuple[StoredRun, ResultState]:
    """Also returns the state to go on with, which is read again if a sweep has been undone."""

    def facts_after(spared: Spared) -> ResultFacts:
        tracking, rejected = state.tracking, rejections.summary(connection, state, check.since)
        now = state.measures(check.script_digest)
        counts = *rejected, tracking.newly_forbidden, *spared, made_alike, tracking.pages_put_back
        return ResultFacts(now, tracking.good, tracking.good_run, *counts)

    made_alike = _made_alike(connection, state)
    swept, has_doubts = False, check.config.expect.results is None and not state.tracking.is_accepted
    if check.sweep is None:
        step_at = partial(_step_at, connection, check, state.tracking.step)
        facts = facts_after(moved_records.settle(connection, state, check, has_doubts, step_at))
        verdict, why, advice = judge(check, facts)
    else:
        with connection.begin_nested() as savepoint:
            keep = ON_FINISHED if check.stage is Stage.BEFORE_ON_FINISHED else None
            facts = facts_after(sweep(connection, state, check.since, check.sweep, keep, has_doubts))
            verdict, why, advice = judge(check, facts)
            if not (swept := verdict is not Verdict.BROKEN):
                savepoint.rollback()
                state = ResultState.read(connection, check.project)
            elif state.tracking.has_archive:
                archive_writes.sweep(connection, state, check.since, check.sweep, has_doubts)
    span, results = _open_span(state), state.measures().results
    listed = _list_changes(connection, check.project, span)
    counts = Counter({NEW: results}) if span.is_first else listed.counts
    run = structs.replace(
        check.run,
        run=state.tracking.runs + 1,
        verdict=verdict,
        why=why,
        advice=advice,
        cause=leading_cause(check, facts),
        new=counts[NEW],
        changed=counts[CHANGED],
        removed=counts[REMOVED],
        results=results,
        rejected=facts.rejected,
    )
    if check.stage is Stage.END:
        _update_baseline(state.tracking, check, facts, verdict)
        listed.save(connection, check.project, run.run)
    return StoredRun(run, span, check.began, swept, has_doubts), state


def _update_baseline(tracking: Tracking, check: RunCheck, facts: ResultFacts, verdict: Verdict) -> None:
    """What later runs are compared with. A field that thins out keeps its old counts, or it could fade away by
    steps that are each too small to notice."""
    good, number = facts.good, tracking.runs + 1
    fruitful = set(good.fruitful if good else ())
    for callback, pages in check.callbacks.items():
        if pages.succeeded:
            is_fruitful = pages.blank <= pages.succeeded * (1 - NEARLY_ALWAYS)
            fruitful = fruitful | {callback} if is_fruitful else fruitful - {callback}
    found = facts.now.results - facts.doubtful
    tracking.latest = now = structs.replace(
        facts.now, results=found, fruitful=fruitful, origin=f"in run {number}"
    )
    if verdict is Verdict.BROKEN:
        return
    tracking.good_run, tracking.base = number, tracking.step
    tracking.is_accepted &= check.sweep is None and check.config.snapshot
    if good is not None and thinned_since(check, now, good):
        tracking.good = structs.replace(good, results=found, fruitful=fruitful)
    else:
        tracking.good, tracking.latest = now, now if facts.doubtful else None


@contextmanager
def _reading(connection: Connection, project: str, span: Span) -> Iterator[Iterator[StoredChange]]:
    with connection.execute(_changes_query(project, span).execution_options(yield_per=200)) as rows:
        yield _differences(rows, span)


def _list_changes(connection: Connection, project: str, span: Span) -> ChangeList:
    if span.is_first:
        return ChangeList.of_first_results(connection, project)
    with _reading(connection, project, span) as differences:
        return ChangeList((each.change, (each.subject, each.position)) for each in differences)


def _made_alike(connection: Connection, state: ResultState) -> int:
    """How many results have changed into the commonest one, if most of them differed before. An error page
    that comes with a 200 may fill every field. It is 0 unless most results have changed."""
    span, good = _open_span(state), state.tracking.good
    if span.is_first or good is None:
        return 0
    entries = changes.entries(state.project, span.base, span.step).order_by(None).subquery()
    if (connection.scalar(select(func.count()).select_from(entries)) or 0) * 2 <= good.results:
        return 0
    with _reading(connection, state.project, span) as differences:
        changed = ((hash(each.result), hash(each.previous)) for each in differences if each.change == CHANGED)
        sample = list(islice(changed, _COMPARED))
        total = len(sample) + sum(1 for _ in changed)
    if not sample:
        return 0
    commonest = Counter(result for result, _ in sample).most_common(1)[0][0]
    before = [previous for result, previous in sample if result == commonest]
    return len(before) * total // len(sample) if len(set(before)) * 2 > len(before) else 0


def _examples(connection: Connection, project: str, ended: StoredRun) -> list[Change]:
    """A few changes, of every kind that there is."""
    if ended.span.is_first:
        first = changes.results_after(project, ended.span.step).limit(_EXAMPLES)
        chosen = list(_differences(connection.execute(first).all(), ended.span))
    else:
        by_kind: dict[str, list[StoredChange]] = {CHANGED: [], NEW: [], REMOVED: []}
        with _reading(connection, project, ended.span) as differences:
            for each in islice(differences, 10_000):
                if len(by_kind[each.change]) < _EXAMPLES:
                    by_kind[each.change].append(each)
        chosen = [each for at in range(_EXAMPLES) for kind in by_kind.values() for each in kind[at : at + 1]]
    return [_shortened(changes.shown(each, ended.span.key)) for each in chosen[:_EXAMPLES]]


def _shortened(change: Change) -> Change:
    long = [name for name in ("key", "result", "previous") if len(getattr(change, name)) > _LARGEST_EXAMPLE]
    return structs.replace(change, **dict.fromkeys(long, "(too long to show)"))


def _end(connection: Connection, state: ResultState, ended: StoredRun, keep_runs: int) -> None:
    tracking, run = state.tracking, ended.run
    record = json.encode(ended).decode()
    connection.execute(runs.insert(), {"project": state.project, "number": run.run, "record": record})
    tracking.recent = state.measures().recent
    tracking.arrived = {
        name: fill for name, fill in tracking.arrived.items() if fill is not tracking.recent.get(name)
    }
    tracking.newly_forbidden = 0
    if run.pages and run.trigger is not Trigger.REPROCESS:
        tracking.pages_put_back = 0
    tracking.logs_changes |= run.results > 0
    tracking.runs, tracking.step = run.run, tracking.step + 1
    _prune(connection, state, keep_runs)


def _prune(connection: Connection, state: ResultState, keep_runs: int) -> None:
    """A run in which nothing happened does not count, or a frequent timer would soon push all the others out."""
    tracking, ours = state.tracking, _c.project == state.project
    if tracking.runs - tracking.pruned > keep_runs:
        unpruned = select(_c.record).where(ours, _c.number > tracking.pruned).order_by(_c.number.desc())
        stored = [_decode(record) for record in connection.scalars(unpruned.limit(keep_runs + RECORDS_KEPT))]
        eventful = [each for each in stored if each.run.pages or each.run.changes]
        oldest = eventful[keep_runs - 1] if eventful[keep_runs - 1 :] else stored[-1]
        if (good := _stored(connection, state.project, tracking.good_run)) and good.run.run < oldest.run.run:
            oldest = good
        changes.prune(connection, state.project, oldest.span.base)
        if tracking.has_archive:
            archive_writes.prune(connection, state.project, oldest.span.step)
        tracking.pruned = oldest.run.run - 1
        change_lists.prune(connection, state.project, tracking.pruned)
    forgotten = min(tracking.pruned, tracking.runs - RECORDS_KEPT)
    connection.execute(runs.delete().where(ours, _c.number <= forgotten))
