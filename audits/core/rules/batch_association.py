"""Criteria for association with a technical variable, shared by `batch-confounding` and `batch-effect`."""

from audits.core.rules.alpha_allocation import ALPHA
from audits.core.rules.base import make_not_checked_result
from audits.core.rules.context import RuleContext
from evaluations.core.diagnostics.schemas import Association, Batches, BatchVariableSummary

MIN_OUTCOME_VARIANCE_EXPLAINED = 0.02
"""The fraction of outcome variance that an odds ratio of about 1.8 between two equal batches explains, at an event rate
of 50%. The same odds ratio explains less variance for a rarer event."""
MIN_MEASUREMENT_VARIANCE_EXPLAINED = 0.05

NO_BATCH_VARIABLE_RESULT = make_not_checked_result(
    "No site, run date, reagent lot, instrument, operator or batch is recorded with more than one value.",
    "Have the cohort declare those columns (`provenance` in cohort.yaml).",
)


def list_batch_variables(context: RuleContext, *, development: bool) -> list[tuple[Batches, BatchVariableSummary]]:
    """Return the testable variables of the validation cohorts, and of the development cohort if `development`."""
    return [
        (cohort, variable)
        for cohort in context.probes.batches
        for variable in cohort.variables
        if (development or not cohort.development) and (variable.score or variable.components)
    ]


def is_associated(association: Association | None, min_explained: float, test_count: int = 1) -> bool:
    """Return whether `association` is significant and explains at least the fraction `min_explained` of the variance.

    The significance level is `ALPHA` divided by `test_count`, the number of tests (Bonferroni correction).
    """
    return association is not None and association.p < ALPHA / test_count and association.explained >= min_explained


def is_confounded(context: RuleContext, variable: BatchVariableSummary) -> bool:
    """Return whether `variable` is associated with the outcome, and with the score or a principal component.

    Measurements are nearly always associated with batch, so the outcome test alone must control the error rate.
    """
    event_rate = sum(level.events or 0 for level in variable.levels) / sum(level.patients for level in variable.levels)
    min_explained = MIN_OUTCOME_VARIANCE_EXPLAINED * (
        4 * event_rate * (1 - event_rate) if context.endpoint_type.has_events else 1
    )
    return is_associated(variable.outcome, min_explained, len(list_batch_variables(context, development=True))) and (
        is_associated(variable.score, MIN_MEASUREMENT_VARIANCE_EXPLAINED)
        or is_associated(variable.components, MIN_MEASUREMENT_VARIANCE_EXPLAINED)
    )
