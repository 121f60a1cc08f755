"""False-positive rates in case-control studies that are weighted to the population prevalence.

Each hypothesis states that an estimate is above, or below, its true value in the sampled population.

Usage: python -m benchmarks.case_control [STUDY_COUNT]
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    EstimateResult,
    EstimateTask,
    build_decision_interval,
)
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.metrics import METRICS
from registry.core.specs.estimate_key import EstimateKey
from tests.support.input_factories import make_inputs

POPULATION_SIZE = 200_000
RESAMPLE_COUNT = 200
ALPHA = 0.05
NULL_TESTS = ("logrank", "likelihood_ratio", "interaction", "interaction_per_sd")


class Design(NamedTuple):
    kind: str
    case_count: int
    control_count: int
    effect: float
    """The log hazard or odds ratio per SD. Where it is 0, the tests in `NULL_TESTS` are counted too."""


DESIGNS = {
    "time to event, 100 + 100": Design("survival", 100, 100, 1),
    "30 + 60": Design("survival", 30, 60, 1),
    "no effect, 50 + 50": Design("survival", 50, 50, 0),
    "competing, 100 + 100": Design("competing", 100, 100, 1),
    "binary, 100 + 100": Design("binary", 100, 100, 1),
}


def simulate_population(design: Design) -> pd.DataFrame:
    """Return a simulated population for the study `design`: a trial with about 10% events and no treatment effect."""
    rng = np.random.default_rng(0)
    score, age = rng.normal(size=(2, POPULATION_SIZE))
    frame = pd.DataFrame({"score": score, "age": age, "group": 1 * (score > 0.5)})
    frame["arm"], frame["risk"] = rng.integers(2, size=POPULATION_SIZE), -np.expm1(-0.05 * np.exp(score))
    hazard = 0.01 * np.exp(design.effect * score + 0.2 * age)
    if design.kind == "binary":
        return frame.assign(y=1 * (rng.logistic(size=POPULATION_SIZE) < np.log(7 * hazard)))
    competing_time = rng.exponential(30, POPULATION_SIZE) if design.kind == "competing" else np.inf * hazard
    times = np.array([rng.uniform(2, 12, POPULATION_SIZE), rng.exponential(1 / hazard), competing_time])
    return frame.assign(time=times.min(axis=0), status=times.argmin(axis=0))


def list_estimate_tasks(frame: pd.DataFrame, **plan: Any) -> list[EstimateTask]:
    """Return the tasks of `plan` on `frame` for the signature's estimates that can be hypotheses."""
    patient_table = build_patient_table(
        make_inputs(frame, covariates=["age"], linear=["age"], thresholds=[0.1], **plan)
    )
    return [
        task
        for task in declare_all_estimates(next(iter_analysis_sets(patient_table)))
        if not (task.key.where.arm or task.key.where.model or task.key.where.against)
        and METRICS[task.key.metric].claim != "none"
    ]


def compute_true_values(population: pd.DataFrame, metrics: Collection[str]) -> dict[EstimateKey, float]:
    true_values = {}
    for task in list_estimate_tasks(population):
        metric, where = task.key
        is_fixed_by_plan = metric in ("risk", "survival") and not where.group
        if metric in metrics and METRICS[metric].scale != "test" and not is_fixed_by_plan:
            task_result = task.compute()
            assert isinstance(task_result, EstimateResult | BootstrapStatistic)
            true_values[task.key] = (
                compute_apparent_value(task_result)
                if isinstance(task_result, BootstrapStatistic)
                else task_result.estimate
            )
    return true_values


def iter_false_positives(
    results: dict[EstimateKey, EstimateResult], true_values: dict[EstimateKey, float]
) -> Iterator[tuple[EstimateKey, str]]:
    for estimate_key, result in results.items():
        if estimate_key in true_values and (interval := build_decision_interval(result)):
            lower_limit, upper_limit = interval.compute_limits(ALPHA)
            if not lower_limit <= true_values[estimate_key] <= upper_limit:
                yield estimate_key, "above" if lower_limit > true_values[estimate_key] else "below"
        elif estimate_key.metric in NULL_TESTS and result.p is not None:
            p_value = result.decision.compute_p() if result.decision and result.decision.compute_p else result.p
            if p_value < ALPHA:
                yield estimate_key, "above" if result.favourable else "below"


@np.errstate(all="ignore")
def measure_rates(
    design: Design, study_count: int, metrics: Collection[str] = METRICS
) -> dict[EstimateKey, tuple[float, float]]:
    """Return the false-positive rates of an `above` and of a `below` hypothesis for each estimate of `metrics`.

    The rates are over `study_count` case-control samples of `design`.
    """
    population, rng = simulate_population(design), np.random.default_rng(1)
    is_case = population["y" if design.kind == "binary" else "status"] == 1
    true_values, counts = compute_true_values(population, metrics), Counter[tuple[EstimateKey, str]]()
    tests = [] if design.effect else [name for name in NULL_TESTS if name in metrics]
    cases, controls = np.flatnonzero(is_case), np.flatnonzero(~is_case)
    for seed in range(study_count):
        rows = [*rng.choice(cases, design.case_count, False), *rng.choice(controls, design.control_count, False)]
        tasks = list_estimate_tasks(population.iloc[rows], design="case-control", prevalence=is_case.mean(), seed=seed)
        tasks = [task for task in tasks if task.key in true_values or task.key.metric in tests]
        counts.update(iter_false_positives(run_estimate_tasks(tasks, RESAMPLE_COUNT).results, true_values))
    return {
        task.key: (
            counts[task.key, "above"] / study_count,
            counts[task.key, "below"] / study_count,
        )
        for task in tasks
    }


def main(study_count: int) -> None:
    for name, design in DESIGNS.items():
        print(f"{name}: false-positive rate, % above / below")
        for estimate_key, (above_rate, below_rate) in measure_rates(design, study_count).items():
            print(f"  {100 * above_rate:4.1f} / {100 * below_rate:4.1f}  {estimate_key}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
