"""Looking through a project's tasks, by the indexes that the crawl keeps anyway."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, cast

from msgspec import Meta, Struct
from sqlalchemy import ColumnElement, Connection, Row, Select, and_, func, select

from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Kind, TaskState
from pyspider_like.model.urls import mask_userinfo, md5string
from pyspider_like.model.values import unpack
from pyspider_like.storage import samples
from pyspider_like.storage.database import Database
from pyspider_like.storage.frontier import decode_options
from pyspider_like.storage.masking import unmasked
from pyspider_like.storage.paging import Cursor, Listing, RowId, Text, cursor_for, listing, read_cursor
from pyspider_like.storage.tables import progress, tasks
from pyspider_like.storage.task_filters import (
    Conditions,
    HostRange,
    TaskFilter,
    indexed_conditions,
    indexed_hosts,
    unindexed_conditions,
)
from pyspider_like.storage.tasks import IS_LISTED, TaskRecord, task_record

KeyedRecords = list[tuple[tuple[Any, ...], TaskRecord]]
IndexRange = tuple[Conditions, tuple[Any, ...]]  # with the columns that vary within it

MOST_COUNTED = 1000
_MOST_GROUPS = 50
_MOST_FINDERS = 50
_SOONEST = 200
_SAMPLED = 200
_FIRST_SEARCH = 2000
_FURTHER_SEARCH = 50_000
_FOUND = "found."  # begins a cursor that names the tasks which a search has found

_c = tasks.c
_ORDER = (_c.host, _c.rank, _c.enqueued, _c.id)


class TaskListing(Listing[TaskRecord], frozen=True):
    again: Annotated[str | None, Meta(description="The cursor that brings this page up to date.")] = None
    is_fixed: Annotated[
        bool, Meta(description="The search was long, so `again` only reads the tasks that it found.")
    ] = False
    further: Annotated[str | None, Meta(description="While `searching`, the cursor to go on from.")] = None


class _Found(Struct, array_like=True):
    """What a long search came to."""

    ids: Annotated[list[RowId], Meta(max_length=1000)]
    previous: str | None
    next: str | None
    further: str | None

    def listing(self, items: list[TaskRecord]) -> TaskListing:
        again = _FOUND + cursor_for(self)
        return TaskListing(items, self.previous, self.next, bool(self.further), again, True, self.further)


class Finders(Struct, frozen=True):
    project: Annotated[str, Meta(description="For a message, its sender.")]
    tasks: Annotated[list[TaskRecord], Meta(description="Several only if it is not known which it was.")]


class FailureGroup(Struct, frozen=True):
    cause: str
    reason: Reason
    count: Annotated[int, Meta(description=f"Counted up to {MOST_COUNTED}.")]
    example: TaskRecord
    saved: Annotated[list[str], Meta(description="The ids of the tasks whose pages were kept.")]


class TaskSearch:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(
        self, project: str, wanted: TaskFilter, cursor_text: str | None, size: int, thorough: bool = False
    ) -> TaskListing:
        """By state, then host, then the order of dispatch. No index knows callbacks or URLs, so a request looks
        through a bounded number of rows for those: more if it is `thorough`."""
        with self._database.transaction() as connection:
            filters = unindexed_conditions(wanted, connection.dialect.name)
            if cursor_text and cursor_text.startswith(_FOUND):
                if not _is_small(connection, project):
                    earlier = read_cursor(cursor_text.removeprefix(_FOUND), _Found)
                    return _read_again(connection, project, wanted, filters, earlier)
                cursor_text, thorough = None, False  # it has been reset, and searching is cheap again
            cursor = Cursor.read(cursor_text, tuple[TaskState, Text, float, RowId, RowId])
            most_scanned = _FURTHER_SEARCH if thorough else _FIRST_SEARCH
            found, edge = _search(connection, project, wanted, filters, cursor, size + 1, most_scanned)
            shown = listing(found, cursor, size, edge)
            is_long = shown.searching or (filters and thorough and not _is_small(connection, project))
        if not is_long:
            return TaskListing(shown.items, shown.previous, shown.next, again=cursor_text)
        ids = [key[-1] for key, _ in found[:size]][:: -1 if cursor.backwards else 1]
        further = (shown.previous if cursor.backwards else shown.next) if shown.searching else None
        return _Found(ids, shown.previous, shown.next, further).listing(shown.items)

    def finders(self, project: str, taskid: str) -> Finders:
        """The task that asked for this one. Format 0001 stored only its URL, and then this reads the whole
        project for the tasks that fit."""
        with self._database.transaction() as connection:
            own = _c.project == project, _c.taskid == unmasked(connection, _c.taskid, project, taskid)
            child = connection.execute(select(tasks).where(*own)).first()
            if child is None or child.parent is None:
                return Finders(project, [])
            if child.kind == Kind.MESSAGE:
                project = cast("list[str]", unpack(decode_options(child.options).save))[0]
            query = select(tasks).where(_c.project == project, IS_LISTED)
            if child.parent_id is not None:
                rows = connection.execute(
                    query.where(_c.taskid == (child.parent_id or md5string(child.parent)))
                )
                return Finders(project, list(map(task_record, rows)))
            query = query.where(_c.url == child.parent, _c.id != child.id, _c.track.is_not(None))
            above = _c.depth == child.depth - 1
            rows = connection.execute(query.order_by(above.desc(), _c.id).limit(MOST_COUNTED))
            records = list(map(task_record, rows))
        fitting = [each for each in records if each.depth == child.depth - 1] or records
        fitting = [each for each in fitting if each.track and each.track.links] or fitting
        return Finders(project, fitting[:_MOST_FINDERS])

    def has_saved_page(self, project: str, taskid: str) -> bool:
        """Whether its latest attempt failed, and that page was kept."""
        with self._database.transaction() as connection:
            return any(mask_userinfo(row.taskid) == taskid for row in _still_failing(connection, project))

    def failures(self, project: str) -> list[FailureGroup]:
        """The tasks whose latest attempt failed, by cause, even if a retry is to come. Large groups come first."""
        groups: list[FailureGroup] = []
        with self._database.transaction() as connection:
            firsts: list[Row[Any]] = []
            while len(firsts) < _MOST_GROUPS:
                later = (_c.project == project, _c.cause > (firsts[-1].cause if firsts else ""))
                row = connection.execute(
                    _select_by_index("tasks_cause", tasks).where(*later).order_by(_c.cause, _c.id).limit(1)
                ).first()
                if row is None:
                    break
                firsts.append(row)
            # After the groups: each query sees the latest commit, and a new failure must come with its page.
            saved = _still_failing(connection, project)
            for row in firsts:
                alike = select(_c.id).where(_c.project == project, _c.cause == row.cause).limit(MOST_COUNTED)
                count = connection.execute(select(func.count()).select_from(alike.subquery())).scalar_one()
                kept = [each for each in saved if each.cause == row.cause]
                example = task_record(kept[0] if kept else row)
                groups.append(
                    FailureGroup(
                        row.cause,
                        Reason(row.reason),
                        count,
                        example,
                        [mask_userinfo(each.taskid) for each in kept],
                    )
                )
        return sorted(groups, key=lambda group: -group.count)

    def retry_cause(self, project: str) -> str:
        """The commonest cause in a sample of the delayed tasks. Empty if none of those has failed."""
        query = select(_c.cause).where(_c.project == project, _c.state == TaskState.DELAYED.value)
        with self._database.transaction() as connection:
            causes = Counter(filter(None, connection.scalars(query.limit(_SAMPLED))))
        return max(causes, key=causes.__getitem__, default="")

    def packed_histories(self, project: str | None = None) -> dict[str, bytes]:
        """Each is a History in MessagePack. Comparing one costs far less than decoding it."""
        query = select(progress.c.project, progress.c.history)
        with self._database.transaction() as connection:
            rows = connection.execute(
                query if project is None else query.where(progress.c.project == project)
            )
            return {name: packed for name, packed in rows if packed}

    def due_soon(self) -> dict[str, float]:
        """When each project's next task is due, for the projects that have one of the very next."""
        query = select(_c.project, _c.state, _c.due).where(_c.due.is_not(None)).order_by(_c.due)
        with self._database.transaction() as connection:
            rows = connection.execute(query.limit(_SOONEST)).all()
        return {project: due for project, state, due in reversed(rows) if state == TaskState.DELAYED}


