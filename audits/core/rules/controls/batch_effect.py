from audits.core.formatting import format_p_statement
from audits.core.rules.base import RuleResult, declare_rule, make_flagged_result, make_passed_result
from audits.core.rules.batch_association import (
    MIN_MEASUREMENT_VARIANCE_EXPLAINED,
    NO_BATCH_VARIABLE_RESULT,
    is_associated,
    is_confounded,
    list_batch_variables,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_identifier


@declare_rule(
    "Score associated with a technical variable", severity="minor", diagnostic="batches", value_sources=["cohorts"]
)
def batch_effect(context: RuleContext) -> RuleResult:
    """Site, run date, reagent lot, instrument, operator or batch explains at least 5% of the score's variance, though
    the outcome is not confounded with it. Before unblinding, only the score is tested.

    Why it matters: This does not inflate the result, but a patient's score, and perhaps their group, depends on where
    or when the specimen was run.

    What to do: Find the cause in the laboratory, and add controls or a normalisation that removes it.

    Source: Leek et al. (2010), Nat Rev Genet 11:733.
    """
    tested_variables = list_batch_variables(context, development=False)
    if not tested_variables:
        return NO_BATCH_VARIABLE_RESULT
    batch_effects = [
        (variable.score, format_identifier(variable.role), cohort.cohort)
        for cohort, variable in tested_variables
        if variable.score and is_associated(variable.score, MIN_MEASUREMENT_VARIANCE_EXPLAINED, len(tested_variables))
        if not is_confounded(context, variable)
    ]
    if not batch_effects:
        has_confounding = any(is_confounded(context, variable) for _, variable in tested_variables)
        exception = ", except those confounded with the outcome" if has_confounding else ""
        return make_passed_result(f"The score is associated with no technical variable{exception}.")
    association, role, cohort_name = max(batch_effects, key=lambda effect: effect[0].explained)
    return make_flagged_result(
        f"In {cohort_name}, {role} explains {association.explained:.0%} of the score's variance "
        f"({format_p_statement(association.p)}).",
        {
            "variables": [
                {"cohort": cohort_name, "role": role} | association.model_dump()
                for association, role, cohort_name in batch_effects
            ]
        },
    )
