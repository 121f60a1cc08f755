"""The linear span of the sets that all studies have released for one endpoint."""

import math
from collections.abc import Collection

import numpy as np
from scipy.linalg.lapack import dpstrf

from audits.core.disclosure_control.differencing import TOLERANCE, Span
from registry.core.base.array_types import BoolArray

CHUNK_BYTES = 512


class CumulativeSpan(Span):
    """A `Span` that starts from sets which are already public, and so are not checked."""

    def __init__(self, packed_sets: Collection[bytes], patient_count: int, min_cell_size: int) -> None:
        """Initialize the span with `packed_sets`, which are `np.packbits` masks over `patient_count` patients."""
        # `Span` needs a first set, so it gets one extra patient who is in no other set.
        first_set = np.arange(patient_count + 1) == patient_count
        super().__init__(first_set, min_cell_size)
        sets = np.zeros((len(packed_sets) + 1, self._sets.shape[1]), dtype=np.uint8)
        sets[0] = self._sets[0]
        for row, packed_set in zip(sets[1:], sorted(packed_sets), strict=True):
            row[: len(packed_set)] = np.frombuffer(packed_set, dtype=np.uint8)
        gram = np.zeros((len(sets), len(sets)))
        for start in range(0, sets.shape[1], CHUNK_BYTES):
            chunk = np.unpackbits(sets[:, start : start + CHUNK_BYTES], axis=1).astype(np.float32)
            gram += chunk @ chunk.T
        # A pivoted Cholesky factorization selects a basis in one step; adding sets one at a time is far slower.
        factor, pivots, rank, _ = dpstrf(gram, tol=TOLERANCE, lower=True, overwrite_a=True)
        self._sets, self._factor = sets[pivots[:rank] - 1], np.tril(factor[:rank, :rank])

    def try_add(self, mask: BoolArray, *, max_counts_per_patient: float = math.inf) -> bool:
        """Add the patient set `mask` to the span and return True, unless that would be disclosive.

        Return False if the span would then isolate a set smaller than the minimum cell size, or if `mask` is
        independent of the span and the rank would exceed `max_counts_per_patient` times the number of patients in any
        set.
        """
        members = np.append(mask, False)
        coordinates = self._compute_coordinates(members)
        if members.sum() - coordinates @ coordinates < TOLERANCE:
            return True
        packed_union = np.bitwise_or.reduce(self._sets, axis=0) | np.packbits(members)
        covered_count = int(np.bitwise_count(packed_union).sum())
        return len(self._sets) <= max_counts_per_patient * covered_count and self.try_add_set(members)
