"""Reading a WARC file's records by their offsets, and going on after damage.

warcio parses each record's header. Its own iterator is not used, since it takes a cut or corrupt gzip member
for a whole one.
"""

import gzip
import hashlib
import io
import re
import zlib
from base64 import b32encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from warcio.statusandheaders import StatusAndHeadersParser
from zlib_ng import zlib_ng

from pyspider_like.http.warc.sequence import SequenceChecker
from pyspider_like.model.warc import CHECKSUM_FIELD, header_checksum

CHUNK = 2**16
_GZIP_START = b"\x1f\x8b\x08"
_WARC_START = b"WARC/"
_FIRST_READ = 2**12
_LONGEST_LINE = 2**17
_CUT = "it ends in the middle of a record"
_WRONG_LENGTH = "a record is not as long as it says"
_SINGLE_FIELDS = ("warc-type", "warc-record-id", "warc-target-uri", "content-length")
_CHECKSUM = CHECKSUM_FIELD.lower()
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f]")
_parser = StatusAndHeadersParser([], verify=False)

Summary = TypeVar("Summary")


class DamagedRecordError(Exception):
    """Its text says what is wrong."""


class SharedMemberError(Exception):
    """The gzip members do not hold one record each, so those have no offsets until the file is unpacked."""


class Damage(NamedTuple):
    start: int
    end: int | None  # where whole records begin again, if they do
    why: str


class _Member(io.RawIOBase):
    """The content of the gzip member that begins at the file's position."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib_ng.decompressobj(16 + zlib_ng.MAX_WBITS)
        self._next_read = _FIRST_READ

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        inflater = self._inflater
        while not inflater.eof:
            packed = inflater.unconsumed_tail or self._file.read(self._next_read)
            self._next_read = min(2 * self._next_read, CHUNK)
            try:
                data = inflater.decompress(packed, len(buffer))
            except zlib_ng.error:  # type: ignore[misc]  # its stub does not say that it is a class
                raise DamagedRecordError("its compressed data is corrupt") from None
            if inflater.eof:
                self._file.seek(-len(inflater.unused_data), io.SEEK_CUR)
            elif not (packed or data):
                raise DamagedRecordError(_CUT)
            if data:
                buffer[: len(data)] = data
                return len(data)
        return 0


class WarcRecord:
    """The record at an offset. It reads from the file's position, so only one can be in use at a time."""

    def __init__(self, file: IO[bytes], offset: int, is_gzipped: bool, checks_digest: bool = False) -> None:
        file.seek(offset)
        self._is_gzipped = is_gzipped
        self._stream: IO[bytes] = io.BufferedReader(_Member(file), CHUNK) if is_gzipped else file
        if not (first := self._stream.readline(16)).startswith(_WARC_START):
            raise DamagedRecordError("no record begins there")
        parsed = _parser.parse(self._stream, first)
        self.fields: dict[str, str] = {name.lower(): value for name, value in parsed.headers}
        length = self.fields.get("content-length", "")[:20]
        if (
            not length.isdecimal()
            or "warc-type" not in self.fields
            or (not is_gzipped and (_is_garbled(parsed.headers) or _contradicts_itself(self.fields)))
        ):
            raise DamagedRecordError("a record's header is not whole")
        self.left = int(length)
        kind, _, self._digest = self.fields.get("warc-block-digest", "").lower().partition(":")
        # A gzip member has a checksum of its own. Tools disagree on the digests of other types of record.
        has_known_digest = self.fields.get("warc-type") == "response" or _CHECKSUM in self.fields
        is_checked = checks_digest and not is_gzipped and has_known_digest
        self._hash = hashlib.new(kind) if is_checked and kind in ("sha1", "sha256") else None

    def uri(self, name: str) -> str:
        """WARC 1.0 put it in angle brackets, as wget still does."""
        value = self.fields.get(name, "")
        return value[1:-1] if value.startswith("<") else value

    def read(self, most: int = CHUNK) -> bytes:
        """The next bytes of the record's block. Empty at its end."""
        return self._counted(self._stream.read(min(most, self.left)))

    def readline(self) -> bytes:
        return self._counted(self._stream.readline(min(_LONGEST_LINE, self.left)))

    def _counted(self, data: bytes) -> bytes:
        if self.left and not data:
            if self._is_gzipped:
                raise SharedMemberError
            raise DamagedRecordError(_CUT)
        self.left -= len(data)
        if self._hash is not None:
            self._hash.update(data)
        return data

    def finish(self) -> None:
        """Check the rest, and leave the file at the next record."""
        while self.left:
            self.read()
        if self._hash is not None:
            spellings = b32encode(self._hash.digest()).decode().lower().rstrip("="), self._hash.hexdigest()
            if self._digest.rstrip("=") not in spellings:
                raise DamagedRecordError("a record does not match its digest")
        if self._is_gzipped:
            while line := self._stream.readline(16):
                if line.strip():
                    raise (
                        SharedMemberError
                        if line.startswith(_WARC_START)
                        else DamagedRecordError(_WRONG_LENGTH)
                    )
            return
        after = self._stream.read(16)
        following = after.lstrip(b"\r\n")
        if after and after == following:
            raise DamagedRecordError(_WRONG_LENGTH)
        self._stream.seek(-len(following), io.SEEK_CUR)


