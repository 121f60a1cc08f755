"""The reader for interaction networks that are stored as edge lists."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers.delimited import find_separator, split_rows
from registry.core.readers.name_matching import ExpectedNames, normalize_name
from registry.core.readers.rows import Row
from registry.core.readers.streams import LineReader, open_bytes

Edge = tuple[str, str]

_NODE_HEADER_PATTERNS = (
    re.compile(r"official symbol interactor [ab]|(source|target)_genesymbol|preferredname_[ab]"),
    re.compile(r"(gene|protein|node|symbol|interactor)[ ._]?[12ab]|source|target|from|to"),
)
"""Headers of the two node columns, in order of preference: BioGRID, OmniPath and STRING also have columns of ids."""
_HINT = "Write one interaction per line, as two gene names in the first two columns."


def read_edges(file: File) -> list[Edge]:
    """Return the edges in `file`, which is a delimited table or a Cytoscape SIF file.

    A table's nodes are in the two columns whose headers name them or, if there are none, in the first two columns.
    """
    with open_bytes(file) as stream, closing(LineReader(file.name, stream)) as lines:
        rows = split_rows(file.name, lines, find_separator(lines, ExpectedNames(())))
        is_sif = file.name.lower().removesuffix(".gz").endswith(".sif")
        edges = list(_iter_sif_edges(rows) if is_sif else _iter_table_edges(file.name, rows))
    if not edges:
        raise InputError(Problem("empty-table", "The file contains no interactions.", _HINT, file.name))
    return edges


def _iter_sif_edges(rows: Iterator[Row]) -> Iterator[Edge]:
    """Yield the edges in `rows`, each of which holds a node, an interaction type and any number of neighbors."""
    for row in rows:
        node, *other_cells = row.cells
        yield from ((node, neighbor) for neighbor in other_cells[1:] if neighbor)


def _iter_table_edges(file_name: str, rows: Iterator[Row]) -> Iterator[Edge]:
    node_columns = [0, 1]
    for row in rows:
        if header_columns := _find_node_columns(row):
            node_columns = header_columns
            break
        if not row.text.startswith("#"):
            rows = chain([row], rows)
            break
    for row in rows:
        cells = row.cells
        if cells[0].startswith("#"):
            continue
        if len(cells) <= node_columns[1]:
            raise InputError(Problem("bad-edge", "A line does not have two nodes.", _HINT, file_name, row.line))
        source, target = (cells[column] for column in node_columns)
        if source and target:
            yield source, target


def _find_node_columns(row: Row) -> list[int]:
    """Return the indices of the two node columns if `row` is a header that names them, otherwise an empty list."""
    headers = [normalize_name(cell.lstrip("#")) for cell in row.cells]
    for pattern in _NODE_HEADER_PATTERNS:
        if len(columns := [index for index, header in enumerate(headers) if pattern.fullmatch(header)]) == 2:
            return columns
    return []
