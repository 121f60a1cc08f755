"""Reader for the data frames and matrices in R's .rds and .RData files.

The file is parsed to a tree of vectors and attributes. Functions, promises and other code in it are never visited.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectType, parse_data

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.data_frames.frame import (
    Column,
    Frame,
    FrameRequest,
    build_matrix_frame,
    build_table_frame,
    check_shape,
    convert_numbers,
    decode_categories,
)
from registry.core.readers.rows import read_preview_rows
from registry.core.readers.table_selection import resolve_table_name, select_best_table

MAX_DEPTH = 6
MAX_SEQUENCE_VALUES = 20 * limits.MAX_ROWS
"""The limit on all ranges such as `1:n` together, each of which takes a few bytes in the file whatever its length."""
_SAMPLE_TABLE_PATH = re.compile(r"(^|\$)(phenoData|protocolData|colData|samples|targets)($|\$)")
"""Matches the sample table of an ExpressionSet, a SummarizedExperiment, or an edgeR or limma list."""
_NUMERIC_TYPES = (RObjectType.INT, RObjectType.REAL)
_ATOMIC_TYPES = (*_NUMERIC_TYPES, RObjectType.LGL, RObjectType.STR)


def read_r_frame(stream: BinaryIO, request: FrameRequest) -> Frame:
    """Return the data frame or matrix in `stream` that `request` describes. It may be inside a list or an S4 object."""
    data = stream.read()
    is_workspace = data.startswith(b"RD")
    content = parse_data(
        data,
        altrep_constructor_dict=_build_altrep_constructors(request.file_name),
        extension=".rda" if is_workspace else ".rds",
    )
    file_encoding = content.extra.encoding if content.extra.encoding != "ANSI_X3.4-1968" else None
    converter = _Converter(request, file_encoding or request.encoding or "utf-8")
    tables = dict(converter.iter_tables("", content.object, set()))
    if not tables:
        message = "The R file contains no data frame, and no numeric matrix with row and column names."
        raise InputError(Problem("not-a-table", message, "Save a data frame or a named matrix.", request.file_name))
    if request.object_name:
        return converter.convert_table(
            tables[resolve_table_name(request.file_name, request.object_name, list(tables), "object")]
        )
    frames = {name: converter.convert_table(table) for name, table in tables.items()}
    scores = {}
    for name, frame in frames.items():
        match_count = request.expected.count_margin_matches(read_preview_rows(frame.iter_rows()))
        is_numeric = converter.is_numeric_table(tables[name]) and not _SAMPLE_TABLE_PATH.search(name)
        # A sample table has the same ids as the measurements, and any two matrices that have them are equally likely.
        rank = bool(match_count) * (1 + is_numeric) if request.is_matrix else match_count
        scores[name] = rank, len(frame.header) + limits.MAX_COLUMNS * (is_numeric == request.is_matrix)
    return frames[select_best_table(request.file_name, scores, "object")]


def _build_altrep_constructors(file_name: str) -> dict[bytes, Callable[[RObject], Any]]:
    """Return rdata's constructors of compact vectors, with a size limit."""
    value_count = 0

    def expand_sequence(name: bytes, state: RObject) -> Any:
        nonlocal value_count
        value_count += abs(int(state.value[0]))
        if value_count > MAX_SEQUENCE_VALUES:
            raise limits.make_size_error(file_name, MAX_SEQUENCE_VALUES, "values in sequences")
        return DEFAULT_ALTREP_MAP[name](state)

    return {
        **DEFAULT_ALTREP_MAP,
        **{name: partial(expand_sequence, name) for name in (b"compact_intseq", b"compact_realseq")},
        # This is `as.character` of a numeric vector. Keep the numbers, because rdata's formatting does not handle NA.
        b"deferred_string": DEFAULT_ALTREP_MAP[b"wrap_real"],
    }


def _dereference(node: RObject) -> RObject:
    return node.referenced_object or node


