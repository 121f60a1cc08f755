"""Operations on outcomes that have no follow-up."""

from collections.abc import Iterator

import numpy as np

from evaluations.core.diagnostics.schemas import FollowUp
from evaluations.core.endpoints.components import OutcomeOperations, ProxySearch
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.plan import Plan


class OutcomesWithoutFollowUp(OutcomeOperations):
    def add_follow_up_totals(self, counts: EndpointTotals, outcome: Outcome) -> EndpointTotals:
        return counts

    def count_follow_up(self, outcome: Outcome, plan: Plan) -> list[FollowUp]:
        return []

    def censor_follow_up(self, outcome: Outcome, years: float) -> Outcome:
        return outcome

    def compute_exposure_adjustment(self, outcome: Outcome) -> FloatArray:
        return np.zeros(len(outcome.status))

    def iter_time_proxy_searches(self, outcome: Outcome, plan: Plan) -> Iterator[ProxySearch]:
        return iter(())
