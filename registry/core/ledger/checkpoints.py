"""Signed notes (c2sp.org/signed-note) and the ledger's checkpoints (c2sp.org/tlog-checkpoint), with Ed25519."""

import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

ED25519_ALGORITHM_ID = b"\x01"
MAX_SIGNATURES = 100

_NAME_REGEX = r"[^\s+\x00-\x1f]+"
_KEY_PATTERN = re.compile(rf"({_NAME_REGEX})\+([0-9a-f]{{8}})\+(A[Q-Za-f][A-Za-z0-9+/]{{42}})")
_SIGNATURE_LINE_PATTERN = re.compile(rf"— ({_NAME_REGEX}) (\S+)")
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f]")
_CHECKPOINT_PATTERN = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")
_PRIVATE_KEY_PREFIX = "PRIVATE+KEY+"


class NoteError(ValueError):
    """A key or a note is malformed, or a note has no valid signature."""


@dataclass(frozen=True)
class VerifierKey:
    """A public key. Its text form is `name+id+base64`."""

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, public_bytes = _parse_key_text(text.strip())
        key = cls(name, public_bytes)
        if key.id != key_id:
            raise NoteError(f"The key id {key_id.hex()} does not match the key's name and public key.")
        return key

    @cached_property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + ED25519_ALGORITHM_ID + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{_encode_base64(ED25519_ALGORITHM_ID + self.public)}"


@dataclass(frozen=True)
class Signer:
    """A private key. Its name is also the origin of the checkpoints that it signs."""

    name: str
    seed: bytes = field(repr=False)

    @classmethod
    def generate(cls, name: str) -> Self:
        if not re.fullmatch(_NAME_REGEX, name):
            raise NoteError(
                f"A key name must be non-empty and must not contain whitespace or a plus sign, got {name!r}."
            )
        return cls(name, secrets.token_bytes(32))

    @classmethod
    def parse(cls, private_text: str) -> Self:
        name, key_id, seed = _parse_key_text(private_text.strip().removeprefix(_PRIVATE_KEY_PREFIX))
        signer = cls(name, seed)
        if signer.key.id != key_id:
            raise NoteError(f"The key id {key_id.hex()} does not match the key's name and public key.")
        return signer

    @property
    def private_text(self) -> str:
        return (
            f"{_PRIVATE_KEY_PREFIX}{self.name}+{self.key.id.hex()}+{_encode_base64(ED25519_ALGORITHM_ID + self.seed)}"
        )

    @cached_property
    def key(self) -> VerifierKey:
        return VerifierKey(self.name, self._private_key.public_key().public_bytes_raw())

    @cached_property
    def _private_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.seed)

    def sign(self, text: str) -> str:
        """Return the signed note: `text`, a blank line and the signature line."""
        if not text.endswith("\n") or _CONTROL_CHARACTER_PATTERN.search(text):
            raise NoteError("The note text must end with a newline and contain no other control character.")
        return f"{text}\n— {self.name} {_encode_base64(self.key.id + self._private_key.sign(text.encode()))}\n"


def verify_note(note: str, keys: Iterable[VerifierKey]) -> str:
    """Return the text of `note`, or raise NoteError unless it has a valid signature from one of `keys`.

    Signatures by other keys, such as those of witnesses, are ignored.
    """
    text, separator, signatures = note.rpartition("\n\n")
    lines = [_SIGNATURE_LINE_PATTERN.fullmatch(line) for line in signatures.split("\n", MAX_SIGNATURES)[:-1]]
    if not (separator and signatures.endswith("\n") and all(lines)) or _CONTROL_CHARACTER_PATTERN.search(note):
        raise NoteError("The text is not a signed note.")
    text += "\n"
    keys_by_id = {(key.name, key.id): key for key in keys}
    decoded_signatures = [(line[1], _decode_base64(line[2])) for line in lines if line]
    trusted_signatures = [
        (keys_by_id[name, blob[:4]], blob[4:]) for name, blob in decoded_signatures if (name, blob[:4]) in keys_by_id
    ]
    if not trusted_signatures:
        raise NoteError("The note is not signed by any of the trusted keys.")
    for key, signature in trusted_signatures:
        try:
            Ed25519PublicKey.from_public_bytes(key.public).verify(signature, text.encode())
        except InvalidSignature:
            raise NoteError(f"The note's signature by the key '{key.name}' does not match its text.") from None
    return text


@dataclass(frozen=True)
class Checkpoint:
    """A ledger's tree size and Merkle root at one point in time."""

    origin: str
    size: int
    root: bytes

    def format_text(self) -> str:
        return f"{self.origin}\n{self.size}\n{_encode_base64(self.root)}\n"

    @classmethod
    def from_signed_note(cls, note: str, keys: Iterable[VerifierKey]) -> Self:
        """Parse the checkpoint in `note`. Raise NoteError unless one of `keys` has signed it."""
        match = _CHECKPOINT_PATTERN.fullmatch(verify_note(note, keys))
        if not match:
            raise NoteError("The note has a valid signature, but is not a checkpoint.")
        return cls(match[1], int(match[2]), _decode_base64(match[3]))


def _parse_key_text(text: str) -> tuple[str, bytes, bytes]:
    match = _KEY_PATTERN.fullmatch(text)
    if not match:
        raise NoteError("The key is not an Ed25519 key in the form name+id+base64, with an id of 8 hexadecimal digits.")
    return match[1], bytes.fromhex(match[2]), _decode_base64(match[3]).removeprefix(ED25519_ALGORITHM_ID)


def _encode_base64(data: bytes) -> str:
    return b64encode(data).decode()


def _decode_base64(text: str) -> bytes:
    """Decode `text`, rejecting non-canonical base64 so that any change to a note is detected."""
    try:
        data = b64decode(text, validate=True)
    except ValueError:
        raise NoteError("A key, signature or root hash is not valid base64.") from None
    if _encode_base64(data) != text:
        raise NoteError("A key, signature or root hash is not canonical base64: its padding bits must be 0.")
    return data
