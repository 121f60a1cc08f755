"""The sampled and left-truncated studies on which Prespec is compared with R.

Run this module with `python -m` to regenerate design_answers.json. Each function returns a simulated patient frame.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support.input_factories import simulate_frame
from tests.support.sampled_frames import draw_independent_sample, draw_matched_sets, find_cases, truncate_at_entry

REFERENCE_DIRECTORY = Path(__file__).parent
PLAN = {"covariates": ["age"], "linear": ["age"], "thresholds": [0.3]}


def _simulate_tied_cohort(patient_count, seed, kind="survival"):
    frame = simulate_frame(patient_count, seed, kind=kind, decimals=1)
    return frame.assign(time=np.ceil(4 * frame["time"]) / 4) if "time" in frame else frame


def _sample_by_outcome_and_age(frame, seed):
    probabilities = np.where(find_cases(frame), 0.8, np.where(frame["age"] > 60, 0.4, 0.2))
    return draw_independent_sample(frame, probabilities, np.random.default_rng(seed))


def _truncate_with_ties(frame, seed):
    frame = truncate_at_entry(frame, 4, np.random.default_rng(seed))
    return frame.assign(entry=np.floor(4 * frame["entry"]) / 4)


def simulate_case_cohort():
    """Simulate a cohort of 1,500 patients with a subcohort that oversamples the older ones. It has no tied times."""
    frame, rng = simulate_frame(1500, 11), np.random.default_rng(11)
    frame = frame.assign(status=frame["status"] * (frame["time"] < 1.5), time=frame["time"].clip(upper=1.5))
    frame["stratum"] = np.where(frame["age"] > 62, "older", "younger")
    frame["subcohort"] = 1 * (rng.random(len(frame)) < np.where(frame["age"] > 62, 0.3, 0.12))
    return frame


def simulate_variable_sets():
    """Simulate matched sets of 2 to 9 patients, with any number of cases, including none."""
    frame = _simulate_tied_cohort(300, 15, "binary")
    return frame.assign(matched_set=np.repeat(np.arange(300), np.random.default_rng(15).integers(2, 10, 300))[:300])


def simulate_nested_sets():
    """Simulate risk-set sampling of two controls for each case, some of whom have the event later."""
    frame = simulate_frame(250, 16, decimals=1)
    return draw_matched_sets(frame, 2, np.random.default_rng(16), frame["age"] > 60)


CASES = {
    "weighted_survival": lambda: _sample_by_outcome_and_age(_simulate_tied_cohort(700, 1), 1),
    "weighted_competing": lambda: _sample_by_outcome_and_age(_simulate_tied_cohort(700, 2, "competing"), 2),
    "weighted_binary": lambda: _sample_by_outcome_and_age(_simulate_tied_cohort(700, 3, "binary"), 3),
    "truncated_survival": lambda: _truncate_with_ties(_simulate_tied_cohort(400, 4), 4),
    "truncated_competing": lambda: _truncate_with_ties(_simulate_tied_cohort(400, 5, "competing"), 5),
    "weighted_truncated": lambda: _sample_by_outcome_and_age(_truncate_with_ties(_simulate_tied_cohort(800, 6), 6), 6),
    "variable_sets": simulate_variable_sets,
    "nested_sets": simulate_nested_sets,
}


def regenerate_answers():
    with tempfile.TemporaryDirectory() as input_directory:
        for name, simulate_case in (CASES | {"case_cohort": simulate_case_cohort}).items():
            simulate_case().to_csv(Path(input_directory) / f"{name}.csv", index=False)
        script_path, output_path = (REFERENCE_DIRECTORY / f"design_answers.{suffix}" for suffix in ("R", "json"))
        subprocess.run(["Rscript", script_path, input_directory, output_path], check=True)


if __name__ == "__main__":
    regenerate_answers()
