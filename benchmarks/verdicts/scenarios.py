"""The simulated populations, and the studies that are drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from registry.core.base.array_types import FloatArray

Columns = dict[str, np.ndarray]
"""The columns of a study, named as in `tests.support.input_factories`."""

HORIZON_YEARS = 5
COMPETING_HAZARD = 0.05
COMPARATOR_CORRELATION = 0.7
COLUMNS = ("small", "unbalanced", "rare events", "many sites")


@dataclass(frozen=True)
class Scenario:
    column: str
    """The column of the error-rate table that includes this scenario."""
    endpoint: str
    patient_count: int
    median_risk: float
    top_fraction: float
    """The fraction of patients in the top group, who are also those above the threshold."""
    site_count: int = 2
    treated_fraction: float = 0.5
    site_sd: float = 0.0
    """The standard deviation between sites of the log odds or log hazard."""
    is_case_control: bool = False
    label: str = ""

    @property
    def name(self) -> str:
        return "-".join(filter(None, [*self.column.split(), self.endpoint, self.label]))

    @property
    def slope(self) -> float:
        return 1.0 if self.endpoint == "binary" else 0.8

    def compute_hazard(self, linear_predictor: FloatArray) -> FloatArray:
        return -np.log1p(-self.median_risk) / HORIZON_YEARS * np.exp(linear_predictor)

    def compute_risk(self, linear_predictor: FloatArray) -> FloatArray:
        if self.endpoint == "binary":
            return special.expit(special.logit(self.median_risk) + linear_predictor)
        hazard = self.compute_hazard(linear_predictor)
        total_hazard = hazard + COMPETING_HAZARD * (self.endpoint == "competing")
        return hazard / total_hazard * -np.expm1(-HORIZON_YEARS * total_hazard)

    @property
    def threshold(self) -> float:
        return round(float(self.compute_risk(-self.slope * special.ndtri(self.top_fraction))), 4)

    @property
    def prevalence(self) -> float:
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        return float(np.average(self.compute_risk(self.slope * nodes), weights=weights))


def _build_scenarios(column: str, endpoints: Sequence[str], *arguments: Any, **options: Any) -> list[Scenario]:
    return [Scenario(column, endpoint, *arguments, **options) for endpoint in endpoints]


ENDPOINTS = ("binary", "survival", "competing")
NULL_SCENARIOS = [
    *_build_scenarios("small", ENDPOINTS, 40, 0.3, 0.5),
    *_build_scenarios("unbalanced", ENDPOINTS, 120, 0.15, 0.06, treated_fraction=0.2),
    *_build_scenarios("rare events", ENDPOINTS, 200, 0.028, 0.3),
    *_build_scenarios("many sites", ENDPOINTS, 240, 0.3, 0.5, site_count=20),
    *_build_scenarios("many sites", ENDPOINTS[:2], 600, 0.014, 0.5, site_count=40, label="rare"),
    *_build_scenarios("many sites", ENDPOINTS[:1], 600, 0.05, 0.5, site_count=20, site_sd=0.7, label="heterogeneous"),
    *_build_scenarios("small", ENDPOINTS[:2], 60, 0.05, 0.3, is_case_control=True, label="case-control"),
]
POWER_SCENARIOS = _build_scenarios("power", ENDPOINTS, 200, 0.3, 0.5, site_count=5)
CASE_FRACTION = 0.3


def _assign_labels(patient_count: int, labels: list[str]) -> np.ndarray:
    return np.resize(np.array(labels, dtype=object), patient_count)


def build_design_columns(scenario: Scenario) -> Columns:
    """Return the columns that are the same in every study of `scenario`."""
    sites = _assign_labels(scenario.patient_count, [f"s{index}" for index in range(scenario.site_count)])
    return {
        "site": sites,
        # As a covariate, the site can stratify a test without declaring the estimates of each site.
        "stratum": sites,
        # Random sets of four patients have any number of cases, and their concordance is the population's AUC.
        "matched_set": np.arange(scenario.patient_count) // 4,
        "batch": _assign_labels(scenario.patient_count, ["a", "b", "c"]),
        "stage": _assign_labels(scenario.patient_count, ["early", "early", "early", "late", "late", "early", "late"]),
        "grade": _assign_labels(scenario.patient_count, ["i", "ii", "iii"]),
    }


def draw_predictors(scenario: Scenario, rng: np.random.Generator) -> Columns:
    """Draw a standard normal score with its true risk under `scenario`, and a weaker comparator that is also the
    covariate `age`.
    """
    comparator, residual = rng.normal(size=(2, scenario.patient_count))
    score = COMPARATOR_CORRELATION * comparator + np.sqrt(1 - COMPARATOR_CORRELATION**2) * residual
    return {
        "score": score,
        "risk": scenario.compute_risk(scenario.slope * score),
        "group": (score > -special.ndtri(scenario.top_fraction)).astype(np.int64),
        "old": comparator,
        "old_risk": scenario.compute_risk(scenario.slope * COMPARATOR_CORRELATION * comparator),
        "age": comparator,
    }


def draw_outcomes(scenario: Scenario, linear_predictor: FloatArray, rng: np.random.Generator) -> Columns:
    """Draw outcome columns under `scenario`, with patients' log odds or log hazards shifted by `linear_predictor`."""
    if scenario.site_sd:
        linear_predictor = linear_predictor + np.resize(
            rng.normal(scale=scenario.site_sd, size=scenario.site_count), len(linear_predictor)
        )
    if scenario.endpoint == "binary":
        return {"y": (rng.random(len(linear_predictor)) < scenario.compute_risk(linear_predictor)).astype(np.int64)}
    hazard = scenario.compute_hazard(linear_predictor)
    total_hazard = hazard + COMPETING_HAZARD * (scenario.endpoint == "competing")
    time, censoring_time = rng.exponential(1 / total_hazard), rng.uniform(2, 12, len(linear_predictor))
    cause = np.where(rng.random(len(linear_predictor)) * total_hazard <= hazard, 1, 2)
    return {"time": np.minimum(time, censoring_time), "status": np.where(time <= censoring_time, cause, 0)}


