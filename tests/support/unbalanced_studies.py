"""Simulated studies with unbalanced sites, subgroups and risk groups, built from an explicit patient frame."""

from dataclasses import replace

import numpy as np
import pandas as pd

from registry.core.cohorts.cohort import Outcome
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import parse_spec
from registry.core.specs.plan import Plan
from registry.core.studies.inputs import StudyInputs
from tests.support.signature_factories import make_cohort, make_formula_step, make_signature

AUC_HYPOTHESIS = {"id": "H1", "role": "primary", "metric": "auc", "above": 0.5}
BINARY_ENDPOINT = {"column": "status", "positive": "1", "negative": "0"}
TIME_TO_EVENT_ENDPOINT = {"time": "years", "unit": "years", "status": "status", "event": "1", "censored": "0"}


def simulate_patient_frame(patient_count, seed=0, **columns):
    """Return a frame of `patient_count` patients simulated from `seed`.

    `columns` override the default columns. A column given as a mapping holds the count of each value.
    """
    rng = np.random.default_rng(seed)
    scores = rng.permutation(np.arange(patient_count) + 0.5) / patient_count
    defaults = {
        "x": scores,
        "event": rng.random(patient_count) < 0.2 + 0.6 * scores,
        "years": rng.uniform(0.1, 9, patient_count),
    }
    defaults |= {"age": rng.uniform(40, 70, patient_count), "cohort": "A", "site": "S", "grade": "1"}
    shuffled_columns = {
        name: rng.permutation(np.repeat(np.array(list(value_counts), dtype=object), list(value_counts.values())))
        for name, value_counts in columns.items()
        if isinstance(value_counts, dict)
    }
    return pd.DataFrame(defaults | columns | shuffled_columns)


def make_unbalanced_inputs(table, *, cuts=(0.5,), is_time_to_event=False, step=None, **plan):
    """Return study inputs for `table`. The score and the risk are column `x`; the groups are g0, g1 and so on.

    `cuts` are the cut points, `step` replaces the signature's step, and `plan` overrides fields of the plan. The
    endpoint is binary unless `is_time_to_event` is true.
    """
    is_trial = "arm" in table
    fields = {"purpose": "predictive", "benefit": "high"} if is_trial else {}
    if step is None:
        fields["risk"] = {"kind": "probability", "at": "5 years" if is_time_to_event else None}
        fields["groups"] = {"cuts": list(cuts), "labels": [f"g{index}" for index in range(len(cuts) + 1)]}
    defaults = {
        "title": "Simulated",
        "signature": "signature.yaml",
        "cohorts": sorted(set(table.cohort)),
        "endpoints": ["relapse"],
        "horizons": ["5 years"] if is_time_to_event else [],
        "hypotheses": [AUC_HYPOTHESIS],
        "resamples": 100,
        "disclosures": {"funding": "None", "conflicts": "None", "prior_outcome_access": False},
    }
    cohorts = tuple(_build_cohort(name, rows, is_time_to_event, is_trial) for name, rows in table.groupby("cohort"))
    return StudyInputs(
        parse_spec(Plan, defaults | plan), make_signature(step or make_formula_step("x"), **fields), cohorts
    )


def _build_cohort(name, rows, is_time_to_event, is_trial):
    spec = {
        "name": name,
        "design": "prospective-cohort",
        "samples": "samples.csv",
        "id": "id",
        "covariates": {"x": "number", "age": "number", "grade": "category"},
        "provenance": {"site": "site"},
        "treatment": {"column": "arm", "control": "control", "treated": "treated"} if is_trial else None,
        "endpoints": {"relapse": TIME_TO_EVENT_ENDPOINT if is_time_to_event else BINARY_ENDPOINT},
    }
    ids = np.array([f"specimen-{index}x" for index in rows.index], dtype=object)
    return replace(
        make_cohort(x=rows.x.tolist(), age=rows.age.tolist(), grade=rows.grade.tolist()),
        spec=parse_spec(CohortSpec, spec),
        ids=ids,
        patients=ids,
        provenance=pd.DataFrame({"site": pd.Categorical(rows.site.tolist())}),
        arm=(rows.arm == "treated").to_numpy(dtype=np.int64) if is_trial else None,
        outcomes={
            "relapse": Outcome(rows.event.to_numpy(dtype=np.int64), rows.years.to_numpy() if is_time_to_event else None)
        },
    )
