"""Projects as parsers: a request becomes a task of the crawl, and the scheduler says when it is done."""

import asyncio
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from msgspec import DecodeError, Raw, json, msgpack, structs

from pyspider_like.bridge.attempt import Attempt, failure, web_url
from pyspider_like.bridge.presets import Plan
from pyspider_like.control.projects import Control
from pyspider_like.model.errors import CrawlError, QueueError, RequestError, StorageError
from pyspider_like.model.identity import request_id
from pyspider_like.model.outcome import Links, TaskReply, Wakeup
from pyspider_like.model.project import Project
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Options, TaskState, Waiter
from pyspider_like.model.urls import md5string
from pyspider_like.queues import codec, connect
from pyspider_like.queues.protocol import Broker, Limits, Put, Queue, Role, WorkerInfo
from pyspider_like.runtime.stop import first_to_end
from pyspider_like.storage.frontier import decode_options

_DOUBT_SECONDS = 3.0
_REJOIN_SECONDS = 1.0
_OURS = frozenset({"query", "info", "success", "error", "ignored"})  # the keys of a reply


class _PendingRequest(NamedTuple):
    plan: Plan
    url: str
    waiter: Waiter | None
    committed: asyncio.Future[CrawlError | str]


class Projects:
    def __init__(self, control: Control, queue_url: Callable[[], str]) -> None:
        self._control = control
        self._queue_url = queue_url
        self._worker_info = WorkerInfo.new(Role.BRIDGE)
        self._broker: Broker | None = None
        self._tickets = itertools.count()
        self._waiting: dict[int, asyncio.Future[TaskReply]] = {}
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._unsent: dict[str, list[_PendingRequest]] = defaultdict(list)
        self._has_unsent = asyncio.Event()

    async def serve(self) -> None:
        await first_to_end(self._listen(), self._submit_forever())

    async def run(self, plan: Plan, query: str) -> Attempt:
        url, ticket = web_url(query), next(self._tickets)
        name = request_id(url, plan.fetch.method, plan.fetch.data)
        told = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        try:
            # Requests for one task take turns, since each would start it over.
            async with self._turns.setdefault((plan.parser, name), asyncio.Lock()):
                taskid = await self.submit(plan, url, Waiter(self._worker_info.name, ticket))
                while not (await asyncio.wait([told], timeout=_DOUBT_SECONDS))[0]:
                    if await asyncio.to_thread(self._is_lost, plan.parser, taskid) and not told.done():
                        taskid = await self.submit(plan, url, Waiter(self._worker_info.name, ticket))
        finally:
            del self._waiting[ticket]
        notice = told.result()
        if notice.reason is None:
            return Attempt(_fields(notice.results))
        failed = failure(notice.reason, notice.error, notice.status_code)
        is_the_scripts = notice.reason in (Reason.SCRIPT_ERROR, Reason.SCRIPT_TIMEOUT, Reason.PROCESSOR_DIED)
        return failed._replace(may_retry=False) if is_the_scripts else failed

    async def submit(self, plan: Plan, url: str, waiter: Waiter | None = None) -> str:
        """Returns the task's id, when it is committed."""
        committed: asyncio.Future[CrawlError | str] = asyncio.get_running_loop().create_future()
        self._unsent[plan.parser].append(_PendingRequest(plan, url, waiter, committed))
        self._has_unsent.set()
        if isinstance(answer := await committed, CrawlError):
            raise answer
        return answer

    async def why_late(self, name: str) -> str:
        with suppress(CrawlError, TimeoutError):
            return (await asyncio.wait_for(asyncio.to_thread(self._control.status, name), 1)).why
        return ""

    def _is_lost(self, name: str, taskid: str) -> bool:
        """Its letter has gone astray, or another bridge's request or a command has taken its place."""
        try:
            _check_running(self._control.project(name))
            if name in self._control.tasks.overview().inbox:
                return False
            known = self._control.tasks.known(name, [taskid]).get(taskid)
        except StorageError:
            return False
        return known is None or not TaskState(known.state).is_pending

    async def _listen(self) -> None:
        while True:
            try:
                self._broker = await connect(self._queue_url(), self._worker_info, Limits())
                while True:
                    for direct_message in await self._broker.listen(5):
                        self._read(direct_message)
            except QueueError:  # a request that times out meanwhile says why
                await asyncio.sleep(_REJOIN_SECONDS)
            finally:
                if broker := self._broker:
                    self._broker = None
                    await broker.close()

    def _read(self, direct_message: bytes) -> None:
        with suppress(DecodeError):
            notice = msgpack.decode(direct_message, type=TaskReply)
            if (told := self._waiting.get(notice.ticket)) and not told.done():
                told.set_result(notice)

    async def _submit_forever(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, defaultdict(list)
            for name, batch in unsent.items():
                answers = await asyncio.to_thread(self._commit, name, batch)
                for request, answer in zip(batch, answers, strict=True):
                    if not request.committed.done():
                        request.committed.set_result(answer)
            with suppress(QueueError):  # the scheduler finds them within a second anyway
                if self._broker is not None:
                    await self._broker.send([Put(Queue.NEWTASK, codec.encode([Wakeup()]))])

    def _commit(self, name: str, batch: Sequence[_PendingRequest]) -> list[CrawlError | str]:
        groups: list[Links] = []
        answers: list[CrawlError | str] = []
        try:
            project = self._control.project(name)
            for plan, url, waiter, _ in batch:
                try:
                    options = _options(project, plan, waiter)
                except RequestError as error:
                    answers.append(error)
                else:
                    answers.append(taskid := self._taskid(name, url, options))
                    groups.append(Links(options, [url], [taskid]))
            if groups:
                self._control.tasks.submit(name, *groups)
        except CrawlError as error:
            return [error] * len(batch)
        return answers

    def _taskid(self, name: str, url: str, options: Options) -> str:
        """Where the crawl reads this URL in another way, its task and its results are left alone."""
        taskid = request_id(url, options.fetch.method, options.fetch.data, options.fetch.session)
        if known := self._control.tasks.known(name, [taskid]).get(taskid):
            theirs = decode_options(known.options)
            if (theirs.callback, theirs.save) != (options.callback, options.save):
                return md5string(f"{options.callback} {taskid}")
        return taskid


def _check_running(project: Project) -> None:
    if not project.state.crawls:
        raise RequestError(
            f"The project {project.name} is stopped: `project start {project.name}` starts it."
        )
    if not project.rate:
        raise RequestError(f"The project {project.name} is held by its rate of 0.")


def _options(project: Project, plan: Plan, waiter: Waiter | None) -> Options:
    callbacks = project.info.callbacks
    options = callbacks.get(plan.options.callback or next(iter(callbacks), ""))
    if options is None:
        raise RequestError(
            f"{project.name} has no preset or public callback {plan.options.callback!r:.100}. "
            f"Its callbacks are: {', '.join(callbacks) or 'none'}."
        )
    schedule = structs.replace(options.schedule, force_update=True, cancel=False, exetime=0)
    fetch = structs.replace(plan.fetch, timeout=plan.options.timeout or options.fetch.timeout)
    if waiter is not None:
        longest = plan.fetch.timeout or math.inf
        fetch = structs.replace(
            fetch, timeout=min(fetch.timeout or project.info.fetch.timeout or longest, longest)
        )
        _check_running(project)
        schedule = structs.replace(schedule, retries=0)  # the bridge retries, and sooner
    return structs.replace(
        options,
        public_only=not plan.fetch.allow_private,
        schedule=schedule,
        fetch=fetch.over(options.fetch),
        waiter=waiter,
        from_bridge=True,
    )


def _fields(results: list[str]) -> dict[str, Any]:
    """One record's fields lie in the reply itself, unless one of them has a name that the reply needs."""
    if len(results) == 1 and results[0].startswith("{"):
        record = json.decode(results[0], type=dict[str, Raw])
        if _OURS.isdisjoint(record):
            return record
    if len(results) == 1 and results[0].startswith("["):
        return {"items": Raw(results[0])}
    return {"items": [Raw(result) for result in results]}
