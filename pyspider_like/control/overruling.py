"""Calling a run broken after its end, for a fault that only the output of an earlier one shows."""

from msgspec import json, structs
from sqlalchemy import select

from pyspider_like.model.project import ON_START
from pyspider_like.model.runs import BrokenRun, Run, Verdict
from pyspider_like.storage import progress
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.runs import StoredRun
from pyspider_like.storage.tables import runs
from pyspider_like.storage.tasks import TaskStore


class Overruling:
    """Must be made before the run, since a run that ends well replaces the measures that this puts back."""

    def __init__(self, tasks: TaskStore, results: ResultStore, project: str) -> None:
        self._tasks, self._results, self._project = tasks, results, project
        self._before = results.state(project).tracking

    def call_broken(self, why: str) -> None:
        """Marks the latest run as broken, if one has ended since this was made. No scheduler may be running."""
        if (run := self._in_resultdb(why)) is None:
            return
        with self._tasks.rewriting(self._project) as (connection, _):
            if stored := progress.read(connection, self._project).get(self._project):
                stored.tally.last_run = run
                stored.tally.broken = BrokenRun(ON_START, f"Run {run.run} is broken: {why}")
                progress.write(connection, self._project, stored)

    def _in_resultdb(self, why: str) -> Run | None:
        before = self._before
        with self._results.database.transaction() as connection:
            state = ResultState.lock(connection, self._project)
            tracking = state.tracking
            if tracking.runs == before.runs:
                return None
            latest = runs.c.project == self._project, runs.c.number == tracking.runs
            stored = json.decode(
                connection.scalars(select(runs.c.record).where(*latest)).one(), type=StoredRun
            )
            run = structs.replace(stored.run, verdict=Verdict.BROKEN, why=why, advice="")
            record = json.encode(structs.replace(stored, run=run)).decode()
            connection.execute(runs.update().where(*latest).values(record=record))
            tracking.latest = tracking.latest or tracking.good  # for `project accept`
            tracking.good, tracking.good_run, tracking.base = before.good, before.good_run, before.base
            state.save(connection)
        return run
