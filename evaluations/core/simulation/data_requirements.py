"""The data requirements of a plan and its signatures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import Cohort
from registry.core.formula.parser import parse_formula
from registry.core.formula.program import InputUse
from registry.core.scoring import compute_prediction, evaluate_include_formula, run_steps
from registry.core.scoring.model_terms import translate_term
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.estimate_key import split_subgroup
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.steps.dependencies import find_compared_inputs
from registry.core.steps.laboratory_call import Call
from registry.core.steps.linear import Linear
from registry.core.studies.specs import load_study_specs


@dataclass(frozen=True)
class DataRequirements:
    plan: Plan
    signature: Signature
    comparator: Signature | None
    cohorts: Sequence[CohortSpec]

    @classmethod
    def from_plan_file(cls, file: File) -> Self:
        """Load the plan in `file` and the YAML files that it references. The cohorts' tables need not exist."""
        return cls(*load_study_specs(file))

    @property
    def models(self) -> list[Signature]:
        return [self.signature, *([self.comparator] if self.comparator else [])]

    def count_planned_patients(self) -> int:
        """Return the largest number of usable patients that a cohort plans, or 0 if none plans a number."""
        plans = [cohort.planned for cohort in self.cohorts if cohort.planned]
        return max((round((planned.patients or 0) * planned.usable) for planned in plans), default=0)

    def get_required_labels(self, name: str) -> list[str]:
        """Return the levels of the categorical variable `name` (or `site`) that formulas and hypotheses refer to."""
        plan = self.plan
        labels_by_variable: dict[str, list[str]] = defaultdict(list)
        for step in (step for model in self.models for step in model.steps):
            if isinstance(step, Call) and normalize_label(step.column) == normalize_label(name):
                return list(step.levels)
        for variable, fractions in plan.target_mix.items():
            if normalize_label(variable) == normalize_label(name):
                return list(fractions)
        for input_use in [
            *self._parse_include_uses(),
            *self._iter_term_uses(name),
            *(input_use for model in self.models for input_use in find_compared_inputs(model.steps)),
        ]:
            labels_by_variable[normalize_label(input_use.name)] += input_use.labels or ()
        for where in (hypothesis.where for hypothesis in plan.hypotheses):
            variable, label = split_subgroup(where.subgroup or "", plan.subgroups)
            labels_by_variable[normalize_label(variable)] += [label] if label else []
            labels_by_variable["site"] += [where.site] if where.site else []
        return list({normalize_label(label): label for label in labels_by_variable[normalize_label(name)]}.values())

    @property
    def inputs(self) -> list[str]:
        """The names of the features and covariates that a signature or `include` reads."""
        names = [
            *(name for model in self.models for name in model.inputs),
            *(input_use.name for input_use in self._parse_include_uses()),
        ]
        return list(dict.fromkeys(names))

    def _iter_term_uses(self, name: str) -> Iterator[InputUse]:
        """Yield the uses of variables by the models' terms, such as `grade3`, given that `name` may be categorical."""
        is_categorical = any(spec.covariates.get(name) == "category" for spec in self.cohorts)
        covariates = {name: ["unknown"] if is_categorical else []}
        for step in (step for model in self.models for step in model.steps if isinstance(step, Linear)):
            for formula in filter(None, (translate_term(term, covariates) for term in step.weights if name in term)):
                yield from parse_formula(formula).iter_input_uses()

    def _parse_include_uses(self) -> list[InputUse]:
        try:
            return list(parse_formula(self.plan.include).iter_input_uses()) if self.plan.include else []
        except ValueError as error:
            raise InputError(Problem("bad-formula", str(error), key="include")) from error

    def score_cohort(self, cohort: Cohort) -> float:
        """Score `cohort` by its analyzable fraction and its balance over groups and risks; 0 if scoring fails."""
        with suppress(InputError):
            eligible_fraction = evaluate_include_formula(self.plan.include, cohort).mean() if self.plan.include else 1
            return float(
                eligible_fraction * np.prod([_compute_balance(model, cohort, self.plan) for model in self.models])
            )
        return 0


def _compute_balance(model: Signature, cohort: Cohort, plan: Plan) -> float:
    prediction = compute_prediction(model, run_steps(model, cohort).values, next(iter(plan.horizons), None))
    is_scored = np.isfinite(prediction.score)
    balance = float(is_scored.mean())
    if prediction.group is not None:
        fractions = np.bincount(prediction.group[is_scored], minlength=len(model.group_labels)) / len(is_scored)
        balance *= float(np.prod(fractions + 0.01))
    if prediction.risk is not None:
        balance *= 0.01 + float(np.mean(np.abs(prediction.risk - 0.5) < 0.48))
    return balance
