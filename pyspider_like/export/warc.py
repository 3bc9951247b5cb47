"""Archived pages as WARC 1.1, without credentials.

The records are put together here, since warcio's writer respells headers that are not ASCII.
"""

import re
from base64 import b32encode
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from hashlib import sha1
from http.client import responses
from time import time
from uuid import uuid4

from msgspec import DecodeError, json, structs
from zlib_ng import zlib_ng

from pyspider_like import __version__
from pyspider_like.export.job import ExportJob
from pyspider_like.model.archive import ArchivedRequest
from pyspider_like.model.concealing import map_fields
from pyspider_like.model.headers import media_type
from pyspider_like.model.masking import MARK_START, shown
from pyspider_like.model.page import Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.urls import (
    WEB_SCHEMES,
    mask_userinfo,
    passwords_in,
    up_to_path,
    without_anchor,
    without_credentials,
)
from pyspider_like.model.warc import (
    BODY_DIGEST_FIELD,
    CHECKSUM_FIELD,
    COUNT_FIELD,
    COUNTED_FIELD,
    FORBIDDEN_TYPE,
    REDIRECT_FIELD,
    RENDERING_TYPE,
    header_checksum,
    without_keys,
)
from pyspider_like.model.wording import counted
from pyspider_like.storage.archive import ArchiveEntry

_BATCH_BYTES = 2**19
_THREADS = 4
_LEVEL = 6
_MARK_START = MARK_START.encode()
_HEADER = re.compile(rb"^([!#-'*+.0-9A-Z^-z|~-]+):[^\r\n]*(?:\r?\n[ \t][^\r\n]*)*", re.MULTILINE)
# The first three describe the bytes on the wire, and the archive has the decoded body.
_LEFT_OUT = re.compile(
    rb"\A(?:content-length|content-encoding|transfer-encoding)\Z|"
    rb"cookie|auth(?!or\b|enticate)|token|session|secret|passw|api-?key|[cx]srf|jwt",
    re.IGNORECASE,
)


def plain(job: ExportJob) -> Iterator[bytes]:
    return map(b"".join, _batches(job))


def gzipped(job: ExportJob) -> Iterator[bytes]:
    """A gzip member for each record, so that a reader can begin at any. zlib-ng is twice as fast as
    zlib, and runs on several cores at once."""
    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[bytes]] = deque()
        for batch in _batches(job):
            waiting.append(pool.submit(_members, batch))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def _members(records: Iterable[bytes]) -> bytes:
    return b"".join(zlib_ng.compress(record, _LEVEL, 16 + zlib_ng.MAX_WBITS) for record in records)


def _batches(job: ExportJob) -> Iterator[list[bytes]]:
    batch, size, count, logins = [_warcinfo(f"{COUNTED_FIELD}: yes")], 0, 1, 0
    for entry in job.pages:
        if not entry.page.url.startswith(WEB_SCHEMES):
            continue
        if entry.request.may_log_in:
            if entry.page.body and not _is_html(entry.page):
                logins += 1
                # A login's steps have no digest. Any other answer is data, which a replay would get wrong.
                if entry.request.body_digest:
                    continue
            entry = entry._replace(page=_without_tokens(entry.page))
        for record in _records_of(entry):
            batch.append(record)
            size += len(record)
            count += 1
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if logins:
        job.notes.append(
            f"The WARC withholds {counted(logins, 'answer')} to a login, which may hold a token."
        )
    yield [*batch, _warcinfo(f"{COUNT_FIELD}: {count}")]


def _warcinfo(field: str) -> bytes:
    about = f"software: pyspider-like/{__version__}\r\nformat: WARC File Format 1.1\r\n".encode()
    return _record("warcinfo", _new_id(), _date(time()), "application/warc-fields", about, field)


