"""Waiting for libcurl's sockets, which it asks to have watched and then forgotten for every request."""

import asyncio
import select
import sys
from collections.abc import Callable
from contextlib import suppress

import pycurl

OnReady = Callable[[int, int], object]  # given a descriptor, and libcurl's CSELECT flags


class LoopSockets:
    """Each socket is given to the event loop."""

    def __init__(self, on_ready: OnReady, after_ready: Callable[[], None]) -> None:
        """`after_ready` follows one or more calls of `on_ready`."""
        self._loop = asyncio.get_running_loop()
        self._on_ready = on_ready
        self._after_ready = after_ready
        self._watched: dict[int, int] = {}  # what each socket waits for

    def watch(self, what: int, descriptor: int, _multi: object = None, _data: object = None) -> None:
        """libcurl's socket callback."""
        before = self._watched.pop(descriptor, 0)
        if before & pycurl.POLL_IN:
            self._loop.remove_reader(descriptor)
        if before & pycurl.POLL_OUT:
            self._loop.remove_writer(descriptor)
        if what != pycurl.POLL_REMOVE:
            self._watched[descriptor] = what
        if what & pycurl.POLL_IN:
            self._loop.add_reader(descriptor, self._ready, descriptor, pycurl.CSELECT_IN)
        if what & pycurl.POLL_OUT:
            self._loop.add_writer(descriptor, self._ready, descriptor, pycurl.CSELECT_OUT)

    def close(self) -> None:
        for descriptor in list(self._watched):
            self.watch(pycurl.POLL_REMOVE, descriptor)

    def _ready(self, descriptor: int, events: int) -> None:
        self._on_ready(descriptor, events)
        self._after_ready()


if sys.platform != "linux":
    Sockets = LoopSockets
else:
    # By libcurl's POLL value.
    _EVENTS = (0, select.EPOLLIN, select.EPOLLOUT, select.EPOLLIN | select.EPOLLOUT)
    _MOST_AT_ONCE = 1024

    class Sockets(LoopSockets):
        """The loop watches only an epoll that holds them all, since it is slow to add and remove a socket."""

        def __init__(self, on_ready: OnReady, after_ready: Callable[[], None]) -> None:
            super().__init__(on_ready, after_ready)
            self._epoll = select.epoll()
            self._loop.add_reader(self._epoll.fileno(), self._poll)

        def watch(self, what: int, descriptor: int, _multi: object = None, _data: object = None) -> None:
            if self._watched.pop(descriptor, None) is not None:
                try:  # noqa: SIM105, since this runs for every request
                    self._epoll.unregister(descriptor)
                except OSError:  # it has been closed, which removed it
                    pass
            if what != pycurl.POLL_REMOVE:
                self._epoll.register(descriptor, _EVENTS[what])
                self._watched[descriptor] = what

        def close(self) -> None:
            if not self._epoll.closed:
                with suppress(RuntimeError):  # the loop has been closed first
                    self._loop.remove_reader(self._epoll.fileno())
                self._epoll.close()
            self._watched.clear()

        def _poll(self) -> None:
            for descriptor, _ in self._epoll.poll(0, _MOST_AT_ONCE):
                # libcurl's POLL and CSELECT flags are equal, and it learns of an error when it reads or writes.
                if what := self._watched.get(descriptor):
                    self._on_ready(descriptor, what)
            self._after_ready()
