"""Access rules for resuming a failed run."""

from tests.access.permission_matrix import ALL_ROLES, NO_ROLES, OPERATOR_ROLES, Rule


def get_permitted_roles(scenario):
    return NO_ROLES if scenario.name == "draft" else OPERATOR_ROLES


def get_page_viewer_roles(scenario):
    """Return the roles that get no 404 in `scenario`. The page checks the operator role before it loads the study."""
    return ALL_ROLES - OPERATOR_ROLES if scenario.name == "draft" else ALL_ROLES


RULES = [
    Rule("study-resume", "GET", get_permitted_roles, "study", {"failed"}, visible_to=get_page_viewer_roles),
    Rule("study-resume", "POST", get_permitted_roles, "study", {"failed"}, visible_to=get_page_viewer_roles),
    Rule("api-study-resume", "POST", get_permitted_roles, "study", {"failed"}),
]
