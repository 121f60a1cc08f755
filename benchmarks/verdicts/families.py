"""Families of estimates that are computed on the same simulated study, and the true value of each."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from benchmarks.verdicts import true_values
from benchmarks.verdicts.scenarios import (
    Columns,
    Scenario,
    build_design_columns,
    draw_independent_score_study,
    draw_prognostic_study,
    draw_trial,
)
from benchmarks.verdicts.tasks import Analysis, build_template_table, declare_tasks, replace_patients
from evaluations.core.analyses import ANALYSES
from evaluations.core.analyses.tradeoff import GAIN_METRIC, TRADEOFF_METRIC
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.inference.estimate_tasks import EstimateResult
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.inference.prediction_models import FittedModel
from evaluations.core.metrics import METRICS
from registry.core.specs.estimate_key import EstimateKey

RESAMPLE_COUNT = 200
TEST_EFFECT = 0.45
"""The log ratio per SD at which the power of a test of association is measured."""
TRUE_ICC = 0.8
STRATIFIED_METRICS = ("odds_ratio", "odds_ratio_per_sd", "hazard_ratio", "hazard_ratio_per_sd")


class Observation(NamedTuple):
    key: EstimateKey
    result: EstimateResult | None
    true_value: float | None
    """None for a test, whose null hypothesis is true."""


def list_families(scenario: Scenario) -> list[str]:
    """Return the names of the estimate families that run in `scenario`."""
    if scenario.is_case_control:
        return ["locked"]
    if scenario.label:
        return ["pooled"]
    if scenario.endpoint == "competing":
        return ["tests", "competing"]
    families = ["locked", "fitted", "pooled", "trial", "tests"]
    families += ["stratified"] * (scenario.column == "many sites")
    return families + ["replicates", "matched"] * (scenario.endpoint == "binary")


def is_selected(scenario: Scenario, family: str, key: EstimateKey) -> bool:
    metric, where = METRICS[key.metric], key.where
    if metric.claim == "none" or where.site or where.arm or bool(where.pooled) != (family == "pooled"):
        return False
    if metric.scale == "test":
        return family == ("trial" if metric.family == "treatment" else "tests")
    match family:
        case "locked":
            is_repeated = where.subgroup and metric.name != "subgroup_interaction"
            is_redundant = (where.threshold and metric.scale == "probability") or (where.mix and where.group)
            return not (where.model or where.against == "established" or is_repeated or is_redundant)
        case "fitted":
            return where.model == "extended" or where.against == "established"
        case "pooled":
            is_redundant = metric.name == "survival" and where.group
            return not is_redundant and (not scenario.label or metric.name in ("risk", "oe_ratio"))
        case "competing":
            return metric.name in ("risk", "oe_ratio", "calibration_slope", "harrell_c", "auc")
        case "trial":
            return metric.family == "treatment"
        case "stratified":
            return metric.name.removeprefix("adjusted_") in STRATIFIED_METRICS
        case "tests":
            return metric.name == "subgroup_interaction"
    return metric.name == ("within_set_concordance" if family == "matched" else "replicate_icc")


def _draw_columns(scenario: Scenario, family: str, rng: np.random.Generator) -> Columns:
    if family == "trial":
        return draw_trial(scenario, rng)
    if family == "tests":
        return draw_independent_score_study(scenario, rng, TEST_EFFECT * (scenario.column == "power"))
    return draw_prognostic_study(scenario, rng)


def _build_patient_table(scenario: Scenario, family: str, columns: Columns) -> PatientTable:
    """Return a patient table of the simulated `columns`, with only the variables and plan options that `family` needs.

    `scenario` is the scenario from which `columns` were drawn.
    """
    covariates, thresholds = {"covariates": ["age"], "linear": ["age"]}, {"thresholds": [scenario.threshold]}
    strata = {"strata": ["stratum"]} if scenario.column == "many sites" else {}
    target_mix = {"target_mix": {"stage": {"early": 0.3, "late": 0.7}}}
    names, plan = {
        "locked": ("risk group old old_risk age stage batch", covariates | thresholds | target_mix),
        "fitted": ("age", covariates | thresholds),
        "pooled": ("risk group site", {}),
        "competing": ("risk group", {}),
        "matched": ("matched_set", {}),
        "trial": ("group arm", {}),
        "tests": ("risk group age grade" + " stratum" * bool(strata), covariates | strata | {"subgroups": ["grade"]}),
        "stratified": ("group age stratum", covariates | strata),
    }[family]
    if scenario.is_case_control:
        plan = plan | {"design": "case-control", "prevalence": compute_case_fraction(scenario)}
    used_names = {"score", "y", "time", "status", *names.split()}
    return build_template_table(
        {
            name: column_values
            for name, column_values in (columns | build_design_columns(scenario)).items()
            if name in used_names
        },
        **plan,
    )


@cache
def _build_template(scenario: Scenario, family: str) -> PatientTable:
    return _build_patient_table(scenario, family, _draw_columns(scenario, family, np.random.default_rng(0)))


def _draw_replicates(scenario: Scenario, rng: np.random.Generator) -> PatientTable:
    """Return a study with two specimens per patient, and six more for one patient if `scenario` is unbalanced."""
    patient = np.repeat(np.arange(scenario.patient_count // 8), 2)
    patient = np.append(patient, np.zeros(6 * (scenario.column == "unbalanced"), dtype=int))
    score = np.sqrt(TRUE_ICC) * rng.normal(size=patient.max() + 1)[patient]
    score += np.sqrt(1 - TRUE_ICC) * rng.normal(size=len(patient))
    return build_template_table({"patient": patient.astype(str), "score": score, "y": patient % 2})


def compute_case_fraction(scenario: Scenario) -> float:
    """Return the fraction of the population of `scenario` with an observed event, which defines a case."""
    if scenario.endpoint == "binary":
        return scenario.prevalence
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    hazard = scenario.compute_hazard(scenario.slope * nodes)
    return float(np.average(1 - (np.exp(-2 * hazard) - np.exp(-12 * hazard)) / (10 * hazard), weights=weights))


def compute_population_values(scenario: Scenario, family: str) -> dict[str, Any]:
    """Return the JSON document from which `observe_study` takes the true values of `family` in `scenario`."""
    if family in ("tests", "replicates"):
        return {}
    if family == "fitted":
        return true_values.tabulate_by_correlation(scenario)
    population = true_values.build_population_scenario(scenario)
    patient_table = _build_patient_table(
        population, family, _draw_columns(population, family, np.random.default_rng(0))
    )
    tasks = declare_tasks(patient_table)
    return {
        str(key): 1 / true_values.compute_point_estimate(tasks[key._replace(metric=GAIN_METRIC)])
        if key.metric == TRADEOFF_METRIC
        else true_values.compute_point_estimate(task)
        for key, task in tasks.items()
        if is_selected(scenario, family, key) and METRICS[key.metric].scale != "test"
    }


def draw_study(scenario: Scenario, family: str, seed: int) -> tuple[PatientTable, Columns]:
    rng = np.random.default_rng(seed)
    if family == "replicates":
        return _draw_replicates(scenario, rng), {}
    columns = _draw_columns(scenario, family, rng)
    return replace_patients(_build_template(scenario, family), columns, seed), columns


def list_metrics(scenario: Scenario, family: str) -> set[str]:
    """Return the names of the metrics that `family` estimates in `scenario`."""
    tasks = declare_tasks(draw_study(scenario, family, seed=0)[0])
    return {key.metric for key in tasks if is_selected(scenario, family, key)}


@cache
def _select_analyses(scenario: Scenario, family: str, metrics: frozenset[str]) -> list[Analysis]:
    """Return the analyses that declare any of `metrics` for the estimate family `family` in `scenario`.

    Declaring the other analyses' tasks can double the run time.
    """
    patient_table, _ = draw_study(scenario, family, seed=0)
    return [
        analysis
        for analysis in ANALYSES
        if any(
            key.metric in metrics and is_selected(scenario, family, key)
            for key in declare_tasks(patient_table, [analysis])
        )
    ]


def observe_study(
    scenario: Scenario,
    family: str,
    population_values: dict[str, Any],
    seed: int,
    metrics: frozenset[str] = frozenset(METRICS),
) -> Iterator[Observation]:
    """Simulate one study, and yield each estimate of `family` whose metric is in `metrics`, with its true value.

    The study is drawn from `scenario` with `seed`. `population_values` comes from `compute_population_values`.
    """
    patient_table, columns = draw_study(scenario, family, seed)
    tasks = declare_tasks(patient_table, _select_analyses(scenario, family, metrics))
    selected_keys = [key for key in tasks if key.metric in metrics and is_selected(scenario, family, key)]
    sources = [source for key in selected_keys if key.where.pooled for source in tasks[key].compute().sources]
    sources += [key._replace(metric=GAIN_METRIC) for key in selected_keys if key.metric == TRADEOFF_METRIC]
    results = run_estimate_tasks(
        [tasks[key] for key in dict.fromkeys([*sources, *selected_keys])], RESAMPLE_COUNT
    ).results
    fitted_values = {}
    if family == "fitted" and results:
        analysis_set = tasks[selected_keys[0]].analysis_set
        try:
            models = FittedModel(analysis_set, "extended"), FittedModel(analysis_set, "established")
            fitted_values = true_values.compute_fitted_values(scenario, *models, columns, population_values)
        except (NotEstimableError, ValueError):
            results = {}
    for key in selected_keys:
        if family == "tests" or METRICS[key.metric].scale == "test":
            value = None
        elif family == "fitted":
            value = float(fitted_values.get(key.metric, np.nan))
        elif family == "replicates":
            value = TRUE_ICC
        else:
            value = population_values[str(EstimateKey(key.metric, key.where.replace_fields(pooled=None)))]
            if (exact_value := true_values.get_exact_value(scenario, key)) is not None:
                value = exact_value
            if key.metric.endswith("_per_sd") or key.metric == "subgroup_interaction":
                value **= float(columns["score"].std(ddof=1))
        yield Observation(key, results.get(key), value)
