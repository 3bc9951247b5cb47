"""A site's pages as a folder of Markdown files, named as their URLs are."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from pyspider_like.export.files import whole_file
from pyspider_like.model.errors import ConfigError
from pyspider_like.model.paths import confined
from pyspider_like.model.urls import md5string
from pyspider_like.model.wording import counted
from pyspider_like.storage.results import Result

RECORD = ".pyspider-like.json"
_PAGE_ENDING = re.compile(r"(?<=.)\.(?:[sx]?html?|md)\Z", re.IGNORECASE)
_LONGEST_FOLDERS = 400  # in bytes
_DEEPEST = 20
_MOST_EDITS = 1000  # of one page
_INDEX = re.compile(r"(?<=/)index\.(?:[sx]?html?|php)\b")


class _Written(msgspec.Struct, omit_defaults=True):
    path: str
    digest: str = ""
    is_doubtful: bool = False  # only broken runs have found it, so it is nothing to compare with


class _MarkdownPage(msgspec.Struct):
    title: str = ""
    markdown: str = ""


_Record = dict[str, dict[str, _Written]]  # by project and URL


class FolderReport(NamedTuple):
    notes: list[str]  # what the user should know
    fault: str = ""  # why the run is broken, where only the earlier files show it


class MarkdownFolder:
    """A record in the folder lists the files that were written, so that no other is replaced or deleted, and so
    that a page keeps its name. A bad path raises at once, before any work is done."""

    def __init__(self, path: Path, project: str) -> None:
        self._path, self._project = path, project
        with self._explaining():
            path.mkdir(parents=True, exist_ok=True)
            self._root = path.resolve()
            if not os.access(path, os.W_OK | os.X_OK):
                raise ConfigError(f"Cannot write in {path}: Permission denied.")
            self._read_record()

    def write(
        self,
        results: Callable[[], Iterable[Result]],
        is_broken: bool,
        is_whole: bool,
        is_cut_short: bool = False,
    ) -> FolderReport:
        """Only a whole run shows what has left the site. One that is cut short is not expected to reach it all."""
        with self._explaining():
            record = self._read_record()
            files = record.setdefault(self._project, {})
            earlier, before = set(files), self._earlier_texts(files)
            now, gone = _texts_and_gone(results())
            duplicates = {url for url in now if _is_duplicate_index(url, now)}
            compared = {
                url: text for url, text in before.items() if url in now or url in gone or not is_cut_short
            }
            fault = "" if is_broken else self._fault(compared, now)
            is_broken = is_broken or bool(fault)
            live = now.keys() - duplicates
            blank = {url for url in live if before.get(url) and not now[url]}
            taken = {_folded(each.path) for pages in record.values() for each in pages.values()}
            for url in sorted(live, key=lambda url: (len(url), url)):
                if url not in files or not self._is_usable(files[url].path, is_ours=True):
                    files[url] = _Written(self._claim(_names(url), taken, url), is_doubtful=True)
            self._save(record)  # first, or a crash would leave files that seem to be someone else's
            fresh = live - (earlier if is_broken else blank)
            edits = 0
            for result in results():
                if result.url in fresh and not result.gone:
                    edits += self._write_page(result, files[result.url], taken)
                    files[result.url].is_doubtful = is_broken
            absent = earlier - live
            # A page that has gone blank may have been the only way to those that are absent.
            left = absent if is_whole and live and not blank else absent & (gone | duplicates)
            deleted = 0 if is_broken else sum(self._remove(files.pop(url)) for url in left)
            self._save(record)
        if is_broken and earlier:
            note = f"The files that were in {self._path} are left as they were, since the run is broken."
            return FolderReport([note], fault)
        notes = [f"The folder {self._path} has {counted(len(live), 'page')} from this crawl."]
        if deleted:
            notes.append(f"This run deleted {counted(deleted, 'file')} of pages that have left the results.")
        if kept := len(absent - left):
            notes.append(f"It keeps {counted(kept, 'earlier file')} that this run did not reach.")
        if blank:
            notes.append(f"It keeps the earlier text of {counted(len(blank), 'page')} that came back blank.")
        if edits:
            notes.append(f"It moved your edits of {counted(edits, 'changed page')} to .edited.md files.")
        return FolderReport(notes)

    def _earlier_texts(self, files: dict[str, _Written]) -> dict[str, str]:
        """The digest of each page's text, by URL. A file that someone has deleted cannot be lost, so it is left out."""
        return {
            url: _digest(file.read_bytes().partition(b"\n---\n")[2].decode(errors="replace"))
            for url, written in files.items()
            if not written.is_doubtful
            and self._is_usable(written.path, is_ours=True)
            and (file := self._root / written.path).exists()
        }

    def _fault(self, before: dict[str, str], now: dict[str, str]) -> str:
        """Why the new texts should not replace the earlier ones, or empty. An error page often comes with a 200."""
        changed = {url: now[url] for url in before if url in now and now[url] != before[url]}
        commonest = Counter(filter(None, changed.values())).most_common(1)
        alike = [before[url] for url, text in changed.items() if commonest and text == commonest[0][0]]
        losses = {
            "missing": len(before.keys() - now.keys()),
            "blank": sum(not text for text in changed.values()),
            "replaced by one and the same text": len(alike) if len(set(alike)) > 1 else 0,
        }
        if 2 * sum(losses.values()) <= len(before):
            return ""
        what = " and ".join(
            f"{count:,} {'is' if count == 1 else 'are'} {how}" for how, count in losses.items() if count
        )
        return (
            f"Of {counted(len(before), 'earlier page')} in {self._path}, {what}. "
            "If that is right, empty the folder or choose a new one, and crawl again."
        )

    def _claim(self, names: Iterable[str], taken: set[str], url: str) -> str:
        for path in names:
            if _folded(path) not in taken and self._is_usable(path, is_ours=False):
                taken.add(_folded(path))
                return path
        raise ConfigError(f"{self._path} has other files under every name for {url}. Choose an empty folder.")

    def _is_usable(self, path: str, is_ours: bool) -> bool:
        """Not through a symbolic link, which could lead out of the folder, nor where a file is in the way."""
        file = self._root / path
        if path != confined(path) or not path.endswith(".md") or os.path.realpath(file) != str(file):
            return False
        if file.exists():
            return is_ours and file.is_file()
        return next(folder for folder in file.parents if folder.exists()).is_dir()

    def _write_page(self, result: Result, written: _Written, taken: set[str]) -> bool:
        """Returns whether it moved an edited file out of the way."""
        page = msgspec.json.decode(result.result, type=_MarkdownPage)
        # A JSON string is also a valid YAML string.
        url, title = msgspec.json.encode(result.url), msgspec.json.encode(page.title)
        content = b"---\nurl: %b\ntitle: %b\n---\n\n%b\n" % (url, title, page.markdown.rstrip().encode())
        file = self._root / written.path
        digest, present = md5string(content), md5string(file.read_bytes()) if file.exists() else None
        is_edited = bool(written.digest) and present not in (None, written.digest, digest)
        if is_edited:
            if digest == written.digest:
                return False
            names = (
                confined(f"{written.path[:-3]}.edited{number or ''}.md") for number in range(_MOST_EDITS)
            )
            file.rename(self._root / self._claim(names, taken, result.url))
        if present != digest:  # an unchanged page keeps its time
            file.parent.mkdir(parents=True, exist_ok=True)
            # Not synced, as `whole_file` would: for thousands of files that takes longer than the crawl.
            part = file.with_name(f".{os.getpid()}.part")
            try:
                part.write_bytes(content)
                part.replace(file)
            finally:
                part.unlink(missing_ok=True)
        written.digest = digest
        return is_edited

    def _remove(self, written: _Written) -> bool:
        """A file that someone has edited is theirs now."""
        file = self._root / written.path
        is_ours = self._is_usable(written.path, is_ours=True) and file.exists()
        if not is_ours or md5string(file.read_bytes()) != written.digest:
            return False
        file.unlink()
        with suppress(OSError):  # at the first folder that is not empty
            for folder in Path(written.path).parents[:-1]:
                (self._root / folder).rmdir()
        return True

    def _read_record(self) -> _Record:
        try:
            return msgspec.json.decode((self._root / RECORD).read_bytes(), type=_Record)
        except FileNotFoundError:
            return {}
        except msgspec.MsgspecError:
            raise ConfigError(
                f"{self._path / RECORD}, which lists the files that were written there, is damaged. "
                "Choose an empty folder."
            ) from None

    def _save(self, record: _Record) -> None:
        if (self._root / RECORD).is_symlink():
            (self._root / RECORD).unlink()
        with whole_file(self._root / RECORD) as file:
            file.write(msgspec.json.encode(record, order="sorted"))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(f"Cannot write in {self._path}: {error.strerror}.") from None


