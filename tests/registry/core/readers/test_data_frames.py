"""Tests of the R, Stata, SPSS, SAS and AnnData readers, on simulated files."""

import datetime
import gzip
import io
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy import sparse

from registry.core.cohorts.cohort import EVENT, MISSING, NO_EVENT
from registry.core.readers import limits
from registry.core.readers.matrices import read_matrix
from registry.core.readers.tables import read_table
from tests.support.file_factories import get_only_problem, load_files, make_file

R_DIRECTORY = Path(__file__).with_name("r_files")
IDS = ["S1", "S2", "S3"]
COUNTS = np.array([[np.nan, 4], [5, 6], [1, 2]])
VALUES = np.array([[0, 29.9], [1.5, 0], [0, 0]], dtype=np.float32)


def open_r_file(name):
    return make_file((R_DIRECTORY / name).read_bytes())


@pytest.mark.parametrize("name", ["samples.rds", "workspace.RData"])
def test_r_column_types_are_converted_to_text(name):
    table = read_table(open_r_file(name), ["id", "grade"])
    assert {column: table.get_cells(column) for column in table.columns} == {
        "id": IDS,
        "site": ["Köln", "Łódź", ""],
        "grade": ["3", "1", ""],
        "relapsed": ["TRUE", "FALSE", ""],
        "number": ["1", "2", "3"],
        "code": ["100000", "", "7"],
        "surgery": ["2020-02-29", "", "1969-12-31"],
        "scanned": ["2020-03-01 00:30:00", "", ""],
        "status": ["Dead", "Alive", ""],
        "bmi": ["25.5", "", ""],
    }
    np.testing.assert_array_equal(table.read_numbers("grade"), [3, 1, np.nan])


def test_r_workspace_supplies_its_numeric_object_as_the_matrix():
    measurements = read_matrix(open_r_file("workspace.RData"), ids=IDS)
    assert measurements.features == ("ESR1", "PGR")
    np.testing.assert_array_equal(measurements.values, COUNTS)


def test_expression_set_supplies_samples_and_features():
    files = {"samples.csv": (R_DIRECTORY / "expression_set.rds").read_bytes()}
    cohort = load_files(files, features="samples.csv", covariates={"age": "number"})
    assert (list(cohort.ids), cohort.covariates["age"].tolist()) == (["S3", "S1", "S2"], [50, 60, 70])
    np.testing.assert_array_equal(cohort.matrix.values, COUNTS[[2, 0, 1]] / 2)


def test_two_r_matrices_require_a_name():
    file = open_r_file("two_matrices.rds")
    assert get_only_problem(read_matrix, file, ids=IDS).code == "ambiguous-sheet"
    np.testing.assert_array_equal(read_matrix(file, ids=IDS, sheet="scaled").values, COUNTS / 2)


def test_compact_r_sequence_is_rejected_before_it_is_expanded():
    assert get_only_problem(read_table, open_r_file("long_sequence.rds")).code == "too-large"


def test_compressed_r_file_is_limited_in_size(monkeypatch):
    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 1000)
    data = gzip.compress(b"X\n\0\0\0\3" + bytes(10**7))
    assert get_only_problem(read_table, make_file(data)).code == "too-large"


def test_sas_data_set_is_read():
    table = read_table(open_r_file("samples.sas7bdat.gz"))
    assert (table.get_cells("id"), table.get_cells("surgery")) == (IDS, ["2020-02-29", "", "1969-12-31"])


def write_labelled_file(write, path, **options):
    columns = {"id": [12345678901.0, 2, 3], "status": [1, 0, np.nan], "age": [61.5, 999, 40], "dose": [1.0, 2, 1]}
    labels = {"status": {0: "Alive", 1: "Dead"}, "age": {999: "Unknown"}, "dose": {1: "50", 2: "100"}}
    write(pd.DataFrame(columns), path, variable_value_labels=labels, **options)
    return path.read_bytes()


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
@pytest.mark.parametrize(("positive", "negative"), [("Dead", "Alive"), (1, 0)])
def test_labelled_column_is_declared_by_label_or_code(tmp_path, write, positive, negative):
    cohort = load_files(
        {"samples.csv": write_labelled_file(write, tmp_path / "data")},
        covariates={"age": "number", "dose": "number"},
        endpoints={"death": {"column": "status", "positive": positive, "negative": negative}},
    )
    assert list(cohort.ids) == ["12345678901", "2", "3"]
    assert cohort.outcomes["death"].status.tolist() == [EVENT, NO_EVENT, MISSING]
    np.testing.assert_array_equal(cohort.covariates, [[61.5, 50], [np.nan, 100], [40, 50]])


