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

from pyspider_like.bridge.attempt import ParserResult, failure, web_url
from pyspider_like.bridge.presets import ParserConfig
from pyspider_like.control.projects import Control
from pyspider_like.model.actions import with_actions
from pyspider_like.model.credentials import private_names
from pyspider_like.model.errors import CrawlError, QueueError, RequestError, StorageError
from pyspider_like.model.identity import request_id
from pyspider_like.model.outcome import Links, TaskReply, TaskRequest, Wakeup
from pyspider_like.model.project import Project
from pyspider_like.model.task import Options, TaskState, Waiter
from pyspider_like.model.urls import md5string
from pyspider_like.queues import codec, connect
from pyspider_like.queues.protocol import Broker, Limits, Put, Queue, Role, WorkerInfo
from pyspider_like.runtime.stop import first_to_end
from pyspider_like.storage.frontier import decode_options

_LOST_CHECK_SECONDS = 3.0
_REJOIN_SECONDS = 1.0
_REPLY_KEYS = frozenset({"query", "info", "success", "error", "ignored"})


class _PendingRequest(NamedTuple):
    config: ParserConfig
    url: str
    waiter: Waiter | None
    committed: asyncio.Future[CrawlError | str]
    by_queue: bool  # quicker than a commit, but it may be lost


class Projects:
    """Submits requests to projects in batches, and waits for the scheduler's replies."""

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

    async def run(self, config: ParserConfig, query: str) -> ParserResult:
        url, ticket = web_url(query), next(self._tickets)
        name = request_id(url, config.fetch.method, config.fetch.data)
        replied = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        try:
            # Requests for one task take turns, since each would start it over.
            async with self._turns.setdefault((config.parser, name), asyncio.Lock()):
                taskid = await self.submit(config, url, Waiter(self._worker_info.name, ticket), by_queue=True)
                while not (await asyncio.wait([replied], timeout=_LOST_CHECK_SECONDS))[0]:
                    if await asyncio.to_thread(self._is_lost, config.parser, taskid) and not replied.done():
                        taskid = await self.submit(config, url, Waiter(self._worker_info.name, ticket))
        finally:
            del self._waiting[ticket]
        reply = replied.result()
        if reply.reason is None:
            return ParserResult(_fields(reply.results))
        return failure(reply.reason, reply.error, reply.status_code)

    async def submit(
        self, config: ParserConfig, url: str, waiter: Waiter | None = None, by_queue: bool = False
    ) -> str:
        """Returns the task's id, when it is committed or about to be sent."""
        committed: asyncio.Future[CrawlError | str] = asyncio.get_running_loop().create_future()
        self._unsent[config.parser].append(
            _PendingRequest(config, url, waiter, committed, by_queue and self._broker is not None)
        )
        self._has_unsent.set()
        if isinstance(answer := await committed, CrawlError):
            raise answer
        return answer

    async def why_late(self, name: str) -> str:
        with suppress(CrawlError, TimeoutError):
            return (await asyncio.wait_for(asyncio.to_thread(self._control.status, name), 1)).why
        return ""

    def _is_lost(self, name: str, taskid: str) -> bool:
        """Whether the task ended without a reply to us: it was lost, or another request replaced the task."""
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
            reply = msgpack.decode(direct_message, type=TaskReply)
            if (replied := self._waiting.get(reply.ticket)) and not replied.done():
                replied.set_result(reply)

    async def _submit_forever(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, defaultdict(list)
            requests: list[TaskRequest] = []
            for name, batch in unsent.items():
                answers = await asyncio.to_thread(self._commit, name, batch, requests)
                for request, answer in zip(batch, answers, strict=True):
                    if not request.committed.done():
                        request.committed.set_result(answer)
            with suppress(QueueError):  # the scheduler finds them within a second anyway
                if self._broker is not None:
                    await self._broker.send([Put(Queue.NEWTASK, codec.encode(requests or [Wakeup()]))])

    def _commit(
        self, name: str, batch: Sequence[_PendingRequest], requests: list[TaskRequest]
    ) -> list[CrawlError | str]:
        """Those that go by queue are added to `requests` instead."""
        groups: list[Links] = []
        answers: list[CrawlError | str] = []
        try:
            project = self._control.project(name)
            for config, url, waiter, _, by_queue in batch:
                try:
                    options = _options(project, config, url, waiter)
                except RequestError as error:
                    answers.append(error)
                else:
                    answers.append(taskid := self._taskid(name, url, options))
                    if by_queue:
                        requests.append(TaskRequest(name, Links(options, [url], [taskid])))
                    else:
                        groups.append(Links(options, [url], [taskid]))
            if groups:
                self._control.tasks.submit(name, *groups)
        except CrawlError as error:
            return [error] * len(batch)
        return answers

    def _taskid(self, name: str, url: str, options: Options) -> str:
        """Where the crawl reads this URL in another way, its task and its results are left alone."""
        session = with_actions(options.fetch.session, options.fetch.actions)
        taskid = request_id(url, options.fetch.method, options.fetch.data, session)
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


def _options(project: Project, config: ParserConfig, url: str, waiter: Waiter | None) -> Options:
    callbacks = project.info.callbacks
    options = callbacks.get(config.options.callback or next(iter(callbacks), ""))
    if options is None:
        raise RequestError(
            f"{project.name} has no preset or public callback {config.options.callback!r:.100}. "
            f"Its callbacks are: {', '.join(callbacks) or 'none'}."
        )
    if config.named:
        own = options.fetch.over(project.info.fetch)
        if private_names(own) or own.data or own.session:
            config.check_reaches_only(url, "project")
    schedule = structs.replace(options.schedule, force_update=True, cancel=False, exetime=0)
    fetch = structs.replace(config.fetch, timeout=config.options.timeout or options.fetch.timeout)
    if waiter is not None:
        longest = config.fetch.timeout or math.inf
        fetch = structs.replace(
            fetch, timeout=min(fetch.timeout or project.info.fetch.timeout or longest, longest)
        )
        _check_running(project)
        schedule = structs.replace(schedule, retries=0)  # the bridge retries, and sooner
    return structs.replace(
        options,
        public_only=not config.fetch.allow_private,
        schedule=schedule,
        fetch=fetch.over(options.fetch),
        waiter=waiter,
        from_bridge=True,
    )


def _fields(results: list[str]) -> dict[str, Any]:
    """One record's fields lie in the reply itself, unless one of them has a name that the reply needs."""
    if len(results) == 1 and results[0].startswith("{"):
        record = json.decode(results[0], type=dict[str, Raw])
        if _REPLY_KEYS.isdisjoint(record):
            return record
    if len(results) == 1 and results[0].startswith("["):
        return {"items": Raw(results[0])}
    return {"items": [Raw(result) for result in results]}
