"""Simulation of studies, whose hypotheses the product's own code decides."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.verdicts.cache import VerdictCounts, get_metric, load_or_compute, read_counts, write_counts
from benchmarks.verdicts.families import Observation, compute_population_values, list_metrics, observe_study
from benchmarks.verdicts.scenarios import Scenario
from evaluations.core.inference.estimate_tasks import EstimateResult, get_metric_scale
from evaluations.core.inference.hypotheses import compute_p
from evaluations.core.metrics import METRICS
from evaluations.core.results import INVERSE_VARIANCE_KEY
from evaluations.core.stats.firth import ProfileInterval
from evaluations.core.stats.intervals import WaldInterval
from registry.core.specs.estimate_key import EstimateKey
from tests.support.input_factories import make_inputs

ALPHA = 0.05
SCREENING_ALPHA = 1.01 * ALPHA
CHUNK_SIZE = 100
FIRST_NULL_SEED = 500_000
FIRST_POWER_SEED = 700_000
PILOT_STUDY_COUNT = 100
POWER_DISTANCE = 2.8
"""A true claim's bound is this many standard deviations from the true value, which gives about 80% power."""
ASSOCIATION_TESTS = ("logrank", "gray", "likelihood_ratio")
"""The tests whose null hypothesis is false in the power scenarios."""
_HYPOTHESIS = make_inputs(pd.DataFrame({"score": [0.0], "y": [0]})).plan.hypotheses[0]


def is_met(key: EstimateKey, result: EstimateResult | None, **criterion: Any) -> bool:
    """Return whether a hypothesis on `key` with `criterion` is met on `result`, as the plan's only hypothesis."""
    p_value = compute_p(_HYPOTHESIS.model_copy(update={"metric": key.metric, "above": None} | criterion), result)
    return p_value is not None and p_value < ALPHA


def _is_bound_met(key: EstimateKey, result: EstimateResult | None, side: str, bound: float) -> bool:
    """Return whether `result` meets the hypothesis that estimate `key` is on `side` ("above" or "below") of `bound`.

    This equals `is_met`, but skips building a decision interval that cannot exclude `bound`. Unless it decides alone, a
    decision interval contains the reported interval, which is faster to compute.
    """
    if result is None or result.interval is None or not math.isfinite(bound):
        return False
    if (result.estimate > bound) != (side == "above"):
        return False
    if not (result.decision and result.decision.is_exact):
        if isinstance(result.interval, WaldInterval | ProfileInterval):
            is_covered = result.interval.compute_p_value(bound) > SCREENING_ALPHA
        else:
            lower_limit, upper_limit = result.interval.compute_limits(SCREENING_ALPHA)
            is_covered = lower_limit <= bound <= upper_limit
        if is_covered:
            return False
    return is_met(key, result, **{side: bound})


def _is_test_met(key: EstimateKey, result: EstimateResult | None) -> bool:
    """Return whether `result` meets a `significant` hypothesis on `key`.

    The reported p-value is a lower bound on the decision's p-value, so it is checked first.
    """
    return result is not None and result.p < SCREENING_ALPHA and is_met(key, result, significant=True)


def build_conventional_result(key: EstimateKey, result: EstimateResult | None) -> EstimateResult | None:
    """Return `result`, the estimate `key`, with the decision method of release 0.1.

    That method uses the reported interval or p-value, with inverse-variance pooling.
    """
    if result is None:
        return None
    if pooled_estimate := result.details.get(INVERSE_VARIANCE_KEY):
        scale = get_metric_scale(METRICS[key.metric])
        interval = WaldInterval(
            scale, scale.forward(pooled_estimate["estimate"]), pooled_estimate["se"], result.details["k"] - 1
        )
        result = replace(result, estimate=pooled_estimate["estimate"], interval=interval)
    return replace(result, decision=None)


