"""The fetcher's methods."""

import time
from collections import defaultdict
from typing import Any

from msgspec import msgpack

from pyspider_like.compat.xmlrpc.counters import amount, check_counter, counted
from pyspider_like.compat.xmlrpc.server import Methods
from pyspider_like.control.fetching import DirectFetcher
from pyspider_like.control.outside_tasks import outside_fetch
from pyspider_like.document.response import Response
from pyspider_like.fetcher.fetcher import Fetcher
from pyspider_like.model.errors import RequestError
from pyspider_like.model.history import History
from pyspider_like.model.page import Page
from pyspider_like.model.values import unpack
from pyspider_like.queues import codec

_MOST_PROJECTS = 10_000


def fetcher_methods(fetcher: Fetcher, direct: DirectFetcher) -> Methods:
    histories: dict[str, History] = defaultdict(History)

    def count(page: Page) -> None:
        if len(histories) < _MOST_PROJECTS or page.task.project in histories:
            histories[page.task.project].add({str(page.status_code): 1}, time.time())

    fetcher.on_page = count

    async def fetch(task: Any) -> bytes:
        page = await direct.fetch(outside_fetch(task))
        count(page)
        return msgpack.encode(_as_pyspider_result(page))

    async def fetch_page(message: bytes) -> bytes:
        """For the debugger: a task and its page as they travel in the queues, with nothing left out."""
        tasks = codec.decode(codec.TASKS, message) if isinstance(message, bytes) else None
        if not tasks:
            raise RequestError("fetch_page takes a task from the same version of pyspider-like.")
        return codec.encode([await direct.fetch(tasks[0])])

    async def size() -> int | float:
        return amount(fetcher.unfinished + direct.unfinished)

    async def counter(span: str, kind: str) -> dict[str, Any]:
        check_counter(span, kind)
        now = time.time()
        return {
            project: counted((past.totals if span == "all" else past.within(span, now)).items(), span, kind)
            for project, past in histories.items()
        }

    return {"fetch": fetch, "fetch_page": fetch_page, "size": size, "counter": counter}


def _as_pyspider_result(page: Page) -> dict[str, Any]:
    response = Response(page)
    result = {
        "orig_url": page.task.url,
        "url": page.url,
        "status_code": page.status_code,
        "headers": dict(response.headers),
        "cookies": response.cookies,
        "content": page.body,
        "time": page.elapsed,
        "save": unpack(page.task.options.save),
    }
    if page.rendering is not None:
        result["js_script_result"] = response.js_script_result
    if page.error is not None:
        result["error"] = page.error
    elif page.status_code >= 400:
        result["error"] = f"HTTP {page.status_code}"
    return result
