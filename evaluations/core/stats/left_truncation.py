"""Cox regression with delayed entry, where a patient is at risk in (entry, exit].

The risk set at a time is everyone who has not left, minus everyone who has not entered. Each delayed entrant therefore
gets a second, censored row at the entry time with a negative weight, and the untruncated kernels apply unchanged.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evaluations.core.stats.cox_residuals import compute_score_residuals
from evaluations.core.stats.likelihoods import Cox
from evaluations.core.stats.risk_sets import RiskSetSums, build_risk_set_order, compute_risk_set_sums
from registry.core.base.array_types import BoolArray, FloatArray, IntArray


class _SignedRows(NamedTuple):
    """A row for each patient's exit, followed by a row for each delayed entry."""

    patient: IntArray
    years: FloatArray
    event: BoolArray
    weights: FloatArray


def _build_signed_rows(entry: FloatArray, years: FloatArray, event: BoolArray, weights: FloatArray) -> _SignedRows:
    delayed_patients = np.flatnonzero(entry > 0)
    return _SignedRows(
        patient=np.append(np.arange(len(years)), delayed_patients),
        years=np.append(years, entry[delayed_patients]),
        event=np.append(event, np.zeros(len(delayed_patients), dtype=bool)),
        weights=np.append(weights, -weights[delayed_patients]),
    )


@dataclass(frozen=True)
class LeftTruncatedCox(Cox):
    """The partial likelihood of `coxph(Surv(entry, time, event) ~ ...)`. `risk_order` is an order of signed rows."""

    row_patients: IntArray
    """The patient index of each signed row."""

    @np.errstate(over="ignore")
    def _compute_sums(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> RiskSetSums:
        rows, patient_count = self.row_patients, len(self.stratum)
        row_predictor = predictor.take(rows, axis=1)
        sums = compute_risk_set_sums(
            self.risk_order,
            design.take(rows, axis=2),
            row_predictor,
            np.exp(row_predictor),
            counts.take(rows, axis=1),
            self.time_multipliers[rows],
        )

        def sum_by_patient(row_values: FloatArray) -> FloatArray:
            patient_values = row_values[:, :patient_count].copy()
            patient_values[:, rows[patient_count:]] += row_values[:, patient_count:]
            return patient_values

        return sums._replace(residual=sum_by_patient(sums.residual), expected=sum_by_patient(sums.expected))


def build_cox_likelihood(
    entry: FloatArray, years: FloatArray, event: BoolArray, stratum: IntArray, weights: FloatArray
) -> Cox:
    """Return the likelihood of `Cox.from_outcomes` for `years`, `event`, `stratum` and `weights`, truncated at `entry`.

    A patient whose `entry` is not positive is at risk from the time origin.
    """
    if not (entry > 0).any():
        return Cox.from_outcomes(years, event, stratum, weights)
    rows = _build_signed_rows(entry, years, event, weights)
    risk_order = build_risk_set_order(rows.years, rows.event, stratum[rows.patient], rows.weights)
    return LeftTruncatedCox(risk_order, stratum, np.ones(len(years)), rows.patient)


def compute_truncated_score_residuals(
    entry: FloatArray,
    years: FloatArray,
    event: BoolArray,
    stratum: IntArray,
    weights: FloatArray,
    design: FloatArray,
    linear_predictor: FloatArray,
) -> FloatArray:
    """Return `compute_score_residuals` for risk sets that are left-truncated at `entry`.

    `years`, `event`, `stratum`, `weights`, `design` and `linear_predictor` are that function's parameters.
    """
    rows = _build_signed_rows(entry, years, event, weights)
    order = np.argsort(rows.years, kind="stable")
    patient = rows.patient[order]
    row_residuals = compute_score_residuals(
        rows.years[order],
        rows.event[order],
        stratum[patient],
        rows.weights[order],
        design[:, patient],
        linear_predictor[patient],
    )
    residuals = np.zeros(design.T.shape)
    np.add.at(residuals, patient, row_residuals)
    return residuals
