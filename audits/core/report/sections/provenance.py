"""The Provenance section: specimen sources, technical variables, and principal components by batch."""

import math
from collections.abc import Iterator, Sequence

from audits.core import formatting
from audits.core.report.axes import build_axis
from audits.core.report.context import ReportContext
from audits.core.report.document_model import (
    Block,
    Cell,
    Chart,
    Column,
    Fact,
    Facts,
    Figure,
    Heading,
    Paragraph,
    Row,
    Section,
    Series,
    Shape,
    Table,
)
from audits.core.report.study_design import format_design
from audits.core.results import CohortSummary
from evaluations.core.diagnostics.schemas import Association, Batches, BatchVariableSummary, PcaEllipse
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import Endpoint
from registry.core.studies.plan_labels import translate_keys

_MAX_LABELLED_LEVELS, _MAX_PLOTTED_LEVELS, _MAX_LISTED_LEVELS = 6, 40, 30
_MAX_CHARTS = 2
_ELLIPSE_VERTEX_COUNT = 36
_MEDIAN_RADIUS = math.sqrt(2 * math.log(2))
"""The radius, in SDs, within which half of a bivariate normal distribution lies."""


def build_provenance_section(context: ReportContext) -> Section:
    blocks: list[Block] = []
    batch_summaries = context.results.probes.batches
    for cohort in context.results.cohorts:
        simulated_suffix = " (simulated)" if cohort.spec.simulated else ""
        blocks += [Heading(text=cohort.spec.name + simulated_suffix), _build_cohort_facts(context, cohort)]
        blocks += [
            block
            for summary in batch_summaries
            if summary.cohort == cohort.spec.name and not summary.development
            for block in _build_batch_blocks(summary)
        ]
    for batches in (summary for summary in batch_summaries if summary.development and summary.variables):
        blocks += [Heading(text=f"Development cohort: {batches.cohort}"), *_build_batch_blocks(batches)]
    if context.results.notes:
        blocks += [
            Heading(text="How the files were read"),
            *(Paragraph(text=translate_keys(note), small=True) for note in context.results.notes),
        ]
    return Section(key="provenance", title="Provenance", blocks=blocks)


def _build_cohort_facts(context: ReportContext, cohort: CohortSummary) -> Facts:
    spec, totals = cohort.spec, cohort.totals
    sizes = [formatting.format_count(totals.patients, "patient"), formatting.format_count(totals.specimens, "specimen")]
    unrecorded_roles = [role.replace("_", " ") for role, column in spec.provenance if not column]
    facts = {
        "Design": format_design(spec, context.plan).capitalize()
        + (", designed for this signature" if spec.designed_for_marker else ""),
        "Sources": ", ".join(spec.sources),
        "Sites": ", ".join(spec.sites),
        "Deposit": formatting.format_list(
            [*sizes, *([formatting.format_count(totals.features, "feature")] if totals.features else [])]
        ),
        "Outcomes": "Already public" if spec.public else "Declared not to be public",
        "Not recorded": formatting.capitalize_first(formatting.format_list(unrecorded_roles)),
    }
    if arms := spec.treatment:
        allocation = "randomised" if arms.randomised else "not randomised"
        facts["Arms"] = f"{', '.join(arms.treated)} (treated) versus {', '.join(arms.control)} (control); {allocation}"
    for name in context.plan.endpoints:
        facts[f"Endpoint: {name}"] = (
            f"{_describe_endpoint(spec.endpoints[name])} {_describe_totals(totals.endpoints[name])}"
        )
    return Facts(facts=[Fact(label=label, text=text) for label, text in facts.items() if text])


def _describe_endpoint(endpoint: Endpoint) -> str:
    return endpoint.describe_event() + (" The event is desirable." if endpoint.desirable else "")


def _describe_totals(totals: EndpointTotals) -> str:
    if distribution := totals.describe_distribution():
        return f"In all deposited patients: {distribution}."
    if totals.events is None:
        return "The deposit's totals are withheld: too few patients have a known outcome."
    approximation_prefix = "about " if totals.approximate else ""
    text = f"Events in all deposited patients: {approximation_prefix}{formatting.format_integer(totals.events)}"
    if totals.competing:
        text += f"; competing events: {approximation_prefix}{formatting.format_integer(totals.competing)}"
    if totals.median_follow_up is not None:
        text += f"; median follow-up: {formatting.format_exact(totals.median_follow_up)} years"
    return f"{text}."


def _format_role(variable: BatchVariableSummary) -> str:
    return variable.role.replace("_", " ")


