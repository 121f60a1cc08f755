"""For each form that changes state: how to fill it in, and a concurrent change that makes its page out of date."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from functools import partial

from django.urls import reverse
from django.utils import timezone

from audits.actions.anonymous_text import approve_anonymous_text
from audits.actions.review_links import create_review_link
from audits.core.anonymization.text_review import Decisions
from audits.queries.anonymizer import Anonymizer
from evaluations.actions.evaluations import resume_run
from registry.actions import accounts, cohorts, custody, plans, profiles, sites, studies, teams, tokens, unblinding
from registry.core.ledger.checkpoints import Signer
from registry.models import User
from tests.support import clients, factories, guided_deposits, planned_cohorts
from tests.support.sites import summarize_simulated_cohort

REASON_VALUES = {"reason": "A typed reason."}


class StaleOutcome(Enum):
    REJECTED = auto()
    """The response is an error that keeps the typed input, and nothing is stored."""
    UNCHANGED = auto()
    """The requested state already holds, and nothing is stored."""
    APPLIED = auto()
    """The change does not affect the action, which is stored."""


@dataclass(frozen=True)
class FormCase:
    user: User | None
    url_args: list
    change_state: Callable
    expected_text: str
    """Text in the response to the stale submission."""
    values: dict = field(default_factory=dict)
    outcome: StaleOutcome = StaleOutcome.REJECTED
    page_url: str = ""
    """The page that contains the form, if that is not the form's own URL."""


FORM_CASES = []


def register_case(url_name):
    """Return a decorator that adds a function that builds a `FormCase` for `url_name` to FORM_CASES."""

    def register(build_case):
        FORM_CASES.append((url_name, build_case))
        return build_case

    return register


def add_teammate(team):
    teammate = factories.make_user()
    factories.add_team_member(team, teammate)
    return teammate


def add_co_custodian(cohort):
    custodian = factories.make_custodian()
    custody.add_custodian(actor=cohort.depositor, cohort=cohort, email=custodian.email)
    return custodian


def propose_seed(study, seed):
    spec = study.plan.spec.model_copy(update={"seed": seed})
    plan = plans.propose_plan(actor=study.signature.locked_by, study=study, spec=spec)
    factories.run_pending_jobs()
    return plan


def amend_seed(study, seed):
    digest = propose_seed(study, seed).digest
    plans.amend_plan(actor=study.signature.locked_by, study=study, digest=digest, reason="Another seed.")


def make_study_case(study, change_state, expected_text, values=None, **options):
    """Return a case in which a teammate has the page open while `change_state` is called with `study`.

    `expected_text`, `values` and `options` are passed to `FormCase`.
    """
    user = add_teammate(study.team)
    return FormCase(user, [study.pk], partial(change_state, study), expected_text, values or {}, **options)


def make_new_study_case(build_values, page_url=""):
    signature, cohort = factories.make_signature(), factories.make_cohort()
    destroy_cohort = partial(cohorts.destroy_data, actor=cohort.depositor, cohort=cohort)
    page_url = page_url.format(signature=signature.pk, cohort=cohort.pk)
    values = build_values(factories.make_plan_spec(signature, cohort))
    return FormCase(signature.locked_by, [], destroy_cohort, "data are still stored", values, page_url=page_url)


def build_upload_values(spec):
    return {"files": lambda: clients.build_upload_data(plan=spec.to_document())["files"]}


@register_case("study-new")
def plan_study_of_destroyed_cohort():
    values = {"title": "A title", "hypotheses[1].metric": "auc", "hypotheses[1].bound": "0.6"}
    values |= {"disclosures.funding": "None", "disclosures.conflicts": "None"}
    values |= {"disclosures.prior_outcome_access": "false"}
    return make_new_study_case(lambda _: values, page_url="/studies/new/?signature={signature}&cohort={cohort}")


@register_case("study-upload")
def upload_study_of_destroyed_cohort():
    return make_new_study_case(build_upload_values)


@register_case("study-edit")
def edit_edited_plan():
    draft = factories.make_study("draft")
    return make_study_case(draft, partial(propose_seed, seed=2), "+seed: 2", {"title": "My title"})


@register_case("study-reupload")
def upload_over_edited_plan():
    draft = factories.make_study("draft")
    values = build_upload_values(draft.plan.spec.model_copy(update={"seed": 3}))
    return make_study_case(draft, partial(propose_seed, seed=2), "the plan changed after", values)


@register_case("study-lock")
def lock_edited_plan():
    values = {"embargo_until": str(timezone.localdate() + timedelta(days=30))}
    draft = factories.make_study("draft")
    return make_study_case(draft, partial(propose_seed, seed=2), "the proposed plan changed", values)


