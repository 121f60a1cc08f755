from audits.core.formatting import format_count
from audits.core.rules.base import (
    RuleResult,
    declare_rule,
    make_flagged_result,
    make_not_applicable_result,
    make_not_checked_result,
    make_passed_result,
)
from audits.core.rules.context import RuleContext
from audits.core.rules.data_overlap import MISSING_DEVELOPMENT_COHORT_ADVICE
from evaluations.core.diagnostics.schemas import Shift, ShiftedInput

MIN_SHIFTED_FRACTION = 0.25
"""The fraction of inputs that must be shifted to raise a finding, unless one input has an extreme shift."""
EXTREME_OUT_OF_RANGE_FRACTION = 0.9
EXTREME_SPREAD_RATIO = 8
MAX_SATURATED_FRACTION = 0.9


@declare_rule("Inputs far from their development range", diagnostic="shifts", value_sources=["shifts"])
def input_shift(context: RuleContext) -> RuleResult:
    """The inputs are not on the scale on which the signature was built. An input is shifted if its median lies two SDs
    from the development cohort's (or from the signature's own reference), or its spread differs threefold. The rule
    flags when a quarter of the inputs are shifted, or one has left its range or changed its spread eightfold, or the
    score's median is shifted, or the features look like linear intensities where logarithms are expected. Where no
    range is known, it also flags when nine predicted risks in ten are close to 0 or 1. A change of scale that the
    signature removes, by ranks, a correlation or standardising, does not count.

    It also flags far outliers, such as -1 or 999 for a missing value. These lie beyond a gap of three SDs from the
    input's other values. They are six SDs from the reference if they are repeated or look like a code, and
    fifteen if not.

    Why it matters: Fixed weights and cut points are valid only on their original scale. After a missing logarithm,
    other units, another platform or a gene list that is offset by a row, the results describe a different test.

    What to do: Check the units, the transformation and the feature names against the signature's assay description. Fix
    the data before locking the plan. Declare any codes for missing values in the cohort's specification.

    Source: McShane et al. (2013), Nature 502:317.
    """
    shifts = context.probes.shifts
    if sentences := [sentence for shift in shifts for sentence in _describe_shifts(shift)]:
        evidence = [
            shift.model_dump()
            | {
                "shifted": [shifted_input.model_dump() for shifted_input in shift.shifted[:20]],
                "outliers": shift.outliers[:20],
            }
            for shift in shifts
        ]
        return make_flagged_result(" ".join(sentences), {"cohorts": evidence})
    if context.signature.is_declared:
        return make_not_applicable_result("The score is a laboratory's reported result, which has no range.")
    if not any(shift.compared for shift in shifts):
        if context.signature.standardize:
            return make_not_applicable_result("The signature standardises its features, which removes any shift.")
        return make_not_checked_result(
            "No input is a number whose range in development is known.", MISSING_DEVELOPMENT_COHORT_ADVICE
        )
    shifted_count = len({shifted_input.name for shift in shifts for shifted_input in shift.shifted})
    compared_count = max(shift.compared for shift in shifts)
    return make_passed_result(
        f"Of {format_count(compared_count, 'input')} with a known range, {shifted_count or 'none'} shifted far from it."
    )


def _is_extreme_shift(shifted_input: ShiftedInput) -> bool:
    return (
        shifted_input.outside >= EXTREME_OUT_OF_RANGE_FRACTION
        or not 1 / EXTREME_SPREAD_RATIO < shifted_input.spread < EXTREME_SPREAD_RATIO
    )


def _describe_shifts(shift: Shift) -> list[str]:
    sentences = []
    if shift.unlogged:
        sentences.append(f"The features of {shift.cohort} look like linear intensities, but logarithms are expected.")
    if shift.shifted and (
        len(shift.shifted) >= MIN_SHIFTED_FRACTION * shift.compared or any(map(_is_extreme_shift, shift.shifted))
    ):
        worst_input = shift.shifted[0]
        sentences.append(
            f"In {shift.cohort}, {len(shift.shifted)} of {format_count(shift.compared, 'input')} shifted far from the "
            f"development range: '{worst_input.name}' by {worst_input.shift:+.1f} SD, with "
            f"{worst_input.spread:.2f} times the spread."
        )
    if shift.outliers:
        sentences.append(
            f"In {shift.cohort}, far outliers, which may be missing value codes or unit errors, occur in "
            f"{format_count(len(shift.outliers), 'input')}, including '{shift.outliers[0]}'."
        )
    if shift.score is not None:
        sentences.append(f"The median score in {shift.cohort} is {shift.score:+.1f} SD from that in development.")
    if shift.saturated > MAX_SATURATED_FRACTION and not shift.compared:
        sentences.append(f"In {shift.cohort}, {shift.saturated:.0%} of the predicted risks are close to 0 or 1.")
    return sentences
