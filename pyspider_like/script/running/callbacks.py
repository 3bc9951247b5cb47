"""Calling a script's callbacks and checks, with the time limit and output capture."""

from collections.abc import Callable
from typing import Any

from pyspider_like.document.response import Response
from pyspider_like.model.errors import PageError, ScriptError
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.secrets import MissingSecretError, SecretError
from pyspider_like.model.task import Kind
from pyspider_like.model.values import BadResultError, unpack
from pyspider_like.script.handler import NO_TASK, BaseHandler
from pyspider_like.script.loading.loader import LoadedScript
from pyspider_like.script.running.calling import arity
from pyspider_like.script.running.capture import Capture
from pyspider_like.script.running.effects import DebugMode, Effects
from pyspider_like.script.running.refusals import Failure, PageChecks, refusal_of
from pyspider_like.script.running.time_limit import TimeLimitExceeded, is_request_to_stop, run_limited
from pyspider_like.script.running.tracebacks import script_traceback, summarize

_REASONS = {
    TimeLimitExceeded: Reason.SCRIPT_TIMEOUT,
    BadResultError: Reason.BAD_RESULT,
    PageError: Reason.BAD_PAGE,
    MissingSecretError: Reason.MISSING_SECRET,
    SecretError: Reason.MISSING_SECRET,
}
_NO_CHECKS = PageChecks()


class CallbackRunner:
    """Holds one attempt's response, effects and output."""

    def __init__(
        self, script: LoadedScript, page: Page, time_limit: float, debug_mode: DebugMode | None
    ) -> None:
        self._script = script
        self._options = options = page.task.options
        self._time_limit = time_limit
        self.response = Response(page, unpack(options.save))
        self.effects = Effects(
            page.task,
            page.url if options.kind is Kind.PAGE else None,
            script.compiler,
            debug_mode,
            script.checker,
            self.response if options.kind is Kind.PAGE and page.reason is None else None,
        )
        self.capture = Capture(page.task.project)
        if page.rendering is not None:
            for warning in page.rendering.warnings:
                self.capture.add(f"WARNING: {warning}\n")
            self.effects.drops.update(page.rendering.gaps)

    def refusal(self, page: Page) -> Failure | None:
        """The script's own checks run as its callback would, and one that raises fails the task."""
        script, name = self._script, self._options.callback
        arguments = page, self.response, script.checks, name in script.info.login_callbacks
        login = page.task.login
        if script.checks == _NO_CHECKS and (login is None or (not login.pages and page.url == page.task.url)):
            return refusal_of(*arguments)
        found: list[Failure | None] = []
        return self._run(name, lambda: found.append(refusal_of(*arguments))) or found[0]

    def call(self, name: str) -> Failure | None:
        return self._run(name, lambda: self._invoke(name))

    def _run(self, name: str, work: Callable[[], None]) -> Failure | None:
        handler = self._script.handler
        limit = self._limit_for(name)
        handler._effects_, handler.response = self.effects, self.response
        vars(handler).pop("task", None)  # one that the script assigned would hide this task
        try:
            with self.capture:
                run_limited(work, limit)
        except BaseException as error:
            if is_request_to_stop(error):
                raise
            reason = _REASONS.get(type(error), Reason.SCRIPT_ERROR)
            if isinstance(error, TimeLimitExceeded):
                error.args = (f"{name} ran for more than its process_time_limit of {limit:g} s",)
            self.capture.add(script_traceback(error))
            return reason, summarize(error, self._script.files)
        finally:
            handler._effects_ = NO_TASK
            vars(handler).pop("response", None)
        return None

    def _limit_for(self, name: str) -> float:
        if self._options.process_time_limit is not None:
            return self._options.process_time_limit
        handler = self._script.handler
        if self._options.kind is not Kind.PAGE:  # no `self.crawl` made it, so no defaults have been applied
            for defaults in (getattr(getattr(handler, name, None), "_config", {}), handler.crawl_config):
                if defaults.get("process_time_limit") is not None:
                    return float(defaults["process_time_limit"])
        return self._time_limit

    def _invoke(self, name: str) -> None:
        callback = getattr(self._script.handler, name, None)
        if not callable(callback):
            raise ScriptError(f"The task's callback is {name}, which the script no longer has.")
        if self._options.kind is Kind.MESSAGE:
            returned = callback(*self.response.save)
        else:
            returned = callback(*self._arguments(arity(callback, usual=self._options.kind is Kind.PAGE)))
        self._script.caller.drain(returned, self._on_result)

    def _on_result(self, result: object) -> Any:
        if (debug_mode := self.effects.debug_mode) is not None and not debug_mode.own_on_result:
            return BaseHandler.on_result(self._script.handler, result)
        on_result = self._script.handler.on_result
        return on_result(result, *self._arguments(arity(on_result, usual=1) - 1))

    def _arguments(self, count: int) -> tuple[Any, ...]:
        """The first `count` of the response and the task."""
        return () if count <= 0 else (self.response,) if count == 1 else (self.response, self.effects.view)
