"""The patients that an estimate describes, selected from its `where`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints import EndpointType, get_outcome_type
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.duration import Duration
from registry.core.specs.estimate_key import EstimateFilter
from registry.core.specs.plan import Plan

TIE_TOLERANCE = 1.5e-8
ARM_CODES = {"control": 0, "treated": 1}


@dataclass(frozen=True)
class PatientSet:
    """Patients with a score and an outcome, for one endpoint and horizon."""

    patient_table: PatientTable
    where: EstimateFilter
    endpoint_type: EndpointType
    table: pd.DataFrame
    """Indexed by row of `patient_table`, with the columns `entry`, `time`, `status`, `weight`, `standardized_score`,
    `matched_set` and `set_time`, which is the time of the first event in the patient's matched set."""

    @property
    def horizon(self) -> Duration | None:
        return self.endpoint_type.get_horizon(self.plan, self.where)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def plan(self) -> Plan:
        return self.patient_table.inputs.plan

    @property
    def time(self) -> FloatArray:
        return self.table["time"].to_numpy()

    @property
    def entry(self) -> FloatArray:
        """The entry times, which are −∞ for patients who are at risk from the time origin."""
        return self.table["entry"].to_numpy()

    @property
    def has_delayed_entry(self) -> bool:
        return bool(np.any(self.entry > 0))

    @property
    def weight(self) -> FloatArray:
        return self.table["weight"].to_numpy()

    @property
    def standardized_score(self) -> FloatArray:
        return self.table["standardized_score"].to_numpy()

    @property
    def is_censored(self) -> BoolArray:
        return self.table["status"].eq(NO_EVENT).to_numpy()

    @property
    def is_competing(self) -> BoolArray:
        return self.table["status"].eq(COMPETING).to_numpy()

    @property
    def is_case(self) -> BoolArray:
        """True for an event of interest by the horizon."""
        return self._has_event_by(self.horizon)

    @property
    def is_event(self) -> BoolArray:
        """True for an event of interest by the plan's `censor_at`."""
        return self._has_event_by(self.horizon if self.plan.censor_at == "horizon" else self.plan.censor_at)

    @property
    def declares_competing_events(self) -> bool:
        name = self.where.endpoint or self.plan.endpoints[0]
        return any(cohort.spec.endpoints[name].has_competing_events for cohort in self.patient_table.inputs.cohorts)

    @property
    def is_sampled(self) -> bool:
        """Whether any of these patients is from a case-control cohort, or one that declares `sampling`."""
        return any(spec.design == "case-control" or spec.sampling for spec in self._cohort_specs)

    @property
    def _cohort_specs(self) -> list[CohortSpec]:
        cohorts = self.patient_table.inputs.cohorts
        return [cohorts[index].spec for index in set(self.get_values(self.patient_table.cohort))]

    @property
    def is_matched(self) -> bool:
        """Whether all these patients are in matched sets for this endpoint."""
        return self.where.endpoint is None and all(
            spec.sampling and spec.sampling.matched_set for spec in self._cohort_specs
        )

    @property
    def is_matched_without_weights(self) -> bool:
        return self.is_matched and not all(spec.sampling and spec.sampling.weight for spec in self._cohort_specs)

    @property
    def is_set_case(self) -> BoolArray:
        """True for the first events of each matched set."""
        return self.is_event & (self.time == self.table["set_time"].to_numpy())

    @property
    def is_in_set_comparison(self) -> BoolArray:
        """True for a patient who is at risk at the first event of their matched set."""
        set_time = self.table["set_time"].to_numpy()
        return (self.entry < set_time) & (set_time <= self.time)

    @property
    def needs_weights(self) -> bool:
        """Whether regressions use `weight`: in a sample, except for a case-control cohort's binary main endpoint."""
        return self.is_sampled and (
            any(spec.sampling for spec in self._cohort_specs)
            or not self.endpoint_type.is_invariant_to_outcome_sampling
            or self.where.endpoint is not None
        )

    def _has_event_by(self, end: str | None) -> BoolArray:
        end_years = end.years if isinstance(end, Duration) else math.inf
        return self.table["status"].eq(EVENT).to_numpy() & (self.time <= end_years)

    def get_values(self, column: Any) -> Any:
        """Return these patients' entries of `column`, which has one entry for each row of `patient_table`."""
        return np.asarray(column)[self.table.index]

    def get_codes(self, category: "pd.Series[Any]") -> IntArray:
        return self.get_values(category.cat.codes)

    def get_strata(self, *, by_arm: bool = True) -> IntArray:
        """Return a code for each combination of cohort, the plan's `strata` and, if `by_arm`, arm."""
        columns = [self.get_values(self.patient_table.cohort)]
        columns += [self.get_codes(self.patient_table.variables[name]) for name in self.plan.strata]
        columns += [self.get_values(self.patient_table.arm)] if by_arm else []
        return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()

    def select_rows(self, mask: BoolArray) -> "PatientSet":
        return replace(self, table=self.table[mask])

    def select_arm(self, arm: str) -> "PatientSet":
        return self.select_rows(self.get_values(self.patient_table.arm) == ARM_CODES[arm])

    def select_adjustable_cases(self) -> "PatientSet":
        """Return the complete cases of the plan's covariates, other than those that are imputed."""
        imputed_names = self.patient_table.imputed_covariates
        return self.select_complete_cases(*(name for name in self.plan.covariates if name not in imputed_names))

    def select_complete_cases(self, *variable_names: str) -> "PatientSet":
        """Return the patients with a value for each of `variable_names` and of the plan's `strata`."""
        variables = self.patient_table.variables[[*self.plan.strata, *variable_names]]
        return self.select_rows(self.get_values(variables.notna().all(axis=1)).astype(bool))


