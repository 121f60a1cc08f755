"""Print the coverage and false-claim rates of multiply imputed estimates, in simulated studies.

usage: python -m benchmarks.imputation [--studies N] [SCENARIO ...]
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.verdicts.simulation import ALPHA, is_met
from benchmarks.verdicts.tasks import declare_tasks
from benchmarks.verdicts.true_values import compute_point_estimate
from evaluations.core.analyses import added_value, calibration, classification, discrimination
from evaluations.core.data.patient_table import PatientTable, build_patient_table
from evaluations.core.imputation.datasets import iter_imputed_tables
from evaluations.core.imputation.pooling import pool_imputed_results
from evaluations.core.inference.estimate_tasks import EstimateResult
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.metrics import METRICS
from registry.core.specs.estimate_key import EstimateKey
from tests.support.input_factories import make_inputs

PATIENT_COUNT = 300
POPULATION_SIZE = 400_000
DATASET_COUNT = 5
"""Fewer than a plan's default. Rubin's intervals allow for the count, and the run is four times as fast."""
ANALYSES = tuple(module.declare_estimates for module in (discrimination, calibration, classification, added_value))
BASELINE_SURVIVAL = 0.7


class Scenario(NamedTuple):
    endpoint: str
    missing_names: tuple[str, ...]
    metrics: tuple[str, ...]
    has_effect: bool = True
    """If false, the outcome depends on `age` alone, so the null hypothesis of no added value is true."""


SCENARIOS = {
    "binary-input": Scenario("binary", ("albumin",), ("auc", "calibration_slope", "oe_ratio", "sensitivity")),
    "survival-input": Scenario("survival", ("albumin",), ("harrell_c", "calibration_slope", "oe_ratio")),
    "survival-covariate": Scenario("survival", ("age",), ("adjusted_hazard_ratio_per_sd",)),
    "binary-both": Scenario("binary", ("albumin", "age"), ("auc", "adjusted_odds_ratio_per_sd")),
    "binary-null": Scenario("binary", ("age",), ("likelihood_ratio",), has_effect=False),
}


def draw_patients(scenario: Scenario, patient_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return `patient_count` complete patients of `scenario`. The signature is the sum of two correlated inputs."""
    marker, albumin, age = np.sqrt(0.3) * rng.normal(size=patient_count) + np.sqrt(0.7) * rng.normal(
        size=(3, patient_count)
    )
    frame = pd.DataFrame({"marker": marker, "albumin": albumin, "age": age})
    predictor = 0.5 * (marker + albumin) + 0.3 * age if scenario.has_effect else age
    if scenario.endpoint == "binary":
        return frame.assign(y=1 * (rng.random(patient_count) < special.expit(predictor - 0.8)))
    event_time = rng.exponential(-5 / np.log(BASELINE_SURVIVAL) / np.exp(predictor))
    censoring_time = rng.uniform(2, 12, patient_count)
    return frame.assign(time=np.minimum(event_time, censoring_time), status=1 * (event_time <= censoring_time))


def remove_values(frame: pd.DataFrame, names: tuple[str, ...], rng: np.random.Generator) -> pd.DataFrame:
    """Return `frame` with about 45% of each of `names` missing at random, depending on the outcome and on `marker`."""
    has_event = frame["y" if "y" in frame else "status"]
    probability = special.expit(-0.6 + 0.8 * has_event + 0.5 * frame["marker"] * (2 * has_event - 1))
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < probability) for name in names})


def build_table(scenario: Scenario, frame: pd.DataFrame, seed: int) -> PatientTable:
    is_binary = scenario.endpoint == "binary"
    signature = {
        "steps": [
            {"name": "sum", "kind": "linear", "weights": {"marker": 0.5, "albumin": 0.5}, "intercept": -0.8 * is_binary}
        ],
        "risk": {"kind": "logistic"}
        if is_binary
        else {"kind": "cox", "baseline_survival": {"5 years": BASELINE_SURVIVAL}},
        "groups": {"cuts": [-0.8 * is_binary], "labels": ["low", "high"]},
    }
    plan = {"covariates": ["age"], "linear": ["age"]} if "age" in scenario.missing_names else {}
    imputation = {"datasets": DATASET_COUNT, "inputs": ["albumin"]}
    return build_patient_table(make_inputs(frame, signature=signature, imputation=imputation, seed=seed, **plan))


