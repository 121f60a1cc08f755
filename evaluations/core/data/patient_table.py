"""The scored cohorts as a table with one row per deposited patient. Building it needs no outcome."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.missing_value_counts import count_missing_values
from evaluations.core.data.plan_validation import SITE_VARIABLE, find_endpoint_type_problems, find_plan_problems
from evaluations.core.data.recalibration_checks import find_recalibration_problems
from evaluations.core.data.variables import build_provenance_table, build_variable_table
from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.results import Flow
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.cohorts.cohort import MISSING, Cohort, Outcome
from registry.core.scoring import (
    Prediction,
    average_replicates,
    check_test_vectors,
    compute_prediction,
    evaluate_include_formula,
    run_steps,
)
from registry.core.specs.duration import Duration
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs


@dataclass(frozen=True)
class Scores:
    """A locked model's predictions per patient. NaN for a patient who is ineligible or has a missing input."""

    score: FloatArray
    group: IntArray | None
    risks: Mapping[Duration | None, FloatArray]
    """Predicted risks by horizon, where the model defines them. The key is None for a binary endpoint."""
    is_imputed: BoolArray | None = None
    """Whether any of the patient's specimens was scored with an imputed or skipped input. None if not recorded."""
    imputed_inputs: Mapping[str, BoolArray] = field(default_factory=dict)
    """The same mask for each such input, by name."""
    class_probabilities: FloatArray | None = None
    """Indexed (patient, class), in the order of the model's `group_labels`."""

    def count_imputed(self, mask: BoolArray) -> int | None:
        return None if self.is_imputed is None else int(np.sum(self.is_imputed & mask))


@dataclass(frozen=True)
class SpecimenMapping:
    """The mapping from one cohort's specimens to rows of the patient table."""

    patient: IntArray
    """Each specimen's row in the patient table."""
    first: IntArray
    """The index of each patient's first specimen by id, preferring specimens with a score."""
    prediction: Prediction
    """The signature's prediction for each specimen, before replicates are averaged."""


@dataclass(frozen=True, eq=False)
class IncompleteData:
    """The observed data of a patient table whose plan has `imputation`."""

    variables: pd.DataFrame
    """The covariates and inputs that are imputed, with their missing values."""
    missing_inputs: Mapping[str, BoolArray]
    """The mask of patients who lack each imputed input."""
    signature: Scores
    comparator: Scores | None
    """The scores of the patients who lack none of that model's imputed inputs."""


