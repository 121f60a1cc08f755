"""Tests that messages for a user of the plan form name its field labels, and no YAML keys."""

import html
import re

import pytest
from django.utils.html import strip_tags

from audits.core.rules import RULES
from registry.core.base.errors import Problem
from registry.core.studies.plan_labels import format_plan_problem, translate_keys
from tests.registry.forms.test_plan import extract_form_data
from tests.support import clients, factories

pytestmark = pytest.mark.django_db

HYPOTHESIS = {"id": "H1", "role": "primary"}


def get_page_text(response):
    return " ".join(html.unescape(strip_tags(response.text)).split())


def find_yaml_references(text):
    """Return the file names and the backticked identifiers in `text`. Commands contain spaces, and do not match."""
    return re.findall(r"\w+\.yaml|YAML|`[\w.]+`", text)


@pytest.mark.parametrize(
    ("plan_fields", "expected_text"),
    [
        ({"resamples": 100, "alpha": 0.001}, "Bootstrap resamples: 100 bootstrap resamples are too few"),
        ({"include": "weight < 70"}, "Eligible patients: 'weight' is not among the features"),
        ({"include": "age > 70 and age < 70.001 or marker > 2"}, "Widen “Eligible patients”, add a cohort"),
        ({"target_mix": {"age": {"1": 1}}}, "Target case mix: 'age' is numeric"),
        ({"hypotheses": [HYPOTHESIS | {"metric": "auc", "above": 55}]}, "Hypothesis H1: “AUC” lies between 0 and 1"),
        (
            {"hypotheses": [HYPOTHESIS | {"metric": "harrell_c", "above": 0.5}]},
            "does not produce “Harrell's C”. The closest estimate that it produces is “AUC”.",
        ),
        ({"hypotheses": [HYPOTHESIS | {"metric": "auc", "above": 0.5}]}, "Set “Assumed true value” in each primary"),
        ({}, "Add known clinical predictors to the plan's “Established factors”"),
    ],
)
def test_preflight_names_form_labels(plan_fields, expected_text):
    cohort = factories.make_cohort(samples=factories.simulate_samples(seed=1))
    study = factories.make_study("draft", cohort=cohort, **plan_fields)
    text = get_page_text(clients.make_session_client(study.signature.locked_by).get(study.get_absolute_url()))
    assert expected_text in text
    assert find_yaml_references(text) == []


@pytest.mark.parametrize(
    ("form_data", "expected_text"),
    [
        ({"target_mix": "{"}, "Target case mix: The text is not a list of name: value pairs."),
        ({"hypotheses[1].where": "treshold: 0.3"}, "no filter called 'treshold'. Did you mean 'threshold'?"),
        ({"hypotheses[1].role": "secondary"}, "Hypotheses: No hypothesis is primary."),
        ({"hypotheses[1].where": "group: low", "hypotheses[1].where.group": "low"}, "from “Additional filter”."),
    ],
)
def test_form_errors_name_form_labels(form_data, expected_text):
    study = factories.make_study("draft")
    browser, url = clients.make_session_client(study.signature.locked_by), f"/studies/{study.pk}/edit/"
    text = get_page_text(browser.post(url, extract_form_data(browser.get(url)) | form_data))
    assert expected_text in text
    assert find_yaml_references(text) == []


def test_default_advice_of_every_rule_is_free_of_yaml_keys():
    advice = " ".join(rule.get_section("What to do") for rule in RULES)
    assert find_yaml_references(advice)
    assert find_yaml_references(translate_keys(advice)) == []


def test_problem_in_signature_keeps_its_keys():
    problem = Problem("bad-value", "`linear` requires weights.", file="SG-00000-00000", key="steps[1]")
    assert format_plan_problem(problem) == "SG-00000-00000, steps[1]: `linear` requires weights."
