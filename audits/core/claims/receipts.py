"""Signed receipts of a journal check's request and result."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from audits.core.claims.checks import ManuscriptCheckResult
from audits.core.claims.manuscript import Manuscript
from audits.core.manuscripts.check_results import DocumentCheckResult, SourceFile
from registry.core.base.frozen_model import FrozenModel
from registry.core.ledger.checkpoints import NoteError, Signer, VerifierKey, verify_note

RECEIPT_HEADER = "prespec receipt v1\n"


class Receipt(FrozenModel):
    checked_at: datetime
    manuscript: Manuscript
    answer: ManuscriptCheckResult


class DocumentReceipt(FrozenModel):
    """The record of a check of a file, whose statements are in `answer` and not in `manuscript`."""

    checked_at: datetime
    file: SourceFile
    manuscript: Manuscript
    answer: DocumentCheckResult


def sign_receipt(receipt: Receipt | DocumentReceipt, signer: Signer) -> str:
    """Return a note signed by `signer`, with two lines: the header, and `receipt` as JSON."""
    return signer.sign(f"{RECEIPT_HEADER}{receipt.model_dump_json()}\n")


def verify_receipt(note: str, keys: Iterable[VerifierKey]) -> Receipt | DocumentReceipt:
    try:
        return TypeAdapter(DocumentReceipt | Receipt).validate_json(
            verify_note(note, keys).removeprefix(RECEIPT_HEADER)
        )
    except ValidationError:
        raise NoteError("The note is signed, but it is not a receipt that this release can read.") from None


class SignedCheckResult(ManuscriptCheckResult):
    """The result of a journal check, with a receipt that `prespec verify` checks offline."""

    receipt: str
