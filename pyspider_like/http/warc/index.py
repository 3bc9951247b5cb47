"""Which record answers a request: an SQLite file of offsets, so that memory does not grow with the WARC files."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import IO, NamedTuple

from pyspider_like.http.warc.messages import CutBodyError, read_body, read_head, read_response_head
from pyspider_like.http.warc.records import (
    Damage,
    SharedMemberError,
    WarcRecord,
    begins_as_warc,
    is_gzip,
    scan,
    unpack,
)
from pyspider_like.model.errors import ConfigError, StorageError
from pyspider_like.model.headers import find_header
from pyspider_like.model.masking import without_secrets
from pyspider_like.model.outcome import GONE_STATUSES
from pyspider_like.model.page import NOT_MODIFIED
from pyspider_like.model.urls import (
    WEB_SCHEMES,
    normalize,
    without_anchor,
    without_credentials,
    without_params,
)
from pyspider_like.model.warc import (
    BODY_DIGEST_FIELD,
    FORBIDDEN_TYPE,
    REDIRECT_FIELD,
    RENDERING_TYPE,
    request_body_digest,
    without_keys,
)
from pyspider_like.model.wording import counted

_ENDINGS = (".warc", ".warc.gz")
_MOST_DAMAGE_NAMED = 5
_LARGEST_REQUEST = 2**25
_PARTIAL_CONTENT = 206
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})")
_DELIMITERS = b"/?&=#+%;"

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE files (id INTEGER PRIMARY KEY, path BLOB, is_gzipped);
CREATE TABLE records (
    file, offset, kind, id, key, loose_key, date, concurrent_to, refers_to, refers_to_key, digest, is_poor,
    method, body_digest
);
"""
# Only requests other than GET have rows. Either of a request and its response may name the other.
_FINISHING = """
CREATE INDEX by_id ON records (id);
CREATE INDEX by_concurrent_to ON records (concurrent_to) WHERE concurrent_to IS NOT NULL;
UPDATE records AS answer SET method = request.method, body_digest = request.body_digest FROM records AS request
WHERE request.kind = 'request' AND answer.kind != 'request'
    AND (answer.id = request.concurrent_to OR answer.concurrent_to = request.id);
CREATE INDEX by_key ON records (key, method, body_digest);
CREATE INDEX by_loose_key ON records (loose_key, method, body_digest) WHERE loose_key IS NOT NULL;
CREATE INDEX by_digest ON records (digest, is_poor, date DESC) WHERE kind = 'response';
"""
_ANSWERS = """
SELECT file, offset, kind, id, refers_to, refers_to_key, digest FROM records
WHERE {} = ? AND method = ? AND body_digest = ? AND kind IN ('response', 'revisit', 'forbidden')
ORDER BY kind = 'response' AND refers_to IS ? DESC, is_poor, date DESC, rowid DESC
"""
_QUERIES = _ANSWERS.format("key"), _ANSWERS.format("loose_key")
_ORIGINAL = "SELECT file, offset FROM records WHERE kind = 'response' AND {} = ? ORDER BY is_poor, date DESC"
_ANY_BODY = ""


class _IndexRow(NamedTuple):
    kind: str
    id: str | None
    key: str
    loose_key: str | None  # less the parameters that a crawl strips from links
    date: str
    concurrent_to: str | None
    refers_to: str | None = None  # a revisit's original, or the redirect that led to a response
    refers_to_key: str | None = None
    digest: str | None = None  # of the payload
    is_poor: bool = False  # any other capture of the URL is better
    method: str = "GET"
    body_digest: str = _ANY_BODY  # of the request


class RecordPlace(NamedTuple):
    file: int
    offset: int


class RecordedResponse(NamedTuple):
    id: str | None
    response: RecordPlace
    revisit: RecordPlace | None = None  # which has the later head
    is_forbidden: bool = False  # by robots.txt, so there is no response


def url_key(url: str) -> str:
    """The same however a tool spells the URL. Empty if it is not a web page's."""
    if not (url := normalize(url)).startswith(WEB_SCHEMES):
        return ""
    url = without_credentials(without_anchor(url, keeps_route=True))
    return _ESCAPE.sub(_unescaped, url) if "%" in url else url


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].upper() if (byte := int(escape[1], 16)) in _DELIMITERS else chr(byte)


