"""Answering the requests for archived pages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import structs

from pyspider_like.model.archive import unpack_response
from pyspider_like.model.headers import find_header
from pyspider_like.model.outcome import Outcome, Track
from pyspider_like.model.page import ArchivedPage, Page
from pyspider_like.model.reasons import Reason
from pyspider_like.model.task import Task
from pyspider_like.queues.protocol import Queue
from pyspider_like.runtime.outbox import Outbox
from pyspider_like.storage.archive import ArchiveStore

_BYTES_PER_MESSAGE = 2**20


def answer(store: ArchiveStore, pages: Sequence[Page], outbox: Outbox) -> None:
    """The scheduler's window bounds how many pages this queues."""
    by_project: dict[str, list[Page]] = defaultdict(list)
    for page in pages:
        by_project[page.task.project].append(page)
    found = []
    for project, asked in by_project.items():
        stored = store.latest(project, [page.task.taskid for page in asked])
        for page in asked:
            if (archived := stored.get(page.task.taskid)) and _fits(archived, page.task):
                found.append(structs.replace(page, archived=archived))
            else:
                outbox.put(Queue.STATUS, _not_archived(page.task))
    for batch in _batches(found):
        outbox.put_without_waiting(Queue.PROCESS, batch)


def _fits(archived: ArchivedPage, task: Task) -> bool:
    """A 304 speaks only for the page that gave the validators."""
    if task.validators is None:
        return True
    head, asked = unpack_response(archived).head, (task.validators.etag, task.validators.last_modified)
    return (find_header(head, "etag"), find_header(head, "last-modified")) == asked


def _not_archived(task: Task) -> Outcome:
    """The outcome has no validators, so after a 304 the page is fetched whole. It names no URL, since no processor
    will conceal the secrets in it."""
    retry_in = None if task.is_reprocessed else 0
    track = Track(error="the archive lacks its page")
    return Outcome(task.project, task.lease, task.taskid, "", track, Reason.NOT_ARCHIVED, retry_in, False)


def _batches(pages: list[Page]) -> Iterator[list[Page]]:
    batch, size = [], 0
    for page in pages:
        batch.append(page)
        size += page.size
        if size >= _BYTES_PER_MESSAGE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
