"""Debug runs, and the steps and pages that they leave."""

import secrets
import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from msgspec import DecodeError, Raw, json, msgpack, structs

from pyspider_like.control.projects import Control
from pyspider_like.debugger import steps
from pyspider_like.debugger.jobs import (
    DebugJob,
    DebugJobResult,
    HeldPage,
    LinkContext,
    PageRequest,
    StepState,
    StoredTask,
    TaskStep,
)
from pyspider_like.debugger.link_code import differ_only_in, link_code_digest
from pyspider_like.debugger.links import links_of, readable_options
from pyspider_like.debugger.runs import DebugRun, Message, PageInfo, Replay, RequestInfo, RunRequest, Step
from pyspider_like.debugger.sandbox import Sandbox
from pyspider_like.debugger.sessions import after_outcome
from pyspider_like.debugger.writes import writing_functions
from pyspider_like.http.request import method_of
from pyspider_like.launch.settings import Settings
from pyspider_like.model.archive import unpack_page
from pyspider_like.model.concealing import shown_page
from pyspider_like.model.credentials import direct_defaults
from pyspider_like.model.errors import MissingError, RequestError, ScriptError
from pyspider_like.model.page import Page
from pyspider_like.model.project import ON_FINISHED, ON_START, Project
from pyspider_like.model.referrer import Referrer
from pyspider_like.model.secrets import new_tag
from pyspider_like.model.task import Kind, Options
from pyspider_like.model.urls import WEB_SCHEMES, mask_userinfo, origin_of
from pyspider_like.model.values import unpack
from pyspider_like.model.wording import counted
from pyspider_like.script.loading.importer import script_filename
from pyspider_like.script.loading.loader import digest_of
from pyspider_like.script.running.tracebacks import line_in

_MOST_LISTED = 2000
_PAGES_KEPT = 200
_BYTES_KEPT = 128 * 2**20
_RUNS_KEPT = 1000


class _PastRun(NamedTuple):
    """A finished run, from which later steps go on."""

    step: TaskStep
    page_id: str | None
    state: StepState
    source: str


