"""JSON Lines, JSON and pyspider's txt, which pass the stored JSON on as it is."""

from collections.abc import Iterable, Iterator
from typing import IO

from msgspec import Raw, json

from pyspider_like.export.files import CHUNK
from pyspider_like.export.job import ExportJob
from pyspider_like.model.fields import WHOLE, records_of
from pyspider_like.storage.results import Result

_encoder = json.Encoder()
_SEPARATORS = str.maketrans({"\t": "%09", "\n": "%0A", "\r": "%0D"})


def write_json_lines(results: Iterable[Result], output: IO[bytes]) -> None:
    output.writelines(json_lines(ExportJob(results)))


def json_lines(job: ExportJob) -> Iterator[bytes]:
    return map(_encoder.encode_lines, _batches(job))


def json_array(job: ExportJob) -> Iterator[bytes]:
    started = False
    for batch in _batches(job):
        yield (b",\n" if started else b"[\n") + b",\n".join(map(_encoder.encode, batch))
        started = True
    yield b"\n]\n" if started else b"[\n]\n"


def tabbed(job: ExportJob) -> Iterator[bytes]:
    for batch in _batches(job):
        yield b"".join(b"%b\t%b\n" % (_on_one_line(each.url), each.result) for each in batch)


def _on_one_line(url: str) -> bytes:
    return (url if url.isprintable() else url.translate(_SEPARATORS)).encode()


def _batches(job: ExportJob) -> Iterator[list[Result]]:
    batch, size = [], 0
    for result in _narrowed(job) if job.fields else job.results:
        batch.append(result)
        size += len(result.result) + len(result.url)
        if size >= CHUNK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _narrowed(job: ExportJob) -> Iterator[Result]:
    """Each result keeps its shape: a record, a list of records, or a bare value."""
    found: set[str] = set()
    for each in job.results:
        records = records_of(each.result)
        kept = [{name: record[name] for name in job.fields if name in record} for record in records]
        found.update(*kept)
        value: object
        if records[0].get(WHOLE) == each.result:
            value = kept[0].get(WHOLE)
        else:
            value = kept if memoryview(each.result)[0] == ord("[") else kept[0]
        yield Result(each.taskid, each.url, Raw(_encoder.encode(value)), each.updatetime)
    job.note_absent(found)
