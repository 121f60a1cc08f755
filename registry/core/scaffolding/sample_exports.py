"""Recognition of sample tables from the GDC, Xena and REDCap, and the cohort.yaml keys that select their specimens."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from registry.core.cohorts.loader import barcodes
from registry.core.cohorts.loader.repeated_patients import MIN_DISTINCT_FRACTION, PATIENT_HEADER
from registry.core.cohorts.loader.repeated_rows import REDCAP_HEADER
from registry.core.readers.tables import Table
from registry.core.scaffolding.column_inference import ColumnProfile

GDC_ID_HEADERS = ("cases.submitter_id", "case_submitter_id", "submitter_id", "cases.case_id", "case_id")
"""In order of preference. The GDC has changed its headers twice."""
GDC_PRIMARY_DIAGNOSIS_HEADER = "diagnoses.diagnosis_is_primary_disease"
_GDC_PROJECT_HEADERS = frozenset({"project.project_id", "project_id"})
_GDC_STATUS_HEADERS = frozenset({"demographic.vital_status", "vital_status"})
_REDCAP_EVENT_PATTERN = re.compile(r"^(redcap )?event name$")
_TISSUE_PATTERN = re.compile(r"tissue( type)?$|(sample|specimen) type")
_NORMAL_TISSUE_PATTERN = re.compile(r"normal|adjacent|^(n|nat)$", re.IGNORECASE)


class RowFilter(NamedTuple):
    column: str
    labels: tuple[str, ...]
    """The values to keep. It is empty if the filter is only a suggestion."""
    comment: str


def is_gdc_clinical_table(header: Sequence[str]) -> bool:
    return not any(names.isdisjoint(header) for names in (_GDC_PROJECT_HEADERS, _GDC_STATUS_HEADERS, {*GDC_ID_HEADERS}))


def list_record_id_columns(table: Table) -> list[str]:
    """Return the columns that identify a patient, if `table` is an export that can have several rows for each."""
    if is_gdc_clinical_table(table.columns):
        return [name for name in GDC_ID_HEADERS if name in table.columns]
    return [table.columns[0]] if any(map(REDCAP_HEADER.fullmatch, table.columns)) else []


def is_redcap_metadata(column: ColumnProfile) -> bool:
    """Return whether `column` is REDCap's record of an event, a repeat instance or a form's completion."""
    is_completion = column.name.endswith("_complete") and set(column.labels) <= {"0", "1", "2"}
    return is_completion or column.name == "Complete?" or REDCAP_HEADER.fullmatch(column.name) is not None


def infer_patient_column(table: Table, id_column: str, columns: Sequence[ColumnProfile]) -> str:
    """Return the column of patient ids if some patient has several specimens in `table`, and otherwise "".

    `columns` are the profiles of `table`, and `id_column` has its specimen ids.
    """
    patients = barcodes.split_barcodes(table.get_column(id_column).unique())[0]
    if not patients.null_count:
        return barcodes.PATIENT_COLUMN if len(patients.unique()) < len(patients) else ""
    for column in columns:
        observed_count = len(column.codes) - column.missing_count
        has_repeats = max(2, MIN_DISTINCT_FRACTION * observed_count) < column.distinct_count < observed_count
        if has_repeats and PATIENT_HEADER.fullmatch(column.name):
            return column.name
    return ""


def infer_row_filter(table: Table, id_column: str, columns: Sequence[ColumnProfile]) -> RowFilter | None:
    """Return the filter that leaves one tissue type, diagnosis or event for each patient of `table`, if one is needed.

    `columns` are the profiles of `table`, and `id_column` has its specimen ids.
    """
    sample_types = barcodes.split_barcodes(table.get_column(id_column))[1]
    type_counts = Counter(() if sample_types.null_count else sample_types.to_pylist())
    tumor_types = [code for code, _ in type_counts.most_common() if code < barcodes.FIRST_NORMAL_SAMPLE_TYPE]
    if tumor_types and len(type_counts) > 1:
        counts = ", ".join(f"{count:,} of type {code}" for code, count in sorted(type_counts.items()))
        comment = f"{counts}; 01 is primary tumour, 06 metastasis, and 10 to 19 normal tissue"
        return RowFilter(barcodes.SAMPLE_TYPE_COLUMN, (tumor_types[0],), comment)
    for column in columns:
        if column.name == GDC_PRIMARY_DIAGNOSIS_HEADER and column.distinct_count > 1:
            return RowFilter(column.name, ("true",), "the other rows describe earlier cancers and recurrences")
        if column.distinct_count > 1 and column.name_matches(_REDCAP_EVENT_PATTERN):
            return RowFilter(column.name, (), "keeps one event, if a declared column was recorded at several")
        if column.name_matches(_TISSUE_PATTERN) and any(map(_NORMAL_TISSUE_PATTERN.search, column.labels)):
            return RowFilter(column.name, (), "keeps one tissue type, unless the tissue type is the outcome")
    return None
