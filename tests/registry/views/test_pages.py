from datetime import timedelta
from unittest import mock

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from registry.actions import plans, teams, unblinding
from registry.core.specs import loader
from registry.models import User
from tests.support import clients, factories

pytestmark = pytest.mark.django_db
MARKUP = "<img src=x> & Ωμέγα 中文"


def test_query_counts_are_independent_of_row_count():
    study = factories.make_study(cohort=make_nominally_real_cohort(1))
    member, signature, cohort = study.signature.locked_by, study.signature, study.plan.uses.get().cohort
    requested_study = factories.make_study("requested", signature=signature, cohort=cohort)
    shared_paths = ["studies/", "signatures/", "cohorts/", f"studies/{study.pk}/", f"studies/{requested_study.pk}/"]
    shared_paths += [f"signatures/{signature.pk}/", f"cohorts/{cohort.pk}/", f"teams/{study.team_id}/"]
    pages = [*shared_paths, "", "ledger/", "workspace/", "account/", "studies/new/", "people/"]
    resources = [*shared_paths, "ledger/entries/", "approvals/", "teams/", f"signatures/{signature.pk}/record/"]
    resources += [f"cohorts/{cohort.pk}/studies/", f"cohorts/{cohort.pk}/decryptions/"]
    browsers = [
        clients.make_session_client(user) for user in (None, member, cohort.depositor, factories.make_operator())
    ]

    def count_queries(browser, url):
        with CaptureQueriesContext(connection) as queries:
            browser.get(url)
        return len(queries)

    def count_queries_by_url():
        urls = [*(f"/{page}" for page in pages), *(f"/api/v1/{resource}" for resource in resources)]
        browsers[0].get(study.get_absolute_url())  # Renders the report, which is then cached.
        approval_url = f"/approvals/{requested_study.plan.approvals.get(voided_at=None).pk}/approve/"
        counts_by_url = {url: [count_queries(browser, url) for browser in browsers] for url in urls}
        return counts_by_url | {"decision": count_queries(browsers[2], approval_url)}

    teams.invite_member(actor=member, team=factories.make_team(member), email=cohort.depositor.email)
    baseline_counts = count_queries_by_url()
    factories.make_study(signature=signature, cohort=make_nominally_real_cohort(4))
    factories.make_study("requested", cohort=cohort, embargo_until=timezone.localdate() + timedelta(days=9))
    factories.make_study(
        "withdrawn",
        team=study.team,
        cohort=factories.make_cohort(cohort.depositor),
        signature=factories.make_signature(study.team, name="Renamed"),
    )
    factories.add_team_member(study.team, factories.make_user())
    teams.invite_member(actor=member, team=factories.make_team(member), email=cohort.depositor.email)
    unblinding.decline_unblinding(
        actor=cohort.depositor, approval=requested_study.plan.approvals.get(), reason="Not yet."
    )
    amended_plan = plans.propose_plan(
        actor=member, study=requested_study, spec=factories.make_plan_spec(signature, cohort, seed=2)
    )
    factories.run_pending_jobs()
    plans.amend_plan(actor=member, study=requested_study, digest=amended_plan.digest, reason="Another seed.")
    unblinding.request_unblinding(actor=member, study=requested_study)
    factories.make_signature(factories.make_team(member))
    assert count_queries_by_url() == baseline_counts


def test_user_text_is_escaped():
    team = factories.make_team(factories.make_user(name=MARKUP, institution=MARKUP), MARKUP)
    signature, cohort = (
        factories.make_signature(team, name=MARKUP, population=MARKUP),
        factories.make_cohort(name=MARKUP),
    )
    study, browser = (
        factories.make_study("locked", signature=signature, cohort=cohort, title=MARKUP),
        clients.make_session_client(signature.locked_by),
    )
    plans.propose_plan(
        actor=signature.locked_by, study=study, spec=factories.make_plan_spec(signature, cohort, title=f"{MARKUP}!")
    )
    object_urls = [instance.get_absolute_url() for instance in (study, signature, cohort, team)]
    for url in [*object_urls, "/", "/workspace/", "/cohorts/", "/signatures/", f"/studies/{study.pk}/edit/"]:
        page = browser.get(url)
        assert "<img src=x" not in page.text
        assert "&lt;img src=x&gt; &amp; Ωμέγα 中文" in page.text
        assert page["Content-Security-Policy"].startswith("default-src 'self';")


def make_nominally_real_cohort(seed):
    """Create a cohort simulated from `seed` with `simulated=False`, because only real cohorts count as evidence."""
    return factories.make_cohort(samples=factories.simulate_samples(seed, patients=240), simulated=False)


