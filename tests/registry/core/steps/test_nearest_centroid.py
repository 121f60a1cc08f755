import json

from registry.core.specs.loader import parse_spec
from registry.core.specs.signature import Signature
from tests.support.signature_factories import (
    get_error_message,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
)

CENTROIDS = {"poor": {"a": 3, "b": 2, "c": 1}, "good": {"a": 1, "b": 2, "c": 3}}
STEP = {"name": "subtype", "kind": "nearest_centroid", "centroids": CENTROIDS, "method": "spearman"}
SPECIMENS = make_cohort({"a": [9, 0, 1, 1], "b": [5, 1, 0, 1], "c": [4, 7, 1, 1]})


def test_class_order_is_preserved_when_keys_are_sorted():
    locked_document = json.loads(json.dumps(make_signature(STEP).to_document(), sort_keys=True))
    spec = parse_spec(Signature, locked_document)
    assert spec.group_labels == ("poor", "good")
    assert predict_cohort(spec, SPECIMENS).group.tolist() == [0, 1, 0, -1]


def test_reference_class_has_lowest_score():
    spec = make_signature(STEP, groups={"by": "subtype", "reference": "good"})
    prediction = predict_cohort(spec, SPECIMENS)
    assert spec.group_labels == ("good", "poor")
    assert prediction.score[:2].tolist() == prediction.group[:2].tolist() == [1, 0]


def test_formula_can_compare_classes_but_rejects_arithmetic():
    assert predict_cohort(make_signature(STEP, make_formula_step("subtype == 'poor'")), SPECIMENS).score[
        :2
    ].tolist() == [1, 0]
    assert "has no class 'bad'" in get_error_message(make_signature, STEP, make_formula_step("subtype == 'bad'"))
    assert "nominal, not numeric" in get_error_message(make_signature, STEP, make_formula_step("2 * subtype"))
