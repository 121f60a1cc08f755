"""Access rules for cohorts and the ledger."""

from registry import ledger
from registry.actions.custody import add_custodian
from registry.models import Stamp
from tests.access.permission_matrix import (
    ALL_CUSTODIANS,
    ALL_ROLES,
    CUSTODIAN_ROLES,
    OPERATOR_ROLES,
    Rule,
    get_viewer_roles,
)
from tests.support import clients, factories, guided_deposits


def extend_fixtures(fixtures):
    fixtures.co_custodian = factories.make_custodian()
    for scenario in fixtures.cohort.values():
        add_custodian(actor=fixtures.users["custodian"], cohort=scenario.cohort, email=fixtures.co_custodian.email)
    Stamp.objects.create(checkpoint=ledger.get_latest_checkpoint(), response=b"An authority's response")


def make_cohort_rule(url_name, method, roles=CUSTODIAN_ROLES, states=None, data=None):
    return Rule(url_name, method, roles, "cohort", states, data=data)


def build_deposit_data(scenario):
    return clients.build_upload_data(factories.make_cohort_files()) | {"minimum": 5}


def build_new_custodian_data(scenario):
    return {"email": scenario.fixtures.users["other custodian"].email}


def build_co_custodian_data(scenario):
    return {"email": scenario.fixtures.co_custodian.email}


def make_hand_over_rule(url_name, method):
    """Return the rule for transferring a cohort to a new custodian, with the HTTP `method` on `url_name`.

    Only an operator is permitted. No fixture cohort lacks a custodian, so a public one gives a conflict.
    """
    return Rule(
        url_name,
        method,
        lambda scenario: OPERATOR_ROLES & get_viewer_roles(scenario),
        "cohort",
        states=(),
        data=build_new_custodian_data,
    )


DESTROYABLE_STATES = {"accepted", "destroyed"}
DRAFT_STATES = {"unconfirmed"}
CONFIRMABLE_STATES = {"unconfirmed", "accepted"}
DELETABLE_STATES = {"unconfirmed", "rejected"}

RULES = [
    Rule("cohorts", "GET", ALL_ROLES),
    Rule("cohort-new", "GET", ALL_CUSTODIANS),
    Rule("cohort-new", "POST", ALL_CUSTODIANS, data=build_deposit_data),
    make_cohort_rule("cohort", "GET", get_viewer_roles),
    Rule("cohort", "GET", ALL_ROLES, "study", url_kwargs=lambda scenario: {"id": scenario.cohort.pk}),
    *(
        make_cohort_rule(f"cohort-{step}", "GET", states=DRAFT_STATES)
        for step in ("table", "columns", "values", "confirm")
    ),
    make_cohort_rule("cohort-table", "POST", states=DRAFT_STATES, data={"samples": "samples.csv"}),
    make_cohort_rule("cohort-columns", "POST", states=DRAFT_STATES, data=guided_deposits.COLUMN_FORM_DATA),
    make_cohort_rule("cohort-values", "POST", states=DRAFT_STATES, data=guided_deposits.VALUE_FORM_DATA),
    make_cohort_rule("cohort-confirm", "POST", states=CONFIRMABLE_STATES, data={"checked": "on"}),
    make_cohort_rule("cohort-delete", "GET", states=DELETABLE_STATES),
    make_cohort_rule("cohort-delete", "POST", states=DELETABLE_STATES),
    make_cohort_rule("cohort-minimum", "GET"),
    make_cohort_rule("cohort-minimum", "POST", data={"minimum": 10}),
    make_cohort_rule("cohort-add-custodian", "GET"),
    make_cohort_rule("cohort-add-custodian", "POST", data=build_new_custodian_data),
    make_cohort_rule("cohort-remove-custodian", "GET"),
    make_cohort_rule("cohort-remove-custodian", "POST", data=build_co_custodian_data),
    make_cohort_rule("cohort-destroy", "GET"),
    make_cohort_rule("cohort-destroy", "POST", states=DESTROYABLE_STATES, data={"understood": "on"}),
    make_hand_over_rule("cohort-hand-over", "GET"),
    make_hand_over_rule("cohort-hand-over", "POST"),
    Rule("ledger", "GET", ALL_ROLES),
    # The API
    Rule("api-cohort-list", "GET", ALL_ROLES),
    Rule("api-cohort-list", "POST", ALL_CUSTODIANS, data=build_deposit_data, multipart=True),
    make_cohort_rule("api-cohort-detail", "GET", get_viewer_roles),
    make_cohort_rule("api-cohort-custody", "GET"),
    make_cohort_rule("api-cohort-studies", "GET"),
    make_cohort_rule("api-cohort-decryptions", "GET"),
    make_cohort_rule("api-cohort-confirm", "POST", states=CONFIRMABLE_STATES),
    make_cohort_rule("api-cohort-delete-deposit", "POST", states=DELETABLE_STATES),
    make_cohort_rule("api-cohort-minimum", "POST", data={"minimum": 10}),
    make_cohort_rule("api-cohort-add-custodian", "POST", data=build_new_custodian_data),
    make_cohort_rule("api-cohort-remove-custodian", "POST", data=build_co_custodian_data),
    make_cohort_rule("api-cohort-destroy-data", "POST", states=DESTROYABLE_STATES),
    make_hand_over_rule("api-cohort-hand-over", "POST"),
    Rule("api-ledger-entries", "GET", ALL_ROLES),
    Rule("api-ledger-checkpoint", "GET", ALL_ROLES),
    Rule("api-ledger-keys", "GET", ALL_ROLES),
    Rule("api-ledger-stamp", "GET", ALL_ROLES),
    Rule("api-ledger-inclusion", "GET", ALL_ROLES, data={"index": 3}),
    Rule("api-ledger-consistency", "GET", ALL_ROLES, data={"earlier": 3}),
]
