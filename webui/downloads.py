"""Exports, sent while they are being written."""

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from typing import Annotated, Literal
from urllib.parse import quote

from flask import Response, request
from msgspec import Meta, Struct

from pyspider_like.control.export_jobs import open_job
from pyspider_like.export import parse_fields, parse_since
from pyspider_like.export.field_names import check_fields, unknown_fields
from pyspider_like.export.request import ExportRequest

from .services import control

ChangeKind = Literal["new", "changed", "removed"]


class ExportQuery(Struct, frozen=True):
    format: Annotated[
        str, Meta(description="jsonl, json, csv, xlsx, parquet or txt; or warc, for the archived pages.")
    ] = "jsonl"
    since: Annotated[
        str | None, Meta(description="A date, a time, a duration such as 2h, or a Unix time.")
    ] = None
    fields: Annotated[str | None, Meta(description="Only these, with commas between them.")] = None
    changes: Annotated[bool, Meta(description="What is new, changed or removed since the last good run.")] = (
        False
    )
    run: Annotated[int | None, Meta(description="As that run left them, or that run's changes.")] = None
    change: Annotated[ChangeKind | None, Meta(description="With `changes`, only those of this kind.")] = None

    def request(self, name: str) -> ExportRequest:
        fields, since = parse_fields(self.fields), parse_since(self.since)
        return ExportRequest(name, None, self.format, fields, since, self.changes, self.run)

    def file_stem(self, name: str) -> str:
        """Such as `shop-run3-changes`, so that a partial export is not taken for all the results."""
        run = "" if self.run is None else f"-run{self.run}"
        return f"{name}{run}-{self.change or 'changes'}" if self.changes else name + run


def check_export(name: str, query: ExportQuery) -> None:
    asked = query.request(name)
    with open_job(control(), asked):
        check_fields(asked.fields, control().results.state(name), each=True)


def export_response(name: str, query: ExportQuery, ending: str | None = None) -> Response:
    asked = query.request(name)
    chosen = asked.format()
    with ExitStack() as stack:
        job = stack.enter_context(open_job(control(), asked))
        if query.change and job.changes is not None:
            job = replace(job, changes=(each for each in job.changes if each.change == query.change))
        chunks = stack.enter_context(closing(chosen.chunks(job)))
        # Until the first bytes are sent, a failure can still get an error status.
        first = b"" if request.method == "HEAD" else next(chunks, b"")
        response = Response(chain([first], chunks), content_type=chosen.media_type)
        response.call_on_close(stack.pop_all().close)
    response.headers["Content-Disposition"] = (
        f"attachment; filename*=UTF-8''{quote(query.file_stem(name))}.{ending or chosen.name}"
    )
    if asked.fields:  # a format that streams would find these only after the headers have gone
        job.note_absent(set(asked.fields) - set(unknown_fields(asked.fields, control().results.state(name))))
    for note in dict.fromkeys(job.notes):
        response.headers.add("Export-Note", note.encode("unicode_escape").decode())
    return response
