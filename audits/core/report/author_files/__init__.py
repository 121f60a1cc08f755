"""The authors' download: the report's figures and tables as separate files, with the methods text and checklists."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

from reportlab.graphics.shapes import Drawing

from audits.core.report.author_files.figures import iter_figures
from audits.core.report.author_files.methods import build_methods_text
from audits.core.report.author_files.tables import format_table_csv, iter_tables
from audits.core.report.checklists.remark import REMARK_CHECKLIST
from audits.core.report.checklists.tripod import TRIPOD_CHECKLIST
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Column, Paragraph, Report, Section, Table
from audits.core.report.render.docx import render_docx
from audits.core.report.render.drawings import render_drawing_pdf
from audits.core.report.render.fonts import make_printable
from audits.core.report.render.svg import render_svg_file
from registry.core.base.csv_writer import write_csv

INDEX_FILE_NAME = "contents.csv"

_CHECKLIST_FILE_NAMES = {TRIPOD_CHECKLIST.title: "tripod-ai.docx", REMARK_CHECKLIST.title: "remark.docx"}
_MAX_SLUG_LENGTH = 60


class AuthorFile(NamedTuple):
    path: str
    """A relative POSIX path."""
    content: bytes
    caption: str


def build_author_files(context: ReportContext, report: Report) -> list[AuthorFile]:
    """Return the files of `report`, which was built from `context`. The last one lists the others."""
    files = list(_iter_files(context, report))
    index = io.StringIO()
    write_csv(index, [("file", "caption"), *((file.path, file.caption) for file in files)])
    return [*files, AuthorFile(INDEX_FILE_NAME, index.getvalue().encode("utf-8-sig"), "")]


def build_author_archive(context: ReportContext, report: Report) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in build_author_files(context, report):
            member = zipfile.ZipInfo(file.path)
            member.external_attr = 0o644 << 16
            archive.writestr(member, file.content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _iter_files(context: ReportContext, report: Report) -> Iterator[AuthorFile]:
    def render_blocks(*blocks: Block) -> bytes:
        section = Section(key="", title="", blocks=list(blocks))
        return render_docx(
            Report(kind="", title="", reference=report.reference, warnings=report.warnings, sections=[section])
        )

    paragraphs = build_methods_text(context)
    yield AuthorFile(
        "methods.docx", render_blocks(*(Paragraph(text=text) for text in paragraphs)), "Statistical methods"
    )
    yield AuthorFile("methods.txt", ("\n\n".join(paragraphs) + "\n").encode(), "Statistical methods")
    for number, table in enumerate(iter_tables(context, report), 1):
        stem, caption = f"tables/{_build_file_stem(number, table.title)}", f"Table {number}. {table.title}"
        yield AuthorFile(f"{stem}.docx", render_blocks(table.model_copy(update={"title": caption})), caption)
        yield AuthorFile(f"{stem}.csv", format_table_csv(table).encode("utf-8-sig"), caption)
    for number, (title, note, drawing) in enumerate(iter_figures(report), 1):
        yield from _iter_figure_files(
            f"figures/{_build_file_stem(number, title)}", f"Figure {number}. {title}. {note}", drawing
        )
    checklists = next(section for section in report.sections if section.key == "checklists")
    legend, *tables = checklists.blocks
    for block in tables:
        if isinstance(block, Table) and block.title in _CHECKLIST_FILE_NAMES:
            path = f"checklists/{_CHECKLIST_FILE_NAMES[block.title]}"
            yield AuthorFile(path, render_blocks(_add_page_column(block), legend), block.title)


def _iter_figure_files(stem: str, caption: str, drawing: Drawing) -> Iterator[AuthorFile]:
    caption = caption.strip()
    yield AuthorFile(f"{stem}.svg", render_svg_file(drawing, make_printable(caption, bold=False)).encode(), caption)
    yield AuthorFile(f"{stem}.pdf", render_drawing_pdf(drawing, caption), caption)


def _build_file_stem(number: int, title: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", title.lower().replace("'", "")))
    return f"{number:02}-{slug[:_MAX_SLUG_LENGTH]}".rstrip("-")


def _add_page_column(checklist: Table) -> Table:
    """Return `checklist` with an empty column in which the authors give each item's page, as journals require."""
    rows = [
        row.model_copy(update={"cells": [*row.cells, row.cells[0].model_copy(update={"text": ""})]})
        for row in checklist.rows
    ]
    return checklist.model_copy(update={"columns": [*checklist.columns, Column(title="Page", width=8)], "rows": rows})
