"""Limit the total information that one endpoint's results give about its outcomes.

Rounding bounds what each number reveals, but enough rounded numbers still have only one solution. It takes
log2 C(n, e) bits to say which `e` of `n` patients had the event. Each kind of result is charged an approximate number
of bits, and optional results are released by priority while the total stays within a fraction of that entropy.
The decisions depend only on set sizes and event counts, and never on which patients had the event.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from audits.core.disclosure_control.endpoint_patients import Counts, EndpointPatients
from evaluations.core.data.subsets import SubsetKey
from evaluations.core.endpoints import EndpointType

BUDGET_FRACTION = 0.55
"""The fraction of the outcomes' entropy that results may use, measured with `python -m benchmarks.reconstruction`."""
COUNT_BITS = 2.5
"""The bits charged for an exact event count, given the other released counts."""
STATISTIC_BITS = 5.0
"""The bits charged for a rounded statistic of the score, with its interval."""
OVERALL_BITS = 3 * STATISTIC_BITS
"""The bits charged for the overall statistics, which depend on the sums of the cases' ranks, scores and risks."""
RISK_SUM_BITS = 3 * STATISTIC_BITS
"""The scaled Brier score and the discrimination slope give the cases' sum of risks several times more precisely than
the Brier score. With the sum of scores, that determines the outcomes at extreme scores, so it is charged more."""
MIN_REGRESSION_BITS = 40.0
"""The entropy that a site or subgroup needs for more statistics of the score than its concordance."""
MIN_CURVE_BAND_SIZE = 10
PATIENTS_PER_FIRST_CURVE_CUT = 40
"""The number of patients per cut point in the first allocation for curves: the size of a calibration group."""
MIN_COUNTED_LEVEL_SIZE = 30
"""The fewest patients in a run date, lot, instrument, operator or batch whose event count is released."""

Detail = Literal["concordance", "groups", "regression", "thresholds"]
"""What a site, cohort or subgroup can release beyond its event count."""
Extra = Literal["smoothed calibration", "proxy", "provenance", "risk sum", "covariates"]


@dataclass
class BudgetAllocation:
    """The optional results that fit in the information budget. Other disclosure rules can still suppress them."""

    details: set[tuple[SubsetKey, Detail]] = field(default_factory=set)
    extras: set[Extra] = field(default_factory=set)
    curve_band_size: int = MIN_CURVE_BAND_SIZE
    """The minimum number of patients between a point of a curve and any other cut point."""
    calibration_band_size: int = MIN_CURVE_BAND_SIZE
    """The minimum number of patients between a calibration group's boundary and any other cut point."""


