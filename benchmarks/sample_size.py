"""Accuracy of `prespec sample-size`: the stated power and interval width, against those of simulated studies.

usage: python -m benchmarks.sample_size [STUDIES] [SCENARIO...]

Each scenario has a fixed number of patients. Every hypothesis's bound is chosen so that this number is its recommended
sample size, which lets one set of studies check all the metrics. The studies are analysed by the real estimators.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateTask
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.hypotheses import compute_p
from evaluations.core.metrics import METRICS
from evaluations.core.sample_size.assumptions import Assumptions
from evaluations.core.sample_size.calculation import compute_sample_size
from evaluations.core.sample_size.schemas import Criterion
from evaluations.core.stats.intervals import bisect_condition
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey
from registry.core.specs.plan import Hypothesis
from registry.core.specs.planned import PlannedData, PrecisionTarget
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs
from tests.support.eventless_inputs import draw_class_columns, draw_continuous_columns, make_eventless_inputs
from tests.support.input_factories import make_inputs

POPULATION_SIZE, RESAMPLE_COUNT, HORIZON, MEDIAN_FOLLOW_UP, THRESHOLD, CUT = 1_000_000, 200, 5, 6, 0.25, 0.3
BASELINE_HAZARD, BASELINE_LOG_ODDS = 0.045, -1.4
CLASS_PROPORTIONS = {"c0": 0.5, "c1": 0.3, "c2": 0.2}


def make_key(metric: str, **where: Any) -> EstimateKey:
    return EstimateKey(metric, EstimateFilter(**where))


@dataclass(frozen=True)
class Scenario:
    patient_count: int
    keys: list[EstimateKey]
    has_times: bool = True
    competing_hazard: float = 0.0
    interaction: float = 0.0
    """If not 0, the study is a trial, and this log ratio between the groups' treatment effects is the only effect."""
    controls_per_case: float | None = None
    design: str = "cohort"
    draw_columns: Callable[[int, np.random.Generator], dict[str, Any]] | None = None
    """For an endpoint without events, the function that draws its patients."""


CLASSIFICATION_KEYS = [make_key("sensitivity"), make_key("npv"), make_key("risk", group="g0")]
CALIBRATION_KEYS = [make_key("oe_ratio"), make_key("calibration_slope")]
COX_KEYS = [make_key("harrell_c"), make_key("hazard_ratio_per_sd"), make_key("hazard_ratio", group="g1")]
LOSS_KEYS = [make_key("brier"), make_key("net_benefit", threshold=THRESHOLD)]
SCENARIOS = {
    "binary": Scenario(
        500,
        [make_key("auc"), make_key("odds_ratio_per_sd"), *CALIBRATION_KEYS, *CLASSIFICATION_KEYS, *LOSS_KEYS],
        False,
    ),
    "time-to-event": Scenario(
        500, [make_key("auc"), make_key("uno_c"), *COX_KEYS, *CALIBRATION_KEYS, *CLASSIFICATION_KEYS, *LOSS_KEYS]
    ),
    "competing": Scenario(500, [*COX_KEYS, *CALIBRATION_KEYS, make_key("risk", group="g0")], competing_hazard=0.04),
    "trial": Scenario(600, [make_key("interaction"), make_key("treatment_hazard_ratio", group="g1")], interaction=-1),
    "case-control": Scenario(
        300,
        [make_key("auc"), make_key("odds_ratio_per_sd"), make_key("sensitivity"), make_key("npv"), *CALIBRATION_KEYS],
        has_times=False,
        controls_per_case=1,
        design="case-control",
    ),
    "continuous": Scenario(
        200,
        [
            *map(
                make_key,
                ("pearson_r", "spearman_r", "r_squared", "mae", "ccc", "mean_error", "calibration_slope"),
            )
        ],
        draw_columns=draw_continuous_columns,
    ),
    "multi-class": Scenario(
        300,
        [
            *map(make_key, ("accuracy", "balanced_accuracy", "kappa")),
            *(make_key(metric, **{"class": "c1"}) for metric in ("sensitivity", "auc")),
        ],
        draw_columns=partial(draw_class_columns, prevalences=tuple(CLASS_PROPORTIONS.values()), separation=1.8),
    ),
    "matched": Scenario(
        360,
        [make_key("odds_ratio", group="g1")],
        has_times=False,
        controls_per_case=2,
        design="matched",
    ),
    "case-cohort": Scenario(500, [*COX_KEYS, *CALIBRATION_KEYS], controls_per_case=1.5, design="case-cohort"),
}


