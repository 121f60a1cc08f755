"""Confidence interval coverage, type I error and accuracy of predicted power, in simulated studies of 200 patients.

usage: python -m benchmarks.intervals [STUDIES]
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, DerivedEstimate, EstimateResult, EstimateTask
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.hypotheses import decide_verdicts, is_study_successful
from evaluations.core.power import compute_blind_power
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame

PATIENT_COUNT, POPULATION_SIZE, RESAMPLE_COUNT, FIRST_SEED = 200, 400_000, 1000, 20_000
MULTIPLICITY_PROCEDURES = ("holm", "bonferroni", "fixed-sequence", "co-primary")
LOW_GROUP_FILTER, HIGH_GROUP_FILTER, POOLED_FILTER, COMPARATOR_FILTER = (
    EstimateFilter(group="g0"),
    EstimateFilter(group="g1"),
    EstimateFilter(pooled="site"),
    EstimateFilter(against="comparator"),
)
COMMON_KEYS = [
    *map(EstimateKey, ("auc", "brier", "calibration_slope", "oe_ratio", "sensitivity")),
    EstimateKey("risk", LOW_GROUP_FILTER),
    EstimateKey("risk", HIGH_GROUP_FILTER),
    EstimateKey("net_benefit", EstimateFilter(threshold=0.3)),
    EstimateKey("delta_auc", COMPARATOR_FILTER),
]
SURVIVAL_KEYS = [
    *map(EstimateKey, ("harrell_c", "uno_c", "hazard_ratio_per_sd")),
    EstimateKey("hazard_ratio", HIGH_GROUP_FILTER),
]
ESTIMATE_KEYS = {
    "binary": [
        *COMMON_KEYS,
        EstimateKey("odds_ratio_per_sd"),
        EstimateKey("odds_ratio", HIGH_GROUP_FILTER),
        EstimateKey("auc", POOLED_FILTER),
        EstimateKey("odds_ratio_per_sd", POOLED_FILTER),
        EstimateKey("risk", POOLED_FILTER.replace_fields(group="g1")),
    ],
    "survival": [
        *COMMON_KEYS,
        *SURVIVAL_KEYS,
        EstimateKey("harrell_c", POOLED_FILTER),
        EstimateKey("hazard_ratio_per_sd", POOLED_FILTER),
    ],
    "competing": [*COMMON_KEYS, *SURVIVAL_KEYS],
}
"""The first three of each list are also tested as false primary hypotheses, bounded at their true values."""
CLAIMED_BOUNDS = {
    "binary": {"auc": 0.65, "sensitivity": 0.58, "odds_ratio_per_sd": 1.7, "calibration_slope": 0.55},
    "survival": {"harrell_c": 0.6, "auc": 0.64, "uno_c": 0.6, "hazard_ratio_per_sd": 1.5},
    "competing": {"auc": 0.6, "harrell_c": 0.59},
}
"""True hypotheses whose power is predicted, as the lower bound claimed for each metric."""


def simulate_patients(kind: str, patient_count: int, seed: int) -> pd.DataFrame:
    return simulate_frame(patient_count, seed, kind=kind).assign(
        site=np.resize(list("abcde"), patient_count).astype(object)
    )


def select_estimate_tasks(frame: pd.DataFrame, estimate_keys: list[EstimateKey]) -> list[EstimateTask]:
    """Return the tasks on `frame` for `estimate_keys`, and those that the pooled estimates depend on."""
    tasks = {
        task.key: task
        for task in declare_all_estimates(
            next(iter_analysis_sets(build_patient_table(make_inputs(frame, thresholds=[0.3]))))
        )
    }
    pooled_outputs = [tasks[estimate_key].compute() for estimate_key in estimate_keys if estimate_key.where.pooled]
    sources = [source for output in pooled_outputs if isinstance(output, DerivedEstimate) for source in output.sources]
    return [tasks[estimate_key] for estimate_key in dict.fromkeys([*sources, *estimate_keys])]


def compute_true_values(kind: str) -> dict[EstimateKey, float]:
    """Return each estimate's value in a very large study of endpoint type `kind`.

    Sites are exchangeable, so pooled and overall values are equal.
    """
    unpooled_keys = {
        estimate_key: EstimateKey(estimate_key.metric, estimate_key.where.replace_fields(pooled=None))
        for estimate_key in ESTIMATE_KEYS[kind]
    }
    true_values = {}
    for task in select_estimate_tasks(simulate_patients(kind, POPULATION_SIZE, 0), list(unpooled_keys.values())):
        output = task.compute()
        true_values[task.key] = (
            compute_apparent_value(output) if isinstance(output, BootstrapStatistic) else output.estimate
        )
    return {estimate_key: true_values[unpooled_key] for estimate_key, unpooled_key in unpooled_keys.items()}


def interval_contains(result: EstimateResult | None, value: float) -> bool:
    lower_limit, upper_limit = (
        result.interval.compute_limits(0.05) if result and result.interval else (math.nan, math.nan)
    )
    return lower_limit <= value <= upper_limit


def simulate_study_results(
    kind: str, true_values: dict[EstimateKey, float], seed: int
) -> Iterator[tuple[str, str, bool]]:
    frame = simulate_patients(kind, PATIENT_COUNT, seed)
    results = run_estimate_tasks(select_estimate_tasks(frame, ESTIMATE_KEYS[kind]), RESAMPLE_COUNT).results
    for estimate_key, value in true_values.items():
        yield "coverage", str(estimate_key), interval_contains(results.get(estimate_key), value)
        if estimate_key.metric.endswith("_per_sd") and not estimate_key.where.pooled:
            yield (
                "coverage",
                f"{estimate_key}, of this study's SD",
                interval_contains(results.get(estimate_key), value ** frame.score.std()),
            )

    def evaluate_hypotheses(claims: list[dict[str, Any]], procedure: str) -> tuple[bool, list[bool]]:
        plan = make_inputs(frame[:2], hypotheses=claims, multiplicity=procedure).plan
        decisions = decide_verdicts(plan, {claim["id"]: EstimateKey(claim["metric"]) for claim in claims}, results)
        return is_study_successful(plan, decisions), [verdict.verdict == "met" for verdict in decisions]

    false_hypotheses = [
        make_hypothesis(
            metric, id=metric, **{"below" if metric == "brier" else "above": true_values[EstimateKey(metric)]}
        )
        for metric, _ in ESTIMATE_KEYS[kind][:3]
    ]
    for procedure in MULTIPLICITY_PROCEDURES:
        yield "false success", procedure, evaluate_hypotheses(false_hypotheses, procedure)[0]
    claims = [make_hypothesis(metric, id=metric, above=bound) for metric, bound in CLAIMED_BOUNDS[kind].items()]
    for claim, is_met in zip(claims, evaluate_hypotheses(claims, "co-primary")[1], strict=True):
        yield "power, observed", claim["id"], is_met


def predict_power(kind: str, true_values: dict[EstimateKey, float], seed: int) -> Iterator[tuple[str, str, float]]:
    claims = [
        make_hypothesis(name, id=name, above=bound, assume=true_values[EstimateKey(name)])
        for name, bound in CLAIMED_BOUNDS[kind].items()
    ]
    inputs = make_inputs(
        simulate_patients(kind, PATIENT_COUNT, seed), hypotheses=claims, multiplicity="co-primary", seed=seed
    )
    for power in compute_blind_power(build_patient_table(inputs), [count_totals(cohort) for cohort in inputs.cohorts]):
        yield "power, predicted", power.id, power.power


def measure_rare_event_coverage(study_count: int) -> float:
    """Return the interval coverage in `study_count` studies of 60 patients at 2% risk, which often have no events."""
    rng, coverage_indicators = np.random.default_rng(FIRST_SEED), []
    for _ in range(study_count):
        time, censoring_time = rng.exponential(-5 / math.log(0.98), 60), rng.uniform(2, 12, 60)
        frame = pd.DataFrame({"score": 0, "time": np.minimum(time, censoring_time), "status": time <= censoring_time})
        coverage_indicators.append(
            interval_contains(
                run_estimate_tasks(select_estimate_tasks(frame, [EstimateKey("risk")]), RESAMPLE_COUNT).results.get(
                    EstimateKey("risk")
                ),
                0.02,
            )
        )
    return float(np.mean(coverage_indicators))


def main(study_count: int) -> None:
    rates = defaultdict(list)
    for kind in ESTIMATE_KEYS:
        true_values = compute_true_values(kind)
        for seed in range(FIRST_SEED, FIRST_SEED + study_count):
            predictions = predict_power(kind, true_values, seed) if seed < FIRST_SEED + 25 else ()
            for table, row, value in (*simulate_study_results(kind, true_values, seed), *predictions):
                rates[table, row, kind].append(value)
    table = pd.Series({key: 100 * np.mean(coverage_flags) for key, coverage_flags in rates.items()}).unstack()
    print(table[list(ESTIMATE_KEYS)].to_string(float_format="{:.1f}".format, na_rep=""))
    print(f"coverage of a 2% risk in 60 patients: {100 * measure_rare_event_coverage(study_count):.1f}")
    print(
        f"{study_count} studies of each kind: coverage is accurate to ±{196 * (0.0475 / study_count) ** 0.5:.1f} points"
    )


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(int(sys.argv[1]) if sys.argv[1:] else 2000)
