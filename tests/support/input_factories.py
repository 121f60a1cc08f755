"""Factories that build in-memory studies from a data frame.

The reserved columns are `score`, `risk`, `group` (0, 1, ...), `old` and `old_risk` (the comparator), `y` or `time` and
`status` (2 is a competing event), `arm`, `site`, `batch`, `cohort`, `patient`, `entry`, `weight` and `matched_set`. Any
other column is a covariate, which is categorical if it holds text.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from registry.core.cohorts.cohort import DESIGN_DEFAULTS, Cohort, Outcome
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.duration import UNITS_PER_YEAR
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs

NON_COVARIATE_COLUMNS = {"y", "time", "status", "arm", "site", "batch", "cohort", "patient", *DESIGN_DEFAULTS}
DISCLOSURES = {"funding": "None", "conflicts": "None", "prior_outcome_access": False}


def make_inputs(
    frame,
    *,
    design="prospective-cohort",
    unit="years",
    desirable=False,
    signature=None,
    matrix=None,
    cohort_size=None,
    **plan,
):
    is_time_to_event = "time" in frame
    plan = {
        "title": "A simulated study",
        "signature": "signature.yaml",
        "cohorts": ["cohort.yaml"],
        "endpoints": ["outcome"],
        "horizons": ["5 years"] if is_time_to_event else [],
        "hypotheses": [make_hypothesis("auc", above=0.5)],
        "resamples": 100,
        "disclosures": DISCLOSURES,
    } | plan
    horizon = plan["horizons"][0] if is_time_to_event else None
    cohort_frames = frame.groupby("cohort") if "cohort" in frame else [("Simulated", frame)]
    has_competing_events = is_time_to_event and bool((frame["status"] == 2).any())
    return StudyInputs(
        Plan.model_validate(plan),
        _build_signature(frame, "score", "risk", horizon, signature or {}),
        tuple(
            _build_cohort(name, cohort_frame, design, unit, desirable, has_competing_events, matrix, cohort_size)
            for name, cohort_frame in cohort_frames
        ),
        _build_signature(frame.drop(columns="group", errors="ignore"), "old", "old_risk", horizon, {})
        if "old" in frame
        else None,
    )


def evaluate_frame(frame, **options):
    return evaluate_plan(build_patient_table(make_inputs(frame, **options)))


def make_hypothesis(metric, id="H1", role="primary", **fields):
    return {"id": id, "role": role, "metric": metric, **fields}


def _build_signature(frame, score_column, risk_column, horizon, overrides):
    def make_step(name, column):
        return {"name": name, "kind": "formula", "formula": column}

    spec = {
        "name": score_column,
        "purpose": "prognostic",
        "population": "Anyone",
        "steps": [make_step("last", score_column)],
    }
    if risk_column in frame:
        spec["steps"].insert(0, make_step("chance", risk_column))
        spec["risk"] = {"kind": "probability", "from": "chance", "at": horizon}
    if "group" in frame:
        group_count = max(int(frame["group"].max()) + 1, 2)
        spec["steps"].insert(0, make_step("tier", "group"))
        spec["groups"] = {
            "by": "tier",
            "cuts": list(range(1, group_count)),
            "labels": [f"g{index}" for index in range(group_count)],
        }
    if "arm" in frame:
        spec |= {"purpose": "predictive", "benefit": "high"}
    return Signature.model_validate(spec | overrides)


def _build_cohort(name, frame, design, unit, is_desirable, has_competing_events, matrix, cohort_size):
    ids = np.array([f"S{label:07}" for label in frame.index], dtype=object)
    frame = frame.reset_index(drop=True)
    covariates = pd.DataFrame(
        {
            column: column_values.astype("category" if column_values.dtype == object else float)
            for column, column_values in frame.items()
            if column not in NON_COVARIATE_COLUMNS
        }
    )
    provenance = frame[[role for role in ("site", "batch") if role in frame]].astype("category")
    if "time" in frame:
        endpoint = {"time": "time", "unit": unit, "status": "status", "event": 1, "censored": 0}
        endpoint["competing"] = [2] if has_competing_events else []
        outcome = Outcome(frame["status"].to_numpy(np.int64), frame["time"].to_numpy(float) / UNITS_PER_YEAR[unit])
    else:
        endpoint, outcome = {"column": "y", "positive": 1, "negative": 0}, Outcome(frame["y"].to_numpy(np.int64))
    columns = {
        name: frame[name].to_numpy(float) for name in DESIGN_DEFAULTS if name in frame and frame[name].notna().any()
    }
    if "entry" in columns:
        endpoint["entry"], outcome = "entry", replace(outcome, entry=columns.pop("entry") / UNITS_PER_YEAR[unit])
    if "matched_set" in columns:
        columns["matched_set"] = columns["matched_set"].astype(np.int64)
    outcome = replace(outcome, **columns)
    spec = CohortSpec(
        sampling={name: name for name in columns} | {"cohort_size": cohort_size} if columns else None,
        name=name,
        design=design,
        samples="samples.csv",
        id="id",
        patient="patient" if "patient" in frame else None,
        covariates={name: "number" if kind == np.float64 else "category" for name, kind in covariates.dtypes.items()},
        provenance={role: role for role in provenance},
        treatment={"column": "arm", "control": 0, "treated": 1, "randomised": True} if "arm" in frame else None,
        endpoints={"outcome": endpoint | {"desirable": is_desirable}},
    )
    return Cohort(
        spec=spec,
        ids=ids,
        patients=frame["patient"].to_numpy(object) if "patient" in frame else ids,
        covariates=covariates,
        provenance=provenance,
        arm=frame["arm"].to_numpy(np.int64) if "arm" in frame else None,
        outcomes={"outcome": outcome},
        matrix=matrix,
        assayed=np.ones(len(frame), dtype=bool),
    )


def simulate_frame(patient_count, seed, *, kind="survival", slope=1.0, groups=2, decimals=None):
    """Simulate `patient_count` patients with a standard normal score and a weaker comparator.

    `kind` is "binary", "survival" or "competing". If `slope` is 1, `risk` is the true risk (at 5 years). `groups` is
    the number of risk groups (2 or 3). The score is rounded to `decimals`, if that is set. `seed` seeds the random
    generator.
    """
    rng = np.random.default_rng(seed)
    comparator_score = rng.normal(size=patient_count)
    score = 0.7 * comparator_score + np.sqrt(0.51) * rng.normal(size=patient_count)
    score = score if decimals is None else score.round(decimals)
    frame = pd.DataFrame({"score": score, "old": comparator_score.round(3), "age": (60 + 5 * comparator_score).round()})
    frame["group"] = np.searchsorted([0] if groups == 2 else [-0.5, 0.5], score, side="right")
    if kind == "binary":
        frame["risk"], frame["old_risk"] = (
            1 / (1 + np.exp(0.8 - linear_predictor)) for linear_predictor in (score, 0.6 * frame["old"])
        )
        return frame.assign(y=(rng.random(patient_count) < 1 / (1 + np.exp(0.8 - slope * score))).astype(int))
    competing_hazard = 0.05 if kind == "competing" else 0.0

    def compute_risk(linear_predictor):
        event_hazard = 0.09 * np.exp(0.7 * linear_predictor)
        return event_hazard / (event_hazard + competing_hazard) * -np.expm1(-5 * (event_hazard + competing_hazard))

    hazard = 0.09 * np.exp(0.7 * slope * score)
    time, censoring_time = rng.exponential(1 / (hazard + competing_hazard)), rng.uniform(2, 12, patient_count)
    cause = np.where(rng.random(patient_count) * (hazard + competing_hazard) < hazard, 1, 2)
    frame = frame.assign(risk=compute_risk(score), old_risk=compute_risk(0.7 * frame["old"]))
    return frame.assign(time=np.minimum(time, censoring_time), status=np.where(time <= censoring_time, cause, 0))
