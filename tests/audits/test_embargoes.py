"""Tests that sharing an investigator with another team gives no access to that team's embargoed study."""

import pytest

from registry.actions import teams
from tests.audits.review_factories import EMBARGO_END, REVIEW_URL_SUFFIXES, Reviewer, extract_text, module_transaction
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def studies(django_db_setup, django_db_blocker):
    """Create a failed study under embargo, and another team's later study of the same signature and cohort."""
    with module_transaction(django_db_blocker):
        cohort = factories.make_cohort()
        unattainable_hypotheses = [{"id": "H1", "role": "primary", "metric": "auc", "above": 0.99}]
        embargoed_study = factories.make_study(
            cohort=cohort, title="Zqsecret", hypotheses=unattainable_hypotheses, embargo_until=EMBARGO_END
        )
        yield embargoed_study, factories.make_study(cohort=cohort)


@pytest.fixture(params=["former member", "current member"])
def shared_investigator(request, studies):
    user = factories.make_user()
    for study in studies:
        factories.add_team_member(study.team, user)
    if request.param == "former member":
        teams.remove_member(actor=user, team=studies[0].team, member=user)


@pytest.mark.usefixtures("shared_investigator")
@pytest.mark.parametrize("anonymous", [False, True])
def test_link_withholds_the_other_teams_title_and_verdict(studies, anonymous):
    embargoed_study, study = studies
    reviewer = Reviewer(study, anonymous=anonymous)
    [attempt] = reviewer.get().json()["attempts"]
    assert (attempt["title"], attempt["success"], attempt["same_team"]) == ("", None, True)
    responses = [make_session_client().get(f"/reviews/{reviewer.token}/"), *map(reviewer.get, REVIEW_URL_SUFFIXES)]
    assert "Zqsecret" not in "".join(extract_text(response.content) for response in responses)

    manuscript = {"study": study.pk, "link": reviewer.token, "claims": [{"metric": "auc", "estimate": "0.1"}]}
    uncited_check, cited_check = (
        next(check for check in response.json()["checks"] if check["check"] == "other-evaluations")
        for cited_ids in ([], [attempt["study"]])
        for response in [make_api_client().post("/api/v1/checks/", manuscript | {"cites": cited_ids})]
    )
    assert "one under embargo (no public result)" in uncited_check["detail"]
    assert embargoed_study.pk not in uncited_check["detail"]
    assert (uncited_check["status"], cited_check["status"]) == ("fail", "pass")


@pytest.mark.usefixtures("shared_investigator")
def test_no_page_feed_or_search_shows_the_other_teams_title_or_verdict(studies):
    embargoed_study, study = studies
    client, cohort = make_session_client(study.signature.locked_by), study.plan.uses.get().cohort
    pages = ["/", "/workspace/", "/studies/", "/feed.xml", "/signatures/", "/studies/?state=reported"]
    pages += [record.get_absolute_url() for record in (embargoed_study, study, study.signature, cohort)]
    resources = ["studies/", f"studies/{embargoed_study.pk}/", f"signatures/{study.signature_id}/record/"]
    resources += [f"studies/{embargoed_study.pk}/{name}" for name in ("citation/", "badge.svg")]
    resources += [f"studies/{study.pk}/{name}" for name in ("results/", "preflight/", "bundle.zip", "anonymous-text/")]
    responses = [client.get(path) for path in (*pages, *(f"/api/v1/{resource}" for resource in resources))]
    assert {response.status_code for response in responses} == {200}
    text = "".join(extract_text(response.content) for response in responses)
    assert (study.success, embargoed_study.success) == (True, False)
    assert [record for record in ("Zqsecret", "Criteria not met", '"success":false') if record in text] == []
    assert client.get("/api/v1/studies/?q=Zqsecret").json()["count"] == 0
