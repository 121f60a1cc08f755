"""Simulation of assay batches, provenance, replicates and assay failures."""

import numpy as np
import pandas as pd
from scipy.special import expit

from evaluations.core.simulation.assay import Platform
from evaluations.core.simulation.scenario import Scenario
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import DESIGN_DEFAULTS, Cohort, Matrix, Outcome
from registry.core.specs.cohort import CohortSpec

RUN_SIZE = 32
MAX_RUNS = 60
CONFOUNDED_LOT_DRIFT = 1.5
LOT_EFFECT_SD = 0.5


def assay_cohort(
    spec: CohortSpec,
    patients: pd.DataFrame,
    profiles: FloatArray,
    platform: Platform,
    scenario: Scenario,
    rng: np.random.Generator,
) -> Cohort:
    """Return the cohort obtained by assaying `patients`, with replicates. `patients` must have a `name` column.

    `platform` measures their true `profiles`, with the replicates and flaws of `scenario`. `spec` is the cohort's spec.
    """
    replicated_indices = rng.choice(len(patients), min(scenario.replicates, len(patients)), replace=False)
    patient_indices = np.concatenate([np.arange(len(patients)), replicated_indices])
    rows = patients.iloc[patient_indices].reset_index(drop=True)
    run_indices = _assign_runs(rows, scenario, rng)
    provenance = _build_provenance(rows, run_indices, spec, rng)
    lot_drift = scenario.get_flaw_size("batch-effect") or CONFOUNDED_LOT_DRIFT * bool(
        scenario.get_flaw_size("batch-confounding")
    )
    centered_lot_codes = provenance["reagent_lot"].cat.codes.to_numpy() - 0.5
    drift = lot_drift * centered_lot_codes + rng.normal(0, scenario.get_flaw_size("assay-reproducibility"), len(rows))
    # A reagent lot that shifts the score also shifts many other features.
    lot_effects = np.outer(lot_drift * centered_lot_codes, rng.normal(0, LOT_EFFECT_SD, profiles.shape[1]))
    lot_effects[:, platform.signature_columns] = 0
    feature_values = platform.measure_profiles(
        profiles[patient_indices] + lot_effects + scenario.get_flaw_size("input-shift"), provenance, drift, rng
    )
    is_assayed = _draw_assay_success(patients, scenario, rng)[patient_indices]
    feature_values[~is_assayed] = np.nan
    if missing_fraction := scenario.get_flaw_size("imputed-inputs"):
        feature_values[
            (rng.random(len(patients)) < missing_fraction)[patient_indices], platform.signature_columns[0]
        ] = np.nan
    names = [*scenario.endpoint_type.measurement_names, *(name for name in DESIGN_DEFAULTS if name in rows)]
    measurements = {name: rows[name].to_numpy() for name in names}
    return Cohort(
        spec=spec,
        ids=(rows["name"] + np.where(rows.index < len(patients), "-A", "-B")).to_numpy(),
        patients=rows["name"].to_numpy(),
        covariates=_build_covariates(patients, scenario, rng)
        .iloc[patient_indices]
        .reset_index(drop=True)[list(spec.covariates)],
        provenance=provenance[[role for role, column in spec.provenance if column]],
        arm=rows["arm"].to_numpy(np.int64) if spec.treatment else None,
        outcomes={scenario.endpoint_name: Outcome(rows["status"].to_numpy(np.int64), **measurements)},
        matrix=Matrix(platform.names, feature_values),
        assayed=is_assayed,
    )


def _assign_runs(rows: pd.DataFrame, scenario: Scenario, rng: np.random.Generator) -> IntArray:
    """Return a run index for each of `rows`: random or, if `scenario` confounds batches, later for events."""
    is_confounded = rng.random(len(rows)) < scenario.get_flaw_size("batch-confounding")
    run_order = np.where(
        is_confounded, (rows["leaked_outcome"].clip(0, 1) + rng.random(len(rows))) / 2, rng.random(len(rows))
    )
    run_count = 2 * int(np.clip(len(rows) // (2 * RUN_SIZE), 2, MAX_RUNS // 2))
    return (run_order * run_count).astype(np.int64)


def _build_provenance(
    rows: pd.DataFrame, run_indices: IntArray, spec: CohortSpec, rng: np.random.Generator
) -> pd.DataFrame:
    run_count = run_indices.max() + 1
    labels = {
        "site": [f"{spec.sources[0]} site {site + 1}" for site in rows["site"]],
        "run_date": (np.datetime64("2024-01-08") + 7 * run_indices).astype(str),
        "reagent_lot": np.where(run_indices < run_count / 2, "Lot 1", "Lot 2"),
        "instrument": rng.choice(["Scanner 1", "Scanner 2"], len(rows)),
        "operator": rng.choice(["Operator 1", "Operator 2", "Operator 3"], run_count)[run_indices],
    }
    return pd.DataFrame({role: pd.Categorical(role_labels) for role, role_labels in labels.items()})


def _draw_assay_success(patients: pd.DataFrame, scenario: Scenario, rng: np.random.Generator) -> BoolArray:
    """Return the mask of `patients` whose assay succeeds under `scenario`.

    By default 3% fail at random. With specimen attrition about a third fail, mostly for small tumors.
    """
    attrition = scenario.get_flaw_size("specimen-attrition")
    failure_probability = (
        expit(-1 - attrition * patients["size"].to_numpy())
        if attrition
        else scenario.get_flaw_size("excluded-patients") or 0.03
    )
    return rng.random(len(patients)) >= failure_probability


def _build_covariates(patients: pd.DataFrame, scenario: Scenario, rng: np.random.Generator) -> pd.DataFrame:
    proxy = scenario.get_flaw_size("outcome-proxy") * (patients["leaked_outcome"] - 0.5) + rng.standard_normal(
        len(patients)
    )
    return pd.DataFrame(
        {
            "age": (58 + 10 * patients["age_sd"]).round(),
            "size_mm": (25 + 6 * patients["size"]).clip(lower=1).round(1),
            "grade": pd.Categorical(patients["grade"].astype(str)),
            "receptor": pd.Categorical(np.where(patients["negative"], "negative", "positive")),
            "later_visits": (30 + 2 * proxy).round(1),
        }
    )
