"""Decide which sets of patients may have their event count released.

Each site, cohort, arm and subgroup is a *parent*. The parents along one axis form a table with the signature's groups,
and another with the bands between its thresholds. Whole columns of each table are suppressed until no small cell can
be derived from its margins. Cell sizes do not show how two tables overlap, so each remaining set must also be admitted
by `EndpointPatients.admit_mask`. Sets are admitted in order of importance, starting with the primary hypotheses.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from audits.core.disclosure_control.budget import BudgetAllocation, Detail, allocate_budget
from audits.core.disclosure_control.complementary import select_suppressed_columns
from audits.core.disclosure_control.cut_points import CutPoints
from audits.core.disclosure_control.dependencies import (
    FITTED_MODELS,
    ThresholdKey,
    get_dependent_groups,
    get_parent,
    get_subset,
    list_thresholds,
)
from audits.core.disclosure_control.endpoint_patients import Counts, EndpointPatients, SetAdmission
from audits.core.disclosure_control.tail_audit import has_determined_tails
from audits.core.results import Results
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.analyses.classification import is_at_or_above
from evaluations.core.analyses.paired_classification import classify_by_both_models, uses_paired_cells
from evaluations.core.data.analysis_sets import AnalysisSet, iter_analysis_sets
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subsets import ALL_PATIENTS, SubsetKey
from evaluations.core.inference.matched_sets import find_matched_sets
from evaluations.core.results import Estimate
from registry.core.base.array_types import BoolArray
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey


class EventCounts:
    """The decisions on which event counts of one endpoint are released and which are suppressed.

    For a secondary endpoint, every set that the `main` endpoint suppresses is suppressed too.
    """

    def __init__(
        self, results: Results, estimates: Sequence[Estimate], patients: EndpointPatients, main: "EventCounts | None"
    ) -> None:
        self.patients, self.cuts = patients, CutPoints(patients)
        self.parents = list(dict.fromkeys([ALL_PATIENTS, *map(get_parent, estimates)]))
        self._results, self._estimates, self._main = results, estimates, main
        self._labels = results.signature.group_labels
        self._hypothesis_parents: set[SubsetKey] = set()
        self._boundaries: dict[int, bool] = {}
        self._thresholds: dict[ThresholdKey, bool] = {}
        self.released_groups: set[str] = set()
        self.released_parents: set[SubsetKey] = set()
        self._split_by_group: set[SubsetKey] = set()
        self._split_by_threshold: set[SubsetKey] = set()
        self.allowance = BudgetAllocation()
        self.models_without_slopes: set[str | None] = set()
        """The locked models whose slopes and smoothed calibration curve would determine outcomes at extreme scores."""
        self.is_fully_suppressed = not patients.admit_mask(patients.analysed)
        if not self.is_fully_suppressed:
            self._admit_sets()

    def _admit_sets(self) -> None:
        self._admit_hypotheses("primary")
        self._admit_groups()
        self._admit_hypotheses("secondary")
        self._admit_parents()
        self._audit_tails()

    def is_released(self, subset: SubsetKey) -> bool:
        if subset.group is None:
            return subset in self.released_parents
        return subset.group in self.released_groups and subset.replace_fields(group=None) in self._split_by_group

    def is_threshold_released(self, estimate: Estimate) -> bool:
        """Return whether the event counts on both sides of the threshold of `estimate` are released for its subset."""
        is_split = get_parent(estimate) == ALL_PATIENTS or get_parent(estimate) in self._split_by_threshold
        return is_split and all(self._thresholds.get(key) for key in list_thresholds(estimate.where))

    def are_thresholds_released(self, models: Iterable[str | None]) -> bool:
        selected_models = set(models)
        return all(is_released for key, is_released in self._thresholds.items() if key.model in selected_models)

    def admit_complete_cases(self, estimate: Estimate) -> bool:
        """Return whether the event count of the complete cases of `estimate` may be released.

        A model that omits a few patients of its subset for a missing input would give their events by subtraction.
        """
        subset = get_subset(estimate)
        if not self.is_released(subset):
            return False
        if estimate.n == self.patients.get_size(subset):
            return True
        return self.patients.admit_mask(self.get_estimate_mask(estimate.key))

    def get_estimate_mask(self, key: EstimateKey) -> BoolArray:
        """Return the mask of the analysed patients on whom the estimate `key` was computed."""
        return self._analysis_sets[key].members & self.patients.analysed

    def admit_paired_cells(self, estimate: Estimate) -> bool:
        """Return whether the event counts of the two models' cross-tabulation in `estimate` may be released.

        A paired difference with its interval gives the counts of both discordant cells. In a site or subgroup, the
        cells are released only for a hypothesis, and subtraction gives those of the remaining patients too.
        """
        patients, parent = self.patients, get_parent(estimate)
        if parent != ALL_PATIENTS and parent not in self._hypothesis_parents:
            return False
        horizon = patients.endpoint_type.get_horizon(self._results.plan, estimate.where)
        positive_masks = classify_by_both_models(patients.patient_table, horizon, estimate.where.threshold)
        cells = _partition_population(
            self.cuts.get_population("comparator"), [*positive_masks, patients.get_mask(parent)]
        )
        if any(patients.count_outcomes(cell).is_small_and_homogeneous for cell in cells):
            return False
        return all(patients.admit_mask(cell) for cell in cells)

    def has_few_matched_sets(self, estimate: Estimate) -> bool:
        """Return whether `estimate` could rest on fewer matched sets than the minimum cell size.

        A subset that separates cases from their controls can have many patients, of whom only a few are compared.
        """
        if estimate.estimate is None or not any(
            cohort.spec.sampling and cohort.spec.sampling.matched_set for cohort in self._results.cohorts
        ):
            return False
        analysis_set = self._analysis_sets[estimate.key]
        is_within_sets = analysis_set.sampling.compares_within_sets or estimate.metric == "within_set_concordance"
        return is_within_sets and self.patients.is_below_minimum(
            find_matched_sets(analysis_set).count_informative_sets()
        )

    def admit_curve_cut(self, model: str | None, patient_count: int) -> bool:
        return self.cuts.admit_curve_cut(model, patient_count, self.allowance.curve_band_size)

    def list_parents(self, axis: str, covariate: str | None = None) -> list[SubsetKey]:
        """Return the subsets that are defined only by the filter field `axis`, such as "site".

        If `axis` is "subgroup", `covariate` is the subgroup variable.
        """
        return [
            parent
            for parent in self.parents
            if parent.model_dump().keys() == {axis} and (parent.subgroup and parent.subgroup.covariate) == covariate
        ]

    @cached_property
    def _analysis_sets(self) -> dict[EstimateKey, AnalysisSet]:
        analysis_sets = [
            analysis_set
            for analysis_set in iter_analysis_sets(self.patients.patient_table)
            if analysis_set.endpoint.name == self.patients.endpoint
        ]
        return {
            task.key: task.analysis_set
            for analysis_set in analysis_sets
            for task in declare_all_estimates(analysis_set)
        }

    def _admit_hypotheses(self, role: str) -> None:
        keys = [
            EstimateKey(verdict.metric, verdict.where) for verdict in self._results.hypotheses if verdict.role == role
        ]
        estimates = {estimate.key: estimate for estimate in self._estimates}
        hypothesis_estimates = [estimates[key] for key in keys if key in estimates]
        for estimate in sorted(hypothesis_estimates, key=lambda estimate: get_subset(estimate) != ALL_PATIENTS):
            self._hypothesis_parents.add(get_parent(estimate))
            for covariate in self._results.plan.target_mix if estimate.where.mix else ():
                self._hypothesis_parents.update(self.list_parents("subgroup", covariate))
            for key in list_thresholds(estimate.where):
                self._admit_threshold(key, in_hypothesis=True)
            groups = get_dependent_groups(estimate, self._results.signature)
            are_groups_released = [self._admit_group(group, in_hypothesis=True) for group in groups]
            self.patients.admit_mask(self.patients.get_mask(get_parent(estimate)))
            if all(are_groups_released):
                self.patients.admit_mask(self.patients.get_mask(get_subset(estimate)))
                if uses_paired_cells(estimate.key):
                    self.admit_paired_cells(estimate)

    def _admit_groups(self) -> None:
        hypothesis_groups = {verdict.where.group for verdict in self._results.hypotheses}
        for group in sorted(self._labels, key=lambda group: group not in hypothesis_groups):
            self._admit_group(group, in_hypothesis=group in hypothesis_groups)

    def _admit_group(self, group: str, *, in_hypothesis: bool) -> bool:
        """Return whether both cut points of `group` may be released, and if so add it to `released_groups`.

        Unless `in_hypothesis` is true, a group that the main endpoint suppresses is rejected.
        """
        if self._main and group not in self._main.released_groups and not in_hypothesis:
            return False
        index, codes = self._labels.index(group), self.patients.patient_table.signature.group
        assert codes is not None
        for boundary in (index, index + 1):
            if not self._boundaries.get(boundary):
                mask = self.patients.analysed & (codes >= boundary)
                self._boundaries[boundary] = self.cuts.admit_planned_cut(
                    mask, None, "group", in_hypothesis=in_hypothesis
                )
        if self._boundaries[index] and self._boundaries[index + 1]:
            self.released_groups.add(group)
        return group in self.released_groups

    def _admit_threshold(self, key: ThresholdKey, *, in_hypothesis: bool) -> None:
        if key in self._thresholds:
            return
        if key.model == "recalibrated":
            # Its coefficients are released, so a threshold is a cut point that the overlap check could not rebuild.
            self._thresholds[key] = False
        elif key.model in FITTED_MODELS:
            self._thresholds[key] = not any(map(self.patients.is_below_minimum, self._count_fitted_sides(key)))
        else:
            mask = self._get_positives(key)
            self._thresholds[key] = self.cuts.admit_planned_cut(
                mask, key.model, "threshold", in_hypothesis=in_hypothesis
            )

    def _count_fitted_sides(self, key: ThresholdKey) -> Iterator[int]:
        """Yield the numbers of positive and negative patients at the fitted model's threshold `key`.

        A reader cannot identify those patients, because the fitted coefficients are not released.
        """
        for estimate in self._estimates:
            positive_count = estimate.details.get("positive")
            if isinstance(positive_count, int) and list_thresholds(estimate.where) == [key]:
                yield from (positive_count, (estimate.n or 0) - positive_count)

    def _get_positives(self, key: ThresholdKey) -> BoolArray:
        risks = self.cuts.get_scores(key.model).risks
        horizon = self.patients.endpoint_type.get_horizon(self._results.plan, EstimateFilter(horizon=key.horizon))
        return self.patients.analysed & is_at_or_above(risks[horizon], key.threshold)

    def _admit_parents(self) -> None:
        main_counts, analysed_mask = self._main, self.patients.analysed
        inherited_parents = set(main_counts.parents) - main_counts.released_parents if main_counts else set()
        self.released_parents = self._select_parents([analysed_mask], inherited_parents, check_outcomes=False)
        subgroups = (self.list_parents("subgroup", covariate) for covariate in self._subgroup_covariates)
        axes = [self.list_parents("arm"), self.list_parents("cohort"), *subgroups, self.list_parents("site")]
        self.allowance = allocate_budget(self.patients, axes)

        groups = [
            self.patients.get_mask(SubsetKey(group=label)) for label in self._labels if label in self.released_groups
        ]
        inherited_parents = set(main_counts.parents) - main_counts._split_by_group if main_counts else set()
        suppressed_parents = (
            inherited_parents | (set(self.parents) - self.released_parents) | self._find_parents_over_budget("groups")
        )
        self._split_by_group = self._select_parents(
            _partition_population(analysed_mask, groups), suppressed_parents, check_outcomes=True
        )

        # Estimates list the signature's thresholds before the comparator's.
        for key in dict.fromkeys(key for estimate in self._estimates for key in list_thresholds(estimate.where)):
            self._admit_threshold(key, in_hypothesis=False)
        positives = [
            self._get_positives(key)
            for key, is_released in self._thresholds.items()
            if is_released and key.model is None
        ]
        suppressed_parents = (set(self.parents) - self._split_by_group) | self._find_parents_over_budget("thresholds")
        bands = _partition_population(analysed_mask, [*groups, *positives])
        self._split_by_threshold = self._select_parents(bands, suppressed_parents, check_outcomes=True)

    def _audit_tails(self) -> None:
        has_smoothed_curve = "smoothed calibration" in self.allowance.extras
        for model in (None, "comparator") if self.patients.patient_table.comparator else (None,):
            if has_determined_tails(self.patients, self.cuts.get_scores(model), has_smoothed_curve=has_smoothed_curve):
                self.models_without_slopes.add(model)

    def _find_parents_over_budget(self, detail: Detail) -> set[SubsetKey]:
        """Return the subsets for which `detail` exceeds the information budget.

        Treatment arms and the subsets that a hypothesis names are exempt.
        """
        optional_parents = (
            parent for parent in self.parents if parent.arm is None and parent not in self._hypothesis_parents
        )
        return {parent for parent in optional_parents if (parent, detail) not in self.allowance.details}

    def _select_parents(
        self, rows: Sequence[BoolArray], suppressed_parents: set[SubsetKey], *, check_outcomes: bool
    ) -> set[SubsetKey]:
        """Return the subsets whose event count within each of `rows`, a partition of the patients, is released.

        `suppressed_parents` are excluded. If `check_outcomes` is true, cells are tested for revealing outcomes as well
        as for size.
        """
        patients = self.patients
        parents = list(dict.fromkeys([ALL_PATIENTS, *(subset for _, subsets in self._splits for subset in subsets)]))
        table = {
            parent: [patients.count_outcomes(patients.get_mask(parent) & row) for row in rows] for parent in parents
        }
        # `CutPoints` has already decided the cells of ALL_PATIENTS.
        del parents[0]

        def is_revealing(parent: SubsetKey) -> bool:
            if any(patients.is_below_minimum(cell.patients) for cell in table[parent]):
                return True
            is_exempt = not check_outcomes or parent.arm is not None or parent in self._hypothesis_parents
            return not is_exempt and _is_revealing_column(table[parent])

        suppressed_parents = (suppressed_parents - {ALL_PATIENTS}) | set(filter(is_revealing, parents))
        suppressed_parents = self._add_complementary_parents(table, suppressed_parents, check_outcomes)
        rejected_parents = {
            parent
            for parent in parents
            if parent not in suppressed_parents
            and not all(patients.admit_mask(patients.get_mask(parent) & row) for row in rows)
        }
        return table.keys() - self._add_complementary_parents(
            table, suppressed_parents | rejected_parents, check_outcomes
        )

    def _add_complementary_parents(
        self, table: dict[SubsetKey, list[Counts]], suppressed_parents: set[SubsetKey], check_outcomes: bool
    ) -> set[SubsetKey]:
        """Return `suppressed_parents` plus the subsets from which subtraction would recover their cells.

        `table` holds each parent's cells. If `check_outcomes` is true, another parent is suppressed where the remainder
        would reveal outcomes.
        """
        sizes = {parent: [cell.patients for cell in cells] for parent, cells in table.items()}
        suppressed_parents, previous_count = set(suppressed_parents), -1
        while len(suppressed_parents) > previous_count:
            previous_count = len(suppressed_parents)
            for superset, subsets in self._splits:
                if superset in suppressed_parents:
                    suppressed_parents.update(subsets)
                    continue
                columns = {subset: sizes[subset] for subset in subsets}
                suppressed_parents |= select_suppressed_columns(
                    sizes[superset], columns, self.patients.min_cell_size, suppressed_parents, self._hypothesis_parents
                )
                released_parents = [subset for subset in subsets if subset not in suppressed_parents]
                optional_parents = [
                    subset
                    for subset in released_parents
                    if subset.arm is None and subset not in self._hypothesis_parents
                ]
                if check_outcomes and optional_parents and len(released_parents) < len(subsets):
                    remainder = np.array(table[superset]) - np.sum(
                        [table[subset] for subset in released_parents], axis=0
                    )
                    if _is_revealing_column([Counts(*cell) for cell in remainder.tolist()]):
                        suppressed_parents.add(min(optional_parents, key=lambda subset: sum(sizes[subset])))
        return suppressed_parents

    @cached_property
    def _splits(self) -> list[tuple[SubsetKey, list[SubsetKey]]]:
        """Return pairs of a subset and the disjoint sites, cohorts, arms or subgroups that it contains.

        A site, cohort, arm or subgroup that is in no pair is never released.
        """
        get_mask = self.patients.get_mask
        cohorts, sites = self.list_parents("cohort"), self.list_parents("site")
        return [
            (ALL_PATIENTS, self.list_parents("arm")),
            (ALL_PATIENTS, cohorts),
            *(
                (cohort, [site for site in sites if not np.any(get_mask(site) & ~get_mask(cohort))])
                for cohort in cohorts
            ),
            (ALL_PATIENTS, sites),
            *((ALL_PATIENTS, self.list_parents("subgroup", covariate)) for covariate in self._subgroup_covariates),
        ]

    @property
    def _subgroup_covariates(self) -> list[str]:
        return list(dict.fromkeys((*self._results.plan.subgroups, *self._results.plan.target_mix)))


def _partition_population(population: BoolArray, masks: Sequence[BoolArray]) -> list[BoolArray]:
    """Return the non-empty cells into which `masks` divide `population`."""
    cells = [population]
    for mask in masks:
        cells = [subcell for cell in cells for subcell in (cell & ~mask, cell & mask) if subcell.any()]
    return cells


def _is_revealing_column(cells: Sequence[Counts]) -> bool:
    """Return whether the counts in `cells`, which partition one subset, could disclose a patient's outcome.

    They could if at least two cells are non-empty, and either the subset is small or nearly all the patients of a small
    cell have the same outcome.
    """
    if sum(cell.patients > 0 for cell in cells) < 2:
        return False
    is_small = Counts(*map(sum, zip(*cells, strict=True))).is_small
    return is_small or any(cell.is_small_and_homogeneous for cell in cells)


def decide_event_counts(
    results: Results, patient_table: PatientTable, min_cell_size: int, admit_set: SetAdmission | None = None
) -> dict[str | None, EventCounts]:
    """Return the `EventCounts` of `results`, keyed by `EstimateFilter.endpoint` (None for the main endpoint).

    No set of `patient_table` with fewer than `min_cell_size` patients is released. `admit_set` can reject any other
    set. An endpoint without events gets the subclass `SummarySets`.
    """
    # Imported here, because that module subclasses `EventCounts`.
    from audits.core.disclosure_control.summary_sets import SummaryPatients, SummarySets

    decisions: dict[str | None, EventCounts] = {}
    for endpoint in dict.fromkeys([None, *(estimate.where.endpoint for estimate in results.estimates)]):
        name = endpoint or results.plan.endpoints[0]
        has_events = patient_table.inputs.cohorts[0].spec.endpoints[name].has_events
        patients = (EndpointPatients if has_events else SummaryPatients)(patient_table, name, min_cell_size, admit_set)
        estimates = [estimate for estimate in results.estimates if estimate.where.endpoint == endpoint]
        decision_class = EventCounts if has_events else SummarySets
        decisions[endpoint] = decision_class(results, estimates, patients, decisions.get(None))
    return decisions