@register_case("study-amend")
def lock_locked_amendment():
    study = factories.make_study("locked")
    propose_seed(study, 2)
    return make_study_case(study, partial(amend_seed, seed=2), "the locked plan and the proposed plan", REASON_VALUES)


@register_case("study-discard")
def discard_locked_draft():
    lock_plan = partial(factories.advance_study, state="locked")
    return make_study_case(factories.make_study("draft"), lock_plan, "The plan is locked, and there is no proposed")


@register_case("study-discard")
def discard_edited_amendment():
    study = factories.make_study("locked")
    propose_seed(study, 2)
    return make_study_case(study, partial(propose_seed, seed=3), "the proposed plan changed")


@register_case("study-request")
def request_amended_plan():
    return make_study_case(factories.make_study("locked"), partial(amend_seed, seed=2), "the locked plan changed")


@register_case("study-withdraw")
def withdraw_withdrawn_study():
    withdraw_study = partial(factories.advance_study, state="withdrawn")
    return make_study_case(factories.make_study("locked"), withdraw_study, "state is 'withdrawn'", REASON_VALUES)


@register_case("study-lift-embargo")
def lift_embargo_of_amended_plan():
    study = factories.make_study("locked", embargo_until=timezone.localdate() + timedelta(days=30))
    return make_study_case(study, partial(amend_seed, seed=2), "the locked plan changed")


@register_case("study-add-publication")
def add_listed_publication():
    def add_publication(study):
        studies.add_publication(actor=study.signature.locked_by, study=study, doi="10.1234/abc")

    study, values = factories.make_study("locked"), {"doi": "10.1234/ABC"}
    return make_study_case(study, add_publication, "already lists", values, outcome=StaleOutcome.UNCHANGED)


@register_case("study-reproduce")
def reproduce_on_destroyed_cohort():
    def destroy_cohort(study):
        cohort = study.plan.uses.get().cohort
        cohorts.destroy_data(actor=cohort.depositor, cohort=cohort)

    return make_study_case(factories.make_study(), destroy_cohort, "cannot be reproduced")


@register_case("study-resume")
def resume_resumed_run():
    study = factories.make_study("failed")
    return FormCase(
        factories.make_operator(), [study.pk], partial(resume_run, actor=None, study=study), "already queued"
    )


@register_case("approval-approve")
def approve_after_minimum_changed():
    approval = factories.make_study("requested").plan.approvals.get()
    set_minimum = partial(cohorts.set_minimum, actor=approval.cohort.depositor, cohort=approval.cohort, minimum=2)
    return FormCase(add_co_custodian(approval.cohort), [approval.pk], set_minimum, "the minimum group size")


@register_case("approval-approve")
def approve_approved_request():
    approval = factories.make_study("requested").plan.approvals.get()
    approve = partial(unblinding.approve_unblinding, actor=approval.cohort.depositor, approval=approval)
    return FormCase(add_co_custodian(approval.cohort), [approval.pk], approve, "no longer open")


@register_case("approval-decline")
def decline_declined_request():
    approval = factories.make_study("requested").plan.approvals.get()
    decline_request = partial(
        unblinding.decline_unblinding, actor=approval.cohort.depositor, approval=approval, reason="No."
    )
    return FormCase(add_co_custodian(approval.cohort), [approval.pk], decline_request, "no longer open", REASON_VALUES)


@register_case("signature-new")
def register_signature_after_joining_second_team():
    user = factories.make_team().members.get()
    values = {"text": json.dumps(factories.SIGNATURE)}
    return FormCase(user, [], partial(factories.make_team, user), "Team: This field is required", values)


@register_case("cohort-minimum")
def set_changed_minimum():
    cohort = factories.make_cohort()
    set_minimum = partial(cohorts.set_minimum, actor=cohort.depositor, cohort=cohort, minimum=20)
    return FormCase(
        add_co_custodian(cohort), [cohort.pk], set_minimum, "The saved value is now “20”", {"minimum": "12"}
    )


@register_case("cohort-revoke-key")
def revoke_rotated_site_key():
    custodian, old_key, new_key = factories.make_custodian(), Signer.generate("a").key, Signer.generate("b").key
    cohort = sites.register_site_cohort(actor=custodian, summary=summarize_simulated_cohort(), key=old_key, minimum=5)
    rotate_key = partial(sites.rotate_site_key, actor=custodian, cohort=cohort, key=new_key)
    return FormCase(custodian, [cohort.pk], rotate_key, "the runner's key")


