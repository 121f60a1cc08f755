"""The one-page summary of a journal check, for an editor's records."""

import base64
from collections import Counter
from collections.abc import Iterator

from audits.core.claims.receipts import DocumentReceipt
from audits.core.formatting import format_datetime, truncate_sentences
from audits.core.manuscripts.check_results import STATUS_TONES, VERDICT_TITLES, StatementResult
from audits.core.report.document_model import (
    Badge,
    Block,
    Cell,
    Column,
    Fact,
    Facts,
    Paragraph,
    Report,
    Row,
    Table,
    Tile,
    Tiles,
)
from audits.core.report.pdf import render_pdf

_MAX_LISTED_STATEMENTS = 8
_MAX_DETAIL_LENGTH = 240
_STATUS_ORDER = ("mismatch", "not-registered", "unresolved", "match")


def encode_summary_pdf(receipt: DocumentReceipt) -> str:
    """Return the summary of `receipt` as a PDF in Base64."""
    answer = receipt.answer
    counts = Counter[str](claim.status for claim in answer.claims)
    tiles = [
        Tile(label=label, value=f"{counts[status]:,}", tone=STATUS_TONES[status] if counts[status] else "muted")
        for status, label in zip(_STATUS_ORDER, ("Differ", "Not registered", "Unresolved", "Match"), strict=True)
    ]
    facts = [
        Fact(label="Checked", text=format_datetime(receipt.checked_at)),
        Fact(label="File", text=f"SHA-256 {receipt.file.sha256}"),
    ]
    check_rows = [
        Row(
            cells=[
                Cell(text=check.title),
                _build_status_cell(check.status),
                Cell(note=truncate_sentences(check.detail, _MAX_DETAIL_LENGTH)),
            ]
        )
        for check in answer.checks
    ]
    columns = [Column(title="Check", width=28), Column(title="Status", width=13), Column(title="Detail", width=59)]
    note = (
        "The check compares the manuscript's text and tables with the registered results. It does not read images, or "
        "assess the signature. The signed receipt is the record: verify it with prespec verify."
    )
    blocks: list[Block] = [
        Tiles(tiles=tiles),
        Facts(facts=facts),
        Table(columns=columns, rows=check_rows),
        *_iter_statement_tables(answer.claims),
        Paragraph(text=note, small=True),
    ]
    report = Report(
        kind="Journal check", title=VERDICT_TITLES[answer.verdict], reference=answer.study, summary=blocks, sections=[]
    )
    return base64.b64encode(render_pdf(report)).decode()


def _build_status_cell(status: str) -> Cell:
    return Cell(badge=Badge(text=status.replace("-", " "), tone=STATUS_TONES[status]))


def _iter_statement_tables(claims: list[StatementResult]) -> Iterator[Table]:
    notable_claims = [claim for claim in claims if claim.status != "match" or claim.decision]
    notable_claims.sort(key=lambda claim: (_STATUS_ORDER.index(claim.status), not claim.blocking))
    rows = [
        Row(
            cells=[
                Cell(text=claim.printed, note=", ".join(filter(None, [claim.name, claim.location]))),
                _build_status_cell(claim.status),
                Cell(note=truncate_sentences(claim.format_detail(), _MAX_DETAIL_LENGTH)),
            ]
        )
        for claim in notable_claims[:_MAX_LISTED_STATEMENTS]
    ]
    columns = [Column(title="Statement", width=34), Column(title="Status", width=15), Column(title="Detail", width=51)]
    omitted_count = len(notable_claims) - len(rows)
    if rows:
        note = f"The receipt lists {omitted_count:,} more." if omitted_count else ""
        yield Table(title="Statements that need attention", columns=columns, rows=rows, note=note)
