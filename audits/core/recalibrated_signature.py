"""The recalibrated signature of a study. It is built from the results alone, so it discloses no more than they do."""

from itertools import count
from typing import Any

from audits.core.results import Results
from evaluations.core.results import Estimate
from registry.core.ledger.digests import compute_digest
from registry.core.specs.loader import parse_spec
from registry.core.specs.signature import Signature

BASELINE_METRIC = "recalibration_baseline_survival"
MAX_NAME_LENGTH = 280
RISK_MARGIN = 1e-8
"""A risk of exactly 0 or 1 is moved inwards by this much, so that its link function is finite."""


def find_usable_parameters(results: Results) -> tuple[Estimate, Estimate] | None:
    """Return the recalibrated intercept or baseline survival in `results`, and the slope.

    Return None if the plan does not recalibrate, either is withheld or not estimable, or the slope is not positive.
    """
    slope = results.find_estimate("recalibration_slope")
    level = results.find_estimate(BASELINE_METRIC) or results.find_estimate("recalibration_intercept")
    if slope is None or level is None or slope.estimate is None or level.estimate is None:
        return None
    is_level_valid = level.metric != BASELINE_METRIC or 0 < level.estimate < 1
    return (level, slope) if is_level_valid and slope.estimate > 0 else None


def build_recalibrated_signature(results: Results, cohort_reference: str) -> Signature | None:
    """Return the signature of `results` with the recalibrated risk, and with its cohort as the development data.

    `cohort_reference` is that cohort's path or registry id. Return None if `find_usable_parameters` does.
    """
    if not (parameters := find_usable_parameters(results)):
        return None
    level, slope = parameters
    has_baseline = level.metric == BASELINE_METRIC
    parent, document = results.signature, results.signature.to_document()
    source_step = parent.risk_step or parent.steps[-1]
    new_steps, predictor_name = [], source_step.name
    if parent.risk and parent.risk.kind == "probability":
        predictor_name = _choose_step_name(parent, "linear_predictor")
        risk = f"min(max(`{source_step.name}`, {RISK_MARGIN}), 1 - {RISK_MARGIN})"
        formula = f"log(-log(1 - {risk}))" if has_baseline else f"log({risk} / (1 - {risk}))"
        new_steps.append({"name": predictor_name, "kind": "formula", "formula": formula})
    step: dict[str, Any] = {
        "name": _choose_step_name(parent, "recalibrated"),
        "kind": "linear",
        "weights": {predictor_name: slope.estimate},
        "center": {predictor_name: level.details["center"]} if "center" in level.details else {},
        "intercept": 0 if has_baseline else level.estimate,
    }
    insertion_index = parent.steps.index(source_step) + 1
    document["steps"][insertion_index:insertion_index] = [*new_steps, step]
    if parent.groups and parent.groups.by is None:
        document["groups"]["by"] = parent.steps[-1].name
    risk_fields = (
        {"kind": "cox", "baseline_survival": {results.plan.horizons[0]: level.estimate}} if has_baseline else {}
    )
    document |= {
        "name": f"{parent.name[:MAX_NAME_LENGTH]}, recalibrated",
        "risk": {"kind": "logistic", "from": step["name"]} | risk_fields,
        # They give the parent's scores.
        "test_vectors": [],
        "development": _build_development_section(results, cohort_reference),
    }
    return parse_spec(Signature, document)


def _choose_step_name(parent: Signature, stem: str) -> str:
    """Return `stem`, with a numeric suffix if `parent` already has a step or an input of that name."""
    used_names = {name.casefold() for name in (*parent.inputs, *(step.name for step in parent.steps))}
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in candidates if name not in used_names)


def _build_development_section(results: Results, cohort_reference: str) -> dict[str, Any]:
    """Return the `development` section that names the cohort of `results` as `cohort_reference`.

    The parent's sources and sites are kept, because its coefficients still come from them.
    """
    parent, [cohort] = results.signature, results.cohorts
    records = [record for record in (parent.development, cohort.spec) if record]
    return {
        "parent": {"name": parent.name, "digest": compute_digest(parent.to_document())},
        "cohort": cohort_reference,
        "endpoint": results.plan.endpoints[0],
        "sources": list(dict.fromkeys(source for record in records for source in record.sources)),
        "sites": list(dict.fromkeys(site for record in records for site in record.sites)),
        "trained_on_arm": parent.development and parent.development.trained_on_arm,
        "internal_validation": {"method": "bootstrap"},
    }
