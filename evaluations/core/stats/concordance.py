"""Concordance in O(n log n): the AUC, Harrell's C and Uno's C are all sums over one kind of sweep.

A pair is an *earlier* patient, who had the event, and a *later* one, who had not had it by then. It is concordant
when the earlier one has the higher score, and counts half when their scores are equal. The score's direction is
never flipped. Only patients of one stratum are paired.

Scores and weights have a row for each resample, or a single row that is broadcast.
"""

from dataclasses import dataclass

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import BoolArray, FloatArray, IndexArray, IntArray


@dataclass(frozen=True)
class Ranks:
    """Each stratum has a binary tree, where node n has the children 2n and 2n + 1. Its leaves are scores in order."""

    stratum: IntArray
    leaf: IndexArray
    """Each patient's leaf index. Tied scores share a leaf."""
    tree: IndexArray
    """The offset of each patient's tree in the concatenated trees."""
    trees: IndexArray
    """The offset of each stratum's tree. The last entry is the total length."""


def rank_scores(scores: FloatArray, stratum: IntArray | None = None) -> Ranks:
    """Return the ranks of each row of `scores` within each stratum.

    `stratum` holds each patient's stratum index. If it is None, all patients are in one stratum.
    """
    scores = np.ascontiguousarray(np.atleast_2d(scores), dtype=np.float64)
    stratum = np.zeros(scores.shape[1], dtype=np.int64) if stratum is None else stratum
    leaves = np.array([1 << max(size - 1, 0).bit_length() for size in np.bincount(stratum).tolist()], dtype=np.int64)
    trees = np.concatenate([[0], np.cumsum(2 * leaves)]).astype(np.uint64)
    return Ranks(
        stratum, _compute_dense_ranks(scores, np.argsort(scores, axis=1), stratum, leaves), trees[stratum], trees
    )


@compile_kernel
def _compute_dense_ranks(scores: FloatArray, order: IntArray, stratum: IntArray, first_ranks: IntArray) -> IndexArray:
    """Return the dense ranks of `scores` within each `stratum`, starting at its entry of `first_ranks`.

    `order` holds the indices that sort each row of `scores`.
    """
    rank = np.empty(scores.shape, dtype=np.uint64)
    for row in range(len(scores)):
        position, previous_score = first_ranks - 1, np.full(len(first_ranks), np.nan)
        for i in order[row]:
            stratum_index = stratum[i]
            position[stratum_index] += scores[row, i] != previous_score[stratum_index]
            rank[row, i], previous_score[stratum_index] = position[stratum_index], scores[row, i]
    return rank


