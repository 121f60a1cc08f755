from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import find_reused_patients
from audits.core.rules.phrases import format_identifier, format_list


@declare_rule("Performance claimed from the training data", basis="declared", value_sources=[])
def resubstitution(context: RuleContext) -> RuleResult:
    """Performance is claimed from the data that trained the signature: the authors say so, or claim a value with no
    internal validation, or most of a validation cohort turns out to be development patients.

    Why it matters: With more features than patients, a model can fit even pure noise perfectly. An estimate from the
    training data says nothing about new patients.

    What to do: Withdraw that estimate. Report an estimate from complete cross-validation (`prespec develop`) or an
    independent cohort.

    Source: Simon et al. (2003), J Natl Cancer Inst 95:14.
    """
    if patient_reuse := next(
        (patient_reuse for patient_reuse in find_reused_patients(context) if patient_reuse.share > 0.5), None
    ):
        return make_flagged_result(
            f"{patient_reuse.share:.0%} of the patients of {patient_reuse.cohort} are development patients.",
            {"share": patient_reuse.share},
            basis="verified",
        )
    validation = context.development.internal_validation
    if validation is None:
        return make_not_checked_result(
            "The signature does not say how its performance was first measured.",
            "Describe it in the signature (`development.internal_validation` in signature.yaml).",
        )
    evidence = {"method": validation.method, "claims": validation.claims}
    if validation.method == "resubstitution" or (validation.method == "none" and validation.claims):
        claims = [f"{format_identifier(metric)} {claim:g}" for metric, claim in validation.claims.items()]
        claims_text = f" ({format_list(claims)})" if claims else ""
        return make_flagged_result(
            f"The claimed performance{claims_text} was measured on the training patients.", evidence
        )
    if validation.method == "none":
        return make_passed_result("No performance is claimed from the development data.", evidence)
    return make_passed_result(
        f"The declared internal validation ({validation.method}) tests on patients who were held out.", evidence
    )
