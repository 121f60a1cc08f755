"""Access rules for bundles, citations, journal checks and reviews."""

from django.core.files.uploadedfile import SimpleUploadedFile

from audits.actions.review_links import create_review_link
from audits.queries.review_context import ReviewContext
from tests.access.permission_matrix import (
    ALL_ROLES,
    NO_ROLES,
    NON_DRAFT_STATES,
    REPORTED_STATES,
    SIGNED_IN_ROLES,
    TEAM_ROLES,
    Outcome,
    Rule,
    get_reader_roles,
)

# Anyone with a review link can read the review, and anyone but the authors can write. Sign-off requires an account.
REVIEWER_ROLES = ALL_ROLES - TEAM_ROLES
COMMENT_DATA = {"topic": "study", "text": "A comment."}
DECISION_DATA = {"disposition": "dismissed", "reason": "A reason."}
CONCLUSION_DATA = {"recommendation": "sound", "summary": "A summary."}
ANSWER_DATA = {"text": "An answer."}


def extend_fixtures(fixtures):
    """Give each locked study in `fixtures` one review with an open comment, and one that is ready for sign-off."""
    for name in NON_DRAFT_STATES:
        scenario = fixtures.study[name]
        scenario.review, scenario.token = create_review_link(
            actor=fixtures.users["member"], study=scenario.study, label="Open"
        )
        scenario.comment = scenario.review.comments.create(title="The study", **COMMENT_DATA)
        ready_review, scenario.ready_token = create_review_link(
            actor=fixtures.users["member"], study=scenario.study, label="Ready"
        )
        for checklist_item in ReviewContext(ready_review).items:
            ready_review.judgements.create(item=checklist_item, rating="adequate")


def restrict_to_locked(get_kwargs):
    return lambda scenario: get_kwargs(scenario) if scenario.name in NON_DRAFT_STATES else None


LINK_KWARGS = restrict_to_locked(lambda scenario: {"token": scenario.token})
READY_LINK_KWARGS = restrict_to_locked(lambda scenario: {"token": scenario.ready_token})
LINK_COMMENT_KWARGS = restrict_to_locked(lambda scenario: {"token": scenario.token, "comment": scenario.comment.pk})
REVIEW_KWARGS = restrict_to_locked(lambda scenario: {"id": scenario.id, "review": scenario.review.pk})
REVIEW_COMMENT_KWARGS = restrict_to_locked(
    lambda scenario: {"id": scenario.id, "review": scenario.review.pk, "comment": scenario.comment.pk}
)


def make_study_rule(url_name, method, roles, states=None, url_kwargs=None, data=None, **options):
    return Rule(url_name, method, roles, "study", states, url_kwargs, data, **options)


def make_post_rules(url_name, roles, states, url_kwargs, data=None, **page_options):
    """Return the rules for a POST that both a page and the API accept. `page_options` apply to the page only.

    The page is `url_name`, and the endpoint is `api-<url_name>`. `roles`, `states`, `url_kwargs` and `data` are passed
    to `make_study_rule`.
    """
    return [
        make_study_rule(url_name, "POST", roles, states, url_kwargs, data, **page_options),
        make_study_rule(f"api-{url_name}", "POST", roles, states, url_kwargs, data),
    ]


def build_manuscript_data(scenario):
    return {"study": scenario.id, "claims": [{"metric": "auc", "estimate": "0.1"}]}


def build_pasted_table_data(scenario):
    return {"study": scenario.id, "pasted": "metric,estimate\nauc,0.1"}


def build_manuscript_file_data(scenario):
    return {"study": scenario.id, "file": SimpleUploadedFile("manuscript.txt", b"The AUC was 0.1.")}


def get_file_check_kwargs(scenario):
    """Return the URL arguments of a check of a file. Each starts a process, so only two scenarios are requested."""
    return {} if scenario.name in ("draft", "embargoed report") else None


def get_empty_kwargs(scenario):
    return {}


def get_form_viewer_roles(scenario):
    return ALL_ROLES if scenario.name in REPORTED_STATES else NO_ROLES


