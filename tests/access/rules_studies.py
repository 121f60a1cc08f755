"""Access rules for studies, signatures and approvals."""

import json

from registry.forms.plan_serialization import convert_to_form_values
from tests.access.permission_matrix import (
    ALL_ROLES,
    CUSTODIAN_ROLES,
    LOCKED_BLINDED_STATES,
    NON_DRAFT_STATES,
    REPORTED_STATES,
    REQUESTED_STATES,
    SIGNED_IN_ROLES,
    TEAM_ROLES,
    Outcome,
    Rule,
    get_reader_roles,
    get_viewer_roles,
)
from tests.support import clients, factories

EDITABLE_STATES = {"draft", *LOCKED_BLINDED_STATES}
EMBARGOED_STATES = {"embargoed request", "embargoed report"}
REASON_DATA = {"reason": "A reason."}
DOI_DATA = {"doi": "10.1234/abc"}


def make_study_rule(url_name, method, roles, states=None, data=None, url_kwargs=None, **options):
    return Rule(url_name, method, roles, "study", states, url_kwargs, data, **options)


def build_plan_document(scenario):
    """Return a plan document for `scenario` that any user may submit, because its signature is public."""
    return scenario.fixtures.study["reported"].study.plan.document | {"title": "Another plan"}


def build_plan_form_data(scenario):
    return convert_to_form_values(build_plan_document(scenario))


def build_plan_upload_data(scenario):
    return clients.build_upload_data(plan=build_plan_document(scenario))


def build_digest_data(scenario):
    return {"digest": scenario.study.proposal.digest if scenario.study.proposal else "0" * 64}


def get_signature_kwargs(scenario):
    return {"id": scenario.study.signature_id}


def get_approval_kwargs(scenario):
    return scenario.approval and {"id": scenario.approval.pk}


def get_reproducer_roles(scenario):
    return get_reader_roles(scenario) & (TEAM_ROLES | CUSTODIAN_ROLES)


def get_signed_in_reader_roles(scenario):
    return get_reader_roles(scenario) & SIGNED_IN_ROLES


APPROVED_STATES = {*REPORTED_STATES, "failed", "running"}
"""The states in which a repeated approval is an idempotent retry."""

