from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from evaluations.core.data.cohort_totals import NOISE_DECAY, compute_public_totals, count_totals
from registry.core.cohorts.cohort import EVENT, NO_EVENT, Outcome
from tests.support.unbalanced_studies import make_unbalanced_inputs, simulate_patient_frame

(COHORT,) = make_unbalanced_inputs(simulate_patient_frame(60)).cohorts


def build_cohort_with_status(status):
    return replace(COHORT, outcomes={"relapse": Outcome(np.asarray(status), None)})


def test_public_event_count_limits_inference_of_excluded_patient_outcome():
    rng = np.random.default_rng(1)
    differences = {EVENT: Counter(), NO_EVENT: Counter()}
    for _ in range(2000):
        status = np.where(rng.random(60) < 0.5, EVENT, NO_EVENT)
        published_count = compute_public_totals(build_cohort_with_status(status)).endpoints["relapse"].events
        differences[status[0]][published_count - np.sum(status[1:] == EVENT)] += 1
    max_inference_accuracy = (differences[EVENT] | differences[NO_EVENT]).total() / 2000
    assert max_inference_accuracy == pytest.approx(1 / (1 + NOISE_DECAY), abs=0.03)
    errors = list(differences[NO_EVENT].elements())
    assert abs(np.mean(errors)) < 0.3
    assert np.mean(np.abs(errors) <= 5) > 0.9


def test_noise_affects_only_event_count_and_is_invariant_to_row_order():
    exact_totals, public_totals = (
        compute_totals(COHORT).endpoints["relapse"] for compute_totals in (count_totals, compute_public_totals)
    )
    assert public_totals == exact_totals.model_copy(update={"events": public_totals.events, "approximate": True})
    reversed_cohort = replace(
        build_cohort_with_status(COHORT.outcomes["relapse"].status[::-1]), patients=COHORT.patients[::-1]
    )
    assert compute_public_totals(reversed_cohort) == compute_public_totals(COHORT)


def test_noisy_event_count_is_at_least_one():
    cohorts = [build_cohort_with_status(np.where(np.arange(60) == row, EVENT, NO_EVENT)) for row in range(20)]
    assert min(compute_public_totals(cohort).endpoints["relapse"].events for cohort in cohorts) == 1


def test_public_outcomes_are_counted_exactly():
    cohort = replace(COHORT, spec=COHORT.spec.model_copy(update={"public": True}))
    assert compute_public_totals(cohort) == count_totals(cohort)
