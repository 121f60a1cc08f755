"""The search for other confusion matrices that agree with released values, by integer programming."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from registry.core.base.array_types import FloatArray, IntArray

MAX_NODES = 1000
"""The limit of branch-and-bound nodes. A search that reaches it finds no matrix, so the estimate is withheld."""


class CellConstraint(NamedTuple):
    """Limits on the sum of a matrix's cells times `weights`."""

    weights: FloatArray
    lower: float
    upper: float

    @classmethod
    def from_exact_sum(cls, weights: FloatArray, confusion: IntArray) -> "CellConstraint":
        total = float(np.sum(weights * confusion))
        return cls(weights, total, total)

    def is_satisfied(self, matrix: FloatArray) -> bool:
        return self.lower <= float(np.sum(self.weights * matrix)) <= self.upper


class AlternativeMatrices:
    """For each of `columns`, a matrix with the margins of `confusion` and fewer patients in its largest cell."""

    def __init__(self, confusion: IntArray, columns: Sequence[int]) -> None:
        self._confusion = confusion
        self._constraints: list[CellConstraint] = []
        self._matrices: dict[int, FloatArray | None] = dict.fromkeys(columns)

    def try_add_constraints(self, constraints: Sequence[CellConstraint]) -> bool:
        """Add `constraints` if every column then still has an alternative matrix, and return whether it has."""
        matrices = {}
        for column, matrix in self._matrices.items():
            is_valid = matrix is not None and all(constraint.is_satisfied(matrix) for constraint in constraints)
            matrices[column] = matrix if is_valid else self._find_matrix(column, [*self._constraints, *constraints])
            if matrices[column] is None:
                return False
        self._matrices = matrices
        self._constraints.extend(constraints)
        return True

    def _find_matrix(self, column: int, constraints: Sequence[CellConstraint]) -> FloatArray | None:
        confusion, identity = self._confusion, np.eye(len(self._confusion))
        ones = np.ones(len(confusion))
        margins = [weights for unit in identity for weights in (np.outer(unit, ones), np.outer(ones, unit))]
        constraints = [*constraints, *(CellConstraint.from_exact_sum(weights, confusion) for weights in margins)]
        upper_limits = np.full(confusion.shape, float(confusion.sum()))
        upper_limits[confusion[:, column].argmax(), column] = confusion[:, column].max() - 1
        weights, lower, upper = zip(*constraints, strict=True)
        solution = optimize.milp(
            np.zeros(confusion.size),
            integrality=np.ones(confusion.size),
            bounds=optimize.Bounds(0, upper_limits.ravel()),
            constraints=optimize.LinearConstraint(
                sparse.csr_array(np.reshape(weights, (len(weights), -1))), lower, upper
            ),
            options={"node_limit": MAX_NODES},
        )
        return None if solution.x is None else np.round(solution.x).reshape(confusion.shape)
