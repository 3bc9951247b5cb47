"""The loaded scripts of one processor, kept up to date with projectdb."""

import logging
import time
from collections.abc import Mapping
from typing import NamedTuple

from pyspider_like.model.errors import ScriptError
from pyspider_like.model.page import Page
from pyspider_like.model.project import Project
from pyspider_like.script.loading.importer import FindProject
from pyspider_like.script.loading.loader import LoadedScript, digest_of, load
from pyspider_like.script.secret_values import secrets_of

log = logging.getLogger(__name__)

_RETRY_DELAY_FACTOR = 10  # a script that is slow to fail gets a tenth of the processor's time at most


class _LoadFailure(NamedTuple):
    digest: str
    error: str
    until: float


class Scripts:
    def __init__(self, find_project: FindProject, loaded: Mapping[str, LoadedScript]) -> None:
        self._find_project = find_project
        self._loaded = dict(loaded)
        self.secrets: Mapping[str, str] = {}
        self._checked: dict[str, int] = {}
        self._stateless: dict[str, tuple[int, bool]] = {}  # each with the revision that it was read at
        self._failures: dict[str, _LoadFailure] = {}

    def get(self, name: str, revision: int) -> LoadedScript:
        """Each task carries the projects' revision at its dispatch, so projectdb is read only after a change."""
        if revision > self._checked.get(name, -1):
            self._refresh(name)
            self._checked[name] = revision
        return self._loaded[name]

    def is_stateless(self, name: str, revision: int) -> bool:
        """Read from projectdb without loading the script, whose top level may have effects of its own."""
        checked, is_stateless = self._stateless.get(name, (-1, False))
        if revision > checked:
            project = self._find_project(name)
            is_stateless = project is not None and not project.info.shared_state
            self._stateless[name] = revision, is_stateless
        return is_stateless

    def concealed(self, page: Page) -> Page:
        """The page without its secrets, so that it may be stored."""
        script = self._loaded.get(page.task.project)
        secrets = script.secrets if script else secrets_of(page.task)
        return secrets.concealer.page(page) if secrets.used else page

    def _refresh(self, name: str) -> None:
        project = self._find_project(name)
        if project is None:
            raise ScriptError(f"This processor's projectdb has no project {name}.")
        running = self._loaded.get(name)
        if running is not None and running.is_current(project, self._find_project):
            running.set_project(project)
            return
        try:
            self._loaded[name] = self._load(project)
        except ScriptError as error:
            if running is None:
                raise
            log.error("%s This processor keeps the version that it has.", error)
        else:
            if running is not None:
                running.unload()

    def _load(self, project: Project) -> LoadedScript:
        started, digest = time.monotonic(), digest_of(project)
        failure = self._failures.get(project.name)
        if failure is not None and failure.digest == digest and started < failure.until:
            raise ScriptError(failure.error)
        try:
            return load(project, self._find_project, self.secrets)
        except ScriptError as error:
            until = started + (time.monotonic() - started) * _RETRY_DELAY_FACTOR
            self._failures[project.name] = _LoadFailure(digest, str(error), until)
            raise
