"""Proportions and logistic regression from scikit-learn."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier

from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.regression import Fit, build_indicators, fit_logistic
from evaluations.core.confirmation.trace import Trace
from evaluations.core.endpoints.components import EndpointConfirmation
from registry.core.base.array_types import FloatArray, IntArray


class BinaryConfirmation(EndpointConfirmation):
    def compute_observed_risk(self, patients: PatientSet, trace: Trace) -> float:
        classifier = trace.call_library(DummyClassifier, strategy="prior")
        classifier.fit(np.zeros((len(patients), 1)), patients.is_case, sample_weight=patients.weight)
        return float(classifier.class_prior_ @ classifier.classes_)

    def compute_outcome_weights(self, patients: PatientSet, trace: Trace) -> FloatArray:
        return patients.weight

    def fit_calibration_model(self, patients: PatientSet, risk: FloatArray, trace: Trace) -> Fit:
        is_pooled = patients.is_sampled and len(set(patients.get_values(patients.patient_table.cohort))) > 1
        weight = patients.weight if patients.needs_weights or is_pooled else np.ones(len(patients))
        return fit_logistic(patients.is_case, [logit(risk)], weight, trace)

    def fit_outcome_model(
        self, patients: PatientSet, columns: Sequence[FloatArray], strata: IntArray, weight: FloatArray, trace: Trace
    ) -> Fit:
        return fit_logistic(patients.is_case, [*self.build_strata_columns(strata), *columns], weight, trace)

    def build_strata_columns(self, strata: IntArray) -> list[FloatArray]:
        return build_indicators(strata)

    def compute_fitted_risk(self, fit: Fit, trace: Trace) -> FloatArray | None:
        risk: FloatArray = expit(fit.linear_predictor)
        return risk
