"""The power of a hypothesis under a plan's multiplicity procedure."""

import math
from collections.abc import Callable, Mapping

from registry.core.specs.plan import Hypothesis, Plan

PowerFunction = Callable[[float, float], float]
"""Maps alpha and a sample size to power."""


def compute_adjusted_power(
    plan: Plan, hypothesis: Hypothesis, power_functions: Mapping[str, PowerFunction], sample_size: float
) -> float:
    """Return the power of `hypothesis` under the multiplicity procedure of `plan`, assuming independent hypotheses.

    `power_functions` is keyed by hypothesis id, and each receives `sample_size`. Another hypothesis without `assume`
    is treated as not met under Holm's procedure, and as met in a fixed sequence.
    """
    family = [member.id for member in plan.hypotheses if member.role == hypothesis.role]
    power_function, bonferroni_alpha = power_functions[hypothesis.id], plan.alpha / len(family)
    match plan.multiplicity:
        case "bonferroni":
            return power_function(bonferroni_alpha, sample_size)
        case "holm":
            expected_rejections = sum(
                power_functions[member](bonferroni_alpha, sample_size)
                for member in family
                if member != hypothesis.id and member in power_functions
            )
            return power_function(plan.alpha / (len(family) - expected_rejections), sample_size)
        case "fixed-sequence":
            sequence_prefix = family[: family.index(hypothesis.id) + 1]
            return math.prod(
                power_functions[member](plan.alpha, sample_size)
                for member in sequence_prefix
                if member in power_functions
            )
    return power_function(plan.alpha, sample_size)
