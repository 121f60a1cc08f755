"""Tests of the GEO, GCT and cBioPortal readers, on synthetic files and on real files with pandas as the reference."""

import gzip

import numpy as np
import pandas as pd
import pytest

from registry.core.base.files import DiskFile
from registry.core.cohorts.loader import read_classes
from registry.core.readers.matrices import read_matrix
from registry.core.readers.tables import read_table
from tests.support.file_factories import get_only_problem, make_file
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

FORMATS_DIRECTORY = REFERENCE_DIRECTORY / "formats"
SERIES_MATRIX_TEXT = """\
!Series_title\t"A "quoted" title"

!Sample_title\t"one"\t"two"\t"three"
!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"
!Sample_status\t"Public on Jun 15 2011"\t"Public on Jun 15 2011"\t"Public on Jun 15 2011"
!Sample_characteristics_ch1\t"age: 61"\t"status: 0:LIVING"\t"Age: 47"
!Sample_characteristics_ch1\t"status: 1:DECEASED"\t""\t"status: 0:LIVING"
!Sample_characteristics_ch2\t"age: 30"\t"age: 30"\t"age: 30"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
"121_at"\t1.5\tnull\t3
"117_at"\t4\t5\t
!series_matrix_table_end
"""
GCT_TEXT = "#1.2\n2\t3\nNAME\tDescription\ta\tb\tc\nESR1\t2099\t1\t2\t3\nPGR\t5241\t4\t5\t6\n"


def test_characteristics_are_read_by_key():
    table = read_table(make_file(SERIES_MATRIX_TEXT))
    np.testing.assert_array_equal(table.read_numbers("age"), [61, np.nan, 47])
    assert table.get_cells("status") == ["1:DECEASED", "0:LIVING", "0:LIVING"]
    assert table.get_cells("age (ch2)") == ["30"] * 3
    assert table.get_cells("geo_accession") == ["GSM1", "GSM2", "GSM3"]


def test_series_matrix_values_are_read_by_id():
    measurements = read_matrix(make_file(SERIES_MATRIX_TEXT), ids=["GSM3", "GSM1"])
    np.testing.assert_array_equal(measurements.values, [[3, np.nan], [1.5, 4]])


@pytest.mark.parametrize(
    ("text", "ids"),
    [(SERIES_MATRIX_TEXT[: SERIES_MATRIX_TEXT.index('"117_at')], ["GSM1"]), (GCT_TEXT[: GCT_TEXT.index("PGR")], ["a"])],
    ids=["geo", "gct"],
)
def test_truncation_at_line_boundary_is_detected(text, ids):
    assert get_only_problem(read_matrix, make_file(text), ids=ids).code == "damaged-file"


def test_series_without_values_suggests_supplementary_files():
    empty_series = SERIES_MATRIX_TEXT[: SERIES_MATRIX_TEXT.index('"121_at')] + "!series_matrix_table_end\n"
    assert "supplementary" in get_only_problem(read_matrix, make_file(empty_series), ids=["GSM1"]).mend


def test_numeric_gct_description_is_not_a_specimen():
    assert read_matrix(make_file(GCT_TEXT), features=["PGR"]).specimens == ("a", "b", "c")


def test_numeric_cls_labels_must_be_unambiguous():
    assert read_classes(make_file("3 2 1\n# x y\n0 1 0\n"), make_file(GCT_TEXT)).get_cells("class") == ["x", "y", "x"]
    assert (
        get_only_problem(read_classes, make_file("3 2 1\n# x y\n1 0 0\n"), make_file(GCT_TEXT)).code
        == "ambiguous-classes"
    )
    assert get_only_problem(read_classes, make_file("2 2 1\n# x y\nx y\n"), make_file(GCT_TEXT)).code == "damaged-file"


def read_reference_frame(name, **options):
    return pd.read_csv(FORMATS_DIRECTORY / name, sep="\t", index_col=0, float_precision="round_trip", **options)


