import numpy as np
import pytest
from scipy import spatial, stats

from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    load_signature_files,
    make_cohort,
    make_signature,
    predict_cohort,
    simulate_genes,
)

REFERENCE_FUNCTIONS = {
    "pearson": lambda x, y: stats.pearsonr(x, y)[0],
    "spearman": lambda x, y: stats.spearmanr(x, y)[0],
    "cosine": lambda x, y: 1 - spatial.distance.cosine(x, y),
}
STEP = {"kind": "centroid", "centroids": {"good": {"a": 1, "b": 2, "c": 4}}, "class": "good", "method": "pearson"}


@pytest.mark.parametrize("method", REFERENCE_FUNCTIONS)
def test_correlation_matches_scipy_over_non_missing_features(tmp_path, method):
    data, table = (
        simulate_genes(6, 20).round(),
        simulate_genes(3, 20, seed=1).round().T.set_axis(["Good", "poor", "center"], axis=1),
    )
    data.iloc[0, :2] = data.iloc[1, :3] = NAN
    step = STEP | {"centroids": "c.csv", "method": method, "max_missing": 0.1, "missing": "skip"}
    spec = load_signature_files(tmp_path, step, files={"c.csv": table.to_csv(index_label="feature")})
    rows = [(row - table["center"]).dropna() for _, row in data.iterrows()]
    expected = [REFERENCE_FUNCTIONS[method](row, table["Good"][row.index]) if len(row) >= 18 else NAN for row in rows]
    assert predict_cohort(spec, make_cohort(data)).score == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_constant_specimen_has_nan_correlation():
    assert np.isnan(compute_scores(STEP, make_cohort({"a": [0.1], "b": [0.1], "c": [0.1]}))[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class": "goood"}, "Did you mean 'good'"),
        ({"centroids": {"good": {"a": 1, "b": 1}}}, "is constant"),
        ({"centroids": {"good": {"a": 1, "b": 2}, "poor": {"a": 1, "c": 2}}}, "differ in their features"),
    ],
)
def test_invalid_centroid_step_is_rejected(change, message):
    assert message in get_error_message(make_signature, STEP | change)


@pytest.mark.parametrize(
    ("table", "message"),
    [("feature,good\na,1\nb,\nc,3\n", "line 3"), ("feature,good\na,1\nb,2\na,3\n", "'a' is listed twice")],
)
def test_invalid_centroid_table_is_rejected(tmp_path, table, message):
    assert message in get_error_message(
        load_signature_files, tmp_path, STEP | {"centroids": "c.csv"}, files={"c.csv": table}
    )


def test_table_with_r_row_names_is_loaded(tmp_path):
    table = '"","good"\n"a",1\n"b",2\n"c",4\n'
    assert load_signature_files(tmp_path, STEP | {"centroids": "c.csv"}, files={"c.csv": table}) == make_signature(STEP)


CLASSIFIER_STEP = {"kind": "nearest_centroid", "centroids": "c.csv", "method": "pearson"}


def load_classifier(directory, header, cells, **options):
    rows = zip(["feature,good,poor", "a,1,-1.5", "b,2.5,0", "c,4,-3", "d,0,1"], [header, *cells], strict=True)
    return load_signature_files(directory, CLASSIFIER_STEP | options, files={"c.csv": "\n".join(map(",".join, rows))})


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("EntrezGene.ID", ["2099", "4288", "NA", "596"]),
        ("GeneID", ["2099", "4288", "6790", "596"]),
        ("Chromosome", ["6", "10", "X", "18"]),
        ("Description", ["receptor", "kinase", "", "cyclin"]),
    ],
)
def test_annotation_column_is_not_a_class(tmp_path, header, cells):
    assert load_classifier(tmp_path, header, cells).group_labels == ("good", "poor")


@pytest.mark.parametrize(
    ("header", "cells"), [("llid", ["2099", "4288", "6790", "596"]), ("sd", ["1.1", "2", "1", "3"])]
)
def test_implausible_class_is_rejected_unless_declared(tmp_path, header, cells):
    assert f"'{header}' does not look like" in get_error_message(load_classifier, tmp_path, header, cells)
    classes = ["good", "poor", header]
    assert load_classifier(tmp_path, header, cells, classes=classes).group_labels == tuple(classes)
