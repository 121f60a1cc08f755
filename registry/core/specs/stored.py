"""Loading stored documents: upgrade to the current format version, then decode without validating input again.

A spec's validators and limits apply to new input only. A stored spec was valid when it was locked, and must load
under every later release. docs/compatibility.md has the rules.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.base import Spec

R = TypeVar("R", bound=FrozenModel)
Decoder = Callable[[Any], Any]


class UnsupportedFormatError(Exception):
    """A stored document was written by a later release."""


def load_stored(record_class: type[R], document: Mapping[str, Any]) -> R:
    """Return the stored `document`, of any released format version, as a `record_class`.

    Raise UnsupportedFormatError if its `format`, or a key of a spec, is unknown to this release.
    """
    upgraded_document = upgrade_document(record_class, document)
    if issubclass(record_class, Spec):
        return _decode_spec(record_class, upgraded_document)
    return record_class.model_validate(upgraded_document)


def upgrade_document(record_class: type[FrozenModel], document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `document` in the current format version of `record_class`. An absent `format` key means version 1."""
    version, current_version = document.get("format", 1), len(record_class.upgrades) + 1
    if version > current_version:
        raise UnsupportedFormatError(
            f"The stored {record_class.__name__} has format version {version}, and this release of Prespec reads "
            f"versions up to {current_version}."
        )
    for next_version, upgrade in enumerate(record_class.upgrades[version - 1 :], start=version + 1):
        document = {**upgrade(document), "format": next_version}
    return document


class _StoredSpec:
    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        # Pydantic would run the spec's model validators even on an instance.
        def load_spec(value: Any, _: Any) -> Any:
            return value if isinstance(value, source) else load_stored(source, value)

        return core_schema.no_info_wrap_validator_function(load_spec, handler(source))


Stored = Annotated[R, _StoredSpec]
"""The type of a field that embeds an accepted spec in another record, as `Stored[Plan]` does in the results."""


def _decode_spec(spec_class: type[R], document: Mapping[str, Any]) -> R:
    decoders = _build_field_decoders(spec_class)
    if unknown_keys := document.keys() - decoders.keys():
        raise UnsupportedFormatError(
            f"The stored {spec_class.__name__} has the key '{min(unknown_keys)}', which this release of Prespec does "
            "not support."
        )
    field_values: dict[str, Any] = {
        key: None if value is None else decoders[key](value) for key, value in document.items()
    }
    return cast(R, spec_class.model_construct(**field_values))


@cache
def _build_field_decoders(spec_class: type[FrozenModel]) -> dict[str, Decoder]:
    return {field.alias or name: _build_decoder(field.annotation) for name, field in spec_class.model_fields.items()}


def _build_decoder(annotation: Any) -> Decoder:
    """Return a function that converts a JSON value to the type `annotation`, ignoring its constraints."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _build_decoder(arguments[0])
    if origin is Literal:
        return lambda value: value
    if origin in (Union, UnionType):
        members = [member for member in map(_strip_metadata, arguments) if member is not type(None)]
        decoders = [_build_decoder(member) for member in members]
        if len(members) == 1:
            return decoders[0]
        return lambda value: decoders[[_matches_type(value, member) for member in members].index(True)](value)
    if origin is dict:
        decode_key, decode_value = map(_build_decoder, arguments)
        return lambda mapping: {decode_key(key): decode_value(value) for key, value in mapping.items()}
    if origin in (tuple, list):
        decode_element = _build_decoder(arguments[0])
        return lambda elements: origin(map(decode_element, elements))
    return partial(load_stored, annotation) if issubclass(annotation, FrozenModel) else annotation


def _strip_metadata(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _matches_type(value: Any, member: Any) -> bool:
    """Return whether the JSON `value` is of the union member `member`. Specs differ by `kind` or by required keys."""
    if get_origin(member) is Literal:
        return value in get_args(member)
    json_type = get_origin(member) or member
    if issubclass(json_type, FrozenModel):
        fields = json_type.model_fields
        if isinstance(value, dict) and "kind" in fields:
            return _matches_type(value.get("kind"), fields["kind"].annotation)
        required_keys = {field.alias or name for name, field in fields.items() if field.is_required()}
        return isinstance(value, dict) and required_keys <= value.keys()
    # RFC 8785 writes 1.0 as 1.
    return issubclass(json_type, {int: (int, float), list: (list, tuple)}.get(type(value), type(value)))
