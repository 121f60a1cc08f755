"""Approximate cost of a recipe, computed from its inputs only so that cost limits are machine-independent."""

import math

import numpy as np

from evaluations.core.training.dataset import Dataset
from evaluations.core.training.folds import count_folds
from evaluations.core.training.subnetworks import Network
from registry.core.specs.recipe import (
    Dirac,
    Elimination,
    GradientBoosting,
    LinearSvm,
    Pairs,
    RandomForest,
    Recipe,
    SubnetworkSearch,
    ThresholdGradient,
)

PASSES_PER_FIT = 5
FIT_OVERHEAD = 200_000
"""The fixed cost of fitting one model."""
TREE_OVERHEAD = 600_000
"""The fixed cost of fitting and applying one tree."""
SORT_COST = 30
"""The cost per value of finding a tree's best split on one feature."""


def estimate_cost_per_repeat(recipe: Recipe, dataset: Dataset) -> float:
    """Return the cost of one cross-validation repeat of `recipe` on `dataset`.

    The unit is one read of a matrix element (a few nanoseconds each).
    """
    feature_count, cost_per_patient = len(dataset.candidates), 0.0
    for step in recipe.select:
        cost_per_patient += feature_count * (PASSES_PER_FIT / step.drop if isinstance(step, Elimination) else 1)
        if isinstance(step, SubnetworkSearch) and dataset.pool.network:
            cost_per_patient += _estimate_search_cost(step, dataset.pool.network)
        group_count = len(dataset.pool.data_types) if getattr(step, "per", None) else 1
        feature_count = min(feature_count, group_count * max(step.top or [feature_count]))
    size_count, setting_count, fold_count = (
        max(len(recipe.sizes), 1),
        len(recipe.learner.tuning_values),
        recipe.validation.folds,
    )
    cost_per_patient += size_count * _estimate_learner_cost(recipe, dataset, feature_count)
    training_set_count = (1 if recipe.validation.holdout else count_folds(dataset, recipe.validation)) * (
        1 if size_count * setting_count == 1 else 1 + fold_count
    )
    return training_set_count * (len(dataset) * cost_per_patient + size_count * setting_count * FIT_OVERHEAD)


def _estimate_search_cost(step: SubnetworkSearch, network: Network) -> float:
    """Return the cost per patient of the search `step` in `network`, if subnetworks reach half their maximum size."""
    degrees = np.diff(network.offsets)
    mean_neighbor_degree = float(degrees @ degrees / degrees.sum())
    frontier_size = min(len(degrees), mean_neighbor_degree * step.max_size / 4)
    return PASSES_PER_FIT * len(degrees) + min(step.seeds, len(degrees)) * step.max_size / 2 * frontier_size


def _estimate_learner_cost(recipe: Recipe, dataset: Dataset, feature_count: int) -> float:
    """Return the cost per patient of `dataset` of fitting the learner of `recipe` to `feature_count` features."""

    def estimate_tree_cost(depth: int, split_feature_count: float) -> float:
        return TREE_OVERHEAD / len(dataset) + SORT_COST * depth * split_feature_count

    match recipe.learner:
        case RandomForest() as forest:
            split_feature_count = (
                feature_count * forest.max_features if forest.max_features else math.sqrt(feature_count)
            )
            return len(forest.tuning_values) * forest.trees * estimate_tree_cost(forest.max_depth, split_feature_count)
        case GradientBoosting() as booster:
            return max(booster.trees) * estimate_tree_cost(
                booster.max_depth, feature_count * (booster.max_features or 1)
            )
        case LinearSvm(cost=costs):
            # The solver's iteration count is roughly proportional to the cost when the classes overlap.
            return len(dataset) * (feature_count / 20 + sum(10 + 100 * cost for cost in costs))
        case ThresholdGradient(steps=steps):
            return feature_count * max(steps)
        case Pairs(among=among):
            return feature_count + min(feature_count, among) ** 2
        case Dirac():
            return (
                sum(min(feature_count, len(genes)) ** 2 for genes in dataset.pool.pathways.values()) or feature_count**2
            )
        case learner:
            return feature_count * PASSES_PER_FIT * len(learner.tuning_values)