def build_index(index: Path, given: Sequence[Path], is_stripped: Callable[[str], bool]) -> list[str]:
    """Reads the files and folders through once. Returns a note on each place where one is damaged."""
    notes = []
    try:
        with closing(sqlite3.connect(index)) as database:
            database.executescript(_SCHEMA)
            for number, path in enumerate(warc_files(given)):
                notes += _FileIndexer(database, number, path, is_stripped).run(index.parent)
            database.executescript(_FINISHING)
            if not database.execute("SELECT 1 FROM records WHERE kind = 'response'").fetchone():
                names = ", ".join(map(str, given))
                raise ConfigError(" ".join([f"There is no HTTP response to replay in {names}.", *notes]))
    except sqlite3.Error as error:
        raise StorageError(
            f"Cannot write the WARC index in {index.parent}: {error}. Make room there, or set TMPDIR."
        ) from None
    return notes


def warc_files(given: Sequence[Path]) -> Iterator[Path]:
    for path in given:
        if not path.is_dir():
            yield path
        elif found := [each for each in path.rglob("*") if each.name.lower().endswith(_ENDINGS)]:
            yield from sorted(filter(Path.is_file, found))
        else:
            raise ConfigError(f"The folder {path} has no file that ends in {' or '.join(_ENDINGS)}.")


class _FileIndexer:
    def __init__(
        self, database: sqlite3.Connection, number: int, path: Path, is_stripped: Callable[[str], bool]
    ) -> None:
        self._database, self._number, self._path = database, number, path
        self._summarise = partial(_row_of, is_stripped)

    def run(self, scratch: Path) -> list[str]:
        path = self._path
        if path.exists() and not path.is_file():
            raise ConfigError(f"{path} is not a regular file, and a replay must read it more than once.")
        try:
            with path.open("rb") as file:
                try:
                    return self._add(file, path, "")
                except SharedMemberError:
                    self._database.execute("DELETE FROM records WHERE file = ?", [self._number])
                with (copy := scratch / f"{self._number}.warc").open("w+b") as unpacked:
                    is_whole = unpack(file, unpacked)
                    notes = self._add(unpacked, copy, " of its unpacked data")
                    return notes if is_whole else [*notes, f"{path} cannot be unpacked to its end."]
        except OSError as error:
            raise ConfigError(f"Cannot replay {path}: {error.strerror}.") from None

    def _add(self, file: IO[bytes], place: Path, unit: str) -> list[str]:
        is_gzipped, notes, whole, damaged = is_gzip(file), [], 0, 0
        for found in scan(file, is_gzipped, self._summarise):
            if not isinstance(found, Damage):
                whole += 1
                if row := found[1]:
                    values = self._number, found[0], *row
                    self._database.execute(
                        f"INSERT INTO records VALUES (?{', ?' * (len(values) - 1)})", values
                    )
            elif (damaged := damaged + 1) <= _MOST_DAMAGE_NAMED:
                rest = "Nothing after it can be read" if found.end is None else f"It goes on at {found.end:,}"
                where = f"at byte {found.start:,}{unit}, after {counted(whole, 'whole record')}"
                note = f"{self._path} is damaged {where}: {found.why}."
                notes.append(note if found.end == found.start else f"{note} {rest}.")
        if not whole and not begins_as_warc(file):
            raise ConfigError(
                f"{self._path} is {'not a WARC file' if damaged else 'empty'}. --replay takes a .warc or .warc.gz, "
                "such as `export NAME -o FILE.warc.gz` or `wget --warc-file` writes."
            )
        if damaged > _MOST_DAMAGE_NAMED:
            notes.append(f"{self._path} is damaged in {counted(damaged - _MOST_DAMAGE_NAMED, 'more place')}.")
        self._database.execute(
            "INSERT INTO files VALUES (?, ?, ?)", (self._number, bytes(place.resolve()), is_gzipped)
        )
        return notes


