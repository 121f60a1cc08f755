"""Estimate tasks, which analyses declare, and the types that computing one returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.inference.resampled_predictions import PredictionModel
from evaluations.core.metrics import METRICS, Metric
from evaluations.core.results import Curve
from evaluations.core.stats.empirical_likelihood import Influence
from evaluations.core.stats.intervals import (
    FISHER_SCALE,
    IDENTITY_SCALE,
    LOG_SCALE,
    LOGIT_SCALE,
    ClopperPearson,
    Envelope,
    Interval,
    Scale,
)
from evaluations.core.stats.meta_analysis import Linearization
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import EstimateKey


@dataclass(frozen=True)
class Decision:
    """How a hypothesis on an estimate is decided, where its reported interval or p is not calibrated.

    The callables run only for estimates that a hypothesis names.
    """

    method: str
    build_interval: Callable[[], Interval] | None = None
    compute_p: Callable[[], float] | None = None
    """The two-sided p for `significant`. The default is the larger of the estimate's p and the interval's."""
    is_exact: bool = False
    """Whether the interval decides alone. Otherwise the reported interval must also exclude the bound."""

    @classmethod
    def for_proportion(cls, interval: ClopperPearson) -> "Decision":
        return cls("Clopper-Pearson", lambda: interval, is_exact=True)

    @classmethod
    def for_one_sided_test(cls, method: str, compute_p: Callable[[], float]) -> "Decision":
        """Return a decision that doubles the p-value from `compute_p`, to test at alpha / 2.

        `method` names the test. Use this decision for a claim that every rejection meets, because no check of direction
        then halves its error rate.
        """
        return cls(f"{method}, at half of alpha", compute_p=lambda: min(2 * compute_p(), 1.0))


@dataclass(frozen=True)
class EstimateResult:
    estimate: float
    method: str
    interval: Interval | None = None
    p: float | None = None
    favourable: bool | None = None
    """Whether the effect is in the declared direction, if comparison with the null value cannot determine that."""
    details: Mapping[str, Any] = field(default_factory=dict)
    no_interval_reason: str | None = None
    """The reason why `interval` is None."""
    curves: Sequence[Curve] = ()
    reverses_score: bool = False
    """Whether the estimate is the gain from a fitted model in which a higher score lowers the event probability."""
    decision: Decision | None = None
    """None if `interval` and `p` decide a hypothesis."""
    class_size: int | None = None
    """For a bootstrap interval, the number of events, or of non-events if that is smaller."""
    linearization: Linearization | None = None
    """The linearization with which a site's or cohort's estimate enters a pooled estimate."""
    value_range: tuple[float, float] | None = None
    """The range of the estimate, if it is not that of its metric."""


@dataclass(frozen=True, eq=False)
class BootstrapStatistic:
    """A statistic with a bootstrap interval. It takes one `WeightedPredictions` for each of `models`."""

    statistic: Callable[..., FloatArray]
    models: tuple[PredictionModel, ...]
    method: str
    trials: Callable[[], float] | None = None
    """For a probability, a conservative count of independent trials, used if the resamples have no variance."""
    details: Mapping[str, Any] = field(default_factory=dict)
    reverses_score: bool = False
    influence: Callable[..., Influence] | None = None
    """The influence function. It takes the same arguments as `statistic`."""
    pooling_weight: float | None = None
    """For a concordance, a weight that does not depend on the scores."""
    summarize: Callable[[FloatArray], EstimateResult] | None = None
    """Maps the resampled values to the result, for a statistic whose interval does not depend on an event count."""


@dataclass(frozen=True)
class DerivedEstimate:
    """An estimate derived from other results. `combine_results` receives the computed `sources`."""

    sources: Sequence[EstimateKey]
    combine_results: Callable[[list[EstimateResult]], EstimateResult]
    is_transformation: bool = False
    """Whether it is a function of one source, and so is applied after that source is pooled over imputations."""


TaskOutput = EstimateResult | BootstrapStatistic | DerivedEstimate


@dataclass(frozen=True, eq=False)
class EstimateTask:
    key: EstimateKey
    analysis_set: AnalysisSet
    """The analysis set of the estimate."""
    compute: Callable[[], TaskOutput]
    """The function that computes the estimate from the outcomes. It may raise NotEstimableError."""

    def count_events(self) -> int:
        """Return the event count of `analysis_set` in the period that the metric covers."""
        return int(np.sum(self.analysis_set.case if METRICS[self.key.metric].at_horizon else self.analysis_set.event))


def build_decision_interval(result: EstimateResult) -> Interval | None:
    """Return the interval that decides a hypothesis on `result`, or None if there is none."""
    decision = result.decision
    if result.interval is None or decision is None or decision.build_interval is None:
        return result.interval
    interval = decision.build_interval()
    return interval if decision.is_exact else Envelope((result.interval, interval))


def get_metric_scale(metric: Metric) -> Scale:
    """Return the scale on which estimates of `metric` are pooled and compared."""
    return {"probability": LOGIT_SCALE, "ratio": LOG_SCALE, "correlation": FISHER_SCALE}.get(
        metric.scale, IDENTITY_SCALE
    )


def declare_estimate(
    metric: str, analysis_set: AnalysisSet, compute: Callable[..., TaskOutput], /, *arguments: Any, **filter_fields: Any
) -> EstimateTask:
    """Return a task that estimates `metric` by running `compute(analysis_set, *arguments)`.

    `filter_fields` are added to the `where` of `analysis_set`, to form the estimate's key.
    """
    return EstimateTask(
        EstimateKey(metric, analysis_set.where.replace_fields(**filter_fields)),
        analysis_set,
        partial(compute, analysis_set, *arguments),
    )


def declare_model_estimate(
    metric: str, model: PredictionModel, compute: Callable[..., TaskOutput], /, *arguments: Any, **filter_fields: Any
) -> EstimateTask:
    """Return a task that runs `compute(model, *arguments)`, to estimate the performance of `model`.

    `metric` and `filter_fields` define the estimate's key; `filter_fields` extend the analysis set's `where`.
    """
    where = model.analysis_set.where.replace_fields(**({"model": model.label} | filter_fields))
    return EstimateTask(EstimateKey(metric, where), model.analysis_set, partial(compute, model, *arguments))
