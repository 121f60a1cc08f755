"""Analysis sets: subsets of patients for one endpoint and horizon.

Building an analysis set reads no outcome, so the preflight lists a plan's estimates with the code that computes them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.caching import cached_property
from evaluations.core.data.errors import DELAYED_ENTRY_REASON, NotEstimableError, SamplingDesignError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subsets import ALL_PATIENTS, SubsetKey
from evaluations.core.data.variables import get_category_codes
from evaluations.core.endpoints import EndpointType, get_endpoint_type
from evaluations.core.sampling import SamplingDesign, get_sampling_design
from evaluations.core.sampling.resampling import SamplingStratum, compute_two_phase_variance
from evaluations.core.sampling.set_sampling import SetSampling
from evaluations.core.stats.survival import TIE_TOLERANCE
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT, Outcome
from registry.core.specs.duration import Duration
from registry.core.specs.estimate_key import EstimateFilter

ARM_NAMES = ("control", "treated")


@dataclass(frozen=True, eq=False)
class EndpointData:
    """The data of all patients analysed for one endpoint, from which bootstrap resamples are drawn."""

    patient_table: PatientTable
    name: str

    @cached_property
    def type(self) -> EndpointType:
        return get_endpoint_type(self.patient_table.inputs.cohorts[0].spec.endpoints[self.name])

    @cached_property
    def has_competing_events(self) -> bool:
        return any(
            cohort.spec.endpoints[self.name].has_competing_events for cohort in self.patient_table.inputs.cohorts
        )

    @cached_property
    def desirable(self) -> bool:
        return self.patient_table.inputs.cohorts[0].spec.endpoints[self.name].desirable

    @cached_property
    def designs(self) -> list[SamplingDesign]:
        """The sampling design of each cohort."""
        return [get_sampling_design(cohort.spec) for cohort in self.patient_table.inputs.cohorts]

    @cached_property
    def sampling(self) -> SetSampling:
        return self.combine_designs(range(len(self.designs)))

    def combine_designs(self, cohort_indices: Iterable[int]) -> SetSampling:
        plan = self.patient_table.inputs.plan
        return SetSampling.from_designs(
            [self.designs[index] for index in cohort_indices],
            plan,
            is_main_endpoint=self.name == plan.endpoints[0],
            is_invariant_type=self.type.is_invariant_to_outcome_sampling,
        )

    @cached_property
    def delayed_entry_cohorts(self) -> BoolArray:
        """Whether each cohort declares entry times for this endpoint."""
        cohorts = self.patient_table.inputs.cohorts
        return np.array([cohort.spec.endpoints[self.name].entry_column is not None for cohort in cohorts])

    @cached_property
    def entry(self) -> FloatArray:
        """The entry time for each row of the patient table; −∞ for a patient who is at risk from the time origin."""
        entry = self.patient_table.outcomes[self.name].entry
        if entry is None:
            return np.full(len(self.patient_table), -np.inf)
        # An entry that differs from an exit only by rounding is tied with it, so the entrant is not yet at risk.
        exits = np.unique(self.years)
        tolerance = TIE_TOLERANCE * exits.mean()
        nearest_exits = exits[np.searchsorted(exits, entry - tolerance).clip(max=len(exits) - 1)]
        entry = np.where(np.abs(nearest_exits - entry) <= tolerance, nearest_exits, entry)
        return np.where(entry > 0, entry, -np.inf)

    @cached_property
    def years(self) -> FloatArray:
        """The follow-up time for each row of the patient table; 0 if the endpoint has none."""
        if not self.type.has_censoring:
            return np.zeros(len(self.patient_table))
        outcome = self.patient_table.outcomes[self.name]
        return self.type.analysis.compute_follow_up_years(outcome, self.patient_table.inputs.plan)

    @cached_property
    def rows(self) -> IntArray:
        """Row indices of the patient table, sorted by time, with events before censorings, and then by score.

        The order, and hence the resamples, are independent of file order and the time unit.
        """
        status = self.patient_table.outcomes[self.name].status
        order = np.lexsort((self.patient_table.signature.score, status, status == NO_EVENT, self.years))
        return order[self.patient_table.usable[order] & (status[order] != MISSING)]

    @property
    def _main_outcome(self) -> Outcome:
        return self.patient_table.outcomes[self.patient_table.inputs.plan.endpoints[0]]

    @cached_property
    def is_main_case(self) -> BoolArray:
        """The mask of patients with the main endpoint's event, on which cohorts are sampled, over the patient table."""
        return self._main_outcome.status == EVENT

    def _iter_cohort_rows(self) -> Iterator[tuple[SamplingDesign, IntArray]]:
        for index, design in enumerate(self.designs):
            yield design, self.rows[self.patient_table.cohort[self.rows] == index]

    @cached_property
    def sampling_stratum(self) -> IntArray:
        """A resampling stratum for each row of the patient table. No stratum spans cohorts."""
        stratum = np.zeros(len(self.patient_table), dtype=np.int64)
        for design, rows in self._iter_cohort_rows():
            stratum[rows] = stratum.max() + 1 + design.assign_strata(self.is_main_case[rows])
        return stratum

    @cached_property
    def weights(self) -> FloatArray:
        """The sampling weight for each row of the patient table."""
        weights = np.ones(len(self.patient_table))
        for design, rows in self._iter_cohort_rows():
            weights[rows] = design.compute_weights(self._main_outcome.select_rows(rows), self.patient_table.inputs.plan)
        return weights

    @cached_property
    def two_phase_strata(self) -> list[list[SamplingStratum]]:
        """Each cohort's resampling strata, which replace `sampling_stratum` if any cohort declares `sampling`."""
        cohort, strata = self.patient_table.cohort, []
        for index, design in enumerate(self.designs):
            cohort_rows, columns = np.flatnonzero(cohort == index), np.flatnonzero(cohort[self.rows] == index)
            outcome, analysed = (
                self._main_outcome.select_rows(cohort_rows),
                np.searchsorted(cohort_rows, self.rows[columns]),
            )
            strata.append(design.build_two_phase_strata(outcome, analysed, columns) if len(columns) else [])
        return strata

    @cached_property
    def standardized_score(self) -> FloatArray:
        """Each row's score, standardized over the analysed patients, with sampling weights if it needs them."""
        score = self.patient_table.signature.score
        analysed_scores = score[self.rows]
        if len(np.unique(analysed_scores)) < 2:
            return np.zeros(len(score))
        # The squares of a score such as a likelihood ratio can overflow.
        max_magnitude = np.abs(analysed_scores).max()
        if self.sampling.needs_weights:
            weights = self.weights[self.rows]
            variance = (
                np.cov(analysed_scores / max_magnitude, aweights=weights, ddof=0)
                * len(analysed_scores)
                / (len(analysed_scores) - 1)
            )
            return (score - np.average(analysed_scores, weights=weights)) / max_magnitude / np.sqrt(variance)
        return (score - analysed_scores.mean()) / max_magnitude / (analysed_scores / max_magnitude).std(ddof=1)


