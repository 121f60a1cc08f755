"""Detection of duplicate deposits, without storing anything from which a patient row could be recovered.

A *projection* maps each patient to a key made of a few values, and uses no name or id that a depositor could change. It
is used only if its keys are unique for nearly all patients, which bounds the probability that an unrelated patient
matches by chance. Each key is hashed with the registry's secret, and the smallest hashes form a bottom-k (MinHash)
*sketch*: a random sample that is identical in any deposit of the same patients. One matching sketch is sufficient, so a
duplicate is detected after reordering, renaming, subsetting, adding patients, changing endpoints or renormalising.
"""

import hmac
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from registry.core.base.array_types import FloatArray

if TYPE_CHECKING:
    from registry.core.cohorts.cohort import Cohort

SKETCH_SIZE = 256
MIN_MATCHES = 8
MIN_UNIQUE_FRACTION = 0.9
MAX_PAIRED_COLUMNS = 6
"""The maximum number of covariates, and of features, that are each paired with the outcome."""
_ACCESSION_PATTERN = re.compile(r"GSM\d+|TCGA-\w\w-\w{4}|[SED]R[RSX]\d{6,}|SAM[NED][A-Z]?\d+")

Sketch = list[int]


def compute_sketches(cohort: "Cohort", secret: bytes) -> list[Sketch]:
    """Return the MinHash sketch of each projection of `cohort` whose patient keys are nearly all unique.

    A projection maps each patient to a key made of a few values. `secret` is the key with which they are hashed.
    """
    cohort_sketches = []
    for kind, optional_keys in _iter_projections(cohort, secret):
        patient_keys = [key for key in optional_keys if key is not None]
        if kind == "whole":
            patient_keys = _build_cohort_keys(patient_keys)
        counts = Counter(patient_keys)
        unique_keys = [key for key, count in counts.items() if count == 1]
        if len(unique_keys) >= max(MIN_MATCHES, MIN_UNIQUE_FRACTION * len(patient_keys)):
            cohort_sketches.append(sorted(_hash_text(secret, f"{kind} {text}") for text in unique_keys)[:SKETCH_SIZE])
    return cohort_sketches


def has_same_patients(first_sketch: Sketch, second_sketch: Sketch) -> bool:
    """Return whether two cohorts share at least half of the patients of the smaller one.

    The overlap is estimated from their MinHash sketches, `first_sketch` and `second_sketch`.
    """
    # A full sketch has no information about hashes above its maximum.
    max_token = min(
        (max(sketch) for sketch in (first_sketch, second_sketch) if len(sketch) == SKETCH_SIZE), default=2**63
    )
    first_tokens, second_tokens = (
        {token for token in sketch if token <= max_token} for sketch in (first_sketch, second_sketch)
    )
    return len(first_tokens & second_tokens) >= max(MIN_MATCHES, min(len(first_tokens), len(second_tokens)) / 2)


def match_patients(first_cohort: "Cohort", second_cohort: "Cohort", secret: bytes) -> dict[int, int]:
    """Map each patient of `first_cohort` who is also in `second_cohort` to their index there.

    Patients are indexed in id order. Patients are matched on all shared projections, and then on each projection alone,
    so that a corrected value does not prevent a match. Ids only break ties, because unrelated deposits often use the
    same id sequence.

    `secret` is the key of the hash that selects which features are compared.
    """
    second_projections, projection_pairs = list(_iter_projections(second_cohort, secret)), []
    for kind, patient_keys in _iter_projections(first_cohort, secret):
        candidates = [other_keys for other_kind, other_keys in second_projections if other_kind == kind]
        counts, distinct_keys = Counter(patient_keys), set(patient_keys) - {None}
        best_keys = max(candidates, key=lambda other_keys: (counts & Counter(other_keys)).total(), default=[])
        shared_count = len(distinct_keys.intersection(best_keys))
        if shared_count >= max(MIN_MATCHES, min(len(distinct_keys), len(set(best_keys))) / 2):
            projection_pairs.append((shared_count, patient_keys, best_keys))
    if not projection_pairs:
        return {}
    projection_pairs.sort(key=lambda pair: -pair[0])
    first_keys, second_keys = ([pair[side] for pair in projection_pairs] for side in (1, 2))
    first_ids, second_ids = (np.unique(cohort.patients).tolist() for cohort in (first_cohort, second_cohort))
    matches: dict[int, int] = {}
    _add_matches(matches, zip(first_ids, *first_keys, strict=True), zip(second_ids, *second_keys, strict=True))
    _add_matches(matches, zip(*first_keys, strict=True), zip(*second_keys, strict=True))
    for _, patient_keys, other_keys in projection_pairs:
        if len(set(patient_keys)) >= MIN_UNIQUE_FRACTION * len(patient_keys):
            _add_matches(matches, patient_keys, other_keys)
    return matches


