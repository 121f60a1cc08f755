import numpy as np
import pytest
from scipy import optimize, special, stats

from evaluations.core.inference.effect_estimates import estimate_coefficient
from evaluations.core.stats.intervals import IDENTITY_SCALE
from evaluations.core.stats.likelihoods import Cox
from evaluations.core.stats.regression import Regression
from tests.support.input_factories import evaluate_frame, simulate_frame


def compute_penalised_loglik(x, slope):
    """Return Firth's penalised partial log-likelihood for uncensored patients, with `x` in order of event time.

    `slope` is the coefficient of `x`. Each risk set is computed independently.
    """
    differences = x - x[:, None]
    log_weights = np.where(np.triu(np.ones(differences.shape)), slope * differences, -np.inf)
    probabilities = special.softmax(log_weights, axis=1)
    information = np.sum(probabilities * (differences - np.vecdot(probabilities, differences)[:, None]) ** 2)
    return np.log(information) / 2 - special.logsumexp(log_weights, axis=1).sum()


@pytest.mark.parametrize("score", [-np.arange(20.0), -np.arange(200.0), np.append(1000, -np.arange(30.0))])
def test_firth_limits_match_profile_likelihood_under_perfect_concordance(score):
    standardized_score, unit_weights = stats.zscore(score), np.ones(len(score))
    cox_likelihood = Cox.from_outcomes(
        np.cumsum(unit_weights), unit_weights > 0, np.zeros(len(standardized_score), dtype=int), unit_weights
    )
    result = estimate_coefficient(Regression(cox_likelihood, standardized_score[None]), 0, IDENTITY_SCALE, "Cox")
    optimum = optimize.minimize_scalar(
        lambda slope: -compute_penalised_loglik(standardized_score, slope), bounds=(1, 50 * len(standardized_score))
    )
    assert result.estimate == pytest.approx(optimum.x, rel=1e-4)
    deviances = [
        2 * (-optimum.fun - compute_penalised_loglik(standardized_score, limit))
        for limit in result.interval.compute_limits(0.05)
    ]
    assert deviances == pytest.approx([stats.chi2.ppf(0.95, 1)] * 2, rel=1e-4)


@pytest.mark.parametrize("side", [1, -1])
def test_concordant_outlier_does_not_change_p_value(side):
    frame = simulate_frame(200, 1)[["score", "time", "status"]]
    outlier = (side * frame.time).idxmin()
    evaluation = evaluate_frame(frame.assign(score=frame.score.mask(frame.index == outlier, side * 5e3)))
    assert "Wald" in evaluation.find_estimate("hazard_ratio_per_sd").method
    expected = evaluate_frame(frame.drop(outlier)).find_estimate("hazard_ratio_per_sd")
    assert evaluation.find_estimate("hazard_ratio_per_sd").p == pytest.approx(expected.p, rel=1e-4)


@pytest.mark.parametrize("shifts", [(99, -99), (101, -101), (5000, -5000)])
def test_cox_derivatives_are_invariant_to_stratum_shift(shifts):
    rng = np.random.default_rng(1)
    stratum, design = np.arange(80) % 2, rng.normal(size=(1, 2, 80))
    cox_likelihood = Cox.from_outcomes(
        rng.integers(12, size=80) / 2, rng.random(80) < 0.6, stratum, rng.uniform(0.5, 2, 80)
    )
    linear_predictor, counts = rng.normal(size=(20, 80)), rng.poisson(1, (20, 80)).astype(float)
    shifted_predictor = linear_predictor + np.take(shifts, stratum)
    for actual, expected in zip(
        *(
            cox_likelihood.compute_derivatives(design, predictor, counts)
            for predictor in (shifted_predictor, linear_predictor)
        ),
        strict=True,
    ):
        assert actual == pytest.approx(expected)
    assert cox_likelihood.compute_risk(shifted_predictor, counts) == pytest.approx(
        cox_likelihood.compute_risk(linear_predictor, counts)
    )
