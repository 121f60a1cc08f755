"""Bias of complete cross-validation, and the replay's accuracy in distinguishing valid claims from inflated ones.

Run `python -m benchmarks.development`. It prints Markdown tables, from simulated cohorts. Name some of
`pure_noise`, `planted_signal`, `replays`, `other_methods` and `planted_module` to run only those.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
import numpy as np
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    LeaveOneOut,
    StratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.synthetic_cohorts import (
    MODULE_SIZE,
    simulate_cohort_series,
    simulate_module_cohort,
    simulate_noise_cohort,
)
from evaluations.core.training.cross_validation import compare_validation_schemes, compute_mean_discrimination
from evaluations.core.training.develop import develop_model
from evaluations.core.training.performance import compute_discrimination
from evaluations.core.training.recipe_validation import fit_all_patients, prepare_dataset
from evaluations.core.training.replay import replay_recipe
from registry.core.base.progress import ignore_progress
from registry.core.cohorts.cohort import Cohort
from registry.core.cohorts.pooling import pool_cohorts
from registry.core.specs.recipe import Recipe
from registry.core.specs.signature import Signature

ENDPOINTS = {"response": "AUC", "relapse": "C"}
SELECTED_FEATURE_COUNT = 20
TableRow = Sequence[object]


def make_recipe(**validation: int) -> Recipe:
    select = {"kind": "univariate", "top": SELECTED_FEATURE_COUNT}
    return Recipe.model_validate({"select": select, "learner": {"kind": "ridge"}, "validation": validation})


def format_mean(measurements: Iterable[float]) -> str:
    array = np.fromiter(measurements, float)
    return f"{array.mean():.3f} ± {stats.sem(array):.3f}"


def tabulate_null_performance(seed_count: int = 400) -> Iterator[TableRow]:
    yield "80 × 4,000, pure noise", "resubstitution", "selection outside", "complete", "p ≤ 0.05", "uniformity, χ² p"
    for endpoint, metric in ENDPOINTS.items():
        runs = [
            develop_model(
                make_recipe(repeats=2, permutations=19, seed=seed), simulate_noise_cohort(80, 4000, seed=seed), endpoint
            ).results.estimates[:3]
            for seed in range(seed_count)
        ]
        ranks = np.array([round(run[2].p * 20) for run in runs])
        uniformity_p = stats.chisquare(np.bincount(ranks - 1, minlength=20)).pvalue
        means = (format_mean(result.estimate for result in approach) for approach in zip(*runs, strict=True))
        yield metric, *means, f"{np.mean(ranks == 1):.1%}", f"{uniformity_p:.2f}"


def tabulate_signal_performance(seed_count: int = 50) -> Iterator[TableRow]:
    yield "ten planted features of 4,000", "selection outside", "complete, 5 folds", "10 folds", "4,000 new patients"
    for patient_count, shift in ((80, 1), (200, 0.6)):
        for endpoint, metric in ENDPOINTS.items():
            test_dataset = prepare_dataset(
                make_recipe(), simulate_noise_cohort(4000, 4000, seed=10**6, shift=shift), endpoint
            )
            rows = []
            for seed in range(seed_count):
                cohort = simulate_noise_cohort(patient_count, 4000, seed=seed, shift=shift)
                five_fold_development, ten_fold_development = (
                    develop_model(make_recipe(folds=fold_count, repeats=2, permutations=0), cohort, endpoint)
                    for fold_count in (5, 10)
                )
                [test_performance] = compute_discrimination(
                    test_dataset,
                    test_dataset.all_rows,
                    five_fold_development.model.compute_margins(test_dataset, test_dataset.all_rows),
                )
                rows.append(
                    [
                        *(
                            result.estimate
                            for result in (
                                *five_fold_development.results.estimates[1:3],
                                ten_fold_development.results.estimates[2],
                            )
                        ),
                        test_performance,
                    ]
                )
            yield f"{metric}, {patient_count} patients, {shift} SD", *map(format_mean, zip(*rows, strict=True))


def compute_claims(cohort: Cohort, seed: int) -> dict[str, tuple[str, float]]:
    """Return the AUCs that other authors would report for `cohort`, using scikit-learn's defaults.

    `seed` seeds their cross-validation folds, which differ from Prespec's.
    """
    feature_values, outcome_status = cohort.matrix.values, cohort.outcomes["response"].status
    pipeline = make_pipeline(SelectKBest(k=SELECTED_FEATURE_COUNT), StandardScaler(), LogisticRegression())

    def cross_validate_auc(folds: Any, matrix: Any = feature_values) -> float:
        return float(cross_val_score(pipeline, matrix, outcome_status, cv=folds, scoring="roc_auc").mean())

    ten_fold_splitter = StratifiedKFold(10, shuffle=True, random_state=seed)
    leave_one_out_scores = cross_val_predict(
        pipeline, feature_values, outcome_status, cv=LeaveOneOut(), method="decision_function"
    )
    pooled_auc = stats.mannwhitneyu(
        leave_one_out_scores[outcome_status == 1], leave_one_out_scores[outcome_status == 0]
    ).statistic / (outcome_status.sum() * (1 - outcome_status).sum())
    return {
        "nested 10-fold": ("cross-validation", cross_validate_auc(ten_fold_splitter)),
        "nested leave-one-out": ("cross-validation", float(pooled_auc)),
        "nested split": ("split", cross_validate_auc(StratifiedShuffleSplit(1, test_size=0.3, random_state=seed))),
        "selection outside": (
            "cross-validation",
            cross_validate_auc(
                ten_fold_splitter, SelectKBest(k=SELECTED_FEATURE_COUNT).fit_transform(feature_values, outcome_status)
            ),
        ),
    }


def is_flagged(cohort: Cohort, method: str, auc: float) -> bool:
    internal_validation = {"method": method, "selection": "inside", "claims": {"auc": auc}}
    signature = Signature.model_validate(
        {
            "name": "Simulated score",
            "purpose": "diagnostic",
            "population": "Simulated patients",
            "steps": [{"name": "score", "kind": "linear", "weights": {"G0": 1}}],
            "development": {
                "endpoint": "response",
                "recipe": make_recipe(),
                "internal_validation": internal_validation,
            },
        }
    )
    [claim] = replay_recipe(signature, cohort).claims
    return claim.claimed > claim.reach


def tabulate_replay_flags(seed_count: int = 50) -> Iterator[TableRow]:
    yield "claims flagged", "nested 10-fold", "nested leave-one-out", "nested split", "selection outside", "optimism"
    for patient_count, shift in ((80, 0), (80, 0.8), (40, 0)):
        flags, excess = [], []
        for seed in range(seed_count):
            cohort = simulate_noise_cohort(patient_count, 2000, seed=seed, shift=shift)
            claims_by_method = compute_claims(cohort, seed)
            flags.append([is_flagged(cohort, *claim) for claim in claims_by_method.values()])
            excess.append(claims_by_method["selection outside"][1] - claims_by_method["nested 10-fold"][1])
        signal_label = f"{shift} SD" if shift else "noise"
        flag_rates = (f"{rate:.0%}" for rate in np.mean(flags, axis=0))
        yield f"{patient_count} × 2,000, {signal_label}", *flag_rates, f"{np.mean(excess):.2f}"


def compare_schemes(cohort: Cohort, endpoint: str, **recipe_fields: Any) -> tuple[list[float], set[str]]:
    """Return the three estimates of the recipe `recipe_fields` for `endpoint`, and the genes of its final model."""
    recipe = Recipe.model_validate({"learner": {"kind": "ridge"}, "validation": {"repeats": 1}} | recipe_fields)
    dataset = prepare_dataset(recipe, cohort, endpoint)
    model = fit_all_patients(recipe, dataset).model
    repeats_by_approach = compare_validation_schemes(recipe, dataset, model, ignore_progress)
    estimates = [compute_mean_discrimination(dataset, repeats) for repeats in repeats_by_approach.values()]
    return estimates, {dataset.pool.names[column] for column in model.columns}


def tabulate_other_methods(seed_count: int = 100) -> Iterator[TableRow]:
    yield "pure noise, 1,000 features", "resubstitution", "selection outside", "complete"
    select = {"kind": "univariate", "top": SELECTED_FEATURE_COUNT}
    estimates_by_label = defaultdict(list)
    for seed in range(seed_count):
        cohort, edges = simulate_module_cohort(100, 1000, seed=seed, shift=0)
        search = {"kind": "subnetwork", "network": edges, "top": 10}
        for endpoint, metric in ENDPOINTS.items():
            estimates_by_label[f"subnetworks, {metric}"].append(compare_schemes(cohort, endpoint, select=search)[0])
        for kind, settings in (
            ("random_forest", {"trees": 20}),
            ("gradient_boosting", {"trees": 20}),
            ("linear_svm", {}),
        ):
            estimates = compare_schemes(cohort, "response", select=select, learner={"kind": kind, **settings})[0]
            estimates_by_label[f"`{kind}`, AUC"].append(estimates)
        pooled_cohort = pool_cohorts(simulate_cohort_series(60, 1000, seed=seed, shift=0))
        for unit in ("cohort", "patient"):
            estimates = compare_schemes(
                pooled_cohort, "response", select=select, validation={"by": unit, "repeats": 1}
            )[0]
            estimates_by_label[f"three cohorts, by {unit}, AUC"].append(estimates)
    for label, runs in estimates_by_label.items():
        yield label, *map(format_mean, zip(*runs, strict=True))


def tabulate_module_recovery(seed_count: int = 50) -> Iterator[TableRow]:
    yield (
        "a module of 8 in 1,000 genes",
        "recall",
        "precision",
        "complete AUC",
        "recall of the top 8 genes",
        "their AUC",
    )
    module_genes = {f"G{index}" for index in range(MODULE_SIZE)}
    for shift in (0.4, 0.6):
        rows = []
        for seed in range(seed_count):
            cohort, edges = simulate_module_cohort(200, 1000, seed=seed, shift=shift)
            estimates, genes = compare_schemes(
                cohort, "response", select={"kind": "subnetwork", "network": edges, "top": 1}
            )
            top_estimates, top_genes = compare_schemes(
                cohort, "response", select={"kind": "univariate", "top": MODULE_SIZE}
            )
            found_count, top_count = len(genes & module_genes), len(top_genes & module_genes)
            rows.append(
                (
                    found_count / MODULE_SIZE,
                    found_count / len(genes),
                    estimates[2],
                    top_count / MODULE_SIZE,
                    top_estimates[2],
                )
            )
        yield f"200 patients, {shift} SD", *map(format_mean, zip(*rows, strict=True))


@click.command()
@click.argument("names", nargs=-1)
def main(names: tuple[str, ...]) -> None:
    tables = {
        "pure_noise": tabulate_null_performance,
        "planted_signal": tabulate_signal_performance,
        "replays": tabulate_replay_flags,
        "other_methods": tabulate_other_methods,
        "planted_module": tabulate_module_recovery,
    }
    for name, tabulate in tables.items():
        if names and name not in names:
            continue
        for index, row in enumerate(tabulate()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|", " --- |" * len(row))
        print()


if __name__ == "__main__":
    main()
