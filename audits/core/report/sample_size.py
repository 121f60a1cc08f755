"""The presentation of a sample size calculation: its summary, criteria, charts and assumptions."""

from collections.abc import Iterator

from audits.core.formatting import MISSING_VALUE_TEXT, format_exact, format_integer
from audits.core.report.axes import build_axis, build_unit_axis
from audits.core.report.document_model import (
    Block,
    Cell,
    Chart,
    Column,
    Figure,
    Paragraph,
    Report,
    Row,
    Section,
    Series,
    Table,
)
from evaluations.core.metrics import METRICS
from evaluations.core.sample_size.schemas import Criterion, SampleSize
from registry.core.base.power_format import format_power

MAX_WIDTH_MULTIPLE = 3
"""A width chart ends at this multiple of the target, since widths grow without limit as patients decrease."""
MAX_SERIES_PER_CHART = 4


def build_sample_size_report(title: str, sample_size: SampleSize) -> Report:
    section = Section(key="sample-size", title="Sample size", blocks=list(build_sample_size_blocks(sample_size)))
    return Report(kind="Sample size calculation", title=title, sections=[section])


def build_sample_size_blocks(sample_size: SampleSize) -> Iterator[Block]:
    yield Paragraph(text=summarize_sample_size(sample_size))
    yield _build_criteria_table(sample_size)
    if charts := list(_iter_charts(sample_size)):
        yield Figure(title="Power and interval width", charts=charts, note="The grey line is the target.")
    if sample_size.assumptions:
        yield Paragraph(text=f"Assumptions. {' '.join(sample_size.assumptions)}")


def summarize_sample_size(sample_size: SampleSize) -> str:
    if sample_size.patients is None:
        return "No sample size could be calculated."
    text = f"The study needs {'' if sample_size.is_complete else 'at least '}{sample_size.patients:,} patients"
    text += "." if sample_size.usable == 1 else f", if {100 * sample_size.usable:g}% of them are usable."
    if not sample_size.is_complete:
        text += " Some criteria could not be calculated, and may need more."
    if planned_count := sample_size.planned_patients:
        text += f" The planned number is {planned_count:,}"
        text += ", which is too few." if planned_count < sample_size.patients else "."
    return text


def format_criterion_name(criterion: Criterion) -> str:
    title = METRICS[criterion.metric].title if criterion.metric in METRICS else criterion.metric
    name = f"{title} ({criterion.where})" if criterion.where.get_set_fields() else title
    return f"{criterion.hypothesis}, {name}" if criterion.hypothesis else name


def format_target(criterion: Criterion) -> str:
    target = f"power {criterion.target:.0%}" if criterion.kind == "power" else f"width {format_exact(criterion.target)}"
    return target if criterion.assume is None else f"{target} at a true value of {format_exact(criterion.assume)}"


def format_achieved(criterion: Criterion) -> str:
    if criterion.achieved is None:
        return MISSING_VALUE_TEXT
    return (
        f"power {format_power(criterion.achieved)}" if criterion.kind == "power" else f"width {criterion.achieved:.3g}"
    )


def _build_criteria_table(sample_size: SampleSize) -> Table:
    columns = [
        Column(title="Criterion", width=3.2),
        Column(title="Patients", numeric=True),
        Column(title="Events", numeric=True),
        *([Column(title="At the planned number", width=1.6, numeric=True)] if sample_size.planned_patients else []),
    ]
    rows = [
        [
            Cell(
                text=f"{format_criterion_name(criterion)}: {format_target(criterion)}",
                note=criterion.reason or "",
            ),
            Cell(text=format_integer(criterion.patients), strong=criterion.patients == sample_size.patients),
            Cell(text=format_integer(criterion.events)),
            Cell(text=format_achieved(criterion)),
        ]
        for criterion in sample_size.criteria
    ]
    note = "Patients are those to be assayed. Events are those expected to be observed in the usable patients."
    return Table(
        title="Criteria", columns=columns, rows=[Row(cells=cells[: len(columns)]) for cells in rows], note=note
    )


def _iter_charts(sample_size: SampleSize) -> Iterator[Chart]:
    criteria = [criterion for criterion in sample_size.criteria if criterion.curve]
    if not criteria:
        return
    patient_counts = sample_size.curve_patients
    x_axis = build_axis([0, patient_counts[-1]], "Patients", intervals=4)

    def build_target_line(criterion: Criterion) -> Series:
        return Series(shape="guide", x=[x_axis.low, x_axis.high], y=[criterion.target] * 2)

    hypotheses = [criterion for criterion in criteria if criterion.kind == "power"]
    for start in range(0, len(hypotheses), MAX_SERIES_PER_CHART):
        series = [
            Series(label=criterion.hypothesis, style=style, x=patient_counts, y=criterion.curve)
            for style, criterion in enumerate(hypotheses[start : start + MAX_SERIES_PER_CHART])
        ]
        yield Chart(
            title="Power",
            description="The power of each hypothesis against the number of patients.",
            x=x_axis,
            y=build_unit_axis("Power"),
            series=[build_target_line(hypotheses[0]), *series],
        )
    for criterion in (criterion for criterion in criteria if criterion.kind == "precision"):
        y_axis = build_axis([0, MAX_WIDTH_MULTIPLE * criterion.target], "Interval width")
        widths = [width if width <= y_axis.high else None for width in criterion.curve]
        yield Chart(
            title=format_criterion_name(criterion),
            description=f"The interval width of {format_criterion_name(criterion)} against the number of patients.",
            x=x_axis,
            y=y_axis,
            series=[build_target_line(criterion), Series(x=patient_counts, y=widths)],
        )
