import pytest

from audits.core.report.evidence_level import compute_evidence_level, get_design_category
from audits.core.report.registration import Validation
from tests.audits.core.report import result_factories
from tests.audits.core.report.result_factories import REGISTRATION, mark_as_real

TRIAL_DESIGN, COHORT_DESIGN = {"design": "randomised-trial"}, {"design": "prospective-cohort"}


def make_results(cohort, assayed_before_plan=False, get_base_results=result_factories.get_prognostic_results):
    results = mark_as_real(get_base_results(), **cohort)
    disclosures = results.plan.disclosures.model_copy(update={"assayed_before_plan": assayed_before_plan})
    plan = results.plan.model_copy(update={"disclosures": disclosures})
    return results.model_copy(update={"plan": plan, "success": True, "findings": []})


def compute_level(results, *validation_fields, **registration):
    validations = [
        Validation(**{"study": "PS-OTHER", "category": "B", "success": True} | fields) for fields in validation_fields
    ]
    return compute_evidence_level(
        results, REGISTRATION.model_copy(update={"validations": validations} | registration)
    ).level


@pytest.mark.parametrize(
    ("cohort", "assayed_before_plan", "expected"),
    [
        (TRIAL_DESIGN | {"designed_for_marker": True}, None, "A"),
        (TRIAL_DESIGN, False, "B"),
        (TRIAL_DESIGN, True, "C"),
        (TRIAL_DESIGN, None, "C"),
        (COHORT_DESIGN, False, "C"),
        ({"design": "retrospective-cohort", "designed_for_marker": True}, False, "D"),
        ({"design": "case-control"}, False, "D"),
    ],
)
def test_design_category_depends_on_design_and_assay_timing(cohort, assayed_before_plan, expected):
    assert get_design_category(make_results(cohort, assayed_before_plan)) == expected


def test_predictive_claim_requires_randomised_arms():
    assert get_design_category(make_results(TRIAL_DESIGN, get_base_results=result_factories.get_trial_results)) == "B"
    assert (
        get_design_category(
            make_results(TRIAL_DESIGN | {"treatment": None}, get_base_results=result_factories.get_trial_results)
        )
        == "C"
    )


def test_weakest_cohort_determines_category():
    results = make_results(TRIAL_DESIGN)
    cohorts = [*results.cohorts, *make_results({"design": "convenience"}).cohorts]

    assert get_design_category(results.model_copy(update={"cohorts": cohorts})) == "D"


@pytest.mark.parametrize(
    ("cohort", "other_validations", "expected"),
    [
        (TRIAL_DESIGN | {"designed_for_marker": True}, [], "I"),
        (TRIAL_DESIGN, [], "II"),
        (TRIAL_DESIGN, [{}], "I"),
        (TRIAL_DESIGN, [{"category": "A"}], "I"),
        (TRIAL_DESIGN, [{"category": "C"}], "II"),
        (TRIAL_DESIGN, [{"overlaps": True}], "II"),
        (TRIAL_DESIGN, [{"post_hoc": True}], "II"),
        (TRIAL_DESIGN, [{"critical": True}], "II"),
        (TRIAL_DESIGN, [{}, {"success": False}], "II"),
        (TRIAL_DESIGN, [{}, {"success": False, "estimable": False}], "I"),
        (COHORT_DESIGN, [{}], "III"),
        (COHORT_DESIGN, [{}, {"category": "C"}], "II"),
        ({"design": "convenience"}, [{}, {}], "IV–V"),
    ],
)
def test_evidence_level_depends_on_other_validations(cohort, other_validations, expected):
    assert compute_level(make_results(cohort), *other_validations) == expected


def test_post_hoc_study_has_lowest_evidence_level():
    assert compute_level(make_results(TRIAL_DESIGN), {}, post_hoc=True) == "IV–V"


def test_critical_finding_prevents_level_increase():
    assert (
        compute_level(
            make_results(TRIAL_DESIGN).model_copy(update={"findings": result_factories.get_flawed_results().findings}),
            {},
        )
        == "II"
    )
