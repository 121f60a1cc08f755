"""The Findings section: flagged findings in full, followed by a table of all other rules."""

from collections import Counter
from collections.abc import Iterator

from pydantic import JsonValue

from audits.core import formatting
from audits.core.findings import Finding
from audits.core.report.context import ReportContext
from audits.core.report.document_model import (
    Badge,
    Block,
    Cell,
    Column,
    Entry,
    Fact,
    Heading,
    Paragraph,
    Row,
    Section,
    Table,
    Tone,
)
from audits.core.report.estimates import group_by_key
from evaluations.core.precision import infer_decimals
from registry.core.studies.plan_labels import translate_keys

_STATUS_TONES: dict[str, Tone] = {
    "critical": "bad",
    "major": "warn",
    "minor": "info",
    "passed": "good",
    "not-checked": "warn",
    "not-applicable": "muted",
}
_FAMILY_TITLES = {"leakage": "Leakage", "controls": "Missing controls", "heterogeneity": "Heterogeneity"}
_MAX_LISTED_VALUES = 12
_LEGEND_TEXT = (
    "Critical: the result cannot be taken at face value. Major: interpret the result with caution. Minor: for "
    "information. Every rule is listed, and one that was not checked has not passed. A finding is verified if it is "
    "based on the data or the ledger, and declared if it is based on a statement that Prespec cannot check."
)


def build_findings_section(context: ReportContext) -> Section:
    blocks: list[Block] = [Paragraph(text=_LEGEND_TEXT)]
    if flagged_findings := context.list_flagged_findings():
        blocks += [
            Heading(text="Flagged"),
            *(_build_finding_entry(finding, context.plan.alpha) for finding in flagged_findings),
        ]
    if unflagged_findings := [finding for finding in context.results.findings if finding.status != "flagged"]:
        blocks += [Heading(text="Not flagged"), _build_unflagged_table(unflagged_findings)]
    return Section(key="findings", title="Findings", blocks=blocks)


def build_finding_badge(finding: Finding) -> Badge:
    status = finding.severity or finding.status
    return Badge(text=status.replace("-", " "), tone=_STATUS_TONES[status])


def _build_finding_entry(finding: Finding, alpha: float) -> Entry:
    facts = {
        "Why it matters": finding.why,
        "What to do": translate_keys(finding.advice),
        "Evidence": "\n".join(_format_evidence(finding.evidence, alpha)),
        "Rule": f"{finding.rule} ({finding.basis})",
    }
    return Entry(
        key=f"finding.{finding.rule}",
        title=finding.title,
        badge=build_finding_badge(finding),
        text=translate_keys(finding.summary),
        facts=[Fact(label=label, text=text) for label, text in facts.items() if text],
    )


def _format_evidence(evidence: dict[str, JsonValue], alpha: float) -> Iterator[str]:
    """Yield one line per key of `evidence`, or one line per record if the value is a list of records.

    P-values keep enough digits to stay on their side of `alpha`.
    """
    for key, value in evidence.items():
        if isinstance(value, list) and all(isinstance(element, dict) for element in value):
            yield from _truncate_list(
                [_format_record(element, alpha) for element in value if isinstance(element, dict)]
            )
        elif value is not None:
            text = _format_record(value, alpha) if isinstance(value, dict) else _format_value(key, value, alpha)
            yield f"{key.replace('_', ' ')}: {text}"


def _format_record(record: dict[str, JsonValue], alpha: float) -> str:
    non_null_fields = ((key, value) for key, value in record.items() if value is not None)
    return ", ".join(
        _truncate_list(
            [f"{key.replace('_', ' ')} {_format_value(key, value, alpha)}" for key, value in non_null_fields]
        )
    )


def _format_value(key: str, value: JsonValue, alpha: float) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float() if key == "p":
            return formatting.format_p_value(value, alpha)
        case float():
            # Released evidence is rounded, and must not be padded with zeros.
            decimals = min(max(infer_decimals(value), 0), 3)
            return formatting.format_number(value, decimals)
        case list():
            element_texts = [_format_value(key, element, alpha) for element in value]
            if (
                len(element_texts) > _MAX_LISTED_VALUES
                and len(value_counts := Counter(element_texts)) <= _MAX_LISTED_VALUES // 2
            ):
                element_texts = [
                    f"{repeat_count:,} × {element_text}" for element_text, repeat_count in value_counts.items()
                ]
            return f"[{', '.join(_truncate_list(element_texts))}]"
        case dict():
            return f"({_format_record(value, alpha)})"
    return formatting.MISSING_VALUE_TEXT if value is None else str(value)


def _truncate_list(element_texts: list[str]) -> list[str]:
    omitted_count = len(element_texts) - _MAX_LISTED_VALUES
    return (
        [*element_texts[:_MAX_LISTED_VALUES], f"and {omitted_count:,} more, in results.json"]
        if omitted_count > 0
        else element_texts
    )


def _build_unflagged_table(unflagged_findings: list[Finding]) -> Table:
    rows = []
    by_family = group_by_key(unflagged_findings, lambda finding: finding.family)
    for family in (family for family in _FAMILY_TITLES if family in by_family):
        rows.append(Row(cells=[Cell(text=_FAMILY_TITLES[family])]))
        for finding in by_family[family]:
            basis = f" ({finding.basis})" if finding.status == "passed" else ""
            cells = [
                Cell(text=finding.title, note=finding.rule + basis),
                Cell(badge=build_finding_badge(finding)),
                Cell(text=finding.summary, note=translate_keys(finding.advice)),
            ]
            rows.append(Row(key=f"finding.{finding.rule}", cells=cells))
    columns = [
        Column(title="Check", width=30),
        Column(title="Status", width=14),
        Column(title="Result", width=56),
    ]
    return Table(columns=columns, rows=rows)
