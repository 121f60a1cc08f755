"""Reader for Stata (.dta), SPSS (.sav, .zsav) and SAS (.sas7bdat, .xpt) files."""

import codecs
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.data_frames.frame import (
    Column,
    Frame,
    FrameRequest,
    build_table_frame,
    check_shape,
    convert_numbers,
)
from registry.core.readers.streams import get_stream_size, make_damaged_file_error, starts_with

TRANSPORT_RECORD_BYTES = 80
BYTES_PER_VALUE = 8
_READERS: dict[str, Any] = {
    "Stata": pyreadstat.read_dta,
    "SPSS": pyreadstat.read_sav,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}


def read_readstat_frame(file_format: str, stream: BinaryIO, request: FrameRequest) -> Frame:
    """Return the data set in `stream`. Special and user-defined missing values become empty cells."""
    if file_format == "SAS transport":
        _check_transport_file(request.file_name, stream)
    has_encoding = file_format in ("SPSS", "SAS") or starts_with(stream, b"<stata_dta><header><release>118")
    encoding = codecs.lookup(request.encoding).name if request.encoding and not has_encoding else None
    max_bytes = limits.compute_uncompressed_limit(get_stream_size(stream))
    _, metadata = _READERS[file_format](stream, metadataonly=True, encoding=encoding)
    check_shape(request.file_name, metadata.number_rows or 0, metadata.number_columns)
    row_bytes = sum(max(BYTES_PER_VALUE, width or 0) for width in metadata.variable_storage_width.values())
    max_row_count = min(limits.MAX_ROWS, max_bytes // row_bytes)
    # pyreadstat recognises only a few of Stata's date formats.
    formats = set(map(str, metadata.original_variable_types.values())) if file_format == "Stata" else set()
    read = partial(
        _READERS[file_format],
        stream,
        encoding=encoding,
        row_limit=max_row_count + 1,
        extra_date_formats=[name for name in formats if name.startswith(("%td", "%-td", "%d"))],
        extra_datetime_formats=[name for name in formats if name.startswith(("%tc", "%-tc", "%tC"))],
    )
    try:
        stream.seek(0)
        table, _ = read()
    except OverflowError:
        # One date is out of range. Dates then stay numbers, which is an error only if the study uses them.
        stream.seek(0)
        table, _ = read(disable_datetime_conversion=True)
    check_shape(request.file_name, *table.shape)
    if len(table) > max_row_count:
        raise limits.make_size_error(request.file_name, max_bytes, "uncompressed bytes")
    columns = [
        Column(
            name,
            _convert_column(values, is_single_precision=metadata.readstat_variable_types[name] == "float"),
            metadata.variable_value_labels.get(name, {}),
        )
        for name, values in table.items()
    ]
    return build_table_frame(columns, request)


def _check_transport_file(file_name: str, stream: BinaryIO) -> None:
    """Raise InputError if the .xpt file is truncated or has several data sets, which the library does not detect."""
    data = stream.read()
    stream.seek(0)
    if len(data) % TRANSPORT_RECORD_BYTES:
        raise make_damaged_file_error(file_name)
    if data.count(b"HEADER RECORD*******MEMB") > 1:
        message = "The SAS transport file contains several data sets."
        raise InputError(Problem("ambiguous-sheet", message, "Export each data set to its own file.", file_name))


def _convert_column(values: "pd.Series[Any]", *, is_single_precision: bool) -> pa.Array:
    """Return `values` as numbers or text. A single-precision 29.9 stays 29.9, and does not become 29.899999618."""
    if pd.api.types.infer_dtype(values) in ("floating", "integer", "mixed-integer-float"):
        return convert_numbers(values.to_numpy(np.float32 if is_single_precision else np.float64, na_value=np.nan))
    return pa.array(values.astype(str).to_numpy(object), pa.string(), mask=values.isna().to_numpy())
