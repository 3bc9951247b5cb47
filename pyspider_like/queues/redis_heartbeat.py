"""A worker's membership of the queues in Redis, and its watch for a restart or a failover."""

import asyncio
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from pyspider_like.queues import redis_scripts
from pyspider_like.queues.protocol import Queue, WorkerInfo
from pyspider_like.queues.redis_client import REDIS_ERRORS, find_server, has_failed_over, sync_client

HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 8.0


class Heartbeat:
    """Beats in a thread, because a callback may hold the event loop for longer than SILENCE_SECONDS.

    A pool reconnects silently, so this keeps one connection from the moment of joining. While that lasts,
    Redis has not restarted. INFO could tell too, but ACLs often refuse it.
    """

    def __init__(self, url: str, prefix: str, worker_info: WorkerInfo) -> None:
        self._url, self._prefix = url, prefix
        self.worker_info = worker_info
        self.interruption: str | None = None  # why Redis may have lost writes since we joined
        self._leaving = threading.Event()

    async def join(self) -> str:
        """Returns the URL of the server that was joined."""
        joined: Future[str] = Future()
        joined.set_running_or_notify_cancel()
        threading.Thread(target=self._run, args=[joined], name="heartbeat", daemon=True).start()
        try:
            return await asyncio.wrap_future(joined)
        except asyncio.CancelledError:
            self.stop()
            raise

    def stop(self) -> None:
        self._leaving.set()

    def arguments(self) -> tuple[str, str, bytes, int]:
        """For the HEARTBEAT script."""
        info = self.worker_info
        return self._prefix, info.name, msgspec.msgpack.encode(info), int(SILENCE_SECONDS * 1000)

    def _run(self, joined: Future[str]) -> None:
        try:
            server_url = find_server(self._url)
            with sync_client(server_url, single_connection_client=True) as client:
                client.eval(redis_scripts.JOIN, 0, *self.arguments(), os.urandom(8).hex(), *Queue)
                joined.set_result(server_url)
                self._beat(client, server_url)
        except Exception as error:
            if joined.done():
                raise
            joined.set_exception(error)

    def _beat(self, client: Any, server_url: str) -> None:
        while not self._leaving.wait(HEARTBEAT_SECONDS):
            try:
                client.eval(redis_scripts.HEARTBEAT, 0, *self.arguments())
            except REDIS_ERRORS:
                self.interruption = "has restarted, or the connection to it broke"
            if self._leaving.is_set():  # this heartbeat may have arrived after LEAVE
                with suppress(*REDIS_ERRORS):
                    client.delete(f"{self._prefix}member:{self.worker_info.name}")
            elif has_failed_over(self._url, server_url):
                self.interruption = "has a new master"
