"""From a page to its outcome. Everything that runs a callback comes through here."""

import time

from msgspec.structs import replace

from pyspider_like.http.blocks import is_bare_refusal
from pyspider_like.http.health import health_of
from pyspider_like.http.no_file import missing_file
from pyspider_like.http.retry import must_not_repeat, next_attempt_in, retry_delay
from pyspider_like.model.outcome import Health, Outcome
from pyspider_like.model.page import NOT_MODIFIED, Page
from pyspider_like.model.reasons import Reason, status_reason
from pyspider_like.model.task import Kind
from pyspider_like.script.loading.loader import LoadedScript
from pyspider_like.script.running.callbacks import CallbackRunner
from pyspider_like.script.running.effects import DebugMode
from pyspider_like.script.running.outcomes import block_check_outcome, outcome_of, outcome_without_callback
from pyspider_like.script.running.refusals import Failure, costs_no_retry, lost_login, unnoticed_logout
from pyspider_like.script.running.secret_outcomes import concealing
from pyspider_like.script.running.tracebacks import definition_place

DEFAULT_TIME_LIMIT = 30.0
_NEVER_CAUGHT = (Reason.PROCESSOR_DIED, Reason.LOGGED_OUT)
_NOT_REPEATED = (
    "not tried again, since the site may have acted on it; if it is safe to repeat, give its call retries=3"
)


@concealing
def run_page(
    script: LoadedScript,
    page: Page,
    time_limit: float = DEFAULT_TIME_LIMIT,
    debug_mode: DebugMode | None = None,
) -> Outcome:
    """Never raises for anything that the script does. No event loop may be running: a script can start its own."""
    task = page.task
    if page.status_code == NOT_MODIFIED:
        return outcome_without_callback(page)
    started = time.perf_counter()
    refusal = None
    if page.last_shown is not None:
        shown = replace(page.last_shown, task=task, proxy=page.proxy, cookie_changes=page.cookie_changes)
        shown = replace(shown, has_posted=page.has_posted)
        found = CallbackRunner(script, shown, time_limit, debug_mode).refusal(shown)
        if found and found[0] in (Reason.BLOCKED, Reason.LOGGED_OUT):  # which is why it could not be rendered
            page, refusal = shown, found
    runner = CallbackRunner(script, page, time_limit, debug_mode)
    name = task.options.callback
    if refusal is None and page.reason is None and task.options.kind is Kind.PAGE:
        refusal = runner.refusal(page)
    failure = refusal or _fetch_failure(page)
    if task.checks_block:
        return block_check_outcome(page, failure)
    keeps_retries = False
    if failure is None:
        if task.is_duplicate or (task.login is not None and task.login.skips_callback):
            return outcome_without_callback(page)
        failure = runner.call(name)
        ended = unnoticed_logout(page, runner.response, runner.effects.links) if task.login else None
        if task.options.is_login_form and not (ended or script.info.fetch.session):
            ended = lost_login(page, runner.effects.links())
        if ended:
            failure = ended
            runner = CallbackRunner(script, page, time_limit, debug_mode)  # without the callback's effects
    else:
        is_outage = task.keeps_retries and health_of(page) is not Health.FINE
        keeps_retries = is_outage or costs_no_retry(page, failure[0])
        keeps_retries = keeps_retries and not must_not_repeat(page, failure[0])
        if not keeps_retries and name in script.info.catching and _is_for_callback(script, page, failure[0]):
            failure = runner.call(name)
    reason, error = failure or (None, None)
    if reason is Reason.PROCESSOR_DIED:  # a dead process leaves no traceback
        error = f"{error}{definition_place(getattr(script.handler, name, None))}"
    retry_in = None
    if reason is not None:
        retry_in = 0 if keeps_retries else retry_delay(task, reason, page.status_code, script.retry_delays)
        if retry_in is not None and must_not_repeat(page, reason):
            retry_in, error = None, f"{error}; {_NOT_REPEATED}"
        if retry_in is None and task.options.errback:
            runner.response.error = error
            if also := runner.call(task.options.errback):
                error = f"{error}; then its errback failed: {also[1]}"
    if debug_mode is not None and isinstance(assigned := runner.response._chosen_encoding, str):
        debug_mode.encoding = assigned
    seconds, digest = time.perf_counter() - started, script.info.digest
    return outcome_of(page, runner, reason, error, retry_in, not keeps_retries, seconds, digest)


def _is_for_callback(script: LoadedScript, page: Page, reason: Reason) -> bool:
    """Whether a callback with `@catch_status_code_error` gets this failure."""
    if reason is Reason.BLOCKED:
        return script.checks.is_blocked is None and is_bare_refusal(page)
    is_chosen = page.status_code in (page.task.options.fetch.retry_statuses or ())
    if is_chosen and next_attempt_in(page, reason, script.retry_delays) is not None:
        return False
    return reason is (page.reason or status_reason(page.status_code)) and reason not in _NEVER_CAUGHT


def _fetch_failure(page: Page) -> Failure | None:
    if page.reason is not None:
        return page.reason, page.error or page.reason.value
    options = page.task.options
    is_retried = page.status_code in (options.fetch.retry_statuses or ())
    if options.file and not is_retried and (why := missing_file(page)):
        return Reason.NO_FILE, why
    if 200 <= page.status_code < 300 and not is_retried:
        return None
    return status_reason(page.status_code), page.error or f"HTTP {page.status_code}"
