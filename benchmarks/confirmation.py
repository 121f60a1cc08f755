"""Count false disagreements of double programming on simulated studies that are hard for the libraries.

Every estimate that can be a hypothesis is a candidate. Usage: python -m benchmarks.confirmation [FIRST_SEED] [COUNT]
"""

import sys
from collections import Counter

import numpy as np

from evaluations.core.confirmation.schemas import ConfirmationError
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from tests.support.confirmation_studies import confirm_estimate, list_hypothesis_estimates, simulate_irregular_study

ESTIMATES_PER_STUDY = 20


def main(first_seed: int = 0, study_count: int = 400) -> None:
    outcomes: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + study_count):
        patient_table = build_patient_table(simulate_irregular_study(seed))
        evaluation = evaluate_plan(patient_table)
        estimates = list_hypothesis_estimates(evaluation)
        # Sampling each metric equally keeps the many per-site estimates from displacing the regressions.
        metric_counts = Counter(estimate.metric for estimate in estimates)
        keys = np.random.default_rng(seed).exponential([metric_counts[estimate.metric] for estimate in estimates])
        for index in np.argsort(keys)[:ESTIMATES_PER_STUDY]:
            try:
                confirmation = confirm_estimate(patient_table, evaluation, estimates[index])
                outcomes[f"{confirmation.status}: {confirmation.reason or ''}"] += 1
            except ConfirmationError as error:
                outcomes["disagreement"] += 1
                print(f"seed {seed}, {estimates[index].key}: {error}", flush=True)
    print(f"{study_count} studies, {outcomes.total()} estimates, {outcomes['disagreement']} disagreements")
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
