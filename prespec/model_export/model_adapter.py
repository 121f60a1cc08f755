"""A library-independent adapter for the fitted model that is being exported."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.signatures.tree_conversion import FittedEnsemble

IMPUTATION_HINT = (
    "The model scores missing values, which a signature can do only with a fixed value for each input or by a tree's "
    "own branches. Use a SimpleImputer, or pass `complete_cases=True` to leave an incomplete specimen unscored."
)


@dataclass(frozen=True)
class TreeModel:
    ensemble: FittedEnsemble
    """The trees of the adapter's score."""
    transform: Callable[[pd.DataFrame], Any]
    """Maps raw inputs to those of the learner."""
    fill_values: Mapping[str, Any]
    """The statistics of the pipeline's imputers, by the name of the input that each is presumed to replace."""
    risk_ensemble: FittedEnsemble | None = None
    """The trees of the risk, if it is not a function of the score."""


@dataclass(frozen=True)
class ModelAdapter:
    data: pd.DataFrame
    """The model's input columns in the development data."""
    score: Callable[[pd.DataFrame], FloatArray]
    """The library's own score for each row, higher where the event is more likely."""
    risk: dict[str, Any] | None
    """The signature's `risk`."""
    categories: Mapping[str, list[Any]]
    """The model's known labels for each categorical input."""
    imputed_inputs: Sequence[str] = ()
    """The inputs for which the signature must score a missing value as the model does."""
    estimator: Any = None
    """The scikit-learn estimator, if ONNX can give this score of it."""
    trees: TreeModel | None = None
    """The model's trees, if this adapter is to be exported as a `trees` step."""
    predict_risk: Callable[[pd.DataFrame], FloatArray] | None = None
    """The library's own risk for each row, if it is not a function of the score."""

    def can_score(self, rows: pd.DataFrame) -> bool:
        """Return whether the model gives a finite score for every one of `rows`."""
        try:
            with warnings.catch_warnings(action="ignore"):
                scores = self.score(rows)
        except (ValueError, TypeError):
            return False
        return len(scores) == len(rows) and bool(np.isfinite(scores).all())


def make_export_error(message: str, hint: str) -> InputError:
    return InputError(Problem("cannot-export", message, hint))
