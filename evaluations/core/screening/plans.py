"""Screening of the columns that one plan reads. It also covers cohorts that were accepted without screening."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from evaluations.core.analyses.within_batch import BATCH_ROLES
from evaluations.core.data.plan_validation import SITE_VARIABLE
from evaluations.core.screening import OutcomeCopy
from evaluations.core.screening.cohorts import CohortScreen, mask_outcome_copies
from evaluations.core.screening.detection import DIAGNOSTIC_ACCURACY_LIMIT, PROGNOSTIC_ACCURACY_LIMIT
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import Cohort
from registry.core.formula.namespace import Column
from registry.core.formula.parser import parse_formula
from registry.core.readers.name_matching import match_names
from registry.core.scoring.input_matching import match_inputs
from registry.core.scoring.input_resolution import convert_to_column, list_read_columns
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.studies.inputs import StudyInputs

MODEL_KEYS = ("signature", "comparator")
PREDICTOR_KEYS = (*MODEL_KEYS, "covariates")
"""The keys whose columns may be accurate diagnostic tests. The other keys select or divide the patients."""
WITHIN_BATCH_METRICS = ("within_batch_auc", "within_batch_harrell_c")


def find_outcome_copies(inputs: StudyInputs) -> list[OutcomeCopy]:
    """Return the outcome copies that the plan of `inputs` reads from its validation cohorts."""
    return list(
        dict.fromkeys(outcome_copy for cohort in inputs.cohorts for outcome_copy in _iter_copies(inputs, cohort))
    )


def reject_outcome_copies(copies: Sequence[OutcomeCopy]) -> None:
    """Raise InputError with a problem for each of `copies`. It gives no count, level or direction."""
    if problems := [
        Problem(
            "outcome-copy",
            f"'{outcome_copy.column}' determines the endpoint '{outcome_copy.endpoint}' almost exactly, so the plan "
            "would read the outcome through it.",
            "Use only variables that were recorded at baseline, without knowledge of the outcome.",
            PLAN_FILE_NAME,
            key=outcome_copy.key,
        )
        for outcome_copy in copies
    ]:
        raise InputError(*problems)


def build_blind_inputs(inputs: StudyInputs) -> StudyInputs:
    """Return `inputs` with neither outcomes nor copies of them. Raise InputError if the plan reads such a copy."""
    reject_outcome_copies(find_outcome_copies(inputs))

    def mask_cohort(cohort: Cohort) -> Cohort:
        names = (name for names in _list_read_names(inputs, cohort).values() for name in names)
        covariates = list(cohort.covariates.columns)
        return mask_outcome_copies(
            cohort, [covariates[index] for index in match_names(names, covariates).indices.values()]
        )

    development_cohort = None if inputs.development is None else mask_cohort(inputs.development)
    return replace(
        inputs, cohorts=tuple(map(mask_cohort, inputs.cohorts)), development=development_cohort
    ).remove_outcomes()


def _list_read_names(inputs: StudyInputs, cohort: Cohort) -> dict[str, Sequence[str]]:
    """Return the names of the features and covariates that each key of the plan in `inputs` reads from `cohort`."""
    plan = inputs.plan
    names: dict[str, Sequence[str]] = {
        "signature": list_read_columns(inputs.signature, cohort),
        "comparator": list_read_columns(inputs.comparator, cohort) if inputs.comparator else (),
        "covariates": plan.covariates,
        "strata": plan.strata,
        "subgroups": plan.subgroups,
        "target_mix": list(plan.target_mix),
    }
    # Scoring reports a formula that does not parse.
    with suppress(ValueError):
        names["include"] = (
            list(dict.fromkeys(input_use.name for input_use in parse_formula(plan.include).iter_input_uses()))
            if plan.include
            else ()
        )
    return names


def _iter_copies(inputs: StudyInputs, cohort: Cohort) -> Iterator[OutcomeCopy]:
    if not cohort.outcomes:
        return
    cohort_screen, read_names = CohortScreen(cohort), _list_read_names(inputs, cohort)
    for key, names in read_names.items():
        is_diagnostic = key in PREDICTOR_KEYS and inputs.signature.purpose == "diagnostic"
        accuracy_limit = DIAGNOSTIC_ACCURACY_LIMIT if is_diagnostic else PROGNOSTIC_ACCURACY_LIMIT
        for name, endpoint in _iter_named_copies(cohort_screen, names, accuracy_limit, is_model=key in MODEL_KEYS):
            yield OutcomeCopy(key=key, column=name, endpoint=endpoint)
    if cohort.spec.treatment and (arm_endpoint := cohort_screen.find_arm_endpoint()):
        yield OutcomeCopy(key="cohorts", column=cohort.spec.treatment.column, endpoint=arm_endpoint)
    for key, role in _list_read_roles(inputs, read_names):
        if role in cohort.provenance and (
            role_endpoint := cohort_screen.find_endpoint(
                convert_to_column(cohort.provenance[role]), binary_limit=PROGNOSTIC_ACCURACY_LIMIT
            )
        ):
            yield OutcomeCopy(key=key, column=role, endpoint=role_endpoint)


def _list_read_roles(inputs: StudyInputs, read_names: dict[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Return each key of `inputs.plan` that divides patients by a provenance column, with that column's role.

    `read_names` is the result of `_list_read_names`.
    """
    roles = [
        (key, SITE_VARIABLE)
        for key, names in read_names.items()
        if key not in (*MODEL_KEYS, "include") and SITE_VARIABLE in names
    ]
    batch_roles = [role for role in BATCH_ROLES if any(role in cohort.provenance for cohort in inputs.cohorts)]
    for hypothesis in inputs.plan.hypotheses:
        if hypothesis.where.site or hypothesis.where.pooled == SITE_VARIABLE:
            roles.append(("hypotheses", SITE_VARIABLE))
        if hypothesis.metric in WITHIN_BATCH_METRICS and batch_roles:
            roles.append(("hypotheses", batch_roles[0]))
    return list(dict.fromkeys(roles))


def _iter_named_copies(
    cohort_screen: CohortScreen, names: Sequence[str], binary_limit: float, *, is_model: bool
) -> Iterator[tuple[str, str]]:
    """Yield the name and endpoint of each of `names` that `cohort_screen` detects as an outcome copy.

    If `is_model` is true, the names are a model's inputs, whose features must be exact copies. `binary_limit` is the
    balanced accuracy threshold that is passed to `find_endpoint`.
    """
    if not names:
        return
    matrix, covariates = cohort_screen.cohort.matrix, cohort_screen.cohort.covariates
    features = matrix.features if matrix else ()
    model_features, covariate_indices = {}, set()
    for name, index in match_inputs(names, matrix, covariates.columns).indices.items():
        if matrix is None or index >= len(features):
            covariate_indices.add(index - len(features))
        elif is_model:
            model_features[index] = name
        elif endpoint := cohort_screen.find_endpoint(Column(matrix.values[:, index]), binary_limit=binary_limit):
            yield name, endpoint
    read_covariates = covariates.iloc[:, sorted(covariate_indices)]
    yield from cohort_screen.find_covariate_copies(read_covariates, binary_limit=binary_limit).items()
    for index, endpoint in cohort_screen.find_feature_copies(list(model_features)).items():
        yield model_features[index], endpoint