def simulate_patients(scenario: Scenario, patient_count: int, rng: np.random.Generator) -> pd.DataFrame:
    if scenario.draw_columns:
        return pd.DataFrame(scenario.draw_columns(patient_count, rng)).filter(regex=r"^(score|value|observed|p\d)$")
    score = rng.standard_normal(patient_count)
    frame = pd.DataFrame({"score": score, "group": (score >= CUT).astype(int)})
    effect = score
    if scenario.interaction:
        frame["arm"] = rng.integers(0, 2, patient_count)
        effect = scenario.interaction * (frame["group"] - special.ndtr(-CUT)) * (frame["arm"] - 0.5)
    if not scenario.has_times:
        risk = special.expit(BASELINE_LOG_ODDS + effect)
        return frame.assign(risk=risk, y=(rng.random(patient_count) < risk).astype(int))
    times = rng.exponential(size=(3, patient_count))
    times[0] *= MEDIAN_FOLLOW_UP / math.log(2)
    times[1] /= BASELINE_HAZARD * np.exp(effect)
    times[2] /= scenario.competing_hazard or 1e-300
    risk = -np.expm1(-HORIZON * BASELINE_HAZARD * np.exp(score))
    return frame.assign(risk=risk, time=times.min(axis=0), status=times.argmin(axis=0))


