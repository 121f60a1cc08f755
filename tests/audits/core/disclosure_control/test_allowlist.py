"""Tests that allowed.toml matches the code, and that a rename in either raises an error."""

import pytest
from pydantic import create_model

from audits.core.disclosure_control import allowlist
from audits.core.results import Results
from evaluations.core.results import Verdict
from registry.core.base.frozen_model import FrozenModel


class UnlistedRecord(FrozenModel):
    patient_count: int | None = None


def test_every_field_of_every_released_class_is_listed():
    listed_fields = allowlist.ALLOWED_FIELDS
    classes = {cls for root in allowlist.RELEASED_TYPES for cls in allowlist.iter_record_types(root, listed_fields)}
    assert Verdict in classes
    assert {cls.__name__: set(cls.model_fields) for cls in classes} == listed_fields


# `Replay` has only optional fields, and `Verdict` is a spec, which would be released whole if it were not listed.
@pytest.mark.parametrize("class_name", ["Replay", "Verdict"])
def test_renamed_class_raises(class_name, request):
    classes = {cls.__name__: cls for cls in allowlist.iter_record_types(Results, allowlist.ALLOWED_FIELDS)}
    # `monkeypatch` cannot restore the `__name__` of a class.
    request.addfinalizer(lambda: setattr(classes[class_name], "__name__", class_name))
    classes[class_name].__name__ = "Renamed"
    with pytest.raises(LookupError, match=f"'{class_name}'"):
        allowlist.validate_allowlists(allowlist.load_allowlists(), allowlist.RELEASED_TYPES)


@pytest.mark.parametrize(
    ("table", "key", "stale_name"),
    [
        ("fields", "Flow", "old_field"),
        ("metrics", "no_count", "old_metric"),
        ("rounding", "p_value", "Power.old_field"),
    ],
)
def test_stale_field_or_metric_name_raises(table, key, stale_name):
    allowlists = allowlist.load_allowlists()
    allowlists[table][key] |= {stale_name}
    with pytest.raises(LookupError, match=stale_name):
        allowlist.validate_allowlists(allowlists, allowlist.RELEASED_TYPES)


def test_unlisted_class_raises():
    extended_results = create_model("Results", __base__=Results, extra=(list[UnlistedRecord], []))
    with pytest.raises(LookupError, match="UnlistedRecord"):
        allowlist.validate_allowlists(allowlist.load_allowlists(), [*allowlist.RELEASED_TYPES, extended_results])
    with pytest.raises(LookupError, match="UnlistedRecord"):
        allowlist.filter_allowed_fields(UnlistedRecord(patient_count=1))
