"""Fetching through another node's fetcher."""

import base64
from xml.parsers.expat import ExpatError
from xmlrpc import client

from pyspider_like.http.transport import Prepare, Transport, unchanged
from pyspider_like.model.errors import ConfigError
from pyspider_like.model.page import Page
from pyspider_like.model.task import Fetch, Options, Task
from pyspider_like.model.urls import mask_password
from pyspider_like.queues import codec


class RemoteFetcher:
    """Takes the place of `DirectFetcher` under --fetcher-rpc."""

    def __init__(self, transport: Transport, url: str, secret: str | None) -> None:
        self._transport = transport
        self._url = url
        self._headers = [("Content-Type", "text/xml")]
        if secret is not None and "@" not in url:
            self._headers.append(
                ("Authorization", f"Basic {base64.b64encode(f':{secret}'.encode()).decode()}")
            )

    async def fetch(self, task: Task, prepare: Prepare = unchanged) -> Page:
        call = client.dumps((codec.encode([prepare(task)]),), "fetch_page").encode()
        request = Fetch(data=call, headers=tuple(self._headers), max_body_size=0, timeout=600)
        answer = await self._transport.fetch(Task("", "", self._url, Options(fetch=request)))
        problem = answer.error or answer.head.partition(b"\r")[0].decode("latin-1")
        if answer.status_code == 200:
            try:
                (message,), _ = client.loads(answer.body, use_builtin_types=True)
                if isinstance(message, bytes) and (pages := codec.decode(codec.PAGES, message)):
                    return pages[0]
                problem = "it runs another version"
            except (client.Error, ExpatError, ValueError) as error:
                problem = str(error)
        raise ConfigError(f"Cannot fetch through --fetcher-rpc {mask_password(self._url)}: {problem}.")
