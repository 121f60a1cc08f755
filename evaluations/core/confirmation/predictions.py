"""The scores and risks of the signature, the comparator, and the models fitted to the validation data."""

from dataclasses import dataclass, replace

import numpy as np

from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.regression import build_covariate_columns, fit_conditional_model, fit_outcome_model
from evaluations.core.confirmation.schemas import NotConfirmableError
from evaluations.core.confirmation.trace import ITERATIVE_TOLERANCE, Trace
from evaluations.core.data.patient_table import Scores
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.scoring.prediction import CUT_TOLERANCE

NO_PSEUDO_VALUES_REASON = (
    "Neither lifelines nor scikit-learn implements regression on pseudo-values for competing events."
)


@dataclass(frozen=True)
class Predictions:
    """One model's output for each of `patients`."""

    patients: PatientSet
    score: FloatArray
    risk: FloatArray | None
    error_bound: float = 0
    """For a fitted model, how far a score or risk may be from that of another correct program."""
    has_near_ties: bool = False
    """True if patients with different covariates have scores within `error_bound`, so that their order is uncertain."""
    model: str | None = None
    """The value of `where.model` for this model."""

    def get_score(self, trace: Trace) -> FloatArray:
        trace.is_ill_conditioned |= self.has_near_ties
        return self.score

    def get_risk(self) -> FloatArray:
        if self.risk is None:
            raise NotConfirmableError("The fitted model's risks use Efron's baseline hazard; lifelines has Breslow's.")
        return self.risk

    def classify_patients(self, threshold: float | None, trace: Trace) -> BoolArray:
        """Return the mask of patients classified as positive: those whose risk is at or above `threshold`.

        If `threshold` is None, the positive patients are those in the higher of two risk groups.
        """
        if threshold is None:
            return self.patients.get_values(_get_locked_scores(self.patients, self.model).group) == 1
        trace.is_ill_conditioned |= bool(np.any(np.abs(self.get_risk() - threshold) < self.error_bound))
        return self.get_risk() >= threshold * (1 - CUT_TOLERANCE)


def compute_predictions(patients: PatientSet, model: str | None, trace: Trace) -> Predictions:
    """Return the predictions for `patients` of `model`, a value of `where.model`. None means the signature."""
    if model in ("established", "extended"):
        return replace(_fit_predictions(patients, trace, with_score=model == "extended"), model=model)
    if model == "recalibrated":
        raise NotConfirmableError("The performance of the recalibrated model is not recomputed.")
    scores = _get_locked_scores(patients, model)
    risk = scores.risks.get(patients.horizon)
    return Predictions(
        patients, patients.get_values(scores.score), None if risk is None else patients.get_values(risk), model=model
    )


def _get_locked_scores(patients: PatientSet, model: str | None) -> Scores:
    scores = patients.patient_table.comparator if model == "comparator" else patients.patient_table.signature
    assert scores is not None
    return scores


def compute_compared_predictions(patients: PatientSet, trace: Trace) -> tuple[Predictions, Predictions]:
    """Return the predictions of the model under test, and of the model in `patients.where.against`."""
    where = patients.where
    model = "extended" if where.against == "established" else where.model
    return compute_predictions(patients, model, trace), compute_predictions(patients, where.against, trace)


def _fit_predictions(patients: PatientSet, trace: Trace, *, with_score: bool) -> Predictions:
    is_conditional = patients.is_matched_without_weights
    if patients.declares_competing_events and not is_conditional:
        raise NotConfirmableError(NO_PSEUDO_VALUES_REASON)
    columns = [*build_covariate_columns(patients), *([patients.standardized_score] if with_score else [])]
    fit = (
        fit_conditional_model(patients, columns, trace)
        if is_conditional
        else fit_outcome_model(patients, columns, patients.weight, trace)
    )
    trace.is_ill_conditioned |= not fit.is_stable
    confirmation = patients.endpoint_type.confirmation
    error_bound = ITERATIVE_TOLERANCE * float(np.max(fit.standard_errors, initial=0))
    columns += confirmation.build_strata_columns(patients.get_strata())
    distinct_rows = np.unique(np.column_stack([np.ones(len(patients)), *columns]), axis=0, return_index=True)[1]
    has_near_ties = bool(np.any(np.diff(np.sort(fit.linear_predictor[distinct_rows])) < error_bound))
    trace.is_ill_conditioned |= is_conditional and not fit.standard_errors.all()
    risk = None if is_conditional else confirmation.compute_fitted_risk(fit, trace)
    return Predictions(patients, fit.linear_predictor, risk, error_bound, has_near_ties)
