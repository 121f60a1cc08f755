from datetime import timedelta

import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from audits.queries.published_results import list_amendments
from registry import permissions
from registry.actions import plans, preflights, studies, submissions
from registry.core.base.errors import InputError
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError
from registry.models import LedgerEntry, Notice, Signature, Study
from tests.support import factories

pytestmark = pytest.mark.django_db
TODAY = timezone.localdate()


def get_author(study):
    return study.team.members.first()


def propose_changes(study, **changes):
    spec = factories.make_plan_spec(study.signature, study.plan.uses.first().cohort, **changes)
    return plans.propose_plan(actor=get_author(study), study=study, spec=spec)


def lock_study(study, **options):
    return plans.lock_plan(actor=get_author(study), study=study, **{"digest": study.plan.digest} | options)


def test_lock_plan_appends_plan_signature_and_cohort_digests_once():
    study = factories.make_study("draft")
    plan = lock_study(study)
    assert lock_study(study) == plan
    entry = LedgerEntry.objects.get(subject=study.pk)
    assert {role: opening["digest"] for role, opening in entry.openings.items()} == {
        "plan": compute_digest(plan.document),
        "signature": compute_digest(study.signature.document),
        "cohort-1": plan.uses.get().cohort.digest,
    }
    assert (study.state, study.locked_at, plan.version) == ("locked", entry.time, 1)


def test_register_signature_is_idempotent():
    team = factories.make_team()
    assert factories.make_signature(team) == factories.make_signature(team) == Signature.objects.get()
    assert factories.make_signature(team, name="Renamed").function_digest == Signature.objects.last().function_digest


def test_lock_plan_requires_current_digest_and_passed_preflight():
    study = factories.make_study("draft")
    stale_digest = study.plan.digest
    propose_changes(study, covariates=["absent"])
    with pytest.raises(ConflictError, match="does not match a pending plan"):
        lock_study(study, digest=stale_digest)
    with pytest.raises(ConflictError, match="pending"):
        lock_study(study)
    factories.run_pending_jobs()
    with pytest.raises(ConflictError, match="failed"):
        lock_study(study)
    assert "absent" in str(study.plan.preflight.problems[0])
    assert not LedgerEntry.objects.filter(subject=study.pk).exists()


def test_non_member_cannot_modify_study():
    study = factories.make_study("draft")
    non_member = study.plan.uses.get().cohort.depositor
    for action, arguments in [
        (plans.propose_plan, {"spec": study.plan.spec}),
        (plans.lock_plan, {"digest": study.plan.digest}),
        (plans.amend_plan, {"digest": study.plan.digest, "reason": "Why not."}),
        (studies.withdraw_study, {"reason": "Why not."}),
        (studies.lift_embargo, {}),
        (studies.add_publication, {"doi": "10.1234/a"}),
    ]:
        with pytest.raises(PermissionDenied):
            action(actor=non_member, study=study, **arguments)
    with pytest.raises(PermissionDenied):
        plans.draft_study(actor=non_member, team=study.team, spec=study.plan.spec)
    assert not permissions.get_listed_studies(non_member).exists()


def test_draft_study_reports_all_unknown_or_private_references():
    team = factories.make_team()
    spec = factories.make_plan_spec(
        factories.make_signature(), factories.make_cohort(), cohorts=["cohort.yaml"], comparator="SG-1"
    )
    with pytest.raises(InputError) as exc_info:
        plans.draft_study(actor=team.members.get(), team=team, spec=spec)
    assert [problem.key for problem in exc_info.value.problems] == ["signature", "comparator", "cohorts"]
    assert not Study.objects.exists()