class _Converter:
    def __init__(self, request: FrameRequest, native_encoding: str) -> None:
        self._request, self._native_encoding = request, native_encoding

    def iter_tables(
        self, path: str, node: RObject, visited_ids: set[int], depth: int = 0
    ) -> Iterator[tuple[str, RObject]]:
        """Yield each data frame or matrix at or below `node`, with its `path`, such as `eset$assayData$exprs`."""
        node = _dereference(node)
        if id(node) in visited_ids or depth > MAX_DEPTH:
            return
        visited_ids.add(id(node))
        if self._is_matrix(node) or self._list_columns(node):
            yield path or "data", node
            return
        for name, child in self._iter_children(node):
            yield from self.iter_tables(f"{path}${name}" if path else name, child, visited_ids, depth + 1)

    def is_numeric_table(self, node: RObject) -> bool:
        """Return whether `node` is a matrix, or a data frame with at most one column that is not numeric."""
        return sum(
            column.info.type not in _NUMERIC_TYPES or "levels" in self._get_attributes(column)
            for _, column in self._list_columns(node)
        ) <= (0 if self._get_row_names(node) is not None else 1)

    def convert_table(self, node: RObject) -> Frame:
        attributes = self._get_attributes(node)
        if self._is_matrix(node):
            row_count, column_count = map(int, attributes["dim"].value)
            check_shape(self._request.file_name, row_count, column_count)
            values = node.value.reshape((row_count, column_count), order="F")
            row_names, column_names = map(self._convert_vector, attributes["dimnames"].value)
            if (len(row_names), len(column_names)) != values.shape:
                raise ValueError("`dimnames` must match `dim`.")
            return build_matrix_frame(row_names, column_names, values.__getitem__)
        columns = [self._convert_column(name, column) for name, column in self._list_columns(node)]
        check_shape(self._request.file_name, len(columns[0].values), len(columns))
        row_names = self._get_row_names(node)
        return build_table_frame(
            columns if row_names is None else [Column("", self._convert_vector(row_names)), *columns], self._request
        )

    def _iter_children(self, node: RObject) -> Iterator[tuple[str, RObject]]:
        if node.info.type == RObjectType.LIST:
            yield from self._iter_pairs(node)
        elif node.info.type == RObjectType.S4:
            yield from self._get_attributes(node).items()
        elif node.info.type == RObjectType.ENV:
            for bucket in (node.value.frame, *(node.value.hash_table.value or ())):
                yield from self._iter_pairs(bucket)
        elif node.info.type == RObjectType.VEC:
            names = self._get_strings(node, "names") or [""] * len(node.value)
            for number, (name, child) in enumerate(zip(names, node.value, strict=True), 1):
                yield name or str(number), child

    def _iter_pairs(self, node: RObject | None) -> Iterator[tuple[str, RObject]]:
        while node is not None and node.info.type == RObjectType.LIST:
            value, next_node = node.value
            if node.tag:
                yield self._decode(_dereference(node.tag).value) or "", _dereference(value)
            node = next_node

    def _get_attributes(self, node: RObject) -> dict[str, RObject]:
        return dict(self._iter_pairs(node.attributes))

    def _get_strings(self, node: RObject, attribute: str) -> list[str]:
        vector = self._get_attributes(node).get(attribute)
        if vector is None or vector.info.type not in _ATOMIC_TYPES:
            return []
        return self._convert_vector(vector).cast(pa.string()).fill_null("").to_pylist()

    def _is_matrix(self, node: RObject) -> bool:
        names = self._get_attributes(node).get("dimnames") if node.info.type in _NUMERIC_TYPES else None
        return names is not None and [axis.info.type in _ATOMIC_TYPES for axis in names.value] == [True, True]

    def _list_columns(self, node: RObject) -> list[tuple[str, RObject]]:
        """Return the vector columns of a data frame or a Bioconductor DataFrame, and nothing for any other `node`."""
        classes = set(self._get_strings(node, "class"))
        if node.info.type == RObjectType.S4 and classes & {"DFrame", "DataFrame"}:
            node = self._get_attributes(node)["listData"]
        elif node.info.type != RObjectType.VEC or "data.frame" not in classes:
            return []
        return [
            (name, column)
            for name, column in self._iter_children(node)
            if column.info.type in _ATOMIC_TYPES and not self._has_several_columns(column)
        ]

    def _has_several_columns(self, node: RObject) -> bool:
        dimensions = self._get_attributes(node).get("dim")
        return dimensions is not None and dimensions.value[0] != len(node.value)

    def _get_row_names(self, node: RObject) -> RObject | None:
        """Return the row names of the data frame `node`, or None if they are automatic (stored as `c(NA, n)`)."""
        attributes = self._get_attributes(node)
        names = attributes.get("row.names") or attributes.get("rownames")
        return None if names is None or names.info.type not in _ATOMIC_TYPES or np.ma.is_masked(names.value) else names

    def _convert_column(self, name: str, node: RObject) -> Column:
        attributes, classes = self._get_attributes(node), self._get_strings(node, "class")
        if "factor" in classes:
            codes, levels = pc.subtract(convert_numbers(node.value), 1), self._convert_vector(attributes["levels"])
            return Column(name, decode_categories(self._request.file_name, codes, levels))
        if "Date" in classes or "POSIXct" in classes:
            return Column(name, self._format_dates(node, is_datetime="POSIXct" in classes))
        if "integer64" in classes:
            integers = node.value.view(np.int64)
            return Column(name, pa.array(integers, mask=integers == np.iinfo(np.int64).min))
        values, labels = self._convert_vector(node), {}
        if "na_values" in attributes:
            missing_codes = self._convert_vector(attributes["na_values"]).to_pylist()
            values = pa.array([None if value in missing_codes else value for value in values.to_pylist()], values.type)
        if "na_range" in attributes:
            lower, upper = attributes["na_range"].value
            values = values.take(
                pa.array(np.arange(len(values)), mask=np.ma.filled((node.value >= lower) & (node.value <= upper), True))
            )
        if (codes := attributes.get("labels")) and (names := self._get_strings(codes, "names")):
            labels = dict(zip(self._convert_vector(codes).to_pylist(), names, strict=True))
            labels.pop(None, None)
        return Column(name, values, labels)

    def _format_dates(self, node: RObject, *, is_datetime: bool) -> pa.Array:
        """Return the dates in `node` as ISO text. A date-time is in its stored time zone, or else in UTC."""
        offsets = convert_numbers(node.value).cast(pa.float64()).to_numpy(zero_copy_only=False)
        seconds = pd.Series(np.floor(offsets) * (1 if is_datetime else 86_400))
        times = pd.to_datetime(seconds.where(seconds.abs() < 9e9), unit="s", utc=True)
        times = times.dt.tz_convert(next(iter(self._get_strings(node, "tzone")), "") or "UTC")
        text = times.dt.strftime("%Y-%m-%d %H:%M:%S" if is_datetime else "%Y-%m-%d")
        # A date outside pandas' range is invalid text, so that it is an error if it is used.
        return pa.array(text.mask(times.isna() & seconds.notna(), "out of range"), pa.string(), from_pandas=True)

    def _convert_vector(self, node: RObject) -> pa.Array:
        if node.info.type == RObjectType.STR:
            return pa.array(list(map(self._decode, node.value)), pa.string())
        return convert_numbers(node.value)

    def _decode(self, node: RObject) -> str | None:
        if node.value is None:
            return None
        flags = node.info.gp
        # R treats its `latin1` as Windows-1252.
        encoding = (
            "utf-8" if flags & CharFlags.UTF8 else "cp1252" if flags & CharFlags.LATIN1 else self._native_encoding
        )
        return node.value.decode(encoding)
