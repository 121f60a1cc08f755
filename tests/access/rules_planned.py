"""Access rules for planned cohorts, the sample size calculator and the statistical analysis plan."""

import json

from tests.access.permission_matrix import ALL_CUSTODIANS, ALL_ROLES, CUSTODIAN_ROLES, Rule, get_reader_roles
from tests.access.rules_cohorts import build_deposit_data, make_cohort_rule
from tests.support.planned_cohorts import PLANNED_COHORT, make_planned_cohort


def extend_fixtures(fixtures):
    fixtures.planned_cohort = make_planned_cohort(fixtures.users["custodian"])


def get_planned_url_kwargs(scenario):
    return {"id": scenario.fixtures.planned_cohort.pk}


def build_fulfilment_data(scenario):
    return build_deposit_data(scenario) | {"fulfils": scenario.fixtures.planned_cohort.pk}


RULES = [
    Rule("sample-size", "GET", ALL_ROLES),
    Rule("cohort-plan", "GET", ALL_CUSTODIANS),
    Rule("cohort-plan", "POST", ALL_CUSTODIANS, data={"text": json.dumps(PLANNED_COHORT), "minimum": 5}),
    Rule("cohort", "GET", ALL_ROLES, url_kwargs=get_planned_url_kwargs),
    Rule("cohort-fulfil", "GET", CUSTODIAN_ROLES, url_kwargs=get_planned_url_kwargs),
    Rule("cohort-fulfil", "POST", CUSTODIAN_ROLES, url_kwargs=get_planned_url_kwargs, data=build_deposit_data),
    make_cohort_rule("cohort-fulfil", "GET", states=()),
    make_cohort_rule("cohort-fulfil", "POST", states=(), data=build_deposit_data),
    # The API
    Rule("api-cohort-plan", "POST", ALL_CUSTODIANS, data={"cohort": PLANNED_COHORT}),
    Rule("api-cohort-detail", "GET", ALL_ROLES, url_kwargs=get_planned_url_kwargs),
    Rule("api-cohort-list", "POST", CUSTODIAN_ROLES, data=build_fulfilment_data, multipart=True),
    Rule("api-study-sap-pdf", "GET", get_reader_roles, "study"),
    Rule("api-study-sap-docx", "GET", get_reader_roles, "study"),
]
