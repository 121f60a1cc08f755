from audits.core.formatting import format_p_statement
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.batch_association import NO_BATCH_VARIABLE_RESULT, is_confounded, list_batch_variables
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_identifier, format_list
from evaluations.core.diagnostics.schemas import Association, Batches, BatchVariableSummary

MIN_INFORMATIVE_LOWER_LIMIT = 0.4
"""The within-batch concordance counts as not estimable if its lower confidence limit is below this value."""


@declare_rule("Outcome confounded with batch", diagnostic="batches", value_sources=["cohorts"])
def batch_confounding(context: RuleContext) -> RuleResult:
    """The outcome is associated with site, run date, reagent lot, instrument, operator or batch (as strongly as an
    odds ratio of 1.8 between two equal batches), and the score or a leading principal component is associated with
    that variable (5% of its variance). Run dates are tested by day and by period. The development cohort is included.
    It is critical when the validation's performance vanishes among patients of the same batch, or cannot be estimated
    there. If the outcome classes were assayed in a few long periods, only patients of the same day are compared.

    Why it matters: The signature may be detecting how the specimens were handled, and not the disease. That would
    look like success here and fail wherever specimens are handled differently. No adjustment can fully undo it.

    What to do: Rely on the performance within batches. To rule out confounding, assay specimens in random order, blind
    to their outcomes.

    Source: Leek et al. (2010), Nat Rev Genet 11:733.
    """
    tested_variables = list_batch_variables(context, development=True)
    if not tested_variables:
        return NO_BATCH_VARIABLE_RESULT
    context.require_evaluation()
    confounded_variables = [
        (cohort, variable) for cohort, variable in tested_variables if is_confounded(context, variable)
    ]
    if not confounded_variables:
        return _build_unflagged_result(context)
    cohort, worst_variable = max(
        confounded_variables,
        key=lambda pair: (_is_critical(*pair), not pair[0].development, _get_explained_variance(pair[1].outcome)),
    )
    other_roles = [
        format_identifier(variable.role)
        for batches, variable in confounded_variables
        if batches is cohort and variable is not worst_variable
    ]
    return make_flagged_result(
        _describe_confounding(cohort, worst_variable)
        + (f" The outcome is confounded with {format_list(other_roles)} too." if other_roles else ""),
        {"variables": [_build_evidence(*pair) for pair in confounded_variables]},
        severity="critical" if _is_critical(cohort, worst_variable) else None,
    )


def _build_unflagged_result(context: RuleContext) -> RuleResult:
    tested_variables = [
        (cohort, variable) for cohort, variable in list_batch_variables(context, development=False) if variable.outcome
    ]
    if context.flow.events == 0:
        return make_not_checked_result("No patient had the event.", "Supply patients with and without the event.")
    if not tested_variables:
        return NO_BATCH_VARIABLE_RESULT
    roles = dict.fromkeys(format_identifier(variable.role) for _, variable in tested_variables)
    summary = f"The outcome is not shown to be confounded with {' or '.join(roles)}."
    if untested_cohorts := [
        cohort.name
        for cohort in context.cohorts
        if all(batches.cohort != cohort.name for batches, _ in tested_variables)
    ]:
        return make_not_checked_result(
            f"{summary} But nothing could be tested in {format_list(untested_cohorts)}.",
            NO_BATCH_VARIABLE_RESULT.advice,
        )
    return make_passed_result(summary)


def _get_explained_variance(association: Association | None) -> float:
    return association.explained if association else 0


def _is_critical(cohort: Batches, variable: BatchVariableSummary) -> bool:
    overall_concordance, within_batch, within_batch_lower_limit = (
        variable.concordance,
        variable.concordance_within,
        variable.concordance_within_lower,
    )
    if cohort.development or overall_concordance is None:
        return False
    if (
        within_batch is None
        or within_batch_lower_limit is None
        or within_batch_lower_limit < MIN_INFORMATIVE_LOWER_LIMIT
    ):
        return True
    retained_fraction = (within_batch - 0.5) / (overall_concordance - 0.5) if overall_concordance > 0.5 else 1
    return retained_fraction < (0.5 if within_batch_lower_limit <= 0.5 else 0.25)


def _describe_confounding(cohort: Batches, variable: BatchVariableSummary) -> str:
    assert variable.outcome
    role = format_identifier(variable.role)
    associations = {
        "the outcome": variable.outcome,
        "the score": variable.score,
        f"principal component {variable.component} of the features": variable.components,
    }
    explained_text = format_list(
        f"{association.explained:.0%} in {name}" for name, association in associations.items() if association
    )
    text = (
        f"In {cohort.cohort}, the outcome differs by {role} ({format_p_statement(variable.outcome.p)}), and so do the "
        f"measurements. The proportion of variance that {role} explains is {explained_text}."
    )
    if variable.concordance is None:
        return text
    if variable.concordance_within is None:
        return f"{text} No patients with different outcomes share a {role}, so the two effects cannot be separated."
    return (
        f"{text} The score's concordance is {variable.concordance:.2f} overall, and {variable.concordance_within:.2f} "
        f"(lower limit {variable.concordance_within_lower:.2f}) among patients with the same {role}."
    )


def _build_evidence(cohort: Batches, variable: BatchVariableSummary) -> dict[str, object]:
    return {"cohort": cohort.cohort} | variable.model_dump(exclude={"levels", "clusters", "missing"}, exclude_none=True)
