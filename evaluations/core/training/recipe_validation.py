"""Validation of a recipe against a cohort."""

from collections.abc import Iterable, Iterator

import numpy as np

from evaluations.core.endpoints import get_outcome_type
from evaluations.core.training.candidates import MAX_DIRAC_GENES
from evaluations.core.training.dataset import Dataset, build_dataset
from evaluations.core.training.fitting import RecipeFit, fit_recipe
from evaluations.core.training.folds import build_repeated_splits
from evaluations.core.training.learners import LEARNERS
from evaluations.core.training.selection import SELECTORS, select_features
from registry.core.base.array_types import BoolArray
from registry.core.base.errors import InputError, Problem, ProblemCollector, suggest_closest_match
from registry.core.cohorts.cohort import MISSING, Cohort
from registry.core.cohorts.pooling import list_members
from registry.core.specs.recipe import Centroid, Dirac, Intersection, Pairs, Recipe, TestKind, Univariate

MIN_TRAINING_CLASS_SIZE = 2
_EMPTY_MODEL_HINTS = {
    "lasso": "Lower the `penalty`, or give a list to tune.",
    "elastic_net": "Lower the `penalty`, or give a list to tune.",
    "centroid": "The learner requires 3 non-constant features, and both events and non-events at the `horizon`.",
    "pairs": "The learner requires 2 features whose rank order differs between the outcome classes.",
    "random_forest": "Lower `min_leaf_size`. The learner requires both events and non-events at the `horizon`.",
    "gradient_boosting": "Lower `min_leaf_size`. The learner requires both events and non-events at the `horizon`.",
    "linear_svm": "The learner requires a non-constant feature, and both events and non-events at the `horizon`.",
    "dirac": "The learner requires 2 genes in a pathway whose majority rank order differs between the outcome classes.",
}


def prepare_dataset(
    recipe: Recipe, cohort: Cohort, endpoint: str, arm: str | None = None, is_duplicate: BoolArray | None = None
) -> Dataset:
    """Return the dataset for `recipe` and `endpoint` from `cohort`, excluding the specimens in `is_duplicate`.

    It is restricted to `arm` if that is set. Raise InputError with every problem that prevents cross-validation.
    """
    problems = ProblemCollector()
    problems.add(*_find_design_problems(recipe, cohort, endpoint))
    problems.add(*_find_endpoint_problems(recipe, cohort, endpoint), *_find_missing_declarations(recipe, cohort, arm))
    problems.raise_if_any()
    dataset = build_dataset(recipe, cohort, endpoint, arm, is_duplicate)
    problems.add(*_find_size_problems(recipe, dataset), *_find_data_type_problems(recipe, dataset))
    problems.raise_if_any()
    return dataset


def fit_all_patients(recipe: Recipe, dataset: Dataset) -> RecipeFit:
    """Fit `recipe` on all patients in `dataset`. Raise InputError if the fitted model has no predictors."""
    [final_fit] = fit_recipe(recipe, dataset, [dataset.all_rows])
    uses_covariates = final_fit.model.covariates.any() or len(final_fit.model.input_terms)
    if len(final_fit.model.columns) or (not len(dataset.candidates) and uses_covariates):
        return final_fit
    for step_number, step in enumerate(recipe.select, 1):
        if not any(map(len, select_features(recipe.select[:step_number], dataset, [dataset.all_rows])[0])):
            candidate_count = len(dataset.candidates)
            message = (
                f"Step {step_number} of the selection ({step.kind}) leaves none of {candidate_count:,} candidates."
            )
            raise InputError(Problem("empty-selection", message, "Increase `p`, or select by `top`.", key="select"))
    kind = recipe.learner.kind
    hint = _EMPTY_MODEL_HINTS.get(kind, "The learner requires a non-constant feature or covariate.")
    raise InputError(Problem("empty-model", f"The learner ({kind}) selected no features.", hint, key="learner"))


def _list_tests(recipe: Recipe) -> list[tuple[TestKind | None, str | None]]:
    """Return the kind and the endpoint of each univariate test of `recipe`. None denotes the default."""
    tests = [(step.test, step.endpoint) for step in recipe.select if isinstance(step, Univariate)]
    tests += [
        (test.kind, test.endpoint) for step in recipe.select if isinstance(step, Intersection) for test in step.tests
    ]
    return tests


