"""The receipt of a plan's lock or amendment."""

from registry.core.base.frozen_model import FrozenModel
from registry.core.ledger.entry import Opening


class LockReceipt(FrozenModel):
    """Proof that a version of a plan was in the ledger when this checkpoint was signed."""

    study: str
    version: int
    index: int
    entry: str
    """The ledger entry, exactly as it was hashed."""
    openings: dict[str, Opening]
    """The digest and salt behind each salted digest in the entry."""
    proof: list[str]
    """The RFC 9162 inclusion proof, in hexadecimal."""
    checkpoint: str
    keys: list[str]
