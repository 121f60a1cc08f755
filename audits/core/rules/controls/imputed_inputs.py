from audits.core.rules.base import RuleResult, declare_rule, make_flagged_result, make_passed_result
from audits.core.rules.context import RuleContext
from audits.core.rules.phrases import format_list
from evaluations.core.results import Flow

MINOR_FRACTION, MAJOR_FRACTION = 0.1, 0.25
MULTIPLE_IMPUTATION_FRACTION = 0.7


@declare_rule("Many patients scored despite missing inputs", value_sources=[])
def imputed_inputs(context: RuleContext) -> RuleResult:
    """At least 25% of the analysed patients lack an input of the signature or the comparator, and were scored through
    a step's `missing` option, which substitutes a number or skips the input. From 10% it is a minor finding.
    Multiple imputation allows for its own uncertainty, so it is a minor finding only if 70% lack one variable.

    Why it matters: For those patients the result describes the substitution, and not the model as it was developed.
    It can weaken a comparator, and it can favour a signature if the reason for a missing value predicts the outcome.

    What to do: Recover the missing values, or report how many patients were affected and limit the claim. To analyse
    complete cases only, use a signature that allows no missing input (`missing` and `max_missing` in signature.yaml).

    Source: Collins et al. (2024), TRIPOD+AI, BMJ 385:e078378, item 11.
    """
    patient_flow = context.flow
    imputed_counts = {"signature": patient_flow.imputed or 0, "comparator": patient_flow.comparator_imputed or 0}
    flagged_counts = {
        model: count
        for model, count in imputed_counts.items()
        if count >= MINOR_FRACTION * max(patient_flow.analysed, 1)
    }
    if not flagged_counts and (names := _list_mostly_imputed_variables(patient_flow)):
        return make_flagged_result(
            f"At least {MULTIPLE_IMPUTATION_FRACTION:.0%} of the values of {format_list(names)} are multiply imputed, "
            "so the results depend on the imputation model more than on measurements.",
            severity="minor",
        )
    if not flagged_counts:
        return make_passed_result(
            f"Fewer than {MINOR_FRACTION:.0%} of the patients, if any, were scored despite a missing input"
            f"{', apart from multiple imputation' * bool(context.plan.imputation)}."
        )
    is_major = max(flagged_counts.values()) >= MAJOR_FRACTION * patient_flow.analysed
    severity = None if is_major else "minor"
    if context.evaluation is None:
        fraction = MAJOR_FRACTION if is_major else MINOR_FRACTION
        summary = f"At least {fraction:.0%} of the usable patients are scored despite a missing input."
        return make_flagged_result(summary, severity=severity)
    sentences = [
        f"{count:,} of {patient_flow.analysed:,} patients ({count / patient_flow.analysed:.0%}) lack an input "
        f"of the {model}, which was imputed or skipped."
        for model, count in flagged_counts.items()
    ]
    return make_flagged_result(" ".join(sentences), flagged_counts, severity=severity)


def _list_mostly_imputed_variables(patient_flow: Flow) -> list[str]:
    return [
        count.name
        for count in patient_flow.missing_values
        if count.method == "multiple-imputation"
        and (count.patients or 0) >= MULTIPLE_IMPUTATION_FRACTION * patient_flow.analysed
    ]
