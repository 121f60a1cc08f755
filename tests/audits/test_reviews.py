from datetime import timedelta

import pytest
from django.utils import timezone

from audits.models import Review
from registry.core.ledger.digests import compute_digest
from registry.core.ledger.entry import Entry, Opening
from registry.core.studies.lifecycle import StudyState
from registry.models import LedgerEntry
from tests.audits.review_factories import (
    AUTHOR_NAME,
    EMBARGO_END,
    REVIEW_URL_SUFFIXES,
    Reviewer,
    extract_text,
    make_named_study,
    module_transaction,
    run_verify,
)
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    with module_transaction(django_db_blocker):
        yield make_named_study()


def test_link_grants_access_to_embargoed_study_and_its_history(study):
    assert make_api_client().get(f"/api/v1/studies/{study.pk}/results/").status_code == 403
    reviewer = Reviewer(study)
    overview = reviewer.get().json()
    assert overview["authors"] == [AUTHOR_NAME]
    event_texts = [event["text"] for event in overview["timeline"]]
    expected_order = [
        "The first recorded assays",
        "The plan was locked",
        "A custodian approved",
        "The outcomes were unblinded",
    ]
    assert [text for text in event_texts if text in expected_order] == expected_order
    assert "+- age" in overview["versions"][1]["diff"]
    [attempt] = overview["attempts"]
    assert (attempt["study"], attempt["success"], attempt["embargoed"]) == (study.earlier_failure.pk, False, True)
    assert [reviewer.get(path).status_code for path in REVIEW_URL_SUFFIXES] == [200] * 5


def test_authors_cannot_read_another_teams_embargo_through_their_own_link(study):
    other_team_study = factories.make_study(StudyState.LOCKED, cohort=study.plan.uses.first().cohort)
    reviewer = Reviewer(other_team_study)
    attempt = next(candidate for candidate in reviewer.get().json()["attempts"] if candidate["study"] == study.pk)
    assert (attempt["title"], attempt["success"], attempt["state"]) == ("", None, "reported")
    assert reviewer.get("results/").status_code == 404
    assert reviewer.sign_review().status_code == 409
    assert b"nothing to sign" in make_session_client().get(f"/reviews/{reviewer.token}/").content


@pytest.mark.parametrize(
    ("anonymous", "expected_text"), [(False, "versions/1/plan.json"), (True, "withheld from this anon")]
)
def test_review_link_bundle_verifies(study, tmp_path, anonymous, expected_text):
    result = run_verify(Reviewer(study, anonymous=anonymous).get("bundle.zip").content, tmp_path)
    assert result.exit_code == 0, result.output
    assert expected_text in result.output


def test_expired_revoked_or_guessed_link_is_rejected(study):
    expired_reviewer, revoked_reviewer, invalid_token_reviewer = Reviewer(study), Reviewer(study), Reviewer(study)
    Review.objects.filter(pk=expired_reviewer.review.pk).update(expires_at=timezone.now() - timedelta(seconds=1))
    assert revoked_reviewer.authors.post(f"{revoked_reviewer.authors_url}revoke/").json()["revoked_at"]
    invalid_token_reviewer.token = invalid_token_reviewer.review.token_digest
    invalid_token_reviewer.url = f"/api/v1/reviews/{invalid_token_reviewer.token}/"
    for reviewer in (expired_reviewer, revoked_reviewer, invalid_token_reviewer):
        assert {reviewer.get(path).status_code for path in REVIEW_URL_SUFFIXES} == {404}
        assert reviewer.post("reproduce/").status_code == 404
        assert make_session_client().get(f"/reviews/{reviewer.token}/").status_code == 404
        check = make_api_client().post("/api/v1/checks/", {"study": study.pk, "link": reviewer.token, "claims": []})
        assert check.status_code == 400


def test_link_creation_requires_membership_and_unique_label(study):
    url, authors = f"/api/v1/studies/{study.pk}/reviews/", make_api_client(study.team.members.first())
    assert make_api_client(factories.make_user()).post(url, {"label": "A"}).status_code == 403
    assert authors.post(url, {"label": "A", "days": 366}).status_code == 400
    assert authors.post(url, {"label": "A", "anonymus": True}).status_code == 400
    link = authors.post(url, {"label": "A"}).json()
    assert authors.post(url, {"label": "A"}).status_code == 409
    assert link["token"] not in str(authors.get(url).json())
    assert make_api_client().get(f"/api/v1/reviews/{link['token']}/").status_code == 200


def test_review_workflow_ends_with_ledger_entry(study):
    findings = study.evaluation.document["findings"]
    reviewer = Reviewer(study)
    comment = reviewer.add_comment()
    assert reviewer.add_comment() == comment
    assert reviewer.post("comments/", {"topic": "finding.none", "text": "?"}).status_code == 400
    assert reviewer.answer_comment(comment, "Other patients.").status_code == 200
    assert reviewer.answer_comment(comment, "On second thoughts").status_code == 409
    assert reviewer.sign_review().status_code == 409
    assert reviewer.decide_comment(comment).json()["answer"] == "Other patients."
    assert reviewer.decide_comment(comment, "confirmed").status_code == 409
    assert reviewer.sign_review().status_code == 409
    assert reviewer.post("judgements/", {"judgements": [{"item": "study", "rating": "adequate"}]}).status_code == 400
    reviewer.rate_all_items()
    assert reviewer.post("reproduce/").json()["reproductions"] == ["pending"]
    factories.run_pending_jobs()

    signed_review = reviewer.sign_review().json()
    assert signed_review["review"]["reproductions"] == ["same"]
    entry = Entry.model_validate_json(bytes(LedgerEntry.objects.last().leaf))
    opening = Opening(digest=compute_digest(signed_review["review"]), salt=signed_review["signed"]["salt"])
    assert (entry.event, entry.subject, entry.digests) == ("review-signed", study.pk, {"review": opening.commitment})

    assert reviewer.sign_review().json()["signed"] == signed_review["signed"]
    assert reviewer.sign_review(recommendation="sound").status_code == 409
    assert reviewer.post("comments/", {"topic": "study", "text": "One more"}).status_code == 409
    assert reviewer.rate_all_items().status_code == 409
    assert reviewer.get("results/").json()["findings"] == findings
    report = extract_text(reviewer.get("referee-report.pdf").content)
    for text in ("Is the trial the same?", "Other patients.", "It was explained.", "One <b>source</b>", "same"):
        assert text in report


def test_authors_cannot_review_their_own_study_while_signed_in(study):
    reviewer = Reviewer(study)
    assert reviewer.authors.post(f"{reviewer.url}comments/", {"topic": "study", "text": "Fine"}).status_code == 403


def test_review_cannot_access_other_reviews_comments(study):
    first_reviewer, second_reviewer = Reviewer(study), Reviewer(study)
    comment = first_reviewer.add_comment()
    assert (
        second_reviewer.decide_comment(comment).status_code
        == second_reviewer.answer_comment(comment, "Yes").status_code
        == 404
    )
    assert second_reviewer.get().json()["review"]["comments"] == []


def test_embargo_is_shown_to_reviewer(study):
    assert Reviewer(study).get().json()["embargo_until"] == EMBARGO_END.isoformat()
