"""Association of a quantity with a categorical variable."""

import numpy as np
from scipy.special import fdtrc

from evaluations.core.diagnostics.schemas import Association
from evaluations.core.endpoints import get_outcome_type
from evaluations.core.stats.concordance import Pairs, Ranks, compute_concordance, rank_scores
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import MISSING, Outcome

SIGNIFICANCE_THRESHOLD = 0.01
MAX_PERMUTATIONS = 5000
MAX_PERMUTED_VALUES = 4_000_000


def compute_association(measurements: FloatArray, level_codes: IntArray) -> Association | None:
    """Return the one-way ANOVA of `measurements` by `level_codes`, ignoring rows where either is missing.

    Return None if there are fewer than 2 levels or 2 residual degrees of freedom, or if `measurements` is constant.
    """
    is_observed = np.isfinite(measurements) & (level_codes >= 0)
    _, level_codes, level_sizes = np.unique(level_codes[is_observed], return_inverse=True, return_counts=True)
    between_df, within_df = len(level_sizes) - 1, len(level_codes) - len(level_sizes)
    if between_df < 1 or within_df < 2 or np.ptp(measurements[is_observed]) == 0:
        return None
    deviations = measurements[is_observed] - measurements[is_observed].mean()
    r_squared = min(
        float((np.bincount(level_codes, deviations) ** 2 / level_sizes).sum() / (deviations @ deviations)), 1 - 1e-12
    )
    return Association(
        explained=max(0, 1 - (1 - r_squared) * (len(level_codes) - 1) / within_df),
        p=float(fdtrc(between_df, within_df, r_squared / between_df / ((1 - r_squared) / within_df))),
    )


def compute_outcome_association(outcome: Outcome, level_codes: IntArray, seed: int) -> Association | None:
    """Return the association of `outcome` with `level_codes`, confirming a small p-value by a permutation test.

    `seed` seeds the permutations. The F test alone is anti-conservative for a rare event in a small level.
    """
    return select_contrast(outcome, level_codes, seed)[1]


def select_contrast(outcome: Outcome, level_codes: IntArray, seed: int) -> tuple[int, Association | None]:
    """Return the index of the contrast of `outcome` that is most associated with `level_codes`, and its association.

    The p-value is Bonferroni-adjusted for the number of contrasts. `seed` seeds the permutations.
    """
    contrasts = get_outcome_type(outcome).outcomes.list_contrasts(outcome)
    associations = {
        index: association
        for index, contrast in enumerate(contrasts)
        if (association := _test_residuals(compute_residuals(contrast), level_codes, seed))
    }
    if not associations:
        return 0, None
    index = min(associations, key=lambda index: associations[index].p)
    return index, associations[index].model_copy(update={"p": min(associations[index].p * len(associations), 1.0)})


def _test_residuals(residuals: FloatArray, level_codes: IntArray, seed: int) -> Association | None:
    anova = compute_association(residuals, level_codes)
    if anova is None or anova.p > SIGNIFICANCE_THRESHOLD:
        return anova
    is_observed = np.isfinite(residuals) & (level_codes >= 0)
    order = np.argsort(level_codes[is_observed], kind="stable")
    sorted_residuals = residuals[is_observed][order]
    _, start_indices, level_sizes = np.unique(level_codes[is_observed][order], return_index=True, return_counts=True)
    permutations = np.tile(
        sorted_residuals, (min(MAX_PERMUTATIONS, MAX_PERMUTED_VALUES // len(sorted_residuals)) + 1, 1)
    )
    np.random.default_rng(seed).permuted(permutations[1:], axis=1, out=permutations[1:])
    between_sums_of_squares = (np.add.reduceat(permutations, start_indices, axis=1) ** 2 / level_sizes).sum(axis=1)
    return anova.model_copy(
        update={
            "p": max(anova.p, float(np.mean(between_sums_of_squares[1:] >= between_sums_of_squares[0] * (1 - 1e-9))))
        }
    )


def compute_residuals(outcome: Outcome) -> FloatArray:
    """Return each patient's response in the contrast `outcome`, minus the events that follow-up leads one to expect.

    Without this adjustment a later batch would appear to have better outcomes only because its follow-up is shorter.
    With sampling weights, each residual is multiplied by the patient's relative weight.
    """
    is_observed = outcome.status != MISSING
    operations, observed_outcome = get_outcome_type(outcome).outcomes, outcome.select_rows(is_observed)
    residuals = np.full(len(is_observed), np.nan)
    residuals[is_observed] = operations.get_responses(observed_outcome) - operations.compute_exposure_adjustment(
        observed_outcome
    )
    if outcome.weight is None or not is_observed.any():
        return residuals
    # Centred and weighted, a level's residuals sum to about 0 unless its event rate differs in the full cohort.
    weights = outcome.weight / outcome.weight[is_observed].mean()
    return weights * (residuals - np.average(residuals[is_observed], weights=weights[is_observed]))


def rank_within_design(outcome: Outcome, scores: FloatArray, level_codes: IntArray | None = None) -> Ranks:
    """Return the ranks of `scores` within `level_codes` and, if `outcome` has no weights, within its matched sets."""
    if outcome.matched_set is None or outcome.weight is not None:
        return rank_scores(scores, level_codes)
    keys = np.column_stack(
        [outcome.matched_set, np.zeros_like(outcome.matched_set) if level_codes is None else level_codes]
    )
    return rank_scores(scores, np.unique(keys, axis=0, return_inverse=True)[1].ravel())


def compute_design_concordance(outcome: Outcome, pairs: Pairs, ranks: Ranks) -> float:
    """Return the concordance of `pairs` by `ranks`, with the sampling weights of `outcome`; NaN if there is no pair."""
    return float(compute_concordance(pairs, ranks, None if outcome.weight is None else outcome.weight[None])[0])