def _still_failing(connection: Connection, project: str) -> list[Row[Any]]:
    causes = samples.listed(connection, project)
    rows = connection.execute(select(tasks).where(_c.project == project, _c.taskid.in_(list(causes))))
    return sorted((row for row in rows if row.cause == causes[row.taskid]), key=lambda row: -row.updatetime)


def _select_by_index(index: str, *columns: Any) -> Select[Any]:
    """Left to itself, MariaDB reads from the start of the index's equal columns, and not from a range's bound."""
    query = select(*columns)
    for dialect in ("mysql", "mariadb"):
        query = query.with_hint(tasks, f"FORCE INDEX ({index})", dialect)
    return query


def _search(
    connection: Connection,
    project: str,
    wanted: TaskFilter,
    filters: Conditions,
    cursor: Cursor,
    most: int,
    most_scanned: int,
) -> tuple[KeyedRecords, tuple[Any, ...] | None]:
    """The tasks found, and the last key looked at if the search was cut short."""
    index = "tasks_cause" if wanted.cause else "tasks_frontier"
    found: KeyedRecords = []
    for conditions, free in _index_ranges(wanted, cursor):
        order = [column.desc() if cursor.backwards else column for column in free]
        within = [_c.project == project, *conditions]
        query, edge = _select_by_index(index, tasks).where(*within), None
        if filters:
            keys = _select_by_index(index, _c.state, *_ORDER).where(*within).order_by(*order)
            edge = connection.execute(keys.offset(most_scanned - 1).limit(1)).first()
            near = keys.limit(most_scanned).subquery()
            query = select(tasks).join(near, near.c.id == _c.id).where(*filters)
        rows = connection.execute(query.where(IS_LISTED).order_by(*order).limit(most - len(found)))
        found += [((row.state, row.host, row.rank, row.enqueued, row.id), task_record(row)) for row in rows]
        if len(found) >= most or edge:
            return found, tuple(edge) if edge else None
    return found, None


