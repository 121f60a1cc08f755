import numpy as np
import pytest
from onnx import TensorProto, helper

from registry.core.sandbox.onnx_process import InvalidModelError, build_scorer
from registry.core.steps import onnx as onnx_step
from tests.support.onnx_models import build_matmul_model, build_model, make_onnx_step
from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    load_signature_files,
    make_cohort,
    make_signature,
    predict_cohort,
)

SPECIMENS = make_cohort({"b": [1, 2, NAN], "a": [10, 20, 30]})
make_node = helper.make_node


def test_inputs_are_passed_in_listed_order(tmp_path):
    files = {"m.onnx": build_matmul_model([1, -2]).SerializeToString()}
    spec = load_signature_files(
        tmp_path, {"kind": "onnx", "model": "m.onnx", "inputs": ["a", "b"], "output": "y"}, files=files
    )
    assert predict_cohort(spec, SPECIMENS).score == pytest.approx([8, 16, NAN], nan_ok=True)


def test_multiple_input_tensors_with_imputed_value():
    difference_model = build_model([make_node("Sub", ["p", "q"], ["y"])], width=1, inputs=["p", "q"])
    assert compute_scores(make_onnx_step(difference_model, max_missing=0.5, missing=5), SPECIMENS).tolist() == [
        9,
        18,
        25,
    ]


def test_model_runs_on_one_specimen_at_a_time():
    centring_model = build_model([make_node("ReduceMean", ["x"], ["m"], axes=[0]), make_node("Sub", ["x", "m"], ["y"])])
    assert compute_scores(make_onnx_step(centring_model), SPECIMENS)[:2].tolist() == [0, 0]


def build_external_data_model():
    onnx_model = build_matmul_model([1, 2])
    onnx_model.graph.initializer[0].data_location = TensorProto.EXTERNAL
    onnx_model.graph.initializer[0].external_data.add(key="location", value="weights.bin")
    return onnx_model


def build_random_branch_model():
    output = helper.make_tensor_value_info("r", TensorProto.FLOAT, None)
    branch = helper.make_graph([make_node("RandomNormal", [], ["r"], shape=[1])], "branch", [], [output])
    return build_model(
        [make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)], constants={"yes": True}
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_external_data_model().SerializeToString(), "external data"),
        (build_random_branch_model().SerializeToString(), "random results"),
        (
            build_model([make_node("Gelu", ["x"], ["y"], domain="com.microsoft")]).SerializeToString(),
            "not a standard operator",
        ),
        (build_model([make_node("Loop", ["", ""], ["y"])]).SerializeToString(), "may not terminate"),
        (build_matmul_model([1, 2, 3]).SerializeToString(), r"one specimen has shape \[1, 2]"),
        (b"not onnx", "not an ONNX file"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_invalid_model_is_rejected_before_scoring(content, message):
    with pytest.raises(InvalidModelError, match=message):
        build_scorer(content, 2, None, None)


def test_subprocess_errors_are_reported():
    assert "one of its outputs: y" in get_error_message(
        compute_scores, make_onnx_step(build_matmul_model([1, 2]), output="p"), SPECIMENS
    )
    assert "Choose one with `index`" in get_error_message(
        compute_scores, make_onnx_step(build_matmul_model([[1, 2, 3], [4, 5, 6]])), SPECIMENS
    )


def make_expand_step(shape, *extra_nodes):
    nodes = [
        make_node("Expand", ["x", "shape"], ["t0"]),
        *extra_nodes,
        make_node("ReduceSum", [f"t{len(extra_nodes)}"], ["y"]),
    ]
    return make_onnx_step(build_model(nodes, width=1, constants={"shape": np.array(shape)}), inputs=["a"])


def test_memory_limit_is_enforced():
    assert compute_scores(make_expand_step([10, 10]), SPECIMENS).tolist() == [1000, 2000, 3000]
    assert "exceeded its memory limit" in get_error_message(
        compute_scores, make_expand_step([30_000, 30_000]), SPECIMENS
    )


def test_timeout_is_enforced(monkeypatch):
    monkeypatch.setattr(onnx_step, "BASE_TIMEOUT_SECONDS", 0.5)
    products = [make_node("MatMul", [f"t{index}"] * 2, [f"t{index + 1}"]) for index in range(200)]
    assert "time limit" in get_error_message(compute_scores, make_expand_step([3000, 3000], *products), SPECIMENS)


def test_model_size_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(onnx_step, "MAX_MODEL_BYTES", 10)
    assert "exceeds the size limit" in get_error_message(make_signature, make_onnx_step(build_matmul_model([1, 2])))
