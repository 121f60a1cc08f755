"""Tests that a spec's digest depends only on its declared values, and equals its version 1 digest."""

import json
from pathlib import Path

import pytest
import rfc8785
from pydantic import create_model
from pydantic_core import to_jsonable_python

from registry.core.ledger.digests import compute_digest
from registry.core.specs.base import Spec
from registry.core.specs.canonical import VERSION_1_KEYS, get_omitted_defaults
from registry.core.specs.loader import parse_spec
from registry.core.specs.schemas import SPECS
from registry.core.specs.signature import Signature
from registry.core.specs.stored import load_stored
from registry.core.steps.linear import Linear
from tests.support.factories import SIGNATURE

VERSION_1_SPECS = json.loads((Path(__file__).parent / "version_1" / "digests.json").read_text())
OMITTED_DEFAULTS = {
    "CohortSpec.format": 1,
    "CohortSpec.id": "",
    "CohortSpec.samples": "",
    "Plan.format": 1,
    "Plan.recalibrate": False,
    "Plan.deadline": "30 days",
    "Plan.precision": [],
    "Signature.format": 1,
}
"""The meaning of an absent key in a stored document. Add new keys here; changing a value needs a format upgrade."""


def collect_spec_classes(value):
    if isinstance(value, Spec):
        return {type(value)} | collect_spec_classes([field_value for _, field_value in value])
    if isinstance(value, dict):
        return collect_spec_classes(list(value.values()))
    return set().union(*map(collect_spec_classes, value)) if isinstance(value, list | tuple) else set()


def parse_version_1_specs():
    return [parse_spec(SPECS[row["kind"]], row["declared"]) for row in VERSION_1_SPECS]


def test_unchanged_files_keep_their_version_1_digests():
    assert [compute_digest(spec.to_document()) for spec in parse_version_1_specs()] == [
        row["digest"] for row in VERSION_1_SPECS
    ]


def test_version_1_examples_cover_every_class_with_written_defaults():
    covered_classes = {
        parent for spec_class in collect_spec_classes(parse_version_1_specs()) for parent in spec_class.__mro__
    }
    assert VERSION_1_KEYS.keys() <= covered_classes


def test_defaults_of_omitted_keys_are_unchanged():
    defaults = {
        f"{spec_class.__name__}.{name}": to_jsonable_python(default)
        for spec_class in collect_spec_classes(parse_version_1_specs())
        for name, default in get_omitted_defaults(spec_class).items()
        if default is not None
    }
    assert defaults == OMITTED_DEFAULTS


@pytest.mark.parametrize(("annotation", "default", "other_value"), [(float, 1.0, 2.0), (float | None, 1.0, None)])
def test_new_step_field_changes_digest_only_when_it_differs_from_its_default(annotation, default, other_value):
    later_step_class = create_model("LaterLinear", __base__=Linear, gain=(annotation, default))
    later_class = create_model("LaterSignature", __base__=Signature, steps=(tuple[later_step_class, ...], ...))

    def build_document(**keys):
        return parse_spec(later_class, SIGNATURE | {"steps": [SIGNATURE["steps"][0] | keys]}).to_document()

    assert build_document() == build_document(gain=default) == parse_spec(Signature, SIGNATURE).to_document()
    assert build_document(gain=other_value)["steps"][0]["gain"] == other_value
    assert load_stored(later_class, build_document(gain=other_value)).steps[0].gain == other_value


@pytest.mark.parametrize("spec", parse_version_1_specs(), ids=lambda spec: type(spec).__name__)
def test_canonical_bytes_load_as_the_declared_spec(spec):
    loaded_spec = load_stored(type(spec), json.loads(rfc8785.dumps(spec.to_document())))
    assert collect_spec_classes(loaded_spec) == collect_spec_classes(spec)
    assert json.dumps(loaded_spec.model_dump(mode="json"), sort_keys=True) == json.dumps(
        spec.model_dump(mode="json"), sort_keys=True
    )
