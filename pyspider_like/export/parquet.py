"""Parquet. A column has one type, so one of nested or mixed values holds JSON."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

# Arrow's own allocator keeps some 35 MB that it has freed. It reads this once, when it loads.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import json

from pyspider_like.export.files import chunks_of
from pyspider_like.export.job import ExportJob
from pyspider_like.export.table import Cell, Column, table_of

_GROUP_BYTES = 2 * 2**20
_FOOTER_BYTES = 1000  # what the writer remembers of each column in each row group, until the end
_ARRAY_BYTES = 500  # what an array costs beyond its data, which adds up in a wide table
_JSON = pa.json_()
_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
}


def chunks(job: ExportJob) -> Iterator[bytes]:
    with table_of(job) as table, tempfile.TemporaryFile() as file:
        schema = pa.schema([(column.name, _type_of(column)) for column in table.columns])
        types = schema.types
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            group, size, count = [], 0, 0
            for batch in table.batches():
                arrays = list(map(_array, batch, types))
                group.append(pa.record_batch(arrays, schema=schema))
                size += group[-1].get_total_buffer_size() + _ARRAY_BYTES * len(arrays)
                count += len(batch[0])
                # In a wide table, small groups would save less memory than their footer takes.
                if size >= max(_GROUP_BYTES, table.row_count / count * len(types) * _FOOTER_BYTES):
                    writer.write_table(pa.Table.from_batches(group))
                    group, size, count = [], 0, 0
            if group:
                writer.write_table(pa.Table.from_batches(group))
        yield from chunks_of(file)


def _type_of(column: Column) -> Any:
    if column.types == {int, float} and column.largest_integer <= 2**53:
        return pa.float64()
    if len(column.types) > 1:
        return _JSON
    return _TYPES.get(next(iter(column.types), str), _JSON)


def _array(cells: Sequence[Cell], kind: Any) -> Any:
    if kind == _JSON:
        texts = [cell if cell is None or isinstance(cell, bytes) else json.encode(cell) for cell in cells]
        return pa.ExtensionArray.from_storage(kind, pa.array(texts, pa.string()))
    return pa.array(cells, kind)