@dataclass(frozen=True, eq=False)
class PatientTable:
    """One row per patient, sorted by cohort and then by id, independent of the row order of the files."""

    inputs: StudyInputs
    cohort: IntArray
    specimens: Sequence[SpecimenMapping]
    arm: IntArray
    """MISSING for all patients in a cohort without arms."""
    variables: pd.DataFrame
    """The plan's covariates, strata, subgroups and target mix."""
    provenance: pd.DataFrame
    """Always has a `site` column, which may be entirely missing."""
    signature: Scores
    comparator: Scores | None
    excluded: Mapping[str, BoolArray]
    """Masks of the patients excluded regardless of outcome, keyed by the first reason that applies."""
    outcomes: Mapping[str, Outcome]
    """The plan's endpoints; empty before unblinding."""
    notes: Sequence[str]
    incomplete: IncompleteData | None = None
    """Set if any value is multiply imputed. The scores and `imputed_covariates` then use substitutes for them."""
    imputed_covariates: Mapping[str, "pd.Series[Any]"] = field(default_factory=dict)
    """The completed covariates. Subgroups and strata are always defined by the observed `variables`."""

    def __len__(self) -> int:
        return len(self.cohort)

    @property
    def eligible(self) -> BoolArray:
        return ~(self.excluded["other_arm"] | self.excluded["not_included"])

    @property
    def usable(self) -> BoolArray:
        return ~np.isnan(self.signature.score)

    @property
    def analysed(self) -> BoolArray:
        """The mask of usable patients whose main endpoint is observed. Before unblinding, all usable patients."""
        outcome = self.outcomes.get(self.inputs.plan.endpoints[0])
        return self.usable if outcome is None else self.usable & (outcome.status != MISSING)

    def has_values(self, names: Sequence[str]) -> BoolArray:
        """Return the mask of patients with no missing value in the variables `names`."""
        return self.variables[list(names)].notna().all(axis=1).to_numpy(dtype=bool)

    def get_covariate(self, name: str) -> "pd.Series[Any]":
        return self.imputed_covariates[name] if name in self.imputed_covariates else self.variables[name]

    @property
    def has_covariates(self) -> BoolArray:
        """The mask of patients with an observed or imputed value of each of the plan's covariates."""
        return self.has_values([name for name in self.inputs.plan.covariates if name not in self.imputed_covariates])

    @property
    def has_imputed_scores(self) -> bool:
        """Whether an input of the signature or the comparator is multiply imputed."""
        return bool(self.incomplete and self.incomplete.missing_inputs)

    @property
    def complete_cases(self) -> "PatientTable":
        """This table without multiple imputation, so that each analysis excludes the patients with missing values."""
        if self.incomplete is None:
            return self
        is_incomplete = self.usable & np.isnan(self.incomplete.signature.score)
        return replace(
            self,
            signature=self.incomplete.signature,
            comparator=self.incomplete.comparator,
            excluded={**self.excluded, "missing_input": self.excluded["missing_input"] | is_incomplete},
            incomplete=None,
            imputed_covariates={},
        )

    def build_flow(self, events: int | None = None) -> Flow:
        is_analysed = self.analysed
        exclusion_masks = {**self.excluded, "missing_outcome": self.usable & ~is_analysed}
        deposited_counts = np.bincount(self.cohort, minlength=len(self.specimens)).tolist()
        scored_patients = np.concatenate(
            [mapping.patient[~np.isnan(mapping.prediction.score)] for mapping in self.specimens]
        )
        specimen_counts = np.bincount(scored_patients, minlength=len(self))[is_analysed]
        return Flow(
            enrolled=sum(
                max(
                    cohort.spec.enrolled or 0,
                    (cohort.spec.sampling and cohort.spec.sampling.total_cohort_size) or 0,
                    patient_count,
                )
                for cohort, patient_count in zip(self.inputs.cohorts, deposited_counts, strict=True)
            ),
            deposited=len(self),
            eligible=int(self.eligible.sum()),
            analysed=int(is_analysed.sum()),
            events=events,
            excluded={reason: int(mask.sum()) for reason, mask in exclusion_masks.items() if mask.any()},
            missing_covariates=int(np.sum(is_analysed & ~self.has_covariates)),
            replicates=int(np.maximum(specimen_counts - 1, 0).sum()),
            imputed=self.signature.count_imputed(is_analysed),
            comparator_imputed=self.comparator.count_imputed(is_analysed) if self.comparator else None,
            missing_values=count_missing_values(self),
        )