def _build_batch_blocks(batches: Batches) -> Iterator[Block]:
    if not batches.variables:
        return
    yield _build_association_table(batches)
    plottable_variables = [
        variable for variable in batches.variables if sum(level.cloud is not None for level in variable.levels) > 1
    ]
    plottable_variables.sort(key=lambda variable: -variable.components.explained if variable.components else 0)
    if plottable_variables:
        note = (
            "The variables most strongly associated with the components are shown. No patient is plotted: each "
            "ellipse is fitted to contain half of a level's patients, or half of a k-means cluster, found without the "
            "labels. Agreement between levels and clusters is the adjusted Rand index: 0 for chance agreement, 1 for "
            "identical partitions. The table also covers later components."
        )
        charts = [_build_component_chart(batches, variable) for variable in plottable_variables[:_MAX_CHARTS]]
        yield Figure(title="Principal components, by technical variable", charts=charts, note=note)


def _build_association_cell(association: Association | None, suffix: str = "") -> Cell:
    if association is None:
        return Cell(text=formatting.MISSING_VALUE_TEXT)
    return Cell(
        text=formatting.format_percent(max(association.explained, 0)) + suffix,
        note=formatting.format_p_statement(association.p),
    )


def _build_association_table(batches: Batches) -> Table:
    rows = []
    for variable in batches.variables:
        levels = (f"{level.label} ({formatting.format_integer(level.patients)})" for level in variable.levels)
        cells = [
            Cell(
                text=_format_role(variable).capitalize(),
                note=formatting.format_list(levels, max_items=_MAX_LISTED_LEVELS),
                strong=True,
            ),
            Cell(text=formatting.format_integer(len(variable.levels))),
            Cell(text=formatting.format_integer(variable.missing)),
            _build_association_cell(variable.outcome),
            _build_association_cell(variable.score),
            _build_association_cell(variable.components, f" of PC{variable.component}"),
        ]
        rows.append(Row(cells=cells))
    titles = {"Levels": 7, "Missing": 8, "Outcome": 10, "Score": 10, "Component": 13}
    columns = [
        Column(title="Variable, with patients by level", width=52),
        *(Column(title=title, width=width, numeric=True) for title, width in titles.items()),
    ]
    note = "Percentages are the variance explained by the variable, adjusted for chance."
    return Table(title="Associations with each technical variable", columns=columns, rows=rows, note=note)


def _build_ellipse(summary: PcaEllipse, label: str, shape: Shape, style: int = 0) -> Series:
    angles = [2 * math.pi * vertex / _ELLIPSE_VERTEX_COUNT for vertex in range(_ELLIPSE_VERTEX_COUNT + 1)]
    phase = math.acos(min(max(summary.correlation, -1), 1))
    return Series(
        label=label,
        shape=shape,
        style=style,
        x=[float(f"{summary.x + _MEDIAN_RADIUS * summary.sd_x * math.cos(angle):.4g}") for angle in angles],
        y=[float(f"{summary.y + _MEDIAN_RADIUS * summary.sd_y * math.cos(angle + phase):.4g}") for angle in angles],
    )


def _build_level_ellipses(variable: BatchVariableSummary) -> list[Series]:
    """Return an ellipse for each level of `variable` and each k-means cluster.

    Up to `_MAX_LABELLED_LEVELS` levels get their own label and colour, and the clusters are thin grey lines. With more,
    the levels are the grey lines and the clusters are drawn over them.
    """
    levels = [(level.cloud, level.label) for level in variable.levels if level.cloud]
    if len(levels) <= _MAX_LABELLED_LEVELS:
        labelled_series = [
            _build_ellipse(summary, label, "line", style) for style, (summary, label) in enumerate(levels)
        ]
        return [*labelled_series, *_build_ellipse_group(variable.clusters, "Clusters", "guide")]
    largest_levels = sorted((summary for summary, _ in levels), key=lambda summary: -summary.patients)[
        :_MAX_PLOTTED_LEVELS
    ]
    label = "Levels" if len(largest_levels) == len(variable.levels) else f"The {len(largest_levels)} largest levels"
    return [
        *_build_ellipse_group(largest_levels, label, "guide"),
        *_build_ellipse_group(variable.clusters, "Clusters", "line"),
    ]


def _build_ellipse_group(summaries: Sequence[PcaEllipse], label: str, shape: Shape) -> Iterator[Series]:
    return (_build_ellipse(summary, "" if index else label, shape) for index, summary in enumerate(summaries))


def _build_component_chart(batches: Batches, variable: BatchVariableSummary) -> Chart:
    series = _build_level_ellipses(variable)
    x_title, y_title = (
        f"PC{component} ({formatting.format_percent(proportion)} of variance)"
        for component, proportion in enumerate(batches.variance_explained[:2], 1)
    )
    agreement = "" if variable.cluster_agreement is None else f" (agreement {max(variable.cluster_agreement, 0):.2f})"
    return Chart(
        title=f"By {_format_role(variable)}{agreement}",
        description=f"The first two principal components of {batches.cohort}, by {_format_role(variable)}.",
        x=build_axis((x_value for ellipse in series for x_value in ellipse.x), x_title, intervals=7),
        y=build_axis((y_value for ellipse in series for y_value in ellipse.y), y_title, intervals=7),
        series=series,
    )
