"""Content digests and keyed hashes."""

import hmac
from hashlib import sha256
from typing import Any

import rfc8785


def compute_digest(document: Any) -> str:
    """Return the hexadecimal SHA-256 of the RFC 8785 serialisation of `document`."""
    return sha256(rfc8785.dumps(document)).hexdigest()


def create_keyed_hash(secret: bytes, cohort_id: str, data: bytes = b"") -> hmac.HMAC:
    """Return an HMAC-SHA256 of `data`, with a key derived from `secret` and `cohort_id`."""
    return hmac.new(hmac.digest(secret, cohort_id.encode(), "sha256"), data, "sha256")
