"""The operations that binary and time-to-event outcomes share."""

import numpy as np

from evaluations.core.endpoints.components import OutcomeOperations
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import COMPETING, EVENT, Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import EndpointSpec


class EventOutcomes(OutcomeOperations):
    def count_totals(self, spec: EndpointSpec, outcome: Outcome) -> EndpointTotals:
        status = outcome.status
        return EndpointTotals(
            patients=len(status), events=int(np.sum(status == EVENT)), competing=int(np.sum(status == COMPETING))
        )

    def get_responses(self, outcome: Outcome) -> FloatArray:
        return (outcome.status == EVENT).astype(float)
