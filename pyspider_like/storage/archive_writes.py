"""What outcomes and the end of a run do to a project's archive. The caller holds the project's lock.

A task has a row for each step in which it was fetched. A row that is no longer its latest says in which step it was
replaced, and is deleted with the history of the runs before that.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, literal, select

from pyspider_like.model.archive import EXPORT_ONLY
from pyspider_like.model.outcome import Outcome
from pyspider_like.model.page import ArchivedPage
from pyspider_like.model.runs import Sweep
from pyspider_like.model.urls import mask_userinfo
from pyspider_like.storage.database import in_chunks
from pyspider_like.storage.result_state import ResultState
from pyspider_like.storage.statements import Bulk, Lookup, UpdateById
from pyspider_like.storage.tables import archived_bodies, archived_pages


class _PageRow(NamedTuple):
    id: int
    taskid: str
    step: int
    replaced: int | None
    lease: int
    callback: str
    digest: str


_c, _b = archived_pages.c, archived_bodies.c
_name, _among = (
    bindparam("name", type_=_c.project.type),
    bindparam("among", expanding=True, type_=_c.taskid.type),
)
_ROWS = Lookup(
    select(*_c[_PageRow._fields]).where(_c.project == _name, _c.taskid.in_(_among)), "name", "among"
)
_BODIES = Lookup(select(_b.digest).where(_b.project == _name, _b.digest.in_(_among)), "name", "among")
_INSERT_PAGE = Bulk.insert(
    archived_pages, "project", "taskid", "step", "lease", "url", "callback", "fetched", "response", "digest"
)
_INSERT_BODY = Bulk.insert(archived_bodies, "project", "digest", "body", "rendering")
_RENEW = UpdateById(archived_pages, "lease", "callback")
_REPLACE = UpdateById(archived_pages, "replaced", "lease")


def write(connection: Connection, state: ResultState, outcomes: Sequence[Outcome]) -> None:
    project, step = state.project, state.tracking.step
    winners: dict[str, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda each: (each.archived is not None, each.lease)):
        if outcome.lease > state.floor:
            winners[outcome.result_id] = outcome
    newest = _newest_rows(connection, project, list(winners))
    pages: dict[str, ArchivedPage] = {}
    new, renewed, replaced, deleted = [], [], [], []
    for taskid, outcome in winners.items():
        old, page, lease = newest.get(taskid), outcome.archived, outcome.lease
        if old is not None and lease <= old.lease:
            continue
        if page and page.digest.startswith(EXPORT_ONLY) and _is_good(old) and not _outdates_page(outcome):
            page = None
        if page is not None:
            pages[page.digest] = page
            url = mask_userinfo(page.asked_url or outcome.url)
            described = url, page.callback, page.fetched, page.response, page.digest
            new.append((project, taskid, step, lease, *described))
        if old is not None and page is not None and old.step == step:
            deleted.append(old)
        elif old is not None and old.replaced is None:
            if page is not None or _outdates_page(outcome):
                replaced.append((step, lease, old.id))
            else:  # the lease tells a snapshot that the page is still linked to
                renewed.append((lease, outcome.callback or old.callback, old.id))
    _delete_rows(connection, [row.id for row in deleted])
    _RENEW.run(connection, renewed)
    _REPLACE.run(connection, replaced)
    _INSERT_PAGE.run(connection, new)
    _add_bodies(connection, project, pages)
    _delete_unused_bodies(connection, project, {row.digest for row in deleted} - pages.keys())
    state.tracking.has_archive |= bool(new)


def _is_good(row: _PageRow | None) -> bool:
    return row is not None and row.replaced is None and not row.digest.startswith(EXPORT_ONLY)


def _outdates_page(outcome: Outcome) -> bool:
    """Whether reprocessing the archived page would bring old results back: the page is gone, or its results now
    come from a response that was not kept."""
    if outcome.is_gone:
        return True
    return outcome.reason is None and not (
        outcome.keeps_results or outcome.is_from_archive or outcome.spares_archive
    )


def _newest_rows(connection: Connection, project: str, taskids: Sequence[str]) -> dict[str, _PageRow]:
    rows = [
        _PageRow._make(row)
        for ids in in_chunks(taskids)
        for row in _ROWS.rows(connection, project, among=ids)
    ]
    return {row.taskid: row for row in sorted(rows, key=lambda row: row.step)}


def _add_bodies(connection: Connection, project: str, pages: dict[str, ArchivedPage]) -> None:
    stored = {
        digest
        for some in in_chunks(list(pages))
        for (digest,) in _BODIES.rows(connection, project, among=some)
    }
    new = [(project, each.digest, each.body, each.rendering) for each in pages.values()]
    _INSERT_BODY.run(connection, [row for row in new if row[1] not in stored])


def _delete_rows(connection: Connection, ids: Sequence[int]) -> None:
    for some in in_chunks(ids):
        connection.execute(archived_pages.delete().where(_c.id.in_(some)))


def _delete_unused_bodies(connection: Connection, project: str, digests: Iterable[str]) -> None:
    is_used = select(_c.id).where(_c.project == project, _c.digest == _b.digest).exists()
    for some in in_chunks(list(digests)):
        connection.execute(
            archived_bodies.delete().where(_b.project == project, _b.digest.in_(some), ~is_used)
        )


def sweep(connection: Connection, state: ResultState, since: int, spare: Sweep, has_doubts: bool) -> None:
    """The pages that a snapshot did not find go into the history, as their results do."""
    if has_doubts and spare.doubts_all:
        return
    behind, doubtful = set(spare.behind_failures), set(spare.doubtful if has_doubts else ())
    unseen = _c.project == state.project, _c.replaced.is_(None), _c.lease < since
    rows = connection.execute(select(_c.id, _c.taskid, _c.callback, _c.lease).where(*unseen))
    lost = [row for row in rows if row.callback not in behind and row.taskid not in doubtful]
    _REPLACE.run(connection, [(state.tracking.step, row.lease, row.id) for row in lost])


def put_back_good_pages(connection: Connection, state: ResultState) -> None:
    """After a broken run, undo the error pages that came with a 200: one and the same body for most of a callback's
    pages, which differed in the last good run. Other pages stay, since a site that has changed breaks a run too, and
    its new pages are the ones that a mended script is to read."""
    tracking, old = state.tracking, archived_pages.alias("old").c
    if tracking.runs == tracking.good_run:
        return
    is_new = _c.replaced.is_(None), _c.step > tracking.base, _c.step < tracking.step
    was_good = old.step <= tracking.base, old.replaced > tracking.base, ~old.digest.startswith(EXPORT_ONLY)
    query = select(
        _c.id, _c.lease, _c.callback, _c.digest, old.id.label("old_id"), old.digest.label("old_digest")
    )
    same_task = _c.project == state.project, old.project == _c.project, old.taskid == _c.taskid
    rows = connection.execute(query.where(*same_task, *is_new, *was_good)).all()
    pages, alike = Counter(row.callback for row in rows), defaultdict(list)
    for row in rows:
        alike[row.callback, row.digest].append(row)
    for (callback, digest), group in alike.items():
        errors = [row for row in group if row.old_digest != digest]
        if len(errors) * 2 > pages[callback] and len({row.old_digest for row in errors}) > 1:
            _REPLACE.run(connection, [(tracking.step, row.lease, row.id) for row in errors])
            _copy_rows(connection, [row.old_id for row in errors], tracking.step)
            tracking.pages_put_back += len(errors)


def _copy_rows(connection: Connection, ids: Sequence[int], step: int) -> None:
    names = "project", "taskid", "lease", "url", "callback", "fetched", "response", "digest"
    for some in in_chunks(ids):
        copies = select(literal(step), *_c[names]).where(_c.id.in_(some))
        connection.execute(archived_pages.insert().from_select(("step", *names), copies))


def prune(connection: Connection, project: str, step: int) -> None:
    """Delete the pages that had been replaced by the end of that step."""
    old = select(_c.id, _c.digest).where(_c.project == project, _c.replaced <= step)
    rows = connection.execute(old).all()
    _delete_rows(connection, [row.id for row in rows])
    _delete_unused_bodies(connection, project, {row.digest for row in rows})
