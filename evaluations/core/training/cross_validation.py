"""Resubstitution, partial and complete cross-validation of a recipe, and the permutation test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from evaluations.core.training.dataset import Dataset
from evaluations.core.training.fitting import fit_recipe
from evaluations.core.training.folds import Split, build_repeated_splits, draw_permutation
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.performance import compute_discrimination
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.specs.estimate_key import ModelName as Approach
from registry.core.specs.recipe import Recipe


@dataclass(frozen=True)
class Repeat:
    """The predictions of one repeat, pooled over its folds."""

    rows: IntArray
    margins: FloatArray
    by_size: FloatArray
    """The margins at each fixed size of the recipe (sizes by patients)."""
    selections: Sequence[IntArray]
    """The candidate indices in each fold's model."""


def run_complete_cross_validation(
    recipe: Recipe, dataset: Dataset, progress: ProgressCallback = ignore_progress, stage: str = ""
) -> list[Repeat]:
    """Cross-validate `recipe` on `dataset`, repeating every step within each training set.

    `stage` is the label that is passed to `progress`.
    """
    return _predict_held_out(recipe, dataset, build_repeated_splits(dataset, recipe.validation), progress, stage)


def run_leave_one_out(recipe: Recipe, dataset: Dataset, progress: ProgressCallback = ignore_progress) -> list[Repeat]:
    """Run complete cross-validation of `recipe` on `dataset`, with one patient per fold."""
    splits = [Split(np.delete(dataset.all_rows, row), np.array([row])) for row in dataset.all_rows]
    return _predict_held_out(recipe, dataset, [splits], progress, "Leaving out each patient")


def _predict_held_out(
    recipe: Recipe, dataset: Dataset, splits_by_repeat: list[list[Split]], progress: ProgressCallback, stage: str
) -> list[Repeat]:
    training_rows_by_split = [split.training for splits in splits_by_repeat for split in splits]
    fits = enumerate(fit_recipe(recipe, dataset, training_rows_by_split), 1)
    results = []
    for splits in splits_by_repeat:
        margins, by_size, selections = [], [], []
        for split, (completed_count, fold_fit) in zip(splits, islice(fits, len(splits)), strict=True):
            by_size.append([model.compute_margins(dataset, split.held_out) for model in fold_fit.by_size])
            margins.append(by_size[-1][fold_fit.best_size_index])
            selections.append(fold_fit.model.columns)
            progress(stage, completed_count, len(training_rows_by_split))
        rows = np.concatenate([split.held_out for split in splits])
        results.append(Repeat(rows, np.concatenate(margins), np.concatenate(by_size, axis=1), selections))
    return results


def run_selection_outside_folds(
    recipe: Recipe, dataset: Dataset, final_model: TrainedModel, progress: ProgressCallback = ignore_progress
) -> list[Repeat]:
    """Cross-validate only the learner of `recipe` on `dataset`, with the features or subnetworks of `final_model`.

    This reproduces a common source of optimistic bias: feature selection on all patients.
    """
    learner_only_recipe = recipe.model_copy(update={"select": ()})
    inputs = final_model.compute_inputs(dataset, dataset.all_rows) if final_model.used_subnetworks else None
    selected_dataset = (
        replace(dataset, candidates=final_model.columns)
        if inputs is None
        else replace(dataset, values=inputs, candidates=np.arange(inputs.shape[1]))
    )
    return run_complete_cross_validation(learner_only_recipe, selected_dataset, progress, "Selection outside the folds")


def run_resubstitution(dataset: Dataset, final_model: TrainedModel) -> list[Repeat]:
    margins = final_model.compute_margins(dataset, dataset.all_rows)
    return [Repeat(dataset.all_rows, margins, margins[None], [final_model.columns])]


def compute_mean_discrimination(dataset: Dataset, results: Sequence[Repeat]) -> float:
    return float(np.mean([compute_discrimination(dataset, repeat.rows, repeat.margins) for repeat in results]))


def run_permutations(recipe: Recipe, dataset: Dataset, progress: ProgressCallback = ignore_progress) -> FloatArray:
    """Return the null distribution of `recipe` on `dataset`.

    It holds the complete estimate, over all repeats, for each permutation of the outcomes.
    """
    validation = recipe.validation
    null_distribution = np.empty(validation.permutations)
    for index in range(len(null_distribution)):
        permuted_dataset = dataset.permute_outcomes(draw_permutation(dataset, validation.seed, index))
        null_distribution[index] = compute_mean_discrimination(
            permuted_dataset, run_complete_cross_validation(recipe, permuted_dataset)
        )
        progress("Permutations", index + 1, len(null_distribution))
    return null_distribution


def compute_permutation_p(observed: float, null_distribution: FloatArray) -> float:
    """Return the permutation p-value of `observed`. A NaN in `null_distribution` counts as at least as extreme."""
    return float(np.count_nonzero(~(null_distribution < observed - 1e-12)) + 1) / (len(null_distribution) + 1)


def compare_validation_schemes(
    recipe: Recipe, dataset: Dataset, final_model: TrainedModel, progress: ProgressCallback
) -> dict[Approach, list[Repeat]]:
    """Return the resubstitution, selection-outside and complete results, the last two on the same folds.

    `final_model` is `recipe` fitted on all patients of `dataset`.
    """
    return {
        "resubstitution": run_resubstitution(dataset, final_model),
        "selection-outside": run_selection_outside_folds(recipe, dataset, final_model, progress),
        "complete": run_complete_cross_validation(recipe, dataset, progress, "Complete validation"),
    }
