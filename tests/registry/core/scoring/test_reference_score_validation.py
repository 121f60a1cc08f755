import pytest

from registry.core.scoring import check_test_vectors, get_input_references
from registry.core.specs.loader import parse_spec
from registry.core.specs.signature import Signature
from tests.support.signature_factories import (
    get_error_message,
    load_signature_files,
    make_formula_step,
    make_signature,
    simulate_genes,
)

STEP = make_formula_step("`HLA-A` / 3 + (grade == '03')")


def load_with_vectors(directory, table, step=STEP):
    return load_signature_files(directory, step, test_vectors="v.csv", files={"v.csv": table})


def test_table_and_inline_vectors_load_as_equal(tmp_path):
    rows = [{"HLA-A": "1.5", "grade": "03", "expected_score": "1.5"}, {"HLA-A": 1, "grade": 2, "expected_score": 0.333}]
    spec = load_with_vectors(tmp_path, "id;HLA.A;Grade;expected_score\nv1;1,5;03;1,5\nv2;1;2;0,333\n")
    assert spec == make_signature(STEP, test_vectors=rows) == parse_spec(Signature, spec.to_document())
    check_test_vectors(spec)


@pytest.mark.parametrize(
    ("expected", "is_met"), [(0.33, True), (0.3333, True), (0.3334, False), (0.3, False), (0, False)]
)
def test_tolerance_follows_printed_decimals_with_minimum_of_two(expected, is_met):
    spec = make_signature(STEP, test_vectors=[{"HLA-A": 1, "grade": "2", "expected_score": expected}])
    if is_met:
        check_test_vectors(spec)
    else:
        assert f"vector 1 gives 0.33333333, not {expected}" in get_error_message(check_test_vectors, spec)


def test_vector_with_missing_score_fails(tmp_path):
    assert "gives no score" in get_error_message(
        check_test_vectors, load_with_vectors(tmp_path, "HLA-A,grade,expected_score\n3,NA,1\n")
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("HLA-A,expected_score\n3,1\n", "no column 'grade'"),
        ("HLA-A,grade,score\n3,2,1\n", "no column 'expected_score'"),
        ("HLA-A,grade,expected_score\n<3,2,1\n", "line 2"),
    ],
)
def test_invalid_vector_table_is_rejected(tmp_path, table, message):
    assert message in get_error_message(load_with_vectors, tmp_path, table)


def test_vectors_of_rank_step_include_all_features(tmp_path):
    data = simulate_genes(3, 10)
    table = data.assign(expected_score=data.rank(axis=1, pct=True).G2).to_csv(index_label="id")
    spec = load_with_vectors(tmp_path, table, {"kind": "gene_set", "genes": ["G2"], "method": "rank"})
    assert len(spec.test_vectors[0].inputs) == 10
    check_test_vectors(spec)


def test_input_references_follow_source_precedence(tmp_path):
    step = {"kind": "linear", "weights": dict.fromkeys("abc", 1), "center": {"a": 5, "b": 5}, "scale": {"a": 2, "b": 2}}
    vectors = [dict.fromkeys("abc", value) | {"expected_score": 0} for value in (1, 2, 3)]
    spec = load_signature_files(
        tmp_path, step, test_vectors=vectors, reference="r.csv", files={"r.csv": "feature,mean,sd\na,7,3\n"}
    )
    assert get_input_references(spec) == {"a": (7, 3, "reference"), "b": (5, 2, "scaling"), "c": (2, 1, "test-vectors")}
    assert get_input_references(make_signature(STEP)) == {}