def compute_results(scenario: Scenario, patient_table: PatientTable) -> dict[EstimateKey, EstimateResult]:
    tasks = declare_tasks(patient_table, ANALYSES)
    return run_estimate_tasks([tasks[EstimateKey(metric)] for metric in scenario.metrics], resamples=0).results


def compute_true_values(scenario: Scenario) -> dict[str, float]:
    """Return the value of each metric of `scenario` in a large population with no missing value."""
    population = draw_patients(scenario, POPULATION_SIZE, np.random.default_rng(0))
    tasks = declare_tasks(build_table(scenario, population, 0), ANALYSES)
    return {metric: compute_point_estimate(tasks[EstimateKey(metric)]) for metric in scenario.metrics}


def is_covered(result: EstimateResult, true_value: float) -> bool:
    lower_limit, upper_limit = result.interval.compute_limits(ALPHA)
    return lower_limit <= true_value <= upper_limit


def observe_study(
    scenario: Scenario, true_values: dict[str, float], seed: int
) -> Iterator[tuple[str, dict[str, bool]]]:
    """Simulate a study of `scenario` from `seed`. Yield each metric with its outcomes against `true_values`."""
    rng = np.random.default_rng([seed, 1])
    complete_frame = draw_patients(scenario, PATIENT_COUNT, rng)
    patient_table = build_table(scenario, remove_values(complete_frame, scenario.missing_names, rng), seed)
    dataset_results = [compute_results(scenario, table) for table in iter_imputed_tables(patient_table)]
    for key, complete_case_result in compute_results(scenario, patient_table.complete_cases).items():
        result = pool_imputed_results(METRICS[key.metric], [results[key] for results in dataset_results])
        if not scenario.has_effect:
            yield key.metric, {"above": is_met(key, result, significant=True), "imputed": result.p >= ALPHA}
            continue
        true_value = true_values[key.metric]
        if key.metric.endswith("_per_sd"):
            # The estimand is per SD of this study's scores, and the population's SD is √2.6.
            true_value **= (complete_frame["marker"] + complete_frame["albumin"]).std() / np.sqrt(2.6)
        # A decision interval contains the reported one, so a covered value meets no claim.
        has_coverage = is_covered(result, true_value)
        outcomes = {side: not has_coverage and is_met(key, result, **{side: true_value}) for side in ("above", "below")}
        yield key.metric, outcomes | {"imputed": has_coverage, "complete": is_covered(complete_case_result, true_value)}


@np.errstate(all="ignore")
def print_rates(names: list[str], study_count: int) -> None:
    print("| scenario | metric | coverage, % | complete cases | false `above`, % | false `below`, % | studies |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    for name in names:
        scenario, counts = SCENARIOS[name], defaultdict(Counter)
        true_values = compute_true_values(scenario) if scenario.has_effect else {}
        for seed in range(study_count):
            for metric, outcomes in observe_study(scenario, true_values, seed):
                counts[metric].update({key: int(outcome) for key, outcome in outcomes.items()})
        for metric, metric_counts in counts.items():
            rates = (
                f"{100 * metric_counts[key] / study_count:.1f}" if key in metric_counts else ""
                for key in ("imputed", "complete", "above", "below")
            )
            print(f"| {name} | `{metric}` | {' | '.join(rates)} | {study_count:,} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"default: {' '.join(SCENARIOS)}")
    parser.add_argument("--studies", type=int, default=1000, help="the number of studies in each scenario")
    arguments = parser.parse_args()
    print_rates(arguments.scenarios or list(SCENARIOS), arguments.studies)