@register_case("cohort-add-custodian")
def add_existing_custodian():
    cohort, email = factories.make_cohort(), factories.make_custodian().email
    add_custodian = partial(custody.add_custodian, actor=cohort.depositor, cohort=cohort, email=email)
    return FormCase(cohort.depositor, [cohort.pk], add_custodian, "already a custodian", {"email": email})


@register_case("cohort-remove-custodian")
def remove_removed_custodian():
    cohort = factories.make_cohort()
    custodian = add_co_custodian(cohort)
    remove_custodian = partial(custody.remove_custodian, actor=custodian, cohort=cohort, custodian=custodian)
    return FormCase(
        cohort.depositor, [cohort.pk], remove_custodian, "already have been removed", {"email": custodian.email}
    )


@register_case("approval-withdraw")
def withdraw_approval_of_unblinded_study():
    cohort_ids = [factories.make_cohort(name=name).pk for name in "AB"]
    study = factories.make_study("requested", cohorts=cohort_ids)
    approval = study.plan.approvals.first()
    unblinding.approve_unblinding(actor=approval.cohort.depositor, approval=approval)
    unblind = partial(factories.advance_study, study, "running")
    return FormCase(approval.cohort.depositor, [approval.pk], unblind, "already unblinded")


@register_case("cohort-new")
def deposit_after_another_deposit():
    custodian, files = factories.make_custodian(), factories.make_cohort_files()
    values = {"files": lambda: clients.build_upload_data(files)["files"]}
    return FormCase(
        custodian, [], partial(factories.make_cohort, custodian), "Cohort CO-", values, StaleOutcome.APPLIED
    )


@register_case("cohort-plan")
def plan_cohort_after_another():
    custodian, values = factories.make_custodian(), {"text": json.dumps(planned_cohorts.PLANNED_COHORT)}
    register_other = partial(planned_cohorts.make_planned_cohort, custodian)
    return FormCase(custodian, [], register_other, "planned cohort is registered", values, StaleOutcome.APPLIED)


@register_case("cohort-fulfil")
def fulfil_fulfilled_cohort():
    cohort, files = planned_cohorts.make_planned_cohort(), factories.make_cohort_files()
    values = {"files": lambda: clients.build_upload_data(files)["files"]}
    fulfil = partial(planned_cohorts.fulfil_cohort, cohort)
    return FormCase(cohort.depositor, [cohort.pk], fulfil, "Only a planned cohort", values)


@register_case("cohort-destroy")
def destroy_redeposited_cohort():
    samples = factories.simulate_samples()
    cohort = factories.make_cohort(samples=samples)
    redeposit = partial(factories.make_cohort, samples=samples)
    return FormCase(cohort.depositor, [cohort.pk], redeposit, "other deposits changed", {"understood": ["on"]})


@register_case("cohort-hand-over")
def hand_over_cohort_of_vetted_custodian():
    operator, cohort = factories.make_operator(), factories.make_cohort()
    accounts.vet_custodian(actor=operator, user=cohort.depositor, vetted=False)
    vet_user = partial(accounts.vet_custodian, actor=operator, user=cohort.depositor)
    return FormCase(operator, [cohort.pk], vet_user, "vetted custodian", {"email": factories.make_custodian().email})


@register_case("person-unvet")
def unvet_custodian_of_new_cohort():
    custodian = factories.make_custodian()
    deposit = partial(factories.make_cohort, custodian)
    return FormCase(factories.make_operator(), [custodian.pk], deposit, "their cohorts changed")


@register_case("person-reset-second-factor")
def reset_replaced_second_factor():
    operator, custodian = factories.make_operator(), factories.make_custodian()
    clients.add_second_factor(custodian)

    def replace_second_factor():
        accounts.reset_second_factor(actor=operator, user=custodian, reason="A lost phone.")
        clients.add_second_factor(custodian)

    return FormCase(operator, [custodian.pk], replace_second_factor, "the second factor changed", REASON_VALUES)


def remap_draft_deposit(values):
    """Return a case in which another custodian maps the columns of a draft deposit again.

    `values` are the form values that the stale page submits.
    """
    custodian = factories.make_custodian()
    client = clients.make_session_client(custodian)
    draft = guided_deposits.upload_files(client, {"samples.csv": factories.make_cohort_files()["samples.csv"]})
    guided_deposits.map_columns(client, draft)
    inverted_values = guided_deposits.build_values("status1", "relapse", yes="negative", no="positive")
    remap = partial(guided_deposits.map_columns, client, draft, values=inverted_values)
    return FormCase(add_co_custodian(draft), [draft.pk], remap, "Nothing was saved", values)


