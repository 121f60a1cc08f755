"""Tests that every rule, step, learner, metric and command that is defined is also registered, and the reverse."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import get_args

import click
import pytest

from audits.core.findings import Family
from audits.core.rules import RULES
from audits.core.rules.base import declare_rule
from evaluations.core.metrics import METRICS, Metric
from evaluations.core.training.learners import LEARNERS
from evaluations.core.training.selection import SELECTORS
from prespec import cli
from registry.core.specs import recipe
from registry.core.steps import STEP_CLASSES
from registry.core.steps.base import Step

VERSION_1_RESULTS = Path(__file__).parent / "audits/overlap/version_1/everyone.json"


def list_module_names(package_name):
    return [module.name for module in pkgutil.iter_modules(import_module(package_name).__path__)]


def list_module_attributes(package_name):
    modules = [import_module(f"{package_name}.{name}") for name in list_module_names(package_name)]
    return [value for module in modules for value in vars(module).values()]


def test_every_rule_module_is_registered_under_its_name():
    expected = [
        (family, name.replace("_", "-"))
        for family in get_args(Family)
        for name in list_module_names(f"audits.core.rules.{family}")
    ]
    assert [(rule.family, rule.slug) for rule in RULES] == expected


def test_no_stored_rule_slug_was_renamed():
    stored_slugs = {finding["rule"] for finding in json.loads(VERSION_1_RESULTS.read_text())["findings"]}
    assert set() < stored_slugs <= {rule.slug for rule in RULES}


@pytest.mark.parametrize("arguments", [{"diagnostic": "renamed"}, {"value_sources": ["auc", "renamed"]}])
def test_rule_with_unknown_diagnostic_or_metric_is_rejected(arguments):
    with pytest.raises(LookupError, match="'renamed'"):
        declare_rule("Title", **arguments)


def test_every_step_class_is_registered():
    classes = {value for value in list_module_attributes("registry.core.steps") if isinstance(value, type)}
    assert {cls for cls in classes if issubclass(cls, Step) and "kind" in cls.model_fields} == set(STEP_CLASSES)


def test_every_metric_is_registered_once():
    collections = [value for value in list_module_attributes("evaluations.core.metrics") if isinstance(value, tuple)]
    names = [member.name for collection in collections for member in collection if isinstance(member, Metric)]
    assert sorted(names) == sorted(METRICS)


@pytest.mark.parametrize(("spec_union", "functions"), [(recipe.Learner, LEARNERS), (recipe.Selection, SELECTORS)])
def test_every_learner_and_selection_kind_has_a_function(spec_union, functions):
    spec_classes = get_args(get_args(spec_union)[0])
    assert {kind for cls in spec_classes for kind in get_args(cls.model_fields["kind"].annotation)} == functions.keys()


def test_every_command_module_is_registered():
    names = [name.replace("_", "-") for name in list_module_names("prespec.cli") if not name.startswith("_")]
    assert list(cli.COMMANDS) == sorted(names)
    assert all(isinstance(cli.main.get_command(click.Context(cli.main), name), click.Command) for name in names)


def test_command_whose_module_was_renamed_raises(monkeypatch):
    monkeypatch.setattr(cli, "COMMANDS", ("renamed",))
    with pytest.raises(ModuleNotFoundError, match=r"prespec\.cli\.renamed"):
        cli.main.get_command(click.Context(cli.main), "renamed")
