"""The studies on which Prespec is compared with R. Run this module with `python -m` to regenerate answers.json.

Each function returns a patient frame and the fields of its plan.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import datasets

from tests.support.input_factories import simulate_frame

REFERENCE_DIRECTORY = Path(__file__).parent


def _draw_labels(prefix, level_count, patient_count, seed):
    return [f"{prefix}{code}" for code in np.random.default_rng(seed).integers(level_count, size=patient_count)]


def load_rossi_case():
    """Load the Rossi data, which has weekly times and administrative censoring in week 52."""
    dataset = datasets.load_rossi()
    score = 0.1 * dataset.prio - 0.06 * dataset.age + 1.2
    frame = pd.DataFrame(
        {"score": score.round(4), "time": dataset.week / 52, "status": dataset.arrest, "arm": dataset.fin}
    )
    frame["risk"] = 1 - 0.83 ** np.exp(frame.score)
    frame["group"] = np.searchsorted([-0.2, 0.3], frame.score, side="right")
    frame = frame.assign(prio=dataset.prio, wexp=dataset.wexp.astype(str))
    return frame, {
        "horizons": ["0.75 years"],
        "censor_at": "never",
        "covariates": ["prio", "wexp"],
        "thresholds": [0.2],
    }


def load_lung_case():
    """Load the lung data, which has times in days, a covariate with missing values, and strata."""
    dataset = datasets.load_lung().dropna(subset="ph.karno")
    frame = pd.DataFrame({"score": -dataset["ph.karno"] / 50 + dataset.age / 100, "time": dataset.time / 365.25}).round(
        6
    )
    frame = frame.assign(status=dataset.status, sex=dataset.sex.astype(str), loss=dataset["wt.loss"])
    frame["group"] = (frame.score >= -1).astype(int)
    return frame, {"horizons": ["1 year"], "strata": ["sex"], "covariates": ["loss"], "subgroups": ["sex"]}


def simulate_yearly_times():
    """Simulate five sites with times in whole years, a horizon at an event time, and heavily tied scores."""
    frame = simulate_frame(500, 1, groups=3, decimals=1).assign(
        site=_draw_labels("s", 5, 500, 1), batch=_draw_labels("b", 9, 500, 2)
    )
    return frame.assign(time=np.ceil(frame.time)), {"thresholds": [0.25, 0.5]}


def simulate_three_cohorts():
    frame = (
        simulate_frame(450, 2, decimals=1).assign(cohort=_draw_labels("c", 3, 450, 3)).drop(columns=["old", "old_risk"])
    )
    shift = frame.cohort.map({"c0": 0, "c1": 0.5, "c2": -1})
    return frame.assign(time=np.ceil(frame.time * 4) / 4, score=(frame.score + shift).round(1)), {}


def simulate_tied_competing_risks():
    frame = simulate_frame(400, 3, kind="competing", groups=3, decimals=1)
    return frame.assign(time=np.ceil(frame.time * 2) / 2), {"thresholds": [0.25, 0.5]}


def simulate_competing_risks():
    return simulate_frame(300, 4, kind="competing").round(7), {}


def simulate_binary_outcome():
    frame = simulate_frame(400, 5, kind="binary", slope=1.3, decimals=1).assign(site=_draw_labels("s", 4, 400, 4))
    return frame, {"thresholds": [0.3], "covariates": ["age"], "strata": ["site"]}


def simulate_binary_trial():
    """Simulate a trial whose treatment harms the lowest of three risk groups and benefits the highest."""
    frame = simulate_frame(600, 6, kind="binary", groups=3).drop(columns=["old", "old_risk"]).round(7)
    rng = np.random.default_rng(6)
    arm = rng.integers(2, size=600)
    probability = 1 / (1 + np.exp(0.5 - frame.score * (0.5 - 1.2 * arm)))
    return frame.assign(arm=arm, y=(rng.random(600) < probability).astype(int)), {}


def simulate_case_control():
    frame = simulate_frame(300, 7, kind="binary", decimals=2).drop(columns=["old", "old_risk"])
    return frame.assign(risk=frame.risk / 8), {"design": "case-control", "prevalence": 0.04, "thresholds": [0.05]}


def simulate_binary_separation():
    frame = simulate_frame(60, 8, kind="binary")[["score", "group", "y", "age"]].round(4)
    return frame.assign(y=frame.y * frame.group), {"covariates": ["age"], "linear": ["age"]}


def simulate_survival_separation():
    frame = simulate_frame(60, 9)[["score", "group", "time", "status", "age"]].round(1)
    return frame.assign(status=frame.status * frame.group), {"covariates": ["age"], "linear": ["age"]}


def simulate_replicates():
    frame = simulate_frame(40, 10, kind="binary")[["score", "y"]].assign(
        patient=[f"p{patient_index:02}" for patient_index in range(40)]
    )
    frame = frame.iloc[[*range(40), *range(15), *range(5)]].reset_index(drop=True)
    return frame.assign(score=(frame.score + np.random.default_rng(10).normal(0, 0.4, 60)).round(4)), {}


def simulate_binary_optimism_case():
    frame = simulate_frame(120, 11, kind="binary")[["score", "y", "age"]].round(4)
    return frame.assign(grade=_draw_labels("", 3, 120, 5)), {"covariates": ["age", "grade"]}


def simulate_survival_optimism_case():
    frame = simulate_frame(120, 12)[["score", "time", "status", "age"]].round({"score": 4, "time": 1})
    return frame.assign(grade=_draw_labels("", 3, 120, 6)), {"covariates": ["age", "grade"]}


AGREEMENT_CASES = {
    "rossi": load_rossi_case,
    "lung": load_lung_case,
    "yearly": simulate_yearly_times,
    "cohorts": simulate_three_cohorts,
    "competing_tied": simulate_tied_competing_risks,
    "competing": simulate_competing_risks,
    "binary": simulate_binary_outcome,
    "binary_trial": simulate_binary_trial,
    "case_control": simulate_case_control,
    "separated_binary": simulate_binary_separation,
    "separated_survival": simulate_survival_separation,
    "replicated": simulate_replicates,
}
OPTIMISM_CASES = {
    "optimism_binary": simulate_binary_optimism_case,
    "optimism_survival": simulate_survival_optimism_case,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for name, build_case in (AGREEMENT_CASES | OPTIMISM_CASES).items():
            build_case()[0].to_csv(Path(directory) / f"{name}.csv", index=False)
        subprocess.run(
            ["Rscript", REFERENCE_DIRECTORY / "answers.R", directory, REFERENCE_DIRECTORY / "answers.json"], check=True
        )