def test_amendment_requires_change_and_reason_and_retains_previous_version():
    study = factories.make_study("locked")
    first_version = study.plan
    with pytest.raises(InputError, match="identical to the locked version"):
        propose_changes(study)
    proposal = propose_changes(study, alpha=0.1)
    assert propose_changes(study, alpha=0.1) == proposal
    factories.run_pending_jobs()
    assert Study.objects.get().plan == first_version
    with pytest.raises(InputError, match="reason"):
        plans.amend_plan(actor=get_author(study), study=study, digest=proposal.digest, reason=" ")
    for _ in range(2):
        plans.amend_plan(actor=get_author(study), study=study, digest=proposal.digest, reason="The journal asked.")
    (amendment,) = list_amendments(study)
    assert (amendment.version, amendment.reason) == (2, "The journal asked.")
    assert "-alpha: 0.05\n+alpha: 0.1" in amendment.diff
    assert study.locked_at == first_version.locked_at < amendment.locked_at


def test_embargo_is_bounded_hides_content_and_cannot_be_extended():
    study = factories.make_study("draft")
    for days in (0, 732):
        with pytest.raises(InputError, match="two years"):
            lock_study(study, embargo_until=TODAY + timedelta(days))
    lock_study(study, embargo_until=TODAY + timedelta(30))
    with pytest.raises(ConflictError, match="fixed"):
        lock_study(study, embargo_until=TODAY + timedelta(60))
    non_members = [AnonymousUser(), factories.make_user(), factories.make_custodian(), factories.make_operator()]
    for non_member in non_members:
        assert list(permissions.get_listed_studies(non_member)) == [study]
        assert not permissions.can_read_study(non_member, study)
        assert not permissions.get_readable_signatures(non_member).exists()
    assert permissions.can_read_study(get_author(study), study)
    assert permissions.can_read_study(study.plan.uses.get().cohort.depositor, study)
    studies.lift_embargo(actor=get_author(study), study=study)
    assert all(permissions.can_read_study(non_member, study) for non_member in non_members)


def test_add_publication_normalizes_and_deduplicates_doi():
    study = factories.make_study("locked")
    for doi in ("10.1234/ABC.1", " https://doi.org/10.1234/abc.1", "doi: 10.1234/abc.1"):
        studies.add_publication(actor=get_author(study), study=study, doi=doi)
    assert [publication.doi for publication in study.publications.all()] == ["10.1234/abc.1"]
    with pytest.raises(InputError, match="not a DOI"):
        studies.add_publication(actor=get_author(study), study=study, doi="https://example.org/paper")


def test_preflight_quota_applies_per_user_cohort_and_day(monkeypatch):
    monkeypatch.setattr(preflights, "MAX_PREFLIGHTS_PER_USER", 2)
    cohort, signature = factories.make_cohort(), factories.make_signature()
    actor, spec = signature.team.members.get(), factories.make_plan_spec(signature, cohort)
    for team in (signature.team, factories.make_team(actor)):
        submissions.discard_proposal(actor=actor, study=plans.draft_study(actor=actor, team=team, spec=spec))
    with pytest.raises(ConflictError, match="in a day"):
        plans.draft_study(actor=actor, team=signature.team, spec=spec)
    factories.make_study("draft", cohort=cohort)
    tomorrow = timezone.now() + timedelta(days=1)
    monkeypatch.setattr(timezone, "now", lambda: tomorrow)
    plans.draft_study(actor=actor, team=signature.team, spec=spec)


def test_shared_preflight_quota_applies_only_to_unapproved_users(monkeypatch):
    approved_study = factories.make_study("running")
    cohort = approved_study.current_plan.uses.get().cohort
    monkeypatch.setattr(preflights, "MAX_UNAPPROVED_PREFLIGHTS", 2)

    def create_draft(signature):
        team = signature.team
        plans.draft_study(actor=team.members.get(), team=team, spec=factories.make_plan_spec(signature, cohort))

    for _ in range(2):
        create_draft(factories.make_signature())
    with pytest.raises(ConflictError, match="new to"):
        create_draft(factories.make_signature())
    assert Notice.objects.get(subject__contains="preflights").to == cohort.depositor.email
    create_draft(approved_study.signature)
