"""Comparison of the signature's outcome association with that of random feature sets (Venet et al. 2011)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult, EstimateTask, declare_estimate
from evaluations.core.results import Curve
from evaluations.core.stats.pca import compute_first_component
from registry.core.base.array_types import Float32Array, FloatArray, IntArray
from registry.core.base.concurrency import map_in_threads
from registry.core.readers.name_matching import match_names
from registry.core.scoring.input_resolution import list_read_columns
from registry.core.specs.estimate_key import NO_FILTER

RANDOM_SET_COUNT = 1000
MIN_FEATURE_RATIO = 10
"""The minimum ratio of matrix features to signature features. Below it, random sets overlap the signature."""
MIN_FEATURE_COUNT = 50
SETS_PER_CHUNK = 20


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    if analysis_set.where != NO_FILTER:
        return
    names, columns = _find_common_features(analysis_set.patient_table)
    inputs = analysis_set.patient_table.inputs
    read_columns = list_read_columns(inputs.signature, inputs.cohorts[0])
    signature_indices = np.array(list(match_names(read_columns, names).indices.values()), dtype=np.int64)
    if len(signature_indices) and len(names) >= max(MIN_FEATURE_RATIO * len(signature_indices), MIN_FEATURE_COUNT):
        yield declare_estimate(
            "random_signatures", analysis_set.stratified, _compare_with_random_sets, signature_indices, columns
        )


def _find_common_features(patient_table: PatientTable) -> tuple[list[str], list[IntArray]]:
    """Return the sorted names of the features in every cohort of `patient_table`, and their indices in each matrix."""
    matrices = [cohort.matrix.features if cohort.matrix else () for cohort in patient_table.inputs.cohorts]
    index_maps = [dict(zip(features, range(len(features)), strict=True)) for features in matrices]
    names = sorted(set(index_maps[0]).intersection(*index_maps[1:]))
    return names, [np.array([index_map[name] for name in names], dtype=np.int64) for index_map in index_maps]


def _standardize_features(analysis_set: AnalysisSet, columns: Sequence[IntArray]) -> Float32Array:
    """Return within-cohort z-scores of `columns`, indexed (feature, patient), with `analysis_set` in table order.

    Missing and constant values are 0.
    """
    patient_table, patient_rows = analysis_set.patient_table, np.sort(analysis_set.rows)
    z_scores = np.empty((len(columns[0]), len(analysis_set)), dtype=np.float32)
    start = 0
    for cohort, specimens, cohort_columns in zip(
        patient_table.inputs.cohorts, patient_table.specimens, columns, strict=True
    ):
        assert cohort.matrix is not None
        cohort_slice = slice(*np.searchsorted(patient_rows, [start, start + len(specimens.first)]))
        rows = specimens.first[patient_rows[cohort_slice] - start]
        start += len(specimens.first)
        # Reading adjacent columns together is several times faster.
        blocks = (
            np.array_split(np.argsort(cohort_columns), 1 + len(cohort_columns) * len(rows) // 2**17)
            if len(rows)
            else []
        )
        compute_z_scores = partial(_compute_z_scores, cohort.matrix.values, rows)
        for block, block_values in zip(
            blocks, map_in_threads(compute_z_scores, [cohort_columns[block] for block in blocks]), strict=True
        ):
            z_scores[block, cohort_slice] = block_values
    return z_scores


def _compute_z_scores(matrix: FloatArray, rows: IntArray, columns: IntArray) -> Float32Array:
    block_values = matrix.take(columns, axis=1)[rows]
    is_missing = np.isnan(block_values)
    block_values[is_missing] = 0
    block_values -= block_values.sum(axis=0) / np.maximum(len(rows) - is_missing.sum(axis=0), 1)
    block_values[is_missing] = 0
    sd = np.sqrt(np.einsum("ij,ij->j", block_values, block_values) / len(rows))
    return np.ascontiguousarray((block_values / np.where(sd > 1e-12, sd, np.inf)).T, dtype=np.float32)


def _compare_with_random_sets(
    analysis_set: AnalysisSet, signature_indices: IntArray, columns: list[IntArray]
) -> EstimateResult:
    score_test = analysis_set.endpoint.type.estimation.build_score_test(analysis_set)
    rng = np.random.default_rng(analysis_set.patient_table.inputs.plan.seed)
    random_sets = np.array(
        [
            signature_indices,
            *(rng.choice(len(columns[0]), len(signature_indices), replace=False) for _ in range(RANDOM_SET_COUNT)),
        ]
    )
    used_features, random_sets = np.unique(random_sets, return_inverse=True)
    z_scores = _standardize_features(analysis_set, [cohort[used_features] for cohort in columns])
    row_ranks = analysis_set.rows.argsort().argsort()

    def compute_statistics(chunk: IntArray) -> FloatArray:
        return (
            score_test(
                np.array([compute_first_component(z_scores[features]) for features in chunk], dtype=float)[:, row_ranks]
            )
            ** 2
        )

    observed_statistic, *random_statistics = np.concatenate(
        list(map_in_threads(compute_statistics, np.array_split(random_sets, RANDOM_SET_COUNT // SETS_PER_CHUNK)))
    )
    counts, edges = np.histogram(random_statistics, bins=30, range=(0, max(observed_statistic, *random_statistics, 1)))
    bin_centers = ((edges[:-1] + edges[1:]) / 2).tolist()
    return replace(
        rank_statistic(
            float(observed_statistic),
            np.array(random_statistics),
            is_favourable=bool(score_test(analysis_set.standardized_score[None])[0] > 0),
        ),
        details={"sets": RANDOM_SET_COUNT, "size": len(signature_indices), "features": len(columns[0])},
        curves=[
            Curve(kind="random-signatures", n=len(analysis_set), x=bin_centers, y=(counts / RANDOM_SET_COUNT).tolist())
        ],
    )


def rank_statistic(statistic: float, random_statistics: FloatArray, *, is_favourable: bool) -> EstimateResult:
    """Return the Monte Carlo test of the signature's `statistic` among `random_statistics`.

    `is_favourable` is recorded as the result's direction.
    """
    p_value = float(np.sum(random_statistics >= statistic * (1 - 1e-5)) + 1) / (len(random_statistics) + 1)
    method = f"Score test of the first principal component, among {len(random_statistics):,} random sets"
    decision = Decision.for_one_sided_test("Monte Carlo test", lambda: p_value)
    return EstimateResult(statistic, method, p=p_value, favourable=is_favourable, decision=decision)