def select_patients(patient_table: PatientTable, where: EstimateFilter) -> PatientSet:
    """Return the patients of `patient_table` in the arm, subgroup, site and cohort of `where`.

    Patients who lack an input of the models in `where` are excluded. `where.group` is not applied: for a ratio it names
    a contrast within the set, and not a subset.
    """
    patients = _select_analysed_patients(patient_table, where)
    if where.arm:
        patients = patients.select_arm(where.arm)
    if where.site is not None:
        patients = patients.select_rows(patients.get_values(patient_table.provenance["site"] == where.site))
    if where.cohort is not None:
        cohort_names = np.array([cohort.spec.name for cohort in patient_table.inputs.cohorts])
        patients = patients.select_rows(patients.get_values(cohort_names[patient_table.cohort] == where.cohort))
    for name in (*patients.plan.subgroups, *patients.plan.target_mix):
        if where.subgroup and where.subgroup.startswith(f"{name}="):
            label = where.subgroup.removeprefix(f"{name}=")
            patients = patients.select_rows(patients.get_values(patient_table.variables[name] == label))
    models = {where.model, where.against}
    if models & {"established", "extended"}:
        patients = patients.select_adjustable_cases()
    if patient_table.comparator and "comparator" in models:
        patients = patients.select_rows(~np.isnan(patients.get_values(patient_table.comparator.score)))
    return patients


def _select_analysed_patients(patient_table: PatientTable, where: EstimateFilter) -> PatientSet:
    plan = patient_table.inputs.plan
    outcome = patient_table.outcomes[where.endpoint or plan.endpoints[0]]
    table = pd.DataFrame({"status": outcome.status, "score": patient_table.signature.score})
    table["time"] = outcome.measurements.get("years", 0.0)
    table["entry"], table["matched_set"] = outcome.get_design_column("entry"), outcome.get_design_column("matched_set")
    table = table[table["status"] != MISSING]
    table = table.assign(time=_tie_close_times(table["time"], plan))
    set_time = table["time"].where(table["status"] == EVENT).groupby(table["matched_set"]).transform("min")
    table = table.assign(entry=_tie_entry_times(table["entry"], table["time"]), set_time=set_time).dropna(
        subset="score"
    )
    # Dividing by the largest score first keeps the variance from overflowing.
    score = table["score"] / (table["score"].abs().max() or 1)
    table = table.assign(
        weight=_compute_sampling_weights(patient_table, table.index.to_numpy()),
        standardized_score=(score - score.mean()) / score.std() if score.nunique() > 1 else 0.0,
    )
    patients = PatientSet(patient_table, where, get_outcome_type(outcome), table)
    if patients.needs_weights and score.nunique() > 1:
        deviations = score - np.average(score, weights=patients.weight)
        variance = np.average(deviations**2, weights=patients.weight) * len(score) / (len(score) - 1)
        return replace(patients, table=table.assign(standardized_score=deviations / math.sqrt(variance)))
    return patients


def _tie_close_times(time: "pd.Series[float]", plan: Plan) -> "pd.Series[float]":
    """Return `time` with values that differ only by rounding made equal, as `survival::aeqSurv` does.

    A time that is that close to a horizon or to the `censor_at` of `plan` is set equal to it.
    """
    tolerance = TIE_TOLERANCE * time.mean()
    for landmark in (*plan.horizons, plan.censor_at):
        if isinstance(landmark, Duration):
            time = time.mask((time - landmark.years).abs() <= tolerance, landmark.years)
    time = time.sort_values()
    return time.groupby((time.diff() > tolerance).cumsum()).transform("min")


def _tie_entry_times(entry: "pd.Series[float]", time: "pd.Series[float]") -> "pd.Series[float]":
    """Return `entry` with 0 replaced by −∞, and a value that differs from one of `time` only by rounding set to it."""
    exits = pd.Index(time.unique()).sort_values()
    nearest_exits = exits.get_indexer(pd.Index(entry), method="nearest", tolerance=TIE_TOLERANCE * time.mean())
    nearest_times = pd.Series(exits[nearest_exits], index=entry.index)
    return entry.mask(nearest_exits >= 0, nearest_times).mask(entry <= 0, -math.inf)


def _compute_sampling_weights(patient_table: PatientTable, rows: IntArray) -> FloatArray:
    """Return a sampling weight for each of `rows` of `patient_table`.

    A cohort that declares `sampling` has its own weights. Otherwise they bring each case-control cohort's fraction of
    cases to the plan's `prevalence`.
    """
    plan, weights = patient_table.inputs.plan, np.ones(len(rows))
    main_outcome = patient_table.outcomes[plan.endpoints[0]]
    is_case = main_outcome.status[rows] == EVENT
    for index, cohort in enumerate(patient_table.inputs.cohorts):
        in_cohort = patient_table.cohort[rows] == index
        if cohort.spec.sampling:
            weights[in_cohort] = main_outcome.get_design_column("weight")[rows[in_cohort]]
        elif cohort.spec.design == "case-control" and plan.prevalence is not None:
            for mask, fraction in ((in_cohort & is_case, plan.prevalence), (in_cohort & ~is_case, 1 - plan.prevalence)):
                weights[mask] = fraction * in_cohort.sum() / max(mask.sum(), 1)
    return weights
