"""Reader for Parquet files. Rows have the line numbers that they would have in a CSV file."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.arrow_text import pack_columns
from registry.core.readers.rows import Row, pack_cells, skip_empty_rows
from registry.core.readers.streams import get_stream_size

PARQUET_MAGIC = b"PAR1"
BATCH_VALUES = 4_000_000


def iter_parquet_rows(file_name: str, stream: BinaryIO) -> Iterator[Row]:
    try:
        yield from skip_empty_rows(_iter_rows(file_name, stream))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, KeyError, AttributeError):
        message = "The Parquet file is corrupt, or has a nested (list or struct) column."
        raise InputError(
            Problem("damaged-file", message, "Save the file again with flat columns.", file_name)
        ) from None


def _iter_rows(file_name: str, stream: BinaryIO) -> Iterator[Row]:
    max_uncompressed_bytes = limits.compute_uncompressed_limit(get_stream_size(stream))
    metadata = pq.read_metadata(stream)
    _check_size(file_name, metadata, max_uncompressed_bytes)
    schema = metadata.schema.to_arrow_schema()
    if any(map(pa.types.is_nested, schema.types)):
        raise TypeError
    names = schema.names
    # Keep strings dictionary-encoded until their size is checked: one long value may be repeated in a million rows.
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=names, pre_buffer=False)
    # pandas stores its index, which contains the row names, after the other columns.
    index_columns = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    column_order = sorted(range(len(names)), key=lambda index: names[index] not in index_columns)
    yield Row(
        1, pack_cells("" if names[index].startswith("__index_level_") else names[index] for index in column_order)
    )
    line_number, size = 1, 0
    for batch in file.iter_batches(min(10_000, 1 + BATCH_VALUES // max(1, len(names))), use_threads=False):
        size += sum(map(_compute_min_text_size, batch.columns))
        if size > max_uncompressed_bytes:
            raise limits.make_size_error(file_name, max_uncompressed_bytes, "uncompressed bytes")
        for packed_row in pack_columns([batch.column(index) for index in column_order]):
            line_number += 1
            yield Row(line_number, packed_row)


def _check_size(file_name: str, metadata: pq.FileMetaData, limit: int) -> None:
    if metadata.num_rows > limits.MAX_ROWS:
        raise limits.make_size_error(file_name, limits.MAX_ROWS, "rows")
    if metadata.num_rows * metadata.num_columns > limits.MAX_VALUES:
        raise limits.make_size_error(file_name, limits.MAX_VALUES, "values")
    if sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)) > limit:
        raise limits.make_size_error(file_name, limit, "uncompressed bytes")


def _compute_min_text_size(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return len(column)
    return len(column) + (pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0)
