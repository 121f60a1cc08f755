"""The reader of Excel and OpenDocument workbooks. Each visible sheet is one table."""

import io
from decimal import Decimal

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from audits.core.manuscripts.document import Document, Table


def read_workbook(content: bytes) -> Document:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = (
        workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
    )
    return Document([Table([[_format_cell(cell) for cell in row] for row in rows]) for rows in sheets if rows])


def _format_cell(cell: object) -> str:
    # A workbook displays 15 significant digits, so the others are floating-point error.
    return f"{Decimal(f'{cell:.15g}'):f}" if isinstance(cell, float) else str(cell)
