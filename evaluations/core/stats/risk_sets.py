"""The sums over risk sets behind Cox's partial likelihood, with Efron's ties.

Each resample is processed by several short loops without calls, which take half the time of one fused loop.
"""

from typing import NamedTuple

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import BoolArray, FloatArray, IndexArray, IntArray

_MAX_PREDICTOR_RANGE = 100.0
"""The amount by which a linear predictor may exceed the offset of the hazards before it becomes the new offset."""
_HAZARD, _TIE_CORRECTION, _RISK_SET_SQUARE, _CROSS_TERM, _TIED_SQUARE = range(5)
"""Indices of an event time's weighted sums of 1/d, s/d, 1/d², s/d² and s²/d², for denominators d and fractions s."""


class RiskSetOrder(NamedTuple):
    """Patients in the order in which they join the risk set: by stratum, and from the longest follow-up down."""

    patient: IndexArray
    stratum: IntArray
    weight: FloatArray
    strata: IndexArray
    times: IndexArray
    """The start index of each stratum, and of each time within one. The last entry of each is the patient count."""
    events: IndexArray
    """The indices, in this order, of the patients with an event."""
    time_ends: IndexArray
    """For each event, the last index with the same time."""
    last_tied: BoolArray
    """For each event, whether it is the last of the events tied at its time."""


def build_risk_set_order(years: FloatArray, event: BoolArray, stratum: IntArray, weights: FloatArray) -> RiskSetOrder:
    """Sort patients by `stratum` and descending follow-up `years`, with their `event` indicators and `weights`."""
    order = np.lexsort((-years, stratum))
    is_stratum_start = np.diff(stratum[order], prepend=-1, append=-1) != 0
    times = np.flatnonzero(is_stratum_start | (np.diff(years[order], prepend=-1, append=-1) != 0))
    events = np.flatnonzero(event[order])
    time_ends = times[np.searchsorted(times, events, side="right")] - 1
    return RiskSetOrder(
        patient=order.astype(np.uint64),
        stratum=stratum[order].astype(np.int64),
        weight=weights[order].astype(float),
        strata=np.flatnonzero(is_stratum_start).astype(np.uint64),
        times=times.astype(np.uint64),
        events=events.astype(np.uint64),
        time_ends=time_ends.astype(np.uint64),
        last_tied=np.diff(time_ends, append=-1) != 0,
    )


class RiskSetSums(NamedTuple):
    """Sums over risk sets. Each field has one row per resample."""

    loglik: FloatArray
    residual: FloatArray
    """Each patient's observed minus expected events."""
    expected: FloatArray
    mean_squares: FloatArray
    """The outer product of the design's mean in the risk set, summed over event times."""
    log_baseline: FloatArray
    """The log of each stratum's cumulative baseline hazard."""


class _Hazards(NamedTuple):
    """One resample's hazards. The patient order is split into runs, each with one stratum and one offset."""

    runs: IndexArray
    offsets: FloatArray
    rescale_factors: FloatArray
    """For each run, the factor that rescales a sum over earlier runs to its offset; 0 at the start of a stratum."""
    linear: FloatArray
    relative: FloatArray
    """Each patient's linear predictor minus the offset, and its exponential."""


@compile_kernel
def _rescale_hazards(risk_order: RiskSetOrder, linear: FloatArray, count: FloatArray) -> _Hazards:
    """Return hazards relative to an offset that increases as patients join the risk set in `risk_order`.

    `linear` is one resample's linear predictor. Patients whose frequency in `count` is 0 do not affect the offset.
    Under perfect concordance, no single offset avoids both overflow and underflow.
    """
    time_count = len(risk_order.times) - 1
    offsets, rescale_factors, shifted_predictor = np.empty(time_count), np.zeros(time_count), np.empty(len(linear))
    offset = -np.inf
    for time_index in range(time_count):
        start, stop = risk_order.times[time_index], risk_order.times[time_index + 1]
        if time_index and risk_order.stratum[start] != risk_order.stratum[risk_order.times[time_index - 1]]:
            offset = -np.inf
        previous_offset, max_predictor = offset, -np.inf
        for i in risk_order.patient[start:stop]:
            max_predictor = max(max_predictor, linear[i]) if count[i] else max_predictor
        if max_predictor > offset + _MAX_PREDICTOR_RANGE:
            offset = max_predictor
        if previous_offset > -np.inf:
            rescale_factors[time_index] = np.exp(previous_offset - offset)
        offsets[time_index] = offset if offset > -np.inf else 0
        for i in risk_order.patient[start:stop]:
            shifted_predictor[i] = min(linear[i] - offsets[time_index], _MAX_PREDICTOR_RANGE)
    return _Hazards(risk_order.times, offsets, rescale_factors, shifted_predictor, np.exp(shifted_predictor))


