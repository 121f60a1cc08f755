import pytest
from django.core import mail
from django.core.exceptions import PermissionDenied
from django.core.files.storage import storages

from evaluations.actions.reproductions import queue_reproduction
from registry.actions import cohorts, custody, plans, studies, teams, unblinding
from registry.core.studies.lifecycle import ConflictError
from registry.models import Job, LedgerEntry
from tests.support import factories

pytestmark = pytest.mark.django_db


def get_author(study):
    return study.team.members.first()


def approve_request(approval, actor=None):
    unblinding.approve_unblinding(actor=actor or approval.cohort.depositor, approval=approval)


def get_state(study):
    study.refresh_from_db()
    return study.state


@pytest.fixture
def two_cohort_request():
    """Return a REQUESTED study with a development cohort, and the approvals for its two cohorts."""
    signature = factories.make_signature(development={"cohort": factories.make_cohort().pk, "endpoint": "relapse"})
    study = factories.make_study("requested", signature=signature)
    return study, *study.plan.approvals.all()


def test_development_cohort_requires_its_own_approval(two_cohort_request):
    study, validation, development_approval = two_cohort_request
    approve_request(validation)
    with pytest.raises(PermissionDenied):
        approve_request(development_approval, actor=validation.cohort.depositor)
    factories.run_pending_jobs()
    assert get_state(study) == "requested"
    assert {row.purpose for row in development_approval.cohort.decryptions.all()} == {"deposit", "preflight"}
    assert [development_approval.cohort.depositor.email] in [
        message.to for message in mail.outbox if "approve" in message.subject
    ]
    for _ in range(2):
        approve_request(development_approval)
    assert get_state(study) == "running"
    assert Job.objects.filter(kind="run").count() == 1


def test_current_or_former_team_member_cannot_approve():
    study = factories.make_study("requested")
    approval = study.plan.approvals.get()
    custodian = approval.cohort.depositor
    factories.add_team_member(study.team, custodian)
    with pytest.raises(PermissionDenied, match="this study's team"):
        approve_request(approval)
    teams.remove_member(actor=custodian, team=study.team, member=custodian)
    with pytest.raises(PermissionDenied, match="this study's team"):
        approve_request(approval)
    assert get_state(study) == "requested"


def test_pending_invitation_does_not_disqualify_custodian():
    study = factories.make_study("requested")
    approval = study.plan.approvals.get()
    teams.invite_member(actor=get_author(study), team=study.team, email=approval.cohort.depositor.email)
    with pytest.raises(PermissionDenied, match="no invitation"):
        teams.join_team(actor=factories.make_user(), team=study.team)
    approve_request(approval)
    assert get_state(study) == "running"


def test_investigators_own_deposit_requires_another_custodian_and_is_flagged():
    owner, other_custodian = factories.make_custodian(), factories.make_custodian()
    cohort = factories.make_cohort(owner)
    study = factories.make_study("locked", team=factories.make_team(owner), cohort=cohort)
    with pytest.raises(ConflictError, match="outside the team must be added"):
        unblinding.request_unblinding(actor=owner, study=study)
    assert get_state(study) == "locked"
    custody.add_custodian(actor=owner, cohort=cohort, email=other_custodian.email)
    unblinding.request_unblinding(actor=owner, study=study)
    approve_request(study.plan.approvals.get(), actor=other_custodian)
    factories.run_pending_jobs()
    assert study.findings.get(rule="prior-access").status == "flagged"


def test_amendment_voids_approvals(two_cohort_request):
    study, granted_approval, pending_approval = two_cohort_request
    approve_request(granted_approval)
    spec = factories.make_plan_spec(study.signature, granted_approval.cohort, seed=2)
    proposal = plans.propose_plan(actor=get_author(study), study=study, spec=spec)
    factories.run_pending_jobs()
    plans.amend_plan(actor=get_author(study), study=study, digest=proposal.digest, reason="Another seed.")
    unblinding.request_unblinding(actor=get_author(study), study=study)
    with pytest.raises(ConflictError, match="void"):
        approve_request(pending_approval)
    approve_request(study.plan.approvals.get(cohort=pending_approval.cohort))
    assert get_state(study) == "requested"


def test_decline_voids_all_approvals_and_allows_new_request(two_cohort_request):
    study, granted_approval, declined_approval = two_cohort_request
    approve_request(granted_approval)
    for _ in range(2):
        unblinding.decline_unblinding(
            actor=declined_approval.cohort.depositor, approval=declined_approval, reason="No consent for this use."
        )
    factories.run_pending_jobs()
    assert get_state(study) == "locked"
    assert [message.to for message in mail.outbox if "declined" in message.subject] == [[get_author(study).email]]
    for _ in range(2):
        unblinding.request_unblinding(actor=get_author(study), study=study)
    assert [approval.state for approval in study.plan.approvals.filter(voided_at=None)] == ["pending", "pending"]


def test_approved_study_cannot_be_withdrawn_amended_or_declined():
    study = factories.make_study("requested")
    actor, approval = get_author(study), study.plan.approvals.get()
    proposal = plans.propose_plan(
        actor=actor, study=study, spec=factories.make_plan_spec(study.signature, approval.cohort, seed=2)
    )
    factories.run_pending_jobs()
    approve_request(approval)
    custodian = approval.cohort.depositor
    for attempt in (
        lambda: studies.withdraw_study(actor=actor, study=study, reason="It may fail."),
        lambda: plans.amend_plan(actor=actor, study=study, digest=proposal.digest, reason="It may fail."),
        lambda: plans.propose_plan(actor=actor, study=study, spec=proposal.spec),
        lambda: unblinding.decline_unblinding(actor=custodian, approval=approval, reason="It may fail."),
        lambda: cohorts.destroy_data(actor=custodian, cohort=approval.cohort),
    ):
        with pytest.raises(ConflictError):
            attempt()
    cohorts.set_minimum(actor=custodian, cohort=approval.cohort, minimum=100)
    factories.run_pending_jobs()
    assert (get_state(study), study.success, study.evaluation.minimum) == ("reported", True, 5)
    assert [entry.event for entry in LedgerEntry.objects.filter(subject=study.pk)] == [
        "plan-locked",
        "unblinding-requested",
        "unblinding-approved",
        "study-unblinded",
        "evaluation-reported",
    ]


def test_destroy_data_retains_results_and_declines_requests(django_capture_on_commit_callbacks):
    cohort = factories.make_cohort()
    reported_study, requested_study = (
        factories.make_study(target_state, cohort=cohort) for target_state in ("reported", "requested")
    )
    stored_names = [file.stored_as for file in cohort.files.all()]
    with django_capture_on_commit_callbacks(execute=True):
        cohorts.destroy_data(actor=cohort.depositor, cohort=cohort)
    assert not any(map(storages["vault"].exists, stored_names))
    assert (get_state(reported_study), get_state(requested_study)) == ("reported", "locked")
    assert reported_study.evaluation.document["estimates"]
    with pytest.raises(ConflictError, match="destroyed"):
        unblinding.request_unblinding(actor=get_author(requested_study), study=requested_study)
    with pytest.raises(ConflictError, match="destroyed"):
        queue_reproduction(study=reported_study)