def _texts_and_gone(results: Iterable[Result]) -> tuple[dict[str, str], set[str]]:
    texts: dict[str, str] = {}
    gone: set[str] = set()
    for result in results:
        if result.gone:
            gone.add(result.url)
        else:
            texts[result.url] = _digest(msgspec.json.decode(result.result, type=_MarkdownPage).markdown)
    return texts, gone


def _digest(markdown: str) -> str:
    """Empty for a blank page. A page's links to itself differ under /docs/ and /docs/index.html."""
    text = _INDEX.sub("", markdown.strip())
    return md5string(text) if text else ""


def _is_duplicate_index(url: str, texts: dict[str, str]) -> bool:
    """Whether it is an index.html that only repeats its folder's own page."""
    plain = _INDEX.sub("", url)
    return plain != url and texts.get(plain) == texts[url]


def _names(url: str) -> Iterator[str]:
    """Paths for a page's file, the best first. One with a digest cannot clash with another URL's."""
    address = urlsplit(url)
    *folders, name = [re.sub(r"[/\\]", "_", unquote(part)) for part in address.path.split("/")]
    # Never hidden, or a site could write a .git; and a folder is never named as a file is.
    folders = [re.sub(r"(?i)\A\.|(?<=\.md)\Z", "_", folder) for folder in folders if folder]
    stem = re.sub(r"\A\.", "_", _PAGE_ENDING.sub("", name)) or "index"
    del folders[_DEEPEST:]
    while len(confined("/".join(folders)).encode()) > _LONGEST_FOLDERS:
        folders.pop()
    marked = f"{stem}~{md5string(url)[:16]}.md"
    if not address.query:
        yield confined("/".join([*folders, f"{stem}.md"]))
    yield confined("/".join([*folders, marked]))
    yield confined(marked)


def _folded(path: str) -> str:
    """Names that differ only in case or in Unicode form are one file on macOS and Windows."""
    return unicodedata.normalize("NFC", path).casefold()
