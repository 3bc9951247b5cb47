"""A body on its way to a file. It is written under a hidden name, and renamed once it is complete."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from urllib.parse import quote, unquote

from msgspec import structs

from pyspider_like.http.disposition import filename_in, with_filename
from pyspider_like.http.file_limits import FileLimits, FileTooLargeError
from pyspider_like.http.file_target import FileTarget
from pyspider_like.http.no_file import WITHOUT_FILE, refuse_web_page, start_of
from pyspider_like.model.errors import PageError
from pyspider_like.model.headers import find_header
from pyspider_like.model.page import Page, SavedFile, failed_page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Pairs
from pyspider_like.model.urls import md5string

_PARTIAL, _NO_SUCH_RANGE = 206, 416
_WORTH_RESUMING = 2**16
_LARGEST_ERROR_PAGE = 2**20
_BUFFER_BYTES = 2**20
_WRITE_BACK_BYTES = 16 * 2**20
_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class BadPartError(Exception):
    """The server's part does not complete the file."""


class PartFile:
    """The `BodySink` of one attempt. With no `path` it writes nothing, and only passes the body to `on_chunk`."""

    def __init__(
        self,
        path: str | None,
        to_utf8: bool = False,
        on_chunk: Callable[[bytes], object] | None = None,
        named_in: str | None = None,
    ) -> None:
        self.path = path
        self.size = 0
        self.expected: int | None = None
        self.received = 0  # bytes of this response, before decoding
        self.has_own_limit = False  # its task sets max_body_size, which takes the place of FileLimits
        self.is_saving: bool | None = None  # None until the response's head has been checked
        self.error: BaseException | None = None
        self.error_page = bytearray()  # the start of a body that is not the file's
        self._limits: FileLimits | None = None
        self._to_utf8 = to_utf8
        self._on_chunk = on_chunk
        self._target = FileTarget(path or "", named_in)
        self._filename: str | None = None  # the server's, which the answer with the rest may not repeat
        self._part = self._target.part_path
        self._note = f"{self._part}-of"  # says which version of which URL the part is of
        self._file: FileIO | None = None
        self._version = ""
        self._url_id = ""
        self._is_noted = False
        self._is_resuming = False
        self._held: list[bytes] = []
        self._written_back = 0

    @property
    def can_resume(self) -> bool:
        return bool(self._version and self.size)

    def expect_response(self, method: str) -> None:
        self.is_saving, self.error = False if method == "HEAD" else None, None
        self.error_page.clear()

    def receive(self, head: bytes, chunk: bytes) -> bool:
        try:
            if self.is_saving is None:
                self.is_saving = self._begin(int(head.split(None, 2)[1]), head)
            if self.is_saving:
                self._write(chunk)
            elif len(self.error_page) <= _LARGEST_ERROR_PAGE:
                self.error_page += chunk
        except BaseException as error:  # it cannot pass through the client's C code
            self.error = error
        return self.error is None

    def resuming_headers(self, url: str) -> Pairs:
        """The headers with which a GET asks for the rest of an earlier attempt's part, if the file is unchanged."""
        self._url_id = md5string(url)
        if self.path and not self._is_resuming:
            with suppress(OSError), open(self._note, encoding="latin-1") as note:
                self._is_noted = True
                first, _, filename = note.read().partition("\n")
                url_id, _, version = first.partition(" ")
                if url_id == self._url_id and self._claim():
                    self._version, self._is_resuming = version, self.size > 0
                    self._filename = unquote(filename) or None
        return (("Range", f"bytes={self.size}-"), ("If-Range", self._version)) if self._is_resuming else ()

    def _begin(self, status_code: int, head: bytes) -> bool:
        """Whether this response's body is the file's."""
        if self._is_resuming and status_code in (_PARTIAL, _NO_SUCH_RANGE):
            found = _RANGE.fullmatch(find_header(head, "content-range") or "")
            if not found or int(found[1]) != self.size or _range_validator(head) not in ("", self._version):
                self.discard()
                raise BadPartError("the server cannot go on where the file broke off, so it starts over")
            self.expected = int(found[2])
            self._set_limits(self.expected, head)
            return True
        if not 200 <= status_code < 300 or (self.path and status_code in WITHOUT_FILE):
            return False
        if status_code == _PARTIAL and self._url_id and not _is_whole(head):
            self.discard()
            raise BadPartError("the server sent only a part of the file, though asked for all of it")
        is_encoded = find_header(head, "content-encoding") not in (None, "identity")
        length = find_header(head, "content-length") or ""
        self.expected = int(length) if length.isdecimal() and not is_encoded else None
        self._set_limits(int(length) if length.isdecimal() else 0, head)
        if self.path:
            if self._file is None and not self._claim():  # another process is writing the same file
                self._part, self._url_id, self._is_noted = f"{self._part}{os.urandom(4).hex()}", "", False
                self._file = FileIO(self._part, "a")
            self._drop_note()
            if self.size and self._file:
                self._file.truncate(0)
            self.size, self._is_resuming, self._filename = 0, False, filename_in(head)
            self._version = _range_validator(head) if self._url_id and not is_encoded else ""
            if self.expected is None or self.expected > _WORTH_RESUMING:
                self._write_note()
        return True

    def _write(self, chunk: bytes) -> None:
        if self._on_chunk is not None and chunk:
            self._on_chunk(chunk)
        self.size += len(chunk)
        if self._limits is not None:
            self._limits.check(self.size, self.received)
        if self._file is not None:
            self._held.append(chunk)
            # Chunks are small, so a large file's are buffered. A crash loses only the buffer.
            if self.size < _BUFFER_BYTES or len(self._held) * len(chunk) >= _BUFFER_BYTES:
                self._flush()

    def read_back(self) -> bytes:
        """What has arrived, for a small file. Empty if the disk fails, which `sync` then reports."""
        held = b"".join(self._held)
        with suppress(OSError), open(self._part, "rb") as part:
            return part.read() + held
        return b""

    def start_writing_back(self) -> None:
        """So that a later sync has little to wait for."""
        if sys.platform == "linux" and self._file is not None:
            with suppress(OSError):
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self._written_back = self.size

    def sync(self, page: Page) -> Page:
        """Blocks until the whole file is on the disk. Returns the page to publish, or a failed one."""
        assert self.path is not None and self._file is not None
        if self._is_resuming and self.size != self.expected:
            return unsaved(page, self, BadPartError(f"the server sent only up to byte {self.size:,}"))
        head, status_code = page.head, page.status_code
        if self._is_resuming:
            head, status_code = with_filename(head, self._filename), 200
        try:
            self._flush()
            self._drop_note()
            if refusal := refuse_web_page(page, self._part, lambda: self._start_of_saved(page.task.url)):
                self.discard()
                return refusal
            if self._to_utf8:
                from pyspider_like.http.recoding import recode_file

                head, self.size = recode_file(self._part, head), os.path.getsize(self._part)
            os.fsync(self._file.fileno())
        except OSError as error:
            return unsaved(page, self, error)
        except BaseException as error:  # even a library's panic, or the files of this batch would never end
            self.discard()
            cause = error if isinstance(error, PageError) else repr(error)
            return failed_page(page.task, Reason.BAD_PAGE, f"it cannot be converted: {cause}", page.elapsed)
        return structs.replace(page, status_code=status_code, head=head)

    def publish(self, page: Page) -> Page:
        assert self.path is not None and self._file is not None
        try:
            if sys.platform == "win32":  # which renames no open file
                self._file.close()
            path = self._target.publish(self._part, page.task.url, self._filename)
            self._close()
        except OSError as error:
            return unsaved(page, self, error)
        return structs.replace(page, file=SavedFile(path, self.size))

    def leave(self) -> None:
        """Keep the part if a later attempt can resume it, or else delete it."""
        if self._file is not None and self.can_resume:
            with suppress(OSError):
                self._flush()
                self._write_note()
                self._close()
        self.discard()

    def discard(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._drop_note()
                os.unlink(self._part)
            self._close()

    def _start_of_saved(self, url: str) -> bytes:
        return start_of(found[0]) if (found := self._target.find(url)) else b""

    def _set_limits(self, announced: int, head: bytes) -> None:
        if self.path and not self.has_own_limit:
            self._limits = FileLimits(self.path, announced, bool(find_header(head, "content-encoding")))

    def _claim(self) -> bool:
        """Open the part, unless another process has it."""
        try:
            file = FileIO(self._part, "a")
        except FileNotFoundError:
            os.makedirs(os.path.dirname(self._part), exist_ok=True)
            file = FileIO(self._part, "a")
        with suppress(BlockingIOError, FileNotFoundError):
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            facts = os.fstat(file.fileno())
            if os.path.samestat(facts, os.stat(self._part)):  # or it was just finished
                self._file, self.size = file, facts.st_size
                return True
        file.close()
        return False

    def _flush(self) -> None:
        data = b"".join(self._held)
        self._held.clear()
        while data and self._file:  # a full disk takes a short write, and raises only on the next
            data = data[self._file.write(data) :]
        if self.size - self._written_back > _WRITE_BACK_BYTES:
            self.start_writing_back()

    def _write_note(self) -> None:
        if self._version and not self._is_noted:
            self._is_noted = True  # first, since a full disk leaves an empty note to be dropped
            with open(self._note, "w", encoding="latin-1") as note:
                note.write(f"{self._url_id} {self._version}\n{quote(self._filename or '')}")

    def _drop_note(self) -> None:
        if self._is_noted:
            self._is_noted = False
            with suppress(FileNotFoundError):
                os.unlink(self._note)

    def _close(self) -> None:
        self._held.clear()
        if file := self._file:
            self._file = None
            file.close()


def _is_whole(head: bytes) -> bool:
    found = re.fullmatch(r"bytes 0-(\d+)/(\d+)", find_header(head, "content-range") or "")
    return found is not None and int(found[1]) + 1 == int(found[2])


def _range_validator(head: bytes) -> str:
    """If-Range takes no weak ETag."""
    etag = find_header(head, "etag") or ""
    version = etag if etag.startswith('"') else find_header(head, "last-modified") or ""
    return version if version.isascii() and version.isprintable() else ""


def unsaved(page: Page, part_file: PartFile, error: BaseException) -> Page:
    """The failed page for a file that could not be saved."""
    if isinstance(error, BadPartError):
        part_file.leave()
        return failed_page(page.task, Reason.TRUNCATED_BODY, str(error), page.elapsed)
    part_file.discard()
    if isinstance(error, FileTooLargeError):
        return failed_page(page.task, Reason.BODY_TOO_LARGE, str(error), page.elapsed)
    if not isinstance(error, OSError):
        return failed_page(page.task, Reason.SCRIPT_ERROR, f"stream_callback raised {error!r}", page.elapsed)
    is_clash = isinstance(error, FileExistsError | NotADirectoryError | IsADirectoryError)
    cause = "a file and a folder would need the same name" if is_clash else error.strerror or error
    return failed_page(
        page.task, Reason.FILE_ERROR, f"{part_file.path} cannot be written: {cause}", page.elapsed
    )
