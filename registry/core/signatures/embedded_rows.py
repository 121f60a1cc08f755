"""Rejection of new signatures whose ONNX model contains training rows, which locking would publish."""

import importlib.util
import json
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from registry.core.base.errors import InputError, Problem
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.signature import Development, Signature
from registry.core.steps.onnx import DATA_URI_PREFIX, Onnx

TIMEOUT_SECONDS = 60
_IMPORT_ROOT = str(Path(__file__).parents[3])


def is_development_public(development: Development | None, cohort: CohortSpec | None) -> bool:
    """Return whether a signature's development data are declared public.

    `cohort`, the spec of the development cohort, takes precedence over the signature's `development` section.
    """
    return cohort.public if cohort else bool(development and development.public)


def build_embedded_rows_error(description: str) -> InputError:
    return InputError(
        Problem(
            "embedded-training-rows",
            f"{description} A locked signature is published, so this would disclose the development patients' data.",
            "Use a model that stores no training rows, such as a linear model, trees or a neural network. If anyone "
            "can already read the development data, declare it: `public: true` in the development cohort's cohort.yaml "
            "or, if the signature names no such cohort, under `development`.",
        )
    )


def check_no_embedded_rows(signature: Signature) -> None:
    """Raise InputError if an `onnx` step of `signature` contains training rows, or cannot be inspected."""
    if descriptions := list_embedded_rows(signature):
        raise build_embedded_rows_error(" ".join(descriptions))


def list_embedded_rows(signature: Signature) -> list[str]:
    """Return a sentence for each `onnx` step of `signature` that contains training rows.

    Raise InputError if one is unreadable.
    """
    steps = [step for step in signature.steps if isinstance(step, Onnx)]
    descriptions = _run_inspector(tuple(step.model for step in steps)) if steps else []
    return [
        f"The model of the step '{step.name}' embeds training rows: it contains {description}."
        for step, description in zip(steps, descriptions, strict=True)
        if description
    ]


@lru_cache(maxsize=4)
def _run_inspector(models: tuple[str, ...]) -> list[str | None]:
    if not importlib.util.find_spec("onnx"):
        message = "An `onnx` step cannot be checked for training rows, because the ONNX extra is not installed."
        raise InputError(Problem("onnx-absent", message, "Install `prespec[onnx]`, or ask the operator to."))
    try:
        # An empty environment keeps the service's secrets from a process that parses an untrusted model.
        process = subprocess.run(
            [sys.executable, "-P", "-m", "registry.core.sandbox.onnx_inspector"],
            input=json.dumps([model.removeprefix(DATA_URI_PREFIX) for model in models]).encode(),
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            env={"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": _IMPORT_ROOT},
            check=True,
        )
    except subprocess.SubprocessError:
        message = "The model of an `onnx` step cannot be checked for training rows."
        hint = "Check that it is a valid ONNX file with no external data, and within the limits on time and memory."
        raise InputError(Problem("onnx-unreadable", message, hint)) from None
    return json.loads(process.stdout)
