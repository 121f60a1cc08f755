"""Cut points of a model's ranking: group boundaries, thresholds and the points of curves.

The event count above a released cut point is known, so two cut points give the count of the band of patients between
them. Of two cut points whose band would reveal outcomes, the one that is requested first is released.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from audits.core.disclosure_control.endpoint_patients import Counts, EndpointPatients
from evaluations.core.data.patient_table import Scores
from registry.core.base.array_types import BoolArray, IntArray

CutKind = Literal["group", "threshold", "curve"]


class CutPoints:
    """One endpoint's released cut points, each stored as a mask of the patients above it.

    In each method, `model` is None for the signature, or "comparator".
    """

    def __init__(self, patients: EndpointPatients) -> None:
        self._patients = patients
        self._events = np.packbits(patients.has_event)
        self._released: list[tuple[CutKind, NDArray[np.uint8]]] = []
        self._rejected: list[NDArray[np.uint8]] = []
        self._ranks: dict[str | None, IntArray] = {}

    def get_scores(self, model: str | None) -> Scores:
        patient_table = self._patients.patient_table
        return patient_table.comparator if model and patient_table.comparator else patient_table.signature

    def get_population(self, model: str | None) -> BoolArray:
        """Return a mask of the analysed patients whom `model` (None for the signature) can score."""
        return self._patients.analysed & ~np.isnan(self.get_scores(model).score)

    def get_top_mask(self, model: str | None, patient_count: int) -> BoolArray:
        """Return a mask of the `patient_count` patients whom `model` (None for the signature) scores highest."""
        if model not in self._ranks:
            score = np.where(self._patients.analysed, -self.get_scores(model).score, np.nan)
            self._ranks[model] = score.argsort(kind="stable").argsort()
        return self._ranks[model] < patient_count

    def admit_planned_cut(self, mask: BoolArray, model: str | None, kind: CutKind, *, in_hypothesis: bool) -> bool:
        """Return whether the cut point `mask` in the ranking of `model` may be released, and if so record it.

        `kind` distinguishes a group boundary from a threshold. A small band in which nearly all have one outcome
        rejects the cut point, unless `in_hypothesis` is true or the band is itself a result: a group, or one side of
        the threshold.
        """
        side_counts, bands = self._count_sides(mask, model), self._count_bands(mask)
        if not all(band.patients for band in (*side_counts, *bands)):
            return self._admit_redundant_cut(mask, bands)
        if any(self._patients.is_below_minimum(band.patients) for band in (*side_counts, *bands)):
            return False
        is_revealing = any(
            band.is_small_and_homogeneous and not kind == other_kind == "group"
            for band, (other_kind, _) in zip(bands, self._released, strict=True)
        )
        return (in_hypothesis or not is_revealing) and self._record_cut(mask, kind)

    def admit_curve_cut(self, model: str | None, patient_count: int, min_band_size: int) -> bool:
        """Return whether a curve may show the events among the top `patient_count` patients, and if so record it.

        Patients are ranked by `model`. A new band must have at least `min_band_size` patients.
        """
        mask = self.get_top_mask(model, patient_count)
        side_counts, bands = self._count_sides(mask, model), self._count_bands(mask)
        if not all(band.patients for band in (*side_counts, *bands)):
            return self._admit_redundant_cut(mask, bands)
        # Cuts that were rejected for their outcomes keep their distance too. Otherwise the first cut to be accepted
        # after them would be at the patient whose outcome completed the band.
        packed_mask = np.packbits(mask)
        sizes = [
            *(band.patients for band in (*side_counts, *bands)),
            *(_count_bits(packed_mask ^ cut) for cut in self._rejected),
        ]
        if min(sizes) < min_band_size:
            return False
        if not all(band.has_both_outcomes for band in (*side_counts, *bands)):
            self._rejected.append(packed_mask)
            return False
        return self._record_cut(mask, "curve")

    def list_released_counts(self, model: str | None) -> list[int]:
        """Return the number of patients above each released cut point of `model`, in increasing order."""
        sizes = {_count_bits(cut) for _, cut in self._released}
        return sorted(
            size
            for size in sizes
            if any(not band.patients for band in self._count_bands(self.get_top_mask(model, size)))
        )

    def _admit_redundant_cut(self, mask: BoolArray, bands: list[Counts]) -> bool:
        """Return whether the cut point `mask` may be released without adding a new band.

        It either equals a released cut point, or one of `bands` is empty, so that it discloses only its population's
        count.
        """
        return any(not band.patients for band in bands) or self._patients.admit_mask(mask)

    def _record_cut(self, mask: BoolArray, kind: CutKind) -> bool:
        is_admitted = self._patients.admit_mask(mask)
        if is_admitted:
            self._released.append((kind, np.packbits(mask)))
        return is_admitted

    def _count_sides(self, mask: BoolArray, model: str | None) -> list[Counts]:
        return [self._patients.count_outcomes(side) for side in (mask, self.get_population(model) & ~mask)]

    def _count_bands(self, mask: BoolArray) -> list[Counts]:
        packed_mask = np.packbits(mask)
        differences = (packed_mask ^ cut for _, cut in self._released)
        return [Counts(_count_bits(band), _count_bits(band & self._events)) for band in differences]


def _count_bits(packed_mask: NDArray[np.uint8]) -> int:
    return int(np.bitwise_count(packed_mask).sum())
