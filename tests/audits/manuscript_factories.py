"""Fixtures for a registered study with round numbers, and claims that match it."""

from audits.core.claims.registered_results import RegisteredResults
from audits.core.results import Results
from registry.core.specs.stored import load_stored
from tests.support.factories import SIGNATURE

PRIMARY_CLAIM = {"metric": "harrell_c", "estimate": "0.65", "lower": "0.61", "upper": "0.69", "role": "primary"}
SECONDARY_CLAIM = {
    "metric": "hazard_ratio",
    "where": {"group": "high"},
    "estimate": "2·1",
    "p": "<0.001",
    "role": "secondary",
}
HYPOTHESES = [
    {"id": "H1", "role": "primary", "metric": "harrell_c", "above": 0.62},
    {"id": "H2", "role": "secondary", "metric": "hazard_ratio", "where": {"group": "high"}, "above": 1},
]


def make_registered_results(*, post_hoc=False, findings=(), prior_outcome_access=False, subgroup=None):
    def make_estimate(metric, where, value, lower, upper, **extra_fields):
        return {
            "metric": metric,
            "where": where,
            "estimate": value,
            "lower": lower,
            "upper": upper,
            "n": 686,
        } | extra_fields

    finding_defaults = {"family": "leakage", "title": "A flaw", "status": "flagged", "summary": "Observed."}
    document = {
        "plan": {
            "title": "A validation",
            "signature": "SG-1",
            "cohorts": ["CO-1"],
            "endpoints": ["relapse"],
            "horizons": ["5 years", "10 years"],
            "hypotheses": HYPOTHESES,
            "disclosures": {"funding": "None", "conflicts": "None", "prior_outcome_access": prior_outcome_access},
        },
        "estimates": [
            make_estimate("harrell_c", {}, 0.6521, 0.61497, 0.6853, events=285),
            make_estimate("harrell_c", {"subgroup": "grade=3"}, 0.7213, 0.6602, 0.7788) | (subgroup or {}),
            make_estimate("uno_c", {}, 0.6349, 0.6, 0.6701),
            make_estimate("auc", {"horizon": "10 years"}, 0.7, 0.66, 0.74),
            make_estimate("hazard_ratio", {"group": "high"}, 2.08, 1.52, 2.85, p=4.2e-6),
            make_estimate("risk", {"group": "high"}, 0.7466, 0.6662, 0.8205, n=201, events=126),
            make_estimate("calibration_intercept", {}, -0.2, -0.4304, 0.0301),
            make_estimate("survival", {"group": "high, grade: 3"}, None, None, None),
        ],
        "hypotheses": [HYPOTHESES[0] | {"verdict": "not-met", "p": 0.08}, HYPOTHESES[1] | {"verdict": "met"}],
        "findings": [finding_defaults | {"rule": rule, "severity": severity} for rule, severity in findings],
        "history": {"locked_at": "2026-01-01T00:00:00Z", "post_hoc": post_hoc},
        "registered": True,
        "success": False,
        "flow": {"enrolled": 686, "deposited": 686, "eligible": 686, "analysed": 686, "events": 285},
        "signature": SIGNATURE,
        "cohorts": [],
        "power": [],
        "probes": {},
        "software": {},
    }
    return RegisteredResults(load_stored(Results, document))
