"""The sections of a study with a cohort that was analysed at its site."""

from collections.abc import Iterator, Sequence

from audits.core.federation.local_plans import is_poolable
from audits.core.formatting import MISSING_VALUE_TEXT, format_integer
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block, Cell, Column, Paragraph, Row, Section, Table
from audits.core.report.sections.patients import build_patients_section
from audits.core.report.sections.results import build_results_sections
from audits.core.results import CohortRun, Results
from evaluations.core.results import Curve, Estimate


def build_federated_sections(context: ReportContext) -> Iterator[Section]:
    """Yield where each cohort was analysed, the pooled results, and then each cohort's patients and results."""
    results = context.results
    yield _build_location_section(results)
    if not results.is_merged:
        yield from build_results_sections(context)
        return
    estimates = [estimate for estimate in results.estimates if is_poolable(*estimate.key)]
    yield from build_results_sections(_replace_results(context, estimates=estimates, complete_cases=[], curves=[]))
    for number, run in enumerate(results.cohort_runs, 1):
        if run.flow is None:
            continue
        cohort_context = _replace_results(
            context,
            flow=run.flow,
            characteristics=run.characteristics,
            cohorts=[cohort for cohort in results.cohorts if cohort.spec.name == run.cohort],
            cohort_runs=[],
            estimates=_select_cohort(results.estimates, run.cohort),
            complete_cases=_select_cohort(results.complete_cases, run.cohort),
            curves=_select_cohort(results.curves, run.cohort),
        )
        for section in (build_patients_section(cohort_context), *build_results_sections(cohort_context)):
            yield section.model_copy(
                update={"key": f"cohort-{number}-{section.key}", "title": f"{run.cohort}. {section.title}"}
            )


def _select_cohort(records: Sequence[Estimate | Curve], name: str) -> list[Estimate | Curve]:
    """Return the `records` of the cohort `name`, as that cohort's own results have them."""
    return [
        record.model_copy(update={"where": record.where.replace_fields(cohort=None)})
        for record in records
        if record.where.cohort == name
    ]


def _replace_results(context: ReportContext, **fields: object) -> ReportContext:
    # `model_copy` would also copy the cached index of the estimates.
    values = {name: getattr(context.results, name) for name in Results.model_fields}
    return ReportContext(Results.model_construct(**values | fields), context.registration)  # type: ignore[arg-type]


def _build_location_section(results: Results) -> Section:
    text = (
        "A cohort that is held at its site was analysed there, and no patient's data reached the registry. The site "
        "verified the plan's lock, applied disclosure control and signed its results, which are in the bundle."
    )
    if results.is_merged:
        text += (
            " The registry pooled the cohorts' released estimates, which are rounded. A ratio per SD uses each "
            "cohort's own SD of the score."
        )
    columns = [
        Column(title="Cohort", width=3),
        Column(title="Analysed", width=5),
        Column(title="Patients", numeric=True),
        Column(title="Events", numeric=True),
    ]
    blocks: list[Block] = [
        Paragraph(text=text),
        Table(columns=columns, rows=list(map(_build_row, results.cohort_runs))),
    ]
    return Section(key="sites", title="Where the data were analysed", blocks=blocks)


def _build_row(run: CohortRun) -> Row:
    if run.flow is None:
        location = Cell(text="No results arrived by the deadline", strong=True)
        return Row(cells=[Cell(text=run.cohort), location, *[Cell(text=MISSING_VALUE_TEXT)] * 2])
    location = Cell(text="At the site" if run.at_site else "In the registry", note=run.key and f"Key: {run.key}")
    counts = [Cell(text=format_integer(count)) for count in (run.flow.analysed, run.flow.events)]
    return Row(cells=[Cell(text=run.cohort), location, *counts])
