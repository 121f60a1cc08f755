"""The permission matrix: the expected outcome of each request, for each role and each state of its subject.

The rules are in the `rules_*.py` modules of this directory. Each module defines `RULES`, and may define
`extend_fixtures(fixtures)` to create the objects that its rules need.
"""

import importlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

ROLES = ("anonymous", "nonmember", "member", "custodian", "other custodian", "operator")
ALL_ROLES = set(ROLES)
SIGNED_IN_ROLES = ALL_ROLES - {"anonymous"}
NO_ROLES = set()
TEAM_ROLES = {"member"}
CUSTODIAN_ROLES = {"custodian"}
ALL_CUSTODIANS = {"custodian", "other custodian"}
OPERATOR_ROLES = {"operator"}

STUDY_SCENARIOS = (
    *("draft", "locked", "amending", "requested", "embargoed request"),
    *("reported", "embargoed report", "failed", "withdrawn", "running"),
)
COHORT_SCENARIOS = ("accepted", "rejected", "destroyed", "unconfirmed", "uploaded")
REQUESTED_STATES = {"requested", "embargoed request"}
REPORTED_STATES = {"reported", "embargoed report"}
LOCKED_BLINDED_STATES = {"locked", "amending", *REQUESTED_STATES}
NON_DRAFT_STATES = set(STUDY_SCENARIOS) - {"draft"}


def get_reader_roles(scenario):
    """Return the roles that may read the content of the study in `scenario`."""
    if scenario.name == "draft":
        return TEAM_ROLES
    return TEAM_ROLES | CUSTODIAN_ROLES if scenario.name.startswith("embargoed") else ALL_ROLES


def get_viewer_roles(scenario):
    """Return the roles to which the existence of the subject of `scenario` is visible."""
    return {
        "draft": TEAM_ROLES,
        "uploaded": CUSTODIAN_ROLES,
        "unconfirmed": CUSTODIAN_ROLES,
        "rejected": CUSTODIAN_ROLES,
    }.get(scenario.name, ALL_ROLES)


class Outcome(StrEnum):
    ALLOWED = "allowed"
    DENIED = "denied"
    """401, 403 or a redirect to the login page."""
    NOT_FOUND = "not found"
    CONFLICT = "conflict"


@dataclass(frozen=True)
class Rule:
    url_name: str
    """The URL name. One that starts with `api-` is requested with a token, and any other with a session."""
    method: str
    roles: Collection[str] | Callable
    """The authorized roles, or a function that returns them for a scenario."""
    subject: str = "site"
    """`study` and `cohort` have one scenario per state, and `site` has a single scenario."""
    states: Collection[str] | None = None
    """The scenarios in which an authorized request succeeds. The default is all of them."""
    url_kwargs: Callable | None = None
    """A function that returns a scenario's URL arguments, or None to skip it. The default is the subject's id."""
    data: dict | Callable | None = None
    """The request body or GET query, or a function that returns it for a scenario."""
    multipart: bool = False
    visible_to: Collection[str] | Callable | None = None
    """An unauthorized role gets 403 if it is one of these, and otherwise 404. The default is `get_viewer_roles`."""
    in_other_states: Outcome = Outcome.CONFLICT
    """The outcome of an authorized request in a scenario outside `states`."""

    def get_url_kwargs(self, scenario):
        if self.url_kwargs:
            return self.url_kwargs(scenario)
        return {} if self.subject == "site" else {"id": scenario.id}

    def get_data(self, scenario):
        return _resolve_value(self.data, scenario)

    def get_expected_outcome(self, scenario, role):
        if role in _resolve_value(self.roles, scenario):
            return Outcome.ALLOWED if self.states is None or scenario.name in self.states else self.in_other_states
        if role == "anonymous" and self._requires_sign_in(scenario.fixtures):
            return Outcome.DENIED
        viewer_roles = _resolve_value(get_viewer_roles if self.visible_to is None else self.visible_to, scenario)
        return Outcome.DENIED if role in viewer_roles else Outcome.NOT_FOUND

    def _requires_sign_in(self, fixtures):
        scenarios = getattr(fixtures, self.subject).values()
        return not any("anonymous" in _resolve_value(self.roles, scenario) for scenario in scenarios)


def _resolve_value(value, scenario):
    return value(scenario) if callable(value) else value


def load_access_rules():
    return [rule for module in list_rule_modules() for rule in module.RULES]


def list_rule_modules():
    files = sorted(Path(__file__).parent.glob("rules_*.py"))
    return [importlib.import_module(f"tests.access.{file.stem}") for file in files]
