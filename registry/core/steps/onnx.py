"""The `onnx` step: an ONNX model evaluated in a subprocess."""

import base64
import binascii
import importlib.util
import io
import subprocess
import sys
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.sandbox import onnx_process
from registry.core.specs.base import ListOf, Name, resolve_referenced_file
from registry.core.specs.table_inlining import require_distinct
from registry.core.steps.base import Combiner, CombiningStep

MAX_MODEL_BYTES = 32 << 20
BASE_TIMEOUT_SECONDS = 20
TIMEOUT_SECONDS_PER_SPECIMEN = 0.001
DATA_URI_PREFIX = "data:application/onnx;base64,"
ONNX_ABSENT_CODE = "onnx-absent"


class Onnx(CombiningStep):
    """The output of an ONNX model, which runs in a subprocess with time and memory limits."""

    kind: Literal["onnx"] = "onnx"
    model: str = Field(repr=False)
    """The path of an ONNX file that uses only standard operators and no external data."""
    inputs: Annotated[ListOf[Name], Field(min_length=1)]
    """The column names of the model's single input tensor, in order; or one name per input tensor."""
    output: Name | None = None
    """The name of the model output to use, if there are several."""
    index: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """The zero-based index of the value to use in that output. With two values, such as class probabilities, it
    defaults to the second."""

    @field_validator("model")
    @classmethod
    def _inline_model(cls, model: str, info: ValidationInfo) -> str:
        if model.startswith(DATA_URI_PREFIX):
            content = _decode_model(model)
        else:
            with resolve_referenced_file(model, info).open() as stream:
                content = stream.read(MAX_MODEL_BYTES + 1)
        if len(content) > MAX_MODEL_BYTES:
            raise ValueError(f"The model exceeds the size limit of {MAX_MODEL_BYTES >> 20} MiB.")
        return DATA_URI_PREFIX + base64.b64encode(content).decode()

    @model_validator(mode="after")
    def _validate_inputs(self) -> Self:
        require_distinct(self.inputs, "input")
        if self.missing == "skip":
            raise ValueError("An ONNX model cannot skip an input. Set `missing` to the values to impute.")
        return self

    @property
    def content(self) -> bytes:
        return _decode_model(self.model)

    @property
    def input_names(self) -> Sequence[str]:
        return self.inputs

    def build_combiner(self) -> Combiner:
        return self._run_model

    def _run_model(self, rows: FloatArray) -> FloatArray:
        if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            raise self._build_missing_runtime_error()
        timeout_seconds = BASE_TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_SPECIMEN * len(rows)
        request = onnx_process.encode_request(self.content, rows, self.output, self.index, timeout_seconds)
        try:
            # A minimal environment hides the service's secrets from the process that parses the untrusted model.
            process = subprocess.run(  # noqa: S603
                [sys.executable, "-P", onnx_process.__file__],
                input=request,
                capture_output=True,
                timeout=timeout_seconds,
                env={"OPENBLAS_NUM_THREADS": "1"},
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise self._make_error("onnx-too-slow", "exceeded its time limit.", "Use a smaller model.") from None
        if process.returncode == onnx_process.IMPORT_FAILED_EXIT_CODE:
            raise self._build_missing_runtime_error()
        if process.returncode == onnx_process.REJECTED_EXIT_CODE:
            raise self._make_error("onnx-refused", f"cannot be used: {process.stdout.decode()}")
        if process.returncode:
            raise self._make_error(
                "onnx-failed",
                "failed, or exceeded its memory limit.",
                "Check that it runs in ONNX Runtime on one specimen.",
                detail=process.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300],
            )
        return np.load(io.BytesIO(process.stdout))

    def _build_missing_runtime_error(self) -> InputError:
        return self._make_error(ONNX_ABSENT_CODE, "needs the ONNX extra.", "Install `prespec[onnx]`.")

    def _make_error(self, code: str, reason: str, hint: str = "", detail: str = "") -> InputError:
        return InputError(Problem(code, f"The model of the step '{self.name}' {reason}", hint, detail=detail))


def _decode_model(model: str) -> bytes:
    try:
        return base64.b64decode(model.removeprefix(DATA_URI_PREFIX), validate=True)
    except binascii.Error:
        raise ValueError("The inline model is not valid base64. Provide the path of an .onnx file.") from None
