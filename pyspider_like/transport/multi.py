"""libcurl's multi interface, driven by Tornado's loop."""

import math
import time
from collections.abc import Callable
from typing import Any

import pycurl
from tornado.ioloop import IOLoop

_EVENTS = {
    pycurl.POLL_IN: IOLoop.READ,
    pycurl.POLL_OUT: IOLoop.WRITE,
    pycurl.POLL_INOUT: IOLoop.READ | IOLoop.WRITE,
}


class Multi:
    def __init__(self, connections_kept: int, on_done: Callable[[pycurl.Curl, int, str], None]) -> None:
        """`on_done` is given each handle as it ends, with libcurl's error number and message."""
        self._loop = IOLoop.current()
        self._on_done = on_done
        self._watched: set[int] = set()
        self._timer: object = None
        self._timer_due = math.inf
        self._collecting = False
        self._closed = False
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)
        self._multi.setopt(pycurl.M_MAXCONNECTS, connections_kept)

    def add(self, curl: pycurl.Curl) -> None:
        self._multi.add_handle(curl)

    def close(self) -> None:
        self._closed = True
        self._multi.close()
        self._cancel_timer()
        for descriptor in self._watched:
            self._loop.remove_handler(descriptor)

    def _watch(self, what: int, descriptor: int, _multi: object, _data: Any) -> None:
        if descriptor in self._watched:
            self._watched.remove(descriptor)
            self._loop.remove_handler(descriptor)
        if what in _EVENTS:
            self._watched.add(descriptor)
            self._loop.add_handler(descriptor, self._on_ready, _EVENTS[what])

    def _set_timer(self, milliseconds: int) -> None:
        """libcurl moves its timer for every request. Only an earlier time needs a new one: a call that
        comes too soon does no harm."""
        due = time.monotonic() + milliseconds / 1000
        if milliseconds >= 0 and due < self._timer_due and not self._closed:
            self._cancel_timer()
            self._timer, self._timer_due = self._loop.call_later(milliseconds / 1000, self._on_timer), due

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._loop.remove_timeout(self._timer)
        self._timer, self._timer_due = None, math.inf

    def _on_ready(self, descriptor: int, events: int) -> None:
        self._act(descriptor, pycurl.CSELECT_IN if events & IOLoop.READ else pycurl.CSELECT_OUT)

    def _on_timer(self) -> None:
        self._cancel_timer()
        self._act(pycurl.SOCKET_TIMEOUT, 0)
        self._set_timer(self._multi.timeout())  # libcurl does not ask twice for the same time

    def _act(self, descriptor: int, events: int) -> None:
        self._multi.socket_action(descriptor, events)
        if not self._collecting:
            self._collecting = True
            self._loop.add_callback(self._collect)

    def _collect(self) -> None:
        """Once for each turn of the loop, so that transfers which end together are handed on together."""
        self._collecting = False
        if self._closed:
            return
        _, succeeded, failed = self._multi.info_read()
        for curl, number, message in (*((curl, 0, "") for curl in succeeded), *failed):
            self._multi.remove_handle(curl)
            self._on_done(curl, number, message)
