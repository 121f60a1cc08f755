"""The curves that the report plots, each on a fixed grid so that no point discloses a patient."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from evaluations.core.analyses.absolute_risk import estimate_probability
from evaluations.core.analyses.calibration import compute_smoothed_risk
from evaluations.core.analyses.classification import compute_treatment_benefit, get_test_harm, is_at_or_above
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    get_apparent_predictions,
    get_observed_weights,
)
from evaluations.core.results import Curve
from evaluations.core.stats.goodness_of_fit import assign_quantile_groups
from registry.core.base.array_types import BoolArray, FloatArray

BIN_COUNT = 20


def build_curves(analysis_sets: Sequence[AnalysisSet]) -> list[Curve]:
    """Return all curves. `analysis_sets` has the full set for each endpoint and horizon, the main one first."""
    main_set = analysis_sets[0]
    curves: list[Curve] = []

    def add_curves(build_curve: Callable[..., Iterator[Curve]], subject: AnalysisSet | PredictionModel) -> None:
        with suppress(NotEstimableError):
            curves.extend(build_curve(subject))

    for analysis_set in analysis_sets:
        for build_curve in analysis_set.endpoint.type.estimation.iter_curve_builders(analysis_set):
            with suppress(NotEstimableError):
                curves.append(build_curve())
    if not main_set.endpoint.type.has_events:
        return curves
    for model in _iter_locked_models(main_set):
        add_curves(iter_roc_curves, model)
        if model.predicts_risk:
            add_curves(iter_calibration_curves, model)
            add_curves(_build_decision_curve, model)
    if LockedModel(main_set).predicts_risk:
        add_curves(_build_grouped_calibration, main_set)
        add_curves(_build_treat_all_curve, main_set)
    # The histograms count the sample's patients, so they would be neither weighted nor truncated.
    if not main_set.has_declared_design:
        add_curves(_build_score_histograms, main_set)
    return curves


def round_curve_values(coordinates: FloatArray | Sequence[float]) -> list[float | None]:
    return [round(float(value), 4) if np.isfinite(value) else None for value in coordinates]


def _iter_locked_models(analysis_set: AnalysisSet) -> Iterator[LockedModel]:
    """Yield the signature and any comparator on `analysis_set`. Fitted models' curves would be optimistic."""
    yield LockedModel(analysis_set)
    if comparator := analysis_set.patient_table.comparator:
        yield LockedModel(analysis_set.select_patients(~np.isnan(comparator.score)), "comparator")


def iter_roc_curves(model: PredictionModel) -> Iterator[Curve]:
    model.analysis_set.require_both_classes()
    weighted_predictions, grid = get_apparent_predictions(model), np.arange(51) / 50
    score_rank = np.unique(-weighted_predictions.predictions.score[0], return_inverse=True)[1]
    false_positives, true_positives = (
        np.append(0, np.cumsum(np.bincount(score_rank, ipcw_weights[0])))
        for ipcw_weights in (weighted_predictions.weighted.controls, weighted_predictions.weighted.cases)
    )
    true_positive_rates = round_curve_values(
        np.interp(grid, false_positives / false_positives[-1], true_positives / true_positives[-1])
    )
    yield Curve(
        kind="roc",
        where=model.analysis_set.where.replace_fields(model=model.label),
        n=len(score_rank),
        x=grid.tolist(),
        y=true_positive_rates,
    )


def _build_risk_grid(risk: FloatArray, point_count: int) -> FloatArray:
    """Return the interior points of `point_count` equal steps from 0 to a round upper limit.

    The limit is at or above the 99th percentile of `risk`.
    """
    max_risk = next(
        max_risk for max_risk in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if np.quantile(risk, 0.99) <= max_risk
    )
    return max_risk * np.arange(1, point_count) / point_count


def iter_calibration_curves(model: PredictionModel) -> Iterator[Curve]:
    model.analysis_set.require_absolute_risks()
    model.analysis_set.require_both_classes()
    weighted_predictions = get_apparent_predictions(model)
    risk = weighted_predictions.predictions.risk[0]
    grid, (min_risk, max_risk) = _build_risk_grid(risk, 100), np.quantile(risk, [0.01, 0.99])
    grid = grid[(grid >= min_risk) & (grid <= max_risk)]
    if len(grid) > 1:
        smoothed_risks, where = (
            round_curve_values(compute_smoothed_risk(weighted_predictions, grid)[0]),
            model.analysis_set.where.replace_fields(model=model.label),
        )
        yield Curve(kind="calibration", where=where, n=len(risk), x=grid.tolist(), y=smoothed_risks)


