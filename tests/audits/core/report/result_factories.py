"""Cached results of small simulated studies, shared by the report tests."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from audits.core.report.document_model import Table
from audits.core.report.registration import Registration
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.simulation import Scenario, simulate
from registry.core.cohorts.cohort import COMPETING, NO_EVENT
from registry.core.specs.plan import Hypothesis, Plan

LONG_NAME = " ".join(["Wielośrodkowe badanie Αθήνα Москва 北京协和医院 <b>R&D</b>"] * 4)
REGISTRATION = Registration(
    study="PS-TEST",
    authors=["The investigator"],
    locked_at=datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
    unblinded_at=datetime(2026, 3, 9, 14, 0, tzinfo=UTC),
    plan_digest="ab" * 32,
    signature_digest="cd" * 32,
)
_INPUTS_BY_RESULTS_ID = {}


def _evaluate_inputs(inputs):
    results = assess(inputs)
    _INPUTS_BY_RESULTS_ID[id(results)] = inputs
    return results


def release_results(results, min_cell_size=5):
    """Return `results`, which must come from this module, after disclosure control at `min_cell_size`."""
    return apply_disclosure_control(
        results, build_patient_table(_INPUTS_BY_RESULTS_ID[id(results)]), min_cell_size=min_cell_size
    )


def _simulate_inputs(plan=(), **scenario):
    inputs = simulate(Scenario(**{"patients": 200, "features": 80, "development": 60, "resamples": 100} | scenario))
    return replace(inputs, plan=Plan.model_validate(inputs.plan.to_document() | dict(plan)))


@cache
def get_prognostic_results():
    """Return results with two horizons, a comparator, a target mix and two thresholds."""
    target_mix = {"receptor": {"negative": 0.25, "positive": 0.75}}
    plan = {
        "horizons": ["5 years", "18 months"],
        "thresholds": [0.4, 0.2],
        "target_mix": target_mix,
        "comparator": "itself",
    }
    inputs = _simulate_inputs(plan, sites=3)
    return _evaluate_inputs(replace(inputs, comparator=inputs.signature))


@cache
def get_trial_results():
    return _evaluate_inputs(_simulate_inputs(trial=True, patients=400, sites=1))


@cache
def get_flawed_results():
    return _evaluate_inputs(
        _simulate_inputs(endpoint="binary", cohorts=2, features=300, flaws={"duplicate-samples": 12})
    )


@cache
def get_tiny_results():
    return _evaluate_inputs(_simulate_inputs(patients=16, replicates=0))


@cache
def get_competing_results():
    inputs = _simulate_inputs(sites=1)
    (cohort,) = inputs.cohorts
    outcome = cohort.outcomes["relapse"]
    status = outcome.status.copy()
    status[(status == NO_EVENT) & (outcome.years < 4)] = COMPETING
    endpoint = cohort.spec.endpoints["relapse"].model_copy(update={"competing": ("died",)})
    spec = cohort.spec.model_copy(update={"endpoints": {"relapse": endpoint}})
    cohort = replace(cohort, spec=spec, outcomes={"relapse": replace(outcome, status=status)})
    return _evaluate_inputs(replace(inputs, cohorts=(cohort,)))


@cache
def get_crowded_results():
    """Return results with 30 sites, 20 hypotheses, and long names in four scripts."""
    hypotheses = [
        Hypothesis(
            id=f"{index} {LONG_NAME[: index * 4]}",
            role="primary",
            metric="risk",
            where={"group": LONG_NAME + "1"},
            above=index / 25,
        )
        for index in range(1, 21)
    ]
    inputs = _simulate_inputs({"title": LONG_NAME, "hypotheses": hypotheses}, sites=30, patients=450, endpoint="binary")
    (cohort,) = inputs.cohorts
    sites = cohort.provenance["site"].cat.rename_categories(lambda site: f"{LONG_NAME[:70]} {site}")
    cohort = replace(
        cohort, spec=cohort.spec.model_copy(update={"name": LONG_NAME}), provenance=cohort.provenance.assign(site=sites)
    )
    groups = inputs.signature.groups.model_copy(update={"labels": (LONG_NAME + "0", LONG_NAME + "1")})
    signature = inputs.signature.model_copy(update={"name": LONG_NAME, "population": LONG_NAME * 20, "groups": groups})
    return _evaluate_inputs(replace(inputs, signature=signature, cohorts=(cohort,)))


RESULT_FACTORIES = [
    get_prognostic_results,
    get_trial_results,
    get_flawed_results,
    get_tiny_results,
    get_competing_results,
    get_crowded_results,
]


def mark_as_real(results, **spec_fields):
    """Return `results` with `simulated=False` and `spec_fields` set in each cohort's spec."""
    update = {"simulated": False} | spec_fields
    cohorts = [cohort.model_copy(update={"spec": cohort.spec.model_copy(update=update)}) for cohort in results.cohorts]
    return results.model_copy(update={"cohorts": cohorts})


def get_section(report, key):
    return next(candidate for candidate in report.sections if candidate.key == key)


def list_tables(blocks):
    return [block for block in blocks if isinstance(block, Table)]
