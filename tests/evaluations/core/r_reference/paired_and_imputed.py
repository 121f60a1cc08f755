"""Simulated studies with paired tests or missing values.

`python -m tests.evaluations.core.r_reference.paired_and_imputed` recomputes R's answers to them.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import special

from tests.support.input_factories import simulate_frame

ANSWERS_PATH = Path(__file__).with_suffix(".json")
THRESHOLD = 0.35


def simulate_miscalibrated_frame(kind):
    return simulate_frame(300, 5, kind=kind, slope=0.6)


def simulate_incomplete_frame(kind, patient_count=500, seed=6):
    """Simulate patients whose `score` is missing for about 40%, and `grade` for 20%, depending on the outcome."""
    frame, rng = simulate_frame(patient_count, seed, kind=kind), np.random.default_rng([seed, 1])
    frame["grade"] = np.array(["I", "II", "III"], dtype=object)[
        np.searchsorted([-0.7, 0.7], frame["old"] + rng.normal(size=patient_count))
    ]
    has_event = frame["y" if kind == "binary" else "status"] == 1
    is_score_missing = rng.random(patient_count) < special.expit(
        -1 + has_event + frame["old"] * (2 * has_event - 1) / 2
    )
    frame["score"] = frame["score"].mask(is_score_missing)
    frame["grade"] = frame["grade"].mask(rng.random(patient_count) < 0.1 + 0.2 * has_event)
    return frame.drop(columns=["old", "old_risk", "risk", "group"])


def load_answers():
    return json.loads(ANSWERS_PATH.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for kind in ("binary", "survival"):
            simulate_miscalibrated_frame(kind).to_csv(Path(directory) / f"paired-{kind}.csv", index=False)
            simulate_incomplete_frame(kind).to_csv(Path(directory) / f"incomplete-{kind}.csv", index=False)
        subprocess.run(
            ["Rscript", Path(__file__).with_suffix(".R"), directory, str(THRESHOLD), ANSWERS_PATH], check=True
        )