def simulate_study(
    scenario: Scenario, case_share: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the assayed patients of one study, and its options for `make_inputs`.

    `case_share` is the proportion of the population that has the event during follow-up.
    """
    if scenario.controls_per_case is None:
        return simulate_patients(scenario, scenario.patient_count, rng), {}
    case_count = round(scenario.patient_count / (1 + scenario.controls_per_case))
    control_count, cohort_size = scenario.patient_count - case_count, round(case_count / case_share)
    if scenario.design != "case-cohort":
        frame = simulate_patients(scenario, 3 * cohort_size, rng)
        frame = pd.concat([frame[frame["y"] == 1][:case_count], frame[frame["y"] == 0][:control_count]])
        if scenario.design == "matched":
            return frame.assign(matched_set=np.arange(len(frame)) % case_count), {}
        return frame, {"design": "case-control", "prevalence": case_share}
    frame = simulate_patients(scenario, cohort_size, rng)
    cases, controls = frame[frame["status"] == 1], frame[frame["status"] != 1]
    controls = controls[:control_count].assign(weight=len(controls) / control_count)
    return pd.concat([cases.assign(weight=1.0), controls]), {"cohort_size": cohort_size}


def build_inputs(frame: pd.DataFrame, **options: Any) -> StudyInputs:
    if "group" in frame:
        return make_inputs(frame, thresholds=[THRESHOLD], **options)
    return make_eventless_inputs(frame, **options)


def select_tasks(frame: pd.DataFrame, keys: list[EstimateKey], **options: Any) -> list[EstimateTask]:
    patient_table = build_patient_table(build_inputs(frame, **options))
    tasks = {task.key: task for task in declare_all_estimates(next(iter_analysis_sets(patient_table)))}
    return [tasks[key] for key in keys]


def compute_true_values(frame: pd.DataFrame, keys: list[EstimateKey]) -> dict[EstimateKey, float]:
    outputs = {task.key: task.compute() for task in select_tasks(frame, keys)}
    return {
        key: compute_apparent_value(output) if isinstance(output, BootstrapStatistic) else output.estimate
        for key, output in outputs.items()
    }


def build_assumptions(scenario: Scenario, event_rate: float | None, frame: pd.DataFrame, **options: Any) -> Assumptions:
    inputs = build_inputs(frame, **options)
    if event_rate is None:
        planned = PlannedData(
            patients=scenario.patient_count,
            score={"mean": 0, "sd": 1},
            measurement={"outcome": {"mean": 0, "sd": math.sqrt(2)}},
            proportions={"outcome": CLASS_PROPORTIONS},
        )
        return Assumptions(inputs.plan, inputs.signature, inputs.cohorts[0].spec, planned)
    shift = 0 if scenario.has_times else BASELINE_LOG_ODDS
    risk = {"kind": "cox", "baseline_survival": {f"{HORIZON} years": math.exp(-HORIZON * BASELINE_HAZARD)}}
    signature = Signature.model_validate(
        {
            **inputs.signature.model_dump(include={"name", "purpose", "benefit", "population"}),
            "steps": [{"name": "score", "kind": "linear", "weights": {"marker": 1}}],
            "risk": risk if scenario.has_times else {"kind": "logistic"},
            "groups": {"cuts": [shift + CUT], "labels": ["g0", "g1"]},
        }
    )
    total_hazard = scenario.competing_hazard + BASELINE_HAZARD * np.exp(special.ndtri(np.arange(0.5, 9999) / 9999))
    competing_rate = np.mean(scenario.competing_hazard / total_hazard * -np.expm1(-HORIZON * total_hazard))
    planned = PlannedData(
        patients=scenario.patient_count,
        event_rate={"outcome": event_rate},
        competing_rate={"outcome": competing_rate} if competing_rate else {},
        score={"mean": shift, "sd": 1},
        follow_up={"median": f"{MEDIAN_FOLLOW_UP} years"},
        controls_per_case=scenario.controls_per_case,
    )
    return Assumptions(inputs.plan, signature, inputs.cohorts[0].spec, planned)


def compute_criterion(assumptions: Assumptions, **plan_changes: Any) -> Criterion:
    plan = assumptions.plan.model_copy(update=plan_changes)
    [criterion] = compute_sample_size(
        Assumptions(plan, assumptions.signature, assumptions.cohort, assumptions.planned)
    ).criteria
    assert criterion.achieved is not None, criterion.reason
    return criterion


def plan_hypothesis(assumptions: Assumptions, key: EstimateKey, value: float) -> tuple[Hypothesis, float, float]:
    """Return a hypothesis on `key` with about 80% power at the true `value`, its stated power, and the stated width."""
    target = PrecisionTarget(metric=key.metric, where=key.where, width=1, assume=value)
    width = compute_criterion(assumptions, precision=(target,)).achieved
    is_below = METRICS[key.metric].lower_is_better or key.metric in ("risk", "interaction", "treatment_hazard_ratio")

    def make_hypothesis(distance: float) -> Hypothesis:
        bound = {"below": value + distance} if is_below else {"above": value - distance}
        return Hypothesis(id="H1", role="primary", metric=key.metric, where=key.where, assume=value, **bound)

    def compute_power(distance: float) -> float:
        return compute_criterion(assumptions, hypotheses=(make_hypothesis(distance),)).achieved

    distance = bisect_condition(lambda distance: compute_power(distance) > 0.8, 0.4 * width, 2 * width, steps=7)
    return make_hypothesis(distance), compute_power(distance), width


def run_scenario(name: str, study_count: int) -> None:
    scenario, rng = SCENARIOS[name], np.random.default_rng(list(name.encode()))
    population = simulate_patients(scenario, POPULATION_SIZE, rng)
    case_share = float((population.filter(["status", "y"]) == 1).to_numpy().sum() / POPULATION_SIZE)
    true_values = compute_true_values(population, scenario.keys + ([make_key("risk")] if case_share else []))
    if scenario.design == "case-control":
        # The unit of a ratio per SD is the SD of the assayed patients.
        assayed_sd = math.sqrt(np.cov(population["score"], aweights=1 / population.groupby("y")["y"].transform("size")))
        true_values[make_key("odds_ratio_per_sd")] = math.exp(assayed_sd)
    frame, options = simulate_study(scenario, case_share, rng)
    assumptions = build_assumptions(scenario, true_values.get(make_key("risk")), frame, **options)
    plans = {key: plan_hypothesis(assumptions, key, true_values[key]) for key in scenario.keys}
    rows = []
    for seed in range(study_count):
        frame, options = simulate_study(scenario, case_share, rng)
        results = run_estimate_tasks(select_tasks(frame, scenario.keys, seed=seed, **options), RESAMPLE_COUNT).results
        for key, (hypothesis, _, _) in plans.items():
            lower_limit, upper_limit = results[key].interval.compute_limits(0.05)
            rows.append((str(key), compute_p(hypothesis, results[key]) < 0.05, upper_limit - lower_limit))
    observed = pd.DataFrame(rows, columns=["key", "is_met", "width"]).groupby("key")
    powers, widths = observed["is_met"].mean(), observed["width"].median()
    for key, (_, power, width) in plans.items():
        print(
            f"{name:<14}{key!s:<40} power {100 * power:.1f} stated, {100 * powers[str(key)]:.1f} observed; "
            f"median width {100 * (widths[str(key)] / width - 1):+.1f}%",
            flush=True,
        )


if __name__ == "__main__":
    for scenario_name in sys.argv[2:] or SCENARIOS:
        run_scenario(scenario_name, int(sys.argv[1]) if sys.argv[1:] else 2000)
