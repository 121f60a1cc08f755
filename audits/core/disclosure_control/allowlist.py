"""The allowlists of disclosure control, from allowed.toml.

The file refers to classes, fields and metrics by name. Importing this module raises LookupError if any of those names
does not exist, so a rename cannot silently drop a field or skip its rounding.
"""

import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.resources import files
from typing import Any, TypeVar, cast, get_args

from audits.core.results import Preflight, Results
from evaluations.core.metrics import METRICS
from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.base import Spec

R = TypeVar("R", bound=FrozenModel)
Allowlists = Mapping[str, Mapping[str, frozenset[str]]]
"""The names in allowed.toml, by table and key."""

RELEASED_TYPES = (Results, Preflight)


def load_allowlists() -> Allowlists:
    tables = tomllib.loads(files(__package__).joinpath("allowed.toml").read_text("utf-8"))
    return {name: {key: frozenset(text.split()) for key, text in table.items()} for name, table in tables.items()}


def validate_allowlists(allowlists: Allowlists, released_types: Iterable[type[FrozenModel]]) -> None:
    """Raise LookupError if `allowlists` names an unknown class, field or metric, or omits a released class.

    The released classes are `released_types` and the record classes nested in them.
    """
    listed_fields = allowlists["fields"]
    record_types = {nested_type for root in released_types for nested_type in iter_record_types(root, listed_fields)}
    class_names = {record_type.__name__ for record_type in record_types}
    field_names = {f"{cls.__name__}.{field}" for cls in record_types for field in cls.model_fields}
    referenced_names = {
        *listed_fields,
        *(f"{class_name}.{field}" for class_name, fields in listed_fields.items() for field in fields),
        *(name for names in allowlists["metrics"].values() for name in names),
        # The keys of `details` and `evidence` are not declared in any class.
        *(
            name
            for names in allowlists["rounding"].values()
            for name in names
            if not name.startswith(("details.", "evidence."))
        ),
    }
    if unknown_names := referenced_names - class_names - field_names - METRICS.keys():
        raise LookupError(f"allowed.toml has unknown class, field or metric names: {sorted(unknown_names)}.")
    if unlisted_names := class_names - listed_fields.keys():
        raise LookupError(f"allowed.toml has no entry under [fields] for the classes {sorted(unlisted_names)}.")


def iter_record_types(annotation: Any, listed_names: Collection[str]) -> Iterator[type[FrozenModel]]:
    """Yield each class in the type `annotation`, at any depth, whose fields are subject to the allowlist.

    `listed_names` are the class names in the allowlist.
    """
    if _is_filtered_type(annotation, listed_names):
        yield annotation
        for field in annotation.model_fields.values():
            yield from iter_record_types(field.annotation, listed_names)
    for argument in get_args(annotation):
        yield from iter_record_types(argument, listed_names)


def _is_filtered_type(annotation: Any, listed_names: Collection[str]) -> bool:
    """Return whether `annotation` is a record class whose fields the allowlist filters.

    A spec whose name is not in `listed_names` is user input, and is released whole.
    """
    if not (isinstance(annotation, type) and issubclass(annotation, FrozenModel)):
        return False
    return annotation.__name__ in listed_names or not issubclass(annotation, Spec)


_ALLOWLISTS = load_allowlists()
validate_allowlists(_ALLOWLISTS, RELEASED_TYPES)

ALLOWED_FIELDS = _ALLOWLISTS["fields"]
ALLOWED_DETAILS, ALLOWED_DETAIL_TABLES = _ALLOWLISTS["details"]["whole"], _ALLOWLISTS["details"]["tables"]
METRICS_BLIND_TO_GROUPS = _ALLOWLISTS["metrics"]["blind_to_groups"]
METRICS_BLIND_TO_SCORE = _ALLOWLISTS["metrics"]["blind_to_score"]
METRICS_BLIND_TO_ARMS = _ALLOWLISTS["metrics"]["blind_to_arms"]
METRICS_WITHOUT_COUNTS = _ALLOWLISTS["metrics"]["no_count"]
CELL_COUNT_METRICS = _ALLOWLISTS["metrics"]["cell_counts_only"]
ROUNDING_RULES = {name: rule for rule, names in _ALLOWLISTS["rounding"].items() for name in names}


def filter_allowed_fields(record: R) -> R:
    """Return a copy of `record` in which every unlisted field, at any depth, is reset to its default.

    Raise LookupError if a record's class, or a field that has no default, is not listed.
    """
    cls = type(record)
    if cls.__name__ not in ALLOWED_FIELDS:
        raise LookupError(f"allowed.toml has no entry under [fields] for the class {cls.__name__}.")
    allowed_fields = ALLOWED_FIELDS[cls.__name__]
    if required_fields := [
        name for name, field in cls.model_fields.items() if field.is_required() and name not in allowed_fields
    ]:
        raise LookupError(f"allowed.toml does not list the required field {cls.__name__}.{required_fields[0]}.")
    field_values = {name: _filter_value(getattr(record, name)) for name in cls.model_fields if name in allowed_fields}
    return cast(R, cls.model_construct(**field_values))


def _filter_value(value: Any) -> Any:
    if _is_filtered_type(type(value), ALLOWED_FIELDS):
        return filter_allowed_fields(value)
    if isinstance(value, dict):
        return {key: _filter_value(nested_value) for key, nested_value in value.items()}
    return type(value)(map(_filter_value, value)) if type(value) in (list, tuple) else value
