"""Simulation of patients' characteristics, sites and outcomes."""

import numpy as np
import pandas as pd

from evaluations.core.simulation.assay import SUBTYPE_COUNT
from evaluations.core.simulation.scenario import Scenario
from registry.core.base.array_types import FloatArray


def draw_patients(patient_count: int, scenario: Scenario, rng: np.random.Generator) -> pd.DataFrame:
    """Draw the characteristics of `patient_count` patients under `scenario`, one row each.

    The columns `marker`, `size` and `age_sd` are standardized, and `negative` is true for receptor-negative patients.
    """
    subtype = rng.integers(SUBTYPE_COUNT, size=patient_count)
    is_receptor_negative = rng.random(patient_count) < (0.25 if scenario.get_flaw_size("case-mix") else 0.5)
    marker = 0.35 * (subtype - 1) + 0.96 * rng.standard_normal(patient_count)
    if scenario.get_flaw_size("subgroup-proxy"):
        marker = 0.85 * np.where(is_receptor_negative, 1, -1) + 0.53 * marker
    size_correlation = 0.8 if scenario.get_flaw_size("no-added-value") else 0.2
    patients = pd.DataFrame(
        {
            "subtype": subtype,
            "negative": is_receptor_negative,
            "marker": marker,
            "size": size_correlation * marker + np.sqrt(1 - size_correlation**2) * rng.standard_normal(patient_count),
            "age_sd": rng.standard_normal(patient_count),
            "grade": 1 + np.digitize(0.3 * marker + rng.standard_normal(patient_count), [-0.7, 0.5]),
            "site": rng.integers(1 if scenario.get_flaw_size("single-site") else scenario.sites, size=patient_count),
            "arm": rng.permutation(patient_count) % 2 if scenario.trial else 0,
        }
    )
    outcome = scenario.endpoint_type.simulation.draw_scenario_outcome(
        scenario, _compute_marker_effect(patients, scenario), _compute_other_effects(patients, scenario), rng
    )
    return patients.assign(
        status=outcome.status,
        leaked_outcome=scenario.endpoint_type.simulation.get_leaked_values(outcome),
        **outcome.measurements,
    )


def _compute_marker_effect(patients: pd.DataFrame, scenario: Scenario) -> FloatArray:
    """Return the marker's effect on the log hazard or log odds of each of `patients`.

    If a flaw of `scenario` makes the marker a proxy for another variable, the effect is that variable's.
    """
    marker = patients["marker"]
    causal_variable = (
        marker
        + scenario.get_flaw_size("no-added-value") * (patients["size"] - marker)
        + scenario.get_flaw_size("subgroup-proxy") * (2 * patients["negative"] - 1 - marker)
    )
    effect_multiplier = (
        1
        - scenario.get_flaw_size("site-heterogeneity") * (patients["site"] % 2)
        - scenario.get_flaw_size("subgroup-heterogeneity") * patients["negative"]
    )
    direction = -1 if scenario.get_flaw_size("reversed-direction") else 1
    return np.asarray(direction * scenario.effect * effect_multiplier * causal_variable)


def _compute_other_effects(patients: pd.DataFrame, scenario: Scenario) -> FloatArray:
    benefit = 0.4 + scenario.interaction * (1 - scenario.get_flaw_size("no-interaction")) * patients["marker"]
    return np.asarray(
        0.1 * patients["age_sd"]
        + 0.1 * patients["size"]
        + 0.1 * (patients["grade"] - 2)
        - benefit * patients["arm"]
        + scenario.risk_offset
        + scenario.get_flaw_size("miscalibration")
        + scenario.get_flaw_size("absolute-risk-shift") * (patients["site"] % 2 - 0.5)
        + scenario.get_flaw_size("case-mix") * (patients["negative"] - 0.25)
    )
