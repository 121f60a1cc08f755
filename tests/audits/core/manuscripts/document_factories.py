"""Fixtures for checking manuscripts: a study with the results of the GBSG example, and files in each format."""

from functools import cache

from audits.core.claims.manuscript import Manuscript
from audits.core.claims.registered_results import RegisteredResults, VerifiedResults
from audits.core.manuscripts.document_check import check_document
from audits.core.manuscripts.extraction.document_scan import extract_statements
from audits.core.manuscripts.readers import read_document
from audits.core.results import Results
from registry.core.specs.stored import load_stored
from tests.support.factories import SIGNATURE

ESTIMATES = [
    ("harrell_c", {}, 0.67497, 0.6429, 0.7055, None, 686, 285),
    ("harrell_c", {"model": "comparator"}, 0.6524, 0.6189, 0.6844, None, 686, 285),
    ("harrell_c", {"subgroup": "meno=1"}, 0.6941, 0.6533, 0.7321, None, 396, 174),
    ("uno_c", {}, 0.6574, 0.6247, 0.6887, None, 686, 285),
    ("auc", {}, 0.7061, 0.65, 0.7566, None, 686, 285),
    ("auc", {"horizon": "2 years"}, 0.7412, 0.7011, 0.7784, None, 686, 165),
    ("sensitivity", {"threshold": 0.23}, 0.9853, 0.9626, 0.9943, None, 686, 285),
    ("specificity", {"threshold": 0.23}, 0.0496, 0.0229, 0.104, None, 686, 285),
    ("survival", {}, 0.4916, 0.4458, 0.5358, None, 686, 285),
    ("survival", {"group": "low"}, 0.6835, 0.5855, 0.763, None, 143, 36),
    ("survival", {"group": "intermediate"}, 0.545, 0.4781, 0.6071, None, 342, 123),
    ("survival", {"group": "high"}, 0.2534, 0.1795, 0.3338, None, 201, 126),
    ("risk", {"group": "low"}, 0.3165, 0.237, 0.4145, None, 143, 36),
    ("risk", {"group": "intermediate"}, 0.455, 0.3929, 0.5219, None, 342, 123),
    ("risk", {"group": "high"}, 0.7466, 0.6662, 0.8205, None, 201, 126),
    ("median_follow_up", {}, 4.5038, None, None, None, 686, 285),
    ("hazard_ratio_per_sd", {}, 1.8513, 1.6382, 2.0921, 1e-20, 686, 285),
    ("hazard_ratio", {"group": "intermediate"}, 1.6512, 1.1387, 2.3942, 0.0082, 686, 285),
    ("hazard_ratio", {"group": "high"}, 4.2657, 2.937, 6.1955, 1e-14, 686, 285),
    ("adjusted_hazard_ratio", {"group": "intermediate"}, 1.3258, 0.8286, 2.1214, 0.2395, 686, 285),
    ("adjusted_hazard_ratio", {"group": "high"}, 2.3872, 1.1746, 4.8517, 0.0162, 686, 285),
    ("logrank", {}, 93.5275, None, None, 1e-20, 686, 285),
    ("delta_harrell_c", {"against": "comparator"}, 0.0226, 0.0121, 0.0328, None, 686, 285),
    ("calibration_intercept", {}, -0.2, -0.3, -0.05, None, 686, 285),
]
HYPOTHESES = [
    {"id": "H1", "role": "primary", "metric": "harrell_c", "above": 0.6},
    {"id": "H2", "role": "secondary", "metric": "survival", "where": {"group": "low"}, "above": 0.85},
]
STATEMENT_CHECKS = ("claims-match", "outcome-switching", "primary-reported")


@cache
def make_results():
    fields = ("metric", "where", "estimate", "lower", "upper", "p", "n", "events")
    groups = {"by": "score", "cuts": [0, 1], "labels": ["low", "intermediate", "high"]}
    document = {
        "plan": {
            "title": "A validation",
            "signature": "SG-1",
            "cohorts": ["CO-1"],
            "endpoints": ["recurrence"],
            "horizons": ["5 years", "2 years"],
            "subgroups": ["meno"],
            "thresholds": [0.23],
            "hypotheses": HYPOTHESES,
            "disclosures": {"funding": "None", "conflicts": "None", "prior_outcome_access": False},
        },
        "estimates": [dict(zip(fields, row, strict=True)) for row in ESTIMATES],
        "hypotheses": [
            HYPOTHESES[0] | {"verdict": "met", "bound": 0.6},
            HYPOTHESES[1] | {"verdict": "not-met", "bound": 0.85},
        ],
        "findings": [],
        "registered": True,
        "success": True,
        "flow": {"enrolled": 720, "deposited": 686, "eligible": 686, "analysed": 686, "events": 285},
        "signature": SIGNATURE | {"name": "Rotterdam model with progesterone receptor", "groups": groups},
        "comparator": SIGNATURE | {"name": "Rotterdam basic model"},
        "cohorts": [],
        "power": [],
        "probes": {},
        "software": {},
    }
    return RegisteredResults(load_stored(Results, document))


def extract_content(content):
    return extract_statements(read_document(content if isinstance(content, bytes) else content.encode()))


def list_estimates(content):
    return [
        (statement.metric, statement.estimate, statement.lower, statement.upper)
        for statement in extract_content(content).statements
        if statement.is_result
    ]


def check_content(content, decisions=None, results=None):
    verified_results = VerifiedResults(results or make_results(), "", "", 1, ())
    return check_document(
        Manuscript(study="PS-1", claims=[]), extract_content(content), verified_results, decisions or {}
    )


def list_problems(result):
    """Return the statements and checks of `result` that keep it from passing, for an assertion's message."""
    return [
        *(claim.format_lines() for claim in result.claims if claim.status != "match" and claim.status != "unresolved"),
        *(claim.format_lines() for claim in result.claims if claim.blocking),
        *(
            check
            for check in result.checks
            if check.check in STATEMENT_CHECKS and check.status in ("fail", "incomplete")
        ),
    ]
