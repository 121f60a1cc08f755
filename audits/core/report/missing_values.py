"""Descriptions of the values that were imputed or skipped, by variable, for the flow table, checklists and methods."""

from collections.abc import Iterable, Iterator

from audits.core.formatting import WITHHELD_TEXT, format_integer, format_list, truncate_middle
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Cell, Chart, Row
from evaluations.core.results import MissingValueCount

MAX_TABLE_ROWS = 30
MAX_LISTED_VARIABLES = 12

_METHOD_LABELS = {
    "multiple-imputation": "multiply imputed",
    "locked-value": "replaced by a locked value",
    "skipped": "skipped",
}
_ROLE_LABELS = {
    "covariate": "Covariate",
    "input": "Input",
    "signature": "Input of the signature",
    "comparator": "Input of the comparator",
}


def _sort_counts(context: ReportContext) -> list[MissingValueCount]:
    return sorted(context.results.flow.missing_values, key=lambda count: -(count.patients or 0))


def _format_patient_count(count: MissingValueCount) -> str:
    return WITHHELD_TEXT if count.patients is None else format_integer(count.patients)


def build_missing_value_rows(context: ReportContext) -> Iterator[Row]:
    """Yield a row of the flow table for each variable that was imputed or skipped, the most frequent first."""
    counts = _sort_counts(context)
    for count in counts[:MAX_TABLE_ROWS]:
        label = Cell(
            text=f"Of those analysed, lacking {truncate_middle(count.name, 60)}",
            note=f"{_ROLE_LABELS[count.role]}, {_METHOD_LABELS[count.method]}",
        )
        yield Row(cells=[label, Cell(), Cell(text=_format_patient_count(count))])
    if len(counts) > MAX_TABLE_ROWS:
        label = Cell(
            text=f"Further inputs with missing values: {len(counts) - MAX_TABLE_ROWS:,}", note="See results.json"
        )
        yield Row(cells=[label, Cell(), Cell()])


def has_imputed_inputs(context: ReportContext) -> bool:
    return any(count.role == "input" for count in context.results.flow.missing_values)


def label_complete_cases(context: ReportContext, charts: Iterable[Chart]) -> list[Chart]:
    """Return `charts` of the score, with titles that say so if they show only the complete cases."""
    suffix = " (complete cases)" * has_imputed_inputs(context)
    return [chart.model_copy(update={"title": chart.title + suffix}) for chart in charts]


def describe_missing_values(context: ReportContext) -> Iterator[str]:
    """Yield a sentence with the patient count of each variable, for each way in which missing values were handled."""
    for method, label in _METHOD_LABELS.items():
        if texts := [
            f"{truncate_middle(count.name, 40)} ({_format_patient_count(count)}"
            f"{', in the comparator' * (count.role == 'comparator')})"
            for count in _sort_counts(context)
            if count.method == method
        ]:
            yield f"The numbers of values that were {label} were: {format_list(texts, max_items=MAX_LISTED_VARIABLES)}."


def describe_imputation_model(context: ReportContext) -> Iterator[str]:
    """Yield the sentences of the methods paragraph on multiple imputation, if the plan has it."""
    imputation = context.plan.imputation
    if imputation is None:
        return
    if not any(count.method == "multiple-imputation" for count in context.results.flow.missing_values):
        yield "The plan provided for multiple imputation, but no value that it covers was missing."
        return
    outcome_terms = "the event indicator and the Nelson–Aalen estimate" if context.get_horizon() else "the outcome"
    yield (
        f"Assuming that they were missing at random, values were imputed {imputation.datasets} times by chained "
        f"equations with predictive mean matching. The imputation model included {outcome_terms}. Each dataset had "
        f"{imputation.count_resamples(context.plan.resamples):,} bootstrap resamples. Estimates were pooled by Rubin's "
        "rules and χ² tests by the D2 rule, and the complete cases were analysed for comparison."
    )
