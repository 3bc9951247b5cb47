"""A project's own sites, and the warning when its credentials are withheld from another."""

import logging
from collections.abc import Iterable

from sqlalchemy import Connection

from pyspider_like.model.credentials import OwnSites, withheld_warning
from pyspider_like.model.project import ON_FINISHED
from pyspider_like.model.task import Kind, Task
from pyspider_like.model.urls import WEB_SCHEMES, origin_of
from pyspider_like.storage import sites

log = logging.getLogger(__name__)

_MOST_HOSTS_NAMED = 200


def asks_for_start_urls(task: Task) -> bool:
    """Whether it is `on_start`, a timer or the operator's message. `on_finished` often reports to another site."""
    return task.options.from_operator or (task.options.kind is Kind.CALL and task.taskid != ON_FINISHED)


class StartSites:
    """The start URLs' origins. They are always stored, but read only if the project has credentials."""

    def __init__(self, project: str, credentials_for: tuple[str, ...]) -> None:
        self._project = project
        self._credentials_for = credentials_for
        self._own: OwnSites | None = None
        self._told: set[str] = set()

    def own(self, connection: Connection) -> OwnSites:
        if self._own is None:
            self._own = OwnSites(sites.read_start_origins(connection, self._project), self._credentials_for)
        return self._own

    def add(self, connection: Connection, urls: Iterable[str]) -> None:
        origins = {origin_of(url) for url in urls if url.startswith(WEB_SCHEMES)}
        sites.add_start_origins(connection, self._project, list(origins))
        if self._own is not None:
            self._own.add(origins)

    def tell_withheld(self, url: str, names: list[str]) -> None:
        origin = origin_of(url)
        if origin in self._told or len(self._told) >= _MOST_HOSTS_NAMED:
            return
        self._told.add(origin)
        last = " Further hosts are not named." if len(self._told) == _MOST_HOSTS_NAMED else ""
        log.warning("%s: %s%s", self._project, withheld_warning(url, names), last)
