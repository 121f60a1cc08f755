import pytest

from audits.core.report.build import build_report
from audits.core.report.context import ReportContext
from audits.core.report.sections.checklists import CHECKLISTS
from tests.audits.core.report import result_factories
from tests.audits.core.report.result_factories import REGISTRATION, get_section, list_tables


def get_item_statuses(results, registration=None):
    checklist_tables = list_tables(get_section(build_report(results, registration), "checklists").blocks)
    return {
        row.key.removeprefix("checklist."): row.cells[2].badge.text for table in checklist_tables for row in table.rows
    }


def test_each_item_has_unique_key():
    checklist_keys = [key.split(".")[0] for key in get_item_statuses(result_factories.get_tiny_results())]

    assert {name: checklist_keys.count(name) for name in checklist_keys} == {
        "remark": 20,
        "tripod": 44,
        "probast": 18,
        "nci": 30,
        "sung": 6,
    }


def test_items_reference_only_existing_rules(monkeypatch):
    results, requested_rules = result_factories.get_trial_results(), set()
    monkeypatch.setattr(ReportContext, "get_finding", lambda _, rule: requested_rules.add(rule))
    for checklist in CHECKLISTS:
        for checklist_item in checklist.items:
            checklist_item.answer(ReportContext(results, REGISTRATION))

    assert requested_rules
    assert requested_rules <= {finding.rule for finding in results.findings}


@pytest.mark.parametrize("item", ["remark.1", "nci.14", "nci.23"])
def test_lock_item_is_verified_only_for_prespecified_study(item):
    results = result_factories.get_trial_results()
    findings = [finding.model_copy(update={"status": "passed", "basis": "verified"}) for finding in results.findings]
    results = results.model_copy(update={"findings": findings})

    assert get_item_statuses(results)[item] == "missing"
    assert get_item_statuses(results, REGISTRATION)[item] == "verified"
    assert get_item_statuses(results, REGISTRATION.model_copy(update={"post_hoc": True}))[item] == "for the reviewer"


@pytest.mark.parametrize(
    ("finding_fields", "expected"),
    [
        ({"status": "passed", "basis": "verified"}, "verified"),
        ({"status": "passed", "basis": "declared"}, "declared"),
        ({"status": "not-checked"}, "missing"),
        ({"status": "not-applicable"}, "for the reviewer"),
        ({"status": "flagged", "severity": "major"}, "for the reviewer"),
    ],
)
def test_item_status_matches_finding_status(finding_fields, expected):
    results = result_factories.get_tiny_results()
    findings = [
        finding.model_copy(update=finding_fields)
        for finding in results.findings
        if finding.rule == "assay-reproducibility"
    ]

    assert get_item_statuses(results.model_copy(update={"findings": findings}))["nci.15"] == expected


def test_disclosure_item_status_is_declared_or_missing():
    item_statuses = get_item_statuses(result_factories.get_tiny_results())

    assert (item_statuses["tripod.18a"], item_statuses["tripod.18f"]) == ("declared", "missing")
