"""Running one step in the debugger's subprocess. It writes to no database."""

from collections.abc import Callable
from contextlib import ExitStack

from msgspec import structs

from pyspider_like.debugger import steps
from pyspider_like.debugger.jobs import DebugJob, DebugJobResult, HeldPage, LinkContext, PageRequest, TaskStep
from pyspider_like.debugger.output import silenced
from pyspider_like.debugger.sessions import begins_login, with_login, with_session
from pyspider_like.debugger.values import copy_values, fingerprint, left_since, restore_values
from pyspider_like.debugger.writes import writing_functions
from pyspider_like.launch.components import project_finder
from pyspider_like.launch.fetching import open_debugging_fetcher
from pyspider_like.model.actions import with_actions
from pyspider_like.model.concealing import Revealer
from pyspider_like.model.credentials import direct_defaults
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.identity import distinct_session, request_id
from pyspider_like.model.masking import MARK_START, masker_of
from pyspider_like.model.outcome import Links, Outcome
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.project import ON_FINISHED
from pyspider_like.model.reasons import Reason
from pyspider_like.model.resolving import resolve
from pyspider_like.model.task import Kind, Options, Task, TaskSecrets
from pyspider_like.model.urls import mask_userinfo
from pyspider_like.model.wording import counted
from pyspider_like.runtime import loop
from pyspider_like.script.loading.inspection import public_methods
from pyspider_like.script.loading.loader import LoadedScript, load
from pyspider_like.script.options import callback_name
from pyspider_like.script.running.effects import DebugMode
from pyspider_like.script.running.runner import run_page

_CALL = LinkContext(Options(kind=Kind.CALL))


def run_job(job: DebugJob, answer: DebugJobResult, send: Callable[[], None]) -> None:
    """`send` passes on the answer as it is so far."""
    with ExitStack() as stack:
        script = load(job.project, project_finder(job.settings, stack), job.settings.secrets)
        answer.info, answer.warnings = script.info, script.warnings
        answer.callbacks = public_methods(script.handler)
        if job.step is not None:
            _StepRunner(job, script, answer, send).run(job.step)


