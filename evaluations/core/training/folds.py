"""Training and test splits for cross-validation, and outcome permutations."""

from typing import NamedTuple

import numpy as np

from evaluations.core.training.dataset import Dataset
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.specs.recipe import Validation

# Independent random streams, so that drawing more values from one does not change the others.
VALIDATION_STREAM, TUNING_STREAM, PERMUTATION_STREAM = range(3)


class Split(NamedTuple):
    training: IntArray
    held_out: IntArray


def build_repeated_splits(dataset: Dataset, validation: Validation) -> list[list[Split]]:
    """Return the splits of `dataset` for each repeat of `validation`.

    Leave-one-block-out validation is deterministic, so it has only one repeat.
    """
    rng = np.random.default_rng([validation.seed, VALIDATION_STREAM])
    if validation.holdout:
        return [[_build_holdout_split(dataset, validation.holdout, rng)] for _ in range(validation.repeats)]
    repeat_count = 1 if is_leave_one_block_out(dataset, validation) else validation.repeats
    return [_build_folds(dataset, dataset.all_rows, count_folds(dataset, validation), rng) for _ in range(repeat_count)]


def is_leave_one_block_out(dataset: Dataset, validation: Validation) -> bool:
    """Return whether each site, batch or cohort of `dataset` is one fold of `validation`."""
    has_few_blocks = validation.by == "cohort" or dataset.block_count <= validation.folds
    return not validation.holdout and dataset.block_count > 1 and has_few_blocks


def count_folds(dataset: Dataset, validation: Validation) -> int:
    return dataset.block_count if is_leave_one_block_out(dataset, validation) else validation.folds


def build_tuning_folds(dataset: Dataset, training_rows: IntArray, validation: Validation) -> list[Split]:
    """Return the inner folds of the `training_rows` of `dataset`. They do not depend on any other row.

    `validation` gives the fold count and the seed.
    """
    return _build_folds(
        dataset, training_rows, validation.folds, np.random.default_rng([validation.seed, TUNING_STREAM])
    )


def draw_permutation(dataset: Dataset, seed: int, permutation: int) -> IntArray:
    """Return a random permutation of the rows of `dataset`, determined by `seed` and the index `permutation`.

    Rows are permuted within each cohort and, in grouped validation, within each block.
    """
    sort_keys = np.random.default_rng([seed, PERMUTATION_STREAM, permutation]).random(len(dataset))
    permuted_rows = np.empty(len(dataset), dtype=np.int64)
    permuted_rows[np.lexsort((dataset.blocks, dataset.cohorts))] = np.lexsort(
        (sort_keys, dataset.blocks, dataset.cohorts)
    )
    return permuted_rows


def describe_scheme(dataset: Dataset, validation: Validation) -> str:
    grouping_suffix = "" if validation.by == "patient" else f" by {validation.by}"
    if validation.holdout:
        return f"{validation.repeats} × split-sample validation{grouping_suffix} with {validation.holdout:.0%} held out"
    if is_leave_one_block_out(dataset, validation):
        return f"leave-one-{validation.by}-out cross-validation"
    return f"{validation.repeats} × {validation.folds}-fold cross-validation{grouping_suffix}"


def _build_folds(dataset: Dataset, rows: IntArray, fold_count: int, rng: np.random.Generator) -> list[Split]:
    """Split `rows` of `dataset` into at most `fold_count` folds.

    The split is by block (such as site or batch) if there are several, and otherwise stratified by cohort and outcome.
    """
    blocks, block_indices = np.unique(dataset.blocks[rows], return_inverse=True)
    ranks = (
        rng.permutation(len(blocks))[block_indices] if len(blocks) > 1 else _draw_stratified_ranks(dataset, rows, rng)
    )
    return [_split_rows(rows, ranks % fold_count == fold) for fold in range(min(fold_count, ranks.max() + 1))]


def _build_holdout_split(dataset: Dataset, holdout_fraction: float, rng: np.random.Generator) -> Split:
    if dataset.block_count > 1:
        held_out_count = np.clip(round(holdout_fraction * dataset.block_count), 1, dataset.block_count - 1)
        return _split_rows(dataset.all_rows, rng.permutation(dataset.block_count)[dataset.blocks] < held_out_count)
    ranks = _draw_stratified_ranks(dataset, dataset.all_rows, rng)
    return _split_rows(dataset.all_rows, np.floor((ranks + 1) * holdout_fraction) > np.floor(ranks * holdout_fraction))


def _draw_stratified_ranks(dataset: Dataset, rows: IntArray, rng: np.random.Generator) -> IntArray:
    """Return the rank of each of `rows` of `dataset` when sorted by cohort and status, with ties broken at random."""
    strata = dataset.endpoint_type.training.get_fold_strata(dataset.outcome.select_rows(rows))
    return np.argsort(np.lexsort((rng.random(len(rows)), strata, dataset.cohorts[rows])))


def _split_rows(rows: IntArray, is_held_out: BoolArray) -> Split:
    return Split(rows[~is_held_out], rows[is_held_out])