def _find_design_problems(recipe: Recipe, cohort: Cohort, main_endpoint: str) -> Iterator[Problem]:
    """Yield a problem for each design of `cohort` that the unweighted, untruncated fits of `recipe` would ignore."""
    endpoints = {main_endpoint, *(endpoint for _, endpoint in _list_tests(recipe))}
    for spec in (member.spec for member in list_members(cohort)):
        if spec.sampling:
            message = f"Development does not support sampling weights or matched sets, which '{spec.name}' declares."
            yield Problem("unsupported-design", message, "Develop on a cohort without `sampling`.")
        for name, endpoint in spec.endpoints.items():
            if name in endpoints and endpoint.entry_column:
                message = f"Development does not support delayed entry, which '{spec.name}' declares for '{name}'."
                yield Problem("unsupported-design", message, "Develop on an endpoint without `entry`.")


def _find_endpoint_problems(recipe: Recipe, cohort: Cohort, main_endpoint: str) -> Iterator[Problem]:
    for kind, test_endpoint in [(None, main_endpoint), *_list_tests(recipe)]:
        name = test_endpoint or main_endpoint
        if name not in cohort.outcomes:
            hint = (
                suggest_closest_match(name, cohort.outcomes)
                or f"Its endpoints: {', '.join(cohort.outcomes) or 'none'}."
            )
            yield Problem("unknown-endpoint", _describe_absence(cohort, f"endpoint '{name}'"), hint)
        elif (cohort.outcomes[name].status == MISSING).all():
            yield Problem(
                "too-few-events", f"The endpoint '{name}' is missing for every patient.", "Use another endpoint."
            )
        elif name == main_endpoint and not kind and (problems := _find_unsupported_kinds(recipe, cohort, name)):
            yield from problems
            return
        elif kind and kind not in get_outcome_type(cohort.outcomes[name]).training.test_kinds:
            message = f"The `{kind}` test does not apply to the type of the endpoint '{name}'."
            test_kinds = _format_kinds(get_outcome_type(cohort.outcomes[name]).training.test_kinds)
            yield Problem("wrong-test", message, f"Use {test_kinds}, or name another `endpoint`.", key="select")


def _find_unsupported_kinds(recipe: Recipe, cohort: Cohort, endpoint: str) -> list[Problem]:
    """Return a problem for each learner or selection step of `recipe` that cannot predict `endpoint` of `cohort`."""
    supported_kinds = get_outcome_type(cohort.outcomes[endpoint]).training.supported_kinds
    steps = [("learner", str(recipe.learner.kind), list(LEARNERS))]
    steps += [("select", step.kind, list(SELECTORS)) for step in recipe.select]
    return [
        Problem(
            "unsupported-endpoint",
            f"`{kind}` does not support the type of the endpoint '{endpoint}'.",
            f"Use {_format_kinds(alternatives)}."
            if (alternatives := [other_kind for other_kind in all_kinds if other_kind in supported_kinds])
            else "Use a binary or time-to-event endpoint.",
            key=key,
        )
        for key, kind, all_kinds in steps
        if kind not in supported_kinds
    ]


def _format_kinds(kinds: Iterable[str]) -> str:
    return " or ".join(f"`{kind}`" for kind in kinds)


def _describe_absence(cohort: Cohort, subject: str) -> str:
    """Return a sentence stating that `cohort` lacks `subject`, such as "feature matrix"."""
    if len(list_members(cohort)) > 1:
        return f"The development cohorts do not all have the same kind of {subject}."
    return f"The cohort has no {subject}."


