"""Running each page's callback, and finding the page to blame when a processor dies."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from pyspider_like.model.archive import ArchiveRequest
from pyspider_like.model.errors import ScriptError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import Page, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import without_passwords
from pyspider_like.processor import archiving
from pyspider_like.processor.sampling import Sampler
from pyspider_like.processor.scripts import Scripts
from pyspider_like.queues import codec
from pyspider_like.queues.protocol import Queue, Role
from pyspider_like.runtime.loop import call_paused
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.runtime.worker import Batch, Worker
from pyspider_like.script.loading.importer import FindProject
from pyspider_like.script.loading.loader import LoadedScript
from pyspider_like.script.running.outcomes import outcome_without_script
from pyspider_like.script.running.runner import run_page

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.25
# Spare processors are worth starting after this many pages have waited for each other, or this many seconds.
_BUSY_PAGES, _BUSY_SECONDS = 50, 0.5
_SLOW_BATCH_SECONDS = 0.02
_SPARE_REST_SECONDS = 2.0
_HANDOVER_SECONDS = 0.01
_DIED = "its processor died twice while holding it: the callback may crash, or hang where it cannot be interrupted"
_DIED_AGAIN = (
    "its processor died three times while holding it: the script's top level, __init__ or errback may crash"
)


def _free_plan(outcome: Outcome) -> str:
    if outcome.reason is Reason.LOGGED_OUT:
        return "waiting for a new login"
    changes_proxy = outcome.reason is Reason.BLOCKED and outcome.proxy and outcome.proxy.has_other
    return "trying another proxy" if changes_proxy else "waiting for the host"


class Processor(Worker[Page]):
    role = Role.PROCESSOR
    queue = Queue.PROCESS
    decoder = codec.PAGES

    def __init__(
        self, find_project: FindProject, time_limit: float, loaded: Mapping[str, LoadedScript]
    ) -> None:
        self._scripts = Scripts(find_project, loaded)
        self._time_limit = time_limit
        self._sampler = Sampler()
        self.inspect: Callable[[LoadedScript, Page, Outcome], None] | None = None
        self.is_spare = False  # it leaves the scripts that keep values to the first processor
        self.on_busy: Callable[[], None] | None = None  # called once, when spare ones would help
        self._busy_pages, self._busy_seconds = 0, 0.0

    def set_secrets(self, secrets: Mapping[str, str]) -> None:
        self._scripts.secrets = secrets

    async def handle(self, batches: list[Batch[Page]], outbox: Outbox) -> None:
        has_declined, was_alone = False, self.on_busy is not None
        for batch in batches:
            has_declined |= self.is_spare and self._decline_stateful(batch, outbox)
            if self.on_busy is not None and batch.items[1:]:  # first, so that the spare ones start meanwhile
                self._note_load(batch.items, len(batch.items), 0)
            started = time.monotonic()
            await call_paused(partial(self._process_batch, batch, outbox))
            if self.on_busy is not None and (seconds := time.monotonic() - started) > _SLOW_BATCH_SECONDS:
                self._note_load(batch.items, 0, seconds)
        # Hold one message at a time, or a death would be blamed on pages that were only waiting.
        await outbox.sent()
        if has_declined:  # or it would be given the same pages again
            await asyncio.sleep(_SPARE_REST_SECONDS)
        elif was_alone and self.on_busy is None:  # if it is being relieved, it must take no further batch
            await asyncio.sleep(_HANDOVER_SECONDS)

    async def _keep_waiting(self, batches: list[Batch[Page]], outbox: Outbox) -> list[Batch[Page]]:
        """Not one that has seen a death, since it would be blamed for a second."""
        for batch in batches:
            if batch.deaths:
                for page in batch.items:
                    outbox.put_back(Queue.PROCESS, page, deaths=1 if batch.items[1:] else batch.deaths)
                outbox.ack(batch.receipt)
        await outbox.sent()
        return [batch for batch in batches if not batch.deaths]

    def _is_stateless(self, page: Page) -> bool:
        return self._scripts.is_stateless(page.task.project, page.task.revision)

    def _decline_stateful(self, batch: Batch[Page], outbox: Outbox) -> bool:
        if not (declined := [page for page in batch.items if not self._is_stateless(page)]):
            return False
        for page in declined:
            outbox.put_back(
                Queue.PROCESS, page, deaths=min(batch.deaths, 1) if batch.items[1:] else batch.deaths
            )
        batch.items = list(filter(self._is_stateless, batch.items))
        return True

    def _note_load(self, pages: list[Page], waiting: int, seconds: float) -> None:
        """Quick pages that come one by one, as in a chain, would only be slower in another process."""
        if self.on_busy and all(map(self._is_stateless, pages)):
            self._busy_pages, self._busy_seconds = self._busy_pages + waiting, self._busy_seconds + seconds
            if self._busy_pages >= _BUSY_PAGES or self._busy_seconds >= _BUSY_SECONDS:
                self.on_busy()
                self.on_busy = None

    def _process_batch(self, batch: Batch[Page], outbox: Outbox) -> None:
        # After a death each page is queued again alone, so that a second death shows which is to blame.
        suspect = batch.deaths > 0 and len(batch.items) > 1
        deadline = time.monotonic() + _BATCH_SECONDS
        for page in batch.items:
            # When callbacks are slow, the rest are shared with other processors.
            if suspect or time.monotonic() > deadline:
                outbox.put_back(Queue.PROCESS, page, deaths=int(suspect))
                continue
            if page.needs_archived:
                outbox.put(Queue.RESULT, ArchiveRequest(page))
                continue
            outcome = self.process(page, batch.deaths)
            is_for_resultdb = (
                outcome.results or outcome.rejected or outcome.supersedes or outcome.is_final_failure
            )
            if is_for_resultdb or outcome.archived or not page.task.is_first_attempt:
                size = sum(map(len, outcome.results), outcome.archived.size if outcome.archived else 0)
                outbox.put(Queue.RESULT, outcome, size)
            else:
                outbox.put(Queue.STATUS, outcome)
        outbox.ack(batch.receipt)

    def _attempt(self, page: Page, deaths: int) -> Outcome:
        task = page.task
        if deaths > 2:  # the last attempt left the callback out, so now none of the script may run
            return outcome_without_script(page, _DIED_AGAIN, Reason.PROCESSOR_DIED)
        try:
            script = self._scripts.get(task.project, task.revision)
        except ScriptError as error:
            return outcome_without_script(page, str(error))
        read = page
        if deaths > 1:
            read = replace(failed_page(task, Reason.PROCESSOR_DIED, _DIED), has_posted=page.has_posted)
        elif page.archived is not None:
            read = archiving.restored(page, page.archived, script)
        outcome = run_page(script, read, self._time_limit)
        if self.inspect is not None:
            self.inspect(script, read, outcome)
        if page.archived is not None:
            return archiving.from_archive(outcome, page)
        return archiving.with_page(outcome, page, script) if script.info.runs.archive else outcome

    def process(self, page: Page, deaths: int = 0) -> Outcome:
        task, outcome = page.task, self._attempt(page, deaths)
        if outcome.reason is not None and not task.checks_block:
            plan = "giving up" if outcome.retry_in is None else f"trying again in {outcome.retry_in:g} s"
            plan = plan if outcome.charged else _free_plan(outcome)
            url = without_passwords(outcome.url)[:300]
            log.warning(
                "%s: %s failed (%s), %s: %s",
                *(task.project, url, outcome.reason, plan, outcome.track.error),
                extra={"project": task.project, "reason": outcome.reason},
            )
            if page.archived is None:
                return self._sampler.attach(outcome, page, partial(self._scripts.concealed, page))
        return outcome
