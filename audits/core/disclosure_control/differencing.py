"""Prevention of differencing: no linear combination of released sets may be smaller than the minimum cell size."""

import numpy as np
from scipy.linalg import solve_triangular

from registry.core.base.array_types import BoolArray, FloatArray

TOLERANCE = 1e-6


class Span:
    """The linear span of the released sets' indicator vectors.

    It stores a basis as packed bits, with the Cholesky factor of the basis's Gram matrix.
    """

    def __init__(self, population: BoolArray, min_cell_size: int) -> None:
        self._min_cell_size = min_cell_size
        self._sets = np.packbits(population)[None]
        self._factor = np.sqrt([[population.sum() or 1]])

    def try_add_set(self, members: BoolArray) -> bool:
        """Add the patient mask `members` to the span and return True, unless that would be disclosive.

        Return False if the span would then isolate a set smaller than the minimum cell size.
        """
        coordinates = self._compute_coordinates(members)
        squared_distance = members.sum() - coordinates @ coordinates
        if squared_distance < TOLERANCE:
            return True
        # A set that differs from a vector of the span in k patients has a squared distance of at most k.
        if squared_distance < self._min_cell_size and self._is_near_span(members):
            return False
        self._sets = np.vstack([self._sets, np.packbits(members)])
        self._factor = np.pad(self._factor, (0, 1))
        self._factor[-1] = np.append(coordinates, np.sqrt(squared_distance))
        return True

    def get_basis(self, patient_count: int) -> BoolArray:
        """Return a basis of the span, with one mask over `patient_count` patients per row."""
        return np.unpackbits(self._sets, axis=1, count=patient_count).astype(bool)

    def _is_near_span(self, members: BoolArray) -> bool:
        """Return whether the patient mask `members` is near a vector of the span.

        Near means that they differ in fewer patients than the minimum cell size. The search is orthogonal matching
        pursuit: each step adds the patient with the largest residual.
        """
        residual = self._compute_residual(members)
        directions: list[FloatArray] = []
        for _ in range(self._min_cell_size - 1):
            direction = self._compute_residual(np.arange(len(members)) == np.abs(residual).argmax())
            direction -= sum(previous_direction * (previous_direction @ direction) for previous_direction in directions)
            directions.append(direction / np.linalg.norm(direction))
            residual -= directions[-1] * (directions[-1] @ residual)
            if residual @ residual < TOLERANCE:
                return True
        return False

    def _compute_coordinates(self, members: BoolArray) -> FloatArray:
        intersection_sizes = np.bitwise_count(self._sets & np.packbits(members)).sum(axis=1)
        return np.asarray(solve_triangular(self._factor, intersection_sizes, lower=True))

    def _compute_residual(self, members: BoolArray) -> FloatArray:
        weights = solve_triangular(self._factor, self._compute_coordinates(members), lower=True, trans="T")
        return np.asarray(members - np.einsum("s,sp->p", weights, self.get_basis(len(members))))
