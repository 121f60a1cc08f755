"""The base class and shared field types of all specs."""

from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, ValidationInfo

from registry.core.base.files import File
from registry.core.base.frozen_model import FrozenModel


class Spec(FrozenModel):
    """Base class of user-written documents. Unknown keys are rejected."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, serialize_by_alias=True)

    def to_document(self) -> dict[str, Any]:
        """Return the canonical form: the JSON document that is stored and hashed."""
        from registry.core.specs.canonical import build_canonical_document  # That module imports every subclass.

        return build_canonical_document(self)


def _coerce_to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")
ListOf = Annotated[tuple[T, ...], BeforeValidator(_coerce_to_list)]
"""A list. A single value is accepted as a list of length 1."""

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Probability = Annotated[float, Field(gt=0, lt=1)]
FormatVersion = Annotated[int, Field(ge=1, le=1)]


def resolve_referenced_file(path: str, info: ValidationInfo) -> File:
    """Resolve `path` relative to the file being loaded. Raise ValueError if `info.context` has no file."""
    if not info.context or "file" not in info.context:
        raise ValueError(f"The file '{path}' was not provided. Upload it, or write its content inline.")
    file: File = info.context["file"]
    return file.resolve_sibling(path)
