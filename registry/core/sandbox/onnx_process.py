"""The subprocess of an `onnx` step. It validates a model, then runs it on one specimen at a time.

It is executed by file path and imports no Prespec module. Data are passed through pipes, never through files.
"""

import io
import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

MEMORY_LIMIT_BYTES = 2 << 30
REJECTED_EXIT_CODE = 3
"""The exit status for an error detected before any specimen was read, whose message is therefore safe to show."""
IMPORT_FAILED_EXIT_CODE = 4
"""The exit status if onnx or onnxruntime is installed but cannot be imported."""

_STANDARD_DOMAINS = {"": "", "ai.onnx": "", "ai.onnx.ml": "ai.onnx.ml"}
_RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
_DTYPES_BY_TENSOR_TYPE = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class InvalidModelError(Exception):
    """The model fails validation, or does not match the step's inputs or output."""


def encode_request(
    model: bytes, rows: NDArray[np.float64], output: str | None, index: int | None, timeout_seconds: float
) -> bytes:
    stream = io.BytesIO()
    settings = json.dumps({"output": output, "index": index, "seconds": timeout_seconds})
    np.savez(stream, model=np.frombuffer(model, np.uint8), rows=rows, settings=settings)
    return stream.getvalue()


def iter_messages(message: Any) -> Iterator[Any]:
    """Yield the protobuf `message` and all nested messages, including subgraphs and their constants."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from iter_messages(child)


def _validate_model(content: bytes) -> bytes:
    """Return the bytes `content` re-serialised, or raise InvalidModelError if it is not a supported ONNX model."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise InvalidModelError("it is not an ONNX file. Export it with a converter such as skl2onnx.")
    if model.functions:
        raise InvalidModelError("it defines local functions. Inline them with onnx.inliner.")
    for child in iter_messages(model):
        if isinstance(child, onnx.TensorProto) and (child.external_data or child.data_location):
            raise InvalidModelError("it refers to external data. Save it as one file.")
        if not isinstance(child, onnx.NodeProto):
            continue
        if child.domain not in _STANDARD_DOMAINS or not onnx.defs.has(child.op_type, _STANDARD_DOMAINS[child.domain]):
            raise InvalidModelError(f"{child.op_type[:60]!r} is not a standard operator. Export it without extensions.")
        if child.op_type in _RANDOM_OPERATORS or (child.op_type == "Dropout" and any(child.input[2:])):
            raise InvalidModelError(f"{child.op_type} gives random results. Export it for inference.")
        if child.op_type == "Loop":
            raise InvalidModelError("the Loop operator may not terminate. Export the model without it.")
    # Re-serialise, because ONNX Runtime could parse the original bytes as its own, unvalidated format.
    return bytes(model.SerializeToString())


def _create_session(content: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
        raise InvalidModelError(f"ONNX Runtime cannot load it ({str(error).strip()[:300]}).") from error


def _build_feed_function(session: Any, input_count: int) -> Callable[[NDArray[np.float64]], dict[str, Any]]:
    """Return a function that converts one specimen's row of `input_count` values to the input feed of `session`."""
    inputs = session.get_inputs()
    if len(inputs) not in (1, input_count):
        raise InvalidModelError(f"it has {len(inputs)} inputs, but the step lists {input_count}.")
    tensor_width = input_count // len(inputs)
    shapes = []
    for tensor in inputs:
        if tensor.type not in _DTYPES_BY_TENSOR_TYPE:
            raise InvalidModelError(
                f"its input {tensor.name[:60]!r} is a {tensor.type}. Export it with float or double inputs."
            )
        shapes.append((1,) * (len(tensor.shape or (1, tensor_width)) - 1) + (tensor_width,))
        if any(
            isinstance(size, int) and size != actual_size
            for size, actual_size in zip(tensor.shape, shapes[-1], strict=False)
        ):
            raise InvalidModelError(
                f"its input has the shape {tensor.shape}, but one specimen has shape {list(shapes[-1])}."
            )
    return lambda row: {
        tensor.name: tensor_values.astype(_DTYPES_BY_TENSOR_TYPE[tensor.type]).reshape(shape)
        for tensor, tensor_values, shape in zip(inputs, row.reshape(len(inputs), tensor_width), shapes, strict=True)
    }


def _resolve_output_name(session: Any, requested_name: str | None) -> str:
    names: list[str] = [output.name for output in session.get_outputs()]
    if requested_name in names or (requested_name is None and len(names) == 1):
        return requested_name or names[0]
    raise InvalidModelError(f"set `output` to one of its outputs: {', '.join(names)[:300]}.")


def _select_output_value(result: Any, index: int | None) -> float:
    if isinstance(result, list) and isinstance(result[0], dict):
        result = [probability for _, probability in sorted(result[0].items())]
    output_values = np.ravel(result)
    if output_values.dtype.kind not in "fiub":
        raise ValueError("The output contains labels, not numbers. Set `output` to the probabilities.")
    if index is None and len(output_values) > 2:
        raise ValueError(f"The output has {len(output_values)} values. Choose one with `index`.")
    return float(output_values[-1 if index is None else index])


def build_scorer(
    model: bytes, input_count: int, output: str | None, index: int | None
) -> Callable[[NDArray[np.float64]], float]:
    """Return a function that scores one specimen's row with `model`. Raise InvalidModelError if it is invalid.

    A row has `input_count` values. The score is element `index` of the model's output named `output`.
    """
    session = _create_session(_validate_model(model))
    build_feed, name = _build_feed_function(session, input_count), _resolve_output_name(session, output)
    return lambda row: _select_output_value(session.run([name], build_feed(row))[0], index)


def main() -> int:
    import resource

    payload = np.load(io.BytesIO(sys.stdin.buffer.read()))
    settings, rows = json.loads(str(payload["settings"])), payload["rows"]
    # The CPU limit applies even if the parent is killed. Disabling core dumps keeps rows off the disk.
    limits = {
        resource.RLIMIT_AS: MEMORY_LIMIT_BYTES,
        resource.RLIMIT_CPU: math.ceil(settings["seconds"]) + 1,
        resource.RLIMIT_CORE: 0,
    }
    for kind, resource_limit in limits.items():
        hard_limit = resource.getrlimit(kind)[1]
        resource.setrlimit(
            kind, (resource_limit if hard_limit == resource.RLIM_INFINITY else min(resource_limit, hard_limit),) * 2
        )
    try:
        score = build_scorer(payload["model"].tobytes(), rows.shape[1], settings["output"], settings["index"])
    except InvalidModelError as error:
        sys.stdout.buffer.write(str(error).encode())
        return REJECTED_EXIT_CODE
    except ImportError:
        return IMPORT_FAILED_EXIT_CODE
    output_values = np.full(len(rows), np.nan)
    for row_index in np.flatnonzero(~np.isnan(rows).any(axis=1)):
        output_values[row_index] = score(rows[row_index])
    response = io.BytesIO()
    np.save(response, output_values)
    sys.stdout.buffer.write(response.getvalue())
    return 0


if __name__ == "__main__":
    sys.exit(main())
