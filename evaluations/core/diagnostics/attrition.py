"""Comparison of the analyzed patients with the eligible patients who could not be analyzed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtr, softmax

from evaluations.core.data.analysis_sets import ARM_NAMES
from evaluations.core.diagnostics.association import compute_residuals
from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.schemas import Attrition, Difference
from evaluations.core.endpoints import get_outcome_type
from registry.core.base.array_types import BoolArray

MIN_GROUP_SIZE = 10
MAX_LEVELS = 100


def summarize_attrition(cohort_inputs: Sequence[DiagnosticCohort]) -> list[Attrition]:
    return [_summarize_cohort(cohort_input) for cohort_input in cohort_inputs if not cohort_input.is_development]


def _summarize_cohort(cohort_input: DiagnosticCohort) -> Attrition:
    is_excluded = ~cohort_input.analysed[cohort_input.eligible]
    differences = []
    for name, column in _iter_variables(cohort_input):
        is_observed = column.notna().to_numpy()
        if (
            min(np.sum(is_excluded & is_observed), np.sum(~is_excluded & is_observed)) >= MIN_GROUP_SIZE
            and (distinct_count := column.nunique()) > 1
        ):
            if column.dtype == float and distinct_count > 2:
                differences.append(_compare_numeric(name, column[is_observed], is_excluded[is_observed]))
            elif distinct_count <= MAX_LEVELS:
                differences.append(_compare_categorical(name, column[is_observed], is_excluded[is_observed]))
    return Attrition(
        cohort=cohort_input.name,
        analysed=int(np.sum(~is_excluded)),
        lost=int(is_excluded.sum()),
        differences=differences,
    )


def _iter_variables(cohort_input: DiagnosticCohort) -> Iterator[tuple[str, pd.Series]]:
    cohort, rows = cohort_input.cohort, cohort_input.representative_rows[cohort_input.eligible]
    yield from ((str(name), column) for name, column in cohort.covariates.iloc[rows].items())
    if "site" in cohort.provenance:
        yield "site", cohort.provenance["site"].iloc[rows]
    if cohort.arm is not None:
        yield "arm", pd.Series(np.array(ARM_NAMES)[cohort.arm[rows]])
    if outcome := cohort_input.get_outcome(rows):
        for contrast in get_outcome_type(outcome).outcomes.list_contrasts(outcome):
            yield "outcome", pd.Series(compute_residuals(contrast))


def _compare_numeric(name: str, variable_values: pd.Series, is_excluded: BoolArray) -> Difference:
    """Compare `variable_values` of excluded and analyzed patients by the Wilcoxon test, which is robust to skew.

    `is_excluded` marks the excluded patients, and `name` is the variable's name.
    """
    ranks = variable_values.rank().to_numpy()
    difference = abs(ranks[is_excluded].mean() - ranks[~is_excluded].mean()) / ranks.std(ddof=1)
    z_statistic = difference / np.sqrt(1 / is_excluded.sum() + 1 / (~is_excluded).sum())
    return Difference(variable=name, difference=difference, p=2 * ndtr(-z_statistic))


def _compare_categorical(name: str, labels: pd.Series, is_excluded: BoolArray) -> Difference:
    """Return the difference for the level of `labels` with the smallest Fisher exact p-value, Bonferroni-adjusted.

    `is_excluded` marks the excluded patients, and `name` is the variable's name.
    """
    level_codes = pd.factorize(labels, sort=True)[0]
    level_sizes, excluded_counts = (
        np.bincount(level_codes),
        np.bincount(level_codes[is_excluded], minlength=level_codes.max() + 1),
    )
    level_fractions = level_sizes / len(level_codes)
    differences = np.abs(
        excluded_counts / is_excluded.sum() - (level_sizes - excluded_counts) / (~is_excluded).sum()
    ) / np.sqrt(level_fractions * (1 - level_fractions))
    p_values = [
        _compute_fisher_p(*cell, int(is_excluded.sum()), len(is_excluded))
        for cell in zip(excluded_counts, level_sizes, strict=True)
    ]
    min_p_index = int(np.argmin(p_values))
    return Difference(
        variable=name,
        difference=differences[min_p_index],
        p=min(1, p_values[min_p_index] * (len(p_values) if len(p_values) > 2 else 1)),
    )


def _compute_fisher_p(level_excluded_count: int, level_size: int, excluded_count: int, total_count: int) -> float:
    """Return Fisher's two-sided p-value for `level_excluded_count` of `level_size`: twice the smaller tail.

    `excluded_count` of `total_count` are the corresponding counts over all levels.
    """
    counts = np.arange(max(0, level_size + excluded_count - total_count), min(level_size, excluded_count) + 1)
    cells = np.array(
        [counts, level_size - counts, excluded_count - counts, total_count - level_size - excluded_count + counts]
    )
    probabilities = softmax(-gammaln(cells + 1).sum(axis=0))
    return 2 * float(
        min(probabilities[counts <= level_excluded_count].sum(), probabilities[counts >= level_excluded_count].sum())
    )
