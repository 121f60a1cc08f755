"""Greedy search for connected gene sets whose mean activity separates the outcome (Chuang et al. 2007)."""

from collections.abc import Sequence

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from evaluations.core.training.association import select_strongest
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.subnetworks import Network, Subnetwork
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import SubnetworkSearch

MIN_SUM_OF_SQUARES = 1e-6
"""An activity with a smaller sum of squares is constant, because its genes cancel each other."""
_UNREACHED, _MEMBER = -1, -2


def select_subnetworks(
    step: SubnetworkSearch,
    dataset: Dataset,
    training_rows_by_split: Sequence[IntArray],
    column_sets_by_split: list[list[IntArray]],
) -> list[list[tuple[Subnetwork, ...]]]:
    """Return the best subnetworks of each training set, at each size in `step.top`.

    Only the seeds are restricted to `column_sets_by_split`: a gene that is weak alone can still join a subnetwork.
    """
    network = dataset.pool.network
    assert network is not None
    selections_by_split = []
    for training_rows, column_sets in zip(training_rows_by_split, column_sets_by_split, strict=True):
        training_set = TrainingSet.from_dataset(dataset, training_rows, dataset.candidates)
        rankings = [_find_subnetworks(step, network, training_set, columns) for columns in column_sets]
        selections_by_split.append([tuple(ranking[:size]) for ranking in rankings for size in step.top])
    return selections_by_split


def _find_subnetworks(
    step: SubnetworkSearch, network: Network, training_set: TrainingSet, seed_columns: IntArray
) -> list[Subnetwork]:
    """Return up to `max(step.top)` subnetworks of `network` that grow from `seed_columns`, by descending score.

    The score is proportional to the squared correlation, in `training_set`, of the activity with the null model's
    residuals. For a binary endpoint, that is a monotonic function of Student's t.
    """
    if not training_set.is_informative:
        return []
    features = training_set.features
    profiles = np.ascontiguousarray(features.values.T)
    covariances = profiles @ training_set.likelihood.compute_residuals(np.zeros(profiles.shape[1]))
    squares = np.einsum("ij,ij->i", profiles, profiles)
    seeds = select_strongest(np.abs(covariances), np.sort(seed_columns), step.seeds)
    members = np.full((len(seeds), step.max_size), _UNREACHED)
    scores = np.array(
        [
            _grow_subnetwork(
                seed,
                seed_members,
                profiles,
                covariances,
                squares,
                network.offsets,
                network.neighbors,
                step.max_depth,
                step.min_improvement,
            )
            for seed, seed_members in zip(seeds, members, strict=True)
        ]
    )
    subnetworks: list[Subnetwork] = []
    is_covered = np.zeros(len(profiles), dtype=bool)
    for index in select_strongest(scores, np.arange(len(seeds)), None):
        nodes = members[index][members[index] >= 0]
        if len(subnetworks) < max(step.top) and is_covered[nodes].mean() <= step.max_overlap:
            is_covered[nodes] = True
            subnetworks.append(Subnetwork(nodes, features.center[nodes], features.scale[nodes]))
    return subnetworks


@compile_kernel
def _compute_dot_product(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@compile_kernel
def _grow_subnetwork(
    seed: int,
    members: IntArray,
    profiles: FloatArray,
    covariances: FloatArray,
    squares: FloatArray,
    offsets: IntArray,
    neighbors: IntArray,
    max_depth: int,
    min_improvement: float,
) -> float:
    """Grow a subnetwork from the node `seed`, write its nodes to the start of `members`, and return its score.

    Each iteration adds the adjacent node that gives the highest score, if that exceeds the current score by the
    fraction `min_improvement`. A node must be within `max_depth` edges of `seed`, through members. `profiles` holds the
    standardized values (nodes by patients), `covariances` their products with the residuals, and `squares` their sums
    of squares. `offsets` and `neighbors` are as in `Network`.
    """
    depths, frontier = np.full(len(profiles), _UNREACHED), np.empty(len(profiles), dtype=np.int64)
    activity = np.zeros(profiles.shape[1])
    depths[seed], frontier[0], frontier_size = 0, seed, 1
    score = covariance = sum_of_squares = 0.0
    for member_index in range(len(members)):
        best_node, best_score, best_sum_of_squares = _UNREACHED, score * (1 + min_improvement), 0.0
        for node in frontier[:frontier_size]:
            if depths[node] == _MEMBER:
                continue
            new_sum_of_squares = sum_of_squares + 2 * _compute_dot_product(activity, profiles[node]) + squares[node]
            new_score = (covariance + covariances[node]) ** 2 / new_sum_of_squares
            if new_sum_of_squares > MIN_SUM_OF_SQUARES and new_score > best_score:
                best_node, best_score, best_sum_of_squares = node, new_score, new_sum_of_squares
        if best_node == _UNREACHED:
            break
        members[member_index], score, sum_of_squares = best_node, best_score, best_sum_of_squares
        covariance += covariances[best_node]
        activity += profiles[best_node]
        neighbor_depth = depths[best_node] + 1
        depths[best_node] = _MEMBER
        if neighbor_depth > max_depth:
            continue
        for neighbor in neighbors[offsets[best_node] : offsets[best_node + 1]]:
            if depths[neighbor] == _UNREACHED:
                frontier[frontier_size] = neighbor
                frontier_size += 1
            if depths[neighbor] == _UNREACHED or depths[neighbor] > neighbor_depth:
                depths[neighbor] = neighbor_depth
    return score