def decide_false_claims(observation: Observation) -> Iterator[tuple[str, dict[str, bool]]]:
    """Yield each criterion (`above`, `below` or `significant`) with the verdict on a false claim about `observation`.

    The verdict is in a dict under the key "size", meaning the type I error rate that it counts towards.
    """
    key, result, true_value = observation
    if true_value is None:
        yield "significant", {"size": _is_test_met(key, result)}
    else:
        for side in ("above", "below"):
            yield side, {"size": _is_bound_met(key, result, side, true_value)}


def _decide_with_baseline(observation: Observation, standard_deviation: float) -> Iterator[tuple[str, dict[str, bool]]]:
    """Yield each criterion with its current and conventional verdicts on claims about `observation`.

    There is one false and one true claim. The true claim's bound is `POWER_DISTANCE` times `standard_deviation` from
    the true value.
    """
    key, result, true_value = observation
    results = {"": result, "conventional_": build_conventional_result(key, result)}
    if true_value is None:
        name = "power" if key.metric in ASSOCIATION_TESTS else "size"
        yield "significant", {prefix + name: _is_test_met(key, variant) for prefix, variant in results.items()}
        return
    distance = POWER_DISTANCE * standard_deviation
    for side, shift in (("above", -distance), ("below", distance)):
        true_bound = true_value * math.exp(shift) if METRICS[key.metric].scale == "ratio" else true_value + shift
        verdicts = {
            prefix + name: _is_bound_met(key, variant, side, bound)
            for prefix, variant in results.items()
            for name, bound in (("power", true_bound), ("size", true_value))
        }
        yield side, verdicts


def _transform(metric: str, value: float) -> float:
    return float(np.log(value)) if METRICS[metric].scale == "ratio" else value


def _measure_standard_deviations(
    scenario: Scenario, family: str, population_values: dict[str, Any]
) -> dict[str, float]:
    errors = defaultdict(list)
    for seed in range(PILOT_STUDY_COUNT):
        for key, result, true_value in observe_study(scenario, family, population_values, seed):
            if result and true_value is not None:
                errors[str(key)].append(_transform(key.metric, result.estimate) - _transform(key.metric, true_value))
    return {key: float(np.nanstd(key_errors)) for key, key_errors in errors.items()}


@np.errstate(all="ignore")
def simulate_family(
    scenario: Scenario, family: str, run_directory: Path, study_count: int, metrics: Collection[str] = METRICS
) -> None:
    """Simulate studies until each of `metrics` in `family` has `study_count` verdicts cached in `run_directory`.

    The studies are drawn from `scenario`.
    """
    name, is_power = f"{scenario.name}.{family}", scenario.column == "power"
    if not (metrics := frozenset(metrics) & list_metrics(scenario, family)):
        return
    population_family = "locked" if family in ("pooled", "stratified") else family
    population_values = load_or_compute(
        run_directory.parent / "population" / f"{scenario.name}.{population_family}.json",
        lambda: compute_population_values(scenario, population_family),
    )
    standard_deviations = is_power and load_or_compute(
        run_directory.parent / "pilot" / f"{name}.json",
        lambda: _measure_standard_deviations(scenario, family, population_values),
    )
    counts: VerdictCounts = defaultdict(Counter, read_counts(run_directory, name))
    for first_index in range(0, study_count, CHUNK_SIZE):
        pending_metrics = metrics - {get_metric(cell) for cell in counts if counts[cell]["studies"] > first_index}
        if not pending_metrics:
            continue
        first_seed = first_index + (FIRST_POWER_SEED if is_power else FIRST_NULL_SEED)
        for seed in range(first_seed, first_seed + CHUNK_SIZE):
            for observation in observe_study(scenario, family, population_values, seed, pending_metrics):
                key = observation.key
                for criterion, verdicts in (
                    _decide_with_baseline(observation, standard_deviations.get(str(key), 0.0))
                    if is_power
                    else decide_false_claims(observation)
                ):
                    counts[f"{key.metric}|{key.where}|{criterion}"].update(
                        {"studies": 1} | {name: int(verdict) for name, verdict in verdicts.items()}
                    )
        write_counts(run_directory, name, counts)
