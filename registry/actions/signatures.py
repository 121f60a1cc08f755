"""Actions that validate and register a signature."""

from registry import ledger, permissions
from registry.core.ledger.digests import compute_digest
from registry.core.signatures.embedded_rows import check_no_embedded_rows, is_development_public
from registry.core.specs import signature as specs
from registry.core.steps.onnx import Onnx
from registry.core.studies.submissions import reject_several_development_cohorts
from registry.models import Event, Signature, Team, User
from registry.queries.spec_references import find_cohort

_SCORING_FUNCTION_KEYS = ("standardize", "steps", "risk", "groups")


def check_new_signatures(*signatures: specs.Signature | None, actor: User, team: Team | None) -> None:
    """Raise InputError if one of `signatures` is not stored yet and embeds training rows that are not public.

    A signature counts as stored if it belongs to `team` or, if `team` is None, to any team of `actor`.

    `register_signature` enforces this check. Call this function before taking the ledger's lock too: the inspection
    runs a child process, and its result is cached, so other writers then do not wait for it.
    """
    stored_signatures = (team.signatures if team else Signature.objects.filter(team__members=actor)).all()
    for spec in filter(None, signatures):
        if not any(isinstance(step, Onnx) for step in spec.steps) or stored_signatures.filter(
            digest=compute_digest(spec.to_document())
        ):
            continue
        reference = spec.development.cohort if spec.development else None
        cohort = find_cohort(reference, "development.cohort").spec if reference else None
        if not is_development_public(spec.development, cohort):
            check_no_embedded_rows(spec)


def register_signature(*, actor: User, team: Team, spec: specs.Signature) -> Signature:
    """Lock `spec` as a signature of `team`, or return the team's existing signature with the same digest.

    `actor` must be a member of `team`.
    """
    permissions.require_member(actor, team)
    reject_several_development_cohorts(spec)
    check_new_signatures(spec, actor=actor, team=team)
    document = spec.to_document()
    inputs = sorted({name.casefold() for name in spec.inputs})
    signature = Signature(
        team=team,
        locked_by=actor,
        name=spec.name,
        purpose=spec.purpose,
        document=document,
        digest=compute_digest(document),
        function_digest=compute_digest({key: document.get(key) for key in _SCORING_FUNCTION_KEYS}),
        inputs=inputs,
        inputs_digest=compute_digest(inputs),
    )
    with ledger.write_transaction():
        if existing_signature := team.signatures.filter(digest=signature.digest).first():
            return existing_signature
        if spec.development and spec.development.cohort:
            signature.development_cohort = find_cohort(spec.development.cohort, "development.cohort")
        signature.locked_at = ledger.append_entry(
            Event.SIGNATURE_LOCKED, signature.pk, {"signature": signature.digest}
        ).time
        signature.save(force_insert=True)
    return signature
