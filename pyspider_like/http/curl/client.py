"""libcurl behind the client protocol."""

import asyncio
from collections.abc import Callable
from typing import Any

import pycurl

from pyspider_like.http.budget import Budget
from pyspider_like.http.client import HttpRequest, HttpResponse
from pyspider_like.http.curl.multi import Multi
from pyspider_like.http.curl.pauses import Pauses
from pyspider_like.http.curl.relay import Relay
from pyspider_like.http.curl.renegotiation import REFUSAL, allow_legacy_servers
from pyspider_like.http.curl.transfer import Transfer
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import up_to_path

_MOST_MALFORMED = 10_000


class CurlClient:
    """An `HttpClient` that keeps a pool of configured handles."""

    def __init__(
        self,
        connections: int,
        budget: Budget,
        new_handle: Callable[[], Any] = pycurl.Curl,
        new_multi: Callable[[], Any] = pycurl.CurlMulti,
    ) -> None:
        """`new_handle` and `new_multi` may stand in for pycurl's classes, to run another build of libcurl."""
        self._new_handle = new_handle
        self._multi = Multi(new_multi(), connections * 2, self._ended)
        self._pauses = Pauses(self._multi, budget, lambda transfer: self._add(transfer, transfer.request))
        self._idle: list[Transfer] = []
        self._busy: dict[pycurl.Curl, tuple[Transfer, Callable[[HttpResponse], None]]] = {}
        self._malformed: set[str] = set()  # origins whose last answer had a head that libcurl refuses
        self._relays: dict[Transfer, Relay] = {}

    def send(self, request: HttpRequest, on_response: Callable[[HttpResponse], None]) -> None:
        transfer = self._idle.pop() if self._idle else Transfer(self._new_handle(), self._pauses.admit)
        transfer.repeats = 0
        self._busy[transfer.curl] = transfer, on_response
        self._add(transfer, request)

    def wake(self) -> None:
        self._pauses.wake()

    def close(self) -> None:
        self._pauses.close()
        while self._relays:
            self._relays.popitem()[1].close()
        for curl in (*(transfer.curl for transfer in self._idle), *self._busy):
            curl.close()
        self._busy.clear()
        self._multi.close()

    def _add(self, transfer: Transfer, request: HttpRequest) -> None:
        try:
            transfer.load(request)
            if self._malformed and up_to_path(request.url) in self._malformed:
                relay = self._relays[transfer] = Relay(request)
                transfer.divert(relay.socket)
        except (pycurl.error, ValueError, OSError) as error:
            asyncio.get_running_loop().call_soon(
                self._reject, transfer, f"the request cannot be made: {error}"
            )
        else:
            self._multi.add(transfer.curl)

    def _reject(self, transfer: Transfer, error: str) -> None:
        """The handle is half configured, so it is not used again."""
        if entry := self._busy.pop(transfer.curl, None):
            self._pauses.ended(transfer, 0)
            if relay := self._relays.pop(transfer, None):
                relay.close()
            transfer.curl.close()
            entry[1](HttpResponse(reason=Reason.INVALID_URL, error=error))

    def _ended(self, curl: pycurl.Curl, number: int, message: str) -> None:
        transfer, on_response = self._busy[curl]
        response = transfer.take_response(number, message)
        if relay := self._relays.pop(transfer, None):
            response = relay.corrected(response)
            relay.close()
            if response.reason is None and not relay.was_needed:
                self._malformed.discard(up_to_path(transfer.request.url))
        if self._pauses.ended(transfer, number):
            return
        if number and relay is None and self._adapt(transfer, response):
            self._add(transfer, transfer.request)
        else:
            del self._busy[curl]
            self._idle.append(transfer)
            on_response(response)

    def _adapt(self, transfer: Transfer, response: HttpResponse) -> bool:
        """Make allowance for a fault that browsers forgive. Returns whether to send the request again."""
        if REFUSAL in response.error and not transfer.repeats:
            transfer.repeats += 1
            return allow_legacy_servers()
        if response.reason is not Reason.BAD_HEADERS:
            return False
        if len(self._malformed) >= _MOST_MALFORMED:
            self._malformed.clear()
        self._malformed.add(up_to_path(transfer.request.url))
        return transfer.request.settings.method in ("GET", "HEAD", "OPTIONS")  # the server has acted on it