class Debugger:
    def __init__(self, settings: Settings, control: Control) -> None:
        self.sandbox = Sandbox(settings.webui.debug_time_limit)
        self._settings = settings
        self._control = control
        self._tag = new_tag()
        self._pages: OrderedDict[str, HeldPage] = OrderedDict()
        # Both by project and id.
        self._past_runs: OrderedDict[tuple[str, str], _PastRun] = OrderedDict()
        self._endings: OrderedDict[tuple[str, str], threading.Event] = OrderedDict()
        self._lock = threading.RLock()

    def check(self, project: Project) -> DebugJobResult:
        """Raises ScriptError unless its script loads."""
        result = self.sandbox.run(DebugJob(self._settings, project))
        if result.error is not None:
            raise ScriptError(result.error)
        return result

    def page(self, page_id: str) -> Page:
        """A held page, with its secrets masked for display."""
        return shown_page(self._held(page_id).page)

    def _held(self, page_id: str) -> HeldPage:
        with self._lock:
            if page_id not in self._pages:
                raise MissingError("The debugger no longer holds that page. Fetch it again.")
            self._pages.move_to_end(page_id)
            return self._pages[page_id]

    def replay(self, name: str, taskid: str) -> Replay:
        """A stored task, ready to be run."""
        task, page = self._control.tasks.replay(name, taskid) or (None, None)
        if task is None:
            raise MissingError(f"{name} has no task {taskid!r}.")
        if page is None and (archived := self._control.results.archive.latest(name, [task.taskid])):
            page = unpack_page(archived[task.taskid], task)
        project, callback = self._control.project(name), task.options.callback
        info, url = project.info, "" if task.options.kind is Kind.CALL else task.url
        origins = self._control.tasks.start_origins(name)
        stored = StoredTask(task.taskid, link_code_digest(project.script.source, callback))
        context = LinkContext(
            task.options, mask_userinfo(url), task.depth, referrer=Referrer(task.referrer), stored=stored
        )
        step = steps.step_of(TaskStep(url, callback, steps.given_by(info, context)), info)
        sent = direct_defaults(info, origins, lambda _: None)(task)
        request = PageRequest(sent.url, sent.options.fetch)
        return Replay(step, self._keep(HeldPage(page, request)) if page else None)

    def stop(self, name: str, run_id: str) -> None:
        """A request to stop may arrive before its run does."""
        self._ending(self._control.project(name).name, run_id).set()

    def _ending(self, name: str, run_id: str) -> threading.Event:
        with self._lock:
            if len(self._endings) > _RUNS_KEPT:
                self._endings.popitem(last=False)
            return self._endings.setdefault((name, run_id), threading.Event())

    def run(self, name: str, request: RunRequest) -> DebugRun:
        project, step = self._project(name, request.source), steps.with_url(_unpacked(request.step))
        notes = []
        if (context := step.context) and context.stored and _may_have_new_options(context, project):
            source = self._step_that_found(name, context.stored)
            if source is None or source.step.callback in writing_functions(project.script):
                notes.append("An edit to the call that asked for this task shows only if you step to it.")
            else:
                asked = RunRequest(step=source.step, page=source.page, id=request.id)
                before = self._run(project, _unpacked(source.step), asked, [])
                if before.step is None or (before.error and not before.reason):  # stopped, or not loaded
                    return structs.replace(before, step=None, page=None, request=None, notes=[])
                found = _unpacked(before.step).context
                step = structs.replace(
                    step, context=structs.replace(context, previous=found and found.latest)
                )
                notes.append(f"The callback that found this task, {source.step.callback}, was run first.")
        return self._run(project, step, request, notes)

    def _project(self, name: str, source: str | None) -> Project:
        project = self._control.project(name)
        if not project.info.secret_tag:  # an earlier version saved it, and its steps must agree on one
            project = structs.replace(project, info=structs.replace(project.info, secret_tag=self._tag))
        return project if source is None else _with_source(project, source)

    def _step_that_found(self, name: str, stored: StoredTask) -> Replay | None:
        """The step that asked for a stored task. None if it is not known, or if fetching it would repeat a POST."""
        record = self._control.tasks.record(name, stored.taskid)
        if record and record.parent == f"data:,{ON_START}":
            return Replay(Step())
        if len(finders := self._control.task_search.finders(name, stored.taskid).tasks) != 1:
            return None
        source = self.replay(name, finders[0].taskid)
        return source if source.page or source.step.only_reads else None

    def _run(self, project: Project, step: TaskStep, request: RunRequest, notes: list[str]) -> DebugRun:
        name, job = project.name, self._job(project, step, request, notes)
        run_id = request.id or secrets.token_urlsafe(9)
        try:
            result = self.sandbox.run(job, self._ending(name, run_id))
        finally:
            with self._lock:
                self._endings.pop((name, run_id), None)
        file, held, outcome = script_filename(job.project), result.held, result.outcome
        error = outcome.track.error if outcome else result.error
        page_id = request.page if result.is_replayed else self._keep(held) if held else None
        run = DebugRun(
            error=error,
            line=line_in(error, file),
            file=file,
            warnings=list(dict.fromkeys(result.warnings)),
            callbacks=result.callbacks,
            request=_request_info(result.options) if result.options else None,
            notes=[*notes, *dict.fromkeys(result.notes)],
            page=_page_info(page_id, held.page, result) if page_id and held else None,
            log=result.log,
        )
        if result.step is None:
            return run
        step = result.step
        assert step.context is not None
        is_start = not step.url and step.callback != ON_FINISHED
        state = _state_after(job.state, result, is_start)
        kept_as = self._remember(name, _PastRun(step, page_id, state, project.script.source))
        shown = structs.replace(step, context=structs.replace(step.context, latest=kept_as))
        run = structs.replace(run, step=steps.step_of(shown, result.info))
        depth = held.page.task.depth + 1 if held else 0
        context = LinkContext(
            Options(),
            depth=depth,
            is_start=is_start,
            previous=kept_as,
            repeated=step.context.repeated,
        )
        return run if outcome is None else self._with_outcome(job, run, result, context)

    def _job(self, project: Project, step: TaskStep, request: RunRequest, notes: list[str]) -> DebugJob:
        name = project.name
        starts_over = not step.url and step.callback == ON_START
        if starts_over:
            step = TaskStep("", ON_START)
        previous = step.context.previous if step.context else None
        past = self._past_runs.get((name, previous or ""))
        state = past.state if past else StepState(uses_stored_sessions=not starts_over)
        if step.context and step.context.stored:
            state = StepState(uses_stored_sessions=True)  # whatever the step that found it has done
        origins = {*self._control.tasks.start_origins(name), *state.start_origins}
        if (earlier := self._earlier(name, previous)) is None:
            notes.append(
                "The debugger no longer holds the earlier steps, nor what they left. Take them again."
            )
        if all(each.callback != step.callback for each, _ in earlier or ()):
            step = self._after_own_edit(step, project)
        progress = self._control.tasks.overview().progress.get(name)
        latest = self._control.runs.store.numbered(name, None) if step.callback == ON_FINISHED else None
        return DebugJob(
            self._settings,
            project,
            step,
            self._held(request.page) if request.page else None,
            earlier or [],
            structs.replace(state, start_origins=tuple(origins)),
            request.on_result,
            msgpack.encode(latest) if latest else None,
            progress.tally.logins if progress else {},
        )

    def _after_own_edit(self, step: TaskStep, project: Project) -> TaskStep:
        """An edit within its own callback changes nothing about the steps before it, so they need not run again."""
        if (context := step.context) is None:
            return step
        if (past := self._past_runs.get((project.name, context.latest or context.previous or ""))) is None:
            return step
        is_known = context.digest == digest_of(_with_source(project, past.source))
        if is_known and differ_only_in(step.callback, past.source, project.script.source):
            return structs.replace(step, context=structs.replace(context, digest=digest_of(project)))
        return step

    def _earlier(self, name: str, run_id: str | None) -> list[tuple[TaskStep, HeldPage | None]] | None:
        """The steps up to that run. None if any has been forgotten."""
        found = []
        with self._lock:
            while run_id is not None:
                past = self._past_runs.get((name, run_id))
                if past is None or (past.page_id and past.page_id not in self._pages):
                    return None
                assert past.step.context is not None
                self._past_runs.move_to_end((name, run_id))
                if past.page_id or past.step.context.options.kind is not Kind.PAGE:  # or else it never ran
                    found.append((past.step, self._held(past.page_id) if past.page_id else None))
                run_id = past.step.context.previous
        return found[::-1]

    def _with_outcome(
        self, job: DebugJob, run: DebugRun, result: DebugJobResult, context: LinkContext
    ) -> DebugRun:
        outcome = result.outcome
        assert outcome is not None
        links = links_of(self._control, job, result, context, _MOST_LISTED)
        sent: list[tuple[str, Any]] = [
            (g.project, unpack(g.options.save)) for g in outcome.links if g.project
        ]
        rejected = f"A crawl would set aside {counted(len(outcome.rejected), 'record')}. The log says why."
        return structs.replace(
            run,
            reason=outcome.reason,
            warnings=[*run.warnings, rejected] if outcome.rejected else run.warnings,
            results=[Raw(each) for each in outcome.results[:_MOST_LISTED]],
            links=links,
            messages=[Message(receiver, _showable(content[1])) for receiver, content in sent[:_MOST_LISTED]],
            more={
                "results": max(len(outcome.results) - _MOST_LISTED, 0),
                "links": outcome.track.links - len(sent) + len(set(result.dropped)) - len(links),
            },
            seconds=outcome.track.process_time,
        )

    def _remember(self, name: str, run: _PastRun) -> str:
        run_id = secrets.token_urlsafe(9)
        with self._lock:
            if len(self._past_runs) >= _RUNS_KEPT:
                self._past_runs.popitem(last=False)
            self._past_runs[name, run_id] = run
        return run_id

    def _keep(self, held: HeldPage) -> str:
        """The id cannot be guessed: the preview's frame has no login, and holds nothing else."""
        page_id = secrets.token_urlsafe(18)
        with self._lock:
            while (
                len(self._pages) >= _PAGES_KEPT
                or sum(each.page.size for each in self._pages.values()) > _BYTES_KEPT
            ):
                self._pages.popitem(last=False)
            self._pages[page_id] = held
        return page_id