def test_spss_user_missing_values_are_empty(tmp_path):
    data = write_labelled_file(pyreadstat.write_sav, tmp_path / "data", missing_ranges={"age": [40]})
    assert read_table(make_file(data)).get_cells("age") == ["61.5", "Unknown", ""]


def test_stata_floats_and_custom_date_formats_are_read():
    frame = pd.DataFrame({"bmi": np.float32([29.9]), "surgery": [pd.Timestamp("2020-02-29")]})
    frame.to_stata(buffer := io.BytesIO(), convert_dates={"surgery": "td"}, write_index=False, version=118)
    table = read_table(make_file(buffer.getvalue().replace(b"%td" + bytes(10), b"%tdDD/NN/CCYY")))
    assert (table.get_cells("bmi"), table.get_cells("surgery")) == (["29.9"], ["2020-02-29"])


def test_transport_file_must_be_one_complete_data_set(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"id": ["S1"], "day": [datetime.date(2020, 1, 2)]}), tmp_path / "data")
    data = (tmp_path / "data").read_bytes()
    assert read_table(make_file(data)).get_cells("day") == ["2020-01-02"]
    assert get_only_problem(read_table, make_file(data[:-7])).code == "damaged-file"
    assert get_only_problem(read_table, make_file(data + data[240:])).code == "ambiguous-sheet"


@pytest.mark.parametrize(
    "data", [b"X\n\0\0\0\3secret", b"<stata_dta>secret", b"$FL2secret", b"\x89HDF\r\n\x1a\nsecret"]
)
def test_corrupt_file_is_reported_without_its_content(data):
    problem = get_only_problem(read_table, make_file(data))
    assert (problem.code, "secret" in str(problem)) == ("damaged-file", False)


def write_matrix(root, name, values):
    if isinstance(values, np.ndarray):
        root[name] = values
        return
    group = root.create_group(name)
    group.attrs["encoding-type"] = f"{values.format}_matrix"
    group.update({"data": values.data, "indices": values.indices, "indptr": values.indptr})


def write_h5ad(values=VALUES, index=IDS, edit=lambda root: None):
    with h5py.File(buffer := io.BytesIO(), "w") as root:
        for name, names, columns in (("obs", index, ["id", "stage", "nodes"]), ("var", ["ESR1", "PGR"], [])):
            root.create_group(name).attrs.update({"_index": "_index", "column-order": columns})
            root[f"{name}/_index"] = names
        root.update({"obs/id": IDS, "obs/stage/codes": [1, -1, 0], "obs/stage/categories": ["I", "II"]})
        root.update({"obs/nodes/values": [3, 0, 1], "obs/nodes/mask": [False, True, False]})
        write_matrix(root, "X", values)
        write_matrix(root, "layers/counts", np.arange(6).reshape(3, 2))
        edit(root)
    return buffer.getvalue()


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [IDS, ["0", "1", "2"]])
def test_h5ad_supplies_samples_and_features(convert, index):
    covariates = {"stage": "category", "nodes": "number"}
    cohort = load_files(
        {"samples.csv": write_h5ad(convert(VALUES), index)}, features="samples.csv", covariates=covariates
    )
    assert (list(cohort.ids), cohort.matrix.features) == (IDS, ("ESR1", "PGR"))
    assert cohort.matrix.values.tolist() == [[0, 29.9], [1.5, 0], [0, 0]]
    assert cohort.covariates["stage"].cat.codes.tolist() == [1, -1, 0]
    np.testing.assert_array_equal(cohort.covariates["nodes"], [3, np.nan, 1])


def test_h5ad_layer_is_selected_by_name():
    assert read_matrix(make_file(write_h5ad()), ids=IDS, sheet="counts").values.tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("storage", ["link", "external", "oversized"])
def test_h5ad_data_outside_the_file_are_rejected(tmp_path, storage):
    (path := tmp_path / "other").write_bytes(write_h5ad())

    def replace_matrix(root):
        del root["X"]
        if storage == "link":
            root["X"] = h5py.ExternalLink(path, "X")
        elif storage == "external":
            root.create_dataset("X", (3, 2), "u1", external=[(str(path), 0, 6)])
        else:
            root.create_dataset("X", (10**5, 10**5), "f8", chunks=(10, 10))

    problem = get_only_problem(read_matrix, make_file(write_h5ad(edit=replace_matrix)), ids=IDS)
    assert problem.code == ("too-large" if storage == "oversized" else "not-a-table")


def test_loader_does_not_import_the_format_libraries():
    script = "import sys, registry.core.cohorts.loader; print({'rdata', 'pyreadstat', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
