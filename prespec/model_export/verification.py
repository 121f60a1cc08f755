"""Verification that an exported signature reproduces the scores of its source model."""

import warnings

import numpy as np
import pandas as pd

from prespec.model_export.model_adapter import ModelAdapter, make_export_error
from prespec.model_export.synthetic_inputs import mask_inputs, simulate_inputs
from registry.core.scoring.reference_score_validation import compare_scores
from registry.core.scoring.standalone import score_frame
from registry.core.specs.signature import Signature

SYNTHETIC_ROW_COUNT = 200


class Verifier:
    """A comparison of signatures with the model on every development row, every known label, and missing values."""

    def __init__(self, adapter: ModelAdapter) -> None:
        data, imputed_inputs = adapter.data, list(adapter.imputed_inputs)
        row_count = max([SYNTHETIC_ROW_COUNT, *map(len, adapter.categories.values())])
        # Synthetic rows extend beyond the data's range, to expose a model that is linear only within it.
        frames = [
            data[data.drop(columns=imputed_inputs).notna().all(axis=1)],
            simulate_inputs(adapter, row_count, sd_factor=3),
        ]
        if imputed_inputs:
            # The missing fraction increases from near 0 to 1 over the rows.
            fractions = np.geomspace(0.02, 1, row_count)[:, None]
            is_missing = np.random.default_rng(0).random((row_count, len(imputed_inputs))) < fractions
            frames.append(mask_inputs(simulate_inputs(adapter, row_count, sd_factor=1), imputed_inputs, is_missing))
        frames = [frame for frame in frames if len(frame)]
        try:
            with warnings.catch_warnings(action="ignore"):
                self.expected = np.concatenate([adapter.score(frame) for frame in frames])
                self.expected_risks = (
                    np.concatenate(list(map(adapter.predict_risk, frames))) if adapter.predict_risk else None
                )
        except ValueError as error:
            cause = str(error).strip().partition("\n")[0][:200]
            message = f"The model cannot score its own data, or synthetic rows beyond their range ({cause})."
            raise make_export_error(
                message, "Pass the data that it was fitted on. Write logarithms as `formula` steps."
            ) from error
        self.rows = pd.concat([convert_labels(frame) for frame in frames], ignore_index=True)

    def verify_signature(self, signature: Signature) -> bool:
        """Return whether `signature` gives the model's score, and any separate risk, on every verification row."""
        rows = self.rows[list(signature.inputs)]
        if self.expected_risks is not None:
            risk_signature = signature.model_copy(update={"steps": signature.steps[:-1]})
            if not compare_scores(score_frame(risk_signature, rows), self.expected_risks).all():
                return False
        return bool(compare_scores(score_frame(signature, rows), self.expected).all())


def convert_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with booleans as 0 and 1, and with NaN for every missing value, as a cohort has them."""
    columns = frame.select_dtypes(exclude=[np.float64]).astype(object)
    converted_columns = columns.where(columns.notna(), np.nan).map(
        lambda value: +value if isinstance(value, bool) else value
    )
    return pd.concat([frame.drop(columns=columns.columns), converted_columns.infer_objects()], axis=1)[frame.columns]