def test_signature_record_includes_renamed_failures_and_counts_embargoed_studies(client):
    simulated_study = factories.make_study(
        cohort=factories.make_cohort(samples=factories.simulate_samples(3, patients=240))
    )
    signature, url = simulated_study.signature, f"/api/v1/signatures/{simulated_study.signature_id}/record/"
    assert (simulated_study.success, simulated_study.audit.critical, client.get(url).json()["evidence"]) == (
        True,
        False,
        None,
    )
    first_study = factories.make_study(signature=signature, cohort=make_nominally_real_cohort(1))
    unattainable_hypotheses = [{"id": "H1", "role": "primary", "metric": "auc", "above": 0.99}]
    failure = factories.make_study(
        signature=factories.make_signature(name="Renamed"),
        cohort=make_nominally_real_cohort(4),
        hypotheses=unattainable_hypotheses,
    )
    embargoed_study = factories.make_study(
        "locked", signature=signature, embargo_until=timezone.localdate() + timedelta(days=9)
    )
    record = client.get(url).json()
    assert [study["id"] for study in record["studies"]] == [simulated_study.pk, first_study.pk, failure.pk]
    assert record["evidence"] == {
        "study": first_study.pk,
        "success": True,
        "conclusion": "met",
        "level": "III",
        "category": "C",
        "agreeing": [],
        "disagreeing": [failure.pk],
    }
    page = client.get(signature.get_absolute_url()).text
    for expected_text in ("Level of evidence III.", "Criteria not met", "1 further study is under embargo"):
        assert expected_text in page
    assert embargoed_study.pk not in page


def test_plan_form_labels_signatures_with_lock_time():
    signature = factories.make_signature()
    page = clients.make_session_client(signature.locked_by).get("/studies/new/").text
    assert f"({signature.pk}, locked {signature.locked_at:%Y-%m-%d %H:%M} UTC)" in page


def test_lock_page_warns_of_post_hoc_plan():
    first_study = factories.make_study("draft")
    browser = clients.make_session_client(first_study.signature.locked_by)
    assert "post hoc" not in browser.get(f"/studies/{first_study.pk}/lock/").text
    factories.advance_study(first_study, "reported")
    second_study = factories.make_study(
        "draft", signature=first_study.signature, cohort=first_study.plan.uses.get().cohort, seed=2
    )
    assert "will be marked post hoc" in browser.get(f"/studies/{second_study.pk}/lock/").text


def test_only_custodian_sees_specimen_ids_of_finding():
    samples = factories.simulate_samples()
    cohort, development_cohort = factories.make_cohort(samples=samples), factories.make_cohort(samples=samples[:30])
    signature = factories.make_signature(development={"cohort": development_cohort.pk, "endpoint": "relapse"})
    study = factories.make_study(signature=signature, cohort=cohort)
    for url in (study.get_absolute_url(), f"/api/v1/studies/{study.pk}/confidential/"):
        assert samples.id[0] in clients.make_session_client(cohort.depositor).get(url).text
        assert samples.id[0][:7] not in clients.make_session_client(signature.locked_by).get(url).text
    assert "Critical finding" in clients.make_session_client().get("/studies/").text


def test_lock_form_preserves_invalid_date_and_rejects_stale_digest():
    study = factories.make_study("draft")
    member, url, form_data = study.signature.locked_by, f"/studies/{study.pk}/lock/", {"digest": study.plan.digest}
    page = clients.make_session_client(member).post(url, form_data | {"embargo_until": "2099-01-01"})
    assert "two years" in page.context["form"].errors["embargo_until"][0]
    assert 'value="2099-01-01"' in page.text
    plans.propose_plan(actor=member, study=study, spec=study.plan.spec.model_copy(update={"seed": 2}))
    factories.run_pending_jobs()
    assert clients.make_session_client(member).post(url, form_data).status_code == 409


@pytest.mark.parametrize(
    ("query", "expected_count"), [("größe", 1), ("RELAPSE prospective", 1), ("relapse lung", 0), ("%", 0)]
)
def test_cohort_search_requires_every_word(client, query, expected_count):
    factories.make_cohort(name="Tumorgröße")
    assert client.get("/api/v1/cohorts/", {"q": query}).json()["count"] == expected_count


def test_pagination_preserves_search_query(client):
    for number in range(26):
        factories.make_signature(name=f"Signature {number}")
    assert 'href="?q=&amp;page=2"' in client.get("/ledger/?q=").text
    assert len(client.get("/ledger/?page=2").context["page"]) == 1
    assert client.get("/studies/?page=x&state=odd&q=%00").status_code == 200


def test_operator_cannot_vet_unverified_account(client):
    client.post(
        "/accounts/signup/", {"name": "Claimant", "email": "claimed@example.org", "password1": factories.PASSWORD}
    )
    operator, claimant = clients.make_session_client(factories.make_operator()), User.objects.get(name="Claimant")
    assert "claimed@example.org" not in operator.get("/people/").text
    assert operator.post(f"/people/{claimant.pk}/vet/").status_code == 404


@pytest.mark.parametrize("url", ["/signatures/new/", "/studies/upload/"])
def test_uploads_are_parsed_outside_write_transaction(url):
    plan = factories.PLAN | {"signature": "signature.yaml", "cohorts": [factories.make_cohort().pk]}
    browser, initial_depth, depths = (
        clients.make_session_client(factories.make_user()),
        len(connection.atomic_blocks),
        set(),
    )
    read_document = loader.read_document

    def record_transaction_depth(*arguments):
        depths.add(len(connection.atomic_blocks))
        return read_document(*arguments)

    with mock.patch.object(loader, "read_document", record_transaction_depth):
        assert browser.post(url, clients.build_upload_data(plan=plan, signature=factories.SIGNATURE)).status_code == 302
    assert depths == {initial_depth}
