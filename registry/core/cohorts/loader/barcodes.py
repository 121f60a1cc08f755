"""Recognition of specimen ids that encode a patient and a tissue type, such as TCGA and TARGET barcodes."""

import pyarrow as pa
import pyarrow.compute as pc

from registry.core.readers.tables import Table

PATIENT_COLUMN, SAMPLE_TYPE_COLUMN = "barcode_patient", "barcode_sample_type"
"""The columns that cohort.yaml can name although the file lacks them, because they are parts of the specimen id."""
FIRST_NORMAL_SAMPLE_TYPE = "10"
_BARCODE_PATTERN = (
    r"(?i)^(?P<patient>TCGA[-._]\w\w[-._]\w{4}|TARGET[-._]\d\d[-._]\w{6})[-._](?P<sample_type>\d\d)[A-Z]?(?:[-._].*)?$"
)
_TISSUE_SUFFIX_PATTERN = r"(?i)^(?P<patient>.*\d)[-._ ]?(?:(?:T|tumou?r|cancer)|(?P<normal>N|NAT|normal|adjacent))$"


def split_barcodes(ids: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the patient barcode and the two-digit sample type of each of `ids`, or nulls if it is not a barcode."""
    return _extract_groups(ids, _BARCODE_PATTERN)


def split_tissue_suffixes(ids: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the patient of each id such as `P1-T` or `P1-N`, and its suffix if that means normal tissue."""
    return _extract_groups(ids, _TISSUE_SUFFIX_PATTERN)


def add_barcode_columns(table: Table, id_column: str, declared_columns: list[str]) -> Table:
    """Return `table` with each of `declared_columns` that it lacks and that the barcodes in `id_column` supply."""
    for index, name in enumerate((PATIENT_COLUMN, SAMPLE_TYPE_COLUMN)):
        if name in declared_columns and not table.has_column(name):
            cells = split_barcodes(table.get_column(id_column))[index]
            if cells.null_count:
                message = f"A specimen id is not a TCGA or TARGET sample barcode, so it has no '{name}'."
                rows = pc.indices_nonzero(cells.is_null()).to_pylist()
                raise table.make_error("not-a-barcode", message, "Name a column of the table.", id_column, rows)
            table = table.assign_column(name, cells)
    return table


def _extract_groups(ids: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array]:
    # Extraction is ten times slower than matching, and most cohorts have no such ids.
    matching_ids = pc.if_else(pc.match_substring_regex(ids, pattern), ids, None)
    first_groups, second_groups = pc.extract_regex(matching_ids, pattern).flatten()
    return first_groups, second_groups
