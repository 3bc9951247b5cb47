"""Serving the Flask application from Tornado."""

import asyncio
import logging
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from flask import Flask
from tornado import web
from tornado.httputil import HTTPServerRequest
from tornado.iostream import StreamClosedError
from tornado.wsgi import WSGIContainer

from pyspider_like.control.pipeline import PipelineStatus, pipeline_status
from pyspider_like.control.projects import Control
from pyspider_like.debugger.debugger import Debugger
from pyspider_like.launch.fetching import open_debugging_fetcher
from pyspider_like.launch.folder import queue_url
from pyspider_like.launch.logs import logs_json
from pyspider_like.launch.operating import open_control
from pyspider_like.launch.settings import Settings
from pyspider_like.runtime.listener import listening
from pyspider_like.runtime.stop import Stop
from pyspider_like.search.index import open_index
from pyspider_like.search.indexer import BackgroundIndexer
from pyspider_like.search.searcher import Searcher

from .app import LARGEST_REQUEST, create_app, create_public_app
from .login import TOKEN_FILE, read_token
from .services import Services

log = logging.getLogger(__name__)

Value = TypeVar("Value")

_THREADS = 32
_SLOWEST_CLIENT_SECONDS = 300


class _WsgiHandler(web.RequestHandler):
    """Unlike WSGIContainer, it streams a response, at the pace of the client."""

    def initialize(self, flask: Flask, threads: ThreadPoolExecutor) -> None:
        self._flask = flask
        self._threads = threads

    async def prepare(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            await self._loop.run_in_executor(self._threads, self._respond, self.request)
        except Exception as error:
            if not isinstance(error, StreamClosedError | TimeoutError):
                log.error("The answer to %s broke off: %s", self.request.path, error)
            self.detach().close()  # with no last chunk, so that the client sees that it is incomplete
        else:
            with suppress(StreamClosedError):
                await self.finish()

    def compute_etag(self) -> None:
        return None

    def _respond(self, request: HTTPServerRequest) -> None:
        environ = WSGIContainer(self._flask, self._threads).environ(request)
        body = self._flask(environ, self._start)
        try:
            for chunk in body:
                self._write(chunk)
        finally:
            getattr(body, "close", lambda: None)()

    def _start(self, status: str, headers: list[tuple[str, str]], *_: Any) -> Callable[[bytes], None]:
        self.set_status(int(status[:3]))
        for name in ("Server", "Content-Type", "Date"):
            self.clear_header(name)
        for name, value in headers:
            self.add_header(name, value)
        return self._write

    def _write(self, chunk: bytes) -> None:
        async def send() -> None:
            self.write(chunk)
            await self.flush()

        if chunk:
            asyncio.run_coroutine_threadsafe(send(), self._loop).result(_SLOWEST_CLIENT_SECONDS)


async def serve(settings: Settings, stop: Stop) -> None:
    options, threads = settings.webui, ThreadPoolExecutor(_THREADS, "web")
    async with AsyncExitStack() as stack:
        control = stack.enter_context(open_control(settings))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        index = open_index(settings.search_url, settings.folder)
        # Outside `all`, there may be no result worker on this data folder to keep its index up to date.
        if settings.search_url is None and not settings.patient:
            stack.enter_context(BackgroundIndexer(control.search, index).running(last_seconds=0))
        searcher, token = Searcher(control.search, index, options.public_search or None), None
        if options.public_search:
            flask = create_public_app(options, searcher)
        else:
            token = read_token(settings.folder)
            flask = create_app(await _services(settings, control, stack), searcher, token)
        routes = web.Application(
            [(".*", _WsgiHandler, {"flask": flask, "threads": threads})], log_function=lambda _: None
        )
        url = await stack.enter_async_context(
            listening(routes, options.host, options.port, "webui's --port or --host", LARGEST_REQUEST * 2)
        )
        url = url.replace("//0.0.0.0", "//127.0.0.1").replace("//[::]", "//[::1]")
        if token is None:
            _announce_search(url, searcher, options.public_search)
        else:
            _announce(url, token, settings)
        await stop.wait()


async def _services(settings: Settings, control: Control, stack: AsyncExitStack) -> Services:
    loop = asyncio.get_running_loop()

    def on_loop(coroutine: Coroutine[Any, Any, Value]) -> Value:
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    def pipeline() -> PipelineStatus:
        return on_loop(pipeline_status(queue_url(settings)))

    debugger = Debugger(settings, control)
    control.check = debugger.check  # no script runs in this process
    stack.callback(debugger.sandbox.close)
    fetcher = await stack.enter_async_context(open_debugging_fetcher(settings))
    return Services(settings, control, debugger, pipeline, lambda task: on_loop(fetcher.fetch(task)))


def _announce_search(url: str, searcher: Searcher, projects: tuple[str, ...]) -> None:
    for name in set(projects) - {edition.project for edition in searcher.editions()}:
        log.warning("There is no project %s with search_fields yet.", name)
    log.info("The search page is at %s and needs no login.", url)


def _announce(url: str, token: str, settings: Settings) -> None:
    if settings.webui.password is not None:
        log.info("The web UI is at %s", url)
    elif logs_json():  # such logs are collected, and read by more people than may log in
        log.info("The web UI is at %s and its token in %s", url, settings.folder / TOKEN_FILE)
    else:
        print(f"The web UI is at {url}?token={token}", file=sys.stderr, flush=True)
