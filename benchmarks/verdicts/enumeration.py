"""Exact false-positive rates, by enumerating every possible outcome."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.verdicts.simulation import ALPHA, POWER_DISTANCE, is_met
from benchmarks.verdicts.tasks import build_template_table, declare_tasks
from evaluations.core.analyses.random_signatures import RANDOM_SET_COUNT, rank_statistic
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.stats.intervals import ClopperPearson, Wilson
from registry.core.specs.estimate_key import EstimateKey

TRIAL_COUNTS = {"small": (4,), "unbalanced": (17, 25), "rare events": (8,), "many sites": (12,)}
"""The size of a proportion's denominator: a few patients, a small group, the events of a study, or one site."""
PROPORTION_METRICS = ("sensitivity", "specificity", "ppv", "npv", "accuracy", "risk", "replicate_agreement")
TRUE_VALUES = (0.001, 0.005, *np.linspace(0.01, 0.99, 99), 0.995, 0.999)


def build_frame(metric: str, success_count: int, trial_count: int) -> pd.DataFrame:
    """Return a patient data frame in which the proportion `metric` equals `success_count / trial_count`."""
    is_success = (np.arange(trial_count) < success_count).astype(int)
    if metric == "replicate_agreement":
        patient, group = np.tile(np.arange(trial_count), 2), np.append(np.ones(trial_count, dtype=int), is_success)
        return pd.DataFrame({"patient": patient.astype(str), "group": group, "score": group, "y": patient % 2})
    outcome_status, group = {
        "sensitivity": (1, is_success),
        "specificity": (0, 1 - is_success),
        "npv": (1 - is_success, 0),
    }.get(metric, (is_success, 1))
    return pd.DataFrame({"y": outcome_status, "group": group, "score": np.arange(trial_count)})


def compute_worst_rate(metric: str, trial_count: int, true_values: Sequence[float] = TRUE_VALUES) -> float:
    """Return the highest false-positive rate of `metric` in `trial_count` trials, over `true_values` and both sides."""
    key, success_counts = EstimateKey(metric), np.arange(trial_count + 1)
    frames = (build_frame(metric, success_count, trial_count) for success_count in success_counts)
    results = [
        run_estimate_tasks([declare_tasks(build_template_table(frame))[key]], resamples=0).results[key]
        for frame in frames
    ]
    worst_rate = 0.0
    for true_value in true_values:
        probabilities = stats.binom.pmf(success_counts, trial_count, true_value)
        for side in ("above", "below"):
            false_positive_rate = sum(
                probability
                for probability, result in zip(probabilities, results, strict=True)
                if probability > 1e-9 and is_met(key, result, **{side: true_value})
            )
            worst_rate = max(worst_rate, false_positive_rate)
    return float(worst_rate)


def compute_random_signatures_rate() -> float:
    """Return the exact false-positive rate of the `random_signatures` test.

    It assumes a signature that is exchangeable with the random feature sets and has the declared direction.
    """
    random_statistics = np.arange(RANDOM_SET_COUNT) + 1.0
    results = (
        rank_statistic(rank + 0.5, random_statistics, is_favourable=True) for rank in range(RANDOM_SET_COUNT + 1)
    )
    return float(np.mean([is_met(EstimateKey("random_signatures"), result, significant=True) for result in results]))


def enumerate_rates() -> Iterator[tuple[str, str, float]]:
    """Yield (metric, column of the rate table, highest exact false-positive rate) for each enumerable metric."""
    random_signatures_rate = compute_random_signatures_rate()
    for column, trial_counts in TRIAL_COUNTS.items():
        yield "random_signatures", column, random_signatures_rate
        for metric in PROPORTION_METRICS:
            yield metric, column, max(compute_worst_rate(metric, trial_count) for trial_count in trial_counts)


class BinomialComparison(NamedTuple):
    """The one-sided Wilson and Clopper-Pearson tests of one bound. A size is the type I error rate at that bound."""

    wilson_size: float
    exact_size: float
    power_change: float


def compare_binomial_tests(trial_count: int) -> Iterator[BinomialComparison]:
    """Yield a comparison of the Wilson and Clopper-Pearson tests on `trial_count` trials, for each true proportion.

    The true proportions range from 0.10 to 0.90, and each is `POWER_DISTANCE` SDs above the tested bound. Both tests
    are symmetric in successes and failures, so the claims with `below` give the same comparisons.
    """
    success_counts = np.arange(trial_count + 1)
    lower_limits = np.array(
        [
            [interval_type(count / trial_count, trial_count).compute_limits(ALPHA)[0] for count in success_counts]
            for interval_type in (Wilson, ClopperPearson)
        ]
    )
    for true_value in np.linspace(0.1, 0.9, 81):
        bound = true_value - POWER_DISTANCE * np.sqrt(true_value * (1 - true_value) / trial_count)
        if bound > 0:
            sizes, powers = (
                (lower_limits > bound) @ stats.binom.pmf(success_counts, trial_count, probability)
                for probability in (bound, true_value)
            )
            yield BinomialComparison(*sizes, powers[1] - powers[0])
