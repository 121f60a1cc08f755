"""Tests that the dependency bounds exclude the incompatible releases that `make test-lowest` found."""

import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT_METADATA = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("name", "broken_version"),
    [
        pytest.param("numpy", "2.1.3", id="numpy without matvec"),
        pytest.param("django-storages", "1.14.5", id="django-storages before 1.14.6"),
        pytest.param("pydantic", "2.13.5", id="pydantic whose deferred model build is not thread-safe"),
        pytest.param("skl2onnx", "1.19.1", id="skl2onnx that cannot convert trees on current protobuf"),
        pytest.param("django", "5.2", id="django that logs request paths unescaped"),
        pytest.param("prometheus-client", "0.22.1", id="prometheus-client without CONTENT_TYPE_PLAIN_0_0_4"),
        pytest.param("reportlab", "4.2.5", id="reportlab without TTFont.unregister"),
    ],
)
def test_declared_bounds_exclude_broken_versions(name, broken_version):
    declared_requirements = [
        *PROJECT_METADATA["dependencies"],
        *chain(*PROJECT_METADATA["optional-dependencies"].values()),
    ]
    (requirement,) = (
        requirement for requirement in map(Requirement, declared_requirements) if requirement.name == name
    )
    assert broken_version not in requirement.specifier
