import json

import numpy as np
import pytest
import rfc8785
from sklearn import ensemble

from registry.core.base.files import DiskFile
from registry.core.signatures.tree_conversion import convert_sklearn_trees, widen_float32_thresholds
from registry.core.signatures.writer import write_signature
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from registry.core.specs.stored import load_stored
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

NODE_TABLE = """\
tree,node,feature,threshold,labels,left,right,missing,value
first,root,A,2,,low,high,right,
first,high,grade,,II|III,x,y,left,
first,low,,,,,,,1
first,x,,,,,,,10
first,y,,,,,,,100
second,root,,,,,,,0.5
"""
STEP = {"kind": "trees", "trees": "trees.csv", "categories": {"grade": ["I", "II", "III"]}}
SPECIMENS = make_cohort({"A": [2, 2.01, 3, NAN, 3]}, grade=["I", "I", "II", "I", None])


def load_trees(directory, table=NODE_TABLE, **options):
    return load_signature_files(directory, STEP | options, files={"trees.csv": table})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1.5, 100.5, 10.5, NAN, NAN]),
        ({"average": True, "intercept": 1}, [1.75, 51.25, 6.25, NAN, NAN]),
        ({"max_missing": 0.5, "missing": "skip"}, [1.5, 100.5, 10.5, 100.5, 10.5]),
        ({"max_missing": 0.5, "missing": "skip", "required": "A"}, [1.5, 100.5, 10.5, NAN, 10.5]),
        ({"max_missing": 0.5, "missing": {"A": 0, "grade": "i"}}, [1.5, 100.5, 10.5, 1.5, 100.5]),
    ],
)
def test_specimen_reaches_expected_leaves_after_storing_or_writing(tmp_path, options, expected):
    signature = load_trees(tmp_path, **options)
    stored_signature = load_stored(Signature, json.loads(rfc8785.dumps(signature.to_document())))
    assert load_spec(Signature, DiskFile(write_signature(signature, tmp_path / "copy"))) == signature
    assert (tmp_path / "copy" / "trees.csv").exists()
    assert predict_cohort(stored_signature, SPECIMENS).score == pytest.approx(expected, nan_ok=True)


def test_unknown_label_is_unscored_and_other_coding_is_rejected(tmp_path):
    signature = load_trees(tmp_path, max_missing=1, missing="skip")
    scores = predict_cohort(signature, make_cohort({"A": [3] * 4}, grade=["I", "II", "III", "IV"])).score
    assert scores == pytest.approx([100.5, 10.5, 10.5, NAN], nan_ok=True)
    assert "never occurs" in get_error_message(predict_cohort, signature, make_cohort({"A": [3, 3]}, grade=["I", "2"]))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (NODE_TABLE.replace("x,y,left", "x,root,left"), {}, "has two parents"),
        (NODE_TABLE.replace("x,y,left", "x,z,left"), {}, "is absent"),
        (NODE_TABLE + "first,z,,,,,,,1\n", {}, "does not reach"),
        (NODE_TABLE + "first,x,,,,,,,1\n", {}, "two nodes with one id"),
        (NODE_TABLE.replace(",100", ","), {}, "A leaf has no value"),
        (NODE_TABLE.replace("A,2", "A,"), {}, "a threshold or labels"),
        (NODE_TABLE.replace("y,left", "y,"), {}, "`left` or `right`"),
        (NODE_TABLE, {"categories": {}}, "Add the label 'II'"),
        (NODE_TABLE, {"required": "B"}, "No tree reads 'B'"),
        (NODE_TABLE, {"max_missing": 1, "missing": {"grade": "IV"}}, "not one of its `categories`"),
    ],
    ids=range(10),
)
def test_invalid_node_table_is_rejected(tmp_path, table, options, message):
    assert message in get_error_message(load_trees, tmp_path, table, **options)


def test_inline_tree_with_cycle_is_rejected():
    tree = {"feature": ["A", "A"], "condition": [0, 0], "left": [2, 1], "right": [3, 4], "missing_left": [True, True]}
    step = {"kind": "trees", "trees": [tree | {"leaves": [1, 2, 3]}]}
    assert "with a lower number" in get_error_message(make_signature, step)


def test_widened_threshold_is_last_double_that_rounds_to_the_left():
    thresholds = np.random.default_rng(0).normal(0, 100, 1000)
    thresholds = np.concatenate([thresholds, thresholds.astype(np.float32), [0]])
    widened = widen_float32_thresholds(thresholds)
    assert (widened.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(widened, np.inf).astype(np.float32) > thresholds).all()


@pytest.mark.parametrize(
    ("estimator", "method", "missing_fraction"),
    [
        (ensemble.RandomForestClassifier(5, random_state=0), "predict_proba", 0.1),
        (ensemble.ExtraTreesRegressor(5, random_state=0), "predict", 0.1),
        (ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0), "decision_function", 0),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), "decision_function", 0.1),
    ],
)
def test_converted_estimator_matches_sklearn(estimator, method, missing_fraction):
    # Values with one decimal put new specimens on the thresholds, where rounding to single precision matters.
    data = simulate_genes(600, 4).round(1)
    is_event = data.G0 + data.G1 > 15
    data = data.mask(np.random.default_rng(1).random(data.shape) < missing_fraction)
    estimator.fit(data[:100], is_event[:100])
    step = convert_sklearn_trees(estimator, list(data.columns)) | {"max_missing": 1, "missing": "skip"}
    expected = getattr(estimator, method)(data).reshape(len(data), -1)[:, -1]
    assert compute_scores(step, make_cohort(data)) == pytest.approx(expected, abs=1e-12)
