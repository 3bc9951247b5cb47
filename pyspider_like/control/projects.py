"""Commands on projects. Each is committed before it returns, so it holds whether or not anything runs."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import structs

from pyspider_like.control.delivering import check_deliver
from pyspider_like.control.runs import RunHistory
from pyspider_like.control.status import ProjectStatus, project_status
from pyspider_like.model.archive import Reprocessing
from pyspider_like.model.concealing import Revealer
from pyspider_like.model.errors import MissingError, ProjectError
from pyspider_like.model.history import History
from pyspider_like.model.masking import MARK_START, shown
from pyspider_like.model.outcome import MESSAGE_URL, call, message
from pyspider_like.model.project import (
    DEFAULT_BURST,
    ON_START,
    Activity,
    Project,
    ProjectState,
    Script,
    ScriptInfo,
    Tally,
    check_name,
)
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import mask_userinfo, md5string, normalize
from pyspider_like.model.values import pack
from pyspider_like.notify import targets
from pyspider_like.script.loading.source import changed_settings
from pyspider_like.script.secret_values import concealed_args
from pyspider_like.storage import resetting
from pyspider_like.storage.database import Database
from pyspider_like.storage.progress import Progress
from pyspider_like.storage.projects import ProjectStore
from pyspider_like.storage.results import ResultStore
from pyspider_like.storage.searching import SearchSource
from pyspider_like.storage.space import give_back
from pyspider_like.storage.tables import Part
from pyspider_like.storage.task_search import TaskSearch
from pyspider_like.storage.tasks import TaskRecord, TaskStore

if TYPE_CHECKING:
    from pyspider_like.control.outside_tasks import OutsideTask
    from pyspider_like.script.loading.loader import LoadedScript

log = logging.getLogger(__name__)


class Checked(Protocol):
    """What loading a script found, in this process or in the debugger's sandbox."""

    info: ScriptInfo
    warnings: list[str]


