"""The `HttpClient` that answers from WARC files, and never opens a connection."""

import asyncio
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

from msgspec import DecodeError, json

from pyspider_like.http.client import HttpRequest, HttpResponse
from pyspider_like.http.decompression import DecompressionError
from pyspider_like.http.guard import Guard
from pyspider_like.http.request import method_of
from pyspider_like.http.warc.index import RecordedResponse, WarcIndex, is_cut_short
from pyspider_like.http.warc.messages import CutBodyError, read_body, read_response_head
from pyspider_like.http.warc.records import DamagedRecordError, SharedMemberError, WarcRecord
from pyspider_like.model.page import NOT_MODIFIED, Page, Rendering
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Fetch

_BYTES_PER_TURN = 2**20  # before the loop's other work has its turn
_LEAST_COST = 2**13  # of a request, in those bytes
_MOST_UNSENT = 2**24
# The guard tells by a page's address whether its links are a stranger's. These two are never connected to.
_PRIVATE_ADDRESS, _PUBLIC_ADDRESS = "127.0.0.1", "1.0.0.0"
_UNREADABLE = (OSError, DamagedRecordError, SharedMemberError)

_OnResponse = Callable[[HttpResponse], None]
_Reading = Generator[int, None, HttpResponse]  # yields the sizes of the pieces that it reads


class WarcClient:
    """Answers one request after another, in turns short enough for the event loop."""

    def __init__(self, index: str, guard: Guard, _connections: int, unsent: Callable[[], int]) -> None:
        self._index, self._guard, self._unsent = WarcIndex(index), guard, unsent
        self._waiting: deque[tuple[_Reading, _OnResponse]] = deque()
        self._turn: asyncio.Handle | None = None
        self._answered: str | None = None  # a record's id, while its response is handed over

    def send(self, request: HttpRequest, on_response: _OnResponse) -> None:
        self._waiting.append((self._answer(request, self._answered), on_response))
        self._answered = None  # if that was a redirect, its target is the first to be asked for
        self.wake()

    def wake(self) -> None:
        if self._waiting and self._turn is None:
            self._turn = asyncio.get_running_loop().call_soon(self._work)

    def close(self) -> None:
        while self._waiting:
            self._waiting.pop()[0].close()
        self._index.close()

    def _work(self) -> None:
        self._turn, spent = None, 0
        while self._waiting and self._unsent() < _MOST_UNSENT:
            if spent >= _BYTES_PER_TURN:
                self.wake()
                return
            try:
                spent += next(self._waiting[0][0])
            except StopIteration as end:
                spent += _LEAST_COST
                self._waiting.popleft()[1](end.value)
                self._answered = None

    def _answer(self, request: HttpRequest, after: str | None) -> _Reading:
        method, body = request.settings.method, request.settings.body
        capture = self._index.find(method, request.url, body, after)
        if capture is None and method == "HEAD":
            capture = self._index.find("GET", request.url, None)
        if capture is None:
            asked = "it" if method == "GET" else f"this {method} request"
            return HttpResponse(reason=Reason.NOT_IN_WARC, error=f"the WARC has no response to {asked}")
        if capture.is_forbidden:
            return HttpResponse(
                reason=Reason.ROBOTS_TXT, error="robots.txt forbade it when the WARC was made"
            )
        try:
            with self._index.record_at(capture.response) as record:
                response = yield from self._read(request, capture, record)
        except _UNREADABLE as error:
            return HttpResponse(
                reason=Reason.NOT_IN_WARC, error=f"its record can no longer be read ({error})"
            )
        self._answered = capture.id
        return response

    def _read(self, request: HttpRequest, capture: RecordedResponse, record: WarcRecord) -> _Reading:
        status, head = read_response_head(record)
        settings, sink, pieces = request.settings, request.sink, []
        chunks = () if settings.method == "HEAD" else read_body(record, head, settings.decompress)
        if capture.revisit is not None:
            with self._index.record_at(capture.revisit) as revisit:
                if (later := read_response_head(revisit))[0] not in (0, NOT_MODIFIED):
                    status, head = later
        room, stored, reason, error = settings.max_body_size or 2**63, record.left, None, ""
        try:
            if is_cut_short(record):
                raise CutBodyError
            for chunk in chunks:
                if (room := room - len(chunk)) < 0:
                    reason, error = Reason.BODY_TOO_LARGE, "the body is too large"
                    break
                if sink is not None:
                    sink.received = stored - record.left
                    if not sink.receive(head, chunk):
                        reason, error = Reason.FILE_ERROR, "the body was refused"
                        break
                if sink is None or not sink.path:
                    pieces.append(chunk)
                yield len(chunk)
        except CutBodyError:
            reason, error = Reason.TRUNCATED_BODY, "the WARC has only a part of its body"
        except DecompressionError as cause:
            reason, error = Reason.BAD_ENCODING, f"the body cannot be read as its Content-Encoding ({cause})"
        address = _PRIVATE_ADDRESS if self._guard.names_private(request.url) else _PUBLIC_ADDRESS
        return HttpResponse(status, head, b"".join(pieces), address, reason, error)


def recorded_rendering(index_path: str, page: Page) -> Rendering | None:
    """If a replayed page is recorded as it was rendered, what it had besides its markup."""
    with closing(WarcIndex(index_path)) as index:
        fetch = page.task.options.fetch if page.url == page.task.url else Fetch()
        if not (capture := index.find(method_of(fetch), page.url, fetch.data)) or not (
            place := index.rendering_of(capture)
        ):
            return None
        try:
            with index.record_at(place) as record:
                return json.decode(record.read(record.left), type=Rendering)
        except (*_UNREADABLE, DecodeError):
            return None
