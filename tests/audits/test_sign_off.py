"""Tests that sign-off requires a verified account that was never on the study's team."""

import pytest
from allauth.account.models import EmailAddress

from audits.models import SignOff
from prespec.operations.integrity.database_checks import find_document_errors
from registry import ledger
from registry.actions import teams
from registry.core.ledger.digests import compute_digest
from registry.models import Event, Notice
from tests.audits.review_factories import (
    CONCLUSION_DATA,
    REVIEW_URL_SUFFIXES,
    Reviewer,
    extract_text,
    module_transaction,
)
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def study(django_db_setup, django_db_blocker):
    """Return a study whose team had a member, `former_member`, who left before the study was created."""
    with module_transaction(django_db_blocker):
        team, former_member = factories.make_team(), factories.make_user()
        factories.add_team_member(team, former_member)
        teams.remove_member(actor=former_member, team=team, member=former_member)
        study = factories.make_study(team=team)
        study.former_member = former_member
        yield study


@pytest.fixture
def reviewer(study):
    reviewer = Reviewer(study)
    reviewer.rate_all_items()
    return reviewer


def test_anonymous_user_cannot_sign(reviewer):
    assert reviewer.sign_review(make_api_client()).status_code == 401
    response = make_session_client().post(f"/reviews/{reviewer.token}/sign-off/", CONCLUSION_DATA)
    assert response.url.startswith("/accounts/login/")
    assert not SignOff.objects.exists()


def test_members_their_aliases_and_unverified_accounts_cannot_sign(study, reviewer):
    member, alias, unverified_user = study.team.members.get(), factories.make_user(), factories.make_user()
    EmailAddress.objects.create(user=alias, email=member.email.replace("@", "+review@"), verified=True)
    EmailAddress.objects.filter(user=unverified_user).update(verified=False)
    for user in (member, study.former_member, alias, unverified_user):
        assert reviewer.sign_review(make_api_client(user)).status_code == 403
        assert (
            make_session_client(user).post(f"/reviews/{reviewer.token}/sign-off/", CONCLUSION_DATA).status_code == 403
        )
    assert not SignOff.objects.exists()


@pytest.mark.parametrize("disclose_email", [False, True])
def test_signer_is_shown_to_authors_only_if_disclosed(study, reviewer, disclose_email):
    assert reviewer.sign_review(disclose_email=disclose_email).json()["signed"]["identity_verified"]
    assert SignOff.objects.get().signed_by == reviewer.user
    assert reviewer.sign_review(make_api_client(factories.make_user())).status_code == 409

    client = make_session_client(study.team.members.get())
    paths = [f"/api/v1/studies/{study.pk}/reviews/", reviewer.review.get_absolute_url(), f"/reviews/{reviewer.token}/"]
    texts = [
        extract_text(client.get(path).content)
        for path in (*paths, *(reviewer.url + name for name in REVIEW_URL_SUFFIXES))
    ]
    text = "\n".join([*texts, *Notice.objects.values_list("body", flat=True)])
    assert "Verified: signed by" in text
    assert (reviewer.user.email in text, reviewer.user.name in text) == (disclose_email, False)


def test_version_1_sign_off_keeps_its_digest_and_is_marked_unverified(study, reviewer):
    document = reviewer.get().json()["review"] | {"conclusion": CONCLUSION_DATA | {"reviewer": "Reviewer 1"}}
    assert "signer" not in document
    entry = ledger.append_entry(Event.REVIEW_SIGNED, study.pk, {"review": compute_digest(document)})
    SignOff.objects.create(review=reviewer.review, document=document, entry=entry)

    overview = reviewer.get().json()
    assert (compute_digest(overview["review"]), overview["signed"]["identity_verified"]) == (
        compute_digest(document),
        False,
    )
    client = make_session_client(study.team.members.get())
    paths = [f"/reviews/{reviewer.token}/", f"{reviewer.url}referee-report.pdf", reviewer.review.get_absolute_url()]
    assert all("Not verified" in extract_text(client.get(path).content) for path in paths)
    assert list(find_document_errors()) == []
