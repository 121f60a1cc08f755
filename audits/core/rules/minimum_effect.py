"""Assessment of whether a non-significant result rules out a clinically relevant effect, or is inconclusive."""

from typing import NamedTuple

from evaluations.core.results import Estimate

MIN_RELEVANT_RATIO_PER_SD = 1.3


class PrecisionAssessment(NamedTuple):
    is_inconclusive: bool
    sentence: str


def assess_precision(effect: Estimate | None, relevant_effect: float, *, null: float = 1) -> PrecisionAssessment:
    """Return whether the interval of `effect` extends to `relevant_effect`, with a sentence that says so.

    `null` is 1 for a ratio and 0 for a difference. A missing `effect` or interval counts as too imprecise.
    """
    limit = None if effect is None else effect.upper if relevant_effect > null else effect.lower
    if limit is None:
        return PrecisionAssessment(True, "The study may have been too small to detect an effect.")
    measure = "ratio" if null else "gain"
    effect_text = f"a clinically relevant effect in the claimed direction (a {measure} of {relevant_effect:.2g})"
    if (limit >= relevant_effect) == (relevant_effect > null):
        return PrecisionAssessment(True, f"The study was too small to be conclusive: {effect_text} is not ruled out.")
    return PrecisionAssessment(False, f"The study was large enough to rule out {effect_text}.")
