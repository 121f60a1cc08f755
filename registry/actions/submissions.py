"""Actions that submit a signature, or a plan with its signatures, before the plan is locked."""

from registry import ledger
from registry.actions.plans import draft_study, propose_plan
from registry.actions.signatures import register_signature
from registry.actions.studies import refresh_and_require_member
from registry.actions.teams import create_team
from registry.core.base.errors import InputError, Problem
from registry.core.specs import signature as specs
from registry.core.specs.plan import Plan
from registry.core.studies.lifecycle import ConflictError
from registry.core.studies.submissions import Submission
from registry.models import Signature, Study, Team, User


@ledger.write_transaction()
def submit_signature(*, actor: User, team: Team | None, spec: specs.Signature) -> Signature:
    return register_signature(actor=actor, team=team or _get_or_create_default_team(actor), spec=spec)


@ledger.write_transaction()
def submit_study(*, actor: User, team: Team | None, submission: Submission) -> Study:
    team = team or _get_or_create_default_team(actor)
    return draft_study(actor=actor, team=team, spec=_register_signatures(actor, team, submission))


@ledger.write_transaction()
def resubmit_study(*, actor: User, study: Study, submission: Submission, replaced_digest: str | None = None) -> None:
    """Propose `submission` for `study`. Raise ConflictError if `replaced_digest` is not that of its latest plan."""
    refresh_and_require_member(actor, study)
    latest_digest = (study.proposal or study.current_plan).digest
    if replaced_digest not in (None, latest_digest):
        raise ConflictError(f"Nothing was saved: `replaces` does not match the latest plan, {latest_digest}.")
    propose_plan(actor=actor, study=study, spec=_register_signatures(actor, study.team, submission))


@ledger.write_transaction()
def discard_proposal(*, actor: User, study: Study, digest: str | None = None) -> None:
    """Discard the draft or proposed amendment of `study`. It was never locked, so no ledger entry is appended.

    A draft's rows are hidden, not deleted, because the decryption log of its preflights references them. `actor` must
    be a member of the study's team. Raise ConflictError if `digest` is given, and a plan with that digest is locked or
    another plan is proposed.
    """
    refresh_and_require_member(actor, study)
    if digest and study.proposal and study.proposal.digest != digest:
        raise ConflictError(
            f"Nothing was discarded: `digest` does not match the proposed plan, {study.proposal.digest}."
        )
    if digest and not study.proposal and study.plans.filter(digest=digest, version__isnull=False).exists():
        raise ConflictError(f"Nothing was discarded: the plan with `digest` {digest} is locked.")
    study.proposal = None
    study.save(update_fields=["proposal"])


def _get_or_create_default_team(actor: User) -> Team:
    """Return the only team of `actor`, creating one named after the user if there is none.

    Raise InputError if there are several.
    """
    teams = list(actor.teams.all())
    if len(teams) > 1:
        hint = f"Specify one of: {', '.join(f'{team.pk} ({team})' for team in teams)}."
        raise InputError(
            Problem(
                "which-team", "A team must be specified, because you are a member of several teams.", hint, key="team"
            )
        )
    return teams[0] if teams else create_team(actor=actor, name=actor.name)


def _register_signatures(actor: User, team: Team, submission: Submission) -> Plan:
    specs_by_role = {"signature": submission.signature, "comparator": submission.comparator}
    signature_ids = {
        key: register_signature(actor=actor, team=team, spec=spec).pk for key, spec in specs_by_role.items() if spec
    }
    return submission.plan.model_copy(update=signature_ids)