@compile_kernel
def _is_in_range(linear: FloatArray) -> bool:
    """Return whether no value of the linear predictor `linear` exceeds `_MAX_PREDICTOR_RANGE` in magnitude."""
    out_of_range_count = 0
    for i in range(len(linear)):
        out_of_range_count += abs(linear[i]) > _MAX_PREDICTOR_RANGE
    return not out_of_range_count


@compile_kernel
def _accumulate_sums(
    risk_order: RiskSetOrder,
    hazards: _Hazards,
    risk_weights: FloatArray,
    values: FloatArray,
    prefix_sums: FloatArray,
    out: FloatArray,
) -> None:
    """Write two sums of `risk_weights * values` for each event to `out`.

    `out[0]` is the sum over the event's risk set, and `out[1]` the cumulative sum over the events tied with it.
    `risk_weights` is sorted as `risk_order` and scaled by the offsets of `hazards`; `values` is indexed by patient.
    `prefix_sums` is a scratch buffer.
    """
    total = 0.0
    for run_index in range(len(hazards.rescale_factors)):
        total *= hazards.rescale_factors[run_index]
        for k in range(hazards.runs[run_index], hazards.runs[run_index + 1]):
            total += risk_weights[k] * values[risk_order.patient[k]]
            prefix_sums[k] = total
    total = 0.0
    for event_index in range(len(risk_order.events)):
        k = risk_order.events[event_index]
        total += risk_weights[k] * values[risk_order.patient[k]]
        out[0, event_index], out[1, event_index] = prefix_sums[risk_order.time_ends[event_index]], total
        if risk_order.last_tied[event_index]:
            total = 0.0


@compile_kernel
def _compute_efron_terms(
    risk_order: RiskSetOrder,
    count: FloatArray,
    event_weights: FloatArray,
    risk_weights: FloatArray,
    moments: FloatArray,
) -> float:
    """Return the weighted sum of log denominators, and write each time's `moments` at its last event.

    `count` holds each patient's frequency, and `event_weights` the weight of each event in `risk_order`. `risk_weights`
    is the output of `_accumulate_sums` for a column of ones. An event's denominator is the risk set sum minus the tied
    events' sum times the fraction of them that precede it.
    """
    term_count = 0
    denominators, powers = np.empty((2, int(count.sum()) + 1))
    tied_count = weight = 0.0
    for event_index in range(len(risk_order.events)):
        tied_count += count[risk_order.patient[risk_order.events[event_index]]]
        weight += event_weights[event_index]
        if risk_order.last_tied[event_index]:
            mean_weight, step = weight / max(tied_count, 1), 1 / max(tied_count, 1)
            hazard = tie_correction = risk_set_square = cross_term = tied_square = 0.0
            for tie_index in range(int(tied_count)):
                fraction = tie_index * step
                denominator = risk_weights[0, event_index] - fraction * risk_weights[1, event_index]
                denominators[term_count], powers[term_count] = denominator, mean_weight
                term_count += 1
                inverse = 1 / denominator
                hazard += mean_weight * inverse
                tie_correction += mean_weight * inverse * fraction
                risk_set_square += mean_weight * inverse * inverse
                cross_term += mean_weight * inverse * inverse * fraction
                tied_square += mean_weight * inverse * inverse * fraction * fraction
            moments[_HAZARD, event_index], moments[_TIE_CORRECTION, event_index] = hazard, tie_correction
            (
                moments[_RISK_SET_SQUARE, event_index],
                moments[_CROSS_TERM, event_index],
                moments[_TIED_SQUARE, event_index],
            ) = (
                risk_set_square,
                cross_term,
                tied_square,
            )
            tied_count = weight = 0.0
    return _compute_log_product(denominators[:term_count], powers)


@compile_kernel
def _compute_log_product(factors: FloatArray, powers: FloatArray) -> float:
    """Return `sum(powers * log(factors))`, with one logarithm per run of equal powers whose product is in range."""
    total, power, product = 0.0, 0.0, 1.0
    for index in range(len(factors)):
        if powers[index] != power or not 1e-100 < product < 1e100:
            total, power, product = total + power * np.log(product), powers[index], 1.0
        product *= factors[index]
    return total + power * np.log(product)


@compile_kernel
def _compute_mean_squares(sums: FloatArray, moments: FloatArray, out: FloatArray) -> None:
    """Write to `out` the outer product of the design's mean in the risk set, summed over events.

    `sums` holds the output of `_accumulate_sums` for each design column, and `moments` that of `_compute_efron_terms`.
    """
    risk_set_square, cross_term, tied_square = moments[_RISK_SET_SQUARE], moments[_CROSS_TERM], moments[_TIED_SQUARE]
    for j in range(len(sums)):
        for other_column in range(j + 1):
            total = 0.0
            for event_index in range(len(risk_set_square)):
                total += (
                    risk_set_square[event_index] * sums[j, 0, event_index]
                    - cross_term[event_index] * sums[j, 1, event_index]
                ) * sums[other_column, 0, event_index]
                total += (
                    tied_square[event_index] * sums[j, 1, event_index]
                    - cross_term[event_index] * sums[j, 0, event_index]
                ) * sums[other_column, 1, event_index]
            out[j, other_column] = out[other_column, j] = total


