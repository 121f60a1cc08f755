"""Detection of identifiers shared by two cohorts, allowing for chance collisions of serial numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import bdtrc, pdtrc

from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.record_linkage import ClinicalRecords, build_clinical_records
from evaluations.core.diagnostics.schemas import Overlap
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.readers.name_matching import mangle_r_name

DIGITS_PATTERN = re.compile(r"[0-9]{1,18}")
LETTERS_PATTERN = re.compile(r"[^\W\d_]+")
COMMON_WORDS = frozenset(
    "array case control ctrl donor obs pat patient pid rep row sam samp sample sid smp spec specimen subj subject "  # noqa: SIM905
    "tumor tumour".split()
)
MAX_SERIAL_STEP = 50
"""The maximum median step between a study's serial numbers, which may restart at each site."""
ACCESSION_PATTERN = re.compile(r"gsm\d+|tcga\.\w\w\.\w{4}")
"""Public specimen or patient accessions, which are often followed by a file extension or an aliquot code."""
SIGNIFICANCE_LEVEL = 0.002
MAX_UNRELATED_PAIRS = 500_000
MAX_CHANCE_AGREEMENT = 0.2
"""Records that agree in a larger fraction of unrelated pairs than this cannot link two rows to one patient."""


@dataclass(frozen=True)
class CohortIdentifiers:
    cohort_input: DiagnosticCohort
    row_by_identifier: dict[str, int]
    """A specimen row index for each normalized specimen id and patient id."""
    numbers: dict[str, list[int]]
    """The numbers in the identifiers, grouped by pattern, such as `s#`."""

    @classmethod
    def from_cohort(cls, cohort_input: DiagnosticCohort) -> "CohortIdentifiers":
        cohort = cohort_input.cohort
        columns = (cohort.ids, cohort.patients) if cohort.spec.patient else (cohort.ids,)
        row_by_identifier = {_normalize_identifier(name): row for names in columns for row, name in enumerate(names)}
        numbers = defaultdict(list)
        for name in row_by_identifier:
            if digits := DIGITS_PATTERN.findall(name):
                numbers[_extract_pattern(name)].append(max(map(int, digits)))
        return cls(cohort_input, row_by_identifier, numbers)


def find_overlaps(cohort_inputs: Sequence[DiagnosticCohort]) -> list[Overlap]:
    names = (
        [CohortIdentifiers.from_cohort(cohort_input) for cohort_input in cohort_inputs]
        if len(cohort_inputs) > 1
        else []
    )
    return [
        overlap
        for first_cohort, second_cohort in combinations(names, 2)
        if not second_cohort.cohort_input.is_development and (overlap := _build_overlap(first_cohort, second_cohort))
    ]


def _normalize_identifier(name: str) -> str:
    """Return `name` normalized for R's name mangling, letter case and any suffix after an accession."""
    name = mangle_r_name(name)
    return accession[0] if (accession := ACCESSION_PATTERN.match(name)) else name


def _extract_pattern(name: str) -> str:
    return DIGITS_PATTERN.sub("#", name)


def _can_collide(pattern: str, shared_count: int, cohorts: tuple[CohortIdentifiers, CohortIdentifiers]) -> bool:
    """Return whether independent serial numbering with `pattern` could explain `shared_count` shared identifiers.

    `cohorts` holds the identifiers of the two cohorts.
    """
    number_lists = [names.numbers.get(pattern, []) for names in cohorts]
    if any(
        len(numbers) < len(names.cohort_input.representative_rows) / 2
        for numbers, names in zip(number_lists, cohorts, strict=True)
    ):
        return False
    is_dense = any(np.median(np.diff(np.sort(numbers), prepend=0)) <= MAX_SERIAL_STEP for numbers in number_lists)
    expected = (
        len(number_lists[0]) * len(number_lists[1]) / (1 + max(max(numbers) - min(numbers) for numbers in number_lists))
    )
    is_likely = is_dense or pdtrc(shared_count - 1, expected) > SIGNIFICANCE_LEVEL
    is_common = all(len(word) <= 2 or word in COMMON_WORDS for word in LETTERS_PATTERN.findall(pattern))
    return is_likely and (is_common or all(min(numbers) <= 10 for numbers in number_lists))


def _build_overlap(first_cohort: CohortIdentifiers, second_cohort: CohortIdentifiers) -> Overlap | None:
    shared_names = sorted(first_cohort.row_by_identifier.keys() & second_cohort.row_by_identifier.keys())
    if not shared_names:
        return None
    counts = Counter(map(_extract_pattern, shared_names))
    is_serial_pattern = {
        pattern: _can_collide(pattern, count, (first_cohort, second_cohort)) for pattern, count in counts.items()
    }
    # Retain one identifier per patient, preferring one that is not a serial number.
    shared_names.sort(key=lambda name: not is_serial_pattern[_extract_pattern(name)])
    shared_names = list(
        {
            second_cohort.cohort_input.patient_indices[second_cohort.row_by_identifier[name]]: name
            for name in shared_names
        }.values()
    )
    first_rows, second_rows = (
        np.array([names.row_by_identifier[name] for name in shared_names]) for names in (first_cohort, second_cohort)
    )
    is_serial = np.array([is_serial_pattern[_extract_pattern(name)] for name in shared_names])
    is_agreeing, compared_fields = np.zeros(len(shared_names), dtype=bool), []
    for records in (
        build_clinical_records(first_cohort.cohort_input, second_cohort.cohort_input) if is_serial.any() else ()
    ):
        consistent_records = records.select_consistent_fields(first_rows[is_serial], second_rows[is_serial])
        if (
            chance_rate := consistent_records.estimate_chance_agreement(first_rows, second_rows, MAX_UNRELATED_PAIRS)
        ) <= MAX_CHANCE_AGREEMENT:
            compared_fields = [field.name for field in consistent_records.fields]
            is_agreeing[is_serial] |= _find_significant_agreement(
                consistent_records, first_rows[is_serial], second_rows[is_serial], chance_rate
            )
    overlap_rows = second_rows[~is_serial | is_agreeing]
    cohort = second_cohort.cohort_input.cohort
    matches_specimen_id = np.array(
        [_normalize_identifier(cohort.ids[row]) in first_cohort.row_by_identifier for row in overlap_rows], dtype=bool
    )
    return Overlap(
        first=first_cohort.cohort_input.name,
        second=second_cohort.cohort_input.name,
        with_development=first_cohort.cohort_input.is_development,
        counted=len(overlap_rows),
        agreeing=int(is_agreeing.sum()),
        serial=int(is_serial.sum()),
        compared=compared_fields,
        reuse=second_cohort.cohort_input.summarize_reuse(overlap_rows)
        if first_cohort.cohort_input.is_development
        else None,
        identifiers=sorted(np.where(matches_specimen_id, cohort.ids[overlap_rows], cohort.patients[overlap_rows])),
    )


def _find_significant_agreement(
    records: ClinicalRecords, first_rows: IntArray, second_rows: IntArray, chance_rate: float
) -> BoolArray:
    """Return the mask of pairs whose records agree, or all False if their count is consistent with `chance_rate`.

    The pairs are `first_rows` and `second_rows` of `records`.
    """
    is_agreeing = records.compare_records(first_rows, second_rows)
    return is_agreeing & (bdtrc(int(is_agreeing.sum()) - 1, len(is_agreeing), chance_rate) < SIGNIFICANCE_LEVEL)
