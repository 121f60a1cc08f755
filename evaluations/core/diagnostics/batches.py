"""Association of each provenance variable with a cohort's outcome, score and principal components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.diagnostics.association import (
    SIGNIFICANCE_THRESHOLD,
    compute_association,
    compute_design_concordance,
    compute_outcome_association,
    rank_within_design,
    select_contrast,
)
from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.pca import PrincipalComponents, compute_adjusted_rand, compute_principal_components
from evaluations.core.diagnostics.schemas import Association, Batches, BatchVariableSummary, Level
from evaluations.core.endpoints import get_outcome_type
from evaluations.core.stats.concordance import compute_pair_influence
from evaluations.core.stats.intervals import LOGIT_SCALE, ClopperPearson, WaldInterval
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, Outcome

MIN_PATIENTS_PER_DAY = 3
PATIENTS_PER_PERIOD = 20
ISO_DATE_FORMAT = "%Y-%m-%d"
MAX_PLOTTED_LEVELS = 200
MIN_OUTCOME_CHANGES = 5
ALPHA = 0.05


def summarize_batches(cohort_inputs: Sequence[DiagnosticCohort], seed: int) -> list[Batches]:
    return [_summarize_cohort(cohort_input, seed) for cohort_input in cohort_inputs]


def _summarize_cohort(cohort_input: DiagnosticCohort, seed: int) -> Batches:
    provenance = cohort_input.cohort.provenance.iloc[cohort_input.rows]
    components = compute_principal_components(cohort_input) if len(provenance.columns) else None
    return Batches(
        cohort=cohort_input.name,
        development=cohort_input.is_development,
        patients=len(cohort_input.rows),
        variance_explained=components.variance_explained if components else [],
        variables=[
            _summarize_variable(cohort_input, str(role), column, components, seed)
            for role, column in provenance.items()
        ],
    )


def get_batch_levels(role: str, column: pd.Series) -> pd.Categorical:
    """Return the levels of `column` to report: its own, or periods if it has many run dates with few patients each.

    `role` is the column's provenance role. Only `run_date` is grouped into periods.
    """
    return _build_groupings(role, column)[0]


def _build_groupings(role: str, column: pd.Series) -> list[pd.Categorical]:
    """Return the observed levels of `column` and, if `role` is `run_date` and it has many, a grouping into periods.

    Periods come first if there are fewer than MIN_PATIENTS_PER_DAY patients per date.
    """
    levels = pd.Categorical(column).remove_unused_categories()
    patient_count, level_count = levels.notna().sum(), len(levels.categories)
    period_count = max(2, min(patient_count // PATIENTS_PER_PERIOD, PATIENTS_PER_PERIOD))
    if (
        role != "run_date"
        or level_count < 2 * period_count
        or pd.to_datetime(levels.categories, "coerce", format=ISO_DATE_FORMAT).hasnans
    ):
        return [levels]
    level_sizes = pd.Series(levels).value_counts().sort_index(key=lambda labels: labels.astype(str))
    period = (level_sizes.cumsum() - level_sizes) * period_count // patient_count
    by_period = pd.Series(level_sizes.index.astype(str), level_sizes.index).groupby(period)
    names = by_period.transform("first") + " to " + by_period.transform("last")
    period_levels = pd.Categorical(levels.map(names.to_dict(), "ignore"))
    return [levels, period_levels] if patient_count >= MIN_PATIENTS_PER_DAY * level_count else [period_levels, levels]


def _summarize_variable(
    cohort_input: DiagnosticCohort, role: str, column: pd.Series, components: PrincipalComponents | None, seed: int
) -> BatchVariableSummary:
    """Summarize `column`, the provenance variable `role` of `cohort_input`, and its associations.

    Run dates are tested both by day and by period, because days mask a slow drift and periods mask a one-day effect.
    The associations are with the outcome, the score and `components`. `seed` seeds the permutation test.
    """
    groupings = _build_groupings(role, column)
    codes = [levels.codes.astype(np.int64) for levels in groupings]
    outcome, score = cohort_input.get_outcome(cohort_input.rows), cohort_input.score[cohort_input.analysed]
    outcome_associations = [
        compute_outcome_association(outcome, level_codes, seed) if outcome else None for level_codes in codes
    ]
    score_associations = [compute_association(score, level_codes) for level_codes in codes]
    best_index = [*_find_significant_indices(outcome_associations), *_find_significant_indices(score_associations), 0][
        0
    ]
    level_codes, finest_codes = codes[best_index], max(codes, key=lambda level_codes: level_codes.max(initial=0))
    validation_outcome = None if cohort_input.is_development else outcome
    contrast, contrast_score = _select_confounded_contrast(cohort_input, validation_outcome, level_codes, seed)
    # If outcomes form a few long runs in date order, they are also confounded with date within each period.
    strata = (
        finest_codes
        if len(codes) > 1 and contrast and _count_outcome_changes(contrast, column) < MIN_OUTCOME_CHANGES
        else level_codes
    )
    return BatchVariableSummary(
        role=role,
        levels=_summarize_levels(groupings[0], outcome, components),
        missing=int(np.sum(level_codes < 0)),
        outcome=_apply_bonferroni(outcome_associations[best_index], len(codes)),
        score=_apply_bonferroni(score_associations[best_index], len(codes)),
        **(_compute_pca_fields(components, level_codes, seed) if components else {}),
        **(
            _compute_concordance_fields(cohort_input, contrast, contrast_score, strata)
            if contrast and level_codes.max(initial=0)
            else {}
        ),
    )


def _select_confounded_contrast(
    cohort_input: DiagnosticCohort, outcome: Outcome | None, level_codes: IntArray, seed: int
) -> tuple[Outcome | None, FloatArray]:
    """Return the contrast of `outcome` on which to compare concordances, and the scores of `cohort_input` for it.

    Of several contrasts, it is the one that is most associated with `level_codes`, or None if none is significantly.
    `seed` seeds that test.
    """
    score = cohort_input.score[cohort_input.analysed]
    if outcome is None or cohort_input.class_scores is None:
        return outcome, score
    index, association = select_contrast(outcome, level_codes, seed)
    if not _find_significant_indices([association]):
        return None, score
    contrast = get_outcome_type(outcome).outcomes.list_contrasts(outcome)[index]
    return contrast, cohort_input.class_scores[cohort_input.analysed, index]


def _count_outcome_changes(outcome: Outcome, dates: pd.Series) -> int:
    """Return how often the response in `outcome` changes sign between consecutive patients, sorted by `dates`."""
    is_observed = dates.notna().to_numpy()
    order = np.argsort(dates[is_observed].to_numpy(str), kind="stable")
    return int(np.diff(get_outcome_type(outcome).outcomes.get_responses(outcome)[is_observed][order] > 0).sum())


def _summarize_levels(
    levels: pd.Categorical, outcome: Outcome | None, components: PrincipalComponents | None
) -> list[Level]:
    level_codes = levels.codes.astype(np.int64)
    is_observed = level_codes >= 0
    level_sizes = np.bincount(level_codes[is_observed])
    events = (
        np.bincount(level_codes[is_observed], outcome.status[is_observed] == EVENT)
        if outcome and get_outcome_type(outcome).has_events
        else [None] * len(level_sizes)
    )
    plotted_components = components if len(level_sizes) <= MAX_PLOTTED_LEVELS else None
    return [
        Level(
            label=label,
            patients=level_sizes[code],
            events=events[code],
            cloud=plotted_components and plotted_components.summarize_positions(level_codes == code),
        )
        for code, label in enumerate(levels.categories)
    ]


def _find_significant_indices(associations: Sequence[Association | None]) -> list[int]:
    """Return the indices of the `associations` with p < SIGNIFICANCE_THRESHOLD, by ascending p-value."""
    p_values = {
        index: result.p for index, result in enumerate(associations) if result and result.p < SIGNIFICANCE_THRESHOLD
    }
    return sorted(p_values, key=p_values.__getitem__)


def _apply_bonferroni(result: Association | None, test_count: int) -> Association | None:
    return result and result.model_copy(update={"p": min(1.0, result.p * test_count)})


def _compute_pca_fields(components: PrincipalComponents, level_codes: IntArray, seed: int) -> dict[str, Any]:
    association_by_component = {
        component_number: result
        for component_number, axis in enumerate(components.positions.T, 1)
        if (result := compute_association(axis, level_codes))
    }
    if not association_by_component:
        return {}
    component_number = max(
        association_by_component, key=lambda component_number: association_by_component[component_number].explained
    )
    cluster_codes = components.assign_clusters(int(level_codes.max()) + 1, seed)
    return {
        "component": component_number,
        "components": _apply_bonferroni(association_by_component[component_number], len(association_by_component)),
        "clusters": [
            ellipse
            for code in np.unique(cluster_codes)
            if (ellipse := components.summarize_positions(cluster_codes == code))
        ],
        "cluster_agreement": compute_adjusted_rand(level_codes[level_codes >= 0], cluster_codes[level_codes >= 0]),
    }


def _compute_concordance_fields(
    cohort_input: DiagnosticCohort, contrast: Outcome, score: FloatArray, level_codes: IntArray
) -> dict[str, Any]:
    is_observed = level_codes >= 0
    outcome = contrast.select_rows(is_observed)
    operations = get_outcome_type(outcome).outcomes
    outcome = operations.censor_follow_up(outcome, cohort_input.truncation_years)
    pairs, ranks = (
        operations.build_comparable_pairs(outcome),
        rank_within_design(outcome, score[is_observed], level_codes[is_observed]),
    )
    overall_concordance, within_batch_concordance = (
        compute_design_concordance(outcome, pairs, rank_within_design(outcome, score[is_observed])),
        compute_design_concordance(outcome, pairs, ranks),
    )
    if np.isnan(within_batch_concordance):
        return {} if np.isnan(overall_concordance) else {"concordance": overall_concordance}
    interval = WaldInterval.from_estimate(
        within_batch_concordance,
        float(np.linalg.norm(compute_pair_influence([pairs], ranks, outcome.weight))),
        LOGIT_SCALE,
    )
    within_batch_lower_limit = (
        interval
        or ClopperPearson(within_batch_concordance, _count_independent_pairs(outcome, level_codes[is_observed]))
    ).compute_limits(ALPHA)[0]
    return {
        "concordance": overall_concordance,
        "concordance_within": within_batch_concordance,
        "concordance_within_lower": within_batch_lower_limit,
    }


def _count_independent_pairs(outcome: Outcome, level_codes: IntArray) -> int:
    """Return the approximate number of disjoint (event, non-event) pairs of `outcome` within levels of `level_codes`.

    It is used when the concordance has zero variance.
    """
    events = np.bincount(level_codes, get_outcome_type(outcome).outcomes.get_responses(outcome) > 0)
    return max(1, int(np.minimum(events, np.bincount(level_codes) - events).sum()))