def _is_small(connection: Connection, project: str) -> bool:
    keys = _select_by_index("tasks_frontier", _c.id).where(_c.project == project).order_by(_c.state, *_ORDER)
    return connection.scalar(keys.offset(_FIRST_SEARCH - 1).limit(1)) is None


def _read_again(
    connection: Connection, project: str, wanted: TaskFilter, filters: Conditions, found: _Found
) -> TaskListing:
    """Those of the found tasks that still match, as they are now."""
    others = [_c.cause == wanted.cause] if wanted.cause else indexed_conditions(wanted)
    # As a column, so that the rows are reached by their ids whatever the planner makes of the filters.
    matches = and_(_c.project == project, IS_LISTED, *filters, *others).label("matches")
    rows = {row.id: row for row in connection.execute(select(tasks, matches).where(_c.id.in_(found.ids)))}
    items = [task_record(rows[each]) for each in found.ids if each in rows and rows[each].matches]
    return found.listing(items)


def _index_ranges(wanted: TaskFilter, cursor: Cursor) -> Iterator[IndexRange]:
    """The ranges of an index that lie beyond the cursor, nearest first. MariaDB reads the whole index to compare
    rows of values, so each column has a range of its own. Each comes with the columns that vary within it:
    ordered by a fixed one too, MariaDB sorts the whole range."""
    if wanted.cause:
        beyond = [_beyond(cursor, _c.id, cursor.key[-1])] if cursor.key else []
        yield [_c.cause == wanted.cause, *beyond], (_c.id,)
        return
    hosts: list[HostRange | None] = [*indexed_hosts(wanted)] or [None]
    states = [TaskState[wanted.state.upper()]] if wanted.state else set(TaskState) - {TaskState.CAPPED}
    parts = sorted(product(states, range(len(hosts))), reverse=cursor.backwards)
    if cursor.key is not None:
        named = HostRange(cursor.key[1])
        here = cursor.key[0], hosts.index(named) if named in hosts else len(hosts) - 1
        if here in parts:
            for conditions, free in _ranges_beyond(cursor, cursor.key, hosts[here[1]]):
                yield [_c.state == here[0].value, *conditions], free
        parts = [part for part in parts if (part < here if cursor.backwards else part > here)]
    for state, place in parts:
        conditions, free = _whole_range(hosts[place])
        yield [_c.state == state.value, *conditions], free


def _whole_range(host: HostRange | None) -> IndexRange:
    if host is None:
        return [], _ORDER
    return (
        ([*host.bounds(), host.condition()], _ORDER)
        if host.has_any_port
        else ([host.condition()], _ORDER[1:])
    )


def _ranges_beyond(cursor: Cursor, key: tuple[Any, ...], host: HostRange | None) -> Iterator[IndexRange]:
    pairs = list(zip(_ORDER, key[1:], strict=True))
    for place in reversed(range(1, len(pairs))):
        equal = (column == value for column, value in pairs[:place])
        yield [*equal, _beyond(cursor, *pairs[place])], _ORDER[place:]
    if host is None:
        yield [_beyond(cursor, *pairs[0])], _ORDER
    elif host.has_any_port:
        far_end = host.bounds()[not cursor.backwards]
        yield [_beyond(cursor, *pairs[0]), far_end, host.condition()], _ORDER


def _beyond(cursor: Cursor, column: Any, value: Any) -> ColumnElement[bool]:
    return column < value if cursor.backwards else column > value  # type: ignore[no-any-return]
