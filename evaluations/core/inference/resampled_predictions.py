"""A model's predictions on a batch of resamples.

A resample is a vector of counts, and the original data are the resample whose counts are all 1. A statistic is
therefore written once, as a function from `WeightedPredictions` to one value per resample.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import wraps
from typing import Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.caching import cached_property
from evaluations.core.stats.concordance import Ranks, rank_scores
from registry.core.base.array_types import FloatArray, IntArray

P = ParamSpec("P")
T = TypeVar("T")
Instance = TypeVar("Instance")


def memoize_on_instance(function: Callable[Concatenate[Instance, P], T]) -> Callable[Concatenate[Instance, P], T]:
    """Cache the results of `function` on its first argument, so that statistics share one computation."""

    @wraps(function)
    def wrapper(instance: Instance, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        cache: dict[Hashable, T] = vars(instance).setdefault("_shared", {})
        key = (function, *arguments, *keywords.items())
        if key not in cache:
            cache[key] = function(instance, *arguments, **keywords)
        return cache[key]

    return wrapper


@dataclass(frozen=True, eq=False)
class WeightedPatients:
    """An analysis set with one row of `counts` per resample."""

    analysis_set: AnalysisSet
    counts: FloatArray

    @cached_property
    def weights(self) -> FloatArray:
        """The counts, times the sampling weights."""
        return (
            self.counts * self.analysis_set.weights if self.analysis_set.sampling.is_outcome_dependent else self.counts
        )

    @cached_property
    def total(self) -> FloatArray:
        return self.weights.sum(axis=1)

    @cached_property
    def ipcw_weights(self) -> FloatArray:
        """The inverse probability of censoring weights at the horizon, times `weights`."""
        return self.analysis_set.endpoint.type.analysis.compute_outcome_weights(self.analysis_set, self.weights)

    @cached_property
    def cases(self) -> FloatArray:
        return self.ipcw_weights * self.analysis_set.case

    @cached_property
    def controls(self) -> FloatArray:
        return self.ipcw_weights - self.cases

    @cached_property
    def observed(self) -> FloatArray:
        return self.cases.sum(axis=1) / self.total


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions for an analysis set: one row per refit, or a single row for a locked model."""

    analysis_set: AnalysisSet
    score: FloatArray
    optional_risk: FloatArray | None
    stratum: IntArray | None = None
    """The strata within which patients are compared. Defaults to the cohort, so that platform shifts have no effect."""
    group: IntArray | None = None
    """The group codes of a locked model that has groups."""

    @property
    def risk(self) -> FloatArray:
        assert self.optional_risk is not None, "Risk estimates require a model that predicts a risk."
        return self.optional_risk

    @cached_property
    def ranks(self) -> Ranks:
        return rank_scores(
            self.score,
            self.analysis_set.patient_table.cohort[self.analysis_set.rows] if self.stratum is None else self.stratum,
        )


class PredictionModel(Protocol):
    @property
    def analysis_set(self) -> AnalysisSet: ...

    @property
    def label(self) -> str | None:
        """The value of `where.model` for this model."""

    @property
    def is_fitted(self) -> bool:
        """Whether the model is fitted to this analysis set, so that its apparent performance is optimistic."""

    @property
    def predicts_risk(self) -> bool: ...

    def predict(self, training: WeightedPatients) -> Predictions: ...


@dataclass(frozen=True, eq=False)
class WeightedPredictions:
    weighted: WeightedPatients
    predictions: Predictions
    original: "WeightedPredictions | None"
    """The same model on the original data, whose fits initialize those on resamples. None for the original data."""

    @property
    def analysis_set(self) -> AnalysisSet:
        return self.weighted.analysis_set


@memoize_on_instance
def get_observed_weights(analysis_set: AnalysisSet) -> WeightedPatients:
    return WeightedPatients(analysis_set, np.ones((1, len(analysis_set))))


def get_apparent_predictions(model: PredictionModel) -> WeightedPredictions:
    """Return the predictions of `model` on the original data."""
    return _predict_apparent(model.analysis_set, model)


@memoize_on_instance
def _predict_apparent(analysis_set: AnalysisSet, model: PredictionModel) -> WeightedPredictions:
    return WeightedPredictions(
        get_observed_weights(analysis_set), model.predict(get_observed_weights(analysis_set)), None
    )


@dataclass(frozen=True, eq=False)
class ResampleBatch:
    """A batch of bootstrap resamples of all patients analysed for one endpoint."""

    counts: FloatArray

    @memoize_on_instance
    def get_weights(self, analysis_set: AnalysisSet) -> WeightedPatients:
        is_full_set = len(analysis_set) == self.counts.shape[1]
        return WeightedPatients(
            analysis_set, self.counts if is_full_set else self.counts.take(analysis_set.endpoint_indices, axis=1)
        )

    @memoize_on_instance
    def predict_on_resamples(self, model: PredictionModel) -> WeightedPredictions:
        """Return the predictions of `model` on each resample, refitting it to the resample if `is_fitted`."""
        original_predictions, weighted_patients = get_apparent_predictions(model), self.get_weights(model.analysis_set)
        return WeightedPredictions(
            weighted_patients,
            model.predict(weighted_patients) if model.is_fitted else original_predictions.predictions,
            original_predictions,
        )

    @memoize_on_instance
    def predict_on_original(self, model: PredictionModel) -> WeightedPredictions:
        """Return the predictions on the original data of `model` as refitted on each resample of this batch."""
        original_predictions = get_apparent_predictions(model)
        return (
            WeightedPredictions(
                original_predictions.weighted, self.predict_on_resamples(model).predictions, original_predictions
            )
            if model.is_fitted
            else original_predictions
        )
