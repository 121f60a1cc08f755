"""Access rules for cohorts that are held at their sites."""

from registry.actions.sites import register_site_cohort
from registry.core.ledger.checkpoints import Signer
from tests.access.permission_matrix import ALL_CUSTODIANS, ALL_ROLES, CUSTODIAN_ROLES, NO_ROLES, Rule
from tests.support.sites import summarize_simulated_cohort


def extend_fixtures(fixtures):
    fixtures.site_summary = summarize_simulated_cohort()
    fixtures.site_cohort = register_site_cohort(
        actor=fixtures.users["custodian"], summary=fixtures.site_summary, key=Signer.generate("site").key, minimum=5
    )


def build_key_data(scenario):
    return {"key": str(Signer.generate("site").key)}


def build_registration_data(scenario):
    return build_key_data(scenario) | {"summary": scenario.fixtures.site_summary.model_dump(mode="json")}


def make_site_rule(url_name, method, roles=CUSTODIAN_ROLES, data=None):
    return Rule(
        url_name, method, roles, url_kwargs=lambda scenario: {"id": scenario.fixtures.site_cohort.pk}, data=data
    )


UNSIGNED_MESSAGE = {"note": "unsigned", "document": {}}
RULES = [
    make_site_rule("cohort", "GET", ALL_ROLES),
    make_site_rule("cohort-revoke-key", "GET"),
    make_site_rule("cohort-revoke-key", "POST"),
    Rule("api-site-list", "POST", ALL_CUSTODIANS, data=build_registration_data),
    make_site_rule("api-site-rotate-key", "POST", data=build_key_data),
    make_site_rule("api-site-revoke-key", "POST"),
    make_site_rule("api-site-poll", "POST", NO_ROLES, UNSIGNED_MESSAGE),
    make_site_rule("api-site-answer", "POST", NO_ROLES, UNSIGNED_MESSAGE),
]
