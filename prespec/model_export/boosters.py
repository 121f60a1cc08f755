"""XGBoost's and LightGBM's models, which are recognised without importing either library."""

from typing import Any, Literal

import numpy as np

from prespec.model_export.from_lightgbm import read_lightgbm_ensemble
from prespec.model_export.from_xgboost import get_xgboost_objective, read_xgboost_ensemble
from prespec.model_export.model_adapter import make_export_error
from registry.core.base.array_types import FloatArray
from registry.core.signatures.tree_conversion import FittedEnsemble


class BoosterRegressor:
    """The scikit-learn interface of `booster`, a model from `xgboost.train` or `lightgbm.train`."""

    def __init__(self, booster: Any) -> None:
        self.booster_ = booster
        is_xgboost = hasattr(booster, "inplace_predict")
        self._predict = booster.inplace_predict if is_xgboost else booster.predict
        self.n_features_in_ = booster.num_features() if is_xgboost else booster.num_feature()
        self.feature_names_in_ = booster.feature_names if is_xgboost else booster.feature_name()

    def predict(self, rows: Any) -> FloatArray:
        predictions = self._predict(rows)
        if predictions.ndim > 1:
            raise make_export_error(
                f"The model has {predictions.shape[1]} outputs.", "Fit it on one outcome, or two classes."
            )
        return predictions


class BoosterClassifier(BoosterRegressor):
    classes_ = np.array([0, 1])

    def predict_proba(self, rows: Any) -> FloatArray:
        probabilities = self.predict(rows)
        return np.column_stack([1 - probabilities, probabilities])


def wrap_booster(model: Any) -> Any:
    """Return `model`, with scikit-learn's interface if it is a `Booster`."""
    if not hasattr(model, "dump_model"):
        return model
    regressor = BoosterRegressor(model)
    ensemble = read_booster_ensemble(regressor)
    return BoosterClassifier(model) if ensemble and ensemble.link == "logit" else regressor


def find_booster(learner: Any, library: Literal["xgboost", "lightgbm"]) -> Any:
    """Return the `Booster` of `learner` if it is from `library`, or else None."""
    booster = learner.get_booster() if hasattr(learner, "get_booster") else getattr(learner, "booster_", None)
    return booster if type(booster).__module__.partition(".")[0] == library else None


def read_booster_ensemble(learner: Any) -> FittedEnsemble | None:
    if (booster := find_booster(learner, "xgboost")) is not None:
        return read_xgboost_ensemble(booster, learner)
    return None if (booster := find_booster(learner, "lightgbm")) is None else read_lightgbm_ensemble(booster)


def is_xgboost_aft(learner: Any) -> bool:
    booster = find_booster(learner, "xgboost")
    return booster is not None and get_xgboost_objective(booster) == "survival:aft"
