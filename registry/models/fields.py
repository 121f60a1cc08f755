"""Field types and field defaults shared by the models."""

import json
import secrets
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from django.db import models

from registry import keys

_CROCKFORD_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

if TYPE_CHECKING:
    _Field = models.Field[Any, Any]
else:
    _Field = models.Field


class DocumentField(_Field):
    """JSON stored as text, because PostgreSQL's jsonb would reorder keys and reformat numbers."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else self.decode(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else self.encode(value)

    def encode(self, document: Any) -> str:
        return json.dumps(document, allow_nan=False, separators=(",", ":"))

    def decode(self, text: str) -> Any:
        return json.loads(text)


class SealedField(DocumentField):
    """Confidential JSON, encrypted in the database."""

    def encode(self, document: Any) -> str:
        return keys.load_notes_cipher().encrypt(super().encode(document).encode()).decode()

    def decode(self, text: str) -> Any:
        return super().decode(keys.load_notes_cipher().decrypt(text).decode())


def build_choices(enum_class: type[StrEnum]) -> list[tuple[str, str]]:
    return [(member.value, member.value.replace("-", " ").capitalize()) for member in enum_class]


def generate_public_id(prefix: str) -> str:
    """Return a random Crockford base32 id that starts with `prefix`, such as PS-7K2MD-9XQ4A."""
    return "-".join([prefix, *("".join(secrets.choice(_CROCKFORD_ALPHABET) for _ in range(5)) for _ in range(2))])