def _with_source(project: Project, source: str) -> Project:
    return structs.replace(project, script=structs.replace(project.script, source=source))


def _unpacked(step: Step) -> TaskStep:
    try:
        context = msgpack.decode(step.context, type=LinkContext) if step.context else None
    except DecodeError:
        raise RequestError("step.making is not as a run gave it. Leave it out.") from None
    return TaskStep(step.url.strip(), step.callback, context)


def _may_have_new_options(context: LinkContext, project: Project) -> bool:
    """Whether the step is a stored task that the edited script may ask for in another way."""
    if context.stored is None or context.previous or context.options.kind is not Kind.PAGE:
        return False
    digest = link_code_digest(project.script.source, context.options.callback)
    return digest is not None and digest != context.stored.link_code


def _state_after(state: StepState, result: DebugJobResult, asks_for_start_urls: bool) -> StepState:
    if (outcome := result.outcome) is None:
        return state
    if result.held and (session := result.held.request.fetch.session):
        state = after_outcome(state, session, outcome)
    urls = [url for url, _, _ in steps.each_link(outcome.links)] if asks_for_start_urls else []
    if not state.start_origins:  # so a URL that was typed counts as one
        urls.append(outcome.url)
    origins = {origin_of(url) for url in urls if url.startswith(WEB_SCHEMES)}
    return structs.replace(state, start_origins=tuple(origins.union(state.start_origins)))


def _request_info(options: Options) -> RequestInfo:
    readable = readable_options(options)
    readable.pop("method", None)
    return RequestInfo(method_of(options.fetch), readable)


def _page_info(page_id: str, page: Page, result: DebugJobResult) -> PageInfo:
    page = shown_page(page)
    head = page.head.decode(errors="replace").strip()
    info = PageInfo(
        page_id, page.url, page.status_code, head, len(page.body), page.elapsed, result.is_replayed
    )
    return structs.replace(info, encoding=result.encoding)


def _showable(message: object) -> object:
    """A message may hold what JSON cannot."""
    try:
        json.encode(message)
    except (TypeError, ValueError, RecursionError):
        return repr(message)
    return message
