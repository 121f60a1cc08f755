"""Tests that each rule flags a study with its flaw and passes a study with none."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from audits.core.history import History, RelatedAnalysis
from audits.core.rules import RULES
from audits.core.rules.base import CRASHED_RESULT, OUTCOMES_REQUIRED_RESULT
from evaluations.core.simulation import FLAWS
from tests.audits.core.rules.rule_factories import (
    assess,
    audit_planted_flaws,
    index_findings,
    list_flagged,
    make_inputs,
    replace_plan,
    run_audit,
    run_preflight,
)

LOCKED_HISTORY = History(locked_at=datetime(2026, 3, 1, tzinfo=UTC))
RELATED_ANALYSIS = RelatedAnalysis(
    study="PS-1", state="withdrawn", locked_at=LOCKED_HISTORY.locked_at, same_team=False, related_signature=True
)
CRITICAL_RULES = {
    "shared-identifiers",
    "duplicate-samples",
    "trained-on-trial-arm",
    "outcome-proxy",
    "not-prespecified",
    "no-control-arm",
}
MINOR_RULES = {
    "single-site",
    "missing-provenance",
    "batch-effect",
    "random-signatures",
    "non-proportional-hazards",
    "short-follow-up",
}
SLUGS = [rule.slug for rule in RULES]
OUTCOME_FREE_RULES = [
    "shared-identifiers",
    "duplicate-samples",
    "shared-source",
    "resubstitution",
    "selection-outside-cv",
    "cohort-dependent-score",
    "prior-access",
    "no-clinical-comparator",
    "batch-effect",
    "assay-reproducibility",
    "input-shift",
    "specimen-attrition",
    "excluded-patients",
    "imputed-inputs",
    "underpowered",
    "sampled-prevalence",
    "single-site",
]


@pytest.fixture(scope="module")
def unflawed_findings():
    hypothesis = {
        "id": "H1",
        "role": "primary",
        "metric": "risk",
        "where": {"group": "low"},
        "below": 0.4,
        "assume": 0.2,
    }
    return [
        run_audit(replace_plan(make_inputs(), hypotheses=[hypothesis]), LOCKED_HISTORY),
        run_audit(make_inputs(trial=True), LOCKED_HISTORY),
    ]


def get_flagged_finding(slug):
    histories = {"repeated-looks": {"looks": [RELATED_ANALYSIS]}, "not-prespecified": {"post_hoc": True}}
    if slug in histories:
        return run_preflight(make_inputs(patients=50), LOCKED_HISTORY.model_copy(update=histories[slug]))[slug]
    return audit_planted_flaws(slug, trial=FLAWS[slug].required_field == "trial")[slug]


@pytest.mark.parametrize("slug", SLUGS)
def test_rule_flags_planted_flaw_with_explanation_and_advice(slug):
    finding = get_flagged_finding(slug)

    assert finding.status == "flagged"
    assert finding.severity == ("critical" if slug in CRITICAL_RULES else "minor" if slug in MINOR_RULES else "major")
    assert finding.why
    assert finding.advice
    assert "SIM-DEV-0" not in finding.summary
    assert "SIM-1-0" not in str({key: finding.evidence[key] for key in finding.evidence.keys() - finding.confidential})


@pytest.mark.parametrize("slug", SLUGS)
def test_rule_passes_unflawed_study(slug, unflawed_findings):
    statuses = {findings[slug].status for findings in unflawed_findings}

    assert "passed" in statuses
    assert statuses <= {"passed", "not-applicable"}


def test_preflight_runs_outcome_free_rules_and_defers_others():
    findings = run_preflight(make_inputs(*OUTCOME_FREE_RULES[:4], *OUTCOME_FREE_RULES[5:]))

    assert list(findings) == SLUGS
    assert list_flagged(findings) >= set(OUTCOME_FREE_RULES) - {"selection-outside-cv"}
    for slug in ("batch-confounding", "miscalibration", "outcome-proxy", "subgroup-proxy"):
        assert (findings[slug].status, findings[slug].summary) == ("not-checked", OUTCOMES_REQUIRED_RESULT.summary)


def test_rule_with_missing_input_is_not_checked():
    inputs = make_inputs("missing-provenance", development=0, replicates=0)
    findings = run_audit(replace(inputs, signature=inputs.signature.model_copy(update={"development": None})))

    for slug in [
        *("shared-identifiers", "duplicate-samples", "shared-source", "resubstitution", "repeated-looks"),
        *("not-prespecified", "batch-confounding", "assay-reproducibility", "input-shift", "single-site"),
    ]:
        assert findings[slug].status == "not-checked", slug
        assert findings[slug].advice


def test_preflight_omits_replicate_statistics():
    finding = run_preflight(make_inputs("assay-reproducibility", patients=60, features=20))["assay-reproducibility"]

    assert (finding.status, finding.evidence) == ("flagged", {})
    assert not any(map(str.isdigit, finding.summary))


def test_crashed_rule_or_diagnostic_is_not_checked_and_leaks_no_data(monkeypatch, caplog):
    def raise_error(*arguments):
        raise ValueError("SECRET CELL")

    monkeypatch.setattr("evaluations.core.diagnostics.runner.find_duplicates", raise_error)
    monkeypatch.setattr("audits.core.rules.leakage.shared_source.find_shared_sources", raise_error)
    results = assess(make_inputs("prior-access", patients=80))
    findings = index_findings(results)

    assert {slug for slug, finding in findings.items() if finding.summary == CRASHED_RESULT.summary} == {
        "duplicate-samples",
        "shared-source",
    }
    assert findings["duplicate-samples"].status == "not-checked"
    assert findings["prior-access"].status == "flagged"
    assert "ValueError" in caplog.text
    assert "SECRET" not in caplog.text + results.model_dump_json()
