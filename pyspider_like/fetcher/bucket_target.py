"""Which object a download is stored as, and how a later run finds it again when the server chose its name."""

from typing import NamedTuple
from unicodedata import normalize

from pyspider_like.http.file_target import NOTES_FOLDER, marked_names
from pyspider_like.model.paths import derived
from pyspider_like.model.urls import md5string
from pyspider_like.storage.s3 import ObjectFacts, S3Error, S3Path


class BucketTarget(NamedTuple):
    """As `FileTarget`. A bucket has no locks, so a name belongs to whoever first creates the note of its holder."""

    path: S3Path  # the download's identity, and its place unless the server's name is used
    named_in: S3Path | None = None  # the folder above `path` in which it takes the server's name

    def find(self, url: str) -> tuple[S3Path, ObjectFacts] | None:
        if self.named_in is not None and (name := self._note(self.named_in).read()):
            named = self.named_in / name.decode()
            if facts := named.facts():
                return named, facts
        if (facts := self.path.facts()) is None:
            return None
        self._check_holder(url)
        if self.named_in is None or not facts.filename:
            return self.path, facts
        named = self._claim(self.named_in, facts.filename)  # an earlier run did not use the name
        self.path.rename(named)
        return named, facts

    def place(self, url: str, filename: str) -> S3Path:
        """Where to store what has been fetched."""
        if self.named_in is None:
            self._check_holder(url)
        elif filename:
            return self._claim(self.named_in, filename)
        else:
            self._note(self.named_in).write(b"")  # an earlier version may have had a name
        return self.path

    def _below(self, folder: S3Path) -> str:
        return self.path.key.removeprefix(f"{folder.key}/")

    def _note(self, folder: S3Path) -> S3Path:
        """The note that holds the name under which this download is stored."""
        return folder / NOTES_FOLDER / md5string(self._below(folder))

    def _check_holder(self, url: str) -> None:
        """An object that has `path` by its server's choice is neither taken for this download's, nor replaced."""
        name, _, download = (_holder_note(self.path).read() or b"").decode().partition("\n")
        if name == self.path.name and download != derived(url) and self.path.facts():
            raise S3Error(
                f"Cannot use {self.path}: another download has that name, which its server gave it."
            )

    def _claim(self, folder: S3Path, filename: str) -> S3Path:
        """No object is replaced but an earlier version of this download."""
        download = self._below(folder)

        def is_ours(name: str) -> bool:
            note, holding = _holder_note(folder / name), f"{name}\n{download}".encode()
            if (holder := note.read()) is not None:
                return holder == holding
            return (folder / name).facts() is None and note.write(holding, only_if_new=True)

        name = filename if is_ours(filename) else next(filter(is_ours, marked_names(filename, download)))
        # The note comes first. An object without one would be fetched again.
        self._note(folder).write(name.encode())
        return folder / name


def _holder_note(path: S3Path) -> S3Path:
    """Names that are equal on Windows or macOS share one note, so that the folder can be copied there."""
    return path.parent / NOTES_FOLDER / f"{md5string(normalize('NFC', path.name.casefold()))}.holder"