def _is_garbled(fields: list[tuple[str, str]]) -> bool:
    """In other tools' files, no checksum covers the header of an uncompressed record."""
    names = [name.lower() for name, _ in fields]
    if any(names.count(name) > 1 for name in _SINGLE_FIELDS) or _CONTROL.search(
        "".join(map("".join, fields))
    ):
        return True
    kind = fields[names.index("warc-type")][1]
    has_target = "warc-target-uri" in names and ":" in fields[names.index("warc-target-uri")][1]
    return not (has_target and kind.isalpha()) and kind not in ("warcinfo", "metadata")


def _contradicts_itself(fields: dict[str, str]) -> bool:
    if _CHECKSUM in fields:
        return fields[_CHECKSUM] != header_checksum(fields)
    is_response = fields.get("content-type", "").endswith("msgtype=response")
    return is_response and fields["warc-type"] not in (
        "response",
        "revisit",
        "resource",
        "continuation",
        "metadata",
        "request",
    )


def is_gzip(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(len(_GZIP_START)) == _GZIP_START


def begins_as_warc(file: IO[bytes]) -> bool:
    is_gzipped = is_gzip(file)
    file.seek(0)
    try:
        return (_Member(file) if is_gzipped else file).read(len(_WARC_START)) == _WARC_START
    except DamagedRecordError:
        return False


def scan(
    file: IO[bytes], is_gzipped: bool, summarise: Callable[[WarcRecord], Summary]
) -> Iterator[tuple[int, Summary] | Damage]:
    """The offset and summary of each whole record, and each stretch between them that cannot be read."""
    size, offset, damage = file.seek(0, io.SEEK_END), 0, None
    sequence = SequenceChecker(is_gzipped)
    while offset < size:
        try:
            summary = summarise(record := WarcRecord(file, offset, is_gzipped, checks_digest=True))
            record.finish()
        except DamagedRecordError as error:
            damage = damage or Damage(offset, None, str(error))
            sequence.note_damage()
            offset = _find(file, _GZIP_START if is_gzipped else _WARC_START, offset + 1) or size
            continue
        start, offset = offset, file.tell()
        if damage:
            yield damage._replace(end=start)
            damage = None
        if fault := sequence.fault_at(record.fields):
            yield Damage(start, start, fault)
        yield start, summary
    if damage:
        yield damage
    elif sequence.awaits_count:
        yield Damage(size, None, "it ends before the last record of its export")


def count_responses(path: Path) -> int:
    """How many successful responses a file from our own export holds."""
    with path.open("rb") as file, suppress(SharedMemberError):
        starts = scan(file, is_gzip(file), lambda record: record.read(10))
        return sum(each[1] == b"HTTP/1.1 2" for each in starts)
    return 0


def _find(file: IO[bytes], mark: bytes, start: int) -> int | None:
    while True:
        file.seek(start)
        if (found := (chunk := file.read(CHUNK)).find(mark)) >= 0:
            return start + found
        if len(chunk) < CHUNK:
            return None
        start += CHUNK - len(mark)


def unpack(file: IO[bytes], into: IO[bytes]) -> bool:
    """Unpack a gzip file as far as it can be read. Returns whether that is to its end."""
    file.seek(0)
    with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.GzipFile(fileobj=file, mode="rb") as unpacked:
        while chunk := unpacked.read1(CHUNK):
            into.write(chunk)
        return True
    return False
