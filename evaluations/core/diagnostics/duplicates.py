"""Detection of specimens duplicated under different ids, within and between cohorts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np

from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.duplicate_search import SearchResult, search_duplicates
from evaluations.core.diagnostics.profile_matching import Match
from evaluations.core.diagnostics.record_linkage import build_clinical_records
from evaluations.core.diagnostics.schemas import Comparison, Duplicates, Pair
from evaluations.core.endpoints import get_outcome_type
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.cohorts.cohort import EVENT, NO_EVENT, Matrix
from registry.core.readers.name_matching import mangle_r_name

MAX_UNRELATED_PAIRS = 5000
MAX_CHANCE_AGREEMENT = 0.05
MAX_COUNTED_SPECIMENS = 50


def find_duplicates(cohort_inputs: Sequence[DiagnosticCohort]) -> Duplicates:
    """Search for duplicates within and between `cohort_inputs`.

    Cohorts with the same shared features are searched together. Development cohorts, which are listed first, are not
    compared with each other.
    """
    columns = _index_columns_by_name(cohort_inputs)
    names = {cohort_input: frozenset(columns[cohort_input]) for cohort_input in cohort_inputs}
    intersect_names = cache(frozenset.intersection)
    pairs_by_features = defaultdict(list)
    for first_cohort, second_cohort in combinations_with_replacement(cohort_inputs, 2):
        if second_cohort.is_development and second_cohort is not first_cohort:
            continue
        pairs_by_features[intersect_names(names[first_cohort], names[second_cohort])].append(
            (first_cohort, second_cohort)
        )
    comparisons: list[Comparison] = []
    pairs: list[Pair] = []
    for features, cohort_pairs in pairs_by_features.items():
        members = [
            cohort_input
            for cohort_input in cohort_inputs
            if any(cohort_input in cohort_pair for cohort_pair in cohort_pairs)
        ]
        sorted_features = sorted(features)
        results = _search_cohorts(
            members,
            [np.array([columns[cohort_input][name] for name in sorted_features], int) for cohort_input in members],
        )
        for cohort_pair in cohort_pairs:
            comparisons.append(_build_comparison(*cohort_pair, results[cohort_pair]))
            pairs.extend(_build_pairs(*cohort_pair, results[cohort_pair]))
    return Duplicates(comparisons=comparisons, pairs=pairs)


def _index_columns_by_name(cohort_inputs: Sequence[DiagnosticCohort]) -> dict[DiagnosticCohort, dict[str, int]]:
    """Return the column indices by feature name for each of `cohort_inputs`.

    Names are normalized only if they differ between cohorts, for example after R's `make.names`, or because
    the cohorts declare different data types.
    """
    columns_by_cohort = {cohort_input: dict(cohort_input.measurements.columns) for cohort_input in cohort_inputs}
    if all(columns.keys() == columns_by_cohort[cohort_inputs[0]].keys() for columns in columns_by_cohort.values()):
        return columns_by_cohort
    matrices = [cohort_input.cohort.matrix for cohort_input in cohort_inputs]
    if len({matrix.data_types for matrix in matrices if matrix}) > 1:
        columns_by_cohort |= {
            cohort_input: _index_unqualified_names(matrix)
            for cohort_input, matrix in zip(cohort_inputs, matrices, strict=True)
            if matrix and matrix.data_types
        }
    return {
        cohort_input: {mangle_r_name(name): column for name, column in columns.items()}
        for cohort_input, columns in columns_by_cohort.items()
    }


def _index_unqualified_names(matrix: Matrix) -> dict[str, int]:
    """Return the column indices of `matrix` by feature name without the data type.

    A name in several data types goes to the column with the most distinct values, which best identifies a specimen.
    """
    distinct_counts = np.sum(np.diff(np.sort(matrix.values[:MAX_COUNTED_SPECIMENS], axis=0), axis=0) > 0, axis=0)
    columns = np.argsort(distinct_counts, kind="stable").tolist()
    return {matrix.split_feature_name(matrix.features[column])[1]: column for column in columns}


def _search_cohorts(
    cohort_inputs: Sequence[DiagnosticCohort], columns: Sequence[IntArray]
) -> dict[tuple[DiagnosticCohort, DiagnosticCohort], SearchResult]:
    """Search all `cohort_inputs` at once, and split the matches by cohort pair.

    Matches hold per-cohort specimen indices. `columns` holds each cohort's indices of the shared features.
    """
    measurement_sets = [cohort_input.measurements for cohort_input in cohort_inputs]
    cohort_indices = np.repeat(
        np.arange(len(measurement_sets)), [len(measurements.rows) for measurements in measurement_sets]
    )
    specimen_rows = np.concatenate([measurements.rows for measurements in measurement_sets])
    patient_codes = np.concatenate(
        [cohort_input.patient_indices[cohort_input.measurements.rows] for cohort_input in cohort_inputs]
    )
    combined_result = search_duplicates(
        measurement_sets, columns, patient_codes * len(measurement_sets) + cohort_indices
    )
    results = {
        cohort_pair: combined_result._replace(matches=[]) for cohort_pair in product(cohort_inputs, cohort_inputs)
    }
    for first_index, second_index, similarity in combined_result.matches:
        match = Match(int(specimen_rows[first_index]), int(specimen_rows[second_index]), round(similarity, 3))
        results[cohort_inputs[cohort_indices[first_index]], cohort_inputs[cohort_indices[second_index]]].matches.append(
            match
        )
    return results


def _build_pairs(
    first_cohort: DiagnosticCohort, second_cohort: DiagnosticCohort, result: SearchResult
) -> Iterator[Pair]:
    for first_index, second_index, similarity in result.matches:
        specimens = second_cohort.cohort.ids[second_index], first_cohort.cohort.ids[first_index]
        yield Pair(specimens=specimens, cohorts=(second_cohort.name, first_cohort.name), similarity=similarity)


def _build_comparison(
    first_cohort: DiagnosticCohort, second_cohort: DiagnosticCohort, result: SearchResult
) -> Comparison:
    comparison = Comparison(
        first=first_cohort.name,
        second=None if second_cohort is first_cohort else second_cohort.name,
        with_development=first_cohort.is_development,
        method=result.method,
        features=result.features,
    )
    if not result.matches:
        return comparison
    first_rows, second_rows = np.array([match[:2] for match in result.matches]).T
    return comparison.model_copy(
        update={
            "found": len(result.matches),
            "records_agree": int(_compare_clinical_records(first_cohort, second_cohort, first_rows, second_rows).sum()),
            "outcomes_conflict": _count_outcome_conflicts(first_cohort, second_cohort, first_rows, second_rows),
            "reuse": second_cohort.summarize_reuse(second_rows)
            if first_cohort.is_development and second_cohort is not first_cohort
            else None,
        }
    )


def _compare_clinical_records(
    first_cohort: DiagnosticCohort, second_cohort: DiagnosticCohort, first_rows: IntArray, second_rows: IntArray
) -> BoolArray:
    is_agreeing = np.zeros(len(first_rows), dtype=bool)
    for records in build_clinical_records(first_cohort, second_cohort):
        if records.estimate_chance_agreement(first_rows, second_rows, MAX_UNRELATED_PAIRS) <= MAX_CHANCE_AGREEMENT:
            is_agreeing |= records.compare_records(first_rows, second_rows)
    return is_agreeing


def _count_outcome_conflicts(
    first_cohort: DiagnosticCohort, second_cohort: DiagnosticCohort, first_rows: IntArray, second_rows: IntArray
) -> int:
    """Return the number of pairs of `first_rows` and `second_rows` whose outcomes conflict.

    The rows index `first_cohort` and `second_cohort` respectively. An event after the end of the other record's
    follow-up is not a conflict.
    """
    outcomes = first_cohort.get_outcome(first_rows), second_cohort.get_outcome(second_rows)
    if outcomes[0] is None or outcomes[1] is None:
        return 0
    if not get_outcome_type(outcomes[0]).has_events:
        shared_names = outcomes[0].measurements.keys() & outcomes[1].measurements.keys()
        return sum(
            int(np.sum(np.abs(outcomes[0].measurements[name] - outcomes[1].measurements[name]) > 0))
            for name in shared_names
        )
    conflict_count = 0
    for outcome, other_outcome in ((outcomes[0], outcomes[1]), (outcomes[1], outcomes[0])):
        is_conflict = (outcome.status == EVENT) & (other_outcome.status == NO_EVENT)
        for name in outcome.measurements.keys() & other_outcome.measurements.keys():
            is_conflict &= other_outcome.measurements[name] >= outcome.measurements[name]
        conflict_count += int(is_conflict.sum())
    return conflict_count