def _add_matches(matches: dict[int, int], first_keys: Iterable[Hashable], second_keys: Iterable[Hashable]) -> None:
    """Pair the unmatched patients whose keys are equal and not None, updating `matches` in place.

    `first_keys` and `second_keys` hold one key per patient, and `matches` maps first indices to second indices.
    """
    matched_indices = set(matches.values())
    unmatched_by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, key in enumerate(second_keys):
        if index not in matched_indices and key is not None:
            unmatched_by_key[key].append(index)
    for index, key in enumerate(first_keys):
        if index not in matches and unmatched_by_key[key]:
            matches[index] = unmatched_by_key[key].popleft()


def _hash_text(secret: bytes, text: str) -> int:
    return int.from_bytes(hmac.digest(secret, text.encode(), "sha256")[:8]) >> 1


def _iter_projections(cohort: "Cohort", secret: bytes) -> Iterator[tuple[str, Sequence[str | None]]]:
    """Yield each projection's kind and its key for each patient of `cohort`, in id order.

    The key is None where the projection does not apply. `secret` is the key of the hash that selects which features are
    used.
    """
    rows = np.unique(cohort.patients, return_index=True)[1]
    numeric_values = cohort.covariates.select_dtypes("number").to_numpy(dtype=float)[rows]
    covariates = numeric_values[:, [not _is_evenly_spaced(column) for column in numeric_values.T]]
    features = [column[rows] for column in _sample_features(cohort, secret) if not _is_evenly_spaced(column[rows])]
    columns = [*covariates.T[:MAX_PAIRED_COLUMNS], *features]
    for outcome in list(cohort.outcomes.values())[:2]:
        days = [np.round(years[rows] * 365.25) for years in outcome.measurements.values()]
        outcome_values = [outcome.status[rows].astype(float), *days]
        for column in columns:
            yield "outcome", _format_keys([*outcome_values, column])
        if covariates.shape[1] > 1:
            yield "record", _format_keys([*outcome_values, *np.sort(covariates).T])
        # A status alone is too coarse a key, so a column completes the pair.
        yield "whole", _format_keys([*outcome_values, *columns][:2])
    if covariates.shape[1] > 2:
        yield "covariates", _format_keys(np.sort(covariates).T)
    for feature_values in _split_data_types(cohort):
        profiles = (
            " ".join(f"{value:.4g}" for value in _compute_order_statistics(feature_values[row])) for row in rows
        )
        yield "profile", [profile or None for profile in profiles]
    yield "accession", [match[0] if match else None for match in map(_ACCESSION_PATTERN.match, cohort.ids[rows])]


def _split_data_types(cohort: "Cohort") -> list[FloatArray]:
    """Return the values of each data type of `cohort` with more than two features, as if deposited alone."""
    if (matrix := cohort.matrix) is None:
        return []
    counts = Counter(matrix.split_feature_name(name)[0] for name in matrix.features)
    blocks = np.split(matrix.values, np.cumsum(list(counts.values()))[:-1], axis=1)
    return [block for block in blocks if block.shape[1] > 2]


def _sample_features(cohort: "Cohort", secret: bytes) -> list[FloatArray]:
    """Return feature columns of `cohort`, chosen by the hash of their names with the key `secret`.

    Deposits with different features then tend to share some.
    """
    if cohort.matrix is None:
        return []
    tokens = [
        _hash_text(secret, cohort.matrix.split_feature_name(name)[1].casefold()) for name in cohort.matrix.features
    ]
    return [cohort.matrix.values[:, feature] for feature in np.argsort(tokens)[:MAX_PAIRED_COLUMNS]]


def _is_evenly_spaced(column: FloatArray) -> bool:
    """Return whether `column` is evenly spaced, like ranks or row numbers, which are equal in every cohort."""
    differences = np.diff(np.sort(column))
    return len(differences) > 0 and differences[0] > 0 and bool(np.allclose(differences, differences[0], rtol=1e-3))


def _compute_order_statistics(feature_values: FloatArray) -> FloatArray:
    """Return 7 evenly spaced order statistics of the non-missing `feature_values`."""
    sorted_values = np.sort(feature_values[~np.isnan(feature_values)])
    return sorted_values[np.linspace(0, len(sorted_values) - 1, 7).astype(int)] if len(sorted_values) else sorted_values


def _format_keys(columns: Sequence[FloatArray] | FloatArray) -> list[str]:
    """Return a key for each row of `columns`, at 4 significant figures so that a rounded copy has the same key."""
    return [" ".join(f"{value:.4g}" for value in row_values) for row_values in np.column_stack(list(columns)).tolist()]


def _build_cohort_keys(patient_keys: list[str]) -> list[str]:
    """Return keys derived from all `patient_keys` together, for cohorts whose patients lack unique keys.

    The result matches only an identical set of patients. It is empty if there are too few distinct keys.
    """
    patient_keys = sorted(patient_keys)
    if len(set(patient_keys)) < 3 * MIN_MATCHES:
        return []
    joined_keys = ";".join(patient_keys)
    return [f"{copy_index} {joined_keys}" for copy_index in range(MIN_MATCHES)]
