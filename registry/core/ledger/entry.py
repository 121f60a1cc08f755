"""The hashed form of a ledger entry, and its salted digests. Entries are permanent, so this format must not change."""

import secrets
from hashlib import sha256
from typing import Annotated, Self

import rfc8785
from pydantic import AwareDatetime, Field, StringConstraints

from registry.core.base.frozen_model import FrozenModel

Hex = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
"""32 bytes in lowercase hexadecimal."""


class Opening(FrozenModel):
    """The digest and salt behind a commitment. The salt prevents confirming a guessed document from the ledger."""

    digest: Hex
    salt: Hex

    @classmethod
    def from_digest(cls, digest: str) -> Self:
        return cls(digest=digest, salt=secrets.token_hex(32))

    @property
    def commitment(self) -> str:
        """Return the salted digest: the SHA-256 of the 32 bytes of `salt` followed by those of `digest`."""
        return sha256(bytes.fromhex(self.salt + self.digest)).hexdigest()


class Entry(FrozenModel):
    index: Annotated[int, Field(ge=0)]
    time: AwareDatetime
    event: str
    subject: str
    """The id of the study, signature or cohort that the entry refers to."""
    digests: dict[str, Hex] = {}
    """Salted digests by role: `plan`, `signature`, `results` and so on."""

    def encode_leaf(self) -> bytes:
        """Return the Merkle leaf bytes. They are stored, and a verifier hashes them without re-serialising."""
        return rfc8785.dumps(self.model_dump(mode="json"))