def build_patient_table(inputs: StudyInputs) -> PatientTable:
    """Score every cohort of `inputs`. Raise InputError with every problem that prevents the plan from running."""
    plan, cohorts = inputs.plan, inputs.cohorts
    problems = ProblemCollector()
    problems.add(*find_plan_problems(plan, [cohort.spec for cohort in cohorts]), *find_recalibration_problems(inputs))
    problems.add(*find_endpoint_type_problems(inputs))
    patient_indices = [pd.factorize(cohort.patients, sort=True)[0] for cohort in cohorts]
    eligible_masks = [_find_eligible_specimens(plan.include, cohort, cohorts, problems) for cohort in cohorts]
    signature = _score_cohorts(inputs.signature, plan.signature, inputs, patient_indices, eligible_masks, problems)
    comparator = inputs.comparator and _score_cohorts(
        inputs.comparator, plan.comparator, inputs, patient_indices, eligible_masks, problems
    )

    scored_masks = [~np.isnan(prediction.score) for prediction in signature.specimens] if signature else eligible_masks
    first_rows = [
        find_first_specimens(*arguments) for arguments in zip(cohorts, patient_indices, scored_masks, strict=True)
    ]
    provenance = build_provenance_table(cohorts, first_rows)
    with problems.collect_errors():
        variables = build_variable_table(plan, cohorts, patient_indices, pd.Categorical(provenance[SITE_VARIABLE]))
    problems.raise_if_any()
    assert signature is not None

    sizes = [len(rows) for rows in first_rows]
    offsets = np.cumsum([0, *sizes[:-1]])
    arms = [np.full(len(cohort), MISSING) if cohort.arm is None else cohort.arm for cohort in cohorts]
    patient_table = PatientTable(
        inputs=inputs,
        cohort=np.repeat(np.arange(len(cohorts)), sizes),
        specimens=list(map(SpecimenMapping, map(np.add, patient_indices, offsets), first_rows, signature.specimens)),
        arm=np.concatenate([arm[rows] for arm, rows in zip(arms, first_rows, strict=True)]),
        variables=variables,
        provenance=provenance,
        signature=signature.patients,
        comparator=comparator.patients if comparator else None,
        excluded=_build_exclusion_masks(cohorts, patient_indices, eligible_masks, ~np.isnan(signature.patients.score)),
        outcomes={
            name: Outcome.concatenate(
                [cohort.outcomes[name].select_rows(rows) for cohort, rows in zip(cohorts, first_rows, strict=True)]
            )
            for name in plan.endpoints
            if name in cohorts[0].outcomes
        },
        notes=list(dict.fromkeys([*signature.notes, *(comparator.notes if comparator else ())])),
    )
    if not patient_table.usable.any():
        hint = "Check the eligibility formula, the cohort's arms, and missing values in the signature's inputs."
        raise InputError(Problem("nobody-usable", "No patient is both eligible and has a score.", hint, PLAN_FILE_NAME))
    if plan.imputation is None:
        return patient_table
    from evaluations.core.imputation.completion import add_placeholders  # That module imports this one.

    return add_placeholders(patient_table)


def score_patients(inputs: StudyInputs, cohorts: tuple[Cohort, ...]) -> tuple[Scores, Scores | None]:
    """Return the signature's and the comparator's scores of `cohorts`, which are those of `inputs` with other values.

    Eligibility is still decided by the cohorts of `inputs`. Raise InputError if a model rejects the values.
    """
    problems, plan = ProblemCollector(), inputs.plan
    patient_indices = [pd.factorize(cohort.patients, sort=True)[0] for cohort in cohorts]
    eligible_masks = [
        _find_eligible_specimens(plan.include, cohort, inputs.cohorts, problems) for cohort in inputs.cohorts
    ]
    signature, comparator = (
        _score_cohorts(model, file, replace(inputs, cohorts=cohorts), patient_indices, eligible_masks, problems)
        if model
        else None
        for model, file in ((inputs.signature, plan.signature), (inputs.comparator, plan.comparator))
    )
    problems.raise_if_any()
    assert signature is not None
    return signature.patients, comparator.patients if comparator else None


@contextmanager
def _attribute_errors_to(file: str | None, problems: ProblemCollector) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.add(*(replace(problem, file=problem.file or file or "") for problem in error.problems))


def _has_arm(cohort: Cohort) -> BoolArray:
    return np.ones(len(cohort), dtype=bool) if cohort.arm is None else cohort.arm != MISSING


def _find_eligible_specimens(
    inclusion_formula: str | None, cohort: Cohort, cohorts: Sequence[Cohort], problems: ProblemCollector
) -> BoolArray:
    """Return the mask of specimens in `cohort` that have a valid arm and satisfy the formula `inclusion_formula`.

    `cohorts` may contain labels that `cohort` lacks. Errors in the formula are added to `problems`.
    """
    with _attribute_errors_to(PLAN_FILE_NAME, problems):
        if inclusion_formula:
            return _has_arm(cohort) & evaluate_include_formula(inclusion_formula, cohort, other_cohorts=cohorts)
    return _has_arm(cohort)


@dataclass(frozen=True)
class _ScoringResult:
    patients: Scores
    specimens: list[Prediction]
    notes: list[str]


