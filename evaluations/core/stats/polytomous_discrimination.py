"""The polytomous discrimination index (Van Calster et al. 2012), by sorting and not by enumerating sets of patients.

A patient of class k wins a set if no other class's patient has a higher probability of k, and a tie among m patients
counts 1/m. If the fractions L and T of another class are lower and tied, the patient's expected score is the integral
over u from 0 to 1 of the product of L + uT over those classes. Gauss-Legendre quadrature gives that integral exactly.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import FloatArray, IntArray


@cache
def _get_quadrature(class_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the nodes and weights on (0, 1) that are exact for a polynomial of degree `class_count` − 1."""
    nodes, weights = np.polynomial.legendre.leggauss((class_count + 1) // 2)
    return (nodes + 1) / 2, weights / 2


@dataclass(frozen=True, eq=False)
class PolytomousIndex:
    observed: IntArray
    """Each patient's class index."""
    order: IntArray
    """The patients in ascending order of each class's probability, indexed (class, position)."""
    sorted_probabilities: FloatArray

    @classmethod
    def from_probabilities(cls, observed: IntArray, probabilities: FloatArray) -> "PolytomousIndex":
        """Sort the patients with the classes `observed` by `probabilities`, which is indexed (patient, class)."""
        order = np.ascontiguousarray(np.argsort(probabilities.T, axis=1))
        return cls(observed, order, np.ascontiguousarray(np.take_along_axis(probabilities.T, order, axis=1)))

    def compute_values(self, counts: FloatArray) -> FloatArray:
        """Return the index for each row of `counts`, which is indexed (resample, patient); NaN if a class is empty."""
        quadrature = _get_quadrature(len(self.order))
        return _sweep_classes(self.observed[self.order], self.order, self.sorted_probabilities, counts, *quadrature)

    def compute_patient_scores(self) -> FloatArray:
        """Return the index over the sets that contain each patient. Its mean within every class is the index."""
        class_count, patient_count = self.order.shape
        class_sizes, scores = np.bincount(self.observed, minlength=class_count), np.zeros(patient_count)
        for target, (order, probabilities) in enumerate(zip(self.order, self.sorted_probabilities, strict=True)):
            observed = self.observed[order]
            levels, level_counts = np.unique(probabilities[observed == target], return_counts=True)
            # Each patient is tied with the level at `first_level` if it differs from `next_level`.
            first_level, next_level = (np.searchsorted(levels, probabilities, side=side) for side in ("left", "right"))
            lower, not_higher = (
                np.bincount(indices * class_count + observed, minlength=(len(levels) + 1) * class_count)
                .reshape(-1, class_count)
                .cumsum(axis=0)[:-1]
                / class_sizes
                for indices in (next_level, first_level)
            )
            level_weights = (level_counts / class_sizes[target])[:, None]
            for node, node_weight in zip(*_get_quadrature(class_count), strict=True):
                factors = lower + node * (not_higher - lower)
                factors[:, target] = 1
                products = factors.prod(axis=1, keepdims=True)
                wins = level_weights * np.divide(products, factors, out=np.zeros_like(factors), where=factors > 0)
                wins_from_level = np.vstack([wins[::-1].cumsum(axis=0)[::-1], np.zeros(class_count)])
                rival_scores = (
                    node * wins_from_level[first_level, observed] + (1 - node) * wins_from_level[next_level, observed]
                )
                own_scores = products[np.minimum(first_level, len(levels) - 1), 0]
                scores[order] += node_weight * np.where(observed == target, own_scores, rival_scores)
        return scores / class_count


@compile_kernel
def _multiply_rival_counts(lower: FloatArray, tied: FloatArray, tie_fraction: float, target: int) -> float:
    """Return the product of `lower` + `tie_fraction` × `tied` over every class but `target`."""
    product = 1.0
    for rival in range(len(lower)):
        product *= 1.0 if rival == target else lower[rival] + tie_fraction * tied[rival]
    return product


@compile_kernel
def _sweep_classes(
    sorted_classes: IntArray,
    order: IntArray,
    sorted_probabilities: FloatArray,
    counts: FloatArray,
    nodes: FloatArray,
    node_weights: FloatArray,
) -> FloatArray:
    """Return the index for each row of `counts`, with the quadrature `nodes` and `node_weights`.

    `sorted_classes` and `sorted_probabilities` are the classes and probabilities of the patients in `order`.
    """
    class_count, patient_count = order.shape
    values, lower, tied = np.zeros(len(counts)), np.zeros(class_count), np.zeros(class_count)
    for row in range(len(counts)):
        for target in range(class_count):
            lower[:] = 0
            has_tie = False
            for position in range(patient_count):
                observed, count = sorted_classes[target, position], counts[row, order[target, position]]
                if (
                    position + 1 < patient_count
                    and sorted_probabilities[target, position + 1] == sorted_probabilities[target, position]
                ):
                    tied[observed] += count
                    has_tie = True
                elif has_tie:
                    tied[observed] += count
                    for node in range(len(nodes)):
                        rival_product = _multiply_rival_counts(lower, tied, nodes[node], target)
                        values[row] += node_weights[node] * tied[target] * rival_product
                    for rival in range(class_count):
                        lower[rival] += tied[rival]
                        tied[rival] = 0
                    has_tie = False
                else:
                    if observed == target:
                        values[row] += count * _multiply_rival_counts(lower, tied, 0.0, target)
                    lower[observed] += count
        # After a sweep, `lower` holds the class sizes.
        values[row] /= class_count
        for rival in range(class_count):
            values[row] /= lower[rival]
    return values