RULES = [
    Rule("home", "GET", ALL_ROLES),
    Rule("studies", "GET", ALL_ROLES),
    Rule("studies", "GET", ALL_ROLES, data={"q": "secret"}),
    Rule(
        "study-new",
        "GET",
        SIGNED_IN_ROLES,
        data=lambda scenario: {"signature": scenario.fixtures.study["draft"].study.signature_id},
    ),
    Rule("study-new", "POST", SIGNED_IN_ROLES, data=build_plan_form_data),
    Rule("study-upload", "GET", SIGNED_IN_ROLES),
    Rule("study-upload", "POST", SIGNED_IN_ROLES, data=build_plan_upload_data),
    make_study_rule("study", "GET", get_viewer_roles),
    make_study_rule("study-edit", "GET", TEAM_ROLES, EDITABLE_STATES),
    make_study_rule("study-edit", "POST", TEAM_ROLES, EDITABLE_STATES, build_plan_form_data),
    make_study_rule("study-reupload", "GET", TEAM_ROLES, EDITABLE_STATES),
    make_study_rule("study-reupload", "POST", TEAM_ROLES, EDITABLE_STATES, build_plan_upload_data),
    make_study_rule("study-lock", "GET", TEAM_ROLES, {"draft"}),
    make_study_rule("study-lock", "POST", TEAM_ROLES, {"draft"}, build_digest_data),
    make_study_rule("study-amend", "GET", TEAM_ROLES, {"amending"}),
    make_study_rule(
        "study-amend", "POST", TEAM_ROLES, {"amending"}, lambda scenario: build_digest_data(scenario) | REASON_DATA
    ),
    make_study_rule("study-discard", "GET", TEAM_ROLES, {"draft", "amending"}),
    make_study_rule("study-discard", "POST", TEAM_ROLES, {"draft", "amending"}),
    make_study_rule("study-request", "GET", TEAM_ROLES, {"locked", "amending"}),
    make_study_rule("study-request", "POST", TEAM_ROLES, LOCKED_BLINDED_STATES),
    make_study_rule("study-withdraw", "GET", TEAM_ROLES, LOCKED_BLINDED_STATES),
    make_study_rule("study-withdraw", "POST", TEAM_ROLES, {*LOCKED_BLINDED_STATES, "withdrawn"}, REASON_DATA),
    make_study_rule("study-lift-embargo", "GET", TEAM_ROLES, EMBARGOED_STATES),
    make_study_rule("study-lift-embargo", "POST", TEAM_ROLES, EMBARGOED_STATES),
    make_study_rule("study-add-publication", "GET", TEAM_ROLES),
    make_study_rule("study-add-publication", "POST", TEAM_ROLES, NON_DRAFT_STATES, DOI_DATA),
    make_study_rule("study-reproduce", "GET", get_reproducer_roles),
    make_study_rule("study-reproduce", "POST", get_reproducer_roles, REPORTED_STATES),
    make_study_rule(
        "approval-approve",
        "GET",
        CUSTODIAN_ROLES,
        REQUESTED_STATES,
        url_kwargs=get_approval_kwargs,
        visible_to=CUSTODIAN_ROLES,
    ),
    make_study_rule(
        "approval-approve",
        "POST",
        CUSTODIAN_ROLES,
        REQUESTED_STATES | APPROVED_STATES,
        url_kwargs=get_approval_kwargs,
        visible_to=CUSTODIAN_ROLES,
    ),
    make_study_rule(
        "approval-decline",
        "GET",
        CUSTODIAN_ROLES,
        REQUESTED_STATES,
        url_kwargs=get_approval_kwargs,
        visible_to=CUSTODIAN_ROLES,
    ),
    make_study_rule(
        "approval-decline",
        "POST",
        CUSTODIAN_ROLES,
        REQUESTED_STATES,
        REASON_DATA,
        url_kwargs=get_approval_kwargs,
        visible_to=CUSTODIAN_ROLES,
    ),
    # Each scenario has one cohort, so its approval is either pending or has started the run.
    *(
        make_study_rule(
            url_name, method, CUSTODIAN_ROLES, (), url_kwargs=get_approval_kwargs, visible_to=CUSTODIAN_ROLES
        )
        for url_name, method in [
            ("approval-withdraw", "GET"),
            ("approval-withdraw", "POST"),
            ("api-approval-withdraw", "POST"),
        ]
    ),
    Rule("signatures", "GET", ALL_ROLES),
    Rule("signature-new", "GET", SIGNED_IN_ROLES),
    Rule("signature-new", "POST", SIGNED_IN_ROLES, data={"text": json.dumps(factories.SIGNATURE)}),
    make_study_rule("signature", "GET", get_reader_roles, url_kwargs=get_signature_kwargs, visible_to=get_reader_roles),
    # The API
    Rule("api-study-list", "GET", ALL_ROLES),
    Rule("api-study-list", "POST", SIGNED_IN_ROLES, data=lambda scenario: {"plan": build_plan_document(scenario)}),
    make_study_rule("api-study-detail", "GET", get_viewer_roles),
    make_study_rule("api-study-preflight", "GET", get_reader_roles),
    make_study_rule(
        "api-study-receipt",
        "GET",
        get_reader_roles,
        NON_DRAFT_STATES,
        url_kwargs=lambda scenario: {"id": scenario.id, "version": 1},
        in_other_states=Outcome.NOT_FOUND,
    ),
    make_study_rule("api-study-results", "GET", get_reader_roles, REPORTED_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-study-pdf", "GET", get_reader_roles, REPORTED_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-study-report", "GET", get_reader_roles, REPORTED_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-study-estimates", "GET", get_reader_roles, REPORTED_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-study-confidential", "GET", get_signed_in_reader_roles),
    make_study_rule("api-study-reproductions", "GET", get_reader_roles),
    make_study_rule("api-study-reproductions", "POST", get_reproducer_roles, REPORTED_STATES),
    make_study_rule(
        "api-study-propose",
        "POST",
        TEAM_ROLES,
        EDITABLE_STATES,
        lambda scenario: {"plan": build_plan_document(scenario)},
    ),
    make_study_rule("api-study-lock", "POST", TEAM_ROLES, {"draft"}, build_digest_data),
    make_study_rule(
        "api-study-amend", "POST", TEAM_ROLES, {"amending"}, lambda scenario: build_digest_data(scenario) | REASON_DATA
    ),
    make_study_rule("api-study-discard", "POST", TEAM_ROLES),
    make_study_rule("api-study-request-unblinding", "POST", TEAM_ROLES, LOCKED_BLINDED_STATES),
    make_study_rule("api-study-withdraw", "POST", TEAM_ROLES, {*LOCKED_BLINDED_STATES, "withdrawn"}, REASON_DATA),
    make_study_rule("api-study-lift-embargo", "POST", TEAM_ROLES),
    make_study_rule("api-study-add-publication", "POST", TEAM_ROLES, NON_DRAFT_STATES, DOI_DATA),
    Rule("api-approval-list", "GET", SIGNED_IN_ROLES),
    make_study_rule(
        "api-approval-detail", "GET", CUSTODIAN_ROLES, url_kwargs=get_approval_kwargs, visible_to=CUSTODIAN_ROLES
    ),
    make_study_rule(
        "api-approval-approve",
        "POST",
        CUSTODIAN_ROLES,
        REQUESTED_STATES | APPROVED_STATES,
        url_kwargs=get_approval_kwargs,
        visible_to=CUSTODIAN_ROLES,
    ),
    make_study_rule(
        "api-approval-decline",
        "POST",
        CUSTODIAN_ROLES,
        REQUESTED_STATES,
        REASON_DATA,
        url_kwargs=get_approval_kwargs,
        visible_to=CUSTODIAN_ROLES,
    ),
    Rule("api-signature-list", "GET", ALL_ROLES),
    Rule("api-signature-list", "POST", SIGNED_IN_ROLES, data={"document": factories.SIGNATURE}),
    make_study_rule(
        "api-signature-detail", "GET", get_reader_roles, url_kwargs=get_signature_kwargs, visible_to=get_reader_roles
    ),
    make_study_rule(
        "api-signature-record", "GET", get_reader_roles, url_kwargs=get_signature_kwargs, visible_to=get_reader_roles
    ),
]
