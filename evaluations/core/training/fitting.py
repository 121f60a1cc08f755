"""Fitting of a recipe on a training set: feature selection, model fitting and nested hyperparameter tuning."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evaluations.core.training.dataset import Dataset
from evaluations.core.training.folds import build_tuning_folds
from evaluations.core.training.learners import fit_learner
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.performance import compute_tuning_scores
from evaluations.core.training.selection import SelectedInputs, select_features
from evaluations.core.training.subnetworks import compute_activities
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import Recipe

MAX_STATISTICS_PER_BATCH = 1 << 22
"""The maximum number of test statistics in memory at once (training sets × features)."""

ModelGrid = list[list[TrainedModel]]
"""Models indexed by signature size, then by learner setting. Both are ordered from simplest to most complex."""


class RecipeFit(NamedTuple):
    by_size: list[TrainedModel]
    """For each of the recipe's sizes, the model with the best learner setting."""
    best_size_index: int
    """The index of the best size in `by_size`."""

    @property
    def model(self) -> TrainedModel:
        return self.by_size[self.best_size_index]


def fit_recipe(recipe: Recipe, dataset: Dataset, training_rows_by_split: Sequence[IntArray]) -> Iterator[RecipeFit]:
    """Yield the tuned fit of `recipe` on each training set of `dataset` in `training_rows_by_split`.

    Ties in tuning are broken by the smallest feature count, then by the simplest learner setting.
    """
    for training_rows, grid in zip(
        training_rows_by_split, _fit_grids(recipe, dataset, training_rows_by_split), strict=True
    ):
        tuning_scores = (
            _cross_validate_grid(recipe, dataset, training_rows) if len(grid) * len(grid[0]) > 1 else np.zeros((1, 1))
        )
        by_size = [models[best_index] for models, best_index in zip(grid, tuning_scores.argmax(axis=1), strict=True)]
        yield RecipeFit(by_size, int(tuning_scores.max(axis=1).argmax()))


def _fit_grids(recipe: Recipe, dataset: Dataset, training_rows_by_split: Sequence[IntArray]) -> Iterator[ModelGrid]:
    batch_size = max(1, MAX_STATISTICS_PER_BATCH // max(1, dataset.values.shape[1]))
    for start in range(0, len(training_rows_by_split), batch_size):
        batch = training_rows_by_split[start : start + batch_size]
        for training_rows, selections in zip(batch, select_features(recipe.select, dataset, batch), strict=True):
            yield [_fit_selection(recipe, dataset, training_rows, selection) for selection in selections]


def _fit_selection(
    recipe: Recipe, dataset: Dataset, training_rows: IntArray, selection: SelectedInputs
) -> list[TrainedModel]:
    """Fit the learner of `recipe`, at each of its settings, to `selection` in the `training_rows` of `dataset`."""
    if not isinstance(selection, tuple):
        return fit_learner(recipe.learner, TrainingSet.from_dataset(dataset, training_rows, selection))
    training_set = replace(
        TrainingSet.from_dataset(dataset, training_rows, dataset.candidates[:0]),
        values=compute_activities(selection, dataset.values, training_rows),
        columns=np.arange(len(selection)),
    )
    return [replace(model, subnetworks=selection) for model in fit_learner(recipe.learner, training_set)]


def _cross_validate_grid(recipe: Recipe, dataset: Dataset, training_rows: IntArray) -> FloatArray:
    """Return the tuning score of `recipe`, cross-validated within the `training_rows` of `dataset`.

    The result is indexed (feature count, learner setting).
    """
    splits = build_tuning_folds(dataset, training_rows, recipe.validation)
    grids = _fit_grids(recipe, dataset, [split.training for split in splits])
    margins = np.concatenate(
        [
            [[model.compute_margins(dataset, split.held_out) for model in models] for models in grid]
            for split, grid in zip(splits, grids, strict=True)
        ],
        axis=2,
    )
    rows = np.concatenate([split.held_out for split in splits])
    tuning_scores = compute_tuning_scores(dataset, rows, margins.reshape(-1, len(rows))).reshape(margins.shape[:2])
    return np.nan_to_num(np.round(tuning_scores, 12))
