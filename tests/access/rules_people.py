"""Access rules for accounts, tokens and teams. The non-member has an invitation to the member's team."""

from registry.actions.teams import invite_member
from tests.access.permission_matrix import (
    ALL_CUSTODIANS,
    ALL_ROLES,
    NO_ROLES,
    OPERATOR_ROLES,
    SIGNED_IN_ROLES,
    TEAM_ROLES,
    Rule,
)
from tests.support import factories

INVITED_ROLES = TEAM_ROLES | {"nonmember"}
NAME_DATA = {"name": "A name"}
RESET_DATA = {"reason": "Lost phone."}
INVITEE_DATA = {"email": "invitee@example.org"}


def extend_fixtures(fixtures):
    fixtures.teammate = factories.make_user()
    factories.add_team_member(fixtures.team, fixtures.teammate)
    invite_member(actor=fixtures.users["member"], team=fixtures.team, email=fixtures.users["nonmember"].email)


def make_team_rule(url_name, method, roles, data=None):
    return Rule(
        url_name,
        method,
        roles,
        url_kwargs=lambda scenario: {"id": scenario.fixtures.team.pk},
        data=data,
        visible_to=INVITED_ROLES,
    )


def get_nonmember_kwargs(scenario):
    return {"id": scenario.fixtures.users["nonmember"].pk}


def get_other_custodian_kwargs(scenario):
    return {"id": scenario.fixtures.users["other custodian"].pk}


def get_token_kwargs(scenario):
    return {"id": scenario.fixtures.users["member"].tokens.get().pk}


def build_invitation_data(scenario):
    return {"email": scenario.fixtures.users["nonmember"].email}


def build_teammate_data(scenario):
    return {"email": scenario.fixtures.teammate.email}


def make_allauth_rules(roles, *url_names, visible_to=None):
    return [Rule(url_name, "GET", roles, visible_to=visible_to) for url_name in url_names]


RULES = [
    Rule("workspace", "GET", SIGNED_IN_ROLES),
    Rule("account", "GET", SIGNED_IN_ROLES),
    Rule("account", "POST", SIGNED_IN_ROLES, data=NAME_DATA),
    Rule("token-new", "GET", SIGNED_IN_ROLES),
    Rule("token-new", "POST", SIGNED_IN_ROLES, data=NAME_DATA),
    Rule("token-revoke", "POST", TEAM_ROLES, url_kwargs=get_token_kwargs, visible_to=TEAM_ROLES),
    Rule("accounts", "GET", OPERATOR_ROLES),
    Rule("person-vet", "POST", OPERATOR_ROLES, url_kwargs=get_nonmember_kwargs),
    Rule("person-unvet", "POST", OPERATOR_ROLES, url_kwargs=get_nonmember_kwargs),
    Rule("person-unvet", "GET", OPERATOR_ROLES, url_kwargs=get_other_custodian_kwargs),
    Rule("person-reset-second-factor", "GET", OPERATOR_ROLES, url_kwargs=get_other_custodian_kwargs),
    Rule("person-reset-second-factor", "POST", OPERATOR_ROLES, url_kwargs=get_other_custodian_kwargs, data=RESET_DATA),
    Rule("team-new", "GET", SIGNED_IN_ROLES),
    Rule("team-new", "POST", SIGNED_IN_ROLES, data=NAME_DATA),
    make_team_rule("team", "GET", INVITED_ROLES),
    make_team_rule("team", "POST", TEAM_ROLES, INVITEE_DATA),
    make_team_rule("team-join", "POST", INVITED_ROLES),
    make_team_rule("team-cancel-invitation", "POST", INVITED_ROLES, build_invitation_data),
    make_team_rule("team-remove-member", "GET", TEAM_ROLES),
    make_team_rule("team-remove-member", "POST", TEAM_ROLES, build_teammate_data),
    # The API
    Rule("api-schema", "GET", ALL_ROLES),
    Rule("api-docs", "GET", ALL_ROLES),
    Rule("api-me", "GET", SIGNED_IN_ROLES),
    Rule("api-me", "PUT", SIGNED_IN_ROLES, data=NAME_DATA),
    Rule("api-token-list", "GET", SIGNED_IN_ROLES),
    Rule("api-token-list", "POST", NO_ROLES, data=NAME_DATA),
    Rule("api-token-detail", "DELETE", TEAM_ROLES, url_kwargs=get_token_kwargs, visible_to=TEAM_ROLES),
    Rule("api-account-list", "GET", OPERATOR_ROLES),
    Rule("api-account-detail", "PUT", OPERATOR_ROLES, url_kwargs=get_nonmember_kwargs, data={"is_custodian": True}),
    Rule(
        "api-account-reset-second-factor",
        "POST",
        OPERATOR_ROLES,
        url_kwargs=get_other_custodian_kwargs,
        data=RESET_DATA,
    ),
    Rule("api-team-list", "GET", SIGNED_IN_ROLES),
    Rule("api-team-list", "POST", SIGNED_IN_ROLES, data=NAME_DATA),
    make_team_rule("api-team-detail", "GET", INVITED_ROLES),
    make_team_rule("api-team-invite", "POST", TEAM_ROLES, INVITEE_DATA),
    make_team_rule("api-team-join", "POST", INVITED_ROLES),
    make_team_rule("api-team-cancel-invitation", "POST", INVITED_ROLES, build_invitation_data),
    make_team_rule("api-team-remove-member", "POST", TEAM_ROLES, build_teammate_data),
    # allauth's views
    *make_allauth_rules(ALL_ROLES, "account_login", "account_logout", "account_signup", "account_inactive"),
    *make_allauth_rules(
        ALL_ROLES, "account_email_verification_sent", "account_reset_password", "account_reset_password_done"
    ),
    *make_allauth_rules(ALL_ROLES, "account_reset_password_from_key_done", "socialaccount_login_cancelled"),
    Rule("account_confirm_email", "GET", ALL_ROLES, url_kwargs=lambda _: {"key": "expired"}),
    Rule("account_reset_password_from_key", "GET", ALL_ROLES, url_kwargs=lambda _: {"uidb36": "1", "key": "expired"}),
    *make_allauth_rules(
        SIGNED_IN_ROLES, "account_email", "account_change_password", "account_set_password", "account_reauthenticate"
    ),
    *make_allauth_rules(SIGNED_IN_ROLES, "socialaccount_connections", "mfa_index", "mfa_activate_totp"),
    *make_allauth_rules(SIGNED_IN_ROLES, "mfa_generate_recovery_codes", "mfa_reauthenticate"),
    *make_allauth_rules(
        ALL_CUSTODIANS | OPERATOR_ROLES,
        "mfa_deactivate_totp",
        "mfa_view_recovery_codes",
        "mfa_download_recovery_codes",
        visible_to=ALL_CUSTODIANS | OPERATOR_ROLES,
    ),
    *make_allauth_rules(
        SIGNED_IN_ROLES, "account_request_reauthentication_code", "account_confirm_reauthentication_code"
    ),
    # Sign-in stages. Outside a sign-in they redirect anonymous users to the login page and others to the workspace.
    *make_allauth_rules(SIGNED_IN_ROLES, "account_confirm_login_code", "mfa_authenticate"),
    *make_allauth_rules(NO_ROLES, "socialaccount_signup", "socialaccount_login_error"),
]
