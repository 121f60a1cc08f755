"""A large synthetic cohort with the usable patients' scores and covariates, and outcomes that match the deposits'
totals.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.caching import cached_property
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable, Scores
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.sampling.synthetic_designs import add_synthetic_design
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import Outcome
from registry.core.cohorts.totals import Totals
from registry.core.specs.estimate_key import EstimateKey

SYNTHETIC_PATIENT_COUNT = 8000
"""Large enough to estimate a standard error to about 2%."""


class SyntheticCohort:
    """A synthetic cohort whose outcomes have a constant hazard, or logistic odds, multiplied by an effect."""

    def __init__(self, patient_table: PatientTable, totals: Sequence[Totals], target: EstimateTask) -> None:
        self.target, self._source_table = target, patient_table
        self._endpoint = target.analysis_set.endpoint
        self.totals = [cohort.endpoints[self._endpoint.name] for cohort in totals]
        usable_fractions = np.bincount(patient_table.cohort[patient_table.usable], minlength=len(totals)) / [
            cohort_totals.patients for cohort_totals in totals
        ]
        self.patients = float(usable_fractions @ [cohort_totals.patients for cohort_totals in self.totals])
        """The expected number of usable patients with an observed outcome."""
        self.events = float(usable_fractions @ [cohort_totals.events or 0 for cohort_totals in self.totals])
        self.has_withheld_totals = any(cohort_totals.events is None for cohort_totals in self.totals)

    @cached_property
    def patient_table(self) -> PatientTable:
        source_table = self._source_table
        score_order = np.lexsort((source_table.signature.score, source_table.cohort))
        usable_rows = score_order[source_table.usable[score_order]]
        rows = usable_rows[
            ((np.arange(SYNTHETIC_PATIENT_COUNT) + 0.5) * len(usable_rows) / SYNTHETIC_PATIENT_COUNT).astype(int)
        ]
        return replace(
            source_table,
            cohort=source_table.cohort[rows],
            arm=source_table.arm[rows],
            variables=source_table.variables.iloc[rows],
            provenance=source_table.provenance.iloc[rows],
            signature=_select_rows(source_table.signature, rows),
            comparator=source_table.comparator and _select_rows(source_table.comparator, rows),
            outcomes={},
        )

    @cached_property
    def _uniform_draws(self) -> FloatArray:
        """Common random numbers for all effects, so that estimates vary smoothly with the effect."""
        return np.random.default_rng(self._source_table.inputs.plan.seed).random((3, SYNTHETIC_PATIENT_COUNT))

    def declare_tasks_under_effect(self, effect: FloatArray, *keys: EstimateKey) -> list[EstimateTask]:
        """Return the tasks for `keys`, with each patient's log hazard or log odds shifted by `effect`."""
        simulation, cohort_outcomes = self._endpoint.type.simulation, []
        for cohort in np.unique(self.patient_table.cohort):
            rows, totals = self.patient_table.cohort == cohort, self.totals[cohort]
            relative_risk = np.exp(np.clip(effect[rows] - effect[rows].mean(), -30, 30))
            if totals.events is None:
                raise NotEstimableError("A cohort's event count is withheld, because it is below its minimum size.")
            outcome = simulation.draw_outcome_from_totals(totals, relative_risk, self._uniform_draws[:, rows])
            cohort_outcomes.append(self._add_design(outcome, cohort))
        outcome = Outcome.concatenate(cohort_outcomes)  # The rows are sorted by cohort.
        patient_table = replace(
            self.patient_table, outcomes=dict.fromkeys(self._source_table.inputs.plan.endpoints, outcome)
        )
        return self.declare_tasks(patient_table, *keys)

    def declare_tasks(self, patient_table: PatientTable, *keys: EstimateKey) -> list[EstimateTask]:
        """Return the tasks for `keys` on `patient_table`, which is this cohort's with outcomes."""
        target_key = self._endpoint.name, self.target.analysis_set.horizon
        analysis_set = next(
            candidate
            for candidate in iter_analysis_sets(patient_table)
            if (candidate.endpoint.name, candidate.horizon) == target_key
        )
        tasks: list[EstimateTask] = []
        for task in declare_all_estimates(analysis_set):
            tasks += [task] if task.key in keys else []
            if task.key == keys[-1]:
                return tasks
        raise NotEstimableError("The analysis set has too few patients.")

    def _add_design(self, outcome: Outcome, cohort: int) -> Outcome:
        """Return `outcome`, drawn for the cohort at index `cohort`, with synthetic weights and matched sets."""
        inputs, totals = self._source_table.inputs, self.totals[cohort]
        spec, event_count = inputs.cohorts[cohort].spec, totals.events or 0
        if spec.endpoints[self._endpoint.name].entry_column and outcome.entry is None:
            raise NotEstimableError("The distribution of a cohort's entry times is not known.")
        if spec.sampling is None:
            return outcome
        weight_ratio, cohort_size = totals.weight_ratio, spec.sampling.total_cohort_size
        if spec.sampling.subcohort and cohort_size and self._endpoint.name == inputs.plan.endpoints[0]:
            weight_ratio = max((cohort_size - event_count) / max(totals.patients - event_count, 1), 1)
        if spec.sampling.has_weights and weight_ratio is None:
            raise NotEstimableError("The distribution of a cohort's sampling weights is not known.")
        site = get_category_codes(self.patient_table.provenance["site"])[self.patient_table.cohort == cohort]
        return add_synthetic_design(
            outcome, spec.sampling, site, weight_ratio=weight_ratio or 1, weight_variance=totals.weight_variance or 0
        )


def _select_rows(scores: Scores, rows: IntArray) -> Scores:
    risks = {horizon: risk[rows] for horizon, risk in scores.risks.items()}
    return Scores(
        scores.score[rows],
        None if scores.group is None else scores.group[rows],
        risks,
        class_probabilities=None if scores.class_probabilities is None else scores.class_probabilities[rows],
    )
