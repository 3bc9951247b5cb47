"""projectdb: each project's settings, and every saved version of its script."""

import math
import time
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, func, select

from pyspider_like.model.errors import ConflictError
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
        if not name.isprintable():  # a NUL would be an error in PostgreSQL
            return None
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

    def save(self, project: Project, based_on: int | None = None) -> int:
        """Create or update a project, keeping its script as a new version if that differs. Returns the version.

        An update leaves the state alone, so that it cannot undo a `start` or `stop` made meanwhile. With
        `based_on`, it is refused if that is no longer the newest version.
        """
        values, history = _columns(project), script_versions.c
        update = projects.update().where(projects.c.name == project.name)
        versions = select(history.version, history.script).where(history.project == project.name)
        newest = versions.order_by(history.version.desc()).limit(1)
        with self._database.transaction() as connection:
            if not connection.execute(update, values).rowcount:
                insert_project(connection, project)
            version, kept = connection.execute(newest).first() or (0, None)
            if kept != values["script"]:
                if kept is not None and based_on not in (None, version):
                    raise ConflictError(project.name, version)
                version += 1
                insert_version(connection, project, version)
        return int(version)

    def set_state(self, name: str, state: ProjectState) -> None:
        self.change(name, state=state.value)

    def change(self, name: str, **values: Any) -> None:
        """Set some of `state`, `rate`, `burst`, `burst_chosen`, `group` and `comments`."""
        columns = {
            {"group": "group_name"}.get(key, key): None if value == math.inf else value
            for key, value in values.items()
        }
        with self._database.transaction() as connection:
            update = projects.update().where(projects.c.name == name)
            connection.execute(update, {**columns, "updatetime": time.time()})

    def version(self, name: str) -> int:
        newest = select(func.max(script_versions.c.version)).where(script_versions.c.project == name)
        with self._database.transaction() as connection:
            return connection.scalar(newest) or 0

    def savetimes(self, name: str) -> list[tuple[int, float]]:
        """Each version's number and time, newest first."""
        history = script_versions.c
        query = select(history.version, history.savetime).where(history.project == name)
        with self._database.transaction() as connection:
            return [
                (row.version, row.savetime)
                for row in connection.execute(query.order_by(history.version.desc()))
            ]

    def script_at(self, name: str, version: int) -> Script | None:
        history = script_versions.c
        query = select(history.script).where(
            history.project == name, history.version == min(version, 2**31 - 1)
        )
        with self._database.transaction() as connection:
            script = connection.scalar(query)
        return None if script is None else msgspec.json.decode(script, type=Script)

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


def insert_project(connection: Connection, project: Project) -> None:
    connection.execute(
        projects.insert(), {"name": project.name, "state": project.state.value, **_columns(project)}
    )


def insert_version(connection: Connection, project: Project, version: int) -> None:
    row = {
        "project": project.name,
        "version": version,
        "script": _json(project.script),
        "savetime": time.time(),
    }
    connection.execute(script_versions.insert(), row)


def _columns(project: Project) -> dict[str, Any]:
    """The columns that each save writes."""
    return {
        "script": _json(project.script),
        "info": _json(project.info),
        "args": _json(project.args),
        "rate": None if math.isinf(project.rate) else project.rate,
        "burst": None if math.isinf(project.burst) else project.burst,
        "burst_chosen": project.burst_chosen,
        "group_name": project.group,
        "comments": project.comments,
        "updatetime": time.time(),
    }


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
        burst_chosen=bool(row.burst_chosen),
    )
