"""Actions that draft, lock and amend a plan."""

from datetime import date

from django.utils import timezone

from registry import ledger, permissions
from registry.actions.overlap_checks import queue_overlap_check, require_no_overlap
from registry.actions.preflights import consume_preflight_quota, queue_preflight
from registry.actions.studies import apply_transition, refresh_and_require_member, require_reason, void_approvals
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.ledger import digests
from registry.core.specs import plan as specs
from registry.core.studies.lifecycle import ConflictError, StudyState, Transition
from registry.models import (
    Cohort,
    CohortUse,
    Disclosure,
    Event,
    Investigator,
    Plan,
    Preflight,
    Signature,
    Study,
    Team,
    User,
)
from registry.queries import overlap, related_studies
from registry.queries.spec_references import find_cohort, find_signature


@ledger.write_transaction()
def draft_study(*, actor: User, team: Team, spec: specs.Plan) -> Study:
    """Create a draft study, visible only to `team`, and queue the preflight of its plan `spec`.

    `actor` must be a member of `team`.
    """
    permissions.require_member(actor, team)
    signature = _resolve_references(actor, spec)[0]
    study = Study.objects.create(team=team, title=spec.title, signature=signature)
    Investigator.objects.bulk_create(Investigator(study=study, user=member) for member in team.members.all())
    propose_plan(actor=actor, study=study, spec=spec)
    return study


@ledger.write_transaction()
def propose_plan(*, actor: User, study: Study, spec: specs.Plan) -> Plan:
    """Set `spec` as the plan of a draft `study`, or as its proposed amendment, and queue its preflight.

    The plan is not locked. `actor` must be a member of the study's team.
    """
    refresh_and_require_member(actor, study)
    apply_transition(study, Transition.PROPOSE)
    document = spec.to_document()
    digest = digests.compute_digest(document)
    proposal = study.proposal
    if proposal and proposal.digest == digest and proposal.preflight.state != Preflight.State.FAILED:
        return proposal
    if study.locked_at and study.current_plan.digest == digest:
        raise InputError(
            Problem(
                "unchanged-plan", "The plan is identical to the locked version.", "Change it to propose an amendment."
            )
        )
    signature, comparator, cohorts = _resolve_references(actor, spec)
    plan = Plan.objects.create(
        study=study, document=document, digest=digest, signature=signature, comparator=comparator, proposed_by=actor
    )
    cohort_uses = [CohortUse(plan=plan, cohort=cohort, role=CohortUse.Role.VALIDATION) for cohort in cohorts]
    if signature.development_cohort:
        cohort_uses.append(CohortUse(plan=plan, cohort=signature.development_cohort, role=CohortUse.Role.DEVELOPMENT))
    for cohort_use in cohort_uses:
        consume_preflight_quota(actor, cohort_use.cohort)
    CohortUse.objects.bulk_create(cohort_uses)
    Disclosure.objects.create(
        plan=plan, **spec.disclosures.model_dump(include={"funding", "conflicts", "prior_outcome_access"})
    )
    queue_preflight(plan)
    study.proposal = plan
    if study.state == StudyState.DRAFT:
        _set_current_plan(study, plan)
    study.save()
    return plan


@ledger.write_transaction()
def lock_plan(*, actor: User, study: Study, digest: str, embargo_until: date | None = None) -> Plan:
    """Lock the plan of the draft `study` as version 1. Raise ConflictError unless the plan's digest equals `digest`.

    `actor` must be a member of the study's team. `embargo_until` is the end of an optional embargo, at most two years
    ahead. `ledger.build_receipt(plan.entry)` returns the proof of the lock.
    """
    refresh_and_require_member(actor, study)
    if study.current_plan.version == 1 and study.current_plan.digest == digest:
        if embargo_until != study.embargo_until:
            raise ConflictError(f"The plan of {study.pk} is already locked, and its embargo was fixed at that time.")
        return study.current_plan
    apply_transition(study, Transition.LOCK)
    if embargo_until and not _is_within_two_years(embargo_until):
        hint = "Choose a date between tomorrow and two years from today."
        raise InputError(
            Problem("bad-embargo", f"The embargo end date {embargo_until} is out of range.", hint, key="embargo_until")
        )
    study.embargo_until = embargo_until
    extra_digests = {"embargo": digests.compute_digest(embargo_until.isoformat())} if embargo_until else {}
    return _lock_proposal(study, digest, Event.PLAN_LOCKED, extra_digests, version=1)


