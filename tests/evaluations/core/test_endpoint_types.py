"""Tests of the endpoint type registry, and that no other package branches on the endpoint type."""

import re
from pathlib import Path
from typing import get_args

import pytest

import evaluations
from evaluations.core.endpoints import ENDPOINT_TYPES, get_endpoint_type, get_outcome_type
from evaluations.core.metrics import METRICS
from evaluations.core.simulation import Scenario, simulate
from registry.core.base.errors import InputError
from registry.core.specs.endpoints import Endpoint

SOURCE_ROOT = Path(evaluations.__file__).parents[1]
ENDPOINT_PATHS = ("evaluations/core/endpoints/", "registry/core/specs/endpoints.py")
TYPE_CHECK_PATTERN = re.compile(
    r"isinstance\(.*\b(TimeToEvent|Binary|Continuous|Multiclass)(Type)?\b|\.years is (not )?None"
    r"|\bis_(time_to_event|timed|binary)\b"
    r"|[!=]= \"(binary|time-to-event|multi-class)\""
)


@pytest.mark.parametrize(
    "line", ["isinstance(spec, Binary)", "if outcome.years is None:", "context.is_timed", 'kind.name == "binary"']
)
def test_type_test_pattern_matches_known_forms(line):
    assert TYPE_CHECK_PATTERN.search(line)


def test_only_endpoint_packages_test_the_endpoint_type():
    paths = [
        path.relative_to(SOURCE_ROOT)
        for package in ("prespec", "audits", "evaluations", "registry")
        for path in (SOURCE_ROOT / package).rglob("*.py")
    ]
    assert len(paths) > 100
    violations = [
        f"{path}: {match[0]}"
        for path in paths
        if not path.as_posix().startswith(ENDPOINT_PATHS)
        for match in TYPE_CHECK_PATTERN.finditer((SOURCE_ROOT / path).read_text())
    ]
    assert violations == []


def test_every_endpoint_spec_has_a_type():
    spec_classes = {get_args(member)[0] for member in get_args(get_args(Endpoint)[0])}
    assert spec_classes == {endpoint_type.spec_class for endpoint_type in ENDPOINT_TYPES.values()}


@pytest.mark.parametrize("name", ["binary", "time-to-event"])
def test_spec_and_outcome_resolve_to_the_same_type(name):
    [cohort] = simulate(Scenario(endpoint=name, patients=30, features=20, development=0, replicates=0)).cohorts
    endpoint_type = ENDPOINT_TYPES[name]
    assert get_endpoint_type(cohort.spec.endpoints["relapse"]) is endpoint_type
    assert get_outcome_type(cohort.outcomes["relapse"]) is endpoint_type
    named_metrics = {endpoint_type.discrimination_metric, endpoint_type.ratio_metric}
    assert named_metrics | endpoint_type.inapplicable_metrics <= METRICS.keys()


def test_scenario_rejects_unknown_endpoint_type():
    with pytest.raises(InputError, match="must be one of time-to-event, binary"):
        Scenario(endpoint="ordinal")
