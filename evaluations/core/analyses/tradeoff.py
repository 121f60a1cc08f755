"""The test trade-off (Baker et al. 2012): the number of tests for one net true positive."""

import math
from dataclasses import dataclass, replace
from functools import partial

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import (
    Decision,
    DerivedEstimate,
    EstimateResult,
    EstimateTask,
    build_decision_interval,
)
from evaluations.core.stats.intervals import IDENTITY_SCALE, Interval, Scale, WaldInterval
from registry.core.specs.plan import Hypothesis, Plan

TRADEOFF_METRIC, GAIN_METRIC = "test_tradeoff", "delta_net_benefit"
MIN_GAIN = 1e-12
"""A smaller difference in net benefit is rounding error."""


@dataclass(frozen=True)
class _ReciprocalInterval(Interval):
    """The interval of 1 / (x + `test_harm`), from the `gain_interval` of x. A limit is infinite if there is no gain."""

    gain_interval: Interval
    test_harm: float

    def _invert_gain(self, gain: float) -> float:
        return 1 / (gain + self.test_harm) if gain + self.test_harm > 0 else math.inf

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        lower_gain, upper_gain = self.gain_interval.compute_limits(alpha)
        return self._invert_gain(upper_gain), self._invert_gain(lower_gain)

    def get_center(self) -> float:
        return self._invert_gain(self.gain_interval.get_center())

    def compute_p_value(self, bound: float) -> float:
        return self.gain_interval.compute_p_value(1 / bound - self.test_harm)

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        gain_approximation = self.gain_interval.approximate_normal(1 / estimate - self.test_harm, IDENTITY_SCALE)
        return gain_approximation and WaldInterval.from_estimate(estimate, gain_approximation.se * estimate**2, scale)


def declare_tradeoff_estimate(gain_task: EstimateTask) -> EstimateTask:
    """Return the task of the test trade-off that corresponds to `gain_task`, a difference in net benefit."""
    test_harm = gain_task.analysis_set.patient_table.inputs.plan.test_harm or 0.0

    def derive_tradeoff() -> DerivedEstimate:
        gain_task.compute()  # If the gain is not estimable, its reason is then this estimate's too.
        return DerivedEstimate([gain_task.key], partial(_invert_result, test_harm=test_harm), is_transformation=True)

    return EstimateTask(gain_task.key._replace(metric=TRADEOFF_METRIC), gain_task.analysis_set, derive_tradeoff)


def _invert_result(gain_results: list[EstimateResult], test_harm: float) -> EstimateResult:
    """Return the reciprocal of the only result in `gain_results`, after adding back `test_harm`.

    The trade-off is compared with the test's cost, so that cost must not be part of it.
    """
    if not gain_results:
        raise NotEstimableError("The difference in net benefit is not estimable.")
    [gain] = gain_results
    if gain.estimate + test_harm < MIN_GAIN:
        raise NotEstimableError("There is no gain in net benefit, so no number of tests gives a net true positive.")
    apparent_gain = gain.details.get("apparent", gain.estimate) + test_harm
    result = EstimateResult(
        1 / (gain.estimate + test_harm),
        "1 / the difference in net benefit" + ", before the test's harm" * bool(test_harm),
        no_interval_reason=gain.no_interval_reason,
        reverses_score=gain.reverses_score,
        details={"apparent": 1 / (apparent_gain or MIN_GAIN)} if "apparent" in gain.details else {},
    )
    if gain.interval is None:
        return result
    gain_interval = gain.interval

    def build_interval() -> Interval:
        return _ReciprocalInterval(build_decision_interval(gain) or gain_interval, test_harm)

    decision = gain.decision and Decision(gain.decision.method, build_interval, is_exact=True)
    return replace(result, interval=_ReciprocalInterval(gain_interval, test_harm), decision=decision)


def restate_tradeoff_hypotheses(plan: Plan) -> Plan:
    """Return `plan` with each hypothesis on the test trade-off replaced by the equivalent one on net benefit."""

    def convert_to_gain(tradeoff: float | None) -> float | None:
        return None if tradeoff is None else 1 / tradeoff - (plan.test_harm or 0)

    def restate_hypothesis(hypothesis: Hypothesis) -> Hypothesis:
        if hypothesis.metric != TRADEOFF_METRIC:
            return hypothesis
        fields = {
            "metric": GAIN_METRIC,
            "above": convert_to_gain(hypothesis.below),
            "below": convert_to_gain(hypothesis.above),
            "between": hypothesis.between and tuple(map(convert_to_gain, reversed(hypothesis.between))),
            "assume": convert_to_gain(hypothesis.assume),
        }
        return hypothesis.model_copy(update=fields)

    return plan.model_copy(update={"hypotheses": tuple(map(restate_hypothesis, plan.hypotheses))})
