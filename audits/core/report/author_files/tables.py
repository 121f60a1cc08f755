"""Conversion of the report's tables to plain tables for a paper: self-contained titles, and one line per cell."""

import io
from collections.abc import Iterator

from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Cell, Column, Figure, Heading, Report, Row, Section, Table
from audits.core.report.sections.hypotheses import build_verdict_table
from registry.core.base.csv_writer import write_csv


def get_outcome(section: Section) -> str:
    """Return the endpoint and horizon of a section of results, or an empty string for any other `section`."""
    return section.title.removeprefix("Results: ") if section.key.startswith("results") else ""


def iter_titled_blocks(section: Section) -> Iterator[tuple[str, Block]]:
    """Yield each table and figure of `section` with a title that names its heading, endpoint and horizon."""
    outcome, heading = get_outcome(section), section.title
    for block in section.blocks:
        if isinstance(block, Heading):
            heading = block.text
        elif isinstance(block, Table | Figure):
            yield f"{block.title or heading}{f' ({outcome})' * bool(outcome)}", block


def list_result_sections(report: Report) -> list[Section]:
    return [section for section in report.sections if section.key == "patients" or section.key.startswith("results")]


def iter_tables(context: ReportContext, report: Report) -> Iterator[Table]:
    for section in list_result_sections(report):
        for title, block in iter_titled_blocks(section):
            if isinstance(block, Table):
                yield _flatten_table(block, title)
        if section.key == "patients":
            verdict_table = build_verdict_table(context, context.results.hypotheses, is_detailed=False)
            yield _flatten_table(verdict_table, "Prespecified hypotheses")


def _flatten_table(table: Table, title: str) -> Table:
    """Return `table` under `title`, without its plots, its empty columns and the methods under its row labels."""
    full_rows = [row.cells for row in table.rows if len(row.cells) == len(table.columns)]
    texts = [
        [
            _format_cell(cell, column, index)
            for index, (cell, column) in enumerate(zip(cells, table.columns, strict=True))
        ]
        for cells in full_rows
    ]
    indices = [index for index in range(len(table.columns)) if index == 0 or any(row[index] for row in texts)]
    text_rows = iter(texts)
    rows = [
        Row(cells=[Cell(text=text) for index, text in enumerate(next(text_rows)) if index in indices])
        if len(row.cells) == len(table.columns)
        else row
        for row in table.rows
    ]
    # An interval that moves beside its estimate needs a wider column.
    columns = [
        column.model_copy(
            update={"width": column.width * (1 + 0.6 * any(cells[index].note for cells in full_rows) * column.numeric)}
        )
        for index, column in enumerate(table.columns)
        if index in indices
    ]
    note = table.note.replace("Under each estimate is", "After each estimate is")
    return Table(title=title, columns=columns, rows=rows, note=note)


def _format_cell(cell: Cell, column: Column, column_index: int) -> str:
    text = cell.badge.text if cell.badge else cell.text.removeprefix("↓").strip()
    has_note = cell.note and text and (column.numeric or (column_index == 0 and cell.note in ("primary", "secondary")))
    return f"{text} ({'; '.join(cell.note.splitlines())})" if has_note else text


def format_table_csv(table: Table) -> str:
    """Return `table` as CSV, with its title on the first line and its notes on the last."""
    buffer = io.StringIO()
    rows = ([cell.text for cell in row.cells] for row in table.rows)
    header = [column.title for column in table.columns]
    write_csv(buffer, [[table.title], header, *rows, *([line] for line in table.note.splitlines())])
    return buffer.getvalue()
