"""Decide which of a study's sets may be released, given every earlier release on its patients."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from audits.core.overlap.cumulative_span import CumulativeSpan
from audits.core.overlap.estimate_sets import build_analysed_mask, iter_required_sets
from audits.core.overlap.patient_index import PatientIndex, PatientSet
from audits.core.overlap.released_sets import build_blind_patient_table, iter_level_sets, iter_released_sets
from audits.core.overlap.summaries import ReleaseSummary
from audits.core.results import Results
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.diagnostics.cohort_inputs import build_development_cohort
from evaluations.core.inference.hypotheses import find_hypothesis_tasks
from registry.core.base.array_types import BoolArray
from registry.core.cohorts.cohort import Cohort
from registry.core.specs.plan import Hypothesis
from registry.core.studies.inputs import StudyInputs

# Outcomes are binary, so integer programming needs far fewer counts than there are patients. These are the limits on
# the number of independent counts, per patient, over all releases.
UNLIMITED_BUDGET, HYPOTHESIS_BUDGET, DETAIL_BUDGET = np.inf, 1 / 3, 1 / 5


class OverlapGuard:
    """Admits sets in order of priority. It reads which outcomes are missing, and never their values."""

    def __init__(
        self,
        inputs: StudyInputs,
        cohorts: Mapping[str, Cohort],
        *,
        cohort_ids: Sequence[str],
        development_id: str | None,
        releases: Iterable[ReleaseSummary],
        duplicate_deposits: Mapping[str, Collection[str]],
        min_cell_size: int,
        secret: bytes,
    ) -> None:
        """Index the patients of `cohorts`: the deposits of `inputs`, then the duplicates that `releases` used.

        `cohort_ids` and `development_id` are the ids of the deposits of `inputs`. Patients are matched across
        `duplicate_deposits` by fingerprints keyed with `secret`.
        """
        self._inputs, self._cohorts, self._min_cell_size = inputs, cohorts, min_cell_size
        self._cohort_ids, self._development_id = tuple(cohort_ids), development_id
        self._plan_cohort_ids = [*cohort_ids, *([development_id] if development_id else [])]
        public_ids = [cohort_id for cohort_id in self._plan_cohort_ids if cohorts[cohort_id].spec.public]
        self._index = PatientIndex(
            cohorts, duplicate_deposits, unprotected_ids=public_ids, placeholder_count=min_cell_size, secret=secret
        )
        self._released: dict[tuple[tuple[str, ...], str], set[bytes]] = {}
        for release in releases:
            for patient_set in iter_released_sets(release, cohorts, duplicate_deposits):
                packed_set = np.packbits(self._index.build_mask(patient_set)).tobytes()
                self._released.setdefault((patient_set.cohort_ids, patient_set.endpoint), set()).add(packed_set)
        self._patient_table = build_blind_patient_table(inputs)
        self._spans: dict[str, CumulativeSpan] = {}
        self._decisions: dict[tuple[str, bytes], bool] = {}

    def reserve_analysed_set(self) -> bool:
        """Return whether the main endpoint's analysis set may be released, and if so record it.

        Call this first, and then `reserve_hypothesis_sets`.
        """
        endpoint = self._inputs.plan.endpoints[0]
        return self._admit_within_budget(
            PatientSet(self._cohort_ids, endpoint, build_analysed_mask(self._patient_table, endpoint)), UNLIMITED_BUDGET
        )

    def reserve_hypothesis_sets(self) -> list[Hypothesis]:
        """Admit the sets of the hypotheses and the signature's groups, and return the hypotheses that conflict.

        A set that this study could not release even without earlier releases does not count as a conflict.
        """
        patient_table, plan = self._patient_table, self._inputs.plan
        tasks_by_id = find_hypothesis_tasks(
            plan,
            [
                task
                for analysis_set in iter_analysis_sets(patient_table)
                for task in declare_all_estimates(analysis_set)
            ],
        )
        standalone_spans = {
            endpoint: CumulativeSpan((), self._index.size, self._min_cell_size) for endpoint in plan.endpoints
        }
        conflicts = []
        for hypothesis in sorted(plan.hypotheses, key=lambda hypothesis: hypothesis.role != "primary"):
            endpoint = tasks_by_id[hypothesis.id].analysis_set.endpoint.name
            budget = UNLIMITED_BUDGET if hypothesis.role == "primary" else HYPOTHESIS_BUDGET
            for members in iter_required_sets(tasks_by_id[hypothesis.id], self._min_cell_size):
                patient_set = PatientSet(self._cohort_ids, endpoint, members)
                if not standalone_spans[endpoint].try_add(self._index.build_mask(patient_set)):
                    break
                if not self._admit_within_budget(patient_set, budget):
                    conflicts.append(hypothesis)
                    break
        for analysis_set in iter_analysis_sets(patient_table):
            analysed_mask = build_analysed_mask(patient_table, analysis_set.endpoint.name)
            if self._admit_within_budget(
                PatientSet(self._cohort_ids, analysis_set.endpoint.name, analysed_mask), HYPOTHESIS_BUDGET
            ):
                for group in analysis_set.split_by_group() if analysis_set.endpoint.type.has_events else ():
                    group_set = PatientSet(self._cohort_ids, analysis_set.endpoint.name, analysed_mask & group.members)
                    self._admit_within_budget(group_set, HYPOTHESIS_BUDGET)
        return conflicts

    def admit_set(self, endpoint: str, members: BoolArray) -> bool:
        """Return whether the event count of `endpoint` in the patient table mask `members` may be released."""
        analysed_mask = build_analysed_mask(self._patient_table, endpoint)
        return self._admit_within_budget(PatientSet(self._cohort_ids, endpoint, members & analysed_mask), DETAIL_BUDGET)

    def withhold_development_counts(self, results: Results) -> Results:
        """Return the released `results` without the development cohort's event counts that are not admitted."""
        if not (self._development_id and self._inputs.development):
            return results
        diagnostic_cohort, all_batches = build_development_cohort(self._inputs, self._inputs.development), []
        for batches in results.probes.batches:
            variables = []
            for variable in batches.variables if batches.development else ():
                masks = iter_level_sets(diagnostic_cohort, variable.role, [level.label for level in variable.levels])
                levels = [
                    level
                    if level.events is None
                    or self._admit_within_budget(
                        PatientSet((self._development_id,), diagnostic_cohort.endpoint, members), DETAIL_BUDGET
                    )
                    else level.model_copy(update={"events": None})
                    for level, members in zip(variable.levels, masks, strict=True)
                ]
                variables.append(variable.model_copy(update={"levels": levels}))
            all_batches.append(batches.model_copy(update={"variables": variables}) if variables else batches)
        return results.model_copy(update={"probes": results.probes.model_copy(update={"batches": all_batches})})

    def _admit_within_budget(self, patient_set: PatientSet, budget: float) -> bool:
        mask, endpoint = self._index.build_mask(patient_set), patient_set.endpoint
        key = endpoint, np.packbits(mask).tobytes()
        if key not in self._decisions:
            # The first release on these patients is limited by its own disclosure control alone.
            effective_budget = budget if self._released else UNLIMITED_BUDGET
            self._decisions[key] = self._get_span(endpoint).try_add(mask, max_counts_per_patient=effective_budget)
        return self._decisions[key]

    def _get_span(self, endpoint: str) -> CumulativeSpan:
        if endpoint not in self._spans:
            packed_sets = {
                packed_set
                for (cohort_ids, released_endpoint), packed_sets in self._released.items()
                if self._is_same_endpoint(endpoint, released_endpoint, cohort_ids)
                for packed_set in packed_sets
            }
            self._spans[endpoint] = CumulativeSpan(packed_sets, self._index.size, self._min_cell_size)
        return self._spans[endpoint]

    def _is_same_endpoint(self, endpoint: str, released_endpoint: str, released_cohort_ids: Sequence[str]) -> bool:
        """Return whether `endpoint` and `released_endpoint` have the same name or status column.

        An endpoint that only a duplicate deposit declares is assumed to match every endpoint. `released_cohort_ids` are
        the cohorts of the earlier release.
        """
        columns = self._get_status_columns(released_endpoint, self._plan_cohort_ids)
        if endpoint == released_endpoint or not columns:
            return True
        columns |= self._get_status_columns(released_endpoint, released_cohort_ids)
        return bool(columns & self._get_status_columns(endpoint, self._plan_cohort_ids))

    def _get_status_columns(self, endpoint: str, cohort_ids: Sequence[str]) -> set[str]:
        specs = (self._cohorts[cohort_id].spec.endpoints.get(endpoint) for cohort_id in cohort_ids)
        return {spec.status_column.casefold() for spec in specs if spec}
