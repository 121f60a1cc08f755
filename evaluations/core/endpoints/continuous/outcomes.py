"""Operations on measurements."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from evaluations.core.endpoints.eventless.outcomes import OutcomesWithoutFollowUp
from evaluations.core.stats.concordance import Pairs, build_survival_pairs
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import EVENT, MISSING, Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import EndpointSpec


class ContinuousOutcomes(OutcomesWithoutFollowUp):
    def count_totals(self, spec: EndpointSpec, outcome: Outcome) -> EndpointTotals:
        values = np.sort(outcome.measurements["value"])
        if len(values) < 2:
            return EndpointTotals(patients=len(values), events=None)
        mean, sd = (float(f"{statistic:.6g}") for statistic in (values.mean(), values.std(ddof=1)))
        return EndpointTotals(patients=len(values), events=None, mean=mean, sd=sd)

    def get_responses(self, outcome: Outcome) -> FloatArray:
        """Return the normal scores of `outcome`, so that no outlier dominates a diagnostic."""
        ranks = pd.Series(outcome.measurements["value"]).rank()
        return np.asarray(special.ndtri(ranks.to_numpy() / (ranks.count() + 1)))

    def list_screened_outcomes(self, outcome: Outcome) -> list[Outcome]:
        """Return `outcome` as an uncensored event time, whose copies are correlated with it or are its bins."""
        status = np.where(outcome.status == MISSING, MISSING, EVENT)
        return [replace(outcome, status=status, years=outcome.value, value=None)]

    def build_comparable_pairs(self, outcome: Outcome) -> Pairs:
        is_known = outcome.status != MISSING
        return build_survival_pairs(-outcome.measurements["value"], is_known, ~is_known)
