"""Means over quantile groups of the score. They replace scatter plots, so that no point is a patient."""

import numpy as np
from scipy import special

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.continuous.predictions import get_scores, get_values
from evaluations.core.endpoints.eventless.estimation import require_random_sample
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.results import Curve
from evaluations.core.stats.goodness_of_fit import assign_quantile_groups
from registry.core.base.array_types import FloatArray, IntArray

PATIENTS_PER_GROUP = 25
MAX_GROUPS = 10


def assign_score_groups(score: FloatArray) -> IntArray:
    """Return each patient's quantile group of `score`. The groups depend on no outcome, and ties share a group."""
    group_count = min(max(len(score) // PATIENTS_PER_GROUP, 2), MAX_GROUPS)
    return np.unique(assign_quantile_groups(score, group_count), return_inverse=True)[1]


def _summarize_groups(model: LockedModel, column: FloatArray) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    """Return the size and mean score of each group of `model`, and the mean and SD of `column` in it."""
    require_random_sample(model.analysis_set)
    groups = assign_score_groups(get_scores(model))
    sizes = np.bincount(groups)
    if len(sizes) < 2 or sizes.min() < 2:
        raise NotEstimableError("The score has too few distinct values.")
    means = np.bincount(groups, column) / sizes
    sds = np.sqrt(np.bincount(groups, (column - means[groups]) ** 2) / (sizes - 1))
    return sizes, np.bincount(groups, get_scores(model)) / sizes, means, sds


def _build_series(sizes: IntArray, scores: FloatArray, means: FloatArray, margins: FloatArray) -> dict[str, object]:
    columns = {"x": scores, "y": means, "lower": means - margins, "upper": means + margins, "counts": sizes}
    return {name: column.tolist() for name, column in columns.items()} | {"n": int(sizes.sum())}


def build_mean_groups(model: LockedModel) -> Curve:
    sizes, scores, means, sds = _summarize_groups(model, get_values(model.analysis_set))
    critical_values = -special.stdtrit(sizes - 1, model.analysis_set.patient_table.inputs.plan.alpha / 2)
    return Curve(kind="mean-groups", **_build_series(sizes, scores, means, critical_values * sds / np.sqrt(sizes)))


def build_error_groups(model: LockedModel, sd_multiple: float) -> Curve:
    """Return the mean error of `model` in each group, with limits of agreement that are `sd_multiple` SDs from it."""
    sizes, scores, means, sds = _summarize_groups(model, get_values(model.analysis_set) - get_scores(model))
    return Curve(kind="error-groups", **_build_series(sizes, scores, means, sd_multiple * sds))
