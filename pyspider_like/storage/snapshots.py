"""Reading all of a project's results, for an export."""

from collections.abc import Generator, Iterable

from msgspec import Raw
from sqlalchemy import select

from pyspider_like.storage.database import Database
from pyspider_like.storage.results import Result
from pyspider_like.storage.tables import results

_c = results.c
_ROWS = select(_c.taskid, _c.url, _c.result, _c.updatetime).where(_c.result.is_not(None)).order_by(_c.id)


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, projects: Iterable[str], since: float | None = None) -> Generator[Result, None, None]:
        """Each project's results as they were at one moment, oldest first."""
        query = _ROWS if since is None else _ROWS.where(_c.updatetime >= since)
        for project in projects:
            with self._database.streaming(query.where(_c.project == project)) as rows:
                for taskid, url, result, updatetime in rows:
                    yield Result(taskid, url, Raw(result), updatetime)
