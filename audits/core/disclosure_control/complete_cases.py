"""Disclosure control for the complete-case results of a study with multiple imputation.

They pass the same rules as a study of the complete cases would. In addition, subtracting one from its imputed result
describes the patients with missing values, so those must be numerous and varied enough to be described.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from audits.core.disclosure_control.budget import MIN_REGRESSION_BITS, compute_entropy
from audits.core.disclosure_control.curves import release_curves
from audits.core.disclosure_control.dependencies import get_dependent_groups, get_parent, get_subset, list_models
from audits.core.disclosure_control.endpoint_patients import EndpointPatients
from audits.core.disclosure_control.estimates import Decisions, format_suppression_reason, release_estimates
from audits.core.disclosure_control.event_counts import decide_event_counts
from audits.core.disclosure_control.rounding import round_estimates
from audits.core.results import Results
from evaluations.core.analyses.classification import is_at_or_above
from evaluations.core.analyses.paired_classification import classify_by_both_models, uses_paired_cells
from evaluations.core.data.patient_table import Scores
from evaluations.core.data.subsets import ALL_PATIENTS, SubsetKey
from evaluations.core.results import Curve, Estimate
from registry.core.base.array_types import BoolArray
from registry.core.specs.estimate_key import COMPLETE_CASE, EstimateKey


class CompleteCaseRelease:
    """The decisions on the complete cases of `results`, given the `decisions` on all of its patients."""

    def __init__(self, results: Results, decisions: Decisions) -> None:
        self._decisions, main_patients = decisions, decisions[None].patients
        self._patient_table, self._min_cell_size = main_patients.patient_table, main_patients.min_cell_size
        self._estimates = [_set_analysis(estimate, None) for estimate in results.complete_cases]
        imputed_keys = {estimate.key for estimate in self._estimates}
        has_same_patients = np.array_equal(self._patient_table.usable, self._patient_table.complete_cases.usable)
        shared_estimates = [
            estimate for estimate in results.estimates if has_same_patients and estimate.key not in imputed_keys
        ]
        fields: dict[str, Any] = dict(results) | {"estimates": [*shared_estimates, *self._estimates]}
        self._results = Results.model_construct(**fields)
        patients_by_endpoint = {counts.patients.endpoint: counts.patients for counts in decisions.values()}
        self._complete_decisions = decide_event_counts(
            self._results,
            self._patient_table.complete_cases,
            self._min_cell_size,
            lambda endpoint, mask: patients_by_endpoint[endpoint].admit_mask(mask),
        )

    def release_estimates(self, imputed_estimates: Sequence[Estimate]) -> list[Estimate]:
        """Return the rounded complete-case estimates that accompany the released `imputed_estimates`.

        Those of sites, cohorts and subgroups are omitted, unless a hypothesis names them.
        """
        hypothesis_keys = {EstimateKey(verdict.metric, verdict.where) for verdict in self._results.hypotheses}
        released_keys = {estimate.key for estimate in imputed_estimates if estimate.estimate is not None}
        candidates = {
            estimate.key: estimate for estimate in release_estimates(self._results, self._complete_decisions)[0]
        }
        reason = format_suppression_reason(self._min_cell_size)
        estimates = [
            candidates[estimate.key]
            if estimate.key in released_keys and self._is_estimate_protected(estimate)
            else Estimate(
                metric=estimate.metric, where=estimate.where, subset=estimate.subset, estimate=None, reason=reason
            )
            for estimate in self._estimates
            if estimate.key in hypothesis_keys
            or (get_parent(estimate).replace_fields(arm=None) == ALL_PATIENTS and not estimate.where.pooled)
        ]
        return [_set_analysis(estimate, COMPLETE_CASE) for estimate in round_estimates(estimates, self._results)]

    def release_curves(self) -> list[Curve]:
        """Return the released curves, which describe the complete cases because an input of a model is imputed."""
        curves = [curve for curve in self._results.curves if self._is_curve_protected(curve)]
        return release_curves(self._results.model_copy(update={"curves": curves}), self._complete_decisions)

    def _is_estimate_protected(self, estimate: Estimate) -> bool:
        where = estimate.where
        counts, complete_counts = self._decisions[where.endpoint], self._complete_decisions[where.endpoint]
        patients = counts.patients
        if get_subset(estimate).group is None:
            added_mask = counts.get_estimate_mask(estimate.key) & ~complete_counts.get_estimate_mask(estimate.key)
        else:
            added_mask = patients.get_mask(get_parent(estimate)) & ~complete_counts.patients.analysed
        cells = [
            patients.get_mask(SubsetKey(group=group))
            for group in get_dependent_groups(estimate, self._results.signature)
        ]
        horizon = patients.endpoint_type.get_horizon(self._results.plan, where)
        if uses_paired_cells(estimate.key):
            signature_mask, comparator_mask = classify_by_both_models(self._patient_table, horizon, where.threshold)
            cells += [signature_mask & ~comparator_mask, comparator_mask & ~signature_mask, comparator_mask]
        if where.threshold is not None:
            locked_scores = (
                counts.cuts.get_scores(model) for model in list_models(where) if model in (None, "comparator")
            )
            cells += [is_at_or_above(scores.risks[horizon], where.threshold) for scores in locked_scores]
        return _can_describe_patients(patients, added_mask, cells)

    def _is_curve_protected(self, curve: Curve) -> bool:
        where = curve.where
        counts, complete_counts = self._decisions[where.endpoint], self._complete_decisions[where.endpoint]
        added_mask = counts.cuts.get_population(where.model) & ~complete_counts.cuts.get_population(where.model)
        added_mask &= counts.patients.get_mask(SubsetKey(arm=where.arm))
        cells = list(self._iter_planned_cells(counts.cuts.get_scores(where.model)))
        return not added_mask.any() or _can_describe_patients(counts.patients, added_mask, cells)

    def _iter_planned_cells(self, scores: Scores) -> Iterator[BoolArray]:
        """Yield the groups of `scores`, and its positive patients at each threshold: a curve can have the same cuts."""
        if scores.group is not None:
            yield from (scores.group == code for code in range(scores.group.max() + 1))
        for risk in scores.risks.values():
            yield from (is_at_or_above(risk, threshold) for threshold in self._results.plan.thresholds)


def _can_describe_patients(patients: EndpointPatients, mask: BoolArray, cells: Sequence[BoolArray]) -> bool:
    """Return whether statistics of the `patients` in `mask`, and counts on both sides of each of `cells`, are safe."""
    mask = mask & patients.analysed
    counts = patients.count_outcomes(mask)
    if patients.has_too_few_outcomes(counts, at_horizon=True):
        return False
    cell_counts = (patients.count_outcomes(mask & side) for cell in cells for side in (cell, ~cell))
    return compute_entropy(counts, patients.endpoint_type) >= MIN_REGRESSION_BITS and not any(
        cell.is_small_and_homogeneous or patients.is_below_minimum(cell.patients) for cell in cell_counts
    )


def _set_analysis(estimate: Estimate, analysis: str | None) -> Estimate:
    return estimate.model_copy(update={"where": estimate.where.replace_fields(analysis=analysis)})
