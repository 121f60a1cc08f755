"""The recalibrated intercept or baseline and slope."""

from collections.abc import Iterator, Sequence

from audits.core.recalibrated_signature import find_usable_parameters
from audits.core.report.context import ReportContext
from audits.core.report.document_model import Block
from audits.core.report.estimates import build_estimate_table
from evaluations.core.results import Curve, Estimate


def build_recalibration_blocks(
    context: ReportContext, estimates: Sequence[Estimate], _: Sequence[Curve]
) -> Iterator[Block]:
    risk_spec = context.signature.risk
    has_baseline = context.get_horizon() is not None
    if risk_spec is None:
        predictor = "the signature's score"
    elif risk_spec.kind == "probability":
        predictor = f"the {'complementary log-log' if has_baseline else 'logit'} of the signature's risk"
    else:
        predictor = "the signature's linear predictor"
    if any("center" in estimate.details for estimate in estimates):
        predictor += ", minus the centre stated above"
    formula = "1 − baseline survival ^ exp(slope × x)" if has_baseline else "1 / (1 + exp(−intercept − slope × x))"
    if find_usable_parameters(context.results):
        status = "It is a new signature, developed on this cohort, and needs its own validation on other patients."
    else:
        status = "No signature is written, because that needs both values, and a positive slope."
    yield build_estimate_table(
        context, "", estimates, f"The recalibrated risk is {formula}, where x is {predictor}. {status}"
    )
