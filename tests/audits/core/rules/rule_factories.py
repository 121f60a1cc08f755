"""Factories and modifiers for small simulated studies, and their findings indexed by rule."""

from dataclasses import replace
from functools import cache

import numpy as np

from audits.core.engine import assess, run_preflight_checks
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.simulation import Scenario, simulate
from registry.core.cohorts.cohort import Matrix


def make_inputs(*flaws, **settings):
    defaults = {"features": 200, "development": 80, "resamples": 100, "seed": 7, "flaws": dict.fromkeys(flaws)}
    return simulate(Scenario(**defaults | settings))


def index_findings(results):
    return {finding.rule: finding for finding in results.findings}


def run_audit(inputs, history=None):
    results = assess(inputs, history)
    assert not results.probes.failed
    return index_findings(results)


def run_preflight(inputs, history=None):
    return index_findings(run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts], history))


@cache
def audit_planted_flaws(*flaws, **settings):
    return run_audit(make_inputs(*flaws, **settings))


def list_flagged(findings):
    return {rule for rule, finding in findings.items() if finding.status == "flagged"}


def replace_spec_fields(spec, **fields):
    return type(spec).model_validate(spec.to_document() | fields)


def replace_plan(inputs, **fields):
    return replace(inputs, plan=replace_spec_fields(inputs.plan, **fields))


def replace_signature(inputs, **fields):
    return replace(inputs, signature=replace_spec_fields(inputs.signature, **fields))


def replace_cohort(inputs, **fields):
    return replace(inputs, cohorts=(replace(inputs.cohorts[0], **fields),))


def replace_cohort_spec(inputs, **fields):
    return replace_cohort(inputs, spec=replace_spec_fields(inputs.cohorts[0].spec, **fields))


def replace_values(inputs, transform):
    matrix = inputs.cohorts[0].matrix
    return replace_cohort(inputs, matrix=Matrix(matrix.features, transform(matrix.values.copy())))


def copy_rows(inputs, sources, targets):
    """Return `inputs` with the validation matrix's rows `targets` overwritten by noisy copies of rows `sources`."""

    def overwrite_rows(feature_values):
        feature_values[targets] = feature_values[sources] + np.random.default_rng(0).normal(
            0, 0.1, feature_values[sources].shape
        )
        return feature_values

    return replace_values(inputs, overwrite_rows)
