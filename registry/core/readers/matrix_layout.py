"""Detection of a matrix's numeric columns and label columns."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.excel_formulas import UNCALCULATED_CELL, make_uncalculated_error
from registry.core.readers.footers import reject_total_row
from registry.core.readers.header_detection import Grid
from registry.core.readers.name_matching import ExpectedNames, is_id_header, normalize_name
from registry.core.readers.number_parsing import is_non_numeric_text, is_number, parse_numbers
from registry.core.readers.rows import Row
from registry.core.readers.substitutions import CellSubstitutions
from registry.core.readers.tables import quote_cell
from registry.core.readers.tool_layouts import is_class_header, is_failed_measurement

SCAN_CHUNK_CELLS = 500
_LABEL_HEADER = re.compile(r"(entrez|entrezgene|sample|specimen|patient|gene|probe|probeset|feature)?(id)?")
_ROW_NUMBER_HEADER = re.compile(r"|x|v1|#|no|row|index|unnamed:0|1")


@dataclass(frozen=True)
class LayoutOptions:
    id_column: str = ""
    """The header of the specimen ids, if known."""
    prefix: str = ""
    """The text that starts the header of every column to read."""
    substitutions: CellSubstitutions = field(default_factory=CellSubstitutions)
    ignored_columns: Collection[str] = ()
    """The columns that are not measurements, whatever they contain."""
    skips_failed_columns: bool = False
    """Whether a column that has mostly undeclared words, such as `Undetermined`, is skipped instead of rejected."""


@dataclass(frozen=True)
class MatrixLayout:
    grid: Grid
    expected: ExpectedNames
    label_indices: Sequence[int]
    """The indices of the columns that contain row names or other text."""
    value_indices: Sequence[int]
    """The indices of the numeric columns, in ascending order."""
    column_names: Sequence[str]
    """The name of each numeric column, without the declared prefix."""

    @cached_property
    def label_columns(self) -> dict[int, list[str]]:
        """Return the cells of each label column, by index. This reads the whole file, and validates its shape."""
        width, file_name = self.grid.header.width, self.grid.source.name
        # Split only as far from each end as necessary, since a row may have a million cells.
        leading_indices = [index for index in self.label_indices if 2 * index < width]
        trailing_offsets = [index - width for index in self.label_indices if 2 * index >= width]
        leading_count, trailing_count = max(leading_indices, default=-1) + 1, -min(trailing_offsets, default=0)
        columns: list[list[str]] = [[] for _ in self.label_indices]
        max_row_count = limits.MAX_VALUES // len(self.column_names)
        for row_count, row in enumerate(self.grid.iter_body_rows(), 1):
            if row_count > max_row_count:
                raise limits.make_size_error(file_name, limits.MAX_VALUES, "values")
            leading_cells = row.text.split(row.delimiter, leading_count)
            trailing_cells = row.text.rsplit(row.delimiter, trailing_count)
            labels = [leading_cells[index] for index in leading_indices]
            labels += [trailing_cells[offset] for offset in trailing_offsets]
            for column, label in zip(columns, labels, strict=True):
                column.append(label)
        if columns[0][-1] not in self.expected:
            reject_total_row(file_name, row)
        if UNCALCULATED_CELL in columns[0]:
            raise make_uncalculated_error(file_name)
        return dict(zip(self.label_indices, columns, strict=True))

    def list_row_name_columns(self) -> list[list[str]]:
        """Return the cells of each label column that could contain the row names.

        A column of row numbers or probe classes is returned only if there is no other candidate.
        """
        header, (first_index, *_) = self.grid.header.cells, self.label_indices
        has_row_numbers = _ROW_NUMBER_HEADER.fullmatch(_strip_separators(header[first_index])) and all(
            map(str.isdigit, self.label_columns[first_index])
        )
        return [
            column
            for index, column in self.label_columns.items()
            if any(column) and not is_class_header(header[index]) and not (has_row_numbers and index == first_index)
        ] or list(self.label_columns.values())

    def has_specimen_id_header(self, id_column: str) -> bool:
        """Return whether the header of a label column is `id_column` or a common specimen id header."""
        header = self.grid.header.cells
        return any(_is_id_column_header(header[index], id_column) for index in self.label_indices)

    @cached_property
    def _margin_widths(self) -> tuple[int, int]:
        return self.value_indices[0], self.grid.header.width - self.value_indices[-1] - 1

    def trim_margins(self, row: Row) -> Row:
        """Return the cells of `row` from the first numeric column to the last."""
        leading_count, trailing_count = self._margin_widths
        text = row.text.split(row.delimiter, leading_count)[-1].rsplit(row.delimiter, trailing_count)[0]
        return Row(row.line, text, row.delimiter)


def find_layout(grid: Grid, expected: ExpectedNames, options: LayoutOptions) -> MatrixLayout:
    """Classify the columns of `grid` by their headers and first rows. A column in `expected` is always numeric."""
    header = grid.header.cells
    preview_rows = [row.cells for row in grid.preview_rows if row.width >= len(header)]
    names = remove_prefix(header, options.prefix) if options.prefix else header
    if options.prefix and not any(names):
        message = f"No column starts with '{options.prefix}' (`features_prefix` in cohort.yaml)."
        detail = f"The header has {', '.join(map(quote_cell, header[:: 1 + len(header) // 10]))}."
        hint = "Use the text that precedes the specimen id in the columns to read."
        raise InputError(Problem("missing-column", message, hint, grid.source.name, grid.header.line, detail=detail))
    ignored_names = ExpectedNames(options.ignored_columns)
    text_indices = _find_text_columns(preview_rows, len(header), options)

    def is_label_column(index: int) -> bool:
        if names[index] in expected:
            return False
        name = header[index]
        return index in text_indices or _is_label_header(name, options.id_column) or name in ignored_names

    leading_count = grid.source.label_column_count or next(
        (index for index in range(1, len(header)) if not is_label_column(index)), len(header)
    )
    value_end = next(
        (index + 1 for index in reversed(range(leading_count, len(header))) if not is_label_column(index)),
        leading_count,
    )
    interior_indices = range(leading_count, value_end)
    other_indices = [
        *(
            index
            for index in interior_indices
            if (index in text_indices or (options.ignored_columns and header[index])) and is_label_column(index)
        ),
        *range(value_end, len(header)),
    ]
    if (
        leading_count == 1
        and not is_label_column(0)
        and not any(is_non_numeric_text(cells[0]) for cells in preview_rows)
    ):
        has_fractions = any(is_number(cells[0]) and not cells[0].isdigit() for cells in preview_rows)
        has_later_ids = any(_is_id_column_header(header[index], options.id_column) for index in other_indices)
        leading_count = 0 if names[0] in expected or has_later_ids or (other_indices and has_fractions) else 1
    label_indices = [*range(leading_count), *other_indices]
    excluded_indices = set(label_indices)
    value_indices = [
        index for index in range(len(header)) if index not in excluded_indices and (names[index] or not options.prefix)
    ]
    if not (label_indices and value_indices):
        message = "The matrix has no numeric columns." if label_indices else "The matrix has no column of row names."
        hint = "A matrix must have a header, a first column of names, and numbers in every other cell."
        raise InputError(Problem("not-a-matrix", message, hint, grid.source.name))
    return MatrixLayout(grid, expected, label_indices, value_indices, [names[index] for index in value_indices])


def remove_prefix(header: Sequence[str], prefix: str) -> list[str]:
    """Return the text after `prefix` in each cell of `header`, or "" if the cell does not start with it.

    Letter case is ignored, and a point matches any punctuation or space, because R replaces these in column names.
    """
    characters = (re.escape(character) for character in prefix.lstrip())
    expression = "".join(text if text.isalnum() else f"[{text}.]" for text in characters)
    pattern = re.compile(rf"{expression}\.?" if prefix[-1].isalnum() else expression, re.IGNORECASE)
    return [name[match.end() :].strip() if (match := pattern.match(name)) else "" for name in header]


def _find_text_columns(rows: Sequence[Sequence[str]], width: int, options: LayoutOptions) -> set[int]:
    """Return the indices below `width` of the columns in which `rows` have more text than numbers.

    A column is excluded if its text stands for measurements: a word that `options` or an instrument uses, or
    one repeated word among decimal numbers. Such a column must be converted or rejected, and not skipped.
    """
    text_indices = set()
    for index in sorted({index for row in rows for index in _iter_text_indices(row[:width])}):
        cells = [row[index] for row in rows]
        words, numbers = list(filter(is_non_numeric_text, cells)), list(filter(is_number, cells))
        has_placeholder = len(set(words)) == 1 and not all(map(str.isdigit, numbers))
        other_words = [
            word
            for word in words
            if word not in options.substitutions
            and (options.skips_failed_columns or not (has_placeholder or is_failed_measurement(word)))
        ]
        if 2 * len(other_words) > len(words) + len(numbers):
            text_indices.add(index)
    return text_indices


def _iter_text_indices(cells: Sequence[str]) -> Iterator[int]:
    """Yield the indices of the non-numeric `cells`. Parsing them in chunks first keeps wide matrices fast."""
    for start in range(0, len(cells), SCAN_CHUNK_CELLS):
        chunk = cells[start : start + SCAN_CHUNK_CELLS]
        if parse_numbers("\n".join(chunk)) is None:
            yield from (index for index, cell in enumerate(chunk, start) if is_non_numeric_text(cell))


def _is_label_header(name: str, id_column: str) -> bool:
    return normalize_name(name) == normalize_name(id_column) or bool(_LABEL_HEADER.fullmatch(_strip_separators(name)))


def _is_id_column_header(name: str, id_column: str) -> bool:
    return is_id_header(name) or normalize_name(name) == normalize_name(id_column) != ""


def _strip_separators(name: str) -> str:
    return re.sub("[ ._]", "", normalize_name(name))
