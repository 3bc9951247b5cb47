"""resultdb as a search index sees it. It says which fields are searched, so a result worker needs no other database."""

import os
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from msgspec import json
from sqlalchemy import Row, func, select

from pyspider_like.model.wording import some_of
from pyspider_like.storage.database import Database
from pyspider_like.storage.field_names import absent_fields, field_advice, known_fields
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.tables import result_counts, results

# Part of each edition's key, so that a change has every index built again.
_DOCUMENT_FORMAT = "v3"
_c, _counts = results.c, result_counts.c
_LAST_PLACE = select(func.max(_c.id)).where(_c.project == _counts.project).scalar_subquery()
_EDITIONS = (
    select(_counts.project, _counts.search_edition, _counts.floor, _counts.search_fields, _LAST_PLACE)
    .where(_counts.search_fields.is_not(None))
    .order_by(_counts.project)
)
_STATES = (
    select(*_counts["search_fields", "project", "results", "floor", "fields", "tracking"])
    .where(_counts.search_fields.is_not(None))
    .order_by(_counts.project)
)


class Edition(NamedTuple):
    """One generation of a project's search index. Its key changes when all must be indexed again."""

    project: str
    key: str
    fields: list[str]
    last_place: int  # the id of its newest row


def new_edition() -> str:
    """A value for `search_edition` that has every index built again."""
    return os.urandom(8).hex()


class SearchSource:
    def __init__(self, database: Database) -> None:
        self._database = database

    def declare(self, project: str, fields: tuple[str, ...], anew: bool = False) -> None:
        """Other fields than before make a new edition, and so does `anew`."""
        text = json.encode(fields).decode() if fields else None
        with self._database.transaction() as connection:
            before = connection.scalar(select(_counts.search_fields).where(_counts.project == project))
        if text != before or (anew and text):
            with self._database.transaction() as connection:
                ResultState.lock(connection, project)
                values = {"search_fields": text, "search_edition": new_edition()}
                connection.execute(result_counts.update().where(_counts.project == project), values)

    def editions(self) -> list[Edition]:
        """A reset raises the floor, and so begins a new edition."""
        with self._database.transaction() as connection:
            return [
                Edition(
                    project,
                    f"{_DOCUMENT_FORMAT}{edition}{max(floor, 0):x}",
                    json.decode(fields),
                    last_place or 0,
                )
                for project, edition, floor, fields, last_place in connection.execute(_EDITIONS)
            ]

    def warnings(self, projects: Collection[str] = ()) -> list[str]:
        """A sentence for each of these projects, or of all, that has `search_fields` which no result fills."""
        with self._database.transaction() as connection:
            query = _STATES.where(_counts.project.in_(projects)) if projects else _STATES
            rows = connection.execute(query).all()
        warnings = []
        for fields, *columns in rows:
            state = ResultState.decode(*columns)
            if state.fields.stored and (absent := absent_fields(json.decode(fields), state, filled=True)):
                advice = field_advice(absent, known_fields(state, filled=True))
                warnings.append(
                    f"No result of {state.project} has a value for {some_of(absent)}, "
                    f"which its search_fields name. {advice}"
                )
        return warnings

    def is_gone(self, project: str, taskid: str) -> bool:
        with self._database.transaction() as connection:
            ours = _c.project == project, _c.taskid == unmasked(connection, _c.taskid, project, taskid)
            return bool(connection.scalar(select(_c.gone).where(*ours).limit(1)))

    def rows(self, project: str, after: int) -> AbstractContextManager[Iterable[Row[*tuple[Any, ...]]]]:
        """A task's rows are adjacent. An attempt that gave no result has one row, whose result is NULL."""
        query = select(_c.id, _c.taskid, _c.url, _c.result, _c.updatetime, _c.hidden)
        return self._database.streaming(query.where(_c.project == project, _c.id > after).order_by(_c.id))
