"""A simulated cohort in which an `include` formula can leave out chosen patients."""

import numpy as np

from audits.queries.published_results import load_results
from tests.support import factories

PATIENT_COUNT = 120
SENSITIVITY_HYPOTHESIS = {"id": "H1", "role": "primary", "metric": "sensitivity", "above": 0.3}


def simulate_samples(seed=1):
    """Simulate a sample table from `seed`. Patient 0 has no age, and `row` numbers the patients from 0."""
    samples = factories.simulate_samples(seed=seed, patients=PATIENT_COUNT)
    samples["age"] = samples["age"].where(samples.index > 0)
    return samples.assign(row=np.arange(PATIENT_COUNT))


def make_cohort(samples=None, **spec):
    covariates = factories.COHORT["covariates"] | {"row": "number"}
    return factories.make_cohort(
        samples=simulate_samples() if samples is None else samples, **{"covariates": covariates} | spec
    )


def make_signature(cut=0, **weights):
    step = {"name": "score", "kind": "linear", "weights": weights or {"marker": 1}}
    return factories.make_signature(steps=[step], groups={"cuts": [cut], "labels": ["low", "high"]})


def get_cut_moving(patient_count):
    """Return the `marker` cut point whose high group has `patient_count` fewer patients than that of cut point 0."""
    positives = np.sort(simulate_samples()["marker"].loc[lambda marker: marker > 0])
    return float(positives[patient_count - 1 : patient_count + 1].mean())


def get_preflight_problems(cohort, **spec):
    return factories.make_study("draft", cohort=cohort, **spec).plan.preflight.problems


def get_preflight_codes(cohort, **spec):
    return [problem.code for problem in get_preflight_problems(cohort, **spec)]


def get_event_count(study, **where):
    estimate = load_results(study).find_estimate("risk", **where)
    return estimate.events
