"""A connection that libcurl opens as for a request, and then leaves to us."""

import asyncio
from collections.abc import Callable

import pycurl

from pyspider_like.http.client import HttpRequest, HttpResponse
from pyspider_like.http.curl.multi import Multi
from pyspider_like.http.curl.transfer import Transfer

_CHUNK = 2**16


class BareConnection:
    """The request's proxy, address guard and TLS settings apply to it. The request itself is not sent."""

    def __init__(self, request: HttpRequest) -> None:
        self._loop = asyncio.get_running_loop()
        self._request = request
        self._transfer = Transfer(pycurl.Curl(), lambda *_: None)
        self._curl = self._transfer.curl
        self._opened: asyncio.Queue[tuple[int, str]] = asyncio.Queue()
        self._multi = Multi(pycurl.CurlMulti(), 1, lambda _, *result: self._opened.put_nowait(result))
        self._socket = -1

    async def open(self, verifies_server: bool = True) -> HttpResponse:
        """The response holds the server's address, or why it failed. A proxy's certificate is verified either way."""
        self._transfer.load(self._request)
        if not verifies_server:
            self._curl.setopt(pycurl.SSL_VERIFYPEER, False)
            self._curl.setopt(pycurl.SSL_VERIFYHOST, 0)
        self._curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        self._curl.setopt(pycurl.OPT_CERTINFO, True)
        self._multi.connect(self._curl)
        response = self._transfer.take_response(*await self._opened.get())
        self._socket = self._curl.getinfo(pycurl.LASTSOCKET)
        return response

    @property
    def certificates(self) -> list[bytes]:
        """As the server sent them, in PEM."""
        return [dict(fields).get(b"Cert", b"") for fields in self._curl.getinfo_raw(pycurl.INFO_CERTINFO)]

    async def write(self, data: bytes) -> None:
        while data:
            try:
                data = data[self._curl.send(data) :]
            except BlockingIOError:
                await self._until(self._loop.add_writer, self._loop.remove_writer)

    async def read(self) -> bytes:
        while True:
            try:
                return self._curl.recv(_CHUNK)
            except BlockingIOError:
                await self._until(self._loop.add_reader, self._loop.remove_reader)

    def close(self) -> None:
        """Nothing may still be waiting in `read` or `write`."""
        self._curl.close()
        self._multi.close()

    async def _until(
        self, watch: Callable[[int, Callable[[], None]], None], stop: Callable[[int], bool]
    ) -> None:
        ready = asyncio.Event()
        watch(self._socket, ready.set)
        try:
            await ready.wait()
        finally:
            stop(self._socket)
