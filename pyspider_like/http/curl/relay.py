"""Reading a response whose head has lines that browsers skip, and that libcurl has no option to forgive.

The request goes to one of a pair of sockets. A relay carries it to the server, and mends the head of the answer on
its way back, so that libcurl still does all the rest.
"""

import asyncio
import re
import socket
from contextlib import closing, suppress

import pycurl
from msgspec import structs

from pyspider_like.http.client import HttpRequest, HttpResponse
from pyspider_like.http.curl.connection import BareConnection
from pyspider_like.model.reasons import Reason

_CHUNK = 2**16
_LONGEST_HEAD = 300 * 1024  # as in libcurl, which then fails it by name
_HEAD_END = re.compile(rb"\n\r?\n")
_INTERIM = re.compile(rb"\S+ 1\d\d")
_BAD_LENGTH = re.compile(rb"content-length:(?![ \t]*\d+[ \t]*(,[ \t]*\d+[ \t]*)*\Z)", re.IGNORECASE)
_FRAMED = re.compile(rb"\n(content-length|transfer-encoding):", re.IGNORECASE)


class Relay:
    """For one request, on a connection of its own."""

    def __init__(self, request: HttpRequest) -> None:
        self.was_needed = False
        self._loop = asyncio.get_running_loop()
        self.socket, self._ours = socket.socketpair()  # the first is libcurl's
        self._ours.setblocking(False)
        self._opened = HttpResponse()
        self._broken = ""
        self._job = asyncio.create_task(self._run(request))
        self._job.add_done_callback(lambda _: self._ours.close())

    def corrected(self, response: HttpResponse) -> HttpResponse:
        """With what libcurl could not see: the server's address, and how the real connection failed."""
        if self._opened.reason is not None:
            return self._opened
        if self._broken and (response.reason is not None or not _FRAMED.search(response.head)):
            response = structs.replace(response, reason=Reason.NETWORK_ERROR, error=self._broken)
        return structs.replace(response, address=self._opened.address)

    def close(self) -> None:
        self._job.cancel()
        self.socket.close()

    async def _run(self, request: HttpRequest) -> None:
        with closing(BareConnection(request)) as server:
            self._opened = await server.open()
            if self._opened.reason is not None:
                return
            sending = asyncio.create_task(self._carry_request(server))
            try:
                await self._carry_response(server)
            except pycurl.error as error:
                self._broken = f"the connection broke: {error.args[-1]}"
            except OSError:
                pass  # libcurl has closed its end
            finally:
                sending.cancel()
                await asyncio.wait([sending])

    async def _carry_request(self, server: BareConnection) -> None:
        with suppress(pycurl.error, OSError):  # a server may answer, and hang up, before it has read all
            while data := await self._loop.sock_recv(self._ours, _CHUNK):
                await server.write(data)

    async def _carry_response(self, server: BareConnection) -> None:
        held, is_in_head = b"", True
        while data := await server.read():
            held += data
            while is_in_head and (end := _HEAD_END.search(held)):
                head, held = held[: end.start()], held[end.end() :]
                is_in_head = bool(_INTERIM.match(head))
                await self._loop.sock_sendall(self._ours, self._mended(head))
            if not is_in_head or len(held) > _LONGEST_HEAD:
                await self._loop.sock_sendall(self._ours, held)
                held, is_in_head = b"", False
            await asyncio.sleep(0)  # neither call waits if it need not
        await self._loop.sock_sendall(self._ours, held)

    def _mended(self, head: bytes) -> bytes:
        status_line, *lines = re.split(rb"[\r\n]+", head.removesuffix(b"\r"))
        kept, is_kept = [status_line], False
        for line in lines:
            # An indented line continues the one before, and is kept or dropped with it.
            if not line.startswith((b" ", b"\t")):
                is_kept = b":" in line and not _BAD_LENGTH.match(line)
            if is_kept:
                kept.append(line)
        self.was_needed |= kept != head.removesuffix(b"\r").replace(b"\r\n", b"\n").split(b"\n")
        return b"\r\n".join([*kept, b"", b""])
