import numpy as np

from audits.core.overlap.cumulative_span import CumulativeSpan

PATIENT_INDICES = np.arange(120)


def build_span(*masks):
    return CumulativeSpan({np.packbits(mask).tobytes() for mask in masks}, len(PATIENT_INDICES), min_cell_size=5)


def test_set_near_a_combination_of_random_releases_is_rejected():
    rng = np.random.default_rng(1)
    for _ in range(200):
        cell = rng.integers(0, 6, len(PATIENT_INDICES))
        unrelated_sets = rng.random((25, len(PATIENT_INDICES))) < 0.5
        span = build_span(*(cell <= index for index in range(6)), *unrelated_sets)
        combination = np.isin(cell, rng.choice(6, 3, replace=False))
        is_changed = np.isin(PATIENT_INDICES, rng.choice(PATIENT_INDICES, rng.integers(1, 5), replace=False))
        assert span.try_add(combination)
        assert not span.try_add(combination ^ is_changed)


def test_budget_limits_only_independent_sets():
    rng = np.random.default_rng(1)
    span = build_span(PATIENT_INDICES >= 0)
    masks = rng.random((40, len(PATIENT_INDICES))) < 0.5
    assert sum(span.try_add(mask, max_counts_per_patient=1 / 5) for mask in masks) == 23
    assert span.try_add(~masks[0], max_counts_per_patient=1 / 5)
    assert span.try_add(masks[-1])
