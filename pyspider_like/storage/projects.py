"""projectdb."""

import math
import time
from typing import Any

import msgspec
from sqlalchemy import Row, func, select

from pyspider_like.model.project import Project, ProjectState, Script, ScriptInfo
from pyspider_like.storage.database import Database
from pyspider_like.storage.tables import projects, script_versions


class ScriptVersion(msgspec.Struct, frozen=True):
    version: int
    savetime: float
    script: Script


class ProjectStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> Project | None:
        with self._database.transaction() as connection:
            row = connection.execute(select(projects).where(projects.c.name == name)).first()
        return _project(row) if row else None

    def all(self) -> list[Project]:
        with self._database.transaction() as connection:
            return [_project(row) for row in connection.execute(select(projects).order_by(projects.c.name))]

    def names(self) -> list[str]:
        with self._database.transaction() as connection:
            return list(connection.scalars(select(projects.c.name).order_by(projects.c.name)))

    def stamp(self) -> tuple[object, ...]:
        """Changes whenever any project does."""
        with self._database.transaction() as connection:
            return tuple(connection.execute(select(func.count(), func.sum(projects.c.updatetime))).one())

    def save(self, project: Project) -> None:
        """Create or update a project, keeping its script as a new version if that differs.

        An update leaves the state alone, so that it cannot undo a `start` or `stop` made meanwhile.
        """
        script = _json(project.script)
        values = {
            "script": script,
            "info": _json(project.info),
            "args": _json(project.args),
            "rate": None if math.isinf(project.rate) else project.rate,
            "burst": None if math.isinf(project.burst) else project.burst,
            "group_name": project.group,
            "comments": project.comments,
            "updatetime": time.time(),
        }
        history = script_versions.c
        newest = select(history.version, history.script).where(history.project == project.name)
        with self._database.transaction() as connection:
            if not connection.execute(
                projects.update().where(projects.c.name == project.name), values
            ).rowcount:
                connection.execute(
                    projects.insert(), {"name": project.name, "state": project.state.value, **values}
                )
            version, kept = connection.execute(newest.order_by(history.version.desc()).limit(1)).first() or (
                0,
                None,
            )
            if kept != script:
                row = {
                    "project": project.name,
                    "version": version + 1,
                    "script": script,
                    "savetime": time.time(),
                }
                connection.execute(script_versions.insert(), row)

    def set_state(self, name: str, state: ProjectState) -> None:
        with self._database.transaction() as connection:
            change = {"state": state.value, "updatetime": time.time()}
            connection.execute(projects.update().where(projects.c.name == name), change)

    def versions(self, name: str) -> list[ScriptVersion]:
        query = (
            select(script_versions)
            .where(script_versions.c.project == name)
            .order_by(script_versions.c.version)
        )
        with self._database.transaction() as connection:
            return [
                ScriptVersion(row.version, row.savetime, msgspec.json.decode(row.script, type=Script))
                for row in connection.execute(query)
            ]

    def delete(self, name: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(projects.delete().where(projects.c.name == name))
            connection.execute(script_versions.delete().where(script_versions.c.project == name))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _project(row: Row[Any]) -> Project:
    return Project(
        name=row.name,
        script=msgspec.json.decode(row.script, type=Script),
        info=msgspec.json.decode(row.info, type=ScriptInfo),
        state=ProjectState(row.state),
        rate=math.inf if row.rate is None else row.rate,
        burst=math.inf if row.burst is None else row.burst,
        args=msgspec.json.decode(row.args, type=dict[str, str]),
        group=row.group_name,
        comments=row.comments,
        updatetime=row.updatetime,
    )
