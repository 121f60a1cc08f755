import pytest

from audits.core.anonymization import allowlist
from audits.core.anonymization.generic_words import is_generic
from audits.core.anonymization.pseudonyms import Substituter, assign_pseudonyms, iter_result_identifiers
from audits.core.engine import assess
from audits.core.report.build import build_report
from evaluations.core.simulation import Scenario, simulate
from registry.core.steps.formula import Formula


def test_every_allowed_field_exists():
    for model, names in allowlist.ALLOWED_FIELDS_BY_MODEL.items():
        assert names <= model.model_fields.keys(), model


@pytest.mark.parametrize("label", ["H1", "high", "pT2a", "age_group", "5-year relapse", ">= 2"])
def test_generic_label_is_recognised(label):
    assert is_generic(label)


@pytest.mark.parametrize("label", ["zq_score", "JH", "31234567", "2024-03-01", "王"])
def test_other_label_is_not_generic(label):
    assert not is_generic(label)


def test_labels_of_a_formula_leave_out_functions():
    step = Formula(name="score", formula="log(ESR1) + age * (`zq ward` == 'Zqnorth')")
    assert allowlist.list_labels(step) == ["score", "ESR1", "age", "zq ward", "Zqnorth"]


def test_substitution_replaces_whole_labels_only():
    labels = ["Cox", "North", "North East", "3", "other", "88421", "2024-03-01"]
    substitute_labels = Substituter(assign_pseudonyms(("Site", label) for label in labels)).substitute_labels
    text = "A Cox model at Cox, North East and Northam has 3 other lots (88421; 0.88421) on 2024-03-01 and 2025-01-01."
    expected = "A Cox model at Site1, Site3 and Northam has 3 other lots (Site5; 0.88421) on Site6 and [date withheld]."
    assert (substitute_labels(text), substitute_labels("other")) == (expected, "Site4")


def test_report_builds_with_every_label_replaced():
    results = assess(simulate(Scenario(patients=120, features=20, development=60, resamples=100)))
    labels = allowlist.list_labels([results.plan, results.signature, [cohort.spec for cohort in results.cohorts]])
    pseudonyms = assign_pseudonyms(
        [*iter_result_identifiers(results), *(("Label", label) for label in labels if not is_generic(label))]
    )
    substitute_labels = Substituter(pseudonyms).substitute_labels
    anonymized_results = allowlist.FieldMapper(lambda _: "Passage", substitute_labels, substitute_labels).copy_value(
        results
    )

    assert results.estimates
    assert pseudonyms
    assert [estimate.estimate for estimate in anonymized_results.estimates] == [
        estimate.estimate for estimate in results.estimates
    ]
    report = build_report(anonymized_results).model_dump_json()
    assert "Cox" in report
    assert [label for label in pseudonyms if label in report] == []
