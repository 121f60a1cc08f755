"""Tests that a review link is revoked when its creator leaves the team."""

from importlib import import_module

import pytest
from django.apps import apps

from audits.actions.review_links import create_review_link
from registry.models import Notice, Team
from tests.audits.review_factories import EMBARGO_END
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db


@pytest.fixture
def study():
    return factories.make_study("locked", embargo_until=EMBARGO_END)


@pytest.fixture
def founder(study):
    return study.team.members.get()


@pytest.fixture
def teammate(study, founder):
    user = factories.make_user()
    factories.add_team_member(study.team, user)
    return user


def create_link(study, user):
    return create_review_link(actor=user, study=study, label=f"Link {study.reviews.count()}")[1]


def get_statuses(token):
    paths = (f"/reviews/{token}/", f"/api/v1/reviews/{token}/", f"/api/v1/reviews/{token}/bundle.zip")
    return {make_session_client().get(path).status_code for path in paths}


@pytest.mark.parametrize("is_leaving", [False, True])
def test_removal_revokes_only_that_members_links_on_that_team(study, founder, teammate, is_leaving):
    other_study = factories.make_study("locked", team=factories.make_team(teammate))
    revoked_token = create_link(study, teammate)
    valid_tokens = [create_link(study, founder), create_link(other_study, teammate)]
    assert get_statuses(revoked_token) == {200}

    client = make_api_client(teammate if is_leaving else founder)
    assert client.post(f"/api/v1/teams/{study.team_id}/remove-member/", {"email": teammate.email}).status_code == 204

    assert get_statuses(revoked_token) == {404}
    assert [get_statuses(token) for token in valid_tokens] == [{200}, {200}]
    assert [notice.to for notice in Notice.objects.filter(subject__contains="revoked")] == [founder.email]
    factories.add_team_member(study.team, teammate)
    assert get_statuses(revoked_token) == {404}


def test_migration_revokes_links_of_members_who_were_already_removed(study, founder, teammate):
    revoked_token, valid_token = create_link(study, teammate), create_link(study, founder)
    Team.members.through.objects.filter(user=teammate).delete()
    assert get_statuses(revoked_token) == {404}

    import_module("audits.migrations.0003_revoke_links_of_removed_members").revoke_links(apps, None)

    factories.add_team_member(study.team, teammate)
    assert (get_statuses(revoked_token), get_statuses(valid_token)) == ({404}, {200})


def test_page_and_api_show_each_links_creator(study, founder, teammate):
    create_link(study, teammate)
    [link] = make_api_client(founder).get(f"/api/v1/studies/{study.pk}/reviews/").json()["results"]
    assert link["created_by"]["name"] == teammate.name
    assert f"Created by {teammate.name}" in make_session_client(founder).get(f"/studies/{study.pk}/reviews/").text