@compile_kernel
def _compute_expected_events(
    risk_order: RiskSetOrder,
    hazards: _Hazards,
    risk_weights: FloatArray,
    moments: FloatArray,
    expected: FloatArray,
    log_baseline: FloatArray,
) -> None:
    """Write each patient's expected events to `expected`, and each stratum's log cumulative hazard to `log_baseline`.

    The cumulative baseline hazard is summed in time order from `moments`, the output of `_compute_efron_terms`.
    `risk_weights` is sorted as `risk_order` and scaled by the offsets of `hazards`.
    """
    increments = np.zeros(len(risk_weights))
    for event_index in range(len(risk_order.events)):
        increments[risk_order.time_ends[event_index]] = moments[_HAZARD, event_index]
    baseline = 0.0
    for run_index in range(len(hazards.rescale_factors) - 1, -1, -1):
        start, k = hazards.runs[run_index], hazards.runs[run_index + 1]
        while k > start:
            k -= np.uint64(1)
            baseline += increments[k]
            expected[risk_order.patient[k]] = risk_weights[k] * baseline
        stratum = risk_order.stratum[start]
        log_baseline[stratum] = max(log_baseline[stratum], np.log(baseline) - hazards.offsets[run_index])
        baseline *= hazards.rescale_factors[run_index]
    tie_correction = 0.0
    for event_index in range(len(risk_order.events) - 1, -1, -1):
        tie_correction = moments[_TIE_CORRECTION, event_index] if risk_order.last_tied[event_index] else tie_correction
        expected[risk_order.patient[risk_order.events[event_index]]] -= (
            risk_weights[risk_order.events[event_index]] * tie_correction
        )


@compile_kernel
def compute_risk_set_sums(
    risk_order: RiskSetOrder,
    design: FloatArray,
    linear: FloatArray,
    relative: FloatArray,
    counts: FloatArray,
    time_multipliers: FloatArray,
) -> RiskSetSums:
    """Return the sums over the risk sets of `risk_order` for each resample.

    `design` is indexed (resample, column, patient). The linear predictor `linear` and the frequencies `counts` are
    indexed (resample, patient). `time_multipliers` scales the terms of each patient's event.

    `relative` is exp(`linear`), which NumPy computes faster than a loop. It is ignored where it could overflow.
    """
    row_count, (column_count, patient_count), event_count = len(linear), design.shape[1:], len(risk_order.events)
    loglik, mean_squares = np.empty(row_count), np.empty((row_count, column_count, column_count))
    residual, expected = np.empty((row_count, patient_count)), np.empty((row_count, patient_count))
    log_baseline = np.full((row_count, risk_order.stratum.max() + 1), -np.inf)
    risk_weights, prefix_sums = np.empty(patient_count), np.empty(patient_count)
    ones, zeros = np.ones(patient_count), np.zeros(len(risk_order.strata) - 1)
    event_weights, sums, moments = (
        np.empty(event_count),
        np.empty((column_count + 1, 2, event_count)),
        np.zeros((5, event_count)),
    )
    for row in range(row_count):
        x, count = design[row % len(design)], counts[row % len(counts)]
        if _is_in_range(linear[row]):
            hazards = _Hazards(risk_order.strata, zeros, zeros, linear[row], relative[row])
        else:
            hazards = _rescale_hazards(risk_order, linear[row], count)
        for k in range(patient_count):
            risk_weights[k] = (
                count[risk_order.patient[k]] * risk_order.weight[k] * hazards.relative[risk_order.patient[k]]
            )
        for j in range(column_count + 1):
            _accumulate_sums(
                risk_order, hazards, risk_weights, x[j] if j < column_count else ones, prefix_sums, sums[j]
            )
        numerators = 0.0
        for event_index in range(event_count):
            k = risk_order.events[event_index]
            i = risk_order.patient[k]
            event_weights[event_index] = count[i] * risk_order.weight[k] * time_multipliers[i]
            numerators += event_weights[event_index] * hazards.linear[i]
        loglik[row] = numerators - _compute_efron_terms(risk_order, count, event_weights, sums[column_count], moments)
        _compute_mean_squares(sums[:column_count], moments, mean_squares[row])
        _compute_expected_events(risk_order, hazards, risk_weights, moments, expected[row], log_baseline[row])
        for i in range(patient_count):
            residual[row, i] = -expected[row, i]
        for event_index in range(event_count):
            residual[row, risk_order.patient[risk_order.events[event_index]]] += event_weights[event_index]
    return RiskSetSums(loglik, residual, expected, mean_squares, log_baseline)
