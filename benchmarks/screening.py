"""The false-positive rate of screening on prognostic factors, and its detection rate on copies of the outcome."""

from collections.abc import Callable
from functools import partial

import numpy as np

from evaluations.core.screening.detection import DIAGNOSTIC_ACCURACY_LIMIT, PROGNOSTIC_ACCURACY_LIMIT, is_outcome_copy
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import Outcome
from registry.core.formula.namespace import Column

COHORT_COUNT = 1000
PATIENT_COUNTS = (20, 50, 100, 400)
EVENT_RATE = 0.35
Simulator = Callable[[IntArray, np.random.Generator], FloatArray]


def simulate_binormal(separation: float, status: IntArray, rng: np.random.Generator) -> FloatArray:
    return separation * status + rng.normal(size=len(status))


def simulate_misclassified(error_rate: float, status: IntArray, rng: np.random.Generator) -> FloatArray:
    return (status ^ (rng.random(len(status)) < error_rate)).astype(float)


COLUMN_SIMULATORS: dict[str, Simulator] = {
    "noise": partial(simulate_binormal, 0),
    "a number with an AUC of 0.8": partial(simulate_binormal, 1.19),
    "a number with an AUC of 0.9": partial(simulate_binormal, 1.81),
    "two values, with an odds ratio of 16": partial(simulate_misclassified, 0.2),
    "the status with 10% errors": partial(simulate_misclassified, 0.1),
    "the status with 5% errors": partial(simulate_misclassified, 0.05),
    "the status with 2% errors": partial(simulate_misclassified, 0.02),
    "the status plus noise of SD 0.2": partial(simulate_binormal, 5),
    "the status": partial(simulate_misclassified, 0),
}


def compute_rejection_rate(simulate: Simulator, patient_count: int, limit: float, cohort_count: int) -> float:
    rng = np.random.default_rng(patient_count)
    statuses = (rng.random((cohort_count, patient_count)) < EVENT_RATE).astype(np.int64)
    return float(np.mean([is_outcome_copy(Column(simulate(row, rng)), Outcome(row), limit) for row in statuses]))


def main() -> None:
    print(
        f"| rejected, %: at {PROGNOSTIC_ACCURACY_LIMIT} / at {DIAGNOSTIC_ACCURACY_LIMIT} |",
        *(f"{patient_count} patients |" for patient_count in PATIENT_COUNTS),
    )
    for name, simulate in COLUMN_SIMULATORS.items():
        cells = [
            " / ".join(
                f"{100 * compute_rejection_rate(simulate, patient_count, accuracy_limit, COHORT_COUNT):.1f}"
                for accuracy_limit in (PROGNOSTIC_ACCURACY_LIMIT, DIAGNOSTIC_ACCURACY_LIMIT)
            )
            for patient_count in PATIENT_COUNTS
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
