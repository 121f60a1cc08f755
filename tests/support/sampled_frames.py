"""Functions that draw a study design's sample from a frame of a whole simulated cohort. See `input_factories`."""

import numpy as np
import pandas as pd


def find_cases(frame):
    return frame["y" if "y" in frame else "status"].to_numpy() == 1


def draw_case_cohort(frame, subcohort_fraction, rng):
    """Return all cases of `frame` and a random `subcohort_fraction` of it, with Lin and Ying's weights."""
    is_case = find_cases(frame)
    in_subcohort = rng.permutation(len(frame)) < round(subcohort_fraction * len(frame))
    weight = np.where(is_case, 1, np.sum(~is_case) / np.sum(in_subcohort & ~is_case))
    return frame.assign(weight=weight)[is_case | in_subcohort]


def draw_independent_sample(frame, probabilities, rng):
    """Return the patients of `frame` that independent draws with `probabilities` select, with their weights."""
    return frame.assign(weight=1 / probabilities)[rng.random(len(frame)) < probabilities]


def draw_matched_sets(frame, control_count, rng, matching_factor=None, *, has_weights=False):
    """Return each case of `frame` with `control_count` controls who have the same value of `matching_factor`.

    With a time-to-event outcome, controls are drawn from the risk set, so a patient can have a row in several sets.
    If `has_weights` is true, the patient keeps only one row, with Samuelsen's inverse probability of being sampled.
    """
    is_case = find_cases(frame)
    levels = np.zeros(len(frame)) if matching_factor is None else np.asarray(matching_factor)
    time = frame["time"].to_numpy() if "time" in frame else 1.0 - is_case
    rows, set_codes, exclusion_probability = [], [], np.where(is_case, 0.0, 1.0)
    for code, case in enumerate(np.flatnonzero(is_case)):
        candidates = np.flatnonzero((levels == levels[case]) & (time > time[case]))
        controls = rng.choice(candidates, min(control_count, len(candidates)), replace=False)
        exclusion_probability[candidates] *= 1 - len(controls) / max(len(candidates), 1)
        rows += [case, *controls]
        set_codes += [code] * (len(controls) + 1)
    sample = frame.iloc[rows].assign(matched_set=set_codes).reset_index(drop=True)
    if not has_weights:
        return sample
    is_index_case = ~pd.Index(set_codes).duplicated()
    is_retained = is_index_case | ~(pd.Index(rows).duplicated() | is_case[rows])
    return sample.assign(weight=1 / (1 - exclusion_probability[rows]))[is_retained]


def truncate_at_entry(frame, max_entry, rng, delayed_fraction=0.7):
    """Return the patients of `frame` who are still at risk at an entry time that is uniform up to `max_entry`.

    Only `delayed_fraction` of the patients have a delayed entry.
    """
    entry = rng.uniform(0, max_entry, len(frame)) * (rng.random(len(frame)) < delayed_fraction)
    return frame.assign(entry=entry)[frame["time"] > entry + 1e-4]
