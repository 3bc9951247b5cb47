"""Where the files that scripts download go."""

import logging
import os
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from pyspider_like.fetcher.file_versions import StartFetch, fetch_if_changed, is_to_be_checked, version_of
from pyspider_like.http.file_target import FileTarget
from pyspider_like.http.guard import Guard
from pyspider_like.http.part_file import PartFile
from pyspider_like.http.transport import OnDone
from pyspider_like.model.page import Page
from pyspider_like.model.paths import confined, is_s3
from pyspider_like.model.task import Hop, Task, WantedFile
from pyspider_like.model.urls import md5string

log = logging.getLogger(__name__)

_VERSIONS_FOLDER = ".versions"  # beside the projects' folders


def files_in(folder: str, guard: Guard) -> "Files":
    if not is_s3(folder):
        return DiskFiles(folder, guard)
    from pyspider_like.fetcher.bucket_files import BucketFiles

    return BucketFiles(folder, guard)


class Files(ABC):
    """The download folder, which has a folder for each project."""

    def __init__(self, guard: Guard) -> None:
        self.unfinished = 0  # jobs in the background, besides the transfers
        self._guard = guard
        self._announced: set[str] = set()

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    @abstractmethod
    def download(self, task: Task, fetch: StartFetch, on_done: OnDone) -> None:
        """Answer a task of `self.download` with the saved file, which is fetched first if need be."""

    def part_file_for(self, task: Task) -> PartFile | None:
        if (wanted := task.options.file) is None or task.asks_robots:
            return None
        if task.project not in self._announced:
            self._announced.add(task.project)
            log.info("%s: saving files in %s", task.project, self._path(task, ""))
        return self._part_file(task, wanted)

    @abstractmethod
    def _part_file(self, task: Task, wanted: WantedFile) -> PartFile: ...

    @abstractmethod
    def _path(self, task: Task, path: str) -> object:
        """That path within the folder of the task's project."""


class DiskFiles(Files):
    """A download folder on a disk."""

    def __init__(self, folder: str, guard: Guard) -> None:
        super().__init__(guard)
        self._folder = os.path.abspath(os.path.expanduser(folder))

    def download(self, task: Task, fetch: StartFetch, on_done: OnDone) -> None:
        def on_fetched(task: Task, answer: Page | Hop) -> None:
            if isinstance(answer, Page) and answer.file and not (page and answer.file is page.file):
                self._note_version(task, version_of(answer))
            on_done(task, answer)

        if (page := self._existing(task)) is None:
            fetch(task, on_fetched)
        elif is_to_be_checked(task, page):
            fetch_if_changed(task, page, self._version(task), fetch, on_fetched)
        else:
            on_done(task, page)

    def _existing(self, task: Task) -> Page | None:
        wanted = task.options.file
        if wanted is None or wanted.overwrite:
            return None
        return self._target(task, wanted).existing_page(task, self._guard)

    def _part_file(self, task: Task, wanted: WantedFile) -> PartFile:
        path, named_in = self._target(task, wanted)
        return PartFile(path, wanted.to_utf8, named_in=named_in)

    def _version(self, task: Task) -> str:
        with suppress(OSError, UnicodeError):
            return self._version_path(task).read_text("utf-8")
        return ""

    def _note_version(self, task: Task, version: str) -> None:
        with suppress(OSError):  # without a note, the file is only fetched once more
            (path := self._version_path(task)).unlink(missing_ok=True)
            if version:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(version, "utf-8")

    def _version_path(self, task: Task) -> Path:
        assert task.options.file is not None
        return Path(self._folder, _VERSIONS_FOLDER, confined(task.project), md5string(task.options.file.path))

    def _target(self, task: Task, wanted: WantedFile) -> FileTarget:
        named_in = None if wanted.named_in is None else self._path(task, wanted.named_in)
        return FileTarget(self._path(task, wanted.path), named_in)

    def _path(self, task: Task, path: str) -> str:
        return os.path.join(self._folder, confined(f"{task.project}/{path}"))