def _build_grouped_calibration(analysis_set: AnalysisSet) -> Iterator[Curve]:
    analysis_set.require_absolute_risks()
    risk, group = (
        get_apparent_predictions(LockedModel(analysis_set)).predictions.risk[0],
        np.full(len(analysis_set.patient_table), -1),
    )
    group[analysis_set.rows] = assign_quantile_groups(risk, min(max(len(analysis_set) // 40, 2), 10))
    points = []
    for code in np.unique(group[analysis_set.rows]):
        with suppress(NotEstimableError):
            subset, mask = analysis_set.select_patients(group == code), group[analysis_set.rows] == code
            observed_risk = estimate_probability(subset, True)
            limits = (
                observed_risk.interval.compute_limits(analysis_set.patient_table.inputs.plan.alpha)
                if observed_risk.interval
                else (np.nan,) * 2
            )
            points.append(
                (
                    np.average(risk[mask], weights=analysis_set.weights[mask]),
                    observed_risk.estimate,
                    *limits,
                    len(subset),
                )
            )
    if points:
        mean_risks, observed_risks, lower_limits, upper_limits, counts = np.transpose(points)
        series = {
            "x": round_curve_values(mean_risks),
            "y": round_curve_values(observed_risks),
            "lower": round_curve_values(lower_limits),
            "upper": round_curve_values(upper_limits),
        }
        yield Curve(kind="calibration-groups", n=len(analysis_set), counts=counts.astype(int).tolist(), **series)


def _build_net_benefit_curve(
    analysis_set: AnalysisSet, classify: Callable[[float], BoolArray], test_harm: float = 0, **fields: object
) -> Curve:
    analysis_set.require_absolute_risks()
    risks = analysis_set.patient_table.signature.risks.get(analysis_set.horizon)
    grid = _build_risk_grid(np.ones(1) if risks is None else risks[analysis_set.endpoint.rows], 50)
    net_benefits = [
        compute_treatment_benefit(get_observed_weights(analysis_set), classify(threshold), threshold)[0] - test_harm
        for threshold in grid
    ]
    counts = [int(classify(threshold).sum()) for threshold in grid]
    return Curve(
        kind="decision",
        n=len(analysis_set),
        x=grid.tolist(),
        y=round_curve_values(net_benefits),
        counts=counts,
        **fields,
    )


def _build_decision_curve(model: PredictionModel) -> Iterator[Curve]:
    model.analysis_set.require_patients()
    risk, where = (
        get_apparent_predictions(model).predictions.risk,
        model.analysis_set.where.replace_fields(model=model.label),
    )
    yield _build_net_benefit_curve(
        model.analysis_set, lambda threshold: is_at_or_above(risk, threshold), get_test_harm(model), where=where
    )


def _build_treat_all_curve(analysis_set: AnalysisSet) -> Iterator[Curve]:
    yield _build_net_benefit_curve(
        analysis_set, lambda _: np.ones((1, len(analysis_set)), dtype=bool), label="treat all"
    )


def _build_score_histograms(analysis_set: AnalysisSet) -> Iterator[Curve]:
    """Yield the score histograms of `analysis_set`, with a rounded bin width.

    Extreme scores are counted in the outer bins, so that no individual score is disclosed.
    """
    analysis_set.require_patients()
    score = analysis_set.patient_table.signature.score[analysis_set.rows]
    min_score, max_score = np.quantile(score, [0.01, 0.99])
    min_width = (
        (max_score - min_score) / BIN_COUNT
        if max_score - min_score > 1e-9 * abs(max_score)
        else max(abs(max_score), 1.0)
    )
    width = next(step for step in 10 ** np.floor(np.log10(min_width)) * np.array([1, 2, 5, 10]) if step >= min_width)
    first_bin, last_bin = np.round([min_score / width, max_score / width])
    bins = (np.clip(np.round(score / width), first_bin, last_bin) - first_bin).astype(int)
    is_censored = ~analysis_set.case & ~analysis_set.control
    for label, mask in {"event": analysis_set.case, "no event": analysis_set.control, "censored": is_censored}.items():
        if mask.any():
            counts = np.bincount(bins[mask], minlength=int(last_bin - first_bin) + 1)
            bin_positions, bin_proportions = (
                (np.arange(first_bin, last_bin + 1) * width).tolist(),
                round_curve_values(counts / mask.sum()),
            )
            yield Curve(
                kind="scores",
                label=label,
                n=int(mask.sum()),
                x=bin_positions,
                y=bin_proportions,
                counts=counts.tolist(),
            )
