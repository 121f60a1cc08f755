"""What a site verifies before it acts on a registry's messages."""

from collections.abc import Sequence

from audits.core.bundle.verification import VerificationError, verify_entries
from audits.core.federation.messages import UNBLINDING_EVENT, PollResponse, StudyRecord
from prespec.runner.state import SiteConfig
from registry.core.base.errors import InputError, Problem
from registry.core.ledger import merkle
from registry.core.ledger.checkpoints import Checkpoint, NoteError, VerifierKey


def parse_checkpoint(note: str, keys: Sequence[str]) -> Checkpoint:
    """Return the checkpoint in `note`. Raise InputError unless one of the registry's `keys` signed it."""
    try:
        return Checkpoint.from_signed_note(note, map(VerifierKey.parse, keys))
    except NoteError as error:
        hint = "If the operator confirms a new key, add it with `prespec runner trust KEY`."
        raise InputError(Problem("untrusted-checkpoint", f"The registry's checkpoint: {error}", hint)) from None


def verify_ledger_growth(response: PollResponse, earlier: Checkpoint | None, keys: Sequence[str]) -> Checkpoint:
    """Return the checkpoint of `response`. Raise InputError unless it is signed, and extends the `earlier` one."""
    checkpoint = parse_checkpoint(response.checkpoint, keys)
    if earlier and not merkle.is_consistent(
        earlier_size=earlier.size,
        earlier_root=earlier.root,
        proof=[bytes.fromhex(node_hash) for node_hash in response.consistency],
        size=checkpoint.size,
        root=checkpoint.root,
    ):
        message = f"The registry's ledger does not extend the {earlier.size} entries that this site has verified."
        hint = "No task was run. Ask the operator why, and see 'A ledger that changed' in docs/site-runner.md."
        raise InputError(Problem("forked-ledger", message, hint))
    return checkpoint


def is_proven(record: StudyRecord, checkpoint: Checkpoint, config: SiteConfig, *, require_unblinding: bool) -> bool:
    """Return whether the ledger under `checkpoint` locks the documents of `record` against the cohort of `config`.

    If `require_unblinding` is true, a later entry must also unblind that plan.
    """
    try:
        history = verify_entries(record.study, record.entries, checkpoint)
    except (VerificationError, ValueError):
        return False
    if history.find_opening_error() or history.find_order_error():
        return False
    lock, digests = history.locks[-1], record.compute_digests()
    locked_digests = {role: history.get_digest(lock, role) for role in lock.digests}
    is_unblinded = any(
        (entry.event, history.get_digest(entry, "plan")) == (UNBLINDING_EVENT, digests["plan"])
        for entry in history.entries
        if entry.index > lock.index
    )
    return (
        all(locked_digests.get(role) == digests.get(role) for role in ("plan", "signature", "comparator"))
        and any(
            role.startswith("cohort-") and digest == config.cohort_digest for role, digest in locked_digests.items()
        )
        and (is_unblinded or not require_unblinding)
    )
