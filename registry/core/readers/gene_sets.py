"""Readers for GMT gene set files and plain gene lists."""

from contextlib import closing

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers.delimited import split_rows
from registry.core.readers.header_detection import open_source
from registry.core.readers.name_matching import ExpectedNames, normalize_name
from registry.core.readers.streams import LineReader, open_bytes
from registry.core.readers.weights import FEATURE_HEADERS

_HEADERS = (*FEATURE_HEADERS, "features", "genes", "x")


def read_gmt(file: File) -> dict[str, tuple[str, ...]]:
    """Return the genes of each set in `file`, by set name. Each line is a tab-separated name, description and genes."""
    gene_sets: dict[str, tuple[str, ...]] = {}
    with open_bytes(file) as stream, closing(LineReader(file.name, stream)) as lines:
        for row in split_rows(file.name, lines, "\t"):
            name, genes = row.cells[0], tuple(dict.fromkeys(filter(None, row.cells[2:])))
            if name.startswith("#"):
                continue
            if not name or not genes:
                hint = "Write a name, a description and the genes, separated by tabs."
                raise InputError(
                    Problem("bad-gene-set", "A line has no gene set name or no genes.", hint, file.name, row.line)
                )
            if gene_sets.setdefault(name, genes) != genes:
                message = f"Two different gene sets have the name '{name}'."
                raise InputError(Problem("repeated-gene-set", message, "Rename one of them.", file.name, row.line))
    if not gene_sets:
        raise InputError(
            Problem("empty-table", "The file contains no gene sets.", "Check that this is the correct file.", file.name)
        )
    return gene_sets


def read_genes(file: File) -> tuple[str, ...]:
    """Return the unique genes in `file`: one per line, all on one line, or in a column named in `_HEADERS`."""
    with open_source(file, ExpectedNames(_HEADERS)) as source:
        rows = [row for row in source.rows() if not row.packed.startswith("#")]
    header_positions = (
        (row_index, column_index)
        for row_index, row in enumerate(rows[:20])
        for column_index in _find_gene_columns(row.cells)
    )
    if header_position := next(header_positions, None):
        row_index, column_index = header_position
        has_row_names = len(rows) > row_index + 1 and all(
            row.trimmed_width == rows[row_index].width + 1 for row in rows[row_index + 1 :]
        )
        genes = [
            gene
            for row in rows[row_index + 1 :]
            for gene in row.cells[column_index + has_row_names : column_index + has_row_names + 1]
        ]
    elif len(rows) == 1 or all(row.trimmed_width == 1 for row in rows):
        genes = [gene for row in rows for gene in row.cells]
    else:
        hint = "Write one gene per line, or name the gene column 'gene'."
        raise InputError(
            Problem("ambiguous-column", "The file has several columns but no gene column header.", hint, file.name)
        )
    if not any(genes):
        raise InputError(Problem("empty-table", "The file contains no genes.", "Write one gene per line.", file.name))
    return tuple(dict.fromkeys(filter(None, genes)))


def _find_gene_columns(cells: list[str]) -> list[int]:
    return [column_index for column_index, cell in enumerate(cells) if normalize_name(cell) in _HEADERS]
