"""Passing results through the class that `--result-cls` names."""

from typing import Any

import msgspec

from pyspider_like.model.errors import ConfigError, CrawlError
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.task import Options, Task
from pyspider_like.model.urls import mask_password
from pyspider_like.model.values import encode_result
from pyspider_like.script.result_hook import ResultWorker
from pyspider_like.script.running.tracebacks import script_traceback
from pyspider_like.script.task_view import task_view

_Row = tuple[str, str, str, str]  # project, task id, URL and result


class SinkError(CrawlError):
    """The user's class has raised."""

    def __init__(self, message: str, traceback: str, is_repeat: bool) -> None:
        super().__init__(message)
        self.traceback = traceback
        self.is_repeat = is_repeat  # it raised for the same result the last time


class _ResultBuffer:
    """The `self.resultdb` of the user's class. What it saves is kept for the worker's next commit."""

    def __init__(self) -> None:
        self.rows: list[_Row] = []

    def save(self, project: str, taskid: str, url: str, result: Any) -> None:
        self.rows.append((project, str(taskid), url, encode_result(result)))


class Sink:
    def __init__(self, worker_class: type[ResultWorker]) -> None:
        self._buffer = _ResultBuffer()
        # By project: the lease of the outcome that failed, how many of its results were taken, and their rows.
        self._unfinished: dict[str, tuple[int, int, list[_Row]]] = {}
        try:
            self._worker = worker_class(resultdb=self._buffer, inqueue=None)
        except Exception as error:
            raise ConfigError(f"--result-cls {worker_class.__name__} failed to start: {error!r}") from None

    def offer(self, outcome: Outcome) -> list[Outcome]:
        """Returns what is left for resultdb. After a SinkError, offering it again goes on from the same result."""
        task = task_view(Task(outcome.project, outcome.result_id, outcome.url, outcome.options or Options()))
        lease, start, rows = self._unfinished.pop(outcome.project, (None, 0, []))
        if lease != outcome.lease:
            start, rows = 0, []
        for position in range(start, len(outcome.results)):
            self._buffer.rows = []
            try:
                self._worker.on_result(task, msgspec.json.decode(outcome.results[position]))
            except Exception as error:
                self._unfinished[outcome.project] = outcome.lease, position, rows
                cause = mask_password(f"{type(error).__name__}: {error}")[:300].rstrip(".")
                raise SinkError(
                    f"{type(self._worker).__name__}.on_result fails with {cause}.",
                    script_traceback(error).rstrip() or repr(error),
                    is_repeat=(lease, start) == (outcome.lease, position),
                ) from None
            rows += self._buffer.rows
        saved: dict[tuple[str, str], Outcome] = {}
        for project, taskid, url, text in rows:
            blank = msgspec.structs.replace(outcome, project=project, result_id=taskid, url=url, results=[])
            saved.setdefault((project, taskid), blank).results.append(text)
        return list(saved.values())