@ledger.write_transaction()
def amend_plan(*, actor: User, study: Study, digest: str, reason: str) -> Plan:
    """Lock the proposed amendment with `digest` as the next version, and void any open unblinding request.

    `actor` must be a member of the team of `study`. `reason` is required, and its digest is entered in the ledger.
    """
    refresh_and_require_member(actor, study)
    current_plan = study.current_plan
    if current_plan.reason and current_plan.digest == digest:
        return current_plan
    apply_transition(study, Transition.AMEND)
    reason = require_reason(reason)
    void_approvals(study)
    assert current_plan.version
    extra_digests = {"reason": digests.compute_digest(reason)}
    return _lock_proposal(
        study, digest, Event.PLAN_AMENDED, extra_digests, version=current_plan.version + 1, reason=reason
    )


def _is_within_two_years(day: date) -> bool:
    today = timezone.localdate()
    return today < day and (day.year - 2, day.month, day.day) <= (today.year, today.month, today.day)


def _resolve_references(actor: User, spec: specs.Plan) -> tuple[Signature, Signature | None, list[Cohort]]:
    problems, comparator, cohorts = ProblemCollector(), None, []
    with problems.collect_errors():
        signature = find_signature(actor, spec.signature, "signature")
        if signature.development_cohort_id:
            find_cohort(signature.development_cohort_id, "development.cohort")
    with problems.collect_errors():
        comparator = find_signature(actor, spec.comparator, "comparator") if spec.comparator else None
    for reference in spec.cohorts:
        with problems.collect_errors():
            cohorts.append(find_cohort(reference, "cohorts", allow_planned=True))
    problems.raise_if_any()
    return signature, comparator, cohorts


def _set_current_plan(study: Study, plan: Plan) -> None:
    study.plan, study.title, study.signature = plan, plan.spec.title, plan.signature


def _lock_proposal(
    study: Study, digest: str, event: Event, extra_digests: dict[str, str], *, version: int, reason: str = ""
) -> Plan:
    plan = study.proposal
    if plan is None or plan.digest != digest:
        raise ConflictError(f"The digest does not match a pending plan of {study.pk}. Reload the study.")
    if not plan.preflight.permits_lock:
        raise ConflictError(f"The plan cannot be locked until its preflight has passed (now: {plan.preflight.state}).")
    if plan.uses.filter(cohort__state=Cohort.State.DESTROYED).exists():
        raise ConflictError("The data of one of the plan's cohorts have been destroyed.")
    require_no_overlap(plan)
    if overlap.get_overlap_status(plan).is_pending:
        raise ConflictError("A worker is checking the plan for disclosure risk again. Lock it afterwards.")
    plan.entry = ledger.append_entry(event, study.pk, _collect_locked_digests(plan) | extra_digests)
    plan.version, plan.locked_at, plan.reason = version, plan.entry.time, reason
    plan.save()
    _set_current_plan(study, plan)
    study.proposal = None
    study.locked_at = study.locked_at or plan.locked_at
    study.post_hoc = related_studies.is_post_hoc(related_studies.find_related_analyses(plan), plan.locked_at)
    study.save()
    study.authors.add(*study.team.members.all())
    queue_overlap_check(plan)
    return plan


def _collect_locked_digests(plan: Plan) -> dict[str, str]:
    digests_by_role = {"plan": plan.digest, "signature": plan.signature.digest}
    if plan.comparator:
        digests_by_role["comparator"] = plan.comparator.digest
    for position, cohort_use in enumerate(plan.uses.select_related("cohort"), start=1):
        cohort = cohort_use.cohort
        if cohort.awaits_data:
            digests_by_role[f"planned-cohort-{position}"] = cohort.planned_digest
        else:
            role = f"cohort-{position}" if cohort_use.role == CohortUse.Role.VALIDATION else "development"
            digests_by_role[role] = cohort.digest
    return digests_by_role
