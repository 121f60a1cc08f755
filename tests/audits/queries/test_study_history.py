"""Tests that every way of reanalysing an unblinded cohort is recorded."""

from datetime import timedelta

import pytest
from django.utils import timezone

from audits.queries.published_results import build_registration
from audits.queries.study_history import build_history
from registry.actions import plans, teams
from registry.models import LedgerEntry
from tests.audits.review_factories import extract_text
from tests.support import factories

pytestmark = pytest.mark.django_db


def make_linear_signature(**weights):
    return {"name": "Something else", "steps": [{"name": "total", "kind": "linear", "weights": weights}]}


UNRELATED_SIGNATURE = make_linear_signature(other=1)
PADDED_SIGNATURE = make_linear_signature(marker=40, other=0.01, age=0)


@pytest.fixture
def samples():
    return factories.simulate_samples()


@pytest.fixture
def cohort(db, samples):
    return factories.make_cohort(samples=samples)


@pytest.fixture
def first_study(cohort):
    return factories.make_study("reported", cohort=cohort)


def get_flagged_rules(study):
    return {finding.rule for finding in study.findings.filter(status="flagged")}


def test_other_team_with_unrelated_signature_is_prespecified(first_study, cohort):
    study = factories.make_study("locked", cohort=cohort, signature=factories.make_signature(**UNRELATED_SIGNATURE))
    assert not study.post_hoc
    assert build_history(study.plan).looks == []


def test_same_team_on_other_patients_is_prespecified(first_study):
    assert not factories.make_study("locked", signature=first_study.signature).post_hoc


def test_shared_former_member_makes_study_post_hoc(first_study, cohort):
    team, member = factories.make_team(), first_study.team.members.get()
    factories.add_team_member(team, member)
    study = factories.make_study(
        "draft", cohort=cohort, signature=factories.make_signature(team, **UNRELATED_SIGNATURE)
    )
    teams.remove_member(actor=member, team=team, member=member)
    assert factories.advance_study(study, "locked").post_hoc


@pytest.mark.parametrize(
    "signature_fields",
    [{"name": "Renamed"}, make_linear_signature(marker=-3), PADDED_SIGNATURE],
    ids=["name", "weight", "padding"],
)
def test_equivalent_signature_is_post_hoc_for_new_team(first_study, cohort, signature_fields):
    assert factories.make_study(
        "locked", cohort=cohort, signature=factories.make_signature(**signature_fields)
    ).post_hoc


def test_study_on_duplicate_deposit_is_reported_as_post_hoc(first_study, samples):
    relabelled_samples = samples.sample(frac=0.8, random_state=1).assign(id=range(64))
    study = factories.make_study(cohort=factories.make_cohort(samples=relabelled_samples, name="Fresh patients"))
    (analysis,) = study.evaluation.document["history"]["looks"]
    assert (analysis["study"], analysis["redeposited"], analysis["related_signature"]) == (first_study.pk, True, True)
    assert {"repeated-looks", "not-prespecified"} <= get_flagged_rules(study)
    assert (study.post_hoc, study.audit.category) == (True, "D")


def test_prior_use_as_comparator_makes_study_post_hoc(cohort):
    team = factories.make_team()
    signature, comparator = factories.make_signature(team, **UNRELATED_SIGNATURE), factories.make_signature(team)
    factories.make_study("reported", cohort=cohort, signature=signature, comparator=comparator.pk)
    assert factories.make_study("locked", cohort=cohort).post_hoc


def test_prior_use_as_development_cohort_makes_study_post_hoc(cohort):
    signature = factories.make_signature(development={"cohort": cohort.pk})
    factories.make_study("reported", signature=signature)
    assert factories.make_study(
        "locked", cohort=cohort, signature=factories.make_signature(signature.team, **UNRELATED_SIGNATURE)
    ).post_hoc


def test_study_locked_with_stale_preflight_is_post_hoc(cohort):
    delayed_study = factories.make_study("draft", cohort=cohort, signature=factories.make_signature(**PADDED_SIGNATURE))
    factories.make_study("reported", cohort=cohort)
    assert factories.advance_study(delayed_study, "reported").post_hoc


def test_earlier_lock_is_repeated_analysis_and_later_amendment_is_post_hoc(cohort):
    signature = factories.make_signature()
    unamended_study, amended_study, reported_study = (
        factories.make_study("locked", cohort=cohort, signature=signature, seed=seed) for seed in range(3)
    )
    factories.advance_study(reported_study, "reported")
    actor = signature.team.members.get()
    proposal = plans.propose_plan(
        actor=actor, study=amended_study, spec=factories.make_plan_spec(signature, cohort, alpha=0.1)
    )
    factories.run_pending_jobs()
    plans.amend_plan(actor=actor, study=amended_study, digest=proposal.digest, reason="A second thought.")
    assert amended_study.post_hoc
    factories.advance_study(unamended_study, "reported")
    assert not unamended_study.post_hoc
    assert get_flagged_rules(unamended_study) & {"repeated-looks", "not-prespecified"} == {"repeated-looks"}


def test_other_validations_are_found_under_any_name_but_not_under_embargo(cohort):
    study = factories.make_study(cohort=cohort)
    independent_study = factories.make_study(signature=factories.make_signature(name="Renamed"))
    overlapping_study = factories.make_study(cohort=cohort)
    factories.make_study(embargo_until=timezone.localdate() + timedelta(9))
    validations = [(validation.study, validation.overlaps) for validation in build_registration(study).validations]
    assert validations == [(independent_study.pk, False), (overlapping_study.pk, True)]


def test_embargoed_analysis_is_counted_but_not_identified(first_study, cohort, client):
    embargoed_study = factories.make_study("reported", cohort=cohort, embargo_until=timezone.localdate() + timedelta(9))
    study = factories.make_study(cohort=cohort)
    summary = study.findings.get(rule="repeated-looks").summary
    assert f"({first_study.pk} and 1 under embargo), with 2 unblinded" in summary
    api = f"/api/v1/studies/{study.pk}"
    pages = [study.get_absolute_url(), cohort.get_absolute_url(), f"{api}/", f"{api}/results/", f"{api}/bundle.zip"]
    responses = [*map(client.get, pages), client.get(f"/api/v1/studies/?cohort={cohort.pk}")]
    claims = [{"metric": "auc", "estimate": "0.9"}]
    responses.append(client.post("/api/v1/checks/", {"study": study.pk, "claims": claims}, "application/json"))
    assert {response.status_code for response in responses} == {200}
    public_text = "".join(extract_text(response.getvalue()) for response in responses)
    assert first_study.pk in public_text
    identifiers = [
        embargoed_study.pk,
        *(f"{time:%S.%f}" for time in (embargoed_study.locked_at, embargoed_study.unblinded_at)),
    ]
    assert [identifier for identifier in identifiers if identifier in public_text] == []
    assert not LedgerEntry.objects.filter(subject=cohort.pk, time__gt=cohort.accepted_at).exists()
