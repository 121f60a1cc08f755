from dataclasses import replace

import numpy as np
import pytest

from audits.core.rules import RuleContext
from audits.core.rules.leakage.selection_outside_cv import selection_outside_cv
from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.diagnostics.schemas import Diagnostics
from evaluations.core.results import Evaluation
from evaluations.core.training.cross_validation import compute_mean_discrimination, run_leave_one_out
from evaluations.core.training.develop import develop_model
from evaluations.core.training.recipe_validation import prepare_dataset
from evaluations.core.training.replay import replay_recipe
from registry.core.specs.loader import parse_spec
from registry.core.specs.signature import Signature
from tests.evaluations.core.training.recipes import make_recipe

RECIPE = make_recipe({"folds": 5}, select={"kind": "univariate", "top": 5})
NOISE_COHORT = simulate_noise_cohort(80, 2000, seed=1)


def run_rule(cohort=NOISE_COHORT, *, blind=False, overrides=(), **validation_fields):
    development_document = {
        "cohort": "cohort.yaml",
        "endpoint": "response",
        "recipe": RECIPE.to_document(),
        "internal_validation": {"method": "cross-validation", "selection": "inside"} | validation_fields,
    }
    step = {"name": "score", "kind": "linear", "weights": {f"G{gene}": 1 for gene in range(5)}}
    signature_fields = {"name": "Score", "purpose": "diagnostic", "population": "Simulated", "steps": [step]}
    signature = parse_spec(Signature, signature_fields | {"development": development_document | dict(overrides)})
    probes = Diagnostics(replay=replay_recipe(signature, cohort.remove_outcomes() if blind else cohort))
    evaluation = None if blind else Evaluation.model_construct()
    unused_fields = {"plan": None, "cohorts": [], "totals": [], "flow": None, "power": []}
    return selection_outside_cv(RuleContext(signature=signature, probes=probes, evaluation=evaluation, **unused_fields))


@pytest.mark.parametrize("endpoint", ["response", "relapse"])
def test_selection_outside_claim_is_flagged_and_complete_claim_passes(endpoint):
    reseeded_recipe = RECIPE.model_copy(
        update={"validation": RECIPE.validation.model_copy(update={"seed": 7, "folds": 10})}
    )
    _, outside_estimate, complete_estimate = develop_model(reseeded_recipe, NOISE_COHORT, endpoint).results.estimates[
        :3
    ]
    finding = run_rule(claims={outside_estimate.metric: outside_estimate.estimate}, overrides={"endpoint": endpoint})
    assert (finding.status, finding.severity, finding.basis) == ("flagged", "major", "verified")
    assert finding.evidence["shortcut"] == "selection-outside"
    finding = run_rule(claims={complete_estimate.metric: complete_estimate.estimate}, overrides={"endpoint": endpoint})
    assert (finding.status, finding.basis) == ("passed", "verified")


def test_leave_one_out_claim_that_is_high_by_chance_passes():
    def compute_leave_one_out_auc(cohort):
        data = prepare_dataset(RECIPE, cohort, "response")
        return compute_mean_discrimination(data, run_leave_one_out(RECIPE, data))

    best_cohort = max((simulate_noise_cohort(40, 500, seed=seed) for seed in range(20)), key=compute_leave_one_out_auc)
    assert compute_leave_one_out_auc(best_cohort) > 0.75
    assert run_rule(best_cohort, claims={"auc": compute_leave_one_out_auc(best_cohort)}).status == "passed"


def test_high_claim_supported_by_replay_passes():
    assert run_rule(simulate_noise_cohort(80, 2000, seed=1, shift=2), claims={"auc": 0.99}).status == "passed"


def test_evidence_identifies_resubstitution_or_no_biased_scheme():
    no_selection_fields = {"recipe": {"learner": {"kind": "compound_covariate"}}}
    assert (
        run_rule(simulate_noise_cohort(80, 300, seed=1), claims={"auc": 0.98}, overrides=no_selection_fields).evidence[
            "shortcut"
        ]
        == "resubstitution"
    )
    finding = run_rule(simulate_noise_cohort(200, 20, seed=1), claims={"auc": 0.98})
    assert (finding.status, finding.evidence["shortcut"]) == ("flagged", None)


def test_split_sample_has_higher_limit_than_cross_validation():
    upper_limits = {
        method: run_rule(method=method, claims={"auc": 0.5}).evidence["reach"]
        for method in ("split", "cross-validation")
    }
    assert upper_limits["split"] > upper_limits["cross-validation"]


def test_majority_class_accuracy_passes():
    rare_event_cohort = simulate_noise_cohort(100, 2000, seed=1, prevalence=0.2)
    assert run_rule(rare_event_cohort, claims={"accuracy": 0.8}).status == "passed"
    assert run_rule(rare_event_cohort, claims={"accuracy": 0.95}).status == "flagged"
    assert run_rule(rare_event_cohort, claims={"sensitivity": 0.98, "specificity": 0.1}).status == "passed"
    assert run_rule(rare_event_cohort, claims={"sensitivity": 0.9, "specificity": 0.85}).status == "flagged"


def test_replay_uses_only_training_arm():
    trial = replace(NOISE_COHORT, arm=(np.arange(80) < 30).astype(np.int64))
    assert run_rule(trial, claims={"auc": 0.5}, overrides={"trained_on_arm": "control"}).evidence["patients"] == 50


@pytest.mark.parametrize("options", [{"overrides": {"recipe": None}}, {"claims": {"auc": 0.5}}, {"blind": True}])
def test_declared_selection_outside_is_flagged_regardless_of_replay(options):
    finding = run_rule(selection="outside", **options)
    assert (finding.status, finding.basis) == ("flagged", "declared")


def test_declaration_without_replay_passes_with_declared_basis():
    finding = run_rule(claims={"auc": 0.99}, overrides={"recipe": None})
    assert (finding.status, finding.basis) == ("passed", "declared")


@pytest.mark.parametrize(
    ("expected_text", "options"),
    [
        ("does not say how", {"overrides": {"internal_validation": None}}),
        ("does not say when", {"selection": None}),
        ("needs the outcomes", {"claims": {"auc": 0.99}, "blind": True}),
        ("No claim can be replayed", {"claims": {"sensitivity": 0.99, "auc": 95}}),
        ("no endpoint 'death'", {"claims": {"auc": 0.99}, "overrides": {"endpoint": "death"}}),
        ("specify the endpoint", {"claims": {"auc": 0.99}, "overrides": {"endpoint": None}}),
        ("too few events", {"claims": {"auc": 0.99}, "cohort": simulate_noise_cohort(8, 20, seed=1)}),
        (
            "only the signature's own features",
            {"claims": {"auc": 0.9}, "cohort": simulate_noise_cohort(80, 5, seed=1, shift=1)},
        ),
    ],
)
def test_not_checked_finding_gives_reason_and_advice(expected_text, options):
    finding = run_rule(**options)
    assert finding.status == "not-checked"
    assert expected_text in finding.summary
    assert finding.advice


def test_replay_over_cost_limit_is_skipped():
    expensive_recipe = {"learner": {"kind": "tgd", "steps": [9999, 10000]}, "validation": {"folds": 20}}
    assert "too large" in run_rule(claims={"auc": 0.99}, overrides={"recipe": expensive_recipe}).summary


def test_rule_is_not_applicable_to_resubstitution():
    assert run_rule(method="resubstitution", claims={"auc": 1}).status == "not-applicable"
