"""Where a download is saved, and how a later run finds it again when the server chose its name."""

import errno
import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from unicodedata import normalize

import msgspec

from pyspider_like.http.disposition import with_filename
from pyspider_like.http.guard import Guard
from pyspider_like.model.page import Page, SavedFile, failed_page
from pyspider_like.model.paths import derived
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task
from pyspider_like.model.urls import md5string

# The command writes these two beside the files, so no server may have their names.
FAILURES_LIST = "failed-downloads.txt"
NAMES_LIST = "server-names.txt"
NOTES_FOLDER = ".server-names"


class _Note(msgspec.Struct, frozen=True):
    download: str = ""  # the path of its target, within the folder
    filename: str = ""  # as the server gave it
    saved_as: str = ""  # if that name was used: the same, or one that was free


class _NameNotes:
    """What servers have named the files of one folder. Each note is a small file, so nothing is read whole."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.join(folder, NOTES_FOLDER)

    def of(self, download: str) -> _Note:
        return self._read(self._download_path(download))

    def holder_of(self, name: str) -> _Note:
        """The note of the download that was last saved under this name by its server's choice."""
        return self._read(self._holder_path(name))

    def write(self, note: _Note) -> None:
        os.makedirs(self.folder, exist_ok=True)
        holder = [self._holder_path(note.saved_as)] if note.saved_as else []
        for path in (*holder, self._download_path(note.download)):
            with open(path, "wb") as file:
                file.write(msgspec.json.encode(note))

    def forget(self, download: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._download_path(download))

    def release(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._holder_path(name))

    def _download_path(self, download: str) -> str:
        return os.path.join(self.folder, md5string(download.encode(errors="surrogateescape")))

    def _holder_path(self, name: str) -> str:
        """Names that are equal on Windows or macOS share one note, and so clash on every system."""
        return f"{self._download_path(normalize('NFC', name.casefold()))}.holder"

    def _read(self, path: str) -> _Note:
        try:
            with open(path, "rb") as file:
                return msgspec.json.decode(file.read(), type=_Note)
        except (OSError, ValueError):
            return _Note()


class FileTarget(NamedTuple):
    path: str  # the download's identity, and its place unless the server's name is used
    named_in: str | None = None  # the folder above `path` in which it takes the server's name

    @property
    def part_path(self) -> str:
        folder, name = os.path.split(self.path) if self.named_in is None else (self.named_in, self._below)
        return os.path.join(folder, f".{md5string(os.fsencode(name))}.part")

    @property
    def _below(self) -> str:
        return os.path.relpath(self.path, self.named_in).replace(os.sep, "/")

    def find(self, url: str) -> tuple[str, str] | None:
        """The saved file's path, and the server's name for it."""
        return self._named_file() or self._plain_file(url)

    def existing_page(self, task: Task, guard: Guard) -> Page | None:
        """The page for a file that exists already, and so is not fetched."""
        try:
            if (found := self.find(task.url)) is None:
                return None
            file = SavedFile(found[0], os.path.getsize(found[0]))
        except OSError as error:
            return failed_page(task, Reason.FILE_ERROR, f"{self.path} cannot be used: {error.strerror}")
        return page_of_existing(task, file, found[1], guard)

    def publish(self, part: str, url: str, filename: str | None) -> str:
        """Rename a complete file, and return where it is."""
        if filename and self.named_in is not None:
            return self._publish_named(part, self.named_in, filename)
        folder, name = os.path.split(self.path)
        if self.named_in is not None:
            os.makedirs(folder, exist_ok=True)
            _NameNotes(self.named_in).forget(self._below)
        notes = _NameNotes(folder)
        if os.path.isdir(notes.folder):
            self._check_holder(notes, url)
            notes.forget(name)
        if filename:
            notes.write(_Note(name, filename))
        os.replace(part, self.path)
        return self.path

    def _named_file(self) -> tuple[str, str] | None:
        if self.named_in is None:
            return None
        notes = _NameNotes(self.named_in)
        note = notes.of(self._below)
        path = os.path.join(self.named_in, note.saved_as)
        # Once the user has deleted it, another download may have taken the name.
        is_ours = note.saved_as and notes.holder_of(note.saved_as) == note
        return (path, note.filename) if is_ours and os.path.isfile(path) else None

    def _plain_file(self, url: str) -> tuple[str, str] | None:
        if not os.path.isfile(self.path):
            return None
        folder, name = os.path.split(self.path)
        notes = _NameNotes(folder)
        if not os.path.isdir(notes.folder):
            return self.path, ""
        self._check_holder(notes, url)
        filename = notes.of(name).filename
        if not filename or self.named_in is None:
            return self.path, filename
        path = self._publish_named(self.path, self.named_in, filename)  # an earlier run did not use the name
        notes.forget(name)
        return path, filename

    def _check_holder(self, notes: _NameNotes, url: str) -> None:
        """A file that has `path` by its server's choice is neither taken for this download's, nor replaced."""
        name = os.path.basename(self.path)
        holder = notes.holder_of(name)
        if holder.saved_as == name and holder.download != derived(url):
            if os.path.exists(self.path):
                raise OSError(errno.EBUSY, "another download has that name, which its server gave it")
            notes.release(name)

    def _publish_named(self, source: str, folder: str, filename: str) -> str:
        from filelock import FileLock

        try:
            os.fsencode(filename)
        except UnicodeError:
            raise OSError(errno.EILSEQ, f"this locale cannot spell {filename!a}. Use a UTF-8 one") from None
        notes = _NameNotes(folder)
        os.makedirs(notes.folder, exist_ok=True)
        with FileLock(os.path.join(notes.folder, "lock")):  # several fetchers may share the folder
            name = self._free_name(notes, folder, filename)
            # The note comes first. A file without one would be fetched again, under a second name.
            notes.write(_Note(self._below, filename, name))
            os.replace(source, path := os.path.join(folder, name))
        return path

    def _free_name(self, notes: _NameNotes, folder: str, filename: str) -> str:
        """No file is replaced but an earlier version of this download."""
        download = self._below

        def is_free(name: str) -> bool:
            holder = notes.holder_of(name)
            if (holder.download, holder.saved_as) == (download, name):
                return True
            paths = (os.path.join(folder, each) for each in (name, holder.saved_as) if each)
            return not any(map(os.path.lexists, paths)) and name.casefold() not in (FAILURES_LIST, NAMES_LIST)

        earlier = notes.of(download)
        usual = [earlier.saved_as, filename] if earlier.filename == filename else [filename]
        return next(filter(is_free, itertools.chain(usual, marked_names(filename, download))))


def marked_names(filename: str, download: str) -> Iterator[str]:
    """The names that a download tries when the one that its server gave is taken."""
    stem, ending = os.path.splitext(filename)
    if stem.lower().endswith(".tar"):
        stem, ending = stem[:-4], stem[-4:] + ending
    return (f"{stem}~{md5string(f'{count} {download}')[:8]}{ending}" for count in itertools.count())


def page_of_existing(task: Task, file: SavedFile, filename: str, guard: Guard) -> Page:
    # The address that the file came from is not kept, so its links are trusted only if its URL is plainly private.
    is_public = not guard.names_private(task.url)
    return Page(task, task.url, head=with_filename(b"", filename), links_public_only=is_public, file=file)
