"""The cohort, signature and plan specs of a simulated study."""

from typing import Any

from evaluations.core.simulation.assay import Platform
from evaluations.core.simulation.scenario import SIGNATURE_FEATURE_COUNT, Scenario
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature

DEVELOPMENT_SOURCE = "SIM-DEV"
PROVENANCE_ROLES = ("site", "run_date", "reagent_lot", "instrument", "operator")


def get_source_accession(index: int) -> str:
    """Return the synthetic accession of the validation cohort at `index`."""
    return f"SIM-{index + 1}"


def build_cohort_spec(
    name: str, accession: str, scenario: Scenario, sampling: dict[str, Any] | None = None
) -> CohortSpec:
    covariates = {"age": "number", "size_mm": "number", "grade": "category", "receptor": "category"}
    treatment = {"column": "arm", "control": "observation", "treated": "chemotherapy", "randomised": True}
    has_arms = scenario.trial and not scenario.get_flaw_size("no-control-arm")
    entry = {"entry": "entry_days"} if scenario.delayed_entry else {}
    design = "randomised-trial" if has_arms else "prospective-cohort"
    return CohortSpec.model_validate(
        {
            "name": name,
            "design": "convenience" if scenario.get_flaw_size("sampled-prevalence") else design,
            "sources": accession,
            "simulated": True,
            "samples": "samples.csv",
            "id": "specimen",
            "patient": "patient",
            "features": "expression.csv",
            "covariates": covariates | ({"later_visits": "number"} if scenario.get_flaw_size("outcome-proxy") else {}),
            "provenance": {}
            if scenario.get_flaw_size("missing-provenance")
            else {role: role for role in PROVENANCE_ROLES},
            "treatment": treatment if has_arms else None,
            "sampling": sampling,
            "endpoints": {scenario.endpoint_name: scenario.endpoint_type.simulation.specs.endpoint | entry},
        }
    )


def build_signature_spec(platform: Platform, scenario: Scenario) -> Signature:
    weights, intercept = platform.compute_weights()
    endpoint_specs = scenario.endpoint_type.simulation.specs
    offset, risk = endpoint_specs.score_offset + scenario.risk_offset, endpoint_specs.risk
    proxy_term = " + 0.1 * (later_visits - 30)" if scenario.get_flaw_size("outcome-proxy") else ""
    missing_settings = {"max_missing": 0.1, "missing": "skip"} if scenario.get_flaw_size("imputed-inputs") else {}
    cuts = {"quantiles": [0.5]} if scenario.get_flaw_size("cohort-dependent-score") else {"cuts": [offset]}
    claim = (
        {"purpose": "predictive", "benefit": "high"}
        if scenario.trial
        else {"purpose": "prognostic", "risk": risk or None}
    )
    return Signature.model_validate(
        {
            "name": f"Simulated {SIGNATURE_FEATURE_COUNT}-gene "
            f"{'benefit' if scenario.trial else scenario.endpoint_name} score",
            "population": "Simulated patients with an early cancer",
            "assay": "Simulated expression array, log2",
            "steps": [
                {"name": "genes", "kind": "linear", "weights": weights, "intercept": intercept} | missing_settings,
                {
                    "name": "score",
                    "kind": "formula",
                    "formula": f"{offset} + {endpoint_specs.score_scale * scenario.effect} * genes{proxy_term}",
                },
                *endpoint_specs.further_steps,
            ],
            "groups": cuts | {"labels": ["low", "high"]},
            "development": _build_development_record(scenario),
        }
        | claim
        | dict(endpoint_specs.signature)
    )


def _build_development_record(scenario: Scenario) -> dict[str, Any]:
    shares_source = scenario.get_flaw_size("shared-source") or scenario.get_flaw_size("trained-on-trial-arm")
    return {
        "cohort": "development/cohort.yaml" if scenario.development else None,
        "endpoint": scenario.endpoint_name if scenario.development else None,
        "sources": get_source_accession(0) if shares_source else DEVELOPMENT_SOURCE,
        "trained_on_arm": "control" if scenario.get_flaw_size("trained-on-trial-arm") else None,
        "internal_validation": {
            "method": "resubstitution" if scenario.get_flaw_size("resubstitution") else "cross-validation",
            "selection": "outside" if scenario.get_flaw_size("selection-outside-cv") else "inside",
            "claims": {
                scenario.endpoint_type.discrimination_metric: scenario.endpoint_type.simulation.specs.hypothesis[
                    "assume"
                ]
            },
        },
    }


def build_plan_spec(scenario: Scenario) -> Plan:
    cohort_paths = [f"cohort_{index + 1}/cohort.yaml" for index in range(scenario.cohorts)]
    return Plan.model_validate(
        {
            "title": f"Simulated {'trial of a predictive' if scenario.trial else 'validation of a prognostic'} score",
            "signature": "signature.yaml",
            "cohorts": cohort_paths if scenario.cohorts > 1 else "cohort.yaml",
            "endpoints": scenario.endpoint_name,
            "horizons": scenario.endpoint_type.simulation.specs.horizons,
            "covariates": [] if scenario.get_flaw_size("no-clinical-comparator") else ["age", "size_mm", "grade"],
            "subgroups": "receptor",
            "thresholds": [0.2] if scenario.endpoint_type.has_events and not scenario.trial else [],
            "target_mix": {"receptor": {"positive": 0.25, "negative": 0.75}}
            if scenario.get_flaw_size("case-mix")
            else {},
            "hypotheses": _build_hypotheses(scenario),
            "resamples": scenario.resamples,
            "seed": scenario.seed,
            "disclosures": {
                "funding": "None: the study is simulated",
                "conflicts": "None",
                "prior_outcome_access": bool(scenario.get_flaw_size("prior-access")),
                "assayed_before_plan": False,
            },
        }
    )


def _build_hypotheses(scenario: Scenario) -> list[dict[str, Any]]:
    is_underpowered, criterion = (
        scenario.get_flaw_size("underpowered"),
        scenario.endpoint_type.simulation.specs.hypothesis,
    )
    if scenario.trial and not scenario.get_flaw_size("no-control-arm"):
        primary_hypothesis = {
            "metric": "interaction_per_sd",
            "significant": True,
            "assume": 0.98 if is_underpowered else 0.45,
        }
    else:
        primary_hypothesis = {
            "metric": scenario.endpoint_type.discrimination_metric,
            "above": criterion["above"],
            "assume": criterion["above"] + 0.005 if is_underpowered else criterion["assume"],
        }
    hypotheses = [{"id": "H1", "role": "primary"} | primary_hypothesis]
    if scenario.get_flaw_size("case-mix"):
        hypotheses.append({"id": "H2", "role": "secondary", "metric": "risk", "where": {"group": "low"}, "below": 0.45})
    return hypotheses
