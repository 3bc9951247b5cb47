"""The archived pages, which resultdb holds beside the results."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from pyspider_like.model.archive import EXPORT_ONLY, ArchivedRequest, request_of, unpack_page
from pyspider_like.model.page import ArchivedPage, Page
from pyspider_like.model.task import Options, Task
from pyspider_like.storage import archive_writes
from pyspider_like.storage.database import Database, in_chunks
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.statements import Lookup
from pyspider_like.storage.tables import archived_bodies, archived_pages

_c, _b = archived_pages.c, archived_bodies.c
_IS_LATEST = _c.replaced.is_(None)
_PAGES = select(
    _c.taskid, _c.url, _c.callback, _c.fetched, _c.response, _c.digest, _b.body, _b.rendering
).join_from(archived_pages, archived_bodies, (_b.project == _c.project) & (_b.digest == _c.digest))
_LATEST = Lookup(
    _PAGES.where(
        _c.project == bindparam("name"), _IS_LATEST, _c.taskid.in_(bindparam("ids", expanding=True))
    ),
    *("name", "ids"),
)
_PAGES_AT_ONCE = 16


class ArchiveEntry(NamedTuple):
    """An archived page. Secrets are marks in it, and URLs have no password, but its head may hold cookies."""

    page: Page  # its task has only the project, id, URL and callback. With a reason, it has only its URL
    fetched: float
    request: ArchivedRequest


class ArchiveStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def has_pages(self, project: str) -> bool:
        query = (
            select(_c.id)
            .where(_c.project == project, _IS_LATEST, ~_c.digest.startswith(EXPORT_ONLY))
            .limit(1)
        )
        with self._database.transaction() as connection:
            return connection.scalar(query) is not None

    def put_back_good_pages(self, project: str) -> None:
        with self._database.transaction() as connection:
            state = ResultState.lock(connection, project)
            archive_writes.put_back_good_pages(connection, state)
            state.save(connection)

    def fetched(self, project: str, taskid: str) -> float | None:
        """When a task's latest page was fetched, if it has one. `taskid` may have its password masked."""
        with self._database.transaction() as connection:
            own = _c.project == project, _c.taskid == unmasked(connection, _c.taskid, project, taskid)
            when: float | None = connection.scalar(select(_c.fetched).where(*own, _IS_LATEST).limit(1))
        return when

    def latest(self, project: str, taskids: Sequence[str]) -> dict[str, ArchivedPage]:
        """The latest pages that a callback can run on, by task id, and still compressed."""
        with self._database.transaction() as connection:
            pages = {
                taskid: ArchivedPage(*page)
                for ids in in_chunks(taskids)
                for taskid, _, *page in _LATEST.rows(connection, project, among=ids)
            }
        return {taskid: page for taskid, page in pages.items() if not page.digest.startswith(EXPORT_ONLY)}

    def read(
        self, project: str, step: int | None = None, since: float | None = None
    ) -> Generator[ArchiveEntry, None, None]:
        """Stream one snapshot of each task's latest page, in the order they were stored. With `step`, of the pages
        that were the latest at its end."""
        query = _PAGES.where(_c.project == project).order_by(_c.id)
        if step is not None:
            query = query.where(_c.step <= step, _IS_LATEST | (_c.replaced > step))
        else:
            query = query.where(_IS_LATEST)
        if since is not None:
            query = query.where(_c.fetched >= since)
        with self._database.streaming(query, _PAGES_AT_ONCE) as rows:
            for taskid, url, *columns in rows:
                archived = ArchivedPage(*columns)
                task = Task(project, taskid, url, Options(archived.callback))
                yield ArchiveEntry(unpack_page(archived, task), archived.fetched, request_of(archived))
