"""The true value of each estimate in a scenario's population."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import optimize, special, stats

from benchmarks.verdicts.scenarios import COMPARATOR_CORRELATION, Columns, Scenario, draw_prognostic_study
from benchmarks.verdicts.tasks import build_template_table, declare_tasks
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateTask
from evaluations.core.inference.prediction_models import FittedModel
from evaluations.core.inference.resampled_predictions import get_apparent_predictions
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey

POPULATION_FACTOR = 500
"""A population has this many times a study's patients, so a true value is known to 0.045 standard errors."""
MIN_POPULATION_SIZE = 100_000
CORRELATIONS = (0.5, 0.8, 1.0)
RANK_METRICS = ("auc", "harrell_c", "uno_c")
_COMPARATOR_SCORES, _RESIDUALS = special.ndtri(stats.qmc.Sobol(2, seed=0).random(4096)).T
_SIGNATURE_SCORES = COMPARATOR_CORRELATION * _COMPARATOR_SCORES + np.sqrt(1 - COMPARATOR_CORRELATION**2) * _RESIDUALS


def build_population_scenario(scenario: Scenario) -> Scenario:
    """Return `scenario` as one very large cohort, in which each patient has an independent site effect."""
    patient_count = max(POPULATION_FACTOR * scenario.patient_count, MIN_POPULATION_SIZE)
    site_count = patient_count if scenario.site_sd else 1
    return replace(scenario, patient_count=patient_count, site_count=site_count, is_case_control=False)


def get_exact_value(scenario: Scenario, key: EstimateKey) -> float | None:
    """Return the true value of estimate `key` if the model of `scenario` determines it exactly, and otherwise None."""
    if scenario.site_sd:
        return None
    if key in (proportions := integrate_proportions(scenario)):
        return proportions[key]
    if scenario.endpoint == "competing":
        return 1.0 if key.metric == "oe_ratio" else None
    if key.metric.endswith("ratio_per_sd"):
        return float(np.exp(scenario.slope))
    parameters = {"calibration_slope": 1.0, "calibration_intercept": 0.0, "oe_ratio": 1.0, "subgroup_interaction": 1.0}
    return parameters.get(key.metric)


