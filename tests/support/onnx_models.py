"""Builders of small ONNX models for tests."""

import base64

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from registry.core.steps.onnx import DATA_URI_PREFIX


def build_model(nodes, width=2, constants=None, inputs=None, opsets=()):
    input_infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width]) for name in inputs or ["x"]]
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "test", input_infos, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)], tensors
    )
    imports = [helper.make_opsetid(domain, version) for domain, version in (("", 17), *opsets)]
    return helper.make_model(graph, opset_imports=imports, ir_version=9)


def build_matmul_model(weights):
    weights = np.array(weights, dtype=np.float32).reshape(len(weights), -1)
    return build_model([helper.make_node("MatMul", ["x", "w"], ["y"])], len(weights), {"w": weights})


def make_onnx_step(model, inputs=("a", "b"), **options):
    content = DATA_URI_PREFIX + base64.b64encode(model.SerializeToString()).decode()
    return {"kind": "onnx", "model": content, "inputs": list(inputs), **options}
