"""Missing values that exclude usable patients from some, but not all, of a plan's analyses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from evaluations.core.data.patient_table import PatientTable
from registry.core.specs.estimate_key import EstimateFilter, split_subgroup


@dataclass(frozen=True)
class MissingData:
    patients: int
    missing_item: str
    analyses: str
    affects: Callable[[EstimateFilter], bool]
    suppresses_counts: bool = True
    """Whether a small `patients` count suppresses affected estimates with an event count. Fitted models report none."""

    @property
    def note(self) -> str:
        """The note for users. It omits the count, which could be below the minimum cell size."""
        return f"Some patients lack {self.missing_item}, and are left out of {self.analyses}."


def find_missing_data(patient_table: PatientTable) -> list[MissingData]:
    return [missing_data for missing_data in _iter_missing_data(patient_table) if missing_data.patients]


def _iter_missing_data(patient_table: PatientTable) -> Iterator[MissingData]:
    plan, is_usable = patient_table.inputs.plan, patient_table.usable
    for missing_item, analyses, is_complete in (
        ("a covariate", "the models with covariates", patient_table.has_covariates),
        ("a stratum", "the regressions", patient_table.has_values(plan.strata)),
    ):
        yield MissingData(
            int(np.sum(is_usable & ~is_complete)),
            missing_item,
            analyses,
            _involves_fitted_model,
            False,
        )
    if patient_table.comparator:
        patient_count = int(np.sum(is_usable & np.isnan(patient_table.comparator.score)))
        yield MissingData(patient_count, "an input of the comparator", "the comparisons with it", _involves_comparator)
    for name in dict.fromkeys([*plan.subgroups, *plan.target_mix]):
        yield _find_missing_subgroup_data(patient_table, name)


def _involves_fitted_model(where: EstimateFilter) -> bool:
    return bool({where.model, where.against} & {"established", "extended"})


def _involves_comparator(where: EstimateFilter) -> bool:
    return "comparator" in (where.model, where.against)


def _find_missing_subgroup_data(patient_table: PatientTable, name: str) -> MissingData:
    def is_affected(where: EstimateFilter) -> bool:
        plan = patient_table.inputs.plan
        covariate, label = split_subgroup(where.subgroup or "", [*plan.subgroups, *plan.target_mix])
        return name in plan.target_mix if where.mix else label is not None and covariate == name

    return MissingData(
        int(np.sum(patient_table.usable & ~patient_table.has_values([name]))),
        f"a value of '{name}'",
        "its subgroups",
        is_affected,
    )
