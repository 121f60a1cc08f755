"""Detection of sample table rows that would be counted as separate patients, but are specimens of one."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from registry.core.base.array_types import IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import MISSING, Outcome
from registry.core.cohorts.loader import barcodes
from registry.core.cohorts.loader.repeated_rows import flag_missing_cells
from registry.core.readers.tables import Table

MIN_DISTINCT_FRACTION = 0.1
"""A column with fewer distinct values per row is a grouping, such as case or control, and not a patient id."""
PATIENT_HEADER = re.compile(
    r"(.*\.)?_?(bcr_)?(patient|subject|participant|donor|case(?=[ _.]?[a-z]))[ _.]?(id|barcode|submitter_id|number)?",
    re.IGNORECASE,
)
_REPLICATE_HINT = (
    "Keep one specimen per patient with `filter`, or set `patient: {column}` to average them. If each row is meant to "
    "count separately, set `patient` to the id column."
)


def find_repeated_patients(table: Table, id_column: str, outcomes: Mapping[str, Outcome]) -> list[Problem]:
    """Return a problem if `table`, for which cohort.yaml declares no `patient`, has rows that are not patients.

    The evidence is the ids in `id_column`, or a column of patient ids within which the `outcomes` agree.
    """
    return list(error.problems) if (error := next(_iter_errors(table, id_column, outcomes), None)) else []


def iter_replicate_notes(table: Table, id_column: str) -> Iterator[str]:
    """Yield a note if the barcodes in `id_column` of `table`, whose replicates are averaged, mix tissue types."""
    if _mixes_tissues(barcodes.split_barcodes(table.get_column(id_column))[1]):
        yield (
            "The barcodes include both tumour and normal tissue, and each patient's specimens were averaged. To keep "
            "only the tumours, set `filter` in cohort.yaml."
        )


def _mixes_tissues(sample_types: pa.Array) -> bool:
    return len(_flag_normal_tissue(sample_types).drop_null().unique()) > 1


def _iter_errors(table: Table, id_column: str, outcomes: Mapping[str, Outcome]) -> Iterator[InputError]:
    ids = table.get_column(id_column)
    patients, sample_types = barcodes.split_barcodes(ids)
    if _mixes_tissues(sample_types):
        normal_rows = pc.indices_nonzero(_flag_normal_tissue(sample_types)).to_pylist()
        message = "The barcodes include both tumour and normal tissue, and each row would count as a patient."
        hint = (
            f"Keep the primary tumours with `filter: {{{barcodes.SAMPLE_TYPE_COLUMN}: ['01']}}`, or filter on a tissue "
            "column. To compare the tissues, set `patient` to the id column."
        )
        yield table.make_error("normal-tissue", message, hint, id_column, normal_rows)
    message = "Several rows are specimens of one patient, who would be counted more than once."
    if len(rows := _find_repeated_rows(patients)):
        hint = _REPLICATE_HINT.format(column=barcodes.PATIENT_COLUMN)
        yield table.make_error("repeated-patient", message, hint, id_column, rows)
    for name in filter(PATIENT_HEADER.fullmatch, sorted(table.resolve_column_names(table.columns))):
        patients = table.get_column(name)
        if pc.count_distinct(patients).as_py() > max(2, MIN_DISTINCT_FRACTION * len(table)) and len(
            rows := _find_agreeing_rows(patients, outcomes)
        ):
            yield table.make_error("repeated-patient", message, _REPLICATE_HINT.format(column=name), name, rows)
    patients, normal_suffixes = barcodes.split_tissue_suffixes(ids)
    if len(rows := _find_agreeing_rows(patients, outcomes)) and any(normal_suffixes.drop_null().to_pylist()):
        message = "The ids pair a tumour with normal tissue from the same patient, who would be counted twice."
        yield table.make_error("normal-tissue", message, _REPLICATE_HINT.format(column="COLUMN"), id_column, rows)


def _flag_normal_tissue(sample_types: pa.Array) -> pa.Array:
    """Return whether each of `sample_types` is normal tissue or a control (10 to 29). Recurrent blood cancer is 40."""
    return pc.and_(pc.greater_equal(sample_types, barcodes.FIRST_NORMAL_SAMPLE_TYPE), pc.less(sample_types, "30"))


def _find_repeated_rows(patients: pa.Array) -> IntArray:
    """Return the indices of the rows that share their value in `patients`, other than a missing value."""
    rows = np.flatnonzero(patients.is_valid().to_numpy(zero_copy_only=False))
    rows = rows[~flag_missing_cells(patients.take(rows))]
    codes = patients.take(rows).dictionary_encode().indices.to_numpy()
    return rows[np.bincount(codes)[codes] > 1]


def _find_agreeing_rows(patients: pa.Array, outcomes: Mapping[str, Outcome]) -> IntArray:
    """Return the repeated rows of `patients`, or none if one patient's rows differ in any of `outcomes`.

    Such rows are different patients with the same number, or specimens whose tissue type is the outcome.
    """
    rows = _find_repeated_rows(patients)
    keys = patients.take(rows).to_numpy(zero_copy_only=False)
    for outcome in outcomes.values():
        for values in (outcome.status, *outcome.measurements.values()):
            known_values = pd.Series(values[rows]).where(outcome.status[rows] != MISSING)
            if (known_values.groupby(keys).nunique() > 1).any():
                return rows[:0]
    return rows
