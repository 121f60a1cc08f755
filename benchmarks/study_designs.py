"""Coverage and false-claim rates under sampling weights, matched sets and delayed entry.

Each study draws a cohort, and then its design's sample. The true values are those of the whole, untruncated
population. Within-set concordance has no such value, so its true value is that of a very large matched sample.

Usage: python -m benchmarks.study_designs [--studies N] [--only REGEX]
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import qmc

from benchmarks.verdicts.true_values import compute_point_estimate
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.estimate_tasks import EstimateResult, EstimateTask, build_decision_interval
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.metrics import METRICS
from registry.core.specs.estimate_key import EstimateKey
from tests.support.input_factories import make_inputs
from tests.support.sampled_frames import (
    draw_case_cohort,
    draw_independent_sample,
    draw_matched_sets,
    find_cases,
    truncate_at_entry,
)

POPULATION_SIZE = 2**18
RESAMPLE_COUNT = 200
ALPHA = 0.05
FIRST_SEED = 100_000
"""The intervals were chosen on smaller seeds."""
EFFECT = 0.8
"""The log hazard or odds ratio per unit of the score, whose SD is 1."""
COMPETING_HAZARD = 0.04
REDUNDANT_METRICS = ("survival", "test_tradeoff")
"""The metrics that are monotone functions of another one."""


class Design(NamedTuple):
    endpoint: str
    cohort_size: int
    median_risk: float
    draw_sample: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]
    has_fixed_sizes: bool = False
    """Whether the cohort declares `cohort_size`."""


def _draw_by_outcome_and_age(cohort: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    probabilities = np.where(find_cases(cohort), 0.8, np.where(cohort["age"] > 0, 0.25, 0.1))
    return draw_independent_sample(cohort, probabilities, rng)


def _match_on_age(cohort: pd.DataFrame, rng: np.random.Generator, *, has_weights: bool = False) -> pd.DataFrame:
    return draw_matched_sets(cohort, 2, rng, np.digitize(cohort["age"], [-0.5, 0.5, 1]), has_weights=has_weights)


DESIGNS = {
    "case-cohort": Design("survival", 2000, 0.05, lambda cohort, rng: draw_case_cohort(cohort, 0.15, rng), True),
    "small case-cohort": Design("survival", 700, 0.04, lambda cohort, rng: draw_case_cohort(cohort, 0.1, rng), True),
    "known weights": Design("binary", 2000, 0.06, _draw_by_outcome_and_age),
    "weighted nested": Design("survival", 2000, 0.05, lambda cohort, rng: _match_on_age(cohort, rng, has_weights=True)),
    "matched": Design("binary", 1000, 0.06, _match_on_age),
    "nested": Design("survival", 1000, 0.05, _match_on_age),
    "delayed entry": Design("survival", 400, 0.3, lambda cohort, rng: truncate_at_entry(cohort, 4, rng)),
    "delayed entry, competing": Design("competing", 200, 0.3, lambda cohort, rng: truncate_at_entry(cohort, 4, rng)),
    "case-cohort, delayed entry": Design(
        "survival", 2500, 0.05, lambda cohort, rng: draw_case_cohort(truncate_at_entry(cohort, 4, rng), 0.15, rng), True
    ),
}


def simulate_cohort(design: Design, uniform_draws: np.ndarray) -> pd.DataFrame:
    """Return a patient of `design` for each row of five `uniform_draws`. The comparator is also the covariate `age`."""
    score_draw, event_draw, age_draw, censoring_draw, competing_draw = uniform_draws.T
    score = special.ndtri(score_draw)
    age = 0.6 * score + 0.8 * special.ndtri(age_draw)
    baseline_hazard = -np.log1p(-design.median_risk) / 5

    def compute_risk(linear_predictor: np.ndarray) -> np.ndarray:
        if design.endpoint == "binary":
            return special.expit(special.logit(design.median_risk) + linear_predictor)
        return -np.expm1(-5 * baseline_hazard * np.exp(linear_predictor))

    columns = {"score": score, "group": 1 * (score > 0.5), "risk": compute_risk(EFFECT * score)}
    columns |= {"age": age, "old": age, "old_risk": compute_risk(0.6 * EFFECT * age)}
    if design.endpoint == "binary":
        return pd.DataFrame(columns | {"y": 1 * (event_draw < columns["risk"])})
    times = [3 + 6 * censoring_draw, -np.log(event_draw) * np.exp(-EFFECT * score) / baseline_hazard]
    times += [-np.log(competing_draw) / COMPETING_HAZARD] if design.endpoint == "competing" else []
    return pd.DataFrame(columns | {"time": np.min(times, axis=0), "status": np.argmin(times, axis=0)})


def list_tasks(design: Design, frame: pd.DataFrame, **options: Any) -> list[EstimateTask]:
    """Return the tasks on `frame` for the locked signature's estimates that have an interval and can be hypotheses.

    `design` sets the threshold, and `options` are passed to `make_inputs`.
    """
    inputs = make_inputs(
        frame, covariates=["age"], linear=["age"], thresholds=[round(1.5 * design.median_risk, 3)], **options
    )
    return [
        task
        for task in declare_all_estimates(next(iter_analysis_sets(build_patient_table(inputs))))
        for metric, where in [(METRICS[task.key.metric], task.key.where)]
        if metric.claim != "none" and metric.scale != "test" and metric.name not in REDUNDANT_METRICS
        if not (where.model or where.against == "established" or (where.threshold and metric.scale == "probability"))
    ]


def compute_true_values(design: Design, keys: Collection[EstimateKey]) -> dict[EstimateKey, float]:
    """Return the population value of each of `keys` under `design`."""
    rng = np.random.default_rng(0)
    # Quasi-random draws leave a negligible error in the true values. Random ones would shift each tail by 0.5%.
    population = simulate_cohort(design, rng.permutation(qmc.Sobol(5, bits=53, seed=0).random(POPULATION_SIZE)))
    tasks = {task.key: task for task in list_tasks(design, population)}
    if EstimateKey("within_set_concordance") in keys:
        cohorts = np.array_split(np.arange(POPULATION_SIZE), POPULATION_SIZE // design.cohort_size)
        samples = [design.draw_sample(population.iloc[rows], rng) for rows in cohorts]
        samples = [
            sample.assign(matched_set=sample["matched_set"] + index * design.cohort_size)
            for index, sample in enumerate(samples)
        ]
        matched_tasks = list_tasks(design, pd.concat(samples, ignore_index=True))
        # The group's ratio within sets is adjusted for the matching factor, and so differs from the population's.
        within_set_metrics = () if "weight" in samples[0] else ("hazard_ratio", "odds_ratio", "auc", "harrell_c")
        tasks |= {
            task.key: task
            for task in matched_tasks
            if task.key.metric.removeprefix("delta_") in ("within_set_concordance", *within_set_metrics)
        }
    return {key: compute_point_estimate(tasks[key]) for key in keys}


def _iter_outcomes(result: EstimateResult | None, true_value: float) -> Iterator[str]:
    """Yield "covered" if the interval of `result` contains `true_value`, and the side of a false claim that is met."""
    if result is None or result.interval is None:
        return
    lower_limit, upper_limit = result.interval.compute_limits(ALPHA)
    is_covered = lower_limit <= true_value <= upper_limit
    if is_covered:
        yield "covered"
    # Unless it decides alone, a decision interval contains the reported one.
    is_decided_alone = result.decision is not None and result.decision.is_exact
    if (is_decided_alone or not is_covered) and (interval := build_decision_interval(result)):
        lower_limit, upper_limit = interval.compute_limits(ALPHA)
        if not lower_limit <= true_value <= upper_limit:
            yield "above" if lower_limit > true_value else "below"


@np.errstate(all="ignore")
def measure_rates(design: Design, study_count: int) -> dict[EstimateKey, dict[str, float]]:
    """Return the rates `covered`, `above` and `below` of each estimate, over `study_count` studies of `design`."""
    counts: dict[EstimateKey, Counter[str]] = defaultdict(Counter)
    true_values: dict[EstimateKey, float] = {}
    for seed in range(FIRST_SEED, FIRST_SEED + study_count):
        rng = np.random.default_rng(seed)
        sample = design.draw_sample(simulate_cohort(design, rng.random((design.cohort_size, 5))), rng)
        tasks = list_tasks(
            design, sample, seed=seed, cohort_size=design.cohort_size if design.has_fixed_sizes else None
        )
        results = run_estimate_tasks(tasks, RESAMPLE_COUNT).results
        true_values = true_values or compute_true_values(design, results)
        for key, true_value in true_values.items():
            # Without weights, a ratio per SD refers to the sample's own SD.
            is_rescaled = key.metric.endswith("_per_sd") and "weight" not in sample
            exponent = sample["score"].std() if is_rescaled else 1
            counts[key].update(_iter_outcomes(results.get(key), true_value**exponent))
    return {
        key: {name: key_counts[name] / study_count for name in ("covered", "above", "below")}
        for key, key_counts in counts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000, help="the number of studies of each design")
    parser.add_argument("--only", default="", help="a regular expression for the names of the designs")
    arguments = parser.parse_args()
    for name, design in DESIGNS.items():
        if re.search(arguments.only, name):
            print(f"{name}: coverage, and false claims met above / below, %")
            for key, rates in measure_rates(design, arguments.studies).items():
                coverage, above, below = (100 * rate for rate in rates.values())
                print(f"  {coverage:5.1f}  {above:4.1f} / {below:4.1f}  {key}", flush=True)


if __name__ == "__main__":
    main()
