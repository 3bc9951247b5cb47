"""Keeping only the fields that `--fields` names."""

from collections.abc import Iterator

from msgspec import Raw, json, structs

from pyspider_like.export.job import ExportJob
from pyspider_like.model.fields import WHOLE, records_of
from pyspider_like.model.runs import Change
from pyspider_like.storage.results import Result

NULL = Raw(b"null")


def narrowed_results(job: ExportJob) -> Iterator[Result]:
    found: set[str] = set()
    for each in job.results:
        yield structs.replace(each, result=_narrowed(each.result, job.fields, found))
    job.note_absent(found)


def narrowed_changes(job: ExportJob) -> Iterator[Change]:
    """A result that has changed only in other fields is left out."""
    found: set[str] = set()
    for each in job.changes or ():
        if not job.fields:
            yield each
            continue
        result, previous = (
            side if side == NULL else _narrowed(side, job.fields, found)
            for side in (each.result, each.previous)
        )
        if result != previous or each.change != "changed":
            yield structs.replace(each, result=result, previous=previous)
    job.note_absent(found)


def _narrowed(result: Raw, fields: tuple[str, ...], found: set[str]) -> Raw:
    """The result keeps its shape: a record, a list of records, or a bare value."""
    records = records_of(result)
    kept = [{name: record[name] for name in fields if name in record} for record in records]
    found.update(*kept)
    if records[0].get(WHOLE) == result:
        return Raw(json.encode(kept[0].get(WHOLE)))
    return Raw(json.encode(kept if memoryview(result)[0] == ord("[") else kept[0]))
