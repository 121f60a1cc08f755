"""Simulated studies for testing double programming."""

from dataclasses import replace

import numpy as np

from evaluations.core.confirmation.comparison import confirm_hypotheses
from evaluations.core.metrics import METRICS
from evaluations.core.results import Verdict
from tests.support.input_factories import make_inputs, simulate_frame


def list_hypothesis_estimates(evaluation):
    return [
        estimate
        for estimate in evaluation.estimates
        if estimate.estimate is not None and METRICS[estimate.metric].claim != "none"
    ]


def confirm_estimate(patient_table, evaluation, estimate):
    """Return the double-programming record that a hypothesis on `estimate` would get.

    `estimate` belongs to `evaluation`, which was computed from `patient_table`.
    """
    hypothesis = Verdict.model_construct(id="H1", metric=estimate.metric, where=estimate.where)
    return confirm_hypotheses(patient_table, evaluation.model_copy(update={"hypotheses": [hypothesis]}))[0]


def simulate_irregular_study(seed):
    """Simulate a study from `seed` with a mix of ties, separation, small groups, missing values, weights and
    cohorts.
    """
    rng = np.random.default_rng(seed)
    patient_count = int(rng.choice([12, 25, 50, 100, 200]))
    kind = rng.choice(["binary", "survival", "competing"])
    frame = simulate_frame(
        patient_count,
        seed,
        kind=kind,
        slope=rng.choice([0, 1, 1, 3, 30]),
        groups=rng.choice([2, 3]),
        decimals=rng.choice([None, 1, 0]),
    )
    frame["grade"] = rng.choice(np.array(["I", "II", "III", None]), patient_count, p=[0.5, 0.4, 0.06, 0.04])
    column_overrides = {
        "site": rng.choice(["a", "b", "c"], patient_count, p=[0.6, 0.33, 0.07]),
        "cohort": rng.choice(["First", "Second"], patient_count),
        "arm": rng.integers(2, size=patient_count),
        "batch": rng.choice(["1", "2", "3"], patient_count),
        "group": np.where(rng.random(patient_count) < 0.95, np.minimum(frame["group"], 1), 2),
        "risk": frame["risk"].round(1),
        "score": np.exp(rng.choice([1, 6]) * frame["score"]),
        "old": frame["old"].mask(rng.random(patient_count) < 0.1),
        "age": frame["score"] if rng.random() < 0.5 else frame["age"].mask(rng.random(patient_count) < 0.1),
    }
    frame = frame.assign(
        **{name: column_values for name, column_values in column_overrides.items() if rng.random() < 0.3}
    )
    options = {"thresholds": [0.2, 0.5], "covariates": [["age"], ["grade"], ["age", "grade"]][rng.integers(3)]}
    choices = {"strata": ["grade"], "subgroups": ["grade"], "target_mix": {"grade": {frame["grade"].mode()[0]: 1}}}
    options |= {name: value for name, value in choices.items() if rng.random() < 0.25}
    if kind != "binary":
        options["censor_at"] = ["horizon", "never", "3 years"][rng.integers(3)]
        time = [frame["time"], np.ceil(frame["time"]), frame["time"].round(1)][rng.integers(3)]
        max_follow_up = rng.choice([5, 100, 100])
        frame = frame.assign(
            status=frame["status"].where(time <= max_follow_up, 0), time=np.minimum(time, max_follow_up)
        )
        frame["time"] *= 1 + rng.choice([0, 1e-12]) * rng.normal(size=patient_count)
    outcome = "y" if kind == "binary" else "status"
    frame[outcome] = frame[outcome].mask(rng.random(patient_count) < 0.03, -1)
    if rng.random() < 0.3:
        options |= {"design": "case-control", "prevalence": rng.choice([0.02, 0.1, 0.3, None])}
    inputs = make_inputs(frame, **options)
    if len(inputs.cohorts) > 1 and rng.random() < 0.5:
        first_cohort, second_cohort = inputs.cohorts
        second_cohort = replace(
            second_cohort, spec=second_cohort.spec.model_copy(update={"design": "prospective-cohort"})
        )
        inputs = replace(inputs, cohorts=(first_cohort, second_cohort))
    return inputs
