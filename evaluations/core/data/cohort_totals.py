"""Cohort-level totals of a deposit."""

import math
from hashlib import sha256

import numpy as np
import pandas as pd

from evaluations.core.endpoints import get_endpoint_type
from registry.core.base.array_types import BoolArray
from registry.core.cohorts.cohort import EVENT, MISSING, Cohort, Outcome
from registry.core.cohorts.totals import EndpointTotals, Totals
from registry.core.specs.endpoints import EndpointSpec

MIN_PATIENTS_FOR_MOMENTS = 30
NOISE_DECAY = 0.6
"""The probability ratio of noise of magnitude k + 1 to noise of magnitude k. A published count changes the odds of
one patient's outcome by at most a factor of its inverse."""


def count_totals(cohort: Cohort) -> Totals:
    is_first_specimen = ~pd.Index(cohort.patients).duplicated()
    return Totals(
        patients=int(is_first_specimen.sum()),
        specimens=len(cohort),
        features=len(cohort.matrix.features) if cohort.matrix else 0,
        endpoints={
            name: _count_endpoint(cohort.spec.endpoints[name], outcome, is_first_specimen)
            for name, outcome in cohort.outcomes.items()
        },
    )


def compute_public_totals(cohort: Cohort, min_cell_size: int = 1) -> Totals:
    """Return the totals that a registry publishes: exact if `cohort.spec.public`, otherwise protected.

    Event counts get noise, because an exact total minus a study's count would disclose the excluded patients' outcomes.
    Statistics of fewer than `min_cell_size` patients are withheld.
    """
    totals = count_totals(cohort)
    if cohort.spec.public:
        return totals
    endpoints = {
        name: _add_noise(endpoint_totals, cohort, name)
        for name, endpoint_totals in totals.apply_minimum(min_cell_size).endpoints.items()
    }
    return totals.model_copy(update={"endpoints": endpoints})


def _add_noise(totals: EndpointTotals, cohort: Cohort, endpoint: str) -> EndpointTotals:
    if totals.sd is not None:
        return _round_moments(totals)
    if totals.class_counts is not None:
        return _add_class_noise(totals, totals.class_counts, cohort, endpoint)
    if totals.events is None:
        return totals
    # Seeded by the outcomes, so that a repeated deposit gives no independent noise to average out.
    outcomes = sorted(set(zip(map(str, cohort.patients), cohort.outcomes[endpoint].status.tolist(), strict=True)))
    seed = sha256(repr(outcomes).encode()).digest()
    # Clip so that both classes are non-empty, or power could not be computed for a cohort with few events.
    events = max(min(totals.events + _draw_noise(seed[:16]), totals.patients - 1), min(totals.patients, 1))
    has_competing_events = cohort.spec.endpoints[endpoint].has_competing_events
    competing_count = (
        min(max(totals.competing + _draw_noise(seed[16:]), 0), totals.patients - events) if has_competing_events else 0
    )
    person_years = totals.person_years and _round_person_years(totals.person_years, totals.patients)
    return totals.model_copy(
        update={"events": events, "competing": competing_count, "approximate": True, "person_years": person_years}
    )


def _round_moments(totals: EndpointTotals) -> EndpointTotals:
    """Return `totals` with its mean and SD rounded to the largest power of ten that is at most half of the SD.

    Subtracting a study's mean then gives no excluded patient's measurement. A small cohort's moments are withheld.
    """
    if not totals.sd or totals.mean is None or totals.patients < MIN_PATIENTS_FOR_MOMENTS:
        return EndpointTotals(patients=totals.patients, events=None)
    decimals = -math.floor(math.log10(totals.sd / 2))
    moments = {"mean": round(totals.mean, decimals) + 0.0, "sd": round(totals.sd, decimals)}
    return totals.model_copy(update=moments | {"approximate": True})


def _add_class_noise(totals: EndpointTotals, counts: dict[str, int], cohort: Cohort, endpoint: str) -> EndpointTotals:
    """Return `totals` with independent noise in the class `counts`, seeded by the classes of `endpoint` in `cohort`."""
    class_indices = np.nan_to_num(cohort.outcomes[endpoint].measurements["class_index"], nan=MISSING).astype(int)
    outcomes = sorted(set(zip(map(str, cohort.patients), class_indices.tolist(), strict=True)))
    seed = sha256(repr(outcomes).encode()).digest()
    noisy_counts = {
        name: max(count + _draw_noise(sha256(seed + bytes([index])).digest()[:16]), 1)
        for index, (name, count) in enumerate(counts.items())
    }
    return totals.model_copy(update={"class_counts": noisy_counts, "approximate": True})


def _round_person_years(person_years: float, patient_count: int) -> float:
    """Round `person_years` to a step of 2 to 4 times the mean follow-up of `patient_count` patients.

    The difference between two deposits then discloses no patient's follow-up time.
    """
    step = 2.0 ** math.ceil(math.log2(2 * person_years / patient_count))
    return max(round(person_years / step), 1) * step


def _draw_noise(seed: bytes) -> int:
    """Return the difference of two geometric variates drawn from `seed`.

    The noise is unbounded, because a bound could reveal the true count.
    """
    increment, decrement = (
        int(math.log((int.from_bytes(seed_bytes) + 1) / 2**64, NOISE_DECAY)) for seed_bytes in (seed[:8], seed[8:])
    )
    return increment - decrement


def _count_endpoint(spec: EndpointSpec, outcome: Outcome, is_first_specimen: BoolArray) -> EndpointTotals:
    observed_outcome = outcome.select_rows(is_first_specimen & (outcome.status != MISSING))
    operations = get_endpoint_type(spec).outcomes
    counts = operations.count_totals(spec, observed_outcome).model_copy(update=_summarize_weights(observed_outcome))
    return operations.add_follow_up_totals(counts, observed_outcome)


def _summarize_weights(outcome: Outcome) -> dict[str, float]:
    """Return the `weight_` fields of the totals of `outcome`, which the power calculation needs.

    They are rounded coarsely, because an exact case-cohort weight gives the exact number of cases.
    """
    is_event = outcome.status == EVENT
    if outcome.weight is None or is_event.all() or not is_event.any():
        return {}
    event_mean, non_event_mean = (np.sort(outcome.weight[mask]).mean() for mask in (is_event, ~is_event))
    relative_weights = outcome.weight / np.where(is_event, event_mean, non_event_mean)
    ratio = 2 ** (round(2 * math.log2(non_event_mean / event_mean)) / 2)
    return {"weight_ratio": float(f"{ratio:.2g}"), "weight_variance": round(float(np.sort(relative_weights).var()), 1)}