def draw_prognostic_study(scenario: Scenario, rng: np.random.Generator) -> Columns:
    if not scenario.is_case_control:
        columns = draw_predictors(scenario, rng)
        return columns | draw_outcomes(scenario, scenario.slope * columns["score"], rng)
    source = draw_prognostic_study(replace(scenario, is_case_control=False, patient_count=1500), rng)
    is_case = source.get("y", source.get("status")) == 1
    case_count = round(CASE_FRACTION * scenario.patient_count)
    rows = np.append(
        np.flatnonzero(is_case)[:case_count], np.flatnonzero(~is_case)[: scenario.patient_count - case_count]
    )
    rows = rng.permutation(rows)
    return {name: column_values[rows] for name, column_values in source.items()}


def draw_trial(scenario: Scenario, rng: np.random.Generator) -> Columns:
    """Draw a trial for `scenario` in which only the top group benefits: the least favourable null of a qualitative
    interaction.
    """
    columns = draw_predictors(scenario, rng)
    arm = (rng.random(scenario.patient_count) < scenario.treated_fraction).astype(np.int64)
    return columns | {"arm": arm} | draw_outcomes(scenario, columns["group"] * (1.2 - 1.5 * arm), rng)


def draw_independent_score_study(scenario: Scenario, rng: np.random.Generator, effect: float) -> Columns:
    """Draw a study of `scenario` whose risk depends on `age`.

    The score is independent of `age`, with coefficient `effect`.
    """
    columns, age = draw_predictors(scenario, rng), rng.normal(size=scenario.patient_count)
    outcomes = draw_outcomes(scenario, 0.5 * age + effect * columns["score"], rng)
    return columns | {"age": age, "risk": scenario.compute_risk(0.5 * age)} | outcomes
