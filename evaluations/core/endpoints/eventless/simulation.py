"""What the simulations of the continuous and multi-class types share."""

from collections.abc import Callable

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints.components import EndpointSimulation
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, DerivedEstimate
from evaluations.core.power.synthetic_cohort import SyntheticCohort
from evaluations.core.stats.intervals import bisect_condition
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import Plan
from registry.core.specs.planned import FollowUp

BISECTION_STEPS = 14


class EventlessSimulation(EndpointSimulation):
    def draw_dummy_outcome(
        self,
        spec: EndpointSpec,
        plan: Plan,
        relative_event_time: FloatArray,
        rng: np.random.Generator,
        follow_up: FollowUp | None = None,
        competing_hazard: float | None = None,
    ) -> Outcome:
        raise TypeError("This endpoint has no event time. Use `draw_predicted_outcome`.")

    def draw_outcome_from_totals(
        self, totals: EndpointTotals, relative_risk: FloatArray, uniform_draws: FloatArray
    ) -> Outcome:
        raise TypeError("This endpoint has no relative risk. Use `build_assumed_table`.")


def solve_patient_table(
    cohort: SyntheticCohort,
    key: EstimateKey,
    assumed_value: float,
    build_table: Callable[[float], PatientTable],
    limits: tuple[float, float],
) -> PatientTable:
    """Return the table from `build_table` on which the estimate `key` of `cohort` equals `assumed_value`.

    The estimate must be monotonic in the argument of `build_table`, which lies within `limits`. Raise NotEstimableError
    if the estimate cannot reach `assumed_value`.
    """

    def compute_error(parameter: float) -> float:
        [task] = cohort.declare_tasks(build_table(parameter), key)
        output = task.compute()
        assert not isinstance(output, DerivedEstimate)
        value = compute_apparent_value(output) if isinstance(output, BootstrapStatistic) else output.estimate
        return value - assumed_value

    lower_sign, upper_sign = (np.sign(compute_error(limit)) for limit in limits)
    if lower_sign == upper_sign:
        raise NotEstimableError("No simulated outcome gives the assumed value with these patients' scores.")
    return build_table(
        bisect_condition(lambda parameter: np.sign(compute_error(parameter)) == upper_sign, *limits, BISECTION_STEPS)
    )