def _find_missing_declarations(recipe: Recipe, cohort: Cohort, arm: str | None) -> Iterator[Problem]:
    group_by = recipe.validation.by
    if group_by == "cohort" and len(list_members(cohort)) == 1:
        message = "The recipe holds out whole cohorts, but there is only one development cohort."
        hint = "Give several cohorts, or set `validation.by` to `patient` or `site`."
        yield Problem("one-block", message, hint, key="validation.by")
    if group_by in ("site", "batch") and group_by not in cohort.provenance:
        hint = f"Name its column under `provenance.{group_by}` in the cohort."
        yield Problem("no-provenance", _describe_absence(cohort, f"{group_by} column"), hint, key="validation.by")
    if arm and cohort.arm is None:
        yield Problem("no-arms", _describe_absence(cohort, f"{arm} arm"), "Declare its `treatment`.")
    if cohort.matrix is None and (recipe.select or recipe.standardize or not recipe.covariates):
        yield Problem("no-candidates", _describe_absence(cohort, "feature matrix"), "Declare one under `features`.")


def _find_data_type_problems(recipe: Recipe, dataset: Dataset) -> Iterator[Problem]:
    data_type_count, learner = len(dataset.pool.data_types), recipe.learner
    if not data_type_count and any(isinstance(step, Univariate) and step.per for step in recipe.select):
        message = "`per: data_type` requires a cohort whose `features` is a mapping of data types."
        yield Problem("unknown-data-type", message, "Remove `per`.", key="select")
    has_common_scale = data_type_count <= 1 or recipe.standardize == "z-score" or recipe.subnetwork_search
    if not has_common_scale and isinstance(learner, Centroid | Pairs | Dirac):
        message = f"`{learner.kind}` compares a specimen's features with each other, but data types differ in scale."
        hint = "Name one data type under `candidates.data_types`, or use another learner."
        yield Problem("mixed-data-types", message, hint, key="learner")


def _find_size_problems(recipe: Recipe, dataset: Dataset) -> Iterator[Problem]:
    validation = recipe.validation
    class_masks = dataset.endpoint_type.training.get_required_classes(dataset.outcome)
    min_class_size = max(validation.folds, 3) if validation.by == "patient" and not validation.holdout else 3
    if undersized_classes := [class_name for class_name, mask in class_masks.items() if mask.sum() < min_class_size]:
        message = (
            f"There are too few {'events' if dataset.endpoint_type.has_events else 'patients'} for the folds: "
            f"at least {min_class_size} patients {undersized_classes[0]} are needed."
        )
        detail = f"There are {len(dataset):,} eligible patients."
        if dataset.event_count is not None:
            detail = f"Of {len(dataset):,} eligible patients, {dataset.event_count:,} had the event."
        hint = "Use fewer `folds`, or a larger cohort."
        yield Problem("too-few-events", message, hint, key="validation.folds", detail=detail)
    elif validation.by != "patient" and dataset.block_count < 2:
        message = f"All the patients belong to one {validation.by}, so none can be held out."
        yield Problem("one-block", message, "Set `validation.by` to `patient`.", key="validation.by")
    else:
        yield from _find_split_problems(recipe, dataset, np.array(list(class_masks.values())))
    sizes = [max(step.top) for step in recipe.select if step.top]
    if (
        isinstance(recipe.learner, Dirac)
        and not dataset.pool.pathways
        and min([len(dataset.candidates), *sizes]) > MAX_DIRAC_GENES
    ):
        message = f"DIRAC compares every pair of a pathway's genes, and accepts at most {MAX_DIRAC_GENES} genes."
        yield Problem("too-many-genes", message, "Set `candidates.gmt`, or select by `top` first.", key="learner")


def _find_split_problems(recipe: Recipe, dataset: Dataset, class_masks: np.ndarray) -> Iterator[Problem]:
    group_by = recipe.validation.by
    for splits in build_repeated_splits(dataset, recipe.validation):
        min_training_count = min(class_masks[:, split.training].sum(axis=1).min() for split in splits)
        test_counts = sum(class_masks[:, split.held_out].sum(axis=1) for split in splits)
        if min_training_count < MIN_TRAINING_CLASS_SIZE or not np.all(test_counts):
            holdout_unit = "patients" if group_by == "patient" else f"by {group_by}"
            message = f"Holding out {holdout_unit} leaves too few events or non-events in a training or test set."
            hint = (
                "Change `holdout`."
                if group_by == "patient"
                else f"The outcome is confounded with the {group_by}. Add data from another {group_by}."
            )
            yield Problem("too-few-events", message, hint, key="validation")
            return