class _StepRunner:
    def __init__(
        self, job: DebugJob, script: LoadedScript, answer: DebugJobResult, send: Callable[[], None]
    ) -> None:
        self._job = job
        self._script = script
        self._answer = answer
        self._send = send
        self._start_urls = list(job.state.start_origins)
        self._repeated: set[str] = set()
        self._writing = writing_functions(job.project.script)

    def run(self, step: TaskStep) -> None:
        answer, script = self._answer, self._script
        answer.step = step = self._after_earlier(step)
        callback_name(script.handler, step.callback, "callback")
        task = self._task(step)
        if task.options.kind is Kind.PAGE:
            assert step.context is not None
            if step.context.is_start or not self._start_urls:
                self._start_urls.append(task.url)
            page = self._page(with_login(self._job, task, script.info))
        else:
            page = self._replayed(task, None)
        self._begin(f"running {step.callback}")
        debug_mode = DebugMode(self._job.own_on_result)
        before = copy_values(script) if step.callback in self._writing else {}
        answer.outcome = self._outcome(page, debug_mode)
        if step.callback in self._repeated and step.callback in self._writing:
            step = structs.replace(step, left=left_since(before, script))
        answer.step = self._with_repeated(step)
        is_renewed = script.info.login_callbacks and not page.task.options.is_login_step
        if answer.outcome.reason is Reason.LOGGED_OUT and is_renewed:
            self._note("A crawl would log in again. To do so here, step from on_start.")
        answer.dropped = [(script.secrets.masker.mask(url), why) for url, why in debug_mode.dropped]
        answer.encoding = debug_mode.encoding
        if answer.held is not None:
            self._hold(answer.held.page, answer.held.request)  # the callback may have read further secrets

    def _begin(self, doing: str) -> None:
        self._answer.doing = doing
        self._send()

    def _after_earlier(self, step: TaskStep) -> TaskStep:
        """Run the steps before it again, on their held pages: all after an edit, and otherwise those that leave
        values for it. Returns the step as they give it now."""
        info, context, earlier = self._script.info, step.context, self._job.earlier
        if context is not None and context.digest == info.digest:
            self._repeated.update(context.repeated)
            names = [each.callback for each, _ in earlier if each.callback in context.repeated]
        else:
            names = [each.callback for each, _ in earlier]
        if harmless := [name for name in dict.fromkeys(names) if name not in self._writing]:
            self._note(f"Earlier steps ran again first: {', '.join(harmless)}.")
        previous: tuple[TaskStep, list[Links]] | None = None
        for place, (old, held) in enumerate(earlier):
            if old.callback not in names:
                previous = None
                continue
            if old.callback in self._writing:
                self._skip_writing_step(old)
                previous = None
                continue
            each, _ = self._current(old, previous)
            previous = each, self._run_again(each, held)
            if each.callback in self._repeated and self._task(each) != self._task(old):
                self._repeated.update(before.callback for before, _ in earlier[:place])  # for its new options
        step, is_asked_for = self._current(step, previous)
        self._explain(step, is_asked_for)
        return self._with_repeated(step)

    def _skip_writing_step(self, step: TaskStep) -> None:
        self._note(
            f"{step.callback} seems to write somewhere, so it did not run again. To run it, go back to it."
        )
        if step.left is not None:
            self._repeated.add(step.callback)
            if lost := restore_values(step.left, self._script):
                self._answer.warnings.append(
                    f"What {step.callback} left in {', '.join(lost)} cannot be carried to this step. Open files "
                    f"and connections in __init__, or have {step.callback} check self.is_debugger() before it writes."
                )

    def _run_again(self, step: TaskStep, held: HeldPage | None) -> list[Links]:
        self._begin(f"running {step.callback} again, for an earlier step")
        task = self._task(step)
        with silenced():
            outcome = self._outcome(self._replayed(task, held), DebugMode())
        if held and (changed := steps.differences(held.request, self._request(task))):
            self._note(
                f"The earlier step to {step.callback} now differs in {', '.join(changed)}, and its old page "
                "was used. Go back to it and run it."
            )
        if outcome.track.error:
            self._note(f"The earlier step to {step.callback} fails: {outcome.track.error}")
        return outcome.links

    def _with_repeated(self, step: TaskStep) -> TaskStep:
        assert step.context is not None
        context = structs.replace(step.context, repeated=frozenset(self._repeated))
        return structs.replace(step, context=context)

    def _current(
        self, step: TaskStep, previous: tuple[TaskStep, list[Links]] | None
    ) -> tuple[TaskStep, bool]:
        """The step with this script's options, and False if they are only left from an older `self.crawl`."""
        info, context = self._script.info, step.context
        if context is None:
            typed = LinkContext(Options(), mask_userinfo(step.url), edited_from="")
            context = typed if step.url else _CALL
            step = structs.replace(step, context=context)
        if (
            context.options.kind is not Kind.PAGE
            or context.edited_from == ""
            or context.digest == info.digest
        ):
            return steps.with_defaults(step, info), True
        if again := previous and steps.asked_again(step, *previous, info):
            return steps.with_defaults(again, info), True
        step = steps.with_defaults(step, info)
        assert step.context is not None
        return structs.replace(step, context=structs.replace(step.context, digest=context.digest)), False

    def _explain(self, step: TaskStep, is_asked_for: bool) -> None:
        assert step.context is not None
        if step.context.stored and step.context.options.kind is Kind.PAGE:
            self._note(
                "In the crawl, Retry keeps the options that this task was stored with. Rerun takes edited ones."
            )
            if self._script.info.shared_state:
                self._note("Values that the crawl's callbacks have left on self are not here.")
        if not is_asked_for and (step.context.previous or not step.context.stored):
            self._note(
                "No earlier step gives this link with the edited script, so it has its old call's options, "
                "with the present @config and crawl_config."
            )

    def _note(self, note: str) -> None:
        self._answer.notes.append(note)

    def _task(self, step: TaskStep) -> Task:
        context, name, info = step.context, self._job.project.name, self._script.info
        assert context is not None
        if not step.url:
            last_run = self._job.last_run if step.callback == ON_FINISHED else None
            options = Options(step.callback, Kind.CALL, last_run=last_run)
            return Task(name, step.callback, f"data:,{step.callback}", options)
        options, revealer = context.options, Revealer(self._job.settings.secrets)
        url = resolve(revealer.url(step.url), None) if options.kind is Kind.PAGE else step.url
        if isinstance(url, Reason):
            raise ScriptError(f"{step.url!r:.200} cannot be crawled ({url}).")
        if MARK_START in step.url and options.kind is Kind.PAGE:  # as it is stored, until it is prepared
            url = masker_of(revealer.used).conceal_url(url)
        fetch = options.fetch.over(info.fetch)
        session = with_actions(distinct_session(fetch, info.fetch.session), options.fetch.actions)
        taskid = request_id(url, fetch.method, fetch.data, session)
        referrer = context.referrer.told_to(url) if context.referrer else ""
        return Task(name, taskid, url, options, depth=context.depth, referrer=referrer)

    def _request(self, task: Task, warn: Callable[[str], None] = lambda _: None) -> PageRequest:
        task = direct_defaults(self._script.info, self._start_urls, warn)(task)
        return PageRequest(task.url, task.options.fetch)

    def _page(self, task: Task) -> Page:
        answer, held = self._answer, self._job.held
        request = self._request(task, answer.warnings.append)
        answer.options = structs.replace(task.options, fetch=request.fetch)
        if held is not None and self._is_kept(held.request, request):
            page, answer.is_replayed = self._replayed(task, held), True
            self._hold(page, held.request)
            return page
        session, marked = request.fetch.session, self._script.info.login_callbacks
        if session and begins_login(self._job, task, session, marked):
            self._note("A login begins without cookies.")
        elif session:
            task = with_session(self._job, task, session)
            source = "from the crawl" if self._job.state.uses_stored_sessions else "from the earlier steps"
            self._note(f"The session {session!r} has {counted(len(task.jar), 'cookie')} {source}.")
        prepare = self._script.preparer(self._start_urls, answer.warnings.append)
        if not steps.only_reads(request.fetch):  # if the run is stopped, the next must not send it again
            self._hold(
                failed_page(prepare(task), Reason.TIMEOUT, "It was stopped before an answer."), request
            )
        self._begin("fetching the page")

        async def fetch() -> Page:
            async with open_debugging_fetcher(self._job.settings) as fetcher:
                return await fetcher.fetch(task, prepare)

        page = structs.replace(loop.run(fetch()), task=prepare(task))
        self._hold(page, request)
        return page

    def _is_kept(self, before: PageRequest, request: PageRequest) -> bool:
        """Whether the page that answered `before` is used for `request`."""
        if not (changed := ", ".join(steps.differences(before, request))):
            return True
        if steps.only_reads(before.fetch) or steps.only_reads(request.fetch):
            self._note(f"The page was fetched again, since the request differs in {changed}.")
            return False
        self._answer.warnings.append(
            f"This is the page of the old request, and the new one differs in {changed}. It may change "
            "something on the site, so only Fetch again sends it."
        )
        return True

    def _hold(self, page: Page, request: PageRequest) -> None:
        secrets = self._script.secrets
        secrets.use(page.task.secrets.values if page.task.secrets else ())
        task = structs.replace(page.task, secrets=TaskSecrets(secrets.tag, secrets.used))
        self._answer.held = HeldPage(structs.replace(page, task=task), request)

    def _replayed(self, task: Task, held: HeldPage | None) -> Page:
        page = Page(task, task.url)
        if held is not None:
            prepare = self._script.preparer(self._start_urls, lambda _: None)
            page = structs.replace(held.page, task=prepare(task))
        return Revealer(self._job.settings.secrets).page(page, self._script.secrets.tag)

    def _outcome(self, page: Page, debug_mode: DebugMode) -> Outcome:
        before = fingerprint(self._script)
        outcome = run_page(self._script, page, self._job.settings.process_time_limit, debug_mode)
        if fingerprint(self._script) != before:
            self._repeated.add(page.task.options.callback)
        return outcome
