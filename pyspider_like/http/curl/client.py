"""libcurl behind the client protocol."""

import asyncio
from collections.abc import Callable

import pycurl

from pyspider_like.http.client import HttpRequest, HttpResponse
from pyspider_like.http.curl.multi import Multi
from pyspider_like.http.curl.pauses import Pauses
from pyspider_like.http.curl.transfer import Transfer
from pyspider_like.model.reasons import Reason


class CurlClient:
    """An `HttpClient` that keeps a pool of configured handles."""

    def __init__(self, connections: int, unsent: Callable[[], int]) -> None:
        self._multi = Multi(connections * 2, self._ended)
        self._pauses = Pauses(self._multi, unsent, lambda transfer: self._add(transfer, transfer.request))
        self._idle: list[Transfer] = []
        self._busy: dict[pycurl.Curl, tuple[Transfer, Callable[[HttpResponse], None]]] = {}

    def send(self, request: HttpRequest, on_response: Callable[[HttpResponse], None]) -> None:
        transfer = self._idle.pop() if self._idle else Transfer(self._pauses.admit)
        transfer.repeats = 0
        self._busy[transfer.curl] = transfer, on_response
        self._add(transfer, request)

    def wake(self) -> None:
        self._pauses.wake()

    def close(self) -> None:
        self._pauses.close()
        for curl in (*(transfer.curl for transfer in self._idle), *self._busy):
            curl.close()
        self._busy.clear()
        self._multi.close()

    def _add(self, transfer: Transfer, request: HttpRequest) -> None:
        try:
            transfer.load(request)
        except (pycurl.error, ValueError) as error:
            asyncio.get_running_loop().call_soon(
                self._reject, transfer, f"the request cannot be made: {error}"
            )
        else:
            self._multi.add(transfer.curl)

    def _reject(self, transfer: Transfer, error: str) -> None:
        """The handle is half configured, so it is not used again."""
        if entry := self._busy.pop(transfer.curl, None):
            self._pauses.ended(transfer, 0)
            transfer.curl.close()
            entry[1](HttpResponse(reason=Reason.INVALID_URL, error=error))

    def _ended(self, curl: pycurl.Curl, number: int, message: str) -> None:
        transfer, on_response = self._busy[curl]
        response = transfer.take_response(number, message)
        if not self._pauses.ended(transfer, number):
            del self._busy[curl]
            self._idle.append(transfer)
            on_response(response)