def _records_of(entry: ArchiveEntry) -> Iterator[bytes]:
    page, date, response_id = _without_credentials(entry.page), _date(entry.fetched), _new_id()
    is_rendered = page.rendering is not None
    asked, landed = _target(page.task.url, is_rendered), _target(page.url, is_rendered)
    answers_request = response_id
    if asked.partition("#")[0] == landed.partition("#")[0]:
        landed = asked  # a page's script may have changed its route
    else:  # the archive has only the two ends of a chain of redirects
        answers_request = _new_id()
        yield _response(answers_request, date, asked, 302, [b"Location: " + landed.encode()], b"")
    is_direct = answers_request == response_id
    request = _request(answers_request, date, asked, entry.request) if entry.request.method != "GET" else None
    if request and not is_direct:  # pywb looks for a request right after its response
        yield request
    if page.reason is Reason.ROBOTS_TXT:
        yield _record(
            "metadata", response_id, date, FORBIDDEN_TYPE, b"forbidden", f"WARC-Target-URI: {landed}"
        )
    elif page.reason is None:
        headers = [found[0] for found in _HEADER.finditer(page.head) if not _LEFT_OUT.search(found[1])]
        more = [f"{REDIRECT_FIELD}: {answers_request}"] if request and not is_direct else []
        yield _response(response_id, date, landed, page.status_code, headers, page.body, *more)
    if request and is_direct:
        yield request
    if is_rendered:
        fields = f"WARC-Target-URI: {landed}", f"WARC-Concurrent-To: {response_id}"
        yield _record("metadata", _new_id(), date, RENDERING_TYPE, json.encode(page.rendering), *fields)


def _is_html(page: Page) -> bool:
    """Many APIs declare their JSON as HTML."""
    return "html" in media_type(page.head) and page.body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def _without_tokens(page: Page) -> Page:
    """For a step of a login. JSON keeps its shape, so that a replayed script still finds a token to read."""
    if page.rendering is not None:
        page = structs.replace(page, rendering=structs.replace(page.rendering, json_responses=()))
    if _is_html(page):
        return page
    try:
        return structs.replace(page, body=json.encode(_without_texts(json.decode(page.body))))
    except (DecodeError, UnicodeError, RecursionError):
        return structs.replace(page, body=page.body and b"withheld")


def _without_texts(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_texts(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_texts, value))
    return "withheld" if isinstance(value, str) else value


def _without_credentials(page: Page) -> Page:
    """A secret's mark loses its project's tag, since a page that knew the tag could have the secret sent to it."""
    if passwords_in(up_to_path(page.task.url)):  # which the page may repeat
        page = map_fields(page, mask_userinfo, "task")
    if page.rendering or _MARK_START in page.body:
        page = map_fields(page, shown, "task")
    head = page.head.decode("latin-1")
    return structs.replace(page, head=without_keys(shown(head)).encode("latin-1"))


def _target(url: str, keeps_route: bool) -> str:
    url = without_keys(without_credentials(without_anchor(shown(url), keeps_route)))
    return url.replace("<", "%3C").replace(">", "%3E")


def _response(
    record_id: str, date: str, url: str, status: int, headers: list[bytes], body: bytes, *more: str
) -> bytes:
    status_line = f"HTTP/1.1 {status} {responses.get(status, 'Unknown')}".encode()
    block = b"\r\n".join([status_line, *headers, b"Content-Length: %d" % len(body), b"", body])
    fields = f"WARC-Target-URI: {url}", f"WARC-Payload-Digest: {_digest(body)}", *more
    return _record("response", record_id, date, "application/http; msgtype=response", block, *fields)


def _request(response_id: str, date: str, url: str, request: ArchivedRequest) -> bytes:
    """Only the method, and a digest in place of the body."""
    _, _, host, path = url.partition("#")[0].split("/", 3)
    block = f"{request.method} /{path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
    fields = [f"WARC-Target-URI: {url}", f"WARC-Concurrent-To: {response_id}"]
    fields.append(f"{BODY_DIGEST_FIELD}: {request.body_digest or 'withheld'}")
    return _record("request", _new_id(), date, "application/http; msgtype=request", block, *fields)


def _record(kind: str, record_id: str, date: str, content_type: str, block: bytes, *fields: str) -> bytes:
    lines = (
        *("WARC/1.1", f"WARC-Type: {kind}", f"WARC-Record-ID: {record_id}", f"WARC-Date: {date}", *fields),
        f"WARC-Block-Digest: {_digest(block)}",
        f"Content-Type: {content_type}",
        f"Content-Length: {len(block)}",
    )
    named = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    header = "\r\n".join([*lines, f"{CHECKSUM_FIELD}: {header_checksum(named)}"])
    return b"\r\n".join([header.encode(), b"", block, b"", b""])


def _digest(data: bytes) -> str:
    return f"sha1:{b32encode(sha1(data, usedforsecurity=False).digest()).decode()}"


def _new_id() -> str:
    return f"<urn:uuid:{uuid4()}>"


def _date(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