@cache
def integrate_proportions(scenario: Scenario) -> dict[EstimateKey, float]:
    """Return the true risks and classification metrics of `scenario` by quadrature, which has no sampling error."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    top_fraction, bottom_fraction = scenario.top_fraction, 1 - scenario.top_fraction
    bottom_risk, top_risk = (
        float(np.average(scenario.compute_risk(scenario.slope * special.ndtri(quantiles)), weights=weights))
        for quantiles in (bottom_fraction * (nodes + 1) / 2, 1 - top_fraction * (nodes + 1) / 2)
    )
    true_positive_probability, true_negative_probability = top_fraction * top_risk, bottom_fraction * (1 - bottom_risk)
    risk = true_positive_probability + bottom_fraction * bottom_risk
    true_values = {
        EstimateKey("sensitivity"): true_positive_probability / risk,
        EstimateKey("specificity"): true_negative_probability / (1 - risk),
        EstimateKey("ppv"): top_risk,
        EstimateKey("npv"): 1 - bottom_risk,
        EstimateKey("accuracy"): true_positive_probability + true_negative_probability,
    }
    for where, subset_risk in (
        (EstimateFilter(), risk),
        (EstimateFilter(mix="target"), risk),
        (EstimateFilter(group="g0"), bottom_risk),
        (EstimateFilter(group="g1"), top_risk),
    ):
        true_values |= {EstimateKey("risk", where): subset_risk, EstimateKey("survival", where): 1 - subset_risk}
    return true_values


def compute_point_estimate(task: EstimateTask) -> float:
    output = task.compute()
    return float(compute_apparent_value(output) if isinstance(output, BootstrapStatistic) else output.estimate)


def tabulate_by_correlation(scenario: Scenario) -> dict[str, list[float]]:
    """Return a standard normal predictor's rank metrics and regression slope in `scenario`, at each of `CORRELATIONS`.

    The predictors are jointly normal, so these depend only on a predictor's correlation with the score.
    """
    rng = np.random.default_rng(1)
    columns = draw_prognostic_study(build_population_scenario(scenario), rng)
    outcomes, noise = (
        {name: columns[name] for name in ("y", "time", "status") if name in columns},
        rng.normal(size=len(columns["score"])),
    )
    table = {}
    for correlation in CORRELATIONS:
        predictor = correlation * columns["score"] + np.sqrt(1 - correlation**2) * noise
        tasks = declare_tasks(
            build_template_table(outcomes | {"score": predictor, "risk": _invert_link(scenario, predictor - 2)})
        )
        for metric in (*RANK_METRICS, "calibration_slope"):
            if EstimateKey(metric) in tasks:
                table.setdefault(metric, []).append(compute_point_estimate(tasks[EstimateKey(metric)]))
    return table


def _invert_link(scenario: Scenario, linear_predictor: FloatArray) -> FloatArray:
    return special.expit(linear_predictor) if scenario.endpoint == "binary" else -np.expm1(-np.exp(linear_predictor))


def _predict_population(scenario: Scenario, model: FittedModel, columns: Columns) -> FloatArray:
    """Return the linear predictor of `model` in the population. Its coefficients are recovered from its risks.

    `model` was fitted to `columns`, which were drawn from `scenario`.
    """
    risk = get_apparent_predictions(model).predictions.risk[0]
    linear_predictor = special.logit(risk) if scenario.endpoint == "binary" else np.log(-np.log1p(-risk))
    design = np.column_stack([np.ones(len(columns["age"])), columns["age"], columns["score"]])[model.analysis_set.rows]
    is_finite = (risk > 1e-12) & (risk < 1 - 1e-9)
    return np.linalg.lstsq(design[is_finite], linear_predictor[is_finite])[0] @ [
        np.ones(len(_COMPARATOR_SCORES)),
        _COMPARATOR_SCORES,
        _SIGNATURE_SCORES,
    ]


def _compute_performance(
    scenario: Scenario, linear_predictor: FloatArray, by_correlation: dict[str, list[float]]
) -> dict[str, float]:
    true_risk, risk = (
        scenario.compute_risk(scenario.slope * _SIGNATURE_SCORES),
        _invert_link(scenario, linear_predictor),
    )
    prevalence, is_positive, odds = (
        true_risk.mean(),
        risk >= scenario.threshold,
        scenario.threshold / (1 - scenario.threshold),
    )
    true_positive_probability, true_negative_probability = (
        np.mean(is_positive * true_risk),
        np.mean(~is_positive * (1 - true_risk)),
    )
    brier = np.mean(true_risk * (1 - risk) ** 2 + (1 - true_risk) * risk**2)
    performance = {
        "brier": brier,
        "scaled_brier": 1 - brier / (prevalence * (1 - prevalence)),
        "discrimination_slope": np.average(risk, weights=true_risk) - np.average(risk, weights=1 - true_risk),
        "oe_ratio": prevalence / risk.mean(),
        "calibration_intercept": optimize.brentq(
            lambda shift: special.expit(linear_predictor + shift).mean() - prevalence, -1e5, 1e5
        ),
        "net_benefit": true_positive_probability - odds * np.mean(is_positive * (1 - true_risk)),
        "sensitivity": true_positive_probability / prevalence,
        "specificity": true_negative_probability / (1 - prevalence),
        "ppv": true_positive_probability / is_positive.mean(),
        "npv": true_negative_probability / (1 - is_positive.mean()),
        "accuracy": true_positive_probability + true_negative_probability,
    }
    correlation = np.corrcoef(linear_predictor, _SIGNATURE_SCORES)[0, 1]
    for metric, metric_values in by_correlation.items():
        null_value = 0.5 if metric in RANK_METRICS else 0.0
        distance = np.interp(abs(correlation), [0, *CORRELATIONS], [null_value, *metric_values]) - null_value
        performance[metric] = null_value + np.sign(correlation) * distance
    performance["calibration_slope"] /= linear_predictor.std()
    return performance


def compute_fitted_values(
    scenario: Scenario,
    extended_model: FittedModel,
    established_model: FittedModel,
    columns: Columns,
    by_correlation: dict[str, list[float]],
) -> dict[str, float]:
    """Return, by metric, the population performance of the models that were fitted to `columns`.

    `extended_model` and `established_model` are the fits with and without the score. `by_correlation` comes from
    `tabulate_by_correlation` for `scenario`.
    """
    predictors = [_predict_population(scenario, model, columns) for model in (extended_model, established_model)]
    new_performance, old_performance = (
        _compute_performance(scenario, linear_predictor, by_correlation) for linear_predictor in predictors
    )
    true_values = new_performance | {
        f"delta_{metric}": new_performance[metric] - old_performance[metric] for metric in new_performance
    }
    true_risk = scenario.compute_risk(scenario.slope * _SIGNATURE_SCORES)
    new_risk, old_risk = (_invert_link(scenario, linear_predictor) for linear_predictor in predictors)

    def compute_net_moves(category_changes: FloatArray) -> tuple[float, float]:
        return np.average(category_changes, weights=true_risk), -np.average(category_changes, weights=1 - true_risk)

    event_nri, nonevent_nri = compute_net_moves(
        1.0 * (new_risk >= scenario.threshold) - (old_risk >= scenario.threshold)
    )
    continuous_moves = compute_net_moves(np.sign(new_risk - old_risk))
    return true_values | {
        "test_tradeoff": 1 / gain if (gain := true_values["delta_net_benefit"]) > 0 else np.inf,
        "nri_continuous_events": continuous_moves[0],
        "nri_continuous_nonevents": continuous_moves[1],
        "idi": true_values["delta_discrimination_slope"],
        "nri": event_nri + nonevent_nri,
        "nri_events": event_nri,
        "nri_nonevents": nonevent_nri,
        "nri_continuous": sum(continuous_moves),
    }
