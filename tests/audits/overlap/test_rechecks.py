"""Tests that a conflicting release after a plan's preflight blocks the plan's unblinding."""

from unittest import mock

import pytest

from audits.core.runner import handlers
from evaluations.actions.evaluations import resume_run
from registry.actions import cohorts, plans, unblinding
from registry.core.studies.lifecycle import ConflictError
from registry.models import LedgerEntry, OverlapCheck
from tests.audits.overlap.scenarios import get_event_count, make_cohort
from tests.support import factories
from tests.support.clients import make_session_client

pytestmark = pytest.mark.django_db


def make_pair(state, include="age > 0"):
    cohort = make_cohort()
    return factories.make_study(state, cohort=cohort), factories.make_study(state, cohort=cohort, include=include)


def approve_study(study):
    approval = study.plan.approvals.get(voided_at=None)
    unblinding.approve_unblinding(actor=approval.cohort.depositor, approval=approval)
    study.refresh_from_db()


def test_draft_is_checked_again_before_its_lock():
    first_study, second_study = make_pair("draft")
    factories.advance_study(first_study, "reported")
    with pytest.raises(ConflictError, match="no longer passes its preflight"):
        factories.advance_study(second_study, "locked")
    assert (
        "change “Eligible patients”"
        in make_session_client(second_study.team.members.get()).get(second_study.get_absolute_url()).text
    )


def test_lock_waits_for_a_pending_check():
    first_study, second_study = make_pair("draft", include="row >= 0")
    factories.advance_study(first_study, "running")
    with mock.patch("registry.jobs.enqueue_job"):
        factories.run_pending_jobs()
    with pytest.raises(ConflictError, match="checking the plan"):
        factories.advance_study(second_study, "locked")


def test_locked_plan_cannot_request_unblinding_after_a_conflicting_release(client):
    first_study, second_study = make_pair("locked")
    factories.advance_study(first_study, "reported")
    with pytest.raises(ConflictError, match="no longer passes its preflight"):
        factories.advance_study(second_study, "requested")
    assert client.get(f"/api/v1/studies/{second_study.pk}/").json()["next"]["text"] == "The team must amend the plan."


def test_second_of_two_approved_studies_keeps_its_evaluation(mailoutbox):
    first_study, second_study = make_pair("requested")
    approve_study(first_study)
    approve_study(second_study)
    factories.run_pending_jobs()
    second_study.refresh_from_db()
    assert (second_study.state, second_study.unblinded_at) == ("requested", None)
    assert not LedgerEntry.objects.filter(subject=second_study.pk, event="study-unblinded").exists()
    assert [mail.to for mail in mailoutbox if "amend the approved plan" in mail.subject] == [
        [second_study.team.members.get().email]
    ]

    actor = second_study.team.members.get()
    proposal = plans.propose_plan(
        actor=actor, study=second_study, spec=second_study.plan.spec.model_copy(update={"include": "row >= 30"})
    )
    factories.run_pending_jobs()
    plans.amend_plan(actor=actor, study=second_study, digest=proposal.digest, reason="It overlapped another study.")
    assert get_event_count(factories.advance_study(second_study, "reported")) is not None


@pytest.mark.parametrize("first_state", ["reported", "failed"])
def test_held_study_starts_by_itself_when_the_other_run_ends(first_state):
    first_study, second_study = make_pair("requested", include="row >= 30")
    approve_study(first_study)
    approve_study(second_study)
    assert (first_study.state, second_study.state) == ("running", "requested")
    factories.advance_study(first_study, first_state)
    second_study.refresh_from_db()
    assert second_study.unblinded_at > first_study.ended_at


def test_failed_check_neither_unblinds_nor_fails_the_study_and_is_retried():
    first_study, second_study = make_pair("requested", include="row >= 30")
    approve_study(first_study)
    approve_study(second_study)
    with mock.patch.object(handlers, "check_overlap", side_effect=ValueError):
        factories.run_pending_jobs()
    second_study.refresh_from_db()
    assert second_study.state == "requested"
    unblinding.start_held_studies()
    factories.run_pending_jobs()
    second_study.refresh_from_db()
    assert second_study.state == "reported"


def test_plan_without_a_check_is_checked_before_it_runs():
    """Test a plan with no stored overlap check, as in a registry written by version 1."""
    with mock.patch("audits.tasks.record_overlap_check"), mock.patch("audits.tasks.queue_overlap_checks"):
        first_study, second_study = make_pair("requested")
        factories.advance_study(first_study, "reported")
    assert not OverlapCheck.objects.exists()
    approve_study(second_study)
    factories.run_pending_jobs()
    second_study.refresh_from_db()
    assert second_study.unblinded_at is None
    assert second_study.plan.overlap_checks.get().problems


def test_minimum_raised_above_the_analysed_set_stops_a_locked_plan_until_it_is_lowered():
    cohort = make_cohort()
    study = factories.make_study("requested", cohort=cohort, include="row < 20")
    cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=30)
    factories.run_pending_jobs()
    assert [problem.code for problem in study.plan.overlap_checks.last().problems] == ["too-few-patients"]
    cohorts.set_minimum(actor=cohort.depositor, cohort=cohort, minimum=10)
    factories.run_pending_jobs()
    assert factories.advance_study(study, "reported").evaluation.minimum == 10


def test_resumed_run_withholds_what_a_later_release_would_expose():
    first_study, second_study = make_pair("locked")
    factories.advance_study(second_study, "failed")
    factories.advance_study(first_study, "reported")
    resume_run(actor=None, study=second_study)
    factories.advance_study(second_study, "reported")
    assert get_event_count(second_study) is None
    assert second_study.evaluation.document["flow"]["events"] is None
