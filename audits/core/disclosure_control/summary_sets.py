"""Decide which summaries are released for an endpoint whose results are not event counts.

The sites, cohorts and subgroups are admitted as they are for event counts. The endpoint type's `summaries` component
then says which of them, and which estimates, would determine a patient's outcome.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations

import numpy as np
from pydantic import JsonValue

from audits.core.disclosure_control.complementary import select_suppressed_columns
from audits.core.disclosure_control.dependencies import get_subset
from audits.core.disclosure_control.endpoint_patients import SMALL_SET_LIMIT, Counts, EndpointPatients
from audits.core.disclosure_control.event_counts import EventCounts
from audits.core.disclosure_control.tail_audit import has_determined_tails
from audits.core.supported_precision import extend_decimals, get_decimals_for_error, get_estimate_decimals
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subsets import ALL_PATIENTS, SubsetKey
from evaluations.core.endpoints.components import SetReview
from evaluations.core.metrics import METRICS
from evaluations.core.precision import get_rounding_interval, round_to_decimals
from evaluations.core.results import Curve, Estimate
from registry.core.base.array_types import BoolArray
from registry.core.specs.estimate_key import EstimateKey

GROUPED_CURVE_KINDS = ("mean-groups", "error-groups")
MIN_CURVE_GROUP_SIZE = 15
_POOLED_AXES = ("site", "cohort")
_MAX_SOLVABLE_TERMS = 2
"""A pooled mean, its SE, τ² and Q can be solved for this many unknown estimates and their variances."""


class SummaryPatients(EndpointPatients):
    def is_disclosive(self, mask: BoolArray, model: str | None = None, *, uses_score: bool = True) -> bool:
        """Return whether `mask` is non-empty, and its summaries under `model` would determine a patient's outcome.

        With `uses_score=False`, the summaries are only the mean and variance of the outcome or the error.
        """
        summaries = self.endpoint_type.summaries
        return bool(mask.any()) and summaries.is_disclosive(
            self.patient_table, self.endpoint, model, mask, uses_score=uses_score
        )

    def has_too_few_outcomes(self, counts: Counts, *, at_horizon: bool) -> bool:
        return counts.is_small or self.is_disclosive(self.analysed)


class SummarySets(EventCounts):
    patients: SummaryPatients

    def _admit_sets(self) -> None:
        patients = self.patients
        estimates = {estimate.key: estimate for estimate in self._estimates}
        self._hypothesis_parents = {get_subset(estimates[key]) for key in self._hypothesis_keys if key in estimates}
        for parent in sorted(self._hypothesis_parents, key=self.parents.index):
            patients.admit_mask(patients.get_mask(parent))
        self._admitted_models = {model for model in self._models if self._admit_predictions(model)}
        inherited_parents = set(self._main.parents) - self._main.released_parents if self._main else set()
        self.released_parents = self._select_parents([patients.analysed], inherited_parents, check_outcomes=False)
        # No estimate is for one group, so only the groups' sizes are released.
        self.released_groups, self._split_by_group = set(self._labels), {ALL_PATIENTS}

    @cached_property
    def _hypothesis_keys(self) -> list[EstimateKey]:
        verdicts = sorted(self._results.hypotheses, key=lambda verdict: verdict.role != "primary")
        return [EstimateKey(verdict.metric, verdict.where) for verdict in verdicts]

    @property
    def _models(self) -> list[str | None]:
        return [None, "comparator"] if self.patients.patient_table.comparator else [None]

    def _admit_predictions(self, model: str | None) -> bool:
        """Return whether the sets into which `model` divides the patients may be released, and if so record them."""
        patients, population = self.patients, self.cuts.get_population(model)
        prediction_sets = patients.endpoint_type.summaries.list_prediction_sets(
            patients.patient_table, patients.endpoint, model, population, patients.min_cell_size
        )
        return all(map(patients.admit_mask, [population, *prediction_sets]))

    @cached_property
    def _summarized_parents(self) -> set[SubsetKey]:
        """The subsets whose estimates may be released: neither they nor their differences are disclosive."""
        patients = self.patients
        parents = {
            parent
            for parent in self.released_parents
            if parent == ALL_PATIENTS
            or parent in self._hypothesis_parents
            or patients.get_size(parent) >= SMALL_SET_LIMIT
            if not patients.is_disclosive(patients.get_mask(parent))
        }
        while ALL_PATIENTS in parents and (subsets := next(self._iter_disclosive_differences(parents), None)):
            parents.remove(
                min(
                    subsets,
                    key=lambda key: (key in self._hypothesis_parents, patients.get_size(key), self.parents.index(key)),
                )
            )
        return parents if ALL_PATIENTS in parents else set()

    def _iter_disclosive_differences(self, parents: set[SubsetKey]) -> Iterator[list[SubsetKey]]:
        """Yield each list of `parents` whose removal from another of them leaves a disclosive set."""
        get_mask, ordered_parents = self.patients.get_mask, [parent for parent in self.parents if parent in parents]
        nested_pairs = (
            (superset, [subset])
            for superset, subset in permutations(ordered_parents[1:], 2)
            if not np.any(get_mask(subset) & ~get_mask(superset))
        )
        for superset, subsets in (*self._splits, *nested_pairs):
            if superset in parents and (released_subsets := [subset for subset in subsets if subset in parents]):
                remainder = get_mask(superset) & ~np.any([get_mask(subset) for subset in released_subsets], axis=0)
                if self.patients.is_below_minimum(int(remainder.sum())) or self.patients.is_disclosive(remainder):
                    yield released_subsets

    @cached_property
    def releasable_keys(self) -> set[EstimateKey]:
        """The keys of this endpoint's estimates that may be released."""
        if self.is_fully_suppressed:
            return set()
        estimates_by_set: dict[tuple[SubsetKey, str | None], list[Estimate]] = defaultdict(list)
        keys, derived_estimates = set(), []
        for estimate in sorted(self._estimates, key=self._get_priority):
            if not self._is_set_released(estimate):
                continue
            if estimate.where.against or estimate.where.pooled:
                derived_estimates.append(estimate)
            elif estimate.estimate is not None and METRICS[estimate.metric].family not in ("added-value", "controls"):
                estimates_by_set[get_subset(estimate), estimate.where.model].append(estimate)
            elif estimate.estimate is not None or get_subset(estimate) == ALL_PATIENTS:
                keys.add(estimate.key)
        for (subset, model), estimates in estimates_by_set.items():
            keys |= self._review_set(subset, model, estimates)
        return keys | {estimate.key for estimate in derived_estimates if not self._reveals_sources(estimate, keys)}

    def _get_priority(self, estimate: Estimate) -> int:
        keys = self._hypothesis_keys
        return (
            keys.index(estimate.key) if estimate.key in keys else len(keys) + (estimate.metric == "balanced_accuracy")
        )

    def _is_set_released(self, estimate: Estimate) -> bool:
        patients, model = self.patients, estimate.where.model
        if METRICS[estimate.metric].family == "controls" and estimate.metric != "random_signatures":
            return not patients.is_below_minimum(estimate.n)
        is_large = (estimate.n or 0) >= SMALL_SET_LIMIT or estimate.key in self._hypothesis_keys
        if (
            patients.is_below_minimum(estimate.n)
            or not is_large
            or get_subset(estimate) not in self._summarized_parents
        ):
            return False
        uses_comparator = "comparator" in (model, estimate.where.against)
        if uses_comparator and patients.is_disclosive(self.cuts.get_population("comparator"), "comparator"):
            return False
        return model in self._admitted_models

    def _review_set(self, subset: SubsetKey, model: str | None, estimates: list[Estimate]) -> set[EstimateKey]:
        patients = self.patients
        review = SetReview(
            patient_table=patients.patient_table,
            endpoint=patients.endpoint,
            model=model,
            mask=patients.get_mask(subset) & self.cuts.get_population(model),
            estimates=estimates,
            hypothesis_keys=self._hypothesis_keys,
            min_cell_size=patients.min_cell_size,
            get_rounding_interval=self._get_rounding_interval,
            has_determined_tails=self._has_determined_tails,
        )
        return patients.endpoint_type.summaries.select_releasable(review)

    def _get_rounding_interval(self, estimate: Estimate) -> tuple[float, float]:
        value = estimate.estimate or 0.0
        bounds = [
            bound
            for verdict in self._results.hypotheses
            if EstimateKey(verdict.metric, verdict.where) == estimate.key
            for bound in verdict.list_bounds()
        ]
        decimals = extend_decimals(value, get_estimate_decimals(estimate, value), bounds)
        return get_rounding_interval(round_to_decimals(value, decimals), decimals)

    def _has_determined_tails(self, binary_table: PatientTable) -> bool:
        """Return `has_determined_tails` for the binary study `binary_table`, whose groups' counts are released."""
        patients = EndpointPatients(binary_table, self.patients.endpoint, 1)
        patients.admit_mask(patients.analysed & (binary_table.signature.group == 1))
        return has_determined_tails(patients, binary_table.signature, has_smoothed_curve=False)

    def _reveals_sources(self, estimate: Estimate, released_keys: set[EstimateKey]) -> bool:
        """Return whether the difference or pooled `estimate` gives a sensitive estimate outside `released_keys`."""
        where = estimate.where
        if where.against:
            # Without its own estimates, the comparator's patients are not a released set.
            models = [None, "comparator"] if "comparator" in self._admitted_models else [None]
            source_metric = estimate.metric.removeprefix("delta_")
            source_keys = {
                EstimateKey(source_metric, where.replace_fields(against=None, model=model)) for model in models
            }
            return not source_keys <= released_keys or not self._has_distinct_predictions()
        unknown_terms = [
            term
            for term in self._estimates
            if term.metric == estimate.metric and term.estimate is not None and term.key not in released_keys
            if where.pooled in _POOLED_AXES and getattr(get_subset(term), where.pooled) is not None
        ]
        return len(unknown_terms) <= _MAX_SOLVABLE_TERMS and any(
            self.patients.is_below_minimum(term.n)
            or self.patients.is_disclosive(self.patients.get_mask(get_subset(term)))
            for term in unknown_terms
        )

    def _has_distinct_predictions(self) -> bool:
        """Return whether the two models' predictions differ in none of their patients, or in enough of them."""
        patients, population = self.patients, self.cuts.get_population("comparator")
        signature_sets, comparator_sets = (
            patients.endpoint_type.summaries.list_prediction_sets(
                patients.patient_table, patients.endpoint, model, population, 1
            )
            for model in (None, "comparator")
        )
        if not signature_sets:
            return True
        shared_count = sum(max(int(np.sum(first & second)) for second in comparator_sets) for first in signature_sets)
        return not patients.is_below_minimum(int(population.sum()) - shared_count)

    def release_confusion(self, estimate: Estimate) -> JsonValue:
        """Return the confusion matrix of `estimate`, with None in its suppressed cells, or None if all are suppressed.

        A column is released only with its class's PPV, and then without its small cells and their complements.
        """
        table, columns = estimate.get_confusion(), {}
        for predicted in table:
            if EstimateKey("ppv", estimate.where.replace_fields(class_=predicted)) in self.releasable_keys:
                cells = {observed: [row[predicted] or 0] for observed, row in table.items()}
                has_small_cell = any(self.patients.is_below_minimum(count) for (count,) in cells.values())
                empty_cells = [observed for observed, (count,) in cells.items() if has_small_cell and not count]
                total = sum(count for (count,) in cells.values())
                hidden_cells = select_suppressed_columns(
                    [total], cells, self.patients.min_cell_size, empty_cells, [predicted]
                )
                columns[predicted] = {
                    observed: count for observed, (count,) in cells.items() if observed not in hidden_cells
                }
        if not any(columns.values()):
            return None
        return {
            observed: {predicted: columns.get(predicted, {}).get(observed) for predicted in table} for observed in table
        }

    def release_curve(self, curve: Curve) -> Curve | None:
        """Return `curve` rounded, or None unless it has group means and every group may be described."""
        patients = self.patients
        if curve.kind not in GROUPED_CURVE_KINDS or ALL_PATIENTS not in self._summarized_parents:
            return None
        groups = patients.endpoint_type.summaries.list_curve_sets(patients.patient_table, patients.analysed)
        if any(
            group.sum() < MIN_CURVE_GROUP_SIZE or patients.is_disclosive(group, uses_score=False) for group in groups
        ):
            return None
        if not all(map(patients.admit_mask, groups)):
            return None
        margins = np.array(curve.upper) - np.array(curve.y)
        # The limits are about two standard errors from a mean, or two standard deviations from a mean error.
        errors = margins / 2 / (np.sqrt(np.array(curve.counts)) if curve.kind == "error-groups" else 1)
        if not errors.min() > 0:
            return None
        decimals = dict.fromkeys(("y", "lower", "upper"), get_decimals_for_error(float(np.median(errors))))
        decimals["x"] = get_decimals_for_error(float(np.ptp(curve.x)) / 30)
        columns = {
            name: [round_to_decimals(value, precision) for value in getattr(curve, name)]
            for name, precision in decimals.items()
        }
        return curve.model_copy(update=columns | {"decimals": decimals})
