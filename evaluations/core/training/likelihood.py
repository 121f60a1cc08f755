"""The logistic, Cox and normal likelihoods, as functions of the linear predictor.

These use matrix products and are optimized for one fit with up to thousands of columns. The likelihoods in `stats` are
optimized for thousands of resamples of a few columns, and use Efron's tie correction; these use Breslow's, as glmnet
does.
"""

import numpy as np
from scipy.special import expit

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.cohorts.cohort import EVENT, Outcome

MIN_LOG_RISK = -500.0


class Logistic:
    has_intercept = True

    def __init__(self, outcome: Outcome) -> None:
        self.events = (outcome.status == EVENT).astype(float)

    def compute_loss(self, predictor: FloatArray) -> float:
        """Return the negative log likelihood at the linear predictor `predictor`."""
        return float(np.logaddexp(0, predictor).sum() - self.events @ predictor)

    def compute_residuals(self, predictor: FloatArray) -> FloatArray:
        """Return observed minus expected events, the gradient of the log likelihood with respect to `predictor`."""
        return self.events - expit(predictor)

    def compute_information(self, design: FloatArray, predictor: FloatArray) -> FloatArray:
        risk = expit(predictor)
        weighted_design = design * np.sqrt(risk * (1 - risk))[:, None]
        return weighted_design.T @ weighted_design


class Cox:
    """The Cox partial likelihood with Breslow's tie correction, as in glmnet. Competing events are censored."""

    has_intercept = False

    def __init__(self, outcome: Outcome) -> None:
        years = outcome.get_years()
        self.events = (outcome.status == EVENT).astype(float)
        self.order = np.argsort(-years, kind="stable")
        """Row indices by descending time, so that every risk set is a prefix."""
        negated_times = -years[self.order]
        self.ends = np.searchsorted(negated_times, negated_times[self.events[self.order] > 0], side="right") - 1
        """For each event, the last index of its risk set in `order`."""

    def compute_loss(self, predictor: FloatArray) -> float:
        """Return the negative log partial likelihood at the linear predictor `predictor`."""
        _, risk_set_totals = self._compute_relative_risks(predictor)
        return float(np.log(risk_set_totals).sum() - self.events @ (predictor - predictor.max()))

    def compute_residuals(self, predictor: FloatArray) -> FloatArray:
        """Return observed minus expected events, the gradient of the log partial likelihood at `predictor`."""
        return self.events - self.compute_expected_events(predictor)

    def compute_expected_events(self, predictor: FloatArray) -> FloatArray:
        risks, risk_set_totals = self._compute_relative_risks(predictor)
        hazard_increments = np.bincount(self.ends, 1 / risk_set_totals, len(risks))
        expected = np.empty(len(risks))
        expected[self.order] = risks * np.cumsum(hazard_increments[::-1])[::-1]
        return expected

    def compute_information(self, design: FloatArray, predictor: FloatArray) -> FloatArray:
        risks, risk_set_totals = self._compute_relative_risks(predictor)
        means = np.cumsum(design[self.order] * risks[:, None], axis=0)[self.ends] / risk_set_totals[:, None]
        weighted_design = design * np.sqrt(self.compute_expected_events(predictor))[:, None]
        return weighted_design.T @ weighted_design - means.T @ means

    def compute_baseline_hazard(self, predictor: FloatArray, is_included: BoolArray) -> float:
        """Return Breslow's cumulative hazard at a predictor of 0, summed over the events in `is_included`.

        `predictor` holds each patient's linear predictor, which weights the risk sets.
        """
        _, risk_set_totals = self._compute_relative_risks(predictor)
        return float(np.sum(1 / risk_set_totals[is_included[self.order][self.ends]]) * np.exp(-predictor.max()))

    def _compute_relative_risks(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the relative risks at `predictor`, sorted by `order`, and their sum over each event's risk set."""
        risks = np.exp(np.maximum(predictor[self.order] - predictor.max(initial=-np.inf), MIN_LOG_RISK))
        return risks, np.cumsum(risks)[self.ends]


class Gaussian:
    """The normal likelihood of the standardized measurement, so that a penalty does not depend on its unit."""

    has_intercept = True

    def __init__(self, outcome: Outcome) -> None:
        values = outcome.measurements["value"]
        self.mean, self.sd = float(values.mean()), float(values.std()) or 1.0
        self.responses = (values - self.mean) / self.sd

    def compute_loss(self, predictor: FloatArray) -> float:
        return float(np.sum((self.responses - predictor) ** 2)) / 2

    def compute_residuals(self, predictor: FloatArray) -> FloatArray:
        return self.responses - predictor

    def compute_information(self, design: FloatArray, predictor: FloatArray) -> FloatArray:
        return design.T @ design


Likelihood = Logistic | Cox | Gaussian
