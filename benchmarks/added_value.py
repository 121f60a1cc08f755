"""False-positive rate of added-value tests for a noise score and a real covariate, in simulated studies of 200
patients.

usage: python -m benchmarks.added_value [STUDIES]
"""

import sys

import numpy as np
import pandas as pd

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.hypotheses import decide_verdicts, find_hypothesis_tasks
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame

PATIENT_COUNT, RESAMPLE_COUNT, FIRST_SEED = 200, 400, 30_000
INCREMENTAL_METRICS = ("delta_auc", "delta_brier", "nri", "nri_continuous", "idi")
HYPOTHESES = [
    make_hypothesis("likelihood_ratio", id="likelihood_ratio", significant=True),
    *(
        make_hypothesis(name, name, "secondary", where={"against": "established"}, significant=True)
        for name in INCREMENTAL_METRICS
    ),
]


def simulate_verdicts(kind: str, seed: int) -> dict[str, bool]:
    frame = simulate_frame(PATIENT_COUNT, seed, kind=kind).drop(columns=["old", "old_risk", "risk", "group"])
    frame = frame.assign(age=frame.score, score=np.random.default_rng([seed, 1]).normal(size=PATIENT_COUNT))
    inputs = make_inputs(
        frame, covariates=["age"], thresholds=[0.3], hypotheses=HYPOTHESES, multiplicity="co-primary", seed=seed
    )
    tasks_by_hypothesis = find_hypothesis_tasks(
        inputs.plan, list(declare_all_estimates(next(iter_analysis_sets(build_patient_table(inputs)))))
    )
    results = run_estimate_tasks(list(tasks_by_hypothesis.values()), RESAMPLE_COUNT).results
    verdicts = decide_verdicts(inputs.plan, {name: task.key for name, task in tasks_by_hypothesis.items()}, results)
    return {verdict.id: verdict.verdict == "met" for verdict in verdicts}


def main(study_count: int) -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + study_count)
    rejection_rates = {
        kind: pd.DataFrame(simulate_verdicts(kind, seed) for seed in seeds).mean()
        for kind in ("binary", "survival", "competing")
    }
    print((100 * pd.DataFrame(rejection_rates)).to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