@register_case("cohort-table")
def choose_table_of_remapped_draft():
    return remap_draft_deposit({"samples": "samples.csv"})


@register_case("cohort-confirm")
def confirm_remapped_draft():
    return remap_draft_deposit({"checked": ["on"]})


@register_case("cohort-delete")
def delete_remapped_draft():
    return remap_draft_deposit({})


@register_case("team-new")
def create_second_team():
    user = factories.make_user()
    return FormCase(user, [], partial(factories.make_team, user), "My team", {"name": "My team"}, StaleOutcome.APPLIED)


@register_case("team")
def invite_invited_address():
    team, values = factories.make_team(), {"email": "invitee@example.org"}
    invite = partial(teams.invite_member, actor=team.members.get(), team=team, **values)
    return FormCase(team.members.get(), [team.pk], invite, "no new email was sent", values, StaleOutcome.UNCHANGED)


@register_case("team")
def invite_member():
    team, invitee = factories.make_team(), factories.make_user()
    join_team, values = partial(factories.add_team_member, team, invitee), {"email": invitee.email}
    return FormCase(team.members.get(), [team.pk], join_team, "no invitation was sent", values, StaleOutcome.UNCHANGED)


def make_invitation():
    """Return a team, its founder and an invitee, and a function with which the invitee joins."""
    team, invitee = factories.make_team(), factories.make_user()
    teams.invite_member(actor=team.members.get(), team=team, email=invitee.email)
    return team, team.members.get(), invitee, partial(teams.join_team, actor=invitee, team=team)


@register_case("team-join")
def join_joined_team():
    team, _, invitee, join_team = make_invitation()
    return FormCase(
        invitee, [team.pk], join_team, "already a member", {}, StaleOutcome.UNCHANGED, team.get_absolute_url()
    )


@register_case("team-cancel-invitation")
def cancel_accepted_invitation():
    team, founder, invitee, join_team = make_invitation()
    values = {"email": invitee.email}
    return FormCase(founder, [team.pk], join_team, "has already joined", values, page_url=team.get_absolute_url())


@register_case("team-cancel-invitation")
def decline_accepted_invitation():
    team, _, invitee, join_team = make_invitation()
    values = {"email": invitee.email}
    return FormCase(invitee, [team.pk], join_team, "has already joined", values, page_url=team.get_absolute_url())


@register_case("team-remove-member")
def remove_removed_member():
    team = factories.make_team()
    founder, member = team.members.get(), add_teammate(team)
    leave_team = partial(teams.remove_member, actor=member, team=team, member=member)
    return FormCase(founder, [team.pk], leave_team, "Nobody was removed", {"email": member.email})


@register_case("account")
def save_changed_details():
    user = factories.make_user()
    set_profile = partial(profiles.set_profile, actor=user, name=user.name, institution="An institute")
    return FormCase(user, [], set_profile, "An institute", {"name": "Another name"})


@register_case("token-new")
def create_token_with_used_name():
    user = factories.make_user()
    return FormCase(
        user, [], partial(tokens.create_token, actor=user, name="Laptop"), "already have", {"name": "Laptop"}
    )


@register_case("token-revoke")
def revoke_replaced_token():
    user = factories.make_user()
    token, _ = tokens.create_token(actor=user, name="Laptop")

    def replace_token():
        tokens.revoke_token(actor=user, token=token)
        tokens.create_token(actor=user, name="Laptop")

    return FormCase(user, [token.pk], replace_token, "Not found", page_url=reverse("account"))


@register_case("person-vet")
def vet_vetted_user():
    operator, user = factories.make_operator(), factories.make_user()
    vet_user = partial(accounts.vet_custodian, actor=operator, user=user)
    page_url = f"{reverse('accounts')}?q={user.email}"
    return FormCase(operator, [user.pk], vet_user, "is now a custodian", {}, StaleOutcome.UNCHANGED, page_url)


@register_case("review-links")
def create_link_with_used_label():
    def create_link(study):
        create_review_link(actor=study.signature.locked_by, study=study, label="Reviewer 1")

    return make_study_case(factories.make_study("locked"), create_link, "already has", {"label": "Reviewer 1"})


@register_case("anonymous-text")
def approve_redacted_text():
    def redact_passages(study):
        passages = {passage.id: "[redacted]" for passage in Anonymizer(study).build_text_review().passages}
        approve_anonymous_text(actor=study.signature.locked_by, study=study, decisions=Decisions(passages=passages))

    return make_study_case(factories.make_study("locked"), redact_passages, "Approved now")
