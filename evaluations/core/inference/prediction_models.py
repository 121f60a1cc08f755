"""Prediction models under evaluation: locked models, and models fitted to the analysis set."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.patient_table import Scores
from evaluations.core.inference.design_matrices import (
    build_covariate_columns,
    prepend_strata_columns,
)
from evaluations.core.inference.matched_sets import build_conditional_likelihood
from evaluations.core.inference.resampled_predictions import (
    Predictions,
    WeightedPatients,
    get_observed_weights,
    memoize_on_instance,
)
from evaluations.core.stats.left_truncation import build_cox_likelihood
from evaluations.core.stats.likelihoods import Cox, Likelihood
from evaluations.core.stats.newton import (
    RESAMPLE_TOLERANCE,
    build_objective,
    compute_linear_predictor,
    maximize_likelihood,
)
from evaluations.core.stats.regression import Regression


@dataclass(frozen=True)
class LockedModel:
    """A model with fixed parameters: the signature or the comparator."""

    analysis_set: AnalysisSet
    label: Literal["comparator"] | None = None
    is_fitted = False

    @property
    def _scores(self) -> Scores:
        patient_table = self.analysis_set.patient_table
        return patient_table.comparator if self.label and patient_table.comparator else patient_table.signature

    @property
    def predicts_risk(self) -> bool:
        return self.analysis_set.horizon in self._scores.risks

    def predict(self, training: WeightedPatients) -> Predictions:
        rows, risk = self.analysis_set.rows, self._scores.risks.get(self.analysis_set.horizon)
        group = self._scores.group
        return Predictions(
            self.analysis_set,
            self._scores.score[rows][None],
            None if risk is None else risk[rows][None],
            group=None if group is None else group[rows],
        )


@dataclass(frozen=True)
class FittedModel:
    """A regression on the plan's covariates, without the score (`established`) or with it (`extended`)."""

    analysis_set: AnalysisSet
    label: Literal["established", "extended"]
    is_fitted = True
    predicts_risk = True

    @property
    def reverses_score(self) -> bool:
        """Whether the extended model gives the score, which is its last column, a negative weight."""
        fit = _fit_model(self.analysis_set, self.label)[0]
        return fit.retained_columns[-1:] == [fit.columns - 1] and fit.get_coefficient(fit.columns - 1) < 0

    def predict(self, training: WeightedPatients) -> Predictions:
        fit, horizon_likelihood = _fit_model(self.analysis_set, self.label)
        coefficients = fit.maximum.coefficients
        if training is not get_observed_weights(self.analysis_set):
            initial_coefficients = np.repeat(coefficients, len(training.counts), axis=0)
            refit = maximize_likelihood(
                build_objective(fit.likelihood, fit.design, training.counts), initial_coefficients, RESAMPLE_TOLERANCE
            )
            coefficients = refit.coefficients
        predictor = compute_linear_predictor(fit.design, coefficients)
        return Predictions(self.analysis_set, predictor, horizon_likelihood.compute_risk(predictor, training.counts))


@memoize_on_instance
def _fit_model(analysis_set: AnalysisSet, label: str) -> tuple[Regression, Likelihood]:
    """Fit model `label` on `analysis_set`. Return the fit, and the likelihood that gives its risk at the horizon."""
    analysis_set.require_events()
    columns = [
        *build_covariate_columns(analysis_set),
        *([analysis_set.standardized_score] if label == "extended" else []),
    ]
    stratum = analysis_set.compute_strata()
    if analysis_set.sampling.compares_within_sets:
        likelihood = build_conditional_likelihood(analysis_set, stratum)
        return Regression(likelihood, np.reshape(columns, (-1, len(analysis_set)))), likelihood
    horizon_likelihood = analysis_set.endpoint.type.analysis.build_risk_likelihood(
        analysis_set, stratum, analysis_set.weights
    )
    if isinstance(horizon_likelihood, Cox):
        censored_likelihood = build_cox_likelihood(
            analysis_set.entry, analysis_set.years, analysis_set.event, stratum, analysis_set.weights
        )
        return Regression(censored_likelihood, np.reshape(columns, (-1, len(analysis_set)))), horizon_likelihood
    return Regression(horizon_likelihood, prepend_strata_columns(stratum, columns)), horizon_likelihood
