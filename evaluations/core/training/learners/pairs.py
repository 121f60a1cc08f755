"""Top-scoring pairs (Geman et al. 2004; Tan et al. 2005): voting by feature pairs whose order predicts the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaluations.core.training.association import select_strongest
from evaluations.core.training.learners.linear import fit_with_covariates
from evaluations.core.training.model import DECIMALS, StepDraft, TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import Pairs
from registry.core.steps.pairs import average_over_pairs


@dataclass(frozen=True)
class PairVotes:
    columns: IntArray
    pairs: IntArray
    """One row per pair, holding two indices into `columns`. The first is higher in patients with the event."""

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        return average_over_pairs(feature_values, self.pairs)

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:
        return [
            StepDraft("votes", {"kind": "pairs", "pairs": [[names[index] for index in pair] for pair in self.pairs]})
        ]


def compute_order_frequencies(feature_values: FloatArray) -> FloatArray:
    """Return a matrix whose (i, j) entry is the fraction of rows of `feature_values` with feature i > feature j.

    A patient with either value missing counts 0.5.
    """
    greater_counts = np.zeros((feature_values.shape[1],) * 2, dtype=np.int32)
    for patient_values in feature_values:
        greater_counts += patient_values[:, None] > patient_values
    is_observed = (~np.isnan(feature_values)).astype(float)
    return (greater_counts + (len(feature_values) - is_observed.T @ is_observed) / 2) / len(feature_values)


def fit_top_scoring_pairs(learner: Pairs, training_set: TrainingSet) -> list[TrainedModel]:
    pairs = _find_top_pairs(training_set, learner.among, max(learner.pairs)) if training_set.has_both_classes else []
    return [
        fit_with_covariates(training_set, _build_voting_model(training_set, pairs[:pair_count]))
        for pair_count in learner.pairs
    ]


def _find_top_pairs(training_set: TrainingSet, shortlist_size: int, pair_count: int) -> list[IntArray]:
    """Return up to `pair_count` disjoint feature pairs, ranked by the between-class difference in P(first > second).

    Pairs are formed from a shortlist of `shortlist_size` features of `training_set`. Ties are broken by the
    between-class change in rank difference, as in Tan et al.
    """
    shortlist = _select_shortlist(training_set, shortlist_size)
    event_frequencies, non_event_frequencies = (
        compute_order_frequencies(training_set.values[np.ix_(class_mask, shortlist)])
        for class_mask in training_set.class_masks
    )
    pair_scores = np.round(event_frequencies - non_event_frequencies, DECIMALS)
    np.fill_diagonal(pair_scores, 0)
    rank_shifts = pair_scores.sum(axis=1)
    tie_break_scores = np.round(rank_shifts[:, None] - rank_shifts, DECIMALS - 3)
    pairs: list[IntArray] = []
    while len(pairs) < pair_count and (best_score := pair_scores.max(initial=0)) > 0:
        pair = np.array(
            np.unravel_index(np.where(pair_scores == best_score, tie_break_scores, -np.inf).argmax(), pair_scores.shape)
        )
        pair_scores[pair] = pair_scores[:, pair] = 0
        pairs.append(shortlist[pair])
    return pairs


def _select_shortlist(training_set: TrainingSet, shortlist_size: int) -> IntArray:
    """Return the `shortlist_size` // 2 features with the highest t statistics and as many with the lowest.

    The statistics are computed on `training_set`. A discriminating pair combines an up-regulated and a down-regulated
    feature.
    """
    all_indices = np.arange(len(training_set.columns))
    if len(all_indices) <= shortlist_size:
        return all_indices
    statistics = training_set.compute_statistics("t")
    tails = [select_strongest(np.maximum(sign * statistics, 0), all_indices, shortlist_size // 2) for sign in (1, -1)]
    return np.sort(np.concatenate(tails))


def _build_voting_model(training_set: TrainingSet, pairs: list[IntArray]) -> TrainedModel:
    if not pairs:
        return TrainedModel()
    feature_indices, pair_indices = np.unique(pairs, return_inverse=True)
    return TrainedModel(PairVotes(training_set.columns[feature_indices], pair_indices), threshold=0.5)