def _row_of(is_stripped: Callable[[str], bool], record: WarcRecord) -> _IndexRow | None:
    """None for a record that no request needs."""
    field = record.fields.get
    kind = field("warc-type", "")
    if kind == "request" and (method := record.readline().partition(b" ")[0].decode("latin-1")) == "GET":
        return None
    if not (key := url_key(url := record.uri("warc-target-uri"))):
        return None
    loose_key = url_key(without_params(url, is_stripped)) if "=" in url else key
    date = field("warc-date", "").rstrip("Z")  # so that a time without a fraction sorts first
    row = _IndexRow(
        kind,
        field("warc-record-id"),
        key,
        None if loose_key == key else loose_key,
        date,
        field("warc-concurrent-to"),
    )
    if kind == "request":
        return row._replace(method=method, body_digest=_body_digest(record))
    if kind == "metadata":
        if field("content-type") == FORBIDDEN_TYPE:
            return row._replace(kind="forbidden", is_poor=True)
        return row if field("content-type") == RENDERING_TYPE else None
    if kind not in ("response", "resource", "revisit"):
        return None
    status, head = read_response_head(record)
    is_poor = (status >= 400 and status not in GONE_STATUSES) or _leads_to_itself(status, head, key)
    row = row._replace(digest=field("warc-payload-digest"), is_poor=is_poor)
    if kind == "revisit":
        original = url_key(record.uri("warc-refers-to-target-uri")) or key
        return row._replace(refers_to=field("warc-refers-to"), refers_to_key=original)
    if status in (0, _PARTIAL_CONTENT, NOT_MODIFIED):
        return None
    redirect = field(REDIRECT_FIELD.lower())
    is_poor = is_poor or is_cut_short(record) or redirect is not None
    return row._replace(kind="response", refers_to=redirect, is_poor=is_poor)


def is_cut_short(record: WarcRecord) -> bool:
    return "warc-truncated" in record.fields or "warc-segment-number" in record.fields


def _leads_to_itself(status: int, head: bytes, key: str) -> bool:
    return 300 <= status < 400 and url_key(find_header(head, "location") or "") == key


def _body_digest(request: WarcRecord) -> str:
    if given := request.fields.get(BODY_DIGEST_FIELD.lower()):
        return given if ":" in given else _ANY_BODY
    head = b"\n" + read_head(request)
    try:
        if request.left <= _LARGEST_REQUEST:
            return request_body_digest(b"".join(read_body(request, head, decompress=False)))
    except CutBodyError:
        pass
    return "unreadable"


class WarcIndex:
    """A built index, and its files."""

    def __init__(self, path: str) -> None:
        self._database = sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)

    def find(
        self, method: str, url: str, body: bytes | None, after: str | None = None
    ) -> RecordedResponse | None:
        """`after` is the id of the redirect that has led there."""
        digests = [_ANY_BODY] if method == "GET" else [request_body_digest(body or b""), _ANY_BODY]
        for key in self._keys(url):
            for query, digest in product(_QUERIES, digests):
                for file, offset, kind, record_id, *references in self._database.execute(
                    query, (key, method, digest, after or "")
                ):
                    if kind != "revisit":
                        return RecordedResponse(
                            record_id, RecordPlace(file, offset), None, kind == "forbidden"
                        )
                    if original := self._original(*references):
                        return RecordedResponse(record_id, original, RecordPlace(file, offset))
        return None

    def _keys(self, url: str) -> Iterator[str]:
        """The keys of the URL as it is, and then as our own export writes it, without secrets."""
        url = without_credentials(url)
        for spelled in dict.fromkeys([url, without_keys(without_secrets(url))]):
            yield (key := url_key(spelled))
            if "#" in key:
                yield key.partition("#")[0]

    def _original(self, record_id: str | None, key: str, digest: str | None) -> RecordPlace | None:
        """The response that a revisit stands for. With a digest, another capture of the URL will not do."""
        for column, value in (("id", record_id), ("digest", digest) if digest else ("key", key)):
            if found := self._database.execute(_ORIGINAL.format(column), [value]).fetchone():
                return RecordPlace(*found)
        return None

    def rendering_of(self, capture: RecordedResponse) -> RecordPlace | None:
        query = "SELECT file, offset FROM records WHERE kind = 'metadata' AND concurrent_to = ?"
        found = self._database.execute(query, [capture.id]).fetchone()
        return RecordPlace(*found) if found else None

    @contextmanager
    def record_at(self, place: RecordPlace) -> Iterator[WarcRecord]:
        query = "SELECT path, is_gzipped FROM files WHERE id = ?"
        path, is_gzipped = self._database.execute(query, [place.file]).fetchone()
        with open(path, "rb") as file:
            yield WarcRecord(file, place.offset, is_gzipped)

    def close(self) -> None:
        self._database.close()
