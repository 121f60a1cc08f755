import pytest

from registry.core.base.files import DiskFile
from registry.core.signatures.writer import write_signature
from registry.core.specs.loader import load_spec
from registry.core.specs.signature import Signature
from tests.support.signature_factories import get_error_message, load_signature_files, make_formula_step, make_signature

IDENTITY_STEP = make_formula_step("x")
TWO_GROUP_SPEC = {"cuts": [0.5], "labels": ["low", "high"]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"purpose": "predictive"}, "direction of benefit"),
        ({"benefit": "high"}, "predictive signatures only"),
        ({"steps": [IDENTITY_STEP | {"name": "a"}] * 2}, "'a' is listed twice"),
        ({"steps": [{"name": "a", "kind": "centroids"}]}, "Did you mean 'centroid'"),
        ({"risk": {"kind": "cox"}}, "requires a baseline survival"),
        ({"risk": {"kind": "cox", "baseline_survival": {"5": 0.8}}}, "a unit"),
        ({"risk": {"kind": "cox", "baseline_survival": {"1 year": 0.1, "2 years": 0.2}}}, "not risk"),
        ({"risk": {"kind": "cox", "baseline_survival": {"1 year": 0.9, "12 months": 0.8}}}, "same length"),
        ({"risk": {"kind": "cox", "baseline_survival": {"1 year": 0.9}, "at": "2 years"}}, "no baseline survival"),
        ({"risk": {"kind": "logistic", "from": "scor"}}, "Did you mean 'score'"),
        ({"groups": TWO_GROUP_SPEC | {"by": "risk"}}, "no risk model"),
        ({"groups": TWO_GROUP_SPEC | {"by": "risk", "cuts": [10]}, "risk": {"kind": "logistic"}}, "10% as 0.1"),
        ({"groups": TWO_GROUP_SPEC | {"cuts": [1, 2]}}, "3 groups"),
        ({"groups": {"cuts": [2, 1], "labels": list("abc")}}, "strictly increasing"),
        ({"groups": TWO_GROUP_SPEC | {"quantiles": [0.5]}}, "not both"),
        ({"groups": TWO_GROUP_SPEC | {"reference": "high"}}, "lowest group"),
        ({"groups": {"labels": ["low", "high"]}}, "require cut points"),
        ({"reference": {"y": {"mean": 0, "sd": 1}}}, "not one of the signature's inputs"),
        ({"test_vectors": [{"x": "high", "expected_score": 1}]}, "not a number"),
        ({"test_vectors": "vectors.csv"}, "was not provided"),
    ],
)
def test_invalid_signature_is_rejected(fields, message):
    assert get_error_message(make_signature, IDENTITY_STEP, **fields).count(message) == 1


def test_table_and_yaml_problems_are_reported_together(tmp_path):
    steps = {"name": "genes", "kind": "linear", "weights": "w.csv"}, make_formula_step("genes % 2")
    message = get_error_message(load_signature_files, tmp_path, *steps, files={"w.csv": "feature,weight\nA,high\n"})
    assert "w.csv, line 2" in message
    assert "steps[2].formula: At character 7" in message


@pytest.mark.parametrize("name", ["const", "=SUM(A1)", "1-Mar"])
def test_name_that_does_not_round_trip_in_table_is_written_inline(tmp_path, name):
    spec = make_signature({"kind": "linear", "weights": {name: 1, "B": 2}})
    assert load_spec(Signature, DiskFile(write_signature(spec, tmp_path))) == spec


def test_recipe_pathways_are_written_to_gmt_file(tmp_path):
    recipe = {"candidates": {"gmt": {"HYPOXIA": ["A", "B"]}}, "learner": {"kind": "ridge"}}
    spec = make_signature(IDENTITY_STEP, development={"recipe": recipe})
    assert load_spec(Signature, DiskFile(write_signature(spec, tmp_path))) == spec
    assert (tmp_path / "pathways.gmt").read_text() == "HYPOXIA\tna\tA\tB\n"


def test_recipe_is_loaded_from_separate_file(tmp_path):
    files = {"recipe.yaml": "{candidates: {genes: prior.txt}, learner: {kind: ridge}}", "prior.txt": "A\nB\n"}
    spec = load_signature_files(tmp_path, IDENTITY_STEP, files=files, development={"recipe": "recipe.yaml"})
    assert spec.to_document()["development"]["recipe"]["candidates"]["genes"] == ["A", "B"]
