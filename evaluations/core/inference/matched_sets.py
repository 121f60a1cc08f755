"""The cases and controls of each matched set, and their conditional likelihood."""

from typing import NamedTuple

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from evaluations.core.stats.conditional_logistic import ConditionalLogistic
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.cohorts.cohort import EVENT

CONDITIONAL_METHOD = "Conditional logistic regression"
NO_INFORMATIVE_SET_REASON = "No matched set has both a case and a control among these patients."


class MatchedSets(NamedTuple):
    """The role of each patient of an analysis set. A patient can be neither a case nor a control."""

    codes: IntArray
    case: BoolArray
    control: BoolArray

    def split_by_stratum(self, stratum: IntArray) -> "MatchedSets":
        """Return the sets that result if patients are compared only within the codes in `stratum`."""
        return self._replace(codes=np.unique(self.codes * (stratum.max() + 1) + stratum, return_inverse=True)[1])

    def count_informative_sets(self) -> int:
        return len(np.intersect1d(self.codes[self.case], self.codes[self.control]))


@memoize_on_instance
def find_matched_sets(analysis_set: AnalysisSet) -> MatchedSets:
    """Return the matched sets of `analysis_set`.

    A set's cases are its earliest events, and its controls are the other members who are at risk at that time. A
    control who has the event later therefore stays a control, as risk-set sampling requires.
    """
    endpoint = analysis_set.endpoint
    outcome = analysis_set.patient_table.outcomes[endpoint.name]
    assert outcome.matched_set is not None, "A matched design requires `Outcome.matched_set`."
    codes, is_event = np.unique(outcome.matched_set, return_inverse=True)[1], outcome.status == EVENT
    set_years = np.full(codes.max() + 1, np.inf)
    np.minimum.at(set_years, codes[is_event], endpoint.years[is_event])
    codes = codes[analysis_set.rows]
    case_years = set_years[codes]
    case = analysis_set.event & (analysis_set.years == case_years)
    return MatchedSets(codes, case, ~case & (analysis_set.entry < case_years) & (analysis_set.years >= case_years))


def build_conditional_likelihood(analysis_set: AnalysisSet, stratum: IntArray) -> ConditionalLogistic:
    """Return the conditional likelihood of `analysis_set`, whose matched sets are split by the codes in `stratum`."""
    sets = find_matched_sets(analysis_set).split_by_stratum(stratum)
    likelihood = ConditionalLogistic.from_sets(sets.case, sets.control, sets.codes)
    if not likelihood.set_count:
        raise NotEstimableError(NO_INFORMATIVE_SET_REASON)
    return likelihood
