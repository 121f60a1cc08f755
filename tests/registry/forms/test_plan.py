import pytest

from registry.actions.cohorts import destroy_data
from registry.actions.plans import draft_study
from registry.forms.plan import PlanForm
from registry.models import Study
from tests.support import clients, factories

pytestmark = pytest.mark.django_db

FULL_PLAN = {
    "title": 'Größe < 5 & "more"',
    "endpoints": ["relapse", "response", "death"],
    "horizons": ["60 months", "2 years"],
    "censor_at": "never",
    "include": "age < 70 and grade in ['1', '2']",
    "strata": ["grade", "site"],
    "covariates": ["grade", "age", "not in the cohort"],
    "linear": ["age"],
    "subgroups": ["grade"],
    "thresholds": [0.3, 1e-05],
    "test_harm": 0.015,
    "recalibrate": True,
    "imputation": {"inputs": ["marker", "a, b"]},
    "prevalence": 0.02,
    "target_mix": {"grade": {"2": 0.25, "no": 0.5, "001": 0.25}},
    "hypotheses": [
        {
            "id": "A",
            "role": "secondary",
            "metric": "risk",
            "where": {"group": "low", "subgroup": "grade=1"},
            "below": 0,
        },
        {
            "id": "B",
            "role": "primary",
            "metric": "net_benefit",
            "where": {"threshold": 0.3},
            "above": -0.01,
            "assume": 0,
        },
        {
            "id": "C",
            "role": "primary",
            "metric": "likelihood_ratio",
            "where": {"horizon": "2 years"},
            "significant": True,
        },
        {"id": "D", "role": "secondary", "metric": "calibration_slope", "between": [0.8, 1.25]},
    ],
    "precision": [
        {"metric": "auc", "width": 0.1, "assume": 0.8},
        {"metric": "risk", "where": {"group": "low"}, "width": 0.05},
    ],
    "multiplicity": "fixed-sequence",
    "alpha": 0.025,
    "seed": 0,
    "deadline": "45 days",
    "disclosures": {
        "funding": "One\nTwo",
        "conflicts": "No",
        "prior_outcome_access": True,
        "assayed_before_plan": False,
        **dict.fromkeys(["code", "data", "preprocessing", "models_tried"], "Stated"),
    },
}


def extract_form_data(page):
    """Return the data that a browser would submit for the form in `page`."""
    form: PlanForm = page.context["form"]
    rendered_fields = [field for field in form if f'name="{field.html_name}"' in page.text]
    form_data = {field.html_name: field.value() for field in rendered_fields if field.value()}
    return {name: value.replace("\n", "\r\n") if isinstance(value, str) else value for name, value in form_data.items()}


@pytest.fixture
def draft():
    signature = factories.make_signature()
    cohorts = sorted((factories.make_cohort(name=name) for name in "AB"), key=str, reverse=True)
    spec = factories.make_plan_spec(
        signature, cohorts[0], **FULL_PLAN, comparator=signature.pk, cohorts=[cohort.pk for cohort in cohorts]
    )
    assert spec.model_fields_set == type(spec).model_fields.keys() - {"format"}
    return draft_study(actor=signature.locked_by, team=signature.team, spec=spec)


def test_plan_with_every_key_round_trips_through_form(draft):
    browser = clients.make_session_client(draft.signature.locked_by)
    form_data = extract_form_data(browser.get(f"/studies/{draft.pk}/edit/"))
    in_page_order = {name: sorted(value) for name, value in form_data.items() if isinstance(value, list)}
    assert browser.post(f"/studies/{draft.pk}/edit/", form_data | in_page_order).status_code == 302
    assert [plan.document for plan in draft.plans.all()] == [draft.plan.document]


def test_errors_are_attached_to_fields_and_input_is_preserved(draft):
    browser, url = clients.make_session_client(draft.signature.locked_by), f"/studies/{draft.pk}/edit/"
    valid_data = extract_form_data(browser.get(url))
    for invalid_data in (
        {"title": "", "horizons": "5", "thresholds": "20%", "hypotheses[1].bound": "low", "alpha": "5"},
        {
            "hypotheses[2].bound": "",
            "hypotheses[3].bound": "1",
            "hypotheses[1].where": "arm treated",
            "target_mix": "{",
        },
        {"hypotheses[2].where": "treshold: 0.3", "disclosures.prior_outcome_access": ""},
        {"signature": "SG-00000-00000"},
    ):
        page = browser.post(url, valid_data | invalid_data)
        assert page.status_code == 400
        assert set(page.context["form"].errors) == set(invalid_data)
        assert (
            extract_form_data(page).items()
            >= {
                name: value for name, value in (valid_data | invalid_data).items() if value and "\n" not in value
            }.items()
        )
    assert draft.plans.count() == 1


def test_hypothesis_rows_change_without_saving_or_validating(draft):
    browser, url = clients.make_session_client(draft.signature.locked_by), f"/studies/{draft.pk}/edit/"
    page = browser.get(url)
    for update in ("remove 1", "add"):
        page = browser.post(url, extract_form_data(page) | {"update": update, "alpha": "unfinished"})
    assert not page.context["form"].errors
    assert [row[0].value() for row in page.context["form"].list_hypothesis_rows()] == ["B", "C", "D", "H4"]
    assert extract_form_data(page)["hypotheses[1].where"] == "threshold: 0.3"
    assert (Study.objects.count(), draft.plans.count()) == (1, 1)


def test_plan_with_destroyed_cohorts_remains_editable(draft):
    browser, url = clients.make_session_client(draft.signature.locked_by), f"/studies/{draft.pk}/edit/"
    original_data = extract_form_data(browser.get(url))
    for cohort_use in draft.plan.uses.all():
        destroy_data(actor=cohort_use.cohort.depositor, cohort=cohort_use.cohort)
    assert extract_form_data(browser.get(url)) == original_data
    unchecked_data = original_data | {"cohorts": [], "update": "choices"}
    assert extract_form_data(browser.post(url, unchecked_data))["title"] == FULL_PLAN["title"]
