"""Find the stored releases that can already be subtracted from each other."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from audits.core.overlap.cumulative_span import CumulativeSpan
from audits.core.overlap.patient_index import PatientIndex
from audits.core.overlap.released_sets import iter_released_sets
from audits.core.overlap.summaries import ReleaseSummary
from registry.core.cohorts.cohort import Cohort


def find_overlapping_releases(
    cohorts: Mapping[str, Cohort],
    *,
    cohort_id: str,
    releases: Sequence[ReleaseSummary],
    duplicate_deposits: Mapping[str, Collection[str]],
    min_cell_size: int,
    secret: bytes,
) -> dict[int, list[int]]:
    """Return the index of each of `releases` that, with those before it, isolates fewer than `min_cell_size` patients.

    Each index maps to the indices of the earlier releases that have a set within `min_cell_size` patients of one of its
    sets. That list is empty if only a sum or difference of several sets is that close.

    The endpoints are those of `cohort_id`. `cohorts` holds the decrypted deposits by id, whose patients are matched
    across `duplicate_deposits` by fingerprints keyed with `secret`.
    """
    endpoints = cohorts[cohort_id].spec.endpoints
    index = PatientIndex(
        cohorts, duplicate_deposits, unprotected_ids=(), placeholder_count=min_cell_size, secret=secret
    )
    released_sets: dict[str, list[set[bytes]]] = {endpoint: [] for endpoint in endpoints}
    overlaps: dict[int, set[int]] = {}
    for release_index, release in enumerate(releases):
        patient_sets = list(iter_released_sets(release, cohorts, duplicate_deposits))
        for endpoint, earlier_sets in released_sets.items():
            masks = [
                index.build_mask(patient_set)
                for patient_set in patient_sets
                if patient_set.endpoint == endpoint or patient_set.endpoint not in endpoints
            ]
            packed_sets = {np.packbits(mask).tobytes() for mask in masks}
            partners = {
                earlier_index
                for earlier_index, sets in enumerate(earlier_sets)
                if _has_close_pair(packed_sets, sets, min_cell_size)
            }
            span = CumulativeSpan(set().union(*earlier_sets), index.size, min_cell_size)
            span_alone = CumulativeSpan((), index.size, min_cell_size)
            if partners or any(span_alone.try_add(mask) and not span.try_add(mask) for mask in masks):
                overlaps.setdefault(release_index, set()).update(partners)
            earlier_sets.append(packed_sets)
    return {release_index: sorted(partners) for release_index, partners in overlaps.items()}


def _has_close_pair(first_sets: set[bytes], second_sets: set[bytes], min_cell_size: int) -> bool:
    """Return whether a packed patient mask in `first_sets` nearly equals one in `second_sets`.

    They must differ by at least one patient, and by fewer than `min_cell_size`.
    """
    if not second_sets:
        return False
    second_set_bytes = np.frombuffer(b"".join(second_sets), dtype=np.uint8).reshape(len(second_sets), -1)
    distances = (
        np.bitwise_count(second_set_bytes ^ np.frombuffer(packed_set, dtype=np.uint8)).sum(axis=1)
        for packed_set in first_sets
    )
    return any(((distance > 0) & (distance < min_cell_size)).any() for distance in distances)