class Control:
    """The operations on projects that the command line, the web UI, REST and XML-RPC share."""

    def __init__(
        self,
        databases: Mapping[Part, Database],
        wake: Callable[[], None] = lambda: None,
        explain_absence: Callable[[], Activity] = lambda: Activity(Reason.NO_SCHEDULER),
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        """`wake` wakes the scheduler. Without it, a command is noticed within a second."""
        self._explain_absence, self._databases = explain_absence, databases
        self.projects = ProjectStore(databases[Part.PROJECTDB])
        self.tasks = TaskStore(databases[Part.TASKDB])
        self.results = ResultStore(databases[Part.RESULTDB])
        self.runs = RunHistory(self.tasks, self.results)
        self.search = SearchSource(databases[Part.RESULTDB])
        self.task_search = TaskSearch(databases[Part.TASKDB])
        self.check: Callable[[Project], Checked] = self.load
        self._wake = wake
        self._secrets = secrets or {}
        self._next_dues: dict[str, tuple[Progress, float | None]] = {}

    def project(self, name: str) -> Project:
        project = self.projects.get(name)
        if project is None:
            names = self.projects.names()
            others = (
                f"There are: {', '.join(names[:20])}."
                if names
                else "Add one with `project add`, or check --data-path."
            )
            raise MissingError(f"There is no project {name!r}. {others}")
        return project

    def draft(
        self,
        name: str,
        script: Script,
        rate: float | None = None,
        burst: float | None = None,
        args: Mapping[str, str] | None = None,
    ) -> Project:
        """An unsaved project. Arguments override the script's changed comments, which override stored values."""
        project = self.projects.get(check_name(name)) or Project(name, Script(""))
        comments = changed_settings(script.source, project.script.source)
        rate = comments.get("rate", project.rate) if rate is None else rate
        burst, chosen = _burst_for(project, rate, comments.get("burst") if burst is None else burst)
        args = concealed_args({**project.args, **(args or {})}, self._secrets)
        return structs.replace(project, script=script, rate=rate, burst=burst, burst_chosen=chosen, args=args)

    def shown_args(self, project: Project) -> dict[str, str]:
        """A value may have been stored before it was made a secret."""
        args = concealed_args(project.args, self._secrets)
        return {name: mask_userinfo(shown(text)) for name, text in args.items()}

    def load(self, project: Project, siblings: Mapping[str, Project] | None = None) -> LoadedScript:
        """`siblings` are drafts that the script may import from."""
        from pyspider_like.script.loading.loader import load

        return load(
            project, lambda name: (siblings or {}).get(name) or self.projects.get(name), self._secrets
        )

    def save(self, project: Project, loaded: Checked, based_on: int | None = None) -> int:
        """Returns the new version. `loaded` is required, so that a script that does not load is never saved."""
        for target in loaded.info.runs.notify:
            targets.check(Revealer(self._secrets).setting(target.url))
        check_deliver(loaded.info.runs, self._secrets)
        for warning in loaded.warnings:
            log.warning("%s: %s", project.name, warning)
        version = self.projects.save(structs.replace(project, info=loaded.info), based_on)
        self.search.declare(project.name, loaded.info.search_fields)
        self.results.declare(project.name, loaded.info.runs)
        self.announce()
        return version

    def configure(self, name: str, max_burst: float = math.inf, **changes: Any) -> None:
        """Set some of `rate`, `burst`, `group` and `comments`. A rate raises the burst to `max_burst` at most."""
        project = self.project(name)
        if changes.keys() & {"rate", "burst"}:
            burst, chosen = _burst_for(project, changes.get("rate", project.rate), changes.get("burst"))
            changes.update(burst=burst if chosen else min(burst, max_burst), burst_chosen=chosen)
        self.projects.change(name, **changes)
        self.announce()

    def start(self, name: str, retries: int = 3, rerun: bool = False) -> None:
        """Run `on_start`, and go on with whatever is queued."""
        project = self.project(name)
        self._finish_reset(name)
        if not project.info.digest:  # imported, and never yet loaded
            self.save(project, self.check(project))
        # In this order, so that it never looks running with nothing to do.
        if rerun:
            self.rerun(name, retries)
        else:
            self.tasks.submit(name, call(ON_START, retries))
        self._set_state(name, ProjectState.RUNNING)

    def stop(self, name: str) -> None:
        self._set_state(self.project(name).name, ProjectState.STOP)

    def rerun(self, name: str, retries: int = 3) -> int:
        """Fetch everything again. Each old result stays until its page has been read anew."""
        queued = self.tasks.rerun(name, self.project(name).info.runs.snapshot, retries)
        self._wake()
        return queued

    def reprocess(self, name: str, limits: Reprocessing) -> int:
        """Run the present script over the archived pages. Returns how many are queued."""
        project = self.project(name)
        if not self.results.archive.has_pages(name):
            add = "" if project.info.runs.archive else 'add "archive": True to its crawl_config, and '
            raise ProjectError(
                f"{name} has no archive to reprocess. To get one, {add}fetch its pages: with `project rerun {name}`, "
                "or with `one --rerun` and the same --data-path."
            )
        self.results.archive.put_back_good_pages(name)
        queued = self.tasks.reprocess(project, limits)
        self._wake()
        return queued

    def resume(self, name: str) -> None:
        """Go on with whatever is queued, without running `on_start`."""
        self._finish_reset(self.project(name).name)
        self._set_state(name, ProjectState.RUNNING)

    def retry_failed(self, name: str, cause: str | None = None) -> int:
        queued = self.tasks.retry_failed(self.project(name).name, cause)
        self._wake()
        return queued

    def reset(self, name: str) -> None:
        """Forget its tasks, results and archive. The outcomes of attempts in flight will be ignored."""
        self._set_state(self.project(name).name, ProjectState.TODO)
        taskdb, resultdb = self._databases[Part.TASKDB], self._databases[Part.RESULTDB]
        floor = resetting.delete_tasks(taskdb, name)
        resetting.delete_results(resultdb, name, floor)
        self.results.clear(name, floor)  # while the reset is still marked as unfinished
        self.results.clear(name, floor=self.tasks.clear(name))
        self._wake()
        give_back(taskdb)
        give_back(resultdb)

    def _finish_reset(self, name: str) -> None:
        """An interrupted reset has left tasks that count as done but have lost their results."""
        if resetting.is_unfinished(self._databases[Part.TASKDB], name):
            self.reset(name)

    def delete(self, name: str) -> None:
        self.reset(name)
        self.search.declare(name, ())
        self.projects.delete(name)
        give_back(self._databases[Part.PROJECTDB])
        self.announce()

    def send_message(self, name: str, content: object, sender: str = "__command__") -> None:
        from pyspider_like.control.outside_tasks import OutsideTask

        packed = pack((sender, content), "The message")
        self.submit([OutsideTask(name, message(name, packed, MESSAGE_URL, os.urandom(16).hex()))])

    def submit(self, tasks: Sequence[OutsideTask]) -> None:
        """Commit all of these tasks, or none."""
        from pyspider_like.control.outside_tasks import concealed_tasks

        projects = [self.project(name) for name in {task.project for task in tasks}]
        if tasks:
            self.tasks.submit_each(concealed_tasks(tasks, projects, self._secrets))
            self._wake()

    def histories(self) -> dict[str, History]:
        stored = self.tasks.histories()
        return {name: stored.get(name) or History() for name in self.projects.names()}

    def status(self, name: str) -> ProjectStatus:
        return self.statuses([self.project(name)])[0]

    def statuses(self, projects: list[Project] | None = None) -> list[ProjectStatus]:
        projects = self.projects.all() if projects is None else projects
        overview = self.tasks.overview()
        # Read after the tasks, so that a project that shows as finished has all its results counted.
        results = self.results.counts()
        absence = None if overview.scheduler_alive else self._explain_absence()
        statuses, due_soon = [], cache(self.task_search.due_soon)
        for project in projects:
            progress = overview.progress.get(project.name) or Progress(0, Tally())
            statuses.append(
                project_status(
                    project,
                    progress.tally,
                    progress.activity,
                    has_pending=project.name in overview.inbox,
                    absence=absence,
                    results=results.get(project.name, 0),
                    next_due=partial(self._next_due, project.name, progress, due_soon),
                    undelivered=overview.undelivered.get(project.name, 0),
                    deliveries=overview.deliveries.get(project.name, ()),
                    now=time.time(),
                )
            )
        return statuses

    def _next_due(
        self, name: str, progress: Progress, due_soon: Callable[[], dict[str, float]]
    ) -> float | None:
        """When its next delayed task is due. That needs a scan, so it is cached until its progress changes."""
        if name in due_soon():
            return due_soon()[name]
        then, due = self._next_dues.get(name, (None, None))
        if then != progress or due is None or due < time.time():
            due = self.tasks.next_due(name)
            self._next_dues[name] = progress, due
        return due

    def task(self, name: str, url_or_id: str) -> TaskRecord:
        self.project(name)
        url = normalize(url_or_id)
        record = (
            self.tasks.record(name, url_or_id)
            or self.tasks.record(name, md5string(url))
            or (MARK_START in url_or_id and self._task_with_secret(name, url_or_id))
            or (None if isinstance(url, Reason) else self.tasks.record_at(name, url))
        )
        if not record:
            raise MissingError(
                f"{name} has no task {mask_userinfo(url_or_id)!r}. `project tasks {name}` lists them."
            )
        return record

    def _task_with_secret(self, name: str, url: str) -> TaskRecord | None:
        return self.tasks.record(name, md5string(shown(url))) or self.tasks.record_at(name, url)

    def _set_state(self, name: str, state: ProjectState) -> None:
        self.projects.set_state(name, state)
        self.announce()

    def announce(self) -> None:
        """Have the scheduler read the projects again."""
        self.tasks.announce()
        self._wake()


def _burst_for(project: Project, rate: float, given: float | None) -> tuple[float, bool]:
    """The burst to go with this rate, and whether the user chose it."""
    if given is not None:
        return given, True
    if project.burst_chosen or rate == project.rate:
        return project.burst, project.burst_chosen
    # A high rate cannot be kept up on a small burst, since tasks leave in batches.
    return max(DEFAULT_BURST, rate / 10 if rate < math.inf else 0), False
