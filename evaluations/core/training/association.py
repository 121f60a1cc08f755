"""Univariate association tests of each feature with an outcome, and ranking of features by test strength."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtri, stdtrit

from evaluations.core.endpoints import get_outcome_type
from evaluations.core.endpoints.components import EventlessLearning
from evaluations.core.training.score_tests import MIN_VARIANCE, run_cox_score_tests, run_logistic_score_tests
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import MISSING, Outcome
from registry.core.specs.duration import Duration
from registry.core.specs.recipe import TestKind

MAX_Z = 40


@dataclass(frozen=True)
class FeatureAssociations:
    kind: TestKind
    z: FloatArray
    """Score statistics (training sets by features). Positive means higher event risk; a constant feature is 0."""
    patient_counts: IntArray
    """The number of patients in each training set's tests."""

    def compute_critical_z(self, p: float) -> FloatArray:
        """Return, for each training set, the |z| above which the two-sided p-value is below `p`."""
        if self.kind != "t":
            return np.full(len(self.z), -ndtri(p / 2))
        degrees_of_freedom = np.maximum(self.patient_counts - 2, 1)
        return np.sqrt(self.patient_counts / (1 + degrees_of_freedom / stdtrit(degrees_of_freedom, p / 2) ** 2))

    def compute_statistics(self) -> FloatArray:
        """Return the test statistics: Student's t for a t-test, otherwise `z`.

        t is a monotonic function of the logistic score statistic z, because z² = n × r².
        """
        if self.kind != "t":
            return self.z
        patient_counts = self.patient_counts[:, None]
        return self.z * np.sqrt(
            np.maximum(patient_counts - 2, 0) / np.maximum(patient_counts - self.z**2, MIN_VARIANCE)
        )


def get_default_test(outcome: Outcome) -> TestKind:
    return get_outcome_type(outcome).training.test_kinds[0]


def compute_associations(
    feature_values: FloatArray,
    outcome: Outcome,
    training_rows_by_split: Sequence[IntArray],
    kind: TestKind,
    horizon: Duration | None,
) -> FeatureAssociations:
    """Test each column of `feature_values` against `outcome`, in each training set of `training_rows_by_split`.

    `kind` selects the test. Except for a Cox test, a time-to-event outcome is dichotomized at `horizon`.
    """
    if isinstance(training := get_outcome_type(outcome).training, EventlessLearning):
        return _regress_features(feature_values, outcome, training, training_rows_by_split, kind)
    if kind == "cox":
        observed_rows = [
            training_rows[outcome.status[training_rows] != MISSING] for training_rows in training_rows_by_split
        ]
        return FeatureAssociations(
            kind,
            run_cox_score_tests(feature_values, outcome, observed_rows),
            np.array([len(rows) for rows in observed_rows]),
        )
    labels = np.full((len(training_rows_by_split), len(feature_values)), MISSING)
    for split_labels, training_rows in zip(labels, training_rows_by_split, strict=True):
        split_labels[training_rows] = get_outcome_type(outcome).training.assign_classes(
            outcome.select_rows(training_rows), horizon
        )
    return FeatureAssociations(
        kind, run_logistic_score_tests(feature_values, labels), np.count_nonzero(labels != MISSING, axis=1)
    )


@np.errstate(invalid="ignore", divide="ignore")
def _regress_features(
    feature_values: FloatArray,
    outcome: Outcome,
    training: EventlessLearning,
    training_rows_by_split: Sequence[IntArray],
    kind: TestKind,
) -> FeatureAssociations:
    """Regress each column of `feature_values` on the terms that `training` gives `outcome`, in each training set.

    `training_rows_by_split` holds the sets' rows. If `kind` is `t`, z is √n times the correlation. Otherwise it is the
    normal deviate that has the p-value of the F test. A missing value is imputed as its feature's mean.
    """
    z_scores, patient_counts = [], []
    for training_rows in training_rows_by_split:
        rows = training_rows[outcome.status[training_rows] != MISSING]
        terms, deviations = training.build_response_columns(outcome.select_rows(rows)), feature_values[rows]
        is_observed = ~np.isnan(deviations)
        means = np.sum(deviations, axis=0, where=is_observed) / is_observed.sum(axis=0)
        deviations = np.where(is_observed, deviations - means, 0)
        basis, triangle = np.linalg.qr(terms - terms.mean(axis=0))
        squared_norms = np.einsum("ij,ij->j", deviations, deviations)
        is_varying = squared_norms > MIN_VARIANCE * len(rows) * means**2
        correlations = np.where(
            is_varying, (basis * np.sign(triangle.diagonal())).T @ deviations / np.sqrt(squared_norms), 0
        )
        if kind == "t":
            z_scores.append(np.sqrt(len(rows)) * correlations[0])
        else:
            explained, residual_df = np.minimum(np.sum(correlations**2, axis=0), 1), len(rows) - len(correlations) - 1
            p_values = fdtrc(
                len(correlations), residual_df, explained / len(correlations) / (1 - explained) * residual_df
            )
            # Past the underflow of the p-value, features are ordered by their explained variance.
            z_scores.append(np.nan_to_num(np.minimum(-ndtri(p_values / 2), MAX_Z * (1 + explained))))
        patient_counts.append(len(rows))
    return FeatureAssociations(kind, np.array(z_scores), np.array(patient_counts))


def select_strongest(strength: FloatArray, candidate_indices: IntArray, top: int | None) -> IntArray:
    """Return the `top` indices in `candidate_indices` with the highest `strength`, in descending order.

    Ties keep their input order. A candidate with zero strength is never selected.
    """
    # Casting to float32 turns differences caused only by summation order into ties.
    candidate_strength = strength[candidate_indices].astype(np.float32)
    min_strength = np.partition(candidate_strength, -top)[-top] if top and top < len(candidate_strength) else 0
    selected_indices = np.flatnonzero(
        candidate_strength >= min_strength if min_strength > 0 else candidate_strength > 0
    )
    return candidate_indices[selected_indices[np.argsort(-candidate_strength[selected_indices], kind="stable")][:top]]
