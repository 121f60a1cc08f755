"""A child process that finds tables of training rows in ONNX graphs.

It reads a JSON list of base64 models on standard input, and writes a JSON list with a description or null for each.
No description contains a value or a name from the model.

A model that memorises its training rows compares each specimen with every row of a constant table. The checks look
for the ways in which a graph can do that, and distinguish them from neural network layers and principal components.
"""

import base64
import json
import resource
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from registry.core.sandbox.onnx_process import MEMORY_LIMIT_BYTES, iter_messages

MIN_ROW_COUNT = 10
"""A smaller table is assumed to be class means or centroids, unless its operator is specific to stored rows."""

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_RESHAPING_OPERATORS = {"Cast", "CastLike", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_ARITHMETIC_OPERATORS = {"Abs", "Add", "Clip", "Div", "Max", "Mul", "Neg", "Sub"}
_PRODUCT_OPERATORS = {"Einsum", "Gemm", "MatMul"}
_KERNEL_OPERATORS = {
    *("ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "TopK", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Exp", "Pow", "Reciprocal", "Softmax", "Sqrt", *_PRODUCT_OPERATORS),
}
Array = NDArray[Any]


class Graph:
    """All nodes of a model, with those of its subgraphs and functions, and the value of each constant."""

    def __init__(self, model: onnx.ModelProto) -> None:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        self.opsets = {opset.domain: opset.version for opset in model.opset_import}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self._add_graph(model.graph)
        # The inliner skips a function whose opset differs from the model's.
        for function in model.functions:
            self._add_graph(onnx.GraphProto(node=function.node))
        shapes = [
            graph_input.type.tensor_type.shape.dim
            for graph_input in model.graph.input
            if graph_input.name not in self.constants
        ]
        self.input_width = sum(shape[-1].dim_value for shape in shapes if shape)

    def _add_graph(self, graph: onnx.GraphProto) -> None:
        for tensor in graph.initializer:
            self.constants[tensor.name] = onnx.numpy_helper.to_array(tensor)
        for node in graph.node:
            subgraphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            for subgraph in subgraphs:
                self._add_graph(subgraph)
            if not subgraphs and all(name in self.constants for name in node.input if name):
                self._fold_constant(node)
            if not all(name in self.constants for name in node.output):
                self.nodes.append(node)
                for name in node.input:
                    self.consumers[name].append(node)

    def _fold_constant(self, node: onnx.NodeProto) -> None:
        # An operator that the evaluator lacks stays in the graph as an ordinary node.
        with suppress(NotImplementedError, RuntimeError, TypeError, ValueError):
            inputs = {name: self.constants[name] for name in node.input if name}
            outputs = ReferenceEvaluator(node, opsets=self.opsets).run(None, inputs)
            self.constants.update(zip(node.output, map(np.asarray, outputs), strict=False))

    def list_constants(self, node: onnx.NodeProto) -> list[Array]:
        return [self.constants[name] for name in node.input if name in self.constants]


def find_embedded_rows(graph: Graph) -> Iterator[str]:
    """Yield a description of each table of training rows in `graph`."""
    subtraction_counts: Counter[str] = Counter()
    for node in graph.nodes:
        constants = graph.list_constants(node)
        if any(attribute.name == "support_vectors" and attribute.floats for attribute in node.attribute):
            yield "support vectors"
        elif (node.op_type == "Scan" or node.domain not in _STANDARD_DOMAINS) and any(map(_is_table, constants)):
            yield "a table of rows that it passes to a loop or a custom operator"
        elif node.op_type in ("Equal", "Mul", "Sub"):
            if any(_count_rows(value, graph.input_width) >= MIN_ROW_COUNT for value in constants):
                yield "a table of rows with which it compares each specimen"
            if node.op_type == "Sub" and any(value.size > 1 for value in constants):
                subtraction_counts.update(name for name in node.input if name not in graph.constants)
        elif node.op_type in _PRODUCT_OPERATORS and _is_kernel(node, graph):
            yield "a table of rows with which it computes a kernel or similarity"
    if max(subtraction_counts.values(), default=0) >= MIN_ROW_COUNT:
        yield "separate rows with which it compares each specimen"


def _is_table(value: Array) -> bool:
    return value.ndim > 1 and len(value) > 1 and value.dtype.kind == "f"


def _count_rows(value: Array, input_width: int) -> int:
    if not value.ndim or not value.size:
        return 0
    is_transposed = input_width in value.shape[:-1] and value.shape[-1] != input_width and input_width > 1
    return value.size // (input_width if is_transposed or input_width == 1 else value.shape[-1])


def _is_kernel(product_node: onnx.NodeProto, graph: Graph) -> bool:
    """Return whether the matrix `product_node` in `graph` computes similarities to stored rows, not a learned layer."""
    return any(
        len(rows) >= MIN_ROW_COUNT
        and not _is_orthogonal(rows)
        and (
            _has_squared_norms(rows, graph)
            or (not _has_bias(product_node, graph) and _reaches_kernel(product_node, graph))
        )
        for rows in _iter_product_tables(product_node, graph)
    )


def _iter_product_tables(product_node: onnx.NodeProto, graph: Graph) -> Iterator[Array]:
    """Yield each constant 2-D operand of the node `product_node` in `graph`, transposed to one row per output value."""
    transposed_operands = {attribute.name for attribute in product_node.attribute if attribute.i}
    for index, name in enumerate(product_node.input[:2]):
        if name in graph.constants and np.squeeze(graph.constants[name]).ndim == 2:
            table = np.squeeze(graph.constants[name]).astype(float)
            if product_node.op_type == "Einsum":
                yield table.T if len(table) == graph.input_width else table
            else:
                yield table.T if (index == 1) != (("transA", "transB")[index] in transposed_operands) else table


def _is_orthogonal(rows: Array) -> bool:
    if len(rows) > rows.shape[1]:
        return False
    unit_rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return bool(np.abs(np.triu(unit_rows @ unit_rows.T, 1)).max() < 1e-3)


@np.errstate(all="ignore")
def _has_squared_norms(rows: Array, graph: Graph) -> bool:
    """Return whether `graph` has a constant vector that is linear in the squared norms |r|² of `rows`.

    With it, the product x·r becomes the squared distance |x|² − 2 x·r + |r|².
    """
    norms = np.sum(rows**2, axis=1)
    vectors = (value.ravel() for value in graph.constants.values() if value.size == len(rows))
    return any(vector.dtype.kind == "f" and abs(np.corrcoef(vector, norms)[0, 1]) > 1 - 1e-6 for vector in vectors)


def _has_bias(node: onnx.NodeProto, graph: Graph) -> bool:
    """Return whether `node` is a Gemm or Add whose bias is a constant vector of `graph`, as in a dense layer."""
    names = {"Add": node.input[:], "Gemm": node.input[2:]}.get(node.op_type, [])
    return any(name in graph.constants and graph.constants[name].size > 1 for name in names)


def _reaches_kernel(product_node: onnx.NodeProto, graph: Graph) -> bool:
    """Return whether the output of the node `product_node` reaches a kernel operator in `graph`.

    A path that first passes through a bias or an activation function does not count.
    """
    pending_tensors, visited_tensors = [(product_node.output[0], False)], set()
    while pending_tensors:
        name, is_rescaled = pending_tensors.pop()
        for node in graph.consumers[name]:
            # Tanh is an activation function directly after a product, and the sigmoid kernel after rescaling.
            if node.op_type in _KERNEL_OPERATORS or (node.op_type == "Tanh" and is_rescaled):
                return True
            if (
                node.op_type in _RESHAPING_OPERATORS | _ARITHMETIC_OPERATORS
                and not _has_bias(node, graph)
                and node.output[0] not in visited_tensors
            ):
                visited_tensors.add(node.output[0])
                pending_tensors.append((node.output[0], is_rescaled or node.op_type in _ARITHMETIC_OPERATORS))
    return False


def _is_external_tensor(message: Any) -> bool:
    return isinstance(message, onnx.TensorProto) and bool(message.external_data or message.data_location)


def main() -> None:
    for kind, resource_limit in (
        (resource.RLIMIT_AS, MEMORY_LIMIT_BYTES),
        (resource.RLIMIT_CPU, 60),
        (resource.RLIMIT_CORE, 0),
    ):
        hard_limit = resource.getrlimit(kind)[1]
        resource.setrlimit(
            kind, (resource_limit if hard_limit == resource.RLIM_INFINITY else min(resource_limit, hard_limit),) * 2
        )
    descriptions = []
    for content in json.load(sys.stdin):
        model = onnx.load_model_from_string(base64.b64decode(content))
        # Reading a constant with external data would open a file on this machine.
        if not model.HasField("graph") or any(map(_is_external_tensor, iter_messages(model))):
            sys.exit(1)
        descriptions.append(next(find_embedded_rows(Graph(model)), None))
    json.dump(descriptions, sys.stdout)


if __name__ == "__main__":
    main()
