"""Tests of the search on the list pages and in the API."""

from datetime import timedelta

import pytest
from django.utils import timezone

from registry.core.base.search_query import SearchQuery
from registry.models import User
from tests.audits.review_factories import module_transaction
from tests.support import factories
from tests.support.clients import make_api_client, make_session_client

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def studies(django_db_setup, django_db_blocker):
    """Yield a public, an embargoed and a withdrawn study, on one cohort."""
    with module_transaction(django_db_blocker):
        cohort = factories.make_cohort(name="Étude du sein", sites=["Hôpital Nord"], sources=["GSE2034"])

        def make_study(state, author_name, title, **options):
            team = factories.make_team(factories.make_user(name=author_name))
            signature = factories.make_signature(team, name=f"Score génique {title[0]}")
            return factories.make_study(state, signature=signature, cohort=cohort, title=title, **options)

        embargo_until = timezone.localdate() + timedelta(days=30)
        yield {
            "public": make_study("locked", "Première Autrice", "Évaluation of breast cancer relapse"),
            "embargoed": make_study("locked", "Embargoed Author", "Lung evaluation", embargo_until=embargo_until),
            "withdrawn": make_study("withdrawn", "Original Name", "Cancer of the breast"),
        }


def search_ids(path, query, user=None):
    """Return the ids that `user` finds by searching the list at `path` for `query`.

    Assert that the page and the API return the same ids. `user` is None for an anonymous request.
    """
    page = make_session_client(user).get(f"/{path}/", {"q": query}).context["page"]
    ids = {row["id"] for row in make_api_client(user).get(f"/api/v1/{path}/", {"q": query}).json()["results"]}
    assert {row.pk for row in page} == ids
    return ids


@pytest.mark.parametrize(
    ("query", "expected_names"),
    [
        ("Évaluation", ["public"]),
        ("évaluation", ["public"]),
        ("EVALUATION", ["public"]),
        ("E\u0301valuation", ["public"]),
        ("breast cancer", ["public", "withdrawn"]),
        ('"breast cancer"', ["public"]),
        ("“breast cancer” relapse", ["public"]),
        ('"breast cancer', ["public", "withdrawn"]),
        ('"relapse score"', []),
        ("premiere autrice", ["public"]),
        ("autrice relapse", ["public"]),
        ("Embargoed Author", []),
        ("institution", []),
        ('""', []),
    ],
)
def test_study_search_matches_public_text(studies, query, expected_names):
    assert search_ids("studies", query) == {studies[name].pk for name in expected_names}


def test_embargoed_study_is_found_by_author_only_for_its_readers(studies):
    study = studies["embargoed"]
    assert search_ids("studies", "embargoed author", study.team.members.get()) == {study.pk}
    assert search_ids("studies", "embargoed author", factories.make_user()) == set()
    assert search_ids("studies", study.pk.lower()) == {study.pk}


def test_study_search_matches_displayed_author_name_after_account_is_renamed(studies):
    User.objects.filter(name__in=["Original Name", "Première Autrice"]).update(name="Renamed Account")
    assert search_ids("studies", '"original name"') == {studies["withdrawn"].pk}
    assert search_ids("studies", '"renamed account"') == {studies["public"].pk}


def test_signature_search_ignores_accents(studies):
    assert search_ids("signatures", '"SCORE GENIQUE E"') == {studies["public"].signature_id}


def test_cohort_search_matches_values_and_not_keys(studies):
    for query in ("etude", '"hôpital nord"', "gse2034", '"prospective cohort"', "relapse grade"):
        assert len(search_ids("cohorts", query)) == 1, query
    for query in ("endpoints", "covariates", "design", "name", "samples", "positive", "format", "u00f4", "{"):
        assert search_ids("cohorts", query) == set(), query


@pytest.mark.parametrize(
    ("query", "text", "is_match"),
    [
        ("grosse", "Tumorgröße", True),
        ("lodz tromso", "Łódź and Tromsø", True),
        ("РАК", "рак", True),
        ("l'etude", "L\u2019étude", True),
        ('"event free"', "Event-free  survival", True),
        ("乳癌", "乳癌研究", True),
        ("a.c", "abc", False),
    ],
)
def test_query_normalizes_letters_and_separators(query, text, is_match):
    assert SearchQuery.parse(query).matches_texts([text]) == is_match