def compute_entropy(counts: Counts, endpoint_type: EndpointType) -> float:
    """Return log2 C(patients, events) for `counts`.

    If `endpoint_type` has event times, which are unknown too, the event count is capped at half the patients.
    """
    patients, events = counts.patients, min(endpoint_type.count_effective_events(*counts), counts.patients // 2)
    return (math.lgamma(patients + 1) - math.lgamma(events + 1) - math.lgamma(patients - events + 1)) / math.log(2)


def _compute_total_entropy(patients: EndpointPatients) -> float:
    """Return the entropy of the outcomes of `patients`, given each matched set and its case count."""
    outcome = patients.patient_table.outcomes[patients.endpoint]
    codes = np.unique(outcome.get_design_column("matched_set")[patients.analysed], return_inverse=True)[1]
    sizes, events = np.bincount(codes), np.bincount(codes, patients.has_event[patients.analysed])
    return sum(
        compute_entropy(Counts(int(size), int(event_count)), patients.endpoint_type)
        for size, event_count in zip(sizes, events, strict=True)
    )


def allocate_budget(patients: EndpointPatients, axes: Sequence[Sequence[SubsetKey]]) -> BudgetAllocation:
    """Return the optional results that fit in the information budget of the endpoint of `patients`.

    Each of `axes` lists the subsets (sites, cohorts, arms or subgroups) of one variable, the most important first. A
    detail is granted to all eligible subsets of an axis or to none, so that a table is not released in part.
    """
    inputs, overall_counts = patients.patient_table.inputs, patients.count_outcomes(patients.analysed)
    boundary_count, threshold_count = max(len(inputs.signature.group_labels) - 1, 0), len(inputs.plan.thresholds)
    model_count = bool(inputs.plan.covariates) + bool(inputs.comparator) + inputs.plan.recalibrate
    mandatory_count = boundary_count + threshold_count + sum(max(len(parents) - 1, 0) for parents in axes)
    remaining_bits = BUDGET_FRACTION * _compute_total_entropy(patients)
    remaining_bits -= OVERALL_BITS + STATISTIC_BITS * model_count + COUNT_BITS * mandatory_count
    allowance = BudgetAllocation()

    def try_spend_bits(bit_count: float) -> bool:
        nonlocal remaining_bits
        is_affordable = bit_count <= max(remaining_bits, 0)
        remaining_bits -= bit_count * is_affordable
        return is_affordable

    def grant_detail(detail: Detail, bits_per_parent: float, min_entropy: float = 0) -> None:
        for parents in axes:
            outcomes = {parent: patients.count_outcomes(patients.get_mask(parent)) for parent in parents}
            eligible_parents = [
                parent
                for parent, counts in outcomes.items()
                if not counts.is_small and compute_entropy(counts, patients.endpoint_type) >= min_entropy
            ]
            # A trial's results by arm are its main results, so they are granted even beyond the budget.
            if try_spend_bits(bits_per_parent * len(eligible_parents)) or any(parent.arm for parent in parents):
                allowance.details.update((parent, detail) for parent in eligible_parents)

    def grant_extra(extra_output: Extra, bit_count: float) -> None:
        if try_spend_bits(bit_count):
            allowance.extras.add(extra_output)

    curve_cut_count = min(
        overall_counts.patients // PATIENTS_PER_FIRST_CURVE_CUT, int(max(remaining_bits, 0) / COUNT_BITS)
    )
    try_spend_bits(curve_cut_count * COUNT_BITS)
    has_calibration_cuts = curve_cut_count == overall_counts.patients // PATIENTS_PER_FIRST_CURVE_CUT
    grant_detail("concordance", STATISTIC_BITS)
    grant_detail("groups", COUNT_BITS * boundary_count)
    grant_extra("smoothed calibration", STATISTIC_BITS)
    grant_extra("proxy", STATISTIC_BITS)
    grant_detail("regression", STATISTIC_BITS, MIN_REGRESSION_BITS)
    grant_detail("thresholds", COUNT_BITS * threshold_count, MIN_REGRESSION_BITS)
    grant_extra("risk sum", RISK_SUM_BITS)
    grant_extra("provenance", COUNT_BITS * _count_provenance_levels(patients))
    grant_extra("covariates", STATISTIC_BITS * _count_covariate_terms(patients))
    curve_cut_count += int(max(remaining_bits, 0) / COUNT_BITS)
    # Cuts that are at least this far apart number at most the planned ones and `curve_cut_count` more.
    band_count = curve_cut_count + boundary_count + threshold_count + 1
    band_size = overall_counts.patients // band_count if curve_cut_count else overall_counts.patients
    min_band_size = max(MIN_CURVE_BAND_SIZE, patients.min_cell_size)
    allowance.curve_band_size = max(band_size, min_band_size)
    allowance.calibration_band_size = min_band_size if has_calibration_cuts else allowance.curve_band_size
    return allowance


def _count_covariate_terms(patients: EndpointPatients) -> int:
    """Return the number of the covariates' coefficients, counting two, as for a spline, for each numeric one."""
    patient_table = patients.patient_table
    variables = map(patient_table.get_covariate, patient_table.inputs.plan.covariates)
    return sum(len(variable.cat.categories) - 1 if variable.dtype == "category" else 2 for variable in variables)


def _count_provenance_levels(patients: EndpointPatients) -> int:
    provenance = patients.patient_table.provenance[patients.analysed]
    columns = (column for role, column in provenance.items() if role != "site")
    return sum(int((column.value_counts() >= MIN_COUNTED_LEVEL_SIZE).sum()) for column in columns)