def _score_cohorts(
    model: Signature,
    file: str | None,
    inputs: StudyInputs,
    patient_indices: Sequence[IntArray],
    eligible_masks: Sequence[BoolArray],
    problems: ProblemCollector,
) -> _ScoringResult | None:
    with _attribute_errors_to(file, problems):
        check_test_vectors(model)
    with _attribute_errors_to(file, problems):
        runs = [run_steps(model, cohort, other_cohorts=inputs.cohorts) for cohort in inputs.cohorts]
        specimen_values = [
            {step: np.where(is_eligible, step_values, np.nan) for step, step_values in run.values.items()}
            for run, is_eligible in zip(runs, eligible_masks, strict=True)
        ]
        means = [
            average_replicates(model, step_values, patient_index)
            for step_values, patient_index in zip(specimen_values, patient_indices, strict=True)
        ]
        predictions = {
            horizon: [compute_prediction(model, step_values, horizon) for step_values in means]
            for horizon in (None, *inputs.plan.horizons)
        }
        specimens = [compute_prediction(model, step_values, None) for step_values in specimen_values]

        def find_affected_patients(specimen_masks: Iterable[BoolArray | bool]) -> BoolArray:
            counts = [
                np.bincount(patient_index, mask & ~np.isnan(prediction.score))
                for patient_index, mask, prediction in zip(patient_indices, specimen_masks, specimens, strict=True)
            ]
            return np.concatenate(counts) > 0

        scores = Scores(
            score=np.concatenate([prediction.score for prediction in predictions[None]]).astype(float),
            group=np.concatenate([prediction.group for prediction in predictions[None]])
            if model.group_labels
            else None,
            risks={
                horizon: np.concatenate([prediction.risk for prediction in predictions[horizon]])
                for horizon in predictions
                if model.has_risk_at(horizon)
            },
            is_imputed=find_affected_patients(run.is_imputed for run in runs),
            class_probabilities=np.concatenate([prediction.class_probabilities for prediction in predictions[None]])
            if model.class_probabilities
            else None,
            imputed_inputs={
                name: find_affected_patients(run.imputed_inputs.get(name, False) for run in runs)
                for name in dict.fromkeys(name for run in runs for name in run.imputed_inputs)
            },
        )
        notes = [*(note for run in runs for note in run.notes), *_iter_missing_risk_notes(model, inputs)]
        return _ScoringResult(scores, specimens, notes)
    return None


def _iter_missing_risk_notes(model: Signature, inputs: StudyInputs) -> Iterator[str]:
    """Yield a note for each horizon of the plan in `inputs` at which `model` predicts no risk.

    The team then knows before the only unblinding that calibration will be missing.
    """
    plan, endpoint = inputs.plan, inputs.cohorts[0].spec.endpoints.get(inputs.plan.endpoints[0])
    for horizon in get_endpoint_type(endpoint).list_horizons(plan) if endpoint else ():
        if model.risk and not model.has_risk_at(horizon):
            yield (
                f"'{model.name}' gives no risk {f'at {horizon}' if horizon else 'of a binary endpoint'}, so its "
                "calibration and net benefit are not estimated there. The signature sets the horizon of its risk "
                "(`risk.at` or `risk.baseline_survival` in signature.yaml)."
            )


def find_first_specimens(cohort: Cohort, patient_index: IntArray, scored_masks: BoolArray) -> IntArray:
    id_rank = pd.factorize(cohort.ids, sort=True)[0] if cohort.spec.patient else patient_index
    order = np.lexsort((id_rank, ~scored_masks, patient_index))
    return order[np.diff(patient_index[order], prepend=-1) > 0]


def _build_exclusion_masks(
    cohorts: Sequence[Cohort],
    patient_indices: Sequence[IntArray],
    eligible_masks: Sequence[BoolArray],
    scored_masks: BoolArray,
) -> dict[str, BoolArray]:
    def reduce_by_patient(masks: Sequence[BoolArray]) -> BoolArray:
        return np.concatenate(
            [np.bincount(patient_index, mask) > 0 for patient_index, mask in zip(patient_indices, masks, strict=True)]
        )

    has_arm, is_eligible = (
        reduce_by_patient([_has_arm(cohort) for cohort in cohorts]),
        reduce_by_patient(eligible_masks),
    )
    is_assayed = reduce_by_patient(
        [cohort.assayed & is_eligible for cohort, is_eligible in zip(cohorts, eligible_masks, strict=True)]
    )
    return {
        "other_arm": ~has_arm,
        "not_included": has_arm & ~is_eligible,
        "assay_failed": is_eligible & ~scored_masks & ~is_assayed,
        "missing_input": is_eligible & ~scored_masks & is_assayed,
    }