# The reviewer's forms exist only once the study is reported.
REVIEW_FORM_OPTIONS = {"visible_to": get_form_viewer_roles, "in_other_states": Outcome.NOT_FOUND}
RULES = [
    Rule("feed", "GET", ALL_ROLES),
    Rule("check", "GET", ALL_ROLES),
    make_study_rule("check", "POST", ALL_ROLES, url_kwargs=get_file_check_kwargs, data=build_pasted_table_data),
    make_study_rule(
        "api-check-manuscript",
        "POST",
        ALL_ROLES,
        None,
        get_file_check_kwargs,
        build_manuscript_file_data,
        multipart=True,
    ),
    make_study_rule("api-checks", "POST", ALL_ROLES, url_kwargs=get_empty_kwargs, data=build_manuscript_data),
    make_study_rule("api-bundle", "GET", get_reader_roles, NON_DRAFT_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-claims", "GET", get_reader_roles, REPORTED_STATES, in_other_states=Outcome.NOT_FOUND),
    # No study of the scenario recalibrates.
    make_study_rule("api-recalibrated", "GET", get_reader_roles, (), in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-author-files", "GET", get_reader_roles, REPORTED_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-citation", "GET", ALL_ROLES, NON_DRAFT_STATES, in_other_states=Outcome.NOT_FOUND),
    make_study_rule("api-badge", "GET", ALL_ROLES, NON_DRAFT_STATES, in_other_states=Outcome.NOT_FOUND),
    # The authors.
    make_study_rule("review-links", "GET", TEAM_ROLES),
    make_study_rule("api-review-links", "GET", TEAM_ROLES),
    *make_post_rules("review-links", TEAM_ROLES, NON_DRAFT_STATES, None, {"label": "Another", "days": 30}),
    make_study_rule("anonymous-text", "GET", TEAM_ROLES, NON_DRAFT_STATES),
    make_study_rule("api-anonymous-text", "GET", TEAM_ROLES, NON_DRAFT_STATES),
    *make_post_rules("anonymous-text", TEAM_ROLES, NON_DRAFT_STATES, None, {}),
    make_study_rule("review-comments", "GET", TEAM_ROLES, url_kwargs=REVIEW_KWARGS),
    make_study_rule("review-revoke", "GET", TEAM_ROLES, url_kwargs=REVIEW_KWARGS),
    *make_post_rules("review-revoke", TEAM_ROLES, None, REVIEW_KWARGS),
    make_study_rule("review-answer", "GET", TEAM_ROLES, url_kwargs=REVIEW_COMMENT_KWARGS),
    *make_post_rules("review-answer", TEAM_ROLES, None, REVIEW_COMMENT_KWARGS, ANSWER_DATA),
    # The reviewer.
    *(
        make_study_rule(url_name, "GET", ALL_ROLES, url_kwargs=LINK_KWARGS)
        for url_name in ("review", "api-review", "api-review-bundle", "api-review-referee-report")
    ),
    *(
        make_study_rule(url_name, "GET", ALL_ROLES, REPORTED_STATES, LINK_KWARGS, in_other_states=Outcome.NOT_FOUND)
        for url_name in (
            "api-review-results",
            "api-review-report",
            "review-comment",
            "review-judge",
            "review-reproduce",
        )
    ),
    make_study_rule("review-decide", "GET", ALL_ROLES, REPORTED_STATES, LINK_COMMENT_KWARGS, **REVIEW_FORM_OPTIONS),
    make_study_rule("review-sign-off", "GET", SIGNED_IN_ROLES, REPORTED_STATES, LINK_KWARGS, **REVIEW_FORM_OPTIONS),
    *make_post_rules(
        "review-comment", REVIEWER_ROLES, REPORTED_STATES, LINK_KWARGS, COMMENT_DATA, **REVIEW_FORM_OPTIONS
    ),
    *make_post_rules(
        "review-decide", REVIEWER_ROLES, REPORTED_STATES, LINK_COMMENT_KWARGS, DECISION_DATA, **REVIEW_FORM_OPTIONS
    ),
    *make_post_rules(
        "review-judge", REVIEWER_ROLES, REPORTED_STATES, LINK_KWARGS, {"judgements": []}, **REVIEW_FORM_OPTIONS
    ),
    *make_post_rules("review-reproduce", ALL_ROLES, REPORTED_STATES, LINK_KWARGS, **REVIEW_FORM_OPTIONS),
    *make_post_rules(
        "review-sign-off",
        SIGNED_IN_ROLES - TEAM_ROLES,
        REPORTED_STATES,
        READY_LINK_KWARGS,
        CONCLUSION_DATA,
        **REVIEW_FORM_OPTIONS,
    ),
]
