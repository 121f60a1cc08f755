"""The types of the cohort.yaml keys that describe how the data files are laid out."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, StringConstraints, Tag, model_validator

from registry.core.readers.name_matching import normalize_name
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS, is_number
from registry.core.specs.base import Name, Spec, Text

MAX_DATA_TYPES = 20
MAX_SUBSTITUTIONS = 50
_TRANSFORM_CODECS = frozenset({"charmap", "idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"})
"""Python codecs that convert bytes to text, but are not the character encoding of any file."""


class LongLayout(Spec):
    """The columns of a table that has one row per specimen and feature."""

    specimen: Name
    """The column of specimen ids."""
    feature: Name
    """The column of feature names."""
    value: Name
    """The column of measurements."""

    @property
    def columns(self) -> list[str]:
        return [self.specimen, self.feature, self.value]

    @model_validator(mode="after")
    def _validate_distinct_columns(self) -> Self:
        if len(set(map(normalize_name, self.columns))) < len(self.columns):
            raise ValueError("`specimen`, `feature` and `value` must be three different columns.")
        return self


def _validate_encoding(encoding: str) -> str:
    try:
        if codecs.lookup(encoding).name not in _TRANSFORM_CODECS and "a".encode(encoding):
            return encoding
    except LookupError:
        pass
    raise ValueError(f"'{encoding}' is not a text encoding. Use a name such as windows-1252, shift_jis or utf-16.")


def _parse_substitute(substitute: Any) -> Any:
    if substitute is None:
        raise ValueError("Enter a number, or `missing`.")
    text = str(substitute).strip()
    if text in MISSING_VALUE_TOKENS or text.casefold() == "missing":
        return "missing"
    if not is_number(text):
        raise ValueError(f"'{text[:60]}' is neither a number nor `missing`.")
    return substitute


def _get_features_kind(value: Any) -> str:
    return "<mapping>" if isinstance(value, dict) else "<path>"


Encoding = Annotated[Name, AfterValidator(_validate_encoding)]
ColumnPrefix = Annotated[str, StringConstraints(max_length=300, pattern=r"\S")]
Substitutions = Annotated[
    dict[Name, Annotated[float | Literal["missing"], BeforeValidator(_parse_substitute)]],
    Field(max_length=MAX_SUBSTITUTIONS),
]
FeaturePaths = Annotated[
    Annotated[Text, Tag("<path>")]
    | Annotated[dict[Name, Text], Field(min_length=1, max_length=MAX_DATA_TYPES), Tag("<mapping>")],
    Discriminator(_get_features_kind),
]