@dataclass(frozen=True, eq=False)
class AnalysisSet:
    endpoint: EndpointData
    horizon: Duration | None
    members: BoolArray
    """A mask over the patient table. Patients with a missing outcome are dropped when outcomes are first read."""
    where: EstimateFilter
    subset: SubsetKey = ALL_PATIENTS

    @property
    def patient_table(self) -> PatientTable:
        return self.endpoint.patient_table

    @cached_property
    def sampling(self) -> SetSampling:
        """The sampling of the cohorts to which the members belong."""
        if not self.endpoint.sampling.is_outcome_dependent:
            return self.endpoint.sampling
        return self.endpoint.combine_designs(np.unique(self.patient_table.cohort[self.members]))

    @cached_property
    def has_delayed_entry(self) -> bool:
        """Whether the cohort of any member declares entry times."""
        is_delayed = self.endpoint.delayed_entry_cohorts
        return bool(is_delayed.any() and is_delayed[self.patient_table.cohort[self.members]].any())

    @property
    def has_declared_design(self) -> bool:
        """Whether the cohort of any member declares `sampling` or entry times."""
        return self.sampling.is_declared or self.has_delayed_entry

    def select_patients(self, mask: BoolArray, **filter_fields: Any) -> "AnalysisSet":
        """Return the subset selected by `mask`, a mask over the patient table.

        `filter_fields` are additional `SubsetKey` fields.
        """
        if not filter_fields and mask[self.members].all():
            return self
        where = self.where.replace_fields(**{name: str(value) for name, value in filter_fields.items()})
        return AnalysisSet(
            self.endpoint, self.horizon, self.members & mask, where, self.subset.replace_fields(**filter_fields)
        )

    def split_by_group(self) -> Iterator["AnalysisSet"]:
        if (group := self.patient_table.signature.group) is not None:
            for code, label in enumerate(self.patient_table.inputs.signature.group_labels):
                yield self.select_patients(group == code, group=label)

    def split_by_arm(self) -> Iterator["AnalysisSet"]:
        if any(cohort.spec.treatment for cohort in self.patient_table.inputs.cohorts):
            for code, arm in enumerate(ARM_NAMES):
                yield self.select_patients(self.patient_table.arm == code, arm=arm)

    def iter_levels(self, category: "pd.Series[Any]") -> Iterator[tuple[str, BoolArray]]:
        """Yield each level of `category` that occurs among the members, with its mask over the whole patient table."""
        codes = get_category_codes(category)
        for code in np.unique(codes[self.members & (codes >= 0)]):
            yield category.cat.categories[code], codes == code

    @cached_property
    def stratified(self) -> "AnalysisSet":
        """The subset with no missing stratum, which can enter a regression."""
        return self.select_patients(self.patient_table.has_values(self.patient_table.inputs.plan.strata))

    # Everything below reads outcomes.

    def __len__(self) -> int:
        return len(self.endpoint_indices)

    @cached_property
    def endpoint_indices(self) -> IntArray:
        """The members' indices in `endpoint.rows`, which are also their columns in a resample."""
        return np.flatnonzero(self.members[self.endpoint.rows])

    @cached_property
    def rows(self) -> IntArray:
        return self.endpoint.rows[self.endpoint_indices]

    @cached_property
    def status(self) -> IntArray:
        return self.patient_table.outcomes[self.endpoint.name].status[self.rows]

    @cached_property
    def years(self) -> FloatArray:
        return self.endpoint.years[self.rows]

    @cached_property
    def entry(self) -> FloatArray:
        return self.endpoint.entry[self.rows]

    @cached_property
    def weights(self) -> FloatArray:
        return self.endpoint.weights[self.rows]

    @cached_property
    def group(self) -> IntArray:
        assert self.patient_table.signature.group is not None, "Group estimates require a signature with `groups`."
        return self.patient_table.signature.group[self.rows]

    @cached_property
    def standardized_score(self) -> FloatArray:
        return self.endpoint.standardized_score[self.rows]

    @cached_property
    def censored(self) -> BoolArray:
        return (self.status == NO_EVENT) & self.endpoint.type.has_censoring

    @cached_property
    def has_competing_event(self) -> BoolArray:
        return self.status == COMPETING

    @cached_property
    def event(self) -> BoolArray:
        """The mask of events up to `censor_at`, as used by concordance, Cox models and log-rank tests."""
        end = self.endpoint.type.get_censoring_time(self.patient_table.inputs.plan, self.where)
        return (self.status == EVENT) & (self.years <= (end.years if end else math.inf))

    @cached_property
    def has_any_event_by_horizon(self) -> BoolArray:
        """The mask of patients with an event of any type by the horizon; all true for a binary endpoint."""
        return ~self.censored & (self.years <= (self.horizon.years if self.horizon else 0))

    @cached_property
    def case(self) -> BoolArray:
        """The mask of patients with the event of interest by the horizon."""
        return self.has_any_event_by_horizon & (self.status == EVENT)

    @cached_property
    def is_followed_past_horizon(self) -> BoolArray:
        """The mask of patients followed past the horizon or, if there are none, censored exactly at it."""
        end = self.horizon.years if self.horizon else 0
        is_after_horizon = self.years > end
        return is_after_horizon if is_after_horizon.any() else self.censored & (self.years == end)

    @cached_property
    def control(self) -> BoolArray:
        """The mask of patients known not to have had the event of interest by the horizon."""
        return ~self.case & (self.has_any_event_by_horizon | self.is_followed_past_horizon)

    def compute_strata(self, *, by_arm: bool = True) -> IntArray:
        """Return 0-based stratum codes: the plan's strata crossed with cohort and, if `by_arm`, with arm."""
        columns = [
            get_category_codes(self.patient_table.variables[name]) for name in self.patient_table.inputs.plan.strata
        ]
        stratum = np.zeros(len(self), dtype=np.int64)
        for codes in (*columns, self.patient_table.cohort, *([self.patient_table.arm] if by_arm else [])):
            stratum = np.unique(stratum * (int(codes.max()) + 2) + codes[self.rows], return_inverse=True)[1]
        return stratum

    def compute_design_variance(self, influence: FloatArray, *, assume_independent: bool = False) -> float:
        """Return the variance of a weighted statistic, given each member's weight times its derivative in `influence`.

        Fixed sample sizes make the statistics of disjoint sets negatively correlated. With `assume_independent` they
        are ignored, so that the variances of two risks add up to at least that of their difference.
        """
        endpoint_influence = np.zeros(len(self.endpoint.rows))
        endpoint_influence[self.endpoint_indices] = influence
        strata = [] if assume_independent else self.endpoint.two_phase_strata
        return compute_two_phase_variance(strata, endpoint_influence)

    def require_entry_at_origin(self) -> None:
        """Raise SamplingDesignError if the set has delayed entry, for which the calling estimator is invalid."""
        if self.has_delayed_entry:
            raise SamplingDesignError(DELAYED_ENTRY_REASON)

    def require_patients(self) -> None:
        if not len(self):
            raise NotEstimableError("The analysis set has no patients.")

    def require_follow_up(self) -> None:
        """Raise NotEstimableError if the set is empty, lacks required weights, or has no follow-up to the horizon."""
        self.sampling.require_weights()
        self.require_patients()
        if self.horizon and self.years[-1] < self.horizon.years:
            raise NotEstimableError(f"None of these patients was followed for {self.horizon}.")

    def require_absolute_risks(self) -> None:
        self.sampling.require_prevalence()
        self.require_follow_up()

    def require_both_classes(self) -> None:
        self.require_follow_up()
        self.endpoint.type.analysis.require_both_classes(self)

    def require_events(self) -> None:
        """Raise NotEstimableError if the set is empty, lacks required weights, or cannot support a regression."""
        if not self.sampling.compares_within_sets:
            self.sampling.require_weights()
        self.require_patients()
        self.endpoint.type.analysis.require_events(self)


def iter_analysis_sets(patient_table: PatientTable) -> Iterator[AnalysisSet]:
    """Yield the analysis set of all usable patients in `patient_table` for each endpoint and horizon.

    The main endpoint and horizon come first.
    """
    plan = patient_table.inputs.plan
    for name in plan.endpoints:
        endpoint = EndpointData(patient_table, name)
        for horizon in endpoint.type.list_horizons(plan):
            where = plan.build_estimate_key("", EstimateFilter(endpoint=name, horizon=horizon)).where
            yield AnalysisSet(endpoint, horizon, patient_table.usable, where)
