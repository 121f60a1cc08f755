"""Integrity checks of the keys, database, ledger and vault."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from prespec.operations.integrity import database_checks, merkle_checks
from registry import ledger
from registry.db import immutability_triggers
from registry.db.snapshot_isolation import read_snapshot
from registry.keys.validation import find_key_error
from registry.ledger import rollback_detection
from registry.vault import maintenance


@dataclass(frozen=True)
class IntegrityCheck:
    description: str
    status: str
    errors: Sequence[str] = ()


def run_integrity_checks(checkpoints: Sequence[rollback_detection.TreeHead]) -> Iterator[IntegrityCheck]:
    """Yield each integrity check as it completes. The ledger is also checked against `checkpoints`.

    Decrypting the vault appends to the ledger, so the vault is checked only if every other check passes.
    """
    all_passed = True
    for check in _run_database_checks(checkpoints):
        all_passed &= not check.errors
        yield check
    description = (
        f"The vault's {maintenance.get_retained_files().count()} files decrypt and match their accepted digests."
    )
    yield (
        _run_check(description, maintenance.verify_vault_files)
        if all_passed
        else IntegrityCheck(description, "not checked")
    )


def _run_database_checks(checkpoints: Sequence[rollback_detection.TreeHead]) -> Iterator[IntegrityCheck]:
    key_check = _run_check("All keys are present and current.", lambda: filter(None, [find_key_error(worker=True)]))
    yield key_check
    if key_check.errors:
        return
    yield _run_check("The immutability triggers are installed.", _find_trigger_errors)
    with read_snapshot():
        size = ledger.get_latest_checkpoint().size
        yield _run_check(
            f"The ledger's {size} entries are contiguous and match every signed checkpoint.",
            merkle_checks.find_tree_errors,
        )
        yield _run_check("Each locked document matches its ledger digest.", database_checks.find_document_errors)
        yield _run_check(
            "Each study's entries are valid transitions that lead to its state.", database_checks.find_state_errors
        )
    yield _run_check("The ledger extends every known checkpoint.", lambda: _find_rollback_errors(checkpoints))


def _run_check(description: str, find_errors: Callable[[], Iterable[str]]) -> IntegrityCheck:
    errors: list[str] = []
    try:
        errors.extend(find_errors())
    except (ValueError, LookupError, TypeError) as error:
        errors.append(f"The stored data are corrupt and cannot be parsed ({type(error).__name__}).")
    return IntegrityCheck(description, "FAILED" if errors else "ok", errors)


def _find_trigger_errors() -> list[str]:
    return [
        f"{name} is missing. `prespec manage prepare` creates it."
        for name in immutability_triggers.list_missing_triggers()
    ]


def _find_rollback_errors(checkpoints: Sequence[rollback_detection.TreeHead]) -> Iterator[str]:
    try:
        rollback_detection.require_no_rollback(checkpoints)
    except rollback_detection.RollbackError as error:
        yield str(error)