@dataclass(frozen=True)
class Pairs:
    """Pairs of `earlier[k]` with the first `partner_counts[k]` patients of `later`. The counts are non-decreasing."""

    earlier: IntArray
    later: IntArray
    partner_counts: IntArray
    excluded: "Pairs | None" = None
    """A subset of those pairs that is subtracted from them. It has the same `earlier`."""

    def count_partners(self) -> IntArray:
        """Return the number of pairs of each patient in `earlier`, without the excluded ones."""
        return self.partner_counts - (self.excluded.partner_counts if self.excluded else 0)

    def transpose(self) -> "Pairs":
        """Return the pairs, including any in `excluded`, with the roles of `earlier` and `later` swapped."""
        partner_counts = len(self.earlier) - np.searchsorted(
            self.partner_counts, np.arange(len(self.later)), side="right"
        )
        return Pairs(self.later[::-1].copy(), self.earlier[::-1].copy(), partner_counts[::-1].copy())

    def count_disjoint_pairs(self) -> int:
        """Return a lower bound on the number of pairs that share no patient."""
        pair_count = 0
        for partner_count in np.sort(self.count_partners()).tolist():
            pair_count += pair_count < partner_count
        return min(pair_count, len(np.union1d(self.earlier, self.later)) // 2)


def build_case_control_pairs(case: BoolArray) -> Pairs:
    """Pair each patient for whom `case` is true with each patient for whom it is false."""
    controls = np.flatnonzero(~case)
    return Pairs(np.flatnonzero(case), controls, np.full(case.sum(), len(controls)))


def build_survival_pairs(
    years: FloatArray, event: BoolArray, censored: BoolArray, entry: FloatArray | None = None
) -> Pairs:
    """Pair each patient in the mask `event` with all who were followed for longer, or `censored` at the same time.

    `years` holds the follow-up times. Tied events are not paired. If `entry` gives entry times, an event is not paired
    with patients who entered at or after its time.
    """
    order = np.lexsort((censored, years))
    longer_count = len(years) - np.searchsorted(years[order], years, side="right")
    censored_times = np.sort(years[censored])
    tied_count = np.searchsorted(censored_times, years, side="right") - np.searchsorted(censored_times, years)
    descending_order = order[::-1].copy()
    earlier = descending_order[event[descending_order]]
    excluded = None
    if entry is not None and (entry > 0).any():
        entrants = np.argsort(-entry, kind="stable")[: np.sum(entry > 0)]
        excluded = Pairs(earlier, entrants, np.searchsorted(-entry[entrants], -years[earlier], side="right"))
    return Pairs(earlier, descending_order, (longer_count + tied_count)[earlier], excluded)


def build_competing_pairs(years: FloatArray, event: BoolArray, competing: BoolArray) -> Pairs:
    """Pair each patient in the mask `event` with all who had a `competing` event no later (Wolbers 2014).

    `years` holds the follow-up times.
    """
    order = np.argsort(years, kind="stable")
    earlier, later = order[event[order]], order[competing[order]]
    return Pairs(earlier, later, np.searchsorted(years[later], years[earlier], side="right"))


@dataclass(frozen=True)
class PairCounts:
    """For each earlier patient, the total weight of partners with a lower score, and of all partners."""

    concordant: FloatArray
    compared: FloatArray

    def compute_totals(self, weights: FloatArray) -> FloatArray:
        """Return the total concordant and compared weights, given the earlier patients' `weights`."""
        return np.array([np.vecdot(self.concordant, weights), np.vecdot(self.compared, weights)])


def count_pairs(pairs: Pairs, ranks: Ranks, weights: FloatArray) -> PairCounts:
    """Return the concordant and compared weights of each earlier patient in `pairs`.

    Scores are compared by their `ranks`, and each partner contributes its entry of `weights`.
    """
    earlier, later = pairs.earlier.view(np.uint64), pairs.later.view(np.uint64)
    counts = PairCounts(
        *_sweep_pairs(earlier, later, pairs.partner_counts, ranks.leaf, ranks.tree, ranks.trees, weights)
    )
    if pairs.excluded is None:
        return counts
    excluded_counts = count_pairs(pairs.excluded, ranks, weights)
    return PairCounts(counts.concordant - excluded_counts.concordant, counts.compared - excluded_counts.compared)


@compile_kernel
def _sweep_pairs(
    earlier: IndexArray,
    later: IndexArray,
    partner_counts: IntArray,
    leaves: IndexArray,
    tree: IndexArray,
    trees: IndexArray,
    weights: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return concordant and compared weights per earlier patient, accumulating partners' `weights` in the trees.

    `earlier`, `later` and `partner_counts` are the fields of `Pairs`. `leaves`, `tree` and `trees` are the `leaf`,
    `tree` and `trees` fields of `Ranks`. Unlike in a Fenwick tree, all paths to the root have equal length, which helps
    branch prediction.
    """
    row_count, unsigned_one = max(len(leaves), len(weights)), np.uint64(1)
    concordant, compared = np.zeros((row_count, len(earlier))), np.zeros((row_count, len(earlier)))
    sums = np.empty(trees[-1])
    for row in range(row_count if len(earlier) else 0):
        leaf, weight = leaves[row % len(leaves)], weights[row % len(weights)]
        # Bulk-insert the partners common to all patients in linear time. For an AUC there are no others.
        sums[:], inserted_count = 0, partner_counts[0]
        for j in later[:inserted_count]:
            sums[tree[j] + leaf[j]] += weight[j]
        for stratum_index in range(len(trees) - 1):
            start, node = trees[stratum_index], (trees[stratum_index + 1] - trees[stratum_index]) >> unsigned_one
            while node > unsigned_one:
                node -= unsigned_one
                sums[start + node] = sums[start + node + node] + sums[start + node + node + unsigned_one]
        for k, i in enumerate(earlier):
            for j in later[inserted_count : partner_counts[k]]:
                start, node = tree[j], leaf[j]
                while node:
                    sums[start + node] += weight[j]
                    node >>= unsigned_one
            inserted_count, start, node = partner_counts[k], tree[i], leaf[i]
            lower_weight = 0.5 * sums[start + node]
            while node > unsigned_one:
                # A right child adds its sibling, and a left one the empty node 0.
                lower_weight += sums[start + (node - unsigned_one) * (node & unsigned_one)]
                node >>= unsigned_one
            concordant[row, k], compared[row, k] = lower_weight, sums[start + unsigned_one]
    return concordant, compared


def compute_concordance(pairs: Pairs, ranks: Ranks, weights: FloatArray | None = None) -> FloatArray:
    """Return the weighted proportion of `pairs` that are concordant by `ranks`, for each row; NaN if there is no pair.

    A pair's weight is the product of its patients' `weights`, which default to 1.
    """
    weights = np.ones((1, len(ranks.stratum))) if weights is None else weights
    concordant, compared = count_pairs(pairs, ranks, weights).compute_totals(weights[:, pairs.earlier])
    return np.divide(concordant, compared, out=np.full_like(compared, np.nan), where=compared > 0)


def compute_pair_influence(pair_sets: list[Pairs], ranks: Ranks, weights: FloatArray | None = None) -> FloatArray:
    """Return each of `weights`, which default to 1, times the derivative of the concordance with respect to it.

    The concordance is pooled over `pair_sets`, by the first row of `ranks`. The derivatives' sum of squares is its
    variance.
    """
    weights = np.ones(len(ranks.stratum)) if weights is None else weights
    concordant, compared = np.zeros((2, len(ranks.stratum)))
    for pairs in pair_sets:
        counts_as_earlier = count_pairs(pairs, ranks, weights[None])
        concordant[pairs.earlier] += counts_as_earlier.concordant[0]
        compared[pairs.earlier] += counts_as_earlier.compared[0]
        for sign, signed_pairs in [(1, pairs), *([(-1, pairs.excluded)] if pairs.excluded else [])]:
            transposed_pairs = signed_pairs.transpose()
            counts_as_later = count_pairs(transposed_pairs, ranks, weights[None])
            concordant[transposed_pairs.earlier] += sign * (counts_as_later.compared[0] - counts_as_later.concordant[0])
            compared[transposed_pairs.earlier] += sign * counts_as_later.compared[0]
    concordant, compared = concordant * weights, compared * weights
    return (concordant - compared * concordant.sum() / compared.sum()) / (compared.sum() / 2)
