"""Passing results through the class that `--result-cls` names."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from pyspider_like.model.errors import ConfigError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, Task
from pyspider_like.model.urls import mask_password, without_passwords
from pyspider_like.script.result_hook import ResultWorker
from pyspider_like.script.task_view import task_view
from pyspider_like.script.tracebacks import script_traceback
from pyspider_like.script.values import encode_result

log = logging.getLogger(__name__)

_Row = tuple[str, str, str, str]  # project, task id, URL and result
Complain = Callable[[str | None], Awaitable[None]]

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0


class _Saves:
    """The `self.resultdb` of the user's class. What it is asked to save goes into the worker's one commit."""

    def __init__(self) -> None:
        self.rows: list[_Row] = []

    def save(self, project: str, taskid: str, url: str, result: Any) -> None:
        self.rows.append((project, str(taskid), url, encode_result(result)))


class Sink:
    def __init__(self, worker_class: type[ResultWorker]) -> None:
        self._saves = _Saves()
        try:
            self._worker = worker_class(resultdb=self._saves, inqueue=None)
        except Exception as error:
            raise ConfigError(f"--result-cls {worker_class.__name__} failed to start: {error!r}") from None

    async def offer(self, outcomes: Sequence[Outcome], complain: Complain) -> list[Outcome]:
        """Returns what is left for resultdb."""
        kept = []
        for outcome in outcomes:
            if not outcome.results:
                kept.append(outcome)
                continue
            task = task_view(
                Task(outcome.project, outcome.result_id, outcome.url, outcome.options or Options())
            )
            saved: dict[tuple[str, str], Outcome] = {}
            for result in outcome.results:
                for project, taskid, url, text in await self._until_taken(task, result, complain):
                    blank = msgspec.structs.replace(
                        outcome, project=project, result_id=taskid, url=url, results=[]
                    )
                    saved.setdefault((project, taskid), blank).results.append(text)
            kept.extend(saved.values())
        return kept

    async def _until_taken(self, task: dict[str, Any], result: str, complain: Complain) -> list[_Row]:
        """A sink that fails holds the crawl back. Going on without it would lose the result."""
        pause = _FIRST_PAUSE
        while True:
            self._saves.rows = []
            try:
                self._worker.on_result(task, msgspec.json.decode(result))
            except Exception as error:
                log.error(
                    "%s.on_result failed for %s (%s). The crawl waits, and tries again in %g s.\n%s",
                    *(type(self._worker).__name__, without_passwords(task["url"]), Reason.RESULT_SINK, pause),
                    script_traceback(error).rstrip() or repr(error),
                )
                cause = mask_password(f"{type(error).__name__}: {error}")[:300].rstrip(".")
                await complain(f"{type(self._worker).__name__}.on_result fails with {cause}.")
            else:
                if pause > _FIRST_PAUSE:
                    await complain(None)
                return self._saves.rows
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
