"""Export of a fitted model as a signature that can be locked."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from prespec.model_export.estimator_parts import find_row_storing_estimator
from prespec.model_export.from_lifelines import adapt_cox_model
from prespec.model_export.from_sklearn import adapt_estimator, iter_onnx_steps
from prespec.model_export.linear_weights import build_linear_steps
from prespec.model_export.missing_values import find_imputed_inputs
from prespec.model_export.model_adapter import IMPUTATION_HINT, ModelAdapter, TreeModel, make_export_error
from prespec.model_export.synthetic_inputs import get_numeric_inputs, simulate_inputs
from prespec.model_export.tree_steps import build_tree_steps
from prespec.model_export.verification import Verifier, convert_labels
from registry.core.base.errors import InputError
from registry.core.base.files import DiskFile
from registry.core.signatures.embedded_rows import (
    build_embedded_rows_error,
    check_no_embedded_rows,
    is_development_public,
)
from registry.core.signatures.writer import write_signature
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import load_spec, parse_spec
from registry.core.specs.reference_scores import EXPECTED_SCORE_COLUMN
from registry.core.specs.signature import Development, Signature

TEST_VECTOR_COUNT = 10


def export(
    model: Any,
    data: pd.DataFrame,
    out: str | Path,
    *,
    event: Any = None,
    horizons: str | Sequence[str] = (),
    unit: str | None = None,
    complete_cases: bool = False,
    **fields: Any,
) -> Path:
    """Write `model`, which is fitted, to `out`/signature.yaml.

    It is a scikit-learn, XGBoost, LightGBM or scikit-survival estimator or pipeline, or a lifelines CoxPHFitter.
    `data` is the DataFrame that it was fitted on. `fields` are the other keys of signature.yaml, of which `name`,
    `purpose` and `population` are required. For a classifier, `event` is the class that means the event, unless the
    classes are 0 and 1. For a survival model, `horizons` are the times at which to give a risk, and `unit` is that of
    its durations. If `complete_cases` is true, the model's imputation is left out, and a specimen with a missing input
    gets no score.

    Raise InputError, and write nothing, unless the signature gives the model's scores on every row of `data`, every
    label that the model knows and missing values; or if it would publish training rows that are not declared public.
    """
    if not isinstance(data, pd.DataFrame) or not all(isinstance(name, str) for name in data.columns):
        raise make_export_error(
            "`data` must be a DataFrame with string column names.",
            "Pass a DataFrame with a named column for each feature.",
        )
    horizons = [horizons] if isinstance(horizons, str) else horizons
    if type(model).__module__.startswith("lifelines."):
        adapters = [adapt_cox_model(model, data, horizons, unit)]
    else:
        adapters = adapt_estimator(model, data, event, horizons, unit)
    is_public = _is_declared_public(fields.get("development"), Path(out))
    storing_class = None if is_public else find_row_storing_estimator(model)
    # A linear model can still be written as weights, which hold none of the rows that it stores.
    adapters = [
        replace(
            adapter,
            imputed_inputs=[] if complete_cases else find_imputed_inputs(adapter),
            estimator=None if storing_class else adapter.estimator,
        )
        for adapter in adapters
    ]
    try:
        adapter, signature = _find_signature(adapters, fields)
    except InputError as error:
        if storing_class and error.problems[0].code == "cannot-export":
            raise build_embedded_rows_error(f"The model embeds training rows in its {storing_class}.") from None
        raise
    if not is_public:
        check_no_embedded_rows(signature)
    document = _build_reference_fields(adapter, signature) | {
        "steps": signature.to_document()["steps"],
        "risk": adapter.risk,
    }
    return write_signature(parse_spec(Signature, document | fields), Path(out))


def _is_declared_public(development_document: Any, output_directory: Path) -> bool:
    development_record = None if development_document is None else parse_spec(Development, development_document)
    path = output_directory / development_record.cohort if development_record and development_record.cohort else None
    # A registry id cannot be looked up here. The registry checks that cohort when the signature is registered.
    return is_development_public(
        development_record, load_spec(CohortSpec, DiskFile(path)) if path and path.is_file() else None
    )


def _find_signature(adapters: Sequence[ModelAdapter], fields: dict[str, Any]) -> tuple[ModelAdapter, Signature]:
    """Return the first of `adapters` for which a signature passes verification, with that signature.

    `fields` are the other keys of signature.yaml.
    """
    for adapter in adapters:
        verifier = Verifier(adapter)
        for steps in _iter_candidate_steps(adapter):
            signature = parse_spec(Signature, {"steps": steps} | fields | {"risk": None, "groups": None})
            if verifier.verify_signature(signature):
                return adapter, signature
    hints = ["Give each category the dtype `category`. Write splines, products and logarithms as `formula` steps."]
    hints += [IMPUTATION_HINT] if adapters[-1].imputed_inputs else []
    raise make_export_error("No signature was found that reproduces this model's scores.", " ".join(hints))


def _iter_candidate_steps(adapter: ModelAdapter) -> Iterator[list[dict[str, Any]]]:
    if adapter.trees:
        yield from _list_tree_candidates(adapter, adapter.trees)
        return
    # A transformer may reject the mean of a discrete input, which shows that the model is not linear in it.
    with suppress(ValueError):
        if steps := build_linear_steps(adapter):
            yield steps
    yield from iter_onnx_steps(adapter)


def _list_tree_candidates(adapter: ModelAdapter, trees: TreeModel) -> list[list[dict[str, Any]]]:
    # The search for thresholds passes extreme values, which a transformer may reject or warn about.
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        return [build_tree_steps(adapter, trees)]
    return []


def _build_reference_fields(adapter: ModelAdapter, signature: Signature) -> dict[str, Any]:
    """Return the `test_vectors` and `reference` fields of `signature`.

    The signature is public, so the test vectors are synthetic. Their expected scores come from the model of `adapter`.
    """
    inputs = list(signature.inputs)
    rows = simulate_inputs(adapter, TEST_VECTOR_COUNT, sd_factor=1)
    vectors = convert_labels(rows[inputs]).assign(**{EXPECTED_SCORE_COLUMN: adapter.score(rows)})
    numeric_inputs = get_numeric_inputs(adapter).filter(items=inputs)
    reference = pd.DataFrame({"mean": numeric_inputs.mean(), "sd": numeric_inputs.std()}).dropna()
    return {"test_vectors": vectors.to_dict("records"), "reference": reference.to_dict("index")}
