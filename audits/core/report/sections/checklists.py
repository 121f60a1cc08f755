"""The Checklists section, with one table per checklist."""

from audits.core.report.checklists.items import Checklist, ChecklistStatus
from audits.core.report.checklists.nci import NCI_CHECKLIST
from audits.core.report.checklists.probast import PROBAST_CHECKLIST
from audits.core.report.checklists.remark import REMARK_CHECKLIST
from audits.core.report.checklists.sung import SUNG_CHECKLIST
from audits.core.report.checklists.tripod import TRIPOD_CHECKLIST
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Badge, Cell, Column, Paragraph, Row, Section, Table, Tone

CHECKLISTS = (REMARK_CHECKLIST, TRIPOD_CHECKLIST, PROBAST_CHECKLIST, NCI_CHECKLIST, SUNG_CHECKLIST)
_STATUS_TONES: dict[ChecklistStatus, Tone] = {
    "verified": "good",
    "declared": "info",
    "missing": "warn",
    "for the reviewer": "muted",
}
_LEGEND_TEXT = (
    "Verified: Prespec established it from the data or the ledger. Declared: someone stated it, and Prespec cannot "
    "check that it is true or complete. Missing: the study could have provided it. For the reviewer: it requires "
    "judgement, belongs in the manuscript, or was flagged. The items are paraphrased, and do not add up to a score."
)


def build_checklists_section(context: ReportContext) -> Section:
    return Section(
        key="checklists",
        title="Checklists",
        blocks=[
            Paragraph(text=_LEGEND_TEXT),
            *(_build_checklist_table(checklist, context) for checklist in CHECKLISTS),
        ],
    )


def _build_checklist_table(checklist: Checklist, context: ReportContext) -> Table:
    rows = []
    for checklist_item in checklist.items:
        status, text = checklist_item.answer(context)
        cells = [
            Cell(text=checklist_item.number),
            Cell(text=checklist_item.question),
            Cell(badge=Badge(text=status, tone=_STATUS_TONES[status])),
            Cell(note=text),
        ]
        rows.append(Row(key=f"checklist.{checklist.key}.{checklist_item.number}", cells=cells))
    columns = [
        Column(title="Item", width=5.5),
        Column(title="Requirement", width=43),
        Column(title="Status", width=14.5),
        Column(title="Evidence", width=37),
    ]
    return Table(title=checklist.title, columns=columns, rows=rows, note=checklist.source)