@needs_reference
@pytest.mark.parametrize(
    ("name", "shape", "options", "annotation_count"),
    [
        ("GSE19161_series_matrix.txt.gz", (61, 658), {"comment": "!"}, 0),
        ("GSE51280_series_matrix.txt.gz", (24, 123), {"comment": "!"}, 0),
        ("Leukemia_hgu95av2.trim.gct", (48, 9020), {"skiprows": 2}, 1),
        ("p100_v1.3.gct", (96, 96), {"skiprows": [0, 1, *range(3, 22)]}, 11),
        ("es0_data_expression_median.txt", (526, 6), {}, 1),
    ],
)
def test_real_matrices_match_pandas(name, shape, options, annotation_count):
    expected = read_reference_frame(name, **options).iloc[:, annotation_count:]
    features = tuple(map(str, expected.index))
    for expected_names in ({"ids": list(expected.columns)}, {"features": features[:3]}):
        measurements = read_matrix(DiskFile(FORMATS_DIRECTORY / name), **expected_names)
        assert (measurements.values.shape, measurements.features, measurements.specimens) == (
            shape,
            features,
            tuple(expected.columns),
        )
        np.testing.assert_array_equal(measurements.values, expected.to_numpy(float).T)


@needs_reference
@pytest.mark.parametrize(
    ("name", "row_count"), [("data_clinical_patient.txt", 494), ("es0_data_clinical_patients.txt", 841)]
)
def test_real_cbioportal_tables_match_pandas(name, row_count):
    table = read_table(DiskFile(FORMATS_DIRECTORY / name))
    expected = read_reference_frame(name, comment="#", na_values={"DFS_MONTHS": ["[Not Available]"]})
    assert (len(table), table.columns[1:]) == (row_count, tuple(expected.columns))
    assert table.get_cells("PATIENT_ID") == list(expected.index)
    assert table.get_cells("OS_STATUS") == list(expected["OS_STATUS"].fillna(""))
    np.testing.assert_array_equal(table.read_numbers("DFS_MONTHS"), expected["DFS_MONTHS"])


@needs_reference
@pytest.mark.parametrize(
    ("name", "key"), [("GSE19161_series_matrix.txt.gz", "survival in months"), ("GSE51280_series_matrix.txt.gz", "age")]
)
def test_real_geo_characteristics_match_raw_text(name, key):
    cells = gzip.decompress((FORMATS_DIRECTORY / name).read_bytes()).decode().split('"')
    expected = [float(cell.removeprefix(f"{key}: ")) for cell in cells if cell.startswith(f"{key}: ")]
    assert read_table(DiskFile(FORMATS_DIRECTORY / name)).read_numbers(key).tolist() == expected


@needs_reference
def test_real_gct_annotations_and_classes_are_parsed():
    annotations = read_table(DiskFile(FORMATS_DIRECTORY / "p100_v1.3.gct"))
    assert (len(annotations), len(annotations.columns), annotations.get_cells("det_well")[:2]) == (96, 20, ["A1", "A2"])
    classes = read_classes(
        DiskFile(FORMATS_DIRECTORY / "Leukemia.cls"), DiskFile(FORMATS_DIRECTORY / "Leukemia_hgu95av2.trim.gct")
    )
    assert classes.get_cells("class") == [name[:3] for name in classes.get_cells("id")] == ["ALL"] * 24 + ["AML"] * 24


@needs_reference
def test_real_tcga_workbook_matches_pandas():
    path = FORMATS_DIRECTORY / "TCGA-CDR-SupplementalTableS1.xlsx"
    table = read_table(DiskFile(path), ["bcr_patient_barcode", "OS", "OS.time"])
    expected = pd.read_excel(path, engine="openpyxl", nrows=300)
    assert (len(table), len(table.columns)) == (11_160, 34)
    assert table.get_cells("bcr_patient_barcode")[:300] == list(expected["bcr_patient_barcode"])
    for column in ("OS", "OS.time", "DFI.time"):
        np.testing.assert_array_equal(table.read_numbers(column)[:300], expected[column])
